"""From an HTTP request to its handler: dialect, key, route, and errors in the client's own form."""

import asyncio

from aiohttp import web
from yarl import URL

from dragoman.core.errors import Fault, GatewayError, abandoned, internal_error
from dragoman.dialects import anthropic, gemini, openai_chat
from dragoman.server import (
    admin,
    anthropic_api,
    anthropic_batches,
    console,
    gemini_api,
    gemini_batches,
    gemini_files,
    gemini_interactions,
    gemini_media,
    merge_api,
    metrics_api,
    openai_api,
    openai_batches,
    responses_api,
)
from dragoman.server.connections import close_after
from dragoman.server.exchange import Exchange, Services, header_key
from dragoman.server.load import overloaded, stopping
from dragoman.server.routes import Match, Router

APIS = (
    openai_api.API,
    responses_api.API,
    gemini_api.API,
    gemini_interactions.API,
    gemini_files.UPLOAD_API,
    gemini_files.DOWNLOAD_API,
    anthropic_api.API,
    merge_api.API,
    admin.API,
    console.API,
    metrics_api.API,
    gemini_media.VERTEX_API,
)
BATCH_FORMATS = (*gemini_batches.FORMATS, *openai_batches.FORMATS, anthropic_batches.FORMAT)
# Merge's SDK looks for its health checks one level above its base URL.
_HEALTH_PATHS = {"/health", "/healthz", "/livez", "/merge/health", "/merge/healthz"}
_READY_PATHS = {"/ready", "/readyz", "/merge/ready"}


class App:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._directory = services.books.directory
        self._load = services.load
        self._router = Router(APIS)

    async def __call__(self, http: web.BaseRequest, prefixed: bool = True) -> web.StreamResponse:
        headers, url, load = http.headers, http.rel_url, self._load
        if load.draining:
            close_after(http)
        key = headers.get("x-goog-api-key") or (url.raw_query_string and url.query.get("key"))
        suggested = gemini.CLIENT if key else openai_chat.CLIENT
        if not key and "anthropic-version" in headers:
            suggested = anthropic.CLIENT
        match = self._router.match(http.method, url.raw_path, suggested.name)
        if match.route is None and prefixed and (inner := self._without_prefix(url)):
            return await self(http.clone(rel_url=inner), prefixed=False)
        exchange = Exchange(http, self._services, match.client or suggested)
        excess = load.excess()
        load.calls += 1
        try:
            if match.route is None:
                return _unrouted(exchange, match)
            if excess and not match.route.admin_only and url.raw_path != "/metrics":
                close_after(http)  # It frees a descriptor, and the next try may reach another worker.
                raise overloaded(excess)
            if not match.route.keyless:
                # In the admin API, `?key=` is also a filter, so a header comes first.
                secret = header_key(http) or key or url.query.get("access_token")
                exchange.open_tab(self._directory.authenticate(secret))
                if match.route.admin_only and not exchange.tab.is_admin:
                    raise GatewayError(Fault.FORBIDDEN, "Only the admin key may use this path")
            exchange.path_values = match.values
            if strict := headers.get("x-dragoman-strict"):
                exchange.call.strict = strict.lower() in ("true", "1")
            response = await match.route.handler(exchange)
            exchange.close_call()
        except GatewayError as error:
            return exchange.refuse(error)
        except MemoryError:
            return exchange.refuse(overloaded("it is short of memory"))
        except Exception as error:  # noqa: BLE001 - the client gets an error in its dialect, never a traceback
            return exchange.refuse(internal_error(error))
        except asyncio.CancelledError:
            if load.cutting and not http.writer.output_size:
                return exchange.refuse(stopping())
            exchange.call.error = exchange.call.error or abandoned()
            exchange.close_failed_call()
            raise
        finally:
            load.calls -= 1
            load.body_bytes -= exchange.body_bytes
        return response

    def _without_prefix(self, url: URL) -> URL | None:
        """For a proxy that passes on the path of the public URL."""
        prefix = URL(self._services.gateway.config.server.public_url or "").raw_path.rstrip("/")
        if not prefix or not url.raw_path.startswith(f"{prefix}/"):
            return None
        return URL.build(path=url.raw_path[len(prefix) :], query_string=url.raw_query_string, encoded=True)


def _unrouted(exchange: Exchange, match: Match) -> web.Response:
    http = exchange.http
    if http.path in _HEALTH_PATHS | _READY_PATHS and http.method in ("GET", "HEAD"):
        if http.path in _READY_PATHS:
            if exchange.services.load.draining:
                raise stopping()
            exchange.books.ledger.check_writable()
        return exchange.respond_json({"status": "ok"})
    if http.path == "/" and "text/html" in http.headers.get("Accept", ""):
        return web.Response(status=303, headers={"Location": "console/"})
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
