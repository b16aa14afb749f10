"""Imagen and Veo, as providers."""

import re
from typing import Any
from urllib.parse import quote

from msgspec import Raw, Struct

from dragoman.core.errors import bad_upstream
from dragoman.core.generated import INTERNAL, Images, MediaRequest, Progress, Sample, Status
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media
from dragoman.core.usage import SILENT
from dragoman.dialects.common.media import read_base64, sniff, write_base64
from dragoman.dialects.common.media_side import MediaCall, MediaSide
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, Wire, decode, present
from dragoman.dialects.gemini.read_predict import RESOLUTION
from dragoman.dialects.gemini.wire import NAME
from dragoman.dialects.gemini.write_request import model_path

# What Google makes when a request does not say.
_DEFAULT_COUNT = {"image": 4, "video": 1}
_DEFAULT_SECONDS = 8
_DEFAULT_RESOLUTION = "720p"
# Behind a proxy, Google still names its own host, where the key may not go.
_OWN_FILE = re.compile(
    r"https://generativelanguage\.googleapis\.com(/v1\w*/files/[\w-]+:download\?alt=media)"
)
_HANDLE = re.compile(r"(?:[\w@-][\w.@-]*/)+operations/[\w-]+", re.ASCII)
_FILTERED = "The provider's safety filters removed this result."


def _write(request: MediaRequest, model: str, losses: Losses) -> MediaCall:
    instance: Document = {"prompt": request.prompt} if request.prompt else {}
    output = {"mimeType": request.output_type, "compressionQuality": request.compression}
    parameters = {
        "sampleCount": request.count,
        "aspectRatio": request.aspect_ratio and "{:g}:{:g}".format(*request.aspect_ratio),
        RESOLUTION[request.medium]: request.resolution,
        "durationSeconds": request.seconds,
        "negativePrompt": request.negative_prompt,
        "outputOptions": _given(output) or None,
    }
    if request.dialect == NAME:
        instance |= _with_media(request.native["instance"])
        parameters |= request.native["parameters"]
    else:
        if request.native.get("size"):  # Only its shape can be asked for.
            losses.emulate(request.path("aspect_ratio"))
        for role, media in request.inputs:
            if role != "image" or "image" in instance:
                raise unsupported(media.path, "this input")
            instance["image"] = _with_media(media)
    document: Document = {"instances": [instance], "parameters": _given(parameters)}
    if request.extras:
        losses.carry(request.extras, NAME, document)
    video = request.medium == "video"
    tier = request.resolution and request.resolution.lower()
    if video and _is_silent(document["parameters"]):
        tier = (tier or _DEFAULT_RESOLUTION) + SILENT
    return MediaCall(
        path=model_path(model, "predictLongRunning" if video else "predict"),
        document=document,
        count=request.count or _DEFAULT_COUNT[request.medium],
        seconds=(request.seconds or _DEFAULT_SECONDS) if video else 0,
        tier=tier,
    )


def _is_silent(parameters: Document) -> bool:
    return Raw(b"false") in (parameters.get("generateAudio"), parameters.get("generate_audio"))


def _given(fields: Document) -> Document:
    return {name: value for name, value in fields.items() if value is not None}


def _with_media(value: Any) -> Any:
    if isinstance(value, Media):
        return {"bytesBase64Encoded": write_base64(value.data or b""), "mimeType": value.media_type}
    if isinstance(value, dict):
        return {name: _with_media(each) for name, each in value.items()}
    return [_with_media(each) for each in value] if isinstance(value, list) else value


class _Prediction(Wire):
    bytesBase64Encoded: Raw = ABSENT
    mimeType: str | None = None
    prompt: str | None = None
    raiFilteredReason: str | None = None


class _Predictions(Struct):
    predictions: list[_Prediction] = []


def _read_images(body: bytes) -> Images:
    images = Images(NAME, [])
    for each in decode(body, _Predictions).predictions:
        rest = dict(each.unknown or {})
        if present(each.bytesBase64Encoded) and (data := read_base64(each.bytesBase64Encoded, "predictions")):
            images.samples.append(Sample(each.mimeType or sniff(data), data, prompt=each.prompt, native=rest))
        elif each.raiFilteredReason:
            images.samples.append(Sample(refusal=each.raiFilteredReason, native=rest))
        elif "safetyAttributes" in rest:
            images.notes.append(rest)
        else:
            raise bad_upstream("sent a prediction that is not an image")
    # Unless it is asked for its reasons, Imagen just leaves out what it filtered.
    images.samples = images.samples or [Sample(refusal=_FILTERED)]
    return images


class _Video(Struct):
    uri: str | None = None
    encodedVideo: Raw = ABSENT
    encoding: str | None = None
    bytesBase64Encoded: Raw = ABSENT
    mimeType: str | None = None


class _Generated(Struct):
    video: _Video


class _Videos(Struct):
    """The Gemini API's form, and Vertex AI's."""

    generateVideoResponse: "_Videos | None" = None
    generatedSamples: list[_Generated] = []
    videos: list[_Video] = []
    raiMediaFilteredCount: int = 0
    raiMediaFilteredReasons: list[str] = []


class _Error(Struct):
    code: int = INTERNAL
    message: str = "The provider could not generate the video."


class _Operation(Struct):
    name: str = ""
    done: bool = False
    error: _Error | None = None
    response: _Videos | None = None


def _read_progress(body: bytes) -> Progress:
    operation = decode(body, _Operation)
    progress = Progress(operation.name, operation.done or bool(operation.error))
    if not (progress.done or _HANDLE.fullmatch(operation.name)):
        raise bad_upstream("did not name its operation")
    if operation.error:
        progress.error = Status(operation.error.code, operation.error.message)
    elif operation.response:
        made = operation.response.generateVideoResponse or operation.response
        videos = [*made.videos, *(each.video for each in made.generatedSamples)]
        reasons = made.raiMediaFilteredReasons or [_FILTERED] * min(made.raiMediaFilteredCount, 10)
        progress.samples = [*map(_read_video, videos), *(Sample(refusal=reason) for reason in reasons)]
    return progress


def _read_video(video: _Video) -> Sample:
    encoded = video.encodedVideo or video.bytesBase64Encoded
    own = _OWN_FILE.fullmatch(video.uri or "")
    return Sample(
        video.mimeType or video.encoding or "video/mp4",
        read_base64(encoded, "video") if present(encoded) else None,
        own[1] if own else video.uri,
    )


SIDE = MediaSide(
    write=_write,
    read_images=_read_images,
    read_progress=_read_progress,
    write_poll=lambda handle, _: (f"/v1beta/{quote(handle)}", None),
)
