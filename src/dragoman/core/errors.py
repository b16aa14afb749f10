"""Failures, in terms that every dialect can write in its own form."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from msgspec import Struct


class Fault(Enum):
    """What went wrong: the usual HTTP status, and a stable code."""

    INVALID = (400, "invalid_request")
    UNSUPPORTED = (400, "unsupported_parameter")
    CONTEXT_OVERFLOW = (400, "context_length_exceeded")
    UNAUTHENTICATED = (401, "invalid_api_key")
    BUDGET_SPENT = (402, "budget_exceeded")
    FORBIDDEN = (403, "permission_denied")
    NOT_FOUND = (404, "not_found")
    UNKNOWN_MODEL = (404, "model_not_found")
    CONFLICT = (409, "conflict")
    TOO_LARGE = (413, "request_too_large")
    RATE_LIMITED = (429, "rate_limit_exceeded")
    INTERNAL = (500, "internal_error")
    BAD_UPSTREAM = (502, "provider_error")
    UNAVAILABLE = (503, "unavailable")
    TIMEOUT = (504, "timeout")

    def __init__(self, status: int, code: str) -> None:
        self.status = status
        self.code = code


class Quota(Struct, frozen=True):
    """A limit that a request ran into."""

    metric: str
    id: str
    limit: int | None = None


class GatewayError(Exception):
    """A failure whose message is fit to show to the client."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        field: str | None = None,
        status: int | None = None,
        code: str | None = None,
        retry_after: float | None = None,
        quotas: Sequence[Quota] = (),
        provider: str | None = None,
        native: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.message = message
        self.field = field
        self.status = status or fault.status
        self.code = code or fault.code
        self.retry_after = retry_after
        self.quotas = quotas
        self.provider = provider
        # The provider's own error object, by dialect, for clients that speak the same one.
        self.native = native or {}


def invalid(field: str, problem: str) -> GatewayError:
    return GatewayError(Fault.INVALID, f"{field}: {problem}", field=field)


def bad_upstream(problem: str) -> GatewayError:
    return GatewayError(Fault.BAD_UPSTREAM, problem)
