"""The scikit-learn contract, written once. A detector supplies only how it is fitted."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from flowwarden.detectors.plain.layers import Chain
from flowwarden.errors import InputError
from flowwarden.packing import Packed

FLOATS = [np.float64, np.float32]


@dataclass_transform(kw_only_default=True)
def settings(estimator: Any) -> Any:
    """Makes a class's fields its keyword parameters, as scikit-learn wants them: only stored."""
    return dataclass(estimator, kw_only=True, eq=False, repr=False)


class FitData(NamedTuple):
    rows: np.ndarray  # the labelled ones
    labels: np.ndarray  # class indices
    classes: int
    every_row: np.ndarray  # the unlabelled ones too
    weights: np.ndarray | None = None  # of the labelled ones, all above 0

    def relative_weights(self) -> np.ndarray:
        """With a mean of 1, so that a rate of descent keeps its meaning."""
        return (
            np.ones(len(self.rows)) if self.weights is None else self.weights / self.weights.mean()
        )

    def one_hot(self) -> np.ndarray:
        return np.eye(self.classes, dtype=np.float32)[self.labels]

    def only(self, chosen: np.ndarray) -> "FitData":
        weights = None if self.weights is None else self.weights[chosen]
        return self._replace(rows=self.rows[chosen], labels=self.labels[chosen], weights=weights)


@settings
class Seeded(BaseEstimator):
    """An estimator whose randomness is explicit.

    Args:
        random_state: The seed. The same seed and rows give the same model.
    """

    random_state: int | np.random.RandomState | None = 0

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=FLOATS)


@settings
class Detector(ClassifierMixin, Seeded):
    """A classifier that predicts from plain arrays, exactly as its saved form does.

    One that learns step by step leaves `stages_`: itself at some points of its training.

    Args:
        unlabelled: The label of rows that belong to no class. Methods that can use such rows do.
    """

    unlabelled: object = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn afresh.

        Args:
            X: Finite numbers, (rows, features).
            y: Each row's class, or `unlabelled`.
            sample_weight: How many rows each counts as, in what is learned from labels. Scaling
                and unsupervised layers count every row once. A row of weight 0 is left out.
        """
        self.scorer_: Chain | None = self._fit(self._examples(X, y, sample_weight, first=True))
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        rows = self._rows(X)
        return self.scorer().probabilities(rows)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def scorer(self) -> Chain:
        check_is_fitted(self, "scorer_")
        assert self.scorer_ is not None
        return self.scorer_

    def pack(self) -> Packed:
        """For `load_scorer`. The columns of its probabilities are those of `classes_`."""
        return self.scorer().pack()

    def _fit(self, examples: FitData) -> Chain:
        raise NotImplementedError

    def _examples(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        first: bool,
        classes: ArrayLike | None = None,
    ) -> FitData:
        rows, targets = validate_data(self, X, y, reset=first, dtype=FLOATS)
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(rows))
        if weights is not None:
            rows, targets, weights = (part[weights > 0] for part in (rows, targets, weights))
        known = np.ones(len(rows), bool) if self.unlabelled is None else targets != self.unlabelled
        targets = targets[known]
        if first:
            named = targets if classes is None else np.asarray(classes)
            check_classification_targets(named)
            self.classes_: np.ndarray = np.unique(named[named != self.unlabelled])
            if len(self.classes_) < 2:
                raise InputError(f"the labels name {len(self.classes_)} class; two are needed")
        if not np.isin(targets, self.classes_).all():
            raise InputError("a label is not among the classes given to the first `partial_fit`")
        labels = np.searchsorted(self.classes_, targets)
        labelled = rows if known.all() else rows[known]
        weights = None if weights is None else weights[known]
        return FitData(labelled, labels, len(self.classes_), rows, weights)


@settings
class StreamingDetector(Detector):
    """A closed-form method: it keeps sums, so a table may be larger than memory."""

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more. The first chunk sets the scaling and hidden layers: make it a fair sample.

        Args:
            X: As for `fit`.
            y: As for `fit`.
            classes: All the classes, if the first chunk lacks some.
            sample_weight: As for `fit`.
        """
        first = not hasattr(self, "scorer_")
        examples = self._examples(X, y, sample_weight, first, classes)
        if first:
            self._start(examples)
        self._add(examples)
        self.scorer_ = None  # solved when it is next wanted
        return self

    def scorer(self) -> Chain:
        check_is_fitted(self, "scorer_")
        if self.scorer_ is None:
            self.scorer_ = self._solve()
        return self.scorer_

    def _fit(self, examples: FitData) -> Chain:
        self._start(examples)
        self._add(examples)
        return self._solve()

    def _start(self, examples: FitData) -> None:
        raise NotImplementedError

    def _add(self, examples: FitData) -> None:
        raise NotImplementedError

    def _solve(self) -> Chain:
        raise NotImplementedError


def _checked_weights(sample_weight: ArrayLike, rows: int) -> np.ndarray:
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight is one finite number of 0 or more for each row")
    if not weights.any():
        raise InputError("every sample weight is zero")
    return weights


def hold_out(
    labels: np.ndarray, share: float, limit: int, random: np.random.Generator
) -> np.ndarray:
    """Marks a share of each class, of about `limit` rows at most, but never a class's last row."""
    share, held = min(share, limit / max(len(labels), 1)), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        held[members[: min(len(members) - 1, max(1, round(share * len(members))))]] = True
    return held
