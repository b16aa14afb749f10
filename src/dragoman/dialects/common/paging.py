"""Pages of a list that is sorted by name."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TypeVar

import pybase64

from dragoman.core.errors import invalid
from dragoman.dialects.common.media import from_base64

T = TypeVar("T")

_MARK = b"after:"


def page_size(text: str | None, field: str, default: int, most: int) -> int:
    if not text:
        return default
    if not (text.isascii() and text.isdigit()):
        raise invalid(field, "expected a whole number, zero or more")
    return min(int(text[:18]) or default, most)


def page(
    items: Sequence[T], name: Callable[[T], str], size: int, token: str | None, field: str
) -> tuple[Sequence[T], str | None]:
    """A token names the last item seen, so it stays good when the list changes."""
    start = 0
    if token:
        position = from_base64(token, field)
        if not position.startswith(_MARK):
            raise invalid(field, "not a token from an earlier page")
        start = bisect_right(items, position[len(_MARK) :].decode(errors="replace"), key=name)
    chosen = items[start : start + size]
    if start + size >= len(items):
        return chosen, None
    return chosen, pybase64.urlsafe_b64encode(_MARK + name(chosen[-1]).encode()).decode().rstrip("=")
