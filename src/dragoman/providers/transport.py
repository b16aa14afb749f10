"""HTTP to providers."""

import asyncio
import os
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Protocol

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from dragoman.core.errors import Fault, GatewayError, bad_upstream
from dragoman.dialects.common.reader import CUT_OFF

MAX_REPLY_BYTES = 512 * 2**20
_MAX_ERROR_BYTES = 2**20
# How long a finished reply's connection may wait for its last bytes, so that it can be used again.
_LINGER_SECONDS = 1.0
_NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)


class Body(Protocol):
    """A provider's successful reply."""

    async def read(self) -> bytes:
        """Whatever has arrived; no bytes at the end."""

    async def read_all(self) -> bytes: ...

    def close(self, finished: bool = False) -> None: ...


class HttpBody:
    __slots__ = ("_content", "_response", "_timeout")

    def __init__(self, response: aiohttp.ClientResponse, timeout: aiohttp.ClientTimeout) -> None:
        self._response = response
        self._content = response.content
        self._timeout = timeout

    async def read(self) -> bytes:
        try:
            return await self._content.readany()
        except TimeoutError:
            raise _silent(self._timeout) from None
        except _NETWORK_ERRORS:
            raise bad_upstream(CUT_OFF) from None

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
        connection = self._response.connection
        if connection is None:
            return  # Read to its end, and back in the pool.
        if finished:
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.close)
            return
        # Over TLS, a polite close waits for the provider, which goes on generating meanwhile.
        if connection.transport:
            connection.transport.abort()
        self._response.close()


class ReadyBody:
    """A reply that is already complete."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    async def read(self) -> bytes:
        data, self._data = self._data, b""
        return data

    read_all = read

    def close(self, finished: bool = False) -> None:
        self._data = b""


class Refusal(Exception):
    """A provider answered with an error status."""

    def __init__(self, status: int, body: bytes, retry_after: float | None) -> None:
        self.status = status
        self.body = body
        self.retry_after = retry_after


class Transport:
    """One pool of connections for all providers. Make it inside the event loop."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=2**16,
        )

    async def post(
        self, url: URL, headers: Mapping[str, str], data: bytes, timeout: aiohttp.ClientTimeout
    ) -> HttpBody:
        try:
            # A redirect would take the key to an address that the operator did not choose.
            sending = self._session.post(
                url, data=data, headers=headers, timeout=timeout, allow_redirects=False
            )
            if len(data) < 2**16:
                response = await sending
            else:  # The read timeout starts only once the provider has taken the whole body.
                async with asyncio.timeout(timeout.sock_read):
                    response = await sending
        except aiohttp.ConnectionTimeoutError:
            raise GatewayError(
                Fault.UNAVAILABLE, f"could not be reached within {timeout.connect:g} s"
            ) from None
        except aiohttp.ClientConnectorError as error:
            raise GatewayError(Fault.UNAVAILABLE, f"could not be reached: {_cause(error)}") from None
        except TimeoutError:
            raise _silent(timeout) from None
        except aiohttp.ClientResponseError:
            raise bad_upstream("sent a reply that is not HTTP") from None
        except _NETWORK_ERRORS:
            raise bad_upstream("closed the connection without answering") from None
        body = HttpBody(response, timeout)
        if response.status < 300:
            return body
        try:
            explanation = await body.read_all(_MAX_ERROR_BYTES)
        except GatewayError:
            explanation = b""
        raise Refusal(response.status, explanation, _retry_after(response.headers))

    async def close(self) -> None:
        await self._session.close()


def _silent(timeout: aiohttp.ClientTimeout) -> GatewayError:
    return GatewayError(Fault.TIMEOUT, f"timed out after sending nothing for {timeout.sock_read:g} s")


def _cause(error: aiohttp.ClientConnectorError) -> str:
    """Without the address, which is the operator's business."""
    if isinstance(error, aiohttp.ClientSSLError):
        return "its TLS certificate or handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    return os.strerror(error.errno).lower() if error.errno else "the connection failed"


def _retry_after(headers: Mapping[str, str]) -> float | None:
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
