"""The database's part of stored conversations: whose each turn is, and where on the tape."""

import time
from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, Connection, delete, select

from dragoman.core.turns import Status
from dragoman.store.database import insert_rows
from dragoman.store.schema import journals, turn_names, turns
from dragoman.store.tape import Span, Tape

_MARK = "turns"  # Its row among the journals.
_NAMES_PER_QUERY = 500
_REPLACING = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in ("status", "reply_at", "reply_size", "events_size")
)


class Entry(Struct, array_like=True, gc=False):
    """A row of `turns`. It is also the note on the tape, so fields may only be added at its end."""

    id: str
    project: str
    dialect: str
    parent: str | None
    expires_at: float
    background: bool
    status: Status
    input_at: int
    input_size: int
    reply_at: int
    reply_size: int
    events_size: int
    names: tuple[str, ...] = ()

    def spans(self) -> tuple[Span, Span, Span]:
        events = (self.reply_at + self.reply_size, self.events_size)
        return (self.input_at, self.input_size), (self.reply_at, self.reply_size), events


def indexed_until(connection: Connection) -> int:
    return connection.scalar(select(journals.c.folded).where(journals.c.name == _MARK)) or 0


def add(entries: Collection[Entry], end: int, connection: Connection) -> None:
    insert_rows(connection, turns, [astuple(entry)[:-1] for entry in entries], _REPLACING)
    names = [(entry.id, name) for entry in entries for name in entry.names]
    insert_rows(connection, turn_names, names, "ON CONFLICT DO NOTHING")
    ending = "ON CONFLICT (name) DO UPDATE SET folded = excluded.folded"
    insert_rows(connection, journals, [(_MARK, end)], ending)


def find(id: str, connection: Connection) -> Entry | None:
    row = connection.execute(select(turns).where(turns.c.id == id)).first()
    return Entry(*row) if row else None


def ancestry(id: str, connection: Connection) -> list[Entry]:
    """A turn and those before it, as far as they exist, the oldest first."""
    chain = select(turns).where(turns.c.id == id).cte(recursive=True)
    chain = chain.union_all(select(turns).join(chain, turns.c.id == chain.c.parent))
    by_id, found = {row[0]: Entry(*row) for row in connection.execute(select(chain))}, []
    entry = by_id.get(id)
    while entry:
        found.append(entry)
        entry = by_id.get(entry.parent or "")
    return found[::-1]


def named(project: str, names: list[str], connection: Connection) -> dict[str, str]:
    """Name -> the project's latest turn that has it."""
    found: dict[str, str] = {}
    for start in range(0, len(names), _NAMES_PER_QUERY):
        query = (
            select(turn_names.c.name, turns.c.id)
            .join(turns, turns.c.id == turn_names.c.turn)
            .where(turn_names.c.name.in_(names[start : start + _NAMES_PER_QUERY]), turns.c.project == project)
            .order_by(turns.c.id)
        )
        found.update(iter(connection.execute(query).tuples()))
    return found


def remove(tape: Tape, entries: Iterable[Entry], connection: Connection) -> None:
    entries = list(entries)
    tape.erase(span for entry in entries for span in entry.spans())
    _forget(turns.c.id.in_([entry.id for entry in entries]), connection)


def _forget(where: ColumnElement[bool], connection: Connection) -> None:
    connection.execute(delete(turn_names).where(turn_names.c.turn.in_(select(turns.c.id).where(where))))
    connection.execute(delete(turns).where(where))


def remove_some_expired(tape: Tape, connection: Connection) -> bool:
    """Returns whether there may be more."""
    query = select(turns).where(turns.c.expires_at <= time.time()).limit(_NAMES_PER_QUERY)
    if expired := [Entry(*row) for row in connection.execute(query)]:
        remove(tape, expired, connection)
    return len(expired) == _NAMES_PER_QUERY


def forget_before(address: int, connection: Connection) -> None:
    _forget(turns.c.input_at < address, connection)


def any_before(address: int, connection: Connection) -> bool:
    return connection.scalar(select(turns.c.id).where(turns.c.input_at < address).limit(1)) is not None
