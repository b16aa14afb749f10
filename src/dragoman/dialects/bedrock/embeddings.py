"""Embeddings through InvokeModel, where each family of models has a body of its own."""

from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Text, decoded
from dragoman.core.profiles import Profile
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedInput, EmbedRequest
from dragoman.core.usage import Usage
from dragoman.dialects.bedrock import wire
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.dialects.common.vectors import read_vector
from dragoman.dialects.common.wire import decode, present

# A task -> Cohere's word for it, and Nova's. Without a task, the text is taken to be a document.
_QUERY = ("search_query", "GENERIC_RETRIEVAL")
_TASKS = {
    None: ("search_document", "GENERIC_INDEX"),
    "RETRIEVAL_DOCUMENT": ("search_document", "GENERIC_INDEX"),
    "SEMANTIC_SIMILARITY": ("search_document", "GENERIC_INDEX"),
    "CLASSIFICATION": ("classification", "CLASSIFICATION"),
    "CLUSTERING": ("clustering", "CLUSTERING"),
}


def write_embed(request: EmbedRequest, model: str, profile: Profile, losses: Losses) -> Outgoing:
    texts, first = [_text(item, request, losses) for item in request.inputs], request.inputs[0]
    # A size that the model does not offer is cut from a longer vector afterwards.
    wanted = [item.dimensions or 2**31 for item in request.inputs]
    size = min((size for size in profile.embedding_sizes if size >= max(wanted)), default=None)
    cohere_task, nova_task = _TASKS.get(first.task, _QUERY)
    document: Document
    if profile.embedding_body == "cohere":
        if any(item.task != first.task for item in request.inputs):
            raise unsupported(request.path("task"), "several tasks in one request")
        truncate = all(item.truncate for item in request.inputs)
        document = {"texts": texts, "input_type": cohere_task, "truncate": "END" if truncate else "NONE"}
        document |= {"output_dimension": size} if size else {}
    elif profile.embedding_body == "nova":
        text = {"value": texts[0], "truncationMode": "END" if first.truncate else "NONE"}
        parameters = {"embeddingPurpose": nova_task, "text": text} | (
            {"embeddingDimension": size} if size else {}
        )
        document = {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": parameters}
    else:
        document = {"inputText": texts[0]} | ({"dimensions": size} if size else {})
        for option in ("task", "truncate"):
            if getattr(first, option):
                losses.drop(request.path(option))
    if request.user:
        losses.drop("user")
    if request.extras:
        losses.discard(request.extras)
    return Outgoing(wire.model_path(model, "invoke"), document)


def _text(item: EmbedInput, request: EmbedRequest, losses: Losses) -> str:
    if item.title:
        losses.drop(request.path("title"))
    if item.extras:
        losses.discard(item.extras, item.path)
    if isinstance(item.content, str):
        return item.content
    if isinstance(item.content, tuple):
        raise unsupported(item.path, "token ids as input; send text")
    texts = []
    for part in item.content:
        if type(part) is not Text:
            raise unsupported(part.path, "embedding anything but text")
        texts.append(decoded(part.text))
    return "\n".join(texts)


def read_embeddings(body: bytes) -> Embeddings:
    reply = decode(body, wire.EmbedResponse)
    usage = None if reply.inputTextTokenCount is None else Usage(reply.inputTextTokenCount)
    found = [reply.embedding] if present(reply.embedding) else reply.embeddings
    if isinstance(found, wire.CohereEmbeddings):
        found = found.vectors
    vectors = [
        decode(each, wire.NovaEmbedding).embedding if memoryview(each)[0] == ord("{") else each
        for each in found
    ]
    return Embeddings(list(map(read_vector, vectors)), usage)
