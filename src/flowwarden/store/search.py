"""Finding and counting incidents."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Any, Literal

from flowwarden.incidents.incident import SEVERITIES
from flowwarden.store.connection import Store
from flowwarden.store.scope import EVERYTHING, Scope
from flowwarden.text import is_address

MAX_COUNTED = 10_000  # matches of a search
MAX_WORDS = 8
_MANY = 3_000  # incidents of one address; from here on, reading by time beats sorting them

WAITING = "acknowledged_at IS NULL AND label IS NOT 'normal'"
KIND = "coalesce(nullif(label, 'normal'), kind)"  # the analyst's name for an attack comes first
GROUP = f"site || ' ' || severity || ' ' || {KIND} || ' ' || cause"  # what alike incidents share
SEVERITY_COUNTS = ", ".join(
    f"count(*) FILTER (WHERE severity = '{severity}') AS {severity}" for severity in SEVERITIES
)
_STATES = {
    "waiting": WAITING,
    "ongoing": "status = 'open'",
    "acknowledged": "acknowledged_at IS NOT NULL",
    "normal": "label = 'normal'",
}
_ROW = """
SELECT record, kind, name AS site, label, acknowledged_by,
    (SELECT count(*) FROM notes WHERE incident = incidents.id) AS notes
FROM incidents JOIN incident_records USING (id) JOIN sites ON number = site
WHERE incidents.rowid = ?
"""


@dataclass
class Search:
    search: str = ""  # words that must all occur
    severity: Literal["low", "medium", "high"] | None = None  # the lowest
    kind: str = ""
    device: str = ""  # addresses, with commas between: one is among the sources or targets
    show: Literal["waiting", "ongoing", "acknowledged", "normal"] | None = None
    group: str = ""  # of alike incidents, as triage gives it


def find_incidents(
    store: Store, search: Search, scope: Scope = EVERYTHING, most: int = MAX_COUNTED, role: str = ""
) -> list[int]:
    """Row numbers for `incident_rows`, the latest first; but of those that wait, the worst.

    -1 finds them all. With a `role`, the device must be among the sources, or the targets.
    """
    conditions, values = _conditions(search)
    address_sets = [
        addresses_within(store, "incident_addresses", network)
        for network in search_networks(search.search)
    ]
    if search.device:  # A sensor's name may hold a comma.
        address_sets.append([search.device, *search.device.split(",")[:100]])
    is_narrow = False
    for addresses in map(json.dumps, address_sets):
        named = "FROM incident_addresses a WHERE {}address IN (SELECT value FROM json_each(?))"
        named += {"": "", "source": " AND role = 'source'", "target": " AND role = 'target'"}[role]
        some = f"SELECT count(*) FROM (SELECT 1 {named.format('')} LIMIT {_MANY})"
        if store.value(some, addresses) < _MANY:
            is_narrow = True
            conditions.append(f"id IN (SELECT id {named.format('')})")
        else:  # The plus keeps SQLite from looking up each address for each incident.
            conditions.append(f"EXISTS (SELECT 1 {named.format('+')} AND a.id = incidents.id)")
        values.append(addresses)
    where = " AND ".join([scope.incidents, *conditions])
    if search.show == "waiting":
        index, order = "incidents_waiting", "critical DESC, start DESC"
        parts = [f"{where} AND severity = '{severity}'" for severity in reversed(SEVERITIES)]
    else:
        index, order, parts = "incidents_by_start", "start DESC", [where]
    table = "incidents" if is_narrow else f"incidents INDEXED BY {index}"
    found: list[int] = []
    for part in parts:
        query = f"SELECT rowid FROM {table} WHERE {part} ORDER BY {order} LIMIT ?"
        found += [row[0] for row in store.execute(query, (*values, most - len(found)))]
    return found


def _conditions(search: Search) -> tuple[list[str], list[str]]:
    conditions = [_STATES[search.show]] if search.show else []
    values: list[str] = []
    if search.severity:
        wanted = SEVERITIES[SEVERITIES.index(search.severity) :]
        conditions.append(f"severity IN ({', '.join('?' * len(wanted))})")
        values += wanted
    if search.kind:
        conditions.append(f"{KIND} = ?")
        values.append(search.kind)
    if search.group:
        conditions.append(f"{GROUP} = ?")
        values.append(search.group)
    for word in search_words(search.search):
        conditions.append("(instr(search, ?) OR instr(label, ?) OR instr(kind, ?))")
        values += [word] * 3
    return conditions, values


def search_words(typed: str) -> list[str]:
    """For text with a space on each side of every address: 10.2.0.1 is no part of 10.2.0.10."""
    return [_delimited(word) for word in typed.casefold().split()[:MAX_WORDS] if not _network(word)]


def search_networks(typed: str) -> list[IPv4Network | IPv6Network]:
    """The words such as 10.2.0.0/24, which `search_words` leaves out."""
    return [network for word in typed.split()[:MAX_WORDS] if (network := _network(word))]


def addresses_within(store: Store, table: str, network: IPv4Network | IPv6Network) -> list[str]:
    """Of those in a table's column `address`."""
    octets = str(network.network_address).split(".")[: min(network.prefixlen // 8, 3)]
    prefix = "".join(f"{octet}." for octet in octets) if network.version == 4 else ""
    # From one distinct address to the next, since a few addresses have most of the rows.
    rows = store.execute(
        f"WITH RECURSIVE found(address) AS (SELECT ?1 UNION ALL SELECT (SELECT min(address) "
        f"FROM {table} t WHERE t.address > found.address AND t.address < ?1 || '~') "
        "FROM found WHERE address IS NOT NULL) SELECT address FROM found WHERE address > ?1",
        (prefix,),
    )
    return [
        address for (address,) in rows if is_address(address) and ip_address(address) in network
    ]


def _network(word: str) -> IPv4Network | IPv6Network | None:
    with suppress(ValueError):
        return ip_network(word, strict=False) if "/" in word else None
    return None


def _delimited(word: str) -> str:
    with suppress(ValueError):
        address = ip_address(word)
        return f" {word}" if word.endswith("::") else f" {address} "
    if endpoint := re.fullmatch(r"(?:([\d.]+)|\[(.+)\]):(\d{1,5})", word):
        with suppress(ValueError):
            return f" {ip_address(endpoint[1] or endpoint[2])}:{int(endpoint[3])} "
    return f" {word}" if re.fullmatch(r"(\d+\.){3}", word) else word


def most_urgent(store: Store, scope: Scope, most: int) -> list[int]:
    """Row numbers of waiting incidents: the worst, then those of critical devices, the latest."""
    return find_incidents(store, Search(show="waiting"), scope, most)


def incident_rows(store: Store, numbers: list[int]) -> Iterator[dict[str, Any]]:
    """Each incident's JSON, with its `label`, who acknowledged it, and how many `notes` it has."""
    for number in numbers:
        for row in store.execute(_ROW, (number,)):
            columns = dict(row)
            yield store.decoded(columns.pop("record")) | columns


def count_incidents(store: Store, scope: Scope, condition: str = "1") -> int:
    return store.value(f"SELECT count(*) FROM incidents WHERE {scope.incidents} AND {condition}")


def count_waiting(store: Store, scope: Scope = EVERYTHING) -> dict[str, int]:
    query = (
        f"SELECT severity, count(*) FROM incidents INDEXED BY incidents_waiting WHERE {WAITING} "
        f"AND {scope.incidents} GROUP BY severity"
    )
    return dict.fromkeys(SEVERITIES, 0) | dict(store.execute(query).fetchall())


def stored_kinds(store: Store, scope: Scope) -> list[str]:
    query = f"SELECT DISTINCT {KIND} FROM incidents WHERE {scope.incidents}"
    return sorted(row[0] for row in store.execute(query))
