"""The papers' baselines that scikit-learn has, each turned into plain arrays."""

import warnings

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from flowwarden.detectors.base import Detector, FitData, hold_out, settings
from flowwarden.detectors.plain.heads import Bayes, Radial, RankingBayes
from flowwarden.detectors.plain.layers import Chain, Layer, Scale, softmax_of
from flowwarden.detectors.plain.scorer import require
from flowwarden.detectors.trees.tree_conversion import from_scikit_learn

MIN_VARIANCE = 1e-12


@settings
class RandomForest(Detector):
    """scikit-learn's random forest.

    Args:
        trees: How many.
        max_depth: The most splits from root to leaf, or None for no limit.
    """

    trees: int = 100
    max_depth: int | None = None

    def _fit(self, examples: FitData) -> Chain:
        forest = RandomForestClassifier(
            self.trees, max_depth=self.max_depth, random_state=self._seed(), n_jobs=-1
        )
        return from_scikit_learn(
            forest.fit(examples.rows, examples.labels, examples.weights).estimators_
        )


@settings
class DecisionTree(Detector):
    """Splits by entropy, as J48 does, but is not pruned.

    Args:
        max_depth: The most splits from root to leaf, or None for no limit. 1 is the decision stump.
    """

    max_depth: int | None = None

    def _fit(self, examples: FitData) -> Chain:
        tree = DecisionTreeClassifier(
            criterion="entropy", max_depth=self.max_depth, random_state=self._seed()
        )
        return from_scikit_learn([tree.fit(examples.rows, examples.labels, examples.weights)])


@settings
class NaiveBayes(Detector):
    """Gaussian naive Bayes on z-scored rows.

    Args:
        smoothing: The share of the largest variance that is added to each.
    """

    smoothing: float = 1e-9

    def _fit(self, examples: FitData) -> Chain:
        scale = Scale.z_score(examples.rows)
        bayes = GaussianNB(var_smoothing=self.smoothing)
        bayes.fit(
            scale.transform(examples.rows).astype(np.float64), examples.labels, examples.weights
        )
        return Chain((scale, plain_bayes(bayes)))


def plain_bayes(bayes: GaussianNB, floor: float | np.ndarray = 0.0) -> Bayes:
    parts = bayes.class_prior_, bayes.theta_, np.maximum(bayes.var_ + floor, MIN_VARIANCE)
    return RankingBayes(*(part.astype(np.float64) for part in parts))


@settings
class SVM(Detector):
    """One machine for each class. Its probabilities are a softmax of margins: a ranking only.

    Args:
        kernel: `rbf` or `linear`.
        C: The cost of a row on the wrong side of the margin.
        max_rows: Training is far from linear in the rows, so it samples about this many, from every
            class.
    """

    kernel: str = "rbf"
    C: float = 1.0
    max_rows: int = 20_000

    def _fit(self, examples: FitData) -> Chain:
        require(self.kernel in ("rbf", "linear"), "the kernel must be rbf or linear")
        if (spare := len(examples.rows) - self.max_rows) > 0:
            random = np.random.default_rng(self._seed())
            examples = examples.only(~hold_out(examples.labels, 1.0, spare, random))
        scale = Scale.z_score(examples.rows)
        if self.kernel == "rbf":
            return self._radial(examples, scale)
        linear = LinearSVC(C=self.C, dual=False, tol=1e-3)
        _fit_within_budget(linear, scale.transform(examples.rows), examples)
        return Chain((scale, softmax_of(linear.coef_.T, linear.intercept_)))

    def _radial(self, examples: FitData, scale: Scale) -> Chain:
        scale.spread *= np.sqrt(scale.n_inputs)  # gamma = 1 / features
        rows = scale.transform(examples.rows)
        rivals = range(examples.classes) if examples.classes > 2 else [1]
        weights, bias = np.zeros((len(rows), len(rivals))), np.zeros(len(rivals))
        for column, label in enumerate(rivals):
            machine = SVC(C=self.C, gamma=1.0).fit(rows, examples.labels == label, examples.weights)
            weights[machine.support_, column] = machine.dual_coef_[0]
            bias[column] = machine.intercept_[0]
        support = weights.any(axis=1)
        return Chain((scale, Radial(rows[support]), softmax_of(weights[support], bias)))


@settings
class MLP(Detector):
    """scikit-learn's network, standing for the papers' ANN and MLP.

    Args:
        units: Of its one hidden layer.
        epochs: The most passes over the rows.
    """

    units: int = 100
    epochs: int = 50

    def _fit(self, examples: FitData) -> Chain:
        scale = Scale.z_score(examples.rows)
        network = MLPClassifier(
            (self.units,), learning_rate_init=3e-3, max_iter=self.epochs, random_state=self._seed()
        )
        _fit_within_budget(network, scale.transform(examples.rows), examples)
        (inner, outer), (inner_bias, outer_bias) = network.coefs_, network.intercepts_
        return Chain((scale, Layer(inner, inner_bias, "relu"), softmax_of(outer, outer_bias)))


def _fit_within_budget(estimator: BaseEstimator, rows: np.ndarray, examples: FitData) -> None:
    """Stopping at the limit of iterations is intended."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(rows, examples.labels, sample_weight=examples.weights)
