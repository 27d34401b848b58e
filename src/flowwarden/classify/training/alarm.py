"""The threshold of a detector, set so that a few odd normal rows cannot hide every attack."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowwarden.learning.calibration import Calibration, threshold_for
from flowwarden.packing import Packed

# Normal rows are set aside for the attacks that they hide: up to this many times the false alarms
# that were asked for, if that uncovers all attacks, and fewer in proportion.
MAX_EXCUSED = 8
MAX_ROW_COST = 0.15  # of recall. Among few rows, each is a large share of the false alarms.
# It must uncover half of the missed attacks, but need not gain more recall than this, nor may less.
AMPLE_GAIN, MIN_GAIN = 0.2, 0.05


@dataclass(frozen=True)
class Alarm:
    """Puts raw scores on one scale, -log10 of the share of normal rows as high, and cuts it."""

    calibration: Calibration
    threshold: float
    set_aside: tuple[int, int] = (0, 0)  # of how many held-out normal rows; not saved

    @classmethod
    def fit(cls, normal_scores: np.ndarray, false_alarms: float, furthest: float = np.inf) -> Self:
        """From few normal rows a threshold is extrapolated, but no further than `furthest`."""
        threshold = threshold_for(normal_scores, false_alarms)
        furthest = float(max(normal_scores.max(), furthest))
        return cls(Calibration.fit(normal_scores), min(threshold, furthest))

    def scores(self, raw: np.ndarray) -> np.ndarray:
        return self.calibration.surprise(raw) / np.log(10)

    def rings(self, raw: np.ndarray) -> np.ndarray:
        # A row that ties with the threshold stays normal, whatever the rounding in its batch.
        return raw > self.threshold + 1e-5 * max(1, abs(self.threshold))

    def pack(self) -> Packed:
        packed = self.calibration.pack()
        packed.facts["threshold"] = self.threshold
        return packed

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        return cls(Calibration.unpack(packed), float(packed.facts["threshold"]))


def credible(odds: np.ndarray, attacks: np.ndarray, false_alarms: float) -> np.ndarray:
    """Marks the held-out normal rows to set a threshold on, given a classifier's log-odds.

    Wrongly labelled rows score as attacks do. Once they are more than the false alarms allowed,
    the threshold lands among the attacks or above them, and recall falls off a cliff. So the top
    rows are set aside where each hides a large share of the known `attacks`.
    """
    count, order = len(odds), np.argsort(-odds, kind="stable")
    # Where the highest score is the threshold, one row that looks like an attack is not trusted.
    excused = int(count > 1 and count * false_alarms < 2 and odds.max() > 0)
    if len(attacks):
        tried = np.arange(excused, max(excused, count // 3) + 1)
        allowed = np.maximum((false_alarms * (count - tried + 1)).astype(int), 1)
        thresholds = odds[order[tried + allowed - 1]]
        caught = 1 - np.searchsorted(np.sort(attacks), thresholds, "right") / len(attacks)
        cost = min(1 / (MAX_EXCUSED * false_alarms * count), MAX_ROW_COST)
        best = np.argmax(caught - cost * tried)
        if caught[best] - caught[0] >= np.clip((1 - caught[0]) / 2, MIN_GAIN, AMPLE_GAIN):
            excused = tried[best]
    kept = np.ones(count, bool)
    kept[order[:excused]] = False
    return kept
