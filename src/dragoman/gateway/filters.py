"""Emulations that work on a reply's events."""

import re
from collections import defaultdict
from typing import Protocol

import msgspec
from msgspec import Raw

from dragoman.core.calls import Call
from dragoman.core.events import CandidateEnd, Cite, Delta, Event, Finish, Logprobs, PartEnd, PartStart
from dragoman.core.messages import Text, Thinking, ToolCall

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Filter(Protocol):
    def __call__(self, events: list[Event]) -> list[Event]: ...


def without_alternatives(events: list[Event]) -> list[Event]:
    for event in events:
        if type(event) is Logprobs:
            for token in event.tokens:
                token.alternatives = []
    return events


class StopAt:
    """Ends a candidate's text at a stop sequence. The reply is still read to its end, for its usage."""

    def __init__(self, sequences: tuple[str, ...]) -> None:
        self._sequences = sequences
        self._held: dict[int, str] = {}
        self._stopped: dict[int, str] = {}

    def __call__(self, events: list[Event]) -> list[Event]:
        passed: list[Event] = []
        for event in events:
            if (
                isinstance(event, PartStart | Delta | PartEnd | Logprobs | Cite)
                and event.candidate in self._stopped
            ):
                continue
            if type(event) is Delta and event.kind == "text":
                passed += self._scan(event.candidate, self._held.pop(event.candidate, "") + event.text)
                continue
            if type(event) is PartEnd and (held := self._held.pop(event.candidate, "")):
                passed.append(Delta(event.candidate, "text", held))
            if type(event) is CandidateEnd and event.candidate in self._stopped:
                event = CandidateEnd(
                    event.candidate, Finish("stop", stop_sequence=self._stopped[event.candidate])
                )
            passed.append(event)
        return passed

    def _scan(self, candidate: int, text: str) -> list[Event]:
        # The sequence that is complete first wins, so the result does not depend on the size of deltas.
        found = [(at + len(stop), at) for stop in self._sequences if (at := text.find(stop)) >= 0]
        keep = min(found)[1] if found else min(_unfinished_from(text, stop) for stop in self._sequences)
        events: list[Event] = [Delta(candidate, "text", text[:keep])] if keep else []
        if found:
            self._stopped[candidate] = text[keep : min(found)[0]]
            return [*events, PartEnd(candidate, Text(""))]
        self._held[candidate] = text[keep:]
        return events


def _unfinished_from(text: str, stop: str) -> int:
    """Where an ending of the text could still become the stop sequence."""
    at = text.find(stop[0], max(len(text) - len(stop) + 1, 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at


class Unwrap:
    """Takes an answer out of the JSON that the provider needed around it: a property, or quotes."""

    def __init__(self, property_name: str | None) -> None:
        self._property = property_name
        self._held: dict[int, list[str]] = {}

    def __call__(self, events: list[Event]) -> list[Event]:
        passed: list[Event] = []
        for event in events:
            if type(event) is Delta and event.kind == "text":
                self._held.setdefault(event.candidate, []).append(event.text)
                continue
            if type(event) is PartEnd and (held := self._held.pop(event.candidate, None)):
                passed.append(Delta(event.candidate, "text", self._inner("".join(held))))
            passed.append(event)
        return passed

    def _inner(self, text: str) -> str:
        try:
            if self._property is None:
                return msgspec.json.decode(text, type=str)
            return bytes(msgspec.json.decode(text, type=dict[str, Raw])[self._property]).decode()
        except (msgspec.DecodeError, KeyError, RecursionError):
            return text  # Cut short or never wrapped: the finish reason says which.


class AnswerFromCall:
    """Turns the hidden tool's call into the answer. Remarks that would spoil it become thinking."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._held: dict[int, list[Event]] = {}
        self._answering: set[int] = set()
        self._really_called: set[int] = set()

    def __call__(self, events: list[Event]) -> list[Event]:
        return [passed for event in events for passed in self._convert(event)]

    def _convert(self, event: Event) -> list[Event]:
        if not isinstance(event, PartStart | Delta | PartEnd | CandidateEnd):
            return [event]
        index = event.candidate
        if index in self._answering:
            if isinstance(event, Delta):
                return [Delta(index, "text", event.text)]
            self._answering.discard(index)
            return [PartEnd(index, Text(""))]
        part = event.part if isinstance(event, PartStart | PartEnd) else None
        if type(part) is Text or (isinstance(event, Delta) and event.kind == "text"):
            self._held.setdefault(index, []).append(event)
            return []
        held = self._held.pop(index, [])
        if type(part) is ToolCall and part.name == self._name:
            self._answering.add(index)
            remarks = "".join(each.text for each in held if isinstance(each, Delta))
            thought: list[Event] = [
                PartStart(index, Thinking("")),
                Delta(index, "thinking", remarks),
                PartEnd(index, Thinking(remarks)),
            ]
            return [*(thought if remarks else []), PartStart(index, Text(""))]
        if type(part) is ToolCall:
            self._really_called.add(index)
        if (
            isinstance(event, CandidateEnd)
            and event.finish.reason == "tool_calls"
            and index not in self._really_called
        ):
            event = CandidateEnd(index, Finish("stop"), event.extras)
        return [*held, event]


class JsonAnswer:
    """For a model that was only told to answer in JSON: takes off a code fence, and notices prose."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._texts: defaultdict[int, list[str]] = defaultdict(list)
        self._fenced: dict[int, bool] = {}  # Known from a text's first mark on.

    def __call__(self, events: list[Event]) -> list[Event]:
        return [passed for event in events for passed in self._convert(event)]

    def _convert(self, event: Event) -> list[Event]:
        if type(event) is Delta and event.kind == "text":
            self._texts[event.candidate].append(event.text)
            if event.text.strip():
                self._fenced.setdefault(event.candidate, event.text.lstrip().startswith("`"))
            return [] if self._fenced.get(event.candidate) else [event]
        if type(event) is PartEnd and self._fenced.pop(event.candidate, False):
            text = "".join(self._texts[event.candidate]).strip()
            inner = _FENCED.fullmatch(text)
            self._texts[event.candidate] = [text := inner[1].strip() if inner else text]
            return [Delta(event.candidate, "text", text), event]
        if type(event) is CandidateEnd and event.finish.reason == "stop":
            try:
                msgspec.json.decode("".join(self._texts.pop(event.candidate, ())), type=Raw)
            except (msgspec.DecodeError, RecursionError):
                self._call.reply_losses.drop("output format")
                if self._call.strict:
                    return [CandidateEnd(event.candidate, Finish("failed", "an answer that is not JSON"))]
        return [event]
