"""models.list and models.get."""

from collections.abc import Mapping, Sequence

from dragoman.core.models import ModelCard
from dragoman.dialects.common.paging import page
from dragoman.dialects.common.sides import Document
from dragoman.dialects.gemini.resources import read_paging


def write_model(card: ModelCard) -> Document:
    """Limits and defaults that the catalogue does not know are left out."""
    profile = card.profile
    model: Document = {
        "name": f"models/{card.name}",
        "baseModelId": card.name,
        "version": card.version,
        "displayName": card.display_name,
        "description": card.description,
        "inputTokenLimit": profile.context_window,
    }
    if card.medium:
        model["supportedGenerationMethods"] = ["predict" if card.medium == "image" else "predictLongRunning"]
    elif card.embedding:
        model["supportedGenerationMethods"] = [
            "embedContent",
            "batchEmbedContents",
            "countTokens",
            "asyncBatchEmbedContent",
        ]
    else:
        model |= {
            "outputTokenLimit": profile.max_output_tokens,
            "supportedGenerationMethods": [
                "generateContent",
                "countTokens",
                "createCachedContent",
                "generateAnswer",
                "batchGenerateContent",
            ],
            "temperature": profile.defaults.get("temperature"),
            "maxTemperature": profile.max_temperature if "temperature" in profile.has else None,
            "topP": profile.defaults.get("top_p"),
            "topK": profile.defaults.get("top_k"),
            "thinking": "reasoning" in profile.has or None,
        }
    return {key: value for key, value in model.items() if value is not None}


def write_models(cards: Sequence[ModelCard], query: Mapping[str, str]) -> Document:
    size, token = read_paging(query, 50, 1000)
    chosen, next_token = page(cards, lambda card: card.name, size, token, "pageToken")
    document: Document = {"models": list(map(write_model, chosen))}
    if next_token:
        document["nextPageToken"] = next_token
    return document
