"""The devices, and the other addresses, that waiting incidents name."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from flowwarden.store.connection import Store
from flowwarden.store.scope import Scope
from flowwarden.store.search import most_urgent
from flowwarden.store.stored_devices import holder_at, leases

MAX_MARKED = 2_000  # waiting incidents that mark devices: the most urgent
LEADING = 3  # parties of each side of an incident


class Stranger(NamedTuple):
    """An address that is no device of the site, or a sensor."""

    site: int
    address: str


Party = int | Stranger  # a device goes by its number


@dataclass
class Trouble:
    severity: str  # the worst
    role: str  # "source" if it is one in any incident, else "target"
    by_severity: dict[str, int] = field(default_factory=dict)  # waiting incidents, the worst first

    @property
    def waiting(self) -> int:
        return sum(self.by_severity.values())


@dataclass
class Sides:
    severity: str
    source: list[Party] = field(default_factory=list)
    target: list[Party] = field(default_factory=list)


def waiting_sides(store: Store, scope: Scope) -> list[Sides]:
    """Of each waiting incident, the most urgent first."""
    rows = store.execute(
        "SELECT urgent.key, site, start, severity, address, role FROM json_each(?) urgent "
        "CROSS JOIN incidents ON incidents.rowid = urgent.value "
        "CROSS JOIN incident_addresses a ON a.id = incidents.id",
        (json.dumps(most_urgent(store, scope, MAX_MARKED)),),
    ).fetchall()
    named: dict[int, set[str]] = {}
    for row in rows:
        named.setdefault(row["site"], set()).add(row["address"])
    held = {site: leases(store, site, addresses) for site, addresses in named.items()}
    found: dict[int, Sides] = {}
    for index, site, start, severity, address, role in rows:
        if index not in found:
            found[index] = Sides(severity)
        holders = held[site].get(address)
        party = holder_at(holders, start) if holders else Stranger(site, address)
        getattr(found[index], role).append(party)
    return list(found.values())


def leading_parties(incidents: list[Sides]) -> list[Party]:
    """Those that a map draws, the worst first."""
    return [p for each in incidents for side in (each.source, each.target) for p in side[:LEADING]]


def troubles_of(incidents: list[Sides]) -> dict[Party, Trouble]:
    """The worst first."""
    troubles: dict[Party, Trouble] = {}
    for sides in incidents:
        for party in dict.fromkeys(sides.source + sides.target):
            counts = troubles.setdefault(party, Trouble(sides.severity, "target")).by_severity
            counts[sides.severity] = counts.get(sides.severity, 0) + 1
        for party in sides.source:
            troubles[party].role = "source"
    return troubles
