"""OpenAI's files."""

from aiohttp import web
from sqlalchemy import case, func

from dragoman.core.errors import invalid
from dragoman.dialects.common.paging import page_size
from dragoman.dialects.common.resources import read_cursor, write_list
from dragoman.dialects.openai_chat.files import DEFAULT_PURPOSE, file_id, read_upload, write_file
from dragoman.server import form_files
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route
from dragoman.store.schema import files

_MOST_LISTED = 10_000


async def _upload(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(write_file(await form_files.upload(exchange, read_upload)))


async def _list(exchange: Exchange) -> web.StreamResponse:
    query = exchange.http.query
    if (order := query.get("order", "desc")) not in ("asc", "desc"):
        raise invalid("order", "expected asc or desc")
    if not (wanted := query.get("purpose", "")).isprintable():
        raise invalid("purpose", "expected a file's purpose")
    unlabelled = case((files.c.purpose == "batch_output", "batch_output"), else_=DEFAULT_PURPOSE)
    found, more = await exchange.services.shelf.files.page(
        exchange.tab.project,
        form_files.LISTED,
        page_size(query.get("limit"), "limit", _MOST_LISTED, _MOST_LISTED),
        read_cursor(query, "after"),
        *([func.coalesce(files.c.label, unlabelled) == wanted] if wanted else []),
        reverse=order == "asc",
    )
    return exchange.respond_json({"object": "list", **write_list(list(map(write_file, found)), bool(more))})


async def _get(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(write_file(await form_files.named(exchange)))


async def _delete(exchange: Exchange) -> web.StreamResponse:
    file = await form_files.delete(exchange)
    return exchange.respond_json({"id": file_id(file), "object": "file", "deleted": True})


ROUTES = (
    Route("POST", "/files", _upload),
    Route("GET", "/files", _list),
    Route("GET", "/files/{file}", _get),
    Route("GET", "/files/{file}/content", form_files.content),
    Route("DELETE", "/files/{file}", _delete),
)
