"""Putting a gateway together from its parts."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from msgspec.structs import replace

from dragoman.accounts.books import AdminKey, open_books
from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config
from dragoman.cli import places
from dragoman.cli.sites import locked, site_for
from dragoman.cluster.tasks import background
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.background import Background
from dragoman.jobs.batches import Batches
from dragoman.jobs.videos import open_studio
from dragoman.resources.shelf import open_shelf
from dragoman.server import running, sockets
from dragoman.server.app import BATCH_FORMATS
from dragoman.server.exchange import Services
from dragoman.server.listening import listening
from dragoman.server.load import Load
from dragoman.server.reloading import Reloader
from dragoman.store.site import Site
from dragoman.telemetry.observer import open_telemetry
from dragoman.telemetry.workers import Worker


@contextlib.asynccontextmanager
async def open_services(
    site: Site, config: Config, catalog: Catalog, admin: AdminKey, source: Path | None = None, run: int = 0
) -> AsyncIterator[Services]:
    """Changes to the config file at `source` are taken up. `run` tells one start's workers from another's."""
    async with contextlib.AsyncExitStack() as stack:
        books = await stack.enter_async_context(open_books(site, admin, config))
        shelf = await stack.enter_async_context(open_shelf(site, books, config))
        gateway = Gateway(catalog, places.models_dir(), config, shelf)
        stack.push_async_callback(gateway.close)
        worker = Worker(site.slot, site.workers, run)
        telemetry = await stack.enter_async_context(open_telemetry(gateway, books, site.folder, worker))
        batches = await stack.enter_async_context(Batches(gateway, shelf, BATCH_FORMATS).running())
        studio = await stack.enter_async_context(open_studio(gateway, shelf))
        turns = await stack.enter_async_context(Background(gateway, shelf).running())
        reloader = Reloader(gateway, source, books.cluster)
        if source:
            running.on_hangup(reloader.reload_and_report)
            stack.enter_context(background(reloader.watch()))
            stack.enter_context(books.cluster.on("config", reloader.follow_others))
        load = Load(config.server, site.workers)
        yield Services(gateway, books, shelf, studio, batches, reloader, turns, telemetry, load)


@contextlib.asynccontextmanager
async def serving(
    config: Config, catalog: Catalog, folder: Path, admin_key: str, wait: float
) -> AsyncIterator[tuple[str, Services]]:
    """A gateway on loopback for as long as a command needs one. Yields its URL and parts."""
    with locked(folder, wait):
        site, [bound] = replace(site_for(folder, config), errand=True), sockets.bind("127.0.0.1", 0)
        async with (
            open_services(site, config, catalog, AdminKey(admin_key, private=True)) as services,
            listening(services, bound),
        ):
            yield sockets.origin_of(bound, "127.0.0.1"), services
