"""An interaction, whole or as a stream."""

import time

from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.events import CandidateEnd, Cite, Delta, End, Event, Failure, Finish, PartEnd
from dragoman.core.messages import Extras, Opaque, Text, Thinking, decoded
from dragoman.core.replies import Reply
from dragoman.core.requests import Request
from dragoman.core.turns import Outcome
from dragoman.core.usage import Usage
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import encode
from dragoman.dialects.gemini.interactions import frames, wire
from dragoman.dialects.gemini.interactions.errors import describe
from dragoman.dialects.gemini.interactions.write_steps import StepWriter

_ECHOED = ("previous_interaction_id", "labels")


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def begun(interaction_id: str, create: wire.Create) -> Document:
    echoed = {name: value for name in _ECHOED if (value := getattr(create, name))}
    identity = {"id": interaction_id, "object": "interaction", "model": create.model}
    return {
        **identity,
        "status": "in_progress",
        "created": (now := _now()),
        "updated": now,
        "steps": [],
        **echoed,
    }


class InteractionWriter:
    content_type = "text/event-stream"
    flush_in: float | None = None

    def __init__(self, request: Request, call: Call, interaction: Document) -> None:
        self._interaction = interaction
        self._losses = call.reply_losses
        show = bool(request.reasoning and request.reasoning.show)
        self._steps = StepWriter(self._losses, streaming=request.stream, show_thoughts=show)
        self._steps.frames.append(frames.opening(interaction))
        self._finish = Finish("stop")

    def can_write(self, finish: Finish) -> bool:
        return finish.reason != "failed" and not (finish.broken_call and finish.reason != "length")

    def whole(self, reply: Reply) -> bytes:
        steps, candidate = self._steps, reply.candidates[0]
        assert candidate.finish is not None
        parts = candidate.parts
        # Gemini tells of its searches last. Google's samples take the answer from the last step.
        last = max(
            (at for at, part in enumerate(parts) if not (type(part) is Opaque and part.hosted)), default=0
        )
        if parts and type(parts[last]) is Text:
            late = [part for part in parts[last + 1 :] if _is_lookup(part)]
            parts = [*late, *parts[: last + 1], *(part for part in parts[last + 1 :] if not _is_lookup(part))]
        for part in parts:
            if type(part) is Text and part.text:
                steps.text(decoded(part.text))
            elif type(part) is Thinking and part.text:
                steps.thinking(part.text)
            steps.end_part(part)
        for citation in candidate.citations:
            steps.cite(citation)
        self._end_candidate(candidate.finish, candidate.extras)
        if blocked := self._end(reply.usage, reply.extras):
            raise blocked
        return encode(self._interaction)

    def stream(self, events: list[Event]) -> bytes:
        steps = self._steps
        for event in events:
            if type(event) is Delta:
                if event.text and event.kind != "arguments":  # A call waits for its signature.
                    (steps.text if event.kind == "text" else steps.thinking)(event.text)
            elif type(event) is PartEnd:
                steps.end_part(event.part)
            elif type(event) is Cite:
                steps.cite(event.citation)
            elif type(event) is CandidateEnd:
                self._end_candidate(event.finish, event.extras)
            elif type(event) is End or type(event) is Failure:
                error = self._end(event.usage, event.extras) if isinstance(event, End) else event.error
                if error:
                    self._fail(error)
                steps.frames.append(frames.ending(self._interaction))
        data, steps.frames = b"".join(steps.frames), []
        return data

    def announce(self) -> bytes:
        return encode(self._interaction)

    def outcome(self) -> Outcome:
        return Outcome(encode(self._interaction), self._interaction["status"] == "failed")

    def _fail(self, error: GatewayError) -> None:
        self._steps.close()
        self._interaction |= {
            "status": "failed",
            "updated": _now(),
            "steps": self._steps.steps,
            "errors": [describe(error)],
        }

    def _end_candidate(self, finish: Finish, extras: Extras | None) -> None:
        self._finish = finish
        if extras:
            self._losses.discard(extras, "candidates[]")

    def _end(self, usage: Usage | None, extras: Extras | None) -> GatewayError | None:
        """Returns the error that a blocked prompt or answer is in this API."""
        self._steps.close()
        finish, steps = self._finish, self._steps.steps
        status = "requires_action" if any(step["type"] == "function_call" for step in steps) else "completed"
        ended: Document = {"status": "incomplete" if finish.reason == "length" else status, "steps": steps}
        self._interaction = self._interaction | ended | {"updated": _now()}
        if usage:
            self._interaction["usage"] = _usage(usage)
            if tier := usage.service_tier:
                self._interaction["service_tier"] = "standard" if tier == "default" else tier
        if extras:
            self._losses.discard(extras)
        if finish.reason != "content_filter":
            return None
        what = f"The {'input' if finish.prompt_blocked else 'answer'} was blocked ({finish.raw or 'safety'})"
        return GatewayError(Fault.INVALID, ": ".join(filter(None, (what, finish.message))), code="safety")


def _is_lookup(part: object) -> bool:
    return type(part) is Opaque and part.step is not None and part.step.kind in ("search", "fetch")


def _usage(usage: Usage) -> Document:
    document: Document = {
        "total_input_tokens": usage.prompt,
        "total_cached_tokens": usage.cache_read,
        "total_output_tokens": usage.output,
        "total_thought_tokens": usage.reasoning,
        "total_tool_use_tokens": usage.tool_prompt,
        "total_tokens": usage.total,
    }
    breakdowns = {
        "input": usage.prompt_modalities,
        "cached": usage.cache_modalities,
        "output": usage.output_modalities,
        "tool_use": usage.tool_modalities,
    }
    for name, counts in breakdowns.items():
        if counts:
            document[f"{name}_tokens_by_modality"] = [
                {"modality": modality, "tokens": tokens} for modality, tokens in counts.items()
            ]
    if usage.searches:
        document["grounding_tool_count"] = [{"type": "google_search", "count": usage.searches}]
    return document
