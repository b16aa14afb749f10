"""Anthropic's files."""

from aiohttp import web

from dragoman.core.errors import invalid
from dragoman.core.files import FILE_ID
from dragoman.dialects.anthropic.files import read_upload, write_file
from dragoman.dialects.common.paging import page_size
from dragoman.dialects.common.resources import read_cursor, write_list
from dragoman.server import form_files
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route
from dragoman.store.schema import files

_MOST_IDS = 100


async def _upload(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(write_file(await form_files.upload(exchange, read_upload)))


async def _list(exchange: Exchange) -> web.StreamResponse:
    """Newer SDKs page with `page`, and older ones with `after_id` and `before_id`."""
    query = exchange.http.query
    if query.get("scope_id"):
        raise invalid("scope_id", "the gateway's files belong to a project, and have no scope")
    ids = {each for name in ("ids", "ids[]") for value in query.getall(name, ()) for each in value.split(",")}
    if len(ids) > _MOST_IDS:
        raise invalid("ids", f"expected at most {_MOST_IDS}")
    rows = [found[1] for each in ids if (found := FILE_ID.fullmatch(each))]
    before = read_cursor(query, "before_id")
    found_files, more = await exchange.services.shelf.files.page(
        exchange.tab.project,
        form_files.LISTED,
        len(ids) or page_size(query.get("limit"), "limit", 20, 1000),
        before or read_cursor(query, "page") or read_cursor(query, "after_id"),
        *([files.c.id.in_(rows)] if ids else []),
        reverse=bool(before),
    )
    written = [write_file(file) for file in found_files[:: -1 if before else 1]]
    next_page = f"page_{more}" if more and not before else None
    return exchange.respond_json({**write_list(written, bool(more)), "next_page": next_page})


async def _get(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(write_file(await form_files.named(exchange)))


async def _delete(exchange: Exchange) -> web.StreamResponse:
    file = await form_files.delete(exchange)
    return exchange.respond_json({"id": write_file(file)["id"], "type": "file_deleted"})


ROUTES = (
    Route("POST", "/files", _upload),
    Route("GET", "/files", _list),
    Route("GET", "/files/{file}", _get),
    Route("GET", "/files/{file}/content", form_files.content),
    Route("DELETE", "/files/{file}", _delete),
)
