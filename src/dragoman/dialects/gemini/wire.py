"""Gemini's JSON, with Google's own field names.

Snake_case twins are declared only where Google's SDK or samples use them inside large values. The
decoder finds the rest, more slowly.
"""

from typing import Annotated, TypeVar

import pyjson5
from msgspec import Meta, Raw, Struct

from dragoman.core.errors import invalid, malformed
from dragoman.core.requests import MAX_CANDIDATES
from dragoman.dialects.common.wire import ABSENT, MAX_NESTING, NotJSON, Size, Wire, decode, encode

NAME = "gemini"

T = TypeVar("T")
Enum = str | int | None
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]


def read_body(body: bytes, kind: type[T]) -> T:
    """Google takes single quotes and trailing commas, and its own samples use them."""
    try:
        return decode(body, kind, protobuf=True)
    except NotJSON as strict_error:
        try:
            tidy = encode(pyjson5.decode_utf8(body, maxdepth=MAX_NESTING))
        except pyjson5.Json5NestingTooDeep:
            raise malformed("", f"nested more than {MAX_NESTING} levels deep") from None
        except (pyjson5.Json5Exception, UnicodeError):
            raise strict_error from None
        return decode(tidy, kind, protobuf=True)


def read_enum(value: Enum, names: tuple[str, ...], path: str) -> str | None:
    """By name in any case, or by number. `names` start at 1; 0 means unspecified."""
    if isinstance(value, int) and 0 < value <= len(names):
        return names[value - 1]
    if not value or str(value).upper().endswith("UNSPECIFIED"):
        return None
    if str(value).upper() not in names:
        raise invalid(path, f"expected one of {', '.join(names)}, not {value!r}")
    return str(value).upper()


class Blob(Wire):
    mimeType: str | None = None
    mime_type: str | None = None
    data: Raw = ABSENT


class FileData(Wire):
    mimeType: str | None = None
    fileUri: str | None = None
    mime_type: str | None = None
    file_uri: str | None = None


class FunctionCall(Wire):
    name: str = ""  # Only the first fragment of a streamed call has one.
    args: Raw = ABSENT
    id: str | None = None


class FunctionResponse(Wire):
    name: str
    response: dict[str, Raw] | None = None
    id: str | None = None
    parts: "list[Part] | None" = None


class Part(Wire):
    text: str | None = None
    thought: bool | None = None
    thoughtSignature: str | None = None
    functionCall: FunctionCall | None = None
    functionResponse: FunctionResponse | None = None
    inlineData: Blob | None = None
    inline_data: Blob | None = None
    fileData: FileData | None = None
    videoMetadata: "VideoMetadata | None" = None


class VideoMetadata(Wire):
    startOffset: str | None = None
    endOffset: str | None = None
    fps: Annotated[float, Meta(gt=0, le=24)] | None = None


class Content(Wire):
    role: str | None = None
    parts: list[Part] | None = None


class FunctionDeclaration(Wire):
    name: Annotated[str, Meta(min_length=1)]
    description: str | None = None
    parameters: Raw = ABSENT
    parametersJsonSchema: Raw = ABSENT
    parameters_json_schema: Raw = ABSENT


class Tool(Wire):
    functionDeclarations: list[FunctionDeclaration] | None = None


class FunctionCallingConfig(Wire):
    mode: Enum = None
    allowedFunctionNames: list[str] | None = None


class ToolConfig(Wire):
    functionCallingConfig: FunctionCallingConfig | None = None


class ThinkingConfig(Wire):
    includeThoughts: bool | None = None
    thinkingBudget: Annotated[int, Meta(ge=-1, le=2**31 - 1)] | None = None
    thinkingLevel: Enum = None


class TextFormat(Wire):
    mimeType: Enum = None
    schema: Raw = ABSENT


class ResponseFormat(Wire):
    text: TextFormat | None = None


class GenerationConfig(Wire):
    candidateCount: Annotated[int, Meta(ge=0, le=MAX_CANDIDATES)] | None = None
    maxOutputTokens: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    temperature: Annotated[float, Meta(ge=0)] | None = None
    topP: Annotated[float, Meta(ge=0, le=1)] | None = None
    topK: Annotated[float, Meta(ge=0, le=2**31 - 1)] | None = None  # Google's SDK sends a float.
    seed: Int32 | None = None
    presencePenalty: float | None = None
    frequencyPenalty: float | None = None
    stopSequences: list[str] | None = None
    responseLogprobs: bool | None = None
    logprobs: Annotated[int, Meta(ge=0, le=20)] | None = None
    responseMimeType: str | None = None
    responseSchema: Raw = ABSENT
    responseJsonSchema: Raw = ABSENT
    responseFormat: ResponseFormat | None = None
    responseModalities: list[str | int] | None = None
    thinkingConfig: ThinkingConfig | None = None


class SafetySetting(Wire):
    category: Enum = None
    threshold: Enum = None


class GenerateRequest(Wire):
    contents: list[Content] | None = None
    systemInstruction: Content | None = None
    tools: list[Tool] | None = None
    toolConfig: ToolConfig | None = None
    # Decoded apart, so that its mixed spellings do not send the whole body down the slow path.
    generationConfig: Raw = ABSENT
    safetySettings: list[SafetySetting] | None = None
    cachedContent: str | None = None
    serviceTier: Enum = None
    model: str | None = None


class CountRequest(GenerateRequest):
    """Vertex takes the system instruction and tools beside `contents`, and they count too."""

    generateContentRequest: GenerateRequest | None = None


class EmbedConfig(Wire):
    taskType: Enum = None
    title: str | None = None
    outputDimensionality: Size | None = None
    autoTruncate: bool | None = None


class EmbedRequest(Wire):
    content: Content
    model: str | None = None
    taskType: Enum = None
    title: str | None = None
    outputDimensionality: Size | None = None
    embedContentConfig: EmbedConfig | None = None


class BatchEmbedRequest(Wire):
    requests: list[EmbedRequest]
    model: str | None = None


class ModalityCount(Struct, gc=False):
    modality: str = "MODALITY_UNSPECIFIED"
    tokenCount: Size = 0


class UsageMetadata(Struct, gc=False):
    promptTokenCount: Size = 0
    cachedContentTokenCount: Size = 0
    candidatesTokenCount: Size = 0
    thoughtsTokenCount: Size = 0
    toolUsePromptTokenCount: Size = 0
    totalTokenCount: Size = 0
    promptTokensDetails: list[ModalityCount] | None = None
    promptTokenDetails: list[ModalityCount] | None = None  # So spelled for embeddings.
    cacheTokensDetails: list[ModalityCount] | None = None
    candidatesTokensDetails: list[ModalityCount] | None = None
    toolUsePromptTokensDetails: list[ModalityCount] | None = None
    serviceTier: str | None = None
    trafficType: str | None = None


class ScoredToken(Struct, gc=False):
    token: str = ""
    tokenId: int | None = None
    logProbability: float = 0.0


class TopCandidates(Struct, gc=False):
    candidates: list[ScoredToken] = []


class LogprobsResult(Struct, gc=False):
    chosenCandidates: list[ScoredToken] = []
    topCandidates: list[TopCandidates] = []


class Candidate(Wire):
    content: Content | None = None
    index: int | None = None
    finishReason: str | None = None
    finishMessage: str | None = None
    logprobsResult: LogprobsResult | None = None
    avgLogprobs: float | None = None
    safetyRatings: Raw = ABSENT


class PromptFeedback(Wire):
    blockReason: str | None = None
    blockReasonMessage: str | None = None


class GenerateResponse(Struct, gc=False):
    candidates: list[Candidate] | None = None
    promptFeedback: PromptFeedback | None = None
    # Every chunk repeats it, and only the last one counts.
    usageMetadata: Raw = ABSENT
    modelVersion: str | None = None
    responseId: str | None = None
    modelStatus: Raw = ABSENT
    createTime: Raw = ABSENT
    error: Raw = ABSENT


class Embedding(Struct, gc=False):
    values: Raw


class BatchEmbedResponse(Struct, gc=False):
    embeddings: list[Embedding]
    usageMetadata: UsageMetadata | None = None


class CountResponse(Wire):
    totalTokens: Size | None = None
    promptTokensDetails: list[ModalityCount] | None = None
