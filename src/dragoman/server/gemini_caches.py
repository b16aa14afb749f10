"""Gemini's cachedContents."""

import time

from aiohttp import web
from msgspec.structs import replace

from dragoman.core.errors import GatewayError
from dragoman.core.files import Cache
from dragoman.core.messages import Message, Text, media_in
from dragoman.core.requests import Request
from dragoman.core.usage import TokenCount
from dragoman.dialects.gemini import resources
from dragoman.gateway.blame import another_model_might_serve
from dragoman.gateway.stored_files import find_file
from dragoman.resources.files import refuse_if_zero_retention
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route
from dragoman.store.rows import new_row_id


async def _create(exchange: Exchange) -> web.StreamResponse:
    content, shelf, tab = await exchange.body(), exchange.services.shelf, exchange.tab
    refuse_if_zero_retention(tab)
    wanted = resources.read_cache(content)
    expires_at, prefix = wanted.expiry(), exchange.open_call("count", content, lambda _: wanted.prefix())
    count, now = await _count(exchange, prefix), time.time()
    named = {}
    for media in media_in(part for message in prefix.messages for part in message.parts):
        if file := await find_file(shelf, tab.project, media):
            named[file.name] = file
    cache = Cache(
        id=new_row_id(),
        created_at=now,
        updated_at=now,
        expires_at=expires_at,
        project=tab.project,
        model=prefix.model,
        display_name=wanted.displayName or "",
        tokens=count.modalities or {"text": count.total},
    )
    await shelf.caches.add(tab, cache, content, list(named.values()))
    return exchange.respond_json(resources.write_cache(cache))


async def _count(exchange: Exchange, prefix: Request) -> TokenCount:
    """This also finds content that the model cannot take, before anything is stored."""
    if (
        not prefix.messages or prefix.messages[-1].role != "user"
    ):  # Providers count only what they could answer.
        prefix = replace(prefix, messages=[*prefix.messages, Message("user", [Text(".")])])
    try:
        return await exchange.gateway.count(prefix, exchange.tab)
    except GatewayError as error:
        if not (error.provider and another_model_might_serve(error)):
            raise
    return await exchange.gateway.count(prefix, exchange.tab, exact=False)


async def _named(exchange: Exchange) -> Cache:
    return await exchange.services.shelf.caches.get(exchange.tab.project, exchange.path_values["cache"])


async def _get(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(resources.write_cache(await _named(exchange)))


async def _list(exchange: Exchange) -> web.StreamResponse:
    size, token = resources.read_paging(exchange.http.query, 100, 1000)
    caches, token = await exchange.services.shelf.caches.page(exchange.tab.project, size, token)
    return exchange.respond_json(
        resources.write_page("cachedContents", list(map(resources.write_cache, caches)), token)
    )


async def _update(exchange: Exchange) -> web.StreamResponse:
    cache = await _named(exchange)
    expires_at = resources.read_new_expiry(await exchange.body(), exchange.http.query)
    return exchange.respond_json(
        resources.write_cache(await exchange.services.shelf.caches.set_expiry(cache, expires_at))
    )


async def _delete(exchange: Exchange) -> web.StreamResponse:
    shelf = exchange.services.shelf
    cache = await shelf.caches.set_expiry(await _named(exchange), 0)
    await shelf.files.sweep()
    await exchange.gateway.discard_copies(cache.id)
    return exchange.respond_json({})


ROUTES = (
    Route("POST", "/cachedContents", _create),
    Route("GET", "/cachedContents", _list),
    Route("GET", "/cachedContents/{cache}", _get),
    Route("PATCH", "/cachedContents/{cache}", _update),
    Route("DELETE", "/cachedContents/{cache}", _delete),
)
