"""Testing on a family of attacks that training never saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.neighbors import NearestNeighbors

from flowwarden.classify.evaluation.outcome import Outcome
from flowwarden.classify.rows.encoding import TableEncoder
from flowwarden.classify.rows.labelled_rows import Rows
from flowwarden.detectors.plain.scorer import sample
from flowwarden.errors import InputError
from flowwarden.learning.calibration import threshold_for
from flowwarden.tables.column_wording import listed
from flowwarden.tables.label_columns import class_key

EACH = "each"
NEAREST_ROWS = 20_000  # The baseline compares all pairs, so it takes this many of each kind.


@dataclass(frozen=True)
class Family:
    name: str
    classes: tuple[str, ...]

    def holds(self, labels: pl.Series) -> np.ndarray:
        keys = {class_key(name) for name in self.classes}
        own = [name for name in labels.drop_nulls().unique() if class_key(name) in keys]
        return labels.is_in(own).fill_null(False).to_numpy()


def families(wanted: Sequence[str], rows: Rows) -> list[Family]:
    """A name stands for the attack class of that name, or else for all that contain it."""
    attacks = [name for name in rows.classes if name not in rows.normal]
    found = []
    for name in wanted:
        key = class_key(name)
        exact = [attack for attack in attacks if class_key(attack) == key]
        if key == EACH and attacks and not exact:
            found += [Family(attack, (attack,)) for attack in attacks]
        elif classes := exact or [a for a in attacks if key and key in class_key(a)]:
            found.append(Family(exact[0] if exact else name, tuple(classes)))
        else:
            there = f"the attacks are {listed(attacks, 20)}" if attacks else "no row is an attack"
            raise InputError(f"--leave-out {name!r} matches no class of attack; {there}")
    return list(dict.fromkeys(found))


def matched_recalls(
    outcome: Outcome, training: Rows, tested: pl.DataFrame, false_alarms: float
) -> dict[str, float | None]:
    """The recall of the detector, and of the distance to the nearest normal training row.

    Each threshold is moved to `false_alarms` of the normal test rows, so that the two compare.
    """
    is_attack = outcome.is_attack
    if is_attack.all() or not is_attack.any():
        return {"matched_recall": None, "nearest_recall": None}

    def recall(normal: np.ndarray, attacks: np.ndarray) -> float:
        return float((attacks > threshold_for(normal, false_alarms)).mean())

    encoder, random = TableEncoder.fit(training.features), np.random.default_rng(0)

    def some(frame: pl.DataFrame, kept: np.ndarray) -> np.ndarray:
        return encoder.transform(frame[sample(np.flatnonzero(kept), NEAREST_ROWS, random)])

    is_normal = training.labels.is_in(training.normal).fill_null(False).to_numpy()
    nearest = NearestNeighbors(n_neighbors=1).fit(some(training.features, is_normal))
    distances = (
        nearest.kneighbors(some(tested, side))[0][:, 0] for side in (~is_attack, is_attack)
    )
    return {
        "matched_recall": recall(outcome.scores[~is_attack], outcome.scores[is_attack]),
        "nearest_recall": recall(*distances),
    }
