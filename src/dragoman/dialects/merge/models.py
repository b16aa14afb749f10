"""Merge's lists of models and vendors."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from dragoman.core.errors import Fault, GatewayError
from dragoman.core.models import ModelCard
from dragoman.dialects.common.paging import page, page_size
from dragoman.dialects.common.sides import Document

T = TypeVar("T")


def write_model(card: ModelCard) -> Document:
    status = "deprecated" if card.deprecated else "available"
    has = frozenset() if card.embedding else card.profile.has
    inputs = {"text": True, "image": "image" in has, "document": not card.embedding}
    outputs = {"text": not card.embedding, "tool_use": "tools" in has, "embedding": card.embedding}
    offer = {
        # Merge's schema requires a number, so 0 stands for a limit that is not known.
        "context_window": card.profile.context_window or 0,
        "max_output_tokens": card.profile.max_output_tokens or 0,
        "availability_status": status,
        "capabilities": {
            "input": [name for name, able in inputs.items() if able],
            "output": [name for name, able in outputs.items() if able],
            "supports_tool_calling": "tools" in has,
            "supports_tool_choice": "tools" in has and "tool_choice" in has,
            "supports_structured_outputs": "schema" in has,
            "streaming": not card.embedding,
        },
        "pricing": {
            "currency": "USD",
            "input_per_million": card.input_per_million,
            "output_per_million": card.output_per_million or 0.0,
        },
    }
    return {
        "model": card.name,
        "provider": card.provider,
        "display_name": card.display_name,
        # An entry must state a price, and an unknown price is not zero.
        "vendors": {} if card.input_per_million is None else {card.provider: offer},
        "availability_status": status,
        "supports_tool_calling": "tools" in has,
    }


def write_models(cards: Sequence[ModelCard], query: Mapping[str, str]) -> Document:
    wanted = {query[name] for name in ("provider", "vendor") if query.get(name)}
    cards = [card for card in cards if wanted <= {card.provider}]
    if tools := query.get("supports_tool_calling"):
        cards = [
            card for card in cards if write_model(card)["supports_tool_calling"] == (tools.lower() == "true")
        ]
    if query.get("zero_data_retention", "").lower() == "true":
        cards = [card for card in cards if card.zero_retention]
    return _page(cards, lambda card: card.name, write_model, query)


def write_vendor(
    vendor: str, vendors: Mapping[str, tuple[str, bool]], cards: Sequence[ModelCard]
) -> Document:
    """`vendors` maps each provider's name to its display name, and whether it retains nothing."""
    if vendor not in vendors:
        raise GatewayError(Fault.NOT_FOUND, f"No vendor is named {vendor!r}")
    return {
        "vendor": vendor,
        "name": vendors[vendor][0],
        "models": [card.name for card in cards if card.name.startswith(vendor + "/")],
        "supports_zdr": vendors[vendor][1],
        "supports_byok": vendor != "local",
        "availability_status": "active",
    }


def write_vendors(
    vendors: Mapping[str, tuple[str, bool]], cards: Sequence[ModelCard], query: Mapping[str, str]
) -> Document:
    return _page(sorted(vendors), str, lambda vendor: write_vendor(vendor, vendors, cards), query)


def _page(
    items: Sequence[T], name: Callable[[T], str], write: Callable[[T], Document], query: Mapping[str, str]
) -> Document:
    size = page_size(query.get("limit"), "limit", 50, 500)
    chosen, cursor = page(items, name, size, query.get("cursor"), "cursor")
    return {
        "object": "list",
        "data": list(map(write, chosen)),
        "has_more": bool(cursor),
        "next_cursor": cursor,
    }
