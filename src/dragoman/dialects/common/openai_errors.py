"""The error object of OpenAI's APIs."""

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.sides import ErrorReply

_TYPES = {
    401: "authentication_error",
    402: "insufficient_quota",
    403: "permission_error",
    429: "rate_limit_error",
}


def openai_error(error: GatewayError, dialect: str) -> ErrorReply:
    native = error.native.get(dialect, {})
    own_type, own_param = native.get("type"), native.get("param")
    fallback_type = _TYPES.get(
        error.status, "invalid_request_error" if error.status < 500 else "server_error"
    )
    body = {
        **native,
        "message": error.message,
        "type": own_type if isinstance(own_type, str) else fallback_type,
        "param": error.field or (own_param if isinstance(own_param, str) else None),
        "code": Fault.UNAUTHENTICATED.code if error.fault is Fault.NO_KEY else error.code,
    }
    return ErrorReply(error.status, {"error": body})
