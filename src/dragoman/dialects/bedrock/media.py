"""Image, document, video and audio blocks."""

import re

from msgspec import Raw

from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Extras, Media
from dragoman.core.profiles import Profile
from dragoman.dialects.common.media import decode_text, sniff, write_base64
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode_any

# By kind of block: a media subtype -> Amazon's word for the format.
_FORMATS = {
    "image": {"png": "png", "jpeg": "jpeg", "jpg": "jpeg", "gif": "gif", "webp": "webp"},
    "video": {
        **{name: name for name in ("mp4", "webm", "mpeg", "mpg", "mov", "wmv", "flv")},
        "x-matroska": "mkv",
        "quicktime": "mov",
        "x-flv": "flv",
        "x-ms-wmv": "wmv",
        "3gpp": "three_gp",
    },
    "audio": {
        **{name: name for name in ("mp3", "opus", "wav", "aac", "flac", "mp4", "ogg", "m4a", "pcm", "webm")},
        "mpeg": "mp3",
        "x-wav": "wav",
        "x-m4a": "m4a",
        "x-aac": "x-aac",
        "x-flac": "flac",
    },
    "document": {
        "pdf": "pdf",
        "csv": "csv",
        "html": "html",
        "markdown": "md",
        "msword": "doc",
        "vnd.ms-excel": "xls",
        "vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
        "vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    },
}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9()\[\]-]+")


class MediaWriter:
    def __init__(self, profile: Profile, losses: Losses) -> None:
        self._profile = profile
        self._losses = losses
        self._names: set[str] = set()

    def block(self, media: Media, extras: Extras | None) -> Document:
        """Takes from `extras` the fields that it has a place for."""
        kind = media.kind if media.kind in _FORMATS else "document"
        media_type = media.media_type
        if kind == "image" and media.data:  # Bedrock refuses an image whose stated format is wrong.
            media_type = sniff(media.data) or media_type
        subtype = media_type.partition(";")[0].strip().lower().partition("/")[2]
        form = _FORMATS[kind].get(subtype, "txt" if media.kind == "text_file" else None)
        if form is None:
            raise unsupported(media.path, f"{media.media_type or 'binary'} input")
        source: Document
        if media.data is not None:
            recoded = media.kind == "text_file" and "charset" in media_type  # Bedrock reads only UTF-8.
            source = {
                "bytes": write_base64(decode_text(media.data, media).encode() if recoded else media.data)
            }
        elif media.url and media.url.startswith("s3://"):
            source = {"s3Location": {"uri": media.url}}
        else:
            raise unsupported(media.path, f"{media.media_type} by URL; send it inline")
        written = {"format": form, "source": source}
        if kind == "document":
            self._describe(media, written, extras)
        return {kind: written}

    def _describe(self, media: Media, document: Document, extras: Extras | None) -> None:
        fields = {} if extras is None else extras.fields
        context = _value(fields.pop(("context",), None))
        document["name"] = self._name(media.filename or "")
        if context:
            document["context"] = context
        if not self._profile.cites_documents:
            return
        citations = _value(fields.pop(("citations",), None))
        if isinstance(citations, dict) and citations.get("enabled"):
            document["citations"] = {"enabled": True}
            if media.kind == "text_file" and media.data:  # Only text that is sent as text can be cited.
                document |= {"format": "txt", "source": {"text": decode_text(media.data, media)}}

    def _name(self, given: str) -> str:
        """Names must differ throughout a conversation, and may not even hold a dot."""
        stem = _NOT_IN_A_NAME.sub(" ", given)[:180].strip() or "Document"
        name, number = stem, len(self._names)
        while name in self._names:
            number += 1
            name = f"{stem} ({number})"
        self._names.add(name)
        return name


def _value(field: object) -> object:
    return decode_any(field) if isinstance(field, Raw) else field
