"""Answering a model call, whole or streamed, in any dialect."""

import asyncio
import contextlib
from collections.abc import Callable

from aiohttp import web

from dragoman.core.calls import Call
from dragoman.core.errors import internal_error
from dragoman.core.events import Failure, Verbatim
from dragoman.core.replies import Reply
from dragoman.core.requests import EmbedRequest, Request
from dragoman.dialects.common.sides import ReplyWriter
from dragoman.gateway.generation import Generation
from dragoman.server.exchange import Exchange


async def embed(exchange: Exchange, read: Callable[[bytes], EmbedRequest]) -> web.StreamResponse:
    request = read(await exchange.body())
    reply = await exchange.gateway.embed(request, exchange.call)
    return exchange.respond(exchange.client.write_embeddings(request, reply, exchange.call))


async def generate(
    exchange: Exchange, read: Callable[[bytes], Request], make_writer: Callable[[Request, Call], ReplyWriter]
) -> web.StreamResponse:
    request = read(await exchange.body())
    writer, streaming = make_writer(request, exchange.call), request.stream
    generation = await exchange.gateway.generate(request, exchange.call, writer.can_write)
    del request  # No failover can need it now, and a stream may last minutes.
    try:
        if streaming:
            if generation.done:
                return exchange.respond(writer.stream(generation.opening), writer.content_type)
            # In a task of its own, each event wakes a few coroutines and not the whole chain of handlers.
            return await asyncio.create_task(_stream(exchange, generation, writer))
        first = generation.opening[0]
        return exchange.respond(
            first.payload if type(first) is Verbatim else writer.whole(Reply(generation.opening))
        )
    finally:
        generation.close()


async def _stream(exchange: Exchange, generation: Generation, writer: ReplyWriter) -> web.StreamResponse:
    data, generation.opening = writer.stream(generation.opening), []
    headers = exchange.headers(writer.content_type)
    headers["Cache-Control"], headers["X-Accel-Buffering"] = "no-cache", "no"
    response = web.StreamResponse(headers=headers)
    try:
        output = await response.prepare(exchange.http)
        assert output is not None
        while not generation.done:
            if data:
                # This waits while the client is behind, and meanwhile nothing is read from the provider.
                await output.write(data)
            data = writer.stream(await generation.read(writer.flush_in))
    except ConnectionError:
        return response
    except Exception as error:  # noqa: BLE001 - the status has gone out, so only an event can say it failed
        exchange.call.error = internal_error(error)
        data = writer.stream([Failure(exchange.call.error)])
    with contextlib.suppress(ConnectionError):
        await response.write_eof(data)
    return response
