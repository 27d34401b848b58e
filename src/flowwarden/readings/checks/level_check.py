"""Whether a sensor's running mean has moved.

Until its slow cycles are known, a slow change may be the time of day. So its usual levels drift
along with it, and only a step counts.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.readings.checks.recent_readings import LEVEL_READINGS
from flowwarden.readings.readings import Record

_WARM, _DRIFT, _LONGEST_STEP = 3 * LEVEL_READINGS, 128, 512  # readings
_ABRUPT = 2 * LEVEL_READINGS
_RECOVERED = 0.3  # of a step's height: a plant seldom returns exactly to where it was
LEVEL_FIELDS = [
    ("drift", "f8"),  # the sensor's slow mean, less the learned one
    ("followed", "i8"),  # readings in that slow mean
    ("side", "f8"),  # a running mean: 1 for a reading above that slow mean, and -1 below
    ("stepped", "i8"),  # for how many readings
    ("height", "f8"),  # the step's greatest distance from the slow mean; negative if it is down
]


@kernel
def follow_level(limit: Record, trail: Record, watch: Record, is_flagged: bool) -> None:
    away = trail.last - limit.mean - watch.drift
    watch.side += (np.sign(away) - watch.side) / LEVEL_READINGS
    # It must not drift into what may be the beginning of a step.
    if not is_flagged and (watch.followed < _warm(limit) or _moved(limit, trail, watch) <= 0):
        watch.followed += 1
        watch.drift += away / min(watch.followed, _DRIFT)


@kernel
def level_score(limit: Record, trail: Record, watch: Record, coarse: float) -> float:
    """At least 1 if it has moved, and else 0. `coarse` is what rounding may account for."""
    moved = _moved(limit, trail, watch) - coarse
    has_moved = moved > limit.level_margin and trail.count >= _warm(limit)
    if limit.drifting:
        _follow_step(limit, trail, watch, has_moved)
    else:
        watch.stepped = watch.stepped + 1 if has_moved else 0
    return max(moved / limit.level_margin, 1.0) if watch.stepped else 0.0


@kernel
def is_grave_step(limit: Record, trail: Record, watch: Record) -> bool:
    """Abrupt, and far from every level of a whole day: the time of day does not explain it."""
    far = max(1.5 * (limit.level_high - limit.level_low), 2 * limit.deviation)
    is_abrupt = 0 < watch.stepped <= _ABRUPT
    return limit.whole_day > 0 and is_abrupt and _moved(limit, trail, watch) > far


@kernel
def _follow_step(limit: Record, trail: Record, watch: Record, has_moved: bool) -> None:
    height = trail.level - limit.mean - watch.drift
    beyond = max(limit.low - trail.level, trail.level - limit.high)
    if beyond > (limit.high - limit.low) / 2 and limit.low <= trail.last <= limit.high:
        # The level of wild readings would linger, and accuse the true ones that follow.
        trail.level = limit.mean + watch.drift
        _end_step(watch)
    elif not watch.stepped:
        # One wild reading moves the level too, but a step has most readings on its side.
        if has_moved and watch.followed >= _warm(limit) and watch.side * np.sign(height) > 0.5:
            watch.stepped, watch.height = 1, height
    elif height / watch.height < _RECOVERED or watch.stepped >= _LONGEST_STEP:
        _end_step(watch)
    else:
        watch.stepped += 1
        watch.height = height if abs(height) > abs(watch.height) else watch.height


@kernel
def _end_step(watch: Record) -> None:
    """Wherever the sensor settles after a lasting step is its usual level from then on."""
    if watch.stepped > _ABRUPT:
        watch.followed = 0
    watch.side, watch.stepped = 0.0, 0


@kernel
def _warm(limit: Record) -> int:
    """Readings before a level is judged. Few are needed where every time of day was learned."""
    return LEVEL_READINGS if limit.drifting and limit.whole_day else _WARM


@kernel
def _moved(limit: Record, trail: Record, watch: Record) -> float:
    """How far it is outside the usual levels, whether or not those have drifted along."""
    below, above = limit.level_low - trail.level, trail.level - limit.level_high
    return min(max(below, above), max(below + watch.drift, above - watch.drift))
