"""Listing models and describing one, which differ between APIs only in how they are written."""

from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web

from dragoman.core.models import ModelCard
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route


def model_routes(
    write_page: Callable[[list[ModelCard], Mapping[str, str]], Any], write_one: Callable[[ModelCard], Any]
) -> tuple[Route, Route]:
    """`write_page` is given every model, and the query."""

    async def list_models(exchange: Exchange) -> web.StreamResponse:
        return exchange.respond_json(write_page(exchange.model_cards(), exchange.http.query))

    async def get_model(exchange: Exchange) -> web.StreamResponse:
        return exchange.respond_json(write_one(exchange.model_card(exchange.path_values["model"])))

    return Route("GET", "/models", list_models), Route("GET", "/models/{model+}", get_model)
