"""The playground's conversation, as the arguments that each API's SDK takes.

The dialects write what one model should be sent. These are what a person would write, for any model.
"""

from typing import Any, Literal

import msgspec
from msgspec import Struct

Json = dict[str, Any]

_REQUIRED_MAX_TOKENS = 1024


class Source(Struct, omit_defaults=True):
    url: str = ""
    file_data: str = ""
    filename: str = ""


class Part(Struct, omit_defaults=True):
    type: Literal["text", "image_url", "file"]
    text: str = ""
    image_url: Source | None = None
    file: Source | None = None

    @property
    def url(self) -> str:
        source = self.image_url or self.file or Source()
        return source.url or source.file_data

    @property
    def media(self) -> tuple[str, str]:
        """Its type, and its content in base64."""
        media_type, _, data = self.url.removeprefix("data:").partition(";base64,")
        return media_type, data


class Function(Struct):
    name: str
    arguments: str

    @property
    def input(self) -> Any:
        return msgspec.json.decode(self.arguments or "{}")


class ToolCall(Struct):
    id: str
    type: str
    function: Function


class Message(Struct, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str = ""

    @property
    def parts(self) -> list[Part]:
        return (
            self.content
            if isinstance(self.content, list)
            else [Part("text", self.content)]
            if self.content
            else []
        )


class Tool(Struct):
    type: str
    function: Json


class Chat(Struct, omit_defaults=True):
    model: str
    messages: list[Message]
    tools: list[Tool] = []
    temperature: float | None = None
    max_completion_tokens: int | None = None

    @property
    def system(self) -> Any:
        return next((message.content for message in self.messages if message.role == "system"), None)

    @property
    def turns(self) -> list[Message]:
        return [message for message in self.messages if message.role != "system"]


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def openai_chat(chat: Chat) -> Json:
    arguments: Json = msgspec.to_builtins(chat)
    return arguments


def openai_responses(chat: Chat) -> Json:
    def part(each: Part) -> Json:
        if each.file:
            return {"type": "input_file", "filename": each.file.filename, "file_data": each.url}
        return (
            {"type": "input_image", "image_url": each.url}
            if each.url
            else {"type": "input_text", "text": each.text}
        )

    items: list[Json] = []
    for turn in chat.turns:
        if turn.role == "tool":
            items.append(
                {"type": "function_call_output", "call_id": turn.tool_call_id, "output": turn.content}
            )
        elif turn.content:
            content = turn.content if isinstance(turn.content, str) else list(map(part, turn.content))
            items.append({"role": turn.role, "content": content})
        items += [
            {"type": "function_call", "call_id": call.id, **msgspec.to_builtins(call.function)}
            for call in turn.tool_calls
        ]
    return _given(
        model=chat.model,
        instructions=chat.system,
        input=items,
        tools=[{"type": "function", "strict": False, **tool.function} for tool in chat.tools],
        temperature=chat.temperature,
        max_output_tokens=chat.max_completion_tokens,
    )


def _blocks(turn: Message, nested_source: bool) -> Any:
    """Anthropic's content, which Merge's follows but for where a file's data stands."""

    def block(part: Part) -> Json:
        if not part.url:
            return {"type": "text", "text": part.text}
        media_type, data = part.media
        kind, source = "image" if part.image_url else "document", {"media_type": media_type, "data": data}
        if nested_source:
            return {"type": kind, "source": {"type": "base64", **source}}
        return {"type": kind, "source_type": "base64", **source}

    if turn.role == "tool":
        return [{"type": "tool_result", "tool_use_id": turn.tool_call_id, "content": turn.content}]
    if isinstance(turn.content, str) and not turn.tool_calls:
        return turn.content
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.function.name, "input": call.function.input}
        for call in turn.tool_calls
    ]
    return [*map(block, turn.parts), *calls]


def _declared(tool: Tool, schema_field: str) -> Json:
    schema = tool.function.get("parameters") or {"type": "object"}
    return _given(name=tool.function.get("name"), description=tool.function.get("description")) | {
        schema_field: schema
    }


def anthropic(chat: Chat) -> Json:
    return _given(
        model=chat.model,
        max_tokens=chat.max_completion_tokens or _REQUIRED_MAX_TOKENS,
        system=chat.system,
        messages=[
            {"role": turn.role.replace("tool", "user"), "content": _blocks(turn, True)} for turn in chat.turns
        ],
        tools=[_declared(tool, "input_schema") for tool in chat.tools],
        temperature=chat.temperature,
    )


def merge(chat: Chat) -> Json:
    items = [
        _blocks(turn, False)[0]
        if turn.role == "tool"
        else {"type": "message", "role": turn.role, "content": _blocks(turn, False)}
        for turn in chat.messages
    ]
    return _given(
        model=chat.model,
        input=items,
        tools=[{"type": "function", **tool.function} for tool in chat.tools],
        temperature=chat.temperature,
        max_tokens=chat.max_completion_tokens,
    )


def gemini(chat: Chat) -> Json:
    """In camelCase, which both of Google's SDKs take."""
    names = {call.id: call.function.name for turn in chat.turns for call in turn.tool_calls}

    def part(each: Part) -> Json:
        media_type, data = each.media
        return {"inlineData": {"mimeType": media_type, "data": data}} if each.url else {"text": each.text}

    contents: list[Json] = []
    for turn in chat.turns:
        role, parts = "model" if turn.role == "assistant" else "user", list(map(part, turn.parts))
        if turn.role == "tool":
            result = {"name": names.get(turn.tool_call_id), "response": {"output": turn.content}}
            parts = [{"functionResponse": result}]
        parts += [
            {"functionCall": {"name": call.function.name, "args": call.function.input}}
            for call in turn.tool_calls
        ]
        if contents and contents[-1]["role"] == role:  # The results of parallel calls go in one turn.
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": role, "parts": parts})
    declarations = [_declared(tool, "parametersJsonSchema") for tool in chat.tools]
    config = _given(
        systemInstruction=chat.system,
        tools=[{"functionDeclarations": declarations}] if declarations else None,
        temperature=chat.temperature,
        maxOutputTokens=chat.max_completion_tokens,
    )
    return _given(model=chat.model, contents=contents, config=config)
