"""Which database and bucket a data folder goes with, and who is using it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from dragoman.catalog.config import Config
from dragoman.cli.terminal import CommandError
from dragoman.store import LOCK_FILE
from dragoman.store.site import DATABASE_FILE, NODE_FOLDER, Site

DATABASE_VARIABLE, STORAGE_VARIABLE = "DRAGOMAN_DATABASE_URL", "DRAGOMAN_STORAGE_URL"


def configured_site(folder: Path, config: Config) -> Site:
    database = config.store.database_url or os.environ.get(DATABASE_VARIABLE, "").strip() or None
    storage = config.store.storage_url or os.environ.get(STORAGE_VARIABLE, "").strip() or None
    if database and not storage:
        raise CommandError(
            f"a database URL needs a storage URL, or files would be on one node only; set {STORAGE_VARIABLE}"
        )
    return Site(folder, database, storage)


def site_for(folder: Path, config: Config) -> Site:
    """Refuses a site that would hide the data that the folder goes with."""
    site, is_node = configured_site(folder, config), (folder / NODE_FOLDER).is_dir()
    if site.database_url and not is_node and (folder / DATABASE_FILE).exists():
        raise CommandError(
            f"{folder} holds a gateway's data in SQLite, which a node would not serve; "
            "run `dragoman move` with the same settings first, or give another --data-dir"
        )
    if not site.database_url and is_node:
        raise CommandError(
            f"{folder} belongs to a node on PostgreSQL; set {DATABASE_VARIABLE} and {STORAGE_VARIABLE}, "
            "or give another --data-dir"
        )
    return site


@contextlib.contextmanager
def locked(folder: Path, wait: float, advice: str = "give this one its own --data-dir") -> Iterator[None]:
    """`wait` is how long another process may take to leave the folder."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / LOCK_FILE, timeout=wait))
        except Timeout:  # A journal has one writer.
            raise CommandError(f"Another gateway is using {folder}; {advice}") from None
        yield
