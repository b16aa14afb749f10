"""A port between an agent and the gateway, which gives every call the chosen model.

Agents name their makers' models for side tasks, whatever they are told. The relay holds no key.
"""

import contextlib
import logging
import re
from collections.abc import AsyncIterator, Mapping
from functools import partial
from urllib.parse import quote

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

_MODEL_IN_PATH = re.compile(r"(?<=/models/)[^?]+(?=:\w+(?:\?|$))")
_OF_ONE_HOP = {
    "host",
    "connection",
    "keep-alive",
    "content-length",
    "transfer-encoding",
    "content-encoding",
    "expect",
}


def _passed(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OF_ONE_HOP]


def _with_model(body: bytes, model: str) -> bytes:
    try:
        fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return body
    return msgspec.json.encode({**fields, "model": model}) if "model" in fields else body


async def _forward(
    session: aiohttp.ClientSession, origin: str, model: str, request: web.BaseRequest
) -> web.StreamResponse:
    path = _MODEL_IN_PATH.sub(quote(model), request.rel_url.raw_path_qs)
    body = _with_model(await request.content.read(), model)
    url, response = URL(origin + path, encoded=True), web.StreamResponse()
    try:
        async with session.request(
            request.method, url, headers=_passed(request.headers), data=body or None, allow_redirects=False
        ) as reply:
            response = web.StreamResponse(status=reply.status, headers=_passed(reply.headers))
            await response.prepare(request)
            async for piece in reply.content.iter_any():
                await response.write(piece)
    except (aiohttp.ClientError, OSError):
        if not response.prepared:
            error = {"code": 502, "type": "api_error", "message": f"No gateway answers at {origin}"}
            return web.json_response({"error": error}, status=502)
        if request.transport:  # A reply that was cut off must not look complete.
            request.transport.abort()
    return response


@contextlib.asynccontextmanager
async def relaying(origin: str, model: str) -> AsyncIterator[str]:
    """Yields its own origin."""
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(connect=30)) as session:
        quiet = logging.Logger("dragoman.relay", logging.CRITICAL)  # The terminal is the agent's.
        forward = partial(_forward, session, origin, model)
        server = web.Server(forward, handler_cancellation=True, access_log=None, logger=quiet)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()
