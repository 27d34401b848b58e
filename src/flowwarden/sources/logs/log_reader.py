"""Logs to frames of flows and of MQTT messages, with every record accounted for."""

import re
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import polars as pl

from flowwarden.errors import InputError
from flowwarden.io.streams import CutShort, is_pipe, name_of, open_input
from flowwarden.records import Summary
from flowwarden.sources.logs import nfdump
from flowwarden.sources.logs.converting import Records, from_cells, from_lines
from flowwarden.sources.logs.line_blocks import blocks, in_few_lines
from flowwarden.sources.logs.log_layout import LogLayout, Unfit, find_layout
from flowwarden.sources.logs.parsing import table_cells
from flowwarden.tables.table_reading import read_file
from flowwarden.text import counted

THREADS = 2
DAMAGED, FOREIGN = "damaged lines", "records of other logs"
_SAMPLED = (
    "This {} is sampled: it cannot show one-way traffic or small attacks, "
    "and the samples are judged as they are, not scaled up."
)
MAX_NOTES = 20
MAX_HEADERS = 10_000  # in one block


def note(summary: Summary, sentence: str) -> None:
    if sentence and sentence not in summary.notes and len(summary.notes) < MAX_NOTES:
        summary.notes.append(sentence)


@dataclass
class LogReader:
    """Reads one log, from its first line."""

    path: Path
    layout: LogLayout
    summary: Summary
    lines: int = 0  # that have been read
    records: int = 0
    damaged: int = 0
    first_fault: str = ""
    sampling_rate: int = 0  # once some records have shown it
    foreign: bool = field(default=False, init=False)  # under the header of another kind of log

    def read(self) -> Iterator[Records]:
        """All of a finished log. One that is mostly unreadable is refused."""
        with ThreadPoolExecutor(THREADS) as pool:
            begun: deque[Future[Records]] = deque()
            for job in self._all_jobs():
                begun.append(pool.submit(job))
                if len(begun) > THREADS:
                    yield self._counted(begun.popleft().result)
                    self._check(1000)
            yield from (self._counted(future.result) for future in begun)
        self._check(0)

    def parse(self, block: bytes) -> Iterator[Records]:
        """The next whole lines of a text log."""
        return map(self._counted, self._jobs(block))

    @property
    def name(self) -> str:
        return name_of(self.path)

    def _all_jobs(self) -> Iterator[Callable[[], Records]]:
        if self.layout.form == "table":
            for frame in read_file(self.path):
                yield partial(from_cells, table_cells(frame, self.lines + 1), self.layout)
                self.lines += frame.height
            return
        printed = self.layout.form == "nfcapd"
        size = None if printed or is_pipe(self.path) else self.path.stat().st_size
        try:
            with (nfdump.printed if printed else open_input)(self.path) as stream:
                for block in blocks(stream, self.name, size, self.layout.record_end):
                    yield from self._jobs(block)
        except CutShort as error:
            self._missed(f"is damaged or cut short ({error}); it was read up to there")

    def _jobs(self, block: bytes) -> Iterator[Callable[[], Records]]:
        if not self.lines:
            block = block.removeprefix(b"\xef\xbb\xbf")
        if self.layout.form == "messages":
            self.layout = replace(self.layout, written=self._last_written())
        block = self.layout.unwrapped(block)
        while self.lines < self.layout.lines_above and block:
            block, self.lines = block.partition(b"\n")[2], self.lines + 1
        for section in self._sections(block):
            for part, count in in_few_lines(self._own_lines(section)):
                if self.foreign:
                    others = len(re.findall(rb"(?m)^[^#\s]", part))
                    self.summary.read += others
                    self.summary.skipped[FOREIGN] += others
                elif not part.isspace():
                    yield partial(from_lines, part, count, self.lines + 1, self.layout)
                self.lines += count

    def _last_written(self) -> float:
        """A pipe is being written now, and so was a file that has just been rotated away."""
        with suppress(OSError, AttributeError):
            return time.time() if is_pipe(self.path) else self.path.stat().st_mtime
        return time.time()

    def _own_lines(self, section: bytes) -> bytes:
        """Where other programs write too, their lines are counted and left blank."""
        layout = self.layout
        if not any(wrapper.is_shared for wrapper in layout.wrappers):
            return section
        cell = re.escape(layout.separator.encode())
        own = (
            rb"\s*\{"
            if layout.form == "json"
            else rb"#|\{$|(?:[^%b\n]*%b){%d}" % (cell, cell, len(layout.names) * 3 // 4)
        )
        section, others = re.subn(rb"(?m)^(?!%b).+" % own, b"", section)
        self.summary.read += others
        self.summary.skipped += Counter({"lines of other programs": others})
        return section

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
            if isinstance(layout, LogLayout):
                outer = {"wrappers": self.layout.wrappers, "timezone": self.layout.timezone}
                self.layout = replace(layout, **outer)  # type: ignore[arg-type]
            self.lines, start = self.lines + 1, search
        if start < len(block):
            yield block[start:]

    def _counted(self, outcome: Callable[[], Records]) -> Records:
        try:
            records = outcome()
        except (InputError, pl.exceptions.ComputeError) as error:
            raise InputError(f"{self.name}: {str(error).splitlines()[0][:300]}") from error
        self.records += records.read
        self.damaged += records.damaged
        self.summary.read += records.read
        self.summary.skipped += records.passed_over + Counter({DAMAGED: records.damaged})
        if not self.layout.timezone:
            note(self.summary, records.format.zone_note)
        for sentence in sorted(records.notes):
            note(self.summary, sentence)
        self.sampling_rate = records.sampling_rate or self.sampling_rate
        if self.sampling_rate:
            records = replace(records, sampling_rate=self.sampling_rate)
            note(self.summary, _SAMPLED.format(records.format.name))
        if records.first_fault and not self.first_fault:
            self.first_fault = records.first_fault
            self._missed(f"has damaged lines, which were skipped; the first is {self.first_fault}")
        return records

    def _missed(self, cause: str) -> None:
        self.summary.unread.append(f"{self.name}: {cause}")

    def _check(self, least: int) -> None:
        if self.damaged > max(least, self.records / 2):
            raise InputError(
                f"{self.name}: {self.damaged:,} of {counted(self.records, 'record')} in this "
                f"{self.layout.format.name} cannot be read, beginning with {self.first_fault}"
            )
