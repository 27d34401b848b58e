"""From a sensor's habits to its limits. The less that was learned, the wider they are."""

from collections.abc import Iterable, Mapping

import numpy as np

from flowwarden.readings.checks.sensor_checks import LIMIT
from flowwarden.readings.inputs.polled_points import may_be_in_float
from flowwarden.readings.inputs.publishers import undivided
from flowwarden.text import DAY

MIN_READINGS = 20
SETTLED_SWINGS = 8  # about one random walk in a thousand makes so many
_FEW_SWINGS = 2
SEASON, CONSTANT_SEASON = 2 * DAY, 7 * DAY
WHOLE_DAY = 0.9 * DAY  # A recording of one day lacks a few readings.
CHECK_LIMITS = ("margin", "level_margin", "jump", "run", "echo")
_STEP_DEVIATIONS = 0.95  # keeps white noise quiet
_NOISY = 1.5  # deviations: a level that spans no more is mostly moved by noise
_MAX_STEP_SPANS = 8
_CYCLING_SWINGS = 5
_READINGS_FOR_STEPS = 200
_RUN_CHANCE = 1e-10
_LEAST_DIGITS = 16  # Smaller numbers may be modes or codes.


def is_settled(habits: np.ndarray) -> np.ndarray:
    return habits["swings"] >= SETTLED_SWINGS


def has_settled_level(habits: np.ndarray) -> np.ndarray:
    return habits["level_swings"] >= 1.5 * SETTLED_SWINGS


def is_measured(habits: np.ndarray) -> np.ndarray:
    """Seen often enough, and not a counter, a clock or a draining battery."""
    rises, falls = habits["rises"], habits["falls"]
    one_way = (rises > 10 * falls) | ((falls > 10 * rises) & ~is_settled(habits))
    counting = one_way & ~(is_switch(habits) & (rises + falls == 1) & _seasoned(habits))
    return (habits["count"] >= MIN_READINGS) & ~counting


def is_switch(habits: np.ndarray) -> np.ndarray:
    """Every change goes from one end of its range to the other."""
    changes = habits["rises"] + habits["falls"]
    return np.isclose(habits["steps"], changes * (habits["high"] - habits["low"]), 1e-6, 0)


def limits_of(habits: np.ndarray) -> np.ndarray:
    limits = np.zeros(len(habits), LIMIT)
    for name in ("mean", "low", "high", "level_low", "level_high"):
        limits[name] = habits[name]
    for name in ("interval", "decimals", "small_step"):
        limits[name] = habits[name]
    changes = habits["rises"] + habits["falls"]
    limits["seasoned"] = _seasoned(habits)
    limits["whole_day"] = habits["count"] * habits["interval"] >= WHOLE_DAY
    limits["drifting"] = ~(_seasoned(habits) & has_settled_level(habits))
    with np.errstate(all="ignore"):
        limits["deviation"] = np.nan_to_num(np.sqrt(habits["squares"] / habits["count"]))
        repeats = (habits["count"] - changes) / (habits["count"] + 1)
        limits["restless"] = repeats < 0.1
        limits["practised"] = changes >= MIN_READINGS - 1
        limits["wandering"] = ~is_settled(habits) & ~_seasoned(habits)
        limits["margin"] = _margin(habits, limits)
        limits["level_margin"] = _level_margin(habits, limits)
        limits["jump"] = _jump(habits, changes)
        by_chance = np.log(_RUN_CHANCE) / np.log(repeats)
        run = np.maximum(3 * habits["longest_run"] + 3, by_chance)
    varied = (changes >= 2 * MIN_READINGS) & ~is_switch(habits)
    limits["run"] = np.where(varied, run, np.inf)
    rich = varied & is_settled(habits) & (habits["small_step"] >= 2 * 10 ** -habits["decimals"])
    limits["echo"] = np.where(rich & (habits["longest_echo"] < 8), 16, np.inf)
    for name in CHECK_LIMITS:
        limits[name][~is_measured(habits) | ~(limits[name] > 0)] = np.inf
    return limits


def is_checked(limits: np.ndarray) -> np.ndarray:
    return np.any([np.isfinite(limits[name]) for name in CHECK_LIMITS], axis=0)


def _seasoned(habits: np.ndarray) -> np.ndarray:
    season = np.where(habits["high"] > habits["low"], SEASON, CONSTANT_SEASON)
    return habits["count"] * habits["interval"] >= season


def _margin(habits: np.ndarray, limits: np.ndarray) -> np.ndarray:
    span, digit = habits["high"] - habits["low"], 10 ** -habits["decimals"]
    reach = np.maximum(habits["high"] - habits["mean"], habits["mean"] - habits["low"])
    long_tail = np.clip(reach / limits["deviation"] / 3.5, 1, 4) ** 2
    margin = np.maximum(span * _growth(habits["swings"]) * long_tail, 1.5 * habits["small_step"])
    # Without many swings the range may be any size; a sensor that never moved is a case apart.
    margin = np.where(
        is_settled(habits), margin, np.where(limits["wandering"], span * long_tail, 2 * margin)
    )
    margin[(habits["swings"] < _FEW_SWINGS) | (limits["wandering"] > limits["practised"])] = np.inf
    return np.where((span == 0) & _seasoned(habits), 0.3 * digit, margin)


def _level_margin(habits: np.ndarray, limits: np.ndarray) -> np.ndarray:
    span, swings = habits["level_high"] - habits["level_low"], habits["level_swings"]
    # Until slow cycles are known, the check follows a drift and finds only steps. A level that
    # wanders, as a temperature's does, may go much further, unless it was seen to cycle.
    spans = np.clip((span / limits["deviation"] / _NOISY) ** 3, 1, _MAX_STEP_SPANS)
    spans[(swings >= _CYCLING_SWINGS) | ((limits["whole_day"] > 0) & is_settled(habits))] = 1
    step = np.maximum(spans * span, _STEP_DEVIATIONS * limits["deviation"]) - span / 2
    changes = habits["rises"] + habits["falls"]
    step[(habits["count"] < _READINGS_FOR_STEPS) | (changes < 2 * MIN_READINGS)] = np.inf
    margin = np.where(limits["drifting"], step, span * _growth(swings))
    return np.where(is_switch(habits), np.inf, margin)


def _growth(swings: np.ndarray) -> np.ndarray:
    """By how much of itself a range may yet grow."""
    return 0.1 + 3 / np.sqrt(swings)


def _jump(habits: np.ndarray, changes: np.ndarray) -> np.ndarray:
    largest = habits["largest_step"]
    long_tail = largest / (habits["steps"] / changes) / 2
    limit = largest * np.maximum(2.5 + 30 / changes, long_tail)
    # Of one that has barely moved we know only its size; a whole number may be a code or an id.
    digit = 10 ** -habits["decimals"]
    guess = np.maximum(np.maximum(np.abs(habits["mean"]) / 4, 50 * digit), 10 * largest)
    return np.where(changes >= MIN_READINGS - 1, limit, np.where(digit < 1, guess, np.inf))


def limit_setpoints(limits: np.ndarray, numbers: Mapping[str, int], written: Iterable[str]) -> None:
    """A value is unheard of if it is out by a quarter of its size, and twice its known range."""
    for name in written:
        limit = limits[numbers[name]]
        size, span = max(abs(limit["low"]), abs(limit["high"])), limit["high"] - limit["low"]
        is_switch = size == 0 or (size == 1 and limit["decimals"] == 0)
        limit["signed"] *= limit["low"] < 0  # Else a write of 65,535 would pass for a harmless -1.
        if (
            np.isinf(limit["margin"])
            and not is_switch
            and not may_be_in_float(name, limits, numbers)
        ):
            limit["margin"] = max(size / 4, 2 * span, _LEAST_DIGITS * 10 ** -limit["decimals"])
            limit["seasoned"], limit["wandering"] = True, False


def limit_shared(limits: np.ndarray, numbers: Mapping[str, int]) -> np.ndarray:
    """Which sensors their publishers' parts replace. Those judge only strangers, and by range."""
    parts: dict[int, list[int]] = {}
    is_used = is_checked(limits)
    for name in sorted(numbers, key=len, reverse=True):  # parts before wholes
        number, whole = numbers[name], undivided(name)
        is_used[number] |= number in parts
        if whole and whole in numbers and is_used[number]:
            parts.setdefault(numbers[whole], []).append(number)
    for name in CHECK_LIMITS[1:]:
        limits[name][list(parts)] = np.inf
    return np.isin(np.arange(len(limits)), list(parts))
