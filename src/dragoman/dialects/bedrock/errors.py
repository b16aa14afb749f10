"""Bedrock's errors: a status and a message, or an exception in the middle of a stream."""

import re

from dragoman.core.errors import Fault, GatewayError, bad_upstream
from dragoman.dialects.bedrock.wire import NAME
from dragoman.dialects.common.failures import classify, error_object

_STATUSES = {
    "validationexception": 400,
    "accessdeniedexception": 403,
    "resourcenotfoundexception": 404,
    "modeltimeoutexception": 408,
    "throttlingexception": 429,
    "modelnotreadyexception": 429,
    "servicequotaexceededexception": 429,
    "internalserverexception": 500,
    "serviceunavailableexception": 503,
}
_MODEL_FAILED = 424
# AWS answers 403 both to a bad credential and to a model that the account may not use.
_BAD_CREDENTIAL = re.compile(r"token|signature|api key|credential|authentication|authorization header", re.I)
_OVERFLOW = re.compile(r"too many input tokens|input tokens exceeded|exceed context limit|too long for", re.I)


def read_error(status: int, body: bytes) -> GatewayError:
    details = error_object(body)
    details["message"] = details.get("message") or details.get("Message")
    if status == 200:
        status = _STATUSES.get(str(details.get("__type")).rpartition("#")[2].lower(), status)
    if status == 401 or (status == 403 and _BAD_CREDENTIAL.search(str(details["message"]))):
        # Its words are left out, as they can quote the session token.
        return bad_upstream(
            "refused the gateway's credential; check the API key or AWS credentials, and the region"
        )
    error = classify(502 if status == _MODEL_FAILED else status, details, NAME)
    if error.fault is Fault.INVALID and _OVERFLOW.search(error.message):
        return GatewayError(Fault.CONTEXT_OVERFLOW, error.message, native=error.native)
    return error
