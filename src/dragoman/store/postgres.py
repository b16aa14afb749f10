"""What is particular to PostgreSQL: its URL, its connections, and its quick way to take many rows."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy
from sqlalchemy import URL, Connection, Engine, Table
from sqlalchemy.exc import ArgumentError

from dragoman.core.errors import Fault, GatewayError

# A server that has vanished is noticed in seconds. The URL's own parameters come first.
_CONNECTION = {
    "application_name": "dragoman",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# A node that freezes in a transaction must not keep its locks from the others.
_SESSION = "SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '20s'; SET jit = off"
_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")


def _parse(text: str) -> URL:
    try:
        url = sqlalchemy.make_url(text.strip())
    except (ArgumentError, ValueError):
        url = None
    if not url or url.drivername.lower().partition("+")[0] not in ("postgres", "postgresql"):
        problem = "The database URL must look like postgresql://user:password@host:5432/name"
        raise GatewayError(Fault.INVALID, problem)
    if "@" in (url.host or ""):  # Messages would show the rest of the password as a host.
        raise GatewayError(Fault.INVALID, "In the database URL, write an @ in the password as %40")
    return url.set(drivername="postgresql+psycopg", query={**_CONNECTION, **url.query})


def postgres_engine(url: str) -> Engine:
    from dragoman.store.hangs import Connector

    try:
        engine = sqlalchemy.create_engine(_parse(url), pool_pre_ping=True)
    except (ArgumentError, ValueError):
        raise GatewayError(Fault.INVALID, "The database URL has a host or port that cannot be used") from None
    connector = Connector(engine.dialect.create_connect_args(engine.url)[1])
    sqlalchemy.event.listen(engine, "do_connect", lambda *_: connector.connect())

    @sqlalchemy.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(_SESSION)
        connection.commit()

    return engine


def connection_options(engine: Engine) -> dict[str, Any]:
    """For a connection that the driver makes by itself."""
    options = engine.dialect.create_connect_args(engine.url)[1]
    return {name: value for name, value in options.items() if name != "context"}


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]], ending: str) -> None:
    """One statement with one parameter, so that rows stay locked for one round trip."""
    values = ",".join(
        f"(item->>{at})::{column.type.compile(connection.dialect)}" for at, column in enumerate(table.columns)
    )
    names = ",".join(f'"{column.name}"' for column in table.columns)
    document = msgspec.json.encode(rows)
    if b"\\u0000" in document:  # Text cannot hold it, and one such row would stop a journal for good.
        document = _NUL.sub(rb"\1\\ufffd", document)
    source = f"SELECT {values} FROM jsonb_array_elements(%s::jsonb) AS item"
    connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) {source} {ending}", (document.decode(),))
