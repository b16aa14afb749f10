"""HTTP to providers.

This drives aiohttp's connection pool, writer and parser directly. Its `ClientSession` adds cookies,
redirects, tracing and a timer for every read: none is wanted, and they cost a fifth of a small request.
"""

import asyncio
import os
import time
from collections.abc import Mapping
from copy import copy
from email.utils import parsedate_to_datetime
from functools import partial

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from aiohttp.streams import EMPTY_PAYLOAD
from multidict import CIMultiDict
from yarl import URL

from dragoman.core.errors import Fault, GatewayError, bad_upstream
from dragoman.dialects.common.reader import CUT_OFF
from dragoman.providers.connecting import Connector
from dragoman.providers.egress import proxy_for, proxy_headers, trust_named_authorities

CONNECTION_CLOSED = "connection_closed"
MAX_REPLY_BYTES = 512 * 2**20
_MAX_ERROR_BYTES = 2**20
_SHORT_REPLY_BYTES = 4096
_READ_BUFFER_BYTES = 2**16  # Translating a read takes several times its size.
_SWEEP_SECONDS = 0.25
# How long a finished reply's connection may wait for its last bytes, so that it can be used again.
_LINGER_SECONDS = 1.0
_NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)


class Address:
    """All that is the same from one call to the next. Make it inside the event loop."""

    __slots__ = ("headers", "request", "request_line", "silence_limit", "timeout")

    def __init__(
        self, url: URL, headers: Mapping[str, str], connect_limit: float, silence_limit: float
    ) -> None:
        proxy = proxy_for(url)
        self.request = aiohttp.ClientRequest(
            "POST", url, headers=CIMultiDict(headers), loop=asyncio.get_running_loop(), proxy=proxy
        )
        self.request_line = f"POST {url.raw_path_qs} HTTP/1.1"
        self.headers = self.request.headers
        if proxy and url.scheme == "http":  # There is no tunnel, so each request speaks to the proxy.
            self.request_line = f"POST {self.request.url} HTTP/1.1"
            self.headers.update(proxy_headers(proxy))
        self.timeout = aiohttp.ClientTimeout(total=connect_limit)
        self.silence_limit = silence_limit

    def adding(self, headers: Mapping[str, str]) -> "Address":
        """A copy for one call, with the headers that change between calls."""
        address = copy(self)
        address.headers = self.headers.copy()
        address.headers.update(headers)
        return address


class HttpBody:
    __slots__ = ("_connection", "_content", "_open_calls", "_silence_limit", "silent_for")

    def __init__(self, connection: Connection, silence_limit: float, open_calls: "set[HttpBody]") -> None:
        self._connection = connection
        self._content: aiohttp.StreamReader = EMPTY_PAYLOAD
        self._silence_limit = silence_limit
        self._open_calls = open_calls
        # None while nobody waits for it: a slow client is not the provider's fault.
        self.silent_for: float | None = 0.0
        open_calls.add(self)

    async def send(self, address: Address, data: bytes) -> tuple[int, Mapping[str, str]]:
        protocol = self._connection.protocol
        assert isinstance(protocol, _Protocol)
        protocol.awaiting_head = True
        protocol.set_response_params(
            read_until_eof=True, read_bufsize=_READ_BUFFER_BYTES, max_field_size=2**16
        )
        writer = StreamWriter(protocol, asyncio.get_running_loop())
        address.headers["Content-Length"] = str(len(data))
        await writer.write_headers(address.request_line, address.headers)
        if len(data) > 2**20:  # Less is cheaper to copy behind them than to send by itself.
            writer.send_headers()
        await writer.write(data, drain=False)
        while True:
            message, self._content = await protocol.read()
            if not 100 <= message.code < 200:
                _lighten(self._content)
                self._content.on_eof(self._release)
                return message.code, message.headers

    async def read(self) -> bytes:
        self.silent_for = 0.0
        try:
            return await self._content.readany()
        except _NETWORK_ERRORS:
            raise bad_upstream(CUT_OFF) from None
        finally:
            self.silent_for = None

    async def read_all(self, limit: int = MAX_REPLY_BYTES) -> bytes:
        pieces, size = [], 0
        try:
            while not self._content.at_eof():
                pieces.append(await self.read())
                size += len(pieces[-1])
                if size > limit:
                    raise bad_upstream(f"sent a reply of more than {limit >> 20} MiB")
        finally:
            self.close()
        return b"".join(pieces)

    def close(self, finished: bool = False) -> None:
        if self not in self._open_calls:
            return  # Read to its end, and back in the pool.
        if finished:
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.close)
            return
        self._open_calls.discard(self)
        # Over TLS, a polite close waits for the provider, which goes on generating meanwhile.
        if transport := self._connection.transport:
            transport.abort()
        self._connection.close()

    def age(self, seconds: float) -> None:
        if self.silent_for is not None:
            self.silent_for += seconds
            protocol = self._connection.protocol  # It is a queue too, and so false when empty.
            if self.silent_for > self._silence_limit + seconds and protocol is not None:
                error = GatewayError(
                    Fault.TIMEOUT, f"timed out after sending nothing for {self._silence_limit:g} s"
                )
                protocol.set_exception(error)
                self._content.set_exception(error)

    def _release(self) -> None:
        self._open_calls.discard(self)
        transport = self._connection.transport
        if transport and transport.get_write_buffer_size():  # It answered before reading the request.
            transport.abort()
            self._connection.close()
        else:
            self._connection.release()


class Refusal(Exception):
    """A provider answered with an error status."""

    def __init__(self, status: int, body: bytes, retry_after: float | None) -> None:
        self.status = status
        self.body = body
        self.retry_after = retry_after


class _Content(aiohttp.StreamReader):
    """A reply's bytes, without aiohttp's record of each HTTP chunk, which costs more than its event."""

    __slots__ = ()

    # The parser calls these twice for every chunk. A builtin is the cheapest way to do nothing.
    begin_http_chunk_receiving = end_http_chunk_receiving = staticmethod(tuple)  # type: ignore[assignment]

    def _read_nowait(self, n: int) -> bytes:
        """Always all that has arrived."""
        data = b"".join(self._buffer)
        self._buffer.clear()
        self._size = 0
        self._protocol.resume_reading()
        return data


class _Protocol(ResponseHandler):
    awaiting_head = False

    def data_received(self, data: bytes) -> None:
        if self.awaiting_head:
            self.awaiting_head = False
            # The head goes first, so that a long body which came with it finds its reader in place.
            if len(data) > _SHORT_REPLY_BYTES and (end := data.find(b"\r\n\r\n") + 4) > 4:
                super().data_received(data[:end])
                _lighten(self._payload)
                data = data[end:]
        super().data_received(data)

    def resume_reading(self, resume_parser: bool = True) -> None:
        # aiohttp asks after every read, and would run its parser again although nothing was paused.
        if self._reading_paused:
            super().resume_reading(resume_parser)


def _lighten(content: aiohttp.StreamReader | None) -> None:
    if type(content) is aiohttp.StreamReader:
        content.__class__ = _Content  # The parser makes the reader itself, and takes no factory.


class Transport:
    """One pool of connections for all providers. Make it inside the event loop."""

    def __init__(self) -> None:
        trust_named_authorities()
        self._connector = Connector()
        protocol: type[ResponseHandler] = _Protocol
        self._connector._factory = partial(protocol, asyncio.get_running_loop())
        self._open_calls: set[HttpBody] = set()
        self._sweeper = asyncio.create_task(self._sweep())

    async def post(self, address: Address, data: bytes) -> HttpBody:
        body = HttpBody(await self._connect(address), address.silence_limit, self._open_calls)
        try:
            status, headers = await body.send(address, data)
        except BaseException as error:
            body.close()
            if isinstance(error, HttpProcessingError):
                raise bad_upstream("sent a reply that is not HTTP") from None
            if isinstance(error, _NETWORK_ERRORS):
                problem = "closed the connection without answering"
                raise GatewayError(Fault.BAD_UPSTREAM, problem, code=CONNECTION_CLOSED) from None
            raise
        if status < 300:
            return body
        # Redirects are refusals too: following one would take the key where the operator did not choose.
        try:
            explanation = await body.read_all(_MAX_ERROR_BYTES)
        except GatewayError:
            explanation = b""
        raise Refusal(status, explanation, retry_after(headers))

    async def _connect(self, address: Address) -> Connection:
        try:
            return await self._connector.connect(address.request, [], address.timeout)
        except TimeoutError:
            cause = f"no connection within {address.timeout.total:g} s"
        except (*_NETWORK_ERRORS, UnicodeError) as error:
            cause = _cause(error)
        raise GatewayError(Fault.UNAVAILABLE, f"could not be reached: {cause}")

    async def _sweep(self) -> None:
        """One timer for all calls."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self._connector.age(_SWEEP_SECONDS)
            for body in list(self._open_calls):
                body.age(_SWEEP_SECONDS)

    async def close(self) -> None:
        self._sweeper.cancel()
        for body in list(self._open_calls):
            body.close()
        await self._connector.close()


def _cause(error: Exception) -> str:
    """Without the address, which is the operator's business."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "the proxy accepts no connection"
    if isinstance(error, aiohttp.ClientSSLError):
        return "its TLS certificate or handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    return (
        os.strerror(error.errno).lower()
        if isinstance(error, OSError) and error.errno
        else "the connection failed"
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif (stated := headers.get("retry-after", ""))[:1].isalpha():
            seconds = max(parsedate_to_datetime(stated).timestamp() - time.time(), 0)
        else:
            seconds = float(stated)
    except ValueError:
        return None
    return seconds if 0 <= seconds < 10**9 else None
