"""One request of a Gemini batch, and its result."""

import re

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from dragoman.core.batches import Batch
from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError, invalid, malformed
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedRequest, Request
from dragoman.dialects.common.batching import BatchFormat, Item
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import camel_case, checked, encode
from dragoman.dialects.gemini import embeddings, wire
from dragoman.dialects.gemini.errors import write_status
from dragoman.dialects.gemini.read_request import read_request
from dragoman.dialects.gemini.write_reply import GeminiWriter

_ECHOED = ("key", "metadata")
_REQUEST_FIELDS = {*wire.GenerateRequest.__struct_fields__, *wire.EmbedRequest.__struct_fields__} - {"model"}
_KEY = re.compile(rb'"key"\s*:\s*("(?:[^"\\]|\\.){0,1000}")')


class _Named(Struct):
    model: str | None = None


def _members(line: bytes) -> dict[str, Raw]:
    try:
        members = wire.read_body(line, dict[str, Raw])
    except GatewayError as error:
        problem = error.message.removeprefix("The body is ").removeprefix("Request body: ")
        raise GatewayError(Fault.MALFORMED, f"{problem}; each line must hold one JSON object") from None
    return {name: value for name, value in members.items() if value != Raw(b"null")}


def _request_body(batch: Batch, item: Item, call: Call) -> bytes:
    members = _members(item.line)
    for name in _ECHOED:
        if name in members:
            checked(members.pop(name), name)
    if "request" in members:
        body = bytes(members.pop("request"))
        for name in members:
            if camel_case(name) in _REQUEST_FIELDS:
                raise malformed(name, "this field belongs inside `request`")
            call.losses.drop(name)
    elif "contents" in members or "content" in members:
        body = encode(members)
    else:
        raise malformed("request", 'this field is required, as in {"key": "a", "request": {...}}')
    named = wire.read_body(body, _Named).model
    if named and named.removeprefix("models/") != batch.model:
        raise invalid("request.model", f"must match the batch's model, models/{batch.model}")
    return body


def _read_generation(batch: Batch, item: Item, call: Call) -> Request:
    return read_request(_request_body(batch, item, call), batch.model, False)


def _read_embedding(batch: Batch, item: Item, call: Call) -> EmbedRequest:
    return embeddings.read_embed_request(_request_body(batch, item, call), batch.model)


def _write_embedding(request: EmbedRequest, reply: Embeddings, call: Call) -> bytes:
    body = embeddings.write_embeddings(request, reply, call)
    # In a batch, Google's SDKs look for the count under this name.
    return b'%s,"tokenCount":"%d"}' % (body[:-1], reply.usage.prompt) if reply.usage else body


def _labels(line: bytes) -> Document:
    try:
        members = _members(line)
        return {name: Raw(checked(members[name], name)) for name in _ECHOED if name in members}
    except GatewayError:  # A broken line often still shows which request it was.
        found = _KEY.search(line[:10_000])
    try:
        return {"key": msgspec.json.decode(found[1])} if found else {}
    except (msgspec.DecodeError, UnicodeDecodeError):
        return {}


def _write_result(batch: Batch, item: Item, outcome: bytes | GatewayError) -> bytes:
    result = _labels(item.line)
    if isinstance(outcome, GatewayError):
        place = f"line {item.number}" if batch.input_file else f"requests[{item.position}]"
        result["error"] = write_status(outcome.status, f"{place}: {outcome.message}")
    else:
        result["response"] = Raw(outcome)
    return encode(result)


GENERATION = BatchFormat(
    name="gemini-generate",
    dialect=wire.NAME,
    operation="generate",
    read=_read_generation,
    writer=GeminiWriter,
    write_embeddings=_write_embedding,
    write_result=_write_result,
)
EMBEDDING = replace(GENERATION, name="gemini-embed", operation="embed", read=_read_embedding)
