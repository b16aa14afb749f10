"""Gemini's batches."""

from functools import partial

from aiohttp import web

from dragoman.core.batches import Batch
from dragoman.core.errors import invalid
from dragoman.dialects.common.batching import BatchFormat
from dragoman.dialects.gemini import batches, resources
from dragoman.dialects.gemini.batch_lines import EMBEDDING, GENERATION
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route

FORMATS = (GENERATION, EMBEDDING)
_NAMES = [format.name for format in FORMATS]
_MOST_LISTED_BYTES = 2**18  # Of one batch's inline results.


async def _create(format: BatchFormat, exchange: Exchange) -> web.StreamResponse:
    fields, inline = batches.read_new_batch(await exchange.body(), exchange.path_values["model"])
    batch = await exchange.services.batches.create(exchange.tab, format, inline, **fields)
    return exchange.respond_json(batches.write_operation(batch, None))


async def _named(exchange: Exchange) -> Batch:
    return await exchange.services.batches.store.get(
        exchange.tab.project, _NAMES, exchange.path_values["batch"]
    )


async def _get(exchange: Exchange) -> web.StreamResponse:
    batch = await _named(exchange)
    results = await exchange.services.batches.store.inline_results(batch)
    return exchange.respond_json(batches.write_operation(batch, results))


async def _list(exchange: Exchange) -> web.StreamResponse:
    query, store = exchange.http.query, exchange.services.batches.store
    if query.get("filter"):
        raise invalid("filter", "batches cannot be filtered")
    found, token = await store.page(exchange.tab.project, _NAMES, *resources.read_paging(query, 50, 100))
    operations = [
        batches.write_operation(batch, await store.inline_results(batch, _MOST_LISTED_BYTES))
        for batch in found
    ]
    return exchange.respond_json(resources.write_page("operations", operations, token))


async def _update(format: BatchFormat, exchange: Exchange) -> web.StreamResponse:
    batch, runner = await _named(exchange), exchange.services.batches
    if batch.format != format.name:
        raise invalid("name", f"this batch is changed with :update{batches.KINDS[batch.format]}")
    batch = await runner.update(
        batch, **batches.read_changes(await exchange.body(), exchange.http.query, batch)
    )
    return exchange.respond_json(batches.write_batch(batch, await runner.store.inline_results(batch)))


async def _cancel(exchange: Exchange) -> web.StreamResponse:
    await exchange.services.batches.cancel(await _named(exchange))
    return exchange.respond_json({})


async def _delete(exchange: Exchange) -> web.StreamResponse:
    await exchange.services.batches.store.delete(await _named(exchange))
    return exchange.respond_json({})


ROUTES = (
    Route("POST", "/models/{model+}:batchGenerateContent", partial(_create, GENERATION)),
    Route("POST", "/models/{model+}:asyncBatchEmbedContent", partial(_create, EMBEDDING)),
    Route("GET", "/batches", _list),
    Route("POST", "/batches/{batch}:cancel", _cancel),
    Route("PATCH", "/batches/{batch}:updateGenerateContentBatch", partial(_update, GENERATION)),
    Route("PATCH", "/batches/{batch}:updateEmbedContentBatch", partial(_update, EMBEDDING)),
    Route("GET", "/batches/{batch}", _get),
    Route("DELETE", "/batches/{batch}", _delete),
)
