"""Converse's replies, with Amazon's own field names. No client speaks it, so unknown fields are skipped."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote

from msgspec import Raw, Struct

from dragoman.core.errors import invalid
from dragoman.dialects.common.wire import ABSENT, Size, Wire

NAME = "bedrock"
# Goes before a signature's value where that is the reasoning itself, encrypted.
REDACTED = "redacted:"


@lru_cache(maxsize=1024)
def model_path(model: str, operation: str) -> str:
    """The name is one path segment, though an ARN holds slashes, so it cannot reach another endpoint."""
    if not model.strip("."):
        raise invalid("model", "not a model id")
    return f"/model/{quote(model, safe='')}/{operation}"


class ToolUse(Struct, gc=False):
    toolUseId: str
    name: str
    input: Raw = ABSENT
    type: str | None = None


class ResultContent(Struct, gc=False):
    text: str | None = None
    json: Any = None


class ToolResult(Struct, gc=False):
    content: list[ResultContent] = []
    status: str | None = None
    type: str | None = None


class ReasoningText(Struct, gc=False):
    text: str | None = None
    signature: str | None = None


class Reasoning(ReasoningText, gc=False):
    """A block nests its text and signature; a delta does not."""

    reasoningText: ReasoningText | None = None
    redactedContent: bytes | None = None


class Passage(Struct, gc=False):
    text: str = ""


class WebLocation(Struct, gc=False):
    url: str | None = None
    domain: str | None = None


class Location(Struct, gc=False):
    web: WebLocation | None = None


class Citation(Struct, gc=False):
    title: str | None = None
    source: str | None = None
    sourceContent: list[Passage] = []
    location: Location | None = None


class CitedText(Struct, gc=False):
    content: list[Passage] = []
    citations: list[Citation] = []


class ImageSource(Struct, gc=False):
    bytes: Raw = ABSENT


class Image(Struct, gc=False):
    format: str = "png"
    source: ImageSource | None = None


class Block(Wire):
    """A whole block, or the start of a streamed one."""

    text: str | None = None
    toolUse: ToolUse | None = None
    toolResult: ToolResult | None = None
    reasoningContent: Reasoning | None = None
    citationsContent: CitedText | None = None
    image: Image | None = None


class ToolInput(Struct, gc=False):
    input: str = ""


class BlockDelta(Wire):
    text: str | None = None
    toolUse: ToolInput | None = None
    toolResult: list[ResultContent] | None = None
    reasoningContent: Reasoning | None = None
    citation: Citation | None = None
    image: Image | None = None


class Message(Struct, gc=False):
    content: list[Block] = []


class Output(Struct, gc=False):
    message: Message | None = None


class CacheDetail(Struct, gc=False):
    ttl: str = ""
    inputTokens: Size = 0


class TokenUsage(Struct, gc=False):
    inputTokens: Size = 0
    outputTokens: Size = 0
    totalTokens: Size = 0
    cacheReadInputTokens: Size | None = None
    cacheWriteInputTokens: Size | None = None
    cacheDetails: list[CacheDetail] | None = None


class Tier(Struct, gc=False):
    type: str | None = None


class Frame(Struct, gc=False):
    """A whole reply, or any event of a stream: their fields tell them apart."""

    contentBlockIndex: int | None = None
    delta: BlockDelta | None = None
    start: Block | None = None
    output: Output | None = None
    stopReason: str | None = None
    additionalModelResponseFields: Any = None
    usage: TokenUsage | None = None
    serviceTier: Tier | None = None
    trace: Raw = ABSENT
    error: Raw = ABSENT
    message: str | None = None


class CountResponse(Struct, gc=False):
    inputTokens: Size


class NovaEmbedding(Struct, gc=False):
    embedding: Raw


class CohereEmbeddings(Struct, gc=False, rename={"vectors": "float"}):
    vectors: list[Raw]


class EmbedResponse(Struct, gc=False):
    embedding: Raw = Raw(b"null")
    embeddings: CohereEmbeddings | list[Raw] = []
    inputTextTokenCount: Size | None = None
