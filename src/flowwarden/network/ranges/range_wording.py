"""Evidence in words."""

import math
from itertools import pairwise

import numpy as np

from flowwarden.incidents.attack_kinds import ATTACK_PHRASES
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.window_features import (
    FEATURES,
    FLOORS,
    MINUTE,
    NAMES,
    OPEN_CONNECTIONS,
    SCALES,
    cell_name,
)
from flowwarden.network.baselines.window_scorers import Novelty
from flowwarden.network.finding import Measure
from flowwarden.network.windows.windows import Side
from flowwarden.text import SECOND, duration

FEWEST_IN_A_STEP = 6  # A rate over fewer events than this is mostly noise.


def rate_series(measure: Measure, seconds: int) -> list[tuple[int, float]]:
    """(time, amount for each `seconds`). A point has the rate since the point before it."""
    history = measure.history
    if measure.feature == OPEN_CONNECTIONS or len(history) < 3:
        return [(round(time * SECOND), value) for time, value in history]
    lead_in, began, *later = history
    step = max(FEWEST_IN_A_STEP * (later[-1][0] - began[0]) / max(later[-1][1], 1), 1)
    kept = [lead_in, began]
    for point in later[:-1]:
        if min(point[0] - kept[-1][0], later[-1][0] - point[0]) >= step:
            kept.append(point)
    points = [
        (time, seconds * (value - before) / max(time - since, 1))
        for (since, before), (time, value) in pairwise([*kept, later[-1]])
    ]
    # Both rates hold from the start of their stretch, so a line shows a step and no slope.
    onset = [(began[0] + 1, points[1][1])] if points[1][0] > began[0] + 1 else []
    points = [(lead_in[0], points[0][1]), points[0], *onset, *points[1:]]
    return [(round(time * SECOND), round(rate, 2)) for time, rate in points]


WINDOWS = ("in 5 seconds", "in a minute", "in 10 minutes", "in an hour")


def implied_by(measures: list[Measure]) -> set[str]:
    """The features whose reasons would only say the same again."""
    return {name for measure in measures for name in FEATURES[measure.feature].explains}


def amount(feature: int, count: float) -> str:
    if FEATURES[feature].unit != "bytes":
        return f"{count:,.0f}"
    power = min(int(math.log10(max(count, 1))) // 3, 4)
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def deed(role: int, feature: int, count: float) -> str:
    text = FEATURES[feature].deeds[role].format(amount(feature, count))
    for noun in ("malformed MQTT message", "successful login"):
        text = text.replace(f" 1 {noun}s", f" a {noun}")
    return text


def quoted_scale(measure: Measure) -> int:
    """The shortest window that is over its limit and, for distinct things, holds most of them."""
    over = [s for s in range(len(SCALES)) if measure.peak[s] > measure.limit[s]] or [MINUTE]
    if FEATURES[measure.feature].is_count:
        return MINUTE if MINUTE in over and measure.peak[MINUTE] > 2 * measure.peak[0] else over[0]
    most = max(measure.peak[scale] for scale in over)
    return next(scale for scale in over if measure.peak[scale] >= 0.9 * most)


def measure_name(measure: Measure) -> str:
    return cell_name(measure.role, measure.feature, quoted_scale(measure))


def range_reason(measure: Measure, seconds: float) -> Reason:
    """`seconds` is how long the incident has lasted."""
    feature, scale = measure.feature, quoted_scale(measure)
    seen, usual, limit = measure.peak[scale], measure.usual[scale], measure.limit[scale]
    within = "at once" if feature == OPEN_CONNECTIONS else WINDOWS[scale]
    total = max(measure.total, seen) if FEATURES[feature].is_count else seen
    bound = limit if measure.scope == "anywhere" else usual
    most = f"at most {amount(feature, bound)}" if bound >= 1 else "none"
    what = f"{deed(measure.role, feature, seen)} {within}"
    if seconds <= 1.5 * SCALES[scale] and feature != OPEN_CONNECTIONS:
        what = f"{deed(measure.role, feature, total)} in {duration(seconds)}"
        most += f" {within}" if bound >= 1 else ""
    elif total > 1.1 * seen:
        whole = deed(measure.role, feature, total)
        what = f"{whole} in {duration(seconds)}, up to {amount(feature, seen)} {within}"
    against = {
        "own": f"usually {most}",
        "site": f"the usual for any device here is {most}",
        "anywhere": f"the usual anywhere is {most}",
    }[measure.scope]
    return Reason(
        measure_name(measure),
        seen,
        usual,
        f"{measure.address} {what}; {against}.",
        "fact" if NAMES[feature] == "violations" else "range",
        measure.address,
        FEATURES[feature].unit,
        [(time, rate, 0, bound) for time, rate in rate_series(measure, SCALES[scale])],
    )


def supporting_reason(side: Side, feature: int) -> Reason:
    scale = int(np.argmax(side.counts[feature] > FLOORS[feature]))
    seen = float(side.counts[feature, scale])
    text = f"{side.address} {deed(side.role, feature, seen)} {WINDOWS[scale]}."
    name = cell_name(side.role, feature, scale)
    return Reason(name, seen, 0, text, "fact", side.address, FEATURES[feature].unit)


def kind_sentence(kind: str) -> str:
    return f"The classifier recognises this pattern as {ATTACK_PHRASES.get(kind, kind)}."


def kind_reason(address: str, kind: str, chance: float) -> Reason:
    return Reason("kind", round(chance, 2), 0, kind_sentence(kind), "kind", address)


def novelty_reason(address: str, role: int, minute: np.ndarray, novelty: Novelty) -> Reason:
    feature, usual = novelty.explain(minute)
    text = (
        f"{address} had a minute unlike any that was learned: it "
        f"{deed(role, feature, minute[feature])}, where the nearest had {amount(feature, usual)}."
    )
    name, unit = cell_name(role, feature, MINUTE), FEATURES[feature].unit
    return Reason(name, float(minute[feature]), round(usual, 2), text, "novelty", address, unit)
