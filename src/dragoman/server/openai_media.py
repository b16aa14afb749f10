"""OpenAI's images and moderations."""

import asyncio
from functools import partial

from aiohttp import web

from dragoman.core.errors import Fault, GatewayError, invalid
from dragoman.core.generated import MediaRequest
from dragoman.core.messages import Media
from dragoman.dialects.common.media import inline, sniff
from dragoman.dialects.common.wire import encode
from dragoman.dialects.openai_chat import images
from dragoman.dialects.openai_chat.moderation_requests import read_moderation_request, write_moderations
from dragoman.jobs.images import generate_images
from dragoman.jobs.moderation import moderate
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route
from dragoman.server.transfers import multipart, part_pieces

_MOST_PARTS = 100


async def _form(exchange: Exchange) -> tuple[bytes, list[Media]]:
    """Its fields as JSON, and its files."""
    fields: dict[str, str] = {}
    uploads: list[Media] = []
    room = exchange.max_body
    async for part in multipart(exchange):
        data, name = bytearray(), (part.name or "").encode(errors="replace").decode()
        async for piece in part_pieces(part):
            data += piece
            if len(data) > room:
                limit = exchange.max_body >> 20
                raise GatewayError(Fault.TOO_LARGE, f"The form is larger than the limit of {limit} MiB")
        room -= len(data)
        if len(fields) + len(uploads) >= _MOST_PARTS:
            raise invalid(name, f"a form may have at most {_MOST_PARTS} parts")
        if name.partition("[")[0] in ("image", "mask", "markup"):
            content = bytes(data)
            uploads.append(inline(sniff(content) or part.headers.get("Content-Type", ""), content, name))
        else:
            fields[name] = data.decode(errors="replace")
    return encode(fields), uploads


async def _images(exchange: Exchange, edit: bool) -> web.StreamResponse:
    from_form, call = exchange.http.content_type == "multipart/form-data", exchange.call
    body, uploads = await _form(exchange) if from_form else (await exchange.body(), [])
    asked: images.ImageOptions

    def read(body: bytes) -> MediaRequest:
        nonlocal asked
        asked = images.read_options(body, from_form)
        return images.read_images_request(asked, uploads, edit, call)

    request, studio = exchange.open_call("image", body, read), exchange.services.studio
    exchange.hand_over()
    made, _ = await asyncio.shield(studio.run(generate_images(studio, request, exchange.tab, keep=False)))
    if asked.stream:
        return exchange.respond(images.write_events(made, edit, call), "text/event-stream")
    return exchange.respond(images.write_images(made, asked, call))


async def _moderations(exchange: Exchange) -> web.StreamResponse:
    read = partial(read_moderation_request, call=exchange.call)
    request = exchange.open_call("moderate", await exchange.body(), read)
    results, model = await moderate(exchange.gateway, exchange.books.ledger, request, exchange.tab)
    return exchange.respond(write_moderations(results, model, exchange.call))


ROUTES = (
    Route("POST", "/images/generations", partial(_images, edit=False)),
    Route("POST", "/images/edits", partial(_images, edit=True)),
    Route("POST", "/moderations", _moderations),
)
