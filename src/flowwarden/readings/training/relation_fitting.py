"""Fitting relations, and setting their limits on rows that the fit has not seen."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS, Calibration
from flowwarden.readings.checks.residuals import peaks_of
from flowwarden.readings.training.regression import NOISE, Regression
from flowwarden.readings.training.relations import (
    NETWORKS,
    NEXT_ROW,
    NeuralRelations,
    Predictor,
    Relations,
    as_inputs,
    evened,
    standardised,
)
from flowwarden.readings.training.sensor_limits import (
    WHOLE_DAY,
    has_settled_level,
    is_measured,
    is_settled,
    is_switch,
)
from flowwarden.text import DAY, DAY_SECONDS, SECOND

DETECTORS = (Regression.name, *NETWORKS)
MIN_ROWS = 200
_AIM = 1 / 3  # of the budget, since a tail that is extrapolated may be wrong either way
BLOCK = 24  # rows that count as one chance of a false incident
_FOLDS = 4
_TOP = 0.985  # of the blocks
_LEAST_LIMITS = np.array([3.3, 1.5, 0.7, 1.6])  # what white Gaussian residuals would give
_HALF_FLIP = np.array([0.5, 0.3, 0.2, 0.25])
_TIGHT = 0.4  # of the sensor's deviation
_EXACT = 0.12  # Sensors that only wander agree this well only if they are truly related.
_ROUND_STEPS = SECOND * np.array(
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, DAY_SECONDS]
)


@dataclass(frozen=True)
class Plan:
    detector: str = Regression.name
    false_incidents: float = DEFAULT_FALSE_ALERTS  # a day
    tight_only: bool = False  # for sensors that may have nothing to do with each other


@dataclass(frozen=True)
class History:
    """Rows to learn from."""

    time: np.ndarray
    values: np.ndarray  # (sensors, rows)
    habits: np.ndarray  # of those sensors
    step: int
    rows: int  # of which these are a sample


def usual_step(habits: np.ndarray) -> int:
    """The time between the readings of the typical sensor, or 0 if none has read twice."""
    busy = habits[(habits["interval"] > 0) & is_measured(habits) & ~is_switch(habits)]
    intervals = np.sort((busy if len(busy) else habits[habits["interval"] > 0])["interval"])
    if not len(intervals):
        return 0
    step = intervals[(len(intervals) - 1) // 2]
    near = _ROUND_STEPS[np.abs(_ROUND_STEPS / step - 1) < 0.12]
    return int(near[0] if len(near) else max(step, 1))


def holds_of(habits: np.ndarray, step: int) -> np.ndarray:
    """A slow sensor's reading lasts until its next is overdue; a slow switch's, until it flips."""
    hold = np.where(is_switch(habits), np.inf, 3 * habits["interval"])
    return np.where(habits["interval"] > NEXT_ROW * step, hold, 0.0)


def fit_relations(history: History, plan: Plan) -> Relations | None:
    """None if there are too few rows, or nothing holds beyond the rows that it was fitted to."""
    members, values = _usable(history, plan)
    if len(members) < 1 + plan.tight_only:
        return None
    habits = history.habits[members]
    centres, spreads = np.nanmean(values, axis=1), np.nanstd(values, axis=1)
    scaled = standardised(np.hstack([values[:, :1], values]), centres, spreads)
    inputs = as_inputs(scaled, np.diff(history.time, prepend=history.time[0]), history.step)
    folds = np.arange(inputs.shape[1]) * _FOLDS // inputs.shape[1]
    predictor, others = _fitted(plan.detector, inputs, habits, folds)
    parts = np.split(inputs, np.searchsorted(folds, range(1, _FOLDS)), axis=1)
    held_out = np.hstack([evened(other, part) for other, part in zip(others, parts, strict=True)])
    scales = _sizes(held_out)
    tight = scales < _TIGHT
    fitted = _sizes(evened(predictor, _thinned(inputs)))
    kept = (np.isfinite(held_out).sum(axis=1) >= MIN_ROWS // 2) & (scales < 1.5 * fitted)
    kept &= is_settled(habits)[predictor.targets] | (scales < _EXACT)
    if history.rows * history.step < WHOLE_DAY:
        # A loose relation mostly says that its sensor keeps its level, which is too soon to tell.
        kept &= tight | has_settled_level(habits)[predictor.targets]
    if plan.tight_only:
        kept &= tight & ((predictor.sensitivity(len(members)) > 0).sum(axis=1) > 1)
    if not kept.any():
        return None
    chance = BLOCK * history.step / DAY * plan.false_incidents * _AIM
    limits = _limits(held_out[kept] / scales[kept, None].astype(np.float32), chance)
    # A switch is wrong only if the other state was the likelier one.
    flips = np.where(is_switch(habits), (habits["high"] - habits["low"]) / spreads, 0)
    limits = np.maximum(limits, np.outer((flips[predictor.targets] / scales)[kept], _HALF_FLIP))
    holds = holds_of(habits, history.step)
    learned = members, centres, spreads, holds, scales[kept], tight[kept], limits
    return Relations(history.step, history.rows, predictor.only(kept), *learned)


def calibrated(peaks: np.ndarray, chance: float) -> float:
    """The level that a normal block's peak passes with this chance.

    Peaks far above the rest are rare events, or faults that nobody noticed. They are left out:
    a limit that let them pass would let everything pass.
    """
    middle, high = np.quantile(peaks, [0.5, 0.9])
    usual = peaks[peaks <= high + 4 * (high - middle)]
    return Calibration.fit(usual).threshold(min(chance, 0.2))


def _fitted(
    detector: str, inputs: np.ndarray, habits: np.ndarray, folds: np.ndarray
) -> tuple[Predictor, Sequence[Predictor]]:
    if detector == Regression.name:
        return Regression.fit(inputs, is_settled(habits), folds)
    return NeuralRelations.fit(detector, inputs, folds)


def _usable(history: History, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The sensors that are measured, mostly present and vary, without their wild readings."""
    habits = history.habits
    settled_enough = is_settled(habits) | (not plan.tight_only)
    members = np.flatnonzero((is_measured(habits) | is_switch(habits)) & settled_enough)
    values = history.values[members]
    if values.shape[1] < MIN_ROWS or not len(members):
        return members[:0], values
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanquantile(_thinned(values), [0.01, 0.99], axis=1)[..., None]
    reach = np.where(high > low, 10 * (high - low), np.inf)
    values[(values < low - reach) | (values > high + reach)] = np.nan
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    kept = varies & (np.isnan(values).mean(axis=1) < 0.5)
    return members[kept], np.ascontiguousarray(values[kept])


def _thinned(array: np.ndarray) -> np.ndarray:
    return array[..., :: array.shape[-1] // 6_000 | 1]


def _high(array: np.ndarray, share: float) -> np.ndarray:
    """A quantile along the last axis."""
    array = _thinned(array)
    index = min(int(share * array.shape[-1]), array.shape[-1] - 2)
    return np.partition(array, index)[..., index]


def _sizes(residuals: np.ndarray) -> np.ndarray:
    """Root mean squares, with the very largest clipped."""
    residuals = _thinned(residuals)
    squares = np.nan_to_num(residuals * residuals)
    total = np.minimum(squares, _high(squares, 0.995)[:, None]).sum(axis=1, dtype=np.float64)
    return np.sqrt(total / np.maximum(np.isfinite(residuals).sum(axis=1), 1) + NOISE**2)


def _limits(residuals: np.ndarray, chance: float) -> np.ndarray:
    """Each view's high peaks, times a factor found by trying each half's on the other half."""
    clips = _high(np.nan_to_num(np.abs(_thinned(residuals))), 1 - (1 - _TOP) / BLOCK)
    peaks = peaks_of(residuals, np.maximum(clips, _LEAST_LIMITS[0]), BLOCK)
    early, late = np.array_split(peaks, 2, axis=2)

    def top(some: np.ndarray) -> np.ndarray:
        return np.maximum(np.quantile(some, _TOP, axis=2), _LEAST_LIMITS)

    tried = np.concatenate([early / top(late)[..., None], late / top(early)[..., None]], axis=2)
    return top(peaks) * max(calibrated(tried.max(axis=(0, 1)), chance), 1)
