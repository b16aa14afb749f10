"""The bare cost of moving bytes: an aiohttp server that reads, forwards and replies, and parses nothing.

Run as a script, with a port and the mock's origin.
"""

import ctypes
import sys
from collections.abc import AsyncIterator
from functools import cache

import aiohttp
import uvloop
from aiohttp import web

_SESSION = web.AppKey("session", aiohttp.ClientSession)
_zeros = cache(bytes)


async def _relay(request: web.Request) -> web.Response:
    """The query gives the reply's size, and the sizes of each provider call to make."""
    await request.read()
    for call in request.query.getall("call", ()):
        sent, _, received = call.partition(":")
        async with request.app[_SESSION].post(f"/bare/{received}", data=_zeros(int(sent))) as reply:
            await reply.read()
    return web.Response(body=_zeros(int(request.query.get("reply", 0))))


async def _connect(app: web.Application) -> AsyncIterator[None]:
    async with aiohttp.ClientSession(sys.argv[2]) as app[_SESSION]:
        yield


if __name__ == "__main__":
    # Without these thresholds, glibc maps fresh pages for each large body, which would flatter the gateway.
    libc = ctypes.CDLL(None)
    libc.mallopt(-3, 32 << 20)
    libc.mallopt(-1, 128 << 20)
    relay = web.Application(client_max_size=2**30)
    relay.cleanup_ctx.append(_connect)
    relay.router.add_route("*", "/", _relay)
    web.run_app(relay, host="127.0.0.1", port=int(sys.argv[1]), loop=uvloop.new_event_loop(), access_log=None)
