"""A client that tries out a server's addresses, stations or function codes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents.attack_kinds import SCAN
from flowwarden.incidents.evidence_table import (
    LOW,
    MEDIUM,
    Evidence,
    EvidenceRows,
    Join,
    Level,
    Maturity,
)
from flowwarden.incidents.incident import Reason
from flowwarden.network.finding import Finding
from flowwarden.network.operations import request_tallies as tallies
from flowwarden.network.operations.command_rules import READS
from flowwarden.network.operations.request_sieve import Pair, SeenRequest
from flowwarden.protocols.vocabulary import Subject

PATIENCE = 5  # seconds for a station to answer
MAX_PAIRS = 10_000  # in each table; the oldest makes way


def _sweep(
    name: str, doc: str, severity: Level | tuple[Level, Level, Level], **thresholds: float
) -> Evidence:
    explains = (*(row.name for row in READS), "failed_requests")
    return Evidence(
        name, doc, SCAN, severity, Join.SOURCE_OR_TARGET, thresholds=thresholds, explains=explains
    )


REFUSED_SWEEP = _sweep(
    "refused_sweep",
    "A server refuses `requests` different requests of one client, and over `times_answered` "
    "times as many as it answers. A master's usual requests may nearly all fail.",
    MEDIUM,
    requests=20,
    times_answered=2,
)
STATION_SWEEP = _sweep(
    "station_sweep",
    "A client searches the unit ids or link addresses behind one IP address: it tries `stations` "
    "that never answer, asks `identified` only what they are, or asks `every_station` anything.",
    MEDIUM,
    stations=16,
    identified=32,
    every_station=240,
)
CLIMBING_SWEEP = _sweep(
    "climbing_sweep",
    "A client makes `requests` requests in a row, each for a higher address.",
    LOW,
    requests=256,
)
STRANGERS_SWEEP = _sweep(
    "strangers_sweep",
    "A new client makes `requests` different requests, or a master makes `of_a_master` new ones.",
    (None, LOW, MEDIUM),
    requests=64,
    of_a_master=256,
)
MASTERS_SWEEP = _sweep(
    "masters_sweep",
    "A master makes `requests` new requests, as when its operator opens other screens.",
    (None, None, LOW),
    requests=64,
)
ROWS = REFUSED_SWEEP, STATION_SWEEP, CLIMBING_SWEEP, STRANGERS_SWEEP, MASTERS_SWEEP


def tally_limits(rows: EvidenceRows) -> tuple[float, ...]:
    """In the order of `request_tallies.LIMITS`."""
    refused = rows[REFUSED_SWEEP]
    stations, climb = rows[STATION_SWEEP]["stations"], rows[CLIMBING_SWEEP]["requests"]
    return refused["requests"], refused["times_answered"], stations, climb


@dataclass
class Unlearned:
    """One client's different requests to one server that are not its habit."""

    first: SeenRequest
    latest: SeenRequest
    is_from_a_master: bool
    maturity: Maturity
    count: int = 0

    def finding(self, rows: EvidenceRows) -> Finding | None:
        is_mild = self.is_from_a_master and self.count < rows[STRANGERS_SWEEP]["of_a_master"]
        row = MASTERS_SWEEP if is_mild else STRANGERS_SWEEP
        if self.count < rows[row]["requests"]:
            return None
        words = f"that are new for it{_extent(self.first.object, self.latest.object)}"
        finding = _scan(self.latest, row, self.count, words, self.first.time)
        finding.maturity = self.maturity
        return finding


class SweepTracker:
    def __init__(self) -> None:
        self._unlearned: dict[Pair, Unlearned] = {}
        self._changed: dict[Pair, None] = {}  # in this tick
        # When each is due, and whether the pair's usual requests are known.
        self._tallies: dict[Pair, tuple[int, SeenRequest, np.void, bool]] = {}
        self._reported: dict[
            Pair, tuple[int, Evidence]
        ] = {}  # the latest tick at medium, and as what

    def add_unlearned(self, seen: SeenRequest, is_from_a_master: bool, maturity: Maturity) -> None:
        run = self._unlearned.get(seen.pair)
        if run is None or seen.tick - run.latest.tick > tallies.FORGOTTEN_AFTER:
            run = Unlearned(seen, seen, is_from_a_master, maturity)
        run.latest, run.count = seen, run.count + 1
        put_newest(self._unlearned, seen.pair, run, MAX_PAIRS)
        self._changed[seen.pair] = None

    def add_tally(self, seen: SeenRequest, tally: np.void, maturity: Maturity) -> None:
        due, sees_replies = seen.tick, bool(seen.key)
        if tally["sign"] == tallies.MANY_STATIONS:
            if not sees_replies:
                return
            due = self._tallies[seen.pair][0] if seen.pair in self._tallies else due + PATIENCE
        put_newest(self._tallies, seen.pair, (due, seen, tally, bool(maturity)), MAX_PAIRS)

    def next_tick(self) -> int | None:
        return min((waiting[0] for waiting in self._tallies.values()), default=None)

    def is_sweeping(self, seen: SeenRequest) -> Evidence | None:
        tick, row = self._reported.get(seen.pair, (0, None))
        return row if seen.tick - tick <= tallies.FORGOTTEN_AFTER else None

    def findings(self, tick: int, rows: EvidenceRows) -> Iterator[Finding]:
        if not (self._changed or self._tallies):
            return
        runs = [run for pair in self._changed if (run := self._unlearned.get(pair))]
        # That the requests fail says more than that they are new, so that reason stays.
        runs = [
            run
            for run in runs
            if self.is_sweeping(run.latest) not in (REFUSED_SWEEP, STATION_SWEEP)
        ]
        found = {run.latest.pair: run.finding(rows) for run in runs}
        self._changed.clear()
        for pair in [pair for pair, waiting in self._tallies.items() if waiting[0] <= tick]:
            _, seen, tally, is_known = self._tallies.pop(pair)
            run, stations = self._unlearned.get(pair), rows[STATION_SWEEP]["stations"]
            is_new = not is_known or (run and run.count >= stations)
            if is_new and (finding := _tallied_sweep(seen, tally, rows[STATION_SWEEP])):
                found[pair] = finding
        for pair, finding in found.items():
            if finding:
                finding.tick, row = (
                    tick,
                    next(each for each in ROWS if each.name == finding.evidence),
                )
                if rows[row].level(finding.maturity):
                    put_newest(self._reported, pair, (tick, row), MAX_PAIRS)
                yield finding


def _tallied_sweep(seen: SeenRequest, tally: np.void, limits: Evidence) -> Finding | None:
    """`seen` is the event at which the tally was as it is."""
    stations, heard = int(tally["stations"]["size"]), int(tally["heard"]["size"])
    first, latest, many = tally["first"], tally["latest"], limits["stations"]
    if tally["sign"] == tallies.MOSTLY_REFUSED:
        row, count, words = REFUSED_SWEEP, tally["refused"], "that were refused"
        first, latest = tally["first_refused"], tally["latest_refused"]
    elif tally["sign"] == tallies.CLIMBING:
        row, count, words = CLIMBING_SWEEP, tally["climb"], "in order of address"
    elif stations - heard >= max(many, 3 * heard):
        row, count, words = STATION_SWEEP, stations - heard, "that got no answer"
    elif tally["identified"] >= limits["identified"] or stations >= limits["every_station"]:
        row, count, words = STATION_SWEEP, stations, "to see who answers"
    else:
        return None
    if stations >= many:
        words += ", trying one station after another"
    elif tally["codes"]["size"] >= many:
        words += ", trying one function after another"
    else:
        ends = (tallies.subject_parts(int(each["subject"])) for each in (first, latest))
        words += _extent(*(seen.vocabulary.spell(Subject(*parts, items=1)) for parts in ends))
    return _scan(seen, row, int(count), words, int(first["time"]))


def _extent(first: str, latest: str) -> str:
    return f", from {first} to {latest}" if first and latest and first != latest else ""


def _scan(seen: SeenRequest, row: Evidence, count: int, words: str, start: int) -> Finding:
    requests = f"at least {count:,} different {seen.vocabulary.title} requests"
    text = f"{seen.client} sent {seen.server} {requests} {words}."
    feature = f"sweep:{seen.vocabulary.name} on {seen.server}"
    reason = Reason(feature, count, None, text, "fact", seen.client)
    finding = seen.finding(row, reason, Maturity.ESTABLISHED)
    finding.start, finding.is_attack = start, True
    return finding
