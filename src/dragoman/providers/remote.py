"""A provider that is reached over HTTP, in its dialect and with its key."""

from functools import lru_cache

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from dragoman.catalog.catalog import Target
from dragoman.catalog.providers import Provider
from dragoman.core.errors import GatewayError
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedRequest
from dragoman.dialects.common.reader import as_provider_fault
from dragoman.dialects.common.sides import Outgoing, ProviderSide
from dragoman.dialects.common.wire import encode
from dragoman.providers.transport import Body, Refusal, Transport

_COMMON_HEADERS = {
    "Content-Type": "application/json",
    "User-Agent": "dragoman",
    "Accept-Encoding": "identity",
}


@lru_cache(maxsize=1024)
def _url(base_url: str, path: str) -> URL:
    return URL(str(URL(base_url)).rstrip("/") + path, encoded=True)


class Remote:
    def __init__(self, provider: Provider, side: ProviderSide, transport: Transport) -> None:
        self.side = side
        self._base_url = provider.base_url
        self._transport = transport
        self._headers = self.headers(provider.api_key)
        self._headers.update(provider.config.headers)
        config = provider.config
        self._timeout = aiohttp.ClientTimeout(connect=config.connect_timeout, sock_read=config.timeout)

    def headers(self, api_key: str | None) -> CIMultiDict[str]:
        return CIMultiDict(_COMMON_HEADERS | (self.side.auth_headers(api_key) if api_key else {}))

    async def send(self, target: Target, outgoing: Outgoing) -> Body:
        return await self.post(self._base_url, self._headers, outgoing)

    async def post(self, base_url: str, headers: CIMultiDict[str], outgoing: Outgoing) -> Body:
        url = _url(base_url, outgoing.path)
        try:
            return await self._transport.post(url, headers, encode(outgoing.document), self._timeout)
        except Refusal as refusal:
            error = self.side.read_error(refusal.status, refusal.body)
            if error.retry_after is None:
                error.retry_after = refusal.retry_after
            raise error from None

    async def embed(self, target: Target, request: EmbedRequest, outgoing: Outgoing) -> Embeddings:
        data = await (await self.send(target, outgoing)).read_all()
        try:
            return self.side.read_embeddings(data)
        except GatewayError as error:
            raise as_provider_fault(error) from None

    async def close(self) -> None:
        """The transport is shared, so there is nothing of its own to close."""
