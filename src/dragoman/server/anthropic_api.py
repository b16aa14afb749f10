"""Anthropic's routes."""

from collections.abc import Awaitable
from functools import partial

from aiohttp import web

from dragoman.dialects import anthropic
from dragoman.dialects.anthropic import models
from dragoman.dialects.anthropic.read_request import Headers, read_count_request, read_request
from dragoman.dialects.anthropic.write_reply import AnthropicWriter, write_count
from dragoman.server import anthropic_batches, anthropic_files
from dragoman.server.exchange import Exchange
from dragoman.server.generating import count, generate
from dragoman.server.model_routes import model_routes
from dragoman.server.routes import Api, Route


def _switches(exchange: Exchange) -> Headers:
    headers = exchange.http.headers
    found: Headers = (
        (("anthropic-version", version),) if (version := headers.get("anthropic-version")) else ()
    )
    if betas := headers.getall("anthropic-beta", None):
        found += (("anthropic-beta", ",".join(betas)),)
    return found


def _generate(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    return generate(exchange, partial(read_request, headers=_switches(exchange)), AnthropicWriter)


def _count(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    return count(exchange, partial(read_count_request, headers=_switches(exchange)), write_count)


def _create_batch(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    return anthropic_batches.create(exchange, _switches(exchange))


API = Api(
    anthropic.CLIENT,
    "(?:/anthropic)?/v1",
    (
        Route("POST", "/messages", _generate),
        Route("POST", "/messages/count_tokens", _count),
        *model_routes(models.write_models, models.write_model),
        *anthropic_files.ROUTES,
        *anthropic_batches.ROUTES,
        Route("POST", "/messages/batches", _create_batch),
    ),
)
