"""Several sources of one site as one: in order of tick, with what two of them show counted once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flowwarden.records import (
    MAX_TICK_ROWS,
    Batch,
    SourceInfo,
    Summary,
    concatenated,
    taken,
)
from flowwarden.sources.batch_changes import with_records
from flowwarden.sources.logs.log_formats import BROKER_LOGS
from flowwarden.sources.repeats import BrokerAddresses, Shown
from flowwarden.sources.source import Source
from flowwarden.text import SECOND

CLOCK_DIFFERENCE = 30  # seconds by which a finished log may be ahead of a better source
MAX_HELD = 1 << 19  # rows of one source
NEVER = 1 << 62
_TIMES = ("first", "last", "time")


@dataclass
class Feed:
    """One source's records, which wait for those of the others."""

    info: SourceInfo
    watermark: int = 0
    held: list[Batch] = field(default_factory=list)
    shown: Shown = field(default_factory=Shown)
    delay: int = 0  # seconds that were added to the records that are held

    @property
    def is_broker_log(self) -> bool:
        return self.info.name in BROKER_LOGS

    @property
    def is_full(self) -> bool:
        return sum(len(batch.activity) + len(batch.events) for batch in self.held) > MAX_HELD

    @property
    def end(self) -> int:
        """The tick after the last that is held."""
        return max(
            (span[1] + 1 for batch in self.held[-1:] if (span := ticks_of(batch))), default=0
        )


class Merger:
    """Of two `feeds` that show the same, the earlier in the list is believed."""

    def __init__(self, feeds: list[Feed], ahead: int, is_live: bool) -> None:
        self.feeds, self.watermark = feeds, 0
        self._ahead, self._is_live = ahead, is_live
        self._brokers = BrokerAddresses()

    def add(self, feed: Feed, batch: Batch, latest: int = NEVER) -> None:
        """Records that are late, or past `latest`, move to the open tick and keep their pace."""
        feed.watermark = batch.watermark
        if not (span := ticks_of(batch)):
            return
        delay = feed.delay if feed.held else 0
        if not self.watermark <= span[0] + delay <= latest:
            delay = max(self.watermark, feed.end - 1) - span[0]
        feed.delay, batch = delay, _moved(batch, delay)
        feed.held.append(batch)
        if not feed.is_broker_log:
            if feed is not self.feeds[-1] or self._is_live:
                feed.shown.add(batch)
            if any(other.is_broker_log for other in self.feeds):
                self._brokers.note(batch)

    def release(self, until: int) -> Iterator[Batch]:
        """The ticks before `until`."""
        if until <= self.watermark:
            return
        due = {
            rank: batch for rank, feed in enumerate(self.feeds) if (batch := _take_due(feed, until))
        }
        for rank in due:
            if (feed := self.feeds[rank]).is_broker_log:
                due[rank] = self._brokers.named(due[rank])
                feed.shown.add(due[rank])
        parts = [self._without_repeats(rank, batch) for rank, batch in due.items()]
        for feed in self.feeds:
            feed.shown.forget(until)
        self._brokers.forget()
        self.watermark = until
        whole = _in_order(concatenated(parts)) if len(parts) > 1 else (*parts, Batch(0))[0]
        yield from _in_pieces(replace(whole, watermark=until))

    def _without_repeats(self, rank: int, batch: Batch) -> Batch:
        for other, feed in enumerate(self.feeds):
            if other < rank:
                batch = feed.shown.without(batch, self._ahead, may_stop=not self._is_live)
            elif other > rank and feed.is_broker_log:
                batch = feed.shown.without_inferred(batch, self._ahead, may_stop=not self._is_live)
        return batch

    def release_all(self) -> Iterator[Batch]:
        yield from self.release(max(feed.end for feed in self.feeds))

    def go_back(self, feed: Feed, batch: Batch) -> Iterator[Batch]:
        """If this batch sets its source's clock back, the site's clock goes with it."""
        first = span[0] if (span := ticks_of(batch)) else batch.watermark
        if first < feed.watermark:
            yield from self.release(max(feed.watermark, feed.end))
            self.watermark = first


@dataclass
class Summaries(Summary):
    """Of several sources, each of which gets its own lines."""

    parts: list[tuple[str, Summary]] = field(default_factory=list)
    _told: dict[str, int] = field(default_factory=dict)

    def refresh(self) -> None:
        summaries = [summary for _, summary in self.parts]
        self.read = sum(summary.read for summary in summaries)
        self.skipped = sum((summary.skipped for summary in summaries), type(self.skipped)())
        self.not_understood = [note for summary in summaries for note in summary.not_understood]
        self.share_done = summaries[0].share_done
        for name, summary in self.parts:
            self.unread += summary.unread[self._told.get(name, 0) :]
            self._told[name] = len(summary.unread)

    def lines(self) -> list[str]:
        return [f"{name}: {line}" for name, summary in self.parts for line in summary.lines()]


def joint_info(infos: Sequence[SourceInfo]) -> SourceInfo:
    return SourceInfo(
        " and ".join(dict.fromkeys(info.name for info in infos)),
        frozenset().union(*(info.sees for info in infos)),
        max(info.resolution for info in infos),
        min(info.lateness for info in infos),
    )


class SeveralSources:
    """Finished sources, the best first."""

    def __init__(self, sources: list[Source]) -> None:
        self.sources = sources
        self.summary = Summaries(sources[0].summary.unit)

    @property
    def info(self) -> SourceInfo:
        return joint_info([source.info for source in self.sources])

    def batches(self) -> Iterator[Batch]:
        feeds = [Feed(source.info) for source in self.sources]
        self.summary.parts = [(each.info.name, each.summary) for each in self.sources]
        merger = Merger(feeds, CLOCK_DIFFERENCE, is_live=False)
        running = [(feed, each.batches()) for feed, each in zip(feeds, self.sources, strict=True)]
        while running:
            feed, batches = behind = min(running, key=lambda pair: pair[0].watermark)
            if (batch := next(batches, None)) is None:
                running = [pair for pair in running if pair is not behind]
            else:
                yield from merger.go_back(feed, batch)
                merger.add(feed, batch)
            self.summary.refresh()
            if running:
                slowest = min((feed for feed, _ in running), key=lambda feed: feed.watermark)
                yield from merger.release(
                    slowest.watermark - CLOCK_DIFFERENCE * (not slowest.is_full)
                )
        yield from merger.release(max(max(feed.watermark, feed.end) for feed in feeds))


def ticks_of(batch: Batch) -> tuple[int, int] | None:
    """The first and the last that have a record."""
    arrays = (batch.activity, batch.events, *(part.heads for part in batch.rows))
    ticks = [int(tick) for records in arrays if len(records) for tick in records["tick"][[0, -1]]]
    return (min(ticks), max(ticks)) if ticks else None


def _moved(batch: Batch, seconds: int) -> Batch:
    def move(records: np.ndarray) -> np.ndarray:
        records = records.copy()
        records["tick"] += seconds
        for name in set(_TIMES).intersection(records.dtype.names or ()):
            records[name] += seconds * SECOND
        return records

    return with_records(batch, move) if seconds else batch


def _split(batch: Batch, tick: int) -> tuple[Batch, Batch]:
    return (
        with_records(batch, lambda records: records[: records["tick"].searchsorted(tick)]),
        with_records(batch, lambda records: records[records["tick"].searchsorted(tick) :]),
    )


def _take_due(feed: Feed, until: int) -> Batch | None:
    spans = [(batch, span) for batch in feed.held if (span := ticks_of(batch))]
    due = [_split(batch, until)[0] for batch, span in spans if span[0] < until]
    feed.held = [_split(batch, until)[1] for batch, span in spans if span[1] >= until]
    return _in_order(concatenated(due)) if len(due) > 1 else next(iter(due), None)


def _in_order(batch: Batch) -> Batch:
    """The sort is stable, which keeps a request before its reply."""
    return with_records(
        batch,
        lambda records: taken(
            np.ascontiguousarray(records), records["tick"].argsort(kind="stable")
        ),
    )


def _in_pieces(batch: Batch) -> Iterator[Batch]:
    """Of at most `MAX_TICK_ROWS` rows. Only a tick that has more is cut."""
    while longer := [a for a in (batch.activity, batch.events) if len(a) > MAX_TICK_ROWS]:
        tick = min(int(records["tick"][MAX_TICK_ROWS]) for records in longer)
        piece, rest = _split(batch, tick)
        if not ticks_of(piece):
            activity, events = (
                min(records["tick"].searchsorted(tick + 1), MAX_TICK_ROWS)
                for records in (batch.activity, batch.events)
            )
            piece = Batch(tick, batch.activity[:activity], batch.events[:events], batch.text)
            rest = replace(batch, activity=batch.activity[activity:], events=batch.events[events:])
        yield replace(piece, watermark=tick)
        batch = rest
    yield batch
