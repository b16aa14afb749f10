"""Running batches, whatever their dialect, from creation or a restart to their end."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Iterable
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from dragoman.accounts.directory import check_usable
from dragoman.accounts.tab import Tab
from dragoman.catalog.providers import LOCAL
from dragoman.cluster.tasks import Carpool, background, spawn, wind_down
from dragoman.core.batches import CANCELLED, EXPIRED, Batch
from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.batching import BatchFormat, Item
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.batch_store import BatchStore, TakenOver
from dragoman.jobs.items import run_item
from dragoman.jobs.provider_batches.depot import Depot
from dragoman.jobs.runs import Run
from dragoman.jobs.scheduling import Schedule
from dragoman.resources.files import refuse_if_zero_retention
from dragoman.resources.shelf import Shelf
from dragoman.store.database import StoreError

T = TypeVar("T")

_CHECK_SECONDS = 0.25
_POLL_SECONDS = 0.05  # For pauses and limits, which end without a signal.
_DRAINED_POLL_SECONDS = 1
_STORE_RETRY_SECONDS = 1
_GRACE_SECONDS = 1  # For calls in progress, when their batch or the gateway stops.
_SWEEP_SECONDS = 3600
# The embedded engine serves calls in order, so a long queue there would hold up live ones.
_ENGINE_GENERATIONS = 2
_ENGINE_EMBEDDINGS = 8


class Batches:
    def __init__(self, gateway: Gateway, shelf: Shelf, formats: Iterable[BatchFormat]) -> None:
        self.store = BatchStore(shelf, lambda: gateway.config)
        self._gateway = gateway
        self._books = shelf.books
        self._formats = {format.name: format for format in formats}
        self._schedule = Schedule(gateway.config.batches)
        self._runs: dict[str, Run] = {}
        self._conductors: set[asyncio.Task[Any]] = set()
        self._changed = asyncio.Event()
        self._depot = Depot(gateway, shelf, partial(spawn, among=self._conductors))
        self._only: frozenset[str] | None = None if shelf.books.cluster.works else frozenset()
        self._take_stock = Carpool(self._run_what_is_mine)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["Batches"]:
        try:
            with (
                self._books.cluster.on("jobs", self._take_stock),
                background(self._keep_starting()),
                background(self._keep_sweeping()),
            ):
                await self._take_stock()
                if self._books.cluster.leads:
                    await self._depot.erase_leftovers()
                yield self
        finally:
            calls = {task for run in self._runs.values() for task in run.tasks}
            await wind_down(self._conductors, 0)
            await wind_down(calls, _GRACE_SECONDS)
            await wind_down(self._conductors, 0)  # Those last calls may have begun a chunk.

    async def run_only(self, ids: frozenset[str]) -> None:
        """For a command's own gateway, whose config may not suit the other batches."""
        if ids != self._only:
            self._only = ids
            await self._take_stock()
            for id, run in self._runs.items():
                run.paused = id not in ids
            self._changed.set()

    @property
    def has_calls(self) -> bool:
        return any(run.tasks for run in self._runs.values())

    async def create(self, tab: Tab, format: BatchFormat, inline: bytes, **fields: Any) -> Batch:
        """`inline` is JSONL, unless `fields` name an `input_file`."""
        refuse_if_zero_retention(tab)
        if fields["model"]:
            self._gateway.router.card(fields["model"], tab)
        batch = await self.store.prepare(tab, inline, format=format.name, **fields)
        batch = replace(batch, expires_at=min(batch.expires_at, batch.created_at + format.hours * 3600))
        await asyncio.shield(self._told(self.store.add(batch)))
        return batch

    async def update(self, batch: Batch, **changes: Any) -> Batch:
        return await asyncio.shield(self._told(self.store.change(batch, **changes)))

    async def _told(self, change: Awaitable[T]) -> T:
        """Shield it: a client that hangs up must not leave a change that no worker acts on."""
        result = await change
        await self._books.cluster.tell("jobs")
        return result

    async def cancel(self, batch: Batch) -> None:
        """Waits a moment, so that the next look usually finds the batch cancelled."""
        if not batch.ended_at:
            await self.update(batch, ending="cancelled")
            deadline = time.monotonic() + 2 * _GRACE_SECONDS
            while time.monotonic() < deadline and await self.store.is_unended(batch):
                await asyncio.sleep(_POLL_SECONDS / 2)

    async def _run_what_is_mine(self) -> None:
        known = dict(self._runs)  # One that ends during the query must not be begun again.
        among = None if self._only is None else self._only.union(known)
        mine = {row.id: row for row in await self.store.mine(among)}
        for id, run in known.items():
            if (row := mine.get(id)) is None:
                await self._give_up(run)
            elif id in self._runs and (row.ending, row.priority) != (run.batch.ending, run.batch.priority):
                run.batch = replace(run.batch, ending=row.ending, priority=row.priority)
                self._schedule.reorder(run.batch.project)
                self._check(run)
        if new := list(mine.keys() - known.keys()):
            await self._books.registry.load()  # Their keys may be new to this worker.
            runs = {batch.id: self._run_for(batch) for batch in await self.store.with_ids(new)}
            await self._depot.resume(runs)
            for run in runs.values():
                self._begin(run)

    async def _give_up(self, run: Run) -> None:
        """Others took this worker for gone, and one of them runs the batch now."""
        run.over.set()
        await wind_down(run.helpers | run.tasks, 0)
        self._forget(run)

    def _forget(self, run: Run) -> None:
        if self._runs.get(run.batch.id) is run:
            self._schedule.remove(self._runs.pop(run.batch.id))
            self._changed.set()

    def _run_for(self, batch: Batch) -> Run:
        return Run(batch, self._formats[batch.format], self._books.directory)

    def _begin(self, run: Run) -> None:
        batch = run.batch
        self._runs[batch.id] = run
        with contextlib.suppress(GatewayError):  # If the model has left the config, each item says so.
            first = self._gateway.catalog.resolve(batch.model).targets[0]
            if first.provider.name == LOCAL:
                run.engine = first.name, _ENGINE_EMBEDDINGS if first.embedding else _ENGINE_GENERATIONS
        self._check(run)
        self._schedule.add(run)
        run.attach(spawn(self._conduct(run), self._conductors))
        self._changed.set()

    def _check(self, run: Run) -> None:
        if run.batch.ending:
            run.stop(
                run.batch.ending, GatewayError(Fault.ABANDONED, "The batch was cancelled", code=CANCELLED)
            )
        elif time.time() >= run.batch.expires_at:
            run.stop(
                "expired",
                GatewayError(Fault.TIMEOUT, "The batch expired before it was finished", code=EXPIRED),
            )
        try:
            check_usable(run.key)
        except GatewayError as error:
            run.stop("failed", GatewayError(error.fault, f"The batch's key stopped working: {error.message}"))

    async def _keep_starting(self) -> None:
        """One item for each turn of the event loop, so that a live call never queues behind many."""
        ledger, checked_at = self._books.ledger, 0.0
        while True:
            self._changed.clear()
            try:
                if self._runs and time.monotonic() - checked_at > _CHECK_SECONDS:
                    for run in self._runs.values():
                        self._check(run)
                    await ledger.flush()  # Nothing more is spent until the results so far are stored.
                    checked_at = time.monotonic()
                ledger.check_writable()
            except StoreError:
                await asyncio.sleep(_STORE_RETRY_SECONDS)
                continue
            if chosen := self._schedule.next_item():
                self._start(*chosen)
                await asyncio.sleep(0)
                continue
            drained = all(run.drained for run in self._runs.values())
            wait = _DRAINED_POLL_SECONDS if drained else _POLL_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait if self._runs else None):
                    await self._changed.wait()

    def _start(self, run: Run, item: Item) -> None:
        def ended(_: object) -> None:
            self._schedule.count(run, -1)
            run.end_if_done()
            self._changed.set()

        self._check(run)
        if not run.over.is_set():
            self._schedule.count(run, 1)
            work = run_item(run, item, self._gateway, self._books.ledger, self._depot.take)
            spawn(work, run.tasks).add_done_callback(ended)

    async def _conduct(self, run: Run) -> None:
        with background(self._feed(run)):
            await run.over.wait()
        await wind_down(run.tasks, _GRACE_SECONDS)
        if run.away:
            await run.all_back.wait()
        reason = run.reason
        missed = reason or GatewayError(Fault.INTERNAL, "The result was lost")
        not_run = partial(_without_result, run, missed)
        why = {"error": reason.message, "error_status": reason.status} if reason else {}
        while True:
            try:
                self._books.ledger.check_writable()
                await self._books.ledger.flush(discard=True)  # Its results must not outlast it there.
                await self.store.conclude(
                    run.batch, run.format, run.open_tab(), not_run, state=run.ending, **why
                )
                break
            except StoreError:
                await asyncio.sleep(_STORE_RETRY_SECONDS)
            except TakenOver:
                break
        self._forget(run)

    async def _feed(self, run: Run) -> None:
        await run.wants_items.wait()
        start = 0
        while not run.all_read:
            try:
                await self.store.mark_running(run.batch)
                async for items in self.store.items_to_run(run.batch, start):
                    start = items[-1].position + 1
                    run.todo.extend(item for item in items if item.position not in run.sent_earlier)
                    items.clear()
                    run.wants_items.clear()
                    self._changed.set()
                    if start < run.batch.total:
                        await run.wants_items.wait()
                run.all_read = True
            except StoreError:
                await asyncio.sleep(_STORE_RETRY_SECONDS)
            except GatewayError as error:
                run.stop("failed", error)
                return
        run.end_if_done()
        self._changed.set()

    async def _keep_sweeping(self) -> None:
        while True:
            with contextlib.suppress(StoreError):
                if self._books.cluster.leads:
                    await self.store.sweep()
            await asyncio.sleep(_SWEEP_SECONDS)


def _without_result(run: Run, reason: GatewayError, item: Item) -> bytes:
    return run.format.write_result(run.batch, item, reason)
