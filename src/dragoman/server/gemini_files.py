"""Gemini's Files API and its upload protocols."""

import re
from collections.abc import AsyncIterator

from aiohttp import BodyPartReader, web

from dragoman.accounts.directory import check_usable
from dragoman.core.errors import GatewayError, invalid, malformed
from dragoman.core.files import File
from dragoman.dialects import gemini
from dragoman.dialects.common.media import type_of_name
from dragoman.dialects.gemini import resources
from dragoman.dialects.gemini.wire import read_body
from dragoman.resources import registered
from dragoman.server.exchange import Exchange
from dragoman.server.form_files import LISTED, delete_file
from dragoman.server.routes import Api, Route
from dragoman.server.transfers import body_pieces, download, multipart, part_pieces, small_part

_VERSION = "v1(?:beta|alpha)?"
_MOST_REGISTERED = 1000
_STATUS = "X-Goog-Upload-Status"


def base_url(exchange: Exchange, kind: str = "") -> str:
    """The address and version that the client used, for links in a reply."""
    found = re.match(rf"(/gemini)?(?:/upload|/download)?/({_VERSION})", exchange.http.path)
    assert found is not None
    return f"{exchange.origin}{found[1] or ''}{kind}/{found[2]}"


def _number(exchange: Exchange, header: str) -> int | None:
    text = exchange.http.headers.get(header, "").strip()
    if text and not (text.isascii() and text.isdigit() and len(text) < 19):
        raise invalid(header, "expected a number of bytes")
    return int(text) if text else None


def _draft(exchange: Exchange, details: resources.FileDetails, media_type: str, size: int | None) -> File:
    size = details.sizeBytes if size is None else size
    if size is not None and size < 0:
        raise invalid("file.sizeBytes", "expected a number of bytes")
    return exchange.services.shelf.files.draft(
        exchange.tab,
        (details.name or "").removeprefix("files/"),
        display_name=details.displayName or "",
        media_type=details.mimeType or media_type.strip(),
        declared_size=size,
    )


def _finished(exchange: Exchange, file: File) -> web.Response:
    response = exchange.respond_json({"file": resources.write_file(file, base_url(exchange))})
    response.headers.update({_STATUS: "final", "X-Goog-Upload-Size-Received": str(file.size)})
    return response


def _status(exchange: Exchange, status: str, **headers: str) -> web.Response:
    response = exchange.respond(b"", "text/plain")
    response.headers.update({_STATUS: status, **headers})
    return response


async def _upload(exchange: Exchange) -> web.StreamResponse:
    http, uploads = exchange.http, exchange.services.shelf.uploads
    stated = http.headers.get("X-Goog-Upload-Protocol") or http.query.get(
        "uploadType", http.query.get("upload_protocol")
    )
    protocol = (stated or ("multipart" if http.content_type.startswith("multipart/") else "")).lower()
    media_type = http.headers.get("X-Goog-Upload-Header-Content-Type", "")
    size = _number(exchange, "X-Goog-Upload-Header-Content-Length")
    if protocol == "resumable":
        details = resources.read_file_details(await exchange.body())
        token = await uploads.begin(_draft(exchange, details, media_type, size))
        url = f"{base_url(exchange, '/upload')}/files/{token}"
        links = {
            "X-Goog-Upload-URL": url,
            "X-Goog-Upload-Control-URL": url,
            "X-Goog-Upload-Chunk-Granularity": "8388608",
        }
        return _status(exchange, "active", **links)
    if protocol == "multipart":
        return _finished(exchange, await _upload_parts(exchange))
    if protocol not in ("raw", "media"):
        raise invalid("X-Goog-Upload-Protocol", "expected resumable, multipart or raw")
    media_type = media_type or http.headers.get("Content-Type", "")
    draft = _draft(exchange, resources.FileDetails(), media_type, http.content_length)
    return _finished(exchange, await uploads.create(draft, body_pieces(exchange)))


async def _upload_parts(exchange: Exchange) -> File:
    """The file's description and then its bytes, or in a form, a file alone."""
    details, parts = None, multipart(exchange)
    async for part in parts:
        if details is None and (part.name == "metadata" or not part.filename):
            details = resources.read_file_details(await small_part(part))
            continue
        details = details or resources.FileDetails(displayName=part.filename)
        draft = _draft(exchange, details, part.headers.get("Content-Type", ""), None)
        return await exchange.services.shelf.uploads.create(draft, _last_part(part, parts))
    raise malformed("", "expected a part that describes the file, and then one with its bytes")


async def _last_part(part: BodyPartReader, rest: AsyncIterator[BodyPartReader]) -> AsyncIterator[bytes]:
    async for piece in part_pieces(part):
        yield piece
    if await anext(rest, None):  # This also finds a body that stops before its last boundary.
        raise malformed("", "one request uploads one file")


async def _continue(exchange: Exchange) -> web.StreamResponse:
    try:
        return await _follow_command(exchange, exchange.path_values["token"])
    except GatewayError as error:
        response = exchange.refuse(error)
        # Without a status, Google's SDKs send the piece again.
        resumable = error.status >= 500 or error.field == "X-Goog-Upload-Offset"
        response.headers[_STATUS] = "active" if resumable else "final"
        return response


async def _follow_command(exchange: Exchange, token: str) -> web.Response:
    shelf = exchange.services.shelf
    commands = set(exchange.http.headers.get("X-Goog-Upload-Command", "").lower().replace(",", " ").split())
    file = await shelf.uploads.session(token)
    if key := exchange.books.directory.keys.get(file.key):
        check_usable(key)
    if commands == {"cancel"} and file.state == "uploading":
        await shelf.files.delete(file)
        return _status(exchange, "cancelled")
    if commands and commands <= {"upload", "finalize"}:
        offset = _number(exchange, "X-Goog-Upload-Offset")
        file = await shelf.uploads.resume(token, offset, body_pieces(exchange), "finalize" in commands)
    elif commands not in ({"query"}, {"cancel"}):
        raise invalid("X-Goog-Upload-Command", "expected upload, finalize, both of them, query or cancel")
    if file.state != "uploading":
        return _finished(exchange, file)
    return _status(exchange, "active", **{"X-Goog-Upload-Size-Received": str(file.size)})


async def _register(exchange: Exchange) -> web.StreamResponse:
    files, uris = (
        exchange.services.shelf.files,
        read_body(await exchange.body(), resources.RegisterFiles).uris,
    )
    if not 0 < len(uris) <= _MOST_REGISTERED:
        raise invalid("uris", f"expected between 1 and {_MOST_REGISTERED}")
    drafts = []
    for at, uri in enumerate(uris):
        registered.check_uri(uri, f"uris[{at}]")
        name = uri.partition("?")[0].rpartition("/")[2][:512]
        drafts.append(
            files.draft(
                exchange.tab,
                source="registered",
                state="active",
                location=uri,
                expires_at=None,
                display_name=name,
                media_type=type_of_name(name) or "application/octet-stream",
                size=await registered.size_of(uri, f"uris[{at}]")
                if registered.is_allowed(uri, files.config)
                else 0,
                declared_size=0,  # It takes none of the quota.
            )
        )
    await files.add(*drafts)
    return exchange.respond_json(
        {"files": [resources.write_file(file, base_url(exchange)) for file in drafts]}
    )


async def _named(exchange: Exchange) -> File:
    return await exchange.services.shelf.files.get(exchange.tab.project, exchange.path_values["file"])


async def _list(exchange: Exchange) -> web.StreamResponse:
    size, token = resources.read_paging(exchange.http.query, 10, 100)
    files, token = await exchange.services.shelf.files.page(exchange.tab.project, LISTED, size, token)
    written = [resources.write_file(file, base_url(exchange)) for file in files]
    return exchange.respond_json(resources.write_page("files", written, token))


async def _get(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(resources.write_file(await _named(exchange), base_url(exchange)))


async def _download(exchange: Exchange) -> web.StreamResponse:
    return await download(exchange, await _named(exchange))


async def _delete(exchange: Exchange) -> web.StreamResponse:
    await delete_file(exchange, await _named(exchange))
    return exchange.respond_json({})


_DOWNLOAD = Route("GET", "/files/{file}:download", _download)
ROUTES = (
    Route("GET", "/files", _list),
    Route("POST", "/files", _upload),
    Route("POST", "/files:register", _register),
    _DOWNLOAD,
    Route("GET", "/files/{file}", _get),
    Route("DELETE", "/files/{file}", _delete),
)
UPLOAD_API = Api(
    gemini.CLIENT,
    f"(?:/gemini)?/upload/{_VERSION}",
    (
        Route("POST", "/files", _upload),
        *(Route(method, "/files/{token}", _continue, keyless=True) for method in ("POST", "PUT")),
    ),
)
DOWNLOAD_API = Api(gemini.CLIENT, f"(?:/gemini)?/download/{_VERSION}", (_DOWNLOAD,))
