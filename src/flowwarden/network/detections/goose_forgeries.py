"""Forged GOOSE messages, by the rules of `goose_streams`."""

from collections.abc import Iterator

from flowwarden.incidents.evidence_table import MEDIUM, Evidence
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import observed, quoted, towards
from flowwarden.network.detections.goose_streams import BrokenRule, GooseFault, GooseStreams
from flowwarden.network.finding import Finding
from flowwarden.protocols.goose.goose_parser import ETHERTYPE
from flowwarden.records import ETHER, Batch
from flowwarden.text import printable

FORGED_MESSAGE = Kind(
    "forged-message",
    "forged protection messages",
    advice=(
        "Ask whether a test set was connected, or a second relay given the same configuration.",
        "Compare the relay's own event log with what its subscribers did at this time.",
        "A forger can copy the relay's MAC address: find the switch ports that it came from.",
    ),
    technique=Technique("T1692.002", "Reporting Message"),
)
ODD_NUMBERS = Evidence(
    "goose_numbers",
    "A GOOSE stream's numbers go back once, leap further than loss explains, or repeat. A replay "
    "does that, but so may a faulty relay or switch.",
    FORGED_MESSAGE,
)
CONFLICT = Evidence(
    "goose_conflict",
    "A GOOSE stream has two senders, or two series of state and sequence numbers side by side.",
    FORGED_MESSAGE,
    MEDIUM,
    explains=(ODD_NUMBERS.name,),
)
CHANGED_VALUES = Evidence(
    "goose_values",
    "A GOOSE message has other values than the one before, but no new state number.",
    FORGED_MESSAGE,
    MEDIUM,
    explains=(ODD_NUMBERS.name,),
)
_VERDICTS = {
    BrokenRule.TWO_RUNS: (CONFLICT, "two senders are using it, each with its own numbers"),
    BrokenRule.TWO_SENDERS: (CONFLICT, "{other} publishes it too"),
    BrokenRule.CHANGED_VALUES: (CHANGED_VALUES, "its values changed with no new state"),
    BrokenRule.WENT_BACK: (ODD_NUMBERS, "its numbers went back with no restart"),
    BrokenRule.LEAPT: (ODD_NUMBERS, "its state leapt further than lost frames explain"),
    BrokenRule.REPEATED: (ODD_NUMBERS, "the same message came again"),
}
MAX_IN_A_TICK = 64  # findings


class GooseForgeries(Detection):
    name = "GOOSE"
    evidence = CONFLICT, CHANGED_VALUES, ODD_NUMBERS

    def __init__(self) -> None:
        self.state: GooseStreams = GooseStreams()
        self._tick, self._reported = 0, set[tuple[str, str, BrokenRule]]()

    def on_batch(self, batch: Batch) -> Iterator[Finding]:
        for found in self.state.faults(batch):
            if found.tick != self._tick:
                self._tick, self._reported = found.tick, set()
            key = found.control_block, found.suspect, found.rule
            # The mild ones must not use up the room of the others.
            room = MAX_IN_A_TICK // (2 if _VERDICTS[found.rule][0] is ODD_NUMBERS else 1)
            if key not in self._reported and len(self._reported) < room:
                self._reported.add(key)
                yield _finding(found)

    def rewind(self) -> None:
        self.state = GooseStreams()


def _finding(found: GooseFault) -> Finding:
    (row, words), before, message = _VERDICTS[found.rule], found.before, found.message
    other = message.sender if before.sender == found.suspect else before.sender
    name = printable(found.control_block)
    text = (
        f"{found.suspect} published GOOSE {quoted(name)}, and {words.format(other=other)}: "
        f"state {message.state}, sequence {message.sequence} came after "
        f"state {before.state}, sequence {before.sequence}."
    )
    reason = Reason(f"{row.name}:{name}", 1, 0, text, "fact", found.suspect)
    finding = observed(row, found.tick, reason, (message.time, message.time))
    return towards(finding, found.group, ETHER, (ETHERTYPE, ETHERTYPE), message.time)
