"""embedContent and batchEmbedContents, on both sides."""

from dragoman.core.calls import Call
from dragoman.core.errors import invalid
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media, Part, Text
from dragoman.core.profiles import Profile
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedInput, EmbedRequest
from dragoman.dialects.common.openai_style import MAX_EMBEDDING_INPUTS
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.dialects.common.vectors import as_json, read_vector
from dragoman.dialects.common.wire import decode, encode, gather
from dragoman.dialects.gemini import wire
from dragoman.dialects.gemini.parts import is_plain_text, read_part, write_media
from dragoman.dialects.gemini.usage import read_usage, write_modalities
from dragoman.dialects.gemini.wire import NAME, read_body, read_enum
from dragoman.dialects.gemini.write_request import model_path

_TASKS = (
    "RETRIEVAL_QUERY",
    "RETRIEVAL_DOCUMENT",
    "SEMANTIC_SIMILARITY",
    "CLASSIFICATION",
    "CLUSTERING",
    "QUESTION_ANSWERING",
    "FACT_VERIFICATION",
    "CODE_RETRIEVAL_QUERY",
)
_SINGLE = {
    "dimensions": "outputDimensionality",
    "task": "taskType",
    "input": "content",
    "truncate": "embedContentConfig.autoTruncate",
}
_BATCH = {name: f"requests[].{path}" for name, path in {**_SINGLE, "title": "title"}.items()}
_SINGLE["usage"] = _BATCH["usage"] = "usageMetadata"


def read_embed_request(body: bytes, model: str) -> EmbedRequest:
    item = read_body(body, wire.EmbedRequest)
    inputs = [_read_input(item, "")]
    return EmbedRequest(dialect=NAME, model=model, spelling=_SINGLE, inputs=inputs, single=True)


def read_batch_embed_request(body: bytes, model: str) -> EmbedRequest:
    batch = read_body(body, wire.BatchEmbedRequest)
    if not 0 < len(batch.requests) <= MAX_EMBEDDING_INPUTS:
        raise invalid("requests", f"expected between 1 and {MAX_EMBEDDING_INPUTS} requests")
    for at, item in enumerate(batch.requests):
        if item.model and item.model.removeprefix("models/") != model:
            raise invalid(f"requests[{at}].model", f"must match the model in the path, models/{model}")
    return EmbedRequest(
        dialect=NAME,
        model=model,
        spelling=_BATCH,
        inputs=[_read_input(item, f"requests[{at}].") for at, item in enumerate(batch.requests)],
        extras=gather(NAME, ((), batch)),
    )


def _read_input(item: wire.EmbedRequest, prefix: str) -> EmbedInput:
    parts = item.content.parts
    if not parts:
        raise invalid(f"{prefix}content.parts", "there is nothing to embed")
    content: str | list[Part]
    if len(parts) == 1 and parts[0].text and is_plain_text(parts[0]):
        content = parts[0].text
    else:
        content = [read_part(part, f"{prefix}content.parts[{at}]") for at, part in enumerate(parts)]
    config = item.embedContentConfig or wire.EmbedConfig()
    extras = gather(NAME, ((), item), (("embedContentConfig",), config))
    return EmbedInput(
        content,
        config.outputDimensionality or item.outputDimensionality or None,
        read_enum(config.taskType or item.taskType, _TASKS, f"{prefix}taskType"),
        config.title or item.title,
        extras,
        prefix.rstrip("."),
        config.autoTruncate,
    )


def write_embeddings(request: EmbedRequest, reply: Embeddings, call: Call) -> bytes:
    embeddings = [{"values": as_json(vector)} for vector in reply.vectors]
    document: Document = {"embedding": embeddings[0]} if request.single else {"embeddings": embeddings}
    if reply.usage:
        document["usageMetadata"] = {"promptTokenCount": reply.usage.prompt}
        if details := write_modalities(reply.usage.prompt_modalities):
            document["usageMetadata"]["promptTokenDetails"] = details
    return encode(document)


def write_embed(request: EmbedRequest, model: str, profile: Profile, losses: Losses) -> Outgoing:
    document: Document = {"requests": [_write_input(item, model, losses) for item in request.inputs]}
    if request.user:
        losses.drop("user")
    if request.extras:
        losses.carry(request.extras, NAME, document)
    return Outgoing(model_path(model, "batchEmbedContents"), document)


def _write_input(item: EmbedInput, model: str, losses: Losses) -> Document:
    if isinstance(item.content, tuple):
        raise unsupported(item.path, "token ids as input")
    content = item.content
    parts = (
        [{"text": content}] if isinstance(content, str) else [_write_part(each, losses) for each in content]
    )
    options = {"taskType": item.task, "title": item.title, "outputDimensionality": item.dimensions}
    written: Document = {"model": f"models/{model}", "content": {"parts": parts}}
    written.update({key: value for key, value in options.items() if value})
    if item.truncate is not None:
        written["embedContentConfig"] = {"autoTruncate": item.truncate}
    if item.extras:
        losses.carry(item.extras, NAME, written, item.path)
    return written


def _write_part(part: Part, losses: Losses) -> Document:
    if not isinstance(part, Text | Media):
        raise invalid(part.path, "only text and media can be embedded")
    written = {"text": part.text} if isinstance(part, Text) else write_media(part)
    if part.extras:
        losses.carry(part.extras, NAME, written, part.path)
    return written


def read_embeddings(body: bytes) -> Embeddings:
    reply = decode(body, wire.BatchEmbedResponse)
    usage = read_usage(reply.usageMetadata) if reply.usageMetadata else None
    return Embeddings([read_vector(embedding.values) for embedding in reply.embeddings], usage)
