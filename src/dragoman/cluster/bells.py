"""Waking the other workers. A ring says nothing, and one that is lost only delays them by a beat."""

import asyncio
import contextlib
import socket
from collections.abc import Callable

from sqlalchemy import Connection, Engine, select

from dragoman.store.database import is_postgres
from dragoman.store.postgres import connection_options
from dragoman.store.schema import members

_LOOPBACK = "127.0.0.1"
_RECONNECT_SECONDS = 1


def ring(connection: Connection) -> Callable[[], None]:
    """Call it in the transaction that has the news, and call its result once that is committed."""
    if is_postgres(connection):
        connection.exec_driver_sql("NOTIFY dragoman")
        return lambda: None
    ports = list(connection.scalars(select(members.c.port).where(members.c.gone_at.is_(None))))

    def send() -> None:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sender:
            for port in filter(None, ports):
                sender.sendto(b"!", (_LOOPBACK, port))

    return send


class Bell:
    """PostgreSQL's notifications; or, as SQLite's workers are on one machine, a datagram."""

    def __init__(self, engine: Engine, wake: Callable[[], None]) -> None:
        self._engine = engine
        self._wake = wake
        self._socket: socket.socket | None = None
        self.port: int | None = None
        if engine.name == "sqlite":
            self._socket = socket.socket(type=socket.SOCK_DGRAM)
            self._socket.bind((_LOOPBACK, 0))
            self._socket.setblocking(False)
            self.port = self._socket.getsockname()[1]

    async def keep_listening(self) -> None:
        if self._socket is None:
            await self._listen_to_postgres()
            return
        with self._socket:
            while True:
                await asyncio.get_running_loop().sock_recv(self._socket, 1)
                self._wake()

    async def _listen_to_postgres(self) -> None:
        import psycopg

        options = connection_options(self._engine)
        while True:
            with contextlib.suppress(psycopg.Error):  # The ledger reports a database that is down.
                async with await psycopg.AsyncConnection.connect(autocommit=True, **options) as connection:
                    await connection.execute("LISTEN dragoman")
                    self._wake()
                    async for _ in connection.notifies():
                        self._wake()
            await asyncio.sleep(_RECONNECT_SECONDS)
