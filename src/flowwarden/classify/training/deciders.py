"""From encoded rows to a score and a class. Plain arrays only, so `predict` starts quickly."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flowwarden.classify.training.alarm import Alarm
from flowwarden.classify.training.known_attacks import KnownAttacks
from flowwarden.classify.training.panel import (
    CONFIDENT,
    SURE,
    Panel,
    attack_odds,
    checked_scorer,
    packed_parts,
)
from flowwarden.classify.training.reserve import DistanceReserve
from flowwarden.classify.training.row_novelty import remoteness
from flowwarden.detectors.plain.layers import Chain
from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.plain.scorer import require
from flowwarden.packing import Packed

UNKNOWN = -1  # an attack of no known class


def best_class(probabilities: np.ndarray, is_attack: np.ndarray, normal_count: int) -> np.ndarray:
    """The likeliest class on the side that the threshold chose."""
    on_side = (np.arange(probabilities.shape[1]) >= normal_count) == is_attack[:, None]
    return np.where(on_side, probabilities, -1).argmax(axis=1)


@dataclass(eq=False)
class Single:
    """One classifier, with its threshold."""

    classifier: Chain
    alarm: Alarm
    normal_count: int
    known: KnownAttacks | None = None  # If given, only rows like these can be attacks.

    def decide(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class and score."""
        probabilities = self.classifier.probabilities(rows)
        odds = attack_odds(probabilities, self.normal_count)
        if self.known:
            odds = self.known.tempered(odds, rows)
        classes = best_class(probabilities, self.alarm.rings(odds), self.normal_count)
        return classes, self.alarm.scores(odds)

    def taught(self, classifier: Chain, rows: np.ndarray, classes: np.ndarray) -> Self:
        """With a classifier that has learned these rows too. Their attacks are now known ones."""
        known = self.known and self.known.with_rows(rows[classes >= self.normal_count])
        return replace(self, classifier=classifier, known=known)

    def leaning(self, rows: np.ndarray) -> np.ndarray:
        """The log-odds of an attack."""
        odds = attack_odds(self.classifier.probabilities(rows), self.normal_count)
        return odds.clip(-SURE, SURE)

    def pack(self) -> Packed:
        parts = {"classifier": self.classifier, "alarm": self.alarm, "known": self.known}
        return packed_parts("single", **parts)

    @classmethod
    def unpack(cls, packed: Packed, inputs: int, classes: int, normal_count: int) -> Self:
        classifier = checked_scorer(packed, "classifier", inputs, classes)
        has_known = "known" in packed.facts
        known = KnownAttacks.unpack(packed.part("known"), inputs) if has_known else None
        return cls(classifier, Alarm.unpack(packed.part("alarm")), normal_count, known)


@dataclass(eq=False)
class Auto:
    """Classifiers joined with novelty."""

    panel: Panel
    alarm: Alarm
    normal_count: int
    namer: Chain | None = None  # None where the side settles the class
    attacks: Prototypes | None = None
    reach: float = 0.0  # An attack more remote than this from the known ones is unknown.
    far: DistanceReserve | None = None

    def decide(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds, suspicion, novelty = self.panel.scorers.scores(rows)
        joined = self.panel.score(odds, suspicion, novelty)
        if self.far:
            joined = self.far.score(joined, self.far.normal.distances(rows))
        is_attack = self.alarm.rings(joined)
        known = is_attack & (odds > -CONFIDENT) if self.attacks else np.zeros_like(is_attack)
        if self.attacks and known.any():
            known[known] = remoteness(self.attacks, rows[known]) <= self.reach
        classes = np.where(known, self.normal_count, np.where(is_attack, UNKNOWN, 0))
        named = known | (~is_attack & (self.normal_count > 1))
        if self.namer and named.any():
            probabilities = self.namer.probabilities(rows[named])
            classes[named] = best_class(probabilities, is_attack[named], self.normal_count)
        return classes, self.alarm.scores(joined)

    def leaning(self, rows: np.ndarray) -> np.ndarray:
        """The log-odds of a known attack; where none is known, the novelty."""
        if classifier := self.panel.scorers.classifier:
            return attack_odds(classifier.probabilities(rows)).clip(-SURE, SURE)
        return self.panel.scorers.scores(rows)[2]

    def pack(self) -> Packed:
        parts = {"alarm": self.alarm, "namer": self.namer, "attacks": self.attacks, "far": self.far}
        packed = packed_parts("auto", **self.panel.parts(), **parts)
        packed.facts["reach"] = self.reach
        return packed

    @classmethod
    def unpack(cls, packed: Packed, inputs: int, classes: int, normal_count: int) -> Self:
        def optional(name: str, outputs: int) -> Any:
            return checked_scorer(packed, name, inputs, outputs) if name in packed.facts else None

        require("attacks" not in packed.facts or classes > normal_count, "no class is an attack")
        return cls(
            Panel.unpack(packed, inputs),
            Alarm.unpack(packed.part("alarm")),
            normal_count,
            optional("namer", classes),
            optional("attacks", 1),
            float(packed.facts["reach"]),
            DistanceReserve.unpack(packed.part("far"), inputs) if "far" in packed.facts else None,
        )


Decider = Single | Auto
DECIDERS: dict[str, type[Single] | type[Auto]] = {"single": Single, "auto": Auto}
