"""What providers hold on our behalf. A copy is made once, however many calls want it at the same time."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from weakref import WeakValueDictionary

from msgspec import Struct
from sqlalchemy import Connection, delete, select

from dragoman.store.database import Database, insert_rows
from dragoman.store.rows import records
from dragoman.store.schema import copies

_REPLACE = (
    "ON CONFLICT (resource, holder) DO UPDATE SET (name, expires_at) = (excluded.name, excluded.expires_at)"
)
_MARGIN_SECONDS = 30  # A copy must outlast the call that uses it.


class Copy(Struct, frozen=True):
    resource: str
    holder: str  # The provider, with whatever else the copy is tied to.
    name: str | None  # None records a failure, so that it is not tried again at once.
    expires_at: float


class Copies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def obtain(
        self, resource: str, holder: str, make: Callable[[], Awaitable[tuple[str | None, float]]]
    ) -> Copy:
        async with self._locks.setdefault((resource, holder), asyncio.Lock()):
            for copy in await self.of(resource):
                if copy.holder == holder and copy.expires_at > time.time() + _MARGIN_SECONDS:
                    return copy
            copy = Copy(resource, holder, *await make())
            row = (resource, holder, copy.name, copy.expires_at)
            await self._database.write(partial(insert_rows, table=copies, rows=[row], ending=_REPLACE))
            return copy

    async def of(self, resource: str) -> list[Copy]:
        query = select(copies).where(copies.c.resource == resource)
        return await self._database.read(partial(records, kind=Copy, query=query))

    async def forget(self, copy: Copy) -> None:
        same = (
            copies.c.resource == copy.resource,
            copies.c.holder == copy.holder,
            copies.c.name == copy.name,
        )
        await self._database.write(lambda open: open.execute(delete(copies).where(*same)))


def sweep_copies(connection: Connection) -> None:
    connection.execute(delete(copies).where(copies.c.expires_at <= time.time()))
