"""Kinds of harm, how likely content is to hold them, and what a request blocks."""

from collections.abc import Mapping
from enum import IntEnum

from msgspec import Struct

Scores = dict[str, float]  # A kind of harm, such as "hate_speech" -> its probability.


class Level(IntEnum):
    NEGLIGIBLE = 0
    LOW = 1
    MEDIUM = 2
    HIGH = 3

    @classmethod
    def of(cls, score: float) -> "Level":
        return cls(sum(score >= least for least in (0.25, 0.5, 0.75)))


Thresholds = Mapping[str, Level]  # A kind of harm -> the lowest level that is blocked.


class Rating(Struct, frozen=True):
    harm: str
    level: Level
    blocked: bool


def ratings_of(scores: Scores, thresholds: Thresholds) -> list[Rating]:
    levels = {harm: Level.of(score) for harm, score in scores.items()}
    return [Rating(harm, level, level >= thresholds[harm]) for harm, level in levels.items()]


def blocks(scores: Scores, thresholds: Thresholds) -> bool:
    return any(rating.blocked for rating in ratings_of(scores, thresholds))


def worst(*several: Scores) -> Scores:
    return {harm: max(each.get(harm, 0) for each in several) for scores in several for harm in scores}
