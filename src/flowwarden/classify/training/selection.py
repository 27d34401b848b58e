"""Choosing the few columns that tell the classes apart, for any detector."""

import numpy as np

from flowwarden.classify.training.examples import TRIAL_CELLS, Examples

KEPT_SHARE = 0.7  # of the columns, in each round
MAX_CLASS_WEIGHT = 10


def ranked_columns(examples: Examples, seed: int) -> list[int]:
    """The source columns, best first, by recursive elimination under boosted trees.

    Columns that say the same thing share their credit. As the weakest go, those that stay gain it,
    so the first few differ from one another, as they would not if each were judged alone.
    """
    labelled = examples.where(examples.classes >= 0)
    few = labelled.within(labelled.cells_by_class(TRIAL_CELLS) // 2, seed)
    left, dropped = np.unique(few.sources), list[int]()
    while len(left) > 1:
        order = left[np.argsort(-_gains(few, left, seed), kind="stable")]
        count = max(1, int(KEPT_SHARE * len(left))) if len(left) > 8 else len(left) - 1
        left, dropped = np.sort(order[:count]), order[count:].tolist() + dropped
    return left.tolist() + dropped


def _gains(examples: Examples, columns: np.ndarray, seed: int) -> np.ndarray:
    import lightgbm  # slow to import, and not needed without --features

    used = np.isin(examples.sources, columns)
    counts = np.bincount(examples.classes)
    weights = np.sqrt(counts.max() / counts[examples.classes]).clip(max=MAX_CLASS_WEIGHT)
    parameters = {
        "objective": "multiclass",
        "num_class": len(counts),
        "learning_rate": 0.3,
        "num_leaves": 15,
        "min_data_in_leaf": min(10, max(1, len(weights) // 20)),
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "lambda_l2": 1.0,
        "max_bin": 63,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(examples.matrix[:, used], examples.classes, weight=weights)
    gains = lightgbm.train(parameters, rows, 15).feature_importance("gain")
    return np.bincount(examples.sources[used], gains, columns.max() + 1)[columns]
