"""Logs that are being written, as a source."""

import base64
import time
import zlib
from collections.abc import Generator, Iterator, Set
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from flowwarden.errors import InputError, noting
from flowwarden.io.streams import heads, is_pipe
from flowwarden.packing import Packed
from flowwarden.records import TCP, Batch, RowKind, Sight, SourceInfo, Summary
from flowwarden.sources.following.frontier import FIRST_PATIENCE, Frontier
from flowwarden.sources.following.held_records import HeldRecords
from flowwarden.sources.following.log_pipe import PipedLog
from flowwarden.sources.following.log_tail import LogTail, logged_times, open_log_tail, sample_of
from flowwarden.sources.following.tails import POLL_SECONDS, SETTLE_SECONDS, Tails
from flowwarden.sources.logs.converting import Records
from flowwarden.sources.logs.log_layout import LogLayout, layout_of
from flowwarden.sources.logs.log_rows import LogRows
from flowwarden.sources.logs.log_source import declared, sights_of
from flowwarden.sources.logs.suricata import EVE
from flowwarden.sources.logs.zeek_logs import ZEEK_JSON, ZEEK_LOGS
from flowwarden.sources.recognise import is_capture_file
from flowwarden.sources.timeline.flow_record import NEVER
from flowwarden.sources.timeline.timeline import Timeline, bytes_frame, frame_bytes
from flowwarden.text import SECOND, counted, duration

MAX_HELD = 1 << 20  # records waiting; beyond this many, the wait is cut short
LATE_SECONDS = 60  # A log that is further behind than this, and than its wait, has come late.
MAX_SAMPLED_FILES = 4  # of one layout
_FEWEST_FLOWS = 50  # Fewer do not show what a log lacks.
_USUAL = {Sight.PORTS, Sight.PACKETS, Sight.BYTES, Sight.ANSWERS}


class FollowedLogs:
    """`begin` it once it has found a layout, or with what was saved."""

    is_at_rest = True  # The position agrees with the batches given, whenever it is asked for.

    def __init__(
        self, path: Path, summary: Summary, timezone: str | None, saved: dict[str, Any]
    ) -> None:
        self.pause = POLL_SECONDS  # when there is nothing to read
        self.is_catching_up = True  # with what was already written
        self.summary, self.timezone, self._saved = summary, timezone, saved
        self.pipe = PipedLog(path, summary, timezone) if is_pipe(path) else None
        self.tails = Tails(path, self._open_tail, summary.unread, saved)
        self.frontier = Frontier(saved.get("patience", FIRST_PATIENCE))
        self.layouts: list[LogLayout] = []  # of the first files
        self._samples: list[Records] = []
        self._notes: list[str] = []
        self._has_begun, self._late = False, 0
        self._late_from: tuple[int, int] = (-1, 0)  # at which `until`, the first late record's time

    def look(self) -> None:
        if not self.pipe:
            self.tails.look()
        elif tail := self.pipe.tail():
            self.layouts[:] = [tail.reader.layout]
            self.tails.open[""], self.tails.positions[""] = tail, tail.position

    def _open_tail(self, path: Path) -> LogTail | None:
        if not isinstance(layout := layout_of(path), LogLayout):
            if is_capture_file(path):
                raise InputError(f"{path}: is a capture among logs; name it as a source of its own")
            if layout.holds_traffic:
                raise InputError(f"{path}: {layout.reason}")
            self.tails.refuse_if_member(path)
            return None
        layout = replace(layout, timezone=self.timezone)
        tail = open_log_tail(path, layout, self.summary)
        if not self._has_begun and self.layouts.count(layout) < MAX_SAMPLED_FILES:
            self._samples += sample_of(path, layout, next(heads(path))) if tail else []
            self.layouts.append(layout)
        return tail

    def info(self) -> SourceInfo:
        """From the first records, and from what such logs usually bring later."""
        formats = [layout.format for layout in self.layouts]
        sees = sights_of(self._samples)
        flows = [part.flows for part in self._samples if part.flows is not None]
        may_lack = any(not (format.phrase or format.sees) for format in formats)
        if may_lack and sum(map(len, flows)) < _FEWEST_FLOWS:
            sees |= _USUAL  # Zeek often writes its dns.log before its conn.log.
        has_tcp = any((frame["protocol"] == TCP).any() for frame in flows)
        if not has_tcp and any(format in (*ZEEK_LOGS, ZEEK_JSON, EVE) for format in formats):
            sees.add(Sight.OPEN_CONNECTIONS)
        # Zeek makes its other logs only when it first has something to put in them.
        is_folder = self.tails.watcher.path.is_dir()
        if any(format.messages or (is_folder and format in ZEEK_LOGS) for format in formats):
            sees |= {Sight.MQTT, Sight.OPERATIONS}
        return declared(formats, sees)

    def begin(self, info: SourceInfo, rows: Set[RowKind]) -> None:
        self.wait, self._samples, self._has_begun = info.lateness * SECOND, [], True
        one_way = any(layout.format.one_way for layout in self.layouts)
        self.held = HeldRecords(Timeline(info.resolution, one_way))
        self._rows = LogRows(info.resolution) if RowKind.FLOWS in rows else None
        if self._saved:
            data = zlib.decompress(base64.b64decode(self._saved.pop("held")))
            self.held.restore(packed := Packed.from_bytes(data))
            if self._rows and "rows" in packed.arrays:
                self._rows.waiting = bytes_frame(packed.arrays["rows"])
            self.frontier.go_back([self._saved["newest"]])

    def position(self) -> dict[str, Any]:
        packed = self.held.pack()
        if self._rows:
            packed.arrays["rows"] = frame_bytes(self._rows.waiting)
        held = base64.b64encode(zlib.compress(packed.to_bytes(), 1)).decode()
        facts = {"held": held, "newest": self.frontier.newest, "patience": self.frontier.patience}
        return self.tails.position() | facts

    def batches(self, stop: Event) -> Iterator[Batch]:
        with closing(self._batches(stop)) as batches:
            whole = map(self._rows.with_rows, batches) if self._rows else batches
            yield from map(self.held.masker.mask, whole)

    def _batches(self, stop: Event) -> Generator[Batch, None, None]:
        held, timeline = self.held, self.held.timeline
        with closing(self.tails):
            while not stop.is_set():
                self.look()
                if tail := self.tails.earliest():
                    self._read(tail)
                if self.pipe and self.pipe.has_ended:
                    break
                is_settling = time.monotonic() - self.tails.newest_arrival < SETTLE_SECONDS
                due, is_silent = self._due()
                held.release(due)
                yield from timeline.batches(held.until // SECOND, is_silent)
                self._note_losses()
                self.is_catching_up = is_settling or bool(self.tails.earliest())
                yield Batch(timeline.watermark)
                if not tail:
                    stop.wait(self.pause)
        if self.pipe:  # It cannot be read again, so nothing may be left.
            held.release(NEVER)
            ends = timeline.unfinished["end"].max(initial=self.frontier.newest)
            yield from timeline.batches(int(ends) // SECOND + 1, is_end=True)
            yield Batch(timeline.watermark)
            self._note_losses()

    def _due(self) -> tuple[int, bool]:
        """Up to when records are linked; and whether all logs have long been silent there."""
        reached = self.frontier.time(self.tails, self.held.until)
        silence = time.monotonic() - self.frontier.newest_at if self.frontier.is_at_newest else 0
        end = max(reached, self.held.last_moved) + SECOND
        due = min(reached - self.wait + int(silence * SECOND), end)
        if self.tails.earliest():  # What is already there is sorted as a whole, as far as fits.
            due = min(due, self.held.middle()) if len(self.held) > MAX_HELD // 2 else 0
        if len(self.held) > MAX_HELD:
            due = max(due, self.held.middle() + SECOND)
        return due, due == end

    def _read(self, tail: LogTail) -> None:
        before, parts = tail.position.reached, list[Records]()
        with noting(None if self.pipe else self.summary.unread):
            parts = tail.read()
        if parts:
            self.frontier.note(tail, before)
        for part in parts:
            if part.events is not None and part.events.height:
                self.held.add_events(part.events, self._later_starts(part.events, tail, before))
            if part.flows is not None and part.flows.height:
                self.held.add_flows(part, self._later_starts(part.flows, tail, before))
                if self._rows:
                    self._rows.add_now(part)

    def _later_starts(self, frame: pl.DataFrame, tail: LogTail, before: int) -> np.ndarray:
        """Where these records go if they began too long ago: as far apart as they were logged."""
        reached, held = tail.position.reached, self.held
        earliest = before if before <= reached else 0
        logged = np.maximum.accumulate(logged_times(frame).clip(earliest, reached))
        behind = held.until - int(np.median(logged))
        if behind > max(LATE_SECONDS * SECOND, self.wait) or logged[0] >= held.until:
            count = len(logged) if behind > 0 else 0
            if self.frontier.is_backlog(count, behind):
                others = (
                    p.reached for p in self.tails.positions.values() if p.reached > held.until
                )
                self.frontier.go_back([reached, *others] if before <= reached else [reached])
                held.go_back(int(logged[0]) - self.wait)
        self._late += int((logged < held.until).sum())
        if self._late_from[0] != held.until:
            self._late_from = held.until, held.until + self.wait
        self._late_from = held.until, min(self._late_from[1], int(logged[0]))
        return held.until + logged - self._late_from[1]

    def _note_losses(self) -> None:
        notes = self.held.timeline.notes()
        if self._late:
            records, wait = counted(self._late, "record"), duration(self.wait / SECOND)
            notes.append(f"{records} came over {wait} late, and counted as they arrived.")
        earlier, self._notes = self._notes, notes
        self.summary.notes[:] = [n for n in self.summary.notes if n not in earlier] + notes
