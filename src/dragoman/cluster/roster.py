"""The rows that say which workers there are, and what they have been asked to see to."""

import time
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, or_, select, text, update

from dragoman.store.database import insert_rows
from dragoman.store.schema import leases, locks, members, topics

Topic = Literal["config", "jobs", "leases", "ledger", "reasoning", "records", "removals", "turns"]

# What a worker that fell silent had leased of a budget stays its own for this long: its journal may hold
# calls that nobody else knows of, or it may only be cut off and still be serving.
FORGOTTEN_SECONDS = 900

_NEXT_ROUND = text(
    "INSERT INTO topics (name, round) VALUES (:name, 1) "
    "ON CONFLICT (name) DO UPDATE SET round = topics.round + 1 RETURNING round"
)
_PRESENT = members.c.gone_at.is_(None)
_MEMBERS = select(members.c.id, members.c.beat, members.c.answered).where(_PRESENT)
_ROUNDS = select(topics.c.name, topics.c.round)


class Member(Struct, frozen=True):
    id: str
    beat: int
    answered: dict[str, int]


def present(connection: Connection) -> list[Member]:
    return [Member(*row) for row in connection.execute(_MEMBERS)]


def rounds(connection: Connection) -> dict[str, int]:
    return dict(iter(connection.execute(_ROUNDS)))


def announce(connection: Connection, topic: Topic) -> int:
    """Every worker sees to the topic within a beat of this transaction. Returns the new round."""
    return int(connection.scalar(_NEXT_ROUND, {"name": topic}))


def is_absent(member: ColumnElement[Any]) -> ColumnElement[bool]:
    return or_(member.is_(None), member.not_in(select(members.c.id).where(_PRESENT)))


def beat(connection: Connection, id: str, port: int | None, answered: dict[str, int]) -> bool:
    """False if the worker is new, or had been taken for gone."""
    mine = update(members).where(members.c.id == id).values(beat=members.c.beat + 1, answered=answered)
    if connection.execute(mine.where(_PRESENT)).rowcount:
        return True
    insert_rows(connection, members, [(id, 0, "{}", port, None, False)], "ON CONFLICT DO NOTHING")
    connection.execute(mine.values(gone_at=None, settled=False))
    return False


def declare_gone(connection: Connection, silent: Collection[Member]) -> None:
    for member in sorted(silent, key=lambda member: member.id):
        still = (members.c.id == member.id) & (members.c.beat == member.beat) & _PRESENT
        connection.execute(update(members).where(still).values(gone_at=time.time()))
    announce(connection, "jobs")


def retire(connection: Connection, id: str, settled: bool = True) -> None:
    """For a worker that is known to have stopped. Those that went long ago are forgotten."""
    this, now = members.c.id == id, time.time()
    connection.execute(update(members).where(this, _PRESENT).values(gone_at=now))
    connection.execute(update(members).where(this).values(settled=settled))
    connection.execute(delete(members).where(members.c.gone_at < now - FORGOTTEN_SECONDS))
    for table in (leases, locks):
        connection.execute(delete(table).where(table.c.member.not_in(select(members.c.id))))
    announce(connection, "jobs")
