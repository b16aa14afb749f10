"""OpenAI's model list."""

from collections.abc import Sequence

from dragoman.core.models import ModelCard
from dragoman.dialects.common.sides import Document


def write_model(card: ModelCard) -> Document:
    # `created` is required, and the catalogue has no dates.
    return {"id": card.name, "object": "model", "created": 0, "owned_by": card.provider}


def write_models(cards: Sequence[ModelCard]) -> Document:
    return {"object": "list", "data": list(map(write_model, cards))}
