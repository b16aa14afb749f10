"""Errors, whose codes are words here."""

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.sides import Document, ErrorReply

_CODES = {
    Fault.MALFORMED: "invalid_request",
    Fault.UNAUTHENTICATED: "authentication",
    Fault.NO_KEY: "authentication",
    Fault.ABANDONED: "cancelled",
    Fault.INTERNAL: "api_error",
    Fault.UNAVAILABLE: "service_unavailable",
    Fault.TIMEOUT: "deadline_exceeded",
}


def describe(error: GatewayError) -> Document:
    return {"code": _CODES.get(error.fault, error.code), "message": error.message}


def write_error(error: GatewayError) -> ErrorReply:
    return ErrorReply(error.status, {"error": describe(error)})
