"""What a client asks for."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

from msgspec import Raw, Struct

from dragoman.core.files import Cache
from dragoman.core.messages import Extras, Message, Part
from dragoman.core.safety import Thresholds

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)
MAX_CANDIDATES = 128

_BUDGETS: dict[Effort, int] = {
    "none": 0,
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 24576,
    "xhigh": 32768,
    "max": 65536,
}


class Tool(Struct, gc=False):
    name: str
    description: str | None = None
    parameters: Raw | None = None  # JSON Schema
    strict: bool | None = None
    extras: Extras | None = None
    # Fields that replace `parameters` in the client's own dialect.
    native_schema: dict[str, Raw] | None = None
    path: str = ""
    native: Any = None  # The client's own declaration, where this function only stands in for it.


class HostedTool(Struct, gc=False):
    """A tool that the provider runs itself."""

    kind: Literal["web_search", "code_execution", "url_context", "image_output", "other"]
    dialect: str
    body: dict[str, Any]
    path: str
    # The client runs it, or relies on it in some other way, so it cannot be dropped.
    essential: bool = False


class ToolChoice(Struct, gc=False):
    mode: Literal["auto", "none", "required"]
    names: tuple[str, ...] = ()
    # The client's own form, when it says more than mode and names do.
    native: Any = None
    # Any call must fit its tool's schema.
    validated: bool = False


class OutputFormat(Struct, gc=False):
    """JSON, free or held to a schema; or one bare value of an enum."""

    kind: Literal["json", "enum"]
    schema: Raw | None = None
    name: str | None = None
    description: str | None = None
    strict: bool | None = None
    # The client's API always enforces the schema, with no `strict` switch.
    enforced: bool = False
    native: dict[str, Any] | None = None


class Reasoning(Struct, gc=False):
    effort: Effort | None = None
    budget: int | None = None  # -1 leaves it to the model
    show: bool | None = None
    # The client's own settings, where they say more than the fields above.
    native: dict[str, Any] | None = None

    def as_effort(self) -> Effort | None:
        if self.effort or self.budget is None or self.budget < 0:
            return self.effort
        if self.budget == 0:
            return "none"
        return "low" if self.budget < 4096 else "medium" if self.budget < 16384 else "high"

    def as_budget(self) -> int | None:
        return _BUDGETS[self.effort] if self.budget is None and self.effort else self.budget


class Attribution(Struct, gc=False):
    """Whom a call is for, and which providers may serve it."""

    vendors: tuple[str, ...] = ()
    project: str | None = None
    customer: str | None = None
    tags: tuple[tuple[str, str], ...] = ()
    models: tuple[str, ...] = ()  # An order of the request's own, in place of a policy.
    session: str | None = None


class BaseRequest(Struct, kw_only=True, gc=False):
    dialect: str
    model: str
    # Neutral option name -> the client's field path, where they differ.
    spelling: Mapping[str, str]
    extras: Extras | None = None
    user: str | None = None
    attribution: Attribution | None = None

    def path(self, option: str) -> str:
        return self.spelling.get(option, option)


class CacheUse(Struct, gc=False):
    name: str
    # Once it has been looked up: the cache, and how many of the request's messages are its content.
    cache: Cache | None = None
    length: int = 0


class Request(BaseRequest, kw_only=True):
    """Never changed once read: each attempt adapts a copy."""

    messages: list[Message]
    tools: list[Tool] = []
    hosted_tools: list[HostedTool] = []
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    output: OutputFormat | None = None
    modalities: tuple[str, ...] = ()
    reasoning: Reasoning | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: tuple[str, ...] = ()
    candidates: int | None = None
    logprobs: int | None = None  # How many alternatives to list; 0 for the chosen tokens alone.
    service_tier: str | None = None
    cached: CacheUse | None = None
    size: int = 0  # Of the client's body.
    fingerprint: Callable[[], bytes] | None = None  # The same for requests that may share an answer.
    conversational: bool = False  # It may continue a stored conversation, or be stored.
    restartable: bool = False  # The client's stream can discard what it has been sent.
    safety: Thresholds | None = None  # Only those that block.
    stream: bool = False
    # The client wants the optional part of a reply: stream usage, or routing metadata.
    wants_report: bool = False
    # The client's headers that switch features on, for a provider of its own dialect.
    headers: tuple[tuple[str, str], ...] = ()
    # The paths of tools that are not plain functions, and whether this provider gets functions for them.
    special_tools: list[str] = []
    wrap_tools: bool = False
    # The admin may leave state with the provider, and point at it.
    by_admin: bool = False
    # What else a provider of the client's own dialect needs, in a form that only that dialect knows.
    native: Any = None


class EmbedInput(Struct, gc=False):
    content: str | list[Part] | tuple[int, ...]  # Text, several parts, or token ids.
    dimensions: int | None = None
    task: str | None = None
    title: str | None = None
    extras: Extras | None = None
    path: str = ""
    truncate: bool | None = None


class EmbedRequest(BaseRequest, kw_only=True):
    inputs: list[EmbedInput]
    base64: bool = False
    # The client's API answers with one vector, not a list.
    single: bool = False
