"""Rows with their labels, from a column, a label list or the names of their files."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from flowwarden.api.row_sources import RowSource
from flowwarden.classify.rows.label_lists import LabelList, label_of_file
from flowwarden.classify.rows.labelled_rows import Rows, make_rows, require_labels
from flowwarden.classify.rows.sampling import Sample
from flowwarden.errors import InputError
from flowwarden.io.files import expand, is_frame
from flowwarden.tables.column_wording import listed
from flowwarden.tables.feature_columns import find_column
from flowwarden.tables.label_columns import LabelColumns, class_key, find_labels
from flowwarden.tables.table_reading import Table, join_batches

BY_NAME = ("file", "folder")
BATCHES_LOOKED_AT = 6
log = logging.getLogger("flowwarden")


@dataclass(frozen=True)
class Labelling:
    """Where the labels come from."""

    label: str | None = None  # a column, or "file" or "folder" for the files' own names
    normal: Sequence[str] = ()
    label_list: Table | None = None
    all_normal: bool = False  # where the rows carry no labels
    usual: LabelColumns | None = None  # a model's own, taken if the rows have them

    def __post_init__(self) -> None:
        if self.label is not None and self.label_list is not None:
            raise InputError("give --label or --label-list, not both")
        if isinstance(self.normal, str | int):
            object.__setattr__(self, "normal", [self.normal])

    @property
    def paths(self) -> list[Path]:
        return (
            [] if self.label_list is None or is_frame(self.label_list) else expand(self.label_list)
        )


class LabelledSource:
    def __init__(self, source: RowSource, labelling: Labelling) -> None:
        self.source, self.labelling = source, labelling
        self.columns: LabelColumns | None = None
        self.label = labelling.label
        if source.kind == "capture" and not (self.label or self._list or labelling.all_normal):
            self.label = "file"

    @cached_property
    def _list(self) -> LabelList | None:
        return None if self.labelling.label_list is None else LabelList(self.labelling.label_list)

    def batches(self) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        entries, batches = self._list, self.source.batches(apart=self.label in BY_NAME)
        # A file sorted by class does not show in its first rows which column holds the classes.
        first = list(islice(batches, BATCHES_LOOKED_AT))
        try:
            self.columns = self._find_columns(join_batches(frame for _, frame in first))
        except InputError as error:
            raise InputError(f"{self.source.names[0]}: {error}") from error
        for path, frame in chain(first, batches):
            yield frame, self._labels(path, frame)
        if entries and (unmatched := entries.unmatched()):
            if not entries.matches.any():
                raise InputError("no entry of the label list matches a row; are its times in UTC?")
            log.warning("These entries of the label list match no row: %s.", listed(unmatched))

    def _find_columns(self, frame: pl.DataFrame) -> LabelColumns | None:
        by_name = self.label in BY_NAME and not find_column(frame.columns, str(self.label))
        if self._list or (by_name and self.source.frame is None):
            return None
        usual = self.labelling.usual
        if self.label is None and usual and usual.main in frame:
            return usual
        return (find_labels if self.labelling.all_normal else require_labels)(frame, self.label)

    def _labels(self, path: Path | None, frame: pl.DataFrame) -> pl.Series:
        if self._list:
            return self._list.read(frame)
        if self.columns:
            return self.columns.read(frame) if self.columns.main in frame else _all(None, frame)
        if path and self.label in BY_NAME:
            return _all(label_of_file(path, self.label == "folder"), frame)
        return _all("normal", frame)

    def read(self, seed: int) -> "Loaded":
        sample = Sample(seed)
        for frame, labels in self.batches():
            sample.add(frame, labels)
        frame, labels, numbers = sample.finish()
        keep, are_measured = self.source.settings.keep, self.source.kind == "capture"
        rows = make_rows(frame, labels, self.labelling.normal, self.columns, keep, are_measured)
        return Loaded(rows, numbers, dict(sample.totals))


def _all(label: str | None, frame: pl.DataFrame) -> pl.Series:
    return pl.repeat(label, frame.height, dtype=pl.String, eager=True).alias("label")


@dataclass(frozen=True)
class Loaded:
    """All the rows, or a sample if they are too many for memory."""

    rows: Rows
    numbers: np.ndarray  # the index of each among all the rows
    totals: dict[str | None, int]  # all the rows, by label

    @property
    def total(self) -> int:
        return sum(self.totals.values())

    @property
    def is_sample(self) -> bool:
        return len(self.numbers) < self.total

    def weights(self) -> np.ndarray:
        """How many of all the rows each stands for."""
        totals: Counter[str] = Counter()
        for name, count in self.totals.items():
            totals[class_key(name or "")] += count
        labels = self.rows.labels.fill_null("")
        weights = {name: totals[class_key(name)] / n for name, n in labels.value_counts().rows()}
        return labels.replace_strict(weights).to_numpy()
