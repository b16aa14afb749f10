"""Content blocks and signature slots, which look the same in requests and replies."""

from msgspec import Raw

from dragoman.core.errors import malformed
from dragoman.core.losses import unsupported
from dragoman.core.messages import Media, Opaque, Part, Text
from dragoman.core.profiles import Profile
from dragoman.dialects.common.media import (
    audio_type,
    read_base64_or_url,
    read_url,
    stored,
    type_of_name,
    write_base64,
    write_url,
)
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import Wire, encode, extend, gather, present, required_prose, to_json
from dragoman.dialects.openai_chat import wire
from dragoman.dialects.openai_chat.wire import NAME

_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav", "vnd.wave": "wav", "pcm": "pcm16"}
_MEDIA_BLOCKS = ("image_url", "video_url", "document_url", "input_audio", "file")


def read_block(block: wire.Block, path: str) -> Part:
    part: Part
    if block.type == "text":
        part = Text(required_prose(block.text, f"{path}.text"), path=path)
    elif block.type in _MEDIA_BLOCKS and not (block.file and block.file.file_id):
        part = _read_media(block, path)
    elif (
        block.type == "file"
        and block.file
        and (file := stored(block.file.file_id, path, block.file.filename))
    ):
        part = file
    else:
        return Opaque(NAME, "file_id" if block.type == "file" else block.type, to_json(block), path=path)
    if block.unknown or block.cache_control or type(part) is Media:
        inner = getattr(block, block.type)
        holder = inner if isinstance(inner, Wire) else None
        part.extras = gather(NAME, ((), block), ((block.type,), holder), cache_control=block.cache_control)
        if isinstance(inner, wire.Url) and inner.detail:
            part.extras = extend(part.extras, NAME, (block.type, "detail"), inner.detail)
    return part


def _read_media(block: wire.Block, path: str) -> Media:
    value, field = getattr(block, block.type), f"{path}.{block.type}"
    if value is None:
        raise malformed(field, "this field is required")
    family = block.type.removesuffix("_url") if block.type in ("image_url", "video_url") else ""
    if isinstance(value, wire.Url):
        media = read_url(value.url, f"{field}.url", family)
    elif isinstance(value, wire.InputAudio):
        media = read_base64_or_url(value.data, f"{field}.data", audio_type(value.format))
    elif isinstance(value, wire.File):
        if not present(value.file_data):
            raise malformed(f"{field}.file_data", "this field or file_id is required")
        media = read_base64_or_url(value.file_data, f"{field}.file_data", type_of_name(value.filename or ""))
        media.filename = value.filename
    elif block.type == "input_audio":
        media = read_base64_or_url(Raw(encode(value)), field)
        media.media_type = media.media_type or "audio/mpeg"
    else:
        media = read_url(Raw(encode(value)), field, family)
    media.path = path
    if block.type != "image_url" or media.kind != "image" or isinstance(value, str):
        media.original = Opaque(NAME, block.type, to_json(block))
    return media


def write_media(media: Media, profile: Profile) -> Document:
    original = media.original
    if original and original.dialect == NAME and (original.label != "file" or profile.pdf_block == "file"):
        return dict(original.body)
    kind = media.kind
    if kind in ("image", "video"):
        return {"type": f"{kind}_url", f"{kind}_url": {"url": write_url(media)}}
    if kind == "audio":
        if media.data is None:
            raise unsupported(media.path, "audio by URL")
        audio = {"data": write_base64(media.data), "format": audio_format(media.media_type)}
        return {"type": "input_audio", "input_audio": audio}
    if profile.pdf_block == "document_url":
        return {"type": "document_url", "document_url": write_url(media)}
    filename = media.filename or ("document.pdf" if kind == "pdf" else "document")
    return {"type": "file", "file": {"filename": filename, "file_data": write_url(media)}}


def audio_format(media_type: str) -> str:
    subtype = media_type.partition(";")[0].partition("/")[2].strip().lower()
    return _AUDIO_FORMATS.get(subtype, subtype)


def read_slot(extra: wire.ExtraContent | None) -> str | None:
    return extra.google.thought_signature if extra and extra.google else None


def write_slot(value: str) -> Document:
    return {"google": {"thought_signature": value}}
