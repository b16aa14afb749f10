"""A reply that is let through in stretches, each after it has been rated."""

import time
from collections import defaultdict

from dragoman.core.errors import Fault, GatewayError
from dragoman.core.events import (
    CandidateEnd,
    Cite,
    Delta,
    End,
    Event,
    Failure,
    Finish,
    PartEnd,
    Start,
    Verbatim,
)
from dragoman.core.messages import Media, Text, Thinking
from dragoman.core.requests import Request
from dragoman.core.safety import Scores, ratings_of, worst
from dragoman.dialects.gemini.safety import blocked_prompt, rated_ending
from dragoman.gateway.generation import Generation
from dragoman.gateway.judging import together
from dragoman.gateway.metering import Meter
from dragoman.gateway.safety.material import OVERLAP, items_in
from dragoman.gateway.safety.screen import Screen

# Stretches, in characters, start short for the sake of the first words, and double for the sake of cost.
_FIRST_STRETCH = 200
_LONGEST_STRETCH = 1600
_LONGEST_WAIT = 1.0  # Seconds. A slow model's text is rated before it fills a stretch.


class _Watch:
    """One candidate."""

    def __init__(self) -> None:
        self.context = ""  # The end of what has been rated.
        self.text: list[str] = []
        self.media: list[Media] = []
        self.scores: Scores = {}
        self.blocked = False


class Screened(Generation):
    """Stands in for a generation. Call `prompt_passes`, and if it does, `follow`."""

    def __init__(self, screen: Screen, request: Request, meter: Meter) -> None:
        super().__init__(meter, lambda _: True)
        self._screen = screen
        self._shows_thoughts = bool(request.reasoning and request.reasoning.show)
        self._candidates = request.candidates or 1
        self._watches: defaultdict[int, _Watch] = defaultdict(_Watch)
        self._held: list[Event] = []
        self._unrated = 0
        self._stretch: float = _FIRST_STRETCH
        self._due: float | None = None

    async def prompt_passes(self, sent: Request) -> bool:
        """If not, this is the whole reply."""
        scores = await self._screen.rate_prompt(sent)
        if self._screen.blocks(scores):
            self.opening, self.done = blocked_prompt(ratings_of(scores, self._screen.thresholds)), True
            self._meter.succeed(None)
        return not self.done

    async def follow(self, inner: Generation) -> Generation:
        """Reads up to the first rated stretch, so that an early failure still has an HTTP status."""
        self._inner, call = inner, self._meter.tab.call
        self._hold(inner.opening)
        inner.opening = []
        self.opening = await self._next_stretch()
        call.first_output_ms = call.first_output_ms and call.elapsed_ms()
        return self

    async def read(self, wait: float | None = None) -> list[Event]:
        try:
            return await self._next_stretch()
        except GatewayError as error:
            self.done = True
            self._inner.hang_up()
            self._meter.fail(error)
            self._meter.tab.call.error = error  # The model's own attempt may have ended well.
            return [Failure(error)]

    def close(self) -> None:
        if not self.done:
            self._inner.close()

    async def _next_stretch(self) -> list[Event]:
        inner = self._inner
        while True:
            while not inner.done and self._unrated < self._stretch:
                wait = self._due and self._due - time.monotonic()
                if wait is not None and wait <= 0:
                    break
                self._hold(await inner.read(wait))
            try:
                await together(self._meter.tab, map(self._rate, self._watches.values()))
            except GatewayError as error:
                if inner.done or error.fault is not Fault.RATE_LIMITED:
                    raise
                # The answer's own hold may fill the budget until its end, so the rest is rated then.
                self._stretch, self._due = float("inf"), None
            else:
                if events := self._release():
                    return events

    def _hold(self, events: list[Event]) -> None:
        for event in events:
            assert not isinstance(event, Verbatim)
            if isinstance(event, Failure):
                raise event.error
            if isinstance(event, Start | End):
                self._held.append(event)
                continue
            watch = self._watches[event.candidate]
            if isinstance(event, Delta):
                if event.kind == "arguments" or (event.kind == "thinking" and not self._shows_thoughts):
                    continue  # The part's end has all of it.
                self._note(watch, event.text)
            elif isinstance(event, PartEnd) and not isinstance(event.part, Text | Thinking):
                for item in items_in([event.part]):
                    self._note(watch, item)
            elif isinstance(event, Cite):
                source = event.citation.source
                self._note(watch, "".join(f"\n{text}" for text in (source.title, source.quote) if text))
            elif isinstance(event, CandidateEnd) and event.finish.message:
                self._note(watch, f"\n{event.finish.message}")
            self._held.append(event)

    def _note(self, watch: _Watch, item: str | Media) -> None:
        if watch.blocked or not item:
            return
        if isinstance(item, str):
            watch.text.append(item)
        else:
            watch.media.append(item)
        self._unrated += len(item) if isinstance(item, str) else _LONGEST_STRETCH
        if self._due is None and self._stretch <= _LONGEST_STRETCH:
            self._due = time.monotonic() + _LONGEST_WAIT

    async def _rate(self, watch: _Watch) -> None:
        if watch.text or watch.media:
            text = watch.context + "".join(watch.text)
            watch.scores = worst(watch.scores, await self._screen.rate_answer([text, *watch.media]))
            watch.blocked = self._screen.blocks(watch.scores)
            watch.context, watch.text, watch.media = text[-OVERLAP:], [], []

    def _release(self) -> list[Event]:
        held, inner = self._held, self._inner
        self._held, self._unrated, self._due = [], 0, None
        self._stretch = min(2 * self._stretch, _LONGEST_STRETCH)
        if not inner.done and sum(watch.blocked for watch in self._watches.values()) >= self._candidates:
            inner.hang_up()  # Nothing more can be shown, so nothing more should be paid for.
            inner.done = True
            self._meter.succeed(None)
            held += [*(CandidateEnd(index, Finish("stop")) for index in sorted(self._watches)), End()]
        self.done = inner.done
        events: list[Event] = []
        for event in held:
            if isinstance(event, CandidateEnd):
                ratings = ratings_of(self._watches[event.candidate].scores, self._screen.thresholds)
                events.append(rated_ending(event, ratings, self._meter.tab.call.reply_losses))
            elif (
                isinstance(event, Start | End | Failure | Verbatim)
                or not self._watches[event.candidate].blocked
            ):
                events.append(event)
        return events
