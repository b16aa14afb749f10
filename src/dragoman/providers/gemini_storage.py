"""Google's own Files API and caches, which save sending the same content again."""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import datetime

import msgspec
from aiohttp import ClientResponse
from msgspec import Struct

from dragoman.core.errors import bad_upstream
from dragoman.core.files import File
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import encode
from dragoman.providers.remote import Remote

_FILE_SECONDS = 48 * 3600
_PROCESSING_SECONDS = 600


class _Counts(Struct):
    totalTokenCount: int = 0


class _Held(Struct):
    name: str = ""
    uri: str = ""
    state: str = "ACTIVE"
    expirationTime: datetime | None = None
    usageMetadata: _Counts | None = None
    file: "_Held | None" = None


async def _read(reply: ClientResponse) -> _Held:
    try:
        held = msgspec.json.decode(await reply.read(), type=_Held)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        held = _Held()
    held = held.file or held
    if not held.name.startswith(("files/", "cachedContents/")):
        raise bad_upstream("did not say what it had stored")
    return held


async def upload(remote: Remote, file: File, content: AsyncIterator[bytes]) -> tuple[str, float]:
    """Returns the copy's URI, once it can be used, and when it expires."""
    opening = {
        "X-Goog-Upload-Protocol": "resumable",
        "X-Goog-Upload-Command": "start",
        "X-Goog-Upload-Header-Content-Length": str(file.size),
        "X-Goog-Upload-Header-Content-Type": file.media_type,
    }
    async with remote.open("POST", "/upload/v1beta/files", opening, b'{"file":{}}') as reply:
        url = reply.headers.get("X-Goog-Upload-URL")
    if not url:
        raise bad_upstream("gave no address for an upload")
    sending = {"X-Goog-Upload-Command": "upload, finalize", "X-Goog-Upload-Offset": "0"}
    async with remote.open("POST", url, sending | {"Content-Length": str(file.size)}, content) as reply:
        held = await _read(reply)
    deadline, wait = time.monotonic() + _PROCESSING_SECONDS, 0.1
    while held.state == "PROCESSING" and time.monotonic() < deadline:
        await asyncio.sleep(wait := min(wait * 2, 5))
        async with remote.open("GET", f"/v1beta/{held.name}") as reply:
            held = await _read(reply)
    if held.state != "ACTIVE" or not held.uri:
        raise bad_upstream("could not process the file")
    return held.uri, held.expirationTime.timestamp() if held.expirationTime else time.time() + _FILE_SECONDS


async def create_cache(remote: Remote, model: str, request: Document, seconds: int) -> tuple[str, int]:
    """Returns its name and its tokens."""
    kept = {
        name: request[name]
        for name in ("systemInstruction", "tools", "toolConfig", "contents")
        if request.get(name)
    }
    body = encode({"model": f"models/{model}", "ttl": f"{seconds}s", **kept})
    async with remote.open("POST", "/v1beta/cachedContents", data=body) as reply:
        held = await _read(reply)
    return held.name, held.usageMetadata.totalTokenCount if held.usageMetadata else 0


async def remove(remote: Remote, name_or_uri: str) -> None:
    async with remote.open("DELETE", "/v1beta/" + "/".join(name_or_uri.split("/")[-2:])):
        pass
