"""A signature engine's alerts as evidence. The rule's priority sets the severity."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents.attack_kinds import SIGNATURE
from flowwarden.incidents.evidence_table import HIGH, LOW, MEDIUM, Evidence, Join
from flowwarden.incidents.incident import Reason
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import observed, towards
from flowwarden.network.finding import Finding
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.records import Batch, EventKind, address_text
from flowwarden.text import counted

HOUR, DAY = 3600, 86400
URGENT = Evidence(
    "urgent_signature", "A Suricata alert of priority 1.", SIGNATURE, HIGH, Join.PARTIES, hold=HOUR
)
USUAL = Evidence(
    "signature", "A Suricata alert of priority 2.", SIGNATURE, MEDIUM, Join.PARTIES, hold=HOUR
)
MINOR = Evidence(
    "minor_signature",
    "A Suricata alert of priority 3 or lower.",
    SIGNATURE,
    LOW,
    Join.PARTIES,
    hold=HOUR,
)
INFORMATIONAL = Evidence(
    "informational_signature",
    "An alert of a decoder, informational or policy rule, whatever its priority.",
    SIGNATURE,
    LOW,
    Join.SITE,
    hold=DAY,
)
CONFIRMED = Evidence(
    "confirmed_signature",
    "An alert of priority 2, and within `seconds` other evidence against its client, or evidence "
    "above `low` against its server.",
    SIGNATURE,
    HIGH,
    Join.PARTIES,
    hold=HOUR,
    thresholds={"seconds": 600},
)
CONFIRMED_MINOR = Evidence(
    "confirmed_minor_signature",
    "A minor alert, and within `seconds` other evidence above `low` against its client or server.",
    SIGNATURE,
    MEDIUM,
    Join.PARTIES,
    hold=HOUR,
    thresholds={"seconds": 600},
)
_WHEN_CONFIRMED = {USUAL.name: CONFIRMED, MINOR.name: CONFIRMED_MINOR}
# Suricata's own rules and those of Emerging Threats say it in their names; others in their class.
_INFORMATIONAL_NAME = re.compile(r"(?:SURICATA|ET(?:PRO)? (?:INFO|POLICY)) ")
_INFORMATIONAL_CLASSES = {
    "Generic Protocol Command Decode",
    "Not Suspicious Traffic",
    "Unknown Traffic",
    "Misc activity",
    "Generic ICMP event",
    "A TCP connection was detected",
}
CHECKED_EVERY = 10  # seconds
MAX_IN_A_TICK, MAX_TALLIES, MAX_WATCHED = 200, 20_000, 200
LONGEST_MESSAGE = 200
_SAME = ["tick", "code", "src_high", "src_low", "dst_high", "dst_low"]


@dataclass
class Alert:
    """Those of one rule, between two addresses, in one tick."""

    tick: int
    time: int
    rule: int
    priority: int
    message: str
    category: str
    client: str
    server: str
    protocol: int
    ports: list[int]
    count: int

    @property
    def row(self) -> Evidence:
        is_of_such_a_class = self.category in _INFORMATIONAL_CLASSES and self.priority > 2
        if is_of_such_a_class or _INFORMATIONAL_NAME.match(self.message):
            return INFORMATIONAL
        return URGENT if self.priority <= 1 else USUAL if self.priority == 2 else MINOR


@dataclass
class Alerts:
    ahead: list[Alert] = field(default_factory=list)  # of the judge's clock
    tallies: dict[str, list[int]] = field(default_factory=dict)  # a count, and its latest tick
    watched: dict[str, Alert] = field(default_factory=dict)  # for evidence of our own
    checked: int = 0
    unjudged: int = 0


class SignatureAlerts(Detection):
    name = "signature alerts"
    evidence = (URGENT, USUAL, MINOR, INFORMATIONAL, CONFIRMED, CONFIRMED_MINOR)

    def __init__(self) -> None:
        self.state: Alerts = Alerts()

    def on_batch(self, batch: Batch) -> tuple[()]:
        if not len(events := batch.events_of(EventKind.SIGNATURE)):
            return ()
        _, firsts, counts = np.unique(events[_SAME], return_index=True, return_counts=True)
        # In a tick with too many, the most urgent are kept.
        order = np.lexsort((firsts, events["value"][firsts], events["tick"][firsts]))
        events, counts = events[firsts[order]], counts[order]
        is_kept = (
            np.arange(len(events)) - events["tick"].searchsorted(events["tick"]) < MAX_IN_A_TICK
        )
        self.state.unjudged += int(counts[~is_kept].sum())
        for event, count in zip(events[is_kept], counts[is_kept].tolist(), strict=True):
            self.state.ahead.append(_alert(event, batch.text, count))
        return ()

    def next_tick(self) -> int | None:
        state = self.state
        ticks = [alert.tick for alert in state.ahead[:1]]
        return min(ticks + [state.checked + CHECKED_EVERY] * bool(state.watched), default=None)

    def on_tick(self, tick: int) -> Iterator[Finding]:
        state = self.state
        if state.watched and tick >= state.checked + CHECKED_EVERY:
            state.checked = tick
            yield from self._confirmed(tick)
        due = bisect_right(state.ahead, tick, key=lambda alert: alert.tick)
        alerts, state.ahead[:due] = state.ahead[:due], []
        for alert in alerts:
            key, row = f"{alert.rule} {alert.client} {alert.server}", alert.row
            count, latest = state.tallies.get(key, (0, tick))
            alert.count += count * (tick - latest <= self.knowledge.rows[row].hold)
            put_newest(state.tallies, key, [alert.count, tick], MAX_TALLIES)
            if row.name in _WHEN_CONFIRMED:
                state.checked = state.checked if state.watched else tick
                put_newest(state.watched, key, alert, MAX_WATCHED)
            yield self._finding(tick, alert, row)

    def rewind(self) -> None:
        self.state.tallies, self.state.watched = {}, {}

    def blind_spots(self) -> list[str]:
        if not self.state.unjudged:
            return []
        alerts = counted(self.state.unjudged, "alert")
        return [f"{alerts} of the lowest priorities came too fast, and were not judged."]

    def _confirmed(self, tick: int) -> Iterator[Finding]:
        own_level = self.judge.own_level
        for key, alert in list(self.state.watched.items()):
            row = self.knowledge.rows[_WHEN_CONFIRMED[alert.row.name]]
            client, server = (own_level(key_of_address(a)) for a in (alert.client, alert.server))
            is_confirmed = max(client, server) > LOW or (client == LOW and alert.row is USUAL)
            if is_confirmed or tick > alert.tick + row["seconds"]:
                del self.state.watched[key]
            if is_confirmed and self.knowledge.rows[alert.row].level() is not None:
                finding = self._finding(tick, alert, row)
                suspect = alert.client if client >= server else alert.server
                finding.reasons[0].text += f" There is other evidence against {suspect} too."
                finding.cause = ""
                yield finding

    def _finding(self, tick: int, alert: Alert, row: Evidence) -> Finding:
        times = f" {alert.count:,} times" if alert.count > 1 else ""
        deed = f'set off rule {alert.rule}, "{alert.message}",{times} with {alert.server}'
        text = f"{alert.client} {deed}."
        reason = Reason(f"signature:{alert.rule}", alert.count, 0, text, "signature", alert.client)
        finding = observed(row, tick, reason, (alert.time, alert.time))
        finding.cause = f"{row.name} {alert.rule} {alert.server}"
        if not self.knowledge.is_inside(alert.client):
            # The internet's scanners set off many rules of a few classes, all day long.
            finding.cause = f"{row.name} {alert.category} {alert.server}"
            finding.hold = DAY if row in (USUAL, MINOR) else 0
        finding.is_background = row is INFORMATIONAL
        return towards(
            finding, alert.server, alert.protocol, (alert.ports[0], alert.ports[1]), alert.time
        )


def _alert(event: np.void, text: np.ndarray, count: int) -> Alert:
    message, category = (
        text[event[f"{part}_start"] :][: event[f"{part}_size"]].tobytes().decode(errors="replace")
        for part in ("text", "detail")
    )
    return Alert(
        int(event["tick"]),
        int(event["time"]),
        int(event["code"]),
        int(event["value"]),
        message[:LONGEST_MESSAGE],
        category[:LONGEST_MESSAGE],
        address_text(event["src_high"], event["src_low"]),
        address_text(event["dst_high"], event["dst_low"]),
        int(event["protocol"]),
        [int(event["src_port"]), int(event["dst_port"])],
        count,
    )
