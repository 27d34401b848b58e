"""A measure's history as the series that a reason carries for plots."""

from itertools import pairwise

from flowwarden.incidents.window_features import OPEN_CONNECTIONS
from flowwarden.network.finding import Measure
from flowwarden.text import SECOND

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
