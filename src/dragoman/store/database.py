"""Running queries off the event loop: one thread writes, in order, and a few read."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, Table
from sqlalchemy.exc import DBAPIError

from dragoman.core.errors import Fault, GatewayError
from dragoman.store.schema import REVISION

T = TypeVar("T")

_LOCK_WAIT_SECONDS = 2
_READERS = 2
_ROWS_PER_INSERT = (256, 32, 4, 1)  # A few sizes, so that the driver's prepared statements are used again.


class StoreError(GatewayError):
    def __init__(self, problem: str) -> None:
        super().__init__(Fault.UNAVAILABLE, problem, code="store_unavailable", retry_after=1, final=True)


async def until_stored(step: Callable[[], Awaitable[T]]) -> T:
    """For what money rests on: it waits for the database to come back."""
    while True:
        with contextlib.suppress(StoreError):
            return await step()
        await asyncio.sleep(1)


def sqlite_engine(path: Path) -> Engine:
    path.touch(mode=0o600)
    engine = sqlalchemy.create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _LOCK_WAIT_SECONDS, "isolation_level": None},
    )

    @sqlalchemy.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")  # A journal file is deleted once it is folded.

    @sqlalchemy.event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # Left to itself, the driver would run reads and schema changes outside any transaction.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


class Database:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._writing_engine = engine.execution_options(writes=True)
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._readers = ThreadPoolExecutor(_READERS, "store-reader")

    def read(self, query: Callable[[Connection], T]) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._readers, _transact, self._engine, query)

    def write(self, change: Callable[[Connection], T]) -> "asyncio.Future[T]":
        """One transaction. Writes run in the order in which they were asked for."""
        return self.in_turn(lambda: self.transact(change))

    def in_turn(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        """For a job of several transactions, each through `transact`."""
        return asyncio.get_running_loop().run_in_executor(self._writer, job)

    def transact(self, change: Callable[[Connection], T]) -> T:
        return _transact(self._writing_engine, change)

    async def migrate(self) -> None:
        if await self.read(_revision) != REVISION:
            from dragoman.store.migrations import upgrade

            await self.write(upgrade)

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()
        self._engine.dispose()


def _transact(engine: Engine, work: Callable[[Connection], T]) -> T:
    try:
        with engine.begin() as connection:
            return work(connection)
    except DBAPIError as error:  # The driver's own words: SQLAlchemy's would add the query's values.
        raise StoreError(f"The gateway's database cannot be used: {error.orig}") from None


def _revision(connection: Connection) -> str | None:
    if not sqlalchemy.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def insert_rows(
    connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]], ending: str = ""
) -> None:
    """Many rows to a statement, in the table's column order.

    SQLAlchemy's own bulk insert would cost more than the rest of a small request, and would hand over
    the interpreter's lock at every row.
    """
    slot = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    row = f"({','.join([slot] * len(table.columns))})"
    names = ",".join(f'"{column.name}"' for column in table.columns)
    done = 0
    for size in _ROWS_PER_INSERT:
        while len(rows) - done >= size:
            statement = f"INSERT INTO {table.name} ({names}) VALUES {','.join([row] * size)} {ending}"
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(rows[done : done + size])))
            done += size
