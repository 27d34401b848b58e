"""Fitting `auto`: the best of a few classifiers, joined with novelty, under one threshold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flowwarden.detectors.plain.descent import Adam, Schedule
from flowwarden.detectors.plain.layers import Chain
from flowwarden.detectors.plain.network import Network
from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.plain.scorer import sample
from flowwarden.detectors.registry import make_detector
from flowwarden.learning.calibration import Calibration, threshold_for
from flowwarden.learning.deciders import NETWORK_RANGE, Alarm, Auto, Witnesses
from flowwarden.learning.examples import FOLDS, Examples
from flowwarden.learning.novelty import Space, remoteness

# The budget of work: one fit sees at most this many cells, rows times features.
FIT_CELLS = 8_000_000
TRIAL_CELLS = 2_000_000
PROTOTYPE_CELLS = 160_000
ENOUGH_HELD_OUT = 8_000  # normal rows; with fewer, every fold is held out in turn

_BOOSTING = {"rounds": 60, "rate": 0.2, "max_bins": 63, "leaf_rows": 10}
# A later one must be better by `MARGIN`: these are in order of speed in `predict`.
CANDIDATES: dict[str, dict[str, Any]] = {
    "lightgbm": _BOOSTING,
    "random-forest": {"trees": 40},
    "online-elm": {},
}
MARGIN = 0.02
MIN_CLASS_ROWS = 5  # Rarer classes in the validation rows would choose by luck.


@dataclass(frozen=True)
class Trial:
    """One candidate's result on the validation rows."""

    task: str
    classifier: str
    macro_f1: float
    picked: bool = False


def fit_auto(examples: Examples, false_alarms: float, seed: int) -> tuple[Auto, list[Trial]]:
    fold = examples.folds(seed)
    sides = np.where(examples.classes < 0, -1, examples.is_attack)
    binary = replace(examples, classes=sides, normal_count=1)
    trials = _try_candidates("detecting", binary, fold == 0, seed) if binary.is_attack.any() else []
    picked = next((trial.classifier for trial in trials if trial.picked), None)

    suspicion, novelty = _held_out_scores(examples, fold, picked, seed)
    calibrations = Calibration.fit(suspicion), Calibration.fit(novelty)
    joined = calibrations[0].surprise(suspicion) + calibrations[1].surprise(novelty)
    witnesses = _fit_witnesses(examples, picked, seed)
    auto = Auto(witnesses, *calibrations, Alarm.fit(joined, false_alarms), examples.normal_count)

    if picked:
        auto.attacks, auto.reach = _known_attacks(examples, fold == 0, seed)
    if examples.classes.max() > 1 or examples.normal_count > 1:
        naming = _try_candidates("naming", examples, fold == 0, seed)
        name = next(trial.classifier for trial in naming if trial.picked)
        few = _within(examples, _naming_cells(examples, FIT_CELLS), seed)
        auto.namer = _fit(name, few.matrix, few.classes, seed)
        trials += naming
    return auto, trials


def _within(examples: Examples, cells: int, seed: int) -> Examples:
    return examples.thinned(_rows_for(examples, cells), np.random.default_rng(seed))


def _rows_for(examples: Examples, cells: int) -> int:
    return int(np.clip(cells // examples.matrix.shape[1], 2_000, 100_000))


def _naming_cells(examples: Examples, cells: int) -> int:
    """Boosting grows trees for each class, so many classes get fewer rows."""
    return cells * 4 // max(8, examples.classes.max() + 1)


def _fit(name: str, rows: np.ndarray, classes: np.ndarray, seed: int, **changes: Any) -> Chain:
    estimator = make_detector(name, seed, **CANDIDATES[name] | changes)
    return estimator.fit(rows, classes).scorer()


def _try_candidates(task: str, examples: Examples, held: np.ndarray, seed: int) -> list[Trial]:
    cells = _naming_cells(examples, TRIAL_CELLS) if task == "naming" else TRIAL_CELLS
    training = _within(examples.where(~held), cells, seed)
    validation = _within(examples.where(held), TRIAL_CELLS, seed)
    seen = np.unique(training.classes[training.classes >= 0])
    if len(seen) < 2:
        return [Trial(task, "random-forest", 0.0, picked=True)]
    trials = []
    for name in CANDIDATES:
        classifier = _fit(name, training.matrix, training.classes, seed)
        guesses = seen[classifier.probabilities(validation.matrix).argmax(axis=1)]
        trials.append(Trial(task, name, _macro_f1(validation.classes, guesses)))
    best = max(trial.macro_f1 for trial in trials)
    picked = next(trial for trial in trials if trial.macro_f1 >= best - MARGIN)
    return [replace(trial, picked=trial is picked) for trial in trials]


def _macro_f1(truth: np.ndarray, guesses: np.ndarray) -> float:
    size = max(truth.max(), guesses.max()) + 1
    actual, guessed, right = (
        np.bincount(classes, minlength=size)
        for classes in (truth, guesses, truth[truth == guesses])
    )
    counted = actual >= min(MIN_CLASS_ROWS, actual.max())
    return float(np.mean(2 * right[counted] / (actual + guessed)[counted]))


def _held_out_scores(
    examples: Examples, fold: np.ndarray, classifier: str | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The suspicion and novelty of normal rows, by witnesses that never saw them."""
    scores: list[np.ndarray] = []
    enough = min(ENOUGH_HELD_OUT, _rows_for(examples, FIT_CELLS) // 2)
    for number in range(FOLDS):
        held = (fold == number) & examples.is_normal
        if held.any() and sum(part.shape[1] for part in scores) < enough:
            witnesses = _fit_witnesses(examples.where(~held), classifier, seed)
            rows = sample(examples.matrix[held], 100_000, np.random.default_rng(seed))
            scores.append(np.stack(witnesses.hear(rows)[1:]))
    suspicion, novelty = np.hstack(scores)
    return suspicion, novelty


def _fit_witnesses(examples: Examples, classifier: str | None, seed: int) -> Witnesses:
    few = _within(examples, FIT_CELLS, seed)
    sides = np.where(few.classes < 0, -1, few.is_attack)
    normal = sample(
        examples.matrix[examples.is_normal],
        _rows_for(examples, FIT_CELLS),
        np.random.default_rng(seed),
    )
    space = Space.fit(normal, examples.spreads)
    return Witnesses(
        _fit(classifier, few.matrix, sides, seed) if classifier else None,
        *_fit_contrast(few, normal, seed),
        space,
        Prototypes.fit(space.place(normal), _prototype_count(normal), seed=seed),
    )


def _prototype_count(rows: np.ndarray) -> int:
    return int(np.clip(PROTOTYPE_CELLS // rows.shape[1], 256, 2048))


def _fit_contrast(examples: Examples, normal: np.ndarray, seed: int) -> tuple[Chain, Chain]:
    """Learns normal rows against attacks, and against rows spliced from two others.

    A classifier needs only the few features that mark the attacks it knows, and misses the rest.
    To notice a splice it must learn how all of a normal row's features go together.
    """
    random = np.random.default_rng(seed)
    size = _rows_for(examples, FIT_CELLS) // 3
    normal = sample(normal, size, random)

    def spliced(donors: np.ndarray, share: float) -> np.ndarray:
        count = max(len(normal), 500)
        taken = random.random((count, examples.sources.max() + 1), np.float32) < share
        one, other = (rows[random.integers(len(rows), size=count)] for rows in (normal, donors))
        return np.where(taken[:, examples.sources], other, one)

    others = examples.where(~examples.is_normal).thinned(max(2_000, 3 * len(normal)), random)
    attacks = sample(others.matrix[others.is_attack], size, random)
    # Unlabelled rows are spliced in too, as they may hold attacks of new kinds.
    donors = others.matrix if len(others.matrix) else normal
    rows = np.concatenate([normal, attacks, spliced(normal, 0.3), spliced(donors, 0.5)])
    is_unlike = (np.arange(len(rows)) >= len(normal)).astype(int)
    share = max(0.3, min(1, 10 / rows.shape[1]))
    trees = _fit("lightgbm", rows, is_unlike, seed, feature_share=share, leaf_rows=20)
    hidden, output = Network((rows.shape[1], 96, 1), ("relu", "sigmoid"), random).train(
        rows.clip(-NETWORK_RANGE, NETWORK_RANGE),
        is_unlike[:, None],
        Schedule(batch=200, updates=1500),
        Adam(0.004),
        weights=2 - is_unlike,
    )
    return trees, Chain((hidden, replace(output, activation="identity")))


def _known_attacks(examples: Examples, held: np.ndarray, seed: int) -> tuple[Prototypes, float]:
    """Where the known attacks lie, and how far from there a new row of theirs may be."""

    def spread_over(kept: np.ndarray) -> Prototypes:
        rows = _within(examples.where(kept), TRIAL_CELLS, seed).matrix
        return Prototypes.fit(rows, _prototype_count(rows) // 4, seed=seed)

    attack = examples.is_attack
    everywhere = spread_over(attack)
    if min((attack & held).sum(), (attack & ~held).sum()) < MIN_CLASS_ROWS:
        return everywhere, float(np.finfo(np.float32).max)
    distances = remoteness(spread_over(attack & ~held), examples.matrix[attack & held])
    return everywhere, threshold_for(distances, 0.005)
