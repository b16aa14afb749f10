"""Token counts for providers that cannot count. They are always reported as estimates."""

import contextlib
import io
import math
from collections import Counter

from dragoman.core.files import File
from dragoman.core.messages import Media, Opaque, Part, Prose, ToolCall, ToolResult, decoded, media_in
from dragoman.core.requests import Request
from dragoman.core.usage import Modalities
from dragoman.dialects.common.wire import encode
from dragoman.resources import probing

BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_IMAGE = 1100
_TOKENS_PER_PAGE = 1000
_PIXELS_PER_TOKEN = 750
_TOKENS_PER_SECOND = {"audio": 32, "video": 263}
# Of typical compressed files, at the rates above.
_MEDIA_BYTES_PER_TOKEN = {"audio": 500, "video": 1000, "pdf": 50, "file": 50, "text_file": BYTES_PER_TOKEN}
_MODALITIES = {"pdf": "document", "file": "document", "text_file": "text"}


def estimate_prompt(request: Request) -> Modalities:
    """It looks inside media, so run it in a thread if there is any."""
    size = sum(_size(message.parts) + _TOKENS_PER_MESSAGE * BYTES_PER_TOKEN for message in request.messages)
    for tool in request.tools:
        size += len(tool.name) + _utf8_size(tool.description or "") + len(tool.parameters or b"")
    if request.output and request.output.schema:
        size += len(request.output.schema)
    counts = Counter(text=-(-size // BYTES_PER_TOKEN))
    for media in media_in(part for message in request.messages for part in message.parts):
        counts[_MODALITIES.get(media.kind, media.kind)] += _measured_tokens(media) or media_tokens(media)
    return dict(counts)


def scaled(estimate: Modalities, total: int) -> Modalities:
    """Shares an exact total out. Text is estimated best, so media takes up the difference."""
    media = {name: count for name, count in estimate.items() if name != "text"}
    rest = max(total - estimate["text"], total // 2)
    shares = {name: count * rest // sum(media.values()) for name, count in media.items()}
    return {"text": total - sum(shares.values()), **shares}


def _utf8_size(text: Prose) -> int:
    plain = decoded(text)
    return len(plain if plain.isascii() else plain.encode())


def _size(parts: list[Part]) -> int:
    size = 0
    for part in parts:
        if isinstance(part, ToolResult):
            size += _size(part.content) if isinstance(part.content, list) else _utf8_size(part.content)
        elif isinstance(part, ToolCall):
            size += len(part.name) + _utf8_size(part.arguments)
        elif isinstance(part, Opaque):
            size += len(encode(part.body))
        elif not isinstance(part, Media):
            size += _utf8_size(part.text)
    return size


def media_tokens(media: Media) -> int:
    """Quick, and rough."""
    if media.tokens:
        return media.tokens
    if media.kind == "image" or media.data is None:
        return _TOKENS_PER_IMAGE
    return len(media.data) // _MEDIA_BYTES_PER_TOKEN[media.kind] + 1


def stored_tokens(media: Media, file: File) -> int | None:
    if file.seconds and media.kind in _TOKENS_PER_SECOND:
        return math.ceil(file.seconds * _TOKENS_PER_SECOND[media.kind])
    return None if media.kind == "image" else file.size // _MEDIA_BYTES_PER_TOKEN[media.kind] + 1


def _measured_tokens(media: Media) -> int | None:
    if media.data is None:
        return None
    if media.kind in _TOKENS_PER_SECOND:
        return math.ceil((probing.duration(io.BytesIO(media.data)) or 0) * _TOKENS_PER_SECOND[media.kind])
    if media.kind == "image" and (size := probing.image_size(media.data)):
        return min(max(size[0] * size[1] // _PIXELS_PER_TOKEN, 258), 1600)
    if media.kind == "pdf":
        with contextlib.suppress(probing.UnreadablePdf):
            return probing.pdf_page_count(media.data) * _TOKENS_PER_PAGE
    return None
