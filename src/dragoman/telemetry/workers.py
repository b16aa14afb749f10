"""How the workers of one machine show each other their figures: each keeps a file in the data folder."""

import contextlib
import logging
import os
import time
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from dragoman.telemetry.tally import Series

HEARTBEAT_SECONDS = 5
_SILENT_SECONDS = 3 * HEARTBEAT_SECONDS

_logger = logging.getLogger("dragoman")


class Worker(Struct, frozen=True):
    slot: int = 0
    count: int = 1
    # The same for all workers of one start, so that an earlier start's files are ignored.
    run: int = field(default_factory=os.getppid)


class Snapshot(Struct, frozen=True):
    run: int
    taken_at: float
    counts: list[tuple[Series, float]]  # They only grow, and outlive their worker.
    levels: list[tuple[Series, float]]  # They hold only while it lives.


class Board:
    def __init__(self, folder: Path, worker: Worker) -> None:
        self._folder = folder / "metrics"
        self._worker = worker
        self._failing = False

    def post(self, snapshot: Snapshot) -> None:
        path = self._path(self._worker.slot)
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            (draft := path.with_suffix(".new")).write_bytes(msgspec.json.encode(snapshot))
            draft.replace(path)
            self._failing = False
        except OSError as error:
            if not self._failing:
                _logger.error("This worker cannot share its metrics: %s", error.strerror)
            self._failing = True

    def read(self, slot: int) -> Snapshot | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):  # It has not started yet.
            snapshot = msgspec.json.decode(self._path(slot).read_bytes(), type=Snapshot)
            if snapshot.run == self._worker.run:
                alive = time.time() - snapshot.taken_at < _SILENT_SECONDS
                return snapshot if alive else replace(snapshot, levels=[])
        return None

    def read_others(self) -> list[Snapshot]:
        slots = range(self._worker.count)
        return [found for slot in slots if slot != self._worker.slot and (found := self.read(slot))]

    def swap(self, own: Snapshot) -> list[Snapshot]:
        """Every worker's figures. Ours are posted first, or the next scrape could see less than this one."""
        self.post(own)
        return [own, *self.read_others()]

    def _path(self, slot: int) -> Path:
        return self._folder / f"{slot}.json"
