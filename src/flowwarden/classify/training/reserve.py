"""Keeping part of the false alarms for the classifier alone, and part for distance alone.

Novelty spends false alarms on the chance of a new attack. Where the known ones are hard to tell
from normal rows, those are false alarms that the classifier needed. The classifier
may then take nearly all, so a part is kept for rows that are plainly far from any normal one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowwarden.classify.training.row_novelty import PrototypeGroups
from flowwarden.detectors.plain.scorer import require
from flowwarden.learning.calibration import Calibration
from flowwarden.packing import Packed

SHARES = (0.1, 0.25, 0.5, 0.7, 0.85, 0.95)
TOLERATED_LOSS = 0.004  # of recall on held-out known attacks
# Once the classifier takes this share of the false alarms, that share is kept for distance.
CROWDING_SHARE, DISTANCE_SHARE = 0.7, 0.2
_RATES = np.geomspace(0.5, 2, 9)
Scores = tuple[np.ndarray, np.ndarray]  # the classifier's log-odds, and the joint score


@dataclass(frozen=True)
class Reserve:
    odds: Calibration
    joint: Calibration
    share: float  # the classifier's

    def score(self, odds: np.ndarray, joint: np.ndarray) -> np.ndarray:
        """Either may raise the alarm, at its share of any rate."""
        return np.maximum(
            self.odds.surprise(odds) + np.log(self.share),
            self.joint.surprise(joint) + np.log1p(-self.share),
        )

    def pack(self) -> Packed:
        packed = Packed({"share": self.share})
        packed.put("odds", self.odds.pack())
        packed.put("joint", self.joint.pack())
        return packed

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        odds, joint = (Calibration.unpack(packed.part(name)) for name in ("odds", "joint"))
        require(0 < packed.facts["share"] < 1, "the reserve is no share")
        return cls(odds, joint, float(packed.facts["share"]))


@dataclass(frozen=True)
class DistanceReserve:
    normal: PrototypeGroups  # as encoded: ranks would blur how far out a row lies
    distances: Calibration

    def score(self, surprise: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """`surprise` is what `Reserve.score` gives."""
        return np.maximum(
            surprise + np.log1p(-DISTANCE_SHARE),
            self.distances.surprise(distances) + np.log(DISTANCE_SHARE),
        )

    def pack(self) -> Packed:
        packed = self.normal.pack()
        packed.put("distances", self.distances.pack())
        return packed

    @classmethod
    def unpack(cls, packed: Packed, inputs: int) -> Self:
        distances = Calibration.unpack(packed.part("distances"))
        return cls(PrototypeGroups.unpack(packed, inputs), distances)


def fit_reserve(normal: Scores, attacks: Scores, false_alarms: float) -> Reserve | None:
    """The least that keeps up with the classifier alone; None if the joint score already does."""
    wanted = recall_near(normal[0], attacks[0], false_alarms) - TOLERATED_LOSS
    if recall_near(normal[1], attacks[1], false_alarms) >= wanted:
        return None
    odds, joint = map(Calibration.fit, normal)
    for share in SHARES:
        reserve = Reserve(odds, joint, share)
        if recall_near(reserve.score(*normal), reserve.score(*attacks), false_alarms) >= wanted:
            break
    return reserve


def recall_near(normal: np.ndarray, attacks: np.ndarray, false_alarms: float) -> float:
    """The mean from half that rate to twice it, since a few normal rows decide any one rate."""
    thresholds = np.quantile(normal, 1 - false_alarms * _RATES)
    return float((attacks[:, None] > thresholds).mean())
