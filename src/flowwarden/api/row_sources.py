"""Any input as rows: a table as it is, and a capture or a log as its flows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from flowwarden.api.workers import reader
from flowwarden.cic.cic_models import takes_cic_rows
from flowwarden.classify.table_model import TableModel
from flowwarden.errors import InputError
from flowwarden.io.files import expand, is_frame
from flowwarden.io.progress import with_progress
from flowwarden.io.streams import is_pipe, name_of
from flowwarden.records import Summary
from flowwarden.sources.recognise import recognise
from flowwarden.tables.column_wording import listed
from flowwarden.tables.stated_columns import as_stated
from flowwarden.tables.table_reading import Table, as_frame, join_batches, named_batches
from flowwarden.tables.table_settings import GUESS, TableSettings, refuse_for_traffic

if TYPE_CHECKING:
    from flowwarden.cluster.cluster import Cluster


class RowSource:
    def __init__(
        self, inputs: Table, cluster: "Cluster | None" = None, settings: TableSettings = GUESS
    ) -> None:
        self.cluster, self.settings = cluster, settings
        self.frame = as_frame(inputs, settings=settings) if is_frame(inputs) else None
        self.paths = expand(inputs) if self.frame is None else []
        found = recognise(self.paths) if self.paths else None
        self.kind = found.kind if found else "table"
        self._traffic = found.paths if found else []  # without a README that lies beside it
        self.fields = "standard"  # of a capture's flows

    def measure_for(self, model: TableModel) -> None:
        """Give a capture's flows the columns that the model learned."""
        if self.kind == "capture" and takes_cic_rows(model.encoder.columns, model.facts):
            self.fields = "cic"

    @property
    def names(self) -> list[str]:
        return [Path(name_of(path)).name for path in self.paths] or ["a frame"]

    @property
    def can_repeat(self) -> bool:
        return not any(map(is_pipe, self.paths))

    def keep_if_piped(self) -> None:
        """Make the rows readable more than once."""
        if not self.can_repeat:
            self.frame = join_batches(frame for _, frame in self.batches())

    def first(self) -> pl.DataFrame:
        """The first rows of a table."""
        self.keep_if_piped()
        if self.frame is not None:
            return self.frame
        return next(named_batches(self.paths[:1], settings=self.settings))[1]

    def readings(self) -> pl.DataFrame:
        """All of the input, for a model of sensor readings."""
        if self.kind != "table":
            raise InputError(
                f"{listed(self.names)}: the model judges a table of sensor readings, not the flows "
                f"of a {self.kind}"
            )
        if self.frame is not None:
            return self.frame
        return as_frame(self.paths, reader(self.cluster), self.settings)

    def batches(self, apart: bool = False) -> Iterator[tuple[Path | None, pl.DataFrame]]:
        """Rotated captures are one long recording, unless they are wanted `apart`."""
        if self.frame is not None:
            yield None, self.frame
        elif self.kind == "table":
            summary = Summary("row")
            batches = named_batches(self.paths, each=reader(self.cluster), settings=self.settings)
            for path, frame in with_progress(batches, summary):
                summary.read += frame.height
                yield path, frame
        else:
            refuse_for_traffic(replace(self.settings, drop=(), keep=()))
            yield from (
                (path, as_stated(frame, self.settings)) for path, frame in self._flows(apart)
            )

    def _flows(self, apart: bool) -> Iterator[tuple[Path | None, pl.DataFrame]]:
        from flowwarden.api.flows import flow_frames  # compiled code that a table never needs

        flows_of = partial(flow_frames, fields=self.fields)
        if apart:
            return reader(self.cluster)(flows_of, self._traffic)
        # Workers would give a capture's flows in another order, and so another model.
        cluster = self.cluster if self.kind == "log" else None
        return ((None, frame) for frame in flows_of(self.paths, cluster))
