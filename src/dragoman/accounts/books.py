"""Opening the accounts, with their background work."""

import contextlib
from collections.abc import AsyncIterator
from functools import partial

from msgspec import Struct
from sqlalchemy import Connection

from dragoman.accounts.alerts import Alerts
from dragoman.accounts.directory import Directory
from dragoman.accounts.leases import Leases
from dragoman.accounts.ledger import Ledger
from dragoman.accounts.records import digest
from dragoman.accounts.registry import Registry
from dragoman.catalog.config import Config
from dragoman.cluster.claims import Claims
from dragoman.cluster.membership import Cluster
from dragoman.cluster.tasks import background
from dragoman.store import settings
from dragoman.store.database import Database, StoreError, engine_for
from dragoman.store.site import LEDGER_JOURNAL, Site


class AdminKey(Struct, frozen=True):
    secret: str
    chosen: bool = True  # One that a node made for itself gives way to the cluster's.
    private: bool = False  # For one command's gateway alone.


class Books(Struct, frozen=True):
    database: Database
    cluster: Cluster
    claims: Claims
    directory: Directory
    ledger: Ledger
    registry: Registry

    async def catch_up(self) -> None:
        """Before showing budgets: what other workers have spent and hold."""
        if (leases := self.directory.leases) and not self.cluster.cut_off_for:
            with contextlib.suppress(StoreError):  # This worker's own figures are shown.
                await self.cluster.call("ledger")
                await leases.read_all()


@contextlib.asynccontextmanager
async def open_books(site: Site, admin: AdminKey, config: Config) -> AsyncIterator[Books]:
    """The caller holds the data folder's lock."""
    async with contextlib.AsyncExitStack() as stack:
        database = stack.enter_context(contextlib.closing(Database(engine_for(site))))
        await database.migrate()
        admin_digest = digest(admin.secret)
        if site.database_url and not admin.private:
            admin_digest = await database.write(partial(_agree_on_admin, admin))
        cluster = Cluster(database, site.shared, works=not site.errand)
        await stack.enter_async_context(cluster.joined())
        claims = stack.enter_context(contextlib.closing(Claims(cluster)))
        ledger = Ledger(site.home / LEDGER_JOURNAL, cluster, config.log)
        stack.push_async_callback(ledger.close)
        await ledger.flush()
        for home in site.abandoned_homes():
            await ledger.fold_abandoned(home / LEDGER_JOURNAL)
            await cluster.succeed(home, moving_in=False)
        await cluster.succeed(site.home, moving_in=True)
        directory = Directory(admin_digest)
        registry = Registry(cluster, claims, ledger, directory)
        stack.enter_context(cluster.on("ledger", ledger.flush))
        stack.enter_context(cluster.on("records", registry.load))
        await registry.load()
        if site.shared:
            leases = directory.leases = Leases(cluster, ledger, directory)
            stack.push_async_callback(leases.close)
            stack.enter_context(cluster.on("ledger", leases.renew))
            stack.enter_context(cluster.on("leases", leases.give_way))
            stack.enter_context(cluster.on("records", leases.reconsider))
            await leases.reconsider()
            stack.enter_context(background(leases.keep_renewing()))
        alerts = Alerts(registry, claims, config.alerts.webhook_url)
        for work in (ledger.keep_folding(), ledger.keep_pruning(), alerts.keep_watching()):
            stack.enter_context(background(work))
        yield Books(database, cluster, claims, directory, ledger, registry)


def _agree_on_admin(admin: AdminKey, connection: Connection) -> str:
    settings.set_admin_digest(connection, digest(admin.secret), replacing=admin.chosen)
    return str(settings.admin_digest(connection))
