"""Means over repeated runs, and how far they can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

_FLOORS = {"mcc": -1.0}


def summarised(runs: Sequence[dict[str, Any]], test_share: float) -> dict[str, Any]:
    """Each figure's mean, and under `intervals` its 95% interval by Student's t.

    `test_share` is that of random splits, or 0 if the test rows stay the same. Random splits
    share rows, so their runs agree too well; Nadeau and Bengio's (2003) term allows for that.
    """
    means, intervals = {}, {}
    for name in runs[0]:
        values = [run[name] for run in runs]
        if not all(isinstance(value, float) for value in values):
            continue
        means[name] = mean = float(np.mean(values))
        variance = np.var(values, ddof=1) * (1 / len(runs) + test_share / (1 - test_share))
        reach = float(stdtrit(len(runs) - 1, 0.975) * np.sqrt(variance))
        if not name.endswith(("seconds", "ratio")):
            intervals[name] = [max(mean - reach, _FLOORS.get(name, 0.0)), min(mean + reach, 1.0)]
    return means | {"repeats": len(runs), "intervals": intervals}


def figures_of(metrics: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """As a table's row, with any interval as NAME_low and NAME_high."""
    row = {}
    for name in names:
        row[name] = metrics[name]
        if name in metrics.get("intervals", ()):
            row[f"{name}_low"], row[f"{name}_high"] = metrics["intervals"][name]
    return row
