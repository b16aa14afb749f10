"""Failures, both ways: as an HTTP error, and as the end of a stream."""

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.failures import classify, error_object
from dragoman.dialects.common.openai_errors import openai_error
from dragoman.dialects.common.sides import Document, ErrorReply
from dragoman.dialects.openai_responses.wire import NAME

# An error inside a response has a code, but no status.
_STATUSES = {
    "context_length_exceeded": 400,
    "invalid_prompt": 400,
    "invalid_encrypted_content": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "data_residency_mismatch": 400,
    "rate_limit_exceeded": 429,
    "insufficient_quota": 429,
    "server_is_overloaded": 503,
}


def read_error(status: int, body: bytes) -> GatewayError:
    details = error_object(body)
    if status == 200:
        code = str(details.get("code"))
        status = _STATUSES.get(code, 400 if "image" in code else 200)
    return classify(status, details, NAME)


def write_error(error: GatewayError) -> ErrorReply:
    return openai_error(error, NAME)


def response_error(error: GatewayError) -> Document:
    """Codex goes by the code: it compacts after an overflow, gives up on a bad prompt, and else retries."""
    if NAME in error.native and error.code == error.native[NAME].get("code"):
        code = error.code
    elif error.fault in (Fault.CONTEXT_OVERFLOW, Fault.RATE_LIMITED):
        code = error.fault.code
    else:
        code = "invalid_prompt" if error.status == 400 else "server_error"
    return {"code": code, "message": error.message}
