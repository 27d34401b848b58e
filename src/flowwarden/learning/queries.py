"""Choosing which rows to ask a person about."""

import numpy as np

from flowwarden.detectors.plain import committee
from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.plain.scorer import Seed

DOUBTS = {
    "margin": committee.margin,
    "entropy": committee.entropy,
    "vote-entropy": committee.vote_entropy,
    "disagreement": committee.disagreement,
}
SHORTLIST = 20  # times the rows wanted, but in a small pool only its most doubtful tenth


def choose_queries(
    probabilities: np.ndarray,
    rows: np.ndarray | None,
    count: int,
    strategy: str = "margin",
    seed: Seed = 0,
) -> np.ndarray:
    """The indices of up to `count` doubtful rows, the most doubtful first.

    `probabilities` is (rows, classes), or (members, rows, classes) from a committee, which
    vote entropy and disagreement need. Given the scaled `rows`, the choice is spread over the
    doubtful ones: near-copies all raise the same doubt, and one label settles it.
    """
    opinions = probabilities if probabilities.ndim == 3 else probabilities[None]
    ranked = np.argsort(-DOUBTS[strategy](opinions), kind="stable")
    if rows is None:
        return ranked[:count]
    shortlist = ranked[: min(SHORTLIST * count, max(2 * count, len(ranked) // 10))]
    return shortlist[spread(rows[shortlist], count, seed)]


def spread(rows: np.ndarray, count: int, seed: Seed = 0) -> np.ndarray:
    """The rising indices of `count` rows unlike each other: what to ask while nothing is known."""
    if not 0 < count < len(rows):
        return np.arange(min(count, len(rows)))
    chosen = np.unique(Prototypes(rows).nearest(Prototypes.fit(rows, count, seed=seed).centres))
    rest = np.setdiff1d(np.arange(len(rows)), chosen)  # fills up where too few rows differ
    return np.union1d(chosen, rest[: count - len(chosen)])
