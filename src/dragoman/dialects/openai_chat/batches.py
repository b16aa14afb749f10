"""OpenAI's batches: the object, a line of input, and a line of results."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from dragoman.core.batches import CANCELLED, EXPIRED, Batch
from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError, invalid, malformed
from dragoman.dialects.common.batching import Item
from dragoman.dialects.common.openai_errors import openai_error
from dragoman.dialects.common.resources import custom_id_in, model_in
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, Wire, checked_object, decode, encode
from dragoman.dialects.openai_chat.files import read_expiry
from dragoman.dialects.openai_chat.wire import NAME

HOURS, RETENTION_DAYS = 24, 30
_STATUSES = {"pending": "validating", "running": "in_progress", "succeeded": "completed"}
_Metadata = dict[Annotated[str, Meta(max_length=64)], Annotated[str, Meta(max_length=512)]]


class _Expiry(Wire):
    anchor: str
    seconds: int


class NewBatch(Wire):
    input_file_id: str
    endpoint: str
    completion_window: str
    metadata: Annotated[_Metadata, Meta(max_length=16)] | None = None
    output_expires_after: _Expiry | None = None


class _Line(Wire):
    custom_id: str
    method: str = "POST"
    url: str | None = None
    body: Raw = ABSENT


def read_new_batch(body: bytes, call: Call) -> tuple[NewBatch, dict[str, Any]]:
    """The request, and the batch's `details`."""
    asked = decode(body, NewBatch)
    if asked.completion_window != f"{HOURS}h":
        raise invalid("completion_window", f"expected {HOURS}h")
    for name in asked.unknown or ():
        call.losses.drop(name)
    details: dict[str, Any] = {"endpoint": asked.endpoint, "metadata": asked.metadata}
    if expiry := asked.output_expires_after:
        details["output_seconds"] = read_expiry(expiry.anchor, str(expiry.seconds), "output_expires_after")
    return asked, details


class Survey:
    """A look at every line before a batch is made. Any fault but a repeated id fails its own line later."""

    def __init__(self) -> None:
        self.models: set[str] = set()
        self._lines: dict[str, int] = {}

    def add(self, item: Item) -> None:
        try:
            line = decode(item.line, _Line)
        except GatewayError:
            return
        if (first := self._lines.setdefault(line.custom_id, item.number)) != item.number:
            problem = f"line {item.number} repeats the custom_id {line.custom_id[:80]!r} of line {first}"
            raise GatewayError(
                Fault.INVALID, f"input_file_id: {problem}", field="input_file_id", code="duplicate_custom_id"
            )
        if len(self.models) < 2 and (model := model_in(line.body)):
            self.models.add(model)


def request_body(batch: Batch, item: Item, call: Call) -> bytes:
    line = decode(item.line, _Line)
    if line.method.upper() != "POST":
        raise invalid("method", "expected POST")
    if line.url not in (None, endpoint := batch.details["endpoint"]):
        raise invalid("url", f"must match the batch's endpoint, {endpoint}")
    for name in line.unknown or ():
        call.losses.drop(name)
    if body := checked_object(line.body, "body"):
        return body
    raise malformed("body", "this field is required")


def write_result(batch: Batch, item: Item, outcome: bytes | GatewayError) -> bytes:
    result_id = f"batch_req_{batch.id}{item.position:06x}"
    result: Document = {
        "id": result_id,
        "custom_id": custom_id_in(item.line),
        "response": None,
        "error": None,
    }
    if isinstance(outcome, bytes):
        result["response"] = {"status_code": 200, "request_id": result_id, "body": Raw(outcome)}
    elif outcome.code in (CANCELLED, EXPIRED):
        result["error"] = {"code": outcome.code, "message": outcome.message}
    else:
        reply = openai_error(outcome, NAME)
        reply.body["error"]["message"] = f"line {item.number}: {outcome.message}"
        result["response"] = {"status_code": reply.status, "request_id": result_id, "body": reply.body}
    return encode(result)


class _Body(Struct):
    usage: Any = None


class _Response(Struct):
    status_code: int
    body: _Body


class _Result(Struct):
    response: _Response | None


def _count(usage: Any, *path: str) -> int:
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if isinstance(usage, int) else 0


def tally(line: bytes) -> Mapping[str, int]:
    try:
        response = msgspec.json.decode(line, type=_Result).response
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # A provider's odd reply, relayed.
        return {"completed": 1}
    if response is None or response.status_code != 200:
        return {"failed": 1}
    usage = response.body.usage
    prompt, reply = ("prompt", "completion") if _count(usage, "prompt_tokens") else ("input", "output")
    return {
        "completed": 1,
        "input": _count(usage, f"{prompt}_tokens"),
        "output": _count(usage, f"{reply}_tokens"),
        "cached": _count(usage, f"{prompt}_tokens_details", "cached_tokens"),
        "reasoning": _count(usage, f"{reply}_tokens_details", "reasoning_tokens"),
    }


def write_batch(batch: Batch, output_id: str | None, error_id: str | None) -> Document:
    ended, total = batch.ended_at and int(batch.ended_at), batch.totals.get
    status = "cancelling" if batch.ending and not ended else _STATUSES.get(batch.state, batch.state)
    failure = {"code": "batch_failed", "message": batch.error, "param": None, "line": None}
    cancelling_at = batch.details.get("cancelled_at")
    return {
        "id": f"batch_{batch.id}",
        "object": "batch",
        "endpoint": batch.details["endpoint"],
        "model": batch.model or None,
        "errors": {"object": "list", "data": [failure]} if status == "failed" else None,
        "input_file_id": batch.input_file,
        "completion_window": f"{HOURS}h",
        "status": status,
        "output_file_id": output_id,
        "error_file_id": error_id,
        "created_at": int(batch.created_at),
        "in_progress_at": None if status == "validating" else int(batch.created_at),
        "expires_at": int(batch.expires_at),
        "finalizing_at": ended if status == "completed" else None,
        **{
            f"{end}_at": ended if status == end else None
            for end in ("completed", "failed", "expired", "cancelled")
        },
        "cancelling_at": cancelling_at and int(cancelling_at),
        "request_counts": {
            "total": batch.total,
            "completed": total("completed", batch.succeeded),
            "failed": total("failed", batch.failed),
        },
        "usage": {
            "input_tokens": total("input", 0),
            "output_tokens": total("output", 0),
            "total_tokens": total("input", 0) + total("output", 0),
            "input_tokens_details": {"cached_tokens": total("cached", 0)},
            "output_tokens_details": {"reasoning_tokens": total("reasoning", 0)},
        },
        "metadata": batch.details["metadata"],
    }
