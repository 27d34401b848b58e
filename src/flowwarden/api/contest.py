"""Parting rows into training and test, once for any number of detectors."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flowwarden.api.labelled_sources import LabelledSource, Labelling, Loaded
from flowwarden.api.predict import fitting
from flowwarden.api.row_sources import RowSource
from flowwarden.api.train import say_if_sampled, train_on
from flowwarden.classify.evaluation.intervals import summarised
from flowwarden.classify.evaluation.outcome import Outcome, score_model
from flowwarden.classify.table_model import TableModel
from flowwarden.classify.training.recipe import Recipe
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike, check_output
from flowwarden.learning.splits import hold_out
from flowwarden.tables.column_wording import listed
from flowwarden.tables.label_columns import LabelColumns
from flowwarden.tables.table_reading import Table


@dataclass(frozen=True)
class Contest:
    """Rows to train and test on, which a seed parts in the same way for every detector."""

    source: LabelledSource
    loaded: Loaded
    tests: RowSource | None  # None: `share` of the rows is held out
    share: float

    @property
    def split(self) -> str:
        """How training and test are parted, in words."""
        if self.tests:
            trained, tested = listed(self.source.source.names), listed(self.tests.names)
            return f"Trained on {trained}; tested on {tested}."
        part = "a random" if self.is_random else "the latest"
        also = ", and the rows of a connection," if self.loaded.rows.by_connection else ""
        return (
            f"Tested on {part} {self.share:.0%} of each class. "
            f"Copies of a row{also} stay on one side."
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

    def _run_once(self, recipe: Recipe) -> Outcome:
        rows = self.loaded.rows
        held = None if self.tests else self._held_out(recipe.seed)
        began = time.perf_counter()
        model = train_on(rows if held is None else rows.where(~held), self.source, recipe)
        seconds = round(time.perf_counter() - began, 3)
        if self.tests:
            self.tests.measure_for(model)
            self.tests.keep_if_piped()
            outcome = tested_on(model, self.tests, self.source.labelling)
        else:
            assert held is not None
            tested = rows.where(held)
            weights = self.loaded.weights()[held] if self.loaded.is_sample else None
            outcome = score_model(model, [(tested.features, tested.labels)], (), weights)
        outcome.metrics["train_seconds"] = seconds
        return outcome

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
    columns = model.facts.get("label_columns")
    labelled = LabelledSource(
        source, replace(labelling, usual=LabelColumns(*columns) if columns else None)
    )
    batches = (
        (fitting(model, source, None, frame), labels) for frame, labels in labelled.batches()
    )
    return score_model(model, batches, labelling.normal)
