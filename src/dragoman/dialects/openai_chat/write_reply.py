"""Replies for an OpenAI Chat client."""

from msgspec.structs import replace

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
    PartStart,
    Start,
    TokenLogprob,
    Verbatim,
)
from dragoman.core.hosted import Citation
from dragoman.core.messages import Extras, Media, Opaque, Part, Signature, Text, Thinking, ToolCall, decoded
from dragoman.core.replies import Candidate, Reply
from dragoman.core.requests import Request
from dragoman.dialects.common.envelopes import slot_value
from dragoman.dialects.common.freeform import is_freeform, unwrap_input
from dragoman.dialects.common.media import write_base64, write_url
from dragoman.dialects.common.openai_style import write_annotations, write_logprobs
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.sse import data_events
from dragoman.dialects.common.wire import encode
from dragoman.dialects.openai_chat.blocks import write_slot
from dragoman.dialects.openai_chat.errors import write_error
from dragoman.dialects.openai_chat.usage import write_usage
from dragoman.dialects.openai_chat.wire import NAME

_TEXT_CHUNK = b'%b,"choices":[{"index":%d,"delta":{"%b":%b},"logprobs":null,"finish_reason":null}]}'
_TEXT_FIELDS = {"text": b"content", "thinking": b"reasoning_content"}


class _Progress:
    """One candidate's state between parts."""

    __slots__ = ("calls", "citations", "images", "logprobs", "signature", "thoughts")

    def __init__(self) -> None:
        self.calls = 0
        self.images = 0
        self.citations: list[Citation] = []
        self.thoughts: list[Thinking] = []
        self.signature: Signature | None = None
        self.logprobs: list[TokenLogprob] = []

    def take_slot(self, signature: Signature | None) -> Document:
        """Signed thinking rides in the next slot, as `reasoning_content` has room for text alone."""
        thoughts = self.thoughts if any(thought.signature for thought in self.thoughts) else None
        self.thoughts = []
        value = slot_value(NAME, signature, thoughts)
        return {"extra_content": write_slot(value)} if value else {}


class ChatWriter:
    content_type = "text/event-stream"
    flush_in: float | None = None

    def __init__(self, request: Request, call: Call) -> None:
        self._call = call
        self._wants_usage = request.wants_report
        self._progress: dict[int, _Progress] = {}
        self._has_logprobs = False
        self._relayed = False
        self._head = b""
        self._freeform = (
            [tool.name for tool in request.tools if is_freeform(tool)] if request.special_tools else ()
        )
        self._in_freeform: set[int] = set()  # Candidates whose open call is held until it can be unwrapped.

    def can_write(self, finish: Finish) -> bool:
        return finish.reason != "failed"

    def whole(self, reply: Reply) -> bytes:
        document = self._identity("chat.completion", reply.id, reply.model)
        document["choices"] = [self._choice(candidate) for candidate in reply.candidates]
        if reply.usage:
            document["usage"] = write_usage(reply.usage)
        self._carry(reply.extras, document, "")
        return encode(document)

    def _choice(self, candidate: Candidate) -> Document:
        assert candidate.finish is not None
        progress = _Progress()
        message: Document = {"role": "assistant", "content": None, "refusal": None}
        for part in self._with_one_audio(candidate.parts):
            if isinstance(part, Text | Thinking) and part.text:
                field = "content" if type(part) is Text else "reasoning_content"
                message[field] = (message.get(field) or "") + decoded(part.text)
            elif type(part) is ToolCall:
                message.setdefault("tool_calls", []).append(
                    _tool_call(part, progress, part.name in self._freeform)
                )
            for field, value in self._close_part(part, progress).items():
                message[field] = message.get(field, []) + value if field == "images" else value
        progress.citations = candidate.citations
        message.update(self._closing_fields(progress))
        choice = {"index": candidate.index, "message": message, "logprobs": _logprobs(candidate.logprobs)}
        choice.update(_finish(candidate.finish))
        self._carry(candidate.extras, choice, "candidates[]")
        return choice

    def _with_one_audio(self, parts: list[Part]) -> list[Part]:
        """A whole message has room for one recording. Bare samples can be joined; files cannot."""
        clips = [part for part in parts if type(part) is Media and part.kind == "audio" and part.data]
        if len(clips) < 2:
            return parts
        first = clips[0]
        bare = first.media_type.lower().startswith(("audio/l16", "audio/pcm"))
        joined = [clip for clip in clips if clip.media_type == first.media_type] if bare else [first]
        if len(joined) < len(clips):
            self._call.reply_losses.drop("further audio")
        taken = set(map(id, clips))
        recording = replace(first, data=b"".join(clip.data or b"" for clip in joined))
        return [*(part for part in parts if id(part) not in taken), recording]

    def stream(self, events: list[Event]) -> bytes:
        chunks = []
        for event in events:
            if type(event) is Delta:
                if event.kind == "arguments" or self._has_logprobs:
                    if event.candidate not in self._in_freeform:
                        chunks.append(self._chunk(event.candidate, self._delta(event)))
                else:
                    field = _TEXT_FIELDS[event.kind]
                    chunks.append(_TEXT_CHUNK % (self._head, event.candidate, field, encode(event.text)))
            elif type(event) is Verbatim:
                self._relayed = True
                chunks.append(event.payload)
            elif type(event) is Start:
                self._head = encode(self._identity("chat.completion.chunk", event.id, event.model))[:-1]
            elif type(event) is End:
                if event.usage and self._wants_usage and not self._relayed:
                    chunks.append(
                        b'%b,"choices":[],"usage":%b}' % (self._head, encode(write_usage(event.usage)))
                    )
                if not self._relayed:
                    self._carry(event.extras, {}, "")
                chunks.append(b"[DONE]")
            elif type(event) is Failure:
                chunks.append(encode(write_error(event.error).body))
            else:
                chunks += self._candidate_event(event)
        return data_events(chunks)

    def _candidate_event(self, event: Event) -> list[bytes]:
        assert isinstance(event, PartStart | PartEnd | Logprobs | Cite | CandidateEnd)
        chunks, index = [], event.candidate
        if index not in self._progress:
            self._progress[index] = _Progress()
            chunks.append(self._chunk(index, {"role": "assistant", "content": ""}))
        progress = self._progress[index]
        if type(event) is PartStart and type(event.part) is ToolCall and event.part.name in self._freeform:
            self._in_freeform.add(index)
        elif type(event) is PartEnd and type(event.part) is ToolCall and index in self._in_freeform:
            self._in_freeform.remove(index)
            call = _tool_call(event.part, progress, freeform=True)
            chunks.append(self._chunk(index, {"tool_calls": [{"index": progress.calls - 1, **call}]}))
        elif type(event) is PartStart and type(event.part) is ToolCall:
            call = _tool_call(event.part, progress)
            call["function"]["arguments"] = ""
            chunks.append(self._chunk(index, {"tool_calls": [{"index": progress.calls - 1, **call}]}))
        elif type(event) is PartEnd and (delta := self._close_part(event.part, progress)):
            for image in delta.get("images", ()):  # OpenAI's SDK adds up a list's deltas by their index.
                image["index"] = progress.images
                progress.images += 1
            chunks.append(self._chunk(index, delta))
        elif type(event) is Logprobs:
            self._has_logprobs = True
            progress.logprobs += event.tokens
        elif type(event) is Cite:
            progress.citations.append(event.citation)
        elif type(event) is CandidateEnd:
            ending = _finish(event.finish)
            self._carry(event.extras, ending, "candidates[]")
            chunks.append(self._chunk(index, self._closing_fields(progress), ending))
        return chunks

    def _closing_fields(self, progress: _Progress) -> Document:
        """Annotations go in one chunk, as OpenAI's SDK cannot add up lists without indexes."""
        fields = progress.take_slot(progress.signature)
        if progress.citations and (found := write_annotations(progress.citations, self._call.reply_losses)):
            fields["annotations"] = found
        return fields

    def _delta(self, event: Delta) -> Document:
        if event.kind != "arguments":
            return {_TEXT_FIELDS[event.kind].decode(): event.text}
        position = self._progress[event.candidate].calls - 1
        return {"tool_calls": [{"index": position, "function": {"arguments": event.text}}]}

    def _chunk(self, index: int, delta: Document, ending: Document | None = None) -> bytes:
        progress = self._progress[index]
        choice = {
            "index": index,
            "delta": delta,
            "logprobs": _logprobs(progress.logprobs),
            "finish_reason": None,
        }
        progress.logprobs = []
        return b'%b,"choices":[%b]}' % (self._head, encode(choice | ending if ending else choice))

    def _close_part(self, part: Part, progress: _Progress) -> Document:
        """The message fields for a finished part, other than its text or call."""
        losses = self._call.reply_losses
        if part.extras:
            losses.discard(part.extras, "candidates[].content.parts[]")
        if type(part) is Thinking:
            progress.thoughts.append(part)
        elif type(part) is Text:
            progress.signature = part.signature or progress.signature
        elif type(part) is Media and part.kind == "image":
            image: Document = {"type": "image_url", "image_url": {"url": write_url(part)}}
            if value := slot_value(NAME, part.signature):
                image["extra_content"] = write_slot(value)
            return {"images": [image]}
        elif type(part) is Media and part.kind == "audio" and part.data:
            audio = {"id": self._call.id, "data": write_base64(part.data), "media_type": part.media_type}
            return {"audio": {**audio, "transcript": "", "expires_at": int(self._call.started_at)}}
        elif isinstance(part, Media | Opaque):
            losses.drop(part.label if isinstance(part, Opaque) else part.media_type)
        return {}

    def _identity(self, kind: str, reply_id: str | None, model: str | None) -> Document:
        call = self._call
        return {
            "id": reply_id or call.id,
            "object": kind,
            "created": int(call.started_at),
            "model": model or call.model,
        }

    def _carry(self, extras: Extras | None, into: Document, path: str) -> None:
        if extras:
            self._call.reply_losses.carry(extras, NAME, into, path)


def _tool_call(call: ToolCall, progress: _Progress, freeform: bool = False) -> Document:
    progress.calls += 1
    if freeform:
        custom = {"name": call.name, "input": unwrap_input(call.arguments)}
        return {"id": call.id, "type": "custom", "custom": custom, **progress.take_slot(call.signature)}
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **progress.take_slot(call.signature)}


def _finish(finish: Finish) -> Document:
    ending: Document = {"finish_reason": finish.reason}
    if finish.raw and finish.raw != finish.reason:
        ending["native_finish_reason"] = finish.raw
    if finish.message:
        ending["finish_message"] = finish.message
    return ending


def _logprobs(tokens: list[TokenLogprob]) -> Document | None:
    return {"content": write_logprobs(tokens), "refusal": None} if tokens else None
