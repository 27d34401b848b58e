"""Parting rows into training and test, once for any number of detectors."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowwarden.api.labelled_sources import LabelledSource, Labelling, Loaded
from flowwarden.api.predict import fitting
from flowwarden.api.row_sources import RowSource
from flowwarden.api.train import say_if_sampled, train_on
from flowwarden.classify.evaluation.intervals import summarised
from flowwarden.classify.evaluation.outcome import Outcome, score_model
from flowwarden.classify.evaluation.unseen_families import Family, matched_recalls
from flowwarden.classify.rows.sampling import Sample
from flowwarden.classify.table_model import TableModel
from flowwarden.classify.training.recipe import Recipe
from flowwarden.classify.training.table_fitting import Labelled
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike, check_output
from flowwarden.learning.splits import hold_out
from flowwarden.tables.column_wording import listed
from flowwarden.tables.label_columns import LabelColumns, means_normal
from flowwarden.tables.table_reading import Table
from flowwarden.text import counted

SHARE_TOLERANCE = 0.05  # of the share itself: 30% may be 28.5% to 31.5%
CURVE_FEATURES = (1, 2, 4, 8, 16, 32)
CURVE_FIGURES = ("macro_f1", "attack_recall", "false_alarm_rate", "roc_auc")
log = logging.getLogger("flowwarden")


@dataclass(frozen=True)
class Contest:
    """Rows to train and test on, which a seed parts in the same way for every detector."""

    source: LabelledSource
    loaded: Loaded
    tests: RowSource | None  # None: `share` of the rows is held out
    share: float
    family: Family | None = None  # left out of training, and the only attack that is tested

    def split(self, seed: int) -> str:
        """How training and test are parted, in words."""
        if self.tests:
            trained, tested = listed(self.source.source.names), listed(self.tests.names)
            return f"Trained on {trained}; tested on {tested}."
        rows, held = self.loaded.rows, self._held_out(seed)
        classes = rows.class_numbers()
        part = "a random" if self.is_random else "the latest"
        also = ", and the rows of a connection," if rows.by_connection else ""
        together = f"Copies of a row{also} stay on one side"
        if self.family:
            normal = held[(classes >= 0) & (classes < len(rows.normal))].mean()
            tested = f"all of a family, and {part} {normal:.0%} of the normal rows"
            return f"Tested on {tested}. {together}."
        shares = {name: held[classes == index].mean() for index, name in enumerate(rows.classes)}
        gaps = {name: abs(share / self.share - 1) for name, share in shares.items()}
        odd = sorted((n for n in gaps if gaps[n] > SHARE_TOLERANCE), key=lambda n: -gaps[n])
        if not odd:
            return f"Tested on {part} {self.share:.0%} of each class. {together}."
        real = listed([f"{name[:45]} {shares[name]:.1%}" for name in odd], 20)
        return (
            f"Tested on {part} {held[classes >= 0].mean():.0%} of the rows. {together}, so these "
            f"classes are not tested on the {self.share:.0%} that was asked for: {real}."
        )

    @property
    def is_random(self) -> bool:
        return self.tests is None and self.loaded.rows.times is None

    def run(self, recipe: Recipe, repeats: int = 1) -> Outcome:
        """The first seed's outcome. With `repeats`, its single figures are means over the seeds."""
        first = self._run_once(recipe)
        if repeats == 1:
            return first
        later = (replace(recipe, seed=recipe.seed + n) for n in range(1, repeats))
        runs = [first.metrics, *(self._run_once(each).metrics for each in later)]
        means = summarised(runs, self.share if self.is_random else 0)
        varied = "each with a split of its own" if self.is_random else "all on the same test rows"
        note = (
            f"Figures are means of {repeats} seeds, {varied}, with 95% intervals. "
            "Classes, counts and plots are the first seed's."
        )
        return replace(first, metrics=first.metrics | means, notes=[note, *first.notes])

    def feature_curve(self, recipe: Recipe, ranked: list[str]) -> list[dict[str, Any]]:
        """The figures of fits on the first of the `ranked` columns: 1, 2, 4 and so on, and all."""
        counts = {min(count, len(ranked)) for count in (*CURVE_FEATURES, recipe.features or 1)}
        curve = []
        for count in sorted({*counts, len(ranked)}):
            log.info("Training %s on %s, for the report.", recipe.name, counted(count, "feature"))
            metrics = self._run_once(replace(recipe, features=None), ranked[:count]).metrics
            curve.append({"features": count} | {name: metrics[name] for name in CURVE_FIGURES})
        return curve

    def _run_once(self, recipe: Recipe, columns: list[str] | None = None) -> Outcome:
        rows = self.loaded.rows
        held = np.zeros(len(rows.labels), bool) if self.tests else self._held_out(recipe.seed)
        unseen = self.family.holds(rows.labels) if self.family else np.zeros_like(held)
        training = rows.where(~held & ~unseen)
        if columns:
            training = replace(training, features=training.features[columns])
        if self.family and training.classes == training.normal and not recipe.is_auto:
            raise InputError(
                f"with {self.family.name} left out no attack remains, and {recipe.name} needs "
                "some; `--detector auto` learns from normal rows alone"
            )
        began = time.perf_counter()
        model = train_on(training, self.source, recipe)
        seconds = round(time.perf_counter() - began, 3)
        batches, weights = self._test_batches(model, held | unseen)
        if self.family:
            frame, labels = self._with_normal_rows(self.family, batches)
            outcome = score_model(model, [(frame, labels)], self.source.labelling.normal)
            outcome.metrics.update(matched_recalls(outcome, training, frame, recipe.false_alarms))
        else:
            normal = self.source.labelling.normal if self.tests else ()
            outcome = score_model(model, batches, normal, weights)
        outcome.metrics["train_seconds"] = seconds
        return outcome

    def _test_batches(
        self, model: TableModel, held: np.ndarray
    ) -> tuple[Labelled, np.ndarray | None]:
        """And how many rows each stands for, if they are a sample."""
        if self.tests:
            self.tests.measure_for(model)
            self.tests.keep_if_piped()
            return _batches_for(model, self.tests, self.source.labelling), None
        tested = self.loaded.rows.where(held)
        weights = self.loaded.weights()[held] if self.loaded.is_sample else None
        return [(tested.features, tested.labels)], weights

    def _with_normal_rows(
        self, family: Family, batches: Labelled
    ) -> tuple[pl.DataFrame, pl.Series]:
        sample = Sample(0)
        for frame, labels in batches:
            normal = [*self.loaded.rows.normal, *filter(means_normal, labels.drop_nulls().unique())]
            kept = replace(family, classes=(*family.classes, *normal)).holds(labels)
            sample.add(frame.filter(kept), labels.filter(kept))
        return sample.finish()[:2]

    def _held_out(self, seed: int) -> np.ndarray:
        rows, classes = self.loaded.rows, self.loaded.rows.class_numbers()
        held = hold_out(classes, rows.groups, self.share, seed, rows.times) & (classes >= 0)
        if rows.classes and not held.any():
            raise InputError(
                "each class is a single row, or copies of one, so none can be held out"
            )
        return held


def make_contest(
    inputs: RowSource,
    labelling: Labelling,
    test: Table | None,
    share: float,
    seed: int,
    report: PathLike | None,
) -> Contest:
    if not 0 < share < 1:
        raise InputError(f"--test-share is a share between 0 and 1, not {share:g}")
    tests = None if test is None else test_rows(test, inputs)
    check_report(report, inputs.paths, labelling.paths, tests.paths if tests else [])
    source = LabelledSource(inputs, labelling)
    loaded = source.read(seed)
    say_if_sampled(loaded)
    return Contest(source, loaded, tests, share)


def test_rows(test: Table, training: RowSource) -> RowSource:
    """Read as the training rows are. The model picks its own columns from them."""
    return RowSource(test, settings=replace(training.settings, drop=(), keep=()))


def check_report(report: PathLike | None, *inputs: list[Path]) -> None:
    if report is not None:
        check_output(report, [path for paths in inputs for path in paths])


def tested_on(model: TableModel, source: RowSource, labelling: Labelling) -> Outcome:
    return score_model(model, _batches_for(model, source, labelling), labelling.normal)


def _batches_for(model: TableModel, source: RowSource, labelling: Labelling) -> Labelled:
    columns = model.facts.get("label_columns")
    labelled = LabelledSource(
        source, replace(labelling, usual=LabelColumns(*columns) if columns else None)
    )
    return ((fitting(model, source, None, frame), labels) for frame, labels in labelled.batches())
