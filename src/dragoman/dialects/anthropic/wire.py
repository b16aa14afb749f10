"""Anthropic's JSON."""

from typing import Any, Literal

from msgspec import Raw, Struct

from dragoman.dialects.common.openai_style import Count, Name, Probability, Temperature
from dragoman.dialects.common.wire import ABSENT, Size, Wire

NAME = "anthropic"
# A signature's value that starts so is a redacted block's data. Base64 has no colon.
REDACTED = "redacted:"
# Where a request's extras keep Claude Code's first system line, which changes from call to call.
BILLING_LINE = ("system[0]",)
# Where they name the betas that lift a model's limits, for the guard to see.
LIFTING_BETAS = ("anthropic-beta",)


class Source(Wire):
    type: str
    media_type: str | None = None
    data: Raw = ABSENT
    url: str | None = None
    content: Raw = ABSENT


class Block(Wire):
    type: str
    text: Raw = ABSENT
    id: str | None = None
    name: str | None = None
    input: Raw = ABSENT
    tool_use_id: str | None = None
    content: Raw = ABSENT
    is_error: bool | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    source: Source | str | None = None
    title: str | None = None
    context: str | None = None
    citations: Raw = ABSENT
    caller: dict[str, Any] | None = None
    cache_control: Raw = ABSENT


class Message(Wire):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block]
    output_config: Raw = ABSENT


class Tool(Wire):
    name: Name | None = None
    description: str | None = None
    input_schema: Raw = ABSENT
    type: str | None = None
    strict: bool | None = None
    defer_loading: bool | None = None
    eager_input_streaming: bool | None = None
    cache_control: Raw = ABSENT


class ToolChoice(Wire):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class Thinking(Wire):
    type: str
    budget_tokens: Count | None = None
    display: str | None = None


class Format(Wire):
    type: Literal["json_schema"]
    schema: Raw = ABSENT


class OutputConfig(Wire):
    effort: str | None = None
    format: Format | None = None


class Metadata(Wire):
    user_id: str | None = None


class MessagesRequest(Wire):
    model: Name
    messages: list[Message]
    max_tokens: Size | None = None
    system: str | list[Block] | None = None
    stream: bool | None = None
    tools: list[Tool] | None = None
    tool_choice: ToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    output_format: Format | None = None
    temperature: Temperature | None = None
    top_p: Probability | None = None
    top_k: Size | None = None
    stop_sequences: list[str] | None = None
    metadata: Metadata | None = None
    service_tier: Literal["auto", "standard_only"] | None = None
    cache_control: Raw = ABSENT
    context_management: Raw = ABSENT


class CacheCreation(Struct, gc=False):
    ephemeral_5m_input_tokens: Size | None = None
    ephemeral_1h_input_tokens: Size | None = None


class OutputDetails(Struct, gc=False):
    thinking_tokens: Size | None = None


class ServerToolUse(Struct, gc=False):
    web_search_requests: Size | None = None


class Usage(Struct, gc=False):
    input_tokens: Size | None = None
    output_tokens: Size | None = None
    cache_read_input_tokens: Size | None = None
    cache_creation_input_tokens: Size | None = None
    cache_creation: CacheCreation | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerToolUse | None = None
    service_tier: str | None = None
    speed: str | None = None
    iterations: "list[Usage] | None" = None
    inference_geo: str | None = None
    # Of an iteration.
    type: str | None = None
    model: str | None = None


class Ending(Struct, gc=False):
    stop_reason: str | None = None
    stop_sequence: str | None = None
    stop_details: dict[str, Any] | None = None
    container: Raw = ABSENT


class Reply(Ending):
    id: str | None = None
    model: str | None = None
    content: list[Block] | None = None
    usage: Usage | None = None
    error: Raw = ABSENT


class Delta(Ending):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    citation: dict[str, Any] | None = None
    content: Any = None
    encrypted_content: str | None = None


class Event(Struct, gc=False):
    type: str = ""
    index: int | None = None
    delta: Delta | None = None
    content_block: Block | None = None
    message: Reply | str | None = None
    usage: Usage | None = None
    error: Raw = ABSENT


class CountReply(Wire):
    input_tokens: Size
