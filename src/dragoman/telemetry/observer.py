"""What is told of each finished call, and answers a scrape."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dragoman.accounts.books import Books
from dragoman.accounts.entries import Entry
from dragoman.accounts.tab import Tab
from dragoman.cluster.tasks import background
from dragoman.core.errors import internal_error
from dragoman.gateway.pipeline import Gateway
from dragoman.routing.health import Status
from dragoman.telemetry.logs import log_call
from dragoman.telemetry.settings import trace_settings
from dragoman.telemetry.tally import Series, Tally
from dragoman.telemetry.workers import HEARTBEAT_SECONDS, Board, Snapshot, Worker

if TYPE_CHECKING:
    from dragoman.telemetry.tracing import Tracer

_MOST_PENDING = 256
_SHARE_SECONDS = 1
HEALTH_LEVELS: dict[Status, float] = {"healthy": 1.0, "degraded": 0.5, "cooling": 0.0}


class Telemetry:
    def __init__(self, gateway: Gateway, books: Books, folder: Path, worker: Worker) -> None:
        self.config = gateway.config.telemetry
        self.tally = Tally()
        self.tracer: Tracer | None = None
        self._gateway = gateway
        self._directory = books.directory
        self._run = worker.run
        self._started_at = time.time()
        self._pending: list[Entry] = []
        self._board = Board(folder, worker) if worker.count > 1 else None
        self._thread = ThreadPoolExecutor(1, "metrics")  # One, so that snapshots are posted in order.
        if self._board and (earlier := self._board.read(worker.slot)):  # This worker replaces one that died.
            self.tally.counts.update(earlier.counts)
        self._earlier_cpu = self.tally.counts["cpu",]

    def count(self, entry: Entry, tab: Tab) -> None:
        """On every call's path, so the sums wait until there are many to do at once."""
        pending = self._pending
        pending.append(entry)
        if len(pending) >= _MOST_PENDING or entry.bodies is not None:  # Bodies are too large to hold on to.
            self._add_pending()

    def count_and_report(self, entry: Entry, tab: Tab) -> None:
        self.count(entry, tab)
        try:
            trace_id = self.tracer.finish(entry, tab) if self.tracer else None
            if self.config.log_calls:
                log_call(entry, trace_id)
        except Exception as error:  # noqa: BLE001 - the call must still reach the ledger and its client
            internal_error(error)

    async def scrape(self, accept: str) -> tuple[bytes, str]:
        """The body and its content type."""
        return await asyncio.wrap_future(self._thread.submit(self._render, self._snapshot(), accept))

    async def health_elsewhere(self) -> dict[str, Status]:
        """Each model's status on this machine's other workers, at its worst."""
        if not self._board:
            return {}
        snapshots = await asyncio.wrap_future(self._thread.submit(self._board.read_others))
        levels = [
            (level, series[2]) for each in snapshots for series, level in each.levels if series[0] == "health"
        ]
        words = {level: word for word, level in HEALTH_LEVELS.items()}
        return {model: words[level] for level, model in sorted(levels, reverse=True)}

    async def keep_sharing(self) -> None:
        """An idle worker only shows that it is alive."""
        shared, due = None, 0.0
        while self._board:
            self._add_pending()
            if (state := (self.tally.additions, self._in_flight())) != shared or time.monotonic() >= due:
                shared, due = state, time.monotonic() + HEARTBEAT_SECONDS
                await asyncio.wrap_future(self._thread.submit(self._post, self._board, self._snapshot()))
            await asyncio.sleep(_SHARE_SECONDS)

    async def close(self) -> None:
        if self._board:
            last = replace(self._snapshot(), levels=[])
            await asyncio.wrap_future(self._thread.submit(self._board.post, last))
        self._thread.shutdown(wait=False)
        if self.tracer:
            await asyncio.to_thread(self.tracer.close)

    def _add_pending(self) -> None:
        entries, self._pending = self._pending, []
        self.tally.models.known.update(self._gateway.config.models)  # These always have a label.
        self.tally.add(entries)

    def _in_flight(self) -> int:
        return sum(limiter.in_flight for limiter in self._directory.limiters.values())

    def _snapshot(self) -> Snapshot:
        self._add_pending()
        self.tally.counts["cpu",] = self._earlier_cpu + time.process_time()
        levels: dict[Series, float] = {
            ("workers",): 1,
            ("started",): self._started_at,
            ("in_flight",): self._in_flight(),
        }
        for (model, _), vitals in self._gateway.router.health.tracked.items():
            if model in self.tally.models.known:  # It is as healthy as the best of its provider's keys.
                series = "health", model.partition("/")[0], model
                levels[series] = max(levels.get(series, 0), HEALTH_LEVELS[vitals.status])
        return Snapshot(self._run, time.time(), list(self.tally.counts.items()), list(levels.items()))

    def _post(self, board: Board, snapshot: Snapshot) -> None:
        board.post(_with_process(snapshot))

    def _render(self, snapshot: Snapshot, accept: str) -> tuple[bytes, str]:
        from dragoman.telemetry.exposition import render

        own = _with_process(snapshot)
        return render(self._board.swap(own) if self._board else [own], accept)


def _with_process(snapshot: Snapshot) -> Snapshot:
    from dragoman.telemetry.exposition import process_levels

    return replace(snapshot, levels=snapshot.levels + process_levels())


@contextlib.asynccontextmanager
async def open_telemetry(
    gateway: Gateway, books: Books, folder: Path, worker: Worker
) -> AsyncIterator[Telemetry]:
    telemetry = Telemetry(gateway, books, folder, worker)
    if settings := trace_settings(telemetry.config, os.environ):
        try:
            from dragoman.telemetry import exporting, tracing

            telemetry.tracer = tracing.Tracer(exporting.open_provider(settings), settings)
            gateway.follow = telemetry.tracer.follow
        except (ValueError, RuntimeError) as error:  # The SDK checks some variables as it is imported.
            logging.getLogger("dragoman").warning("Traces are off, as an OTEL_ variable is wrong: %s", error)
    reporting = telemetry.tracer or telemetry.config.log_calls
    books.ledger.observe = telemetry.count_and_report if reporting else telemetry.count
    try:
        with background(telemetry.keep_sharing()):
            yield telemetry
    finally:
        await telemetry.close()
