"""Whole replies, and how events add up to one."""

from array import array
from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Raw, Struct
from msgspec.structs import replace

from dragoman.core.events import (
    CandidateEnd,
    Cite,
    Delta,
    End,
    Event,
    Finish,
    Logprobs,
    PartEnd,
    PartStart,
    Start,
    TokenLogprob,
)
from dragoman.core.hosted import Citation
from dragoman.core.messages import Extras, Part, Text, Thinking
from dragoman.core.usage import Usage


class Candidate(Struct, gc=False):
    index: int
    parts: list[Part] = []
    finish: Finish | None = None
    logprobs: list[TokenLogprob] = []
    extras: Extras | None = None
    citations: list[Citation] = []


class Reply:
    """Grows as events are added."""

    __slots__ = ("_candidates", "_open", "extras", "id", "model", "size", "usage")

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.id: str | None = None
        self.model: str | None = None
        self.size = 0  # Characters so far.
        self.usage: Usage | None = None
        self.extras: Extras | None = None
        self._candidates: dict[int, Candidate] = {}
        self._open: dict[int, tuple[Part, list[str]]] = {}
        self.add(events)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if type(event) is Delta:
                self._open[event.candidate][1].append(event.text)
                self.size += len(event.text)
            elif type(event) is PartStart:
                self._open[event.candidate] = (event.part, [])
            elif type(event) is PartEnd:
                part, pieces = event.part, self._open.pop(event.candidate)[1]
                if type(part) is Text:
                    part = replace(part, text="".join(pieces))
                self._candidate(event.candidate).parts.append(part)
            elif type(event) is CandidateEnd:
                candidate = self._candidate(event.candidate)
                candidate.finish, candidate.extras = event.finish, event.extras
            elif type(event) is Start:
                self.id, self.model = event.id, event.model
            elif type(event) is End:
                self.usage, self.extras = event.usage, event.extras
            elif type(event) is Logprobs:
                self._candidate(event.candidate).logprobs.extend(event.tokens)
            elif type(event) is Cite:
                self._candidate(event.candidate).citations.append(event.citation)

    @property
    def candidates(self) -> list[Candidate]:
        """The candidates so far, with text that is still arriving but no unfinished tool call."""
        current = dict(self._candidates)
        for index, (part, pieces) in self._open.items():
            if isinstance(part, Text | Thinking):
                pieces[:] = ["".join(pieces)]
                candidate = self._candidate(index)
                current[index] = replace(candidate, parts=[*candidate.parts, replace(part, text=pieces[0])])
        return [current[index] for index in sorted(current)]

    def _candidate(self, index: int) -> Candidate:
        candidate = self._candidates.get(index)
        if candidate is None:
            candidate = self._candidates[index] = Candidate(index)
        return candidate


Vector: TypeAlias = "list[float] | array[float] | Raw"  # A Raw is a JSON array of numbers.


class Embeddings(Struct, gc=False):
    vectors: list[Vector]
    usage: Usage | None = None
    model: str | None = None
    extras: Extras | None = None
