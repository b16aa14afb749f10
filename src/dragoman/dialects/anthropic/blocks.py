"""Media, thinking and call ids, which look the same in requests and replies."""

import re

import pybase64

from dragoman.core.calls import new_id
from dragoman.core.losses import unsupported
from dragoman.core.messages import Media
from dragoman.dialects.anthropic import wire
from dragoman.dialects.common.media import decode_text, from_base64, sniff, write_base64
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import checked, decode_any, encode, to_json

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_SPELLED_OUT = "dg64_"


def plain(block: wire.Block, path: str) -> Document:
    """A block as it was sent, decoded throughout."""
    body: Document = decode_any(checked(encode(to_json(block)), path))
    return body


def write_call_id(call_id: str, earlier: list[str]) -> str:
    """Unique among the conversation's calls, as Claude Code forgets one whose id it has seen before."""
    usable = call_id not in earlier and _CALL_ID.fullmatch(call_id)
    earlier.append(call_id)
    if usable:
        return call_id
    spelled = pybase64.urlsafe_b64encode(call_id.encode()).decode().rstrip("=")
    return f"{_SPELLED_OUT}{new_id('')[:6]}_{spelled}"


def read_call_id(call_id: str, path: str) -> str:
    """Some models want their own ids back."""
    if not call_id.startswith(_SPELLED_OUT):
        return call_id
    return from_base64(call_id[len(_SPELLED_OUT) :].partition("_")[2], path).decode(errors="replace")


def write_thinking(text: str, signature: str) -> Document:
    if signature.startswith(wire.REDACTED):
        return {"type": "redacted_thinking", "data": signature[len(wire.REDACTED) :]}
    return {"type": "thinking", "thinking": text, "signature": signature}


def write_media(media: Media) -> Document:
    kind, data = media.kind, media.data
    source: Document
    if data is None and kind in ("image", "pdf"):
        source = {"type": "url", "url": media.url}
    elif data is None:
        raise unsupported(media.path, f"{media.media_type or 'media'} by URL; send it inline")
    elif kind == "text_file":
        source = {"type": "text", "media_type": "text/plain", "data": decode_text(data, media)}
    else:
        # Anthropic checks the type against the bytes, where other providers do not.
        media_type = sniff(data) or media.media_type.partition(";")[0].strip().lower().replace(
            "/jpg", "/jpeg"
        )
        if media_type not in (_IMAGE_TYPES if kind == "image" else ("application/pdf",)):
            raise unsupported(media.path, f"{media.media_type or 'binary'} input")
        source = {"type": "base64", "media_type": media_type, "data": write_base64(data)}
    if kind == "image":
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, **({"title": media.filename} if media.filename else {})}
