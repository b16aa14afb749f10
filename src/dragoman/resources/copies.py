"""What providers hold on our behalf. A copy is made once, however many calls want it at the same time."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct
from sqlalchemy import Connection, delete, select

from dragoman.cluster.claims import Claims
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
    def __init__(self, database: Database, claims: Claims) -> None:
        self._database = database
        self._claims = claims

    async def obtain(
        self, resource: str, holder: str, make: Callable[[], Awaitable[tuple[str | None, float]]]
    ) -> Copy:
        if copy := await self._usable(resource, holder):
            return copy
        async with self._claims.exclusive(f"copy {resource} {holder}"):
            if copy := await self._usable(resource, holder):
                return copy
            copy = Copy(resource, holder, *await make())
            row = (resource, holder, copy.name, copy.expires_at)
            await self._database.write(partial(insert_rows, table=copies, rows=[row], ending=_REPLACE))
            return copy

    async def _usable(self, resource: str, holder: str) -> Copy | None:
        found, needed = await self.of(resource), time.time() + _MARGIN_SECONDS
        return next((copy for copy in found if copy.holder == holder and copy.expires_at > needed), None)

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
