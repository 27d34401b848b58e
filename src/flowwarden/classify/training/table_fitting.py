"""Making a table model from labelled rows."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from flowwarden.classify.rows.encoding import TableEncoder
from flowwarden.classify.rows.labelled_rows import Rows
from flowwarden.classify.rows.sampling import first_of_each
from flowwarden.classify.table_model import TableModel, TrainingHistory
from flowwarden.classify.training.auto import fit_auto
from flowwarden.classify.training.deciders import Auto, Decider
from flowwarden.classify.training.examples import Examples, row_marks
from flowwarden.classify.training.recipe import Recipe
from flowwarden.classify.training.reserve import DISTANCE_SHARE
from flowwarden.classify.training.selection import ranked_columns
from flowwarden.classify.training.single import Absorb, absorb_in_turn, fit_single
from flowwarden.detectors.detector_names import PAPERS
from flowwarden.detectors.plain.layers import Stages
from flowwarden.errors import InputError
from flowwarden.tables.column_wording import column_key, listed
from flowwarden.tables.label_columns import with_one_spelling
from flowwarden.text import counted, now

ROWS = 2000
MIN_ROWS = 20  # of each side; fewer are told apart by luck
GIVEAWAY_SCORE = 0.98


def find_giveaways(examples: Examples, seed: int) -> dict[int, float]:
    """Each source column that alone tells attack from normal, with its balanced accuracy."""
    labelled = np.flatnonzero(examples.classes >= 0)
    sides = examples.is_attack[labelled]
    if min(sides.sum(), (~sides).sum()) < MIN_ROWS:
        return {}
    random = np.random.default_rng(seed)
    kept = first_of_each(sides, random.random(len(sides)), ROWS)
    rows, sides = examples.matrix[labelled[kept]], sides[kept]
    tested = np.zeros(len(sides), bool)
    for side in (False, True):
        tested[random.permutation(np.flatnonzero(sides == side))[::2]] = True
    weights = 1 / np.bincount(sides)[sides.astype(int)]
    found = {}
    for source in np.unique(examples.sources):
        column = rows[:, examples.sources == source]
        rule = DecisionTreeClassifier(max_leaf_nodes=8, random_state=0)
        rule.fit(column[~tested], sides[~tested], weights[~tested])
        accuracy = rule.score(column[tested], sides[tested], weights[tested])
        if accuracy >= GIVEAWAY_SCORE:
            found[int(source)] = float(accuracy)
    return found


MIN_NORMAL_ROWS = 3
MAX_MARKS = 250_000
MEDIAN_ROWS = 5000
HISTORY_ROWS = 3000
Labelled = Iterable[tuple[pl.DataFrame, pl.Series]]


def fit_model(
    rows: Rows, recipe: Recipe, more: Labelled = (), absorb: Absorb = absorb_in_turn
) -> TableModel:
    """`more` holds the rows that did not fit in memory, for a detector that can stream."""
    _check_classes(rows, recipe.name)
    encoder = TableEncoder.fit(rows.features[sorted(rows.features.columns, key=column_key)])
    examples = examples_of(rows, encoder)
    facts = _facts(rows, recipe)
    if recipe.features is not None:
        ranked = _ranked(encoder, examples, recipe.seed)
        facts["ranked_features"] = ranked
        encoder = TableEncoder.fit(rows.features[sorted(ranked[: recipe.features], key=column_key)])
        examples = examples_of(rows, encoder)
    decider: Decider
    update = None
    if recipe.is_auto:
        decider, trials = fit_auto(examples, recipe.false_alarms, recipe.seed)
        facts["trials"] = [asdict(trial) for trial in trials]
        if reserve := decider.panel.reserve:
            left = 1 - DISTANCE_SHARE if decider.far else 1
            facts["kept_for_known_attacks"] = round(reserve.share * left, 2)
        stages = _stages_of_auto(decider)
    else:
        chunks = _chunks(more, encoder, rows.classes)
        estimator = recipe.estimator()
        decider = fit_single(estimator, examples, recipe.false_alarms, recipe.seed, chunks, absorb)
        update = estimator.online_update() if hasattr(estimator, "online_update") else None
        members = (
            zip(PAPERS, estimator.members_, strict=True) if recipe.detector == "ensemble" else ()
        )
        fitted = {recipe.name: estimator, **dict(members)}
        stages = {name: e.stages_ for name, e in fitted.items() if hasattr(e, "stages_")}
        facts["known_attacks_only"] = decider.known is not None
    if decider.alarm.set_aside[0] > 1:
        facts["normal_rows_set_aside"] = "{} of {}".format(*decider.alarm.set_aside)
    facts["giveaways"] = [
        {"column": encoder.columns[source], "balanced_accuracy": round(accuracy, 4)}
        for source, accuracy in find_giveaways(examples, recipe.seed).items()
    ]
    facts["training_attacks_caught"] = _caught(decider, examples)
    marks = np.unique(row_marks(examples.matrix))[:MAX_MARKS]
    normal = np.flatnonzero(examples.is_normal)
    usual = np.median(examples.matrix[normal[:: len(normal) // MEDIAN_ROWS + 1]], axis=0)
    step = len(examples.classes) // HISTORY_ROWS + 1
    history = TrainingHistory(stages, examples.matrix[::step].copy(), examples.classes[::step])
    return TableModel(encoder, decider, rows.classes, marks, facts, usual, update, history)


def _ranked(encoder: TableEncoder, examples: Examples, seed: int) -> list[str]:
    if not examples.is_attack.any():
        raise InputError("--features picks the columns that tell classes apart; add some attacks")
    return [encoder.columns[source] for source in ranked_columns(examples, seed)]


def _stages_of_auto(auto: Auto) -> dict[str, Stages]:
    from flowwarden.detectors.boosting import rounds_of
    from flowwarden.detectors.trees.forest import Forest

    classifier = auto.panel.scorers.classifier
    is_boosted = classifier and isinstance(classifier.steps[0], Forest)
    return {"auto's trees": rounds_of(classifier)} if classifier and is_boosted else {}


def _caught(decider: Decider, examples: Examples) -> float | None:
    attacks = np.flatnonzero(examples.is_attack)
    if not attacks.size:
        return None
    classes, _ = decider.decide(examples.matrix[attacks[:: len(attacks) // 2000 + 1]])
    return round(float(np.mean((classes < 0) | (classes >= examples.normal_count))), 3)


def _check_classes(rows: Rows, detector: str) -> None:
    if not rows.classes:
        raise InputError("no row has a label; use `flowwarden learn` if all rows are normal")
    if not rows.normal:
        only = "there is only one class" if len(rows.classes) == 1 else "no class looks normal"
        raise InputError(
            f"{only} ({listed(rows.classes, 12)}); "
            "add normal rows, or name their label with --normal"
        )
    if rows.classes == rows.normal and detector != "auto":
        raise InputError(
            f"there is only one class, normal, and {detector} needs attacks too; "
            "`--detector auto` learns from normal rows alone"
        )
    counts = rows.labels.filter(rows.labels.is_in(rows.normal)).unique_counts().to_numpy()
    if counts.max() < MIN_NORMAL_ROWS:
        raise InputError(
            f"a threshold cannot be set on {counted(counts.sum(), 'normal row')}; "
            f"give at least {MIN_NORMAL_ROWS}, and better several hundred"
        )


def examples_of(rows: Rows, encoder: TableEncoder) -> Examples:
    index = {name: number for number, name in enumerate(encoder.columns)}
    return Examples(
        encoder.transform(rows.features),
        rows.class_numbers(),
        len(rows.normal),
        rows.groups,
        rows.times,
        np.array([index[name] for name in encoder.sources]),
        encoder.spreads,
    )


def _chunks(
    more: Labelled, encoder: TableEncoder, classes: list[str]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for frame, labels in more:
        numbers = with_one_spelling(labels, classes).cast(pl.Enum(classes)).to_physical()
        yield encoder.transform(frame), numbers.cast(pl.Int64).fill_null(-1).to_numpy()


def _facts(rows: Rows, recipe: Recipe) -> dict[str, Any]:
    counts = dict(rows.labels.value_counts().rows())
    return {
        "detector": recipe.name,
        "false_alarms": recipe.false_alarms,
        "seed": recipe.seed,
        "created": now(),
        "rows": len(rows.labels),
        "unlabelled_rows": rows.labels.null_count(),
        "classes": [
            {"class": name, "rows": counts[name], "normal": name in rows.normal}
            for name in rows.classes
        ],
        "left_out": [{"column": name, "holds": why} for name, why in rows.left_out.items()],
    }
