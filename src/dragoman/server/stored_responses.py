"""Stored responses, as OpenAI's and Merge's APIs have them."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from aiohttp import web

from dragoman.core.errors import NOT_READY, Fault, GatewayError, invalid
from dragoman.core.requests import Request
from dragoman.core.turns import Turn
from dragoman.dialects.common.stored import Kept, input_only, response_id, turn_id
from dragoman.dialects.common.wire import Wire, decode, encode, to_json
from dragoman.dialects.merge import read_request as merge_requests
from dragoman.dialects.merge import stored as merge_stored
from dragoman.dialects.openai_responses import stored, wire
from dragoman.dialects.openai_responses.read_request import from_wire
from dragoman.resources.conversations import Missing
from dragoman.server.exchange import Exchange
from dragoman.server.keeping import not_storing, stream_again
from dragoman.server.routes import Route
from dragoman.store.rows import is_row_id

T = TypeVar("T")

_PREVIOUS = "previous_response_id"


async def _history(exchange: Exchange, previous: str, parse: Callable[[Turn], list[T]]) -> list[T]:
    conversations, dialect = exchange.services.shelf.conversations, exchange.client.name
    try:
        return await conversations.history(exchange.tab.project, dialect, turn_id(previous), parse)
    except Missing as error:
        message = f"Previous response with id {previous[:100]!r} not found. {error.message}"
        if dialect != wire.NAME:
            raise GatewayError(Fault.NOT_FOUND, message, field=_PREVIOUS, code="response_not_found") from None
        raise GatewayError(
            Fault.INVALID, message, field=_PREVIOUS, code="previous_response_not_found"
        ) from None
    except GatewayError as error:
        error.field = _PREVIOUS if error.code == NOT_READY else None
        raise


def _previous(create: Wire) -> str | None:
    raw = create.undeclared(_PREVIOUS)
    return None if raw is None else decode(raw, str, _PREVIOUS)


async def with_history(exchange: Exchange, request: Request) -> tuple[Request, str | None, bytes | None]:
    """The request with its references and earlier turns in place; the id of the last; its input, if changed.

    An id that is not ours is left for the provider to find, where the admin sent it.
    """
    origin: wire.Origin = request.native
    create, previous, changed = origin.body, _previous(origin.body), None
    if previous and exchange.tab.is_admin and not is_row_id(turn_id(previous)):
        return request, None, None
    earlier = [] if previous is None else await _history(exchange, previous, stored.parse)
    items = stored.as_items(create.input)
    if origin.references:
        await _resolve(exchange, items, origin.references)
        changed = encode({"input": to_json(items)})
    if create.unknown:
        create.unknown.pop(_PREVIOUS, None)
    create.input = earlier + items
    return from_wire(create, len(earlier)), previous, changed


async def _resolve(exchange: Exchange, items: list[wire.Item], places: list[int]) -> None:
    conversations, project = exchange.services.shelf.conversations, exchange.tab.project
    ids = {at: items[at].id or "" for at in places}
    others = {id for id in ids.values() if not stored.turn_of_item(id)}
    named = await conversations.named(project, others) if others else {}
    loaded: dict[str | None, dict[str, wire.Item]] = {None: {}}
    for at, id in ids.items():
        turn = stored.turn_of_item(id) or named.get(id)
        if turn and turn not in loaded:
            loaded[turn] = {}
            with contextlib.suppress(Missing):
                loaded[turn] = stored.items_by_id(await conversations.get(project, wire.NAME, turn))
        if found := loaded[turn].get(id):
            items[at] = stored.to_replay(found)
        elif items[at].type != "image_generation_call" and (turn or not exchange.tab.is_admin):
            message = (
                f"input[{at}]: Item with id {id[:100]!r} not found. It may have expired, or was not stored."
            )
            raise GatewayError(Fault.NOT_FOUND, message, field=f"input[{at}]")


async def converse(exchange: Exchange, request: Request, body: bytes) -> tuple[Request, Turn | None]:
    create, tab = request.native.body, exchange.tab
    previous = changed = turn = None
    if request.native.references or (create.unknown and _PREVIOUS in create.unknown):
        request, previous, changed = await with_history(exchange, request)
    extras = request.extras
    if extras and not previous and any(field != ("background",) for field in extras.essential):
        return request, None  # Its conversation is the provider's.
    if create.store is not False and tab.stores_conversations:
        sent = changed or (input_only(body) if request.hosted_tools else body)
        parent = previous and turn_id(previous)
        turn = exchange.services.shelf.conversations.new(tab.project, wire.NAME, parent, sent, stored.DAYS)
        turn.background, create.store = bool(create.background), False
        if extras:
            _settle(request, "store", "background")
    elif create.background:
        raise (
            invalid("background", "needs store to be true")
            if create.store is False
            else not_storing("background")
        )
    request.native.kept = Kept(turn.id if turn else None, previous, bool(create.background))
    return request, turn


def _settle(request: Request, *names: str) -> None:
    """The gateway has seen to these fields, so no provider needs to."""
    if extras := request.extras:
        for name in names:
            extras.fields.pop((name,), None)
        extras.essential = tuple(field for field in extras.essential if field in extras.fields)
        request.extras = extras if extras.fields else None


async def converse_merge(exchange: Exchange, request: Request, body: bytes) -> tuple[Request, Turn | None]:
    wanted, tab, turn = request.native, exchange.tab, None
    if (previous := _previous(wanted)) is not None:
        earlier = await _history(exchange, previous, merge_stored.parse)
        request.messages = merge_requests.read_earlier(earlier) + request.messages
    if wanted.store:
        if not tab.stores_conversations:
            raise not_storing("store")
        parent, days = previous and turn_id(previous), merge_stored.DAYS
        turn = exchange.services.shelf.conversations.new(
            tab.project, request.dialect, parent, input_only(body), days
        )
    _settle(request, "store", _PREVIOUS)
    request.native = Kept(turn.id if turn else None, previous)
    return request, turn


@contextlib.contextmanager
def _addressed(exchange: Exchange) -> Iterator[tuple[str, str, str]]:
    """The project, dialect and turn that the path names."""
    id = exchange.path_values["id"]
    try:
        yield exchange.tab.project, exchange.client.name, turn_id(id)
    except Missing as error:
        message = f"Response with id {id[:100]!r} not found. {error.message}"
        raise GatewayError(Fault.NOT_FOUND, message, code="response_not_found") from None


async def _find(exchange: Exchange) -> Turn:
    with _addressed(exchange) as address:
        return await exchange.services.shelf.conversations.get(*address)


async def _get(exchange: Exchange) -> web.StreamResponse:
    query = exchange.http.query
    if query.get("stream", "").lower() not in ("true", "1"):
        return exchange.respond(stored.show(await _find(exchange)))
    after = query.get("starting_after", "-1")
    if not (after.isascii() and after.removeprefix("-").isdigit()):
        raise invalid("starting_after", "expected a whole number")
    with _addressed(exchange) as (_, dialect, id):
        response = await stream_again(exchange, dialect, id, partial(stored.events_after, int(after[:18])))
    if response is None:
        raise invalid(
            "stream", "only a response that was made with background and stream has its events kept"
        )
    return response


async def _delete(exchange: Exchange) -> web.StreamResponse:
    with _addressed(exchange) as (project, dialect, id):
        await exchange.services.shelf.conversations.delete(project, dialect, id)
    await exchange.services.background.cancel(id)
    return exchange.respond_json({"id": response_id(id), "object": "response.deleted", "deleted": True})


async def _cancel(exchange: Exchange) -> web.StreamResponse:
    turn = await _find(exchange)
    if not turn.background:
        raise GatewayError(Fault.INVALID, "Only a background response can be cancelled", code=NOT_READY)
    await exchange.services.background.cancel(turn.id)
    return exchange.respond(stored.show(await _find(exchange)))


async def _input_items(exchange: Exchange) -> web.StreamResponse:
    with _addressed(exchange) as address:
        chain = await exchange.services.shelf.conversations.chain(*address)
    return exchange.respond_json(
        await asyncio.to_thread(stored.write_input_items, chain, exchange.http.query)
    )


async def _get_merge(exchange: Exchange) -> web.StreamResponse:
    turn = await _find(exchange)
    if turn.status != "completed":
        raise GatewayError(
            Fault.NOT_FOUND, "This response failed, so it was not kept", code="response_not_found"
        )
    return exchange.respond_json(merge_stored.show(turn))


ROUTES = (
    Route("GET", "/responses/{id}", _get),
    Route("DELETE", "/responses/{id}", _delete),
    Route("POST", "/responses/{id}/cancel", _cancel),
    Route("GET", "/responses/{id}/input_items", _input_items),
)
MERGE_ROUTES = (Route("GET", "/responses/{id}", _get_merge), Route("DELETE", "/responses/{id}", _delete))
