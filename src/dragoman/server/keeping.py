"""Storing a model call as a turn of a conversation, in any dialect."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

from aiohttp import web

from dragoman.core.errors import Fault, GatewayError
from dragoman.core.events import End, Event, Failure
from dragoman.core.replies import Reply
from dragoman.core.requests import Request
from dragoman.core.turns import Turn
from dragoman.dialects.common.sides import BackgroundWriter, StorableWriter
from dragoman.resources.conversations import Conversations
from dragoman.server.exchange import Exchange


def not_storing(field: str) -> GatewayError:
    problem = f"{field}: this needs a stored turn, and this project stores no conversations"
    return GatewayError(Fault.INVALID, problem, field=field, code="store_disabled")


class Keeping:
    """Stands in for a writer, and stores the turn before its last bytes are handed out."""

    __slots__ = ("_conversations", "_turn", "_writer")

    def __init__(
        self, conversations: Conversations, turn: Turn, writer: StorableWriter, streamed: bool
    ) -> None:
        self._conversations, self._turn, self._writer = conversations, turn, writer
        if streamed:  # The input is not held for as long as the stream lasts.
            conversations.save(turn)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._writer, name)

    @property
    def flush_in(self) -> float | None:
        return self._writer.flush_in

    def whole(self, reply: Reply) -> bytes:
        data = self._writer.whole(reply)
        self._save()
        return data

    def relayed(self, payload: bytes) -> bytes:
        data = self._writer.relayed(payload)  # type: ignore[attr-defined]
        self._save()
        return data  # type: ignore[no-any-return]

    def stream(self, events: list[Event]) -> bytes:
        data = self._writer.stream(events)
        if events and type(events[-1]) in (End, Failure) and self._turn.status == "running":
            self._save()
        return data

    def _save(self) -> None:
        turn, outcome = self._turn, self._writer.outcome()
        turn.status, turn.reply = "failed" if outcome.failed else "completed", outcome.reply
        self._conversations.save(turn, outcome.names)

    def close(self) -> None:
        self._conversations.abandon(self._turn)


async def in_background(
    exchange: Exchange, turn: Turn, request: Request, writer: BackgroundWriter
) -> web.StreamResponse:
    job = await exchange.services.background.start(turn, request, exchange.tab, writer)
    exchange.hand_over()
    return await _send(exchange, job.follow()) if job.streamed else exchange.respond(turn.reply)


async def stream_again(
    exchange: Exchange, dialect: str, id: str, select: Callable[[bytes], bytes]
) -> web.StreamResponse | None:
    """A background turn's events, live if it still runs. `select` is given whole events, in order.

    None if the turn has no stored stream.
    """
    turn = await exchange.services.shelf.conversations.get(exchange.tab.project, dialect, id)
    if turn.status == "running" and (live := await exchange.services.background.follow(turn)):
        return await _send(exchange, (select(data) async for data in live))
    return exchange.respond(select(turn.events), "text/event-stream") if turn.events else None


async def _send(exchange: Exchange, pieces: AsyncIterator[bytes]) -> web.StreamResponse:
    headers = exchange.headers("text/event-stream") | {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers)
    with contextlib.suppress(ConnectionError):
        await response.prepare(exchange.http)
        try:
            async for data in pieces:
                await response.write(data)
        except GatewayError:  # The status has gone out, so only a broken stream can say that it failed.
            if transport := exchange.http.transport:
                transport.abort()
        else:
            await response.write_eof()
    return response
