"""Token counts for providers that cannot count. They are always reported as estimates."""

from dragoman.core.messages import Media, Opaque, Part, Prose, ToolCall, ToolResult, decoded
from dragoman.core.requests import Request
from dragoman.dialects.common.wire import encode

BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_IMAGE = 1100
# Of typical compressed files: 32 tokens a second of audio, 263 of video, and about 1,000 a PDF page.
_MEDIA_BYTES_PER_TOKEN = {"audio": 500, "video": 1000, "pdf": 50, "file": 50, "text_file": BYTES_PER_TOKEN}


def estimate_prompt(request: Request) -> int:
    size = sum(_size(message.parts) + _TOKENS_PER_MESSAGE * BYTES_PER_TOKEN for message in request.messages)
    for tool in request.tools:
        size += len(tool.name) + _utf8_size(tool.description or "") + len(tool.parameters or b"")
    if request.output and request.output.schema:
        size += len(request.output.schema)
    return -(-size // BYTES_PER_TOKEN)


def _utf8_size(text: Prose) -> int:
    return len(decoded(text).encode())


def _size(parts: list[Part]) -> int:
    """In bytes of text that would cost as much."""
    size = 0
    for part in parts:
        if isinstance(part, ToolResult):
            size += _size(part.content) if isinstance(part.content, list) else _utf8_size(part.content)
        elif isinstance(part, ToolCall):
            size += len(part.name) + _utf8_size(part.arguments)
        elif isinstance(part, Media):
            size += media_tokens(part) * BYTES_PER_TOKEN
        elif isinstance(part, Opaque):
            size += len(encode(part.body))
        else:
            size += _utf8_size(part.text)
    return size


def media_tokens(media: Media) -> int:
    if media.kind == "image" or media.data is None:
        return _TOKENS_PER_IMAGE
    return len(media.data) // _MEDIA_BYTES_PER_TOKEN[media.kind] + 1
