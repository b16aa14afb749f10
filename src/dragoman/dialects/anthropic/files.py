"""Anthropic's files."""

from collections.abc import Mapping

from dragoman.core.files import File
from dragoman.dialects.common.resources import read_seconds, timestamp
from dragoman.dialects.common.sides import Document

_MOST_DAYS = 90


def read_upload(fields: Mapping[str, str]) -> tuple[None, int | None]:
    """No purpose, and the seconds for which the file is kept."""
    seconds = fields.get("expires_in_seconds")
    return None, None if seconds is None else read_seconds(seconds, "expires_in_seconds", _MOST_DAYS)


def write_file(file: File) -> Document:
    return {
        "type": "file",
        "id": f"file_{file.id}",
        "filename": file.display_name or file.name,
        "mime_type": file.media_type,
        "size_bytes": file.size,
        "created_at": timestamp(file.created_at),
        "expires_at": file.expires_at and timestamp(file.expires_at),
        "downloadable": file.location is None and file.state != "failed",
    }
