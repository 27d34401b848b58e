"""The steps from which the classifiers are put together."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple, Self

import numpy as np

from flowwarden.detectors.plain.scorer import Scorer, as_rows, blocks, in_blocks, require

FAR = 1e6  # scaled values stop here, so that nothing after them overflows float32


def sigmoid(values: np.ndarray) -> np.ndarray:
    """In place, as are all the activations. Through tanh, which cannot overflow."""
    values *= 0.5
    np.tanh(values, out=values)
    values *= 0.5
    values += 0.5
    return values


def softmax(values: np.ndarray) -> np.ndarray:
    values -= values.max(axis=1, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=1, keepdims=True)
    return values


def logit(values: np.ndarray) -> np.ndarray:
    return np.log(values / (1 - values))


ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda values: values,
    "relu": lambda values: np.maximum(values, 0, out=values),
    "sigmoid": sigmoid,
    "sine": lambda values: np.sin(values, out=values),
    "softmax": softmax,
}


@dataclass(eq=False)
class Layer(Scorer):
    """activation(rows @ weights + bias)"""

    weights: np.ndarray
    bias: np.ndarray
    activation: str

    kind = "layer"
    axes: ClassVar = {"weights": "io", "bias": "o"}

    def transform(self, rows: np.ndarray) -> np.ndarray:
        values = rows @ self.weights.astype(rows.dtype, copy=False)
        values += self.bias.astype(rows.dtype, copy=False)
        return ACTIVATIONS[self.activation](values)

    def check(self) -> None:
        super().check()
        require(self.activation in ACTIVATIONS, "unknown activation")


def softmax_of(weights: np.ndarray, bias: np.ndarray | None = None) -> Layer:
    """A last layer. A single column is read as the log odds of the second of two classes."""
    bias = np.zeros(weights.shape[1]) if bias is None else bias
    if weights.shape[1] == 1:
        weights, bias = np.hstack([0 * weights, weights]), np.append(0.0, bias)
    return Layer(weights, bias, "softmax")


@dataclass(eq=False)
class Scale(Scorer):
    """(rows - offset) / spread. A column that was constant keeps its unit."""

    offset: np.ndarray
    spread: np.ndarray

    kind = "scale"
    axes: ClassVar = {"offset": "i", "spread": "i"}

    @classmethod
    def z_score(cls, rows: np.ndarray) -> Self:
        mean = rows.mean(axis=0, dtype=np.float64)
        squares = np.zeros_like(mean)
        for block in blocks(len(rows), 256):
            centred = rows[block] - mean
            squares += np.einsum("ij,ij->j", centred, centred)
        return cls(mean, _or_one(np.sqrt(squares / len(rows)), mean))

    @classmethod
    def min_max(cls, rows: np.ndarray, margin: float = 0.0) -> Self:
        """To [margin, 1 - margin]."""
        low = rows.min(axis=0).astype(np.float64)
        spread = _or_one(rows.max(axis=0) - low, low) / (1 - 2 * margin)
        return cls(low - margin * spread, spread)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = rows - self.offset.astype(rows.dtype)
            scaled /= self.spread.astype(rows.dtype)
        return np.clip(scaled, -FAR, FAR, out=scaled)

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self.spread.astype(scaled.dtype) + self.offset.astype(scaled.dtype)

    def check(self) -> None:
        super().check()
        require((self.spread > 0).all(), "a spread is not positive")


def _or_one(spread: np.ndarray, level: np.ndarray) -> np.ndarray:
    """A spread that is only rounding error is none."""
    return np.where(spread > np.maximum(1e-12 * np.abs(level), 1e-30), spread, 1.0)


@dataclass(eq=False)
class Columns(Scorer):
    """Keeps the columns at which `kept` is 1."""

    kept: np.ndarray

    kind = "columns"
    axes: ClassVar = {"kept": "i"}

    @property
    def n_outputs(self) -> int:
        return int(np.count_nonzero(self.kept))

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self.kept != 0]


@dataclass(eq=False)
class Chain(Scorer):
    """Steps applied in turn. A classifier is a chain that ends in class probabilities."""

    steps: tuple[Scorer, ...]

    kind = "chain"

    @property
    def n_inputs(self) -> int:
        return self.steps[0].n_inputs

    @property
    def n_outputs(self) -> int:
        return self.steps[-1].n_outputs

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return in_blocks(self._through, as_rows(rows, self.n_inputs))

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """(rows, classes), in the order of the estimator's `classes_`."""
        return self.transform(rows)

    def check(self) -> None:
        require(self.steps, "a chain has no steps")
        fit = all(first.n_outputs == second.n_inputs for first, second in pairwise(self.steps))
        require(fit, "a chain's steps do not fit together")

    def _through(self, rows: np.ndarray) -> np.ndarray:
        for step in self.steps:
            rows = step.transform(rows)
        return rows


class Stages(NamedTuple):
    """A classifier as it stood at some points of its training, for curves."""

    unit: str  # of the steps
    steps: list[float]
    classifiers: list[Chain]

    def after(self, *first: Scorer) -> "Stages":
        """With these steps before each classifier's own."""
        return self._replace(classifiers=[Chain((*first, *c.steps)) for c in self.classifiers])
