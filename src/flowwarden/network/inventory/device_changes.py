"""The detection behind the inventory. It reports a device that says that it is something else."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents.evidence_table import MEDIUM, Evidence, Join
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import observed, quoted
from flowwarden.network.finding import Finding
from flowwarden.network.habit_table import Sort
from flowwarden.network.inventory.heard_hosts import HeardHosts
from flowwarden.network.inventory.statements import MAX_SPEAKERS, NewStatement, Statements
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.protocols.vocabularies import vocabulary_of
from flowwarden.records import Batch, Effect, EventKind, Stated, address_text, is_mac
from flowwarden.text import DAY_SECONDS, SECOND, duration

DEVICE_CHANGE = Kind(
    "device-change",
    "a changed device",
    advice=(
        "Match it with a work order: was this device to be updated or replaced?",
        "Check the new version against the maker's releases, and distrust a step back.",
        "Any host can send such a statement, so confirm it on the device itself.",
    ),
    category="Misc activity",
    technique=Technique("T1693.001", "System Firmware"),
)
CHANGED = Evidence(
    "device_change",
    "A device states another firmware, model or serial number than it did before.",
    DEVICE_CHANGE,
    join=Join.DEVICE,
)
CHANGED_AFTER_COMMAND = Evidence(
    "device_change_after_command",
    "A device states another firmware, model or serial number after a program or control command. "
    "The command came in the last `within` seconds, or since the old statement.",
    DEVICE_CHANGE,
    MEDIUM,
    Join.DEVICE,
    thresholds={"within": DAY_SECONDS},
)
STATEMENT = Sort("statement", is_refreshed=False, can_fall=False)
_NOUNS = {Stated.MODEL: "model", Stated.FIRMWARE: "firmware", Stated.SERIAL: "serial number"}
_IS_CHANGE = np.isin(range(256), (Effect.CONTROL, Effect.PROGRAM))
_FIELDS = ["tick", "application", "code", "src_high", "src_low", "dst_high", "dst_low"]


class LastCommand(NamedTuple):
    tick: int
    client: str
    server: str
    phrase: str


@dataclass
class InventoryNotes:
    hosts: HeardHosts = field(default_factory=HeardHosts)
    statements: Statements = field(default_factory=Statements)
    commands: dict[str, LastCommand] = field(default_factory=dict)  # by server
    # These wait for the judge's clock.
    new_statements: deque[NewStatement] = field(default_factory=deque)
    new_commands: deque[LastCommand] = field(default_factory=deque)


class DeviceChanges(Detection):
    name = "inventory"
    evidence = CHANGED, CHANGED_AFTER_COMMAND

    def __init__(self) -> None:
        self.state: InventoryNotes = InventoryNotes()

    def on_batch(self, batch: Batch) -> tuple[()]:
        state = self.state
        state.hosts.take(batch)
        state.new_statements += state.statements.take(batch)
        state.new_commands += _commands(batch)
        return ()

    def next_tick(self) -> int | None:
        queues = self.state.new_statements, self.state.new_commands
        return min((queue[0].tick for queue in queues if queue), default=None)

    def on_tick(self, tick: int) -> Iterator[Finding]:
        state = self.state
        while state.new_commands and state.new_commands[0].tick <= tick:
            command = state.new_commands.popleft()
            put_newest(state.commands, command.server, command, MAX_SPEAKERS)
        while state.new_statements and state.new_statements[0].tick <= tick:
            new = self._against_the_model(state.new_statements.popleft())
            if new.old not in ("", new.text):
                yield self._finding(new)

    def _against_the_model(self, new: NewStatement) -> NewStatement:
        """A run's first statement is compared with the last that was learned."""
        habits = self.judge.habits
        device, topic = habits.device_of(new.speaker), " ".join(map(str, map(int, new.topic)))
        if not new.old and (learned := habits.tagged(device, STATEMENT, topic)):
            last = max(reversed(learned), key=lambda habit: habit.last)
            new = new._replace(old=last.key.partition("=")[2], since=last.last)
        habits.note(device, STATEMENT, f"{topic}={new.text}", new.tick, [topic])
        return new

    def _finding(self, new: NewStatement) -> Finding:
        # Anyone can claim an address, so it names the device only where ARP agrees.
        subject = new.address if self.judge.mac_of(new.address) == new.speaker else new.speaker
        noun, row = _NOUNS[new.topic.field], CHANGED
        protocol = next(each for each in PROTOCOLS if each.number == new.topic.application)
        text = (
            f"{subject} now gives its {noun} as {quoted(new.text)}, where it gave "
            f"{quoted(new.old)} ({protocol.title or protocol.name.upper()})."
        )
        earliest = min(new.since, new.tick - self.knowledge.rows[CHANGED_AFTER_COMMAND]["within"])
        commands = map(self.state.commands.get, (new.speaker, new.address))
        if (command := max(filter(None, commands), default=None)) and command.tick >= earliest:
            row, waited = CHANGED_AFTER_COMMAND, new.tick - command.tick
            before = duration(waited) if waited > 0 else "just"
            text += f" {command.client} told it to {command.phrase} {before} before."
        feature = f"device_change:{noun} {new.text}"
        time = new.tick * SECOND
        finding = observed(
            row, new.tick, Reason(feature, 1, 0, text, "fact", subject), (time, time)
        )
        if is_mac(new.sender):
            finding.filters = [f"eth.src=={new.sender}"]
        return finding

    def device_facts(self, address: str) -> dict[str, Any]:
        names = sorted(self.state.hosts.unread.get(address, ()))
        return {"protocols": [f"{name} (not read)" for name in names]}


def _commands(batch: Batch) -> Iterator[LastCommand]:
    """Those that change a controller, each once in a tick."""
    indexes = batch.indexes_of(EventKind.OPERATION)
    requests = batch.events.take(indexes[_IS_CHANGE.take(batch.events["effect"][indexes])])
    for tick, application, code, *ends in dict.fromkeys(requests[_FIELDS].tolist()):
        if not (operation := vocabulary_of(application).operation(code)).is_upkeep:
            client, server = address_text(*ends[:2]), address_text(*ends[2:])
            yield LastCommand(tick, client, server, operation.phrase or operation.name)
