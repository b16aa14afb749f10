"""`dragoman backup`, `restore` and `move`."""

import asyncio
import contextlib
import os
import signal
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import psycopg
from sqlalchemy.exc import DBAPIError

from dragoman.backup import BackupError, copying, targets
from dragoman.cli import places
from dragoman.cli.setup import load_storage_config
from dragoman.cli.sites import DATABASE_VARIABLE, STORAGE_VARIABLE, configured_site, locked, site_for
from dragoman.cli.terminal import PARTLY_DONE, CommandError, one_line, warn
from dragoman.core.errors import GatewayError
from dragoman.store.database import StoreError
from dragoman.store.site import DATABASE_FILE, NODE_FOLDER


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that what is half done is removed.
    try:
        yield
    except BackupError as error:
        raise CommandError(str(error)) from None
    except GatewayError as error:
        raise CommandError(error.for_operator if isinstance(error, StoreError) else error.message) from None
    except (DBAPIError, sqlite3.Error, psycopg.Error) as error:  # Later lines would quote the data.
        cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
        raise CommandError(f"The database cannot be used: {cause}") from None


def _report(done: str, lacking: list[str]) -> int:
    print(one_line(done))
    for problem in lacking:
        warn(problem)
    return PARTLY_DONE if lacking else 0


def run_backup(file: Path, overwrite: bool, config_path: Path | None, chosen_dir: Path | None) -> int:
    config = load_storage_config(config_path)
    if str(file) == "-":
        raise CommandError("a backup cannot go to standard output; give a file or a folder")
    if file.expanduser().is_dir():
        file /= time.strftime("dragoman-%Y-%m-%dT%H%M%SZ.tar.gz", time.gmtime())
    site, path = site_for(places.data_dir(chosen_dir), config), file.expanduser().resolve()
    if path.exists() and not path.is_file():
        raise CommandError(f"{file} is not a regular file; give the backup's own name")
    if path.exists() and (not overwrite or path.parent == site.folder.resolve()):
        raise CommandError(f"{file} exists; give another name" + ("" if overwrite else ", or --overwrite"))
    if not path.parent.is_dir():
        raise CommandError(f"{path.parent}: no such folder")
    key, saved = places.existing_admin_key(site.folder), None
    with contextlib.suppress(FileNotFoundError, UnicodeDecodeError):
        saved = places.admin_key_file(site.folder).read_text(encoding="utf-8-sig").strip()
    with _explained():
        lacking = asyncio.run(copying.back_up(site, path, config.log, key, saved))
    source = "the cluster" if site.database_url else site.folder
    return _report(f"Saved {source} in {file} ({path.stat().st_size:,} bytes)", lacking)


def run_restore(file: Path, config_path: Path | None, chosen_dir: Path | None) -> None:
    config = load_storage_config(config_path)
    site, path = site_for(places.data_dir(chosen_dir), config), file.expanduser()
    if not path.is_file():
        raise CommandError(f"{file}: {'not a regular file' if path.exists() else 'no such file'}")
    with _explained(), locked(site.folder, 0), copying.scratch_in(site.folder) as scratch:
        if not site.database_url:
            targets.check_folder_is_empty(site.folder)
        if key := copying.unpack(path, scratch / DATABASE_FILE):
            places.save_admin_key(scratch, key)
        asyncio.run(copying.restore(site, path, scratch / DATABASE_FILE))
        if site.database_url and key:
            if (earlier := places.admin_key_file(site.folder)).exists():  # It may be another cluster's.
                earlier.replace(earlier.with_suffix(".old"))
            places.save_admin_key(site.folder, key)
    print(one_line(f"Restored {file} to {'the cluster' if site.database_url else site.folder}"))
    if key:
        print(one_line(f"The backup's admin key is in {places.admin_key_file(site.folder)}"))
    elif not (site.database_url or os.environ.get(places.ADMIN_KEY_VARIABLE)):
        print(f"To keep the admin key, set {places.ADMIN_KEY_VARIABLE}; otherwise this folder has its own")


def run_move(config_path: Path | None, chosen_dir: Path | None) -> int:
    config = load_storage_config(config_path)
    site = configured_site(places.data_dir(chosen_dir), config)
    if not site.database_url:
        raise CommandError(f"set {DATABASE_VARIABLE} and {STORAGE_VARIABLE} to where the data is to go")
    if (site.folder / NODE_FOLDER).is_dir():
        raise CommandError(f"{site.folder} already belongs to a node on PostgreSQL")
    with _explained(), locked(site.folder, 0, "stop it first"):
        lacking = asyncio.run(copying.move(site, config.log, places.existing_admin_key(site.folder)))
    return _report(f"Moved {site.folder} to the cluster. Start the nodes with the same two URLs.", lacking)
