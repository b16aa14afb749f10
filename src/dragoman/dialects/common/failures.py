"""Reading a provider's failure, whichever of the many shapes it comes in."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from dragoman.core.errors import Fault, GatewayError, bad_upstream
from dragoman.core.events import Finish

_MAX_MESSAGE = 4000
# Shorter values, such as `EMPTY`, are placeholders that would match ordinary words.
_SHORTEST_SECRET = 6
_FAULTS = {
    402: Fault.BUDGET_SPENT,
    403: Fault.FORBIDDEN,
    404: Fault.NOT_FOUND,
    408: Fault.TIMEOUT,
    413: Fault.TOO_LARGE,
    429: Fault.RATE_LIMITED,
    503: Fault.UNAVAILABLE,
    504: Fault.TIMEOUT,
    529: Fault.UNAVAILABLE,
}
_STALE_SIGNATURE = re.compile(
    r"invalid_encrypted_content|encrypted content .* could not be"
    r"|Item with id 'rs_\w+' not found|'reasoning' was provided without its required following item"
    r"|Invalid `?(signature|data)`? in `?\w*thinking|thinking`? blocks .* cannot be modified"
    r"|(Corrupted|Invalid) thought signature|thought signature is not valid",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|prompt is too long|input is too long|maximum prompt length"
    r"|exceeds the maximum number of tokens|reduce the length of the messages",
    re.IGNORECASE,
)


def error_object(body: bytes) -> dict[str, Any]:
    """The innermost object that describes the error. A body that is not JSON becomes its message."""
    try:
        document = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        text = body[:300].decode(errors="replace").strip()
        return {} if text.startswith("<") else {"message": text}
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return {"message": document}
    inner = document.get("error")
    return inner if isinstance(inner, dict) else {"message": inner, **document}


def classify(status: int, details: dict[str, Any], dialect: str) -> GatewayError:
    """`status` is 200 for an error inside a successful reply, which is then judged by its body."""
    if status == 200:
        stated = [details.get(name) for name in ("code", "status_code", "status")]
        codes = [int(str(code)) for code in stated if re.fullmatch(r"[45]\d\d", str(code))]
        status = codes[0] if codes else 400 if details.get("type") == "invalid_request_error" else 502
    if status == 401:
        return refused_key()

    said = details.get("message") or details.get("detail") or f"HTTP {status}"
    message = (said if isinstance(said, str) else msgspec.json.encode(said).decode())[:_MAX_MESSAGE]
    if status == 400 and message.startswith("Incorrect API key provided"):  # xAI's status for it.
        return refused_key()
    code = details.get("code")
    code = code if isinstance(code, str) and code else None
    fault = _FAULTS.get(status) or (Fault.INVALID if 400 <= status < 500 else Fault.BAD_UPSTREAM)
    if fault in (Fault.INVALID, Fault.TOO_LARGE) and _OVERFLOW.search(f"{code} {message}"):
        return GatewayError(Fault.CONTEXT_OVERFLOW, message, native={dialect: details})
    if fault in (Fault.INVALID, Fault.NOT_FOUND) and _STALE_SIGNATURE.search(f"{code} {message}"):
        fault = Fault.STALE_SIGNATURE
    keep_status = fault is Fault.INVALID or status == 500
    return GatewayError(
        fault, message, status=status if keep_status else None, code=code, native={dialect: details}
    )


def refused_key() -> GatewayError:
    # Not a 401: the client's key is fine. The provider's words are left out, as they often quote ours.
    return bad_upstream("refused the gateway's API key; check the key configured for this provider")


def redact(error: GatewayError, secrets: Iterable[str | None]) -> None:
    for secret in secrets:
        if secret and len(secret) >= _SHORTEST_SECRET:
            error.message, error.code = _redact([error.message, error.code], secret)
            error.native = _redact(error.native, secret)


def _redact(value: Any, secret: str) -> Any:
    if isinstance(value, dict):
        return {_redact(key, secret): _redact(item, secret) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact(item, secret) for item in value]
    return value.replace(secret, "[redacted]") if isinstance(value, str) else value


def failed_finish(finish: Finish) -> GatewayError:
    """For clients whose dialect has no finish reason that means failure."""
    if finish.reason != "failed":
        return bad_upstream("made a tool call whose arguments are not a JSON object")
    return bad_upstream(f"stopped with {finish.raw}{f': {finish.message}' if finish.message else ''}")
