"""The request log: adding to it, paging through it and pruning it."""

import contextlib
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, exists, func, literal_column, select, true

from dragoman.accounts import trends
from dragoman.accounts.entries import Bodies, Entry, Summary
from dragoman.store.database import insert_rows, is_postgres, lock, lock_number
from dragoman.store.schema import request_bodies, request_tags, requests

# A page looks at no more rows than this, so that filters which rarely match together stay quick.
_ROWS_EXAMINED = 1500
_ROWS_PRUNED = 2000

_decode_entry = msgspec.json.Decoder(Entry).decode
_FAILED = requests.c.status >= literal_column("400")  # Spelled out, or the partial index is not used.


class LogFilter(Struct, frozen=True, kw_only=True):
    key: str | None = None
    project: str | None = None
    customer: str | None = None
    tag: str | None = None
    model: str | None = None
    failed: bool = False
    requested_model: str | None = None


class Page(Struct):
    entries: list[Entry]
    position: int  # The next page goes on from here.
    has_more: bool
    newest: int


def add_entries(connection: Connection, entries: list[Summary], lines: list[str]) -> None:
    rows, tags, bodies = [], [], []
    for seq, entry, line in zip(_new_numbers(connection, len(entries)), entries, lines, strict=True):
        if entry.bodies:
            bodies.append((seq, msgspec.json.encode(entry.bodies).decode()))
            line = msgspec.json.encode(msgspec.structs.replace(_decode_entry(line), bodies=None)).decode()
        if entry.tags:
            tags += [(seq, f"{name}={value}") for name, value in entry.tags.items()]
        rows.append(
            (
                seq,
                entry.id,
                entry.ended_at,
                entry.key,
                entry.project,
                entry.customer,
                entry.model,
                entry.status,
                line,
            )
        )
    insert_rows(connection, requests, rows)
    insert_rows(connection, request_tags, tags)
    insert_rows(connection, request_bodies, bodies)


def _new_numbers(connection: Connection, count: int) -> Sequence[int]:
    if not is_postgres(connection):
        first = _newest(connection) + 1
        return range(first, first + count)
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock_shared({lock_number('log')})")
    numbers = "SELECT array(SELECT nextval('request_numbers') FROM generate_series(1, %s))"
    return list(connection.exec_driver_sql(numbers, (count,)).scalar_one())


def _newest_for_good(connection: Connection) -> int:
    """No row will appear below it. Workers add rows side by side, so it waits for those that have begun."""
    if not is_postgres(connection):
        return _newest(connection)
    with contextlib.closing(connection.begin_nested()):  # The lock ends with it.
        lock(connection, "log")
        return _newest(connection)


def _newest(connection: Connection) -> int:
    return connection.scalar(select(func.max(requests.c.seq))) or 0


def find(connection: Connection, request_id: str) -> Entry | None:
    query = select(requests.c.entry, request_bodies.c.bodies).where(requests.c.id == request_id)
    row = connection.execute(query.outerjoin(request_bodies, request_bodies.c.seq == requests.c.seq)).first()
    if row is None:
        return None
    entry = _decode_entry(row.entry)
    entry.bodies = msgspec.json.decode(row.bodies, type=Bodies) if row.bodies else None
    return entry


def page(connection: Connection, wanted: LogFilter, position: int | None, forwards: bool, limit: int) -> Page:
    """From the newest back, or forwards. A short page may still have more after it."""
    newest = _newest_for_good(connection)
    if position is None or position > newest:
        position = 0 if forwards else newest + 1
    conditions = _conditions(wanted)
    # One index picks the rows to look at: the one that is likely to hold the fewest.
    seq: ColumnElement[int] = requests.c.seq
    leading = conditions[:1]
    if wanted.tag is not None and wanted.customer is None:
        seq, leading = request_tags.c.seq, [request_tags.c.tag == wanted.tag]
    window = (
        select(seq.label("seq"))
        .where(*leading, seq.between(position + 1, newest) if forwards else seq < position)
        .order_by(seq if forwards else seq.desc())
        .limit(_ROWS_EXAMINED if len(conditions) > 1 else limit + 1)
        .subquery()
    )
    matches = exists().where(requests.c.seq == window.c.seq, *conditions)
    order = window.c.seq if forwards else window.c.seq.desc()
    found = list(connection.scalars(select(window.c.seq).where(matches).order_by(order).limit(limit + 1)))
    if has_more := len(found) > limit:
        position = found[limit - 1]
    else:
        edge = func.max(window.c.seq) if forwards else func.min(window.c.seq)
        examined, last = connection.execute(select(func.count(), edge).select_from(window)).one()
        has_more = examined == _ROWS_EXAMINED
        position = last if has_more else newest if forwards else 0
    query = select(requests.c.seq, requests.c.entry).where(requests.c.seq.in_(found[:limit]))
    rows = sorted(connection.execute(query), reverse=not forwards)
    return Page([_decode_entry(row.entry) for row in rows], position, has_more, newest)


def _conditions(wanted: LogFilter) -> list[ColumnElement[Any]]:
    conditions: list[ColumnElement[Any]] = [
        requests.c[name] == value
        for name in ("customer", "key", "project", "model")
        if (value := getattr(wanted, name)) is not None
    ]
    if wanted.failed:
        conditions.insert(wanted.customer is not None, _FAILED)
    if wanted.tag is not None:
        tags = request_tags.alias()
        conditions.append(exists().where(tags.c.seq == requests.c.seq, tags.c.tag == wanted.tag))
    if wanted.requested_model is not None:
        # It has no index, so it must not be the condition that picks the rows.
        member = f'"requested_model":{msgspec.json.encode(wanted.requested_model).decode()}'
        conditions = [*(conditions or [true()]), requests.c.entry.contains(member, autoescape=True)]
    return conditions


def prune(connection: Connection, before: float, most_rows: int) -> bool:
    """Deletes a few of the oldest rows, and stale trends. Returns whether there may be more to delete."""
    trends.prune(connection)
    oldest = (
        select(requests.c.seq, requests.c.ended_at).order_by(requests.c.seq).limit(_ROWS_PRUNED).subquery()
    )
    expired = (oldest.c.ended_at < before) | (oldest.c.seq <= _newest(connection) - most_rows)
    count, last = connection.execute(select(func.count(), func.max(oldest.c.seq)).where(expired)).one()
    if count:
        for table in (requests, request_tags, request_bodies):
            connection.execute(delete(table).where(table.c.seq <= last))
    return bool(count == _ROWS_PRUNED)
