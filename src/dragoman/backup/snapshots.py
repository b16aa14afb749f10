"""A snapshot: one SQLite file with all that a gateway had at one moment, but for its files' content."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, Engine, delete, or_, select

from dragoman.backup import BackupError, tables
from dragoman.backup.journals import OpenJournals
from dragoman.catalog.config import LogConfig
from dragoman.resources import shared_turns
from dragoman.resources.taped_turns import TAPE_MARK, TapedTurns
from dragoman.resources.turn_index import Entry
from dragoman.store.blobs import Blobs
from dragoman.store.database import Database, engine_for, revision_of, sqlite_engine
from dragoman.store.journal import forget_position
from dragoman.store.schema import files, turn_contents, turn_names, turns
from dragoman.store.site import DATABASE_FILE, TAPE_FOLDER, Site


class Segment(NamedTuple):
    blob: str
    number: int
    size: int

    async def read(self, blobs: Blobs) -> bytes | None:
        """None if it is not there, or not whole."""
        data = await blobs.find_segment(self.blob, self.number)
        return data[: self.size] if data is not None and len(data) >= self.size else None


@contextlib.contextmanager
def disposing(engine: Engine) -> Iterator[Engine]:
    try:
        yield engine
    finally:
        engine.dispose()


@contextlib.contextmanager
def opened(snapshot: Path) -> Iterator[Connection]:
    with disposing(sqlite_engine(snapshot)) as engine, engine.begin() as connection:
        yield connection


def segments(snapshot: Connection, blob: str | None = None) -> Iterator[Segment]:
    """Each that the snapshot's files need, once."""
    query, last = select(files.c.blob, files.c.segments).order_by(files.c.blob, files.c.size.desc()), None
    for name, sizes in snapshot.execute(query if blob is None else query.where(files.c.blob == blob)):
        if name != last:
            yield from (Segment(name, number, size) for number, size in enumerate(sizes))
        last = name


@contextlib.contextmanager
def source_of(site: Site) -> Iterator[Database]:
    if not site.database_url and not (site.folder / DATABASE_FILE).is_file():
        raise BackupError(f"{site.folder} holds no gateway's data; check --data-dir")
    with contextlib.closing(Database(engine_for(site))) as database:
        if site.database_url and database.transact(revision_of) is None:
            raise BackupError("The database holds no gateway's data; check its URL")
        yield database


async def take(site: Site, source: Database, scratch: Path, log: LogConfig) -> Path:
    """The gateway may be serving. Nothing of the site is changed."""
    path = scratch / DATABASE_FILE
    with contextlib.closing(Database(sqlite_engine(path))) as snapshot, contextlib.ExitStack() as stack:
        unfolded = _copy_rows(site, source.engine, snapshot.engine, stack)
        await unfolded.fold_into(snapshot, scratch, log)
        if not site.database_url and (site.folder / TAPE_FOLDER).is_dir():
            taped = await TapedTurns.open(site.folder / TAPE_FOLDER, snapshot)
            snapshot.transact(lambda open: _copy_tape(taped, open))
            await taped.close()
        snapshot.transact(_tidy)
    return path


def _copy_rows(site: Site, source: Engine, snapshot: Engine, stack: contextlib.ExitStack) -> OpenJournals:
    if site.database_url:
        source = source.execution_options(isolation_level="REPEATABLE READ")
    while True:
        unfolded = OpenJournals(site, stack)
        with source.begin() as connection:
            if site.database_url:
                tables.allow_pauses(connection)
            revision = revision_of(connection)  # The first read fixes the moment.
            if revision is None:
                raise BackupError(f"{site.folder / DATABASE_FILE} holds no gateway's data")
            if unfolded.all_exist():
                with snapshot.begin() as copy:
                    tables.copy_to_snapshot(connection, revision, copy)
                return unfolded


def _copy_tape(taped: TapedTurns, snapshot: Connection) -> None:
    for row in snapshot.execute(select(turns)):
        if not snapshot.scalar(select(turn_contents.c.id).where(turn_contents.c.id == row.id)):
            shared_turns.add_contents(snapshot, [("", turn) for turn in taped.read([Entry(*row)])])


def _tidy(snapshot: Connection) -> None:
    """Addresses on a tape mean nothing elsewhere, and what has expired may have lost its content."""
    now = time.time()
    snapshot.exec_driver_sql("PRAGMA secure_delete = ON")
    forget_position(TAPE_MARK, snapshot)
    for statement in (
        delete(turns).where(or_(turns.c.expires_at <= now, turns.c.id.not_in(select(turn_contents.c.id)))),
        delete(turn_contents).where(turn_contents.c.id.not_in(select(turns.c.id))),
        delete(turn_names).where(turn_names.c.turn.not_in(select(turns.c.id))),
        delete(files).where(files.c.expires_at <= now),
    ):
        snapshot.execute(statement)
