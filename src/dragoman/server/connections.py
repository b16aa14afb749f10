"""Clients' connections, and the one timer that ends those which are too slow.

This reads the state of aiohttp's protocol, which is not a stable API, so that requests need no timers.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

from aiohttp import web

from dragoman.catalog.config import ServerConfig
from dragoman.core.errors import Fault, GatewayError
from dragoman.server.load import Load
from dragoman.server.running import release_memory

_SWEEP_SECONDS = 0.5
_RELEASE_SECONDS = 30
_MOST_CALLS_FOR_RELEASE = 500  # With more, a collection would be a pause that streams show.
_BODY_STEP_BYTES = 1024  # Less is no progress, or a trickle could hold a connection for ever.
# aiohttp logs a malformed request with its first line, which can hold a key.
_SILENT = logging.Logger("dragoman.http", logging.CRITICAL)


def close_after(http: web.BaseRequest) -> None:
    """Its reply will say `Connection: close`, unless it has begun."""
    http._cache["keep_alive"] = False


class Connection(web.RequestHandler):
    __slots__ = ("_head_after", "_state", "waited")

    def __init__(self, server: web.Server, idle_timeout: float) -> None:
        super().__init__(
            server,
            loop=server._loop,
            keepalive_timeout=idle_timeout,
            access_log=None,  # type: ignore[arg-type]
            logger=_SILENT,
            max_field_size=2**15,
        )
        self._head_after = -1  # How many requests had come when the latest began to.
        self._state: object = None
        self.waited = 0.0

    def data_received(self, data: bytes) -> None:
        if self._waiter is not None:
            self._head_after = self._request_count
        web.RequestHandler.data_received(self, data)

    @property
    def request(self) -> web.BaseRequest | None:
        return self._current_request

    @property
    def is_idle(self) -> bool:
        waiter = self._waiter
        return waiter is not None and not waiter.done() and self._head_after != self._request_count

    def age(self, transport: asyncio.Transport, config: ServerConfig) -> None:
        """Ends it if the client has kept it waiting at one point for too long."""
        count, request = self._request_count, self._current_request
        if unsent := transport.get_write_buffer_size():
            if self._stuck(("reply", count, unsent), config.send_timeout):
                transport.abort()
        elif request is not None and not (content := request.content).at_eof() and content._waiter:
            if self._stuck(("body", count, content.total_bytes // _BODY_STEP_BYTES), config.body_timeout):
                problem = f"The request body stopped arriving for {config.body_timeout:g} s"
                close_after(request)
                content.set_exception(GatewayError(Fault.TIMEOUT, problem, status=408))
        elif self._waiter is not None and (not count or self._head_after == count):
            if self._stuck(("head", count), config.header_timeout):
                transport.abort()
        elif request is None:
            self._stuck(("idle", count), config.idle_timeout)  # aiohttp ends it.
        else:
            self._state = None

    def _stuck(self, state: object, limit: float) -> bool:
        # Sweeps are counted, not seconds: a client is not to blame for a loop that runs late.
        self.waited = self.waited + _SWEEP_SECONDS if state == self._state else 0
        self._state = state
        return self.waited >= limit


class Connections(web.Server):
    """A client that hangs up cancels its handler, and with it the provider's call."""

    def __init__(self, handler: Any, load: Load, config: Callable[[], ServerConfig]) -> None:
        super().__init__(handler, handler_cancellation=True)
        self.open: dict[Connection, asyncio.Transport] = {}
        self._load = load
        self._config = config
        self._timer: asyncio.TimerHandle | None = None
        self._requests_seen = 0
        self._active_at = float("-inf")
        self._released_at = time.monotonic()

    def __call__(self) -> Connection:
        self._active_at = time.monotonic()
        if self._config() is not self._load.config:
            self._load.configure(self._config())
        return Connection(self, self._load.config.idle_timeout)

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        self.open[handler] = transport
        self._load.connections = len(self.open)
        if self._timer is None:
            self._sweep_later()

    def connection_lost(self, handler: Any, exc: BaseException | None = None) -> None:
        self.open.pop(handler, None)
        self._load.connections = len(self.open)

    def are_busy(self) -> bool:
        return any(not each.is_idle or wire.get_write_buffer_size() for each, wire in self.open.items())

    def quiet_for(self) -> float:
        """Seconds since a client was last seen to be served."""
        if self._load.calls or self.requests_count != self._requests_seen:
            self._requests_seen, self._active_at = self.requests_count, time.monotonic()
        return time.monotonic() - self._active_at

    def _sweep_later(self) -> None:
        self._timer = self._loop.call_later(_SWEEP_SECONDS, self._sweep, time.monotonic() + _SWEEP_SECONDS)

    def _sweep(self, due: float) -> None:
        load, self._timer = self._load, None
        load.note_lag(time.monotonic() - due if self.open else 0, _SWEEP_SECONDS)
        if self.open:
            self._sweep_later()
        if self._config() is not load.config:
            load.configure(self._config())
        self.quiet_for()
        if self._active_at - self._released_at > _RELEASE_SECONDS and load.calls < _MOST_CALLS_FOR_RELEASE:
            self._released_at = time.monotonic()
            release_memory()
        # Near the limit of descriptors, the oldest idle connections make way for calls.
        surplus = load.calls + load.connections - load.descriptors * 9 // 10
        for connection, transport in list(self.open.items()):
            connection.age(transport, load.config)
            if surplus > 0 and connection.is_idle and connection.waited:
                surplus -= 1
                connection.force_close()
