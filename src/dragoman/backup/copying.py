"""A backup, a restore and a move, from start to end."""

import contextlib
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection

from dragoman.accounts.records import digest
from dragoman.backup import BackupError, archive, snapshots, targets
from dragoman.backup.journals import ask_nodes_to_fold
from dragoman.catalog.config import LogConfig
from dragoman.store import settings
from dragoman.store.blobs import Blobs
from dragoman.store.database import revision_of
from dragoman.store.disk import sync
from dragoman.store.migrations import upgrade
from dragoman.store.site import BLOBS_FOLDER, NODE_FOLDER, Site

_MOST_SNAPSHOTS = 5


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """On the disk that the data is meant for, as the system's may be small, or in memory."""
    with tempfile.TemporaryDirectory(prefix=".dragoman-", dir=folder) as scratch:
        yield Path(scratch)


def _lost(count: int) -> list[str]:
    return [f"Pieces of files that the file store lacks were left out: {count}"] if count else []


async def back_up(
    site: Site, path: Path, log: LogConfig, admin_key: str | None, saved: str | None
) -> list[str]:
    """Returns what it lacks. `admin_key` is the one in use here, and `saved` the one in the folder."""
    with snapshots.source_of(site) as source, scratch_in(path.parent) as scratch:
        silent = ask_nodes_to_fold(source) if site.database_url else 0
        with (
            archive.writing(scratch / "backup") as writer,
            contextlib.closing(sqlite3.connect(scratch / "seen")) as seen,
        ):
            seen.execute("CREATE TABLE seen (blob, number, size, found, PRIMARY KEY (blob, number, size))")
            # A file can be deleted before its turn comes. A later snapshot no longer needs it.
            for left in reversed(range(_MOST_SNAPSHOTS)):
                with scratch_in(scratch) as attempt:
                    snapshot = await snapshots.take(site, source, attempt, log)
                    with snapshots.opened(snapshot) as connection:
                        if admin_key and not site.database_url:
                            settings.set_admin_digest(connection, digest(admin_key))
                        in_use = saved and digest(saved) == settings.admin_digest(connection)
                        vanished, lost = await _add_segments(connection, Blobs(site), writer, seen)
                    if not (vanished and left):
                        writer.finish(snapshot, saved if in_use else None)
                        break
        (scratch / "backup").replace(path)
    sync(path.parent)
    unheard = f"Workers that did not answer may have calls in their journals that the backup lacks: {silent}"
    return [unheard] * bool(silent) + _lost(vanished + lost)


async def _add_segments(
    snapshot: Connection, blobs: Blobs, writer: archive.Writer, seen: sqlite3.Connection
) -> tuple[int, int]:
    """Returns how many are missing for the first time, and how many were missing before."""
    vanished = lost = 0
    for segment in snapshots.segments(snapshot):
        query = "SELECT found FROM seen WHERE (blob, number, size) = (?, ?, ?)"
        if earlier := seen.execute(query, segment).fetchone():
            lost += not earlier[0]
            continue
        if (data := await segment.read(blobs)) is None:
            vanished += 1
        else:
            writer.add_segment(segment, data)
        seen.execute("INSERT INTO seen VALUES (?, ?, ?, ?)", (*segment, data is not None))
    return vanished, lost


def unpack(path: Path, snapshot: Path) -> str | None:
    """Checks the backup, and brings its snapshot up to this release. Returns its admin key, if any."""
    key = archive.unpack_snapshot(path, snapshot)
    with snapshots.opened(snapshot) as connection:
        if revision_of(connection) is None:
            raise BackupError(f"{path} is damaged: its database is not a gateway's")
        upgrade(connection)
    return key


async def restore(site: Site, path: Path, snapshot: Path) -> None:
    async def content() -> targets.Content:
        with snapshots.opened(snapshot) as connection:
            blob, needed = "", set[snapshots.Segment]()
            for segment, data in archive.read_segments(path):
                if segment.blob != blob:
                    blob, needed = segment.blob, set(snapshots.segments(connection, segment.blob))
                if segment in needed:
                    yield segment, data

    await (targets.fill_cluster if site.database_url else targets.fill_folder)(site, snapshot, content())


async def move(site: Site, log: LogConfig, admin_key: str | None) -> list[str]:
    """From the site's folder, which the caller has locked, to its database and bucket."""
    origin, lost = Site(site.folder), 0
    in_place = not (site.folder / BLOBS_FOLDER).is_dir()  # A gateway on SQLite may use a bucket too.

    async def content() -> targets.Content:
        nonlocal lost
        blobs = Blobs(site if in_place else origin)
        with snapshots.opened(snapshot) as connection:
            for segment in snapshots.segments(connection):
                if (data := await segment.read(blobs)) is None:
                    lost += 1
                elif not in_place:
                    yield segment, data

    with snapshots.source_of(origin) as source, scratch_in(site.folder) as scratch:
        snapshot = await snapshots.take(origin, source, scratch, log)
        if admin_key:
            with snapshots.opened(snapshot) as connection:
                settings.set_admin_digest(connection, digest(admin_key))
        await targets.fill_cluster(site, snapshot, content(), in_place)
        (site.folder / NODE_FOLDER).mkdir(mode=0o700)  # Its old data can no longer be served by mistake.
    return _lost(lost)
