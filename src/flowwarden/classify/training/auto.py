"""Fitting `auto`: boosted trees joined with novelty under one threshold, and a namer."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from flowwarden.classify.training.alarm import Alarm, credible
from flowwarden.classify.training.contrast import fit_contrast
from flowwarden.classify.training.deciders import Auto
from flowwarden.classify.training.examples import FIT_CELLS, TRIAL_CELLS, Examples
from flowwarden.classify.training.namer import MARGIN, ClassifierTrial, fit_namer
from flowwarden.classify.training.panel import Panel, RowScorers, attack_odds
from flowwarden.classify.training.reserve import (
    CROWDING_SHARE,
    DistanceReserve,
    fit_reserve,
    recall_near,
)
from flowwarden.classify.training.row_novelty import PrototypeGroups, Space, remoteness
from flowwarden.detectors.detector_names import make_detector
from flowwarden.detectors.plain.layers import Chain
from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.plain.scorer import sample
from flowwarden.learning.calibration import Calibration, threshold_for

PROTOTYPE_CELLS = 200_000
# With this many, the contrast finds few more new attacks, and more new kinds of normal row.
AMPLE_NORMAL_ROWS = 10_000
# Folds are held out in turn, until they have given this many cells and this many false alarms.
HELD_OUT_CELLS, HELD_OUT_ALARMS = 500_000, 20
HELD_OUT_ATTACKS = 10_000  # of each fold
MIN_ATTACKS = 50  # Fewer are not held out, and nothing is reserved for them.
EASY_RECALL = 0.99
DECIDING_ROWS = 10  # Classifiers compared at fewer false alarms than this would win by luck.


class ClassifierChoice(NamedTuple):
    """The classifier that tells attack from normal."""

    name: str
    by_class: bool  # whether it learns each class of attack apart


BINARY_TREES = ClassifierChoice("lightgbm", False)


def fit_auto(
    examples: Examples, false_alarms: float, seed: int
) -> tuple[Auto, list[ClassifierTrial]]:
    auto, trials = fit_detecting(examples, false_alarms, seed)
    held = examples.folds(seed) == 0
    if examples.is_attack.any():
        auto.attacks, auto.reach = _known_attacks(examples, held, seed)
    if examples.classes.max() > 1 or examples.normal_count > 1:
        auto.namer, naming = fit_namer(examples, held, seed)
        trials += naming
    return auto, trials


def fit_detecting(
    examples: Examples, false_alarms: float, seed: int
) -> tuple[Auto, list[ClassifierTrial]]:
    """All of `auto` but the naming of attacks, on which no score depends."""
    choice, trials = _choose_classifier(examples, false_alarms, seed)
    fit = partial(
        _fit_scorers,
        choice=choice,
        with_contrast=bool(examples.is_normal.sum() < AMPLE_NORMAL_ROWS),
        seed=seed,
    )
    held_out = _held_out_rows(examples, false_alarms, seed, is_slow=choice != BINARY_TREES)
    normal, attacks = _held_out_scores(examples, fit, held_out, seed)
    kept = credible(normal[0], attacks[0], false_alarms)
    normal = normal[:, kept]
    panel = Panel(fit(examples), Calibration.fit(normal[1]), Calibration.fit(normal[2]))
    if attacks.size:
        panel.reserve = fit_reserve(
            (normal[0], panel.score(*normal)), (attacks[0], panel.score(*attacks)), false_alarms
        )
    scores, far = panel.score(*normal), None
    if panel.reserve and panel.reserve.share >= CROWDING_SHARE:
        distances = np.concatenate(
            [
                _normal_prototypes(examples.where(~held), seed).distances(
                    examples.matrix[held & examples.is_normal]
                )
                for held in held_out
            ]
        )[kept]
        far = DistanceReserve(_normal_prototypes(examples, seed), Calibration.fit(distances))
        scores = far.score(scores, distances)
    alarm = replace(Alarm.fit(scores, false_alarms), set_aside=(int((~kept).sum()), len(kept)))
    return Auto(panel, alarm, examples.normal_count, far=far), trials


def _choose_classifier(
    examples: Examples, false_alarms: float, seed: int
) -> tuple[ClassifierChoice, list[ClassifierTrial]]:
    """Trees that tell only attack from normal, unless they miss some. Then each class gets its own.

    The ensemble is slow, so it is tried only where its quickest member beats the trees.
    """
    held = examples.folds(seed) == 0
    attacks, normal = held & examples.is_attack, held & examples.is_normal
    if not (attacks.any() and normal.any()):
        return BINARY_TREES, []

    @cache
    def odds(choice: ClassifierChoice) -> tuple[np.ndarray, np.ndarray]:
        classifier = _fit_classifier(examples.where(~held), choice, seed)
        every = attack_odds(classifier.probabilities(examples.matrix[held]))
        low, high = every[normal[held]], every[attacks[held]]
        return low[credible(low, high, false_alarms)], high

    def recall(choice: ClassifierChoice) -> float:
        return recall_near(*odds(choice), max(false_alarms, DECIDING_ROWS / normal.sum()))

    if recall_near(*odds(BINARY_TREES), false_alarms) >= EASY_RECALL:
        return BINARY_TREES, []
    trees = ClassifierChoice("lightgbm", bool(examples.classes.max() > examples.normal_count))
    is_measurable = min(attacks.sum(), normal.sum()) >= MIN_ATTACKS
    if (
        not is_measurable
        or recall(ClassifierChoice("online-elm", True)) < recall(BINARY_TREES) + MARGIN
    ):
        return trees, []
    ensemble = ClassifierChoice("ensemble", True)
    best = ensemble if recall(ensemble) > recall(trees) + MARGIN else trees
    return best, [
        ClassifierTrial("detecting", choice.name, None, choice == best, recall(choice))
        for choice in (trees, ensemble)
    ]


def _fit_classifier(examples: Examples, choice: ClassifierChoice, seed: int) -> Chain:
    """Its first output is normal. It has the settings of the detector of that name."""
    cells = examples.cells_by_class(FIT_CELLS) if choice.by_class else FIT_CELLS
    few = examples.within(cells, seed)
    attacks = few.classes - few.normal_count + 1 if choice.by_class else 1
    classes = np.where(few.is_attack, attacks, few.classes.clip(max=0))
    return make_detector(choice.name, seed).fit(few.matrix, classes).scorer()


def _held_out_rows(
    examples: Examples, false_alarms: float, seed: int, is_slow: bool
) -> list[np.ndarray]:
    """The rows that each of several fits does without."""
    enough = max(HELD_OUT_CELLS / examples.matrix.shape[1], HELD_OUT_ALARMS / false_alarms)
    # Where rows are few, a fit on four fifths of them is much worse than the final one.
    count = 8 if examples.is_normal.sum() <= enough and not is_slow else 5
    fold = examples.folds(seed, count)
    spare = examples.is_normal | (examples.is_attack & (examples.is_attack.sum() >= MIN_ATTACKS))
    held_out, normal_rows = [], 0
    for number in range(count):
        fresh = (examples.is_normal & (fold == number)).sum()
        if fresh and normal_rows < enough:
            held_out.append(spare & (fold == number))
            normal_rows += fresh
    return held_out


def _held_out_scores(
    examples: Examples, fit: Callable[[Examples], RowScorers], held_out: list[np.ndarray], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each (3, rows): what is said of normal rows, and of attacks, by those that never saw them."""
    normal, attacks, random = [], [np.empty((3, 0))], np.random.default_rng(seed)
    for held in held_out:
        scorers = fit(examples.where(~held))
        normal.append(np.stack(scorers.scores(examples.matrix[held & examples.is_normal])))
        if (known := held & examples.is_attack).any():
            some = sample(examples.matrix[known], HELD_OUT_ATTACKS, random)
            attacks.append(np.stack(scorers.scores(some)))
    return np.hstack(normal), np.hstack(attacks)


def _fit_scorers(
    examples: Examples, choice: ClassifierChoice, with_contrast: bool, seed: int
) -> RowScorers:
    normal = _normal_rows(examples, seed)
    space = Space.fit(normal, examples.spreads)
    return RowScorers(
        _fit_classifier(examples, choice, seed) if examples.is_attack.any() else None,
        fit_contrast(examples.within(FIT_CELLS, seed), seed) if with_contrast else None,
        space,
        PrototypeGroups.fit(space.project(normal), _prototype_count(normal), seed),
    )


def _normal_rows(examples: Examples, seed: int) -> np.ndarray:
    size = examples.rows_for(FIT_CELLS)
    return sample(examples.matrix[examples.is_normal], size, np.random.default_rng(seed))


def _normal_prototypes(examples: Examples, seed: int) -> PrototypeGroups:
    normal = _normal_rows(examples, seed)
    return PrototypeGroups.fit(normal, _prototype_count(normal), seed)


def _prototype_count(rows: np.ndarray) -> int:
    return int(np.clip(PROTOTYPE_CELLS // rows.shape[1], 256, 2048))


def _known_attacks(examples: Examples, held: np.ndarray, seed: int) -> tuple[Prototypes, float]:
    """Where the known attacks lie, and how far from there a new row of theirs may be."""

    def spread_over(kept: np.ndarray) -> Prototypes:
        rows = examples.where(kept).within(TRIAL_CELLS, seed).matrix
        return Prototypes.fit(rows, _prototype_count(rows) // 6, seed=seed)

    attack = examples.is_attack
    everywhere = spread_over(attack)
    if min((attack & held).sum(), (attack & ~held).sum()) < 5:
        return everywhere, float(np.finfo(np.float32).max)
    distances = remoteness(spread_over(attack & ~held), examples.matrix[attack & held])
    return everywhere, threshold_for(distances, 0.005)
