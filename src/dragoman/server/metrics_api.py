"""Prometheus metrics, at /metrics."""

from hmac import compare_digest

from aiohttp import web

from dragoman.accounts.records import ADMIN, digest
from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects import openai_chat
from dragoman.server.exchange import Exchange, header_key
from dragoman.server.routes import Api, Route


async def scrape(exchange: Exchange) -> web.StreamResponse:
    telemetry, secret = exchange.services.telemetry, header_key(exchange.http)
    scrape_key = telemetry.config.metrics_key
    is_scraper = secret and scrape_key and compare_digest(digest(secret), digest(scrape_key))
    if not is_scraper and exchange.books.directory.authenticate(secret).id != ADMIN:
        raise GatewayError(
            Fault.FORBIDDEN, "Only the admin key or telemetry.metrics_key may read the metrics"
        )
    response = exchange.respond(*await telemetry.scrape(exchange.http.headers.get("Accept", "")))
    response.enable_compression()
    return response


# The scrape key is in no directory, so that it opens nothing else. The handler checks for it.
API = Api(openai_chat.CLIENT, "/metrics", (Route("GET", "", scrape, admin_only=True, keyless=True),))
