"""A client that tries out a server's addresses, stations or function codes, as a finding."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowwarden.bounded import drop_oldest
from flowwarden.incidents.incident import Reason
from flowwarden.network.finding import LOW, MEDIUM, Finding
from flowwarden.network.operations import request_tallies as tallies
from flowwarden.network.operations.request_sieve import Pair, SeenRequest
from flowwarden.protocols.vocabulary import Subject

PATIENCE = 5  # seconds for a station to answer
MIN_UNLEARNED, MANY_UNLEARNED = 64, 256  # different requests, even if all are answered


@dataclass
class Unlearned:
    """One client's different requests to one server that the model does not know."""

    first: SeenRequest
    latest: SeenRequest
    is_from_a_master: bool  # whose operator may just have opened other screens
    count: int = 0

    def is_over(self, tick: int) -> bool:
        return tick - self.latest.tick > tallies.FORGOTTEN_AFTER

    def finding(self) -> Finding | None:
        if self.count < MIN_UNLEARNED:
            return None
        level = LOW if self.is_from_a_master and self.count < MANY_UNLEARNED else MEDIUM
        words = f"that are new for it{_extent(self.first.object, self.latest.object)}"
        return _scan(self.latest, level, self.count, words, self.first.time)


def tallied_sweep(seen: SeenRequest, tally: np.void) -> Finding | None:
    """`seen` is the event at which the tally was as it is."""
    stations, heard = int(tally["stations"]["size"]), int(tally["heard"]["size"])
    if tally["sign"] == tallies.MOSTLY_REFUSED:
        level, count, words = MEDIUM, tally["refused"], "that were refused"
        first, latest = tally["first_refused"], tally["latest_refused"]
    elif tally["sign"] == tallies.CLIMBING:
        level, count, words = LOW, tally["climb"], "in order of address"
        first, latest = tally["first"], tally["latest"]
    elif stations - heard >= max(tallies.MIN_STATIONS, 3 * heard):
        level, count, words = MEDIUM, stations - heard, "that got no answer"
        first, latest = tally["first"], tally["latest"]
    else:
        return None
    if stations >= tallies.MIN_STATIONS:
        words += ", trying one station after another"
    elif tally["codes"]["size"] >= tallies.MIN_STATIONS:
        words += ", trying one function after another"
    else:
        ends = (tallies.subject_parts(int(each["subject"])) for each in (first, latest))
        words += _extent(*(seen.vocabulary.spell(Subject(*parts, items=1)) for parts in ends))
    return _scan(seen, level, int(count), words, int(first["time"]))


def _extent(first: str, latest: str) -> str:
    return f", from {first} to {latest}" if first and latest and first != latest else ""


def _scan(seen: SeenRequest, level: int, count: int, words: str, start: int) -> Finding:
    requests = f"at least {count:,} different {seen.vocabulary.title} requests"
    text = f"{seen.client} sent {seen.server} {requests} {words}."
    feature = f"sweep:{seen.vocabulary.name} on {seen.server}"
    finding = seen.finding("scan", level, Reason(feature, count, None, text, "fact", seen.client))
    finding.start, finding.is_attack = start, True
    return finding


MAX_PAIRS = 10_000  # in each table; the oldest makes way


class SweepTracker:
    def __init__(self, has_model: bool) -> None:
        self._has_model = has_model
        self._unlearned: dict[Pair, Unlearned] = {}
        self._changed: dict[Pair, None] = {}  # in this tick
        self._tallies: dict[Pair, tuple[int, SeenRequest, np.void]] = {}  # and when each is due
        self._reported: dict[Pair, int] = {}  # the latest tick, at medium
        self._failing: dict[Pair, int] = {}  # the same, for requests that failed

    def add_unlearned(self, seen: SeenRequest, is_from_a_master: bool) -> None:
        run = self._unlearned.pop(seen.pair, None)
        if run is None or run.is_over(seen.tick):
            run = Unlearned(seen, seen, is_from_a_master)
        run.latest, run.count = seen, run.count + 1
        _keep(self._unlearned, seen.pair, run)
        self._changed[seen.pair] = None

    def add_tally(self, seen: SeenRequest, tally: np.void, sees_replies: bool) -> None:
        due = seen.tick
        if tally["sign"] == tallies.MANY_STATIONS:
            if not sees_replies:
                return
            due = self._tallies[seen.pair][0] if seen.pair in self._tallies else due + PATIENCE
        _keep(self._tallies, seen.pair, (due, seen, tally))

    def next_tick(self) -> int | None:
        return min((due for due, _, _ in self._tallies.values()), default=None)

    def is_sweeping(self, seen: SeenRequest) -> bool:
        return _is_recent(self._reported, seen)

    def findings(self, tick: int) -> Iterator[Finding]:
        found = {pair: self._new_for_it(pair) for pair in self._changed}
        self._changed.clear()
        for pair in [pair for pair, (due, _, _) in self._tallies.items() if due <= tick]:
            _, seen, tally = self._tallies.pop(pair)
            if not self._is_learned(pair) and (finding := tallied_sweep(seen, tally)):
                found[pair] = finding
                if finding.level > LOW:
                    _keep(self._failing, pair, tick)
        for pair, finding in found.items():
            if finding:
                finding.tick = tick
                if finding.level > LOW:
                    _keep(self._reported, pair, tick)
                yield finding

    def _new_for_it(self, pair: Pair) -> Finding | None:
        """That the requests fail says more, so this does not take the place of such a reason."""
        run = self._unlearned.get(pair)
        return None if run is None or _is_recent(self._failing, run.latest) else run.finding()

    def _is_learned(self, pair: Pair) -> bool:
        """A master may poll many points that are gone."""
        run = self._unlearned.get(pair)
        is_new = run and run.count >= tallies.MIN_STATIONS
        return self._has_model and not is_new


def _is_recent(ticks: dict[Pair, int], seen: SeenRequest) -> bool:
    return seen.pair in ticks and seen.tick - ticks[seen.pair] <= tallies.FORGOTTEN_AFTER


def _keep(table: dict[Pair, Any], pair: Pair, value: object) -> None:
    table[pair] = value
    drop_oldest(table, MAX_PAIRS)
