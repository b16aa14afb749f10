"""GenerateContentBatch and EmbedContentBatch, and the Operation around them."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Raw

from dragoman.core.batches import Batch
from dragoman.core.errors import invalid
from dragoman.dialects.common.resources import timestamp
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, Wire, camel_case, present
from dragoman.dialects.gemini.batch_lines import EMBEDDING, GENERATION
from dragoman.dialects.gemini.errors import write_status
from dragoman.dialects.gemini.resources import refuse_unknown
from dragoman.dialects.gemini.wire import read_body

KINDS = {GENERATION.name: "GenerateContentBatch", EMBEDDING.name: "EmbedContentBatch"}
_TYPE = "type.googleapis.com/google.ai.generativelanguage.v1main."
_CHANGEABLE = {"displayName": "display_name", "priority": "priority"}
_MAX_NAME = 512


class InlinedRequests(Wire):
    requests: list[Raw] = []


class InputConfig(Wire):
    fileName: str | None = None
    requests: InlinedRequests | None = None


class BatchBody(Wire):
    model: str | None = None
    displayName: str | None = None
    priority: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    inputConfig: InputConfig | None = None
    webhookConfig: Raw = ABSENT
    # Clients send these back as they got them.
    name: Raw = ABSENT
    state: Raw = ABSENT
    output: Raw = ABSENT
    batchStats: Raw = ABSENT
    createTime: Raw = ABSENT
    updateTime: Raw = ABSENT
    endTime: Raw = ABSENT

    def settings(self, path: str) -> dict[str, Any]:
        if self.unknown:
            self.unknown.pop("@type", None)
        refuse_unknown(self, path)
        if present(self.webhookConfig):
            raise invalid(
                f"{path}webhookConfig", "this gateway calls no webhooks for batches; poll the batch"
            )
        if len(name := self.displayName or "") > _MAX_NAME or "\0" in name:
            raise invalid(f"{path}displayName", f"expected at most {_MAX_NAME} characters of text")
        return {"display_name": name, "priority": self.priority or 0}


class CreateBatch(Wire):
    batch: BatchBody


def read_new_batch(body: bytes, model: str) -> tuple[dict[str, Any], bytes]:
    """The batch's own fields, and inline requests as JSONL."""
    outer = read_body(body, CreateBatch)
    refuse_unknown(outer)
    fields, source = outer.batch.settings("batch."), outer.batch.inputConfig or InputConfig()
    refuse_unknown(source, "batch.inputConfig.")
    if outer.batch.model and outer.batch.model.removeprefix("models/") != model:
        raise invalid("batch.model", f"must match the model in the path, models/{model}")
    requests = source.requests.requests if source.requests else []
    if bool(requests) == bool(source.fileName):
        raise invalid("batch.inputConfig", "expected either fileName, or at least one of requests.requests")
    name = source.fileName and source.fileName.rpartition("files/")[2]
    # In JSON, a line break can only be space between tokens.
    lines = b"\n".join(bytes(each).translate(None, b"\r\n") for each in requests)
    return fields | {"model": model, "input_file": name if source.fileName else None}, lines


def read_changes(body: bytes, query: Mapping[str, str], batch: Batch) -> dict[str, Any]:
    change, mask = read_body(body, BatchBody), query.get("updateMask") or query.get("update_mask") or ""
    settings = change.settings("")
    names = [camel_case(name.strip()) for name in mask.split(",") if name.strip()]
    if not names:
        names = [name for name in _CHANGEABLE if getattr(change, name) is not None]
        source = change.inputConfig
        if source and (source.requests or source.fileName != f"files/{batch.input_file}"):
            names.append("inputConfig")
        if change.model and change.model.removeprefix("models/") != batch.model:
            names.append("model")
    elif names == ["*"]:
        names = list(_CHANGEABLE)
    if not names or set(names) - set(_CHANGEABLE):
        raise invalid("updateMask", "a batch's displayName and priority can be changed, and nothing else")
    return {_CHANGEABLE[name]: settings[_CHANGEABLE[name]] for name in names}


def write_batch(batch: Batch, results: bytes | None) -> Document:
    """`results` is the JSONL of an inline batch that has ended."""
    left = batch.total - batch.succeeded - batch.failed
    pending = 0 if batch.ended_at else left  # What never ran has an error among the results.
    counts = {
        "requestCount": batch.total,
        "successfulRequestCount": batch.succeeded,
        "failedRequestCount": batch.failed + left - pending,
        "pendingRequestCount": pending,
    }
    document: Document = {
        "name": f"batches/{batch.id}",
        "model": f"models/{batch.model}",
        "displayName": batch.display_name,
        "state": f"BATCH_STATE_{batch.state.upper()}",
        "priority": str(batch.priority),
        "createTime": timestamp(batch.created_at),
        "updateTime": timestamp(batch.updated_at),
        "batchStats": {name: str(count) for name, count in counts.items()},
    }
    if batch.input_file:
        document["inputConfig"] = {"fileName": f"files/{batch.input_file}"}
    if batch.ended_at:
        document["endTime"] = timestamp(batch.ended_at)
        if batch.input_file:
            document["output"] = {"responsesFile": f"files/{batch.output_file}"}
        elif results is not None:
            listed = Raw(b"[%s]" % results.rstrip().replace(b"\n", b","))
            document["output"] = {"inlinedResponses": {"inlinedResponses": listed}}
    return document


def write_operation(batch: Batch, results: bytes | None) -> Document:
    kind, metadata = _TYPE + KINDS[batch.format], write_batch(batch, results)
    operation: Document = {"name": metadata["name"], "metadata": {"@type": kind, **metadata}}
    operation["done"] = batch.ended_at is not None
    if batch.state == "succeeded":  # Google's SDKs read `metadata.output`, and its curl samples this.
        operation["response"] = {"@type": f"{kind}Output", **metadata.get("output", {})}
    elif batch.ended_at:
        operation["error"] = write_status(batch.error_status or 500, batch.error or "")
    return operation
