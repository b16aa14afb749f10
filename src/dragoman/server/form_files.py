"""What OpenAI's and Anthropic's file routes share: an upload in a form, and a file named by its id."""

import codecs
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping

from aiohttp import BodyPartReader, web

from dragoman.core.errors import invalid, malformed
from dragoman.core.files import File, Purpose
from dragoman.resources.files import no_such_file
from dragoman.server.exchange import Exchange
from dragoman.server.transfers import download, multipart, part_pieces, small_part

LISTED: tuple[Purpose, ...] = ("prompt", "batch_output", "generated")
_MOST_FIELDS = 100
_UNTYPED = "application/octet-stream"
_MAX_NAME = 512


async def upload(
    exchange: Exchange, read: Callable[[Mapping[str, str]], tuple[str | None, int | None]]
) -> File:
    """`read` finds the file's label and lifetime in the form's other fields, which may follow its bytes."""
    if exchange.http.content_type != "multipart/form-data":
        raise malformed("", "expected multipart/form-data, with the bytes in a part named file")
    shelf, parts = exchange.services.shelf, multipart(exchange)
    fields: dict[str, str] = {}

    async def next_file() -> BodyPartReader | None:
        async for part in parts:
            if part.name == "file":
                return part
            fields[part.name or ""] = (await small_part(part)).decode(errors="replace").strip()
            if len(fields) > _MOST_FIELDS:
                raise malformed("", f"a form may have at most {_MOST_FIELDS} fields")
        return None

    async def content(part: BodyPartReader) -> AsyncIterator[bytes]:
        async for piece in part_pieces(part):
            yield piece
        if await next_file():
            raise invalid("file", "one request uploads one file")
        read(fields)  # A refusal here leaves nothing stored.

    if (part := await next_file()) is None:
        raise malformed("file", "this field is required")
    name = (part.filename or "").replace("\\", "/").rpartition("/")[2][-_MAX_NAME:]
    draft = shelf.files.draft(
        exchange.tab,
        display_name=name.encode(errors="replace").decode() or "unnamed",
        media_type=part.headers.get("Content-Type", "").strip(),
    )
    file = await shelf.uploads.create(draft, content(part))
    label, seconds = read(fields)
    media_type = file.media_type
    if media_type == _UNTYPED and _is_text(await anext(shelf.files.read(file), b"")):
        media_type = "text/plain"  # The SDKs know no type for most source code, and their users state none.
    expires_at = seconds and file.created_at + seconds
    return await shelf.files.save(file, label=label, expires_at=expires_at, media_type=media_type)


def _is_text(opening: bytes) -> bool:
    with contextlib.suppress(UnicodeDecodeError):
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(opening)
    return False


async def named(exchange: Exchange, name: str | None = None) -> File:
    """By its id in either API, or by its Gemini name."""
    name = exchange.path_values["file"] if name is None else name
    if file := await exchange.services.shelf.files.find(exchange.tab.project, name.removeprefix("files/")):
        return file
    raise no_such_file(name)


async def content(exchange: Exchange) -> web.StreamResponse:
    return await download(exchange, await named(exchange))


async def delete(exchange: Exchange) -> File:
    await delete_file(exchange, file := await named(exchange))
    return file


async def delete_file(exchange: Exchange, file: File) -> None:
    """With the copies that providers hold."""
    await exchange.services.shelf.files.delete(file)
    await exchange.gateway.discard_copies(file.blob)
