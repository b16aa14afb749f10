"""An Anthropic client's content blocks.

A block that only Claude knows, but that holds text, is read as that text with the block as its original.
"""

from msgspec import Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.messages import (
    Extras,
    Media,
    Opaque,
    Part,
    Signature,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    decoded,
)
from dragoman.dialects.anthropic import wire
from dragoman.dialects.anthropic.blocks import plain, read_call_id
from dragoman.dialects.anthropic.hosted import DIRECT, OUR_INDEX, HostedReader
from dragoman.dialects.anthropic.wire import NAME, REDACTED
from dragoman.dialects.common.envelopes import unseal
from dragoman.dialects.common.media import inline, linked, read_base64, read_string, stored
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import (
    ABSENT,
    as_prose,
    checked,
    checked_object,
    decode_any,
    decode_content,
    gather,
    readable,
    required_prose,
)

_FAILED = Raw(b'"failed"')
_MAX_DEPTH = 2  # A result may hold a document, which holds text and images.


class ContentReader:
    def __init__(self) -> None:
        self._hosted = HostedReader()

    def read(self, blocks: list[wire.Block], where: str, depth: int = 0) -> list[Part]:
        parts: list[Part] = []
        waiting: Signature | None = None  # For the next part, whose own block has no place for it.
        for at, block in enumerate(blocks):
            kind, path = block.type, f"{where}[{at}]"
            part: Part
            if kind == "text":
                part = Text(as_prose(block.text) or required_prose(block.text, f"{path}.text"), path=path)
            elif kind == "tool_use":
                part = _read_call(block, path)
            elif kind == "tool_result":
                part = self._result(block, path, depth)
            elif kind in ("thinking", "redacted_thinking"):
                waiting = _read_thinking(block, path, parts) or waiting
                continue
            else:
                parts += self._other(block, path, depth)
                continue
            if block.unknown or block.cache_control or block.citations or (block.caller or DIRECT) != DIRECT:
                part.extras = _extras(block, path)
            if waiting:
                part.signature, waiting = waiting, None
            parts.append(part)
        return parts

    def _result(self, block: wire.Block, path: str, depth: int) -> ToolResult:
        if block.tool_use_id is None:
            raise malformed(f"{path}.tool_use_id", "this field is required")
        content = as_prose(block.content) or self._nested(block.content, f"{path}.content", depth)
        failed = True if block.unknown and block.undeclared("status") == _FAILED else block.is_error
        return ToolResult(read_call_id(block.tool_use_id, path), content, is_error=failed, path=path)

    def _nested(self, raw: Raw, path: str, depth: int) -> str | list[Part]:
        if depth >= _MAX_DEPTH:
            raise invalid(path, "blocks are nested too deeply")
        content = decode_content(raw, wire.Block, path)
        return self.read(content, path, depth + 1) if isinstance(content, list) else content or ""

    def _other(self, block: wire.Block, path: str, depth: int) -> list[Part]:
        source = block.source
        if block.type in ("image", "document"):
            if not isinstance(source, wire.Source):
                raise malformed(f"{path}.source", "expected an object")
            if source.type in ("base64", "url"):
                return [_read_media(block, source, path)]
            if source.type == "file" and (file := _read_file(block, source, path)):
                return [file]
            if source.type == "text":
                return _as_text(block, read_string(source.data, f"{path}.source.data"), path)
            if source.type == "content":
                return _as_text(block, self._nested(source.content, f"{path}.source.content", depth), path)
            return [Opaque(NAME, f"{source.type} {block.type}", plain(block, path), path=path)]
        if block.type in ("search_result", "mid_conv_system"):
            return _as_text(block, self._nested(block.content, f"{path}.content", depth), path)
        body = plain(block, path)
        if block.type == "compaction" and isinstance(summary := body.get("content"), str) and summary.strip():
            return [Text(summary, original=Opaque(NAME, block.type, body), path=path)]
        if name := _referred_tool(body):
            return [
                Text(f"The tool {name} is now available.", original=Opaque(NAME, block.type, body), path=path)
            ]
        return [self._hosted.read(body, path)]


def _referred_tool(body: Document) -> object:
    """Other providers are offered deferred tools from the start, so they need only be told."""
    if body["type"] == "tool_addition" and isinstance(tool := body.get("tool"), dict):
        return tool.get("type") == "tool_reference" and tool.get("name")
    return body["type"] == "tool_reference" and body.get("tool_name")


def _extras(block: wire.Block, path: str, **more: object) -> Extras | None:
    citations = decode_any(checked(block.citations, f"{path}.citations")) if block.citations else None
    if isinstance(citations, list):
        citations = [
            {key: value for key, value in each.items() if value is not None or key != "file_id"}
            for each in citations
            if isinstance(each, dict) and each.get("encrypted_index") != OUR_INDEX
        ]
    caller = None if block.caller == DIRECT else block.caller
    holders = ((), block), (("source",), block.source if isinstance(block.source, wire.Source) else None)
    return gather(
        NAME, *holders, cache_control=block.cache_control, citations=citations or None, caller=caller, **more
    )


def _read_call(block: wire.Block, path: str) -> ToolCall:
    if block.id is None or not block.name:
        raise malformed(f"{path}.{'id' if block.id is None else 'name'}", "this field is required")
    arguments = checked_object(block.input, f"{path}.input")
    return ToolCall(read_call_id(block.id, path), block.name, readable(arguments or b"{}"), path=path)


def _read_thinking(block: wire.Block, path: str, parts: list[Part]) -> Signature | None:
    """Adds what the block stands for. Returns a signature that belongs to the next part."""
    signature = None
    if block.type == "redacted_thinking":
        signature = Signature(NAME, REDACTED + block.data) if block.data else None
    elif block.signature:
        envelope = unseal(block.signature, NAME, f"{path}.signature")
        signature = envelope.signature
        if envelope.leading:
            return signature
        if envelope.detached:
            if parts:
                parts[-1].signature = signature
            return None
        if envelope.thoughts:  # Its text was not shown.
            parts += [Thinking(text, signature=signed, path=path) for text, signed in envelope.thoughts]
            return None
    extras = _extras(block, path) if block.unknown else None
    parts.append(Thinking(block.thinking or "", signature=signature, extras=extras, path=path))
    return None


def _read_media(block: wire.Block, source: wire.Source, path: str) -> Media:
    image = block.type == "image"
    if source.type == "url":
        stated = "" if image else "application/pdf"
        media = linked(source.url or "", f"{path}.source.url", stated, "image")
    else:
        data_path = f"{path}.source.data"
        media = inline(source.media_type or "", read_base64(source.data, data_path), data_path)
        if not media.media_type:
            raise malformed(f"{path}.source.media_type", "this field is required")
        kept = {"type": "base64", "media_type": media.media_type, "data": source.data}
        title = {"title": block.title} if block.title else {}
        media.original = Opaque(NAME, block.type, {"type": block.type, "source": kept, **title})
    media.path, media.filename = path, block.title
    media.extras = _extras(block, path, context=block.context)
    return media


def _read_file(block: wire.Block, source: wire.Source, path: str) -> Media | None:
    file_id = read_string(source.undeclared("file_id") or ABSENT, f"{path}.source.file_id")
    if (media := stored(file_id, path, block.title)) and source.unknown:
        del source.unknown["file_id"]
        media.extras = _extras(block, path, context=block.context)
    return media


def _as_text(block: wire.Block, content: str | list[Part], path: str) -> list[Part]:
    inner: list[Part] = [Text(content)] if isinstance(content, str) else content
    if any(type(part) not in (Text, Media) for part in inner):
        return [Opaque(NAME, block.type, plain(block, path), path=path)]
    extras = _extras(block, path)
    block.unknown, block.cache_control, block.citations = None, ABSENT, ABSENT
    heading = [block.title, block.source if isinstance(block.source, str) else None, block.context]
    lines = [*filter(None, heading), *(decoded(part.text) for part in inner if type(part) is Text)]
    original = Opaque(NAME, block.type, plain(block, path))
    images = [part for part in inner if type(part) is Media]
    for image in images:
        image.original = Opaque(NAME, block.type, {})  # Claude gets it inside the document.
    return [Text("\n".join(lines), original=original, extras=extras, path=path), *images]
