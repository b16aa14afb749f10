"""OpenAI's image generations and edits, as a client sends and reads them."""

import math
import re
from typing import Annotated, Literal

from msgspec import Meta, Raw

from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError, invalid, malformed
from dragoman.core.generated import Images, MediaRequest, Sample
from dragoman.core.messages import Extras, Media
from dragoman.core.usage import Usage
from dragoman.dialects.common import openai_media
from dragoman.dialects.common.media import read_url, stored, write_base64, write_url
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, Wire, decode, encode
from dragoman.dialects.openai_chat.wire import NAME

_SPELLING = {
    "count": "n",
    "aspect_ratio": "size",
    "output_type": "output_format",
    "compression": "output_compression",
}
_SIZE = re.compile(r"([1-9]\d{1,4})x([1-9]\d{1,4})", re.ASCII)
_RATIOS = ((1, 1), (4, 3), (3, 4), (16, 9), (9, 16))  # Those that providers without sizes take.
_OPENAI_ONLY = (
    "quality",
    "style",
    "background",
    "moderation",
    "input_fidelity",
    "complexity",
    "safety_identifier",
)
# They point at what OpenAI holds, or cost what the gateway cannot bound.
_REFUSED = ("previous_request_id", "encrypted_edit_state", "markup", "svg", "frame_count")


class _Input(Wire):
    image_url: Raw = ABSENT
    file_id: str | None = None


class ImageOptions(Wire):
    model: str
    prompt: str
    n: Annotated[int, Meta(ge=1, le=10)] | None = None
    size: str | None = None
    output_format: Literal["png", "jpeg", "webp"] | None = None
    output_compression: Annotated[int, Meta(ge=0, le=100)] | None = None
    response_format: Literal["url", "b64_json"] | None = None
    stream: bool | None = None
    user: str | None = None
    images: list[_Input] | None = None
    mask: _Input | None = None


def read_options(body: bytes, from_form: bool) -> ImageOptions:
    return decode(body, ImageOptions, protobuf=from_form)  # In a form, numbers are strings too.


def _read_input(given: _Input, path: str) -> Media:
    if given.file_id is None:
        return read_url(given.image_url, f"{path}.image_url", "image")
    if file := stored(given.file_id, path):
        return file
    raise invalid(f"{path}.file_id", "expected the id of a file that was uploaded to the gateway")


def read_images_request(asked: ImageOptions, uploads: list[Media], edit: bool, call: Call) -> MediaRequest:
    """`uploads` are a form's files, each with its field's name as its path."""
    if not asked.prompt.strip():
        raise invalid("prompt", "it is empty")
    request = MediaRequest(
        dialect=NAME,
        model=asked.model,
        spelling=_SPELLING,
        user=asked.user,
        medium="image",
        prompt=asked.prompt,
        count=asked.n or 1,
        output_type=asked.output_format and f"image/{asked.output_format}",
        compression=asked.output_compression,
        native={"mask_is_transparent": True, "as_base64": asked.response_format == "b64_json"},
    )
    if asked.size not in (None, "auto"):
        if not (size := _SIZE.fullmatch(asked.size or "")):
            raise invalid("size", "expected auto, or a size such as 1024x1024")
        shape = int(size[1]) / int(size[2])
        request.aspect_ratio = min(_RATIOS, key=lambda ratio: abs(math.log(shape * ratio[1] / ratio[0])))
        request.native["size"] = asked.size
    others: dict[str, Raw] = asked.unknown or {}
    for name in (*others, *(each.path for each in uploads)):
        if name.partition("[")[0] in _REFUSED:
            raise GatewayError(Fault.UNSUPPORTED, f"{name}: the gateway does not support this", field=name)
    for name in others:
        if name not in _OPENAI_ONLY:
            call.losses.drop(name)
    request.extras = Extras(
        openai_media.NAME, {(name,): others[name] for name in _OPENAI_ONLY if name in others}
    )
    request.inputs = [("mask" if each.path == "mask" else "image", each) for each in uploads]
    request.inputs += [
        ("image", _read_input(each, f"images[{at}]")) for at, each in enumerate(asked.images or ())
    ]
    if asked.mask:
        request.inputs.append(("mask", _read_input(asked.mask, "mask")))
    if edit and not any(role == "image" for role, _ in request.inputs):
        raise malformed("image", "an edit needs an image")
    if asked.response_format == "url":
        call.losses.emulate("response_format")
    if asked.stream:
        call.losses.emulate("stream")
    return request


def _made(images: Images) -> list[Sample]:
    if made := [sample for sample in images.samples if sample.data]:
        return made
    raise GatewayError(Fault.INVALID, images.samples[0].refusal or "", code="moderation_blocked")


def _write_usage(usage: Usage) -> Document:
    seen, drawn = (
        (each or {}).get("image", 0) for each in (usage.prompt_modalities, usage.output_modalities)
    )
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"image_tokens": seen, "text_tokens": usage.prompt - seen},
        "output_tokens": usage.completion,
        "output_tokens_details": {"image_tokens": drawn, "text_tokens": usage.completion - drawn},
        "total_tokens": usage.total,
    }


def _about(images: Images, sample: Sample) -> Document:
    usage = {"usage": _write_usage(images.usage)} if images.usage else {}
    return {**images.settings, "output_format": sample.media_type.removeprefix("image/"), **usage}


def write_images(images: Images, asked: ImageOptions, call: Call) -> bytes:
    made, data = _made(images), []
    for sample in made:
        entry: Document = {"revised_prompt": sample.prompt} if sample.prompt else {}
        if asked.response_format == "url":
            data.append({"url": write_url(Media(sample.media_type, sample.data)), **entry})
        else:
            data.append({"b64_json": write_base64(sample.data or b""), **entry})
    return encode({"created": int(call.started_at), "data": data, **_about(images, made[0])})


def write_events(images: Images, edit: bool, call: Call) -> bytes:
    """A stream without partial images."""
    kind = "image_edit.completed" if edit else "image_generation.completed"
    fixed = {"type": kind, "created_at": int(call.started_at)}
    fixed |= dict.fromkeys(("background", "quality", "size"), "auto")
    events = (
        {**fixed, **_about(images, each), "b64_json": write_base64(each.data or b"")}
        for each in _made(images)
    )
    return b"".join(b"event: %s\ndata: %s\n\n" % (kind.encode(), encode(event)) for event in events)
