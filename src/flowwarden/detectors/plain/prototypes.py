"""Rows that stand for many, and the distance to the nearest of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from flowwarden.detectors.plain.scorer import Scorer, Seed, as_rows, in_blocks, sample

MAX_ROWS = 50_000  # a fit samples this many
DRAWS = 16
BLOCK_DISTANCES = 1 << 19


@dataclass(eq=False)
class Prototypes(Scorer):
    """Distances are Euclidean, in the rows' own units: scale the features first."""

    centres: np.ndarray

    kind = "prototypes"
    axes: ClassVar = {"centres": "ki"}

    @classmethod
    def fit(cls, rows: np.ndarray, count: int = 512, rounds: int = 0, seed: Seed = 0) -> Self:
        """Up to `count` distinct rows, spread as by k-means++, then up to `rounds` of k-means.

        The spread keeps rare kinds of normal row that a plain sample would lose.
        """
        random = np.random.default_rng(seed)
        rows = sample(as_rows(rows), MAX_ROWS, random)
        centres = rows[[random.integers(len(rows))]]
        distances = cls(centres).distances(rows)
        while len(centres) < count and distances.any():
            wanted = min(count - len(centres), len(centres), max(1, count // DRAWS))
            chances = distances**2
            drawn = random.choice(len(rows), wanted, p=chances / chances.sum())
            fresh = np.unique(rows[drawn], axis=0)
            centres = np.concatenate([centres, fresh])
            distances = np.minimum(distances, cls(fresh).distances(rows))
            distances[drawn] = 0
        for _ in range(rounds):
            before, centres = centres, _means(rows, cls(centres).nearest(rows))
            if np.array_equal(before, centres):
                break
        return cls(centres)

    @property
    def n_outputs(self) -> int:
        return 1

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """The index of each row's nearest centre."""
        return in_blocks(self._nearest, as_rows(rows, self.n_inputs), self._block_rows)

    def differences(self, rows: np.ndarray) -> np.ndarray:
        """Each row less its nearest centre: which features make it far."""
        return np.subtract(rows, self.centres[self.nearest(rows)], dtype=np.float64)

    def distances(self, rows: np.ndarray) -> np.ndarray:
        def lengths(block: np.ndarray) -> np.ndarray:
            # Measured again directly: the search's expanded form loses small distances.
            differences = self.differences(block)
            return np.sqrt(np.einsum("ij,ij->i", differences, differences))

        return in_blocks(lengths, rows)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return self.distances(rows)[:, None]

    @property
    def _block_rows(self) -> int:
        return max(64, BLOCK_DISTANCES // len(self.centres))

    @cached_property
    def _search(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres' middle, and a matrix that turns [row - middle, 1] into closeness."""
        middle = self.centres.mean(axis=0)
        centred = self.centres - middle
        return middle, np.vstack([centred.T, -0.5 * np.square(centred).sum(axis=1)])

    def _nearest(self, rows: np.ndarray) -> np.ndarray:
        middle, matrix = self._search
        extended = np.ones((len(rows), len(matrix)), rows.dtype)
        np.subtract(rows, middle, out=extended[:, :-1])
        return (extended @ matrix.astype(rows.dtype, copy=False)).argmax(axis=1)


def k_means(rows: np.ndarray, count: int, seed: Seed = 0) -> Prototypes:
    """The tightest of three runs of up to 500 iterations."""
    random = np.random.default_rng(seed)
    tries = [Prototypes.fit(rows, count, 500, random) for _ in range(3)]
    return min(tries, key=lambda groups: float(np.square(groups.distances(rows)).sum()))


def _means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean row of each group that has any."""
    order = np.argsort(groups, kind="stable")
    _, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    sums = np.add.reduceat(rows[order], starts, dtype=np.float64)
    return (sums / counts[:, None]).astype(rows.dtype)
