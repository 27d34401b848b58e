"""Watching several inputs of one site: packets keep the time, and logs are read in between."""

import socket
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from threading import Thread
from typing import Any

from flowwarden.errors import InputError
from flowwarden.live.blindness import Vitals
from flowwarden.live.live_inputs import Input, Request, opener_of
from flowwarden.records import Batch, SourceInfo
from flowwarden.sources.following.tails import POLL_SECONDS
from flowwarden.sources.logs import broker_events
from flowwarden.sources.pcap.pipe_source import NOTHING_YET
from flowwarden.sources.several_sources import NEVER, Feed, Merger, Summaries, joint_info, ticks_of

AHEAD = 1  # seconds that are held back, since a log rounds its times down
STARTING_SECONDS = 3  # for which a log that is still empty delays the others
# When a clock has stood still for so many seconds, the next one is followed.
PACKETS_PATIENCE, LOGS_PATIENCE = 10, 2
FUTURE = 60  # seconds past the wall clock, from which a log's own clock is taken to be wrong
MOST_UNSAVED = 10  # seconds of held records, which a crash would lose
_BRIEFLY = 0.01
_UNSEEN_LOG = SourceInfo("log", broker_events.SEES)


def opener_of_several(sources: list[str], capture_filter: str | None) -> Callable[[Request], Input]:
    """As `opener_of`. The filter is for the interface among them."""
    if not (sources := list(dict.fromkeys(sources))):
        raise InputError("there is nothing to watch; name an interface, a file or a folder")
    if any("://" in source for source in sources):
        raise InputError(
            "a broker's URL is watched on its own; beside others, give the broker's log"
        )
    interfaces = {name for _, name in socket.if_nameindex()}.intersection(sources) or sources
    openers = {
        name: opener_of(name, capture_filter if name in interfaces else None) for name in sources
    }
    return lambda request: SeveralInputs(openers, request).as_input()


@dataclass
class _Clock:
    tick: int = 0
    moved_at: float = field(default_factory=time.monotonic)

    def is_running(self, tick: int, patience: float) -> bool:
        if tick != self.tick:
            self.tick, self.moved_at = tick, time.monotonic()
        return time.monotonic() - self.moved_at < patience


class SeveralInputs:
    """Each is opened in a thread, since one waits until its file shows what it is."""

    def __init__(self, openers: dict[str, Callable[[Request], Input]], request: Request) -> None:
        self._stop, self._request = request.stop, request
        self._opening = [
            _in_thread(opener, replace(request, source=name, is_alone=False))
            for name, opener in openers.items()
        ]
        self._open: list[tuple[Input, Feed]] = []
        self._merger = Merger([], AHEAD, is_live=True)
        self._packets_clock, self._logs_clock = _Clock(), _Clock()
        self.summary = Summaries("record")
        while not (self._open or self._stop.is_set()):
            wait(self._opening, STARTING_SECONDS)
            self._take_up()
        infos = [feed.info for _, feed in self._open]
        self.info = joint_info(infos + [_UNSEEN_LOG] * len(self._opening))
        self.name = " and ".join(openers)

    def as_input(self) -> Input:
        is_resumed = not self._opening and all(each.is_resumed for each, _ in self._open)
        return _Joined(
            self.name, self, self.batches(), self._position, is_resumed, self._is_at_rest
        )

    @property
    def best(self) -> Input | None:
        return self._open[0][0] if self._open else None

    @property
    def can_go_on(self) -> bool:
        return all(each.position for each, _ in self._open)

    def batches(self) -> Iterator[Batch]:
        polled_at, has_ended = 0.0, False
        while not has_ended:
            self._take_up()
            logs = [pair for pair in self._open if not _has_packets(pair[0])]
            watched = self._packets()
            reached = watched[1].watermark if watched else NEVER
            is_behind = any(e.is_catching_up() and f.watermark < reached for e, f in logs)
            if watched and (self._stop.is_set() or not (is_behind or watched[1].is_full)):
                has_ended = yield from self._take_packets(*watched)
            else:
                has_ended = self._stop.wait(_BRIEFLY if is_behind else POLL_SECONDS)
                self._packets_clock.moved_at = time.monotonic()
            if is_behind or has_ended or time.monotonic() - polled_at >= POLL_SECONDS:
                polled_at = time.monotonic()
                ended = [self._take_log(*pair) for pair in logs if not self._stop.is_set()]
                has_ended |= any(ended)
            self.summary.refresh()
            yield from self._merger.release(self._until())
            yield Batch(self._merger.watermark) if self._merger.watermark else NOTHING_YET
        yield from self._merger.release_all()

    def _take_up(self) -> None:
        """The inputs that have opened. The promptest is believed, so packets come first."""
        for future in [future for future in self._opening if future.done()]:
            self._opening.remove(future)
            each = future.result()
            if _has_packets(each) and self._packets():
                raise InputError(f"{each.name}: one watch takes only one source of packets")
            self._open.append((each, Feed(each.source.info)))
            self._open.sort(key=lambda pair: (not _has_packets(pair[0]), pair[1].info.lateness))
            self._merger.feeds = [feed for _, feed in self._open]
            self.summary.parts = [(each.name, each.source.summary) for each, _ in self._open]
            self.summary.unit = self._open[0][0].source.summary.unit

    def _packets(self) -> tuple[Input, Feed] | None:
        return next((pair for pair in self._open if _has_packets(pair[0])), None)

    def _take_packets(self, each: Input, feed: Feed) -> Generator[Batch, None, bool]:
        """Returns whether they have ended."""
        batch = next(each.batches, None)
        if batch is not None and batch is not NOTHING_YET:
            yield from self._merger.go_back(feed, batch)
            self._merger.add(feed, batch)
        return batch is None

    def _take_log(self, each: Input, feed: Feed) -> bool:
        """What it has now, unless it is already ahead. Returns whether it has ended."""
        packets, latest = self._packets(), NEVER
        if packets and not packets[0].position and self._merger.watermark:  # They come live.
            latest = max(int(time.time()), packets[1].watermark) + FUTURE
        while not feed.is_full and feed.end <= self._merger.watermark + MOST_UNSAVED:
            if (batch := next(each.batches, None)) is None:
                return True
            self._merger.add(feed, batch, latest)
            if not ticks_of(batch):
                break
        return False

    def _until(self) -> int:
        """The tick up to which no input is waited for any longer."""
        packets = self._packets()
        logs = [(each, feed) for each, feed in self._open if not _has_packets(each)]
        behind = [feed.watermark for each, feed in logs if each.is_catching_up()]
        newest = max((feed.watermark for _, feed in logs), default=0)
        are_logs_running = self._logs_clock.is_running(newest, LOGS_PATIENCE)
        if packets and self._packets_clock.is_running(packets[1].watermark, PACKETS_PATIENCE):
            return min([packets[1].watermark - AHEAD * (not packets[1].is_full), *behind])
        if behind or are_logs_running:
            return min(behind, default=newest)
        self._logs_clock.moved_at = time.monotonic()
        return max(newest, *(feed.end for _, feed in self._open))

    def _is_at_rest(self) -> bool:
        held = max((feed.end for _, feed in self._open), default=0) - self._merger.watermark
        return held <= MOST_UNSAVED and all(each.is_at_rest() for each, _ in self._open)

    def _position(self) -> dict[str, Any]:
        """A bookmark for each input. One that has not opened yet keeps that of the last run."""
        marks = {mark["name"]: mark for mark in self._request.bookmarks() if self._opening}
        marks |= {each.name: mark for each, _ in self._open if (mark := each.bookmark())}
        return {"bookmarks": list(marks.values())}


@dataclass(frozen=True)
class _Joined(Input):
    source: SeveralInputs

    @property
    def engine(self) -> Any:
        return self.source.best and self.source.best.engine

    @property
    def can_go_on(self) -> bool:
        return self.source.can_go_on

    def vitals(self) -> Vitals:
        """Of the best input, so that a busy log cannot hide a dead mirror port."""
        best, summary = self.source.best, self.source.summary
        vitals = best.vitals() if best and _has_packets(best) else super().vitals()
        return replace(vitals, unread=summary.unread)


def _has_packets(each: Input) -> bool:
    return each.source.summary.unit == "packet"


def _in_thread(opener: Callable[[Request], Input], request: Request) -> "Future[Input]":
    """A daemon, which a pool's threads are not: a pipe may stay silent for ever."""
    future: Future[Input] = Future()

    def run() -> None:
        try:
            future.set_result(opener(request))
        except BaseException as error:  # noqa: BLE001 (raised again by `result`)
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future
