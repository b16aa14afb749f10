"""Google's error envelope, both ways."""

import math
import re
from typing import Any

from dragoman.core.errors import NOT_READY, Fault, GatewayError, Quota
from dragoman.dialects.common.failures import classify, error_object, refused_key
from dragoman.dialects.common.loose import objects_in
from dragoman.dialects.common.sides import ErrorReply
from dragoman.dialects.gemini.wire import NAME

_TYPE = "type.googleapis.com/google.rpc."
_STATUSES = {
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    405: "UNIMPLEMENTED",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
# google.rpc.Code, by HTTP status.
_CODES = {401: 16, 402: 8, 403: 7, 404: 5, 409: 6, 429: 8, 499: 1, 500: 13, 501: 12, 504: 4}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)s", re.ASCII)


def read_error(status: int, body: bytes) -> GatewayError:
    native = error_object(body)
    error = classify(status, native, NAME)
    for detail in objects_in(native.get("details")):
        if detail.get("reason") == "API_KEY_INVALID":
            return refused_key()
        if delay := _DURATION.fullmatch(str(detail.get("retryDelay"))):
            error.retry_after = float(delay[1])
        if detail.get("@type") == _TYPE + "QuotaFailure":
            error.quotas = [
                Quota(str(violation.get("quotaMetric", "")), str(violation.get("quotaId", "")))
                for violation in objects_in(detail.get("violations"))
            ]
    if named := [quota.id for quota in error.quotas if quota.id and quota.id not in error.message]:
        # Google's words suggest billing whichever limit it was, and only Gemini clients get the details.
        error.message += f" (Quota: {', '.join(named)[:500]})"
    return error


def write_error(error: GatewayError) -> ErrorReply:
    # Google answers a wrong key with 400, and its clients look for the reason in the details.
    code = 400 if error.fault is Fault.UNAUTHENTICATED else error.status
    native = error.native.get(NAME, {})
    status = native.get("status") if native.get("code") == code else None
    if error.code == NOT_READY:
        status = "FAILED_PRECONDITION"
    body: dict[str, Any] = {
        "code": code,
        "message": error.message,
        "status": status or _STATUSES.get(code, "INVALID_ARGUMENT" if code < 500 else "UNKNOWN"),
    }
    if error.fault is Fault.CONTEXT_OVERFLOW and not native:
        body["message"] = (
            f"The input token count exceeds the maximum number of tokens allowed. {error.message}"
        )
    if details := objects_in(native.get("details")) or _details(error):
        body["details"] = details
    return ErrorReply(code, {"error": body})


def write_status(status: int, message: str) -> dict[str, Any]:
    """The error of an operation or an item. It has no details, as Google's SDK takes those for strings."""
    return {"code": _CODES.get(status, 3 if status < 500 else 14), "message": message}


def _details(error: GatewayError) -> list[dict[str, Any]]:
    details: dict[str, dict[str, Any]] = {}
    if error.fault is Fault.UNAUTHENTICATED:
        details["ErrorInfo"] = {"reason": "API_KEY_INVALID", "domain": "dragoman"}
    if error.status == 400 and not error.provider:
        violation = {"field": error.field} if error.field else {}
        details["BadRequest"] = {"fieldViolations": [{**violation, "description": error.message}]}
    if error.status == 429 or error.quotas:
        quotas = error.quotas or [Quota("requests", f"RateLimit-{error.provider or 'gateway'}")]
        details["QuotaFailure"] = {"violations": list(map(_violation, quotas))}
    if error.help_url:
        details["Help"] = {"links": [{"description": "The provider's limits", "url": error.help_url}]}
    if error.retry_after is not None:
        seconds = f"{math.ceil(error.retry_after * 1000) / 1000:.3f}".rstrip("0").rstrip(".")
        details["RetryInfo"] = {"retryDelay": f"{seconds}s"}
    return [{"@type": _TYPE + name, **detail} for name, detail in details.items()]


def _violation(quota: Quota) -> dict[str, str]:
    violation = {"quotaMetric": quota.metric, "quotaId": quota.id}
    return violation if quota.limit is None else {**violation, "quotaValue": str(quota.limit)}
