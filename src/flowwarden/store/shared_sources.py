"""Sources that incidents at several sites name."""

from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_address

from flowwarden.incidents.incident import SEVERITIES
from flowwarden.incidents.parties import PRIVATE
from flowwarden.network.addresses import Networks
from flowwarden.store.connection import Store
from flowwarden.store.scope import Scope
from flowwarden.store.sites import site_names
from flowwarden.text import is_address, moment

MAX_COMPARED = 5_000  # the latest incidents
MAX_SOURCES = 50_000  # of those together; a forged flood names thousands
_PRIVATE = Networks(PRIVATE)
_NAMED = f"""
SELECT address, site, severity, end FROM (
    SELECT id, site, severity, end FROM incidents INDEXED BY incidents_by_start
    WHERE {{scope}} AND label IS NOT 'normal' ORDER BY start DESC LIMIT {MAX_COMPARED}
) CROSS JOIN incident_addresses USING (id) WHERE role = 'source' LIMIT {MAX_SOURCES}
"""
_OF_INCIDENT = """
SELECT other.address, site, severity, end FROM incident_addresses own
CROSS JOIN incident_addresses other ON other.address = own.address AND other.role = 'source'
CROSS JOIN incidents ON incidents.id = other.id
WHERE own.id = ? AND own.role = 'source' AND (label IS NOT 'normal' OR other.id = own.id)
"""
_SHARED = """
WITH named AS ({named}) SELECT address, site, count(*), max(end), max(CASE severity
    WHEN 'high' THEN 2 WHEN 'medium' THEN 1 ELSE 0 END)
FROM named WHERE address IN (SELECT address FROM named GROUP BY 1 HAVING min(site) < max(site))
GROUP BY 1, 2
"""
_OWNERS = """
SELECT site FROM device_addresses a CROSS JOIN devices ON number = device WHERE a.address = ?
"""


@dataclass
class SharedSource:
    address: str
    sites: list[str]
    incidents: int
    severity: str  # the worst
    last: datetime


def shared_sources(store: Store, scope: Scope, incident: str = "") -> list[SharedSource]:
    """Those of one incident, or else of the latest in the scope. Most sites first.

    Every plant has a 192.168.1.10 of its own, so a private address counts only at the sites where
    it is no device.
    """
    names = site_names(store)
    named = (
        f"{_OF_INCIDENT} LIMIT {MAX_SOURCES}" if incident else _NAMED.format(scope=scope.incidents)
    )
    by_address: dict[str, list[tuple[int, ...]]] = {}
    for address, *row in store.execute(_SHARED.format(named=named), [incident] * bool(incident)):
        by_address.setdefault(address, []).append(tuple(row))
    own_site, found = store.value("SELECT site FROM incidents WHERE id = ?", incident), []
    for address, rows in by_address.items():
        if not is_address(address) or ip_address(address).is_unspecified:
            continue
        if address in _PRIVATE:
            owners = {site for (site,) in store.execute(_OWNERS, (address,))}
            rows = [row for row in rows if row[0] not in owners]
        if len(rows) > 1:
            sites, counts, ends, ranks = zip(*rows, strict=True)
            if own_site in (None, *sites):
                at, worst = sorted(names[site] for site in sites), SEVERITIES[max(ranks)]
                found.append(SharedSource(address, at, sum(counts), worst, moment(max(ends))))
    return sorted(found, key=lambda each: (len(each.sites), each.last), reverse=True)
