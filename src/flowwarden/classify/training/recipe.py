"""Which detector to train, and how: one of ours by name or configured, or another classifier."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from flowwarden.detectors.detector_names import DETECTORS, UNLABELLED, make_detector
from flowwarden.detectors.plain.layers import softmax
from flowwarden.errors import InputError


@dataclass(frozen=True)
class Recipe:
    detector: Any = "auto"  # a name, or an estimator
    false_alarms: float = 0.01
    seed: int = 0
    title: str = ""  # the user's name for it
    features: int | None = None  # how many columns to select; None for all

    def __post_init__(self) -> None:
        if isinstance(self.detector, str):
            if self.detector not in ("auto", *DETECTORS):
                choices = ", ".join(("auto", *DETECTORS))
                raise InputError(f"no detector is called {self.detector!r}; choose from {choices}")
        elif not _is_classifier(self.detector):
            raise InputError(
                f"{self.name} is neither a detector's name nor a classifier, such as OnlineELM()"
            )
        if not 0 < self.false_alarms <= 0.5:
            raise InputError(
                f"--false-alarms is a share of the normal rows, above 0 and up to 0.5, not "
                f"{self.false_alarms:g}; 0.01 means 1%"
            )
        if self.features is not None and not (
            isinstance(self.features, Integral) and self.features > 0
        ):
            raise InputError(f"--features is a number of columns, 1 or more, not {self.features!r}")

    @property
    def name(self) -> str:
        return self.title or " ".join(str(self.detector).split())

    @property
    def is_auto(self) -> bool:
        return isinstance(self.detector, str) and self.detector == "auto"

    @property
    def is_foreign(self) -> bool:
        return not isinstance(self.detector, str) and not hasattr(self.detector, "scorer")

    @property
    def can_stream(self) -> bool:
        return not self.is_auto and hasattr(self.estimator(), "partial_fit")

    def estimator(self) -> Any:
        """An unfitted one. The seed is added to each `random_state` that it was given."""
        from sklearn.base import clone

        if isinstance(self.detector, str):
            return make_detector(self.detector, self.seed)
        seeds = {
            name: (own or 0) + self.seed
            for name, own in self.detector.get_params().items()
            if name.endswith("random_state") and isinstance(own, int | None)
        }
        copy = clone(self.detector).set_params(**seeds)
        return (
            ForeignClassifier(copy) if self.is_foreign else copy.set_params(unlabelled=UNLABELLED)
        )


def _is_classifier(candidate: Any) -> bool:
    from sklearn.base import is_classifier

    is_estimator = hasattr(candidate, "__sklearn_tags__") and not isinstance(candidate, type)
    return is_estimator and is_classifier(candidate)


@dataclass
class ForeignClassifier:
    """Stands in for one of our estimators and for its scorer. It cannot be saved."""

    classifier: Any

    def fit(self, rows: np.ndarray, classes: np.ndarray) -> "ForeignClassifier":
        labelled = classes != UNLABELLED
        self.classifier.fit(rows[labelled], classes[labelled])
        return self

    def scorer(self) -> "ForeignClassifier":
        return self

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """Or what ranks rows as they would."""
        if hasattr(self.classifier, "predict_proba"):
            return self.classifier.predict_proba(rows)
        if hasattr(self.classifier, "decision_function"):
            margins = self.classifier.decision_function(rows).astype(float)
            return softmax(np.c_[0 * margins, margins] if margins.ndim == 1 else margins)
        return np.eye(len(self.classifier.classes_))[self.classifier.predict(rows)]
