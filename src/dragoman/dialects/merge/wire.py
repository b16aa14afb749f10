"""The JSON of Merge Gateway's native API, which is not OpenAI's Responses format."""

from typing import Annotated, Literal

from msgspec import Meta, Raw

from dragoman.dialects.common.openai_style import (
    Count,
    EmbeddingsBody,
    Name,
    Probability,
    ResponseFormat,
    Temperature,
    ToolChoiceObject,
)
from dragoman.dialects.common.wire import ABSENT, Wire

NAME = "merge"


class Block(Wire):
    type: str
    text: Raw = ABSENT
    url: Raw = ABSENT
    source_type: Literal["base64", "url"] | None = None
    media_type: str | None = None
    data: Raw = ABSENT
    id: str | None = None
    name: str | None = None
    input: Raw = ABSENT
    thinking: str | None = None
    signature: str | None = None
    tool_use_id: str | None = None
    content: "str | list[Block] | None" = None
    is_error: bool | None = None
    annotations: list[Raw] | None = None
    cache_control: Raw = ABSENT


class Item(Wire):
    type: Literal["message", "tool_result"] = "message"
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Raw = ABSENT
    tool_use_id: str | None = None
    is_error: bool | None = None
    # An output message that is sent back as it came has these too.
    id: str | None = None
    finish_reason: str | None = None
    native_finish_reason: str | None = None
    finish_message: str | None = None


class Function(Wire):
    name: Name | None = None
    description: str | None = None
    parameters: Raw = ABSENT
    strict: bool | None = None


class Tool(Function):
    type: str = "function"
    function: Function | None = None


class Thinking(Wire):
    type: Literal["enabled", "disabled", "adaptive"] = "enabled"
    budget_tokens: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None


class Reasoning(Wire):
    effort: str | None = None


class Tag(Wire):
    key: str
    value: str


class Ranked(Wire):
    model: str
    priority: int = 0


class ResponseRequest(Wire):
    input: str | list[Item]
    model: str | None = None
    tools: list[Tool] | None = None
    tool_choice: str | ToolChoiceObject | None = None
    max_tokens: Count | None = None
    temperature: Temperature | None = None
    top_p: Probability | None = None
    stop: str | list[str] | None = None
    response_format: ResponseFormat | None = None
    modalities: list[str] | None = None
    thinking: Thinking | None = None
    reasoning: Reasoning | None = None
    service_tier: str | None = None
    stream: bool | None = None
    include_routing_metadata: bool | None = None
    vendor: str | None = None
    vendors: list[str] | None = None
    routing_policy_id: str | None = None
    tags: list[Tag] | None = None
    project_id: str | None = None
    customer: str | None = None
    store: bool | None = None
    session_id: str | None = None
    priority_order: Annotated[list[str | Ranked], Meta(max_length=50)] | None = None


class DecodedItem(Item):
    content: str | list[Block] | None = None  # type: ignore[assignment]


class LargeResponseRequest(ResponseRequest):
    input: str | list[DecodedItem]  # type: ignore[assignment]


class EmbeddingRequest(EmbeddingsBody):
    vendor: str | None = None
    customer: str | None = None
