"""How far a row is from the nearest normal one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.plain.scorer import require
from flowwarden.packing import Packed

OWN, SEARCHED = 48, 192  # prototypes of a group, on average, and those searched from it
KNOTS = 24
RANK_SPAN = 2.5  # from the lowest normal value to the highest
TIE = 1e-4  # Logarithms differ in their last bits from one processor to another.
GAP = 1.5  # One odd feature is common in normal rows; a difference counts only up to this.
PLAIN_GAP = 2  # the same, in standard deviations
BEYOND = 3  # The weight, with no such cap, of what lies outside the normal range.
NEAR = 0.05  # Distances much smaller than this are all alike.


@dataclass(eq=False)
class PrototypeGroups:
    """Prototypes, searched only near the row. One found instead of the nearest is about as near."""

    prototypes: np.ndarray  # (prototypes, features)
    centres: Prototypes
    members: np.ndarray  # (groups, SEARCHED): each one's own prototypes, and those on its border

    @classmethod
    def fit(cls, rows: np.ndarray, count: int, seed: int) -> Self:
        found = Prototypes.fit(rows, count, seed=seed).centres
        centres = Prototypes.fit(found, max(1, len(found) // OWN), rounds=10, seed=seed)
        distances = np.array([np.linalg.norm(found - centre, axis=1) for centre in centres.centres])
        members = np.argsort(distances - distances.min(axis=0), axis=1, kind="stable")
        owned = np.bincount(distances.argmin(axis=0)).max()
        return cls(found, centres, members[:, : max(SEARCHED, owned)].astype(np.int32))

    @cached_property
    def _searches(self) -> list[Prototypes]:
        return [Prototypes(self.prototypes[members]) for members in self.members]

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """The prototype found for each row."""
        groups = self.centres.nearest(rows)
        found = np.empty(len(rows), np.int32)
        for number in np.flatnonzero(np.bincount(groups)):
            inside = np.flatnonzero(groups == number)
            found[inside] = self.members[number, self._searches[number].nearest(rows[inside])]
        return self.prototypes[found]

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """As logarithms. Several odd features count for more than one very odd one."""
        gaps = np.clip(rows - self.nearest(rows), -PLAIN_GAP, PLAIN_GAP)
        return np.log(np.sqrt(_squares(gaps)) + NEAR)

    def pack(self) -> Packed:
        arrays = {"prototypes": self.prototypes, "members": self.members}
        return Packed({}, arrays | {"centres": self.centres.centres})

    @classmethod
    def unpack(cls, packed: Packed, inputs: int) -> Self:
        prototypes, centres, members = (
            packed.arrays[n] for n in ("prototypes", "centres", "members")
        )
        fits = prototypes.shape[1:] == centres.shape[1:] == (inputs,) and members.dtype == np.int32
        fits = fits and members.ndim == 2 and len(members) == len(centres)
        require(fits and 0 <= members.min() <= members.max() < len(prototypes), "a group is wrong")
        return cls(prototypes, Prototypes(centres), members)


@dataclass(eq=False)
class Space:
    """Places each number by its rank among normal values as well as by its size.

    Ranks tell apart rows in the crowded middle, where slow attacks hide.
    """

    knots: np.ndarray  # (KNOTS, numbers): quantiles of the normal rows
    weights: np.ndarray  # (numbers,)
    limits: np.ndarray  # (2, numbers): past these, a value is far outside the normal range

    @classmethod
    def fit(cls, normal: np.ndarray, spreads: np.ndarray) -> Self:
        numbers = np.sort(normal[:, : len(spreads)], axis=0)
        knots = numbers[((np.arange(KNOTS) + 0.5) / KNOTS * len(numbers)).astype(int)]
        # Standardising makes a rare flag enormous, so it is half undone; but not for a measurement.
        is_measurement = (np.diff(knots, axis=0) > 0).mean(axis=0) > 0.5
        weights = np.maximum(0.5 * np.sqrt(spreads), 0.35 * is_measurement).astype(np.float32)
        return cls(
            knots, weights, np.stack([numbers[0] - 0.5 / weights, numbers[-1] + 0.5 / weights])
        )

    def project(self, rows: np.ndarray) -> np.ndarray:
        numbers = np.ascontiguousarray(rows[:, : len(self.weights)].T)
        ranks = np.zeros(numbers.shape, np.uint8)
        for knot in np.concatenate([self.knots - TIE, self.knots + TIE]):
            ranks += (numbers > knot[:, None]).view(np.uint8)
        placed = rows.copy()
        steps = ranks * np.float32(RANK_SPAN / (2 * len(self.knots)))
        placed[:, : len(self.weights)] = (numbers * self.weights[:, None] + steps).T
        return placed

    def novelty(self, normal: PrototypeGroups, rows: np.ndarray) -> np.ndarray:
        """The logarithm of a distance: to the nearest prototype, and beyond the normal range."""
        gaps = self.project(rows)
        gaps -= normal.nearest(gaps)
        np.clip(gaps, -GAP, GAP, out=gaps)
        numbers = rows[:, : len(self.weights)]
        beyond = (numbers - numbers.clip(*self.limits)) * (BEYOND * self.weights)
        return np.log(np.sqrt(_squares(gaps) + _squares(beyond)) + NEAR)

    def pack(self) -> Packed:
        return Packed({}, dict(vars(self)))

    @classmethod
    def unpack(cls, packed: Packed, inputs: int) -> Self:
        space = cls(**packed.arrays)
        (knots, numbers), shapes = space.knots.shape, (space.weights.shape, space.limits.shape)
        fits = shapes == ((numbers,), (2, numbers)) and numbers <= inputs and 0 < knots < 128
        require(fits, "the space's parts do not fit together")
        return space


def remoteness(prototypes: Prototypes, rows: np.ndarray) -> np.ndarray:
    return np.log(prototypes.distances(rows) + NEAR)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=rows.dtype).astype(float)
