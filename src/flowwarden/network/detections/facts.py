"""Making a finding from one thing that was seen."""

import numpy as np

from flowwarden.incidents.evidence_table import HOLD, LOW, Evidence, Maturity
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.sample_flows import sample_flow
from flowwarden.network.finding import Finding, Parties
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.network.windows.windows import Sighting
from flowwarden.records import TCP
from flowwarden.text import SECOND

MAX_QUOTED = 80


def quoted(name: str) -> str:
    return f'"{name[:MAX_QUOTED]}..."' if len(name) > MAX_QUOTED else f'"{name}"'


def parties(address: str) -> Parties:
    return Parties.of(key_of_address(address), address)


def fact(tick: int, kind: str, level: int, reason: Reason, span: tuple[int, int]) -> Finding:
    """A finding about the reason's subject, with no row in the evidence table."""
    address = reason.subject
    finding = Finding(
        tick, kind, level, reason.feature, address, parties(address), Parties(), *span
    )
    finding.reasons, finding.hold = [reason], HOLD
    return finding


def observed(
    row: Evidence,
    tick: int,
    reason: Reason,
    span: tuple[int, int],
    maturity: int = Maturity.ESTABLISHED,
) -> Finding:
    """A finding about the reason's subject. Its row decides whether, and how, it is reported."""
    finding = fact(tick, row.kind.name, LOW, reason, span)
    finding.evidence, finding.maturity, finding.hold = row.name, maturity, 0
    return finding


def towards(
    finding: Finding, server: str, protocol: int, ports: tuple[int, int], time: int
) -> Finding:
    """Give the finding its target, and the flow that shows it. `ports` has the client's first."""
    finding.targets, finding.services = parties(server), {(protocol, ports[1])}
    finding.flows = [sample_flow(time, (finding.device, server), ports, protocol)]
    return finding


def sighted(row: Evidence, tick: int, seen: Sighting, feature: str, deed: str) -> Finding:
    """A finding about a name on the wire. `deed` follows the address, as a sentence."""
    reason = Reason(feature, 1, 0, f"{seen.address} {deed}.", "fact", seen.address)
    finding = observed(row, tick, reason, (seen.time, seen.time))
    ports = seen.src_port, seen.dst_port
    return towards(finding, seen.server, TCP, ports, seen.time) if seen.dst_port else finding


def of_minute(row: Evidence, minute: np.void, reason: Reason) -> Finding:
    start = int(minute["start"])
    return observed(row, start + 59, reason, (start * SECOND, (start + 60) * SECOND))
