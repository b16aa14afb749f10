"""Anthropic's model list."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

from dragoman.core.errors import invalid
from dragoman.core.models import ModelCard
from dragoman.dialects.common.paging import page_size
from dragoman.dialects.common.sides import Document


def write_model(card: ModelCard) -> Document:
    return {
        "type": "model",
        "id": card.name,
        "display_name": card.display_name,
        "created_at": "1970-01-01T00:00:00Z",  # The API's own value for an unknown date.
        "lifecycle": "deprecated" if card.deprecated else "active",
        "max_input_tokens": card.profile.context_window,
        "max_tokens": card.profile.max_output_tokens,
        "capabilities": None,
    }


def write_models(cards: Sequence[ModelCard], query: Mapping[str, str]) -> Document:
    """`cards` are sorted by name, so a cursor stays good when the list changes."""
    size = page_size(query.get("limit"), "limit", 20, 1000)
    names, after, before = [card.name for card in cards], query.get("after_id"), query.get("before_id")
    if after and before:
        raise invalid("before_id", "set either before_id or after_id")
    if before:
        end = bisect_left(names, before)
        chosen, more = cards[max(end - size, 0) : end], end > size
    else:
        start = bisect_right(names, after) if after else 0
        chosen, more = cards[start : start + size], start + size < len(cards)
    return {
        "data": list(map(write_model, chosen)),
        "has_more": more,
        "first_id": chosen[0].name if chosen else None,
        "last_id": chosen[-1].name if chosen else None,
    }
