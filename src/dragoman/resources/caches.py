"""Cached content: a prompt's opening, kept as the client sent it, with a hold on the files that it names."""

import time
from functools import partial

from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select, update

from dragoman.accounts.tab import Tab
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.files import Cache, File
from dragoman.resources.files import Files, expire
from dragoman.resources.uploads import Uploads, once
from dragoman.store.rows import NOW, is_row_id, newest_first, records
from dragoman.store.schema import caches, files

_OWNED = (caches.c.project == bindparam("owner")) & (caches.c.expires_at > NOW)
_THIS = _OWNED & (caches.c.id == bindparam("wanted"))
_SELECT, _INSERT, _UPDATE = select(caches).where(_THIS), insert(caches), update(caches).where(_THIS)


def missing_cache() -> GatewayError:
    return GatewayError(Fault.FORBIDDEN, "CachedContent not found (or permission denied)", final=True)


def held_name(cache_id: str, file_name: str = "") -> str:
    """Clients' names cannot hold a dot. The cache's own content has the empty name."""
    return f"{cache_id}.{file_name}"


def _held_by(cache: Cache) -> ColumnElement[bool]:
    return (files.c.project == cache.project) & files.c.name.startswith(held_name(cache.id))


class Caches:
    def __init__(self, files: Files, uploads: Uploads) -> None:
        self._files = files
        self._uploads = uploads
        self._database = files.database

    async def add(self, tab: Tab, cache: Cache, content: bytes, named: list[File]) -> None:
        held = [
            self._files.hold(file, held_name(cache.id, file.name or ""), cache.expires_at) for file in named
        ]
        draft = self._files.draft(
            tab, held_name(cache.id), purpose="held", expires_at=cache.expires_at, declared_size=len(content)
        )
        await self._uploads.create(draft, once(content))
        if held:
            await self._files.add(*held)
        await self._database.write(lambda open: open.execute(_INSERT, asdict(cache)))

    async def get(self, project: str, cache_id: str) -> Cache:
        find = partial(records, kind=Cache, query=_SELECT, owner=project, wanted=cache_id)
        if is_row_id(cache_id) and (found := await self._database.read(find)):
            return found[0]
        raise missing_cache()

    async def content(self, cache: Cache) -> bytes:
        if file := await self._files.find(cache.project, held_name(cache.id), held=True):
            return await self._files.read_all(file)
        raise missing_cache()

    async def page(self, project: str, size: int, token: str | None) -> tuple[list[Cache], str | None]:
        return await self._database.read(
            lambda open: newest_first(open, Cache, caches, _OWNED, size, token, owner=project)
        )

    async def set_expiry(self, cache: Cache, expires_at: float) -> Cache:
        """A moment in the past deletes it."""
        changes = {"expires_at": expires_at, "updated_at": time.time()}

        def change(connection: Connection) -> None:
            if not connection.execute(
                _UPDATE, {"owner": cache.project, "wanted": cache.id, **changes}
            ).rowcount:
                raise missing_cache()
            expire(_held_by(cache), expires_at, connection)

        await self._database.write(change)
        return replace(cache, **changes)


def sweep_caches(connection: Connection) -> None:
    connection.execute(delete(caches).where(caches.c.expires_at <= time.time()))
