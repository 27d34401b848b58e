"""Scoring detectors on rows that they have not seen."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from flowwarden.api.contest import Contest, check_report, make_contest, test_rows, tested_on
from flowwarden.api.labelled_sources import LabelledSource, Labelling
from flowwarden.api.leave_out import FIGURES, LeftOut, leave_each_out
from flowwarden.api.predict import model_and_rows
from flowwarden.api.row_sources import RowSource
from flowwarden.classify.evaluation.intervals import figures_of
from flowwarden.classify.evaluation.outcome import Outcome
from flowwarden.classify.evaluation.remarks import (
    data_remarks,
    ensemble_remarks,
    false_alarm_remarks,
    model_remarks,
    threshold_remarks,
)
from flowwarden.classify.rows.label_lists import LabelList
from flowwarden.classify.table_model import TableModel
from flowwarden.classify.training.recipe import Recipe
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.learning.model_file import Model
from flowwarden.readings.inputs.reading_columns import holds_readings
from flowwarden.tables.column_wording import listed
from flowwarden.tables.label_columns import normal_classes
from flowwarden.tables.table_reading import Table
from flowwarden.tables.table_settings import GUESS, TableSettings

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

COMPARED = ("auto", "lightgbm", "rbm", "dbn", "mayfly-elm", "online-elm", "autoencoder-nb")
COLUMNS_COMPARED = (
    *("accuracy", "binary_accuracy", "attack_recall", "false_alarm_rate", "macro_f1", "g_mean"),
    *("mcc", "roc_auc", "pr_auc", "train_seconds", "predict_seconds"),
)
MAX_REPEATS = 1_000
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
    detector: "str | BaseEstimator" = "auto",
    false_alarms: float = 0.01,
    seed: int = 0,
    repeats: int = 1,
    features: int | None = None,
    leave_out: str | Sequence[str] = (),
    table: TableSettings = GUESS,
    report: PathLike | None = None,
) -> dict[str, Any]:
    """Score a model on labelled rows; or train one, and score it on rows held out.

    Returns the metrics as plain values.

    Args:
        inputs: Files, globs, folders or URLs of tables, flow logs or captures; or a Polars or
            pandas frame.
        model: A model, or its file, to test on all of `inputs`. With none, one is trained.
        test: Rows to test on, in place of a held-out part of `inputs`.
        test_share: The part of each class that is held out.
        label: The column of classes, if its name is unusual; or `file` or `folder`, to label rows
            by those names.
        normal: Classes that are not attacks, beside those whose names say so.
        label_list: A table of labels by address and time, for rows that carry none.
        detector: A name that `--detector` takes, or any scikit-learn classifier, ours included.
        false_alarms: The share of held-out normal rows that may be called attacks.
        seed: The same seed and rows give the same result.
        repeats: Run with this many seeds, and give means with 95% intervals.
        features: Use only this many columns, the best on the training rows. A report then draws
            the score against their number.
        leave_out: Families of attack to train without and test on, one at a time: a class, a part
            of several classes' names, or `each`.
        table: How to read a table, where it should not be guessed.
        report: An HTML file to write.
    """
    labelling = Labelling(label, normal, label_list)
    recipe = Recipe(detector, false_alarms, seed, features=features)
    _check_repeats(repeats)
    if model is None:
        source = RowSource(inputs, settings=table)
        if test is not None and _are_normal_readings(source, labelling):
            from flowwarden.readings.judging.table_judge import learn_readings

            if repeats > 1 or features or leave_out or not isinstance(detector, str):
                raise InputError(
                    "--repeats, --features, --leave-out and estimators are for labelled rows, "
                    "not readings"
                )
            tests, training = test_rows(test, source), source.readings()
            check_report(report, source.paths, tests.paths, labelling.paths)
            learned = learn_readings(training, detector, keep=table.keep)
            return _evaluate_sensors(learned, tests, labelling, report, training)
        contest = make_contest(source, labelling, test, test_share, seed, report)
        if leave_out:
            return _left_out_result(leave_each_out(contest, leave_out, [recipe], repeats, report))
        outcome, split = _run(contest, recipe, repeats, report), contest.split(seed)
    else:
        if test is not None or repeats > 1 or leave_out or replace(recipe, seed=0) != Recipe():
            raise InputError(
                "--test, --detector, --false-alarms, --features, --leave-out and --repeats are for "
                "training; drop --model"
            )
        loaded, source = model_and_rows(model, inputs, table)
        check_report(
            report, source.paths, labelling.paths, [] if isinstance(model, Model) else [Path(model)]
        )
        if not isinstance(loaded, TableModel):
            return _evaluate_sensors(loaded, source, labelling, report)
        outcome, split = tested_on(loaded, source, labelling), f"Tested on {listed(source.names)}."
    high = false_alarm_remarks(_results([outcome]), outcome.model.facts["false_alarms"])
    notes = [split, *high, *outcome.notes, *model_remarks(outcome.model)]
    result = {"detector": outcome.model.facts["detector"], **outcome.metrics, "notes": notes}
    if report is not None:
        from flowwarden.classify.evaluation.table_report import evaluation_report

        evaluation_report(outcome, result, listed(source.names)).save(report)
        log.info("Wrote %s.", report)
    return result


def compare(
    inputs: Table,
    detectors: "Sequence[str | BaseEstimator] | Mapping[str, str | BaseEstimator]" = COMPARED,
    *,
    test: Table | None = None,
    test_share: float = 0.3,
    label: str | None = None,
    normal: Sequence[str] = (),
    label_list: Table | None = None,
    false_alarms: float = 0.01,
    seed: int = 0,
    repeats: int = 1,
    features: int | None = None,
    leave_out: str | Sequence[str] = (),
    table: TableSettings = GUESS,
    report: PathLike | None = None,
) -> pl.DataFrame:
    """One row of metrics for each detector, all with the same split and false-alarm rate.

    With `leave_out`, there is a row for each family and detector, and then each one's mean.

    Args:
        inputs: Files, globs, folders or URLs of tables, flow logs or captures; or a Polars or
            pandas frame.
        detectors: Names that `--detector` takes, or scikit-learn classifiers; or a mapping from
            your own names to those.
        test: Rows to test on, in place of a held-out part of `inputs`.
        test_share: The part of each class that is held out.
        label: The column of classes, if its name is unusual; or `file` or `folder`, to label rows
            by those names.
        normal: Classes that are not attacks, beside those whose names say so.
        label_list: A table of labels by address and time, for rows that carry none.
        false_alarms: The share of held-out normal rows that may be called attacks.
        seed: The same seed and rows give the same result.
        repeats: Run with this many seeds, and give means with 95% intervals.
        features: Use only this many columns, the best on the training rows. A report then draws
            the score against their number.
        leave_out: Families of attack to train without and test on, one at a time: a class, a part
            of several classes' names, or `each`.
        table: How to read a table, where it should not be guessed.
        report: An HTML file to write.
    """
    recipes = [replace(r, features=features) for r in _recipes(detectors, false_alarms, seed)]
    _check_repeats(repeats)
    source = RowSource(inputs, settings=table)
    contest = make_contest(
        source, Labelling(label, normal, label_list), test, test_share, seed, report
    )
    if leave_out:
        left_out = leave_each_out(contest, leave_out, recipes, repeats, report)
        for note in left_out.notes:
            log.info("%s", note)
        return pl.DataFrame(left_out.rows + left_out.means, infer_schema_length=None)
    outcomes = []
    for recipe in recipes:
        log.info("Training %s.", recipe.name)
        outcomes.append(_run(contest, recipe, repeats, report))
    results = _results(outcomes)
    rows = [{"detector": name} | figures_of(metrics, COLUMNS_COMPARED) for name, metrics in results]
    baseline = outcomes[0].metrics["always_normal_accuracy"]
    warnings = false_alarm_remarks(results, false_alarms)
    notes = [contest.split(seed), *outcomes[0].notes, *data_remarks(outcomes[0].model)]
    notes += [*_shared_remarks(outcomes), *ensemble_remarks(results)]
    notes.append(f"Always saying normal has a binary accuracy of {baseline:.2%}.")
    for note in notes:
        log.info("%s", note)
    for warning in warnings:
        log.warning("%s", warning)
    if report is not None:
        from flowwarden.classify.evaluation.table_report import comparison_report

        comparison_report(outcomes, rows, warnings + notes, listed(source.names)).save(report)
        log.info("Wrote %s.", report)
    return pl.DataFrame(rows)


def _check_repeats(repeats: int) -> None:
    if not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"--repeats is from 1 to {MAX_REPEATS:,}, not {repeats}")


def _recipes(detectors: Any, false_alarms: float, seed: int) -> list[Recipe]:
    if isinstance(detectors, Mapping) and detectors:
        return [Recipe(each, false_alarms, seed, title) for title, each in detectors.items()]
    is_one = isinstance(detectors, str) or hasattr(detectors, "fit")
    given = [detectors] if is_one else detectors or COMPARED
    recipes = [Recipe(each, false_alarms, seed) for each in given]
    return list({recipe.name: recipe for recipe in recipes}.values())


def _run(contest: Contest, recipe: Recipe, repeats: int, report: PathLike | None) -> Outcome:
    outcome = contest.run(recipe, repeats)
    if recipe.features and report is not None:
        ranked = outcome.model.facts["ranked_features"]
        outcome.metrics["feature_curve"] = contest.feature_curve(recipe, ranked)
    return outcome


def _results(outcomes: Sequence[Outcome]) -> list[tuple[str, dict[str, Any]]]:
    return [(outcome.model.facts["detector"], outcome.metrics) for outcome in outcomes]


def _shared_remarks(outcomes: Sequence[Outcome]) -> list[str]:
    """Each remark on a threshold once, after the detectors that it holds for."""
    names: dict[str, list[str]] = {}
    for outcome in outcomes:
        for remark in threshold_remarks(outcome.model):
            names.setdefault(remark, []).append(outcome.model.facts["detector"])
    return [f"{listed(detectors, 12)}: {remark}" for remark, detectors in names.items()]


def _left_out_result(left_out: LeftOut) -> dict[str, Any]:
    """All the metrics of a single family; of several, the means."""
    figures = figures_of(left_out.means[0], FIGURES) if left_out.means else left_out.metrics
    detector = left_out.rows[0]["detector"]
    return {"detector": detector, **figures, "families": left_out.rows, "notes": left_out.notes}


def _are_normal_readings(source: RowSource, labelling: Labelling) -> bool:
    """Sensor readings with no attack among them are for a sensor model, not a classifier."""
    if source.kind != "table" or not holds_readings(source.first()):
        return False
    batches = LabelledSource(source, replace(labelling, all_normal=True)).batches()
    classes = sorted({name for _, labels in batches for name in labels.drop_nulls().unique()})
    return normal_classes(classes, labelling.normal) == classes


def _evaluate_sensors(
    model: Any,
    source: RowSource,
    labelling: Labelling,
    report: PathLike | None,
    training: pl.DataFrame | None = None,
) -> dict[str, Any]:
    from flowwarden.readings.evaluation.labelled_attacks import evaluate_readings

    frame, label = source.readings(), labelling.label
    if labelling.label_list is not None:
        frame, label = frame.with_columns(LabelList(labelling.label_list).read(frame)), "label"
    result = evaluate_readings(model, frame, label, labelling.normal, report, training)
    if report is not None:
        log.info("Wrote %s.", report)
    return result
