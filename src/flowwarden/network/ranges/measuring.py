"""Following one feature of one side while it is out of range.

A measure's history has (seconds since the epoch, all that was counted until then). For open
connections it has their number at that time.
"""

from flowwarden.incidents.window_features import FEATURES, HOUR, OPEN_CONNECTIONS, SCALES
from flowwarden.network.finding import HIGH, LOW, MEDIUM, Measure
from flowwarden.network.ranges.range_limits import Limits
from flowwarden.network.windows.windows import Side, Windows
from flowwarden.text import SECOND

HIGH_FACTOR = 8  # times the medium limit
MAX_HISTORY = 120


def begin(side: Side, limits: Limits, feature: int, scale: int, tick: int) -> Measure:
    """`scale` is that of the shortest window that is over its limit."""
    cell = side.baseline, side.role, feature
    counts, usual = side.counts[feature].tolist(), limits.usual[cell].tolist()
    is_learned = limits.is_learned[cell][0] or limits.is_learned[cell][HOUR]
    total = max(
        [counts[scale], *(n for n, most in zip(counts, usual, strict=True) if most <= n / 5)]
    )
    return Measure(
        side.address,
        side.role,
        feature,
        scope="anywhere" if not is_learned else "own" if side.baseline else "site",
        usual=usual,
        limit=limits.low[cell].tolist(),
        peak=counts,
        latest=counts,
        total=total,
        first_tick=tick,
        tick=tick,
        level=_level(counts, limits.medium[cell].tolist()),
        history=[[tick + 1, total]],
    )


def update(measure: Measure, windows: Windows, side: Side, limits: Limits) -> bool:
    """Whether it goes on. A long window stays over its limit after the cause has gone."""
    feature, tick = measure.feature, windows.tick
    cell, counts = (side.baseline, side.role, feature), side.counts[feature].tolist()
    gained = [
        max(count - before, 0) if measure.tick >= start else count
        for count, before, start in zip(counts, measure.latest, windows.starts, strict=True)
    ]
    elapsed = max(tick - measure.tick, 1)
    measure.latest, measure.tick = counts, tick
    paces = zip(gained, limits.low[cell].tolist(), SCALES, strict=True)
    if not any(gain > limit * min(elapsed / length, 1) for gain, limit, length in paces):
        return False
    measure.total += gained[HOUR]
    measure.peak = list(map(max, measure.peak, counts))
    measure.level = max(measure.level, _level(counts, limits.medium[cell].tolist()))
    # Distinct things are new again in each window.
    more = gained[HOUR] if FEATURES[feature].is_count else max(gained)
    value = counts[1] if feature == OPEN_CONNECTIONS else measure.history[-1][1] + more
    measure.history = [*measure.history, [tick + 1, value]]
    if len(measure.history) > MAX_HISTORY:
        del measure.history[3:-1:2]
    return True


def fit_to_span(measure: Measure, start: int, end: int) -> None:
    """Fit the history to the finding's span."""
    *earlier, (time, value) = measure.history
    if measure.first_tick == measure.tick:
        earlier = [[min(start / SECOND, time - 1), 0]]
    ended = max(end // SECOND + 1, earlier[-1][0] + 1) if earlier else time
    measure.history = [*earlier, [min(time, ended), value]]


def _level(counts: list[float], medium: list[float]) -> int:
    times = max(count / limit for count, limit in zip(counts, medium, strict=True))
    if times <= 1:
        return LOW
    return HIGH if times > HIGH_FACTOR else MEDIUM
