"""Converse's replies. A whole block is read as the start, delta and stop that a stream would give."""

import msgspec
import pybase64

from dragoman.core.errors import bad_upstream
from dragoman.core.events import Finish, Reason
from dragoman.core.hosted import Source, Step
from dragoman.core.messages import Media, Thinking, ToolCall
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.bedrock import wire
from dragoman.dialects.bedrock.errors import read_error
from dragoman.dialects.bedrock.eventstream import DAMAGED, EventStreamDecoder
from dragoman.dialects.bedrock.wire import NAME, REDACTED
from dragoman.dialects.common.media import read_base64
from dragoman.dialects.common.reader import CUT_OFF, ReadOptions, ReplyReader
from dragoman.dialects.common.wire import as_object, decode, decode_any, present, readable

# Any other reason, such as malformed_tool_use or one that Amazon adds later, is a failure.
_REASONS: dict[str, Reason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "content_filter",
}
_decode_frame = msgspec.json.Decoder(wire.Frame).decode


class _Held:
    """What a block has given that is of use only at its end."""

    __slots__ = ("data", "image", "input", "result", "signature", "sources", "system_tool")

    def __init__(self) -> None:
        self.signature = self.input = self.system_tool = self.image = ""
        self.data = b""  # Redacted reasoning, or an image.
        self.result: wire.ToolResult | None = None
        self.sources: list[Source] = []


class ConverseReader(ReplyReader):
    dialect = NAME
    trailer = b'"p":'
    framing = EventStreamDecoder

    def __init__(self, options: ReadOptions) -> None:
        super().__init__(options)
        self._track = self.track(0)
        self._counts: wire.TokenUsage | None = None
        self._tier: str | None = None
        self._searches = 0
        self._index: int | None = None  # Of the open block.
        self._origin = 0  # Where its text starts in the answer.
        self._held: _Held | None = None
        self._waiting: list[wire.Frame] = []

    def read_usage(self) -> Usage | None:
        counts = self._counts
        if counts is None:
            return None
        written = counts.cacheWriteInputTokens or 0
        details = counts.cacheDetails or ()
        for_an_hour = min(sum(each.inputTokens for each in details if each.ttl == "1h"), written)
        usage = Usage(
            input=counts.inputTokens,
            output=counts.outputTokens,
            cache_read=counts.cacheReadInputTokens or 0,
            cache_write=written - for_an_hour,
            cache_write_1h=for_an_hour,
            searches=self._searches,
            service_tier=self._tier,
        )
        usage.unlisted_input = max(counts.totalTokens - usage.total, 0)
        return usage

    def read_frame(self, payload: bytes) -> None:
        try:
            frame = _decode_frame(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if payload is DAMAGED:
                raise bad_upstream("sent an event stream that is damaged, or is not one") from None
            frame = decode(payload, wire.Frame)
        delta = frame.delta
        if delta is not None and delta.text and frame.contentBlockIndex == self._index and self.started:
            self._track.text(delta.text)
            return
        if frame.error or frame.message:
            raise read_error(200, payload)
        if not self.started:
            self.start(None, None)
        if delta or frame.start or frame.contentBlockIndex is not None:
            self._read_block_event(frame)
        else:
            self._read_envelope(frame)

    def wind_up(self) -> None:
        if self._track.finish is None:
            raise bad_upstream(CUT_OFF if self.streamed else "sent a reply with no answer or no stop reason")
        self._stop_all()

    def _read_envelope(self, frame: wire.Frame) -> None:
        if frame.output and frame.output.message:
            for block in frame.output.message.content:
                self._start_block(block)
                self._stop_block()
        if reason := frame.stopReason:
            self._stop_all()
            fields = frame.additionalModelResponseFields
            sequence = fields.get("stop_sequence") if isinstance(fields, dict) else None
            sequence = sequence if isinstance(sequence, str) else None
            self._track.finish = Finish(_REASONS.get(reason, "failed"), reason, NAME, stop_sequence=sequence)
        self._counts = frame.usage or self._counts
        if frame.serviceTier:
            self._tier = frame.serviceTier.type
        if present(frame.trace):
            self.options.losses.drop("trace")

    def _read_block_event(self, frame: wire.Frame) -> None:
        if frame.contentBlockIndex != self._index:
            if type(self._track.open) is ToolCall:  # Its arguments may go on after this event.
                self._waiting.append(frame)
                return
            self._stop_block()
            self._index = frame.contentBlockIndex
        if frame.start:
            self._start_block(frame.start)
        elif frame.delta:
            self._read_delta(frame.delta)
        else:
            self._stop_block()
            self._read_waiting()

    def _read_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for frame in sorted(waiting, key=lambda frame: frame.contentBlockIndex or 0):
            self._read_block_event(frame)

    def _stop_all(self) -> None:
        self._stop_block()
        while self._waiting:
            self._read_waiting()
            self._stop_block()

    def _hold(self) -> _Held:
        self._held = self._held or _Held()
        return self._held

    def _start_block(self, block: wire.Block) -> None:
        track = self._track
        if block.text:
            track.text(block.text)
        elif use := block.toolUse:
            arguments = readable(bytes(use.input)) if present(use.input) else ""
            if use.type == "server_tool_use":
                self._hold().system_tool, self._hold().input = use.name, arguments
                return
            track.start(ToolCall(use.toolUseId, self.tool_name(use.name), ""))
            if arguments:
                track.arguments(arguments)
        elif block.reasoningContent:
            self._read_reasoning(block.reasoningContent)
        elif cited := block.citationsContent:
            if text := "".join(passage.text for passage in cited.content):
                track.text(text)
            self._hold().sources += map(_source, cited.citations)
        elif block.toolResult:
            self._hold().result = block.toolResult
        elif block.image:
            self._read_image(block.image)
        for name in block.unknown or ():
            self.options.losses.drop(f"content[].{name}")

    def _read_delta(self, delta: wire.BlockDelta) -> None:
        track, held = self._track, self._held
        if delta.text:
            track.text(delta.text)
        elif delta.toolUse:
            if held and held.system_tool:
                held.input += delta.toolUse.input
            elif type(track.open) is not ToolCall:
                raise bad_upstream("sent arguments for a tool call that it had not started")
            elif delta.toolUse.input:
                track.arguments(delta.toolUse.input)
        elif delta.reasoningContent:
            self._read_reasoning(delta.reasoningContent)
        elif delta.citation:
            self._hold().sources.append(_source(delta.citation))
        elif delta.toolResult and held and held.result:
            held.result.content += delta.toolResult
        elif delta.image:
            self._read_image(delta.image)
        for name in delta.unknown or ():
            self.options.losses.drop(f"content[].{name}")

    def _read_reasoning(self, reasoning: wire.Reasoning) -> None:
        said = reasoning.reasoningText or reasoning
        if said.text:
            self._track.thinking(said.text)
        if said.signature or reasoning.redactedContent:
            held = self._hold()
            held.signature += said.signature or ""
            held.data += reasoning.redactedContent or b""

    def _read_image(self, image: wire.Image) -> None:
        held = self._hold()
        held.image = held.image or image.format
        if image.source and image.source.bytes:
            held.data += read_base64(image.source.bytes, "image.source.bytes")

    def _stop_block(self) -> None:
        track, held, self._held, self._index = self._track, self._held, None, None
        if held is not None:
            self._release(held)
        track.close()
        self._origin = len(track.answer)

    def _release(self, held: _Held) -> None:
        track = self._track
        for source in held.sources:
            track.cite_bytes(source, self._origin, len(track.answer))
        if held.image:
            if not held.data:
                raise bad_upstream("sent an image with no content")
            track.whole(Media(f"image/{held.image}", held.data))
        elif held.signature or held.data:
            if type(track.open) is not Thinking:
                track.start(Thinking(""))
            assert track.open is not None
            value = REDACTED + pybase64.b64encode_as_string(held.data) if held.data else held.signature
            track.open.signature = self.sign(value)
        elif held.system_tool:
            self._system_tool(held.system_tool, held.input)
        elif held.result and "code" in (held.result.type or ""):
            track.step(_code_result(held.result))

    def _system_tool(self, name: str, arguments: str) -> None:
        given = decode_any(arguments) if as_object(arguments) else {}
        if "code" in name:
            self._track.step(Step("code", text=str(given.get("snippet", arguments))))
        elif "grounding" in name:
            self._searches += 1
            self._track.step(Step("search", queries=(str(given["query"]),) if "query" in given else ()))
        else:
            self.options.losses.drop(name)


def _source(citation: wire.Citation) -> Source:
    quote = "".join(passage.text for passage in citation.sourceContent) or None
    if web := citation.location and citation.location.web:
        return Source(web.url, citation.title or web.domain, quote)
    return Source(citation.source, citation.title, quote, "document")


def _code_result(result: wire.ToolResult) -> Step:
    text, failed = "", result.status == "error"
    for item in result.content:
        run = item.json if isinstance(item.json, dict) else {}
        text += item.text or f"{run.get('stdOut') or ''}{run.get('stdErr') or ''}"
        failed = failed or bool(run.get("isError"))
    return Step("code_result", text=text, ok=not failed)


def read_count(body: bytes) -> TokenCount:
    return TokenCount(decode(body, wire.CountResponse).inputTokens)
