"""Requests against what each client usually asks of each server."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

from flowwarden.bounded import put_newest
from flowwarden.incidents.evidence_table import HOLD, LOW, Maturity
from flowwarden.incidents.incident import Reason
from flowwarden.network.addresses import Networks
from flowwarden.network.detection import Detection
from flowwarden.network.finding import Finding
from flowwarden.network.habit_table import MAX_HABITS, OPERATION, SITE, Standing
from flowwarden.network.operations import command_rules, suspect_commands, sweeps
from flowwarden.network.operations.command_rules import CHANGES, LOOKS, Addressee, Ruling, ruling
from flowwarden.network.operations.operation_inventory import OperationRows
from flowwarden.network.operations.operation_notes import (
    MAX_OBJECTS,
    RequestKey,
    UsualRequests,
    as_kept,
    note_request,
    polling_maturity,
    routine_requests,
)
from flowwarden.network.operations.request_sieve import (
    RequestSieve,
    SeenRequest,
    ShownRequests,
    Why,
)
from flowwarden.network.operations.suspect_commands import WRITE_SWEEP, SuspectCommands
from flowwarden.network.operations.sweeps import SweepTracker
from flowwarden.records import Batch, EventKind

MAX_RUNS, MAX_NAMED = 1_000, 4  # the latest runs of commands; objects that a reason names
_FAR_FUTURE = 1 << 63  # nanoseconds


@dataclass
class SeenRequests:
    # For the inventory: when each request was first and last made.
    spans: dict[RequestKey, list[int]] = field(default_factory=dict)
    suspects: SuspectCommands = field(default_factory=SuspectCommands)


@lru_cache(maxsize=1 << 12)
def _addressee(inside: Networks, client: str, server: str, transport: int) -> Addressee:
    if inside.is_group(server, client, transport):
        return Addressee.GROUP
    return Addressee.OUTSIDE if inside.is_outside(server, client) else Addressee.INSIDE


class Commands(Detection):
    name = "commands"
    evidence = (*command_rules.ROWS, *sweeps.ROWS, *suspect_commands.ROWS)

    def __init__(self) -> None:
        self.state: SeenRequests = SeenRequests()
        self._sieve: RequestSieve | None = None  # made at the first request
        self._queue: deque[ShownRequests] = deque()
        self._spans: dict[int, list[int]] = {}  # those of the state, by the sieve's key
        self._alarming: dict[int, None] = {}  # keys of the requests whose repeats are reported too
        self._unjudged: set[str] = set()
        self._inventory: OperationRows | None = None
        self._sweeps = SweepTracker()
        # By client, server and kind of request: the latest tick, and the objects in their order.
        self._runs: dict[tuple, tuple[int, dict[str, None]]] = {}

    def on_model(self) -> None:
        knowledge = self.knowledge
        self._inventory = None
        self._latest: tuple[tuple, Maturity] = (), Maturity.YOUNG
        if self._sieve:
            self._sieve.use(sweeps.tally_limits(knowledge.rows))
        self._is_loose = not knowledge.is_alike
        # A log shows only some protocols, so its model cannot call the others new.
        self._is_blind = not knowledge.is_alike and knowledge.model.origin.source != "capture"

    def rewind(self) -> None:
        self._sweeps, self._runs, self.state.suspects = SweepTracker(), {}, SuspectCommands()

    def on_batch(self, batch: Batch) -> tuple[()]:
        if self._sieve is None and len(batch.indexes_of(EventKind.OPERATION)):
            self._sieve = RequestSieve()
            self._sieve.use(sweeps.tally_limits(self.knowledge.rows))
        if self._sieve:
            self._inventory = None
            shown, tallies = self._sieve.sift(batch.events)
            if len(shown):
                self._queue.append(ShownRequests(batch, shown, tallies, self._alarming))
        return ()

    def next_tick(self) -> int | None:
        ticks = self._next_queued(), self._sweeps.next_tick(), self.state.suspects.next_tick()
        return min((tick for tick in ticks if tick is not None), default=None)

    def _next_queued(self) -> int | None:
        while self._queue:
            if (tick := self._queue[0].next_tick()) is not None:
                return tick
            self._queue.popleft()
        return None

    def on_tick(self, tick: int) -> Iterator[Finding]:
        tallied = Why.TALLIED
        while (due := self._next_queued()) is not None and due <= tick:
            shown = self._queue[0]
            for seen in shown.take(tick):
                if seen.why == tallied:
                    self._sweeps.add_tally(seen, shown.tallies[seen.slot], self._maturity(seen))
                elif found := self._count(seen) if seen.why > tallied else self._judge(seen):
                    yield found
        yield from self._sweeps.findings(tick, self.knowledge.rows)
        row = self.knowledge.rows[WRITE_SWEEP]
        yield from self.state.suspects.decide(tick, row, self._last_heard)

    def _last_heard(self) -> int:
        return int(self.judge.windows.devices["last"].max())

    def _asked(self, seen: SeenRequest) -> RequestKey:
        device_of = self.judge.habits.device_of
        client, server = device_of(seen.client), device_of(seen.server)
        return RequestKey(client, server, seen.application, seen.code, seen.object)

    def _usual(self, tick: int) -> UsualRequests:
        return UsualRequests(self.judge.habits, tick, self._is_loose)

    def _count(self, seen: SeenRequest) -> Finding | None:
        """Towards what is suspect on any site."""
        suspects, knowledge = self.state.suspects, self.knowledge
        if seen.why != Why.WRITTEN:
            finding = suspects.add(seen, knowledge.rows)
            if finding and seen.why == Why.CONTROLLED:
                asked = self._asked(seen)
                finding.habits = [(asked.client, OPERATION.name, asked.key)]
            return finding
        row, usual = knowledge.rows[WRITE_SWEEP], self._usual(seen.tick)
        run, request = suspects.writes_before(seen, row), as_kept(usual.habits, self._asked(seen))
        if seen.operation.is_upkeep or usual.had_object(request, (run.first if run else seen).tick):
            return None
        if (
            not run
            and self._addressee(seen) is Addressee.OUTSIDE
            and knowledge.is_inside(seen.client)
        ):
            return None  # It reports to its cloud.
        maturity = self._maturity(seen)
        is_stranger = bool(maturity) and not usual.is_pair(request)
        suspects.add_write(seen, maturity, is_stranger, row)
        return None

    def _judge(self, seen: SeenRequest) -> Finding | None:
        habits, maturity, asked = self.judge.habits, self._maturity(seen), self._asked(seen)
        request, usual = as_kept(habits, asked), self._usual(seen.tick)
        effect, ruled = request.operation.effect, None
        if maturity or effect in CHANGES:  # Anything else is expected while habits are young.
            ruled = ruling(request, usual, self._addressee(seen), maturity, self.knowledge.rows)
        if maturity and seen.why == Why.ASKED and not usual.has_usual_object(request):
            is_master = usual.is_pair(request) or usual.is_sent_elsewhere(request)
            self._sweeps.add_unlearned(seen, is_master, maturity)
        kind, target = note_request(habits, request, seen.tick, maturity)
        self._note_span(seen, request)
        # What is only worth knowing is said once; what is worse, for as long as it goes on.
        goes_on = ruled is not None and (
            ruled.level > LOW
            or ruled.row.kind is command_rules.CONTROL_CHANGE
            or target.standing == Standing.REFUSED
        )
        self._settle(seen, goes_on)
        is_look = effect in LOOKS
        if not ruled or not (goes_on or target.count == 1):
            return None
        if is_look and self._sweeps.is_sweeping(seen):
            return None
        objects = asked.object if is_look or ruled.is_about_object else self._run(asked, seen.tick)
        finding = self._finding(seen, asked, ruled, objects)
        finding.habits = [target.id] if ruled.is_about_object else [kind.id, target.id]
        return finding

    def _maturity(self, seen: SeenRequest) -> Maturity:
        """How well it is known who commands the server, or that the client only answers."""
        burst = seen.tick, seen.client, seen.server, seen.application
        if self._latest[0] != burst:  # A master's requests come together.
            self._latest = burst, self._pairs_maturity(seen)
        return self._latest[1]

    def _pairs_maturity(self, seen: SeenRequest) -> Maturity:
        habits, model = self.judge.habits, self.knowledge.model
        site = habits.maturity(SITE, OPERATION)
        if (
            self._is_blind
            and site
            and not model.habits.holders(OPERATION, f"in {seen.application}")
        ):
            self._unjudged.add(seen.vocabulary.title)
            return Maturity.YOUNG
        if site != Maturity.STEADY:
            return site
        server, client = habits.device_of(seen.server), habits.device_of(seen.client)
        return polling_maturity(habits, server) or polling_maturity(habits, client)

    def _addressee(self, seen: SeenRequest) -> Addressee:
        return _addressee(self.knowledge.inside, seen.client, seen.server, seen.transport)

    def _settle(self, seen: SeenRequest, goes_on: bool) -> None:
        if goes_on:
            put_newest(self._alarming, seen.key, None, MAX_HABITS)
        elif self._sieve:
            self._alarming.pop(seen.key, None)
            self._sieve.settle(seen)

    def _note_span(self, seen: SeenRequest, request: RequestKey) -> None:
        spans = self.state.spans
        if request.client != seen.client or request.server != seen.server:
            request = RequestKey(seen.client, seen.server, *request[2:])
        if request in spans or len(spans) < MAX_HABITS:
            span = spans.setdefault(request, [seen.tick, seen.tick])
            span[1] = seen.tick
            if self._spans.get(seen.key) is not span:
                put_newest(self._spans, seen.key, span, MAX_HABITS)

    def _run(self, request: RequestKey, tick: int) -> str:
        """The objects of a run of commands so far, so that its one reason names them all."""
        last, objects = self._runs.get(request[:4], (tick, {}))
        objects = {} if tick - last > HOLD else objects
        if request.object and len(objects) < MAX_OBJECTS:
            objects[request.object] = None
        put_newest(self._runs, request[:4], (tick, objects), MAX_RUNS)
        named, more = ", ".join(islice(objects, MAX_NAMED)), len(objects) - MAX_NAMED
        at_least = "at least " if len(objects) == MAX_OBJECTS else ""
        return f"{named} and {at_least}{more} more" if more > 0 else named

    def _finding(
        self, seen: SeenRequest, request: RequestKey, ruled: Ruling, objects: str
    ) -> Finding:
        operation = request.operation
        detail = ", ".join(filter(None, (seen.vocabulary.title, objects)))
        is_broadcast = self._addressee(seen) is Addressee.GROUP
        whom = f"every device at {seen.server}" if is_broadcast else seen.server
        text = f"{seen.client} told {whom} to {operation.phrase or operation.name} ({detail})"
        text += f"; {ruled.why}." if ruled.why else "."
        named = RequestKey(request.client, seen.server, *request[2:])
        feature = named.object_feature if ruled.is_about_object else named.feature
        reason = Reason(
            feature, 1, 0, text, "fact", seen.client, technique=operation.technique_text
        )
        if request.object and not ruled.is_about_object:
            reason.objects = [request.object]
        finding = seen.finding(ruled.row, reason, ruled.maturity)
        # Of equal findings a write leads before a read, and then the earliest.
        earliness = _FAR_FUTURE / max(seen.time + _FAR_FUTURE, 1)
        finding.strength = (operation.effect not in LOOKS) + earliness
        return finding

    def device_facts(self, address: str) -> dict[str, Any]:
        if self._inventory is None:
            for key, last in self._sieve.last_ticks() if self._sieve else ():
                if span := self._spans.get(key):
                    span[1] = max(span[1], last)
            self._inventory = OperationRows(self.state.spans, routine_requests(self.judge.habits))
        return {"operations": self._inventory.of(address)}

    def blind_spots(self) -> list[str]:
        titles = ", ".join(sorted(self._unjudged))
        return [f"The model is from a log that shows no {titles}; learn from a capture."] * bool(
            titles
        )
