"""Vertex AI: Gemini's and Anthropic's dialects, under a project and a location. No I/O."""

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from dragoman.catalog.providers import Provider
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import decoded
from dragoman.core.profiles import Profile
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedRequest, Request
from dragoman.core.usage import Usage, add_usage
from dragoman.dialects.common.sides import Document, Outgoing, ProviderSide
from dragoman.dialects.common.wire import camel_case, decode
from dragoman.dialects.gemini import wire as gemini
from dragoman.dialects.gemini.usage import read_usage

Path = Callable[[str, str], str]

# Fields of the Gemini API that Vertex refuses, by the object that holds them.
_REFUSED = {"": ("store", "model", "cacheControl"), "generationConfig": ("enableEnhancedCivicAnswers",)}
_REFUSED_IN_PARTS = ("partMetadata", "part_metadata")
_COUNTED = ("systemInstruction", "tools", "contents", "generationConfig")
_YOUTUBE = re.compile(r"https?://(?:\w+\.)?(?:youtube\.com|youtu\.be)/", re.IGNORECASE)
_ANTHROPIC_VERSIONS = {"2023-06-01": "vertex-2023-10-16"}  # Later ones have the same name everywhere.


def side_at(provider: Provider, side: ProviderSide) -> ProviderSide:
    config, google = provider.config, side.name == gemini.NAME
    # Express mode, with an API key alone, has no project.
    place = f"/projects/{config.project}/locations/{config.location}" if config.project else ""
    version = config.api_version or ("v1beta1" if google else "v1")
    models = f"/{version}{place}/publishers/{'google' if google else 'anthropic'}/models"

    def path(model: str, method: str) -> str:
        return f"{models}/{quote(model.removeprefix('models/'), safe='@')}:{method}"

    if not google:
        return replace(
            side,
            auth_headers=lambda key: {"x-goog-api-key": key},
            write_request=partial(_write_for_claude, side, path),
            write_count=partial(_count_for_claude, side, path),
        )
    return replace(
        side,
        write_request=partial(_write_request, side, path),
        write_count=partial(_write_count, side, path),
        write_embed=partial(_write_embed, side, path),
        read_embeddings=_read_embeddings,
        media=side.media
        and replace(
            side.media,
            locate=lambda usual, model: path(model, usual.rpartition(":")[2]),
            write_poll=lambda handle, _: (":fetchPredictOperation", {"operationName": handle}),
        ),
    )


def _write_request(
    side: ProviderSide, path: Path, request: Request, model: str, profile: Profile, losses: Losses
) -> Outgoing:
    outgoing = side.write_request(request, model, profile, losses)
    if request.dialect == gemini.NAME:
        _drop_refused(outgoing.document, losses)
    _type_youtube_links(outgoing.document)
    if (tier := outgoing.document.pop("serviceTier", "standard")) != "standard":
        outgoing.headers += (("X-Vertex-AI-LLM-Shared-Request-Type", tier),)
    outgoing.path = path(model, outgoing.path.rpartition(":")[2])
    return outgoing


def _type_youtube_links(document: Document) -> None:
    """The Gemini API takes them without a media type, and Vertex does not."""
    for content in document["contents"]:
        for part in content["parts"]:
            if "fileData" in part and _YOUTUBE.match(part["fileData"]["fileUri"] or ""):
                part["fileData"].setdefault("mimeType", "video/mp4")


def _drop_refused(document: Document, losses: Losses) -> None:
    for parent, names in _REFUSED.items():
        holder = document.get(parent, {}) if parent else document
        for name in [name for name in holder if camel_case(name) in names]:
            del holder[name]
            losses.drop(f"{parent}.{name}".removeprefix("."))
    for content in document["contents"]:
        for part in content["parts"]:
            if len(part) > 1:
                for name in _REFUSED_IN_PARTS:
                    if part.pop(name, None) is not None:
                        losses.drop(f"contents[].parts[].{name}")


def _write_count(
    side: ProviderSide, path: Path, request: Request, model: str, profile: Profile, losses: Losses
) -> Outgoing:
    document = _write_request(side, path, request, model, profile, losses).document
    return Outgoing(
        path(model, "countTokens"), {name: document[name] for name in _COUNTED if name in document}
    )


def _state_version(outgoing: Outgoing) -> None:
    version = dict(outgoing.headers)["anthropic-version"]
    outgoing.document["anthropic_version"] = _ANTHROPIC_VERSIONS.get(version, version)


def _write_for_claude(
    side: ProviderSide, path: Path, request: Request, model: str, profile: Profile, losses: Losses
) -> Outgoing:
    outgoing = side.write_request(request, model, profile, losses)
    del outgoing.document["model"]
    _state_version(outgoing)
    outgoing.path = path(model, "streamRawPredict" if request.stream else "rawPredict")
    return outgoing


def _count_for_claude(
    side: ProviderSide, path: Path, request: Request, model: str, profile: Profile, losses: Losses
) -> Outgoing:
    outgoing = side.write_count(request, model, profile, losses)
    _state_version(outgoing)
    outgoing.path = path("count-tokens", "rawPredict")
    return outgoing


def _write_embed(
    side: ProviderSide, path: Path, request: EmbedRequest, model: str, profile: Profile, losses: Losses
) -> Outgoing:
    items = side.write_embed(request, model, profile, losses).document["requests"]
    if profile.embedding_body == "content":
        del items[0]["model"]
        return Outgoing(path(model, "embedContent"), items[0])
    instances = []
    for item, given in zip(items, request.inputs, strict=True):
        texts = [part.get("text") for part in item["content"]["parts"]]
        if None in texts:
            raise unsupported(given.path or request.path("input"), "embedding anything but text")
        if given.extras:
            losses.discard(given.extras, given.path)
        options = {"task_type": given.task, "title": given.title}
        instance = {"content": "\n".join(map(decoded, texts))}
        instances.append(instance | {name: value for name, value in options.items() if value})
    # These hold for the whole call. Shorter vectors are cut from the longest afterwards.
    parameters: Document = {}
    if all(sizes := [given.dimensions or 0 for given in request.inputs]):
        parameters["outputDimensionality"] = max(sizes)
    if stated := [given.truncate for given in request.inputs if given.truncate is not None]:
        parameters["autoTruncate"] = all(stated)
    return Outgoing(
        path(model, "predict"), {"instances": instances} | ({"parameters": parameters} if parameters else {})
    )


class _Statistics(Struct):
    token_count: float


class _Embedding(Struct):
    values: list[float]
    statistics: _Statistics | None = None


class _Prediction(Struct):
    embeddings: _Embedding


class _EmbedResponse(Struct):
    predictions: list[_Prediction] = []
    embedding: _Embedding | None = None
    usageMetadata: gemini.UsageMetadata | None = None


def _read_embeddings(body: bytes) -> Embeddings:
    reply = decode(body, _EmbedResponse)
    if reply.embedding:
        return Embeddings(
            [reply.embedding.values], read_usage(reply.usageMetadata) if reply.usageMetadata else None
        )
    found = [prediction.embeddings for prediction in reply.predictions]
    counts = [Usage(int(each.statistics.token_count)) if each.statistics else None for each in found]
    return Embeddings([each.values for each in found], add_usage(counts))
