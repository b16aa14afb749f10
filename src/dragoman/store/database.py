"""Running queries off the event loop: one thread writes, in order, and a few read."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, Table
from sqlalchemy.exc import DataError, DBAPIError

from dragoman.core.errors import Fault, GatewayError
from dragoman.store import postgres
from dragoman.store.schema import REVISION
from dragoman.store.site import DATABASE_FILE, Site

T = TypeVar("T")

_LOCK_WAIT_SECONDS = 2
_SHARED_LOCK_WAIT_SECONDS = 10  # Workers queue for SQLite's one writer.
_READERS = 2
_ROWS_PER_INSERT = (256, 32, 4, 1)  # A few sizes, so that the driver's prepared statements are used again.


class StoreError(GatewayError):
    def __init__(self, problem: str, cause: str = "") -> None:
        """`cause` can name hosts and users, so it is for the operator and not for clients."""
        super().__init__(Fault.UNAVAILABLE, problem, code="store_unavailable", retry_after=1, final=True)
        self.for_operator = f"{problem}: {cause}" if cause else problem


async def until_stored(step: Callable[[], Awaitable[T]]) -> T:
    """For what money rests on: it waits for the database to come back."""
    while True:
        with contextlib.suppress(StoreError):
            return await step()
        await asyncio.sleep(1)


def engine_for(site: Site) -> Engine:
    if site.database_url:
        return postgres.postgres_engine(site.database_url)
    wait = _SHARED_LOCK_WAIT_SECONDS if site.shared else _LOCK_WAIT_SECONDS
    return sqlite_engine(site.folder / DATABASE_FILE, wait)


def sqlite_engine(path: Path, wait: float = _LOCK_WAIT_SECONDS) -> Engine:
    path.touch(mode=0o600)
    engine = sqlalchemy.create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": wait, "isolation_level": None},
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
        self.engine = engine
        self._writing_engine = engine.execution_options(writes=True)
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._readers = ThreadPoolExecutor(_READERS, "store-reader")
        self._errands = ThreadPoolExecutor(1, "store-errands")

    def read(self, query: Callable[[Connection], T]) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._readers, _transact, self.engine, query)

    def write(self, change: Callable[[Connection], T]) -> "asyncio.Future[T]":
        """One transaction. Writes run in the order in which they were asked for."""
        return self.in_turn(lambda: self.transact(change))

    def aside(self, work: Callable[[Connection], T], writes: bool = True) -> "asyncio.Future[T]":
        """A short transaction that other workers wait for, and so does not queue behind long ones."""
        engine = self._writing_engine if writes else self.engine
        return asyncio.get_running_loop().run_in_executor(self._errands, _transact, engine, work)

    def in_turn(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        """For a job of several transactions, each through `transact`."""
        return asyncio.get_running_loop().run_in_executor(self._writer, job)

    def transact(self, change: Callable[[Connection], T]) -> T:
        return _transact(self._writing_engine, change)

    async def migrate(self) -> None:
        if await self.read(revision_of) != REVISION:
            from dragoman.store.migrations import upgrade

            await self.write(upgrade)

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()
        self._errands.shutdown()
        self.engine.dispose()


def _transact(engine: Engine, work: Callable[[Connection], T]) -> T:
    try:
        with engine.begin() as connection:
            return work(connection)
    except DBAPIError as error:  # The driver's own words: SQLAlchemy's would add the query's values.
        problem, cause = "The gateway's database cannot be used", str(error.orig).partition("\n")[0]
        if engine.name == "sqlite":
            raise StoreError(f"{problem}: {cause}") from None
        if isinstance(error, DataError) and ("NUL" in cause or "Unicode escape" in cause):
            raise GatewayError(Fault.INVALID, "A name or label cannot hold the character NUL") from None
        raise StoreError(problem, cause) from None


def is_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def lock_number(name: str) -> int:
    return crc32(f"dragoman {name}".encode())


def lock(connection: Connection, *names: str) -> None:
    """Until this write transaction ends, none other has these names. On SQLite, there is no other."""
    if is_postgres(connection):
        statement = "SELECT pg_advisory_xact_lock(number) FROM unnest(%s::bigint[]) AS number"
        connection.exec_driver_sql(statement, (sorted(map(lock_number, names)),))


def revision_of(connection: Connection) -> str | None:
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
    if rows and is_postgres(connection):
        postgres.insert_rows(connection, table, rows, ending)
        return
    row = f"({','.join('?' * len(table.columns))})"
    names = ",".join(f'"{column.name}"' for column in table.columns)
    done = 0
    for size in _ROWS_PER_INSERT:
        while len(rows) - done >= size:
            statement = f"INSERT INTO {table.name} ({names}) VALUES {','.join([row] * size)} {ending}"
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(rows[done : done + size])))
            done += size
