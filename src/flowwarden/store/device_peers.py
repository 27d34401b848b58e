"""A device's peers and topics as its page lists them: each habit, with what it stands for."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from glob import escape
from ipaddress import ip_address, ip_network
from typing import Any

from flowwarden.incidents.sample_flows import PROTOCOL_NAMES
from flowwarden.store.connection import Store
from flowwarden.store.device_roles import service_name
from flowwarden.store.inventory import MAX_UNANSWERED, device_entries, peer_name, seen_times
from flowwarden.store.scope import Scope
from flowwarden.store.total_tables import HOUR
from flowwarden.text import counted, is_address, moment

MAX_MEMBERS = 20  # that are listed under one group: the largest
Key = tuple[str, str, str, int]  # direction, peer, protocol and port


@dataclass
class GroupMember:
    """One address, port or topic."""

    text: str
    name: str
    count: int  # packets, or messages
    bytes: int


@dataclass
class GroupTotals:
    first_seen: datetime | None  # None if it was learned, and has not been seen here
    last_seen: datetime | None
    learned: bool | None  # None for what the judge keeps no habit of
    count: int | None  # packets, or messages; None if they were not counted
    bytes: int | None
    members: list[GroupMember]
    member_count: int


@dataclass
class PeerGroup(GroupTotals):
    direction: str  # "out" where the device is the client
    peer: str  # an address, or what several have in common
    peer_name: str
    is_device: bool
    service: str
    protocol: str
    port: int
    answered: bool


@dataclass
class NameGroup(GroupTotals):
    sort: str
    name: str  # with * for what varies


@dataclass
class _Group:
    habit: sqlite3.Row | None = None
    rows: list[sqlite3.Row] = field(default_factory=list)  # of `links` or `topics`

    @property
    def seen(self) -> list[sqlite3.Row]:
        return self.rows or ([self.habit] if self.habit else [])

    @property
    def is_answered(self) -> bool:
        return any(row["answered"] for row in self.seen)

    @property
    def first(self) -> int:
        return min((row["first_seen"] or 0 for row in self.seen), default=0)


def peer_groups(store: Store, device: int, scope: Scope, most: int) -> tuple[list[PeerGroup], int]:
    """Those that were answered first, then the newest; and how many there are in all."""
    groups = {
        (row["direction"], row["peer"], row["protocol"], row["port"]): _Group(row)
        for row in device_entries(store, "conversations", device, scope)
    }
    wide = defaultdict(list)
    for direction, peer, protocol, port in groups:
        if "/" in peer or " " in peer:
            wide[direction, protocol, port].append(peer)
    links = _rows(store, "links", device, scope)
    probes = _probes(links)
    for link in links:
        own = _key(link)
        key = probes.get(own) or next((k for k in _habit_keys(link, wide) if k in groups), own)
        groups.setdefault(key, _Group()).rows.append(link)
    crowds = set(probes.values())
    for key, group in list(groups.items()):
        way, peer, protocol, port = key
        # Where a list is full, a probe may have lost its link and kept its habit.
        is_among = not crowds.isdisjoint([(way, peer, protocol, -1), (way, "", protocol, port)])
        if not group.rows and (key in probes or (is_among and not group.is_answered)):
            del groups[key]
    ranked = sorted(
        groups, key=lambda k: (not groups[k].is_answered, k not in crowds, -groups[k].first)
    )
    return [_peer_group(store, device, key, groups[key]) for key in ranked[:most]], len(groups)


def name_groups(store: Store, device: int, scope: Scope, most: int) -> tuple[list[NameGroup], int]:
    """Its topics, client ids and subscriptions, the newest first; and how many there are."""
    groups = {
        (row["sort"], row["name"]): _Group(row)
        for row in device_entries(store, "habits", device, scope)
    }
    globs = {key: topic_glob(key[1]) for key in groups if key[0] == "topic" and "*" in key[1]}
    for row in _rows(store, "topics", device, scope):
        patterns = (key for key, glob in globs.items() if fnmatchcase(row["topic"], glob))
        own = "topic", row["topic"]
        groups.setdefault(own if own in groups else next(patterns, own), _Group()).rows.append(row)
    ranked = sorted(groups.items(), key=lambda item: -item[1].first)[:most]
    return [
        NameGroup(**_totals(group, "messages"), sort=sort, name=name)
        for (sort, name), group in ranked
    ], len(groups)


def topic_glob(pattern: str) -> str:
    """For fnmatch. In a habit's name, only * is special."""
    return "*".join(map(escape, pattern.split("*")))


def unlisted_packets(store: Store, device: int) -> int:
    """Of all that the device sent and received, those that no link holds, such as ARP."""
    whole = store.value(
        "SELECT total(packets) FROM traffic WHERE site = (SELECT site FROM devices "
        "WHERE number = ?1) AND span = ?2 AND device = ?1",
        *(device, HOUR),
    )
    listed = store.value("SELECT total(packets) FROM links WHERE device = ?", device)
    return max(round(whole - listed), 0)


def _rows(store: Store, table: str, device: int, scope: Scope) -> list[sqlite3.Row]:
    within = scope.overlapping("first_seen", "last_seen")
    return store.execute(
        f"SELECT * FROM {table} WHERE device = ? AND {within}", (device,)
    ).fetchall()


def _key(link: sqlite3.Row) -> Key:
    protocol = PROTOCOL_NAMES.get(link["protocol"]) or f"ip-{link['protocol']}"
    return link["direction"], link["address"], protocol, link["port"]


def _probes(links: list[sqlite3.Row]) -> dict[Key, Key]:
    """Many unanswered ports of one address, or addresses on one port, make one group."""
    keys = [_key(link) for link in links if not link["answered"]]
    ports = Counter(key[:3] for key in keys)
    hosts = Counter((way, *service) for way, _, *service in keys)
    found: dict[Key, Key] = {}
    for key in keys:
        way, address, protocol, port = key
        if ports[key[:3]] > MAX_UNANSWERED:
            found[key] = way, address, protocol, -1
        elif hosts[way, protocol, port] > MAX_UNANSWERED:
            found[key] = way, "", protocol, port
    return found


def _habit_keys(link: sqlite3.Row, wide: dict[tuple, list[str]]) -> Iterator[Key]:
    """Its address, each domain of its name, and then a network or "any time server"."""
    direction, address, protocol, port = own = _key(link)
    yield own
    labels = link["name"].split(".")
    yield from ((direction, ".".join(labels[n:]), protocol, port) for n in range(len(labels)))
    for peer in wide.get((direction, protocol, port), ()):
        if " " in peer or (is_address(address) and _holds(peer, address)):
            yield direction, peer, protocol, port


def _holds(network: str, address: str) -> bool:
    """A domain from the wire may have a slash too."""
    try:
        return ip_address(address) in ip_network(network)
    except ValueError:
        return False


def _peer_group(store: Store, device: int, key: Key, group: _Group) -> PeerGroup:
    direction, peer, protocol, port = key
    name = peer_name(store, device, peer)
    if port < 0:
        service = counted(len(group.rows), f"{protocol.upper()} port")
    else:
        service = service_name(group.habit["service"] if group.habit else "", protocol, port)
    return PeerGroup(
        **_totals(group, "packets", by_port=port < 0),
        direction=direction,
        peer=peer or f"{len(group.rows):,} addresses",
        peer_name=name or "",
        is_device=name is not None,
        service=service,
        protocol=protocol,
        port=max(port, 0),
        answered=group.is_answered,
    )


def _totals(group: _Group, unit: str, by_port: bool = False) -> dict[str, Any]:
    def member(row: sqlite3.Row) -> GroupMember:
        if unit == "messages":
            return GroupMember(row["topic"], "", row[unit], row["bytes"])
        text = f"port {row['port']}" if by_port else row["address"]
        return GroupMember(text, row["name"], row[unit], row["bytes"])

    habit, rows = group.habit, group.rows
    totals = {
        "learned": bool(habit["learned"]) if habit else None,
        "count": sum(row[unit] for row in rows) if rows else None,
        "bytes": sum(row["bytes"] for row in rows) if rows else None,
        "members": [member(row) for row in sorted(rows, key=lambda r: -r["bytes"])[:MAX_MEMBERS]],
        "member_count": len(rows),
    }
    if habit and not rows:
        return totals | seen_times(habit)
    last = max(row["last_seen"] for row in rows)
    return totals | {"first_seen": moment(group.first), "last_seen": moment(last)}
