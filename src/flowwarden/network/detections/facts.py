"""A fact as a finding."""

from functools import lru_cache

import numpy as np

from flowwarden.incidents.incident import Reason
from flowwarden.incidents.sample_flows import sample_flow
from flowwarden.network.finding import LOW, Finding, Parties
from flowwarden.network.windows.lookup import address_keys
from flowwarden.network.windows.windows import Sighting
from flowwarden.records import TCP
from flowwarden.text import SECOND

MAX_QUOTED = 80


def quoted(name: str) -> str:
    return f'"{name[:MAX_QUOTED]}..."' if len(name) > MAX_QUOTED else f'"{name}"'


@lru_cache(maxsize=1 << 14)
def key_of_address(address: str) -> int:
    return int(address_keys([address])[0])


def parties(address: str) -> Parties:
    return Parties.of(key_of_address(address), address)


def fact(tick: int, kind: str, level: int, reason: Reason, span: tuple[int, int]) -> Finding:
    """A finding about the reason's subject alone."""
    address = reason.subject
    finding = Finding(
        tick, kind, level, reason.feature, address, parties(address), Parties(), *span
    )
    finding.reasons.append(reason)
    return finding


def sighted(tick: int, kind: str, level: int, seen: Sighting, feature: str, deed: str) -> Finding:
    """A finding about a name on the wire. `deed` follows the address, as a sentence."""
    reason = Reason(feature, 1, 0, f"{seen.address} {deed}.", "fact", seen.address)
    finding = fact(tick, kind, level, reason, (seen.time, seen.time))
    if seen.dst_port:
        ports = seen.src_port, seen.dst_port
        finding.targets = parties(seen.server)
        finding.services = {(TCP, seen.dst_port)}
        finding.flows = [sample_flow(seen.time, (seen.address, seen.server), ports, TCP)]
    return finding


def of_minute(row: np.void, kind: str, reason: Reason) -> Finding:
    start = int(row["start"])
    return fact(start + 59, kind, LOW, reason, (start * SECOND, (start + 60) * SECOND))
