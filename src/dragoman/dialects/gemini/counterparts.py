"""Interactions options that have no neutral form, but that generateContent has under other names."""

from dragoman.core.losses import Losses
from dragoman.core.messages import Extras, FieldPath
from dragoman.dialects.common.sides import Document
from dragoman.dialects.gemini.interactions.wire import NAME as INTERACTIONS
from dragoman.dialects.gemini.wire import NAME

_IMAGE = ("generationConfig", "imageConfig")
# The reader of Interactions has checked their values, and put them in generateContent's form.
_COUNTERPARTS: dict[FieldPath, FieldPath] = {
    ("safety_settings",): ("safetySettings",),
    ("generation_config", "speech_config"): ("generationConfig", "speechConfig"),
    ("generation_config", "image_config", "aspect_ratio"): (*_IMAGE, "aspectRatio"),
    ("generation_config", "image_config", "image_size"): (*_IMAGE, "imageSize"),
    ("response_format", "aspect_ratio"): (*_IMAGE, "aspectRatio"),
    ("response_format", "image_size"): (*_IMAGE, "imageSize"),
}
_PART_COUNTERPARTS: dict[FieldPath, FieldPath] = {
    ("resolution",): ("mediaResolution",),
    ("processing", "start_offset"): ("videoMetadata", "startOffset"),
    ("processing", "end_offset"): ("videoMetadata", "endOffset"),
    ("processing", "fps"): ("videoMetadata", "fps"),
}


def carry(extras: Extras, into: Document, losses: Losses, part: str | None = None) -> None:
    """Gives a Gemini provider the extras of a request, or of the part with that path."""
    if extras.dialect == INTERACTIONS:
        known, fields = _COUNTERPARTS if part is None else _PART_COUNTERPARTS, extras.fields.items()
        rest = {path: value for path, value in fields if path not in known}
        losses.discard(Extras(INTERACTIONS, rest, extras.essential), part or "")
        extras = Extras(NAME, {known[path]: value for path, value in fields if path in known})
    losses.carry(extras, NAME, into, part or "")
