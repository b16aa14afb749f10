"""Forms that the files and batches of several APIs share."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from dragoman.core.errors import invalid
from dragoman.core.requests import Request
from dragoman.dialects.common.sides import Document

_ID = re.compile(r"[a-z]+[-_](dg[0-9a-f]{30})")
_CUSTOM_ID = re.compile(rb'"custom_id"\s*:\s*("(?:[^"\\]|\\.){0,1000}")')


class _Labelled(Struct):
    custom_id: str | None = None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def read_cursor(query: Mapping[str, str], field: str) -> str | None:
    """The row that an id names, which need not exist any more."""
    if not query.get(field):
        return None
    if found := _ID.fullmatch(query[field]):
        return found[1]
    raise invalid(field, "expected an id or a cursor from an earlier page")


def read_seconds(text: str, field: str, most_days: int) -> int:
    if not (text.isascii() and text.isdigit() and 3600 <= int(text[:18]) <= most_days * 86400):
        raise invalid(
            field, f"expected seconds from 3600 (an hour) to {most_days * 86400} ({most_days} days)"
        )
    return int(text)


def write_list(data: list[Document], has_more: bool) -> Document:
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {"data": data, "has_more": has_more, "first_id": first, "last_id": last}


def custom_id_in(line: bytes) -> str | None:
    try:
        return msgspec.json.decode(line, type=_Labelled).custom_id
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        found = _CUSTOM_ID.search(line[:10_000])  # A broken line often still shows which request it was.
    try:
        return msgspec.json.decode(found[1], type=str) if found else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def unstreamed(request: Request) -> Request:
    if request.stream:
        raise invalid("stream", "a request in a batch cannot be streamed")
    return request


class _Named(Struct):
    model: str = ""


def model_in(body: msgspec.Raw) -> str:
    """Empty if the request is too broken to name one."""
    try:
        return msgspec.json.decode(body, type=_Named).model
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return ""
