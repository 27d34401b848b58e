"""How far a row is from the nearest normal one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.plain.scorer import require
from flowwarden.packing import Packed

KNOTS = 24
RANK_SPAN = 2.5  # from the lowest normal value to the highest
TIE = 1e-4  # Logarithms differ in their last bits from one processor to another.
NEAR = 0.05  # Distances much smaller than this are all alike.


@dataclass(eq=False)
class Space:
    """Places each number by its rank among normal values as well as by its size.

    Ranks tell apart rows in the crowded middle, where slow attacks hide; sizes keep a value far
    outside the normal range far away.
    """

    knots: np.ndarray  # (KNOTS, numbers): quantiles of the normal rows
    weights: np.ndarray  # (numbers,)

    @classmethod
    def fit(cls, normal: np.ndarray, spreads: np.ndarray) -> Self:
        numbers = np.sort(normal[:, : len(spreads)], axis=0)
        knots = numbers[((np.arange(KNOTS) + 0.5) / KNOTS * len(numbers)).astype(int)]
        # Standardising makes a rare flag enormous, so it is half undone; but not for a measurement.
        weights = 0.5 * np.sqrt(spreads)
        is_measurement = (np.diff(knots, axis=0) > 0).mean(axis=0) > 0.5
        return cls(knots, np.maximum(weights, 0.35 * is_measurement).astype(np.float32))

    def place(self, rows: np.ndarray) -> np.ndarray:
        numbers = np.ascontiguousarray(rows[:, : len(self.weights)].T)
        ranks = np.zeros(numbers.shape, np.uint8)
        for knot in np.concatenate([self.knots - TIE, self.knots + TIE]):
            ranks += (numbers > knot[:, None]).view(np.uint8)
        placed = rows.copy()
        steps = ranks * np.float32(RANK_SPAN / (2 * len(self.knots)))
        placed[:, : len(self.weights)] = (numbers * self.weights[:, None] + steps).T
        return placed

    def pack(self) -> Packed:
        return Packed({}, {"knots": self.knots, "weights": self.weights})

    @classmethod
    def unpack(cls, packed: Packed, inputs: int) -> Self:
        knots, weights = packed.arrays["knots"], packed.arrays["weights"]
        fits = knots.ndim == 2 and knots.shape[1:] == weights.shape and len(weights) <= inputs
        require(fits and 0 < len(knots) < 128, "the space's parts do not fit together")
        return cls(knots, weights)


def remoteness(prototypes: Prototypes, placed: np.ndarray) -> np.ndarray:
    return np.log(prototypes.distances(placed) + NEAR)
