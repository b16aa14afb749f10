"""Replies for a Gemini client."""

from typing import Any

from dragoman.core.calls import Call
from dragoman.core.events import (
    CandidateEnd,
    Cite,
    Delta,
    End,
    Event,
    Failure,
    Finish,
    Logprobs,
    PartEnd,
    Start,
    TokenLogprob,
    Verbatim,
)
from dragoman.core.hosted import Citation, Step
from dragoman.core.messages import Extras, Media, Opaque, Part, Text, Thinking, ToolCall
from dragoman.core.replies import Reply
from dragoman.core.requests import Request
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.common.envelopes import slot_value
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.sse import on_one_line
from dragoman.dialects.common.wire import as_object, encode
from dragoman.dialects.gemini.errors import write_error
from dragoman.dialects.gemini.grounding import write_findings, write_step
from dragoman.dialects.gemini.parts import write_media
from dragoman.dialects.gemini.usage import write_modalities, write_usage
from dragoman.dialects.gemini.wire import NAME

_REASONS = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
_TEXT_CHUNK = b'{"candidates":[{"content":{"parts":[{"text":%b}],"role":"model"},"index":%d}]%b'
_THOUGHT_CHUNK = _TEXT_CHUNK.replace(b"%b}", b'%b,"thought":true}', 1)


class _Pending:
    """What a candidate has produced that must wait for a later part or for its finish."""

    __slots__ = ("broken_call", "citations", "logprobs", "steps", "thoughts")

    def __init__(self) -> None:
        self.thoughts: list[Thinking] = []
        self.logprobs: list[TokenLogprob] = []
        self.broken_call: ToolCall | None = None
        self.citations: list[Citation] = []
        self.steps: list[Step] = []


class GeminiWriter:
    flush_in: float | None = None

    def __init__(self, request: Request, call: Call, *, sse: bool = True) -> None:
        self.content_type = "text/event-stream" if sse else "application/json"
        self._call = call
        self._sse = sse
        self._show_thoughts = bool(request.reasoning and request.reasoning.show)
        self._pending: dict[int, _Pending] = {}
        self._has_logprobs = False
        self._endings: list[CandidateEnd] = []
        self._identity: Document = {}
        self._chunk_end = b"}"
        self._array_open = False

    def can_write(self, finish: Finish) -> bool:
        return True

    def whole(self, reply: Reply) -> bytes:
        self._identify(reply.id, reply.model)
        candidates = []
        for candidate in reply.candidates:
            assert candidate.finish is not None
            pending = self._pending_for(candidate.index)
            pending.logprobs, pending.citations = candidate.logprobs, candidate.citations
            parts = [item for part in candidate.parts if (item := self._part(part, pending, whole=True))]
            parts = _joined(parts) if pending.steps else parts
            ending = CandidateEnd(candidate.index, candidate.finish, candidate.extras)
            candidates.append(self._finished(ending, parts))
        return self._last_chunk(candidates, reply.usage, reply.extras)

    def stream(self, events: list[Event]) -> bytes:
        chunks = []
        for event in events:
            if type(event) is Delta:
                if event.kind == "text":
                    template = _TEXT_CHUNK
                elif event.kind == "thinking" and self._show_thoughts:
                    template = _THOUGHT_CHUNK
                else:
                    continue
                if self._has_logprobs:
                    thought = {"thought": True} if event.kind == "thinking" else {}
                    chunks.append(self._chunk(event.candidate, {"text": event.text, **thought}))
                else:
                    chunks.append(template % (encode(event.text), event.candidate, self._chunk_end))
            elif type(event) is Verbatim:
                chunks.append(event.payload)
            elif type(event) is PartEnd:
                if item := self._part(event.part, self._pending_for(event.candidate), whole=False):
                    chunks.append(self._chunk(event.candidate, item))
            elif type(event) is Start:
                self._identify(event.id, event.model)
            elif type(event) is Logprobs:
                self._has_logprobs = True
                self._pending_for(event.candidate).logprobs += event.tokens
            elif type(event) is Cite:
                self._pending_for(event.candidate).citations.append(event.citation)
            elif type(event) is CandidateEnd:
                self._endings.append(event)
            elif type(event) is End:
                if self._endings:
                    candidates = [self._finished(ending, []) for ending in self._endings]
                    chunks.append(self._last_chunk(candidates, event.usage, event.extras))
                return self._frame(chunks) + (b"" if self._sse else b"]")
            elif type(event) is Failure:
                failure = encode(write_error(event.error).body)
                # Only bare JSON makes both Google's SDKs and Gemini CLI show the failure.
                return (
                    self._frame(chunks) + failure + b"\n"
                    if self._sse
                    else self._frame([*chunks, failure]) + b"]"
                )
        return self._frame(chunks)

    def _frame(self, chunks: list[bytes]) -> bytes:
        if not chunks:
            return b""
        if self._sse:
            return b"data: %b\r\n\r\n" % b"\r\n\r\ndata: ".join(on_one_line(chunks))
        opening = b",\r\n" if self._array_open else b"["
        self._array_open = True
        return opening + b",\r\n".join(chunks)

    def _identify(self, reply_id: str | None, model: str | None) -> None:
        self._identity = {"modelVersion": model or self._call.model, "responseId": reply_id or self._call.id}
        self._chunk_end = b"," + encode(self._identity)[1:]

    def _pending_for(self, index: int) -> _Pending:
        return self._pending.get(index) or self._pending.setdefault(index, _Pending())

    def _part(self, part: Part, pending: _Pending, *, whole: bool) -> Document | None:
        """In a stream, text has gone out as deltas, and only what it carries remains to be sent."""
        item: Document
        signature = part.signature
        thoughts = None
        if type(part) is Text:
            item = {"text": part.text}
        elif type(part) is Thinking:
            native = signature and signature.dialect == NAME
            if not native:
                pending.thoughts.append(part)
                signature = None
            if not (self._show_thoughts or native):
                return None
            item = {"text": part.text if whole and self._show_thoughts else "", "thought": True}
        elif type(part) is ToolCall:
            arguments = as_object(part.arguments)
            if arguments is None:
                pending.broken_call = part
                return None
            item = {"functionCall": {"name": part.name, "args": arguments, "id": part.id}}
            # Some models need their reasoning back with the call, and clients do not keep thoughts.
            if not (signature and signature.dialect == NAME):
                thoughts, pending.thoughts = pending.thoughts, []
        elif type(part) is Media:
            item = write_media(part)
        elif type(part) is Opaque and part.dialect == NAME:
            item = dict(part.body)
        elif type(part) is Opaque and part.hosted:
            if not (step := part.step and write_step(part.step)):
                pending.steps += [part.step] if part.step else []
                return None
            item = step
        else:
            self._call.reply_losses.drop(getattr(part, "label", part.path))
            return None
        if value := slot_value(NAME, signature, thoughts):
            item["thoughtSignature"] = value
        if part.extras:
            self._call.reply_losses.carry(part.extras, NAME, item, part.path)
        return item if item.get("text") != "" or value or part.extras else None

    def _candidate(self, index: int, parts: list[Document]) -> Document:
        candidate: Document = {"content": {"parts": parts, "role": "model"}, "index": index}
        pending = self._pending_for(index)
        if pending.logprobs:
            candidate["logprobsResult"] = _logprobs(pending.logprobs)
            pending.logprobs = []
        return candidate

    def _chunk(self, index: int, part: Document) -> bytes:
        return encode({"candidates": [self._candidate(index, [part])], **self._identity})

    def _finished(self, ending: CandidateEnd, parts: list[Document]) -> Document | None:
        finish, pending = ending.finish, self._pending_for(ending.candidate)
        if finish.prompt_blocked and finish.dialect == NAME:
            return None
        if any(thought.signature for thought in pending.thoughts):
            parts.append({"text": "", "thoughtSignature": slot_value(NAME, None, pending.thoughts)})
        logprobs = pending.logprobs
        # Google's SDK drops a turn from its chat history if any chunk has no parts.
        candidate = self._candidate(ending.candidate, parts or [{"text": ""}])
        candidate["finishReason"], message = _finish(finish, pending.broken_call)
        if message:
            candidate["finishMessage"] = message
        if pending.citations or pending.steps:
            candidate.update(write_findings(pending.citations, pending.steps, parts))
        if ending.extras:
            self._call.reply_losses.carry(ending.extras, NAME, candidate, "choices[]")
        if logprobs and not self._has_logprobs:
            candidate.setdefault("avgLogprobs", sum(token.logprob for token in logprobs) / len(logprobs))
        return candidate

    def _last_chunk(
        self, candidates: list[Document | None], usage: Usage | None, extras: Extras | None
    ) -> bytes:
        chunk: Document = {}
        if answered := [candidate for candidate in candidates if candidate]:
            chunk["candidates"] = answered
        if usage:
            chunk["usageMetadata"] = write_usage(usage)
        chunk.update(self._identity)
        if extras:
            self._call.reply_losses.carry(extras, NAME, chunk)
            if "trafficType" in (metadata := chunk.get("usageMetadata", {})):  # Vertex's word for the tier.
                metadata.pop("serviceTier", None)
        return encode(chunk)


def _joined(parts: list[Document]) -> list[Document]:
    """Text on both sides of a search is one part, as Google's samples apply offsets to the whole answer."""
    joined: list[Document] = []
    for part in parts:
        if joined and part.keys() == joined[-1].keys() == {"text"}:
            joined[-1]["text"] += part["text"]
        else:
            joined.append(part)
    return joined


def _finish(finish: Finish, broken_call: ToolCall | None) -> tuple[str, str | None]:
    if broken_call:
        reason = "MAX_TOKENS" if finish.reason == "length" else "MALFORMED_FUNCTION_CALL"
        return reason, f"Malformed function call: {broken_call.name}({broken_call.arguments})"
    if finish.dialect == NAME and finish.raw:
        return finish.raw, finish.message
    if finish.reason == "failed":
        return "OTHER", ": ".join(filter(None, [f"The model stopped with {finish.raw}", finish.message]))
    return _REASONS[finish.reason], finish.message


def _logprobs(tokens: list[TokenLogprob]) -> Document:
    result: Document = {
        "chosenCandidates": list(map(_scored, tokens)),
        "logProbabilitySum": sum(token.logprob for token in tokens),
    }
    if any(token.alternatives for token in tokens):
        result["topCandidates"] = [{"candidates": list(map(_scored, token.alternatives))} for token in tokens]
    return result


def _scored(token: TokenLogprob) -> Document:
    scored: dict[str, Any] = {"token": token.token, "logProbability": token.logprob}
    if token.token_id is not None:
        scored["tokenId"] = token.token_id
    return scored


def write_count(count: TokenCount, call: Call) -> bytes:
    document: Document = {"totalTokens": count.total}
    if count.modalities:
        document["promptTokensDetails"] = write_modalities(count.modalities)
    if count.cached:
        document["cachedContentTokenCount"] = sum(count.cached.values())
        document["cacheTokensDetails"] = write_modalities(count.cached)
    if count.extras:
        call.reply_losses.carry(count.extras, NAME, document)
    return encode(document)
