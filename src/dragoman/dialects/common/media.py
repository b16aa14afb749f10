"""Base64, data URLs and media types."""

import binascii
import contextlib
import mimetypes
import re
from email.message import Message as Header
from urllib.parse import unquote_to_bytes

import msgspec
import pybase64
from msgspec import Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.files import FILE_ID
from dragoman.core.messages import Media
from dragoman.dialects.common.wire import encode

_DATA_URL = re.compile(rb'"data:([^,"\\]{0,200});base64,')
_URL_SAFE = re.compile(rb"[-_]")
_AUDIO_TYPES = {"mp3": "audio/mpeg", "pcm16": "audio/pcm"}
_MAGIC = (
    (re.compile(rb"\x89PNG"), "image/png"),
    (re.compile(rb"\xff\xd8\xff"), "image/jpeg"),
    (re.compile(rb"GIF8"), "image/gif"),
    (re.compile(rb"RIFF....WEBP", re.DOTALL), "image/webp"),
    (re.compile(rb"RIFF....WAVE", re.DOTALL), "audio/wav"),
    (re.compile(rb"ID3"), "audio/mpeg"),
    (re.compile(rb"fLaC"), "audio/flac"),
    (re.compile(rb"OggS"), "audio/ogg"),
    (re.compile(rb"%PDF"), "application/pdf"),
)


def read_string(raw: Raw, path: str) -> str:
    if not raw:
        raise malformed(path, "this field is required")
    try:
        return msgspec.json.decode(raw, type=str)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise malformed(path, "expected a string") from None


def read_base64(raw: Raw, path: str) -> bytes:
    """The bytes in a JSON string: either alphabet, with or without padding or line breaks."""
    view = memoryview(raw)
    data = _strict_base64(view[1:-1]) if bytes(view[:1]) == b'"' else None
    return data if data is not None else from_base64(read_string(raw, path), path)


def _strict_base64(encoded: memoryview) -> bytes | None:
    """Decodes in place, as megabytes of text are too costly to copy or tidy first."""
    altchars = b"-_" if _URL_SAFE.search(encoded[:4096]) else None
    try:
        return pybase64.b64decode(encoded, altchars, validate=True)
    except binascii.Error:
        return None


def from_base64(text: str, path: str) -> bytes:
    with contextlib.suppress(ValueError):  # Most needs no tidying, which costs more than decoding.
        return pybase64.b64decode(text, validate=True)
    tidy = text.encode().translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n").rstrip(b"=")
    try:
        return pybase64.b64decode(tidy + b"=" * (-len(tidy) % 4), validate=True)
    except binascii.Error:
        raise invalid(path, "not valid base64") from None


def read_url(raw: Raw, path: str, family: str = "") -> Media:
    """A data URL becomes inline bytes. `family` is what the block says it holds, such as `image`."""
    view = memoryview(raw)
    if (header := _DATA_URL.match(view)) and (data := _strict_base64(view[header.end() : -1])):
        return inline(header[1].decode(errors="replace"), data, path)
    url = read_string(raw, path)
    if url[:5].lower() != "data:":
        return linked(url, path, family=family)
    media_type, comma, payload = url[5:].partition(",")
    if not comma:
        raise invalid(path, "a data URL needs a comma before its content")
    if media_type.lower().endswith(";base64"):
        return inline(media_type[:-7], from_base64(payload, path), path)
    return inline(media_type or "text/plain", unquote_to_bytes(payload), path)


def read_base64_or_url(raw: Raw, path: str, media_type: str = "") -> Media:
    """Clients mix these up, and a colon tells them apart."""
    if b":" not in bytes(memoryview(raw)[:12]):
        return inline(media_type, read_base64(raw, path), path)
    media = read_url(raw, path)
    if media.url or not media.media_type:
        media.media_type = media_type or media.media_type
    return media


def inline(media_type: str, data: bytes, path: str) -> Media:
    if not data:
        raise invalid(path, "the media is empty")
    return Media(media_type or sniff(data), data, path=path)


def linked(url: str, path: str, media_type: str = "", family: str = "") -> Media:
    if not url:
        raise invalid(path, "the URL is empty")
    if not media_type:
        media_type = type_of_name(re.split("[?#]", url, maxsplit=1)[0])
        if family and not media_type.startswith(family + "/"):
            media_type = family + "/*"
    return Media(media_type, url=url, path=path)


def stored(file_id: str | None, path: str, filename: str | None = None) -> Media | None:
    """The gateway's file of this id or Gemini name. Any other id is a provider's own."""
    if file_id and (FILE_ID.fullmatch(file_id) or file_id.startswith("files/")):
        return Media("", url=file_id, filename=filename, path=path)
    return None


def type_of_name(name: str) -> str:
    suffix = name.rpartition(".")[2].lower()
    return "image/webp" if suffix == "webp" else mimetypes.types_map.get("." + suffix, "")


def audio_type(format_name: str | None) -> str:
    name = (format_name or "").lower()
    return _AUDIO_TYPES.get(name, f"audio/{name}" if name else "")


def sniff(data: bytes) -> str:
    return next((media_type for magic, media_type in _MAGIC if magic.match(data)), "")


def decode_text(data: bytes, media: Media) -> str:
    header = Header()
    header["Content-Type"] = media.media_type
    charset = header.get_content_charset("utf-8")
    try:
        return data.decode(charset).removeprefix("\ufeff")
    except (ValueError, LookupError):
        raise invalid(
            media.path, f"the file is not {charset} text; name its charset in the media type"
        ) from None


def write_base64(data: bytes) -> Raw:
    return Raw(b"".join((b'"', pybase64.b64encode(data), b'"')))


def write_url(media: Media) -> Raw | str:
    if media.data is None:
        return media.url or ""
    opening = encode(f"data:{media.media_type or 'application/octet-stream'};base64,")[:-1]
    return Raw(b"".join((opening, pybase64.b64encode(media.data), b'"')))
