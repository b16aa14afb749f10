"""Running the server in this process."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import platform
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from aiohttp import web

from dragoman.server.app import App
from dragoman.server.sockets import BACKLOG

T = TypeVar("T")

_DRAIN_SECONDS = 5.0
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def tune_process() -> None:
    if platform.libc_ver()[0] == "glibc":
        # By default glibc maps each large buffer afresh, and page faults then cost more than the copying.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
    if sys.platform != "win32":
        import resource

        # Each stream holds two sockets, and the usual soft limit is 1,024 or less.
        with contextlib.suppress(ValueError, OSError):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            wanted = 2**16 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    gc.freeze()
    gc.set_threshold(10_000)


@contextlib.asynccontextmanager
async def listening(app: App, sockets: Sequence[socket.socket]) -> AsyncIterator[None]:
    """A client that hangs up cancels its handler, and with it the provider's call."""
    # aiohttp logs a malformed request with its first line, which can hold a key.
    silent = logging.Logger("dragoman.http", logging.CRITICAL)
    server = web.Server(app, handler_cancellation=True, access_log=None, logger=silent, max_field_size=2**15)
    runner = web.ServerRunner(server, shutdown_timeout=_DRAIN_SECONDS)
    await runner.setup()
    try:
        for each in sockets:
            await web.SockSite(runner, each, backlog=BACKLOG).start()
        yield
    finally:
        await runner.cleanup()


def on_hangup(action: Callable[[], None]) -> None:
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, action)


def stop_signal() -> asyncio.Event:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):  # On Windows, Ctrl-C cancels the main task.
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    return stopped
