"""Requests against what each client was learned to ask of each server."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from flowwarden.incidents.incident import Reason
from flowwarden.network.addresses import is_group
from flowwarden.network.detection import Detection, LearningPeriod
from flowwarden.network.finding import LOW, Finding
from flowwarden.network.operations.command_rules import (
    CHANGES,
    CONTROL_CHANGE,
    LOOKS,
    UNAUTHORIZED_COMMAND,
    Addressee,
    Ruling,
    ruling,
)
from flowwarden.network.operations.commanded_objects import CommandedObjects
from flowwarden.network.operations.operation_inventory import MAX_LISTED, operations_by_device
from flowwarden.network.operations.operation_notes import (
    MAX_NOTES,
    LearnedOperations,
    OperationNotes,
    RequestKey,
)
from flowwarden.network.operations.request_sieve import (
    ASKED,
    TALLIED,
    RequestSieve,
    SeenRequest,
    ShownEvents,
)
from flowwarden.network.operations.sweeps import SweepTracker
from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.packing import Packed
from flowwarden.records import Batch, EventKind, Sight

MAX_UNNOTED = 200_000
_FAR_FUTURE = 1 << 63  # nanoseconds


class OperationHabits(Detection):
    name = "operations"
    kinds = (UNAUTHORIZED_COMMAND, CONTROL_CHANGE)
    habits: LearnedOperations | None

    def __init__(self) -> None:
        self.state: OperationNotes = OperationNotes()
        self._sieve: RequestSieve | None = None  # made at the first request
        self._queue: deque[tuple[SeenRequest, np.void | None]] = deque()  # each with its tally
        # With no model most requests only need noting, and a plain scan never reads the notes.
        self._unnoted: list[ShownEvents] = []
        self._unnoted_count = 0
        # By case, its client; or "" unless all were reads, which may yet turn out to be a sweep.
        self._readers: dict[str, str] = {}
        self._reading: set[str] = set()  # the features of this tick's findings about reads
        self._inventory: dict[str, list[dict[str, Any]]] | None = None

    def on_model(self) -> None:
        self._notes()
        self._sieve = self._inventory = None
        is_alike = self.knowledge.source.name == self.knowledge.model.origin.source
        self._usual = self.habits if is_alike or not self.habits else self.habits.loosened()
        # A log shows only some protocols, so its model cannot call the others new.
        learned = {each.application for each in self.habits.requests} if self.habits else set()
        is_blind = not is_alike and self.knowledge.model.origin.source != "capture"
        self._known_protocols = learned if is_blind else None
        self._unjudged: set[str] = set()
        self.rewind()

    def rewind(self) -> None:
        self._sweeps = SweepTracker(has_model=self.habits is not None)
        self._commanded = CommandedObjects()

    def on_batch(self, batch: Batch) -> tuple[()]:
        if self._sieve is None and (batch.events["kind"] == EventKind.OPERATION).any():
            self._sieve = RequestSieve(shows_all_repeats=self.habits is not None)
        if self._sieve is None:
            return ()
        self._inventory = None
        shown, tallies = self._sieve.sift(batch.events)
        if self.habits is None and len(shown):
            may_wait = (shown["why"] == ASKED) & ~np.isin(
                batch.events["effect"][shown["place"]], CHANGES
            )
            self._put_off(ShownEvents.of(batch, shown[may_wait]))
            shown = shown[~may_wait]
        for seen in ShownEvents.of(batch, shown).requests() if len(shown) else ():
            self._queue.append((seen, tallies[seen.slot] if seen.why == TALLIED else None))
        return ()

    def next_tick(self) -> int | None:
        ticks = self._queue[0][0].tick if self._queue else None, self._sweeps.next_tick()
        return min((tick for tick in ticks if tick is not None), default=None)

    def on_tick(self, tick: int) -> Iterator[Finding]:
        self._reading.clear()
        while self._queue and self._queue[0][0].tick <= tick:
            seen, tally = self._queue.popleft()
            if tally is not None:
                self._sweeps.add_tally(seen, tally, sees_replies=bool(seen.key))
            elif finding := self._judge_request(seen):
                yield finding
        for finding in self._sweeps.findings(tick):
            cases = (case for case, client in self._readers.items() if client == finding.device)
            finding.continues = next(cases, "")
            yield finding

    def _judge_request(self, seen: SeenRequest) -> Finding | None:
        request, habits = _key_of(seen), self._habits_for(seen)
        client, server = map(self.judge.learned_address, (seen.client, seen.server))
        as_learned = RequestKey(client, server, *request[2:])
        is_first = request not in self.state
        ruled = ruling(as_learned, habits, self._addressee(seen.server))
        # What is only worth knowing is said once; what is worse, for as long as it goes on.
        is_settled = not ruled or (ruled.level == LOW and ruled.kind is UNAUTHORIZED_COMMAND)
        self._note(seen, request, is_settled)
        if habits and seen.why == ASKED and as_learned not in habits:
            is_master = habits.is_pair(as_learned) or habits.is_sent_elsewhere(as_learned)
            self._sweeps.add_unlearned(seen, is_master)
        is_look = request.operation.effect in LOOKS
        if (
            not ruled
            or (is_settled and not is_first)
            or (is_look and self._sweeps.is_sweeping(seen))
        ):
            return None
        is_alone = is_look or ruled.is_about_object
        objects = request.object if is_alone else self._commanded.add(request, seen.tick)
        finding = _finding(seen, request, ruled, objects)
        if is_look:
            self._reading.add(finding.lead)
        return finding

    def _habits_for(self, seen: SeenRequest) -> LearnedOperations | None:
        if self._known_protocols is None or seen.application in self._known_protocols:
            return self._usual
        if self.habits:
            self._unjudged.add(seen.vocabulary.title)
        return None

    def _addressee(self, server: str) -> Addressee:
        if is_group(server):
            return Addressee.GROUP
        return Addressee.INSIDE if self.knowledge.is_inside(server) else Addressee.OUTSIDE

    def _note(self, seen: SeenRequest, request: RequestKey, is_settled: bool) -> None:
        note = self.state.add(request, seen.tick)
        if self._sieve:
            self._sieve.mark(seen.slot, seen.key, note, is_settled)

    def _put_off(self, events: ShownEvents) -> None:
        if len(events.shown):
            self._unnoted.append(events)
            self._unnoted_count += len(events.shown)
        if self._unnoted_count > MAX_UNNOTED:
            self._notes()

    def on_joined(self, finding: Finding, case_id: str) -> None:
        if finding.kind == UNAUTHORIZED_COMMAND.name:
            has_only_read = finding.lead in self._reading and self._readers.get(case_id) != ""
            self._readers[case_id] = finding.device if has_only_read else ""

    def on_closed(self, case_id: str) -> None:
        self._readers.pop(case_id, None)

    def learn(self, period: LearningPeriod) -> Packed | None:
        """What was learned before is kept: a command may be needed once a year."""
        if self.habits is None and Sight.OPERATIONS not in self.knowledge.source.sees:
            return None
        old = self._following_moves(period)
        new = [
            request
            for note in self._notes().notes
            if not note.is_outdated
            and not period.is_barred((request := note.request).client, request.feature)
            and not period.is_barred(request.client, request.object_feature)
            and not period.was_suspect(request.client, note.first, note.last)
        ]
        return pack_state(LearnedOperations(sorted([*dict.fromkeys(new + old)][:MAX_NOTES])))

    def _following_moves(self, period: LearningPeriod) -> list[RequestKey]:
        """The old habits, at the addresses by which the new model will know their devices."""
        requests = self.habits.requests if self.habits else []
        moves = [move for move in self.judge.addresses.moves() if move.new in period.addresses]
        left = {move.old: move for move in moves if move.has_left}
        for note in self._notes().notes if left else ():
            ticks = (left[address].tick for address in note.request[:2] if address in left)
            note.is_outdated |= any(note.first <= tick for tick in ticks)
        instead = {old: move.new for old, move in left.items()}
        besides = {move.old: move.new for move in moves}
        return [each.readdressed(now) for now in (instead, besides) for each in requests]

    @classmethod
    def read_habits(cls, packed: Packed) -> LearnedOperations:
        return unpack_state(packed, LearnedOperations())

    @classmethod
    def describe(cls, habits: LearnedOperations) -> dict[str, object]:
        rows = [
            {"client": request.client, "server": request.server} | request.row()
            for request in sorted(habits.requests, key=lambda r: r.operation.effect in LOOKS)
        ]
        return {"operations": len(rows), "each operation": rows[:MAX_LISTED]} if rows else {}

    def device_facts(self, address: str) -> dict[str, Any]:
        if self._inventory is None:
            learned = self.habits.requests if self.habits else []
            self._inventory = operations_by_device(self._notes().notes, learned)
        return {"operations": self._inventory.get(address, [])[:MAX_LISTED]}

    def blind_spots(self) -> list[str]:
        notes = []
        if self.state.dropped:
            notes += [f"Only the first {MAX_NOTES:,} different operations were listed and learned."]
        if titles := ", ".join(sorted(self._unjudged)):
            notes += [f"The model is from a log that shows no {titles}; learn from a capture."]
        return notes

    def pack(self) -> Packed:
        return pack_state(self._notes())

    def _notes(self) -> OperationNotes:
        while self._unnoted:
            for seen in self._unnoted.pop(0).requests():
                self._note(seen, _key_of(seen), is_settled=True)
        self._unnoted_count = 0
        self.state.prolong(self._sieve.last_ticks() if self._sieve else ())
        return self.state


def _key_of(seen: SeenRequest) -> RequestKey:
    return RequestKey(*seen.pair, seen.code, seen.object)


def _finding(seen: SeenRequest, request: RequestKey, ruled: Ruling, objects: str) -> Finding:
    operation = request.operation
    detail = ", ".join(filter(None, (seen.vocabulary.title, objects)))
    told = f"every device at {seen.server}" if is_group(seen.server) else seen.server
    text = f"{seen.client} told {told} to {operation.phrase or operation.name} ({detail})"
    text += f"; {ruled.why}." if ruled.why else "."
    feature = request.object_feature if ruled.is_about_object else request.feature
    reason = Reason(feature, 1, 0, text, "fact", seen.client)
    finding = seen.finding(ruled.kind.name, ruled.level, reason)
    # Of equal findings a write leads before a read, and then the earliest.
    finding.strength = (operation.effect not in LOOKS) + _FAR_FUTURE / max(
        seen.time + _FAR_FUTURE, 1
    )
    return finding
