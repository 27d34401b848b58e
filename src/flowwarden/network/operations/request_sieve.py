"""Picks out of all requests and results the few that Python must see."""

from collections.abc import Container, Iterator
from enum import IntEnum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from flowwarden.incidents.evidence_table import Evidence
from flowwarden.incidents.incident import Reason
from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.detections.facts import MAX_QUOTED, observed, towards
from flowwarden.network.finding import Finding
from flowwarden.network.operations import request_tallies as tallies
from flowwarden.network.operations.operation_notes import operation_of
from flowwarden.packets.wire import copy_record
from flowwarden.protocols.number_formats import wide
from flowwarden.protocols.vocabularies import vocabulary_of
from flowwarden.protocols.vocabulary import Operation, Subject, Vocabulary
from flowwarden.records import Batch, Effect, EventKind, address_text


class Why(IntEnum):
    """Why an event is shown. One may be shown for several reasons."""

    ASKED = auto()  # Its request is new, or back after a pause.
    REFRESHED = auto()  # It is still being made, which keeps its habit fresh.
    REPEATED = auto()
    TALLIED = auto()  # Its pair's tally has news.
    # The rest are for counting, whether or not their request is settled.
    WRITTEN = auto()  # one of the first few times
    POLLED = auto()  # a read that has now been made a few times
    CONTROLLED = auto()
    OBEYED = auto()  # the result of a control request, if it is no error
    WORKING = auto()  # a session's first other request, from a client that has sent control
    REFUSED = auto()  # a result that says that a password was wrong


_ASKED, _REFRESHED, _REPEATED, _TALLIED, *_FOR_COUNTING = map(int, Why)
_WRITTEN, _POLLED, _CONTROLLED, _OBEYED, _WORKING, _REFUSED = _FOR_COUNTING
FEW_TIMES = 4  # enough for two rounds of selecting and operating
MAX_REQUESTS = 1 << 17  # different ones; when there are more, all count as new again
MAX_NEW = 1_024  # a minute, for one client, server and code
MAX_SWEPT = 256  # reads of a sweep that are shown
PAUSE, SHORT_PAUSE = 300, 2  # seconds
YOUNG_REFRESH, REFRESH = 60, 900  # seconds; the first until a request is as old as the second
_SLOTS, _PENDING, _BUDGETS, _TALLIES = 2 * MAX_REQUESTS, 1 << 14, 1 << 14, 1 << 14
_OPERATION, _RESULT = EventKind.OPERATION.value, EventKind.RESULT.value
_READ, _WRITE, _CONTROL = Effect.READ.value, Effect.WRITE.value, Effect.CONTROL.value

_SLOT = np.dtype(
    [
        ("key", "i8"),  # 0 if free
        ("last", "i8"),  # the tick
        ("first", "i8"),
        ("shown", "i8"),  # when it was last asked or refreshed
        ("count", "i8"),  # since it was last asked
        ("is_settled", "?"),
    ],
    align=True,
)
# In these two tables, and among the tallies, a newer entry takes the place of an older.
_BUDGET = np.dtype([("key", "i8"), ("used", "i8")])
_AWAITED = np.dtype(
    [(name, "i8") for name in ("exchange", "time", "subject", "is_new", "key_if_control")]
)
_COUNTS = np.dtype([("slots", "i8"), ("shown", "i8"), ("tallies", "i8"), ("results", "i8")])
# With TALLIED, the slot is an index among the tallies that are shown.
SHOWN = np.dtype([("place", "i8"), ("why", "i8"), ("key", "i8"), ("slot", "i8")])


class RequestSieve:
    """Until a request is settled, its repeats are shown every ten seconds and after a pause."""

    def __init__(self) -> None:
        self._limits = np.zeros(1, tallies.LIMITS)
        self._slots, self._counts = np.zeros(_SLOTS, _SLOT), np.zeros(1, _COUNTS)
        self._out = _room_for(0)
        self._tables = (
            self._slots,
            self._counts,
            np.zeros(_BUDGETS, _BUDGET),
            np.zeros(_PENDING, _AWAITED),
            np.zeros(_TALLIES, tallies.TALLY),
            np.array([(n, error) for n in range(256) for error in vocabulary_of(n).refusals]),
        )

    def use(self, limits: tuple[float, ...]) -> None:
        self._limits[0] = limits

    def sift(self, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of SHOWN, and the tallies that they point to, as those were at the time."""
        if len(self._out[1]) < len(events):  # Only the rows that are written take memory.
            self._out = _room_for(2 * len(events))
        _sift(events, self._tables, self._limits, self._out)
        (shown, copied), counts = self._out, self._counts[0]
        return shown[: counts["shown"]].copy(), copied[: counts["tallies"]].copy()

    def settle(self, seen: "SeenRequest") -> None:
        """Show no more repeats, unless it has been shown anew since, to be judged again."""
        key, _, _, shown, _, _ = self._slots.item(seen.slot)
        if key == seen.key and shown <= seen.tick:
            self._slots["is_settled"][seen.slot] = True

    def last_ticks(self) -> list[tuple[int, int]]:
        """The key of each request, and when it was last made."""
        return self._slots[["key", "last"]][self._slots["key"] != 0].tolist()


def _room_for(events: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty(4 * events, SHOWN), np.empty(events, tallies.TALLY)


@kernel
def _use(budgets: np.ndarray, key: int) -> int:
    """How often it has been used now."""
    budget = budgets[key & (_BUDGETS - 1)]
    budget.used = budget.used + 1 if budget.key == key else 1
    budget.key = key
    return budget.used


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
    if _use(budgets, mix(kind, event.tick // 60)) > MAX_NEW:
        return -1
    if counts.slots == MAX_REQUESTS:
        for other in range(_SLOTS):
            slots[other].key = 0
        counts.slots, slot = 0, key >> 1 & (_SLOTS - 1)
    counts.slots += 1
    slots[slot].key, slots[slot].last, slots[slot].is_settled = key, event.tick - PAUSE - 1, False
    return slot


@kernel
def _show(counts: Any, out: tuple, index: int, why: int, key: int, slot: int) -> None:
    row = out[0][counts.shown]
    row.place, row.why, row.key, row.slot = index, why, key, slot
    counts.shown += 1


@kernel
def _show_tally(counts: Any, out: tuple, index: int, tally: Any) -> None:
    copy_record(out[1][counts.tallies], tally)
    _show(counts, out, index, _TALLIED, wide(counts.results > 0), counts.tallies)
    counts.tallies += 1


@kernel
def _why_again(request: Any, tick: int) -> int:
    """Or -1. By the clock's own periods, so that it does not matter when it was last shown."""
    last, period = request.last, YOUNG_REFRESH if tick - request.first < REFRESH else REFRESH
    if tick // period != last // period:
        request.shown, request.is_settled = tick, False
        return _REFRESHED
    is_due = tick - last > SHORT_PAUSE or tick // tallies.SHOWN_EVERY != last // tallies.SHOWN_EVERY
    return _REPEATED if is_due and not request.is_settled else -1


@kernel
def _why_counted(event: Any, request: Any, budgets: np.ndarray) -> int:
    """Or -1."""
    if event.is_further_item:
        return -1
    if event.effect == _CONTROL:
        return _CONTROLLED if _use(budgets, mix(request.key, event.tick // 60)) <= MAX_NEW else -1
    if event.effect == _WRITE:
        return _WRITTEN if request.count <= FEW_TIMES else -1
    return _POLLED if event.effect == _READ and request.count == FEW_TIMES else -1


@kernel
def _is_refusal(event: Any, pair: int, tables: tuple) -> bool:
    """Of a password, and within the pair's budget."""
    budgets, refusals = tables[2], tables[5]
    for row in range(len(refusals) if event.value else 0):
        if refusals[row, 0] == event.application and refusals[row, 1] == event.value:
            return _use(budgets, mix(~pair, event.tick // 60)) <= MAX_NEW
    return False


@entry
def _sift(events: np.ndarray, tables: tuple, limits: np.ndarray, out: tuple) -> None:
    slots, budgets, pending, pairs = tables[0], tables[2], tables[3], tables[4]
    counts = tables[1][0]
    counts.shown = counts.tallies = 0
    for index in range(len(events)):
        event = events[index]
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
            if tally.pair == pair:  # Some gateways do not repeat a request's transaction.
                tallies.note_heard(tally, event.unit)
            is_tallied = is_awaited and waiting.is_new and tally.pair == pair
            if is_tallied and tallies.count_result(tally, event, waiting, limits[0]):
                _show_tally(counts, out, index, tally)
            control = waiting.key_if_control if is_awaited else 0
            if control and not event.value:
                _show(counts, out, index, _OBEYED, control, 0)
            elif _is_refusal(event, pair, tables):
                _show(counts, out, index, _REFUSED, control, 0)
            continue
        slot = _slot_of(event, pair, tables)
        if slot < 0:
            continue
        request = slots[slot]
        is_new = abs(event.tick - request.last) > PAUSE
        request.count = 1 if is_new else request.count + 1
        counted = _why_counted(event, request, budgets)
        if counted >= 0:  # before it is judged, and so noted as a habit
            _show(counts, out, index, counted, request.key, slot)
        if is_new or counted == _CONTROLLED:
            waiting.exchange, waiting.time, waiting.is_new = exchange, event.time, is_new
            waiting.subject = tallies.subject_of(event)
            waiting.key_if_control = request.key if counted == _CONTROLLED else 0
        if is_new:
            has_news = not event.is_further_item and tallies.count_request(
                tally, pair, event, limits[0]
            )
            is_swept = tally.sign == tallies.MOSTLY_REFUSED and tally.asked > MAX_SWEPT
            request.is_settled = is_swept and event.effect == _READ
            request.first = request.shown = event.tick
            if not request.is_settled:
                _show(counts, out, index, _ASKED, request.key, slot)
            if has_news:
                _show_tally(counts, out, index, tally)
        else:
            why = _why_again(request, event.tick)
            if why >= 0:
                _show(counts, out, index, why, request.key, slot)
        request.last = event.tick
        if event.effect == _CONTROL:
            tally.has_controlled = True
        elif tally.has_controlled and _use(budgets, mix(pair, ~wide(event.src_port))) == 1:
            _show(counts, out, index, _WORKING, request.key, slot)


_FIELDS = ["tick", "time", "application", "code", "protocol", "src_port", "dst_port"]
_FIELDS += ["src_high", "src_low", "dst_high", "dst_low"]
_FIELDS += ["unit", "area", "address", "value", "text_start", "text_size"]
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
        return operation_of(self.application, self.code)

    @property
    def object(self) -> str:
        return _spelled(self.application, self.subject)

    def finding(self, row: Evidence, reason: Reason, maturity: int) -> Finding:
        finding = observed(row, self.tick, reason, (self.time, self.time), maturity)
        ports = self.client_port, self.server_port
        return towards(finding, self.server, self.transport, ports, self.time)


@lru_cache(maxsize=1 << 14)
def _spelled(application: int, subject: Subject) -> str:
    return vocabulary_of(application).spell(subject)[:MAX_QUOTED]


class ShownRequests:
    """What the sieve showed of one batch. Most repeats are passed over, and never unpacked."""

    def __init__(
        self, batch: Batch, shown: np.ndarray, tallies: np.ndarray, wanted_repeats: Container[int]
    ) -> None:
        """How many repeats there are depends on the size of the batch. The wanted ones do not."""
        self._wanted_repeats = wanted_repeats
        events = batch.events.take(shown["place"])
        self.tallies, self._next = tallies, 0
        self._ticks, self._events = events["tick"].tolist(), events[_FIELDS]
        self._whys, self._keys, self._slots = (shown[n].tolist() for n in ("why", "key", "slot"))
        self._text = batch.text.data

    def next_tick(self) -> int | None:
        """To be asked only once all earlier requests have been judged."""
        whys, keys, index = self._whys, self._keys, self._next
        while index < len(whys):
            if whys[index] != _REPEATED or keys[index] in self._wanted_repeats:
                self._next = index
                return self._ticks[index]
            index += 1
        self._next = index
        return None

    def take(self, tick: int) -> Iterator[SeenRequest]:
        """Up to this tick."""
        while (due := self.next_tick()) is not None and due <= tick:
            self._next += 1
            yield self._unpacked(self._next - 1)

    def _unpacked(self, index: int) -> SeenRequest:
        row: Any = self._events.item(index)
        at, size = row[15:]
        text = str(self._text[at : at + size], errors="replace") if size else ""
        subject = tuple.__new__(Subject, (*row[11:15], text))
        shown = self._whys[index], self._keys[index], self._slots[index]
        ends = address_text(row[7], row[8]), address_text(row[9], row[10]), subject
        return tuple.__new__(SeenRequest, shown + row[:7] + ends)
