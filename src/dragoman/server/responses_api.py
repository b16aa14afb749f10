"""The routes of OpenAI's Responses API."""

from functools import partial

from aiohttp import web

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects import openai_responses
from dragoman.dialects.openai_responses.read_request import read_count_request, read_request
from dragoman.dialects.openai_responses.write_reply import ResponsesWriter, write_count
from dragoman.server.exchange import Exchange
from dragoman.server.generating import count, generate
from dragoman.server.routes import Api, Route


async def _refuse_websocket(exchange: Exchange) -> web.StreamResponse:
    """Codex tries a WebSocket first, and only this status makes it turn to HTTP at once."""
    if exchange.http.headers.get("Upgrade", "").lower() == "websocket":
        message = "The gateway does not serve WebSockets; POST to this path"
        raise GatewayError(Fault.INVALID, message, status=426, code="websocket_not_supported")
    response = exchange.refuse(GatewayError(Fault.WRONG_METHOD, "This path takes POST, not GET"))
    response.headers["Allow"] = "POST"
    return response


API = Api(
    openai_responses.CLIENT,
    "(?:/openai)?/v1",
    (
        Route("POST", "/responses", partial(generate, read=read_request, make_writer=ResponsesWriter)),
        Route("POST", "/responses/input_tokens", partial(count, read=read_count_request, write=write_count)),
        Route("GET", "/responses", _refuse_websocket),
    ),
)
