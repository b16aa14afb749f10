"""Wording a failed attempt for the client, and deciding whether another model should get a turn."""

from dragoman.catalog.catalog import Target
from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.failures import redact

_CLIENTS_OWN = (
    Fault.MALFORMED,
    Fault.INVALID,
    Fault.STALE_SIGNATURE,
    Fault.CONTEXT_OVERFLOW,
    Fault.TOO_LARGE,
)


def another_model_might_serve(error: GatewayError) -> bool:
    return not error.final and error.fault not in _CLIENTS_OWN


def is_providers_fault(error: GatewayError) -> bool:
    return bool(error.provider) and another_model_might_serve(error)


def is_lost_copy(error: GatewayError) -> bool:
    """A provider can lose a file or cache before its time. That says nothing about the credential."""
    return error.status in (403, 404) or (error.status == 400 and "expired" in error.message)


def attribute(error: GatewayError, target: Target) -> GatewayError:
    """Names the model, and takes the provider's secrets out."""
    if error.final:
        return error
    if error.fault is Fault.UNSUPPORTED:
        error.message = f"{error.field}: {target.name} does not support {error.message}"
    elif error.native or error.fault in (Fault.BAD_UPSTREAM, Fault.UNAVAILABLE, Fault.TIMEOUT):
        provider = target.provider
        error.provider = provider.name
        if error.status == 429:
            error.help_url = provider.preset.limits_url
        if not error.native:
            joint = " " if error.message[:1].islower() else ": "
            error.message = f"{target.name}{joint}{error.message}"
        redact(error, (provider.api_key, *provider.config.api_keys, *provider.config.headers.values()))
    return error


def most_telling(errors: list[GatewayError]) -> GatewayError:
    """When a whole route fails, a wait that would help beats a failure, and that beats a refusal."""
    chosen = min(
        errors, key=lambda error: (error.fault is Fault.UNSUPPORTED, error.retry_after or float("inf"))
    )
    if others := [error.message for error in errors if error is not chosen]:
        chosen.message += f" (The route's other models failed too: {'; '.join(others)})"
    return chosen
