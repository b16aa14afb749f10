"""Stored conversations, for every dialect. Each turn is kept once, and belongs to a project.

A turn goes to the tape with one `write`. The database learns of it later, with many others.
"""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from dragoman.accounts.periods import DAY
from dragoman.catalog.config import ConversationsConfig
from dragoman.core.errors import NOT_READY, Fault, GatewayError
from dragoman.core.turns import Status, Turn
from dragoman.resources import turn_index
from dragoman.resources.turn_index import Entry
from dragoman.store.database import Database, StoreError
from dragoman.store.rows import is_row_id, new_row_id
from dragoman.store.tape import Tape

T = TypeVar("T")

_INDEX_SECONDS = 2
_CACHE_BYTES = 32 * 2**20
_ITEM_BYTES = 300

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode


class Missing(GatewayError):
    """Unknown, expired, deleted and foreign ids look alike."""

    def __init__(self, earlier: bool = False) -> None:
        what = "An earlier turn of this conversation" if earlier else "This turn"
        super().__init__(Fault.NOT_FOUND, f"{what} is not stored. It may have expired or been deleted.")
        self.earlier = earlier


class _History(Struct, frozen=True):
    items: list[Any] = []
    expires_at: float = float("inf")
    size: int = 0


class Conversations:
    """`new`, then `save` once it has ended. Save a running turn too, and then `save` or `abandon` it."""

    def __init__(self, database: Database, tape: Tape, config: ConversationsConfig) -> None:
        self._database = database
        self._tape = tape
        self._config = config
        self._unindexed: dict[str, Entry] = {}
        self._running: dict[str, Entry] = {}
        self._timer: asyncio.Task[None] | None = None
        self._indexing = asyncio.Lock()
        self._histories: OrderedDict[tuple[str, str, str], _History] = OrderedDict()
        self._cached_bytes = 0
        self._removals = 0

    def new(self, project: str, dialect: str, parent: str | None, input: bytes, days: float) -> Turn:
        """`days` is how long the dialect's own API keeps a turn."""
        expires_at = time.time() + (self._config.days or days) * DAY
        return Turn(new_row_id(), project, dialect, parent, expires_at, input)

    def save(self, turn: Turn, names: tuple[str, ...] = ()) -> None:
        """Once this returns, the turn survives a crash. The input is written once, and then let go."""
        begun, at = self._running.pop(turn.id, None), self._tape.next_address
        if not (begun or turn.input):
            return  # It was deleted while it ran.
        size = len(turn.input)
        entry = Entry(
            turn.id,
            turn.project,
            turn.dialect,
            turn.parent,
            turn.expires_at,
            turn.background,
            turn.status,
            begun.input_at if begun else at,
            begun.input_size if begun else size,
            at + size,
            len(turn.reply),
            len(turn.events),
            names,
        )
        self._tape.append((turn.input, turn.reply, turn.events), _encode(entry))
        self._unindexed[turn.id], turn.input = entry, b""
        if turn.status == "running":
            self._running[turn.id] = entry
        if begun and begun.reply_size:
            self._tape.erase(begun.spans()[1:])
        if self._timer is None:
            self._timer = asyncio.create_task(self._index_soon())

    def abandon(self, turn: Turn) -> None:
        """Erases a turn that will never end. It does nothing to one that has."""
        if entry := self._running.pop(turn.id, None):
            with contextlib.suppress(StoreError):  # It expires.
                self._tape.erase(entry.spans())

    async def get(self, project: str, dialect: str, id: str) -> Turn:
        while True:
            running = id in self._running
            entry = await self._entry(project, dialect, id)
            turn = await asyncio.to_thread(self._load, [entry], running)
            if running == (id in self._running):  # Otherwise it ended meanwhile.
                if not (turn and turn[0].reply):
                    raise Missing
                return turn[0]

    async def delete(self, project: str, dialect: str, id: str) -> None:
        """Later turns can still be read, but not continued."""
        entry = await self._entry(project, dialect, id)
        self._running.pop(id, None)
        entry = self._unindexed.get(id, entry)
        await self._index()
        await self._database.write(partial(turn_index.remove, self._tape, [entry]))
        self._forget_histories(project)

    async def named(self, project: str, names: Iterable[str]) -> dict[str, str]:
        """The ids of the turns that were saved with these names."""
        await self._index()
        return await self._database.read(
            partial(turn_index.named, project, list(filter(str.isprintable, names)))
        )

    async def history(self, project: str, dialect: str, id: str, parse: Callable[[Turn], list[T]]) -> list[T]:
        """What `parse` makes of each turn up to this one, joined: all of it, or an error.

        The result is shared, so never change it. A dialect must always give the same `parse`.
        """
        key, removals = (project, dialect, id), self._removals
        history = self._histories.get(key)
        if history is None:
            last = await self._entry(project, dialect, id)
            _check_ended(self._status(last))
            before = (project, dialect, last.parent or "")
            known = self._histories.get(before) if last.parent else _History()
            entries = [last] if known else await self._ancestry(last)
            history = await asyncio.to_thread(self._extended, known or _History(), entries, parse)
            if removals == self._removals:
                self._uncache(before)
                self._cache(key, history)
        else:
            self._histories.move_to_end(key)
        if history.expires_at <= time.time():
            self._uncache(key)
            await self._entry(project, dialect, id)
            raise Missing(earlier=True)
        return history.items

    async def chain(self, project: str, dialect: str, id: str) -> list[Turn]:
        """A turn and all those before it, the oldest first."""
        entries = await self._ancestry(await self._entry(project, dialect, id))
        found = await asyncio.to_thread(self._load, entries, id in self._running)
        if len(found) < len(entries):
            raise Missing(earlier=len(entries) > 1)
        return found

    async def _entry(self, project: str, dialect: str, id: str) -> Entry:
        entry = self._unindexed.get(id)
        if entry is None and is_row_id(id):
            entry = await self._database.read(partial(turn_index.find, id))
        if (
            not entry
            or (entry.project, entry.dialect) != (project, dialect)
            or entry.expires_at <= time.time()
        ):
            raise Missing
        return entry

    async def _ancestry(self, last: Entry) -> list[Entry]:
        if not last.parent:
            return [last]
        await self._index()
        entries, now = await self._database.read(partial(turn_index.ancestry, last.parent)), time.time()
        if not entries or entries[0].parent or any(entry.expires_at <= now for entry in entries):
            raise Missing(earlier=True)
        return [*entries, last]

    def _status(self, entry: Entry) -> Status:
        return "interrupted" if entry.status == "running" and entry.id not in self._running else entry.status

    def _load(self, entries: list[Entry], running: bool = False) -> list[Turn]:
        """Leaves out those whose content is gone."""
        content = self._tape.read(span for entry in entries for span in entry.spans())
        found = []
        for at, each in enumerate(entries):
            sent, reply, events = content[3 * at : 3 * at + 3]
            if sent is not None and reply is not None:
                status = "interrupted" if each.status == "running" and not running else each.status
                about = (each.id, each.project, each.dialect, each.parent, each.expires_at)
                found.append(Turn(*about, sent, each.background, status, reply, events or b""))
        return found

    def _extended(self, known: _History, entries: list[Entry], parse: Callable[[Turn], list[T]]) -> _History:
        found = self._load(entries)
        if len(found) < len(entries):
            raise Missing(earlier=bool(found) and found[-1].id == entries[-1].id)
        items = [item for turn in found for item in parse(turn)]
        size = sum(len(turn.input) + len(turn.reply) for turn in found) + _ITEM_BYTES * len(items)
        expires_at = min(known.expires_at, *(entry.expires_at for entry in entries))
        return _History(known.items + items, expires_at, known.size + size)

    def _cache(self, key: tuple[str, str, str], history: _History) -> None:
        self._uncache(key)
        if history.size <= _CACHE_BYTES:
            self._histories[key] = history
            self._cached_bytes += history.size
        while self._cached_bytes > _CACHE_BYTES:
            self._uncache(next(iter(self._histories)))

    def _uncache(self, key: tuple[str, str, str]) -> None:
        if history := self._histories.pop(key, None):
            self._cached_bytes -= history.size

    def _forget_histories(self, project: str | None) -> None:
        self._removals += 1
        for key in [key for key in self._histories if project in (None, key[0])]:
            self._uncache(key)

    async def _index_soon(self) -> None:
        while self._unindexed:
            await asyncio.sleep(_INDEX_SECONDS)
            with contextlib.suppress(StoreError):  # The ledger reports it. Meanwhile, memory serves.
                await self._index()
        self._timer = None

    async def _index(self) -> None:
        async with self._indexing:
            if entries := list(self._unindexed.values()):
                await self._database.write(partial(turn_index.add, entries, self._tape.end))
                for entry in entries:
                    if self._unindexed.get(entry.id) is entry:
                        del self._unindexed[entry.id]

    async def sweep(self) -> None:
        """Erases expired turns, and removes the files that are empty or over the limit."""
        tape, database, now = self._tape, self._database, time.time()
        for key in [key for key, history in self._histories.items() if history.expires_at <= now]:
            self._uncache(key)
        more = bool(tape.starts)
        while more:
            more = await database.write(partial(turn_index.remove_some_expired, tape))
        while tape.starts:
            end = tape.end
            boundary = tape.starts[1] if len(tape.starts) > 1 else end
            await self._index()
            if boundary < end and end - tape.starts[0] > self._config.max_gb * 2**30:
                await database.write(partial(turn_index.forget_before, boundary))
                self._forget_histories(None)
            elif await database.read(partial(turn_index.any_before, boundary)) or boundary == end != tape.end:
                break
            tape.drop_first_file()

    @contextlib.asynccontextmanager
    async def _open(self, indexed: int) -> AsyncIterator[None]:
        for note in self._tape.notes(indexed):
            with contextlib.suppress(msgspec.DecodeError):  # A power cut can leave a block of zeros.
                entry = _decode(note)
                self._unindexed[entry.id] = entry
        await self._index()
        try:
            yield
        finally:
            if self._timer:
                self._timer.cancel()
            with contextlib.suppress(StoreError):  # The next start reads the tape.
                await self._index()
            self._tape.close()


@contextlib.asynccontextmanager
async def open_conversations(
    folder: Path, database: Database, config: ConversationsConfig
) -> AsyncIterator[Conversations]:
    indexed = await database.read(turn_index.indexed_until)
    conversations = Conversations(database, Tape(folder, indexed), config)
    async with conversations._open(indexed):
        yield conversations


def _check_ended(status: Status) -> None:
    if status != "completed":
        state = "is still running" if status == "running" else f"did not complete ({status})"
        raise GatewayError(
            Fault.INVALID, f"The previous turn {state}, so it cannot be continued", code=NOT_READY
        )
