"""Azure OpenAI: OpenAI's dialects at a resource's address, with a deployment in the place of a model."""

from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote

from msgspec.structs import replace

from dragoman.catalog.providers import Provider
from dragoman.core.errors import GatewayError, invalid
from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.dialects.common.sides import Outgoing, ProviderSide

R = TypeVar("R")
Write = Callable[[R, str, Profile, Losses], Outgoing]

# With an `api-version`, these have the deployment in their path, as the AzureOpenAI SDK builds it.
_BY_DEPLOYMENT = ("/chat/completions", "/embeddings", "/images/generations", "/images/edits")


def side_at(provider: Provider, side: ProviderSide) -> ProviderSide:
    version = provider.config.api_version

    def moved(write: Write[R]) -> Write[R]:
        def write_for_azure(request: R, model: str, profile: Profile, losses: Losses) -> Outgoing:
            outgoing = write(request, model, profile, losses)
            outgoing.path = _path(outgoing.path, model, version)
            return outgoing

        return write_for_azure

    def read_error(status: int, body: bytes) -> GatewayError:
        return _with_filter_reasons(side.read_error(status, body), side.name)

    return replace(
        side,
        auth_headers=lambda key: {"api-key": key},
        write_request=moved(side.write_request),
        write_count=moved(side.write_count),
        write_embed=moved(side.write_embed),
        read_error=read_error,
        media=side.media and replace(side.media, locate=lambda path, model: _path(path, model, version)),
    )


def _path(path: str, deployment: str, version: str | None) -> str:
    if version in (None, "v1"):
        return f"/openai/v1{path}"
    if version == "preview":
        return f"/openai/v1{path}?api-version=preview"
    if path in _BY_DEPLOYMENT:
        if not deployment.strip("."):
            raise invalid("model", "not a deployment's name")
        path = f"/deployments/{quote(deployment, safe='')}{path}"
    return f"/openai{path}?api-version={version}"


def _with_filter_reasons(error: GatewayError, dialect: str) -> GatewayError:
    """Clients of other dialects get only the message, which does not say what was filtered."""
    details = error.native.get(dialect, {})
    inner, listed = details.get("innererror"), details.get("content_filters")
    reports = [inner] if isinstance(inner, dict) else listed if isinstance(listed, list) else []
    reasons = [
        name
        for report in reports
        if isinstance(report, dict)
        and isinstance(
            found := report.get("content_filter_result", report.get("content_filter_results")), dict
        )
        for name, result in found.items()
        if isinstance(result, dict) and result.get("filtered")
    ]
    if reasons:
        error.message += f" (Filtered for: {', '.join(dict.fromkeys(reasons))})"
    return error
