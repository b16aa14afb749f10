"""Turns that run on after their request has been answered, in any dialect."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from msgspec.structs import replace

from dragoman.accounts.tab import Tab
from dragoman.core.errors import Fault, GatewayError, internal_error
from dragoman.core.events import Failure
from dragoman.core.replies import Reply
from dragoman.core.requests import Request
from dragoman.core.turns import Turn
from dragoman.dialects.common.sides import BackgroundWriter
from dragoman.gateway.pipeline import Gateway
from dragoman.resources.shelf import Shelf
from dragoman.store.database import StoreError

_LOOK_SECONDS = 0.25  # At a turn that runs on another worker.


class Job:
    task: "asyncio.Task[None]"

    def __init__(self, turn: Turn, streamed: bool) -> None:
        self.turn = turn
        self.shown = 0  # The pieces that other workers can read.
        self.streamed = streamed
        self.pieces: list[bytes] = []
        self.ended = False
        self._news = asyncio.Event()

    def publish(self, data: bytes, last: bool = False) -> None:
        if data:
            self.pieces.append(data)
        self.ended = last
        self._news.set()
        self._news.clear()

    async def follow(self) -> AsyncIterator[bytes]:
        """Its stream from the start, in whole events. Leaving does not stop the job."""
        sent = 0
        while sent < len(self.pieces) or not self.ended:
            if sent == len(self.pieces):
                await self._news.wait()
            else:
                pieces, sent = self.pieces[sent:], len(self.pieces)
                yield b"".join(pieces)


class Background:
    """A turn is never run again: after a restart it reads as interrupted."""

    def __init__(self, gateway: Gateway, shelf: Shelf) -> None:
        self._gateway = gateway
        self._conversations = shelf.conversations
        self._ledger = shelf.books.ledger
        self._stopping = False
        self._cluster = shelf.books.cluster
        self.jobs: dict[str, Job] = {}  # By turn.

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["Background"]:
        try:
            with (
                self._cluster.on("turns", self._grant_wishes),
                self._cluster.on("removals", self._grant_wishes),
            ):
                yield self
        finally:
            await self.interrupt()

    async def interrupt(self) -> None:
        self._stopping = True
        await asyncio.gather(*map(self._cancel_here, list(self.jobs)))

    async def start(self, turn: Turn, request: Request, tab: Tab, writer: BackgroundWriter) -> Job:
        """Sets `turn.reply` to its announcement. Unless this raises, the job puts the call in the ledger."""
        await self._gateway.check_route(request, tab)
        turn.background, turn.reply = True, writer.announce()
        self._conversations.save(turn)
        job = self.jobs[turn.id] = Job(turn, request.stream)
        if request.stream:
            job.publish(writer.stream([]))
        job.task = asyncio.create_task(self._run(job, turn, request, tab, writer))
        return job

    async def cancel(self, id: str) -> None:
        """Returns once the turn's last state is stored. Look the turn up first, which checks its owner."""
        if id not in self.jobs and (shared := self._conversations.shared):
            await shared.wish(id, "cancel")
        await self._cancel_here(id)

    async def _cancel_here(self, id: str) -> None:
        if job := self.jobs.get(id):
            job.task.cancel()
            await asyncio.wait([job.task])

    async def follow(self, turn: Turn) -> AsyncIterator[bytes] | None:
        """The stream of a turn that was running, wherever it runs. None if it has none."""
        if job := self.jobs.get(turn.id):
            return job.follow() if job.streamed else None
        turn = await self._look_again(turn)
        return self._follow_elsewhere(turn) if turn.events else None

    async def _follow_elsewhere(self, turn: Turn) -> AsyncIterator[bytes]:
        yield turn.events
        while turn.status == "running":
            await asyncio.sleep(_LOOK_SECONDS)
            sent, turn = len(turn.events), await self._look_again(turn)
            if news := turn.events[sent:]:
                yield news
            elif turn.status == "interrupted":
                raise GatewayError(Fault.UNAVAILABLE, "The worker that ran this turn has stopped")

    async def ended(self, turn: Turn) -> Turn:
        """Waits for a background turn's last state."""
        if job := self.jobs.get(turn.id):
            await asyncio.wait([job.task])
        while (turn := await self._look_again(turn)).status == "running":
            await asyncio.sleep(_LOOK_SECONDS)
        return turn

    async def _look_again(self, turn: Turn) -> Turn:
        if shared := self._conversations.shared:
            await shared.wish(turn.id, "follow")
        return await self._conversations.get(turn.project, turn.dialect, turn.id)

    async def _grant_wishes(self) -> None:
        if self.jobs and (shared := self._conversations.shared):
            for id, wish in (await shared.wishes(list(self.jobs))).items():
                if wish == "cancel":
                    await self._cancel_here(id)
                elif wish and (job := self.jobs.get(id)) and job.shown < len(job.pieces):
                    job.shown = len(job.pieces)
                    self._conversations.save(replace(job.turn, events=b"".join(job.pieces)))
            await shared.flush()

    async def _run(self, job: Job, turn: Turn, request: Request, tab: Tab, writer: BackgroundWriter) -> None:
        ending, names = b"", tuple[str, ...]()
        try:
            try:
                with self._ledger.recording(tab):
                    ending = await self._generate(job, request, tab, writer)
            except Exception as error:  # noqa: BLE001 - nobody else could report it
                failure = error if isinstance(error, GatewayError) else internal_error(error)
                ending = writer.stream([Failure(failure)])
            outcome = writer.outcome()
            turn.status = "failed" if outcome.failed else "completed"
            turn.reply, names = outcome.reply, outcome.names
        except asyncio.CancelledError:
            turn.status = "interrupted" if self._stopping else "cancelled"
            if self._stopping:
                ending = writer.stream([Failure(GatewayError(Fault.UNAVAILABLE, "The gateway is stopping"))])
        finally:
            if job.streamed:
                turn.events = b"".join((*job.pieces, ending))
            try:
                self._conversations.save(turn, names)
            except StoreError as error:  # It now reads as interrupted.
                ending = writer.stream([Failure(error)])
            del self.jobs[turn.id]
            job.publish(ending, last=True)

    async def _generate(self, job: Job, request: Request, tab: Tab, writer: BackgroundWriter) -> bytes:
        """Returns the stream's ending, which must wait until the turn is stored."""
        generation = await self._gateway.generate(request, tab, writer.can_write, relay=False)
        with contextlib.closing(generation):
            if not request.stream:
                writer.whole(Reply(generation.opening))
                return b""
            data = writer.stream(generation.opening)
            while not generation.done:
                job.publish(data)
                data = writer.stream(await generation.read(writer.flush_in))
            return data
