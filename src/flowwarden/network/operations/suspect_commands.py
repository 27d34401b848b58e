"""Commands that are suspect on any site: sweeps of writes, repeated control, guessed passwords."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from flowwarden.bounded import Key, Value, put_newest
from flowwarden.incidents.attack_kinds import BRUTE_FORCE
from flowwarden.incidents.evidence_table import MEDIUM, Evidence, EvidenceRows, Maturity
from flowwarden.incidents.incident import Reason
from flowwarden.network.finding import Finding
from flowwarden.network.operations.command_rules import (
    CONTROL_CHANGE,
    PARTS_OF_A_CHANGE,
    UNAUTHORIZED_COMMAND,
)
from flowwarden.network.operations.request_sieve import Pair, SeenRequest, Why
from flowwarden.protocols.vocabulary import SILENCING
from flowwarden.records import ETHER
from flowwarden.text import SECOND, counted, duration

WRITE_SWEEP = Evidence(
    "write_sweep",
    "A client writes to `objects` new objects of one server, at most `gap` seconds apart. Until "
    "habits are established, two things are excused: a cycle that returns to them within `cycle` "
    "seconds, and a polling master's recipe of up to `in_a_burst` objects.",
    UNAUTHORIZED_COMMAND,
    MEDIUM,
    thresholds={"objects": 12, "gap": 10, "cycle": 960, "in_a_burst": 256},
    explains=("writes", "failed_requests"),
)
REPEATED_CONTROL = Evidence(
    "repeated_control",
    "A client repeats one kind of control request `times` times within `seconds`, to one "
    "controller or several. A master may turn reports off once in each session.",
    CONTROL_CHANGE,
    MEDIUM,
    thresholds={"times": 10, "seconds": 600},
    explains=PARTS_OF_A_CHANGE,
)
GUESSED_PASSWORD = Evidence(
    "guessed_password",
    "Controllers refuse a client's password `times` times within `seconds`.",
    BRUTE_FORCE,
    MEDIUM,
    thresholds={"times": 12, "seconds": 300},
    explains=("failed_requests",),
)
ROWS = WRITE_SWEEP, REPEATED_CONTROL, GUESSED_PASSWORD
MAX_KEPT = 10_000  # in each table; the oldest makes way
MAX_OBJECTS, MAX_STATIONS = 2_048, 256  # that are told apart, in one sweep and in one session


@dataclass
class Series:
    """One client's requests of one kind that come close together."""

    times: list[int] = field(default_factory=list)  # nanoseconds
    count: int = 0

    def add(self, time: int, row: Evidence) -> bool:
        """Whether it is suspect. Once it is, it stays so until it pauses."""
        since = time - row["seconds"] * SECOND
        if self.count < row["times"] or self.times[-1] < since:
            self.times = [each for each in self.times if each >= since] + [time]
            self.count = len(self.times)
        else:
            self.times[-1], self.count = time, self.count + 1
        return self.count >= row["times"]

    @property
    def extent(self) -> str:
        return f"{counted(self.count, 'time')} in {_time_between(self.times[0], self.times[-1])}"


@dataclass
class Writes:
    """One client's writes to objects of one server that are not its habit."""

    first: SeenRequest
    latest: SeenRequest  # of those to one more object
    is_established: bool  # whether the habits are
    is_certain: bool  # that they are no cycle's first round
    previous: str = ""  # the object of the last write of all
    objects: dict[str, bool] = field(default_factory=dict)  # whether it came back to each
    steps: int = 1  # seconds in which it went on to another
    repeats: int = 0  # of any object; the sieve shows only the first few of each
    last_return: int = 0  # a tick

    def is_cycle(self, heard: int, row: Evidence) -> bool:
        """Two rounds and no more, though the site is `heard`, turned all on and then all off."""
        count, length = len(self.objects), self.last_return - self.first.tick
        has_stopped = self.repeats <= count and heard - self.last_return > 2 * length + row["gap"]
        return 2 * sum(self.objects.values()) >= count and not has_stopped

    def is_near(self, seen: SeenRequest, row: Evidence) -> bool:
        return 0 <= seen.tick - self.latest.tick <= row["gap"]

    def finding(self) -> Finding:
        first, latest, count = self.first, self.latest, len(self.objects)
        text = (
            f"{latest.client} wrote to {'at least ' * (count == MAX_OBJECTS)}{count:,} objects of "
            f"{latest.server}, one after another, in {_time_between(first.time, latest.time)} "
            f"({latest.vocabulary.title}, from {first.object} to {latest.object})."
        )
        feature = f"write sweep:{latest.vocabulary.name} on {latest.server}"
        finding = _finding(latest, WRITE_SWEEP, feature, count, text, first.time)
        finding.maturity = Maturity.ESTABLISHED if self.is_established else Maturity.STEADY
        return finding


@dataclass
class Session:
    """One connection of a client that has sent control requests."""

    is_working: bool = False  # It does other things too, as a master's does.
    silenced: set[str] = field(default_factory=set)  # the series that it has been part of


@dataclass
class SuspectCommands:
    """Is given the requests that the sieve shows for counting, in order."""

    series: dict[str, Series] = field(default_factory=dict)
    sessions: dict[tuple[Pair, int], Session] = field(default_factory=dict)  # by client's port
    unanswered: dict[int, SeenRequest] = field(default_factory=dict)  # by the sieve's key
    writes: dict[Pair, Writes] = field(default_factory=dict)
    undecided: dict[Pair, int] = field(default_factory=dict)  # when each is due, in that order
    grown: dict[Pair, Writes] = field(default_factory=dict)  # sweeps, in this tick
    polled: dict[Pair, None] = field(default_factory=dict)

    def add(self, seen: SeenRequest, rows: EvidenceRows) -> Finding | None:
        """Anything but a write."""
        if seen.why == Why.POLLED:
            put_newest(self.polled, seen.pair, None, MAX_KEPT)
        elif seen.why == Why.WORKING:
            self._excuse_start_up(_kept(self.sessions, _session_of(seen), Session))
        elif seen.why == Why.CONTROLLED:
            put_newest(self.unanswered, seen.key, seen, MAX_KEPT)
            if not seen.operation.is_upkeep:
                return self._control(seen, rows[REPEATED_CONTROL])
        elif seen.why == Why.REFUSED:
            if request := self.unanswered.pop(seen.key, None):  # It was a guess, and no more.
                self._take_back(_series_of(request))
            return self._guess(seen, rows[GUESSED_PASSWORD])
        # Upkeep counts once it is obeyed: a master tries to start a dead station again and again.
        elif (request := self.unanswered.pop(seen.key, None)) and _is_silencing(request):
            return self._silencing(request, rows[REPEATED_CONTROL])
        return None

    def _guess(self, seen: SeenRequest, row: Evidence) -> Finding | None:
        series = _kept(self.series, f"{seen.client} {seen.application}", Series)
        if not series.add(seen.time, row):
            return None
        text = f"{seen.client} had its password refused {series.extent} ({seen.vocabulary.title})."
        feature = f"passwords:{seen.vocabulary.name}"
        finding = _finding(seen, row, feature, series.count, text, series.times[0])
        finding.is_attack = True
        return finding

    def _control(self, seen: SeenRequest, row: Evidence) -> Finding | None:
        series, operation = _kept(self.series, _series_of(seen), Series), seen.operation
        if not series.add(seen.time, row):
            return None
        text = (
            f"{seen.client} gave the order to {operation.phrase or operation.name} {series.extent}"
            f" ({seen.vocabulary.title}), the last time to {seen.server}."
        )
        feature = f"repeated:{seen.vocabulary.name} {operation.name}"
        finding = _finding(seen, row, feature, series.count, text, series.times[0])
        finding.reasons[0].technique = operation.technique_text
        return finding

    def _silencing(self, seen: SeenRequest, row: Evidence) -> Finding | None:
        session, name = _kept(self.sessions, _session_of(seen), Session), _series_of(seen)
        if name not in session.silenced and len(session.silenced) < MAX_STATIONS:
            session.silenced.add(name)
            if session.is_working:
                return None
        return self._control(seen, row)

    def _excuse_start_up(self, session: Session) -> None:
        """What the session turned off before it began to work was its start-up."""
        for name in () if session.is_working else session.silenced:
            self._take_back(name)
        session.is_working = True

    def _take_back(self, name: str) -> None:
        """The latest request of a series, unless that has been reported."""
        if (series := self.series.get(name)) and series.count == len(series.times) > 0:
            series.times, series.count = series.times[:-1], series.count - 1

    def writes_before(self, seen: SeenRequest, row: Evidence) -> Writes | None:
        """Those that this write would go on with."""
        run = self.writes.get(seen.pair)
        return run if run and (seen.pair in self.undecided or run.is_near(seen, row)) else None

    def add_write(
        self, seen: SeenRequest, maturity: Maturity, is_stranger: bool, row: Evidence
    ) -> None:
        """One to an object that its client had not written before this run of writes."""
        if (run := self.writes_before(seen, row)) is None:
            is_established = maturity == Maturity.ESTABLISHED
            run = Writes(seen, seen, is_established, is_certain=is_established or is_stranger)
        name, pair = seen.object, seen.pair
        put_newest(self.writes, pair, run, MAX_KEPT)
        if name in run.objects:
            run.repeats += 1
            if name != run.previous:
                run.objects[name], run.last_return = True, seen.tick
            run.previous = name
            return
        run.steps += run.is_near(seen, row) and seen.tick > run.latest.tick
        run.latest, run.previous = seen, name
        if len(run.objects) < MAX_OBJECTS:
            run.objects[name] = False
        if len(run.objects) < row["objects"]:
            return
        if run.is_certain:
            self.grown[pair] = run
        elif len(self.undecided) < MAX_KEPT:
            self.undecided.setdefault(pair, seen.tick + math.ceil(row["cycle"]))

    def next_tick(self) -> int | None:
        return next(iter(self.undecided.values()), None)

    def decide(self, tick: int, row: Evidence, last_heard: Callable[[], int]) -> Iterator[Finding]:
        """The sweeps that have grown, and those that have turned out not to be a cycle."""
        yield from (run.finding() for run in self.grown.values())
        self.grown.clear()
        for pair in list(takewhile(lambda pair: self.undecided[pair] <= tick, self.undecided)):
            del self.undecided[pair]
            if (run := self.writes.get(pair)) is None:
                continue
            is_burst = run.steps < row["objects"] and len(run.objects) < row["in_a_burst"]
            if run.is_cycle(last_heard(), row) or (is_burst and pair in self.polled):
                del self.writes[pair]
                continue
            run.is_certain, finding = True, run.finding()
            finding.tick = tick
            yield finding


def _kept(table: dict[Key, Value], key: Key, make: Callable[[], Value]) -> Value:
    put_newest(table, key, value := table.get(key) or make(), MAX_KEPT)
    return value


def _is_silencing(seen: SeenRequest) -> bool:
    return seen.operation.is_upkeep and seen.operation.technique == SILENCING


def _series_of(seen: SeenRequest) -> str:
    """A master starts each of its stations, and a PROFINET controller gives each an address."""
    if seen.operation.is_upkeep or seen.transport == ETHER:
        return str(seen.key)
    return f"{seen.client} {seen.application} {seen.code}"


def _session_of(seen: SeenRequest) -> tuple[Pair, int]:
    return seen.pair, seen.client_port


def _time_between(start: int, end: int) -> str:
    return duration(max((end - start) / SECOND, 1))


def _finding(
    seen: SeenRequest, row: Evidence, feature: str, count: int, text: str, start: int
) -> Finding:
    reason = Reason(feature, count, None, text, "fact", seen.client)
    finding = seen.finding(row, reason, Maturity.ESTABLISHED)
    finding.start, finding.strength = start, count  # It says more than any one request does.
    return finding
