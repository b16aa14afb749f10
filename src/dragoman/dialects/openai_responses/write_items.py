"""The `input` for a provider that speaks Responses."""

from itertools import groupby
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media, Message, Opaque, Part, Text, Thinking, ToolCall, ToolResult, decoded
from dragoman.core.profiles import Profile
from dragoman.core.requests import Request
from dragoman.dialects.common.envelopes import own_signature
from dragoman.dialects.common.names import call_id_alias, tool_alias
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, checked, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.blocks import write_media
from dragoman.dialects.openai_responses.reasoning import stands_alone, write_reasoning
from dragoman.dialects.openai_responses.wire import NAME


def _as_sent(item: wire.Item, **changes: Any) -> Any:
    """The client's own item. The encoder takes a wire type as it is, unless it has unknown fields."""
    if item.id and item.is_ours and item.type != "image_generation_call":
        changes["id"] = None
    if item.parsed_arguments:
        changes["parsed_arguments"] = ABSENT
    if item.tools or (item.content and not item.role):  # The reader may not have looked at these.
        checked(item.tools, "input")
        checked(item.content, "input")
    if item.output and not (item.type or "").endswith("_output"):
        checked(item.output, "input")
    if changes:
        item = replace(item, **changes)
    return to_json(item) if item.unknown else item


class ItemWriter:
    def __init__(self, request: Request, profile: Profile, losses: Losses) -> None:
        self._request = request
        self._profile = profile
        self._losses = losses
        self._native = request.dialect == NAME
        self._calls_as_sent = self._native and not request.wrap_tools
        self._items: list[Any] = []

    def write(self, messages: list[Message]) -> list[Any]:
        for message in messages:
            parts = message.parts
            if message.extras and not self._native:
                self._losses.discard(message.extras, message.path)
            if message.role == "assistant":
                self._assistant(parts)
            elif len(parts) == 1 and type(parts[0]) is ToolResult:
                self._result(parts[0])
            else:
                self._other(message)
        return self._items

    def _other(self, message: Message) -> None:
        content = []
        for part in message.parts:
            if type(part) is ToolResult:
                self._result(part)
            elif type(part) is Opaque and part.dialect == NAME and isinstance(part.native, wire.Item):
                self._items.append(part.body)
            else:
                content.append(part)
        role: str = message.role
        if role == "developer" and not self._profile.allows("developer_role", self._native):
            role = "system"
        self._message(role, content)

    def _message(self, role: str, parts: list[Part]) -> None:
        if self._native and (sent := next((part.native for part in parts if part.native), None)):
            item, block = sent
            if block is None and len(parts) == 1 and type(parts[0]) is Text:
                content: Any = parts[0].text
            else:
                content = [self._block(part) for part in parts]
            self._items.append(_as_sent(item, content=content, role=item.role and role))
            return
        first = parts[0] if len(parts) == 1 else None
        if type(first) is Text and first.text and not (first.extras or first.signature):
            self._items.append({"role": role, "content": first.text})
            return
        blocks = [block for block in map(self._block, parts) if block.get("text") != ""]
        if len(blocks) == 1 and len(blocks[0]) == 2 and "text" in blocks[0]:
            self._items.append({"role": role, "content": blocks[0]["text"]})
        elif blocks and role == "assistant":
            self._items.append({"role": role, "content": "".join(decoded(each["text"]) for each in blocks)})
        elif blocks:
            self._items.append({"role": role, "content": blocks})

    def _block(self, part: Part) -> Any:
        if part.signature:
            self._signature(part)
        sent = part.native[1] if self._native and type(part.native) is tuple else None
        if sent and not (type(part) is Media and (sent.file_id or (part.data and sent.file_url))):
            sent = replace(sent, parsed=ABSENT) if sent.parsed else sent
            return to_json(sent) if sent.unknown or type(part) is not Text else sent
        if type(part) is Media:
            return write_media(part, self._losses)
        if type(part) is Opaque:
            raise unsupported(part.path, f"content of type {part.label}")
        if not isinstance(part, Text | Thinking):
            raise invalid(part.path, "tool calls belong to the assistant's turn, and results to the user's")
        block = {"type": "input_text", "text": part.text}
        if part.extras:
            self._losses.carry(part.extras, NAME, block, part.path)
        return block

    def _signature(self, part: Part) -> str | None:
        return own_signature(part, NAME, self._profile, self._losses, self._request.path("signature"))

    def _assistant(self, parts: list[Part]) -> None:
        items, start = self._items, len(self._items)
        prose: list[Part] = []
        made: list[Part] = []
        for part in parts:
            if type(part) is Text or (self._native and type(part.native) is tuple):
                prose.append(part)
                continue
            if prose:
                self._prose(prose)
                prose = []
            if type(part) is ToolCall:
                items.append(self._call(part))
            elif type(part) is Thinking:
                self._thinking(part)
            elif type(part) is Opaque and part.dialect == NAME:
                if part.body:
                    items.append(part.body["item_reference"] if part.label == "item_reference" else part.body)
            elif type(part) is Media and self._native and part.native and not part.native.is_ours:
                items.append(_as_sent(part.native))
            else:
                made.append(part)
        if prose:
            self._prose(prose)
        # The API refuses reasoning that nothing follows.
        while not self._native and len(items) > start and items[-1].get("type") == "reasoning":
            items.pop()
            self._losses.drop(next(part.path for part in reversed(parts) if type(part) is Thinking))
        if made:  # It takes only text from the assistant, so what the model made is shown back to it.
            blocks = [{"type": "input_text", "text": "Attached to your last reply:"}, *map(self._block, made)]
            calls = [at for at in range(start, len(items)) if _is_call(items[at])]
            items.insert(calls[0] if calls else len(items), {"role": "user", "content": blocks})
            self._losses.emulate(made[0].path)

    def _prose(self, parts: list[Part]) -> None:
        if not self._native or len(parts) == 1:
            self._message("assistant", parts)
            return
        for _, of_one_item in groupby(parts, lambda part: id(part.native[0]) if part.native else None):
            self._message("assistant", list(of_one_item))

    def _thinking(self, part: Thinking) -> None:
        signature = self._signature(part)
        item = write_reasoning(part.text, signature) if signature else None
        if item and (stands_alone(item) or (self._native and self._request.by_admin)):
            self._items.append(_as_sent(part.native) if self._native and part.native else item)
        elif part.text or item:
            self._losses.drop(part.path)
        if part.extras and not self._native:
            self._losses.discard(part.extras, part.path)

    def _call(self, call: ToolCall) -> Any:
        if call.signature:
            self._signature(call)
        if self._calls_as_sent and call.native:
            return _as_sent(call.native)
        item: Document = {
            "type": "function_call",
            "call_id": call_id_alias(call.id, self._profile, self._native),
            "name": tool_alias(call.name, self._profile),
            "arguments": call.arguments,
        }
        if call.extras:
            self._losses.carry(call.extras, NAME, item, call.path)
        return item

    def _result(self, result: ToolResult) -> None:
        output: Any = result.content
        if isinstance(output, list):
            output = [self._block(part) for part in output]
        if self._calls_as_sent and (sent := result.native):
            rewritten = isinstance(output, list) or (type(output) is Raw and output is not sent.output)
            self._items.append(_as_sent(sent, output=output) if rewritten else _as_sent(sent))
            return
        if not result.call_id:
            raise invalid(result.path, f"no earlier call of {result.name!r} awaits this result")
        if isinstance(output, list) and not self._native and all("text" in block for block in output):
            output = (
                output[0]["text"] if len(output) == 1 else "\n".join(decoded(each["text"]) for each in output)
            )
        call_id = call_id_alias(result.call_id, self._profile, self._native)
        item = {"type": "function_call_output", "call_id": call_id, "output": output}
        if result.is_error and result.structured is None:  # A structured result says so in its own text.
            self._losses.drop(f"{result.path}.is_error")
        if result.extras:
            self._losses.carry(result.extras, NAME, item, result.path)
        self._items.append(item)


def _is_call(item: Any) -> bool:
    return bool(item.get("call_id") if isinstance(item, dict) else item.call_id)
