"""How sensors go together, and how far normal readings stray from that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flowwarden.detectors.plain.boltzmann import Machine
from flowwarden.detectors.plain.closed_form import Autoencoder, Training
from flowwarden.detectors.plain.descent import Adam, Schedule
from flowwarden.detectors.plain.scorer import require, sample
from flowwarden.detectors.scorers import load_scorer
from flowwarden.packing import Packed
from flowwarden.readings.checks.residuals import VIEWS
from flowwarden.readings.inputs.aligned_rows import MAX_RELATED
from flowwarden.readings.readings import LARGEST
from flowwarden.readings.training.regression import Regression
from flowwarden.text import DAY

NEXT_ROW = 1.5  # steps: a row that comes later than this has no previous row
_FAR = 1e6
_BY_SENSOR = ("members", "centres", "spreads", "holds")
_BY_RELATION = ("scales", "tight")
_ROWS = 6_000  # that a network learns from


def _autoencoder(rows: np.ndarray) -> Any:
    return Autoencoder.fit(rows, (max(1, rows.shape[1] // 2),), Training(rounds=3, noise=0.02))


def _rbm(rows: np.ndarray) -> Any:
    schedule = Schedule(batch=64, updates=min(len(rows) // 4, 1500))
    return Machine.start(rows.shape[1], 50).train(rows, schedule, Adam(0.01))


NETWORKS: dict[str, Callable[[np.ndarray], Any]] = {"autoencoder": _autoencoder, "rbm": _rbm}


@dataclass(frozen=True)
class NeuralRelations:
    """The papers' autoencoder or RBM, as a model of a row and the row before it.

    It has the interface of `Regression`. Each sensor is expected to read as it is reconstructed.
    """

    name: str
    targets: np.ndarray
    scorer: Any

    @classmethod
    def fit(cls, name: str, inputs: np.ndarray, folds: np.ndarray) -> tuple[Self, list[Self]]:
        """Fitted to all rows, and for each fold to the half of them that it is not in."""
        rows, targets = np.nan_to_num(inputs[:-1].T.copy("C")), np.arange(len(inputs) // 2)
        parts = [rows, *(rows[folds % 2 != half] for half in (0, 1))]
        random = np.random.default_rng(0)
        whole, *rest = (cls(name, targets, NETWORKS[name](sample(p, _ROWS, random))) for p in parts)
        return whole, [rest[fold % 2] for fold in np.unique(folds)]

    def residuals(self, inputs: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(inputs[:-1].T)
        errors = rows - self.scorer.reconstruct(np.nan_to_num(rows))
        errors[np.isnan(rows).any(axis=1)] = np.nan
        return np.ascontiguousarray(errors.T[self.targets], np.float32)

    def widths(self, inputs: np.ndarray) -> np.ndarray:
        return np.ones((len(self.targets), inputs.shape[1]), np.float32)

    def sensitivity(self, sensors: int) -> np.ndarray:
        rows = np.vstack([np.zeros(2 * sensors), 0.1 * np.eye(2 * sensors)])
        errors = (rows - self.scorer.reconstruct(rows)).T[self.targets]
        squares = np.square((errors[:, 1:] - errors[:, :1]) / 0.1)
        return squares[:, :sensors] + squares[:, sensors:]

    def only(self, kept: np.ndarray) -> Self:
        return replace(self, targets=self.targets[kept])

    def pack(self) -> Packed:
        packed = Packed({}, {"targets": self.targets})
        packed.put("scorer", self.scorer.pack())
        return packed

    @classmethod
    def unpack(cls, name: str, packed: Packed, sensors: int) -> Self:
        scorer = load_scorer(packed.part("scorer"))
        fits = hasattr(scorer, "reconstruct") and scorer.n_inputs == 2 * sensors
        require(name in NETWORKS and fits, "the network does not fit the sensors")
        return cls(name, packed.arrays["targets"].astype(np.int64), scorer)


Predictor = Regression | NeuralRelations


@dataclass(frozen=True)
class Relations:
    step: int  # the usual time between rows
    rows: int  # how many it was learned from
    predictor: Predictor
    members: np.ndarray  # the sensors that take part, by their numbers in the model
    centres: np.ndarray
    spreads: np.ndarray
    holds: np.ndarray  # for how long a reading stands in for later ones
    scales: np.ndarray  # each residual's usual size
    tight: np.ndarray  # whether a relation says much more than its sensor's range does
    limits: np.ndarray  # (relations, views), in units of `scales`

    @property
    def seasoned(self) -> bool:
        return self.rows * self.step >= 2 * DAY

    def pack(self) -> Packed:
        facts = {"step": self.step, "rows": self.rows, "detector": self.predictor.name}
        packed = Packed(
            facts, {n: getattr(self, n) for n in (*_BY_SENSOR, *_BY_RELATION, "limits")}
        )
        packed.put("predictor", self.predictor.pack())
        return packed

    @classmethod
    def unpack(cls, packed: Packed, sensors: int) -> Self:
        arrays = {n: packed.arrays[n].copy() for n in (*_BY_SENSOR, *_BY_RELATION, "limits")}
        members, name, part = arrays["members"], packed.facts["detector"], packed.part("predictor")
        predictor: Predictor = (
            Regression.unpack(part, len(members))
            if name == Regression.name
            else NeuralRelations.unpack(name, part, len(members))
        )
        count, step = len(predictor.targets), int(packed.facts["step"])
        shapes = dict.fromkeys(_BY_SENSOR, (len(members),)) | dict.fromkeys(_BY_RELATION, (count,))
        shapes_fit = all(arrays[n].shape == shape for n, shape in shapes.items())
        require(shapes_fit and arrays["limits"].shape == (count, VIEWS), "the shapes differ")
        require(0 < len(members) <= MAX_RELATED and 0 < count <= 2 * len(members), "a bad size")
        for indices, size in ((members, sensors), (predictor.targets, len(members))):
            require(indices.dtype.kind == "i" and indices.ndim == 1, "indices are not whole")
            require(((indices >= 0) & (indices < size)).all(), "an index is out of range")
        require(arrays["tight"].dtype == bool, "a flag is no flag")
        sound = (np.abs(arrays[n]) <= 10 * LARGEST for n in arrays if n != "holds")
        require(all(array.all() for array in sound), "a number is too large")
        positive = all((arrays[n] > 0).all() for n in ("spreads", "scales", "limits"))
        require(positive and 0 < step < 1 << 60, "a scale is not positive")
        return cls(step, int(packed.facts["rows"]), predictor, **arrays)


def as_inputs(scaled: np.ndarray, gaps: np.ndarray, step: int) -> np.ndarray:
    """Predictors' inputs from standardised rows, (sensors, 1 + rows), and the time before each."""
    sensors = len(scaled)
    inputs = np.empty((2 * sensors + 1, len(gaps)), np.float32)
    inputs[:sensors], inputs[sensors:-1], inputs[-1] = scaled[:, 1:], scaled[:, :-1], 1
    inputs[sensors:-1, (gaps > NEXT_ROW * step) | (gaps <= 0)] = np.nan
    return inputs


def evened(predictor: Predictor, inputs: np.ndarray) -> np.ndarray:
    """Residuals whose usual size does not depend on the state of the plant."""
    residuals = predictor.residuals(inputs)
    residuals /= predictor.widths(inputs)
    return residuals


def standardised(values: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    scaled = values - centres[:, None]
    scaled *= 1 / spreads[:, None]
    return np.clip(scaled, -_FAR, _FAR, out=scaled).astype(np.float32)
