"""One followed log: its next records, and the time up to which it has been written."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from flowwarden.io.streams import HEAD_BYTES, heads
from flowwarden.records import Summary
from flowwarden.sources.following.tails import Tail, wait_until_settled
from flowwarden.sources.logs.converting import Records
from flowwarden.sources.logs.line_blocks import MAX_LINE_BYTES, whole_records
from flowwarden.sources.logs.log_layout import LogLayout
from flowwarden.sources.logs.log_reader import LogReader
from flowwarden.text import DAY, SECOND

BLOCK_BYTES = 1 << 20
# A time is wild if it is this far ahead of all but a few, and of the time that has really passed.
_FEW, _AHEAD, _AHEAD_IF_SPARSE = 4, 60 * SECOND, DAY // 4
# The log's clock was set back if so many records in a row are so far behind.
_CLOCK_SET_BACK = ((3, DAY), (50, 600 * SECOND))
_LONGEST_STEP = 2 * SECOND


def logged_times(frame: pl.DataFrame) -> np.ndarray:
    """When each record was written, at the earliest. Suricata logs a flow long after its end."""
    times = (name for name in ("start", "end", "logged") if name in frame)
    return frame.select(pl.max_horizontal(times)).to_series().to_numpy()


class LogTail(Tail):
    """Its position counts bytes; or parts, of a file that can only be read from its start."""

    def __init__(self, reader: LogReader, beginning: bytes, first: int) -> None:
        super().__init__(reader.path, beginning, first)
        self.reader = reader
        self._whole: Iterator[Records] | None = None
        self._recent = np.empty(0, np.int64)  # the last records' times
        self._read_at: float | None = None

    def read(self) -> list[Records]:
        self.is_idle = True  # and stays so if it turns out to be damaged
        parts = self._lines() if self.reader.layout.has_lines else self._part()
        frames = [f for part in parts for f in (part.events, part.flows) if f is not None]
        has_flows = any(part.flows is not None and part.flows.height for part in parts)
        if len(times := np.concatenate([self._recent[:0], *map(logged_times, frames)])):
            self._keep_time(times, _AHEAD if has_flows and self._read_at else _AHEAD_IF_SPARSE)
        file = self.content.file
        # A log of events that grows may be silent for hours, and says nothing of the others.
        self.position.is_waited_for |= has_flows or bool(file and file.is_packed)
        return parts

    def _keep_time(self, times: np.ndarray, ahead: int) -> None:
        now, reached = time.monotonic(), self.position.reached
        passed = int((now - (self._read_at or now)) * SECOND)
        known = np.concatenate([self._recent, times])
        self._recent = known[-_CLOCK_SET_BACK[-1][0] :]
        usual = int(np.sort(known)[-1 - _FEW]) if len(known) > _FEW else reached or known.min()
        limit = max(usual, reached + passed) + ahead
        newest, self._read_at = int(times[times <= limit].max(initial=0)), now
        for count, behind in _CLOCK_SET_BACK:
            if len(self._recent) >= count and self._recent[-count:].max() < reached - behind:
                self.position.reached = int(self._recent[-count:].max())
                return
        # Records that keep coming from a while ago must not all pile up in one second.
        step = min(passed, _LONGEST_STEP) if newest < reached - _AHEAD else 0
        self.position.reached = max(newest, reached + step)

    def _part(self) -> list[Records]:
        if self._whole is None:
            summary, self.reader.summary = self.reader.summary, Summary("record")
            self._whole = self.reader.read()
            for _ in range(self.position.offset):
                next(self._whole, None)
            self.reader.summary = summary
        part = next(self._whole, None)
        self.position.offset += part is not None
        self.is_idle = part is None
        return [part] if part else []

    def _lines(self) -> list[Records]:
        position, end, size = self.position, self.reader.layout.record_end, BLOCK_BYTES
        file = self.content.file
        if file and not file.is_left() and file.status().st_size < position.offset:
            position.offset = position.lines = 0  # It was emptied, and begun as before.
        data = self.content.read(position.offset, size)
        if len(data) == size and end not in data:
            data = self.content.read(position.offset, size := MAX_LINE_BYTES)
        whole = whole_records(data, end)
        if (len(data) == size and not whole) or (len(data) < size and self.is_complete()):
            whole = len(data)
        self.reader.lines = position.lines
        parts = list(self.reader.parse(data[:whole])) if whole else []
        position.offset, position.lines = position.offset + whole, self.reader.lines
        self.is_idle = len(data) < size
        return parts


def open_log_tail(path: Path, layout: LogLayout, summary: Summary) -> LogTail | None:
    """None until its first record is whole."""
    if not layout.has_lines:
        wait_until_settled(path)
    head = next(heads(path))
    beginning = (
        _first_record(head, layout) if layout.has_lines else head + b"%d" % path.stat().st_size
    )
    if not beginning:
        return None
    frames = [f for part in sample_of(path, layout, beginning) for f in (part.events, part.flows)]
    times = [int(logged_times(frame).min()) for frame in frames if frame is not None and len(frame)]
    tail = LogTail(LogReader(path, layout, summary), beginning, min(times, default=0))
    tail.position.is_waited_for = False
    return tail


def sample_of(path: Path, layout: LogLayout, head: bytes) -> list[Records]:
    """The records at the start of a log, which are counted nowhere."""
    reader = LogReader(path, layout, Summary("record"))
    if layout.has_lines:
        return list(reader.parse(head[: whole_records(head, layout.record_end)]))
    return [part] if (part := next(reader.read(), None)) else []


def _first_record(head: bytes, layout: LogLayout) -> bytes:
    a_record = re.compile(rb"(?:.*\n){%d}(?:#.*\n|[ \t\r]*\n)*[^#\s].*\n" % layout.lines_above)
    for end in re.finditer(re.escape(layout.record_end), head):
        if a_record.match(layout.unwrapped(head[: end.end()])):
            return head[: end.end()]
    return head if len(head) == HEAD_BYTES else b""
