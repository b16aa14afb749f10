"""Fetching media that a client named by URL, from public addresses only."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any

import aiohttp
from yarl import URL

from dragoman.catalog.config import MediaConfig
from dragoman.core.errors import Fault, GatewayError, bad_upstream, invalid
from dragoman.providers.egress import proxy_for

_MAX_REDIRECTS = 5
_AT_ONCE = 8
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Older Pythons call the first global. The second is Azure's metadata service, at a public-looking address.
_ALSO_PRIVATE = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))
_TO_PROXY = ContextVar("to_proxy", default=False)


class _PrivateAddress(OSError):
    pass


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return (
            address.is_global
            and not address.is_multicast
            and not any(address in net for net in _ALSO_PRIVATE)
        )
    inner = (
        IPv4Address(int(address) & 0xFFFFFFFF)
        if address in _NAT64
        else address.ipv4_mapped or address.sixtofour
    )
    return is_public(inner) if inner else address.is_global and address in _GLOBAL_UNICAST


class Fetcher:
    def __init__(self, config: MediaConfig) -> None:
        self.enabled = config.fetch
        self._config = config
        self._allowed = [ip_network(network, strict=False) for network in config.allow_networks]

    def _socket(self, found: Any) -> socket.socket:
        """Every connection passes here with its final address, so no redirect or DNS answer gets round it."""
        family, kind, protocol, _, (host, *_) = found
        if not _TO_PROXY.get():
            self._check(host)
        return socket.socket(family, kind, protocol)

    def _check(self, host: str) -> None:
        try:
            address = ip_address(host)
        except ValueError:
            raise _PrivateAddress from None
        if not (is_public(address) or any(address in network for network in self._allowed)):
            raise _PrivateAddress

    async def _by_proxy(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """A proxy is given the address that was checked. It might resolve the name to another."""
        url = request.url
        if not (proxy := proxy_for(url)):
            return await send(request)
        try:
            found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
            host = str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])
            self._check(host)
        except OSError as error:
            raise aiohttp.ClientConnectorError(request.connection_key, error) from None
        request.url, request.server_hostname = url.with_host(host), url.raw_host
        request.update_proxy(proxy, None, None)
        token = _TO_PROXY.set(True)
        try:
            return await send(request)
        finally:
            _TO_PROXY.reset(token)

    def _session(self, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=_AT_ONCE, socket_factory=self._socket),
            timeout=timeout,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "dragoman"},
            middlewares=[self._by_proxy],
        )

    async def stream(self, url: str) -> AsyncIterator[bytes]:
        """A result that a provider left on another host."""
        timeout = aiohttp.ClientTimeout(connect=self._config.timeout, sock_read=self._config.timeout)
        try:
            async with (
                self._session(timeout) as session,
                session.get(URL(url, encoded=True), max_redirects=_MAX_REDIRECTS + 1) as response,
            ):
                if response.status != 200:
                    raise bad_upstream(f"left its result on a server that answered {response.status}")
                async for piece in response.content.iter_any():
                    yield piece
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            if isinstance(getattr(error, "os_error", None), _PrivateAddress):
                problem = "left its result at a private address, which media.allow_networks does not list"
                raise GatewayError(Fault.BAD_UPSTREAM, problem, code="private_address") from None
            raise bad_upstream("left its result at an address that cannot be read") from None

    async def fetch_all(self, wanted: Sequence[tuple[str, str]]) -> dict[str, tuple[str, bytes]]:
        """From URLs, each with its place in the request, to their stated media types and bytes."""
        paths = dict(reversed(wanted))
        room = [self._config.max_mb << 20]
        timeout = aiohttp.ClientTimeout(total=self._config.timeout, ceil_threshold=float("inf"))
        async with self._session(timeout) as session:
            tasks = [
                asyncio.create_task(self._fetch(session, url, path, room)) for url, path in paths.items()
            ]
            try:
                return dict(zip(paths, await asyncio.gather(*tasks), strict=True))
            finally:
                for task in tasks:
                    task.cancel()

    async def _fetch(
        self, session: aiohttp.ClientSession, url: str, path: str, room: list[int]
    ) -> tuple[str, bytes]:
        """`room` holds the bytes that the request's URLs may still take between them."""
        too_large = f"the request's URLs hold more than {self._config.max_mb} MiB"
        try:
            async with session.get(url, max_redirects=_MAX_REDIRECTS + 1) as response:
                if response.status != 200:
                    raise _failure(path, f"it answered {response.status}")
                if (response.content_length or 0) > room[0]:
                    raise _failure(path, too_large)
                data = bytearray()
                async for piece in response.content.iter_any():
                    data += piece
                    room[0] -= len(piece)
                    if room[0] < 0:
                        raise _failure(path, too_large)
                return response.headers.get("Content-Type", ""), bytes(data)
        except TimeoutError:
            cause = f"it took more than {self._config.timeout:g} s"
        except aiohttp.TooManyRedirects:
            cause = f"it redirects more than {_MAX_REDIRECTS} times"
        except aiohttp.ClientConnectorError as error:
            private = isinstance(error.os_error, _PrivateAddress)
            cause = "it leads to a private address" if private else "its server cannot be reached"
        except (aiohttp.ClientError, ValueError):  # Their messages show the URL, which may be signed.
            cause = "it is not a working http or https address"
        raise _failure(path, cause)


def _failure(path: str, cause: str) -> Exception:
    return invalid(path, f"the model cannot fetch this URL, and neither can the gateway: {cause}")
