"""LightGBM: the baseline that the papers' methods have to beat."""

from dataclasses import replace

import lightgbm
import numpy as np

from flowwarden.detectors.base import Detector, FitData, settings
from flowwarden.detectors.plain.layers import Chain, Stages
from flowwarden.detectors.trees.forest import Forest
from flowwarden.detectors.trees.tree_conversion import from_lightgbm


@settings
class LightGBM(Detector):
    """LightGBM's defaults, but for a leaf penalty, without which rare classes make it diverge.

    Args:
        rounds: Trees for each class.
        rate: The learning rate.
        leaves: The most in a tree.
        leaf_rows: The fewest rows in a leaf; fewer in a tiny table.
        leaf_penalty: The L2 penalty on a leaf's value.
        feature_share: The share of the features that each tree may use.
        max_bins: The most bins that a feature is cut into.
    """

    rounds: int = 100
    rate: float = 0.1
    leaves: int = 31
    leaf_rows: int = 20
    leaf_penalty: float = 1.0
    feature_share: float = 1.0
    max_bins: int = 255

    def _fit(self, examples: FitData) -> Chain:
        binary = examples.classes == 2
        parameters = {
            "objective": "binary" if binary else "multiclass",
            "num_class": 1 if binary else examples.classes,
            "learning_rate": self.rate,
            "num_leaves": self.leaves,
            # A tiny table could otherwise not be split at all.
            "min_data_in_leaf": min(self.leaf_rows, max(1, len(examples.rows) // 20)),
            "min_data_in_bin": 1,
            "lambda_l2": self.leaf_penalty,
            "feature_fraction": self.feature_share,
            "max_bin": self.max_bins,
            "use_missing": False,
            "seed": self._seed(),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        rows = lightgbm.Dataset(
            examples.rows.astype(np.float32, copy=False), examples.labels, weight=examples.weights
        )
        classifier = from_lightgbm(lightgbm.train(parameters, rows, self.rounds))
        self.stages_ = rounds_of(classifier)
        return classifier


def rounds_of(boosted: Chain) -> Stages:
    """Boosted trees as they stood after some of their rounds."""
    forest, last = boosted.steps
    assert isinstance(forest, Forest)
    rounds = np.unique(np.ceil(np.linspace(0.2, 1, 12) ** 3 * len(forest.trees) / forest.outputs))
    early = (replace(forest, trees=forest.trees[: int(n) * forest.outputs]) for n in rounds)
    return Stages("round", rounds.tolist(), [Chain((trees, last)) for trees in early])
