"""(e) Sherubha et al.: the closed-form autoencoder with naive Bayes, on NSL-KDD."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from flowwarden.classify.papers.study import (
    PAPER,
    Record,
    Split,
    Study,
    StudyResult,
    averaged,
    choose_test,
    log,
    split,
)
from flowwarden.classify.rows.labelled_rows import Rows, labelled_rows
from flowwarden.learning.calibration import threshold_for
from flowwarden.learning.splits import hold_out
from flowwarden.tables.table_reading import read_table

TITLE = "(e) Closed-form autoencoder with naive Bayes"
METHOD = "autoencoder-nb"
TRAINING_FILE = ("KDDTrain+.*", "KDDTrain+*")
AS_PUBLISHED: Record = {"gaussians": 1}
VARIANTS: dict[str, Record] = {
    "64 Gaussians for each class": {"gaussians": 64},
    "sine": {"activation": "sine"},
    "no noise": {"noise": 0},
    "codes not decorrelated": {"decorrelate": False, "smoothing": 1e-9},
}
BASELINES = ("decision-tree", "linear-svm", "stump", "naive-bayes", "random-forest", "lightgbm")
FIGURES = ("accuracy", "binary_accuracy", "attack_recall", "false_alarm_rate", "macro_f1")
FALSE_ALARMS = 0.01


def run(study: Study) -> Iterator[StudyResult]:
    training = read_table(study.file(*TRAINING_FILE))
    rows = labelled_rows(training)
    records = (record for seed in study.seeds(3) for record in _compare(rows, seed))
    yield StudyResult(
        "KDDTrain+ split 70/30",
        "Five categories. The paper reports an accuracy of 93% and a true-positive rate of 0.99.",
        averaged(records, ["method"], FIGURES),
    )
    shares = range(10, 100, 10 if study.full else 40)
    sweep = (_at_share(rows, *case) for case in product(shares, study.seeds(3)))
    yield StudyResult(
        "Training shares",
        "The paper's 93% is the best of these nine splits; its others lie from 90.5% to 92.9%.",
        averaged(sweep, ("method", "training_percent"), FIGURES[:2]),
        ("training_percent", "accuracy", "method"),
    )
    both = labelled_rows(
        pl.concat([training, read_table(study.file("KDDTest+*"))], how="vertical_relaxed")
    )
    official = Split.of(both, np.arange(len(both.labels)) >= training.height)
    yield StudyResult(
        "KDDTrain+ to KDDTest+",
        "The honest protocol: 17 attack types occur only in the test file. A fifth of the "
        "training rows are held out to set the threshold for 1% false alarms.",
        averaged(
            _unseen_attacks(by_category(official), study.seed), ("method", "decision"), FIGURES
        ),
    )


def by_category(data: Split) -> Split:
    """Macro-F1 on NSL-KDD is over its five categories, however few rows one has."""
    return replace(data, counted=np.unique(data.labels))


def _compare(rows: Rows, seed: int) -> Iterator[Record]:
    data = by_category(split(rows, PAPER, seed))
    raw = by_category(split(rows, PAPER, seed, signed_log=False))
    yield data.score(METHOD, seed, **AS_PUBLISHED) | {"method": METHOD}
    yield raw.score(METHOD, seed, **AS_PUBLISHED) | {"method": f"{METHOD}, no signed log"}
    for name, settings in VARIANTS.items():
        yield data.score(METHOD, seed, **AS_PUBLISHED | settings) | {"method": f"{METHOD}, {name}"}
    for name in BASELINES:
        yield data.score(name, seed) | {"method": name}


def _at_share(rows: Rows, percent: int, seed: int) -> Record:
    log.info("... %d%% for training, seed %d", percent, seed)
    data = Split.of(rows, choose_test(rows, PAPER, seed, 1 - percent / 100))
    return data.score(METHOD, seed, **AS_PUBLISHED) | {
        "method": METHOD,
        "training_percent": percent,
    }


def _unseen_attacks(data: Split, seed: int) -> Iterator[Record]:
    held = hold_out(data.labels, np.arange(len(data.labels)), 0.2, seed)
    rest = replace(data, train=data.train[~held], labels=data.labels[~held])
    for name, settings in ((METHOD, AS_PUBLISHED), ("lightgbm", {})):
        detector = rest.fit(name, seed, **settings)
        normal = detector.predict_proba(data.train[held & (data.labels == 0)])
        threshold = threshold_for(normal[:, 1:].sum(axis=1), FALSE_ALARMS)
        opinion = detector.predict_proba(data.test)
        alarms = (opinion[:, 1:].sum(axis=1) > threshold) * (1 + opinion[:, 1:].argmax(axis=1))
        yield data.judge(opinion.argmax(axis=1)) | {"method": name, "decision": "likeliest class"}
        yield data.judge(alarms) | {"method": name, "decision": "1% threshold"}
