"""Streaming a file's bytes in and out, in any dialect."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from urllib.parse import quote

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError

from dragoman.core.errors import NOT_READY, Fault, GatewayError, malformed
from dragoman.core.files import File
from dragoman.server.exchange import Exchange

_PIECE_BYTES = 2**18
_MAX_FIELD_BYTES = 2**16


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (HttpProcessingError, web.RequestPayloadError, ValueError, AssertionError, RuntimeError, KeyError):
        raise malformed("", "its encoding or its multipart framing is damaged or incomplete") from None


async def body_pieces(exchange: Exchange) -> AsyncIterator[bytes]:
    await exchange.invite_body()
    with _reading():
        async for piece in exchange.http.content.iter_any():
            yield piece


async def multipart(exchange: Exchange) -> AsyncIterator[BodyPartReader]:
    await exchange.invite_body()
    with _reading():
        async for part in await exchange.http.multipart():
            if isinstance(part, BodyPartReader):
                yield part


async def part_pieces(part: BodyPartReader) -> AsyncIterator[bytes]:
    with _reading():
        while not part.at_eof():
            piece = await part.read_chunk(_PIECE_BYTES)
            yield part.decode(piece) if "Content-Transfer-Encoding" in part.headers else piece


async def small_part(part: BodyPartReader) -> bytes:
    data = b""
    async for piece in part_pieces(part):
        if len(data := data + piece) > _MAX_FIELD_BYTES:
            raise malformed("", "a part that describes the file must come first, and be small")
    return data


async def download(exchange: Exchange, file: File) -> web.StreamResponse:
    if file.location or file.state != "active":
        why = "is registered, and its content stays where it is" if file.location else "is not ACTIVE"
        raise GatewayError(Fault.INVALID, f"name: the file {why}", field="name", code=NOT_READY)
    filename = quote(file.display_name or file.name or "", "")
    headers = exchange.headers(file.media_type) | {
        # A browser must not run what a client uploaded.
        "Content-Disposition": f"attachment; filename*=UTF-8''{filename}",
        "X-Content-Type-Options": "nosniff",
        "Accept-Ranges": "bytes",
    }
    try:
        start, end, _ = exchange.http.http_range.indices(file.size)
    except ValueError:
        start, end = 0, file.size
    if partial := (start, end) != (0, file.size):
        if start >= end:
            raise GatewayError(Fault.INVALID, f"Range: the file has {file.size} bytes", status=416)
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{file.size}"
    response = web.StreamResponse(status=206 if partial else 200, headers=headers)
    left = response.content_length = end - start
    try:
        await response.prepare(exchange.http)
        async for piece in exchange.services.shelf.files.read(file, start):
            await response.write(piece[:left])
            if (left := left - len(piece)) <= 0:
                break
    except (GatewayError, ConnectionError):  # The status has gone out; a short body shows the failure.
        response.force_close()
    return response
