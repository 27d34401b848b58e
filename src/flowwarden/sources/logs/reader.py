"""Logs to frames of flows and of MQTT messages, with every record accounted for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from flowwarden.errors import InputError
from flowwarden.records import Summary
from flowwarden.sources.logs import nfdump
from flowwarden.sources.logs.addresses import with_halves
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.format import LogFormat
from flowwarden.sources.logs.layout import Layout, Unfit, find_layout
from flowwarden.sources.logs.lines import CutShort, blocks, in_few_lines
from flowwarden.sources.logs.parsing import json_cells, label_names, table_cells, text_cells
from flowwarden.streams import is_pipe, name_of, open_input
from flowwarden.tables.reading import column_key, read_file
from flowwarden.text import counted

DAMAGED = "damaged lines"
MAX_NOTES = 20
_NEEDED = {
    "start": "time",
    "src_low": "source address",
    "dst_low": "destination address",
    "protocol": "protocol",
}
MAX_HEADERS = 10_000  # in one block


@dataclass(frozen=True)
class Records:
    """Each frame has its schema's columns, the addresses' halves and any labels."""

    format: LogFormat
    flows: pl.DataFrame | None
    messages: pl.DataFrame | None
    table: pl.DataFrame | None  # the same flows as they were written, if every column is kept


def note(summary: Summary, sentence: str) -> None:
    if sentence and sentence not in summary.notes and len(summary.notes) < MAX_NOTES:
        summary.notes.append(sentence)


@dataclass
class LogReader:
    """Reads one log, from its first line."""

    path: Path
    layout: Layout
    summary: Summary
    lines: int = 0  # that have been read
    records: int = 0
    damaged: int = 0
    first_fault: str = ""
    foreign: bool = field(default=False, init=False)  # under the header of another kind of log

    def read(self) -> Iterator[Records]:
        """All of a finished log. One that is mostly unreadable is refused."""
        try:
            for records in self._parts():
                self._check(1000)
                yield records
        except CutShort as error:
            note(self.summary, f"{self.name} is damaged or cut short ({error}); read up to there.")
        self._check(0)

    @property
    def name(self) -> str:
        return name_of(self.path)

    def _parts(self) -> Iterator[Records]:
        if self.layout.form == "table":
            for frame in read_file(self.path):
                yield self._convert(table_cells(frame, self.lines + 1))
                self.lines += frame.height
            return
        printed = self.layout.form == "nfcapd"
        size = None if printed or is_pipe(self.path) else self.path.stat().st_size
        with (nfdump.printed if printed else open_input)(self.path) as stream:
            for block in blocks(stream, self.name, size):
                yield from self.parse(block)

    def parse(self, block: bytes) -> Iterator[Records]:
        """The next whole lines of a text log."""
        if not self.lines:
            block = block.removeprefix(b"\xef\xbb\xbf")
        if (above := self.layout.lines_above - self.lines) > 0:
            *skipped, block = block.split(b"\n", above) if b"\n" in block else (b"",)
            self.lines += len(skipped)
            block = block if len(skipped) == above else b""
        for section in self._sections(block):
            for part, count in in_few_lines(section):
                cells_of = json_cells if self.layout.form == "json" else text_cells
                if self.foreign:
                    others = len(re.findall(rb"(?m)^[^#\s]", part))
                    self.summary.read += others
                    self.summary.skipped["records of other logs"] += others
                elif not part.isspace():
                    yield self._convert(cells_of(part, count, self.lines + 1, self.layout))
                self.lines += count

    def _sections(self, block: bytes) -> Iterator[bytes]:
        """The runs of lines between headers. Each header sets the layout of what follows it."""
        start = search = 0
        marker = self.layout.marker.encode()
        possible = marker and all(byte in block for byte in set(marker))  # far quicker than find
        for _ in range(MAX_HEADERS if possible else 0):
            found = block.find(self.layout.marker.encode(), search)
            if found < 0:
                break
            begin, search = block.rfind(b"\n", 0, found) + 1, block.find(b"\n", found) + 1
            search = search or len(block)
            layout = find_layout(block[begin:search])
            if isinstance(layout, Unfit) and not layout.is_log:
                continue
            if begin > start:
                yield block[start:begin]
            self.foreign = isinstance(layout, Unfit)
            self.layout = self.layout if isinstance(layout, Unfit) else layout
            self.lines, start = self.lines + 1, search
        if start < len(block):
            yield block[start:]

    def _convert(self, cells: Cells) -> Records:
        format = self.layout.format
        try:
            picked = format.pick(cells)
            flows = format.flows and _finished(self._labelled(format.flows(picked), picked), cells)
            messages = format.messages and _finished(format.messages(picked), cells)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        lost = pl.concat(
            [pl.Series(dtype=pl.UInt32), *(lines for _, lines in cells.faults)]
        ).unique()
        self._count(cells, lost)
        spelled = {column_key(name): name for name in self.layout.names}
        table = _without(cells.frame if format.whole_table else None, lost)
        table = table if table is None else table.rename(spelled, strict=False)
        return Records(format, _without(flows, lost), _without(messages, lost), table)

    def _labelled(self, flows: pl.DataFrame, cells: Cells) -> pl.DataFrame:
        if not (names := label_names(self.layout)) or self.layout.format.whole_table:
            return flows
        cells = cells.only(cells.frame["line"].is_in(flows["line"].implode()))
        flows = flows.with_columns(**{name: cells.text(key) for key, name in names.items()})
        relabel = self.layout.format.relabel
        return relabel(flows) if relabel and "label" in flows else flows

    def _count(self, cells: Cells, lost: pl.Series) -> None:
        self.records += cells.records
        self.damaged += len(lost)
        self.summary.read += cells.records
        self.summary.skipped += cells.passed_over
        note(self.summary, self.layout.format.note)
        if len(lost):
            self.summary.skipped[DAMAGED] += len(lost)
        if len(lost) and not self.first_fault:
            what, lines = min(cells.faults, key=lambda fault: fault[1].sort()[0])
            self.first_fault = f"line {lines.sort()[0]:,}, where {what}"
            note(self.summary, f"{self.name}: the first damage is on {self.first_fault}.")

    def _check(self, least: int) -> None:
        if self.damaged > max(least, self.records / 2):
            raise InputError(
                f"{self.name}: {self.damaged:,} of {counted(self.records, 'record')} cannot be "
                f"read as a {self.layout.format.name}, beginning with {self.first_fault}"
            )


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
