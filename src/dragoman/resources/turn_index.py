"""The database's part of stored conversations: whose each turn is, and what it follows."""

import time
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, Connection, bindparam, delete, select

from dragoman.core.turns import Status, Turn
from dragoman.store.database import insert_rows
from dragoman.store.schema import turn_contents, turn_names, turns
from dragoman.store.tape import Span

_NAMES_PER_QUERY = 500
_REPLACING = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in ("status", "input_at", "reply_at", "reply_size", "events_size")
)
_ONE = select(turns).where(turns.c.id == bindparam("id"))
_LAST = _ONE.cte(recursive=True)
_CHAIN = select(_LAST.union_all(select(turns).join(_LAST, turns.c.id == _LAST.c.parent)))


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

    @classmethod
    def of(cls, turn: Turn, at: int, names: tuple[str, ...]) -> "Entry":
        """For a turn whose input, reply and events lie in a row from an address on."""
        size, about = len(turn.input), (turn.id, turn.project, turn.dialect, turn.parent, turn.expires_at)
        places = at, size, at + size, len(turn.reply), len(turn.events)
        return cls(*about, turn.background, turn.status, *places, names)

    def turn(self, input: bytes, reply: bytes, events: bytes) -> Turn:
        about = self.id, self.project, self.dialect, self.parent, self.expires_at
        return Turn(*about, input, self.background, self.status, reply, events)

    def spans(self) -> tuple[Span, Span, Span]:
        events = (self.reply_at + self.reply_size, self.events_size)
        return (self.input_at, self.input_size), (self.reply_at, self.reply_size), events


def add(entries: Collection[Entry], connection: Connection) -> None:
    insert_rows(connection, turns, [astuple(entry)[:-1] for entry in entries], _REPLACING)
    names = [(entry.id, name) for entry in entries for name in entry.names]
    insert_rows(connection, turn_names, names, "ON CONFLICT DO NOTHING")


def find(id: str, connection: Connection) -> Entry | None:
    row = connection.execute(_ONE, {"id": id}).first()
    return Entry(*row) if row else None


def ancestry(id: str, connection: Connection) -> list[Entry]:
    """A turn and those before it, as far as they exist, the oldest first."""
    by_id, found = {row[0]: Entry(*row) for row in connection.execute(_CHAIN, {"id": id}).all()}, []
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
        found.update(iter(connection.execute(query)))
    return found


def forget(ids: Collection[str], connection: Connection) -> None:
    for column in (turn_names.c.turn, turn_contents.c.id, turns.c.id):
        connection.execute(delete(column.table).where(column.in_(ids)))


def some(where: ColumnElement[bool], connection: Connection, in_order: bool = False) -> list[Entry]:
    """As many as one transaction should work on."""
    query = select(turns).where(where).order_by(turns.c.id if in_order else None).limit(_NAMES_PER_QUERY)
    return [Entry(*row) for row in connection.execute(query)]


def is_expired() -> ColumnElement[bool]:
    return turns.c.expires_at <= time.time()
