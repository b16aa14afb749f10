"""The JSON of OpenAI's Chat Completions, with the additions that many providers share."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from dragoman.core.requests import MAX_CANDIDATES
from dragoman.dialects.common.openai_style import (
    Count,
    Name,
    Probability,
    ResponseFormat,
    Temperature,
    ToolChoiceObject,
)
from dragoman.dialects.common.stated_costs import StatedCost
from dragoman.dialects.common.wire import ABSENT, Size, Wire

NAME = "openai-chat"


class Url(Wire):
    url: Raw
    detail: str | None = None


class InputAudio(Wire):
    data: Raw
    format: str | None = None


class File(Wire):
    file_data: Raw = ABSENT
    file_id: str | None = None
    filename: str | None = None


class Block(Wire):
    type: str
    text: Raw = ABSENT
    image_url: Url | str | None = None
    video_url: Url | str | None = None
    document_url: str | None = None
    input_audio: InputAudio | str | None = None
    file: File | None = None
    cache_control: Raw = ABSENT


class GoogleContent(Wire):
    thought_signature: str | None = None


class ExtraContent(Wire):
    """The slot that Google's OpenAI endpoint uses for signatures, and that many clients therefore keep."""

    google: GoogleContent | None = None


class Image(Block):
    """One that the model made, as a client echoes it."""

    index: int | None = None
    extra_content: ExtraContent | None = None


class CalledFunction(Wire):
    name: str
    arguments: str | dict[str, Any] | None = None
    parsed_arguments: Raw = ABSENT  # The SDK's own reading of `arguments`.


class CalledCustom(Wire):
    name: str
    input: str = ""


class ToolCall(Wire):
    id: str | None = None
    type: str | None = None
    function: CalledFunction | None = None
    custom: CalledCustom | None = None
    index: int | None = None
    extra_content: ExtraContent | None = None


class Message(Wire):
    role: str
    content: Raw = ABSENT
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Raw] | None = None
    extra_content: ExtraContent | None = None
    # Clients echo these from replies, nearly always empty.
    refusal: str | None = None
    annotations: list[Raw] | None = None
    audio: dict[str, Any] | None = None
    function_call: dict[str, Any] | None = None
    images: list[Image] | None = None


class Function(Wire):
    name: Name
    description: str | None = None
    parameters: Raw = ABSENT
    strict: bool | None = None


class Custom(Wire):
    name: Name
    description: str | None = None
    format: dict[str, Any] | None = None


class Tool(Wire):
    type: str = "function"
    function: Function | None = None
    custom: Custom | None = None


class StreamOptions(Wire):
    include_usage: bool | None = None


class ChatRequest(Wire):
    model: Name
    messages: Annotated[list[Message], Meta(min_length=1)]
    tools: list[Tool] | None = None
    tool_choice: str | ToolChoiceObject | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    modalities: list[str] | None = None
    reasoning_effort: str | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    temperature: Temperature | None = None
    top_p: Probability | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: str | list[str] | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CANDIDATES)] | None = None
    logprobs: bool | Size | None = None  # Together takes a number.
    top_logprobs: Size | None = None
    service_tier: str | None = None
    user: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    web_search_options: Raw = ABSENT
    # Common enough to be worth keeping off the decoder's slow path.
    store: bool | None = None
    metadata: Raw = ABSENT
    prompt_cache_key: Raw = ABSENT
    safety_identifier: Raw = ABSENT
    verbosity: Raw = ABSENT


class DecodedMessage(Message):
    content: str | list[Block] | None = None  # type: ignore[assignment]


class LargeChatRequest(ChatRequest):
    messages: Annotated[list[DecodedMessage], Meta(min_length=1)]  # type: ignore[assignment]


class FunctionFragment(Struct, gc=False):
    name: str | None = None
    arguments: str | None = None


class CallFragment(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: FunctionFragment | None = None
    extra_content: ExtraContent | None = None


class Audio(Struct, gc=False):
    data: Raw = ABSENT
    transcript: str | None = None


class Output(Struct, gc=False):
    """A whole message, or a delta of one."""

    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | UnsetType | None = UNSET
    tool_calls: list[CallFragment] | None = None
    function_call: FunctionFragment | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    extra_content: ExtraContent | None = None
    audio: Audio | None = None
    images: list[Block] | None = None
    annotations: list[Raw] | None = None


class ScoredToken(Struct, gc=False):
    token: str
    bytes: list[int] | None
    logprob: float | None = 0.0  # Some servers leave out a zero.
    id: int | None = None
    top_logprobs: "list[ScoredToken] | None" = None


class Logprobs(Struct, gc=False):
    content: list[ScoredToken] | None
    refusal: list[ScoredToken] | UnsetType | None = UNSET


class Choice(Struct, gc=False):
    index: int = 0
    delta: Output | None = None
    message: Output | None = None
    finish_reason: str | None = None
    logprobs: Logprobs | UnsetType | None = UNSET
    error: dict[str, Any] | None = None


class PromptDetails(Struct, gc=False):
    cached_tokens: Size | None = None
    cache_write_tokens: Size | None = None
    audio_tokens: Size | None = None
    image_tokens: Size | None = None
    video_tokens: Size | None = None


class CompletionDetails(Struct, gc=False):
    reasoning_tokens: Size | None = None
    audio_tokens: Size | None = None
    image_tokens: Size | None = None


class Usage(StatedCost, gc=False):
    prompt_tokens: Size | None = None
    completion_tokens: Size | None = None
    total_tokens: Size | None = None
    prompt_tokens_details: PromptDetails | None = None
    completion_tokens_details: CompletionDetails | None = None
    # Other providers' names for the same counts.
    reasoning_tokens: Size | None = None
    cached_tokens: Size | None = None
    num_cached_tokens: Size | None = None
    prompt_cache_hit_tokens: Size | None = None
    cache_read_input_tokens: Size | None = None
    cache_creation_input_tokens: Size | None = None


class GroqExtension(Struct, gc=False):
    usage: Usage | None = None


class Completion(Struct, gc=False):
    """A whole reply, or a chunk of one."""

    id: str | None = None
    model: str | None = None
    created: int | float | None = None
    choices: list[Choice] | None = None
    usage: Usage | None = None
    x_groq: GroqExtension | None = None
    service_tier: str | None = None
    error: dict[str, Any] | str | None = None
    citations: list[Raw] | None = None
    search_results: list[Raw] | None = None


class Embedding(Struct, gc=False):
    embedding: Raw
    index: int | None = None


class EmbeddingsReply(Struct, gc=False):
    data: list[Embedding] | None = None
    model: str | None = None
    usage: Usage | None = None
    error: dict[str, Any] | str | None = None


class CountReply(Struct, gc=False):
    input_tokens: Size
