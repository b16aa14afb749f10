"""Where a worker that is alone keeps turns: on its tape, with one `write`. The index follows later."""

import asyncio
import contextlib
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection

from dragoman.core.turns import Turn
from dragoman.resources import turn_index
from dragoman.resources.turn_index import Entry
from dragoman.store.database import Database, StoreError
from dragoman.store.journal import position_of, set_position
from dragoman.store.schema import turns
from dragoman.store.tape import Tape

TAPE_MARK = "turns"  # The name of its position among the journals'.
_INDEX_SECONDS = 2

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode


class TapedTurns:
    def __init__(self, database: Database, tape: Tape) -> None:
        self._database = database
        self.tape = tape
        self._unindexed: dict[str, Entry] = {}
        self._running: dict[str, Entry] = {}
        self._timer: asyncio.Task[None] | None = None
        self._indexing = asyncio.Lock()

    @classmethod
    async def open(cls, folder: Path, database: Database) -> "TapedTurns":
        indexed = await database.read(partial(position_of, TAPE_MARK))
        opened = cls(database, Tape(folder, indexed))
        for note in opened.tape.notes(indexed):
            with contextlib.suppress(msgspec.DecodeError):  # A power cut can leave a block of zeros.
                entry = _decode(note)
                opened._unindexed[entry.id] = entry
        await opened.flush()
        return opened

    def save(self, turn: Turn, names: tuple[str, ...]) -> None:
        begun = self._running.pop(turn.id, None)
        if not (begun or turn.input):
            return  # It was deleted while it ran.
        entry = Entry.of(turn, self.tape.next_address, names)
        if begun:
            entry.input_at, entry.input_size = begun.input_at, begun.input_size
        self.tape.append((turn.input, turn.reply, turn.events), _encode(entry))
        self._unindexed[turn.id] = entry
        if turn.status == "running":
            self._running[turn.id] = entry
        if begun and begun.reply_size:
            self.tape.erase(begun.spans()[1:])
        if self._timer is None:
            self._timer = asyncio.create_task(self._index_soon())

    def abandon(self, turn: Turn) -> None:
        if entry := self._running.pop(turn.id, None):
            with contextlib.suppress(StoreError):  # It expires.
                self.tape.erase(entry.spans())

    async def find(self, id: str) -> Entry | None:
        if entry := self._running.get(id):
            return entry
        entry = self._unindexed.get(id) or await self._database.read(partial(turn_index.find, id))
        return replace(entry, status="interrupted") if entry and entry.status == "running" else entry

    async def load(self, entries: list[Entry]) -> list[Turn]:
        return await asyncio.to_thread(self.read, entries)

    def read(self, entries: list[Entry]) -> list[Turn]:
        content = self.tape.read([span for entry in entries for span in entry.spans()])
        return [
            entry.turn(sent, reply, events or b"")
            for entry, sent, reply, events in zip(
                entries, content[::3], content[1::3], content[2::3], strict=True
            )
            if sent is not None and reply is not None
        ]

    async def remove(self, id: str) -> None:
        self._running.pop(id, None)
        await self.flush()
        await self._database.write(partial(self._remove_some, turns.c.id == id))

    def _remove_some(self, where: ColumnElement[bool], connection: Connection, erase: bool = True) -> bool:
        if entries := turn_index.some(where, connection):
            if erase:
                self.tape.erase(span for entry in entries for span in entry.spans())
            turn_index.forget([entry.id for entry in entries], connection)
        return bool(entries)

    async def _index_soon(self) -> None:
        while self._unindexed:
            await asyncio.sleep(_INDEX_SECONDS)
            with contextlib.suppress(StoreError):  # The ledger reports it. Meanwhile, memory serves.
                await self.flush()
        self._timer = None

    async def flush(self) -> None:
        async with self._indexing:
            if entries := list(self._unindexed.values()):
                await self._database.write(partial(_index, entries, self.tape.end))
                for entry in entries:
                    if self._unindexed.get(entry.id) is entry:
                        del self._unindexed[entry.id]

    async def sweep(self, most_bytes: float) -> bool:
        tape, database, early = self.tape, self._database, False
        more = bool(tape.starts)
        while more:
            more = await database.write(partial(self._remove_some, turn_index.is_expired()))
        while tape.starts:
            end = tape.end
            boundary = tape.starts[1] if len(tape.starts) > 1 else end
            await self.flush()
            in_first_file = turns.c.input_at < boundary
            if boundary < end and end - tape.starts[0] > most_bytes:
                while await database.write(partial(self._remove_some, in_first_file, erase=False)):
                    early = True
            elif await database.read(partial(turn_index.some, in_first_file)) or boundary == end != tape.end:
                break
            tape.drop_first_file()
        return early

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        with contextlib.suppress(StoreError):  # The next start reads the tape.
            await self.flush()
        self.tape.close()


def _index(entries: list[Entry], end: int, connection: Connection) -> None:
    turn_index.add(entries, connection)
    set_position(TAPE_MARK, end, connection)
