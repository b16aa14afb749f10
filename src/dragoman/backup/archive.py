"""The backup file: a gzipped tar of a manifest, files' segments, the admin key and, last, a snapshot."""

import contextlib
import gzip
import io
import os
import re
import shutil
import tarfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from dragoman.backup import BackupError
from dragoman.backup.snapshots import Segment
from dragoman.store import ADMIN_KEY_FILE
from dragoman.store.schema import REVISION
from dragoman.store.site import DATABASE_FILE

FORMAT, VERSION = "dragoman-backup", 1

_MANIFEST = "manifest.json"
_SEGMENT = re.compile(r"blobs/([\w-]{1,100})/(\d{1,9})", re.ASCII)
_LARGEST_PIECE = 64 * 2**20  # Of any member but the snapshot.


class _Manifest(Struct):
    format: str
    version: int
    revision: str = ""
    created_at: float = 0


class Writer:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self._add_bytes(_MANIFEST, msgspec.json.encode(_Manifest(FORMAT, VERSION, REVISION, time.time())))

    def _add(self, name: str, size: int, content: IO[bytes]) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode, member.mtime = size, 0o600, int(time.time())
        self._tar.addfile(member, content)
        _forget_members(self._tar)

    def _add_bytes(self, name: str, data: bytes) -> None:
        self._add(name, len(data), io.BytesIO(data))

    def add_segment(self, segment: Segment, data: bytes) -> None:
        self._add_bytes(f"blobs/{segment.blob}/{segment.number}", data)

    def finish(self, snapshot: Path, admin_key: str | None) -> None:
        if admin_key:
            self._add_bytes(ADMIN_KEY_FILE, f"{admin_key}\n".encode())
        with snapshot.open("rb") as file:
            self._add(DATABASE_FILE, snapshot.stat().st_size, file)


def _forget_members(tar: tarfile.TarFile) -> None:
    vars(tar)["members"].clear()  # The list would grow with the backup.


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Writer]:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        with gzip.GzipFile("", "wb", 1, file) as packed, tarfile.open(fileobj=packed, mode="w|") as tar:
            yield Writer(tar)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise BackupError(f"{path} is cut short; copy it again") from None
    except (gzip.BadGzipFile, zlib.error, tarfile.TarError, UnicodeDecodeError) as error:
        raise BackupError(f"{path} is damaged: {error}") from None


def _members(path: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
    """Those after the manifest. A member's name is only ever matched, and never used as a path."""
    with _explained(path), gzip.open(path) as packed, contextlib.ExitStack() as stack:
        try:
            tar = stack.enter_context(tarfile.open(fileobj=packed, mode="r:"))
            first = tar.next()
            content = tar.extractfile(first) if first and first.isfile() and first.name == _MANIFEST else None
            manifest = msgspec.json.decode(content.read(2**16), type=_Manifest) if content else None
        except (gzip.BadGzipFile, tarfile.TarError, msgspec.DecodeError):
            manifest = None
        if not manifest or manifest.format != FORMAT:
            raise BackupError(f"{path} is not a Dragoman backup")
        if manifest.version > VERSION or manifest.revision > REVISION:
            raise BackupError(f"{path} was written by a later version of Dragoman; upgrade this one")
        while member := tar.next():
            _forget_members(tar)
            small = member.size <= _LARGEST_PIECE and (
                member.name == ADMIN_KEY_FILE or _SEGMENT.fullmatch(member.name)
            )
            known = member.isfile() and (small or member.name == DATABASE_FILE)
            if not known or not (content := tar.extractfile(member)):
                raise BackupError(f"{path} holds {member.name[:80]!r}, which is no part of a backup")
            yield member, content
        while packed.read(2**16):  # The checksum is at the very end.
            pass


def unpack_snapshot(path: Path, snapshot: Path) -> str | None:
    """Checks the whole file. Returns the admin key, if it has one."""
    key = None
    with _explained(path):
        for member, content in _members(path):
            if member.name == ADMIN_KEY_FILE:
                key = content.read().decode().strip()
            elif member.name == DATABASE_FILE:
                snapshot.touch(mode=0o600)
                with snapshot.open("wb") as file:
                    shutil.copyfileobj(content, file)
    if not snapshot.exists():
        raise BackupError(f"{path} is damaged: it holds no database")
    return key


def read_segments(path: Path) -> Iterator[tuple[Segment, bytes]]:
    with _explained(path):
        for member, content in _members(path):
            if found := _SEGMENT.fullmatch(member.name):
                yield Segment(found[1], int(found[2]), member.size), content.read()
