"""Parts, which look the same in requests and replies."""

from typing import Any

from dragoman.core.errors import invalid, malformed
from dragoman.core.messages import Extras, Media, Opaque, Part, Text, Thinking, ToolCall
from dragoman.dialects.common.media import inline, linked, read_base64, write_base64
from dragoman.dialects.common.wire import (
    Wire,
    camel_case,
    checked_object,
    extend,
    gather,
    readable,
    to_json,
)
from dragoman.dialects.gemini import wire
from dragoman.dialects.gemini.grounding import HOSTED_PARTS, read_step
from dragoman.dialects.gemini.wire import NAME

# Fields that describe a part. Any other unknown field, alone in a part, is a kind of content.
_METADATA = {"partMetadata", "mediaResolution", "mediaProcessing"}


def is_plain_text(item: wire.Part) -> bool:
    """The usual part, which needs no path or extras."""
    return not (
        item.thought
        or item.thoughtSignature
        or item.unknown
        or item.functionCall
        or item.functionResponse
        or item.inlineData
        or item.inline_data
        or item.fileData
        or item.videoMetadata
    )


def read_part(part: wire.Part, path: str) -> Part:
    """Any part but a function response. The caller deals with the signature and the call's id."""
    blob, file, call = part.inlineData or part.inline_data, part.fileData, part.functionCall
    if (part.text, blob, file, call, part.functionResponse).count(None) < 4 - (part.text == ""):
        raise invalid(path, "a part holds exactly one of text, inlineData, fileData, functionCall and so on")
    if part.functionResponse:
        raise invalid(path, "a functionResponse must be a part of a turn, with no other content")
    result: Part
    if call:
        if not call.name:
            raise malformed(f"{path}.functionCall.name", "this field is required")
        arguments = checked_object(call.args, f"{path}.functionCall.args")
        result = ToolCall(call.id or "", call.name, readable(arguments) if arguments else "{}", path=path)
        if part.unknown or call.unknown:
            result.extras = gather(NAME, ((), part), (("functionCall",), call))
    elif blob:
        data = read_base64(blob.data, f"{path}.inlineData.data")
        result = inline(blob.mimeType or blob.mime_type or "", data, f"{path}.inlineData")
        if not result.media_type:
            raise invalid(f"{path}.inlineData.mimeType", "this field is required")
        result.path = path
        result.extras = _media_extras(part, "inlineData", blob)
    elif file:
        stated_type = file.mimeType or file.mime_type or ""
        result = linked(file.fileUri or file.file_uri or "", f"{path}.fileData.fileUri", stated_type)
        result.path = path
        result.extras = _media_extras(part, "fileData", file)
    elif not part.text and (kinds := [key for key in part.unknown or () if camel_case(key) not in _METADATA]):
        body = to_json(part)
        body.pop("thoughtSignature", None)
        step = read_step(kinds[0], body[kinds[0]], path)
        result = Opaque(NAME, kinds[0], body, camel_case(kinds[0]) in HOSTED_PARTS, step, path=path)
    else:
        result = (Thinking if part.thought else Text)(part.text or "", path=path)
        result.extras = gather(NAME, ((), part), videoMetadata=part.videoMetadata)
    return result


def _media_extras(part: wire.Part, field: str, holder: Wire) -> Extras | None:
    extras = gather(NAME, ((), part), ((field,), holder), thought=part.thought or None)
    if video := part.videoMetadata:
        # Without its clip, the model would be asked about different footage.
        clipped = bool(video.startOffset or video.endOffset)
        extras = extend(extras, NAME, ("videoMetadata",), to_json(video), essential=clipped)
    return extras


def write_media(media: Media) -> dict[str, Any]:
    if media.data is not None:
        media_type = media.media_type or "application/octet-stream"
        return {"inlineData": {"mimeType": media_type, "data": write_base64(media.data)}}
    if not media.media_type or media.media_type.endswith("/*"):
        return {"fileData": {"fileUri": media.url}}
    return {"fileData": {"mimeType": media.media_type, "fileUri": media.url}}
