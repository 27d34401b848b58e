"""Learning from rows."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from flowwarden.api.labelled_sources import LabelledSource, Labelling, Loaded
from flowwarden.api.row_sources import RowSource
from flowwarden.api.workers import spreading
from flowwarden.classify.evaluation.remarks import model_remarks
from flowwarden.classify.rows.labelled_rows import Rows
from flowwarden.classify.table_model import TableModel
from flowwarden.classify.training.recipe import Recipe
from flowwarden.classify.training.single import absorb_in_turn
from flowwarden.classify.training.table_fitting import Labelled, fit_model
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike, check_output
from flowwarden.tables.column_wording import listed
from flowwarden.tables.table_reading import Table
from flowwarden.tables.table_settings import GUESS, TableSettings
from flowwarden.text import counted

if TYPE_CHECKING:
    from flowwarden.detectors.base import Detector

MIN_ROWS_TO_LEARN = 20
log = logging.getLogger("flowwarden")


def train(
    inputs: Table,
    output: PathLike | None = None,
    *,
    label: str | None = None,
    normal: Sequence[str] = (),
    label_list: Table | None = None,
    detector: "str | Detector" = "auto",
    false_alarms: float = 0.01,
    seed: int = 0,
    features: int | None = None,
    table: TableSettings = GUESS,
    workers: int | None = None,
    scheduler: str | None = None,
) -> TableModel:
    """Learn from labelled, or partly labelled, tables, frames, flow logs or captures.

    Args:
        inputs: Files, globs, folders or URLs of tables, flow logs or captures; or a Polars or
            pandas frame.
        output: Where to save the model.
        label: The column of classes, if its name is unusual; or `file` or `folder`, to label rows
            by those names.
        normal: Classes that are not attacks, beside those whose names say so.
        label_list: A table of labels by address and time, for rows that carry none.
        detector: `auto`, another name that `--detector` takes, or a configured classifier from
            `flowwarden.detectors`, of which a copy is fitted.
        false_alarms: The share of held-out normal rows that may be called attacks.
        seed: The same seed and rows give the same result.
        features: Use only this many columns, the best on the training rows.
        table: How to read a table, where it should not be guessed.
        workers: Spread the reading over this many Dask workers on this machine.
        scheduler: Spread the reading over the workers of the Dask scheduler at this address.
    """
    recipe = Recipe(detector, false_alarms, seed, features=features)
    if recipe.is_foreign:
        raise InputError(
            f"{recipe.name} cannot be saved without pickle; train one of flowwarden.detectors, "
            "or give it to `evaluate` or `compare`"
        )
    with spreading(workers, scheduler) as cluster:
        source, labelling = RowSource(inputs, cluster, table), Labelling(label, normal, label_list)
        if output is not None:
            check_output(output, [*source.paths, *labelling.paths])
        return _finish(_train(LabelledSource(source, labelling), recipe), output)


def _train(source: LabelledSource, recipe: Recipe) -> TableModel:
    loaded = source.read(recipe.seed)
    more: Labelled = ()
    if loaded.is_sample and recipe.can_stream and source.source.can_repeat:
        log.info("Learning from all %s, in two passes.", counted(loaded.total, "row"))
        more = _rest(source, loaded.numbers)
    else:
        say_if_sampled(loaded)
    return train_on(loaded.rows, source, recipe, more)


def learn_rows(inputs: RowSource, false_alarms: float, seed: int) -> TableModel:
    """Learn what normal rows are like. Rows that carry an attack's label are left out."""
    recipe = Recipe("auto", false_alarms, seed)
    source = LabelledSource(inputs, Labelling(all_normal=True))
    loaded = source.read(seed)
    say_if_sampled(loaded)
    rows = loaded.rows
    is_normal = rows.labels.is_in(rows.normal).fill_null(True).to_numpy()
    if not is_normal.all():
        attacks = [name for name in rows.classes if name not in rows.normal]
        log.warning(
            "Left out %s labelled %s; `flowwarden train` learns attacks too.",
            counted((~is_normal).sum(), "row"),
            listed(attacks),
        )
    if is_normal.sum() < MIN_ROWS_TO_LEARN:
        raise InputError(
            f"{counted(is_normal.sum(), 'normal row')} cannot show what is normal; "
            f"give at least {MIN_ROWS_TO_LEARN}, and better several hundred"
        )
    rows = rows.where(is_normal)
    name = rows.normal[0] if len(rows.normal) == 1 else "normal"
    rows = replace(rows, labels=pl.Series("label", [name] * len(rows.labels)), normal=[name])
    return _finish(train_on(rows, source, recipe), None)


def train_on(rows: Rows, source: LabelledSource, recipe: Recipe, more: Labelled = ()) -> TableModel:
    cluster = source.source.cluster
    model = fit_model(rows, recipe, more, cluster.absorb if cluster else absorb_in_turn)
    columns = source.columns
    model.facts |= {
        "inputs": source.source.names[:100],
        "input_kind": source.source.kind,
        "label_columns": [name for name in (columns.main, columns.coarse) if name]
        if columns
        else [],
    }
    return model


def say_if_sampled(loaded: Loaded) -> None:
    if loaded.is_sample:
        log.info(
            "Took a sample of %s of the %s, from the largest classes only.",
            f"{len(loaded.numbers):,}",
            counted(loaded.total, "row"),
        )


def _rest(source: LabelledSource, taken: np.ndarray) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    start = 0
    for frame, labels in source.batches():
        fresh = ~np.isin(np.arange(start, start + frame.height), taken)
        start += frame.height
        yield frame.filter(fresh), labels.filter(fresh)


def _finish(model: TableModel, output: PathLike | None) -> TableModel:
    for line in model_remarks(model):
        log.info("%s", line)
    if output is not None:
        model.save(output)
        log.info("Wrote %s.", output)
    return model
