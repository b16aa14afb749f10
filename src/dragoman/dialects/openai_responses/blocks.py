"""The content blocks of messages and of tools' outputs, both ways."""

from msgspec.structs import replace

from dragoman.core.errors import malformed
from dragoman.core.losses import Losses
from dragoman.core.messages import Extras, Media, Opaque, Part, Text
from dragoman.dialects.common.media import (
    audio_type,
    read_base64_or_url,
    read_url,
    stored,
    type_of_name,
    write_url,
)
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, decode, gather, present, required_prose, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.wire import NAME

_TEXT_TYPES = ("input_text", "output_text", "text")
_CIPHERTEXT = "gAAAA"  # How a Fernet token begins.
_AUDIO_FIELDS = ("audio_url", "input_audio", "format")
_CHAT_DETAIL = ("image_url", "detail")


def read_blocks(blocks: list[wire.Block], path: str, item: wire.Item) -> list[Part]:
    parts: list[Part] = []
    for at, block in enumerate(blocks):
        own_path = f"{path}[{at}]"
        part: Part
        if block.type in _TEXT_TYPES:
            part = Text(required_prose(block.text, f"{own_path}.text"), path=own_path)
        elif block.type == "refusal":
            part = Text(block.refusal or "", path=own_path)
        elif block.encrypted_content and not block.encrypted_content.startswith(_CIPHERTEXT):
            # Codex's agents pass on what the model wrote as if encrypted, which only OpenAI's do.
            part = Text(block.encrypted_content, path=own_path)
        elif block.type in ("input_image", "input_file") and not block.file_id:
            part = _read_media(block, own_path)
        elif block.type == "input_audio" and not block.file_id:
            part = _read_audio(block, own_path)
        elif file := stored(block.file_id, own_path, block.filename):
            part = file
        else:
            part = Opaque(NAME, "file_id" if block.file_id else block.type, to_json(block), path=own_path)
        if (block.unknown or block.detail) and type(part) is not Opaque:
            rest = _without_audio(block) if block.type == "input_audio" and not block.file_id else block
            part.extras = gather(NAME, ((), rest), detail=None if block.detail == "auto" else block.detail)
        part.native = item, block
        parts.append(part)
    return parts


def _read_media(block: wire.Block, path: str) -> Media:
    if block.type == "input_image":
        media = read_url(block.image_url, f"{path}.image_url", "image")
    elif present(block.file_data):
        media = read_base64_or_url(block.file_data, f"{path}.file_data", type_of_name(block.filename or ""))
    elif present(block.file_url):
        media = read_url(block.file_url, f"{path}.file_url")
        media.media_type = media.media_type or type_of_name(block.filename or "")
    else:
        raise malformed(f"{path}.file_data", "this field, file_url or file_id is required")
    media.filename, media.path = block.filename, path
    return media


def _read_audio(block: wire.Block, path: str) -> Media:
    if older := block.undeclared("input_audio"):
        clip = decode(older, wire.Clip, f"{path}.input_audio")
        media = read_base64_or_url(clip.data, f"{path}.input_audio.data", audio_type(clip.format))
    else:
        media = read_url(block.undeclared("audio_url") or ABSENT, f"{path}.audio_url", "audio")
    if present(raw := block.undeclared("format") or ABSENT):
        form = decode(raw, wire.AudioFormat, f"{path}.format")
        media.media_type = f"{form.type};rate={form.sample_rate}" if form.sample_rate else form.type
    media.path = path
    return media


def _without_audio(block: wire.Block) -> wire.Block:
    others = {name: value for name, value in (block.unknown or {}).items() if name not in _AUDIO_FIELDS}
    return replace(block, unknown=others)


def write_media(media: Media, losses: Losses) -> Document:
    extras = media.extras
    block: Document
    if media.kind == "image":
        block = {"type": "input_image", "image_url": write_url(media), "detail": "auto"}
        if extras and _CHAT_DETAIL in extras.fields:
            rest = dict(extras.fields)
            block["detail"] = rest.pop(_CHAT_DETAIL)
            extras = Extras(extras.dialect, rest, extras.essential)
    elif media.kind == "audio":
        block = {"type": "input_audio", "audio_url": write_url(media)}
    elif media.data is None:
        block = {"type": "input_file", "file_url": media.url}
    else:
        filename = media.filename or ("document.pdf" if media.kind == "pdf" else "document")
        block = {"type": "input_file", "filename": filename, "file_data": write_url(media)}
    if extras:
        losses.carry(extras, NAME, block, media.path)
    return block
