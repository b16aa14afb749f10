"""Requests to predict and predictLongRunning, whose instances and parameters are free-form."""

import re
from typing import Annotated, Any

from msgspec import Meta, Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.generated import MediaRequest, Medium, Role
from dragoman.core.messages import Extras, Media
from dragoman.dialects.common.media import from_base64, inline, linked
from dragoman.dialects.common.wire import ABSENT, Wire, camel_case, checked_object, decode_any, gather
from dragoman.dialects.gemini.wire import NAME, read_body

Count = Annotated[int, Meta(ge=1, le=10)]

_SPELLING = {
    "prompt": "instances[0].prompt",
    "count": "parameters.sampleCount",
    "aspect_ratio": "parameters.aspectRatio",
    "seconds": "parameters.durationSeconds",
    "negative_prompt": "parameters.negativePrompt",
    "output_type": "parameters.outputOptions.mimeType",
    "compression": "parameters.outputOptions.compressionQuality",
    "lenient": "parameters.safetySetting",
}
RESOLUTION = {"image": "sampleImageSize", "video": "resolution"}
_RATIO = re.compile(r"([1-9]\d?(?:\.\d)?):([1-9]\d?(?:\.\d)?)", re.ASCII)
_SIZE = re.compile(r"[\d.]{1,5}[pk]", re.ASCII | re.IGNORECASE)
_BYTES = ("bytesBase64Encoded", "imageBytes", "encodedVideo", "data")
_LINKS = ("uri", "gcsUri", "fileUri")
_ROLES: dict[str, Role] = {"image": "image", "referenceImages": "reference", "mask": "mask"}
# The provider would act on these with the gateway's credential.
_OUTWARD = ("storageUri", "outputGcsUri", "pubsubTopic", "webhookConfig")


class _OutputOptions(Wire):
    mimeType: str | None = None
    compressionQuality: Annotated[int, Meta(ge=0, le=100)] | None = None


class _Parameters(Wire):
    sampleCount: Count | None = None
    numberOfImages: Count | None = None
    numberOfVideos: Count | None = None
    aspectRatio: str | None = None
    sampleImageSize: str | None = None
    imageSize: str | None = None
    resolution: str | None = None
    durationSeconds: Annotated[int, Meta(ge=1, le=600)] | None = None
    negativePrompt: str | None = None
    outputOptions: _OutputOptions | None = None
    safetySetting: str | None = None


class _Predict(Wire):
    instances: list[Raw]
    parameters: _Parameters | None = None
    model: Raw = ABSENT


class _Fetch(Wire):
    operationName: str


def read_operation_name(body: bytes) -> str:
    return read_body(body, _Fetch).operationName


def read_predict(body: bytes, model: str, medium: Medium) -> MediaRequest:
    predict = read_body(body, _Predict)
    if len(predict.instances) != 1:
        raise invalid("instances", "expected exactly one; parameters.sampleCount asks for several results")
    instance = _camel_keys(decode_any(checked_object(predict.instances[0], "instances[0]") or b"{}"))
    given = predict.parameters or _Parameters()
    options = given.outputOptions or _OutputOptions()
    if not isinstance(prompt := instance.pop("prompt", ""), str):
        raise malformed(_SPELLING["prompt"], "expected a string")
    ratio = _RATIO.fullmatch(given.aspectRatio or "")
    if given.aspectRatio and not ratio:
        raise invalid(_SPELLING["aspect_ratio"], 'expected a ratio such as "16:9"')
    threshold = (given.safetySetting or "").lower()
    request = MediaRequest(
        dialect=NAME,
        model=model,
        spelling=_SPELLING | {"resolution": f"parameters.{RESOLUTION[medium]}"},
        extras=gather(
            NAME, ((), predict), (("parameters",), given), (("parameters", "outputOptions"), options)
        ),
        medium=medium,
        prompt=prompt,
        count=given.sampleCount or given.numberOfImages or given.numberOfVideos,
        aspect_ratio=(float(ratio[1]), float(ratio[2])) if ratio else None,
        resolution=given.resolution or given.sampleImageSize or given.imageSize,
        seconds=given.durationSeconds,
        negative_prompt=given.negativePrompt,
        output_type=options.mimeType,
        compression=options.compressionQuality,
        lenient=threshold in ("block_none", "block_only_high") if threshold else None,
        native={"parameters": {"safetySetting": given.safetySetting} if threshold else {}},
    )
    if request.resolution and not _SIZE.fullmatch(request.resolution):  # It chooses the price.
        raise invalid(request.path("resolution"), 'expected a size such as "720p" or "2K"')
    request.native["instance"] = {
        name: _read_inputs(value, f"instances[0].{name}", _ROLES.get(name, "other"), request)
        for name, value in instance.items()
    }
    if not (prompt.strip() or request.inputs):
        raise invalid(_SPELLING["prompt"], "expected a prompt, or an image to start from")
    if request.extras:
        _check_options(request.extras)
    return request


def _camel_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {camel_case(name): _camel_keys(each) for name, each in value.items() if each is not None}
    return [_camel_keys(each) for each in value] if isinstance(value, list) else value


def _read_inputs(value: Any, path: str, role: Role, request: MediaRequest) -> Any:
    """Finds media at any depth, so that no link reaches a provider that could read it as the gateway."""
    if isinstance(value, list):
        return [_read_inputs(each, f"{path}[{at}]", role, request) for at, each in enumerate(value)]
    if not isinstance(value, dict):
        if isinstance(value, str) and value.strip().lower().startswith("gs:"):
            raise invalid(path, "expected an object with the bytes, or with a file's uri")
        if not path.endswith((".referenceId", ".referenceType")):
            request.native_only += (path,)
        return value
    content = value.get("inlineData") or value.get("fileData") or value
    if isinstance(content, dict) and (media := _read_media(content, path)):
        request.inputs.append((role, media))
        if media.url:
            return media
        kept = {name: content[name] for name in (*_BYTES, "mimeType", "encoding") if name in content}
        return kept if content is value else {"inlineData": kept}
    if role == "reference":
        kind = str(value.get("referenceType")).upper()
        role = "mask" if kind.endswith("MASK") else "other" if kind.endswith("CONTROL") else role
    found = len(request.inputs)
    read = {name: _read_inputs(each, f"{path}.{name}", role, request) for name, each in value.items()}
    if "referenceType" in value and len(request.inputs) == found:  # Such as a mask that the model is to find.
        request.inputs.append(("other", Media("", b"", path=path)))
    return read


def _read_media(content: dict[str, Any], path: str) -> Media | None:
    media_type = str(content.get("mimeType") or content.get("encoding") or "")
    for name in (*_BYTES, *_LINKS):
        if name in content:
            if not isinstance(text := content[name], str):
                raise malformed(f"{path}.{name}", "expected a string")
            if name in _LINKS:
                return linked(text, path, media_type)
            return inline(media_type, from_base64(text, f"{path}.{name}"), path)
    return None


def _check_options(extras: Extras) -> None:
    for field, value in extras.fields.items():
        name, text = camel_case(field[-1]), bytes(value).lower()
        if name in _OUTWARD or b"gs:/" in text.replace(b"\\", b""):
            raise invalid(".".join(field), "results stay with the gateway; poll for them and download them")
        if name == "mode" or (name == "personGeneration" and b"dont_allow" in text):
            extras.essential += (field,)
