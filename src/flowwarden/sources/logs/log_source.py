"""Finished logs as a source. They are read through once, so as to be judged in time order."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from functools import cached_property

import polars as pl

from flowwarden.io.progress import with_progress
from flowwarden.records import (
    MAX_TICK_ROWS,
    NO_ROWS,
    TCP,
    Batch,
    Effect,
    EventKind,
    RowKind,
    Sight,
    SourceInfo,
)
from flowwarden.sources.logs.converting import Records
from flowwarden.sources.logs.log_format import LogFormat
from flowwarden.sources.logs.log_rows import LogRows
from flowwarden.sources.logs.logset import LogSet
from flowwarden.sources.secrets.masking import masked
from flowwarden.sources.timeline.flow_record import NEVER
from flowwarden.sources.timeline.log_events import activity_of
from flowwarden.sources.timeline.ordering import Sorter
from flowwarden.sources.timeline.preparing import prepared
from flowwarden.sources.timeline.timeline import Timeline
from flowwarden.text import SECOND, counted

_SHOWN_BY: dict[int, Sight] = {
    **dict.fromkeys(range(EventKind.CONNECT, EventKind.VIOLATION + 1), Sight.MQTT),
    EventKind.DNS_QUESTION: Sight.DNS,
    EventKind.DNS_ANSWER: Sight.DNS,
    EventKind.DNS_ALIAS: Sight.DNS,
    EventKind.TLS_HELLO: Sight.NAMES,
    EventKind.HTTP_REQUEST: Sight.NAMES,
    EventKind.OPERATION: Sight.OPERATIONS,
    EventKind.RESULT: Sight.OPERATIONS,
    EventKind.SIGNATURE: Sight.PORTS,
}


def sights_of(parts: Iterable[Records]) -> set[Sight]:
    """What these records show that their logs can see."""
    seen, unseen = set[Sight](), set[Sight]()
    for records in parts:
        seen |= _shown_by(records)
        if records.sampling_rate:
            unseen = {Sight.OPEN_CONNECTIONS}
    return seen - unseen


def _shown_by(records: Records) -> set[Sight]:
    kinds = () if records.events is None else records.events["kind"].unique()
    seen = {_SHOWN_BY[kind] for kind in kinds if kind in _SHOWN_BY} | records.format.sees
    if records.messages is not None and records.messages.height:
        seen.add(Sight.MQTT)
    flows = records.flows
    if flows is None or not flows.height:
        return seen
    given = {column.name for column in flows if column.null_count() < len(column)}
    shown_by = {
        Sight.PORTS: {"dst_port"},
        Sight.PACKETS: {"src_packets", "packets"},
        Sight.BYTES: {"src_bytes", "bytes"},
        Sight.ANSWERS: {"dst_packets", "dst_bytes", "src_flags", "blocked"},
    }
    seen |= {sight for sight, names in shown_by.items() if names & given}
    if records.format.one_way:
        seen.add(Sight.ANSWERS)
    if (flows["src_flags"].is_not_null() & (flows["protocol"] == TCP)).any():
        seen.add(Sight.OPEN_CONNECTIONS)
    return seen


def declared(formats: Iterable[LogFormat], sees: set[Sight]) -> SourceInfo:
    formats = list(formats)
    return SourceInfo(
        " and ".join(sorted({format.name for format in formats})),
        frozenset(sees),
        max(format.resolution for format in formats),
        max(format.lateness for format in formats),
    )


class LogSource:
    def __init__(self, logs: LogSet, rows: Set[RowKind] = NO_ROWS) -> None:
        self.logs, self.summary = logs, logs.summary
        self._flows, self._events = Sorter("order"), Sorter("start")
        self._end = self._unknown_requests = 0
        resolution = max(format.resolution for format in logs.formats)
        self._rows = LogRows(resolution) if RowKind.FLOWS in rows else None

    @cached_property
    def info(self) -> SourceInfo:
        """Reads the logs: an EVE file may show only at its end that MQTT was being logged."""
        return declared(self.logs.formats, sights_of(self._taken_in()))

    def _taken_in(self) -> Iterator[Records]:
        for records in with_progress(self.logs.records(), self.summary, closing=False):
            yield records
            if records.flows is not None and records.flows.height:
                self._flows.add(prepared(records.flows, records.format, records.sampling_rate))
                self._reach(records.flows["end"])
                if self._rows:
                    self._rows.add(records)
            if records.events is not None and records.events.height:
                self._events.add(records.events)
                self._reach(records.events["start"])
                is_request = records.events["kind"] == EventKind.OPERATION.value
                is_unknown = records.events["effect"] == Effect.UNKNOWN.value
                self._unknown_requests += int((is_request & is_unknown).sum())

    def _reach(self, times: pl.Series) -> None:
        self._end = max(self._end, times.to_numpy().max().item() // SECOND + 1)

    def batches(self) -> Iterator[Batch]:
        return masked(self._completed_batches())

    def _completed_batches(self) -> Iterator[Batch]:
        if self.info and self._rows:
            self._rows.sort_out()
            yield from map(self._rows.with_rows, self._batches())
        elif Sight.OPERATIONS in self.info.sees and not self._flows.rows:
            yield from (replace(b, activity=activity_of(b.events)) for b in self._batches())
        else:
            yield from self._batches()

    def _batches(self) -> Iterator[Batch]:
        timeline = Timeline(self.info.resolution, any(f.one_way for f in self.logs.formats))
        sorters = (self._flows, self._events)
        streams = [sorter.frames() for sorter in sorters]
        adders = (timeline.add_flows, timeline.add_events)
        reached, done, due = [-1, -1], 0, 0
        while (time := min(reached)) < NEVER:
            behind = reached.index(time)
            if (frame := next(streams[behind], None)) is None:
                reached[behind] = NEVER
            else:
                adders[behind](frame)
                reached[behind] = frame[sorters[behind].key][-1]
                done += frame.height
                self.summary.share_done = done / (self._flows.rows + self._events.rows)
            if (
                done >= due and min(reached) < NEVER
            ):  # Each round goes through all that is unfinished.
                yield from timeline.batches(min(reached) // SECOND)
                due = done + min(len(timeline.unfinished), MAX_TICK_ROWS)
        yield from timeline.batches(self._end, is_end=True)
        if self._end:
            yield Batch(self._end)
        if self._unknown_requests:
            requests = counted(self._unknown_requests, "request")
            self.summary.not_understood = [f"The log does not show the effect of {requests}."]
        self.summary.notes += self.summary.not_understood + timeline.notes()
