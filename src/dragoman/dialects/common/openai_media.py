"""OpenAI's images and videos, which stand beside both of its text APIs."""

import io
import math
from typing import Any
from urllib.parse import quote

from msgspec import Raw, Struct

from dragoman.core.errors import invalid
from dragoman.core.generated import INTERNAL, INVALID_ARGUMENT, Images, MediaRequest, Progress, Sample, Status
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media
from dragoman.core.usage import Usage
from dragoman.dialects.common.media import read_base64, sniff, write_url
from dragoman.dialects.common.media_side import MediaCall, MediaSide
from dragoman.dialects.common.wire import ABSENT, Size, decode, present

NAME = "openai-media"

_IMAGE_SIZES = ((1024, 1024), (1536, 1024), (1024, 1536))
_VIDEO_SIZES = {"720p": ((1280, 720), (720, 1280)), "1024p": ((1792, 1024), (1024, 1792))}
_SECONDS = (4, 8, 12)
_FORMATS = {"image/png": "png", "image/jpeg": "jpeg", "image/webp": "webp"}


def _write(request: MediaRequest, model: str, losses: Losses) -> MediaCall:
    if not request.prompt:
        raise unsupported(request.path("prompt"), "a request without a prompt")
    document: dict[str, Any] = {"model": model, "prompt": request.prompt}
    if request.negative_prompt:
        document["prompt"] += f"\n\nDo not show: {request.negative_prompt}"
        losses.emulate(request.path("negative_prompt"))
    if request.extras:
        losses.carry(request.extras, NAME, document)
    for path in request.native_only:
        losses.drop(path)
    return (_write_video if request.medium == "video" else _write_images)(request, document, losses)


def _nearest_size(request: MediaRequest, sizes: tuple[tuple[int, int], ...], losses: Losses) -> str:
    across, down = request.aspect_ratio or sizes[0]
    width, height = min(sizes, key=lambda size: abs(math.log(size[0] * down / (size[1] * across))))
    if width * down != height * across:
        losses.emulate(request.path("aspect_ratio"))
    return f"{width}x{height}"


def _write_images(request: MediaRequest, document: dict[str, Any], losses: Losses) -> MediaCall:
    count = document["n"] = request.count or 1
    if request.native.get("as_base64"):
        document["response_format"] = "b64_json"
    if size := request.native.get("size"):
        document["size"] = size
    elif request.aspect_ratio:
        document["size"] = _nearest_size(request, _IMAGE_SIZES, losses)
    if (request.resolution or "1K").upper() != "1K":
        losses.drop(request.path("resolution"))
    if request.seconds:
        losses.drop(request.path("seconds"))
    if request.output_type:
        if request.output_type not in _FORMATS:
            raise unsupported(request.path("output_type"), "this type of image")
        document["output_format"] = _FORMATS[request.output_type]
    if request.compression is not None and document.get("output_format", "png") != "png":
        document["output_compression"] = request.compression
    elif request.compression is not None:
        losses.drop(request.path("compression"))
    if request.lenient is not None:
        document["moderation"] = "low" if request.lenient else "auto"
        losses.emulate(request.path("lenient"))
    for role, media in request.inputs:
        if role == "other" or (role == "mask" and "mask" in document):
            raise unsupported(media.path, "this input")
        if role == "mask" and request.native.get("mask_is_transparent"):
            document["mask"] = {"image_url": write_url(media)}
        elif role == "mask":
            document["mask"] = {"image_url": write_url(_transparent_where_white(media))}
            losses.emulate(media.path)
        else:
            document.setdefault("images", []).append({"image_url": write_url(media)})
    path = "/images/edits" if request.inputs else "/images/generations"
    return MediaCall(path=path, document=document, count=count, counts_tokens=True)


def _transparent_where_white(mask: Media) -> Media:
    from PIL import Image, ImageOps

    output = io.BytesIO()
    try:
        with Image.open(io.BytesIO(mask.data or b""), formats=("PNG", "JPEG", "WEBP", "GIF")) as image:
            converted = Image.new("RGBA", image.size)
            converted.putalpha(ImageOps.invert(image.convert("L")))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise invalid(mask.path, "the mask is not an image that can be read") from None
    converted.save(output, "PNG")
    return Media("image/png", output.getvalue())


def _write_video(request: MediaRequest, document: dict[str, Any], losses: Losses) -> MediaCall:
    wanted = request.seconds or _SECONDS[0]
    seconds = min(_SECONDS, key=lambda offered: (abs(offered - wanted), -offered))
    if seconds != wanted:
        losses.emulate(request.path("seconds"))
    resolution = (request.resolution or "720p").lower()
    tier = "1024p" if resolution in ("1024p", "1080p", "2k", "4k") else "720p"
    if tier != resolution:
        losses.emulate(request.path("resolution"))
    document |= {"seconds": str(seconds), "size": _nearest_size(request, _VIDEO_SIZES[tier], losses)}
    for option in ("output_type", "compression", "lenient"):
        if getattr(request, option) is not None:
            losses.drop(request.path(option))
    for role, media in request.inputs:
        if role != "image":
            raise unsupported(media.path, "any input but a first frame")
        document["input_reference"] = {"image_url": write_url(media)}
    if (count := request.count or 1) > 1:
        losses.emulate(request.path("count"))
    return MediaCall(path="/videos", document=document, count=count, calls=count, seconds=seconds, tier=tier)


class _Image(Struct):
    b64_json: Raw = ABSENT
    url: str | None = None
    revised_prompt: str | None = None


class _Details(Struct):
    image_tokens: Size = 0


class _Usage(Struct):
    input_tokens: Size = 0
    output_tokens: Size = 0
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class _ImagesReply(Struct):
    data: list[_Image]
    usage: _Usage | None = None
    background: str | None = None
    quality: str | None = None
    size: str | None = None


def _read_images(body: bytes) -> Images:
    reply, samples, usage = decode(body, _ImagesReply), [], None
    for image in reply.data:
        data = read_base64(image.b64_json, "b64_json") if present(image.b64_json) else None
        if data or image.url:
            samples.append(Sample(sniff(data or b""), data or None, image.url, prompt=image.revised_prompt))
    if (counts := reply.usage) and counts.output_tokens:
        made = counts.output_tokens_details or _Details(counts.output_tokens)
        usage = Usage(
            counts.input_tokens,
            counts.output_tokens,
            prompt_modalities={"image": (counts.input_tokens_details or _Details()).image_tokens},
            output_modalities={"image": made.image_tokens},
        )
    settings = {"background": reply.background, "quality": reply.quality, "size": reply.size}
    return Images(NAME, samples, usage, settings={name: each for name, each in settings.items() if each})


class _Error(Struct):
    code: str | None = None
    message: str | None = None


class _Video(Struct):
    id: str
    status: str = "queued"
    seconds: str | int | None = None
    error: _Error | None = None


def _video_path(handle: str) -> str:
    return f"/videos/{quote(handle, safe='')}"


def _read_progress(body: bytes) -> Progress:
    video = decode(body, _Video)
    if video.status == "completed":
        seconds = int(text) if (text := str(video.seconds)).isdecimal() and len(text) < 5 else None
        return Progress(
            video.id, True, [Sample("video/mp4", address=f"{_video_path(video.id)}/content")], seconds
        )
    if video.status in ("failed", "cancelled", "expired"):
        error = video.error or _Error()
        code = INVALID_ARGUMENT if "moderation" in (error.code or "") else INTERNAL
        return Progress(video.id, True, error=Status(code, error.message or f"The video {video.status}."))
    return Progress(video.id)


SIDE = MediaSide(
    write=_write,
    read_images=_read_images,
    read_progress=_read_progress,
    write_poll=lambda handle, _: (_video_path(handle), None),
)
