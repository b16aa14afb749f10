"""Replies for a Merge client."""

import time
from datetime import UTC, datetime

from dragoman.core.calls import NANOS_PER_USD, Call, Decision
from dragoman.core.events import End, Event, Failure, Finish
from dragoman.core.hosted import Citation
from dragoman.core.messages import Media, Opaque, Part, Text, Thinking, ToolCall
from dragoman.core.replies import Candidate, Embeddings, Reply
from dragoman.core.requests import EmbedRequest, Request
from dragoman.core.turns import Outcome
from dragoman.core.usage import Usage
from dragoman.dialects.common.envelopes import Envelope
from dragoman.dialects.common.media import write_base64
from dragoman.dialects.common.openai_style import embeddings_document, write_annotations
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.sse import data_events
from dragoman.dialects.common.stored import Kept, response_id
from dragoman.dialects.common.wire import as_object, encode
from dragoman.dialects.merge.errors import write_error

_REASONS = {
    "stop": "stop",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "content_filter",
}
# Each frame repeats the whole reply, so frames grow rarer as it grows: a stream then costs no more
# than this many bytes a second, however long it is.
_SNAPSHOT_BYTES_PER_SECOND = 20_000
_LEAST_SNAPSHOT_INTERVAL = 0.05
# A reply that grows by a quarter gets a frame at once. Only writing shows that a client has stopped reading.
_LEAST_GROWTH = 2**16


class MergeWriter:
    content_type = "text/event-stream"

    def __init__(self, request: Request, call: Call) -> None:
        self.flush_in: float | None = None
        self._call = call
        kept = request.native
        self._id = response_id(kept.turn) if isinstance(kept, Kept) and kept.turn else call.id
        self._outcome = b""
        self._wants_routing = request.wants_report
        self._reply = Reply()
        self._next_snapshot = 0.0
        self._snapshot_size = 0

    def can_write(self, finish: Finish) -> bool:
        return finish.reason != "failed" and not (finish.broken_call and finish.reason == "tool_calls")

    def whole(self, reply: Reply) -> bytes:
        self._outcome = encode(self._finished("response", reply))
        return self._outcome

    def outcome(self) -> Outcome:
        return Outcome(self._outcome or b"{}", failed=not self._outcome)

    def stream(self, events: list[Event]) -> bytes:
        self._reply.add(events)
        last = events[-1] if events else None
        now, ending = time.monotonic(), isinstance(last, End | Failure)
        frames = []
        grown = self._reply.size - self._snapshot_size
        if not ending and now < self._next_snapshot and grown < max(_LEAST_GROWTH, self._snapshot_size // 4):
            self.flush_in = self._next_snapshot - now
            return b""
        # A stream that ends well has its latest snapshot in the last frame.
        if type(last) is not End or not self._next_snapshot:
            frames.append(encode(self._snapshot("response.stream", self._reply)))
            self._snapshot_size = self._reply.size
            self._next_snapshot = now + max(
                _LEAST_SNAPSHOT_INTERVAL, len(frames[0]) / _SNAPSHOT_BYTES_PER_SECOND
            )
        if type(last) is End:
            frames.append(encode(self._finished("response.done", self._reply)))
            self._outcome = frames[-1]
        elif type(last) is Failure:
            error = write_error(last.error)
            failure = {**error.body["error"], "status_code": error.status}
            frames.append(encode({"id": self._id, "object": "response.error", "error": failure}))
        self.flush_in = None
        return data_events(frames)

    def restart(self) -> bytes:
        """Tells the client to discard what it has, as another model begins anew."""
        self._reply, self._next_snapshot, self._snapshot_size = Reply(), 0.0, 0
        return data_events(
            [encode({"fallback_restart": True, "model": self._call.model, "vendor": self._call.provider})]
        )

    def _snapshot(self, kind: str, reply: Reply) -> Document:
        call, finished = self._call, kind != "response.stream"
        return {
            "id": self._id,
            "object": kind,
            "created_at": datetime.fromtimestamp(call.started_at, UTC),
            "model": call.model,
            "vendor": call.provider,
            "provider_request_id": reply.id,
            "output": [
                self._message(candidate, finished) for candidate in reply.candidates or [Candidate(0)]
            ],
        }

    def _finished(self, kind: str, reply: Reply) -> Document:
        call, document = self._call, self._snapshot(kind, reply)
        cost = None if call.cost is None or reply.usage is None else call.cost / NANOS_PER_USD
        document["usage"] = _usage(reply.usage or Usage(), cost)
        if reply.usage is None:  # The counts are required, so a warning says that they are not real.
            call.reply_losses.drop("usage")
        elif reply.usage.service_tier:
            document["service_tier"] = reply.usage.service_tier
        if reply.extras:
            call.reply_losses.discard(reply.extras)
        if self._wants_routing:
            document["routing"] = _routing(call, cost)
        if call.losses.dropped or call.reply_losses.dropped:
            document["warnings"] = _warnings(call)
        return document

    def _message(self, candidate: Candidate, finished: bool) -> Document:
        finish = candidate.finish if finished else None
        message: Document = {
            "id": f"msg_{self._call.id[4:]}_{candidate.index}",
            "type": "message",
            "role": "assistant",
            "finish_reason": _REASONS[finish.reason] if finish else None,
            "content": [block for part in candidate.parts for block in self._blocks(part)],
        }
        if candidate.citations:
            self._annotate(
                [block for block in message["content"] if block["type"] == "text"], candidate.citations
            )
        if finish and finish.reason == "content_filter":
            message.update(native_finish_reason=finish.raw, finish_message=finish.message)
        if candidate.extras:
            self._call.reply_losses.discard(candidate.extras, "candidates[]")
        return message

    def _annotate(self, blocks: list[Document], citations: list[Citation]) -> None:
        origin = 0
        for block in blocks:
            end = origin + len(block["text"])
            own = [
                each
                for each in citations
                if origin <= each.start and (each.start < end or block is blocks[-1])
            ]
            if annotations := write_annotations(own, self._call.reply_losses, origin):
                block["annotations"] = annotations
            origin = end

    def _blocks(self, part: Part) -> list[Document]:
        if part.extras:
            self._call.reply_losses.discard(part.extras, "candidates[].content.parts[]")
        if type(part) is Thinking:
            signed = {"signature": Envelope(part.signature).seal()} if part.signature else {}
            return [{"type": "thinking", "thinking": part.text, **signed}]
        if type(part) is Text:
            block: Document = {"type": "text", "text": part.text}
        elif type(part) is Media:
            block = _media(part)
        elif type(part) is ToolCall and (arguments := as_object(part.arguments)) is not None:
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
        else:
            self._call.reply_losses.drop(part.label if type(part) is Opaque else "unfinished tool call")
            return []
        if part.signature is None:
            return [block]
        # Only thinking blocks have a signature. One follows, so that `content[0]` is still the answer.
        carrier = {
            "type": "thinking",
            "thinking": "",
            "signature": Envelope(part.signature, detached=True).seal(),
        }
        return [block, carrier]


def _media(media: Media) -> Document:
    if media.data is None and media.kind == "image":
        return {"type": "image_url", "url": media.url}
    return {
        "type": "image" if media.kind == "image" else "document",
        "source_type": "url" if media.data is None else "base64",
        "media_type": media.media_type or "application/octet-stream",
        "data": media.url if media.data is None else write_base64(media.data),
    }


def _usage(usage: Usage, cost: float | None) -> Document:
    return {
        "input_tokens": usage.prompt + usage.tool_prompt,
        "output_tokens": usage.completion,
        "total_tokens": usage.total,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write + usage.cache_write_1h,
        "reasoning_tokens": usage.reasoning,
        "cost": cost,
    }


def _routing(call: Call, cost: float | None) -> Document:
    total, decision = call.elapsed_ms(), call.decision or Decision("", "")
    served = next((each for each in reversed(call.attempts) if each.error is None), None)
    return {
        "policy_id": decision.policy_id or None,
        "policy_name": call.route,
        "strategy": decision.strategy or None,
        "intelligent_routing_used": decision.complexity is not None,
        "complexity_score": decision.complexity,
        "adjusted_score": decision.adjusted,
        "selected_tier": decision.tier,
        "total_tiers": decision.tiers,
        "routing_reason": served.reason or "The request named this model"
        if served
        else "From the response cache",
        "model_requested": call.requested_model,
        "model_used": call.model,
        "vendor_used": call.provider,
        "cost_usd": cost,
        "latency": {
            "policy_lookup_ms": decision.lookup_ms,
            "routing_decision_ms": decision.decision_ms,
            "llm_call_ms": served.duration_ms if served else 0,
            "total_ms": round(total, 3),
        },
    }


def _warnings(call: Call) -> list[Document]:
    kinds = (
        ("field_dropped", "The model cannot take these parts of the request", call.losses.dropped),
        ("reply_incomplete", "These parts of the reply are not available", call.reply_losses.dropped),
    )
    return [
        {"code": code, "message": message, "detail": list(paths)} for code, message, paths in kinds if paths
    ]


def write_embeddings(request: EmbedRequest, reply: Embeddings, call: Call) -> bytes:
    return encode(embeddings_document(request, reply, call.model))
