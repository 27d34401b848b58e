"""Readings in, findings out: every check of a sensor model, using only the past."""

from dataclasses import dataclass

import numpy as np

from flowwarden.readings.checks.residuals import Flagger
from flowwarden.readings.checks.sensor_checks import Checks
from flowwarden.readings.inputs.aligned_rows import NEVER, Aligner
from flowwarden.readings.readings import CONTEXT, FINDING, Check, Readings
from flowwarden.readings.sensor_model import SensorModel
from flowwarden.readings.training.relations import Relations, as_inputs, standardised


@dataclass(frozen=True)
class Checked:
    readings: Readings
    findings: np.ndarray
    decimals: np.ndarray


@dataclass(frozen=True)
class Observed:
    findings: np.ndarray
    row_times: np.ndarray
    row_scores: np.ndarray  # of the relation that is nearest its limit, which is 1


class Monitor:
    def __init__(self, model: SensorModel, grain: int) -> None:
        """Readings within one `grain` of time form a row."""
        self._checks = Checks(model.limits)
        self._relations = model.relations and RelationWatch(model, model.relations, grain)

    def observe(self, readings: Readings) -> Observed:
        return self.compare(self.check(readings))

    def check(self, readings: Readings) -> Checked:
        """The first half of `observe`, which may run ahead of the second on another thread."""
        return Checked(readings, *self._checks.check(readings))

    def compare(self, checked: Checked) -> Observed:
        findings = checked.findings
        if not self._relations:
            return Observed(findings, np.empty(0, np.int64), np.empty(0, np.float32))
        more = self._relations.observe(checked.readings, checked.decimals)
        return Observed(np.concatenate([findings, more.findings]), more.row_times, more.row_scores)

    def doubted(self) -> np.ndarray:
        own = self._checks.doubted()
        return np.union1d(own, self._relations.flagged()) if self._relations else own


class RelationWatch:
    def __init__(self, model: SensorModel, relations: Relations, grain: int) -> None:
        self._relations, members = relations, relations.members
        indexes = np.full(len(model.names), -1)
        indexes[members] = np.arange(len(members))
        self._aligner = Aligner(indexes, relations.holds, grain)
        self._flagger = Flagger(relations.limits)
        self._decimals = model.limits["decimals"][members, None].astype(np.uint8)
        self._sensitivity = relations.predictor.sensitivity(len(members)) / relations.spreads**2
        self._times = np.full(CONTEXT + 1, NEVER)  # of the latest rows
        self._values = np.full((len(members), CONTEXT + 1), np.nan)

    def observe(self, readings: Readings, decimals: np.ndarray) -> Observed:
        relations, rows = self._relations, self._aligner.align(readings, decimals)
        if not len(rows.time):
            return Observed(np.empty(0, FINDING), rows.time, np.empty(0, np.float32))
        times, values = np.r_[self._times, rows.time], np.hstack([self._values, rows.values])
        self._times, self._values = times[-CONTEXT - 1 :], values[:, -CONTEXT - 1 :]
        scaled = standardised(values, relations.centres, relations.spreads)
        inputs = as_inputs(scaled, np.diff(times), relations.step)
        residuals, sizes = relations.predictor.residuals(inputs), relations.predictor.widths(inputs)
        sizes *= relations.scales[:, None].astype(np.float32)
        fresh = self._less_rounding(residuals[:, CONTEXT:], rows.decimals) / sizes[:, CONTEXT:]
        scores, findings = self._flagger.flag(fresh)
        findings = self._described(findings, times[1:], values[:, 1:], (residuals, sizes))
        return Observed(findings, rows.time, scores)

    def flagged(self) -> np.ndarray:
        relations = self._relations
        return relations.members[relations.predictor.targets[self._flagger.flagged()]]

    def _less_rounding(self, residuals: np.ndarray, decimals: np.ndarray) -> np.ndarray:
        """Shrunk by what fewer decimals than were learned could account for."""
        coarse = decimals < self._decimals
        if not coarse.any():
            return residuals
        squares = np.where(coarse, _HALF_DIGITS[decimals], 0)
        slack = np.sqrt(self._sensitivity @ squares).astype(np.float32)
        return residuals - np.clip(residuals, -slack, slack)

    def _described(
        self, findings: np.ndarray, times: np.ndarray, values: np.ndarray, errors: tuple
    ) -> np.ndarray:
        relations, relation, row = self._relations, findings["origin"], findings["time"] + CONTEXT
        residual, scale = (array[relation, row] for array in errors)
        target = relations.predictor.targets[relation]
        spread = relations.spreads[target]
        findings["moment"], findings["time"] = times[findings["moment"] + CONTEXT], times[row]
        findings["check"], findings["sensor"] = Check.RELATION, relations.members[target]
        findings["seen"] = values[target, row]
        findings["expected"] = findings["seen"] - residual * spread
        width = relations.limits[relation, 0] * scale * spread
        findings["low"], findings["high"] = findings["expected"] + [[-1], [1]] * width
        findings["strength"] = np.abs(residual) / scale
        findings["grave"] |= (
            relations.tight[relation] & relations.seasoned & (findings["score"] > 1)
        )
        return findings[np.isfinite(findings["expected"] + findings["strength"] + width)]


_HALF_DIGITS = np.square(0.5 * 10.0 ** -np.minimum(np.arange(256), 100))
