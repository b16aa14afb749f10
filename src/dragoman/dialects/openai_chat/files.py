"""OpenAI's files."""

from collections.abc import Mapping

from dragoman.core.errors import invalid
from dragoman.core.files import File
from dragoman.dialects.common.resources import read_seconds
from dragoman.dialects.common.sides import Document

DEFAULT_PURPOSE = "user_data"  # Of a file that came through another API.
_PURPOSES = ("assistants", "batch", "fine-tune", "vision", "user_data", "evals")
_MOST_DAYS = 30
_STATUSES = {"active": "processed", "failed": "error"}


def file_id(file: File) -> str:
    return f"file-{file.id}"


def read_expiry(anchor: str | None, seconds: str, field: str) -> int:
    if anchor != "created_at":
        raise invalid(f"{field}.anchor", "expected created_at")
    return read_seconds(seconds, f"{field}.seconds", _MOST_DAYS)


def read_upload(fields: Mapping[str, str]) -> tuple[str | None, int | None]:
    """A file's purpose, and the seconds for which it is kept."""
    if (purpose := fields.get("purpose")) not in _PURPOSES:
        raise invalid("purpose", f"expected one of {', '.join(_PURPOSES)}")
    if any(name.startswith("expires_after") for name in fields):
        anchor, seconds = (fields.get(f"expires_after[{name}]", "") for name in ("anchor", "seconds"))
        return purpose, read_expiry(anchor, seconds, "expires_after")
    return purpose, _MOST_DAYS * 86400 if purpose == "batch" else None


def write_file(file: File) -> Document:
    return {
        "id": file_id(file),
        "object": "file",
        "purpose": file.label or ("batch_output" if file.purpose == "batch_output" else DEFAULT_PURPOSE),
        "filename": file.display_name or file.name,
        "bytes": file.size,
        "created_at": int(file.created_at),
        "expires_at": file.expires_at and int(file.expires_at),
        "status": _STATUSES.get(file.state, "uploaded"),
        "status_details": file.error,
    }
