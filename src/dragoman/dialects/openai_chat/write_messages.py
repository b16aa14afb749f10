"""Messages for a provider that speaks OpenAI Chat."""

from msgspec import Raw

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Prose,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    decoded,
)
from dragoman.core.profiles import Profile
from dragoman.core.requests import Request
from dragoman.dialects.common.envelopes import own_signature
from dragoman.dialects.common.names import call_id_alias, tool_alias
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import as_object, to_json
from dragoman.dialects.openai_chat.blocks import write_media, write_slot
from dragoman.dialects.openai_chat.wire import NAME


class MessageWriter:
    def __init__(self, request: Request, profile: Profile, losses: Losses) -> None:
        self.request = request
        self.profile = profile
        self.losses = losses
        self.native = request.dialect == NAME
        self.written: list[Document] = []
        # Media that tool messages cannot hold. It follows the last of them, as they must stay together.
        self.displaced: list[Document] = []

    def write(self) -> list[Document]:
        for message in self.request.messages:
            parts = message.parts
            if message.role == "user" and parts and not (parts := self._write_results(parts)):
                continue
            if self.displaced:
                self._flush_displaced()
            written = self._assistant(message) if message.role == "assistant" else self._other(message, parts)
            if message.extras:
                self.losses.carry(message.extras, NAME, written, message.path)
            if self.native or written["content"] or "tool_calls" in written:
                self.written.append(written)
        self._flush_displaced()
        if not self.written:
            raise invalid(self.request.path("messages"), "there is no content to answer")
        return self.written

    def _write_results(self, parts: list[Part]) -> list[Part]:
        """Writes the parts that are messages of their own here, and returns the rest."""
        rest = []
        for part in parts:
            if type(part) is ToolResult:
                self.written.append(self._result(part))
            elif type(part) is Opaque and part.dialect == NAME and "role" in part.body:
                self.written.append(part.body)
            else:
                rest.append(part)
        return rest

    def _flush_displaced(self) -> None:
        if self.displaced:
            self.written.append({"role": "user", "content": self.displaced})
            self.displaced = []

    def _result(self, result: ToolResult) -> Document:
        if not result.call_id and not self.native:
            raise invalid(result.path, f"no earlier call of {result.name!r} awaits this result")
        call_id = call_id_alias(result.call_id, self.profile, self.native)
        content: Prose | list[Document]
        if not isinstance(result.content, list):
            content = result.content
        elif self.native:
            content = [self._block(part) for part in result.content]
        else:
            blocks = [self._block(part) for part in result.content]
            content = _joined(blocks, "\n")
            if media := [block for block in blocks if block["type"] != "text"]:
                self.displaced += [
                    {"type": "text", "text": f"Attached to the result of call {call_id}:"},
                    *media,
                ]
                self.losses.emulate(next(part.path for part in result.content if type(part) is not Text))
        written: Document = {"role": "tool", "tool_call_id": call_id, "content": content}
        if result.is_error and result.structured is None:  # A structured result says so in its own text.
            self.losses.drop(f"{result.path}.is_error")
        if self.native and result.name:
            written["name"] = result.name
        if result.extras:
            self.losses.carry(result.extras, NAME, written, result.path)
        return written

    def _other(self, message: Message, parts: list[Part]) -> Document:
        role: str = message.role
        if role == "developer" and not self.profile.allows("developer_role", self.native):
            role = "system"
        if role != "user" and not self.profile.allows("late_system", self.native) and self._has_begun():
            role = "user"
            self.losses.emulate(message.path)
        first = parts[0] if len(parts) == 1 else None
        if type(first) is Text and not (first.extras or first.signature or (self.native and message.listed)):
            return {"role": role, "content": first.text}
        blocks = [self._block(part) for part in parts]
        if self.native:
            return {"role": role, "content": blocks}
        blocks = [block for block in blocks if block.get("text") != ""]
        if role != "user" and all(block.keys() == {"type", "text"} for block in blocks):
            return {"role": role, "content": _joined(blocks, "\n\n")}
        return {"role": role, "content": blocks}

    def _has_begun(self) -> bool:
        return bool(self.written) and self.written[-1]["role"] not in ("system", "developer")

    def _block(self, part: Part, holder: Document | None = None) -> Document:
        block: Document
        if type(part) is Text or type(part) is Thinking:
            block = {"type": "text", "text": part.text}
        elif type(part) is Media:
            block = write_media(part, self.profile)
        elif type(part) is Opaque and part.dialect == NAME:
            block = part.body
        elif type(part) is Opaque:
            raise unsupported(part.path, f"content of type {part.label}")
        else:
            raise invalid(
                part.path, "tool calls belong to the assistant's turn, and their results to the user's"
            )
        if part.signature and (signature := self._signature(part)) and holder is not None:
            holder["extra_content"] = write_slot(signature)
        if extras := part.extras:
            if "cache_control" in self.profile.has and holder is None and extras.dialect != NAME:
                mark, extras = extras.split_cache_mark()
                block.update({"cache_control": mark} if mark else {})
            self.losses.carry(extras, NAME, block, part.path)
        return block

    def _signature(self, part: Part) -> str | None:
        return own_signature(part, NAME, self.profile, self.losses, self.request.path("signature"))

    def _assistant(self, message: Message) -> Document:
        written: Document = {"role": "assistant", "content": None}
        blocks: list[Document] = []
        calls: list[Document] = []
        for part in message.parts:
            if type(part) is ToolCall:
                calls.append(self._call(part))
            elif type(part) is Thinking:
                self._thinking(part, written)
            elif type(part) is Opaque and part.dialect == NAME and part.label == "tool call":
                calls.append(part.body)
            elif type(part) is Media and self._made_here(part) and "image_output" in self.profile.has:
                written.setdefault("images", []).append(self._block(part))
            elif type(part) is Media and (not self.native or self._made_here(part)):
                # The API takes only text from the assistant, so what the model made is shown back to it.
                self.displaced += [
                    {"type": "text", "text": "Attached to your last reply:"},
                    self._block(part),
                ]
                self.losses.emulate(part.path)
            else:
                blocks.append(self._block(part, written))
        if self.native and message.listed:
            written["content"] = blocks
        elif blocks:
            written["content"] = _joined(blocks, "")
        if calls:
            written["tool_calls"] = calls
            if self.profile.thinking_switch:  # Another model's turn, or one made without thinking.
                written.setdefault("reasoning_content", "")
        return written

    def _made_here(self, image: Media) -> bool:
        """Whether a client of this dialect echoed it from a reply's `images`."""
        return self.native and ".images[" in image.path

    def _thinking(self, part: Thinking, written: Document) -> None:
        if part.signature and (details := self._signature(part)) and as_object(f'{{"":{details}}}'):
            written["reasoning_details"] = Raw(details)
        field = self.profile.reasoning_field
        if field == "either":  # The client's own choice, if it made one.
            field = "reasoning" if self.native and part.path.endswith(".reasoning") else "reasoning_content"
        if field and (part.text or not part.signature):
            written[field] = written.get(field, "") + part.text
        elif part.text:
            self.losses.drop(part.path)
        if part.extras:
            self.losses.discard(part.extras, part.path)

    def _call(self, call: ToolCall) -> Document:
        if call.native and self.native and not self.request.wrap_tools:
            return {"id": call.id, "type": "custom", "custom": to_json(call.native.custom)}
        written: Document = {
            "id": call_id_alias(call.id, self.profile, self.native),
            "type": "function",
            "function": {"name": tool_alias(call.name, self.profile), "arguments": call.arguments},
        }
        if call.signature and (signature := self._signature(call)):
            written["extra_content"] = write_slot(signature)
        if call.extras:
            self.losses.carry(call.extras, NAME, written, call.path)
        return written


def _joined(blocks: list[Document], separator: str) -> Prose:
    texts: list[Prose] = [block["text"] for block in blocks if block["type"] == "text"]
    return texts[0] if len(texts) == 1 else separator.join(map(decoded, texts))
