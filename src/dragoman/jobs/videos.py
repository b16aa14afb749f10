"""Generating video: an operation that is started once, followed in the background, and billed once.

Its record is stored before the provider is called. Its outcome and its ledger entry are one transaction.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace
from sqlalchemy import Connection

from dragoman.accounts.purses import Demand
from dragoman.accounts.tab import Tab
from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.generated import (
    INTERNAL,
    MediaRequest,
    Operation,
    Order,
    Outcome,
    Progress,
    Sample,
    Status,
)
from dragoman.core.usage import Usage
from dragoman.gateway.blame import attribute
from dragoman.gateway.metering import Meter
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.studio import Studio, ask, side_of
from dragoman.providers.remote import Remote
from dragoman.resources import operations
from dragoman.resources.shelf import Shelf
from dragoman.store.database import until_stored
from dragoman.store.rows import new_row_id

T = TypeVar("T")

_FIRST_WAIT_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 10
_PATIENCE_SECONDS = 24 * 3600
_DOWNLOAD_TRIES = 10
_INTERRUPTED = "The gateway stopped before the provider had answered, so the video cannot be fetched."


@contextlib.asynccontextmanager
async def open_studio(gateway: Gateway, shelf: Shelf) -> AsyncIterator[Studio]:
    """Unfinished operations have their holds back before it yields."""
    async with contextlib.aclosing(Studio(gateway, shelf)) as studio:

        async def adopt() -> None:
            for operation in (
                await shelf.operations.adopt(shelf.books.claims) if shelf.books.cluster.works else ()
            ):
                studio.run(_resumed(studio, operation).follow())

        with shelf.books.cluster.on("jobs", adopt):
            await adopt()
            yield studio


def _resumed(studio: Studio, operation: Operation) -> "_Job":
    order, directory = operation.order, studio.shelf.books.directory
    call = Call(order.dialect)
    call.backdate(operation.created_at)
    call.id, call.operation, call.requested_model, call.route = (
        order.call,
        "video",
        operation.model,
        order.route,
    )
    call.model = order.target
    call.losses.dropped, call.losses.emulated = dict.fromkeys(order.dropped), dict.fromkeys(order.emulated)
    tab = Tab(directory, directory.keys.get(operation.key, directory.admin), call)
    tab.project, tab.customer, tab.tags = operation.project, order.customer, order.tags
    job, catalog = _Job(studio, operation, tab), studio.gateway.catalog
    if order.target.partition("/")[0] in catalog.providers:
        target = catalog.target(order.target, order.dialect)
        target = target.with_each_key[order.credential % len(target.with_each_key)]
        if (remote := studio.gateway.remote_for(target)).side.media:
            job.provider = Meter(tab, target), remote
    tab.hold_again(order.bound or 0)
    return job


async def start_video(studio: Studio, request: MediaRequest, tab: Tab) -> Operation:
    """Records the call in the ledger itself: now if it fails, and otherwise when the operation ends."""
    shelf, call = studio.shelf, tab.call

    async def attempt(meter: Meter, remote: Remote) -> _Job:
        written, demand = await studio.order(request, meter, remote)
        id = new_row_id()
        order = Order(
            call=call.id,
            dialect=request.dialect,
            target=meter.target.name,
            credential=meter.target.provider.credential,
            route=call.route,
            customer=tab.customer,
            tags=tab.tags,
            dropped=tuple(call.losses.dropped),
            emulated=tuple(call.losses.emulated),
            files=tuple(f"{id}{at or ''}" for at in range(written.count)),
            seconds=written.seconds,
            tier=written.tier,
            bound=_bound(meter, demand, written.tier),
        )
        operation = Operation(
            id=id,
            created_at=call.started_at,
            project=tab.project,
            key=tab.key.id,
            model=request.model,
            order=order,
        )
        job = _Job(studio, operation, tab, (meter, remote))
        await job.begin(written.path, written.document, written.calls)
        return job

    try:
        await studio.load_inputs(request, tab)
        job = await studio.gateway.first_to_serve(request, tab, attempt)
    except Exception:  # Not a cancellation: then the record is there, and the next start settles it.
        with shelf.books.ledger.recording(tab):
            raise
    tab.leave()
    studio.run(job.follow())
    return job.operation


def _bound(meter: Meter, demand: Demand, tier: str | None) -> int | None:
    price = meter.target.pricing.at(meter.tab.call.started_at, tier)
    return demand.cost(price, 0, 0) if price and "video_second" in price.rates else None


def _passing(error: GatewayError) -> bool:
    return error.status >= 500 or error.status in (408, 429)


class _Job:
    def __init__(
        self, studio: Studio, operation: Operation, tab: Tab, provider: tuple[Meter, Remote] | None = None
    ) -> None:
        self._studio = studio
        self._shelf = studio.shelf
        self._tab = tab
        self.operation = operation
        self.provider = provider
        self._ended_at_once: dict[str, Progress] = {}

    async def begin(self, path: str, document: object, calls: int) -> None:
        assert self.provider is not None
        (meter, remote), operation, shelf = self.provider, self.operation, self._shelf
        drafts = [
            self._studio.draft(self._tab, name, state="processing", media_type="video/mp4", expires_at=None)
            for name in operation.order.files
        ]
        database = shelf.books.database
        jobs: list[str | Status] = []
        await database.write(self._putting(operation))
        try:
            await shelf.files.add(*drafts)
            for _ in range(calls):
                progress = await ask(meter, remote, path, document, side_of(remote).read_progress)
                jobs.append(progress.handle)
                if progress.done:
                    self._ended_at_once[progress.handle] = progress
        except GatewayError as error:
            if not jobs:
                await until_stored(lambda: database.write(partial(operations.forget, operation)))
                for draft in drafts:
                    await shelf.files.delete(draft)
                raise
            jobs += [self._status(error)] * (calls - len(jobs))
        self.operation = replace(operation, order=replace(operation.order, jobs=tuple(jobs)))
        await until_stored(lambda: database.write(self._putting(self.operation)))

    async def follow(self) -> None:
        order, call = self.operation.order, self._tab.call
        if not (order.jobs and self.provider):
            gone = f"{order.target} is no longer in the gateway's config, so the video cannot be fetched."
            call.usage = Usage(video_seconds=order.seconds * len(order.files))
            call.cost, call.estimated, call.unpriced = order.bound, True, order.bound is None
            errors = dict.fromkeys(order.files, Status(INTERNAL, gone if order.jobs else _INTERRUPTED))
            outcome = await self._close_files([], [], errors)
            self._tab.settle(call.cost, 0)
        else:
            outcome, seconds = await self._collect()
            self.provider[0].succeed(Usage(video_seconds=seconds, service_tier=order.tier))
        # A client that hung up on the first call has not abandoned the operation.
        call.error = GatewayError(Fault.BAD_UPSTREAM, outcome.error.message) if outcome.error else None
        done = replace(self.operation, outcome=outcome, expires_at=self._expiry())
        try:
            await until_stored(lambda: self._shelf.books.ledger.record_with(self._tab, self._putting(done)))
        finally:
            self._tab.release()

    def _putting(self, operation: Operation) -> Callable[[Connection], None]:
        return partial(operations.put, operation, self._shelf.books.cluster.id)

    async def _collect(self) -> tuple[Outcome, int]:
        """The outcome, and the seconds of video that the provider made."""
        order = self.operation.order
        each = len(order.files) // len(order.jobs)
        made, refusals, seconds = [], [], 0
        errors: dict[str, Status] = {}
        for at, job in enumerate(order.jobs):
            names = order.files[at * each : (at + 1) * each]
            try:
                progress = Progress("", error=job) if isinstance(job, Status) else await self._wait_for(job)
            except GatewayError as error:  # Nothing says that it was not made and billed.
                progress = Progress("", error=self._status(error))
                seconds, self._tab.call.estimated = seconds + order.seconds * each, True
            videos = [sample for sample in progress.samples if not sample.refusal]
            reasons = [sample.refusal for sample in progress.samples if sample.refusal]
            seconds += len(videos) * (progress.seconds or order.seconds)
            refusals += reasons
            lacking = Status(INTERNAL, " ".join(reasons) or "The provider made no video.")
            errors |= dict.fromkeys(names[len(videos) :], self._redacted(progress.error or lacking))
            for name, video in zip(names, videos, strict=False):
                try:
                    await self._persist(partial(self._store, name, video), _DOWNLOAD_TRIES)
                    made.append(name)
                except GatewayError as error:
                    errors[name] = self._status(error)
        return await self._close_files(made, refusals, errors), seconds

    async def _wait_for(self, handle: str) -> Progress:
        assert self.provider is not None
        meter, remote = self.provider
        side, model = side_of(remote), meter.target.model
        path, body = side.write_poll(handle, model)

        async def poll() -> Progress:
            progress = await ask(meter, remote, side.locate(path, model), body, side.read_progress)
            if not progress.done:
                raise GatewayError(Fault.TIMEOUT, f"did not finish within {_PATIENCE_SECONDS // 3600} hours")
            return progress

        return self._ended_at_once.pop(handle, None) or await self._persist(poll)

    async def _persist(self, step: Callable[[], Awaitable[T]], tries: int = 2**31) -> T:
        wait = _FIRST_WAIT_SECONDS
        while True:
            try:
                return await step()
            except GatewayError as error:
                late = time.time() > self.operation.created_at + _PATIENCE_SECONDS
                if late or not (tries := tries - 1) or not _passing(error) or error.code == "private_address":
                    raise
                pause = max(wait, min(error.retry_after or 0, 60))
            await asyncio.sleep(pause)
            wait = min(wait * 1.5, _LONGEST_WAIT_SECONDS)

    async def _store(self, name: str, video: Sample) -> None:
        assert self.provider is not None
        files, uploads = self._shelf.files, self._shelf.uploads
        file = await files.find(self.operation.project, name)
        if file and file.state != "active":  # The client may have deleted it, or an earlier run stored it.
            content = self._studio.content(video, self.provider[1], files.config.max_file_mb << 20)
            file = await uploads.append(replace(file, size=0, segments=()), content)
            file = await files.save(file, expires_at=self._expiry())
            await uploads.finish(replace(file, media_type=video.media_type))

    async def _close_files(self, made: list[str], refusals: list[str], errors: dict[str, Status]) -> Outcome:
        files = self._shelf.files

        async def fail(name: str, message: str) -> None:
            if (file := await files.find(self.operation.project, name)) and file.state != "active":
                await files.save(file, state="failed", error=message, expires_at=self._expiry())

        for name, status in errors.items():
            with contextlib.suppress(GatewayError):  # It was deleted just now.
                await until_stored(partial(fail, name, status.message))
        return Outcome(
            tuple(made), tuple(refusals), None if made or refusals else next(iter(errors.values()))
        )

    def _expiry(self) -> float:
        return time.time() + self._shelf.files.config.hours * 3600

    def _status(self, error: GatewayError) -> Status:
        assert self.provider is not None
        return Status(INTERNAL, attribute(error, self.provider[0].target).message)

    def _redacted(self, status: Status) -> Status:
        error = GatewayError(Fault.BAD_UPSTREAM, status.message, native={self._tab.call.dialect: {}})
        return Status(status.code, self._status(error).message)
