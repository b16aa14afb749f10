"""A provider that is reached over HTTP, in its dialect and with its key."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from dragoman.catalog.catalog import Target
from dragoman.catalog.providers import Provider
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedRequest
from dragoman.dialects.common.reader import as_provider_fault
from dragoman.dialects.common.sides import Outgoing, ProviderSide
from dragoman.providers.bodies import Body
from dragoman.providers.egress import proxy_for
from dragoman.providers.transport import Address, Refusal, Transport, retry_after

_COMMON_HEADERS = {
    "Content-Type": "application/json",
    "User-Agent": "dragoman",
    "Accept-Encoding": "identity",
}
# The trace context of the attempt that is running, where traces are on.
TRACE_HEADERS: ContextVar[Mapping[str, str] | None] = ContextVar("trace_headers", default=None)


class Remote:
    def __init__(self, provider: Provider, side: ProviderSide, transport: Transport) -> None:
        self.side = side
        self.provider = provider
        self._transport = transport
        self._address = lru_cache(maxsize=1024)(self._make_address)

    def headers(self, api_key: str | None) -> CIMultiDict[str]:
        headers = CIMultiDict(_COMMON_HEADERS | (self.side.auth_headers(api_key) if api_key else {}))
        headers.update(self.provider.config.headers)
        return headers

    def _make_address(
        self, base_url: str, api_key: str | None, path: str, extra: tuple[tuple[str, str], ...]
    ) -> Address:
        url = URL(str(URL(base_url)).rstrip("/") + path, encoded=True)
        config = self.provider.config
        headers = self.headers(api_key)
        headers.update(extra)
        return Address(url, headers, config.connect_timeout, config.timeout)

    def send(self, target: Target, outgoing: Outgoing) -> Awaitable[Body]:
        return self.post(self.provider.base_url, self.provider.api_key, outgoing)

    def post(self, base_url: str, api_key: str | None, outgoing: Outgoing) -> Awaitable[Body]:
        return self.post_to(
            self._address(base_url, api_key, outgoing.path, outgoing.headers), outgoing.encoded()
        )

    async def post_to(self, address: Address, data: bytes) -> Body:
        if context := TRACE_HEADERS.get():
            address = address.adding(context)
        try:
            return await self._transport.post(address, data)
        except Refusal as refusal:
            error = self.side.read_error(refusal.status, refusal.body)
            if error.retry_after is None:
                error.retry_after = refusal.retry_after
            raise error from None

    def owns(self, place: str) -> bool:
        """Whether a path or URL is at the provider's own origin."""
        try:
            return (
                place[:1] == "/" or URL(place, encoded=True).origin() == URL(self.provider.base_url).origin()
            )
        except ValueError:
            return False

    @contextlib.asynccontextmanager
    async def open(
        self, method: str, place: str, headers: Mapping[str, str] = {}, data: Any = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """For the rarer calls, which may take any method and stream either body.

        `place` is a path under the base URL, or a URL that the provider gave. No other origin gets the key.
        """
        provider, config = self.provider, self.provider.config
        url = URL(provider.base_url + place if place[:1] == "/" else place, encoded=True)
        sent: CIMultiDict[str] = CIMultiDict()
        if self.owns(place):
            sent = self.headers(provider.api_key)
            sent.update(TRACE_HEADERS.get() or {})
        sent.update(headers)
        timeout = aiohttp.ClientTimeout(connect=config.connect_timeout, sock_read=config.timeout)
        try:
            async with aiohttp.request(
                method,
                url,
                headers=sent,
                data=data,
                timeout=timeout,
                allow_redirects=False,
                proxy=proxy_for(url),
            ) as reply:
                if reply.status >= 400:
                    error = self.side.read_error(reply.status, await reply.read())
                    error.retry_after = error.retry_after or retry_after(reply.headers)
                    raise error
                yield reply
        except TimeoutError:
            raise GatewayError(Fault.TIMEOUT, "timed out") from None
        except aiohttp.ClientError:
            raise GatewayError(Fault.UNAVAILABLE, "could not be reached, or ended its reply early") from None

    async def embed(self, target: Target, request: EmbedRequest, outgoing: Outgoing) -> Embeddings:
        data = await (await self.send(target, outgoing)).read_all()
        try:
            return self.side.read_embeddings(data)
        except GatewayError as error:
            raise as_provider_fault(error) from None

    async def close(self) -> None:
        """The transport is shared, so there is nothing of its own to close."""
