"""Merge's error envelope."""

import re

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.sides import Document, ErrorReply

_TYPES = {
    401: "authentication_error",
    402: "budget_exceeded",
    403: "blocked_by_policy",
    404: "not_found_error",
    429: "rate_limit_error",
}
_CODES = {Fault.UNSUPPORTED: "unsupported_params", Fault.NO_KEY: "invalid_api_key"}


def write_error(error: GatewayError) -> ErrorReply:
    fallback_type = "provider_error" if error.provider else "internal_error"
    body: Document = {
        "error": {
            "type": _TYPES.get(
                error.status, "invalid_request_error" if error.status < 500 else fallback_type
            ),
            "message": error.message,
            "code": _CODES.get(error.fault, error.code),
            "param": error.field,
            "source": "provider" if error.provider else "gateway",
            "provider": error.provider,
        },
        # Older SDKs look only at the top level.
        "message": error.message,
        "detail": error.message,
    }
    if error.fault is not Fault.MALFORMED:
        return ErrorReply(error.status, body)
    steps = [
        int(index) if index else name for index, name in re.findall(r"\[(\d+)]|([^.[]+)", error.field or "")
    ]
    body["detail"] = [{"loc": ["body", *steps], "msg": error.message, "type": "value_error"}]
    return ErrorReply(422, body)
