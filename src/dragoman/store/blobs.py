"""Content that is too large for the database, in a folder or a bucket.

A blob is a row of segments, so that an upload can grow on stores that cannot append.
"""

import asyncio
import contextlib
import io
import secrets
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dragoman.store.buckets import open_bucket
from dragoman.store.database import StoreError
from dragoman.store.disk import sync
from dragoman.store.site import BLOBS_FOLDER, Site

if TYPE_CHECKING:
    from obstore.store import ObjectStore

SEGMENT_BYTES = 2 * 2**20


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, OSError) as error:  # Their messages show paths.
        cause = str(error).partition("\n")[0]
        full = "No space left" in str(error) or "File too large" in str(error)
        problem = f"The gateway's file store {'is full' if full else 'cannot be used'}"
        raise StoreError(problem, cause.partition("<")[0][:400]) from None  # A reply's XML quotes the key id.


def _whole(data: bytes, size: int) -> bytes:
    if len(data) != size:
        raise StoreError("A file in the gateway's file store is damaged; upload it again")
    return data


def _sync_with_folders(segment: Path) -> None:
    for path in (segment, *segment.parents[:2]):
        sync(path)


class Blobs:
    def __init__(self, site: Site) -> None:
        self._site = site

    @cached_property
    def store(self) -> "ObjectStore":
        from obstore.store import LocalStore

        if self._site.storage_url:
            return open_bucket(self._site.storage_url)
        (folder := self._site.folder / BLOBS_FOLDER).mkdir(mode=0o700, exist_ok=True)
        return LocalStore(folder, automatic_cleanup=True)

    async def check(self) -> None:
        """So that a wrong URL stops the start, and not a client's upload."""
        blob = f"check-{secrets.token_hex(8)}"
        await self.put(blob, 0, b"check")
        await self.delete(blob)

    async def put(self, blob: str, index: int, data: bytes) -> None:
        with _reported():
            await self.store.put_async(f"{blob}/{index}", data, use_multipart=False)
            if not self._site.storage_url:  # Or its record could outlive it in a power cut.
                await asyncio.to_thread(
                    _sync_with_folders, self._site.folder / BLOBS_FOLDER / blob / str(index)
                )

    async def read(self, blob: str, sizes: Sequence[int], start: int = 0) -> AsyncIterator[bytes]:
        for index, size in enumerate(sizes):
            if start < size:
                with _reported():
                    data = await self.store.get_range_async(f"{blob}/{index}", start=max(start, 0), end=size)
                yield _whole(bytes(data), size - max(start, 0))
            start -= size

    async def find_segment(self, blob: str, index: int) -> bytes | None:
        """Whatever is stored of one, which may be damaged."""
        with _reported(), contextlib.suppress(FileNotFoundError):
            return bytes(await (await self.store.get_async(f"{blob}/{index}")).bytes_async())
        return None

    def open(self, blob: str, sizes: Sequence[int]) -> io.BufferedReader:
        """For libraries that seek. It blocks, so use it in a thread."""
        return io.BufferedReader(_SegmentFile(self.store, blob, sizes))

    async def delete(self, blob: str) -> None:
        with _reported():
            async for found in self.store.list_async(blob):
                await self.store.delete_async([each["path"] for each in found])


class _SegmentFile(io.RawIOBase):
    mode = "rb"

    def __init__(self, store: "ObjectStore", blob: str, sizes: Sequence[int]) -> None:
        self._store = store
        self._blob = blob
        self._starts = [0, *accumulate(sizes)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self._starts[-1])[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._starts[-1]:
            return 0
        index = bisect_right(self._starts, self._position) - 1
        count = min(len(buffer), self._starts[index + 1] - self._position)
        with _reported():
            start = self._position - self._starts[index]
            data = self._store.get_range(f"{self._blob}/{index}", start=start, length=count)
        buffer[:count] = _whole(bytes(data), count)
        self._position += count
        return count
