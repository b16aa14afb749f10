"""Finding the data folder's gateway, or starting one that lasts while any command needs it.

A command holds a locked file, its ticket, for as long as it needs the gateway. The system drops the lock
however the command ends, so such a gateway is never left behind.
"""

import contextlib
import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from dragoman.cli import places
from dragoman.cli.options import Common
from dragoman.cli.terminal import FAILED, CommandError, harmless, warn
from dragoman.store import LOCK_FILE

KEY_VARIABLE = "DRAGOMAN_KEY"
VISIT, BATCH = "visit", "batch"

_ORIGIN = re.compile(r"https?://[^\s/@?#]+(/[^\s?#]*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    origin: str
    key: str = field(repr=False)
    is_admin: bool = True

    def __post_init__(self) -> None:
        if not self.key.isprintable():
            raise CommandError(
                f"the key holds a line break or another invisible character; set {self.variable}"
            )

    @property
    def variable(self) -> str:
        return places.ADMIN_KEY_VARIABLE if self.is_admin else KEY_VARIABLE


def _tickets(folder: Path) -> Path:
    return folder / "visits"


def _is_locked(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


@contextlib.contextmanager
def ticket(common: Common, kind: str, subject: str = "") -> Iterator[None]:
    if common.url:
        yield
        return
    tickets = _tickets(places.data_dir(common.data_dir))
    tickets.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    tickets.mkdir(exist_ok=True)
    path = tickets / f"{secrets.token_hex(8)}-{subject}.{kind}"
    try:
        with FileLock(path):
            yield
    finally:
        path.unlink(missing_ok=True)


def has_tickets(folder: Path, kind: str) -> bool:
    return any(map(_is_locked, _tickets(folder).glob(f"*.{kind}")))


def subjects_of_tickets(folder: Path, kind: str) -> frozenset[str]:
    held = filter(_is_locked, _tickets(folder).glob(f"*.{kind}"))
    return frozenset(path.stem.partition("-")[2] for path in held)


def _sweep_tickets(folder: Path) -> None:
    """Those of killed commands. A new one may not be locked yet."""
    for path in _tickets(folder).glob("*.*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > 60 and not _is_locked(path):
                path.unlink()


def is_served(folder: Path) -> bool:
    """An address that a killed gateway left behind may be someone else's by now, and must not get the key."""
    if not places.address_file(folder).exists():
        return False
    try:
        with FileLock(folder / LOCK_FILE, timeout=0):
            places.address_file(folder).unlink(missing_ok=True)
    except Timeout:
        return True
    return False


def running_gateway(common: Common, any_key: bool = False) -> Access | None:
    """With `any_key`, the user's own key comes before the admin's."""
    folder = places.data_dir(common.data_dir)
    if not (common.url or is_served(folder)):
        return None
    origin = (common.url or places.address_file(folder).read_text()).rstrip("/")
    if not _ORIGIN.fullmatch(origin):
        raise CommandError("--url: expected an address such as http://127.0.0.1:8400, with no password")
    key, own = places.existing_admin_key(folder), os.environ.get(KEY_VARIABLE, "").strip()
    if any_key and own and own != key:
        return Access(origin, own, is_admin=False)
    if key is None:
        raise CommandError(f"no admin key is saved in {folder}; set {places.ADMIN_KEY_VARIABLE}")
    return Access(origin, key)


@contextlib.contextmanager
def visit(common: Common, config: Path | None) -> Iterator[Access]:
    folder, started = places.data_dir(common.data_dir), None
    try:
        with ticket(common, VISIT):
            if not common.url:
                with FileLock(_tickets(folder) / "starting"):
                    started = None if is_served(folder) else _start(folder, config)
            if config and not started and not os.environ.get("DRAGOMAN_CONFIG"):
                warn(f"a gateway is already running, so its config applies and {config} does not")
            if not (access := running_gateway(common, any_key=True)):
                raise CommandError(f"the gateway on {folder} has stopped")
            yield access
    finally:
        while started and started.poll() is None and not has_tickets(folder, VISIT):
            time.sleep(0.02)


def _start(folder: Path, config: Path | None) -> "subprocess.Popen[bytes]":
    """In a session of its own, away from the terminal's signals, as other commands may come to share it."""
    _sweep_tickets(folder)
    log = folder / "gateway.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            # -P: agents are run in folders whose modules must not be imported.
            [sys.executable, "-P", "-m", "dragoman.cli.transient", folder, *([config] if config else [])],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    while not places.address_file(folder).exists() and process.poll() is None:
        time.sleep(0.02)
    print(harmless(log.read_text(errors="replace")), end="", file=sys.stderr)
    if process.returncode is not None:
        sys.exit(FAILED)  # It has said why.
    return process
