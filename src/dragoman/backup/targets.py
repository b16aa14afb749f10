"""Filling an empty folder or cluster from a snapshot. The database appears last, and all at once."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from sqlalchemy import inspect

from dragoman.backup import BackupError, snapshots, tables
from dragoman.backup.snapshots import Segment
from dragoman.store import ADMIN_KEY_FILE
from dragoman.store.blobs import Blobs
from dragoman.store.database import StoreError, engine_for, lock
from dragoman.store.disk import sync
from dragoman.store.migrations import upgrade
from dragoman.store.schema import metadata
from dragoman.store.site import DATABASE_FILE, Site

Content = AsyncIterator[tuple[Segment, bytes]]

_DATA = (f"{DATABASE_FILE}*", ADMIN_KEY_FILE, "blobs", "journal", "turns", snapshots.TAPE_FOLDER, "workers")


def check_folder_is_empty(folder: Path) -> None:
    if found := next((path for pattern in _DATA for path in folder.glob(pattern)), None):
        raise BackupError(f"{folder} is not empty: it holds {found.name}. Give another --data-dir")


@contextlib.asynccontextmanager
async def _stored(site: Site, snapshot: Path, content: Content, in_place: bool) -> AsyncIterator[None]:
    """If the block fails, the content is taken out again."""
    await (blobs := Blobs(site)).check()
    if not in_place and next(iter(blobs.store.list(chunk_size=1)), None):
        raise BackupError("The bucket is not empty; empty it, or give the storage URL another prefix")
    try:
        async for segment, data in content:
            await blobs.put(segment.blob, segment.number, data)
        yield
    except BaseException:
        with contextlib.suppress(StoreError), snapshots.opened(snapshot) as connection:
            for segment in () if in_place else snapshots.segments(connection):
                if not segment.number:
                    await blobs.delete(segment.blob)
        raise


async def fill_folder(site: Site, snapshot: Path, content: Content) -> None:
    """The snapshot's own folder is inside the site's. What it holds is renamed into place."""
    staging = snapshot.parent
    async with _stored(Site(staging, None, site.storage_url), snapshot, content, in_place=False):
        for path in staging.rglob("*"):
            sync(path)
        for path in (*(each for each in staging.iterdir() if each != snapshot), snapshot):
            path.rename(site.folder / path.name)
    sync(site.folder)


async def fill_cluster(site: Site, snapshot: Path, content: Content, in_place: bool = False) -> None:
    """With `in_place`, the content may be in the bucket already."""
    with snapshots.disposing(engine_for(site)) as engine, engine.connect() as target:
        tables.allow_pauses(target)
        lock(target, "schema")  # A node that starts meanwhile waits, and does not begin an empty gateway.
        if {"alembic_version", *metadata.tables} & set(inspect(target).get_table_names()):
            raise BackupError("The database is not empty, or nodes are using it; create a new one")
        async with _stored(site, snapshot, content, in_place):
            upgrade(target)
            with snapshots.opened(snapshot) as source:
                tables.copy_to_postgres(source, target)
            target.exec_driver_sql(f"ANALYZE {','.join(metadata.tables)}")
        target.commit()  # If its answer is lost it may still have happened, so the content stays.
