"""Labelling the few rows of a table that teach the most."""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl

from flowwarden.classify.row_review import RowReview
from flowwarden.classify.rows.encoding import TableEncoder
from flowwarden.classify.rows.labelled_rows import make_rows
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.tables.column_wording import listed
from flowwarden.tables.feature_columns import SECRETS
from flowwarden.tables.label_columns import LabelColumns, clean_labels, find_labels, means_normal
from flowwarden.tables.table_reading import Table, as_frame
from flowwarden.tables.table_settings import GUESS, TableSettings
from flowwarden.tables.table_writing import write_frames

MAX_CELLS = 200_000_000
log = logging.getLogger("flowwarden")


class TableReview:
    """Asks about one row at a time, and learns from each answer. Rows count from 0.

        review = TableReview("flows.csv")
        row = review.question()
        review.answer(row, "scan")
        flowwarden.train(review.table())

    Args:
        table: Paths, or a Polars or pandas frame, with few labels or none.
        label: The column of classes, if its name is unusual.
        normal: What the table calls normal rows.
        seed: The same seed and answers give the same questions.
        settings: How to read the table.
    """

    def __init__(
        self,
        table: Table,
        label: str | None = None,
        normal: Sequence[str] = (),
        seed: int = 0,
        *,
        settings: TableSettings = GUESS,
    ) -> None:
        frame = as_frame(table, settings=settings)
        if frame.height * frame.width > MAX_CELLS:
            raise InputError(f"the table has over {MAX_CELLS:,} cells; review a sample of its rows")
        found = find_labels(frame, label)
        if found is None:
            frame = frame.with_columns(label=pl.lit(None, pl.String))
            found = LabelColumns("label")
        labels = found.read(frame)
        # With few labels, none may be normal yet; `make_rows` would refuse a name that it lacks.
        rows = make_rows(frame, labels, (), found, settings.keep)
        if rows.left_out:
            log.info("Not used as features: %s.", listed(list(rows.left_out), 20))
        secrets = [name for name, why in rows.left_out.items() if why == SECRETS]
        if secrets:
            log.info("Not copied, as they may hold secrets: %s.", listed(secrets))
        self.normal = next(iter([*normal, *rows.normal]), "normal")
        self.answers: dict[int, str] = {}  # in the order given
        self._frame, self._column, self._features = frame.drop(secrets), found.main, rows.features
        encoder = TableEncoder.fit(rows.features)
        self._sources = encoder.sources
        self._learner = RowReview(encoder.transform(rows.features), rows.labels.to_list(), seed)
        self._middle = self._learner.rows.mean(axis=0)
        self._before: dict[int, str | None] = {}

    @property
    def classes(self) -> list[str]:
        """Those that some row is labelled with."""
        return self._learner.known_classes

    def question(self) -> int | None:
        """The row whose label would teach the most; None when none is left."""
        return self._learner.question()

    def guess(self, row: int) -> tuple[str, float] | None:
        """The likeliest class and its probability, once two classes are known."""
        return self._learner.guess(row)

    def notable(self, row: int, count: int = 8) -> dict[str, object]:
        """The row's cells that differ most from the rest of their columns."""
        order = np.argsort(-np.abs(self._learner.rows[row] - self._middle), kind="stable")
        names = list(dict.fromkeys(self._sources[index] for index in order))[:count]
        return {name: self._features[row, name] for name in names}

    def answer(self, row: int, label: str) -> str:
        """Label a row, and return the class as the table spells it."""
        name = clean_labels(pl.Series([label])).item()
        if name is None:
            raise InputError(f"{label!r} would be read as no label; choose another name")
        spellings = {known.casefold(): known for known in (self.normal, *self.classes)}
        name = spellings.get(name.casefold(), self.normal if means_normal(name) else name)
        self._before.setdefault(row, self._learner.labels[row])
        self._learner.set_label(row, name)
        self.answers.pop(row, None)
        self.answers[row] = name
        return name

    def skip(self, row: int) -> None:
        """Never ask about this row again."""
        self._learner.skip(row)

    def undo(self) -> int | None:
        """Take back the latest answer, exactly, and return its row."""
        if not self.answers:
            return None
        row, _ = self.answers.popitem()
        self._learner.set_label(row, self._before.pop(row))
        return row

    def doubted(self) -> list[int]:
        """Labelled rows that lie among those of another class."""
        return self._learner.doubted()

    def table(self) -> pl.DataFrame:
        """The table with the answers in its label column."""
        labels = clean_labels(self._frame[self._column]).cast(pl.String)
        if self.answers:
            rows = sorted(self.answers)
            labels = labels.scatter(rows, [self.answers[row] for row in rows])
        return self._frame.with_columns(labels.alias(self._column))

    def save(self, output: PathLike) -> None:
        """Write `table()` to `output`, a .parquet, .csv or .jsonl file."""
        write_frames([self.table()], output)
