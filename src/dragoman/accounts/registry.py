"""Changes to the records: first in the database, with a line in the audit trail, then in memory."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Table, delete, exists, insert, select, update

from dragoman.accounts.directory import Directory
from dragoman.accounts.grants import spent_on
from dragoman.accounts.ledger import Ledger
from dragoman.accounts.purses import Purse
from dragoman.accounts.records import ADMIN, Budget, Customer, Key, Policy, Project, Record
from dragoman.cluster import roster
from dragoman.cluster.claims import Claims
from dragoman.cluster.membership import Cluster
from dragoman.store import schema
from dragoman.store.database import insert_rows

_NEWER = "ON CONFLICT (kind, id) DO UPDATE SET round = excluded.round"
_TABLES: dict[type[Record], Table] = {
    Project: schema.projects,
    Customer: schema.customers,
    Key: schema.keys,
    Budget: schema.budgets,
    Policy: schema.policies,
}


class Action(Struct, frozen=True):
    """A line of the audit trail. Its details hold no secret."""

    action: str
    subject: str
    details: Mapping[str, Any] = {}
    actor: str = ADMIN


class Registry:
    def __init__(self, cluster: Cluster, claims: Claims, ledger: Ledger, directory: Directory) -> None:
        self._cluster = cluster
        self._database = cluster.database
        self._claims = claims
        self._ledger = ledger
        self.directory = directory
        self._round = -1  # Memory has the changes up to this one.
        self._saves = 0
        self._updating = asyncio.Lock()

    @property
    def lock(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Hold it from reading a record to saving its change. It ends when every worker has the change."""
        return self._changing()

    @contextlib.asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        saves = self._saves
        try:
            async with self._claims.exclusive("records"):
                if self._cluster.shared:
                    await self.load()
                yield
        finally:
            if self._cluster.shared and saves != self._saves:
                await self._cluster.tell("records")

    async def load(self) -> None:
        """Reads every record the first time, and later those that have changed."""
        async with self._updating:
            round, saved, removed = await self._database.read(partial(_read_since, self._round))
            opened = self._open_purses(saved)
            earlier = await self._with_earlier_spend(opened, lambda _: None) if opened else []
            self._apply(saved, removed, opened, earlier)
            self._round = round

    async def save(
        self, action: Action | None, saved: Sequence[Record], removed: Sequence[Budget | Policy] = ()
    ) -> None:
        """Call it with the lock, from a task that a client cannot cancel."""
        change = partial(_write, action, saved, removed)
        if self._cluster.shared and any(map(self._needs_purse, saved)):
            await self._cluster.call("ledger")
        async with self._updating:
            self._saves += 1
            if opened := self._open_purses(saved):
                earlier = await self._with_earlier_spend(opened, change)
            else:
                earlier = []
                await self._database.write(change)
            self._apply(saved, [gone.id for gone in removed], opened, earlier)

    def _needs_purse(self, record: Record) -> bool:
        if not isinstance(record, Budget):
            return False
        purse = self.directory.purses.get(record.id)
        return purse is None or purse.budget.period != record.period

    def _open_purses(self, records: Sequence[Record]) -> list[Purse]:
        budgets = [each for each in records if isinstance(each, Budget) and self._needs_purse(each)]
        return [Purse(msgspec.structs.replace(budget, hard=False), time.time()) for budget in budgets]

    async def _with_earlier_spend(
        self, opened: list[Purse], change: Callable[[Connection], None]
    ) -> list[int]:
        """A new purse counts calls from this instant on. Returns what each had spent before."""
        accounts = [purse.account for purse in opened]

        def both(connection: Connection) -> list[int]:
            change(connection)
            spent = spent_on(connection, accounts)
            return [spent[account] for account in accounts]

        for purse in opened:
            self.directory.attach(purse)
        try:
            return await self._ledger.up_to_now(both)
        except BaseException:
            for purse in opened:
                self.directory.detach(purse)
            raise

    def _apply(
        self, saved: Sequence[Record], removed: Sequence[str], opened: list[Purse], earlier: list[int]
    ) -> None:
        directory = self.directory
        for gone in (*removed, *(purse.budget.id for purse in opened)):
            if policy := directory.policies.get(gone):
                directory.remove_policy(policy)
            elif replaced := directory.purses.pop(gone, None):
                directory.detach(replaced)
        for purse, spent in zip(opened, earlier, strict=True):
            purse.spent += spent
            directory.purses[purse.budget.id] = purse
        for record in saved:
            directory.put(record)

    async def audit_trail(self, before: int | None, limit: int) -> list[dict[str, Any]]:
        query = select(schema.audit).order_by(schema.audit.c.seq.desc()).limit(limit)
        if before is not None:
            query = query.where(schema.audit.c.seq < before)
        return await self._database.read(partial(_rows, query))


def _rows(query: Any, connection: Connection) -> list[dict[str, Any]]:
    result = connection.execute(query)
    names = list(map(str, result.keys()))
    return [dict(zip(names, row, strict=True)) for row in result.all()]


def _read_since(known: int, connection: Connection) -> tuple[int, list[Record], list[str]]:
    """The round, the records that have been saved, and the ids of those that have been removed."""
    round, changes = roster.rounds(connection).get("records", 0), schema.record_changes
    saved: list[Record] = []
    removed: list[str] = []
    kinds = set(connection.scalars(select(changes.c.kind).where(changes.c.round > known).distinct()))
    for kind, table in _TABLES.items():
        query = select(table).order_by(table.c.created_at)
        if known >= 0:
            if table.name not in kinds:
                continue
            changed = select(changes.c.id).where(changes.c.kind == table.name, changes.c.round > known)
            query = query.where(table.c.id.in_(changed))
            removed += connection.scalars(changed.where(~exists().where(table.c.id == changes.c.id)))
        saved += [msgspec.convert(row, kind) for row in _rows(query, connection)]
    return round, saved, removed


def _write(
    action: Action | None, saved: Sequence[Record], removed: Sequence[Budget | Policy], connection: Connection
) -> None:
    for record in saved:
        table, row = _TABLES[type(record)], msgspec.to_builtins(record)
        if not connection.execute(update(table).where(table.c.id == record.id).values(row)).rowcount:
            connection.execute(insert(table).values(row))
    for gone in removed:
        table = _TABLES[type(gone)]
        connection.execute(delete(table).where(table.c.id == gone.id))
    if action:
        connection.execute(insert(schema.audit).values(at=time.time(), **msgspec.to_builtins(action)))
    round = roster.announce(connection, "records")
    changed = {(str(_TABLES[type(record)].name), record.id, round) for record in (*saved, *removed)}
    insert_rows(connection, schema.record_changes, list(changed), _NEWER)
