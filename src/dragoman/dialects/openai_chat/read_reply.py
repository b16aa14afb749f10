"""Replies of a provider that speaks OpenAI Chat."""

import time
from typing import Any

import msgspec
from msgspec import UNSET

from dragoman.core.calls import new_id
from dragoman.core.events import Finish, Logprobs, Reason, TokenLogprob
from dragoman.core.messages import Media, Part, Text, Thinking, ToolCall
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.common.media import read_base64, sniff
from dragoman.dialects.common.reader import ReadOptions, ReplyReader, Track
from dragoman.dialects.common.wire import decode, decode_any, encode, present
from dragoman.dialects.openai_chat import wire
from dragoman.dialects.openai_chat.blocks import read_block, read_slot
from dragoman.dialects.openai_chat.calls import CallSequence
from dragoman.dialects.openai_chat.citations import tell_annotations, tell_search_results
from dragoman.dialects.openai_chat.errors import read_error
from dragoman.dialects.openai_chat.tidy import tidy
from dragoman.dialects.openai_chat.usage import read_usage, write_usage
from dragoman.dialects.openai_chat.wire import NAME

_REASONS: dict[str, Reason] = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "tool_calls": "tool_calls",
    "tool_use": "tool_calls",
    "function_call": "tool_calls",
    "content_filter": "content_filter",
    "sensitive": "content_filter",
}
_UNLIKELY = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks.
_decode_completion = msgspec.json.Decoder(wire.Completion).decode


class ChatReader(ReplyReader):
    dialect = NAME

    def __init__(self, options: ReadOptions) -> None:
        super().__init__(options)
        self._first: wire.Completion | None = None
        self._counts: wire.Usage | None = None
        self._tier: str | None = None
        self._usage_relayed = False
        self._sequences: dict[int, CallSequence] = {}
        self._details: dict[int, list[dict[str, Any]]] = {}
        self._annotations: dict[int, list[Any]] = {}
        self._search_results: list[msgspec.Raw] | None = None
        self._inferred: list[Track] = []
        # What a relayed frame lacks: (choice, call) positions -> the call's number and id.
        self._call_repairs: dict[tuple[int, int], tuple[int, str]] = {}

    def read_usage(self) -> Usage | None:
        return read_usage(self._counts, self._tier) if self._counts else None

    def read_frame(self, payload: bytes) -> bytes | None:
        try:
            frame = _decode_completion(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if payload.strip() == b"[DONE]" and self.streamed:
                self._infer_finishes()
                self.end()
                return None
            decode(payload, msgspec.Raw)
            payload = tidy(payload)
            frame = decode(payload, wire.Completion)
        if frame.usage or frame.x_groq or frame.error or frame.citations or not self.started:
            self._read_envelope(frame, payload)
        if not frame.choices:
            return None if frame.usage and not self.options.relay_usage else payload

        regular = self.streamed
        for choice in frame.choices:
            track = self.tracks.get(choice.index) or self.track(choice.index)
            if choice.logprobs and (tokens := choice.logprobs.content or choice.logprobs.refusal):
                track.events.append(Logprobs(track.index, [_read_token(token) for token in tokens]))
            if (output := choice.delta) is None or not regular:
                output = choice.message or output
                regular = regular and choice.message is None
            if output:
                self._read_output(output, track, output is choice.message)
            if choice.finish_reason or choice.error:
                self._read_finish(choice, track)
        if not self.streamed:
            self._infer_finishes()
        if self.options.relay and (self._call_repairs or not regular):
            return self._repair(payload, frame)
        return payload

    def _read_envelope(self, frame: wire.Completion, payload: bytes) -> None:
        self._counts = frame.usage or (frame.x_groq and frame.x_groq.usage) or self._counts
        self._usage_relayed = self._usage_relayed or bool(frame.usage)
        self._tier = frame.service_tier or self._tier
        if frame.error:
            raise read_error(200, payload)
        if frame.citations and not self.options.relay:
            self._search_results = frame.search_results or frame.citations
        if not self.started and frame.choices:
            self._first = wire.Completion(frame.id, frame.model, frame.created)
            self.start(frame.id, frame.model)

    def _read_finish(self, choice: wire.Choice, track: Track) -> None:
        if choice.error or choice.finish_reason == "error":
            raise read_error(200, encode(choice.error or {"message": "The model stopped with an error"}))
        raw = choice.finish_reason or ""
        track.finish = Finish(_REASONS.get(raw.lower(), "failed"), raw, NAME)

    def _infer_finishes(self) -> None:
        """Some providers never give a reason. Their closing counts show that they got to the end."""
        for track in self.tracks.values():
            if track.finish is None and self._counts and (track.size or track.index in self._sequences):
                limit, made = self.options.output_limit, self._counts.completion_tokens or 0
                ran_out = limit is not None and made >= limit * len(self.tracks)
                track.finish = Finish("length" if ran_out else "tool_calls" if track.called else "stop")
                self._inferred.append(track)
                self.options.losses.emulate("choices[].finish_reason")

    def _read_output(self, output: wire.Output, track: Track, whole: bool) -> None:
        if thinking := output.reasoning_content or output.reasoning:
            if track.called:
                self._add(track, Thinking(thinking))
            else:
                track.thinking(thinking)
        if output.reasoning_details:
            _merge_details(self._details.setdefault(track.index, []), output.reasoning_details)
        if text := output.content or output.refusal:
            if track.called:
                self._add(track, Text(text))
            else:
                track.text(text)
        if (
            output.audio
            or output.images
            or output.annotations
            or output.extra_content
            or output.function_call
        ):
            self._read_rarities(output, track)
        if output.tool_calls:
            self._sign_reasoning(track)
            for at, fragment in enumerate(output.tool_calls):
                self._read_call(fragment, at, track, whole)

    def _read_rarities(self, output: wire.Output, track: Track) -> None:
        if audio := output.audio:
            if audio.transcript:
                self._add(track, Text(audio.transcript))
            if present(audio.data) and (data := read_base64(audio.data, "audio.data")):
                self._add(track, Media(sniff(data) or "audio/pcm;rate=24000", data))
        for image in output.images or ():
            self._add(track, read_block(image, "choices[].message.images[]"))
        if output.annotations and not self.options.relay:
            self._annotations.setdefault(track.index, []).extend(map(decode_any, output.annotations))
        if signature := read_slot(output.extra_content):
            self._add(track, Text("", signature=self.sign(signature)))
        legacy = output.function_call
        if legacy and (legacy.name or legacy.arguments) and not self.options.relay:
            self._read_call(wire.CallFragment(0, None, legacy), 0, track, False)

    def _sequence(self, track: Track) -> CallSequence:
        return self._sequences.get(track.index) or self._sequences.setdefault(
            track.index, CallSequence(track)
        )

    def _add(self, track: Track, part: Part) -> None:
        self._sequence(track).add(part)

    def _read_call(self, fragment: wire.CallFragment, at: int, track: Track, whole: bool) -> None:
        sequence, function = self._sequence(track), fragment.function
        if function is None and self.options.relay:  # A kind of call that only this dialect has.
            return
        name = self.tool_name(function.name) if function and function.name else ""
        signature = read_slot(fragment.extra_content)
        position = None if whole else sequence.position(fragment)
        is_new = position is None
        if position is None:
            call = ToolCall(
                fragment.id or "", name, "", signature=self.sign(signature) if signature else None
            )
            position = sequence.begin(fragment, call)
        call = sequence.calls[position]
        call.name = call.name or name
        if signature:
            call.signature = self.sign(signature)
        if function and function.arguments:
            sequence.extend(position, function.arguments)
        misnumbered = self.streamed and fragment.index != position
        if self.options.relay and (misnumbered or (is_new and call.minted_id)):
            self._call_repairs[track.index, at] = (position, call.id if is_new else "")

    def _sign_reasoning(self, track: Track) -> None:
        """OpenRouter wants its `reasoning_details` back whole, so together they act as a signature."""
        details = self._details.pop(track.index, None)
        if details and any(detail.get("signature") or detail.get("data") for detail in details):
            for detail in details:
                detail.update({key: "".join(detail[key]) for key in _GROWING if key in detail})
            self._add(track, Thinking("", signature=self.sign(encode(details).decode())))

    def wind_up(self) -> None:
        for track in self.tracks.values():
            if self._details:
                self._sign_reasoning(track)
        for sequence in self._sequences.values():
            sequence.flush()
        for index, annotations in self._annotations.items():
            tell_annotations(self.tracks[index], annotations, self.options.losses)
        if self._search_results and self.tracks and not self._annotations:
            tell_search_results(self.track(min(self.tracks)), list(map(decode_any, self._search_results)))

    def closing_frames(self) -> list[bytes]:
        if not self.streamed or self._first is None:
            return []
        endings: list[dict[str, Any]] = [
            {"index": track.index, "delta": {}, "finish_reason": track.finish and track.finish.reason}
            for track in self._inferred
        ]
        frames: list[dict[str, Any]] = [{"choices": endings}] if endings else []
        if self.options.relay_usage and not self._usage_relayed and (usage := self.read_usage()):
            frames.append({"choices": [], "usage": write_usage(usage)})
        first = self._first
        head = {
            "id": first.id,
            "object": "chat.completion.chunk",
            "created": first.created,
            "model": first.model,
        }
        return [encode(head | frame) for frame in frames]

    def _repair(self, payload: bytes, frame: wire.Completion) -> bytes:
        """Adds what OpenAI's format requires and the provider left out."""
        repairs, self._call_repairs = self._call_repairs, {}
        if not (repairs or self.streamed or self._inferred) and _is_complete(frame):
            return payload
        document = decode_any(payload)
        document["id"] = frame.id or new_id("chatcmpl-")
        document["object"] = "chat.completion.chunk" if self.streamed else "chat.completion"
        document["created"] = int(frame.created or time.time())
        for choice in document["choices"]:
            track = self.tracks[choice.setdefault("index", 0)]
            field = "delta" if self.streamed else "message"
            output = choice[field] = choice.get(field) or choice.get("message") or choice.get("delta") or {}
            if not self.streamed:
                output.update({"role": "assistant", "content": None, "refusal": None} | output)
                if output.get("tool_calls") is None:
                    output.pop("tool_calls", None)
                choice.setdefault("logprobs", None)
                if track.finish and track.finish.reason != "failed" and track.finish.raw != "function_call":
                    choice["finish_reason"] = track.finish.reason
            for at, call in enumerate(output.get("tool_calls") or ()):
                position, call_id = repairs.get((track.index, at), (None, ""))
                if call_id or not self.streamed:
                    call.update(id=call_id or call.get("id"), type=call.get("type") or "function")
                if position is not None and self.streamed:
                    call["index"] = position
        return encode(document)


def _is_complete(frame: wire.Completion) -> bool:
    return bool(frame.id and frame.created) and all(
        choice.message and choice.message.refusal is not UNSET and choice.logprobs is not UNSET
        for choice in frame.choices or ()
    )


_GROWING = ("text", "summary")


def _merge_details(merged: list[dict[str, Any]], fragments: list[dict[str, Any]]) -> None:
    """Text is kept as a list of pieces until the end."""
    for fragment in fragments:
        pieces = {key: [fragment.pop(key)] for key in _GROWING if isinstance(fragment.get(key), str)}
        last = merged[-1] if merged else {}
        same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if not (merged and same and "data" not in fragment and not last.get("signature")):
            merged.append(last := {})
        last.update(
            {key: value for key, value in fragment.items() if value not in ("", None) and key not in _GROWING}
        )
        for key, piece in pieces.items():
            last.setdefault(key, []).extend(piece)


def _read_token(token: wire.ScoredToken) -> TokenLogprob:
    logprob = _UNLIKELY if token.logprob is None else token.logprob
    alternatives = [_read_token(other) for other in token.top_logprobs or ()]
    return TokenLogprob(token.token, logprob, token.id, token.bytes, alternatives)


def read_count(body: bytes) -> TokenCount:
    return TokenCount(decode(body, wire.CountReply).input_tokens)
