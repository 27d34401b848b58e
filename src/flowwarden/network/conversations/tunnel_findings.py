"""Tunnels through DNS or ICMP, and searches for a controller among random names."""

from dataclasses import dataclass, field

import numpy as np

from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.incidents.sample_flows import sample_flow
from flowwarden.network.conversations.control_channels import COMMAND_AND_CONTROL
from flowwarden.network.conversations.recent_keys import pack_keys, restore_keys
from flowwarden.network.conversations.registered_domains import domain_text
from flowwarden.network.conversations.tunnel_tallies import (
    DNS_DATA,
    PING_DATA,
    TALLY,
    new_tunnel_state,
    tally_events,
)
from flowwarden.network.detection import LearningPeriod
from flowwarden.network.detections.facts import fact, parties, quoted
from flowwarden.network.finding import MEDIUM, Finding
from flowwarden.packing import Packed
from flowwarden.records import Batch, EventKind, address_text
from flowwarden.text import SECOND, duration

TUNNEL = Kind(
    "tunnel",
    "a tunnel",
    advice=(
        "Find out who owns the domain or host. Some virus scanners also report through DNS.",
        "If it is not yours, block it at the resolver or firewall, and treat the device as taken "
        "over: data has left through it.",
    ),
    category="A Network Trojan was detected",
    technique=Technique("T1572", "Protocol Tunneling"),
)
HOLD, MISSED = 1800, 8  # seconds; and messages, of a slow one
MAX_NOTED = 10_000
RECURRING_SHARE = 0.5  # of the time learned, from its first sign to its last
_KINDS = (EventKind.DNS_QUESTION, EventKind.DNS_ANSWER, EventKind.ECHO)


@dataclass
class TunnelNotes:
    # The first and last tick, by device and feature.
    spans: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)

    def add(self, finding: Finding) -> None:
        key = finding.device, finding.lead
        if key in self.spans or len(self.spans) < MAX_NOTED:
            self.spans[key] = self.spans.get(key, (finding.start // SECOND,))[0], finding.tick

    def exceptions(self, period: LearningPeriod) -> set[tuple[str, str]]:
        """What went on all through traffic that the user called normal."""
        shortest = RECURRING_SHARE * (period.end - period.start)
        lasting = (key for key, (first, last) in self.spans.items() if last - first >= shortest)
        return {key for key in lasting if period.is_told_normal and not period.is_barred(*key)}


class TunnelCounter:
    def __init__(self) -> None:
        self._state = new_tunnel_state()

    def findings(self, batch: Batch, domains: np.ndarray) -> list[Finding]:
        if not np.isin(batch.events["kind"], _KINDS, kind="table").any():
            return []
        reports = np.empty(len(batch.events), TALLY)
        count = tally_events(self._state, batch.events, batch.text, domains, reports)
        return [_finding(tally) for tally in reports[:count]]

    def forget_tallies(self) -> None:
        self._state.tally_keys[:] = self._state.remembered[:] = 0

    def pack(self) -> Packed:
        packed = Packed()
        packed.put("tallies", pack_keys(self._state.tally_keys, self._state.tallies))
        packed.put("remembered", pack_keys(self._state.remembered))
        return packed

    def restore(self, packed: Packed) -> None:
        state = self._state = new_tunnel_state()
        restore_keys(packed.part("tallies"), state.tally_keys, state.tallies)
        restore_keys(packed.part("remembered"), state.remembered)


def _finding(tally: np.void) -> Finding:
    client = address_text(tally["src_high"], tally["src_low"])
    server = address_text(tally["dst_high"], tally["dst_low"])
    first, tick, time = int(tally["first"]), int(tally["tick"]), int(tally["time"])
    messages, data, domain = int(tally["messages"]), int(tally["data"]), domain_text(tally)
    lasted = duration(tick - first + 1)
    if tally["sort"] == DNS_DATA:
        kind, feature = TUNNEL, f"dns_tunnel:{domain}"
        deed = (
            f"passed {data:,} bytes of new data through {messages:,} DNS messages for "
            f"{quoted(domain)} in {lasted}"
        )
    elif tally["sort"] == PING_DATA:
        kind, feature = TUNNEL, f"ping_tunnel:{server}"
        deed = (
            f"passed {data:,} bytes of new data through {messages:,} pings with {server} in "
            f"{lasted}; real pings repeat themselves"
        )
    else:
        kind, feature = COMMAND_AND_CONTROL, "random_names:"
        deed = (
            f"looked up {data:,} random domains that do not exist in {lasted}, such as "
            f"{quoted(domain)}; malware searches for its controller that way"
        )
    reason = Reason(feature, 1, 0, f"{client} {deed}.", "fact", client)
    finding = fact(tick, kind.name, MEDIUM, reason, (first * SECOND, time))
    ports, protocol = (int(tally["src_port"]), int(tally["dst_port"])), int(tally["protocol"])
    finding.targets, finding.hold = parties(server), max(HOLD, MISSED * (tick - first) // messages)
    finding.looked_up = domain if tally["sort"] == DNS_DATA else ""
    finding.services = {(protocol, ports[1])}
    finding.flows = [sample_flow(time, (client, server), ports, protocol)]
    return finding
