"""Anthropic's message batches."""

from aiohttp import web

from dragoman.core.batches import Batch
from dragoman.core.errors import NOT_READY, Fault, GatewayError
from dragoman.dialects.anthropic import batches
from dragoman.dialects.anthropic.read_request import Headers
from dragoman.dialects.common.paging import page_size
from dragoman.dialects.common.resources import read_cursor, write_list
from dragoman.dialects.common.sides import Document
from dragoman.server import mixed_batches
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route
from dragoman.server.transfers import download

FORMAT = batches.FORMAT
_BETA = "message-batches-2024-09-24"  # The SDKs add it for the batch; it means nothing to one request.


def _written(exchange: Exchange, batch: Batch) -> Document:
    return batches.write_batch(batch, f"{exchange.origin}/anthropic/v1")


async def create(exchange: Exchange, switches: Headers) -> web.StreamResponse:
    inline, models = batches.read_new_batch(await exchange.body(), exchange.call)
    headers = dict(switches)
    betas = [each for each in headers.pop("anthropic-beta", "").split(",") if each.strip() not in ("", _BETA)]
    if betas:
        headers["anthropic-beta"] = ",".join(betas)
    model = mixed_batches.only_model(exchange, models)
    batch = await exchange.services.batches.create(
        exchange.tab, FORMAT, inline, model=model, details={"headers": headers}
    )
    return exchange.respond_json(_written(exchange, batch))


async def _named(exchange: Exchange) -> Batch:
    batch_id = exchange.path_values["batch"].removeprefix("msgbatch_")
    return await exchange.services.batches.store.get(exchange.tab.project, [FORMAT.name], batch_id)


async def _get(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(_written(exchange, await _named(exchange)))


async def _list(exchange: Exchange) -> web.StreamResponse:
    query = exchange.http.query
    size, before = page_size(query.get("limit"), "limit", 20, 1000), read_cursor(query, "before_id")
    found, more = await exchange.services.batches.store.page(
        exchange.tab.project, [FORMAT.name], size, before or read_cursor(query, "after_id"), bool(before)
    )
    written = [_written(exchange, batch) for batch in found[:: -1 if before else 1]]
    return exchange.respond_json(write_list(written, bool(more)))


async def _cancel(exchange: Exchange) -> web.StreamResponse:
    batch = await mixed_batches.cancel(exchange, await _named(exchange))
    return exchange.respond_json(_written(exchange, batch))


async def _delete(exchange: Exchange) -> web.StreamResponse:
    if not (batch := await _named(exchange)).ended_at:
        problem = "A batch can be deleted only once it has ended; cancel it first"
        raise GatewayError(Fault.INVALID, problem, code=NOT_READY)
    await exchange.services.batches.store.delete(batch)
    batch_id = f"msgbatch_{batch.id}"
    return exchange.respond_json(
        {"id": batch_id, "message_batch_id": batch_id, "type": "message_batch_deleted"}
    )


async def _results(exchange: Exchange) -> web.StreamResponse:
    batch, files = await _named(exchange), exchange.services.shelf.files
    if batch.ended_at and (file := await files.find(batch.project, batch.output_file, held=True)):
        return await download(exchange, file)
    raise GatewayError(
        Fault.NOT_FOUND, f"Message Batch msgbatch_{batch.id} has no results until it has ended"
    )


ROUTES = (
    Route("GET", "/messages/batches", _list),
    Route("GET", "/messages/batches/{batch}", _get),
    Route("DELETE", "/messages/batches/{batch}", _delete),
    Route("POST", "/messages/batches/{batch}/cancel", _cancel),
    Route("GET", "/messages/batches/{batch}/results", _results),
)
