"""Lines that are safe from a crash after one `write`, and reach the database later, each exactly once.

The transaction that takes in some lines also stores how far their file has been read.
"""

import contextlib
import os
import secrets
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, delete, select

from dragoman.store.database import Database, StoreError, insert_rows, lock
from dragoman.store.schema import journals

Fold = Callable[[Connection, bytes], None]
Mark = tuple[str, int]  # A file's name, and a length.

FILE_PATTERN = "[0-9]" * 20 + "*.jsonl"

_FILE_BYTES = 16 * 2**20
_BYTES_PER_FOLD = 2 * 2**20
_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)


class Journal:
    """One process owns the folder. It appends from the event loop, and folds in the database's thread."""

    def __init__(self, folder: Path, database: Database, fold: Fold) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._database = database
        self._fold = fold
        self._number = max((int(path.name[:20]) for path in self._files()), default=0)
        self._name = ""
        self._folded: Mark | None = None
        self._descriptor = -1
        self._size = 0
        self._unwritten = bytearray()
        self._open_next()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(FILE_PATTERN))

    def _open_next(self) -> None:
        # A name is never used twice, by any worker, as the database may still hold a position for it.
        number = max(self._number + 1, time.time_ns())
        name = f"{number:020}-{secrets.token_hex(4)}.jsonl"
        descriptor = os.open(self._folder / name, _FLAGS, 0o600)
        self.close()
        self._number, self._name, self._descriptor, self._size = number, name, descriptor, 0

    def append(self, line: bytes) -> None:
        """If this fails, the line is kept in memory and goes ahead of the next one."""
        self._unwritten += line
        self.catch_up()

    def catch_up(self) -> None:
        unwritten = self._unwritten
        try:
            while unwritten:
                written = os.write(self._descriptor, unwritten)
                self._size += written
                del unwritten[:written]
        except OSError as error:
            raise StoreError(f"The gateway cannot write its ledger: {error.strerror}") from None

    def mark(self, discard: bool = False) -> Mark:
        """The end of what has been written so far. With `discard`, folding it also takes it off the disk."""
        if self._size > (0 if discard else _FILE_BYTES) and not self._unwritten:
            with contextlib.suppress(OSError):  # The file grows for now.
                self._open_next()
        return self._name, self._size

    async def flush(self, discard: bool = False) -> None:
        if (mark := self.mark(discard)) != self._folded:
            await self._database.in_turn(partial(self.fold_until, mark))

    def fold_until(self, mark: Mark) -> None:
        """Takes in every line before the mark, and none after it."""
        if mark == self._folded:
            return
        current, size = mark
        try:
            for path in self._files():
                if path.name > current:
                    break
                end = size if path.name == current else path.stat().st_size
                while self._database.transact(partial(self._fold_some, path, end)):
                    pass
                if path.name != current:
                    path.unlink()
                    self._database.transact(partial(forget_position, path.name))
        except OSError as error:
            raise StoreError(f"The gateway cannot read its ledger: {error.strerror}") from None
        self._folded = mark

    def _fold_some(self, path: Path, end: int, connection: Connection) -> bool:
        """Returns whether more is left."""
        lock(connection, f"journal {path.name}")  # A commit whose answer was lost may still be under way.
        start = position_of(path.name, connection)
        with path.open("rb") as file:
            file.seek(start)
            data = file.read(max(min(end - start, _BYTES_PER_FOLD), 0))
            data += file.readline(max(end - start - len(data), 0))
        # Half a line is one that was being written at a crash or on a full disk: no reply rests on it.
        whole = data.rfind(b"\n") + 1
        if whole:
            set_position(path.name, start + whole, connection)
            self._fold(connection, data[:whole])  # Last, as it locks rows that every worker wants.
        return bool(whole) and start + whole < end

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1


async def fold_abandoned(folder: Path, database: Database, fold: Fold) -> None:
    """For a journal that no worker writes any more."""
    if folder.is_dir():
        with contextlib.closing(Journal(folder, database, fold)) as journal:
            await journal.flush()


def position_of(name: str, connection: Connection) -> int:
    """How much of a file the database has taken in."""
    return connection.scalar(select(journals.c.folded).where(journals.c.name == name)) or 0


def set_position(name: str, position: int, connection: Connection) -> None:
    ending = "ON CONFLICT (name) DO UPDATE SET folded = excluded.folded"
    insert_rows(connection, journals, [(name, position)], ending)


def forget_position(name: str, connection: Connection) -> None:
    connection.execute(delete(journals).where(journals.c.name == name))
