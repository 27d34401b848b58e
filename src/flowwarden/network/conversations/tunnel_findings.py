"""Tunnels through DNS or ICMP, and searches for a controller among random names."""

import numpy as np

from flowwarden.incidents.evidence_table import Evidence, EvidenceRows
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import Kind, Technique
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
from flowwarden.network.detections.facts import observed, quoted, towards
from flowwarden.network.finding import MEDIUM, Finding
from flowwarden.packing import Packed
from flowwarden.records import Batch, address_text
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
DNS_TUNNEL = Evidence(
    "dns_tunnel",
    "A client passes `bytes` bytes of new data in at least `messages` DNS messages, for one "
    "domain or for names with none. The count halves every 30 minutes, or every 6 hours where "
    "names are long.",
    TUNNEL,
    MEDIUM,
    hold=HOLD,
    thresholds={"messages": 16, "bytes": 800},
)
PING_TUNNEL = Evidence(
    "ping_tunnel",
    "A client passes `bytes` bytes of new data in at least `messages` pings with one host. The "
    "count halves every 10 minutes.",
    TUNNEL,
    MEDIUM,
    hold=HOLD,
    thresholds={"messages": 16, "bytes": 1600},
)
RANDOM_LOOKUPS = Evidence(
    "random_names",
    "Within minutes, a client looks up `messages` domains that do not exist, and `names` of them "
    "are unpronounceable. Each pronounceable one takes a half off that count.",
    COMMAND_AND_CONTROL,
    MEDIUM,
    hold=HOLD,
    thresholds={"messages": 16, "names": 8},
)
ROWS = DNS_TUNNEL, PING_TUNNEL, RANDOM_LOOKUPS  # in the order of the tallies' sorts


class TunnelCounter:
    def __init__(self) -> None:
        self._state = new_tunnel_state()

    def use(self, rows: EvidenceRows) -> None:
        self._state.least[:] = [list(rows[row].thresholds.values()) for row in ROWS]

    def findings(self, batch: Batch, domains: np.ndarray) -> list[Finding]:
        if not len(batch.events):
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
        feature = f"dns_tunnel:{domain}"
        deed = (
            f"passed {data:,} bytes of new data through {messages:,} DNS messages for "
            f"{quoted(domain) if domain else 'names with no domain'} in {lasted}"
        )
    elif tally["sort"] == PING_DATA:
        feature = f"ping_tunnel:{server}"
        deed = (
            f"passed {data:,} bytes of new data through {messages:,} pings with {server} in "
            f"{lasted}; real pings repeat themselves"
        )
    else:
        feature = "random_names:"
        deed = (
            f"looked up {data:,} random domains that do not exist in {lasted}, such as "
            f"{quoted(domain)}; malware searches for its controller that way"
        )
    reason = Reason(feature, 1, 0, f"{client} {deed}.", "fact", client)
    finding = observed(ROWS[tally["sort"]], tick, reason, (first * SECOND, time))
    finding.hold = MISSED * (tick - first) // messages
    finding.looked_up = domain if tally["sort"] == DNS_DATA else ""
    ports = int(tally["src_port"]), int(tally["dst_port"])
    return towards(finding, server, int(tally["protocol"]), ports, time)
