"""Fitting one detector, with its threshold set on held-out normal rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from flowwarden.classify.training.alarm import Alarm, credible
from flowwarden.classify.training.deciders import Single
from flowwarden.classify.training.examples import Examples, row_marks
from flowwarden.classify.training.known_attacks import KnownAttacks
from flowwarden.classify.training.panel import attack_odds
from flowwarden.detectors.plain.scorer import sample
from flowwarden.learning.calibration import threshold_for

ATTACKS = 2_000  # scored to see what a threshold would miss
UNANIMOUS = -60  # log-odds
Chunks = Iterable[tuple[np.ndarray, np.ndarray]]  # rows, and their classes
Absorb = Callable[[Any, Chunks], None]


def absorb_in_turn(estimator: Any, chunks: Chunks) -> None:
    for rows, classes in chunks:
        estimator.partial_fit(rows, classes)


def _without(chunks: Chunks, held_rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for rows, classes in chunks:
        fresh = ~np.isin(row_marks(rows), row_marks(held_rows))
        if fresh.any():
            yield rows[fresh], classes[fresh]


def fit_single(
    estimator: Any,
    examples: Examples,
    false_alarms: float,
    seed: int,
    more: Chunks = (),
    absorb: Absorb = absorb_in_turn,
) -> Single:
    """`more` holds the rows that did not fit in memory, for an estimator with `partial_fit`."""
    held = (examples.folds(seed) == 0) & examples.is_normal
    estimator.fit(examples.matrix[~held], examples.classes[~held])
    held_rows = examples.matrix[held]
    absorb(estimator, _without(more, held_rows))
    classifier = estimator.scorer()
    attack_rows = sample(examples.matrix[examples.is_attack], ATTACKS, np.random.default_rng(seed))
    normal, attacks = (
        attack_odds(classifier.probabilities(rows), examples.normal_count)
        for rows in (held_rows, attack_rows)
    )
    if known := KnownAttacks.if_needed(examples, normal, held, false_alarms, seed):
        normal, attacks = known.tempered(normal, held_rows), known.tempered(attacks, attack_rows)
    kept = credible(normal, attacks, false_alarms)
    alarm = Alarm.fit(normal[kept], false_alarms, _furthest(normal[kept], false_alarms))
    if known and (caught := attacks[alarm.rings(attacks)]).size:
        # More kinds of normal row are to come, and no new kind of attack can be found. So the
        # threshold moves to the middle of the gap below the attacks.
        alarm = replace(alarm, threshold=(alarm.threshold + float(np.quantile(caught, 0.01))) / 2)
    alarm = replace(alarm, set_aside=(int((~kept).sum()), len(kept)))
    return Single(classifier, alarm, examples.normal_count, known)


def _furthest(odds: np.ndarray, false_alarms: float) -> float:
    """Even odds, or an extrapolated threshold might pass every score that can be given.

    Unanimous votes have no finite log-odds, so where there are any, shares of votes are used.
    """
    if odds.min() > UNANIMOUS:
        return 0.0
    return float(logit(np.clip(threshold_for(expit(odds), false_alarms), 0.1, 0.5)))
