"""Fit the weights of the complexity score. docs/complexity-score.md describes the method and the data."""

import argparse
import gzip
import json
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec
import numpy as np
from scipy import sparse
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler, normalize
from threadpoolctl import threadpool_limits

from dragoman.routing.complexity import Scorer, Weights
from dragoman.routing.features import Features, features

SHIPPED = Path(__file__).parents[1] / "src/dragoman/routing/complexity.msgpack"
FOLDS = 5
MEASURE_SCALE = 0.03
# Shares of the regression on each prompt's gain, the one on its subject's mean gain, and the trees.
GAIN_SHARE, SUBJECT_SHARE, TREE_SHARE = 0.55, 0.2, 0.25


class Outcome(NamedTuple):
    seen: Features
    subject: str
    gain: int
    """1 if only the strong model was right, -1 if only the weak one was, else 0."""
    key: int
    """Splits go by the prompt's hash, so that a repeated prompt is never on both sides."""


def read(path: Path) -> list[Outcome]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [
            Outcome(
                features(row["prompt"]),
                row["set"],
                row["strong_right"] - row["weak_right"],
                crc32(row["prompt"].encode()),
            )
            for row in map(json.loads, lines)
        ]


def split(outcomes: list[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    """The training prompts, and the fifth that is kept for the test."""
    return [o for o in outcomes if o.key % 5], [o for o in outcomes if not o.key % 5]


def fit(outcomes: list[Outcome]) -> Weights:
    """Weights without their calibration."""
    gains = np.array([o.gain for o in outcomes], float)
    measures = np.array([o.seen.measures for o in outcomes], float)
    hashes, rarities, terms = _term_matrix(outcomes)
    scaler = StandardScaler().fit(measures)
    matrix = sparse.hstack([terms, scaler.transform(measures) * MEASURE_SCALE], format="csr")

    # One prompt's gain is mostly noise. Its subject's mean is not, and so needs far less shrinking.
    subjects = np.unique([o.subject for o in outcomes], return_inverse=True)[1]
    means = (np.bincount(subjects, gains) + 30 * gains.mean()) / (np.bincount(subjects) + 30)
    by_gain = Ridge(alpha=8).fit(matrix, gains)
    by_subject = Ridge(alpha=0.5, tol=1e-3).fit(matrix, means[subjects])
    boosted = GradientBoostingRegressor(
        n_estimators=90,
        learning_rate=0.05,
        max_depth=4,
        min_samples_leaf=40,
        max_features=0.3,
        subsample=0.6,
        init="zero",
        random_state=0,
    ).fit(measures, gains - gains.mean())

    linear = GAIN_SHARE * by_gain.coef_ + SUBJECT_SHARE * by_subject.coef_
    wording, slopes = linear[: len(hashes)], linear[len(hashes) :] * MEASURE_SCALE / scaler.scale_
    unit = np.abs(wording).max() / 32767
    bias = GAIN_SHARE * by_gain.intercept_ + SUBJECT_SHARE * by_subject.intercept_ + TREE_SHARE * gains.mean()
    return Weights(
        hashes=hashes.astype("<u4").tobytes(),
        terms=np.column_stack([rarities, np.rint(wording / unit)]).astype("<i2").tobytes(),
        unit=float(unit),
        bias=float(bias - slopes @ scaler.mean_),
        slopes=slopes.tolist(),
        trees=[_nodes(e.tree_, TREE_SHARE * boosted.learning_rate) for e in boosted.estimators_[:, 0]],
        quantiles=[],
    )


def _term_matrix(outcomes: list[Outcome]) -> tuple[np.ndarray, np.ndarray, sparse.csr_matrix]:
    """The terms that occur in two prompts or more, their rarities, and a TF-IDF row for each prompt."""
    found = np.fromiter((term for o in outcomes for term in o.seen.terms), np.uint32)
    hashes, columns, counts = np.unique(found, return_inverse=True, return_counts=True)
    rarities = np.rint(1000 * (1 + np.log((1 + len(outcomes)) / (1 + counts))))
    starts = np.cumsum([0, *(len(o.seen.terms) for o in outcomes)])
    kept = counts >= 2
    matrix = sparse.csr_matrix((rarities[columns], columns, starts))[:, kept]
    return hashes[kept], rarities[kept], normalize(matrix)


def _nodes(tree, scale: float) -> list[tuple[int, float, int, int]]:
    columns = tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.value.ravel()
    return [
        (measure, threshold, low, high) if low >= 0 else (-1, value * scale, 0, 0)
        for measure, threshold, low, high, value in zip(*(column.tolist() for column in columns), strict=True)
    ]


def leads(weights: Weights, outcomes: list[Outcome]) -> np.ndarray:
    scorer = Scorer(weights)
    return np.array([scorer.lead(o.seen) for o in outcomes])


def cross_validated(outcomes: list[Outcome]) -> np.ndarray:
    """Each prompt's lead according to weights that were fitted without it."""
    folds = np.array([o.key // 5 % FOLDS for o in outcomes])
    result = np.zeros(len(outcomes))
    for fold in range(FOLDS):
        weights = fit([outcomes[i] for i in np.flatnonzero(folds != fold)])
        result[folds == fold] = leads(weights, [outcomes[i] for i in np.flatnonzero(folds == fold)])
    return result


def apgr(scores: np.ndarray, outcomes: list[Outcome]) -> float:
    """The mean, over k, of the share of the strong model's lead that the k highest scores recover."""
    gains = np.array([o.gain for o in outcomes])[np.argsort(-scores, kind="stable")]
    return float(gains.cumsum().mean() / gains.sum())


def report(name: str, scores: np.ndarray, outcomes: list[Outcome]) -> None:
    draws = np.random.default_rng(0).integers(len(outcomes), size=(300, len(outcomes)))
    error = np.std([apgr(scores[draw], [outcomes[i] for i in draw]) for draw in draws])
    print(f"{name}: APGR {apgr(scores, outcomes):.3f}, standard error {error:.3f}, {len(outcomes)} prompts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="JSON lines of set, prompt, weak_right and strong_right")
    parser.add_argument("--output", type=Path, default=SHIPPED)
    parser.add_argument("--measure", choices=["training", "test"], help="measure a split, and write nothing")
    arguments = parser.parse_args()
    outcomes = read(arguments.data)
    training, test = split(outcomes)
    if arguments.measure == "training":
        report("Training split, cross-validated", cross_validated(training), training)
    elif arguments.measure == "test":
        report("Test split", leads(fit(training), test), test)
    else:
        # Prompts spread wider under weights that have seen them, which would skew new prompts' percentiles.
        unseen = cross_validated(outcomes)
        report("All prompts, cross-validated", unseen, outcomes)
        quantiles = np.quantile(unseen, np.arange(1, 200) / 200).tolist()
        weights = msgspec.structs.replace(fit(outcomes), quantiles=quantiles)
        arguments.output.write_bytes(msgspec.msgpack.encode(weights))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
