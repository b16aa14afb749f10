"""Content that is safe from a crash after one `write`, and is never copied into the database.

Records are appended to a row of files. An address counts bytes over all of them, and is never used twice.
"""

import contextlib
import os
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from dragoman.store.database import StoreError

Span = tuple[int, int]  # An address, and a length.

FILE_BYTES = 64 * 2**20

_HEADER = struct.Struct("<QI")  # The lengths of a record's content, and of the note that follows it.
_WORTH_JOINING = 2**15
_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Tape:
    """Append from the event loop. Any thread may read and erase."""

    def __init__(self, folder: Path, used: int) -> None:
        """`used` is the last address that is known elsewhere, which a power cut can leave past the end."""
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = folder
        self._descriptor = -1
        self.starts = sorted(int(path.stem) for path in folder.glob("[0-9]" * 20 + ".tape"))
        self.end = max([used, *(start + self._path(start).stat().st_size + 1 for start in self.starts[-1:])])

    def _path(self, start: int) -> Path:
        return self._folder / f"{start:020}.tape"

    @property
    def next_address(self) -> int:
        """Of the next record's content."""
        return self.end + _HEADER.size

    def append(self, content: tuple[bytes, ...], note: bytes) -> None:
        size = sum(map(len, content))
        pieces = (_HEADER.pack(size, len(note)), *content, note)
        start, self.end = self.end, self.end + _HEADER.size + size + len(note)
        try:
            if self._descriptor < 0 or start - self.starts[-1] > FILE_BYTES:
                self.close()
                self._descriptor = os.open(self._path(start), _FLAGS, 0o600)
                self.starts = [*self.starts, start]
            for piece in (b"".join(pieces),) if size < _WORTH_JOINING else pieces:
                written = os.write(self._descriptor, piece)
                while written < len(piece):
                    written += os.write(self._descriptor, piece[written:])
        except OSError as error:
            self.close()  # Half a record may only be the last of its file.
            raise StoreError(f"The gateway cannot store the conversation: {error.strerror}") from None

    def notes(self, after: int) -> Iterator[bytes]:
        """Of the whole records from an address on."""
        for start in self.starts[max(bisect_right(self.starts, after) - 1, 0) :]:
            with self._path(start).open("rb") as file:
                end = file.seek(0, os.SEEK_END)
                file.seek(max(after - start, 0))
                while len(header := file.read(_HEADER.size)) == _HEADER.size:
                    size, length = _HEADER.unpack(header)
                    if not length or file.tell() + size + length > end:
                        break
                    file.seek(size, os.SEEK_CUR)
                    yield file.read(length)

    def _visit(self, spans: Iterable[Span], mode: str) -> Iterator[tuple[IO[bytes] | None, int]]:
        starts, current = self.starts, -1
        file: IO[bytes] | None = None
        with contextlib.ExitStack() as stack:
            for address, size in spans:
                if (at := bisect_right(starts, address) - 1) != current:
                    stack.close()
                    file, current = None, at
                    with contextlib.suppress(FileNotFoundError):
                        if at >= 0:
                            file = stack.enter_context(self._path(starts[at]).open(mode))
                if file and size:
                    file.seek(address - starts[at])
                yield file, size

    def read(self, spans: Iterable[Span]) -> list[bytes | None]:
        """None for what is lost or erased. Content must not begin or end with a zero byte."""
        found: list[bytes | None] = []
        for file, size in self._visit(spans, "rb"):
            data = file.read(size) if file and size else b""
            found.append(data if len(data) == size and (not size or (data[0] and data[-1])) else None)
        return found

    def erase(self, spans: Iterable[Span]) -> None:
        try:
            for file, size in self._visit(spans, "r+b"):
                if file and size:
                    file.write(bytes(size))
        except OSError as error:
            raise StoreError(f"The gateway cannot erase the conversation: {error.strerror}") from None

    def sync(self) -> None:
        """Before the only other copy of some records is deleted."""
        for start in self.starts:
            with self._path(start).open("r+b") as file:
                os.fsync(file.fileno())

    def drop_first_file(self) -> None:
        if len(self.starts) == 1:
            self.close()
        first, *self.starts = self.starts
        with contextlib.suppress(OSError):  # The next start finds it again.
            self._path(first).unlink()

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
