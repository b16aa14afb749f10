"""An Anthropic provider's replies. A whole reply's blocks are read as a stream's that have no deltas."""

from typing import Any

import msgspec

from dragoman.core.errors import bad_upstream
from dragoman.core.events import Finish, Reason
from dragoman.core.messages import Thinking, ToolCall
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.anthropic import wire
from dragoman.dialects.anthropic.blocks import plain
from dragoman.dialects.anthropic.errors import read_error
from dragoman.dialects.anthropic.hosted import DIRECT, HostedReader, read_source
from dragoman.dialects.anthropic.usage import read_usage, update
from dragoman.dialects.anthropic.wire import NAME, REDACTED
from dragoman.dialects.common.media import read_string
from dragoman.dialects.common.reader import ReadOptions, ReplyReader, Track
from dragoman.dialects.common.wire import (
    as_object,
    checked_object,
    decode,
    decode_any,
    encode,
    extend,
    gather,
    present,
    readable,
)

# Any other reason is a failure. A turn that was paused is unfinished, like one that ran out of tokens.
_REASONS: dict[str, Reason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "server_timeout": "length",
    "compaction": "length",
    "refusal": "content_filter",
}
_PATH = "content[]"
_decode_event = msgspec.json.Decoder(wire.Event).decode


class AnthropicReader(ReplyReader):
    dialect = NAME
    wants_work_back = True

    def __init__(self, options: ReadOptions) -> None:
        super().__init__(options)
        self._usage: wire.Usage | None = None
        self._hosted = HostedReader()
        self._block: wire.Block | None = None
        self._pieces: list[str] = []  # Of a block that has no neutral form.
        self._encrypted: str | None = None  # Of a compaction block.
        self._citations: list[dict[str, Any]] = []
        self._text_start = 0
        self._searches = 0
        self._refusals: tuple[object, ...] = ()
        self._last_frame = b'{"type":"message_stop"}'

    def read_usage(self) -> Usage | None:
        if self._usage is None:
            return None
        usage = read_usage(self._usage, self._searches, self._refusals)
        return usage if usage.total else None

    def closing_frames(self) -> list[bytes]:
        return [self._last_frame] if self.streamed else []

    def track(self, index: int) -> Track:
        if not self.started:  # The stream lacks `message_start`, but clients' streams need a beginning.
            self.start(None, None)
        return super().track(index)

    def wind_up(self) -> None:
        if self._block:
            self._close_block(self.track(0))

    def read_frame(self, payload: bytes) -> bytes | None:
        if not self.streamed:
            reply = decode(payload, wire.Reply)
            if present(reply.error):
                raise read_error(200, payload)
            self._read_message(reply)
            return payload
        try:
            event = _decode_event(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if payload == b"[DONE]":
                return None
            event = decode(payload, wire.Event)
        kind, delta = event.type, event.delta
        if kind == "content_block_delta" and delta:
            if delta.text:
                (self.tracks.get(0) or self.track(0)).text(delta.text)
            else:
                self._read_delta(delta, self.track(0))
        elif kind == "content_block_start" and event.content_block:
            self._open_block(event.content_block, self.track(0))
        elif kind == "content_block_stop":
            self._close_block(self.track(0))
        elif kind == "message_start" and isinstance(event.message, wire.Reply):
            self._read_message(event.message)
        elif kind == "message_delta":
            self._read_ending(delta or wire.Ending(), event.usage)
        elif kind == "message_stop":
            self._last_frame = payload
            self.end()
            return None
        elif kind == "error" or present(event.error):
            raise read_error(200, payload)
        elif kind == "message":  # From a server that ignores `stream`.
            raise bad_upstream("sent a whole reply where a stream was asked for")
        return payload

    def _read_message(self, reply: wire.Reply) -> None:
        self.start(reply.id, reply.model)
        for block in reply.content or ():
            self._open_block(block, track := self.track(0))
            self._close_block(track)
        self._read_ending(reply, reply.usage)

    def _read_ending(self, ending: wire.Ending, usage: wire.Usage | None) -> None:
        if usage and self._usage:
            update(self._usage, usage)
        elif usage:
            self._usage = usage
        if reason := ending.stop_reason:
            said = ending.stop_details.get("explanation") if ending.stop_details else None
            message = said if isinstance(said, str) else None
            neutral = _REASONS.get(reason, "failed")
            self.track(0).finish = Finish(neutral, reason, NAME, message, stop_sequence=ending.stop_sequence)
        if ending.stop_details:
            if reason == "refusal":
                self._refusals += (ending.stop_details.get("category"),)
            self.extras = extend(self.extras, NAME, ("stop_details",), ending.stop_details)
        if ending.container and present(ending.container):
            self.extras = extend(self.extras, NAME, ("container",), ending.container)

    def _open_block(self, block: wire.Block, track: Track) -> None:
        if self._block:
            self._close_block(track)
        self._block, kind = block, block.type
        if kind == "text":
            self._text_start = len(track.answer)
            if block.citations and present(block.citations):
                self._citations = decode(block.citations, list[dict[str, Any]], f"{_PATH}.citations")
            if present(block.text) and (text := read_string(block.text, f"{_PATH}.text")):
                track.text(text)
        elif kind == "thinking":
            track.start(Thinking("", signature=self.sign(block.signature) if block.signature else None))
            if block.thinking:
                track.thinking(block.thinking)
        elif kind == "redacted_thinking":
            track.start(Thinking("", signature=self.sign(REDACTED + (block.data or ""))))
        elif kind == "tool_use":
            if not (block.id and block.name):
                raise bad_upstream("sent a tool call without an id or a name")
            call = ToolCall(block.id, self.tool_name(block.name), "", path=_PATH)
            call.extras = gather(NAME, ((), block), caller=None if block.caller == DIRECT else block.caller)
            track.start(call)

    def _read_delta(self, delta: wire.Delta, track: Track) -> None:
        kind = self._block.type if self._block else None
        self._encrypted = delta.encrypted_content or self._encrypted
        if delta.thinking:
            track.thinking(delta.thinking)
        elif delta.partial_json and kind == "tool_use" and type(track.open) is ToolCall:
            track.arguments(delta.partial_json)
        elif delta.signature and type(track.open) is Thinking:
            earlier = track.open.signature.value if track.open.signature else ""
            track.open.signature = self.sign(earlier + delta.signature)
        elif delta.citation:
            self._citations.append(delta.citation)
        elif isinstance(piece := delta.partial_json or delta.content, str):
            if kind is None:
                raise bad_upstream("sent part of a content block that it had not opened")
            self._pieces.append(piece)
            track.size += len(piece)

    def _close_block(self, track: Track) -> None:
        block, self._block = self._block, None
        if block is None:
            return
        if block.type == "text":  # Its part stays open: Claude splits one answer at each citation.
            for citation in self._citations:
                span = self._text_start, len(track.answer)
                track.cite_bytes(read_source(citation), *span, (NAME, encode(citation)))
            self._citations = []
        elif block.type in ("thinking", "redacted_thinking", "tool_use"):
            if type(track.open) is ToolCall and not track.pieces:
                track.arguments(readable(checked_object(block.input, f"{_PATH}.input") or b"{}"))
            track.close()
        else:
            body, streamed = plain(block, _PATH), "".join(self._pieces)
            if streamed and "input" in body:
                body["input"] = decode_any(as_object(streamed) or b"{}")
            elif streamed:
                body["content"] = streamed
            if self._encrypted:
                body["encrypted_content"], self._encrypted = self._encrypted, None
            if block.type == "fallback":
                trigger = body.get("trigger")
                self._refusals += (trigger.get("category") if isinstance(trigger, dict) else "unknown",)
            part = self._hosted.read(body, _PATH)
            self._searches += bool(part.step and part.step.kind == "search" and part.step.ok)
            track.whole(part)
        self._pieces.clear()


def read_count(body: bytes) -> TokenCount:
    reply = decode(body, wire.CountReply)
    return TokenCount(reply.input_tokens, gather(NAME, ((), reply)))
