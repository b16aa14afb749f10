"""Filling an empty folder or cluster from a snapshot. The database appears last, and all at once."""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from sqlalchemy import Connection, inspect, select

from dragoman.backup import BackupError, snapshots, tables
from dragoman.backup.snapshots import Segment
from dragoman.cluster.membership import ID_FILE
from dragoman.store.blobs import Blobs
from dragoman.store.database import StoreError, engine_for, lock
from dragoman.store.disk import sync
from dragoman.store.migrations import upgrade
from dragoman.store.schema import members, metadata
from dragoman.store.site import (
    BLOBS_FOLDER,
    DATABASE_FILE,
    LEDGER_JOURNAL,
    TAPE_FOLDER,
    TURNS_JOURNAL,
    WORKERS_FOLDER,
    Site,
)

Content = AsyncIterator[tuple[Segment, bytes]]

_DATA = (f"{DATABASE_FILE}*", BLOBS_FOLDER, LEDGER_JOURNAL, TURNS_JOURNAL, TAPE_FOLDER, WORKERS_FOLDER)


def _data_in(folder: Path) -> list[Path]:
    return [path for pattern in _DATA for path in folder.glob(pattern)]


def _has_content(path: Path) -> bool:
    if path.is_dir():
        return any(map(_has_content, path.iterdir()))
    if path.name == DATABASE_FILE:
        with snapshots.opened(path) as connection:
            return tables.hold_data(connection)
    return not path.match(f"{DATABASE_FILE}-*") and path.name != ID_FILE and path.stat().st_size > 0


def check_folder_is_empty(folder: Path) -> None:
    """A gateway that has started but stored nothing leaves it as good as empty."""
    if found := next(filter(_has_content, _data_in(folder)), None):
        raise BackupError(
            f"{folder} is not empty: it holds data in {found.name}. Move it aside, or give another --data-dir"
        )


def _check_database_is_empty(target: Connection) -> None:
    ours = {"alembic_version", *metadata.tables}
    if not (found := ours.intersection(inspect(target).get_table_names())):
        return
    if found != ours or tables.hold_data(target):
        raise BackupError("The database is not empty; create a new one")
    if target.scalar(select(members.c.id).where(~members.c.settled).limit(1)):
        raise BackupError("Nodes are using the database, or were killed; stop them, or create a new one")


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
        for path in _data_in(site.folder):  # They have been found to hold nothing.
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
        for path in (*(each for each in staging.iterdir() if each != snapshot), snapshot):
            path.replace(site.folder / path.name)
    sync(site.folder)


async def fill_cluster(site: Site, snapshot: Path, content: Content, in_place: bool = False) -> None:
    """With `in_place`, the content may be in the bucket already."""
    with snapshots.disposing(engine_for(site)) as engine, engine.connect() as target:
        tables.allow_pauses(target)
        lock(target, "schema")  # A node that starts meanwhile waits, and does not begin an empty gateway.
        _check_database_is_empty(target)
        async with _stored(site, snapshot, content, in_place):
            upgrade(target)
            with snapshots.opened(snapshot) as source:
                tables.copy_to_postgres(source, target)
            target.exec_driver_sql(f"ANALYZE {','.join(metadata.tables)}")
        target.commit()  # If its answer is lost it may still have happened, so the content stays.
