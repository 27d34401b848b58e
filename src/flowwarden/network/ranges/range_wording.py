"""Evidence in words."""

import math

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


def counted_series(measure: Measure, seconds: int, most: float) -> list[tuple[int, float]]:
    """(time, what was counted in the `seconds` up to it), from the start of the incident.

    Between two looks the counts are taken to have come evenly, so `most` bounds them.
    """
    times, totals = np.array(measure.history, float).T
    if measure.feature != OPEN_CONNECTIONS:
        before = np.interp(times - seconds, times, totals, left=0)
        totals = np.clip(totals - before, 0, most).round()
    return [
        (round(time * SECOND), total)
        for time, total in zip(times.tolist(), totals.tolist(), strict=True)
    ]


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
    what, seen_at_most = f"{deed(measure.role, feature, seen)} {within}", seen
    if seconds <= 1.5 * SCALES[scale] and feature != OPEN_CONNECTIONS:
        what = f"{deed(measure.role, feature, total)} in {duration(seconds)}"
        most += f" {within}" if bound >= 1 else ""
        seen_at_most = total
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
        [(*point, 0, bound) for point in counted_series(measure, SCALES[scale], seen_at_most)],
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
