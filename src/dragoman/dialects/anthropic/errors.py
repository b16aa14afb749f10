"""Anthropic's error object, both ways."""

import re

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.anthropic.wire import NAME
from dragoman.dialects.common.failures import classify, error_object
from dragoman.dialects.common.sides import ErrorReply

_OVERLOADED = 529
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": _OVERLOADED,
}
_TYPES = {status: name for name, status in _STATUSES.items()} | {503: "overloaded_error"}
# Claude Code compacts its history when it reads these words.
_TOO_LONG = "prompt is too long"
# These come as a 400, though another provider or key could serve the request.
_OUT_OF_FUNDS = re.compile(
    r"Your credit balance is too low|You have reached your specified (\w+ )?API usage limits"
)


def read_error(status: int, body: bytes) -> GatewayError:
    details = error_object(body)
    if status == 200:
        status = _STATUSES.get(str(details.get("type")), 200)
    if status == 400 and _OUT_OF_FUNDS.match(str(details.get("message"))):
        status = 402
    return classify(status, details, NAME)


def write_error(error: GatewayError) -> ErrorReply:
    native, message = error.native.get(NAME, {}), error.message
    kind = native.get("type")
    status = _OVERLOADED if kind == "overloaded_error" else error.status
    if not isinstance(kind, str) or kind == "error":
        kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    if error.fault is Fault.CONTEXT_OVERFLOW and not message.startswith(_TOO_LONG):
        kind, message = "invalid_request_error", f"{_TOO_LONG}: {message}"
    body = {"type": "error", "error": {**native, "type": kind, "message": message}, "request_id": None}
    return ErrorReply(status, body)
