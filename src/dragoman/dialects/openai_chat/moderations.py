"""OpenAI's moderation API, as a provider's."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from dragoman.core.errors import bad_upstream
from dragoman.core.messages import Media
from dragoman.core.safety import Scores
from dragoman.dialects.common.media import write_url
from dragoman.dialects.common.sides import Outgoing
from dragoman.dialects.common.wire import decode

# A kind of harm -> the categories that make it up, each with its subcategories.
HARMS = {
    "harassment": ("harassment",),
    "hate_speech": ("hate",),
    "sexually_explicit": ("sexual",),
    "dangerous_content": ("illicit", "self-harm", "violence"),
}
IMAGE_HARMS = ("sexually_explicit", "dangerous_content")  # The others score zero whatever an image shows.
FLAGGED = 0.5


class Result(Struct):
    category_scores: dict[str, Annotated[float, Meta(ge=0, le=1)] | None]
    categories: dict[str, bool | None] = {}
    category_applied_input_types: dict[str, list[str]] = {}
    flagged: bool = False


class _Reply(Struct):
    results: list[Result]


def write_moderation(content: str | Media, model: str) -> Outgoing:
    given = (
        content
        if isinstance(content, str)
        else [{"type": "image_url", "image_url": {"url": write_url(content)}}]
    )
    return Outgoing("/moderations", {"model": model, "input": given})


def read_result(body: bytes) -> Result:
    results = decode(body, _Reply).results
    if len(results) != 1:
        raise bad_upstream(f"sent {len(results)} results for one input")
    return results[0]


def read_moderation(body: bytes, harms: Iterable[str]) -> Scores:
    result, scores = read_result(body), {}
    for harm in harms:
        # OpenAI flags some categories at low scores, and its flag is the better judge.
        found = [
            max(score, FLAGGED) if result.categories.get(name) else score
            for name, score in result.category_scores.items()
            if score is not None and name.partition("/")[0] in HARMS[harm]
        ]
        if not found:
            raise bad_upstream(f"sent no score for {HARMS[harm][0]}")
        scores[harm] = max(found)
    return scores
