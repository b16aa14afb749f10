"""Taking connections, and ceasing to without failing a request."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import AsyncIterator, Callable, Sequence

from dragoman.server import sockets
from dragoman.server.app import App
from dragoman.server.connections import Connection, Connections, close_after
from dragoman.server.exchange import Services
from dragoman.server.tls import Certificate

_LOOK_SECONDS = 0.02
_HANDSHAKE_SECONDS = 0.1  # For connections that the kernel has begun to accept.
# A client that has sent nothing for this long is unlikely to be sending just as its connection closes.
_QUIET_SECONDS = 1.0
_LAST_WORDS_SECONDS = 2.0

_logger = logging.getLogger("dragoman")


class Listener:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._load = services.load
        self._connections = Connections(App(services), services.load, lambda: services.gateway.config.server)
        self._ports: dict[socket.socket, asyncio.Server] = {}
        self._secure = False

    async def listen(self, bound: Sequence[socket.socket], certificate: Certificate | None = None) -> None:
        def accept() -> Connection:
            if certificate:
                certificate.renew()
            return self._connections()

        for each in bound:
            self._secure |= bool(certificate)
            self._ports[each] = await asyncio.get_running_loop().create_server(
                accept,
                sock=each,
                backlog=sockets.BACKLOG,
                ssl=certificate.context if certificate else None,
                ssl_handshake_timeout=self._load.config.header_timeout if certificate else None,
            )

    async def drain(self, hurry: asyncio.Event) -> None:
        """Returns when all work has ended, time is up, or `hurry` is set."""
        config, connections = self._services.gateway.config.server, self._connections

        async def wait(done: Callable[[], bool], seconds: float) -> None:
            await _until(lambda: hurry.is_set() or done(), seconds)

        self._load.draining = True
        for connection in connections.open:
            if connection.request is not None:
                close_after(connection.request)
        await wait(lambda: False, config.drain_delay_seconds)
        # Closing a port resets the connections that wait in its queue, and a proxy cannot send those again.
        for each in self._ports:
            sockets.hold_off_new(each)
        if connections.quiet_for() < _QUIET_SECONDS:
            await wait(lambda: False, _HANDSHAKE_SECONDS)
        await wait(lambda: not sockets.have_queue(list(self._ports)), _LAST_WORDS_SECONDS)
        self._close_ports()
        await asyncio.sleep(_LOOK_SECONDS)  # The last to be accepted are not among the open ones yet.
        if self._load.calls or self._has_jobs():
            _logger.warning(
                "Stopping once open calls have ended, within %g s; signal again to stop now",
                config.drain_seconds,
            )
        await wait(self._is_drained, config.drain_seconds)

    def _has_jobs(self) -> bool:
        return bool(self._services.background.jobs) or self._services.studio.has_orders

    def _is_drained(self) -> bool:
        """Idle connections stay open to the end. One that is used again is closed by its reply."""
        connections = self._connections
        quiet = connections.quiet_for() >= _QUIET_SECONDS
        if self._load.calls or self._has_jobs() or connections.are_busy():
            return False
        return quiet or not (connections.open or self._secure)  # A TLS handshake may be under way.

    def _close_ports(self) -> None:
        while self._ports:
            each, server = self._ports.popitem()
            sockets.stop_listening(each)
            server.close()

    async def close(self) -> None:
        """What is still running ends with an error, and is billed."""
        load, connections = self._load, self._connections
        self._close_ports()
        load.draining = load.cutting = True
        if self._services.background.jobs:
            await self._services.background.interrupt()
            await asyncio.sleep(_LOOK_SECONDS)  # Their followers pass the error on.
        for connection in connections.open:
            if (request := connection.request) is not None:
                close_after(request)
                request.task.cancel()
        await _until(lambda: not connections.are_busy(), _LAST_WORDS_SECONDS)
        for transport in list(connections.open.values()):
            transport.abort()
        await _until(lambda: not (load.calls or connections.open), _LAST_WORDS_SECONDS)


async def _until(done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        await asyncio.sleep(_LOOK_SECONDS)


@contextlib.asynccontextmanager
async def listening(services: Services, bound: Sequence[socket.socket]) -> AsyncIterator[Listener]:
    listener = Listener(services)
    try:
        await listener.listen(bound)
        yield listener
    finally:
        await listener.close()
