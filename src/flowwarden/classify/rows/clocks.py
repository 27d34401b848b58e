"""Columns whose values show that they only say when, or which: clocks, counters and random ids.

Data sets run one attack after another, so a model that sees a clock learns the timetable.
"""

import re

import numpy as np
import polars as pl

from flowwarden.tables.column_wording import column_key
from flowwarden.tables.feature_columns import TARGET_PORT, numbers_if_quoted

MIN_ROWS = 50
MIN_IDS = 30
STEPS = 200  # A column is looked at in this many steps, so that local disorder does not count.
ONE_WAY = 0.93  # of the steps that change it. The rest allows for restarts.
ID_RANGES = (2**16, 2**31, 2**32)


def clocks_and_ids(
    features: pl.DataFrame, times: np.ndarray | None, is_normal: np.ndarray
) -> dict[str, str]:
    """Each such column, with what it holds."""
    orders = [] if times is None else [np.argsort(times, kind="stable")]
    # Where the file is not in order of time, a column that rises is what it was sorted by.
    if times is None or _runs_one_way(times):
        orders.append(np.arange(features.height))
    found = {}
    for column in map(numbers_if_quoted, features):
        if not column.dtype.is_numeric():
            continue
        values = column.cast(pl.Float64).to_numpy()
        if any(_is_clock(values[order], is_normal[order], times is not None) for order in orders):
            found[column.name] = "clocks and counters"
        elif _is_random_id(values) and not re.fullmatch(TARGET_PORT, column_key(column.name)):
            found[column.name] = "identifiers"
    return found


def _is_clock(values: np.ndarray, is_normal: np.ndarray, is_timed: bool) -> bool:
    """It must run in normal rows: if an attack ends at once, its durations fall too."""
    filled = np.isfinite(values)
    values, normal = values[filled], values[filled & is_normal]
    if not _runs_one_way(values) or (len(normal) >= MIN_ROWS and not _runs_one_way(normal)):
        return False
    # With no time to check against, a long tail marks sizes that the file was sorted by.
    low, most, high = np.quantile(values, [0, 0.9, 1])
    return is_timed or most - low > 0.1 * (high - low)


def _runs_one_way(values: np.ndarray) -> bool:
    if len(values) < MIN_ROWS:
        return False
    steps = np.diff(values[:: len(values) // STEPS + 1])
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    return 2 * (rises + falls) > len(steps) and max(rises, falls) >= ONE_WAY * (rises + falls)


def _is_random_id(values: np.ndarray) -> bool:
    """Whole numbers spread evenly over 16 or 32 bits, but for rows that have none."""
    ids = values[values > 0]
    ids = np.sort(ids[:: len(ids) // 2000 + 1])
    if len(ids) < MIN_IDS or ids[-1] >= ID_RANGES[-1] or (ids % 1).any():
        return False
    span = next(span for span in ID_RANGES if ids[-1] < span)
    # Kolmogorov and Smirnov's distance, against what chance passes once in a thousand.
    distance = np.abs(ids / span - (np.arange(len(ids)) + 0.5) / len(ids)).max()
    is_even = distance < max(1.95 / np.sqrt(len(ids)), 0.08)
    return bool(is_even and 2 * len(np.unique(ids)) > len(ids))
