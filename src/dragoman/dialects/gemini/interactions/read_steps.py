"""An interaction's steps, as messages."""

from msgspec import Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.hosted import Step
from dragoman.core.messages import (
    Message,
    Opaque,
    Part,
    Role,
    Signature,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from dragoman.dialects.common.envelopes import Envelope, is_sealed, unseal
from dragoman.dialects.common.media import inline, linked, read_base64
from dragoman.dialects.common.wire import checked, checked_object, decode, extend, gather, present, readable
from dragoman.dialects.gemini.interactions import wire
from dragoman.dialects.gemini.interactions.wire import NAME
from dragoman.dialects.gemini.wire import NAME as GEMINI

_ROLES: dict[str | None, Role] = {
    "user_input": "user",
    "model_output": "assistant",
    "system_input": "system",
    "user": "user",
    "model": "assistant",
}
_MEDIA = ("image", "audio", "video", "document")


def _opening(raw: Raw) -> bytes:
    return bytes(memoryview(raw)[:1])


def _items(raw: Raw, path: str) -> list[tuple[wire.Item, str]]:
    """Text, one item or a list of them, each with its path."""
    if not present(raw):
        return []
    if _opening(raw) == b'"':
        return [(wire.Item(type="text", text=decode(raw, str, path)), path)]
    if _opening(raw) == b"{":
        return [(decode(raw, wire.Item, path), path)]
    return [(item, f"{path}[{at}]") for at, item in enumerate(decode(raw, list[wire.Item], path))]


class StepReader:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._leading: Signature | None = None  # It belongs to the model's next part.

    def read(self, raw: Raw, path: str, role: Role = "user") -> None:
        for item, at in _items(raw, path):
            if (item.type or item.role) in _ROLES:
                self._turn(item, at)
            elif item.type == "thought":
                self._thought(item, at)
            elif item.type == "function_call":
                self._add("assistant", _call(item, at))
            elif item.type == "function_result":
                self._add("user", _result(item, at))
            elif item.type and item.type.endswith(("_call", "_result")):
                self._add("assistant", Opaque("", item.type, {}, True, _hosted_step(item, at), path=at))
            else:
                self._add(role, _content(item, at))

    def _turn(self, item: wire.Item, path: str) -> None:
        role = _ROLES[item.type or item.role]
        if _opening(item.content) in (b"{", b"[") and path.count(".content") > 1:
            raise invalid(path, "a step cannot hold further steps")
        self.read(item.content, f"{path}.content", role)
        if extras := gather(NAME, ((), item)):
            extras.essential = (("added_tools",), ("removed_tools",))
            self.messages.append(Message(role, [], extras, path=path))

    def _add(self, role: Role, part: Part) -> None:
        if role == "assistant" and not (type(part) is Thinking or type(part) is Opaque):
            part.signature, self._leading = self._leading, None
        elif role != "assistant":
            self._leading = None
        if not self.messages or self.messages[-1].role != role:
            self.messages.append(Message(role, [], path=part.path))
        self.messages[-1].parts.append(part)

    def _thought(self, item: wire.Item, path: str) -> None:
        value = item.signature or ""
        if is_sealed(value):
            envelope = unseal(value, GEMINI, f"{path}.signature")
        else:  # Google's own, which generateContent wants on the part that follows.
            summary = "".join(each.text or "" for each in item.summary or ())
            signature = Signature(GEMINI, value) if value else None
            envelope = Envelope(signature, [(summary, None)] if summary else [], leading=True)
        for text, signature in envelope.thoughts:
            self._add("assistant", Thinking(text, signature=signature, path=path))
        if envelope.signature is None:
            return
        last = self.messages[-1] if self.messages else None
        if envelope.detached and last and last.role == "assistant" and last.parts:
            last.parts[-1].signature = envelope.signature
            return
        self._leading = envelope.signature
        if not envelope.leading:
            self._add("assistant", Text("", path=path))


def _required(value: str | None, path: str) -> str:
    if value is None:
        raise malformed(path, "this field is required")
    return value


def _content(item: wire.Item, path: str) -> Part:
    kind = _required(item.type or ("text" if item.text is not None else None), f"{path}.type")
    if kind == "text":
        return Text(_required(item.text, f"{path}.text"), extras=gather(NAME, ((), item)), path=path)
    if kind not in _MEDIA:
        raise invalid(f"{path}.type", f"{kind!r} is not a kind of step or content that the gateway knows")
    if present(item.data) == bool(item.uri):
        raise invalid(path, "set either data or uri")
    if item.uri:
        media = linked(item.uri, path, item.mime_type or "", "" if kind == "document" else kind)
    else:
        media = inline(item.mime_type or "", read_base64(item.data, f"{path}.data"), path)
        _required(media.media_type or None, f"{path}.mime_type")
    extras = gather(NAME, ((), item), name=item.name)
    if item.resolution:
        extras = extend(
            extras, NAME, ("resolution",), {"level": f"MEDIA_RESOLUTION_{item.resolution.upper()}"}
        )
    if _opening(item.processing) == b"{":
        processing = decode(item.processing, wire.Processing, f"{path}.processing")
        for name in ("start_offset", "end_offset", "fps"):
            if value := getattr(processing, name):
                # Without its clip, the model would be asked about different footage.
                extras = extend(extras, NAME, ("processing", name), value, essential=name != "fps")
        for name, value in (processing.unknown or {}).items():
            extras = extend(extras, NAME, ("processing", name), value, essential=True)
    elif present(item.processing) and bytes(item.processing) not in (b'"static"', b'"auto"'):
        extras = extend(extras, NAME, ("processing",), item.processing)
    media.extras = extras
    return media


def _call(item: wire.Item, path: str) -> ToolCall:
    arguments = checked_object(item.arguments, f"{path}.arguments")
    return ToolCall(
        _required(item.id, f"{path}.id"),
        _required(item.name, f"{path}.name"),
        readable(arguments) if arguments else "{}",
        extras=gather(NAME, ((), item)),
        path=path,
    )


def _outcome(raw: Raw, path: str) -> str | list[Part]:
    """Text, a list of content, or any other JSON as its text."""
    if not raw:
        raise malformed(path, "this field is required")
    if _opening(raw) == b'"':
        return decode(raw, str, path)
    text = checked(raw, path)
    values = decode(text, list[object], path) if text[:1] == b"[" else []
    if values and all(isinstance(each, dict) and each.get("type") in ("text", *_MEDIA) for each in values):
        return [_content(item, at) for item, at in _items(raw, path)]
    return readable(text)


def _result(item: wire.Item, path: str) -> ToolResult:
    return ToolResult(
        _required(item.call_id, f"{path}.call_id"),
        _outcome(item.result, f"{path}.result"),
        item.name or "",
        is_error=item.is_error or None,
        extras=gather(NAME, ((), item)),
        path=path,
    )


def _hosted_step(item: wire.Item, path: str) -> Step | None:
    if item.type == "code_execution_call" and present(item.arguments):
        code = decode(item.arguments, wire.Code, f"{path}.arguments")
        return Step("code", text=code.code, language=code.language.lower())
    if item.type == "code_execution_result" and present(item.result):
        output = _outcome(item.result, f"{path}.result")
        if isinstance(output, list):
            output = "".join(str(part.text) for part in output if type(part) is Text)
        return Step("code_result", text=output, ok=not item.is_error)
    return None
