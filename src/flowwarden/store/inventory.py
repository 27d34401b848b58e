"""The inventory: each device, with what it offers and uses."""

import sqlite3
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flowwarden.records import is_mac
from flowwarden.store.connection import Store
from flowwarden.store.device_roles import likely_role, protocol_name, service_name, vendor_of
from flowwarden.store.scope import LATEST, Scope
from flowwarden.store.search import addresses_within, search_networks, search_words
from flowwarden.text import moment

MAX_SERVICES = 50  # offered, and used: those with the most peers
MAX_UNANSWERED = 10  # services, such as syslog; a device that calls more in vain is probing
_SERVICES = """
SELECT direction, protocol, port, max(service), max(answered) FROM (
    SELECT direction, protocol, port, service, answered, 1 AS peers FROM conversations
    WHERE device = ?1 AND first_seen IS NOT NULL
    UNION ALL  -- In a scan, the judge keeps only some ports, and may miss those that are open.
    SELECT DISTINCT direction, 'tcp', port, '', 1, 0 FROM links
    WHERE device = ?1 AND direction = 'in' AND protocol = 6 AND answered
) GROUP BY 1, 2, 3 ORDER BY sum(peers) DESC, port
"""
_LISTED = """
SELECT devices.number, address, devices.name, mac, sites.name,
    (SELECT group_concat(value, ' ') FROM json_each(stated)),
    (SELECT group_concat(address, ' ') FROM device_addresses WHERE device = devices.number)
FROM devices JOIN sites ON sites.number = site
"""


@dataclass
class InventoryEntry:
    id: str
    site: str
    address: str  # the latest
    addresses: list[str]
    mac: str
    vendor: str
    vlan: int | None
    name: str
    role: str  # the site file's, or else what it states, or else a guess
    model: str  # These three are as the device states them.
    firmware: str
    serial: str
    offers: list[str]
    uses: list[str]
    protocols: list[str]
    first_seen: datetime | None
    last_seen: datetime | None
    known: bool  # whether it has a learned range of its own


@dataclass
class ConversationEntry:
    direction: str  # "out" where the device is the client
    peer: str
    peer_name: str
    is_device: bool  # whether the peer is one of the site's
    service: str
    protocol: str
    port: int
    answered: bool
    first_seen: datetime | None  # None if it was learned, and has not been seen here
    last_seen: datetime | None
    learned: bool


def find_devices(store: Store, scope: Scope, search: str = "") -> list[int]:
    """The numbers of those that were seen within the scope, by site and address."""
    rows = store.execute(f"{_LISTED} WHERE {scope.devices}").fetchall()
    for word in search_words(search):
        rows = [row for row in rows if word in _search_text(row)]
    for network in search_networks(search):
        within = set(addresses_within(store, "device_addresses", network))
        rows = [row for row in rows if within.intersection((row[5] or "").split())]
    return [row[0] for row in sorted(rows, key=lambda row: (row[4], in_address_order(row[1])))]


def _search_text(row: sqlite3.Row) -> str:
    _, _, name, mac, _, stated, addresses = row
    return f" {addresses} {name} {mac} {vendor_of(mac)} {stated or ''} ".casefold()


def in_address_order(address: str) -> tuple[bool, list[str]]:
    return ":" in address, [part.zfill(4) for part in address.replace(":", ".").split(".")]


def inventory_entry(store: Store, device: int) -> InventoryEntry:
    def column(query: str) -> list[str]:
        return [row[0] for row in store.execute(query, (device,))]

    row = store.execute("SELECT * FROM devices WHERE number = ?", (device,)).fetchone()
    services: dict[str, dict[str, None]] = {"in": {}, "out": {}}
    protocols = set(map(protocol_name, store.decoded(row["protocols"])))
    found = store.execute(_SERVICES, (device,)).fetchall()
    answered = [each for each in found if each[-1]]
    is_probing = len(found) - len(answered) > MAX_UNANSWERED
    for direction, protocol, port, service, _ in answered if is_probing else found:
        name = service_name(service, protocol, port)
        services[direction][name] = None
        protocols.add(name.partition("/")[0])
    offers, uses = services["in"].keys(), services["out"].keys()
    sorts = set(column("SELECT DISTINCT sort FROM habits WHERE device = ?"))
    called = "SELECT count(DISTINCT peer) FROM conversations WHERE device = ? AND direction = 'out'"
    held = column("SELECT address FROM device_addresses WHERE device = ? ORDER BY last_seen DESC")
    stated = store.decoded(row["stated"])
    return InventoryEntry(
        **{name: row[name] for name in ("id", "address", "mac", "vlan", "name")},
        site=store.value("SELECT name FROM sites WHERE number = ?", row["site"]),
        addresses=sorted((a for a in held if a != row["mac"] or a == row["address"]), key=is_mac),
        **{name: stated.get(name, "") for name in ("model", "firmware", "serial")},
        vendor=vendor_of(row["mac"]) or stated.get("vendor", ""),
        role=row["role"]
        or stated.get("role")
        or likely_role(
            offers, uses, protocols, sorts, store.value(f"{called} AND answered", device)
        ),
        offers=list(offers)[:MAX_SERVICES],
        uses=list(uses)[:MAX_SERVICES],
        protocols=sorted(protocols - {"port"}),
        **seen_times(row),
        known=bool(row["known"]),
    )


def seen_times(row: sqlite3.Row) -> dict[str, Any]:
    """Both or neither. A sensor with no clock sees things at time 0."""
    times = [moment(row[name]) for name in ("first_seen", "last_seen") if row[name] is not None]
    return {"first_seen": min(times, default=None), "last_seen": max(times, default=None)}


def device_entries(
    store: Store, table: str, device: int, scope: Scope, most: int = -1
) -> list[sqlite3.Row]:
    """Its habits, conversations or operations: the newest first, and last those never seen.

    Operations that change something come before all reads, so that a scan cannot crowd them out.
    """
    order = "effect IN ('read', 'identify', 'none'), " if table == "operations" else ""
    query = f"SELECT * FROM {table} WHERE {_entries_within(table, scope)}"
    return store.execute(
        f"{query} ORDER BY {order}first_seen DESC LIMIT ?", (device, most)
    ).fetchall()


def count_entries(store: Store, table: str, device: int, scope: Scope) -> int:
    return store.value(
        f"SELECT count(*) FROM {table} WHERE {_entries_within(table, scope)}", device
    )


def _entries_within(table: str, scope: Scope) -> str:
    # When a habit was last used is not known.
    last = f"{LATEST}" if table == "habits" else "last_seen"
    return f"device = ? AND (first_seen IS NULL OR {scope.overlapping('first_seen', last)})"


def conversations_of(
    store: Store, device: int, scope: Scope, most: int = -1
) -> list[ConversationEntry]:
    found = []
    for row in device_entries(store, "conversations", device, scope, most):
        name = peer_name(store, device, row["peer"])
        found.append(
            ConversationEntry(
                **{name: row[name] for name in ("direction", "peer", "protocol", "port")},
                peer_name=name or "",
                is_device=name is not None,
                service=service_name(row["service"], row["protocol"], row["port"]),
                answered=bool(row["answered"]),
                **seen_times(row),
                learned=bool(row["learned"]),
            )
        )
    return found


def peer_name(store: Store, device: int, peer: str) -> str | None:
    """None if the peer is no device of the same site."""
    return store.value(
        "SELECT name FROM device_addresses a CROSS JOIN devices ON number = device "
        "WHERE a.address = ? AND site = (SELECT site FROM devices WHERE number = ?) "
        "ORDER BY a.last_seen DESC",
        *(peer, device),
    )
