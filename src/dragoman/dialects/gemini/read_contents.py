"""A Gemini client's turns."""

from base64 import b64encode

from msgspec import Raw

from dragoman.core.errors import invalid
from dragoman.core.messages import Message, Part, Prose, Role, Signature, Text, ToolCall, ToolResult
from dragoman.dialects.common.envelopes import unseal
from dragoman.dialects.common.wire import as_prose, checked, encode, gather, readable
from dragoman.dialects.gemini import wire
from dragoman.dialects.gemini.parts import is_plain_text, read_part
from dragoman.dialects.gemini.wire import NAME

_ROLES: dict[str | None, Role] = {
    "user": "user",
    "model": "assistant",
    "function": "user",
    "tool": "user",
    "": "user",
    None: "user",
}
# What clients send in place of a signature that they do not have, plain and in base64.
_PLACEHOLDERS = {
    form
    for text in ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
    for form in (text, b64encode(text.encode()).decode())
}


def read_system(content: wire.Content) -> Message:
    parts = [read_part(part, f"systemInstruction.parts[{at}]") for at, part in enumerate(content.parts or ())]
    return Message("system", parts, gather(NAME, ((), content)), path="systemInstruction")


def read_contents(contents: list[wire.Content], id_prefix: str = "call") -> list[Message]:
    messages: list[Message] = []
    unanswered: list[ToolCall] = []
    for turn, content in enumerate(contents):
        role = _ROLES.get(content.role) or _ROLES.get((content.role or "").lower())
        if role is None:
            raise invalid(f"contents[{turn}].role", f"expected user or model, not {content.role!r}")
        if role == "assistant" and messages and messages[-1].role == "assistant" and not content.unknown:
            parts = messages[-1].parts  # A streamed chat replays each chunk as a turn of its own.
        else:
            parts = []
            messages.append(Message(role, parts))
            if content.unknown:
                messages[-1].extras, messages[-1].path = gather(NAME, ((), content)), f"contents[{turn}]"
            if role == "assistant":
                unanswered = []
        for at, item in enumerate(content.parts or ()):
            if item.text and is_plain_text(item):
                parts.append(Text(item.text))
                continue
            path = f"contents[{turn}].parts[{at}]"
            if item.functionResponse and not (
                item.text or item.functionCall or item.inlineData or item.inline_data or item.fileData
            ):
                part: Part = _read_result(item, item.functionResponse, unanswered, path)
            else:
                part = read_part(item, path)
            if type(part) is ToolCall:
                if not part.id:  # Made from its position, so that it is the same on every turn.
                    part.id, part.minted_id = f"{id_prefix}_{turn}_{at}", True
                unanswered.append(part)
            if item.thoughtSignature:
                _restore_signature(part, item.thoughtSignature, parts)
            parts.append(part)
    return messages


def _restore_signature(part: Part, value: str, earlier: list[Part]) -> None:
    if value in _PLACEHOLDERS:
        part.signature = Signature(NAME, value, placeholder=True)
        return
    envelope = unseal(value, NAME, f"{part.path}.thoughtSignature")
    part.signature = envelope.signature
    envelope.restore_thoughts(earlier, f"{part.path}.thoughtSignature")


def _read_result(
    item: wire.Part, response: wire.FunctionResponse, unanswered: list[ToolCall], path: str
) -> ToolResult:
    text = _result_text(response.response, path)
    result = ToolResult(response.id or "", text, response.name, response.response, path=path)
    result.is_error = bool(response.response and "error" in response.response)
    if call := _answered_call(response, unanswered):
        result.call_id = call.id
    result.minted_id = not response.id or result.call_id != response.id
    if response.parts:
        prefix = f"{path}.functionResponse.parts"
        media = [read_part(part, f"{prefix}[{at}]") for at, part in enumerate(response.parts)]
        result.content = [Text(text), *media]
    if item.unknown or response.unknown:
        result.extras = gather(NAME, ((), item), (("functionResponse",), response))
    return result


def _result_text(response: dict[str, Raw] | None, path: str) -> Prose:
    """`{"output": text}` is Google's convention for plain text."""
    if response is None:
        return "{}"
    if len(response) == 1 and "output" in response and (text := as_prose(response["output"])) is not None:
        return text
    return readable(checked(encode(response), f"{path}.functionResponse.response"))


def _answered_call(response: wire.FunctionResponse, unanswered: list[ToolCall]) -> ToolCall | None:
    """By id, else by name and order."""
    for at, call in enumerate(unanswered):
        if call.id == response.id:
            return unanswered.pop(at)
    for at, call in enumerate(unanswered):
        if call.name == response.name:
            return unanswered.pop(at)
    return None
