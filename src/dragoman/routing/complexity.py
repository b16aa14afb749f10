"""How much a prompt stands to gain from a stronger model, from weights fitted by tools/fit_complexity.py."""

import sys
from array import array
from bisect import bisect_left, bisect_right
from functools import cache
from importlib.resources import files
from math import sqrt

import msgspec

from dragoman.routing.features import Features, features


class Weights(msgspec.Struct, frozen=True):
    """A linear model of a prompt's terms and measures, plus boosted trees of the measures."""

    hashes: bytes
    """The known terms in ascending order, as little-endian 32-bit numbers."""
    terms: bytes
    """Each term's rarity (inverse document frequency) and weight, as little-endian 16-bit numbers."""
    unit: float
    """What 1 stands for in a term's weight."""
    bias: float
    slopes: list[float]
    trees: list[list[tuple[int, float, int, int]]]
    """A node is a measure, a threshold and two children. In a leaf they are -1, its value, and unused."""
    quantiles: list[float]
    """Evenly spaced quantiles of the lead over the fitted prompts."""


class Scorer:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._hashes = array("I", weights.hashes)
        self._terms = array("h", weights.terms)
        if sys.byteorder == "big":
            self._hashes.byteswap()
            self._terms.byteswap()

    def __call__(self, text: str) -> float:
        return self._percentile(self.lead(features(text)))

    def lead(self, seen: Features) -> float:
        """How much likelier the strong model is than the weak one to answer correctly."""
        weights, measures = self._weights, seen.measures
        lead = weights.bias + seen.prior + self._wording(seen.terms)
        lead += sum(slope * measure for slope, measure in zip(weights.slopes, measures, strict=True))
        for tree in weights.trees:
            measure, value, low, high = tree[0]
            while measure >= 0:
                measure, value, low, high = tree[low if measures[measure] <= value else high]
            lead += value
        return lead

    def _wording(self, hashes: set[int]) -> float:
        known, terms = self._hashes, self._terms
        last = len(known) - 1
        total = norm = 0
        for term in hashes:
            at = bisect_left(known, term, 0, last)
            if known[at] == term:
                rarity = terms[2 * at]
                total += rarity * terms[2 * at + 1]
                norm += rarity * rarity
        return self._weights.unit * total / sqrt(norm or 1)

    def _percentile(self, lead: float) -> float:
        knots = self._weights.quantiles
        at = bisect_right(knots, lead)
        # Past either end the score only approaches 0 or 1, so that such prompts keep their order.
        if at == 0:
            within = 1 / (1 + knots[0] - lead)
        elif at == len(knots):
            within = 1 - 1 / (1 + lead - knots[-1])
        else:
            within = (lead - knots[at - 1]) / (knots[at] - knots[at - 1])
        return (at + within) / (len(knots) + 1)


@cache
def _shipped() -> Scorer:
    packed = files("dragoman.routing").joinpath("complexity.msgpack").read_bytes()
    return Scorer(msgspec.msgpack.decode(packed, type=Weights))


def complexity(text: str) -> float:
    """From 0 to 1: the share of the fitted prompts that gain less than this one from a stronger model."""
    return _shipped()(text)
