"""A log's flows as rows for trained detectors, each in the batch in which it ends."""

from collections.abc import Iterator, Set
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from flowwarden.records import ROW_HEAD, Batch, RowKind, RowsToJudge
from flowwarden.sources.logs.address_columns import HALVES, with_halves
from flowwarden.sources.logs.converting import Records
from flowwarden.sources.logs.log_exports import FlowExport
from flowwarden.sources.timeline.ordering import STEP_ROWS, Sorter
from flowwarden.text import SECOND

# The columns of `flows` that any log gives. Only our own export has the rest.
LOG_COLUMNS = (
    *("start", "end", "duration", "src_ip", "dst_ip", "src_port", "dst_port", "protocol", "vlan"),
    *("src_packets", "dst_packets", "src_bytes", "dst_bytes", "src_size_mean", "dst_size_mean"),
    *("packets", "bytes", "service", "application", "answered", "refused", "midstream"),
)


class LogRows:
    """Finished logs are all added, and then sorted out. Growing ones are added as they come."""

    def __init__(self, resolution: int) -> None:
        self.waiting = pl.DataFrame(schema={"tick": pl.Int64})  # in order of tick
        self._export, self._added = FlowExport(resolution), Sorter("tick")
        self._later: Iterator[pl.DataFrame] = iter(())
        self._watermark = 0

    def add(self, records: Records) -> None:
        for flows in self._export.add(records):
            self._added.add(_with_ticks(flows, is_whole=records.table is not None))

    def sort_out(self) -> None:
        """One-way records become rows only here, once both directions are known."""
        for flows in self._export.joined():
            self._added.add(_with_ticks(flows, is_whole=False))
        self._later, self._added = self._added.frames(), Sorter("tick")

    def add_now(self, records: Records) -> None:
        if not records.format.one_way:
            self.add(records)
            self._wait(*self._added.frames())

    def with_rows(self, batch: Batch) -> Batch:
        """With those that end before its watermark."""
        rows: list[RowsToJudge] = []
        while True:
            ticks = self.waiting["tick"].to_numpy()
            if count := int(ticks.searchsorted(batch.watermark)):
                due, self.waiting = self.waiting.head(count), self.waiting.slice(count)
                rows += map(self._as_rows, due.iter_slices(STEP_ROWS))
            if self.waiting.height or (frame := next(self._later, None)) is None:
                break
            self.waiting = frame
        self._watermark = batch.watermark
        return replace(batch, rows=tuple(rows))

    def _wait(self, *frames: pl.DataFrame) -> None:
        rows = pl.concat([self.waiting, *frames], how="diagonal_relaxed")
        self.waiting = rows.sort("tick", maintain_order=True)

    def _as_rows(self, flows: pl.DataFrame) -> RowsToJudge:
        """A record that came late is judged as it arrives."""
        heads = np.empty(flows.height, ROW_HEAD)
        heads["tick"] = flows["tick"].to_numpy().clip(self._watermark)
        heads["first"], heads["last"] = (flows[n].cast(pl.Int64) for n in ("start", "end"))
        heads["place"] = np.arange(flows.height)
        for name in (*HALVES, "src_port", "dst_port", "protocol"):
            heads[name] = flows[name].fill_null(0).to_numpy()
        return RowsToJudge(RowKind.FLOWS, heads, partial(_table, flows))


def _with_ticks(flows: pl.DataFrame, is_whole: bool) -> pl.DataFrame:
    """An export that was itself made from a log has no sizes of payloads, nor the like."""
    if not is_whole or flows["src_payload_bytes"].null_count() == flows.height:
        flows = flows.select(name for name in LOG_COLUMNS if name in flows)
    flows = with_halves(flows).with_columns(end=pl.max_horizontal("start", "end"))
    return flows.with_columns(tick=pl.col("end").cast(pl.Int64) // SECOND)


def _table(flows: pl.DataFrame, indexes: np.ndarray, columns: Set[str]) -> pl.DataFrame:
    return flows.select(name for name in flows.columns if name in columns or name == "tick")[
        indexes
    ]
