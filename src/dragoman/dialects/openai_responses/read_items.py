"""A client's `input` as turns. Items that the model made in a row are one turn."""

from typing import Any

from msgspec import Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.messages import (
    Message,
    Opaque,
    Part,
    Prose,
    Role,
    Signature,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from dragoman.dialects.common.envelopes import is_sealed, unseal
from dragoman.dialects.common.wire import (
    as_prose,
    checked,
    decode,
    decode_content,
    gather,
    present,
    readable,
    to_json,
)
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.blocks import read_blocks
from dragoman.dialects.openai_responses.client_tools import (
    CALL_TYPES,
    RESULT_TYPES,
    ran_at_provider,
    read_call,
)
from dragoman.dialects.openai_responses.hosted import HOSTED_TYPES, read_hosted, read_image
from dragoman.dialects.openai_responses.read_tools import Toolbox
from dragoman.dialects.openai_responses.reasoning import read_reasoning
from dragoman.dialects.openai_responses.wire import NAME

_ROLES: dict[str | None, Role] = {
    "user": "user",
    "assistant": "assistant",
    "system": "system",
    "developer": "developer",
}


class ItemReader:
    def __init__(self, messages: list[Message], toolbox: Toolbox, origin: wire.Origin) -> None:
        self._messages = messages
        self._toolbox = toolbox
        self._origin = origin
        # From an envelope that stands before the call which it signs.
        self._for_next_call: Text | None = None

    def read(self, items: list[wire.Item], earlier: int = 0) -> None:
        """The first `earlier` items are from stored turns."""
        for at, item in enumerate(items):
            kind, path = item.type, "previous_response_id" if at < earlier else f"input[{at - earlier}]"
            if not item.unknown and self._read_usual(item, path):
                continue
            if kind == "message" or (kind is None and (item.role or not item.id)):
                self._message(item, path)
            elif kind == "function_call":
                self._call(item, path)
            elif kind == "function_call_output":
                self._result(item, path)
            elif kind == "reasoning":
                self._reasoning(item, path)
            else:
                self._rarity(item, at, path)

    def _read_usual(self, item: wire.Item, path: str) -> bool:
        """A shorter way for what most of an agent's history is: plain calls, and text as their results."""
        if not item.call_id:
            return False
        if item.type == "function_call_output":
            if not (text := as_prose(item.output)) or item.status == "failed":
                return False
            self._messages.append(Message("user", [ToolResult(item.call_id, text, path=path, native=item)]))
            return True
        plain = item.type == "function_call" and not (
            item.namespace or self._for_next_call or self._toolbox.renamed
        )
        if not (plain and item.name and type(item.arguments) is str):
            return False
        self._turn().append(ToolCall(item.call_id, item.name, item.arguments, path=path, native=item))
        return True

    def _turn(self) -> list[Part]:
        """The parts of the model's current turn."""
        messages = self._messages
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant", []))
        return messages[-1].parts

    def _content(self, item: wire.Item, path: str) -> list[Part]:
        content: Any = item.content
        if type(content) is Raw:
            content = decode_content(content, wire.Block, f"{path}.content")
        if isinstance(content, list):
            return read_blocks(content, f"{path}.content", item)
        if content is None and item.role != "assistant":
            raise malformed(f"{path}.content", "this field is required")
        return [Text(content or "", path=path, native=(item, None))]

    def _message(self, item: wire.Item, path: str) -> None:
        role = _ROLES.get(item.role)
        if role is None:
            raise invalid(f"{path}.role", f"expected one of {', '.join(map(str, _ROLES))}")
        text = as_prose(item.content) if type(item.content) is Raw else None
        parts: list[Part] = (
            [Text(text, path=path, native=(item, None))] if text else self._content(item, path)
        )
        extras = gather(NAME, ((), item)) if item.unknown else None
        if role == "assistant" and not extras:
            self._turn().extend(parts)
        else:
            self._messages.append(Message(role, parts, extras, path=path))

    def _call(self, item: wire.Item, path: str) -> None:
        call_id = item.call_id or item.id
        if not call_id:
            raise malformed(f"{path}.call_id", "this field is required")
        tool, arguments = read_call(item, path)
        call = ToolCall(call_id, self._toolbox.name_of(tool), arguments, path=path, native=item)
        if item.unknown and tool.type in ("function", "custom"):
            call.extras = gather(NAME, ((), item))
        parts = self._turn()
        if parts and parts[-1] is self._for_next_call:
            call.signature = parts.pop().signature
        self._for_next_call = None
        parts.append(call)

    def _result(self, item: wire.Item, path: str, found: list[str] | None = None) -> None:
        call_id = item.call_id or (item.id if item.type == "local_shell_call_output" else None)
        if not call_id:
            raise malformed(f"{path}.call_id", "this field is required")
        content: Prose | list[Part] | None = as_prose(item.output)
        if found is not None:
            content = (
                f"These tools can now be called: {', '.join(found)}" if found else "No tools were found."
            )
        elif content is None and item.type == "shell_call_output":
            content = readable(checked(item.output, f"{path}.output"))
        elif content is None and present(item.output):
            blocks = decode(item.output, list[wire.Block], f"{path}.output")
            content = read_blocks(blocks, f"{path}.output", item)
        elif content is None and item.type != "apply_patch_call_output":
            raise malformed(f"{path}.output", "this field is required")
        elif item.type == "apply_patch_call_output":
            content = content or item.status
        result = ToolResult(call_id, content or "", is_error=item.status == "failed", path=path, native=item)
        if item.unknown and found is None:
            result.extras = gather(NAME, ((), item))
        self._messages.append(Message("user", [result]))

    def _reasoning(self, item: wire.Item, path: str) -> None:
        parts, slot = self._turn(), item.encrypted_content
        if not (slot and is_sealed(slot)):
            text, state = read_reasoning(item, path)
            if item.is_ours or not (item.id or slot):
                parts.append(Thinking(text, path=path))
            else:
                extras = gather(NAME, ((), item)) if item.unknown else None
                signature = Signature(NAME, state)
                parts.append(Thinking(text, signature=signature, extras=extras, path=path, native=item))
            return
        envelope = unseal(slot, NAME, f"{path}.encrypted_content")
        parts += (Thinking(text, signature=signature, path=path) for text, signature in envelope.thoughts)
        if not envelope.signature:
            return
        signed = next((part for part in reversed(parts) if type(part) is not Opaque), None)
        if envelope.detached and signed and not signed.signature:
            signed.signature = envelope.signature
        else:
            self._for_next_call = Text("", signature=envelope.signature, path=path)
            parts.append(self._for_next_call)

    def _rarity(self, item: wire.Item, at: int, path: str) -> None:
        kind, found = item.type, None
        if kind in ("additional_tools", "tool_search_output"):
            tools = decode(item.tools, list[wire.Tool], f"{path}.tools") if present(item.tools) else []
            found = self._toolbox.declare(tools, f"{path}.tools", found=kind == "tool_search_output")
        if kind == "additional_tools":
            self._origin.declarations.append((at, item))
        elif kind in CALL_TYPES and not ran_at_provider(item):
            self._call(item, path)
        elif kind in RESULT_TYPES and not ran_at_provider(item):
            self._result(item, path, found)
        elif kind in HOSTED_TYPES:
            self._turn().extend(read_hosted(item, path))
        elif kind == "agent_message":  # From another of Codex's agents.
            self._messages.append(
                Message("user", self._content(item, path), gather(NAME, ((), item)), path=path)
            )
        elif kind == "image_generation_call" and (image := read_image(item, path)):
            self._turn().append(image)
        elif kind == "image_generation_call" and item.is_ours:  # Only its id came back.
            self._origin.references.append(at)
            self._turn().append(Opaque("", kind, {}, hosted=True, path=path))
        elif kind in (None, "item_reference", "image_generation_call"):
            # Under this name, a guard can tell that it points at something which the provider holds.
            reference = Opaque(NAME, "item_reference", {"item_reference": to_json(item)}, path=path)
            self._turn().append(reference)
            self._origin.references.append(at)
        else:
            whole = Opaque(NAME, kind or "", to_json(item), path=path, native=item)
            whole.hosted = kind == "configuration_update"  # A change of effort, which others can do without.
            self._messages.append(Message("user", [whole]))
