"""The checks of each sensor by itself: range, jump, level, frozen and replay."""

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.readings.checks.level_check import (
    LEVEL_FIELDS,
    follow_level,
    is_grave_step,
    level_score,
)
from flowwarden.readings.checks.recent_readings import (
    LEVEL_READINGS,
    POWERS,
    TRAIL,
    follow,
    follow_decimals,
    follow_echo,
    new_passages,
)
from flowwarden.readings.readings import CONTEXT, FINDING, Check, Readings, Record

# A limit that is infinite turns its check off.
LIMIT = np.dtype(
    [
        (name, "f8")
        for name in (
            *("mean", "deviation", "low", "high", "interval", "decimals", "small_step"),  # learned
            *("margin", "level_low", "level_high", "level_margin", "jump", "run", "echo"),
            "seasoned",  # 1 if it was learned for long enough to rule out a slow cycle
            "practised",  # 1 if the size of its changes is known
            "wandering",  # 1 if its range may be much wider than was seen: only leaps from it count
            "restless",  # 1 if it hardly ever reads the same twice
            "whole_day",  # 1 if it was learned through every time of day
            "drifting",  # 1 if its usual levels follow a slow change, so that only a step counts
            "signed",  # 1 for a 16-bit register that may pass zero
        )
    ]
)
_WATCH = np.dtype(
    [
        ("anchor", "f8"),  # the last reading that was believed
        ("waited", "f8"),  # for the latest reading
        ("heat", "f8"),  # rises with each reading that is not, and fades
        *LEVEL_FIELDS,
        ("doubted", "i8"),
        ("strays", "i8"),  # readings outside its range, each soon after the one before
        ("strayed_at", "i8"),  # the count of readings at the latest
        *(("usual_low", "f8"), ("usual_high", "f8")),  # the band drawn under flagged readings
        ("streak", "i8"),
        ("unquoted", "i8"),
        ("sudden", "?"),
        ("zeroed", "?"),
        ("crept", "?"),  # It left its range by small steps.
    ],
    align=True,
)
_RECENT = np.dtype([("time", "i8"), ("value", "f8"), ("believed", "?")], align=True)
_HOT = 2.2  # three readings in a row, or four that alternate with true ones
_FADING = 0.8
_MAX_DOUBTED = 32  # then the level that a sensor jumped to is taken as its new one
_STRAYS, _STRAY_READINGS = 3, 64
_GAP, _LONG_GAP = 3, 30  # intervals


class Checks:
    def __init__(self, limits: np.ndarray) -> None:
        count = len(limits)
        self._watches = np.zeros(count, _WATCH)
        self._state = limits, np.zeros(count, TRAIL), self._watches, new_passages()
        self._recent = np.zeros((count, CONTEXT), _RECENT)

    def check(self, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
        """The findings, and for each reading the decimals to which its sensor is now written."""
        count = len(readings.value)
        findings = np.empty(count + CONTEXT * min(count, len(self._watches)), FINDING)
        decimals = np.empty(count, np.uint8)
        columns = readings.time, readings.sensor, readings.value, readings.value.view(np.int64)
        found = _check(columns, self._state, self._recent, findings, decimals)
        return findings[:found].copy(), decimals

    def doubted(self) -> np.ndarray:
        """The sensors whose latest readings were strange, flagged yet or not."""
        return np.flatnonzero((self._watches["heat"] > 0.5) | (self._watches["streak"] > 0))


@entry
def _check(
    columns: tuple, state: tuple, recent: np.ndarray, out: np.ndarray, decimals: np.ndarray
) -> int:
    times, sensors, values, bits = columns
    limits, trails, watches, passages = state
    found = 0
    for i in range(len(values)):
        sensor, time, value = sensors[i], times[i], values[i]
        limit, trail, watch = limits[sensor], trails[sensor], watches[sensor]
        watch.waited = abs(time - trail.time)
        if watch.waited > _GAP * limit.interval or trail.count == 0:
            _start_again(limit, trail, watch, value)
        if follow(trail, time, value, bits[i]):
            follow_decimals(trail, int(limit.decimals))
            if limit.echo < np.inf:
                follow_echo(trail, sensor, passages)
        decimals[i] = trail.decimals
        verdict = _verdict(limit, trail, watch)
        if limit.drifting:
            follow_level(limit, trail, watch, verdict[0] > 0)
        if verdict[0]:
            watch.streak += 1
            wanted = min(watch.unquoted, CONTEXT)
            _find_usual(limit, watch, recent[sensor], trail.count, wanted)
            _describe(out[found], verdict, limit, trail, watch)
            out[found].sensor, out[found].origin = sensor, i
            found = _quote(out, found, recent[sensor], trail.count, wanted)
            watch.unquoted = 0
        else:
            watch.streak = 0
            watch.unquoted += 1
            kept = recent[sensor, trail.count % CONTEXT]
            kept.time, kept.value, kept.believed = time, value, watch.heat < 1
    return found


@kernel
def _start_again(limit: Record, trail: Record, watch: Record, value: float) -> None:
    """After a gap anything may have changed, even the number of decimals."""
    watch.anchor = value
    trail.decimals = trail.epoch_decimals = trail.run = 0
    if watch.waited > _LONG_GAP * limit.interval and not watch.stepped:  # A pause ends no step.
        trail.count = watch.unquoted = watch.followed = 0


@kernel
def _verdict(limit: Record, trail: Record, watch: Record) -> tuple:
    """The check that fails (or 0), its score, and whether that is grave."""
    value = trail.last
    if _is_ordinary(limit, trail, watch):
        watch.anchor, watch.crept, watch.zeroed = value, False, False
        return 0, 0.0, False
    coarse = 1 / POWERS[trail.decimals] if trail.decimals < limit.decimals else 0.0
    outside = max(limit.low - value, value - limit.high) - coarse
    watch.crept = outside > 0 and (watch.crept or outside <= limit.margin / 2)
    watch.zeroed = outside > 0 and _is_zeroed(limit, watch, value)
    escaped = outside > limit.margin and not (limit.wandering and watch.crept)
    away = abs(value - watch.anchor) - coarse if watch.doubted < _MAX_DOUBTED else 0.0
    if away > limit.jump:
        away /= max(watch.waited / limit.interval, 1)
    if away > limit.jump and abs(value - limit.mean) < abs(watch.anchor - limit.mean) - limit.jump:
        away = away * (limit.low <= watch.anchor <= limit.high)  # Coming back is no new fault.
    _heat(limit, trail, watch, escaped, away > limit.jump)
    hot = watch.heat >= _HOT
    level = level_score(limit, trail, watch, coarse)
    if watch.zeroed or (escaped and (hot or (limit.seasoned and outside > 3 * limit.margin))):
        is_sure = watch.sudden or limit.seasoned > 0 or _is_gross(limit, watch, value, outside)
        recurs = _strays_again(trail, watch) and (limit.seasoned > 0 or watch.zeroed)
        return Check.RANGE.value, max(outside / limit.margin, 1.0), (hot and is_sure) or recurs
    if away > limit.jump and hot:
        return Check.JUMP.value, away / limit.jump, limit.practised > 0
    if 10 * coarse <= limit.small_step:  # rounding makes runs and echoes of its own
        resting = value == 0 or outside + 2 * coarse >= 0
        if trail.run > limit.run and not resting:
            return Check.FROZEN.value, trail.run / limit.run, limit.seasoned + limit.restless > 0
        if trail.echo > limit.echo:
            return Check.REPLAY.value, trail.echo / limit.echo, True
    is_grave = is_grave_step(limit, trail, watch)
    if level and (outside <= 0 or limit.drifting or is_grave):
        return Check.LEVEL.value, level, is_grave
    return 0, 0.0, False


@kernel
def _is_zeroed(limit: Record, watch: Record, value: float) -> bool:
    """A finely written sensor that never read zero does not leap to exactly zero by chance."""
    is_fine = limit.small_step * POWERS[int(limit.decimals)] >= 10
    leapt = watch.zeroed or abs(watch.anchor) > min(5 * limit.small_step, limit.deviation)
    return value == 0 and limit.whole_day > 0 and limit.margin < np.inf and is_fine and leapt


@kernel
def _strays_again(trail: Record, watch: Record) -> bool:
    """One wild reading is a glitch, and several are not, even with true ones between them."""
    is_soon = 0 < trail.count - watch.strayed_at <= _STRAY_READINGS
    watch.strays, watch.strayed_at = watch.strays * is_soon + 1, trail.count
    return watch.strays >= _STRAYS


@kernel
def _is_gross(limit: Record, watch: Record, value: float, outside: float) -> bool:
    """A steady sensor has halved or doubled, unseen. The time of day hardly explains that."""
    size = abs(limit.mean)
    is_steady = limit.practised > 0 and limit.high - limit.low < size / 4
    is_far = outside > 3 * limit.margin and not size / 2 <= abs(value) <= 2 * size
    return is_steady and is_far and not watch.crept


@kernel
def _is_ordinary(limit: Record, trail: Record, watch: Record) -> bool:
    """True for nearly every reading, and found without a branch."""
    return (
        (max(limit.low - trail.last, trail.last - limit.high, watch.heat) <= 0)
        & (watch.stepped == 0)
        & (abs(trail.last - watch.anchor) <= limit.jump)
        & (trail.run <= limit.run)
        & (trail.echo <= limit.echo)
        & (max(limit.level_low - trail.level, trail.level - limit.level_high) <= limit.level_margin)
    )


@kernel
def _heat(limit: Record, trail: Record, watch: Record, outside: bool, jumped: bool) -> None:
    if outside or jumped:
        if watch.heat < 0.1:
            # A slow drift carries the level out of its envelope well before the readings.
            before = trail.level - (trail.last - trail.level) / (LEVEL_READINGS - 1)
            room = (limit.level_high - limit.level_low) / 2
            calm = limit.level_low - room <= before <= limit.level_high + room
            watch.sudden = limit.practised > 0 and (jumped or (calm and not limit.wandering))
        watch.heat = watch.heat * _FADING + 1
    elif watch.heat:
        watch.heat = watch.heat * _FADING if watch.heat > 0.1 else 0.0
    watch.doubted = watch.doubted + 1 if jumped else 0
    if not jumped:
        watch.anchor = trail.last


@kernel
def _find_usual(limit: Record, watch: Record, recent: np.ndarray, count: int, wanted: int) -> None:
    """The learned range, stretched to the readings that were believed just before a finding."""
    if wanted == CONTEXT or watch.usual_low == watch.usual_high:
        watch.usual_low, watch.usual_high = limit.low, limit.high
    for back in range(1, wanted + 1):
        earlier = recent[(count - back) % CONTEXT]
        if earlier.believed:
            watch.usual_low = min(watch.usual_low, earlier.value)
            watch.usual_high = max(watch.usual_high, earlier.value)


@kernel
def _describe(finding: Record, verdict: tuple, limit: Record, trail: Record, watch: Record) -> None:
    check, score, finding.grave = verdict
    finding.check, finding.score, finding.streak = check, min(score, 1e6), watch.streak
    finding.moment = finding.time = trail.time
    finding.seen, finding.expected = trail.last, limit.mean
    finding.low, finding.high = watch.usual_low, watch.usual_high
    if check == Check.LEVEL.value:
        finding.expected = limit.mean + watch.drift
        finding.low, finding.high = limit.low + watch.drift, limit.high + watch.drift
    elif check == Check.JUMP.value:
        finding.expected = watch.anchor
        finding.low, finding.high = watch.anchor - limit.jump, watch.anchor + limit.jump
    finding.strength = finding.score


@kernel
def _quote(out: np.ndarray, flagged: int, recent: np.ndarray, count: int, wanted: int) -> int:
    """Follow a finding with the readings before it. Returns the next free index."""
    for back in range(1, wanted + 1):
        out[flagged + back] = out[flagged]
        quoted, earlier = out[flagged + back], recent[(count - back) % CONTEXT]
        quoted.time, quoted.seen, quoted.score = earlier.time, earlier.value, 0
        if quoted.check == Check.JUMP.value and earlier.believed:  # The band moves with them.
            reach = (quoted.high - quoted.low) / 2
            quoted.low, quoted.high = earlier.value - reach, earlier.value + reach
    return flagged + wanted + 1
