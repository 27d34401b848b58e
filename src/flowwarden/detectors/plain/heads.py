"""Scoring for the heads that scikit-learn fits: naive Bayes and the SVM's kernel."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from flowwarden.detectors.plain.layers import softmax
from flowwarden.detectors.plain.scorer import Scorer, require

CERTAIN = 25  # log-odds
FREEDOM = 30  # degrees, of Student's t
NEVER = -1e30  # the log-likelihood of a class that has had no rows


@dataclass(eq=False)
class Bayes(Scorer):
    """Gaussian naive Bayes."""

    priors: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    kind = "bayes"
    axes: ClassVar = {"priors": "o", "means": "oi", "variances": "oi"}

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return softmax(self._log_chances(rows))

    def _log_chances(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            levels = np.log(self.priors) - 0.5 * np.log(self.variances).sum(axis=1)
        distances = [
            np.square(rows - mean) @ (1 / variance)
            for mean, variance in zip(self.means, self.variances, strict=True)
        ]
        return levels - 0.5 * np.column_stack(distances)

    def check(self) -> None:
        super().check()
        require((self.variances > 0).all(), "a variance is not positive")
        require((self.priors >= 0).all() and self.priors.any(), "the priors are not shares")


@dataclass(eq=False)
class RankingBayes(Bayes):
    """Its odds grow slowly past `CERTAIN`. Or they round to 0 and 1, and no threshold cuts them."""

    kind = "ranking-bayes"

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return _ranking_softmax(self._log_chances(rows))


@dataclass(eq=False)
class Mixture(Scorer):
    """Naive Bayes with several Gaussians for each class. It ranks as `RankingBayes` does.

    They have Student's heavier tails, or a row far from all would be the most certain of any.
    """

    weights: np.ndarray  # turn [row², row, 1] into the squared distance from each Gaussian
    levels: np.ndarray  # each one's log-likelihood at its mean
    starts: np.ndarray  # each class's first
    centre: np.ndarray  # taken off the rows first, so that the squares keep their precision

    kind = "mixture"
    axes: ClassVar = {"weights": "tg", "levels": "g", "starts": "o", "centre": "i"}

    @classmethod
    def of(cls, bayes: Bayes, starts: np.ndarray) -> Self:
        """From naive Bayes whose classes are the Gaussians."""
        centre = bayes.priors @ bayes.means
        means, precisions = bayes.means - centre, 1 / bayes.variances
        terms = precisions.T, -2 * (means * precisions).T, (means**2 * precisions).sum(axis=1)
        levels = np.log(bayes.priors, out=np.full(len(means), NEVER), where=bayes.priors > 0)
        return cls(np.vstack(terms), levels + 0.5 * np.log(precisions).sum(axis=1), starts, centre)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - self.centre
        squares = self.weights.T @ np.vstack([centred.T**2, centred.T, np.ones(len(rows))])
        logs = np.log(squares.clip(0, 1e30).astype(np.float32) / FREEDOM + 1)
        logs *= -(FREEDOM + self.n_inputs) / 2
        logs += self.levels[:, None].astype(np.float32)
        classes = []
        for own in np.split(logs, self.starts[1:]):
            best = own.max(axis=0)
            classes.append(best + np.log(np.exp(np.maximum(own - best, -30)).sum(axis=0)))
        return _ranking_softmax(np.column_stack(classes).astype(np.float64))

    def check(self) -> None:
        super().check()
        terms, gaussians = self.weights.shape
        require(terms == 2 * self.n_inputs + 1, "the weights do not fit the rows")
        rising = self.starts.dtype.kind == "i" and (np.diff([*self.starts, gaussians]) > 0).all()
        require(rising and self.starts[0] == 0, "a class has no Gaussian")


def _ranking_softmax(logs: np.ndarray) -> np.ndarray:
    behind = logs.max(axis=1, keepdims=True) - logs
    return softmax(-np.minimum(behind, CERTAIN) - np.log1p(np.maximum(behind - CERTAIN, 0)))


@dataclass(eq=False)
class Radial(Scorer):
    """exp(-|row - vector|²) for each support vector. A `Scale` before it sets the width."""

    vectors: np.ndarray

    kind = "radial"
    axes: ClassVar = {"vectors": "oi"}

    def transform(self, rows: np.ndarray) -> np.ndarray:
        vectors = self.vectors.astype(rows.dtype, copy=False)
        values = rows @ (2 * vectors.T)
        values -= np.square(vectors).sum(axis=1)
        values -= np.square(rows).sum(axis=1, keepdims=True)
        return np.exp(np.clip(values, -60, 0, out=values), out=values)
