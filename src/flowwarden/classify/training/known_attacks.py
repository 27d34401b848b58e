"""Where the known attacks lie. Far from there, a classifier's confidence is only extrapolation."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowwarden.classify.training.examples import TRIAL_CELLS, Examples
from flowwarden.classify.training.panel import checked_scorer, packed_parts
from flowwarden.classify.training.row_novelty import remoteness
from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.plain.scorer import require
from flowwarden.packing import Packed

PROTOTYPES = 256
WITHIN_REACH, SLACK = (
    0.99,
    1.5,
)  # The reach is this multiple of that quantile of attacks' distances.
FADING = 8  # Beyond reach, the chance of an attack is at most (reach / distance) to this power.
MIN_ATTACKS = 20


@dataclass(frozen=True)
class KnownAttacks:
    prototypes: Prototypes
    reach: float  # the `remoteness` that a new row of theirs may have

    def tempered(self, odds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A classifier's log-odds, no higher than a row's likeness to these attacks allows."""
        beyond = np.maximum(remoteness(self.prototypes, rows) - self.reach, 1e-300)
        return np.minimum(odds, -np.log(np.expm1(np.minimum(FADING * beyond, 60))))

    def with_rows(self, rows: np.ndarray) -> "KnownAttacks":
        centres = self.prototypes.centres
        return KnownAttacks(
            Prototypes(np.vstack([centres, *rows], dtype=centres.dtype)), self.reach
        )

    def pack(self) -> Packed:
        packed = packed_parts("known-attacks", prototypes=self.prototypes)
        packed.facts["reach"] = self.reach
        return packed

    @classmethod
    def unpack(cls, packed: Packed, inputs: int) -> Self:
        reach = float(packed.facts["reach"])
        require(np.isfinite(reach), "the reach is not finite")
        return cls(checked_scorer(packed, "prototypes", inputs, 1), reach)

    @classmethod
    def if_needed(
        cls, examples: Examples, odds: np.ndarray, held: np.ndarray, false_alarms: float, seed: int
    ) -> Self | None:
        """None, unless normal rows of new kinds would take up more than the false alarms allowed.

        A row unlike any in training may be a new attack, so where normal traffic brings few such
        rows, the classifier keeps its say. `odds` are its answers for the `held` normal rows.
        """
        if examples.is_attack.sum() < MIN_ATTACKS:
            return None
        fold, random = examples.folds(seed), np.random.default_rng(seed)
        size = min(examples.rows_for(TRIAL_CELLS), 5_000)

        def some(kept: np.ndarray) -> np.ndarray:
            return examples.where(kept).thinned(size, random).matrix

        def spread_over(kept: np.ndarray) -> Prototypes:
            return Prototypes.fit(some(kept), PROTOTYPES, seed=seed)

        # Each fold is new in turn: the held-out one alone may lack every odd kind of normal row.
        attacks, normal = [], []
        for number in np.unique(fold[fold >= 0]):
            new = fold == number
            seen = [spread_over(side & ~new) for side in (examples.is_attack, examples.is_normal)]
            attacks.append(remoteness(seen[0], some(new & examples.is_attack)))
            rows = examples.matrix[held] if number == 0 else some(new & examples.is_normal)
            normal.append(np.minimum(*(remoteness(side, rows) for side in seen)))
        if not sum(map(len, attacks)):
            return None
        reach = float(np.quantile(np.concatenate(attacks), WITHIN_REACH) + np.log(SLACK))
        is_new = normal[0] > reach
        # Laplace's rule, by groups: the rows of one connection are a single piece of evidence.
        groups = examples.groups[held]
        mistaken, tried = (len(np.unique(groups[m])) for m in (is_new & (odds > 0), is_new))
        expected = np.mean(np.concatenate(normal) > reach) * (mistaken + 1) / (tried + 2)
        return cls(spread_over(examples.is_attack), reach) if expected > false_alarms else None
