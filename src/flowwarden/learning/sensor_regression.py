"""Each sensor as a short weighted sum of the others, of the previous row, and of their products.

Inputs are (2 * sensors + 1, rows): each sensor's standardised reading, then each one's previous
reading, then ones. Few terms keep a fault, a missing reading or a rounded one from spreading.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from flowwarden.detectors.plain.scorer import require
from flowwarden.features.sensor_residuals import weighted_sums
from flowwarden.packing import Packed

NOISE = 0.01  # of its deviation: no sensor is trusted more finely, whatever the data shows
MAX_TERMS = 12
_MIN_GAIN = 0.02  # of the error that is left
_MAX_PRODUCTS = 256
_CHOOSING_ROWS, _FITTING_ROWS = 6_000, 12_000
_ARRAYS = ("targets", "relations", "firsts", "seconds", "weights")


@dataclass(frozen=True)
class Regression:
    targets: np.ndarray  # the sensor that each relation is about
    # For each term. A relation's terms add up to its target less what is expected of it.
    relations: np.ndarray
    firsts: np.ndarray
    seconds: np.ndarray
    weights: np.ndarray

    name: ClassVar = "regression"

    @classmethod
    def fit(
        cls, inputs: np.ndarray, steady: np.ndarray, folds: np.ndarray
    ) -> tuple[Self, list[Self]]:
        """Fitted to all rows, and once without each fold. Only `steady` sensors form products."""
        sample = _some(inputs, _CHOOSING_ROWS)
        terms = _candidate_terms(sample, steady)
        chosen = _choose(_filled(sample), terms, len(steady))
        inputs, folds = _some(inputs, _FITTING_ROWS), _some(folds, _FITTING_ROWS)
        weights = np.hstack([_weights(inputs, terms[:, some], folds) for some in chosen])
        sizes = [len(some) for some in chosen]
        targets = np.array([some[0] for some in chosen])
        firsts, seconds = terms[:, np.concatenate(chosen)].copy("C")
        whole = cls(targets, np.repeat(np.arange(len(sizes)), sizes), firsts, seconds, weights[0])
        return whole, [replace(whole, weights=row) for row in weights[1:]]

    def residuals(self, inputs: np.ndarray) -> np.ndarray:
        """(relations, rows); NaN where a term is unknown."""
        out = np.zeros((len(self.targets), inputs.shape[1]), np.float32)
        terms = self.relations, self.firsts, self.seconds, self.weights
        weighted_sums(np.ascontiguousarray(inputs), terms, out)
        return out

    def sensitivity(self, sensors: int) -> np.ndarray:
        """(relations, sensors): how much an error in a sensor moves each residual, squared."""
        squares = np.zeros((len(self.targets), 2 * sensors + 1))
        for factors in (self.firsts, self.seconds):
            np.add.at(squares, (self.relations, factors), np.square(self.weights, dtype=float))
        return squares[:, :sensors] + squares[:, sensors:-1]

    def only(self, kept: np.ndarray) -> Self:
        terms, numbers = kept[self.relations], np.cumsum(kept) - 1
        rest = (array[terms] for array in (self.firsts, self.seconds, self.weights))
        return type(self)(self.targets[kept], numbers[self.relations[terms]], *rest)

    def pack(self) -> Packed:
        return Packed({}, {name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def unpack(cls, packed: Packed, sensors: int) -> Self:
        targets, *indices = (packed.arrays[name].astype(np.int64) for name in _ARRAYS[:-1])
        weights = packed.arrays["weights"].astype(np.float32)
        require(weights.ndim == 1 and np.isfinite(weights).all(), "weights are not finite")
        for array, size in zip(indices, (len(targets), *[2 * sensors + 1] * 2), strict=True):
            fits = array.shape == weights.shape and ((array >= 0) & (array < size)).all()
            require(fits, "a term is out of place")
        return cls(targets, indices[0], indices[1], indices[2], weights)


def _some(array: np.ndarray, limit: int) -> np.ndarray:
    return np.ascontiguousarray(array[..., :: -(-array.shape[-1] // limit) | 1])


def _filled(inputs: np.ndarray) -> np.ndarray:
    """Complete rows if there are enough; else a missing reading is taken as its previous one."""
    complete = ~np.isnan(inputs).any(axis=0)
    if 4 * complete.sum() >= len(complete):
        return inputs[:, complete]
    sensors = len(inputs) // 2
    other = inputs[np.r_[sensors : 2 * sensors, :sensors, 2 * sensors]]
    return np.nan_to_num(np.where(np.isnan(inputs), other, inputs))


def _candidate_terms(inputs: np.ndarray, steady: np.ndarray) -> np.ndarray:
    """(2, terms): every input by itself, squares, and products with the busiest switches."""
    sensors = len(steady)
    now = inputs[:sensors]
    low, high = np.fmin.reduce(now, axis=1), np.fmax.reduce(now, axis=1)
    between = ((now > low[:, None]) & (now < high[:, None])).any(axis=1)
    rarer = np.minimum((now == low[:, None]).mean(axis=1), (now == high[:, None]).mean(axis=1))
    switches = [s for s in np.argsort(-rarer, kind="stable") if not between[s] and rarer[s] > 0.03]
    gauges = np.flatnonzero(between & steady)
    products = [(g, g) for g in gauges] + [(g, s) for s in switches for g in gauges]
    plain = [(i, 2 * sensors) for i in range(2 * sensors + 1)]
    return np.array(plain + products[:_MAX_PRODUCTS], np.int64).T


def _choose(inputs: np.ndarray, terms: np.ndarray, sensors: int) -> list[np.ndarray]:
    """Each relation's terms, its target first: one for the row alone, one with the row before."""
    columns = (inputs[terms[0]] * inputs[terms[1]]).astype(np.float64)
    count, one = inputs.shape[1], 2 * sensors
    gram = columns @ columns.T / count + NOISE**2 * np.diag(np.arange(len(columns)) != one)
    past = (terms[0] >= sensors) & (terms[0] < one)
    # Among many terms and few rows, some gain comes by chance.
    least = max(_MIN_GAIN, 4 * np.log(len(gram)) / count)
    chosen = []
    for target in range(sensors):
        others = (terms != target).all(axis=0)
        chosen.append(_greedy(gram, target, one, others & ~past, least))
        with_past = _greedy(gram, target, one, others, least)
        if past[with_past].any():
            chosen.append(with_past)
    return chosen


def _greedy(gram: np.ndarray, target: int, one: int, free: np.ndarray, least: float) -> np.ndarray:
    """Forward selection, as a Cholesky factorisation that pivots on the most useful term."""
    chosen, factor = [target], np.zeros((MAX_TERMS + 1, len(gram)))
    variance, covariance, free, best = gram.diagonal().copy(), gram[target].copy(), free.copy(), one
    for step in range(MAX_TERMS + 1):
        chosen.append(best)
        free[best] = False
        factor[step] = row = (gram[best] - factor[:, best] @ factor) / np.sqrt(variance[best])
        variance -= row * row
        covariance -= row * row[target]
        gains = free * covariance**2 / np.maximum(variance, 1e-12)
        best = int(gains.argmax())
        if gains[best] <= least * variance[target]:
            break
    return np.array(chosen)


def _weights(inputs: np.ndarray, terms: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(1 + folds, terms), by least squares on the rows in which every term is known."""
    columns = (inputs[terms[0]] * inputs[terms[1]]).astype(np.float64)
    columns[:, np.isnan(columns.sum(axis=0))] = 0
    parts = np.split(columns, np.flatnonzero(np.diff(folds)) + 1, axis=1)
    grams = np.array([part @ part.T for part in parts])
    grams = grams.sum(axis=0) - np.concatenate([grams[:1] * 0, grams])
    counts = grams[:, 1:2, 1:2] + 1  # The term after the target is the constant.
    ridge = np.diag([1e-9] + [NOISE**2] * (len(columns) - 2))
    solved = np.linalg.solve(grams[:, 1:, 1:] + counts * ridge, grams[:, 1:, :1])[..., 0]
    return np.hstack([np.ones((len(solved), 1)), -solved]).astype(np.float32)
