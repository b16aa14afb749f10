"""Replies of a provider that speaks Responses."""

import msgspec
from msgspec import Raw

from dragoman.core.errors import bad_upstream
from dragoman.core.events import Finish, Logprobs, Reason, TokenLogprob
from dragoman.core.hosted import Source
from dragoman.core.messages import Opaque, Text, Thinking, ToolCall
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.common.reader import ReadOptions, ReplyReader
from dragoman.dialects.common.wire import decode, present, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.client_tools import CALL_TYPES, flat_name, ran_at_provider, read_call
from dragoman.dialects.openai_responses.errors import read_error
from dragoman.dialects.openai_responses.hosted import HOSTED_TYPES, read_hosted, read_image
from dragoman.dialects.openai_responses.reasoning import BETWEEN_SUMMARIES, read_reasoning
from dragoman.dialects.openai_responses.usage import read_usage
from dragoman.dialects.openai_responses.wire import NAME

_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_TEXT = ("response.output_text.delta", "response.refusal.delta")
_THINKING = (
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
)
_ARGUMENTS = "response.function_call_arguments.delta"
_OF_ITEMS = {_ADDED, _DONE, *_TEXT, *_THINKING, _ARGUMENTS}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_REASONS: dict[str | None, Reason] = {
    "max_output_tokens": "length",
    "max_tokens": "length",
    "max_messages": "length",
    "reasoning_deadline_exceeded": "length",
    "content_filter": "content_filter",
}
_PATH = "output[]"

_decode_frame = msgspec.json.Decoder(wire.Frame).decode


class ResponsesReader(ReplyReader):
    dialect = NAME
    wants_work_back = True

    def __init__(self, options: ReadOptions) -> None:
        super().__init__(options)
        self._track = self.track(0)
        self._usage: Usage | None = None
        self._searches = self._images = 0
        self._current: int | None = None  # The item that is arriving.
        self._texting: int | None = None  # The same, once it is known to be streaming text.
        self._summary = 0
        self._streamed: set[int] = set()  # Items whose text came as deltas.
        self._ended: set[int] = set()
        self._waiting: list[wire.Frame] = []

    def read_usage(self) -> Usage | None:
        return self._usage

    def read_payloads(self, payloads: list[bytes]) -> None:
        super().read_payloads(payloads)
        if self._track.finish and self.streamed and not self.done:
            self.end()

    def read_frame(self, payload: bytes) -> bytes | None:
        if not self.streamed:
            self._read_response(decode(payload, wire.Response))
            return payload
        if self._track.finish:
            return None
        try:
            frame = _decode_frame(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if payload.strip() == b"[DONE]":
                return None
            frame = decode(payload, wire.Frame)
        kind, track = frame.type, self._track
        if (
            kind == "response.output_text.delta"
            and frame.output_index == self._texting
            and type(frame.delta) is str
            and not frame.logprobs
        ):
            track.text(frame.delta)
        elif kind in _OF_ITEMS:
            self._read_in_turn(frame)
        elif kind == "error" or present(frame.error):
            raise read_error(200, payload)
        elif frame.response and kind in _ENDINGS:
            frame.response.status = frame.response.status or kind.removeprefix("response.")
            self._read_response(frame.response)
        elif frame.response and not self.started:
            self.start(frame.response.id, frame.response.model)
        return payload

    def _read_in_turn(self, frame: wire.Frame) -> None:
        """Some providers interleave items. Prose may interrupt prose, but a call has to be whole."""
        if not self.started:
            self.start(None, None)
        index, item = frame.output_index, decode(frame.item, wire.Item, "item") if frame.item else None
        if self._current not in (None, index):
            calling = type(self._track.open) is ToolCall or (item and item.type in CALL_TYPES)
            if calling or any(held.output_index == index for held in self._waiting):
                self._waiting.append(frame)
                return
        self._texting = None
        if item is None:
            self._read_delta(frame)
        elif frame.type == _ADDED:
            self._begin(index, item)
        else:
            self._finish(index, item)
            if self._waiting and self._current is None:
                self._release()

    def _release(self) -> None:
        waiting, self._waiting = self._waiting, []
        for frame in waiting:
            self._read_in_turn(frame)

    def _begin(self, index: int, item: wire.Item) -> None:
        self._track.close()
        self._current, self._summary = index, 0
        if item.type == "function_call" and item.name and item.call_id:
            self._track.start(self._call(item))
        elif item.type == "reasoning":
            self._track.start(Thinking("", native=item))
        elif item.type == "message" and item.phase:
            self._track.start(Text("", native=item))

    def _read_delta(self, frame: wire.Frame) -> None:
        track, text = self._track, frame.delta
        if frame.logprobs:
            track.events.append(Logprobs(0, list(map(_read_token, frame.logprobs))))
        if not text or not isinstance(text, str):
            return
        if frame.type in _TEXT:
            self._texting = frame.output_index
            track.text(text)
        elif frame.type in _THINKING:
            if frame.summary_index != self._summary and type(track.open) is Thinking:
                text = BETWEEN_SUMMARIES + text
            self._summary = frame.summary_index
            track.thinking(text)
        elif type(track.open) is ToolCall:
            track.arguments(text)
        else:
            return
        self._streamed.add(frame.output_index)

    def _call(self, item: wire.Item) -> ToolCall:
        tool, _ = read_call(item, _PATH)
        if not (call_id := item.call_id or item.id):
            raise bad_upstream("sent a tool call without an id")
        return ToolCall(call_id, self.tool_name(flat_name(tool.name, tool.namespace)), "", native=item)

    def _finish(self, index: int, item: wire.Item) -> None:
        track, streamed = self._track, index in self._streamed
        is_current = self._current in (None, index)
        self._ended.add(index)
        if item.type == "message":
            self._read_message(item, streamed)
        elif item.type == "reasoning":
            self._read_reasoning(item, streamed, is_current)
        elif item.type in CALL_TYPES and not ran_at_provider(item):
            if type(track.open) is not ToolCall:
                track.start(self._call(item))
            arguments, so_far = read_call(item, _PATH)[1], "".join(track.pieces)
            if len(arguments) > len(so_far) and arguments.startswith(so_far):
                track.arguments(arguments[len(so_far) :])
        else:
            self._read_rarity(item)
        if is_current:
            track.close()
            self._current = None

    def _read_message(self, item: wire.Item, streamed: bool) -> None:
        track = self._track
        blocks = (
            decode(item.content, list[wire.OutputBlock], f"{_PATH}.content") if present(item.content) else []
        )
        texts = [block.text or block.refusal or "" for block in blocks]
        for block, text in zip(blocks, () if streamed else texts, strict=False):
            if block.logprobs:
                track.events.append(Logprobs(0, list(map(_read_token, block.logprobs))))
            if text and item.phase and track.open is None:
                track.start(Text("", native=item))
            if text:
                track.text(text)
        if self.options.relay:
            return
        for at, block in enumerate(blocks):
            origin = len(track.answer) - len("".join(texts[at:]).encode()) if block.annotations else 0
            for note in block.annotations or ():
                source = Source(note.url, note.title or note.filename, kind="web" if note.url else "document")
                start = note.start_index or note.index or 0
                # If the deltas did not add up to the text, the origin could fall inside a character.
                origin = len(track.answer[: max(origin, 0)].decode(errors="ignore").encode())
                track.cite(source, start, note.end_index or start, origin)

    def _read_reasoning(self, item: wire.Item, streamed: bool, is_current: bool) -> None:
        track = self._track
        text, state = read_reasoning(item, _PATH)
        signed = item.encrypted_content or len(item.content) > len(b"null")
        if not is_current and not item.encrypted_content:
            return
        if type(track.open) is not Thinking:
            track.start(Thinking(""))
        if text and not streamed:
            track.thinking(text)
        assert track.open is not None
        track.open.signature, track.open.native = self.sign(state) if signed else None, item

    def _read_rarity(self, item: wire.Item) -> None:
        track = self._track
        if item.type == "image_generation_call":
            self._images += item.status != "failed"
            if self.options.relay:
                track.size += 1
                return
            if image := read_image(item, _PATH):
                track.whole(image)
                return
        if item.type not in HOSTED_TYPES:
            kind = item.type or "item"
            track.whole(Opaque(NAME, kind, {"type": kind} | to_json(item), native=item))
            return
        for part in read_hosted(item, _PATH, with_images=self.options.translating):
            self._searches += bool(type(part) is Opaque and part.step and part.step.kind == "search")
            track.whole(part)

    def _read_response(self, response: wire.Response) -> None:
        status, output = response.status, response.output
        if response.usage and (response.usage.input_tokens or response.usage.output_tokens):
            self._usage = read_usage(response.usage)
            self._usage.service_tier = response.service_tier
        if present(response.error):
            raise read_error(200, b'{"error":%b}' % bytes(response.error))
        if status == "failed" or (status is None and output is None):
            raise bad_upstream("sent a reply with no answer in it")
        if not self.started:
            self.start(response.id, response.model)
        self._read_rest(output or [])
        if self._usage:
            counted = response.tool_usage and response.tool_usage.web_search
            self._usage.searches = (counted and counted.num_requests) or self._searches
            self._usage.images = self._images
        if status == "incomplete":
            reason = response.incomplete_details.reason if response.incomplete_details else None
            self._track.finish = Finish(_REASONS.get(reason, "failed"), reason or status, NAME)
        elif status in (None, "completed", "complete", "done"):
            self._track.finish = Finish("stop")
        else:  # Only a client of this dialect can ask for a response that is still to be made.
            waiting = self.options.relay and status in ("queued", "in_progress")
            self._track.finish = Finish("stop" if waiting else "failed", status, NAME)

    def _read_rest(self, output: list[Raw]) -> None:
        """What the stream left unfinished or never showed. In a whole reply, that is everything."""
        for index, raw in enumerate(output):
            if index not in self._ended:
                self._read_in_turn(wire.Frame(_DONE, index, item=raw))
        while self._waiting:
            self._current = None
            self._release()


def _read_token(token: wire.ScoredToken) -> TokenLogprob:
    alternatives = list(map(_read_token, token.top_logprobs or ()))
    return TokenLogprob(token.token, token.logprob, None, token.bytes, alternatives)


def read_count(body: bytes) -> TokenCount:
    return TokenCount(decode(body, wire.CountReply).input_tokens)
