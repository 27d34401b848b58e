"""The learned methods that read a window: novelty, and the kind of an attack.

Each keeps the names of its inputs, so it goes on working when features are added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from flowwarden.detectors.plain.closed_form import Autoencoder
from flowwarden.detectors.plain.elm_solving import fit_dropout_elm
from flowwarden.detectors.plain.layers import Chain
from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.scorers import load_scorer
from flowwarden.incidents.window_features import FLOORS, MINUTE, NAMES, SCALES
from flowwarden.learning.calibration import Calibration
from flowwarden.packing import Packed

FEWEST_NOVELTY_ROWS = 200
RETIRED = np.zeros(len(SCALES))  # the counts of a feature that only an older model has
HELD_OUT_SHARE = 0.3
NOTICEABLE = 0.1  # of a feature's floor; smaller counts hardly move a window
FARTHER_THAN = 1.0  # A new window is at least e times off from every prototype, whatever the tail.


class _Scales(NamedTuple):
    """What tells how surprising a minute is."""

    autoencoder: Autoencoder
    errors: Calibration
    distances: Calibration

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        """`rows` are in time order: the last are held out, to say what a score means."""
        earlier, held_out = np.split(rows, [int(len(rows) * (1 - HELD_OUT_SHARE))])
        autoencoder = Autoencoder.fit(earlier, widths=(8,))
        errors = Calibration.fit(np.log1p(autoencoder.errors(held_out)))
        distances = Calibration.fit(Prototypes.fit(earlier, 256).distances(held_out))
        return cls(autoencoder, errors, distances)


@dataclass
class Novelty:
    """How unlike the learned minutes of one role a minute is, by autoencoder and prototypes."""

    features: list[str]
    units: np.ndarray  # the count that is noticeable, for each feature
    prototypes: Prototypes
    # Put off, since `scan` makes a model of each day, and most days have no minute that needs them.
    make_scales: Callable[[], _Scales]
    threshold: float  # of surprise

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([NAMES.index(name) for name in self.features], np.intp)

    @cached_property
    def _scales(self) -> _Scales:
        return self.make_scales()

    @classmethod
    def fit(cls, minutes: np.ndarray, is_visible: np.ndarray, chance: float) -> Self | None:
        """`minutes` are in time order."""
        is_used = is_visible & np.isfinite(FLOORS[:, MINUTE])
        if len(minutes) < FEWEST_NOVELTY_ROWS or not is_used.any():
            return None
        units = np.maximum(NOTICEABLE * FLOORS[is_used, MINUTE], 1)
        rows = np.log1p(minutes[:, is_used] / units)
        features = [name for name, used in zip(NAMES, is_used, strict=True) if used]
        prototypes = Prototypes.fit(rows, 256)
        return cls(features, units, prototypes, partial(_Scales.fit, rows), -np.log(chance))

    def is_new(self, minutes: np.ndarray) -> np.ndarray:
        """Both methods must find a minute surprising."""
        rows = self._rows(minutes)
        is_new = np.linalg.norm(rows, axis=1) > FARTHER_THAN  # Most minutes are too small to be.
        if is_new.any():
            is_new[is_new] = self._is_surprising(rows[is_new])
        return is_new

    def _is_surprising(self, rows: np.ndarray) -> np.ndarray:
        differences = self.prototypes.differences(rows)
        distances = np.linalg.norm(differences, axis=1)
        # Less of everything is a minute cut short, or silence: nothing new.
        is_new = np.linalg.norm(np.maximum(differences, 0), axis=1) > FARTHER_THAN
        if is_new.any():
            is_new &= self._scales.distances.surprise(distances) > self.threshold
        if is_new.any():
            errors = np.log1p(self._scales.autoencoder.errors(rows[is_new]))
            is_new[is_new] = self._scales.errors.surprise(errors) > self.threshold
        return is_new

    def explain(self, minute: np.ndarray) -> tuple[int, float]:
        """The feature that is most above the nearest learned minute, and its count there."""
        row = self._rows(minute[None])
        differences = self.prototypes.differences(row)[0]
        index = int(differences.argmax())
        usual = np.expm1(row[0, index] - differences[index]) * self.units[index]
        return NAMES.index(self.features[index]), float(usual)

    def _rows(self, minutes: np.ndarray) -> np.ndarray:
        return np.log1p(minutes[:, self._columns] / self.units)

    def pack(self) -> Packed:
        facts = {"features": self.features, "threshold": self.threshold}
        packed = Packed(facts, {"units": self.units})
        for name, part in {"prototypes": self.prototypes, **self._scales._asdict()}.items():
            packed.put(name, part.pack())
        return packed

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        autoencoder = load_scorer(packed.part("autoencoder"))
        errors, distances = (Calibration.unpack(packed.part(n)) for n in ("errors", "distances"))
        novelty = cls(
            packed.facts["features"],
            packed.arrays["units"],
            load_scorer(packed.part("prototypes")),
            partial(_Scales, autoencoder, errors, distances),
            float(packed.facts["threshold"]),
        )
        units, centres = novelty.units, novelty.prototypes.centres  # the latter are logarithms
        if not (((units >= 1) & (units < 1e12)).all() and (np.abs(centres) < 99).all()):
            raise ValueError("a count is impossible")
        autoencoder.errors(novelty._rows(np.zeros((1, len(NAMES)))))
        novelty.is_new(np.full((1, len(NAMES)), 1e9))
        return novelty


@dataclass
class Namer:
    """The regularised ELM that says which attack a window looks like."""

    features: list[str]
    floors: np.ndarray
    kinds: list[str]
    classifier: Chain

    @classmethod
    def fit(cls, windows: np.ndarray, kinds: list[str]) -> Self:
        """`windows` is (rows, features, scales), with NaN for what a source could not see."""
        names, labels = np.unique(kinds, return_inverse=True)
        classifier = fit_dropout_elm(_shapes(windows, FLOORS), labels, units=384, penalty=1e-3)
        return cls(list(NAMES), FLOORS, names.tolist(), classifier)

    def chances(self, window: np.ndarray) -> dict[str, float]:
        rows = _shapes(np.vstack([window, RETIRED])[None, self._places], self.floors)
        return dict(zip(self.kinds, self.classifier.probabilities(rows)[0].tolist(), strict=True))

    @cached_property
    def _places(self) -> np.ndarray:
        return np.array([NAMES.index(name) if name in NAMES else -1 for name in self.features])

    def pack(self) -> Packed:
        packed = Packed({"features": self.features, "kinds": self.kinds}, {"floors": self.floors})
        packed.put("classifier", self.classifier.pack())
        return packed

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        classifier = load_scorer(packed.part("classifier"))
        facts = packed.facts
        namer = cls(facts["features"], packed.arrays["floors"], facts["kinds"], classifier)
        namer.chances(np.zeros(FLOORS.shape))
        return namer


def _shapes(windows: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Each feature's size beside the largest, so that an attack looks alike at any strength."""
    is_unseen = np.isnan(windows).all(axis=2)
    sizes = (np.nan_to_num(windows) / floors).max(axis=2)
    relative = sizes / np.maximum(sizes.max(axis=1, keepdims=True), 1e-9)
    return np.hstack([np.log1p(100 * relative), np.minimum(sizes, 1), is_unseen])
