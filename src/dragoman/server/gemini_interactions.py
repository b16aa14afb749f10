"""The routes of Google's Interactions API."""

from functools import partial
from typing import NoReturn

from aiohttp import web

from dragoman.core.calls import Call
from dragoman.core.errors import NOT_READY, Fault, GatewayError
from dragoman.core.requests import Request
from dragoman.core.turns import Turn
from dragoman.dialects.common.wire import checked, extend
from dragoman.dialects.gemini import interactions
from dragoman.dialects.gemini.interactions import frames, stored
from dragoman.dialects.gemini.interactions.read_request import not_supported, read_create, read_request
from dragoman.dialects.gemini.interactions.wire import NAME, Create
from dragoman.dialects.gemini.interactions.write_reply import InteractionWriter, begun
from dragoman.resources.conversations import Missing
from dragoman.server import gemini_api
from dragoman.server.exchange import Exchange
from dragoman.server.generating import generate
from dragoman.server.keeping import not_storing, stream_again
from dragoman.server.routes import Api, Route
from dragoman.store.rows import new_row_id


class _Creation:
    """What the stages of one call tell each other."""

    _create: Create
    _id: str

    def read(self, body: bytes) -> Request:
        self._create = read_create(body)
        request = read_request(self._create)
        request.conversational = True
        return request

    async def converse(self, exchange: Exchange, request: Request, _: bytes) -> tuple[Request, Turn | None]:
        create, tab, turn = self._create, exchange.tab, None
        conversations, parent = exchange.services.shelf.conversations, create.previous_interaction_id or None
        if parent:
            try:
                history = await conversations.history(tab.project, NAME, parent, stored.messages_of)
            except Missing as error:
                field = "previous_interaction_id"
                raise GatewayError(Fault.NOT_FOUND, f"{field}: {error.message}", field=field) from None
            stored.put_history(request, history)
        if create.store is not False and tab.stores_conversations:
            turn = conversations.new(
                tab.project, NAME, parent, checked(create.input, "input"), stored.KEPT_DAYS
            )
            turn.background = create.background
        elif create.background:
            raise not_storing("background")
        elif create.store:
            request.extras = extend(request.extras, NAME, ("store",), True)  # So that it is reported.
        self._id = turn.id if turn else new_row_id()
        return request, turn

    def make_writer(self, request: Request, call: Call) -> InteractionWriter:
        interaction = begun(self._id, self._create)
        del self._create  # It holds the body, and a stream may last minutes.
        return InteractionWriter(request, call, interaction)


async def _create(exchange: Exchange) -> web.StreamResponse:
    creation = _Creation()
    return await generate(exchange, creation.read, creation.make_writer, creation.converse)


async def _find(exchange: Exchange) -> Turn:
    return await exchange.services.shelf.conversations.get(
        exchange.tab.project, NAME, exchange.path_values["id"]
    )


async def _get(exchange: Exchange) -> web.StreamResponse:
    turn, query = await _find(exchange), exchange.http.query
    if query.get("stream", "").lower() != "true":
        return exchange.respond_json(
            stored.interaction_of(turn, query.get("include_input", "").lower() == "true")
        )
    after = frames.read_place(query.get("last_event_id") or exchange.http.headers.get("Last-Event-ID"))
    if turn.status == "running":
        if (live := await stream_again(exchange, NAME, turn.id, partial(frames.past, after))) is not None:
            return live
        turn = await exchange.services.background.ended(turn)
    return exchange.respond(frames.replay(stored.interaction_of(turn), after), "text/event-stream")


async def _cancel(exchange: Exchange) -> web.StreamResponse:
    turn = await _find(exchange)
    if not turn.background:
        raise GatewayError(Fault.INVALID, "Only a background interaction can be cancelled", code=NOT_READY)
    await exchange.services.background.cancel(turn.id)
    return exchange.respond_json(stored.interaction_of(await _find(exchange)))


async def _delete(exchange: Exchange) -> web.StreamResponse:
    turn = await _find(exchange)
    await exchange.services.background.cancel(turn.id)
    await exchange.services.shelf.conversations.delete(turn.project, NAME, turn.id)
    return exchange.respond_json({})


async def _refuse_agents(_: Exchange) -> NoReturn:
    raise not_supported("agents", "Google's hosted agents are")


API = Api(
    interactions.CLIENT,
    gemini_api.API.prefix,
    (
        Route("POST", "/interactions", _create),
        Route("GET", "/interactions/{id}", _get),
        Route("DELETE", "/interactions/{id}", _delete),
        Route("POST", "/interactions/{id}/cancel", _cancel),
        Route("GET", "/agents", _refuse_agents),
        Route("POST", "/agents", _refuse_agents),
    ),
)
