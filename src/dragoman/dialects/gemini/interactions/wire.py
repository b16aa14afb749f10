"""The JSON of an Interactions request."""

from typing import Annotated, Literal

from msgspec import Meta, Raw

from dragoman.dialects.common.wire import ABSENT, Wire
from dragoman.dialects.gemini.wire import Int32

NAME = "gemini-interactions"

Mode = Literal["auto", "any", "none", "validated"]


class Item(Wire):
    """A step, a piece of content, or an older client's turn: the API takes each where it takes another."""

    type: str | None = None
    role: str | None = None
    content: Raw = ABSENT
    text: str | None = None
    annotations: Raw = ABSENT
    data: Raw = ABSENT
    uri: str | None = None
    mime_type: str | None = None
    resolution: Literal["low", "medium", "high", "ultra_high"] | None = None
    processing: Raw = ABSENT
    signature: str | None = None
    summary: "list[Item] | None" = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Raw = ABSENT
    result: Raw = ABSENT
    is_error: bool | None = None


class Processing(Wire):
    type: str | None = None
    start_offset: str | None = None
    end_offset: str | None = None
    fps: float | None = None


class Code(Wire):
    code: str = ""
    language: str = "python"


class Tool(Wire):
    type: str
    name: str | None = None
    description: str | None = None
    parameters: Raw = ABSENT


class AllowedTools(Wire):
    mode: Mode = "auto"
    tools: list[str] = []


class ToolChoice(Wire):
    allowed_tools: AllowedTools | None = None


class Voice(Wire):
    voice: str | None = None
    language: str | None = None
    speaker: str | None = None


class Speakers(Wire):
    speakers: list[Voice] = []


class ImageConfig(Wire):
    aspect_ratio: str | None = None
    image_size: str | None = None


class GenerationConfig(Wire):
    max_output_tokens: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    temperature: Annotated[float, Meta(ge=0)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    seed: Int32 | None = None
    stop_sequences: list[str] | None = None
    thinking_level: str | None = None
    thinking_summaries: Literal["auto", "none"] | None = None
    tool_choice: Mode | ToolChoice | None = None
    speech_config: list[Voice] | Speakers | None = None
    image_config: ImageConfig | None = None


class Format(ImageConfig):
    type: str | list[str] | None = None
    mime_type: str | None = None
    schema: Raw = ABSENT


class SafetySetting(Wire):
    type: str
    threshold: str


class Create(Wire):
    model: str | None = None
    agent: str | None = None
    input: Raw = ABSENT
    system_instruction: str | None = None
    tools: list[Tool] | None = None
    generation_config: GenerationConfig | None = None
    response_format: Raw = ABSENT
    response_mime_type: str | None = None
    response_modalities: list[str] | None = None
    safety_settings: list[SafetySetting] | None = None
    service_tier: str | None = None
    labels: dict[str, str] | None = None
    previous_interaction_id: str | None = None
    stream: bool = False
    store: bool | None = None
    background: bool = False
