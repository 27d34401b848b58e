"""Choosing among the detectors: which finds the most faults put into held-out normal rows?"""

from dataclasses import dataclass, replace

import numpy as np

from flowwarden.readings.checks.residuals import Flagger
from flowwarden.readings.training.relation_fitting import (
    DETECTORS,
    MIN_ROWS,
    History,
    Plan,
    fit_relations,
)
from flowwarden.readings.training.relations import Relations, as_inputs, evened, standardised

FAULTS = ("offset", "drift", "freeze", "replay")
_ROWS, _HELD_OUT = 2048, 512
_FAULT_ROWS = 24
_CLEAR_WIN = 0.05  # Regression is the quickest, explains itself, and bears missing readings.


@dataclass(frozen=True)
class Fault:
    """Put into normal readings, to see what a model would find."""

    kind: str
    sensor: int
    start: int  # row
    length: int
    size: float  # of an offset, and half of where a drift ends; in the sensor's units
    lag: int  # a replay repeats what was read this many rows earlier

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.length)

    def put_into(self, readings: np.ndarray) -> None:
        """Changes one sensor's readings in place."""
        if self.kind == "freeze":
            readings[self.rows] = readings[self.start - 1]
        elif self.kind == "replay":
            readings[self.rows] = readings[self.start - self.lag :][: self.length].copy()
        else:
            shape = np.linspace(0, 2, self.length) if self.kind == "drift" else 1
            readings[self.rows] += self.size * shape


def fit_best(history: History, plan: Plan) -> tuple[Relations | None, dict[str, float]]:
    """The best detector's relations, and every candidate's merit."""
    merits, plain = _trial(history, plan), plan.detector
    best = max(DETECTORS, key=lambda name: merits.get(name, -1) + _CLEAR_WIN * (name == plain))
    return fit_relations(history, replace(plan, detector=best)), merits


def _trial(history: History, plan: Plan) -> dict[str, float]:
    """For each detector, the share of faulty rows that it flags less the share of normal ones."""
    time, values = history.time[-_ROWS:], history.values[:, -_ROWS:]
    cut = len(time) - min(_HELD_OUT, len(time) // 3)
    if cut < 2 * MIN_ROWS:
        return {}
    early = replace(history, time=time[:cut], values=values[:, :cut])
    late = replace(history, time=time[cut:], values=values[:, cut:])
    fitted = {name: fit_relations(early, replace(plan, detector=name)) for name in DETECTORS}
    return {name: round(_merit(found, late), 3) for name, found in fitted.items() if found}


def _merit(relations: Relations, history: History) -> float:
    random = np.random.default_rng(0)
    clean = standardised(history.values[relations.members], relations.centres, relations.spreads)
    gaps = np.diff(history.time)
    found: list[float] = []
    for kind in FAULTS:
        scaled, faulty = clean.copy(), np.zeros(clean.shape[1], bool)
        for start in range(2 * _FAULT_ROWS, len(gaps) - _FAULT_ROWS, 2 * _FAULT_ROWS):
            sensor = int(random.integers(len(scaled)))
            fault = Fault(kind, sensor, start, _FAULT_ROWS, random.choice([-0.5, 0.5]), 37)
            fault.put_into(scaled[sensor])
            faulty[fault.rows] = True
        found.append(_flags(relations, scaled, gaps)[faulty[1:]].mean())
    return float(np.mean(found) - _flags(relations, clean, gaps).mean())


def _flags(relations: Relations, scaled: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    residuals = evened(relations.predictor, as_inputs(scaled, gaps, relations.step))
    residuals /= relations.scales[:, None].astype(np.float32)
    return Flagger(relations.limits).flag(residuals)[0] > 1
