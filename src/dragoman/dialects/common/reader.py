"""The part of reading a provider's reply that is the same in every dialect."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, MutableSequence
from itertools import repeat
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from dragoman.core.errors import Fault, GatewayError, bad_upstream
from dragoman.core.events import (
    CandidateEnd,
    Cite,
    Delta,
    DeltaKind,
    End,
    Event,
    Failure,
    Finish,
    PartEnd,
    PartStart,
    Start,
    Verbatim,
)
from dragoman.core.hosted import Citation, Source, Step
from dragoman.core.losses import Losses
from dragoman.core.messages import Extras, Opaque, Part, Signature, Text, Thinking, ToolCall, decoded
from dragoman.core.requests import MAX_CANDIDATES
from dragoman.core.usage import Usage
from dragoman.dialects.common.envelopes import pack_work
from dragoman.dialects.common.runs import texts_alike
from dragoman.dialects.common.sse import SSEDecoder
from dragoman.dialects.common.wire import NotJSON, as_object

CUT_OFF = "ended its reply before finishing it"

_TEXT: "repeat[DeltaKind]" = repeat("text")
_LEAST_RUN = 8
_TRIES = 3  # For each read, as a try goes over all the frames that remain.


class Framing(Protocol):
    def feed(self, chunk: bytes) -> list[bytes]: ...

    def close(self) -> bytes:
        """Whatever follows the last whole frame."""


class ReadOptions(Struct, gc=False):
    issuer: str
    losses: Losses
    # Pass the provider's frames on, in place of their events.
    relay: bool = False
    # The client speaks another dialect, so what only this one can show must take its neutral form.
    translating: bool = True
    # A relayed stream shows the usage that the gateway asked for only if the client asked too.
    relay_usage: bool = True
    # Alias -> the client's name for the tool.
    tool_names: Mapping[str, str] = {}
    # The client has tools of its own, so the reply may come back as a step of an open loop.
    looping: bool = False
    output_limit: int | None = None


class Track:
    """One candidate's progress. It keeps one part open at a time."""

    __slots__ = (
        "answer",
        "broken_call",
        "called",
        "events",
        "extras",
        "finish",
        "index",
        "open",
        "packing",
        "pieces",
        "size",
        "steps",
        "work",
    )

    def __init__(
        self, index: int, events: MutableSequence[Event], packing: ReadOptions | None = None
    ) -> None:
        """With `packing`, hosted tools' blocks are also given as signed state."""
        self.index = index
        self.packing = packing
        self.work: tuple[Opaque, ...] = ()
        self.events = events
        self.open: Part | None = None
        self.pieces: list[str] = []
        self.size = 0
        self.answer = bytearray()  # All answer text so far, which citations point into.
        self.steps: list[Thinking | ToolCall] = []  # Finished ones, for clients that will not echo them.
        self.called = False
        self.broken_call = False
        self.finish: Finish | None = None
        self.extras: Extras | None = None

    def start(self, part: Part) -> None:
        if self.open is not None:
            self.close()
        if self.packing is not None:
            self._follow_work(part, self.packing)
        self.open = part
        self.size += 1
        self.called = self.called or type(part) is ToolCall
        self.events.append(PartStart(self.index, part))

    def _follow_work(self, part: Part, options: ReadOptions) -> None:
        if type(part) is Opaque and part.hosted:
            self.work += (part,) if part.body else ()
        elif self.work:
            packed, self.work = pack_work(list(self.work), options.issuer), ()
            # A client of the same dialect has the blocks themselves.
            (self.whole if options.translating else self.steps.append)(packed)

    def text(self, text: str) -> None:
        if type(self.open) is not Text:
            self.start(Text(""))
        self.size += len(text)
        self.answer += text.encode()
        self.events.append(Delta(self.index, "text", text))

    def thinking(self, text: str) -> None:
        if type(self.open) is not Thinking:
            self.start(Thinking(""))
        self.size += len(text)
        self.pieces.append(text)
        self.events.append(Delta(self.index, "thinking", text))

    def arguments(self, text: str) -> None:
        self.size += len(text)
        self.pieces.append(text)
        self.events.append(Delta(self.index, "arguments", text))

    def prose(self, part: Text | Thinking) -> None:
        """Continues the open part where it can, so that a signature does not split the answer."""
        if not (part.text or part.signature or part.extras):
            return
        current = self.open
        if type(current) is not type(part) or (current and current.signature and part.signature):
            self.start(type(part)(""))
        assert self.open is not None
        self.open.signature = part.signature or self.open.signature
        self.open.extras = part.extras or self.open.extras
        if part.text:
            (self.text if type(part) is Text else self.thinking)(decoded(part.text))

    def whole(self, part: Part) -> None:
        self.start(part)
        if type(part) is ToolCall:
            arguments, part.arguments = part.arguments, ""
            if arguments:
                self.arguments(arguments)
        self.close()

    def step(self, step: Step) -> None:
        """A hosted tool's work that is not a part of its own in the provider's dialect."""
        self.whole(Opaque("", step.kind, {}, hosted=True, step=step))

    def cite_bytes(
        self, source: Source, start: int, end: int, original: tuple[str, bytes] | None = None
    ) -> None:
        """Offsets that fall outside the answer or inside a character are moved back."""
        before = self.answer[: max(start, 0)].decode(errors="ignore")
        first = len(before.encode())
        text = self.answer[first : max(end, first)].decode(errors="ignore")
        span = (len(before), len(before) + len(text), first, first + len(text.encode()))
        self.events.append(Cite(self.index, Citation(source, text, *span, original)))

    def cite(self, source: Source, start: int, end: int, origin: int = 0) -> None:
        """In characters, counted from `origin`, which is an earlier length of `answer`."""
        rest = self.answer[origin:].decode()
        first, last = (origin + len(rest[: max(at, 0)].encode()) for at in (start, end))
        self.cite_bytes(source, first, last)

    def close(self) -> None:
        part = self.open
        if part is None:
            return
        if type(part) is ToolCall:
            if not "".join(self.pieces).strip():
                self.arguments("{}")
            part.arguments = "".join(self.pieces)
            self.broken_call = self.broken_call or as_object(part.arguments) is None
            self.steps.append(part)
        elif type(part) is Thinking:
            part.text = "".join(self.pieces)
            self.steps.append(part)
        self.pieces.clear()
        self.open = None
        self.events.append(PartEnd(self.index, part))


class ReplyReader(ABC):
    """Bytes in, events out. The last event is `End` or `Failure`, and then `done` is true."""

    dialect: str
    framing: Callable[[], Framing] = SSEDecoder
    # In a tool loop the provider wants its hosted tools' blocks back, between its thoughts as they were.
    wants_work_back = False
    # Where the padding or running counts begin that end each text frame.
    trailer = b'"obfuscation":'

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.done = False
        self.finished = False  # Done, and not by a failure.
        self.streamed = True
        self.tracks: dict[int, Track] = {}
        self.extras: Extras | None = None
        self.started = False
        self._tries = 0
        self._events: list[Event] = []
        # A relayed reply's parts are followed for its size and its finish, but their events go nowhere.
        self._part_events: MutableSequence[Event] = deque(maxlen=0) if options.relay else self._events
        self._framing = type(self).framing()

    @abstractmethod
    def read_frame(self, payload: bytes) -> bytes | None:
        """Adds a frame's content to the tracks. Returns the frame as a client should see it, if at all."""

    @abstractmethod
    def read_usage(self) -> Usage | None:
        """The latest counts that the provider has given."""

    def wind_up(self) -> None:  # noqa: B027
        """A dialect's last word on the tracks, before they are checked and closed."""

    @property
    def output_size(self) -> int:
        """Roughly the characters generated so far."""
        return sum(track.size for track in self.tracks.values())

    def feed(self, chunk: bytes) -> list[Event]:
        """Reads the next bytes of a stream. No bytes means that the stream has ended."""
        try:
            if chunk:
                self.read_payloads(self._framing.feed(chunk))
            else:
                self._read_last(self._framing.close())
        except GatewayError as error:
            self._fail(error)
        events = self._events.copy()
        self._events.clear()
        return events

    def read_whole(self, body: bytes) -> list[Event]:
        self.streamed = False
        try:
            self.read_payloads([body])
            if not self.done:
                self.end()
        except GatewayError as error:
            self._fail(error)
        return self._events

    def start(self, reply_id: str | None, model: str | None) -> None:
        self.started = True
        self._part_events.append(Start(reply_id or None, model or None))

    def track(self, index: int) -> Track:
        track = self.tracks.get(index)
        if track is None:
            if not 0 <= index < MAX_CANDIDATES:
                raise bad_upstream(f"sent a candidate with index {index}")
            packing = self.options if self.wants_work_back and self.options.looping else None
            track = self.tracks[index] = Track(index, self._part_events, packing)
        return track

    def sign(self, value: str) -> Signature:
        return Signature(self.dialect, value, self.options.issuer)

    def tool_name(self, name: str) -> str:
        return self.options.tool_names.get(name, name)

    def end(self) -> None:
        """Candidates finish only here, because some providers send content after a finish reason."""
        self.wind_up()
        if not self.tracks:
            raise bad_upstream(CUT_OFF if self.streamed else "sent a reply with no answer in it")
        finishes = [track.finish for track in self.tracks.values() if track.finish]
        if len(finishes) < len(self.tracks):
            raise bad_upstream(CUT_OFF)
        usage = self.read_usage()
        for track, finish in zip(self.tracks.values(), finishes, strict=True):
            track.close()
            if track.called:
                reason = "tool_calls" if finish.reason == "stop" else finish.reason
                finish = replace(finish, reason=reason, broken_call=track.broken_call)
            self._part_events.append(CandidateEnd(track.index, finish, track.extras))
        if self.options.relay:
            self._events.extend(map(Verbatim, self.closing_frames()))
        self._events.append(End(usage, self.extras))
        self.done = self.finished = True

    def closing_frames(self) -> list[bytes]:
        """Frames that a relayed reply still needs to be complete."""
        return []

    def read_payloads(self, payloads: list[bytes]) -> None:
        events, relay, at = self._events, self.options.relay, 0
        self._tries = _TRIES
        while at < len(payloads) and not self.done:
            payload, at = payloads[at], at + 1
            track = self.tracks.get(0) if len(payloads) - at >= _LEAST_RUN and self._tries else None
            before = (track.size, len(track.answer)) if track and type(track.open) is Text else None
            if (frame := self.read_frame(payload)) and relay:
                events.append(Verbatim(frame))
            if before and track and (frame is payload or not relay):
                at += self._read_run(payloads, at, track, *before)

    def _read_run(self, payloads: list[bytes], at: int, track: Track, size: int, length: int) -> int:
        """After a frame that added only text, reads at a stroke those that differ from it only in their text.

        Returns how many they were.
        """
        text = track.answer[length:].decode()
        if not text or track.size - size != len(text) or type(track.open) is not Text or len(self.tracks) > 1:
            return 0
        texts = texts_alike(payloads[at - 1 :], text, self.trailer)
        self._tries -= 1
        joined = "".join(texts)
        track.size += len(joined)
        track.answer += joined.encode()
        if self.options.relay:
            self._events += map(Verbatim, payloads[at : at + len(texts)])
        else:
            self._events += map(Delta, repeat(track.index), _TEXT, filter(None, texts))
        return len(texts)

    def _read_last(self, rest: bytes) -> None:
        try:
            if rest:
                self.read_payloads([rest])
        except NotJSON:
            raise bad_upstream(CUT_OFF) from None
        if not self.done:
            self.end()

    def _fail(self, error: GatewayError) -> None:
        self.done = True
        self._events.append(Failure(as_provider_fault(error)))


def as_provider_fault(error: GatewayError) -> GatewayError:
    """The decoders blame the client, but a reply that they cannot read is the provider's doing."""
    if error.fault in (Fault.MALFORMED, Fault.INVALID) and not error.native:
        problem = error.message.removeprefix("Request body: ")
        return bad_upstream(f"sent a reply that cannot be read ({problem})")
    return error
