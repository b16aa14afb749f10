"""The provider calls behind one reply: usually one, several where candidates are fanned out."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from dragoman.core.errors import GatewayError, internal_error
from dragoman.core.events import CandidateEnd, End, Event, Failure, Start, Verbatim
from dragoman.core.usage import Usage, add_usage
from dragoman.dialects.common.reader import ReplyReader
from dragoman.providers.bodies import Body

_PARALLEL_CALLS = 8


class Source(Protocol):
    async def read(self) -> list[Event]:
        """The next events, never none. Cancelling a read loses nothing."""

    def close(self) -> None: ...


class Leg:
    __slots__ = ("_body", "_streamed", "reader")

    def __init__(self, body: Body, reader: ReplyReader, streamed: bool) -> None:
        self._body = body
        self._streamed = streamed
        self.reader = reader

    async def read(self) -> list[Event]:
        try:
            if not self._streamed:
                return self.reader.read_whole(await self._body.read_all())
            while not (events := self.reader.feed(await self._body.read())):
                pass
        except GatewayError as error:
            return [Failure(error)]
        return events

    def close(self) -> None:
        self._body.close(self.reader.finished)


class FanOut:
    """Makes up a number of candidates from as many calls as it takes.

    A provider that was asked for them all gets one call first. Some ignore the number, and are then
    called again for the rest.
    """

    def __init__(self, start: Callable[[int], Awaitable[Leg]], wanted: int, asked_for_all: bool) -> None:
        self._start = start
        self._wanted = wanted
        self._queue: asyncio.Queue[list[Event]] = asyncio.Queue(1)
        self._slots = asyncio.Semaphore(_PARALLEL_CALLS)
        self._started = False
        self._endings: list[CandidateEnd] = []
        self._ends: list[End] = []
        self._task = asyncio.create_task(self._run(asked_for_all))

    async def read(self) -> list[Event]:
        return await self._queue.get()

    def close(self) -> None:
        self._task.cancel()

    async def _run(self, asked_for_all: bool) -> None:
        last: list[Event]
        try:
            async with asyncio.TaskGroup() as calls:
                if asked_for_all:
                    await self._pump(0)
                if not any(ending.finish.prompt_blocked for ending in self._endings):
                    for index in sorted(
                        set(range(self._wanted)) - {ending.candidate for ending in self._endings}
                    ):
                        calls.create_task(self._pump(index, single=True))
        except ExceptionGroup as failures:
            error = failures.exceptions[0]
            last = [Failure(error if isinstance(error, GatewayError) else internal_error(error))]
        else:
            usages: list[Usage | None] = [end.usage for end in self._ends]
            endings = sorted(self._endings, key=lambda ending: ending.candidate)
            last = [*endings, End(add_usage(usages), self._ends[0].extras)]
        await self._queue.put(last)

    async def _pump(self, index: int, single: bool = False) -> None:
        async with self._slots:
            leg = await self._start(index if single else -1)
            try:
                while not leg.reader.done:
                    events = await leg.read()
                    if passed := [event for event in events if self._passes(event, index, single)]:
                        await self._queue.put(passed)
            finally:
                leg.close()

    def _passes(self, event: Event, index: int, single: bool) -> bool:
        if isinstance(event, Failure):
            raise event.error
        if isinstance(event, Start):
            first, self._started = not self._started, True
            return first
        if isinstance(event, End):
            self._ends.append(event)
            return False
        assert not isinstance(event, Verbatim)
        if single:
            if event.candidate:
                return False
            event.candidate = index
        if isinstance(event, CandidateEnd):
            self._endings.append(event)
            return False
        return True
