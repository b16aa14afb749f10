"""Embedding on one model: in batches that it takes, and checked, as a wrong vector looks like a right one."""

import math

from msgspec.structs import replace

from dragoman.catalog.catalog import Target
from dragoman.core.errors import bad_upstream
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedRequest
from dragoman.core.usage import add_usage
from dragoman.dialects.common.sides import Outgoing
from dragoman.dialects.common.vectors import as_floats, dimensions_of
from dragoman.gateway.metering import Meter
from dragoman.gateway.stored_files import StoredFiles
from dragoman.providers.remote import Remote

Batch = tuple[EmbedRequest, Outgoing]


async def with_stored_files(request: EmbedRequest, stored: StoredFiles) -> EmbedRequest:
    inputs = list(request.inputs)
    for at, item in enumerate(inputs):
        if isinstance(item.content, list):
            parts = [await stored.resolve(part) if type(part) is Media else part for part in item.content]
            inputs[at] = replace(item, content=parts)
    return replace(request, inputs=inputs)


def write_batches(request: EmbedRequest, target: Target, remote: Remote, losses: Losses) -> list[Batch]:
    size = target.profile.max_embedding_inputs
    batches = [
        replace(request, inputs=request.inputs[at : at + size]) for at in range(0, len(request.inputs), size)
    ]
    return [
        (batch, remote.side.write_embed(batch, target.model, target.profile, losses)) for batch in batches
    ]


async def embed_batches(batches: list[Batch], meter: Meter, remote: Remote, losses: Losses) -> Embeddings:
    replies = []
    for request, outgoing in batches:
        meter.waiting = 1
        reply = await remote.embed(meter.target, request, outgoing)
        meter.waiting = 0
        meter.answered.append(reply.usage)
        if len(reply.vectors) != len(request.inputs) or not all(reply.vectors):
            count = sum(map(bool, reply.vectors))
            raise bad_upstream(f"sent {count} embeddings for {len(request.inputs)} inputs")
        for at, (item, vector) in enumerate(zip(request.inputs, reply.vectors, strict=True)):
            if item.dimensions and dimensions_of(vector) != item.dimensions:
                reply.vectors[at] = _shortened(as_floats(vector), item.dimensions, request.path("dimensions"))
                losses.emulate(request.path("dimensions"))
        replies.append(reply)
    vectors = [vector for reply in replies for vector in reply.vectors]
    return Embeddings(vectors, add_usage([reply.usage for reply in replies]), replies[0].model)


def _shortened(vector: list[float], dimensions: int, path: str) -> list[float]:
    """As the providers that offer it do: cut the tail, and restore unit length."""
    if dimensions > len(vector):
        raise unsupported(path, f"{dimensions} dimensions; its vectors have {len(vector)}")
    kept = vector[:dimensions]
    length = math.hypot(*kept) or 1.0
    return [value / length for value in kept]
