"""One attempt to generate a reply on one model."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from dragoman.catalog.catalog import Target
from dragoman.core.errors import GatewayError, abandoned
from dragoman.core.events import CandidateEnd, End, Event, Failure, Finish
from dragoman.core.messages import Part
from dragoman.core.requests import Request
from dragoman.dialects.common.failures import failed_finish
from dragoman.dialects.common.names import tool_alias
from dragoman.dialects.common.reader import ReadOptions, ReplyReader
from dragoman.dialects.common.sides import Outgoing
from dragoman.gateway.adapt import Plan
from dragoman.gateway.legs import FanOut, Leg, Source
from dragoman.gateway.metering import Meter
from dragoman.providers.remote import Remote

# A stream that has opened without output is held this long, so that an early failure has an HTTP status.
# Where another model could take over, it is held until its first output.
_OPENING_SECONDS = 1.0


class Generation:
    """Once it has begun, it holds nothing of the request unless candidates are fanned out."""

    __slots__ = (
        "_can_write",
        "_filters",
        "_meter",
        "_readers",
        "_source",
        "done",
        "keep",
        "opening",
        "resume",
        "share",
        "witness",
    )

    def __init__(self, meter: Meter, can_write: Callable[[Finish], bool]) -> None:
        self._meter = meter
        self._can_write = can_write
        self._readers: list[ReplyReader] = meter.readers
        self._source: Source | None = None
        self.opening: list[Event] = []
        self.done = False
        # Is given each candidate's thinking and calls, and whether the client saw the provider's own frames.
        self.keep: Callable[[Sequence[Part], bool], None] | None = None
        self.share: Callable[[], Awaitable[None]] | None = None  # Lets other workers find what was kept.
        # Gives the next model's reply, after this one has failed in mid-stream.
        self.resume: Callable[[GatewayError], Awaitable[Generation]] | None = None
        self.witness: Callable[[list[Event]], None] | None = None  # Is shown the events after the opening.

    async def begin(
        self,
        remote: Remote,
        plan: Plan,
        outgoing: Outgoing,
        write: Callable[[Request], Outgoing],
        *,
        streaming: bool,
        relay: bool,
    ) -> None:
        """Reads up to the first output, or the whole reply if the client does not stream."""
        request, target, call = plan.request, self._meter.target, self._meter.tab.call
        self._filters = plan.filters
        options = ReadOptions(target.profile.issuer, call.reply_losses, relay_usage=request.wants_report)
        options.translating = request.dialect != remote.side.name
        options.output_limit = request.max_output_tokens
        if request.tools:
            options.looping = True
            options.tool_names = _aliases(request, target)
        plain = not (plan.filters or options.tool_names or request.wrap_tools) and plan.candidates == 1
        options.relay = relay and plain and request.stream == streaming

        async def start(outgoing: Outgoing) -> Leg:
            self._meter.waiting += 1
            try:
                body = await remote.send(target, outgoing)
            except GatewayError:
                self._meter.waiting -= 1
                raise
            self._meter.waiting -= 1
            self._readers.append(remote.side.reader(options))
            return Leg(body, self._readers[-1], request.stream)

        async def start_candidate(index: int) -> Leg:
            if index < 0:
                return await start(outgoing)
            if index:
                call.losses.emulate(request.path("candidates"))
            # The same seed would give the same candidate.
            single = replace(
                request, candidates=None, seed=None if request.seed is None else request.seed + index
            )
            return await start(write(single))

        if plan.candidates == 1:
            self._source = await start(outgoing)
        else:
            self._source = FanOut(start_candidate, plan.candidates, bool(request.candidates))
        events = self.opening = await self.read()
        wait = _OPENING_SECONDS if streaming and not self._meter.has_next else None
        while events and not self.done and not (streaming and self._has_output()):
            self.opening += (events := await self.read(wait))
        last = self.opening[-1]
        if type(last) is Failure and not (streaming and self._has_output()):
            raise last.error
        call.first_output_ms = call.elapsed_ms() if streaming else None

    def _has_output(self) -> bool:
        return any(reader.output_size for reader in self._readers)

    async def read(self, wait: float | None = None) -> list[Event]:
        """The next events; none if `wait` seconds pass first."""
        assert self._source is not None
        while True:
            if wait is None:
                events = await self._source.read()
            else:
                try:
                    async with asyncio.timeout(wait):
                        events = await self._source.read()
                except TimeoutError:
                    return []
            for emulate in self._filters:
                events = emulate(events)
            if events:
                if type(events[-1]) in (End, Failure):
                    events = self._finish(events)
                    if self.share:
                        await self.share()
                if self.witness:
                    self.witness(events)
                return events

    def _finish(self, events: list[Event]) -> list[Event]:
        self.done = True
        for event in events:
            if type(event) is CandidateEnd and not self._can_write(event.finish):
                kept = [other for other in events[:-1] if type(other) is not CandidateEnd]
                events = [*kept, Failure(failed_finish(event.finish))]
                break
        last = events[-1]
        if type(last) is End:
            self._meter.succeed(last.usage)
            if self.keep:
                for reader in self._readers:
                    for track in reader.tracks.values():
                        self.keep(track.steps, reader.options.relay)
        elif type(last) is Failure:
            self._meter.fail(last.error)
        self.hang_up()
        return events

    def close(self) -> None:
        """Safe to call again. A reply that has not ended is billed as abandoned."""
        if not self.done:
            self.hang_up()
            self._meter.fail(abandoned())

    def hang_up(self) -> None:
        if self._source is not None:
            self._source.close()
            self._source = None


class Replay(Generation):
    """A reply that is known already."""

    def __init__(self, events: list[Event]) -> None:
        self.opening, self.done, self.resume = events, True, None


def _aliases(request: Request, target: Target) -> dict[str, str]:
    profile = target.profile
    return {
        alias: tool.name for tool in request.tools if (alias := tool_alias(tool.name, profile)) != tool.name
    }
