"""A provider on loopback. It writes HTTP itself, because workloads fix where chunks and writes end."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.errors import BenchmarkError
from benchmarks.scripts import MODEL, Script, json_response

_MODEL_LIST = {"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": "mock"}]}


class MockProvider:
    def __init__(self) -> None:
        self.origin = ""
        self.script: Script | None = None  # Set before traffic is sent; a call keeps the one it began with.
        self._connections: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        # The large limit lets an image arrive without the reader pausing the socket many times.
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=2**23, backlog=1024)
        self.origin = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield
        finally:
            server.close()
            for connection in self._connections.values():
                connection.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A task of our own, because Python 3.11 logs an error when one that start_server made is cancelled.
        self._connections[writer] = asyncio.create_task(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while not writer.is_closing():
                await self._answer(*await _read_request(reader), writer)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass  # The gateway hung up. If that lost anything, the client's checks will say so.
        finally:
            del self._connections[writer]
            writer.close()

    async def _answer(self, method: str, path: str, body: bytes, writer: asyncio.StreamWriter) -> None:
        if (method, path) == ("GET", "/v1/models"):  # SMG learns its models here.
            writer.write(json_response("200 OK", json.dumps(_MODEL_LIST).encode()))
        elif method != "POST" or self.script is None:
            writer.write(_error("404 Not Found", f"nothing is served at {path}"))
        else:
            try:
                await self.script.answer(path, body, writer)
            except BenchmarkError as error:
                # The gateway passes this on, so the client fails with the reason.
                writer.write(_error("400 Bad Request", str(error)))


def _error(status: str, message: str) -> bytes:
    return json_response(status, json.dumps({"error": {"message": message}}).encode())


async def _read_request(reader: asyncio.StreamReader) -> tuple[str, str, bytes]:
    request_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").rstrip().split("\r\n")
    method, path, _ = request_line.split(" ")
    headers = {name: value.strip() for name, _, value in (line.lower().partition(":") for line in lines)}
    if headers.get("transfer-encoding") != "chunked":
        return method, path, await reader.readexactly(int(headers.get("content-length", 0)))
    chunks = []
    while size := int(await reader.readuntil(b"\r\n"), 16):
        chunks.append((await reader.readexactly(size + 2))[:-2])
    await reader.readexactly(2)
    return method, path, b"".join(chunks)
