"""From an HTTP request to its handler: dialect, key, route, and errors in the client's own form."""

import hmac

from aiohttp import web

from dragoman.catalog.config import ServerConfig
from dragoman.core.errors import Fault, GatewayError, internal_error
from dragoman.dialects import gemini, openai_chat
from dragoman.gateway.pipeline import Gateway
from dragoman.server import gemini_api, merge_api, openai_api
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Match, Router

APIS = (openai_api.API, gemini_api.API, merge_api.API)
# Merge's SDK looks for its health checks one level above its base URL.
_HEALTH_PATHS = {"/health", "/merge/health", "/merge/healthz", "/merge/ready"}


class App:
    def __init__(self, gateway: Gateway, admin_key: str, config: ServerConfig) -> None:
        self._gateway = gateway
        self._admin_key = admin_key.encode()
        self._max_body = config.max_body_mb << 20
        self._router = Router(APIS)

    async def __call__(self, http: web.BaseRequest) -> web.StreamResponse:
        headers, url = http.headers, http.rel_url
        key = headers.get("x-goog-api-key") or (url.raw_query_string and url.query.get("key"))
        suggested = gemini.CLIENT if key else openai_chat.CLIENT
        match = self._router.match(http.method, url.raw_path, suggested.name)
        exchange = Exchange(http, self._gateway, match.client or suggested, self._max_body)
        try:
            if match.route is None:
                return _unrouted(exchange, match)
            self._authenticate(key or _other_key(http))
            exchange.path_values = match.values
            exchange.call.strict = headers.get("x-dragoman-strict", "").lower() in ("true", "1")
            return await match.route.handler(exchange)
        except GatewayError as error:
            return exchange.refuse(error)
        except Exception as error:  # noqa: BLE001 - the client gets an error in its dialect, never a traceback
            return exchange.refuse(internal_error(error))

    def _authenticate(self, key: str | None) -> None:
        if not key:
            raise GatewayError(
                Fault.NO_KEY, "No API key was sent. Send a Dragoman key as `Authorization: Bearer KEY`."
            )
        if not hmac.compare_digest(key.encode(errors="replace"), self._admin_key):
            raise GatewayError(
                Fault.UNAUTHENTICATED, "API key not valid. Please pass a key that this gateway made."
            )


def _other_key(http: web.BaseRequest) -> str | None:
    scheme, _, credentials = http.headers.get("Authorization", "").partition(" ")
    if credentials and scheme.lower() == "bearer":
        return credentials.strip()
    return http.headers.get("x-api-key") or http.headers.get("api-key") or http.query.get("access_token")


def _unrouted(exchange: Exchange, match: Match) -> web.Response:
    http = exchange.http
    if http.path in _HEALTH_PATHS and http.method in ("GET", "HEAD"):
        return exchange.respond_json({"status": "ok"})
    if not match.allowed_methods:
        return exchange.refuse(
            GatewayError(Fault.NOT_FOUND, f"There is nothing at {http.rel_url.raw_path[:200]}")
        )
    allowed = ", ".join(match.allowed_methods)
    response = exchange.refuse(
        GatewayError(Fault.WRONG_METHOD, f"This path takes {allowed}, not {http.method}")
    )
    response.headers["Allow"] = allowed
    return response
