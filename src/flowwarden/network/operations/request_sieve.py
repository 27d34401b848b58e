"""Picks out of all requests and results the few that Python must see."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from flowwarden.incidents.incident import Reason
from flowwarden.incidents.sample_flows import sample_flow
from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.detections.facts import MAX_QUOTED, fact, parties
from flowwarden.network.finding import Finding
from flowwarden.network.operations import request_tallies as tallies
from flowwarden.packets.wire import copy_record
from flowwarden.protocols.number_formats import wide
from flowwarden.protocols.vocabularies import vocabulary_of
from flowwarden.protocols.vocabulary import Operation, Subject, Vocabulary
from flowwarden.records import Batch, Effect, EventKind, address_text

# Why an event is shown: its request is new, or back after a pause; it is repeated; or its pair's
# tally has news.
ASKED, REPEATED, TALLIED = range(3)
MAX_REQUESTS = 1 << 17  # different ones; when there are more, all count as new again
MAX_NEW = 1_024  # a minute, for one client, server and code
MAX_SWEPT = 256  # reads of a sweep that are shown
PAUSE, SHORT_PAUSE = 300, 2  # seconds
_SLOTS, _PENDING, _BUDGETS, _TALLIES = 2 * MAX_REQUESTS, 1 << 14, 1 << 14, 1 << 14
_OPERATION, _RESULT = EventKind.OPERATION.value, EventKind.RESULT.value
_READ, _CONTROL, _PROGRAM = Effect.READ.value, Effect.CONTROL.value, Effect.PROGRAM.value

_SLOT = np.dtype(
    [
        ("key", "i8"),  # 0 if free
        ("last", "i8"),  # the tick
        ("note", "i4"),  # the caller's number for it, from 1
        ("is_settled", "?"),
    ],
    align=True,
)
# In these two tables, and among the tallies, a newer entry takes the place of an older.
_BUDGET = np.dtype([("key", "i8"), ("used", "i8")])
_NEW_REQUEST = np.dtype([("exchange", "i8"), ("time", "i8"), ("subject", "i8")])
_COUNTS = np.dtype([("slots", "i8"), ("shown", "i8"), ("tallies", "i8"), ("results", "i8")])
# With TALLIED, the slot is a place among the tallies that are shown.
SHOWN = np.dtype([("place", "i8"), ("why", "i8"), ("key", "i8"), ("slot", "i8")])


class RequestSieve:
    def __init__(self, shows_all_repeats: bool) -> None:
        """Until a request is settled, its repeats are shown every ten seconds and after a pause.

        Unless `shows_all_repeats`, that holds only for those that control or program.
        """
        self._shows_all_repeats = shows_all_repeats
        self._slots, self._counts = np.zeros(_SLOTS, _SLOT), np.zeros(1, _COUNTS)
        self._tables = (
            self._slots,
            self._counts,
            np.zeros(_BUDGETS, _BUDGET),
            np.zeros(_PENDING, _NEW_REQUEST),
            np.zeros(_TALLIES, tallies.TALLY),
        )

    def sift(self, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of SHOWN, and the tallies that they point to, as those were at the time."""
        shown, told = np.empty(2 * len(events), SHOWN), np.empty(len(events), tallies.TALLY)
        _sift(events, self._tables, self._shows_all_repeats, (shown, told))
        counts = self._counts[0]
        return shown[: counts["shown"]].copy(), told[: counts["tallies"]].copy()

    def mark(self, slot: int, key: int, note: int, is_settled: bool) -> None:
        if (row := self._slots[slot])["key"] == key:
            row["note"], row["is_settled"] = note, is_settled

    def last_ticks(self) -> list[tuple[int, int]]:
        """For the requests that were given a note: that, and when they were last made."""
        return self._slots[["note", "last"]][self._slots["note"] > 0].tolist()


@kernel
def _may_add(budgets: np.ndarray, key: int) -> bool:
    budget = budgets[key & (_BUDGETS - 1)]
    budget.used = budget.used + 1 if budget.key == key else 1
    budget.key = key
    return budget.used <= MAX_NEW


@kernel
def _slot_of(event: Any, pair: int, tables: tuple) -> int:
    """-1 for a new request that is over its budget."""
    slots, counts, budgets = tables[0], tables[1][0], tables[2]
    kind = mix(pair, event.code)
    key = mix(mix(kind ^ event.value, tallies.subject_of(event)), event.text_hash) | 1
    slot = key >> 1 & (_SLOTS - 1)
    while slots[slot].key != key and slots[slot].key:
        slot = (slot + 1) & (_SLOTS - 1)
    if slots[slot].key:
        return slot
    if not _may_add(budgets, mix(kind, event.tick // 60)):
        return -1
    if counts.slots == MAX_REQUESTS:
        for other in range(_SLOTS):
            slots[other].key = slots[other].note = 0
        counts.slots, slot = 0, key >> 1 & (_SLOTS - 1)
    counts.slots += 1
    slots[slot].key, slots[slot].last, slots[slot].is_settled = key, event.tick - PAUSE - 1, False
    return slot


@kernel
def _show(counts: Any, out: tuple, place: int, why: int, key: int, slot: int) -> None:
    row = out[0][counts.shown]
    row.place, row.why, row.key, row.slot = place, why, key, slot
    counts.shown += 1


@kernel
def _show_tally(counts: Any, out: tuple, place: int, tally: Any) -> None:
    copy_record(out[1][counts.tallies], tally)
    _show(counts, out, place, TALLIED, wide(counts.results > 0), counts.tallies)
    counts.tallies += 1


@kernel
def _is_repeat_due(request: Any, event: Any, shows_all_repeats: bool) -> bool:
    """By the clock's own periods, so that it does not matter when it was last shown."""
    tick, last = event.tick, request.last
    if request.is_settled or not (shows_all_repeats or event.effect in (_CONTROL, _PROGRAM)):
        return False
    return tick - last > SHORT_PAUSE or tick // tallies.TOLD_EVERY != last // tallies.TOLD_EVERY


@entry
def _sift(events: np.ndarray, tables: tuple, shows_all_repeats: bool, out: tuple) -> None:
    slots, counts, pending, pairs = tables[0], tables[1][0], tables[3], tables[4]
    counts.shown = counts.tallies = 0
    for place in range(len(events)):
        event = events[place]
        if event.kind != _OPERATION and event.kind != _RESULT:
            continue
        pair = mix(event.src_high + event.application, event.src_low)
        pair = mix(pair ^ wide(event.dst_high), event.dst_low)
        exchange = mix(pair, wide(event.src_port) << 32 | wide(event.transaction))
        waiting, tally = pending[exchange & (_PENDING - 1)], pairs[pair & (_TALLIES - 1)]
        is_awaited = waiting.exchange == exchange
        if is_awaited:
            waiting.exchange = 0
        if event.kind == _RESULT:
            counts.results += 1
            if is_awaited and tally.pair == pair and tallies.count_result(tally, event, waiting):
                _show_tally(counts, out, place, tally)
            continue
        slot = _slot_of(event, pair, tables)
        if slot < 0:
            continue
        request = slots[slot]
        if abs(event.tick - request.last) > PAUSE:
            waiting.exchange, waiting.time = exchange, event.time
            waiting.subject = tallies.subject_of(event)
            has_news = tallies.count_request(tally, pair, event)
            is_swept = tally.sign == tallies.MOSTLY_REFUSED and tally.asked > MAX_SWEPT
            request.is_settled = is_swept and event.effect == _READ
            if not request.is_settled:
                _show(counts, out, place, ASKED, request.key, slot)
            if has_news:
                _show_tally(counts, out, place, tally)
        elif _is_repeat_due(request, event, shows_all_repeats):
            _show(counts, out, place, REPEATED, request.key, slot)
        request.last = event.tick


_FIELDS = ["tick", "time", "application", "code", "protocol", "src_port", "dst_port"]
_FIELDS += ["src_high", "src_low", "dst_high", "dst_low"]
_FIELDS += ["unit", "area", "address", "value"]
Pair = tuple[str, str, int]  # client, server and application


class SeenRequest(NamedTuple):
    why: int  # it was shown
    key: int
    slot: int
    tick: int
    time: int
    application: int
    code: int
    transport: int
    client_port: int
    server_port: int
    client: str
    server: str
    subject: Subject

    @property
    def pair(self) -> Pair:
        return self.client, self.server, self.application

    @property
    def vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.application)

    @property
    def operation(self) -> Operation:
        return self.vocabulary.operation(self.code)

    @property
    def object(self) -> str:
        return self.vocabulary.spell(self.subject)[:MAX_QUOTED]

    def finding(self, kind: str, level: int, reason: Reason) -> Finding:
        finding = fact(self.tick, kind, level, reason, (self.time, self.time))
        finding.targets, finding.services = (
            parties(self.server),
            {(self.transport, self.server_port)},
        )
        ports = self.client_port, self.server_port
        finding.flows = [sample_flow(self.time, (self.client, self.server), ports, self.transport)]
        return finding


class ShownEvents(NamedTuple):
    """What is needed of a batch to make its `SeenRequest`s, now or later."""

    shown: np.ndarray
    events: np.ndarray
    texts: dict[int, str]  # by place among these

    @classmethod
    def of(cls, batch: Batch, shown: np.ndarray) -> Self:
        events = batch.events.take(shown["place"])
        places = np.flatnonzero(events["text_size"])
        spans = events[["text_start", "text_size"]][places].tolist()
        texts = (
            batch.text[at : at + size].tobytes().decode(errors="replace") for at, size in spans
        )
        return cls(shown, events, dict(zip(places.tolist(), texts, strict=True)))

    def requests(self) -> Iterator[SeenRequest]:
        columns = [self.shown[name].tolist() for name in ("why", "key", "slot")]
        columns += [self.events[name].tolist() for name in _FIELDS]
        for place, row in enumerate(zip(*columns, strict=True)):
            ends = address_text(*row[-8:-6]), address_text(*row[-6:-4])
            subject = Subject._make((*row[-4:], self.texts.get(place, "")))
            yield SeenRequest._make((*row[:-8], *ends, subject))
