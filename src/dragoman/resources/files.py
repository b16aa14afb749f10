"""Files. Each belongs to a project, and every look-up names the project."""

import asyncio
import base64
import contextlib
import re
import secrets
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace
from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    delete,
    func,
    insert,
    or_,
    select,
    update,
)

from dragoman.accounts.tab import Tab
from dragoman.catalog.config import FilesConfig
from dragoman.core.errors import Fault, GatewayError, Quota, invalid
from dragoman.core.files import FILE_ID, File, Purpose
from dragoman.store.blobs import Blobs
from dragoman.store.database import Database, StoreError, lock
from dragoman.store.rows import NOW, new_row_id, newest_first, records
from dragoman.store.schema import files

MAX_FILES = 100_000  # In one project.

_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?")
# Google's guide to batches uploads with the type `jsonl`.
_MEDIA_TYPE = re.compile(r"([\w.+-]+(/[\w.+-]+)?( ?;[ -~]{0,200})?)?", re.ASCII)
_SWEPT_AT_ONCE = 100

_ALIVE = or_(files.c.expires_at.is_(None), files.c.expires_at > NOW)
_OWNED = files.c.project == bindparam("owner")
_NAMED, _NUMBERED = files.c.name == bindparam("wanted"), files.c.id == bindparam("wanted")
_WITH_NAME, _WITH_ID = (select(files).where(_OWNED, which, _ALIVE) for which in (_NAMED, _NUMBERED))
_LISTED = and_(
    _OWNED, files.c.purpose.in_(bindparam("purposes", expanding=True)), files.c.state != "uploading", _ALIVE
)
_NAME_IS_LIVE = select(_ALIVE).where(_OWNED, _NAMED)
_INSERT, _UPDATE = insert(files), update(files).where(_NUMBERED, _ALIVE)
_SIZE = func.coalesce(files.c.declared_size, files.c.size)
_COUNTED = and_(_OWNED, files.c.source != "generated", _ALIVE)
_BLOBS = select(func.max(_SIZE).label("size")).where(_COUNTED).group_by(files.c.blob).subquery()
# The first counts a blob once for each hold on it, so it can only be too high. It needs no sorting.
_USAGE = (
    select(func.count(), func.sum(_SIZE)).where(_COUNTED),
    select(func.count(), func.sum(_BLOBS.c.size)),
)


def no_such_file(name: str) -> GatewayError:
    return GatewayError(Fault.NOT_FOUND, f"No such file: {name[:80]}", code="file_not_found", final=True)


def missing(name: str) -> GatewayError:
    """Each API's own answer, which does not tell another project's file from none."""
    if FILE_ID.fullmatch(name):
        return no_such_file(name)
    problem = f"You do not have permission to access the File {name[:80]} or it may not exist."
    return GatewayError(Fault.FORBIDDEN, problem, code="file_not_found", final=True)


def refuse_if_zero_retention(tab: Tab) -> None:
    if tab.zero_retention:
        problem = "This project retains nothing, so it cannot have files, caches, batches or video"
        raise GatewayError(Fault.FORBIDDEN, problem, code="zero_retention", final=True)


class Files:
    def __init__(self, database: Database, blobs: Blobs, config: FilesConfig) -> None:
        self.database = database
        self.blobs = blobs
        self.config = config
        self._sweeping = asyncio.Lock()

    def draft(self, tab: Tab, name: str | None = None, **fields: Any) -> File:
        """A file that is not stored yet. `fields` are File's."""
        refuse_if_zero_retention(tab)
        row_id, now = new_row_id(), time.time()
        fields.setdefault("expires_at", now + self.config.hours * 3600)
        name = name or base64.b32encode(secrets.token_bytes(10)).decode().lower()
        fields |= {"project": tab.project, "key": tab.key.id}
        file = File(id=row_id, blob=row_id, name=name, created_at=now, updated_at=now, **fields)
        if file.purpose != "held" and not _NAME.fullmatch(name):
            raise invalid("file.name", "expected up to 40 of a-z, 0-9 and dashes, with no dash at either end")
        if FILE_ID.fullmatch(name):
            raise invalid("file.name", "this form is kept for files' ids")
        if len(file.display_name) > 512 or "\0" in file.display_name:
            raise invalid("file.displayName", "expected at most 512 characters of text")
        if not _MEDIA_TYPE.fullmatch(file.media_type):
            raise invalid("file.mimeType", "expected a media type such as application/pdf")
        return file

    async def add(self, *drafts: File) -> None:
        """Stores the records, all or none. Each one's declared size is set aside from the quota."""

        def change(connection: Connection) -> None:
            lock(connection, f"files {drafts[0].project}")
            for file in drafts:
                named = {"owner": file.project, "wanted": file.name}
                if taken := connection.scalar(_NAME_IS_LIVE, named):
                    raise GatewayError(Fault.CONFLICT, f"The file files/{file.name} already exists")
                if taken is not None:
                    connection.execute(update(files).where(_OWNED, _NAMED).values(name=None), named)
                connection.execute(_INSERT, asdict(file))
            self._check_quota(connection, drafts[0].project)

        await self.database.write(change)

    async def save(self, file: File, **changes: Any) -> File:
        """Raises if the file has been deleted meanwhile."""
        changes["updated_at"] = time.time()
        saved = replace(file, **changes)

        def change(connection: Connection) -> None:
            lock(connection, f"files {file.project}")
            if not connection.execute(_UPDATE, {"wanted": file.id, **changes}).rowcount:
                raise missing(file.name or "")
            # What the gateway generated is already paid for, so it is kept even over the quota.
            if saved.size > max(file.size, file.declared_size or 0) and file.source == "uploaded":
                self._check_quota(connection, file.project)

        await self.database.write(change)
        return saved

    def _check_quota(self, connection: Connection, project: str) -> None:
        quota = self.config.project_quota_mb << 20
        for query in _USAGE:
            count, used = connection.execute(query, {"owner": project}).one()
            if (used or 0) <= quota and count <= MAX_FILES:
                return
        problem = f"The project's files may take {quota >> 20} MiB, in {MAX_FILES} files; delete some first"
        limit = Quota("file_storage_bytes", "FileStorageBytesPerProject", quota)
        raise GatewayError(
            Fault.RATE_LIMITED, problem, code="storage_quota_exceeded", quotas=[limit], final=True
        )

    async def find(self, project: str, name: str, held: bool = False) -> File | None:
        """An upload that has not been finalised is not a file yet."""
        if not name.isprintable():
            return None
        query, wanted = (_WITH_ID, by_id[1]) if (by_id := FILE_ID.fullmatch(name)) else (_WITH_NAME, name)
        found = await self.database.read(
            partial(records, kind=File, query=query, owner=project, wanted=wanted)
        )
        return next((it for it in found if held or (it.state != "uploading" and it.purpose != "held")), None)

    async def get(self, project: str, name: str, held: bool = False) -> File:
        if file := await self.find(project, name, held):
            return file
        raise missing(name)

    async def matching(self, *conditions: ColumnElement[bool]) -> list[File]:
        return await self.database.read(
            partial(records, kind=File, query=select(files).where(_ALIVE, *conditions))
        )

    async def page(
        self,
        project: str,
        purposes: tuple[Purpose, ...],
        size: int,
        token: str | None,
        *conditions: ColumnElement[bool],
        reverse: bool = False,
    ) -> tuple[list[File], str | None]:
        where = and_(_LISTED, *conditions) if conditions else _LISTED
        return await self.database.read(
            lambda open: newest_first(
                open, File, files, where, size, token, reverse, owner=project, purposes=purposes
            )
        )

    def hold(self, file: File, name: str, expires_at: float) -> File:
        """A draft that keeps a file's content under another name, even if the file is deleted."""
        return replace(
            file, id=new_row_id(), name=name, purpose="held", expires_at=expires_at, upload_digest=None
        )

    def read(self, file: File, start: int = 0) -> AsyncIterator[bytes]:
        return self.blobs.read(file.blob, file.segments, start)

    async def read_all(self, file: File) -> bytes:
        return b"".join([piece async for piece in self.read(file)])

    async def delete(self, file: File) -> None:
        await self.database.write(partial(expire, files.c.id == file.id, 0))
        with contextlib.suppress(StoreError):  # The next sweep frees the space.
            await self.sweep()

    async def sweep(self) -> None:
        """Content goes before its last record, so that a crash leaves none behind."""
        query = (
            select(files.c.id, files.c.blob).where(files.c.expires_at <= time.time()).limit(_SWEPT_AT_ONCE)
        )
        async with self._sweeping:
            while expired := await self.database.read(lambda open: open.execute(query).all()):
                blobs = {row.blob for row in expired}
                for blob in blobs - {file.blob for file in await self.matching(files.c.blob.in_(blobs))}:
                    await self.blobs.delete(blob)
                await self.database.write(partial(_forget, [row.id for row in expired]))


def expire(which: ColumnElement[bool], moment: float, connection: Connection) -> None:
    connection.execute(update(files).where(which, _ALIVE).values(expires_at=moment))


def _forget(ids: list[str], connection: Connection) -> None:
    connection.execute(delete(files).where(files.c.id.in_(ids)))
