"""Scoring detectors on rows that they have not seen."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from flowwarden.api.predict import fitting, readings, row_model
from flowwarden.api.rows import LabelledSource, Labelling, RowSource
from flowwarden.api.train import say_if_sampled, train_on
from flowwarden.errors import InputError
from flowwarden.evaluation.outcome import Outcome, score_model
from flowwarden.evaluation.remarks import data_remarks, model_remarks
from flowwarden.features.table_labels import LabelColumns
from flowwarden.features.table_marking import LabelList
from flowwarden.features.table_rows import Rows
from flowwarden.files import PathLike, check_output
from flowwarden.learning.splits import hold_out
from flowwarden.models.file import Model
from flowwarden.models.table import TableModel
from flowwarden.models.table_fitting import Recipe
from flowwarden.tables.reading import Table
from flowwarden.tables.wording import listed

COMPARED = ("auto", "lightgbm", "rbm", "dbn", "mayfly-elm", "online-elm", "autoencoder-nb")
COLUMNS_COMPARED = (
    *("accuracy", "binary_accuracy", "attack_recall", "false_alarm_rate", "macro_f1", "g_mean"),
    *("mcc", "roc_auc", "pr_auc", "train_seconds", "predict_seconds"),
)
log = logging.getLogger("flowwarden")


def evaluate(
    inputs: Table,
    model: Model | PathLike | None = None,
    *,
    test: Table | None = None,
    test_share: float = 0.3,
    label: str | None = None,
    normal: Sequence[str] = (),
    label_list: Table | None = None,
    detector: str = "auto",
    false_alarms: float = 0.01,
    seed: int = 0,
    report: PathLike | None = None,
) -> dict[str, Any]:
    """The metrics of `model` on `inputs`, as plain values, and an HTML page if `report` is given.

    With no model, one is trained on `inputs` as by `train`, and tested on `test`, or else on
    `test_share` of the inputs, held out.
    """
    labelling, recipe = Labelling(label, normal, label_list), Recipe(detector, false_alarms, seed)
    source = RowSource(inputs)
    if model is None:
        contest = _contest(source, labelling, test, test_share, seed, report)
        outcome, split = contest.run(recipe), contest.split
    else:
        if test is not None or replace(recipe, seed=0) != Recipe():
            raise InputError("--test, --detector and --false-alarms are for training; drop --model")
        _check_report(
            report, source.paths, labelling.paths, [] if isinstance(model, Model) else [Path(model)]
        )
        loaded = row_model(model)
        if not isinstance(loaded, TableModel):
            return _evaluate_sensors(loaded, source, labelling, report)
        outcome, split = _tested_on(loaded, source, labelling), f"Tested on {listed(source.names)}."
    notes = [split, *outcome.notes, *model_remarks(outcome.model)]
    result = {"detector": outcome.model.facts["detector"], **outcome.metrics, "notes": notes}
    if report is not None:
        from flowwarden.evaluation.table_report import evaluation_report

        evaluation_report(outcome, result, listed(source.names)).save(report)
        log.info("Wrote %s.", report)
    return result


def compare(
    inputs: Table,
    detectors: Sequence[str] = COMPARED,
    *,
    test: Table | None = None,
    test_share: float = 0.3,
    label: str | None = None,
    normal: Sequence[str] = (),
    label_list: Table | None = None,
    false_alarms: float = 0.01,
    seed: int = 0,
    report: PathLike | None = None,
) -> pl.DataFrame:
    """One row of metrics for each detector, all with the same split and false-alarm rate."""
    names = [detectors] if isinstance(detectors, str) else detectors or COMPARED
    recipes = [Recipe(name, false_alarms, seed) for name in dict.fromkeys(names)]
    source = RowSource(inputs)
    contest = _contest(source, Labelling(label, normal, label_list), test, test_share, seed, report)
    outcomes, table = [], []
    for recipe in recipes:
        log.info("Training %s.", recipe.detector)
        outcomes.append(contest.run(recipe))
        table.append(
            {"detector": recipe.detector} | {n: outcomes[-1].metrics[n] for n in COLUMNS_COMPARED}
        )
    baseline = outcomes[0].metrics["always_normal_accuracy"]
    notes = [contest.split, *outcomes[0].notes, *data_remarks(outcomes[0].model)]
    notes.append(f"Always saying normal has a binary accuracy of {baseline:.2%}.")
    for note in notes:
        log.info("%s", note)
    if report is not None:
        from flowwarden.evaluation.table_report import comparison_report

        comparison_report(outcomes, table, notes, listed(source.names)).save(report)
        log.info("Wrote %s.", report)
    return pl.DataFrame(table)


@dataclass(frozen=True)
class _Contest:
    """Training rows, and a test that is the same for every detector."""

    source: LabelledSource
    training: Rows
    test: Callable[[TableModel], Outcome]
    split: str  # how the two were parted, in words

    def run(self, recipe: Recipe) -> Outcome:
        began = time.perf_counter()
        model = train_on(self.training, self.source, recipe)
        seconds = round(time.perf_counter() - began, 3)
        outcome = self.test(model)
        outcome.metrics["train_seconds"] = seconds
        return outcome


def _contest(
    inputs: RowSource,
    labelling: Labelling,
    test: Table | None,
    share: float,
    seed: int,
    report: PathLike | None,
) -> _Contest:
    if not 0 < share < 1:
        raise InputError(f"--test-share is a share between 0 and 1, not {share:g}")
    tests = None if test is None else RowSource(test)
    _check_report(report, inputs.paths, labelling.paths, tests.paths if tests else [])
    source = LabelledSource(inputs, labelling)
    loaded = source.read(seed)
    say_if_sampled(loaded)
    rows = loaded.rows
    if tests:
        tests.keep_if_piped()
        split = f"Trained on {listed(inputs.names)}; tested on {listed(tests.names)}."
        return _Contest(source, rows, lambda model: _tested_on(model, tests, labelling), split)
    classes = rows.class_numbers()
    held = hold_out(classes, rows.groups, share, seed, rows.times) & (classes >= 0)
    if rows.classes and not held.any():
        raise InputError("each class is a single row, or copies of one, so none can be held out")
    tested, weights = rows.where(held), loaded.weights()[held] if loaded.is_sample else None
    batches = [(tested.features, tested.labels)]
    part = "a random" if rows.times is None else "the latest"
    also = ", and the rows of a connection," if rows.by_connection else ""
    split = f"Tested on {part} {share:.0%} of each class. Copies of a row{also} stay on one side."
    return _Contest(
        source, rows.where(~held), lambda m: score_model(m, batches, (), weights), split
    )


def _check_report(report: PathLike | None, *inputs: list[Path]) -> None:
    if report is not None:
        check_output(report, [path for paths in inputs for path in paths])


def _tested_on(model: TableModel, source: RowSource, labelling: Labelling) -> Outcome:
    columns = model.facts.get("label_columns")
    labelled = LabelledSource(
        source, replace(labelling, usual=LabelColumns(*columns) if columns else None)
    )
    batches = (
        (fitting(model, source, None, frame), labels) for frame, labels in labelled.batches()
    )
    return score_model(model, batches, labelling.normal)


def _evaluate_sensors(
    model: Any, source: RowSource, labelling: Labelling, report: PathLike | None
) -> dict[str, Any]:
    from flowwarden.evaluation.sensors import evaluate_readings

    frame, label = readings(source), labelling.label
    if labelling.label_list is not None:
        frame, label = frame.with_columns(LabelList(labelling.label_list).read(frame)), "label"
    return evaluate_readings(model, frame, label, labelling.normal, report)
