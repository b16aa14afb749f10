"""Where workers that share a database keep turns: in a journal with one `write`, and soon after in rows."""

import asyncio
import contextlib
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, select, update

from dragoman.cluster.membership import Cluster
from dragoman.cluster.roster import announce, is_absent
from dragoman.core.turns import Turn
from dragoman.resources import turn_index
from dragoman.resources.turn_index import Entry
from dragoman.store.database import StoreError
from dragoman.store.journal import Journal
from dragoman.store.schema import turn_contents, turns

Wish = Literal["cancel", "follow"]

_FOLD_SECONDS = 0.05
_RETRY_SECONDS = 1
_IDS_PER_QUERY = 500
_LONGEST_NAME = 600  # PostgreSQL refuses to index over 2,700 bytes, which would stop the journal for good.
_SIZE = turns.c.input_size + turns.c.reply_size + turns.c.events_size
_FIND = (
    select(turns, is_absent(turn_contents.c.member))
    .join(turn_contents, turn_contents.c.id == turns.c.id)
    .where(turns.c.id == bindparam("id"))
)


class _Step(Struct, array_like=True):
    """A line of the journal. A turn's first step has its input."""

    member: str
    turn: Turn
    names: tuple[str, ...] = ()
    abandoned: bool = False


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Step).decode


class SharedTurns:
    def __init__(self, folder: Path, cluster: Cluster) -> None:
        self._cluster = cluster
        self._database = cluster.database
        self._journal = Journal(folder, cluster.database, fold)
        self.flush = self._journal.flush
        self._unfolded = False
        self._timer: asyncio.Task[None] | None = None

    def save(self, turn: Turn, names: tuple[str, ...]) -> None:
        names = tuple(name for name in names if len(name) <= _LONGEST_NAME)
        self._append(_Step(self._cluster.id, turn, names))

    def abandon(self, turn: Turn) -> None:
        if turn.status == "running":
            with contextlib.suppress(StoreError):  # The line waits in memory.
                self._append(_Step(self._cluster.id, turn, abandoned=True))

    def _append(self, step: _Step) -> None:
        self._journal.catch_up()  # Or a full disk would fill the memory too.
        self._unfolded = True
        if self._timer is None:
            self._timer = asyncio.create_task(self._fold_soon())
        self._journal.append(_encode(step) + b"\n")

    async def _fold_soon(self) -> None:
        while self._unfolded:
            await asyncio.sleep(_FOLD_SECONDS)
            self._unfolded = False
            try:
                await self.flush()
            except StoreError:  # The ledger reports it.
                self._unfolded = True
                await asyncio.sleep(_RETRY_SECONDS)
        self._timer = None

    async def find(self, id: str) -> Entry | None:
        await self.flush()
        entry = await self._database.read(partial(_find, id))
        if entry is None or entry.status == "running":  # Its last step may be in another worker's journal.
            await self._cluster.call("turns")
            entry = await self._database.read(partial(_find, id))
        return entry

    async def load(self, entries: list[Entry]) -> list[Turn]:
        return await self._database.read(partial(read, entries))

    async def remove(self, id: str) -> None:
        def change(connection: Connection) -> None:
            turn_index.forget([id], connection)
            announce(connection, "removals")

        await self._database.write(change)

    async def wish(self, id: str, wish: Wish) -> None:
        """Asks something of the worker that runs a turn, and returns when it has been done."""
        running = select(turns.c.id).where(turns.c.id == id, turns.c.status == "running")
        wishing = update(turn_contents).where(turn_contents.c.id.in_(running)).values(wish=wish)
        uncancelled = wishing.where(turn_contents.c.wish.is_distinct_from("cancel"))
        if await self._database.write(lambda open: open.execute(uncancelled).rowcount):
            await self._cluster.call("turns")

    async def wishes(self, ids: Collection[str]) -> dict[str, Wish | None]:
        """For turns that run here. One that has been deleted is to be cancelled."""
        await self.flush()
        query = select(turn_contents.c.id, turn_contents.c.wish).where(turn_contents.c.id.in_(ids))
        found = await self._database.read(lambda open: dict(iter(open.execute(query))))
        return {id: found.get(id, "cancel") for id in ids}

    async def sweep(self, most_bytes: float) -> bool:
        await self.flush(discard=True)
        if not self._cluster.leads:
            return False
        await self._remove_all(turn_index.is_expired())
        if last := await self._database.read(partial(_last_in_excess, most_bytes)):
            await self._remove_all(turns.c.id <= last)
        return last is not None

    async def _remove_all(self, where: ColumnElement[bool]) -> None:
        while entries := await self._database.read(partial(turn_index.some, where)):
            await self._database.write(partial(turn_index.forget, [entry.id for entry in entries]))

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        with contextlib.suppress(StoreError):  # The next start folds what is left.
            await self.flush(discard=True)
        self._journal.close()


def _find(id: str, connection: Connection) -> Entry | None:
    if (row := connection.execute(_FIND, {"id": id}).first()) is None:
        return None
    entry = Entry(*row[:-1])
    if entry.status == "running" and row[-1]:
        entry.status = "interrupted"
    return entry


def read(entries: list[Entry], connection: Connection) -> list[Turn]:
    found = {}
    for at in range(0, len(entries), _IDS_PER_QUERY):
        ids = [entry.id for entry in entries[at : at + _IDS_PER_QUERY]]
        for id, _, _, *content in connection.execute(
            select(turn_contents).where(turn_contents.c.id.in_(ids))
        ):
            found[id] = content
    return [entry.turn(*found[entry.id]) for entry in entries if entry.id in found]


def _last_in_excess(most_bytes: float, connection: Connection) -> str | None:
    """The newest of the turns that must go for the rest to fit."""
    if (connection.scalar(select(func.sum(_SIZE))) or 0) <= (most := int(most_bytes)):
        return None
    since = select(turns.c.id, func.sum(_SIZE).over(order_by=turns.c.id.desc()).label("size")).subquery()
    return str(connection.scalar(select(func.max(since.c.id)).where(since.c.size > most)))


def add_contents(connection: Connection, found: Collection[tuple[str, Turn]]) -> None:
    """Each turn comes with the worker that ran it."""
    rows = [
        {"id": turn.id, "member": member, "input": turn.input, "reply": turn.reply, "events": turn.events}
        for member, turn in found
    ]
    if rows:
        connection.execute(insert(turn_contents), rows)


def fold(connection: Connection, data: bytes) -> None:
    new: dict[str, _Step] = {}
    later: dict[str, _Step] = {}
    for line in data.split(b"\n")[:-1]:
        with contextlib.suppress(msgspec.DecodeError):  # A power cut can leave a block of zeros.
            turn = (step := _decode(line)).turn
            if first := new.get(turn.id):
                turn.input = first.turn.input
            (new if turn.input else later)[turn.id] = step
    steps = [step for step in new.values() if not step.abandoned]
    add_contents(connection, [(step.member, step.turn) for step in steps])
    entries = [Entry.of(step.turn, 0, step.names) for step in steps]
    for id, step in later.items():
        changes = update(turn_contents).where(turn_contents.c.id == id)
        if step.abandoned:
            turn_index.forget([id], connection)
        elif connection.execute(changes.values(reply=step.turn.reply, events=step.turn.events)).rowcount:
            entries.append(Entry.of(step.turn, 0, step.names))  # It was not deleted while it ran.
    turn_index.add(entries, connection)
