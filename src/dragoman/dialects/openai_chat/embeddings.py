"""OpenAI's embeddings, on both sides."""

from dragoman.core.calls import Call
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Text, decoded
from dragoman.core.profiles import Profile
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedInput, EmbedRequest
from dragoman.dialects.common import openai_style
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.dialects.common.vectors import read_vector
from dragoman.dialects.common.wire import decode, encode
from dragoman.dialects.openai_chat import wire
from dragoman.dialects.openai_chat.errors import read_error
from dragoman.dialects.openai_chat.usage import read_usage
from dragoman.dialects.openai_chat.wire import NAME


def read_embed_request(body: bytes) -> EmbedRequest:
    return openai_style.read_embed_request(decode(body, openai_style.EmbeddingsBody), NAME)


def write_embeddings(request: EmbedRequest, reply: Embeddings, call: Call) -> bytes:
    return encode(openai_style.embeddings_document(request, reply, reply.model or call.model))


def write_embed(request: EmbedRequest, model: str, profile: Profile, losses: Losses) -> Outgoing:
    document: Document = {
        "model": model,
        "input": [_write_input(item, request, losses) for item in request.inputs],
    }
    if "truncation" not in profile.has and any(item.truncate for item in request.inputs):
        losses.drop(request.path("truncate"))
    sizes = {item.dimensions for item in request.inputs}
    if len(sizes) == 1 and None not in sizes and "dimensions" in profile.has:
        document[profile.renames.get("dimensions", "dimensions")] = sizes.pop()
    if request.base64 and request.dialect == NAME:
        document["encoding_format"] = "base64"
    if request.user and profile.allows("user", request.dialect == NAME):
        document["user"] = request.user
    elif request.user:
        losses.drop("user")
    if request.extras:
        losses.carry(request.extras, NAME, document)
    return Outgoing("/embeddings", document)


def _write_input(item: EmbedInput, request: EmbedRequest, losses: Losses) -> str | tuple[int, ...]:
    if item.task:
        losses.drop(request.path("task"))
    if item.title:
        losses.drop(request.path("title"))
    if item.extras:
        losses.discard(item.extras, item.path)
    if not isinstance(item.content, list):
        return item.content
    texts = []
    for part in item.content:
        if type(part) is not Text:
            raise unsupported(part.path, "embedding anything but text")
        if part.extras:
            losses.discard(part.extras, part.path)
        texts.append(decoded(part.text))
    if len(texts) > 1:
        losses.emulate(f"{item.path}.content.parts".lstrip("."))
    return "\n".join(texts)


def read_embeddings(body: bytes) -> Embeddings:
    reply = decode(body, wire.EmbeddingsReply)
    if reply.error:
        raise read_error(200, body)
    items = sorted(reply.data or (), key=lambda item: item.index or 0)
    usage = read_usage(reply.usage) if reply.usage else None
    return Embeddings([read_vector(item.embedding) for item in items], usage, reply.model)
