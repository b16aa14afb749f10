"""How commands reach a gateway's APIs. If none runs on the data folder, one is started for the moment."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
import msgspec

from dragoman.cli import places
from dragoman.cli.options import Common
from dragoman.cli.output import check_format
from dragoman.cli.terminal import CommandError
from dragoman.cli.visits import Access, running_gateway
from dragoman.core.errors import GatewayError
from dragoman.providers.egress import proxy_for, trust_named_authorities

T = TypeVar("T")

_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_read=600)


class Refused(CommandError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class AdminClient:
    def __init__(self, session: aiohttp.ClientSession, access: Access) -> None:
        self._session = session
        self.access = access

    @contextlib.asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful reply from any of the gateway's APIs."""
        origin = self.access.origin
        try:
            async with self._session.request(
                method, origin + path, allow_redirects=False, proxy=proxy_for(origin), **options
            ) as reply:
                if reply.status == 401:
                    kind = "admin key" if self.access.is_admin else "key"
                    raise Refused(f"the gateway refused the {kind}; set {self.access.variable}", 401)
                if reply.status >= 300:
                    raise Refused(msgspec.json.decode(await reply.read())["error"]["message"], reply.status)
                yield reply
        except aiohttp.ClientSSLError:
            raise CommandError(
                f"TLS failed with {origin}; for a private authority, set SSL_CERT_FILE"
            ) from None
        except (aiohttp.ClientError, TimeoutError):
            raise CommandError(f"no gateway answers at {origin}") from None
        except (msgspec.DecodeError, KeyError, TypeError):
            raise CommandError(f"what answers at {origin} is not Dragoman's admin API") from None

    async def fetch(self, method: str, path: str, **options: Any) -> Any:
        async with self.open(method, path, **options) as reply:
            return msgspec.json.decode(await reply.read())

    async def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        given = {name: str(value) for name, value in query.items() if value is not None}
        return await self.fetch(method, f"/admin{path}", json=body, params=given)

    async def listed(self, path: str, most: int | None = None, **query: Any) -> tuple[list[Any], Any]:
        """The items of as many pages as it takes, and the first page."""
        items: list[Any] = []
        first = cursor = None
        while True:
            size = 1000 if most is None else min(most - len(items), 1000)
            page = await self.call("GET", path, limit=size, cursor=cursor, **query)
            items += page["data"]
            first, cursor = first or page, page["next_cursor"]
            if cursor is None or len(items) == most:
                return items, first


@contextlib.asynccontextmanager
async def connected(access: Access) -> AsyncIterator[AdminClient]:
    trust_named_authorities()
    headers = {"Authorization": f"Bearer {access.key}"}
    async with aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT) as session:
        yield AdminClient(session, access)


def with_admin(common: Common, work: Callable[[AdminClient], Awaitable[T]], needs_server: bool = False) -> T:
    async def main() -> T:
        async with _gateway(common, needs_server) as access, connected(access) as client:
            return await work(client)

    check_format(common)
    try:
        return asyncio.run(main())
    except GatewayError as error:
        raise CommandError(error.message) from None


@contextlib.asynccontextmanager
async def _gateway(common: Common, needs_server: bool) -> AsyncIterator[Access]:
    if access := running_gateway(common):
        yield access
        return
    folder = places.data_dir(common.data_dir)
    if needs_server:
        raise CommandError(f"no gateway is running on {folder}; start one with `dragoman serve`")
    from dragoman.accounts.records import new_secret
    from dragoman.catalog.catalog import Catalog
    from dragoman.catalog.config import Config
    from dragoman.cli.services import serving

    config, key = Config(), new_secret()
    async with serving(config, Catalog(config, {}), folder, key, wait=10) as (origin, _):
        yield Access(origin, key)
