"""The cells of a block to records. Nothing here has state, so blocks may go to other threads."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from flowwarden.sources.logs.address_columns import with_halves
from flowwarden.sources.logs.cells import Cells, column_key
from flowwarden.sources.logs.log_format import LogFormat
from flowwarden.sources.logs.log_layout import LogLayout
from flowwarden.sources.logs.packet_sampling import sampling_rate
from flowwarden.sources.logs.parsing import json_cells, label_names, text_cells
from flowwarden.sources.logs.prefixed_lines import prefixed_cells
from flowwarden.sources.timeline.log_events import kept_events

_NEEDED = {
    "start": "time",
    "src_low": "source address",
    "dst_low": "destination address",
    "protocol": "protocol",
}


@dataclass(frozen=True)
class Records:
    """Each frame has its schema's columns, the addresses' halves and any labels."""

    format: LogFormat
    flows: pl.DataFrame | None
    messages: pl.DataFrame | None
    events: pl.DataFrame | None  # of every protocol, MQTT too, as `log_events` keeps them
    table: pl.DataFrame | None  # the same flows as they were written, if every column is kept
    sampling_rate: int  # 0 if every packet was counted
    read: int  # records in the block, these and those left out
    passed_over: Counter[str]
    damaged: int
    first_fault: str
    notes: set[str]


def from_lines(block: bytes, count: int, first_line: int, layout: LogLayout) -> Records:
    if layout.form == "messages":
        return from_cells(prefixed_cells(block, first_line, layout.prefix, layout.format), layout)
    cells_of = json_cells if layout.form == "json" else text_cells
    return from_cells(cells_of(block, count, first_line, layout), layout)


def from_cells(cells: Cells, layout: LogLayout) -> Records:
    format, cells.timezone, cells.written = layout.format, layout.timezone, layout.written
    picked = format.pick(cells)
    flows = format.flows and _finished(_labelled(format.flows(picked), picked, layout), cells)
    messages = format.messages and _finished(format.messages(picked), cells)
    others = format.events and _finished(format.events(picked), cells)
    table = cells.frame if format.whole_table else None
    lost, first_fault = pl.Series(dtype=pl.UInt32), ""
    if cells.faults:
        lost = pl.concat([lines for _, lines in cells.faults]).unique()
        what, lines = min(cells.faults, key=lambda fault: fault[1].sort()[0])
        first_fault = f"line {lines.sort()[0]:,}, where {what}"
    flows, messages, others, table = (_without(f, lost) for f in (flows, messages, others, table))
    spelled = {column_key(name): name for name in layout.names}
    table = table if table is None else table.rename(spelled, strict=False)
    counts = cells.records, cells.passed_over, len(lost)
    return Records(
        format,
        flows,
        messages,
        kept_events(messages, others),
        table,
        _sampling(flows, format),
        *counts,
        first_fault,
        cells.notes,
    )


def _sampling(flows: pl.DataFrame | None, format: LogFormat) -> int:
    if format.is_sampled is None and flows is not None:
        return sampling_rate(flows)
    return int(bool(format.is_sampled))


def _labelled(flows: pl.DataFrame, cells: Cells, layout: LogLayout) -> pl.DataFrame:
    if not (names := label_names(layout)) or layout.format.whole_table:
        return flows
    if flows.height < cells.frame.height:
        cells = cells.only(cells.frame["line"].is_in(flows["line"].implode()))
    flows = flows.hstack([cells.text(key).alias(name) for key, name in names.items()])
    relabel = layout.format.relabel
    return relabel(flows) if relabel and "label" in flows else flows


def _without(frame: pl.DataFrame | None, lost: pl.Series) -> pl.DataFrame | None:
    if frame is not None and len(lost):
        frame = frame.filter(~pl.col("line").is_in(lost.implode()))
    return frame if frame is None else frame.drop("line")


def _finished(frame: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    frame = with_halves(frame)
    for name, what in _NEEDED.items():
        if name in frame and frame[name].has_nulls():
            lines = frame["line"].filter(frame[name].is_null())
            cells.fault(f"the {what} is missing or unreadable", lines)
    return frame.with_columns(end=pl.max_horizontal("start", "end")) if "end" in frame else frame
