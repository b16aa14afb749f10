"""Requests and replies in no dialect, so that what was sent can be compared with what arrived."""

from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes = field(repr=False)
    # Only a way to spell the bytes, and only in dialects that allow it.
    url_safe: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json
    # Gemini can pair calls with results by name, so a gateway need not carry ids there.
    id: str = field(default="", compare=False)


@dataclass(frozen=True)
class ToolResult:
    name: str
    output: str
    call_id: str = field(default="", compare=False)


Part = Text | Image | ToolCall | ToolResult


@dataclass(frozen=True)
class Message:
    role: Role
    parts: list[Part]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list)
    max_tokens: int = 1024
    stream: bool = False


@dataclass(frozen=True)
class Answer:
    """What the provider says: one piece of text, and one token, for each stream event."""

    pieces: list[str]
    input_tokens: int


@dataclass(frozen=True)
class Reply:
    """What the client received."""

    text: str
    finished: bool
    output_tokens: int | None
