"""Choosing and fitting the classifier that names the attacks which `auto` finds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowwarden.classify.training.examples import FIT_CELLS, TRIAL_CELLS, Examples
from flowwarden.detectors.detector_names import make_detector
from flowwarden.detectors.plain.layers import Chain

_BOOSTING = {"rounds": 60, "rate": 0.2, "max_bins": 63, "leaf_rows": 10}
# A later one must be better by `MARGIN`: these are in order of speed in `predict`.
CANDIDATES: dict[str, dict[str, Any]] = {
    "lightgbm": _BOOSTING,
    "random-forest": {"trees": 40},
    "online-elm": {},
    "ensemble": {},
}
MARGIN = 0.02
MIN_CLASS_ROWS = 20  # Rarer classes in the validation rows would choose by luck.


@dataclass(frozen=True)
class ClassifierTrial:
    """One candidate's result on the validation rows."""

    task: str
    classifier: str
    macro_f1: float | None  # for naming
    picked: bool = False
    attack_recall: float | None = None  # for detecting, near the false alarms asked for


def fit_namer(
    examples: Examples, held: np.ndarray, seed: int
) -> tuple[Chain, list[ClassifierTrial]]:
    trials = _try_namers(examples, held, seed)
    name = next(trial.classifier for trial in trials if trial.picked)
    few = examples.within(examples.cells_by_class(FIT_CELLS), seed)
    return _fit(name, few.matrix, few.classes, seed), trials


def _fit(name: str, rows: np.ndarray, classes: np.ndarray, seed: int) -> Chain:
    estimator = make_detector(name, seed, **CANDIDATES[name])
    return estimator.fit(rows, classes).scorer()


def _try_namers(examples: Examples, held: np.ndarray, seed: int) -> list[ClassifierTrial]:
    training = examples.where(~held).within(examples.cells_by_class(TRIAL_CELLS), seed)
    validation = examples.where(held).within(TRIAL_CELLS, seed)
    seen = np.unique(training.classes[training.classes >= 0])
    if len(seen) < 2:
        return [ClassifierTrial("naming", "random-forest", 0.0, picked=True)]
    scores: dict[str, float] = {}
    for name in CANDIDATES:
        if name == "ensemble" and not _ensemble_may_win(scores):
            continue
        classifier = _fit(name, training.matrix, training.classes, seed)
        guesses = seen[classifier.probabilities(validation.matrix).argmax(axis=1)]
        scores[name] = _macro_f1(validation.classes, guesses)
    picked = next(name for name in scores if scores[name] >= max(scores.values()) - MARGIN)
    return [ClassifierTrial("naming", name, f1, name == picked) for name, f1 in scores.items()]


def _ensemble_may_win(scores: dict[str, float]) -> bool:
    """It is slow, so it is tried only where its quickest member leads and leaves room."""
    return max(scores, key=scores.__getitem__) == "online-elm" and scores["online-elm"] < 1 - MARGIN


def _macro_f1(truth: np.ndarray, guesses: np.ndarray) -> float:
    size = max(truth.max(), guesses.max()) + 1
    actual, guessed, right = (
        np.bincount(classes, minlength=size)
        for classes in (truth, guesses, truth[truth == guesses])
    )
    counted = actual >= min(MIN_CLASS_ROWS, actual.max())
    return float(np.mean(2 * right[counted] / (actual + guessed)[counted]))
