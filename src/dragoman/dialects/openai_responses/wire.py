"""The JSON of OpenAI's Responses API."""

from typing import Any

from msgspec import Raw, Struct

from dragoman.dialects.common.openai_style import Count, Name, Probability, Temperature
from dragoman.dialects.common.stated_costs import StatedCost
from dragoman.dialects.common.stored import Kept
from dragoman.dialects.common.wire import ABSENT, Size, Wire

NAME = "openai-responses"
# In the ids of items that the gateway made, which no provider knows. A provider's own are hexadecimal.
OUR_MARK = "_dg"

TIERS = ("auto", "default", "flex", "scale", "priority", "fast", "ultrafast")


class Block(Wire):
    type: str
    text: Raw = ABSENT
    annotations: Raw = ABSENT
    logprobs: Raw = ABSENT
    parsed: Raw = ABSENT  # The SDK's own reading of `text`.
    refusal: str | None = None
    encrypted_content: str | None = None
    image_url: Raw = ABSENT
    detail: str | None = None
    file_data: Raw = ABSENT
    file_url: Raw = ABSENT
    file_id: str | None = None
    filename: str | None = None


class Clip(Wire):
    data: Raw
    format: str | None = None


class AudioFormat(Wire):
    type: str
    sample_rate: Count | None = None


class Summary(Wire):
    type: str | None = None
    text: str = ""


class Item(Wire):
    """Any item of `input` or `output`. The fields of the rarer kinds stay in `unknown`."""

    type: str | None = None
    id: str | None = None
    role: str | None = None
    content: Raw = ABSENT
    status: str | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | dict[str, Any] | None = None
    parsed_arguments: Raw = ABSENT
    input: str | None = None
    output: Raw = ABSENT
    summary: list[Summary] | None = None
    encrypted_content: str | None = None
    tools: Raw = ABSENT

    @property
    def is_ours(self) -> bool:
        return self.id is not None and OUR_MARK in self.id


class Tool(Wire):
    type: str
    name: str | None = None
    description: str | None = None
    parameters: Raw = ABSENT
    strict: bool | None = None
    format: Raw = ABSENT
    tools: "list[Tool] | None" = None
    execution: str | None = None
    defer_loading: bool | None = None
    external_web_access: bool | None = None
    search_content_types: list[str] | None = None


class Choice(Wire):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: str | None = None
    tools: "list[Choice] | None" = None


class Format(Wire):
    type: str
    name: str | None = None
    description: str | None = None
    schema: Raw = ABSENT
    strict: bool | None = None


class TextOptions(Wire):
    format: Format | None = None
    verbosity: str | None = None


class Reasoning(Wire):
    effort: str | None = None
    summary: str | None = None
    generate_summary: str | None = None
    context: str | None = None


class CreateRequest(Wire):
    model: Name
    input: str | list[Item] | None = None
    instructions: Raw = ABSENT
    tools: list[Tool] | None = None
    tool_choice: str | Choice | None = None
    parallel_tool_calls: bool | None = None
    text: TextOptions | None = None
    reasoning: Reasoning | None = None
    max_output_tokens: Count | None = None
    temperature: Temperature | None = None
    top_p: Probability | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    top_logprobs: Size | None = None
    include: list[str] | None = None
    service_tier: str | None = None
    user: str | None = None
    stream: bool | None = None
    store: bool | None = None
    background: bool | None = None
    truncation: str | None = None
    max_tool_calls: int | None = None
    metadata: dict[str, Raw] | None = None
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    client_metadata: Raw = ABSENT


class DecodedItem(Item):
    content: str | list[Block] | None = None  # type: ignore[assignment]


class LargeCreateRequest(CreateRequest):
    input: str | list[DecodedItem] | None = None  # type: ignore[assignment]


class Origin(Struct, gc=False):
    """What the reader keeps of a request for a provider of this dialect, and for the reply to repeat."""

    body: CreateRequest
    # Items that only declare tools, with their places in `input`.
    declarations: list[tuple[int, Item]] = []
    references: list[int] = []  # The places of items that only name a stored one.
    kept: Kept | None = None


# Replies. Their unknown fields are not kept, since a client of this dialect gets the provider's bytes.


class ScoredToken(Struct, gc=False):
    token: str = ""
    logprob: float = 0.0
    bytes: list[int] | None = None
    top_logprobs: "list[ScoredToken] | None" = None


class Annotation(Struct, gc=False):
    url: str | None = None
    title: str | None = None
    filename: str | None = None
    start_index: int | None = None
    end_index: int | None = None
    index: int | None = None


class OutputBlock(Struct, gc=False):
    text: str | None = None
    refusal: str | None = None
    annotations: list[Annotation] | None = None
    logprobs: list[ScoredToken] | None = None


class TokenDetails(Struct, gc=False):
    cached_tokens: Size | None = None
    cache_write_tokens: Size | None = None
    reasoning_tokens: Size | None = None


class Usage(StatedCost, gc=False):
    input_tokens: Size = 0
    output_tokens: Size = 0
    total_tokens: Size | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None


class SearchUsage(Struct, gc=False):
    num_requests: Size = 0


class ToolUsage(Struct, gc=False):
    web_search: SearchUsage | None = None


class Incomplete(Struct, gc=False):
    reason: str | None = None


class Response(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    output: list[Raw] | None = None
    error: Raw = ABSENT
    incomplete_details: Incomplete | None = None
    usage: Usage | None = None
    tool_usage: ToolUsage | None = None
    service_tier: str | None = None


class Frame(Struct, gc=False):
    """A stream event."""

    type: str = ""
    output_index: int = 0
    summary_index: int = 0
    delta: str | dict[str, Any] = ""
    logprobs: list[ScoredToken] | None = None
    item: Raw = ABSENT
    response: Response | None = None
    error: Raw = ABSENT


class CountReply(Struct, gc=False):
    input_tokens: Size
