"""Copying rows between either database and a snapshot, which is always SQLite.

Values pass as the drivers give them, so JSON keeps its text, and JSON's null stays apart from SQL's.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import JSON, Connection, MetaData, Table, inspect

from dragoman.store.database import is_postgres
from dragoman.store.migrations import upgrade
from dragoman.store.schema import COORDINATION, metadata

_LEFT_OUT = {"alembic_version", *(table.name for table in COORDINATION)}
# A gateway fills these by starting, or by being looked at.
_INCIDENTAL = ("settings", "console_sessions", "journals")
_SEQUENCES = {"requests": "'request_numbers'", "audit": "pg_get_serial_sequence('audit', 'seq')"}


def hold_data(connection: Connection) -> bool:
    names = set(metadata.tables).intersection(inspect(connection).get_table_names())
    queries = (f"SELECT 1 FROM {name} LIMIT 1" for name in names.difference(_LEFT_OUT, _INCIDENTAL))
    return any(connection.exec_driver_sql(query).first() for query in queries)


def allow_pauses(connection: Connection) -> None:
    """A node's transaction may not idle, but this one waits for disks and buckets."""
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    connection.exec_driver_sql("SET LOCAL statement_timeout = 0")


def _tables(snapshot: Connection) -> list[Table]:
    (found := MetaData()).reflect(snapshot, only=lambda name, _: name not in _LEFT_OUT)
    return list(found.tables.values())


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _names(table: Table, json_cast: str = "") -> str:
    return ",".join(f'"{each.name}"{json_cast * isinstance(each.type, JSON)}' for each in table.columns)


def _rows(connection: Connection, table: Table) -> Iterable[tuple[Any, ...]]:
    cursor, postgres = _driver(connection).cursor(), is_postgres(connection)
    query = f"SELECT {_names(table, '::text' * postgres)} FROM {table.name}"
    rows: Iterable[tuple[Any, ...]] = cursor.stream(query) if postgres else cursor.execute(query)
    return rows


def copy_to_snapshot(source: Connection, revision: str, snapshot: Connection) -> None:
    """The source may be older than this release. It is only read, and the snapshot is migrated."""
    upgrade(snapshot, revision)
    for table in _tables(snapshot):
        statement = f"INSERT INTO {table.name} ({_names(table)}) VALUES ({','.join('?' * len(table.c))})"
        _driver(snapshot).executemany(statement, _rows(source, table))
    upgrade(snapshot)


def copy_to_postgres(snapshot: Connection, target: Connection) -> None:
    target.exec_driver_sql(f"TRUNCATE {','.join(_INCIDENTAL)}")
    for table in (each for each in metadata.sorted_tables if each.name not in _LEFT_OUT):
        with _driver(target).cursor().copy(f"COPY {table.name} ({_names(table)}) FROM STDIN") as copy:
            for row in _rows(snapshot, table):
                # PostgreSQL's text cannot hold NUL. Nodes replace it in the same way.
                copy.write_row([v.replace("\0", "\ufffd") if isinstance(v, str) else v for v in row])
    for name, sequence in _SEQUENCES.items():
        target.exec_driver_sql(f"SELECT setval({sequence}, coalesce(max(seq), 0) + 1, false) FROM {name}")
