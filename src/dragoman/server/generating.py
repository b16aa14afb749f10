"""Answering a model call, whole or streamed, in any dialect."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import sha256
from typing import Any

from aiohttp import web

from dragoman.core.calls import Call
from dragoman.core.errors import GatewayError, internal_error
from dragoman.core.events import Failure, Verbatim
from dragoman.core.replies import Embeddings, Reply
from dragoman.core.requests import EmbedRequest, Request
from dragoman.core.turns import Turn
from dragoman.core.usage import TokenCount
from dragoman.dialects.common.sides import ReplyWriter
from dragoman.gateway.generation import Generation
from dragoman.server.exchange import Exchange
from dragoman.server.keeping import Keeping, in_background
from dragoman.server.load import stopping

# Given a request and its body: the request with its history in place, and its turn if that is to be stored.
Converse = Callable[[Exchange, Request, bytes], Awaitable[tuple[Request, Turn | None]]]


async def embed(
    exchange: Exchange,
    read: Callable[[bytes], EmbedRequest],
    write: Callable[[EmbedRequest, Embeddings, Call], bytes],
) -> web.StreamResponse:
    request = exchange.open_call("embed", await exchange.body(), read)
    reply = await exchange.gateway.embed(request, exchange.tab)
    return exchange.respond(write(request, reply, exchange.call))


async def count(
    exchange: Exchange, read: Callable[[bytes], Request], write: Callable[[TokenCount, Call], bytes]
) -> web.StreamResponse:
    request = exchange.open_call("count", await exchange.body(), read)
    return exchange.respond(write(await exchange.gateway.count(request, exchange.tab), exchange.call))


async def generate(
    exchange: Exchange,
    read: Callable[[bytes], Request],
    make_writer: Callable[[Request, Call], ReplyWriter],
    converse: Converse | None = None,
) -> web.StreamResponse:
    request, turn = exchange.open_call("generate", body := await exchange.body(), read), None
    if converse and request.conversational:
        request, turn = await converse(exchange, request, body)
    request.size, request.fingerprint = len(body), partial(_fingerprint, exchange, body)
    writer: Any = make_writer(request, exchange.call)
    streaming = exchange.call.streamed = request.stream
    if turn and turn.background:
        return await in_background(exchange, turn, request, writer)
    patched, keeping = request.conversational, None
    generation = await exchange.gateway.generate(request, exchange.tab, writer.can_write)
    del request, body  # No failover can need it now, and a stream may last minutes.
    try:
        if turn:
            conversations = exchange.services.shelf.conversations
            writer = keeping = Keeping(conversations, turn, writer, streaming and not generation.done)
        if streaming:
            if generation.done and not generation.resume:
                return exchange.respond(writer.stream(generation.opening), writer.content_type)
            if exchange.body_bytes and not generation.resume:
                exchange.count_body(0)
            # In a task of its own, each event wakes a few coroutines and not the whole chain of handlers.
            return await asyncio.create_task(_stream(exchange, generation, writer))
        first = generation.opening[0]
        if type(first) is Verbatim:
            return exchange.respond(writer.relayed(first.payload) if patched else first.payload)
        return exchange.respond(writer.whole(Reply(generation.opening)))
    finally:
        generation.close()
        if keeping:
            keeping.close()


def _fingerprint(exchange: Exchange, body: bytes) -> bytes:
    http, digest = exchange.http, sha256(body)
    context = (
        http.path,
        http.query.get("alt"),
        http.headers.getall("anthropic-beta", ()),
        exchange.call.strict,
    )
    return digest.digest() + repr(context).encode()


async def _stream(exchange: Exchange, generation: Generation, writer: ReplyWriter) -> web.StreamResponse:
    events, generation.opening = generation.opening, []
    headers = exchange.headers(writer.content_type)
    headers["Cache-Control"], headers["X-Accel-Buffering"] = "no-cache", "no"
    response, call = web.StreamResponse(headers=headers), exchange.call
    try:
        output = await response.prepare(exchange.http)
        assert output is not None
        while True:
            if generation.resume and events and type(last := events[-1]) is Failure:
                writer.stream(events[:-1])  # It is shown if no other model takes over.
                generation = await generation.resume(last.error)
                events, generation.opening = generation.opening, []
                await output.write(writer.restart())  # type: ignore[attr-defined]
                continue
            data = writer.stream(events)
            if generation.done:
                break
            if data:
                if call.bodies is not None:
                    call.keep_body("reply", data)
                # This waits while the client is behind, and meanwhile nothing is read from the provider.
                await output.write(data)
            del events, data  # A stream spends most of its time waiting here.
            events = await generation.read(writer.flush_in)
        if call.bodies is not None:
            call.keep_body("reply", data)
        exchange.close_call()
    except ConnectionError:
        generation.close()
        exchange.close_failed_call()
        return response
    except (Exception, asyncio.CancelledError) as error:  # The status has gone out, so an event must tell.
        if isinstance(error, asyncio.CancelledError):
            if not exchange.services.load.cutting:
                raise
            error = stopping()
        generation.close()
        call.error = error if isinstance(error, GatewayError) else internal_error(error)
        exchange.close_failed_call()
        data = writer.stream([Failure(call.error)])
    finally:
        generation.close()
    with contextlib.suppress(ConnectionError):
        await response.write_eof(data)
    return response
