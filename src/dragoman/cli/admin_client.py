"""How commands reach the admin API. If no gateway runs on the data folder, one is started for the moment."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec
from filelock import FileLock, Timeout

from dragoman.cli import places
from dragoman.cli.options import Common
from dragoman.cli.terminal import CommandError
from dragoman.core.errors import GatewayError
from dragoman.store import LOCK_FILE

T = TypeVar("T")


class AdminClient:
    def __init__(self, session: aiohttp.ClientSession, origin: str) -> None:
        self._session = session
        self._origin = origin.rstrip("/")

    async def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        given = {name: str(value) for name, value in query.items() if value is not None}
        try:
            async with self._session.request(
                method, f"{self._origin}/admin{path}", json=body, params=given, allow_redirects=False
            ) as response:
                reply = msgspec.json.decode(await response.read())
            if response.status == 401:
                raise CommandError(f"the gateway refused the admin key; set {places.ADMIN_KEY_VARIABLE}")
            if not response.ok:
                raise CommandError(reply["error"]["message"])
        except (aiohttp.ClientError, TimeoutError):
            raise CommandError(f"no gateway answers at {self._origin}") from None
        except (msgspec.DecodeError, KeyError, TypeError):
            raise CommandError(f"what answers at {self._origin} is not Dragoman's admin API") from None
        return reply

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


def with_admin(common: Common, work: Callable[[AdminClient], Awaitable[T]], needs_server: bool = False) -> T:
    async def main() -> T:
        async with (
            _gateway(common, needs_server) as (origin, key),
            aiohttp.ClientSession(headers={"Authorization": f"Bearer {key}"}) as session,
        ):
            return await work(AdminClient(session, origin))

    if common.json and common.csv:
        raise CommandError("choose one of --json and --csv")
    try:
        return asyncio.run(main())
    except GatewayError as error:
        raise CommandError(error.message) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"{error.filename}: {error.strerror}") from None


@contextlib.asynccontextmanager
async def _gateway(common: Common, needs_server: bool) -> AsyncIterator[tuple[str, str]]:
    folder = places.data_dir(common.data_dir)
    if common.url or _is_served(folder):
        key = places.existing_admin_key(folder)
        if key is None:
            raise CommandError(f"no admin key is saved in {folder}; set {places.ADMIN_KEY_VARIABLE}")
        yield common.url or places.address_file(folder).read_text(), key
        return
    if needs_server:
        raise CommandError(f"no gateway is running on {folder}; start one with `dragoman serve`")
    from dragoman.accounts.records import new_secret
    from dragoman.catalog.catalog import Catalog
    from dragoman.catalog.config import Config, LogConfig
    from dragoman.cli.serve import serving

    # The operator's own retention is not known here, so nothing is pruned.
    config, key = Config(log=LogConfig(days=36500, max_rows=2**53)), new_secret()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with serving(config, Catalog(config, {}), "127.0.0.1", 0, folder, key, wait=10) as origin:
        yield origin, key


def _is_served(folder: Path) -> bool:
    """An address that a killed gateway left behind may be someone else's by now, and must not get the key."""
    if not places.address_file(folder).exists():
        return False
    try:
        with FileLock(folder / LOCK_FILE, timeout=0):
            places.address_file(folder).unlink(missing_ok=True)
    except Timeout:
        return True
    return False
