"""The admin API, under /admin. Its errors have OpenAI's form."""

from aiohttp import web

from dragoman.dialects import openai_chat
from dragoman.server.admin import records, reports, routing
from dragoman.server.admin.openapi import describe
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Api, Route

ENDPOINTS = (*records.ENDPOINTS, *reports.ENDPOINTS, *routing.ENDPOINTS)


async def _openapi(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(describe(ENDPOINTS))


API = Api(
    openai_chat.CLIENT,
    "/admin",
    (*(endpoint.route() for endpoint in ENDPOINTS), Route("GET", "/openapi.json", _openapi, admin_only=True)),
)
