"""Replies for a Responses client."""

import time

from msgspec import Raw

from dragoman.core.calls import Call, new_id
from dragoman.core.errors import GatewayError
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
    PartStart,
    Start,
    Verbatim,
)
from dragoman.core.messages import Extras, Text, Thinking, decoded
from dragoman.core.replies import Reply
from dragoman.core.requests import Request
from dragoman.core.turns import Outcome
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.stored import Kept, response_id
from dragoman.dialects.common.wire import decode_any, encode, present, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.errors import response_error, write_error
from dragoman.dialects.openai_responses.frames import TEXT_DELTA, Frames
from dragoman.dialects.openai_responses.output import Output
from dragoman.dialects.openai_responses.stored import as_ours, event_as_ours, finished_item, providers_ids
from dragoman.dialects.openai_responses.usage import write_usage

_ITEM_DONE = b'"response.output_item.done"'
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponsesWriter:
    content_type = "text/event-stream"
    flush_in: float | None = None

    def __init__(self, request: Request, call: Call) -> None:
        self._call = call
        kept = self._kept = request.native.kept
        self._settings = encode(_settings(request.native.body, kept))[1:]
        self._frames = Frames(request.stream)
        tools = {tool.name: tool.native for tool in request.tools if tool.native}
        self._output = Output(self._frames, tools, call.reply_losses)
        self._output.turn = kept and kept.turn
        self._head: Document = {}
        self._outcome: Outcome | None = None
        self._finish = Finish("stop")
        # Of a relayed stream, which a failure has to continue.
        self._first = self._last = b""
        self._relayed: Document | None = None
        self._items_done: list[bytes] = []

    def can_write(self, finish: Finish) -> bool:
        return finish.reason != "failed"

    def whole(self, reply: Reply) -> bytes:
        self._begin(reply.id, reply.model)
        output, candidate = self._output, reply.candidates[0]
        if candidate.logprobs:
            output.score(candidate.logprobs)
        for part in candidate.parts:
            output.start(part)
            if isinstance(part, Text | Thinking) and part.text:
                output.delta(decoded(part.text))
            output.end(part)
        for citation in candidate.citations:
            output.cite(citation)
        assert candidate.finish is not None
        self._end_candidate(candidate.finish, candidate.extras)
        return self._keep(bytes(self._ending(reply.usage, reply.extras)[1]))

    def relayed(self, payload: bytes) -> bytes:
        if self._kept is None:
            return payload
        return self._keep_relayed(as_ours(payload, self._kept))

    def announce(self) -> bytes:
        self._set_head(None, self._call.requested_model)
        response = self._response("queued")
        self._frames.add("response.created", response=response)
        self._frames.add("response.queued", response=response)
        return bytes(response)

    def outcome(self) -> Outcome:
        assert self._outcome is not None
        return self._outcome

    def _keep(self, response: bytes, failed: bool = False) -> bytes:
        if self._output.turn:
            self._outcome = Outcome(response, failed, providers_ids(self._output.items))
        return response

    def _keep_relayed(self, response: Document) -> bytes:
        if self._items_done and len(response.get("output", b"")) <= len(b"null"):
            # Some providers leave out of their last event the items that they have streamed.
            response["output"] = Raw(encode(list(filter(None, map(finished_item, self._items_done)))))
        self._outcome = Outcome(encode(response), False, providers_ids(response.get("output")))
        return self._outcome.reply

    def _as_ours(self, payload: bytes, kept: Kept) -> bytes:
        if _ITEM_DONE in payload:
            self._items_done.append(payload)
        if b'"response":' not in payload:
            return payload
        payload, response = event_as_ours(payload, kept)
        self._relayed = response or self._relayed
        return payload

    def stream(self, events: list[Event]) -> bytes:
        frames, output = self._frames, self._output
        for event in events:
            if type(event) is Delta and not event.candidate:
                if output.template and not (output.logprobs and event.kind == "text"):
                    frames.pieces.append(output.template % (frames.number, encode(event.text)))
                    frames.number += 1
                    output.pieces.append(event.text)
                else:
                    output.delta(event.text)
            elif type(event) is Verbatim:
                payload = self._last = event.payload
                if payload.startswith(TEXT_DELTA):
                    frames.pieces.append(b"event: response.output_text.delta\ndata: %b\n\n" % payload)
                else:
                    if self._kept:
                        payload = self._as_ours(payload, self._kept)
                    frames.relay(payload)
                    self._first = self._first or payload
            elif not getattr(event, "candidate", 0):  # A response has room for one.
                self._other_event(event)
        return frames.take()

    def _other_event(self, event: Event) -> None:
        output = self._output
        if type(event) is PartStart:
            output.start(event.part)
        elif type(event) is PartEnd:
            output.end(event.part)
        elif type(event) is Start:
            self._begin(event.id, event.model)
        elif type(event) is Logprobs:
            output.score(event.tokens)
        elif type(event) is Cite:
            output.cite(event.citation)
        elif type(event) is CandidateEnd:
            self._end_candidate(event.finish, event.extras)
        elif type(event) is End and not self._last:
            status, response = self._ending(event.usage, event.extras)
            self._frames.add(f"response.{status}", response=response)
            self._keep(bytes(response))
        elif type(event) is End and self._kept:
            self._keep_relayed(self._relayed or as_ours(b"{}", self._kept))
        elif type(event) is Failure:
            self._fail(event.error)

    def _set_head(self, reply_id: str | None, model: str | None) -> None:
        call = self._call
        if self._output.turn:
            reply_id = response_id(self._output.turn)
        self._head = {
            "id": reply_id if reply_id and reply_id.startswith("resp_") else new_id("resp_"),
            "object": "response",
            "created_at": int(call.started_at),
            "model": model or call.model,
        }

    def _begin(self, reply_id: str | None, model: str | None) -> None:
        announced = bool(self._head)
        self._set_head(reply_id, model)
        if self._frames.on:
            response = self._response("in_progress")
            if not announced:
                self._frames.add("response.created", response=response)
            self._frames.add("response.in_progress", response=response)

    def _end_candidate(self, finish: Finish, extras: Extras | None) -> None:
        self._finish = finish
        self._output.flush("incomplete" if finish.reason in _INCOMPLETE else "completed")
        if extras:
            self._call.reply_losses.discard(extras, "candidates[]")

    def _ending(self, usage: Usage | None, extras: Extras | None) -> tuple[str, Raw]:
        if not self._head:
            self._begin(None, None)
        if extras:
            self._call.reply_losses.discard(extras)
        fields: Document = {"usage": write_usage(usage)} if usage else {}
        if usage and usage.service_tier in wire.TIERS:
            fields["service_tier"] = usage.service_tier
        if reason := _INCOMPLETE.get(self._finish.reason):
            details = {"reason": reason}
            if self._finish.raw and self._finish.raw not in (reason, self._finish.reason):
                details["native_reason"] = self._finish.raw
            if self._finish.message:
                details["message"] = self._finish.message
            return "incomplete", self._response("incomplete", incomplete_details=details, **fields)
        return "completed", self._response("completed", completed_at=int(time.time()), **fields)

    def _response(self, status: str, **fields: object) -> Raw:
        state = {
            **self._head,
            "status": status,
            "completed_at": None,
            "error": None,
            "incomplete_details": None,
            "output": self._output.items,
            "usage": None,
            "service_tier": "default",
            **fields,
        }
        return Raw(b"%b,%b" % (encode(state)[:-1], self._settings))

    def _fail(self, error: GatewayError) -> None:
        frames, response = self._frames, None
        if self._last:
            number, response = (
                decode_any(self._last).get("sequence_number"),
                decode_any(self._first or self._last).get("response"),
            )
            frames.number = number + 1 if isinstance(number, int) else 0
        elif not self._head:
            self._begin(None, None)
        self._output.abandon()
        # OpenAI's spec puts the details beside the type, and its servers and SDKs under `error`.
        details = write_error(error).body["error"]
        frames.add("error", **{name: details[name] for name in ("code", "message", "param")}, error=details)
        failed = {"status": "failed", "error": response_error(error)}
        ending = (
            response | failed
            if isinstance(response, dict)
            else self._response("failed", error=failed["error"])
        )
        frames.add("response.failed", response=ending)
        self._keep(encode(ending), failed=True)


def _settings(body: wire.CreateRequest, kept: Kept | None) -> Document:
    """What a response repeats of its request. Of the tools, Open Responses has room for functions alone."""
    reasoning, choice = body.reasoning, body.tool_choice
    text: Document = to_json(body.text) if body.text else {}
    form = text.setdefault("format", {"type": "text"})
    if form["type"] == "json_schema":
        text["format"] = {"name": "response", "strict": False} | form
    return {
        "instructions": body.instructions if present(body.instructions) else None,
        "tools": [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters or None,
                "strict": tool.strict,
            }
            for tool in body.tools or ()
            if tool.type == "function"
        ],
        "tool_choice": to_json(choice) if choice else "auto",
        "parallel_tool_calls": body.parallel_tool_calls is not False,
        "text": text,
        "reasoning": reasoning and {"effort": reasoning.effort, "summary": reasoning.summary},
        "temperature": 1 if body.temperature is None else body.temperature,
        "top_p": 1 if body.top_p is None else body.top_p,
        "presence_penalty": body.presence_penalty or 0,
        "frequency_penalty": body.frequency_penalty or 0,
        "top_logprobs": body.top_logprobs or 0,
        "max_output_tokens": body.max_output_tokens,
        "max_tool_calls": body.max_tool_calls,
        "metadata": body.metadata or {},
        "safety_identifier": body.safety_identifier,
        "prompt_cache_key": body.prompt_cache_key,
        "previous_response_id": kept and kept.previous,
        "truncation": "disabled",
        "store": bool(kept and kept.turn),
        "background": bool(kept and kept.background),
    }


def write_count(count: TokenCount, call: Call) -> bytes:
    if count.extras:
        call.reply_losses.discard(count.extras)
    return encode({"object": "response.input_tokens", "input_tokens": count.total})
