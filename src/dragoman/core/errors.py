"""Failures, in terms that every dialect can write in its own form."""

import logging
import traceback
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from msgspec import Struct

# The code of a request that is well formed, for a resource in a state that does not allow it.
NOT_READY = "failed_precondition"


class Fault(Enum):
    """What went wrong: the usual HTTP status, and a stable code."""

    MALFORMED = (400, "malformed_request")
    INVALID = (400, "invalid_request")
    UNSUPPORTED = (400, "unsupported_parameter")
    STALE_SIGNATURE = (400, "invalid_signature")
    CONTEXT_OVERFLOW = (400, "context_length_exceeded")
    UNAUTHENTICATED = (401, "invalid_api_key")
    NO_KEY = (401, "missing_api_key")
    BUDGET_SPENT = (402, "budget_exceeded")
    FORBIDDEN = (403, "permission_denied")
    NOT_FOUND = (404, "not_found")
    UNKNOWN_MODEL = (404, "model_not_found")
    WRONG_METHOD = (405, "method_not_allowed")
    CONFLICT = (409, "conflict")
    TOO_LARGE = (413, "request_too_large")
    RATE_LIMITED = (429, "rate_limit_exceeded")
    ABANDONED = (499, "client_closed_request")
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
        final: bool = False,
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
        self.help_url: str | None = None
        # The provider's own error object, by dialect, for clients that speak the same one.
        self.native = native or {}
        self.final = final  # The gateway's own refusal, which no other model would change.


def invalid(field: str, problem: str) -> GatewayError:
    return GatewayError(Fault.INVALID, f"{field}: {problem}", field=field)


def bad_upstream(problem: str) -> GatewayError:
    """`problem` continues a sentence that the gateway begins with the model's name."""
    return GatewayError(Fault.BAD_UPSTREAM, problem)


def abandoned() -> GatewayError:
    return GatewayError(Fault.ABANDONED, "The client hung up")


def malformed(field: str, problem: str) -> GatewayError:
    """The body is not JSON, or not of the right shape."""
    return GatewayError(Fault.MALFORMED, f"{field or 'Request body'}: {problem}", field=field or None)


def internal_error(cause: BaseException) -> GatewayError:
    """Logs where a fault of ours happened. Its message is left out, as it could hold a secret or a prompt."""
    where = "".join(traceback.format_tb(cause.__traceback__))
    logging.getLogger("dragoman").error("Internal error: %s\n%s", type(cause).__name__, where)
    return GatewayError(Fault.INTERNAL, "The gateway hit an internal error; its log has the details")
