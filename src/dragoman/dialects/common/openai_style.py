"""Shapes that OpenAI defined and other APIs share: tool choice, response formats and embeddings."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw

from dragoman.core.errors import invalid
from dragoman.core.events import TokenLogprob
from dragoman.core.hosted import Citation
from dragoman.core.losses import Losses
from dragoman.core.replies import Embeddings
from dragoman.core.requests import (
    EFFORTS,
    Effort,
    EmbedInput,
    EmbedRequest,
    OutputFormat,
    Tool,
    ToolChoice,
)
from dragoman.dialects.common.vectors import as_base64, as_json
from dragoman.dialects.common.wire import ABSENT, Wire, encode, gather, optional_object, to_json

MAX_EMBEDDING_INPUTS = 10_000

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Temperature = Annotated[float, Meta(ge=0)]
Probability = Annotated[float, Meta(ge=0, le=1)]


class Named(Wire):
    name: str


class ChosenTool(Wire):
    type: str
    function: Named | None = None
    custom: Named | None = None
    name: str | None = None


class AllowedTools(Wire):
    mode: Literal["auto", "required"]
    tools: list[ChosenTool]


class ToolChoiceObject(ChosenTool):
    allowed_tools: AllowedTools | None = None


class JsonSchema(Wire):
    name: str | None = None
    description: str | None = None
    schema: Raw = ABSENT
    strict: bool | None = None


class ResponseFormat(Wire):
    type: str
    json_schema: JsonSchema | None = None
    schema: Raw = ABSENT  # Where llama.cpp and Together take it.


_MODES: dict[str, Literal["auto", "none", "required"]] = {
    "auto": "auto",
    "none": "none",
    "required": "required",
    "any": "required",
}


def read_tool_choice(choice: str | ToolChoiceObject | None) -> ToolChoice | None:
    if choice is None:
        return None
    if isinstance(choice, ToolChoiceObject):
        if allowed := choice.allowed_tools:
            return ToolChoice(allowed.mode, tuple(map(_chosen_name, allowed.tools)), to_json(choice))
        if choice.type not in _MODES:
            return ToolChoice("required", (_chosen_name(choice),), to_json(choice) if choice.custom else None)
        choice = choice.type
    if choice not in _MODES:
        raise invalid("tool_choice", f"expected auto, none, required or a named tool, not {choice!r}")
    return ToolChoice(_MODES[choice])


def _chosen_name(choice: ChosenTool) -> str:
    named = choice.function or choice.custom or choice
    if not named.name:
        raise invalid("tool_choice", "names no tool")
    return named.name


def check_tool_choice(choice: ToolChoice | None, tools: list[Tool], has_others: bool, path: str) -> None:
    if choice is None or has_others:
        return
    if choice.mode == "required" and not tools:
        raise invalid(path, "requires a tool call, but the request has no tools")
    if missing := set(choice.names).difference(tool.name for tool in tools):
        raise invalid(path, f"names {min(missing)!r}, which is not among the request's tools")


def read_response_format(wire: ResponseFormat | None) -> OutputFormat | None:
    if wire is None or wire.type == "text":
        return None
    if wire.type not in ("json_object", "json_schema"):
        raise invalid("response_format.type", f"expected text, json_object or json_schema, not {wire.type!r}")
    spec = wire.json_schema or JsonSchema(schema=wire.schema)
    schema = optional_object(spec.schema, "response_format.json_schema.schema")
    if schema is None and spec.unknown:  # The schema itself stands where its wrapper should.
        schema = Raw(encode(to_json(spec)))
    if schema is None and wire.type == "json_schema":
        raise invalid("response_format.json_schema.schema", "this field is required")
    return OutputFormat("json", schema, spec.name, spec.description, spec.strict, native=to_json(wire))


def read_effort(effort: str | None, path: str) -> Effort | None:
    for known in EFFORTS:
        if effort and effort.lower() == known:
            return known
    if effort in (None, "default"):
        return None
    raise invalid(path, f"expected one of {', '.join(EFFORTS)}, not {effort!r}")


def read_stop(stop: str | list[str] | None) -> tuple[str, ...]:
    return tuple(filter(None, [stop] if isinstance(stop, str) else stop or ()))


def write_annotations(citations: Iterable[Citation], losses: Losses, origin: int = 0) -> list[dict[str, Any]]:
    """Offsets are characters, from `origin` in the answer."""
    annotations = []
    for citation in citations:
        source = citation.source
        if not source.url:
            losses.drop("citations without a URL")
            continue
        span = {"start_index": max(citation.start - origin, 0), "end_index": max(citation.end - origin, 0)}
        quote = {"content": source.quote} if source.quote else {}
        cited = {"url": source.url, "title": source.title or source.url, **span, **quote}
        annotations.append({"type": "url_citation", "url_citation": cited})
    return annotations


class EmbeddingsBody(Wire):
    model: Name
    input: str | list[str | int | list[int]]
    dimensions: Count | None = None
    encoding_format: Literal["float", "base64"] | None = None
    user: str | None = None


def read_embed_request(wire: EmbeddingsBody, dialect: str) -> EmbedRequest:
    items: list[Any] = [wire.input] if isinstance(wire.input, str) else wire.input
    if not items:
        raise invalid("input", "there is nothing to embed")
    if all(isinstance(item, int) for item in items):
        items = [items]
    elif any(isinstance(item, int) for item in items):
        raise invalid("input", "expected texts or token ids, not a mixture")
    if len(items) > MAX_EMBEDDING_INPUTS:
        raise invalid("input", f"at most {MAX_EMBEDDING_INPUTS} inputs fit in one request")
    return EmbedRequest(
        dialect=dialect,
        model=wire.model,
        spelling={},
        inputs=[
            EmbedInput(item if isinstance(item, str) else tuple(item), wire.dimensions, path="input")
            for item in items
        ],
        base64=wire.encoding_format == "base64",
        user=wire.user,
        extras=gather(dialect, ((), wire)),
    )


def embeddings_document(request: EmbedRequest, reply: Embeddings, model: str) -> dict[str, Any]:
    vectors = map(as_base64 if request.base64 else as_json, reply.vectors)
    # The field is required, and some providers count nothing: the gateway then reports `usage` as dropped.
    usage = reply.usage
    return {
        "object": "list",
        "data": [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(vectors)],
        "model": model,
        "usage": {"prompt_tokens": usage.prompt if usage else 0, "total_tokens": usage.total if usage else 0},
    }


def write_logprobs(tokens: list[TokenLogprob]) -> list[dict[str, Any]]:
    return [{**_scored(token), "top_logprobs": list(map(_scored, token.alternatives))} for token in tokens]


def _scored(token: TokenLogprob) -> dict[str, Any]:
    return {"token": token.token, "logprob": token.logprob, "bytes": token.utf8 or list(token.token.encode())}
