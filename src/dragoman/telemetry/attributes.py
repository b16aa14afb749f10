"""What spans say, in OpenTelemetry's GenAI conventions where those have a name for it."""

from typing import Any

from yarl import URL

from dragoman.accounts.entries import Entry
from dragoman.catalog.catalog import Target
from dragoman.core.requests import BaseRequest, EmbedRequest, Request
from dragoman.core.usage import Usage

Attributes = dict[str, Any]

# Only where the conventions' name differs from ours.
_PROVIDERS = {
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_OPERATIONS = {
    "generate": "chat",
    "embed": "embeddings",
    "count": "count_tokens",
    "image": "generate_content",
    "video": "generate_content",
}
_GENERATING = {"gemini": "generate_content"}  # By the provider's dialect.


def stated(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def of_model(name: str, operation: str) -> Attributes:
    """From a `provider/model` name alone."""
    provider, _, model = name.partition("/")
    return {
        "gen_ai.operation.name": _OPERATIONS.get(operation, operation),
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
        "dragoman.model": name,
    }


def of_target(target: Target, operation: str, generating: bool) -> Attributes:
    provider = target.provider
    if generating and operation != "count":  # Ratings and grounded answers are generations too.
        operation = _GENERATING.get(provider.dialect, "generate")
    name, url = provider.preset_name or provider.name, URL(provider.base_url)
    where = {
        "gen_ai.provider.name": _PROVIDERS.get(name, name),
        "server.address": url.host,
        "server.port": url.port,
    }
    return of_model(target.name, operation) | where


def of_request(request: BaseRequest) -> Attributes:
    if isinstance(request, EmbedRequest):
        return {"gen_ai.embeddings.dimension.count": next((each.dimensions for each in request.inputs), None)}
    if not isinstance(request, Request):
        return {}
    return {
        "gen_ai.request.stream": request.stream or None,
        "gen_ai.request.max_tokens": _int64(request.max_output_tokens),
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.top_p": request.top_p,
        "gen_ai.request.top_k": _int64(request.top_k),
        "gen_ai.request.seed": _int64(request.seed),
        "gen_ai.request.presence_penalty": request.presence_penalty,
        "gen_ai.request.frequency_penalty": request.frequency_penalty,
        "gen_ai.request.choice.count": None if request.candidates == 1 else request.candidates,
        "gen_ai.request.reasoning.level": request.reasoning and request.reasoning.effort,
        "gen_ai.output.type": request.output and ("json" if request.output.kind == "json" else "text"),
    }


def of_usage(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.billed_input,
        "gen_ai.usage.output_tokens": usage.billed_output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write + usage.cache_write_1h or None,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning or None,
    }


def of_call(entry: Entry) -> Attributes:
    """No `gen_ai.usage` here: backends add that up over a trace's spans, and the attempts have it."""
    return {
        "dragoman.request_id": entry.id,
        "dragoman.key": entry.key,
        "dragoman.project": entry.project,
        "dragoman.dialect": entry.dialect,
        "dragoman.operation": entry.operation,
        "dragoman.requested_model": entry.requested_model or None,
        "dragoman.route": entry.route,
        "dragoman.model": entry.model or None,
        "dragoman.cost_usd": entry.cost_usd,
        "dragoman.estimated": entry.estimated or None,
        "dragoman.cache_hit": entry.cache_hit,
        "dragoman.dropped": entry.dropped or None,
        "dragoman.emulated": entry.emulated or None,
        "error.type": entry.error_code,
    }


def _int64(number: int | None) -> int | None:
    """A larger number would not encode."""
    return number if number is None or -(2**63) <= number < 2**63 else None
