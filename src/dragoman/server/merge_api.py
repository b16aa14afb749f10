"""Merge Gateway's routes."""

from collections.abc import Awaitable
from functools import partial

from aiohttp import web

from dragoman.dialects import merge
from dragoman.dialects.merge import models
from dragoman.dialects.merge.read_request import read_embed_request, read_request
from dragoman.dialects.merge.write_reply import MergeWriter, write_embeddings
from dragoman.server import merge_customer_policies, merge_customers, merge_routing, merge_usage
from dragoman.server.exchange import Exchange
from dragoman.server.generating import embed, generate
from dragoman.server.routes import Api, Route
from dragoman.server.stored_responses import MERGE_ROUTES, converse_merge


def _respond(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    header = exchange.http.headers.get
    read = partial(read_request, policy=header("X-Merge-Routing-Policy-Id"), session=header("X-Session-Id"))
    return generate(exchange, read, MergeWriter, converse_merge)


async def _models(exchange: Exchange) -> web.StreamResponse:
    query = exchange.http.query
    if name := exchange.path_values.get("model") or query.get("model"):
        return exchange.respond_json(models.write_model(exchange.model_card(name)))
    return exchange.respond_json(models.write_models(exchange.model_cards(), query))


async def _vendors(exchange: Exchange) -> web.StreamResponse:
    vendors = {
        name: (provider.preset.title, provider.zero_retention)
        for name, provider in exchange.gateway.catalog.providers.items()
    }
    if vendor := exchange.path_values.get("vendor"):
        return exchange.respond_json(models.write_vendor(vendor, vendors, exchange.model_cards()))
    return exchange.respond_json(models.write_vendors(vendors, exchange.model_cards(), exchange.http.query))


API = Api(
    merge.CLIENT,
    "/merge/v1",
    (
        Route("POST", "/responses", _respond),
        *MERGE_ROUTES,
        Route("POST", "/embeddings", partial(embed, read=read_embed_request, write=write_embeddings)),
        *merge_routing.ROUTES,
        Route("GET", "/models", _models),
        Route("GET", "/models/{model+}", _models),
        Route("GET", "/vendors", _vendors),
        Route("GET", "/vendors/{vendor}", _vendors),
        *merge_usage.ROUTES,
        *merge_customers.ROUTES,
        *merge_customer_policies.ROUTES,
    ),
)
