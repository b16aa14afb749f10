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
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode_any, encode, present, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.errors import response_error, write_error
from dragoman.dialects.openai_responses.frames import TEXT_DELTA, Frames
from dragoman.dialects.openai_responses.output import Output
from dragoman.dialects.openai_responses.usage import write_usage

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponsesWriter:
    content_type = "text/event-stream"
    flush_in: float | None = None

    def __init__(self, request: Request, call: Call) -> None:
        self._call = call
        self._settings = encode(_settings(request.native.body))[1:]
        self._frames = Frames(request.stream)
        tools = {tool.name: tool.native for tool in request.tools if tool.native}
        self._output = Output(self._frames, tools, call.reply_losses)
        self._head: Document = {}
        self._finish = Finish("stop")
        # Of a relayed stream, which a failure has to continue.
        self._first = self._last = b""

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
        return bytes(self._ending(reply.usage, reply.extras)[1])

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
        elif type(event) is Failure:
            self._fail(event.error)

    def _begin(self, reply_id: str | None, model: str | None) -> None:
        call = self._call
        self._head = {
            "id": reply_id if reply_id and reply_id.startswith("resp_") else new_id("resp_"),
            "object": "response",
            "created_at": int(call.started_at),
            "model": model or call.model,
        }
        if self._frames.on:
            response = self._response("in_progress")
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


def _settings(body: wire.CreateRequest) -> Document:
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
        "previous_response_id": None,
        "truncation": "disabled",
        "store": False,
        "background": False,
    }


def write_count(count: TokenCount, call: Call) -> bytes:
    if count.extras:
        call.reply_losses.discard(count.extras)
    return encode({"object": "response.input_tokens", "input_tokens": count.total})
