"""The routes of OpenAI's Responses API."""

from functools import partial

from aiohttp import web

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects import openai_responses
from dragoman.dialects.openai_responses.read_request import read_count_request, read_request
from dragoman.dialects.openai_responses.write_reply import ResponsesWriter, write_count
from dragoman.server.exchange import Exchange
from dragoman.server.generating import generate
from dragoman.server.routes import Api, Route
from dragoman.server.stored_responses import ROUTES, converse, with_history


async def _refuse_websocket(exchange: Exchange) -> web.StreamResponse:
    """Codex tries a WebSocket first, and only this status makes it turn to HTTP at once."""
    if exchange.http.headers.get("Upgrade", "").lower() == "websocket":
        message = "The gateway does not serve WebSockets; POST to this path"
        raise GatewayError(Fault.INVALID, message, status=426, code="websocket_not_supported")
    response = exchange.refuse(GatewayError(Fault.WRONG_METHOD, "This path takes POST, not GET"))
    response.headers["Allow"] = "POST"
    return response


async def _count(exchange: Exchange) -> web.StreamResponse:
    request = exchange.open_call("count", await exchange.body(), read_count_request)
    if request.native.references or request.native.body.undeclared("previous_response_id"):
        request = (await with_history(exchange, request))[0]
        request.stream = False
    return exchange.respond(write_count(await exchange.gateway.count(request, exchange.tab), exchange.call))


API = Api(
    openai_responses.CLIENT,
    "(?:/openai)?/v1",
    (
        Route(
            "POST",
            "/responses",
            partial(generate, read=read_request, make_writer=ResponsesWriter, converse=converse),
        ),
        Route("POST", "/responses/input_tokens", _count),
        Route("GET", "/responses", _refuse_websocket),
        *ROUTES,
    ),
)
