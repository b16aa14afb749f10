"""Replies for an Anthropic client."""

from dragoman.core.calls import Call
from dragoman.core.events import (
    CandidateEnd,
    Cite,
    Delta,
    End,
    Event,
    Failure,
    Finish,
    PartEnd,
    PartStart,
    Start,
    Verbatim,
)
from dragoman.core.messages import Extras, Part, Signature, Text, Thinking, ToolCall
from dragoman.core.replies import Reply
from dragoman.core.requests import Request
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.anthropic import wire
from dragoman.dialects.anthropic.errors import write_error
from dragoman.dialects.anthropic.usage import write_usage
from dragoman.dialects.anthropic.wire import BILLING_LINE, NAME
from dragoman.dialects.anthropic.write_content import ContentWriter, carrier
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode, encode

_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_FRAME = b"event: %b\ndata: %b\n\n"
_DELTA_OPENING = b'{"type":"content_block_delta"'
_DELTA_FRAME = b"event: content_block_delta\ndata: %b\n\n"
_DELTAS = {
    kind: _DELTA_FRAME % (_DELTA_OPENING + b',"index":%%d,"delta":{"type":"%b_delta","%b":%%b}}' % names)
    for kind, names in {
        "text": (b"text", b"text"),
        "thinking": (b"thinking", b"thinking"),
        "arguments": (b"input_json", b"partial_json"),
        "signature": (b"signature", b"signature"),
        "citation": (b"citations", b"citation"),
    }.items()
}
_START = b'event: content_block_start\ndata: {"type":"content_block_start","index":%d,"content_block":%b}\n\n'
_STOP = b'event: content_block_stop\ndata: {"type":"content_block_stop","index":%d}\n\n'
_EMPTY_TEXT = {"type": "text", "text": "", "citations": None}
_EMPTY_THINKING = {"type": "thinking", "thinking": "", "signature": ""}
_PING_SECONDS = 10.0


def _frame(document: Document) -> bytes:
    return _FRAME % (document["type"].encode(), encode(document))


class AnthropicWriter:
    content_type = "text/event-stream"
    flush_in: float | None = None

    def __init__(self, request: Request, call: Call) -> None:
        self._call = call
        hidden = bool(request.reasoning and request.reasoning.show is False)
        call_ids = [part.id for turn in request.messages for part in turn.parts if type(part) is ToolCall]
        self._content = ContentWriter(call.reply_losses, hidden, _is_claude_code(request), call_ids)
        # A block's citations say where it must end, and other providers give them after the text.
        self._holds = any(tool.kind in ("web_search", "url_context") for tool in request.hosted_tools)
        self._held: list[Event] | None = None
        self._out: list[bytes] = []
        self._index = -1
        self._open = ""  # The kind of delta that the open block takes.
        self._signed: Signature | None = None  # Of the open block; a text's is still to be sent.
        self._finish: Finish | None = None

    def can_write(self, finish: Finish) -> bool:
        if finish.reason == "failed":
            return finish.dialect == NAME
        return not finish.broken_call or finish.reason == "length"

    def whole(self, reply: Reply) -> bytes:
        candidate = reply.candidates[0]
        assert candidate.finish is not None
        message = self._message(reply.id, reply.model, reply.usage)
        message["content"] = self._content.whole(candidate)
        if candidate.extras:
            self._call.reply_losses.discard(candidate.extras, "candidates[]")
        if reply.usage is None:
            self._call.losses.drop("usage")
        return encode(message | self._ending(candidate.finish, reply.extras))

    def stream(self, events: list[Event]) -> bytes:
        out = self._out
        for event in events:
            if type(event) is Delta and event.kind == self._open and not event.candidate:
                out.append(_DELTAS[event.kind] % (self._index, encode(event.text)))
            elif type(event) is Verbatim:
                out.append(_relayed(event.payload))
            elif getattr(event, "candidate", 0):  # The API has one answer, and only one was asked for.
                self._call.reply_losses.drop("candidates[]")
            elif self._held is not None and isinstance(event, PartStart | Delta | PartEnd | Cite):
                self._held.append(event)
            else:
                self._other(event)
        if not events:
            out.append(_frame({"type": "ping"}))
        data = b"".join(out)
        out.clear()
        return data

    def _other(self, event: Event) -> None:
        if type(event) is Delta:
            if event.kind == "text":
                self._start(_EMPTY_TEXT, "text")
                self._delta("text", event.text)
        elif type(event) is PartStart:
            self._start_part(event)
        elif type(event) is PartEnd:
            self._end_part(event.part)
        elif type(event) is Cite:
            if self._open != "text":
                self._call.reply_losses.drop("citations")
            elif citation := self._content.citation(event.citation):
                self._delta("citation", citation)
        elif type(event) is Start:
            message = self._message(event.id, event.model, None)
            self._out.append(_frame({"type": "message_start", "message": message}))
        elif type(event) is CandidateEnd:
            self._finish = event.finish
            if event.extras:
                self._call.reply_losses.discard(event.extras, "candidates[]")
        elif type(event) is End and self._finish:
            self._release()
            self._stop(last=True)
            self._end(self._finish, event)
        elif type(event) is Failure:
            self._release()
            self._out.append(_frame(write_error(event.error).body))

    def _start_part(self, event: PartStart) -> None:
        part = event.part
        if type(part) is Text and self._holds:
            self._stop()
            self._held, self.flush_in = [event], _PING_SECONDS
        elif type(part) is Text and self._signed:
            self._stop()
        elif type(part) is ToolCall:
            if part.signature:
                self._block(carrier(part.signature, leading=True))
            self._start(self._content.call(part), "arguments")
            self._signed = part.signature
        elif type(part) is Thinking:
            own = part.signature and part.signature.dialect == NAME
            if not (own and self._content.thinking(part)["type"] == "redacted_thinking"):
                self._start(_EMPTY_THINKING, "hidden" if self._content.hide_thinking else "thinking")

    def _end_part(self, part: Part) -> None:
        if type(part) is Text:  # Its block stays open for citations that come late.
            if part.extras:
                self._call.reply_losses.discard(part.extras, part.path)
            if self._open == "text":
                self._signed = part.signature
                return
        elif type(part) is Thinking:
            block = self._content.thinking(part)
            if self._open not in ("thinking", "hidden"):
                self._block(block)
                return
            if self._open == "hidden" and block["thinking"]:
                self._delta("thinking", block["thinking"])
            self._delta("signature", block["signature"])
            self._stop()
            return
        elif type(part) is ToolCall:
            sent = self._signed
            self._stop()
            if part.signature == sent:
                return
        else:
            for block in self._content.other(part):
                self._block(block)
        if part.signature:
            self._block(carrier(part.signature))

    def _release(self) -> None:
        if self._held:
            for candidate in Reply(self._held).candidates:
                for block in self._content.whole(candidate):
                    self._block(block)
        self._held = None

    def _start(self, block: Document, takes: str) -> None:
        self._stop()
        self._index += 1
        self._open = takes
        self._out.append(_START % (self._index, encode(block).translate(None, b"\r\n")))

    def _delta(self, kind: str, value: object) -> None:
        self._out.append(_DELTAS[kind] % (self._index, encode(value)))

    def _stop(self, last: bool = False) -> None:
        if self._open:
            signature = self._signed if self._open == "text" else None
            self._open, self._signed = "", None
            self._out.append(_STOP % self._index)
            for block in self._content.trailing(signature, last) if signature else ():
                self._block(block)

    def _block(self, block: Document) -> None:
        """A finished block, in the events that clients build it from."""
        if block["type"] == "text":
            self._start(_EMPTY_TEXT | {"citations": [] if block["citations"] else None}, "whole")
            for citation in block["citations"] or ():
                self._delta("citation", citation)
            self._delta("text", block["text"])
        elif block["type"] == "thinking":
            self._start(_EMPTY_THINKING, "whole")
            if block["thinking"]:
                self._delta("thinking", block["thinking"])
            self._delta("signature", block["signature"])
        elif "input" in block:
            self._start(block | {"input": {}}, "whole")
            self._delta("arguments", encode(block["input"]).decode())
        else:
            self._start(block, "whole")
        self._stop()

    def _end(self, finish: Finish, end: End) -> None:
        if end.usage is None:
            self._call.reply_losses.drop("usage")
        delta = self._ending(finish, end.extras)
        self._out.append(_frame({"type": "message_delta", "delta": delta, "usage": write_usage(end.usage)}))
        self._out.append(_frame({"type": "message_stop"}))

    def _message(self, reply_id: str | None, model: str | None, usage: Usage | None) -> Document:
        # Claude Code joins messages that share an id, and some providers give all their replies the same.
        own = reply_id and reply_id.startswith("msg_")
        return {
            "id": reply_id if own else f"msg_{self._call.id.removeprefix('req_')}",
            "type": "message",
            "role": "assistant",
            "model": model or self._call.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "stop_details": None,
            "container": None,
            "usage": write_usage(usage),
        }

    def _ending(self, finish: Finish, extras: Extras | None) -> Document:
        reason = finish.raw if finish.dialect == NAME else _REASONS[finish.reason]
        if finish.stop_sequence and reason == "end_turn":
            reason = "stop_sequence"
        ending: Document = {"stop_reason": reason, "stop_sequence": finish.stop_sequence}
        if extras:
            self._call.reply_losses.carry(extras, NAME, ending)
        refusal = {"type": "refusal", "category": None, "explanation": finish.message or finish.raw}
        ending.setdefault("stop_details", refusal if reason == "refusal" else None)
        ending.setdefault("container", None)
        return ending


def _is_claude_code(request: Request) -> bool:
    if request.extras and BILLING_LINE in request.extras.fields:
        return True
    return any("claude-code-" in value for _, value in request.headers)


def _relayed(payload: bytes) -> bytes:
    """Anthropic's SDK skips an event that has no name."""
    if payload.startswith(_DELTA_OPENING):
        return _DELTA_FRAME % payload
    name = decode(payload, wire.Event).type
    return _FRAME % (name.encode() if name.isprintable() else b"", payload)


def write_count(count: TokenCount, call: Call) -> bytes:
    document: Document = {"input_tokens": count.total}
    if count.extras:
        call.reply_losses.carry(count.extras, NAME, document)
    return encode(document)
