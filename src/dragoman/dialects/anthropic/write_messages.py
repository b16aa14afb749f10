"""System text and turns for an Anthropic provider."""

from hashlib import sha256

from msgspec.structs import replace

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import (
    Extras,
    Media,
    Message,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    decoded,
)
from dragoman.core.profiles import Profile
from dragoman.core.requests import Request
from dragoman.dialects.anthropic.blocks import write_media, write_thinking
from dragoman.dialects.anthropic.wire import NAME
from dragoman.dialects.common.envelopes import own_signature
from dragoman.dialects.common.names import call_id_alias, tool_alias
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.turns import alternating, is_blank, unparsed_arguments
from dragoman.dialects.common.wire import as_object

Marks = list[tuple[Document, str]]  # What has a `cache_control`, and its path in the client's request.


def carry(extras: Extras, into: Document, path: str, losses: Losses, marks: Marks) -> None:
    """Like `Losses.carry`, but a cache mark is taken from a client of any dialect."""
    mark, rest = extras.split_cache_mark()
    losses.carry(rest, NAME, into, path)
    if mark is not None:
        if "cache_control" not in into:
            marks.append((into, f"{path}.cache_control" if path else "cache_control"))
        into["cache_control"] = mark


class MessageWriter:
    def __init__(self, request: Request, profile: Profile, losses: Losses, marks: Marks) -> None:
        self._request = request
        self._profile = profile
        self._losses = losses
        self._marks = marks
        self._native = request.dialect == NAME
        self._slot = request.path("signature")
        self._used_ids: set[str] = set()
        # The client's id for a call -> ours, for each such call that awaits its result.
        self._awaiting: dict[str, list[str]] = {}
        self._displaced: list[Document] = []

    def write(self) -> tuple[list[Document], list[Document]]:
        opening, turns = self._as_sent() if self._native else self._rearranged()
        system = self._blocks(opening)
        written: list[Document] = []
        if any(block["type"] != "text" for block in system) or (system and not turns):
            # System content is text alone, and there must be a turn to answer.
            moved = [block for block in system if block["type"] != "text" or not turns]
            system = [block for block in system if block["type"] == "text" and turns]
            written.append({"role": "user", "content": moved})
            self._losses.emulate(self._request.messages[0].path or self._request.path("messages"))
        for turn in turns:
            blocks = self._blocks(turn.parts, turn.role == "assistant")
            if self._displaced:
                self._show_back(turn, blocks)
            if not blocks and not (turn.extras and turn.role == "system"):
                continue
            if written and written[-1]["role"] == turn.role != "system" and not self._native:
                written[-1]["content"] += blocks
                continue
            written.append({"role": turn.role, "content": blocks})
            if self._native and not turn.listed and len(blocks) == 1:
                written[-1]["content"] = blocks[0].get("text", blocks)
            if turn.extras:
                self._losses.carry(turn.extras, NAME, written[-1], turn.path)
        if self._displaced:
            written.append({"role": "user", "content": self._displaced})
        if not written:
            raise invalid(self._request.path("messages"), "there is no user or assistant content to answer")
        if written[-1]["role"] == "assistant" and not self._native:
            self._trim_prefill(written[-1]["content"][-1])
        return system, written

    def _as_sent(self) -> tuple[list[Part], list[Message]]:
        opening: list[Part] = []
        turns = self._request.messages
        if turns[0].role == "system" and turns[0].path != "messages[0]":
            opening, turns = turns[0].parts, turns[1:]
        if "late_system" in self._profile.lacks:
            turns = [self._as_user(turn) if turn.role == "system" else turn for turn in turns]
        return opening, turns

    def _as_user(self, turn: Message) -> Message:
        self._losses.emulate(turn.path)
        if turn.extras:
            self._losses.discard(turn.extras, turn.path)
        parts = [replace(part, original=None) if type(part) is Text else part for part in turn.parts]
        return Message("user", parts, None, turn.listed)

    def _rearranged(self) -> tuple[list[Part], list[Message]]:
        messages = [self._without_extras(each) if each.extras else each for each in self._request.messages]
        late = "late_system" in self._profile.has
        opening, turns = alternating(messages, self._losses, late)
        if late:  # A system turn stands only between the user's turn and the answer to it.
            roles = [turn.role for turn in turns]
            for at, turn in enumerate(turns):
                following = next((role for role in roles[at:] if role != "system"), None)
                if turn.role == "system" and (turns[at - 1].role == "assistant" or following == "user"):
                    turns[at] = self._as_user(turn)
            turns = alternating(turns, self._losses, late)[1]
        return opening, turns

    def _without_extras(self, message: Message) -> Message:
        """A mark on a message goes to its last part."""
        assert message.extras is not None
        mark, rest = message.extras.split_cache_mark()
        self._losses.discard(rest if message.parts else message.extras, message.path)
        if mark is None or not message.parts:
            return message
        last = message.parts[-1]
        extras = last.extras or Extras(rest.dialect, {})
        marked = replace(extras, fields={("cache_control",): mark, **extras.fields})
        last = replace(last, extras=marked, path=last.path or message.path)
        return replace(message, parts=[*message.parts[:-1], last])

    def _show_back(self, turn: Message, blocks: list[Document]) -> None:
        """The API takes no media from the assistant, so what a model made is shown to it in the next turn."""
        if turn.role == "user":
            results = sum(block["type"] == "tool_result" for block in blocks)
            blocks[results:results] = self._displaced
            self._displaced = []

    def _trim_prefill(self, block: Document) -> None:
        if block["type"] == "text" and (text := decoded(block["text"])) != text.rstrip():
            block["text"] = text.rstrip()
            self._losses.emulate(self._request.path("messages"))

    def _blocks(
        self, parts: list[Part], answer: bool = False, holder: Document | None = None
    ) -> list[Document]:
        """`holder` is the result that the parts are in, which takes their cache marks."""
        blocks = []
        for part in parts:
            block: Document | None
            if type(part) is Text:
                if part.original and part.original.dialect == NAME:
                    block = dict(part.original.body)
                elif (self._native or holder) and is_blank(part):
                    block = None
                else:
                    block = {"type": "text", "text": part.text}
            elif type(part) is ToolCall:
                block = self._call(part)
            elif type(part) is ToolResult:
                block = self._result(part)
            elif type(part) is Thinking:
                block = self._thinking(part)
            else:
                block = self._other(part)
            if part.signature and type(part) is not Thinking and not part.signature.placeholder:
                self._losses.drop(f"{part.path}.{self._slot}")
            if block is None:
                if part.extras:
                    self._losses.discard(part.extras, part.path)
                continue
            if part.extras:
                self._carry(part, block, holder)
            if answer and type(part) is Media:
                self._displaced += [{"type": "text", "text": "Attached to your last reply:"}, block]
                self._losses.emulate(part.path)
            else:
                blocks.append(block)
        return blocks

    def _carry(self, part: Part, block: Document, holder: Document | None) -> None:
        assert part.extras is not None
        extras = part.extras
        if holder and not self._native and ("cache_control",) in extras.fields:
            mark, extras = extras.split_cache_mark()
            carry(Extras(NAME, {("cache_control",): mark}), holder, part.path, self._losses, self._marks)
        carry(extras, block, part.path, self._losses, self._marks)

    def _thinking(self, part: Thinking) -> Document | None:
        if signature := own_signature(part, NAME, self._profile, self._losses, self._slot):
            return write_thinking(part.text, signature)
        if part.text:
            self._losses.drop(part.path)
        return None

    def _other(self, part: Part) -> Document | None:
        if type(part) is Media:
            original = part.original
            return dict(original.body) or None if original and original.dialect == NAME else write_media(part)
        assert type(part) is Opaque
        if part.dialect == NAME:
            if "cache_control" in part.body:
                self._marks.append((body := dict(part.body), f"{part.path}.cache_control"))
                return body
            return dict(part.body)
        if not part.hosted:
            raise unsupported(part.path, f"content of type {part.label}")
        self._losses.drop(part.path)
        return None

    def _call(self, call: ToolCall) -> Document:
        call_id = call_id_alias(call.id, self._profile, self._native)
        if call_id in self._used_ids:  # Some models number their calls anew in each turn.
            call_id = f"call_{sha256(call_id.encode()).hexdigest()[:12]}_{len(self._used_ids)}"
        self._used_ids.add(call_id)
        self._awaiting.setdefault(call.id, []).append(call_id)
        arguments = as_object(call.arguments) or unparsed_arguments(call, self._losses)
        name = call.name if self._native else tool_alias(call.name, self._profile)
        return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}

    def _result(self, result: ToolResult) -> Document:
        if awaiting := self._awaiting.get(result.call_id):
            call_id = awaiting.pop(0)
        else:
            call_id = call_id_alias(result.call_id, self._profile, self._native)
        block: Document = {"type": "tool_result", "tool_use_id": call_id}
        content = result.content
        if isinstance(content, list):
            if blocks := self._blocks(content, holder=block):
                block["content"] = blocks
        elif content:
            block["content"] = content
        if self._native and result.extras and ("status",) in result.extras.fields:
            return block  # That says whether it failed, and rules out `is_error`.
        if result.is_error or (self._native and result.is_error is False):
            block["is_error"] = result.is_error
            if result.is_error:
                block.setdefault("content", "The tool failed.")  # An error may not be empty.
        return block
