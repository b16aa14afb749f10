"""OpenAI's batches, of chat completions, responses or embeddings."""

from collections.abc import Callable
from functools import partial

from aiohttp import web
from msgspec.structs import replace

from dragoman.core.batches import Batch
from dragoman.core.calls import Call
from dragoman.core.errors import invalid
from dragoman.core.requests import EmbedRequest, Request
from dragoman.dialects import openai_chat, openai_responses
from dragoman.dialects.common.batching import BatchFormat, Item
from dragoman.dialects.common.paging import page_size
from dragoman.dialects.common.resources import read_cursor, unstreamed, write_list
from dragoman.dialects.common.sides import Document
from dragoman.dialects.openai_chat import batches
from dragoman.dialects.openai_chat.embeddings import read_embed_request, write_embeddings
from dragoman.dialects.openai_chat.files import file_id
from dragoman.dialects.openai_chat.read_request import read_request as read_chat
from dragoman.dialects.openai_chat.write_reply import ChatWriter
from dragoman.dialects.openai_responses.read_request import read_request as read_response
from dragoman.dialects.openai_responses.write_reply import ResponsesWriter
from dragoman.jobs.lines import read_items
from dragoman.server import form_files, mixed_batches
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route


def _read(
    read: Callable[[bytes], Request | EmbedRequest], batch: Batch, item: Item, call: Call
) -> Request | EmbedRequest:
    request = read(batches.request_body(batch, item, call))
    return unstreamed(request) if isinstance(request, Request) else request


_CHAT = BatchFormat(
    name="openai-chat",
    dialect=openai_chat.CLIENT.name,
    operation="generate",
    read=partial(_read, read_chat),
    writer=ChatWriter,
    write_embeddings=write_embeddings,
    write_result=batches.write_result,
    tally=batches.tally,
    error_file=True,
    hours=batches.HOURS,
    retention_days=batches.RETENTION_DAYS,
)
_ENDPOINTS = {
    "/v1/chat/completions": _CHAT,
    "/v1/responses": replace(
        _CHAT,
        name="openai-responses",
        dialect=openai_responses.CLIENT.name,
        read=partial(_read, read_response),
        writer=ResponsesWriter,
    ),
    "/v1/embeddings": replace(
        _CHAT, name="openai-embeddings", operation="embed", read=partial(_read, read_embed_request)
    ),
}
FORMATS = tuple(_ENDPOINTS.values())
_NAMES = [format.name for format in FORMATS]


async def _written(exchange: Exchange, batch: Batch) -> Document:
    files = exchange.services.shelf.files
    found = [
        await files.find(batch.project, name) if batch.ended_at else None
        for name in (batch.output_file, batch.error_file)
    ]
    return batches.write_batch(batch, *(file_id(file) if file else None for file in found))


async def _create(exchange: Exchange) -> web.StreamResponse:
    asked, details = batches.read_new_batch(await exchange.body(), exchange.call)
    if asked.endpoint not in _ENDPOINTS:
        raise invalid("endpoint", f"expected one of {', '.join(_ENDPOINTS)}")
    file, survey = await form_files.named(exchange, asked.input_file_id), batches.Survey()
    async for items in read_items(exchange.services.shelf.files.read(file), exchange.max_body):
        for item in items:
            survey.add(item)
    batch = await exchange.services.batches.create(
        exchange.tab,
        _ENDPOINTS[asked.endpoint],
        b"",
        model=mixed_batches.only_model(exchange, survey.models),
        input_file=file_id(file),
        details=details,
    )
    return exchange.respond_json(await _written(exchange, batch))


async def _named(exchange: Exchange) -> Batch:
    batch_id = exchange.path_values["batch"].removeprefix("batch_")
    return await exchange.services.batches.store.get(exchange.tab.project, _NAMES, batch_id)


async def _get(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(await _written(exchange, await _named(exchange)))


async def _list(exchange: Exchange) -> web.StreamResponse:
    query = exchange.http.query
    found, more = await exchange.services.batches.store.page(
        exchange.tab.project,
        _NAMES,
        page_size(query.get("limit"), "limit", 20, 100),
        read_cursor(query, "after"),
    )
    written = [await _written(exchange, batch) for batch in found]
    return exchange.respond_json({"object": "list", **write_list(written, bool(more))})


async def _cancel(exchange: Exchange) -> web.StreamResponse:
    batch = await mixed_batches.cancel(exchange, await _named(exchange))
    return exchange.respond_json(await _written(exchange, batch))


ROUTES = (
    Route("POST", "/batches", _create),
    Route("GET", "/batches", _list),
    Route("GET", "/batches/{batch}", _get),
    Route("POST", "/batches/{batch}/cancel", _cancel),
)
