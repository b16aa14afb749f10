"""Filling a file: in one go, or in pieces that survive a restart. Bytes stream to the blob store."""

import asyncio
import contextlib
import hashlib
import secrets
from collections import OrderedDict
from collections.abc import AsyncIterable, AsyncIterator

from msgspec.structs import replace

from dragoman.accounts.records import digest
from dragoman.cluster.claims import Claims
from dragoman.cluster.tasks import spawn
from dragoman.core.errors import Fault, GatewayError, invalid
from dragoman.core.files import File
from dragoman.dialects.common.media import sniff, type_of_name
from dragoman.resources.files import Files
from dragoman.resources.probing import duration
from dragoman.store.blobs import SEGMENT_BYTES
from dragoman.store.schema import files as table

_SEGMENTS_PER_SAVE = 32
_MAX_SEGMENTS = 20_000
_HASHES_KEPT = 1000


async def once(data: bytes) -> AsyncIterator[bytes]:
    yield data


class Uploads:
    def __init__(self, files: Files, claims: Claims) -> None:
        self._files = files
        self._claims = claims
        # Each file's hash up to some size. What came through another worker is read again at the end.
        self._hashes: OrderedDict[str, tuple[int, hashlib._Hash]] = OrderedDict()
        self._probes: set[asyncio.Task[None]] = set()

    async def begin(self, draft: File) -> str:
        """Returns the token that authorises the upload's pieces."""
        self._check_size(draft.declared_size or 0)
        token = secrets.token_hex(24)
        await self._files.add(replace(draft, upload_digest=digest(token)))
        return token

    async def session(self, token: str) -> File:
        if found := await self._files.matching(table.c.upload_digest == digest(token)):
            return found[0]
        raise GatewayError(Fault.NOT_FOUND, "There is no such upload. It may have expired or been cancelled.")

    async def resume(self, token: str, offset: int | None, pieces: AsyncIterable[bytes], last: bool) -> File:
        """Bytes that are sent again, as after a lost reply, are skipped."""
        async with self._claims.exclusive(f"upload {digest(token)}"):
            file = await self.session(token)
            if file.state != "uploading":
                return file
            if offset is not None and offset > file.size:
                raise invalid(
                    "X-Goog-Upload-Offset", f"is {offset}, but {file.size} bytes have been received"
                )
            file = await self.append(file, pieces, 0 if offset is None else file.size - offset)
            return await self.finish(file) if last else file

    async def create(self, draft: File, pieces: AsyncIterable[bytes]) -> File:
        self._check_size(draft.declared_size or 0)
        await self._files.add(draft)
        try:
            return await self.finish(*await self._store(draft, pieces))
        except BaseException:
            with contextlib.suppress(GatewayError):
                await asyncio.shield(self._files.delete(draft))
            raise

    async def append(self, file: File, pieces: AsyncIterable[bytes], skip: int = 0) -> File:
        file, sizes = await self._store(file, pieces, skip)
        return (
            file if sizes == file.segments else await self._files.save(file, size=sum(sizes), segments=sizes)
        )

    async def _store(
        self, file: File, pieces: AsyncIterable[bytes], skip: int = 0
    ) -> tuple[File, tuple[int, ...]]:
        """Returns the record as last saved, and the sizes of all the segments that there are now."""
        sizes, size = list(file.segments), file.size
        hashed_size, hashed = self._take_hash(file)
        in_step = hashed_size == size
        async for segment in _segments(pieces, skip):
            size += len(segment)
            if file.source == "uploaded":
                self._check_size(size)
            if size > (size if file.declared_size is None else file.declared_size):
                raise invalid(
                    "file.sizeBytes", f"{file.declared_size} bytes were announced, but more were sent"
                )
            if len(sizes) >= _MAX_SEGMENTS:
                raise invalid("file", f"an upload may have at most {_MAX_SEGMENTS} pieces; send larger ones")
            storing = self._files.blobs.put(file.blob, len(sizes), segment)
            await (asyncio.gather(storing, asyncio.to_thread(hashed.update, segment)) if in_step else storing)
            sizes.append(len(segment))
            if len(sizes) % _SEGMENTS_PER_SAVE == 0:
                file = await self._files.save(file, size=size, segments=tuple(sizes))
        self._hashes[file.id] = size if in_step else hashed_size, hashed
        if len(self._hashes) > _HASHES_KEPT:
            self._hashes.popitem(last=False)
        return file, tuple(sizes)

    def _take_hash(self, file: File) -> "tuple[int, hashlib._Hash]":
        known = self._hashes.pop(file.id, None)
        return known if known and known[0] <= file.size else (0, hashlib.sha256())

    async def _sha256(self, file: File) -> str:
        hashed_size, hashed = self._take_hash(file)
        async for piece in self._files.read(file, hashed_size):
            await asyncio.to_thread(hashed.update, piece)
        return hashed.hexdigest()

    async def finish(self, saved: File, sizes: tuple[int, ...] = ()) -> File:
        """`sizes` are of the segments, if the record does not have them all yet."""
        file = replace(saved, size=sum(sizes), segments=sizes) if sizes else saved
        if file.declared_size not in (None, file.size):
            raise invalid(
                "file.sizeBytes", f"{file.declared_size} bytes were announced, but {file.size} were sent"
            )
        media_type = file.media_type
        if media_type in ("", "application/octet-stream"):
            opening = await anext(self._files.read(file), b"")
            media_type = sniff(opening) or type_of_name(file.display_name) or "application/octet-stream"
        sha256 = await self._sha256(file)
        waits = media_type.startswith("video/") and file.source == "uploaded"
        file = await self._files.save(
            saved,
            state="processing" if waits else "active",
            size=file.size,
            segments=file.segments,
            sha256=sha256,
            media_type=media_type,
        )
        if media_type.startswith(("video/", "audio/")):
            self._probe_later(file)
        return file

    def _check_size(self, size: int) -> None:
        if size > (most := self._files.config.max_file_mb) << 20:
            raise GatewayError(Fault.TOO_LARGE, f"A file may be at most {most} MiB")

    async def resume_processing(self) -> None:
        for file in await self._files.matching(table.c.state == "processing", table.c.source == "uploaded"):
            self._probe_later(file)

    def _probe_later(self, file: File) -> None:
        spawn(self._probe(file), self._probes)

    async def _probe(self, file: File) -> None:
        with contextlib.suppress(GatewayError):  # It was deleted, or the next start tries again.
            seconds = await asyncio.to_thread(duration, self._files.blobs.open(file.blob, file.segments))
            if seconds is None and file.state == "processing":
                await self._files.save(
                    file, state="failed", error="The file is not a video that can be read."
                )
            else:
                await self._files.save(file, state="active", seconds=seconds)

    def close(self) -> None:
        for task in self._probes:
            task.cancel()


async def _segments(pieces: AsyncIterable[bytes], skip: int) -> AsyncIterator[bytes]:
    held: list[memoryview] = []
    size = 0
    async for piece in pieces:
        rest, skip = memoryview(piece)[skip:], max(skip - len(piece), 0)
        while size + len(rest) >= SEGMENT_BYTES:
            cut = SEGMENT_BYTES - size
            yield b"".join((*held, rest[:cut]))
            held, size, rest = [], 0, rest[cut:]
        held.append(rest)
        size += len(rest)
    if size:
        yield b"".join(held)
