"""Changes to the records: first in the database, with a line in the audit trail, then in memory."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Table, delete, insert, select, update

from dragoman.accounts import totals
from dragoman.accounts.directory import Directory
from dragoman.accounts.ledger import Ledger
from dragoman.accounts.purses import Purse
from dragoman.accounts.records import ADMIN, Budget, Customer, Key, Policy, Project, Record
from dragoman.store import schema
from dragoman.store.database import Database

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
    def __init__(self, database: Database, ledger: Ledger, directory: Directory) -> None:
        self._database = database
        self._ledger = ledger
        self.directory = directory
        # Held from reading a record to saving its change, so that no change overwrites another.
        self.lock = asyncio.Lock()

    async def load(self) -> None:
        await self._ledger.flush()
        records, purses = await self._database.read(_read_all)
        for record in records:
            self.directory.put(record)
        for purse in purses:
            self.directory.purses[purse.budget.id] = purse
            self.directory.attach(purse)

    async def save(
        self, action: Action | None, saved: Sequence[Record], removed: Sequence[Budget | Policy] = ()
    ) -> None:
        """Call it with the lock, from a task that a client cannot cancel."""
        directory, now = self.directory, time.time()
        # A new purse counts calls from this instant on, and is then told of all earlier ones.
        opened = [
            Purse(msgspec.structs.replace(record, hard=False), now)
            for record in saved
            if isinstance(record, Budget) and self._needs_purse(record)
        ]
        for purse in opened:
            directory.attach(purse)

        def change(connection: Connection) -> list[int]:
            _write(connection, action, saved, removed)
            return [_spent(connection, purse) for purse in opened]

        try:
            earlier = await (self._ledger.up_to_now(change) if opened else self._database.write(change))
        except BaseException:
            for purse in opened:
                directory.detach(purse)
            raise
        for gone in (*removed, *(purse.budget for purse in opened)):
            if isinstance(gone, Policy):
                directory.remove_policy(gone)
            elif replaced := directory.purses.pop(gone.id, None):
                directory.detach(replaced)
        for purse, spent in zip(opened, earlier, strict=True):
            purse.spent += spent
            directory.purses[purse.budget.id] = purse
        for record in saved:
            directory.put(record)

    def _needs_purse(self, budget: Budget) -> bool:
        purse = self.directory.purses.get(budget.id)
        return purse is None or purse.budget.period != budget.period

    async def audit_trail(self, before: int | None, limit: int) -> list[dict[str, Any]]:
        query = select(schema.audit).order_by(schema.audit.c.seq.desc()).limit(limit)
        if before is not None:
            query = query.where(schema.audit.c.seq < before)
        return await self._database.read(partial(_rows, query))


def _rows(query: Any, connection: Connection) -> list[dict[str, Any]]:
    return [{str(name): value for name, value in row.items()} for row in connection.execute(query).mappings()]


def _read_all(connection: Connection) -> tuple[list[Record], list[Purse]]:
    records = [
        msgspec.convert(row, kind)
        for kind, table in _TABLES.items()
        for row in _rows(select(table).order_by(table.c.created_at), connection)
    ]
    now = time.time()
    purses = [Purse(record, now) for record in records if isinstance(record, Budget)]
    # One query for each scope and period, however many budgets share them.
    sums: dict[tuple[str, int], dict[str, totals.Counts]] = {}
    for purse in purses:
        scope = purse.budget.scope
        if (scope, purse.start) not in sums:
            by = None if scope == "gateway" else scope
            sums[scope, purse.start] = dict(
                totals.grouped(connection, totals.Selection(start=purse.start), by)
            )
        purse.spent = sums[scope, purse.start].get(purse.budget.subject, {}).get("cost", 0)
    return [record for record in records if not isinstance(record, Budget)], purses


def _spent(connection: Connection, purse: Purse) -> int:
    budget = purse.budget
    subject: dict[str, Any] = {} if budget.scope == "gateway" else {budget.scope: budget.subject}
    return totals.total(connection, totals.Selection(start=purse.start, **subject))["cost"]


def _write(
    connection: Connection, action: Action | None, saved: Sequence[Record], removed: Sequence[Budget | Policy]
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
