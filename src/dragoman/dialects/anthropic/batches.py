"""Anthropic's message batches."""

import re
from collections.abc import Mapping
from typing import Annotated, NoReturn

from msgspec import Meta, Raw

from dragoman.core.batches import CANCELLED, EXPIRED, Batch
from dragoman.core.calls import Call
from dragoman.core.errors import GatewayError, invalid, malformed
from dragoman.core.requests import Request
from dragoman.dialects.anthropic.errors import write_error
from dragoman.dialects.anthropic.read_request import read_request
from dragoman.dialects.anthropic.wire import NAME
from dragoman.dialects.anthropic.write_reply import AnthropicWriter
from dragoman.dialects.common.batching import BatchFormat, Item
from dragoman.dialects.common.resources import custom_id_in, model_in, timestamp, unstreamed
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import Wire, checked_object, decode, encode

_CUSTOM_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_STOPPED = {CANCELLED: "canceled", EXPIRED: "expired"}
_RESULT_TYPE = re.compile(rb'"result":\{"type":"(\w+)"')


class _Entry(Wire):
    custom_id: str
    params: Raw


class _NewBatch(Wire):
    requests: Annotated[list[_Entry], Meta(min_length=1, max_length=100_000)]


def read_new_batch(body: bytes, call: Call) -> tuple[bytes, set[str]]:
    """The requests as JSONL, and the models that they name."""
    asked, lines, models = decode(body, _NewBatch), {}, set()
    for name in asked.unknown or ():
        call.losses.drop(name)
    for at, entry in enumerate(asked.requests):
        path = f"requests[{at}]"
        if not _CUSTOM_ID.fullmatch(entry.custom_id):
            raise invalid(f"{path}.custom_id", "expected 1 to 64 letters, digits, dashes and underscores")
        if entry.custom_id in lines:
            raise invalid(
                f"{path}.custom_id", f"must be unique in the batch, but {entry.custom_id} is repeated"
            )
        if not (params := checked_object(entry.params, f"{path}.params")):
            raise malformed(f"{path}.params", "this field is required")
        for name in entry.unknown or ():
            call.losses.drop(f"requests[*].{name}")
        lines[entry.custom_id] = encode(_Entry(entry.custom_id, Raw(params.translate(None, b"\r\n"))))
        models.add(model_in(entry.params))
    return b"\n".join(lines.values()), models - {""}


def _read(batch: Batch, item: Item, call: Call) -> Request:
    headers = tuple(batch.details["headers"].items())
    return unstreamed(read_request(bytes(decode(item.line, _Entry).params), headers))


def _no_embeddings(*_: object) -> NoReturn:
    raise AssertionError("a message batch holds no embedding requests")


def _write_result(batch: Batch, item: Item, outcome: bytes | GatewayError) -> bytes:
    result: Document
    if isinstance(outcome, bytes):
        result = {"type": "succeeded", "message": Raw(outcome)}
    elif outcome.code in _STOPPED:
        result = {"type": _STOPPED[outcome.code]}
    else:
        result = {"type": "errored", "error": write_error(outcome).body}
    return encode({"custom_id": custom_id_in(item.line), "result": result})


def _tally(line: bytes) -> Mapping[str, int]:
    found = _RESULT_TYPE.search(line)
    return {found[1].decode() if found else "errored": 1}


def write_batch(batch: Batch, base_url: str) -> Document:
    batch_id, ended, cancelled = f"msgbatch_{batch.id}", batch.ended_at, batch.details.get("cancelled_at")
    counts = {kind: batch.totals.get(kind, 0) for kind in ("succeeded", "errored", "canceled", "expired")}
    return {
        "id": batch_id,
        "type": "message_batch",
        "processing_status": "ended" if ended else "canceling" if batch.ending else "in_progress",
        "request_counts": {"processing": 0 if ended else batch.total, **counts},
        "created_at": timestamp(batch.created_at),
        "expires_at": timestamp(batch.expires_at),
        "ended_at": ended and timestamp(ended),
        "archived_at": None,
        "cancel_initiated_at": cancelled and timestamp(cancelled),
        "results_url": f"{base_url}/messages/batches/{batch_id}/results" if ended else None,
    }


FORMAT = BatchFormat(
    name="anthropic-messages",
    dialect=NAME,
    operation="generate",
    read=_read,
    writer=AnthropicWriter,
    write_embeddings=_no_embeddings,
    write_result=_write_result,
    tally=_tally,
    hours=24,
    retention_days=29,
)
