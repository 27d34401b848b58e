"""One site as a picture: its devices, who talks to whom, and where the trouble is."""

import json
from dataclasses import dataclass, field, replace
from itertools import islice, product

from flowwarden.incidents.incident import SEVERITIES
from flowwarden.store.connection import Store
from flowwarden.store.inventory import in_address_order
from flowwarden.store.scope import Scope
from flowwarden.store.search import most_urgent
from flowwarden.store.sites import site_names
from flowwarden.store.trouble import (
    LEADING,
    Party,
    Sides,
    Stranger,
    Trouble,
    leading_parties,
    troubles_of,
    waiting_sides,
)

_SAMPLED = 200  # devices whose conversations say which server is the site's hub
_GROUPS_DRAWN = 6
_HOUSEKEEPING = (0, 53, 67, 68, 123)  # ping, DNS, DHCP and NTP: everyone's, so they say nothing
_SERVERS = f"""
SELECT DISTINCT c.device, number FROM conversations c
CROSS JOIN device_addresses a ON a.address = peer CROSS JOIN devices ON number = a.device
WHERE c.device IN (SELECT value FROM json_each(?)) AND direction = 'out' AND site = ?
AND port NOT IN {_HOUSEKEEPING}
"""


@dataclass
class Node:
    address: str
    name: str = ""
    id: str | None = None  # None for what is no device of the site
    severity: str | None = None
    role: str | None = None
    group: str | None = None  # for several quiet devices: what their addresses begin with


@dataclass(frozen=True)
class Edge:
    source: int  # indexes among the nodes
    target: int
    severity: str | None = None  # None for ordinary traffic


@dataclass
class SiteMap:
    site: str = ""
    nodes: list[Node] = field(default_factory=list)  # the first is the hub
    edges: list[Edge] = field(default_factory=list)


def site_map(store: Store, scope: Scope, most: int) -> SiteMap:
    """At most `most` nodes: the hub, the worst trouble, then quiet devices or their subnets.

    Of several sites, it shows the one with the most urgent incident.
    """
    site = scope.site or _most_urgent_site(store, scope)
    scope = replace(scope, site=site)
    incidents = waiting_sides(store, scope)
    troubles, arrows = troubles_of(incidents), _arrows(incidents)
    known = _nodes(store, scope, troubles)
    if not known:
        return SiteMap()
    devices = [party for party in known if isinstance(party, int)]
    servers = [server for _, server in _servers(store, site, devices[:_SAMPLED]) if server in known]
    hub = max(servers or [b for _, b in arrows][:1] or list(known)[:1], key=servers.count)
    worst = leading_parties(incidents)
    everyone = list(dict.fromkeys([hub, *worst, *devices]))
    if len(everyone) > most:
        everyone = list(islice(dict.fromkeys([hub, *worst]), most - _GROUPS_DRAWN))
    shown = [hub, *sorted(everyone[1:], key=lambda party: in_address_order(known[party].address))]
    indexes = {party: index for index, party in enumerate(shown)}
    groups = _groups([known[each] for each in devices if each not in indexes], most - len(shown))
    quiet = dict.fromkeys(_servers(store, site, [p for p in shown if isinstance(p, int)]))
    edges = [
        Edge(indexes[a], indexes[b], severity)
        for (a, b), severity in (*quiet.items(), *arrows.items())
        if a != b and a in indexes and b in indexes
    ]
    return SiteMap(site_names(store)[site], [known[party] for party in shown] + groups, edges)


def _most_urgent_site(store: Store, scope: Scope) -> int:
    for number in most_urgent(store, scope, 1):
        return store.value("SELECT site FROM incidents WHERE rowid = ?", number)
    return store.value(f"SELECT site FROM devices WHERE {scope.devices}") or store.site


def _nodes(store: Store, scope: Scope, troubles: dict[Party, Trouble]) -> dict[Party, Node]:
    rows = store.execute(
        f"SELECT number, address, name, id, {scope.devices} FROM devices WHERE {scope.at_site()}"
    )
    nodes: dict[Party, Node] = {
        number: Node(address, name, id)
        for number, address, name, id, was_seen in rows
        if was_seen or number in troubles
    }
    for party, trouble in troubles.items():
        node = nodes.setdefault(party, Node(party.address if isinstance(party, Stranger) else ""))
        node.severity, node.role = trouble.severity, trouble.role
    return nodes


def _arrows(incidents: list[Sides]) -> dict[tuple[Party, Party], str]:
    worst: dict[tuple[Party, Party], str] = {}
    for each in incidents:
        if each.source != each.target:  # which sensors in a table are
            for pair in product(each.source[:LEADING], each.target[:LEADING]):
                worst.setdefault(pair, each.severity)
    return worst


def _servers(store: Store, site: int, clients: list[int]) -> list[tuple[Party, Party]]:
    return [(a, b) for a, b in store.execute(_SERVERS, (json.dumps(clients), site))]


def _groups(devices: list[Node], most: int) -> list[Node]:
    """The devices that found no room, by subnet. Each group shows its worst trouble."""
    subnets: dict[str, list[Node]] = {}
    for device in devices:
        subnets.setdefault(_prefix(device.address), []).append(device)
    ranked = sorted(subnets.items(), key=lambda item: -len(item[1]))
    if len(ranked) > most:
        ranked[most - 1 :] = [("", [a for _, members in ranked[most - 1 :] for a in members])]
    nodes = []
    for prefix, members in ranked:
        severities = (member.severity for member in members if member.severity)
        name = f"{len(members):,} in {prefix}x" if prefix else f"{len(members):,} elsewhere"
        worst = max(severities, key=SEVERITIES.index, default=None)
        nodes.append(Node(f"{prefix}x", name, severity=worst, group=prefix))
    return nodes


def _prefix(address: str) -> str:
    separator = ":" if ":" in address else "."
    return separator.join([*address.split(separator)[:3], ""])
