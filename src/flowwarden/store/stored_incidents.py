"""Incidents in the store."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from flowwarden.incidents.incident import Incident, at_least
from flowwarden.incidents.parties import is_local
from flowwarden.incidents.signatures import CELLS, behaviour_of
from flowwarden.records import TCP, UDP
from flowwarden.store.connection import Store
from flowwarden.store.outbox import enqueue
from flowwarden.store.stored_labels import show_label
from flowwarden.text import printable

MAX_REMEMBERED = 5000  # addresses of each side


def announced_revision(store: Store, id: str) -> int:
    return store.value("SELECT revision FROM announcements WHERE id = ?", id) or 0


def announce(store: Store, incident: Incident) -> None:
    """Queue a revision of an incident that is stored."""
    headline = [incident.status, incident.kind, incident.severity]
    counts = [incident.source_count, incident.target_count]
    sides = [*incident.sources, *incident.more_sources], [*incident.targets, *incident.more_targets]
    record = store.value("SELECT told FROM announcements WHERE id = ?", incident.id)
    told: dict[str, Any] = {"headline": [], "counts": counts, "sides": sides}
    told = store.decoded(record) if record else told
    newcomers = [_others(side, known) for side, known in zip(sides, told["sides"], strict=True)]
    has_grown = any(now > before for now, before in zip(counts, told["counts"], strict=True))
    enqueue(store, incident, headline != told["headline"] or has_grown or any(newcomers), newcomers)
    known = [
        (old + new)[-MAX_REMEMBERED:] for old, new in zip(told["sides"], newcomers, strict=True)
    ]
    record = json.dumps({"headline": headline, "counts": counts, "sides": known})
    store.execute(
        "REPLACE INTO announcements VALUES (?, ?, ?)", (incident.id, incident.revision, record)
    )


def _others(addresses: list[str], known: list[str]) -> list[str]:
    old = set(known)
    return [address for address in addresses if address not in old]


_REVISED = (
    *("revision", "status", "kind", "detector_kind", "critical", "severity", "start", "end"),
    *("detected_at", "device", "cause", "search", "stored_at"),
)
_UPSERT = f"""
INSERT INTO incidents (id, site, {", ".join(_REVISED)}) VALUES (:id, :site, :{", :".join(_REVISED)})
ON CONFLICT (id) DO UPDATE SET ({", ".join(_REVISED)}) = (:{", :".join(_REVISED)})
"""
_WHOLE = """
SELECT record, kind, detector_kind, name FROM incidents JOIN incident_records USING (id)
JOIN sites ON number = site
"""
_ADDRESS = re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\b[\da-f]{1,4}:[\da-f:]*:[\da-f]{1,4}\b")
_FILTERED_PORT = re.compile(r"\b(?:tcp|udp)\.(?:dst)?port ?== ?(\d+)")


def save_incidents(store: Store, incidents: Iterable[Incident]) -> None:
    """Store each incident in place of any with its id."""
    with store.transaction():
        for incident in incidents:
            _save(store, incident)


def report_revisions(store: Store, revisions: Iterable[Incident]) -> list[Incident]:
    """Store the revisions that are new, queue them for the outputs, and return them."""
    new = []
    with store.transaction():
        for incident in revisions:
            if incident.revision > announced_revision(store, incident.id):
                _save(store, incident)
                announce(store, incident)
                new.append(incident)
    return new


def read_incident(store: Store, id: str) -> Incident | None:
    return next(_read(store, "id = ?", id), None)


def open_incidents(store: Store) -> list[Incident]:
    return list(_read(store, "status = 'open' AND site = ? ORDER BY start, id", store.site))


def _read(store: Store, condition: str, value: object) -> Iterator[Incident]:
    """The kind and the site's name may have changed since the record was written."""
    for record, kind, detector_kind, site in store.execute(f"{_WHOLE} WHERE {condition}", (value,)):
        changes = {"kind": kind, "detector_kind": detector_kind, "site": site}
        yield Incident.from_json(store.decoded(record) | changes)


def incident_parties(store: Store, id: str) -> tuple[set[str], set[str]]:
    """Its sources and its targets, also those that its record has no room for."""
    rows = store.execute("SELECT role, address FROM incident_addresses WHERE id = ?", (id,))
    sides: dict[str, set[str]] = {"source": set(), "target": set()}
    for role, address in rows:
        sides[role].add(address)
    return sides["source"], sides["target"]


def acknowledge(store: Store, ids: Iterable[str], by: str | None) -> int:
    """Mark incidents as seen by someone, or by nobody again. Returns how many there were."""
    now = None if by is None else time.time_ns()
    with store.transaction():
        return store.executemany(
            "UPDATE incidents SET acknowledged_at = ?, acknowledged_by = ? WHERE id = ?",
            [(now, by, id) for id in ids],
        ).rowcount


def _save(store: Store, incident: Incident) -> None:
    before = store.value("SELECT severity FROM incidents WHERE id = ?", incident.id)
    if before and not at_least(before, incident.severity):
        acknowledge(store, [incident.id], by=None)
    columns = {"site": store.site, "stored_at": time.time_ns(), **_derived(incident)}
    store.execute(_UPSERT, vars(incident) | columns)
    record = json.dumps(incident.to_json())
    store.execute("REPLACE INTO incident_records VALUES (?, ?)", (incident.id, record))
    store.execute("DELETE FROM incident_addresses WHERE id = ?", (incident.id,))
    for role, addresses in _sides(incident).items():
        store.executemany(
            "INSERT OR IGNORE INTO incident_addresses VALUES (?, ?, ?)",
            [(incident.id, address, role) for address in addresses],
        )
    show_label(store, incident)


def index_incidents(store: Store) -> None:
    """An upgrade's step: work out anew what each incident is found and grouped by."""
    for (id,) in store.execute("SELECT id FROM incidents"):
        if incident := read_incident(store, id):
            sources, targets = map(sorted, incident_parties(store, id))
            incident.more_sources, incident.more_targets = sources, targets
            query = "UPDATE incidents SET cause = :cause, search = :search WHERE id = :id"
            store.execute(query, {"id": id, **_derived(incident)})


def _derived(incident: Incident) -> dict[str, str]:
    return {"cause": _cause(incident), "search": search_text(incident)}


def _cause(incident: Incident) -> str:
    """Its leading evidence and where it comes from. Commands to one server are a cause each."""
    lead = incident.reasons[0].feature if incident.reasons else ""
    if lead in CELLS:
        lead = behaviour_of(lead).partition(".")[2]
    elif not lead.startswith("operation:"):
        lead = behaviour_of(lead)
    return f"{'inside' if all(map(is_local, incident.sources[:1])) else 'outside'} {lead}"


def _sides(incident: Incident) -> dict[str, list[str]]:
    return {
        "source": [*incident.sources, *incident.more_sources],
        "target": [*incident.targets, *incident.more_targets],
    }


def search_text(incident: Incident) -> str:
    """Every address stands once more between spaces, where a search for just that one finds it."""
    texts = [incident.summary, *incident.names.values(), *(r.text for r in incident.reasons)]
    words = printable(" ".join(dict.fromkeys(texts)).casefold())
    parties = [party.casefold() for side in _sides(incident).values() for party in side]
    addresses = " ".join(dict.fromkeys(parties + _ADDRESS.findall(words) + _endpoints(incident)))
    return f"{incident.id} {words} {printable(addresses)} "


def _endpoints(incident: Incident) -> list[str]:
    """As address:port: both ends of each sample flow, and the targets on the filter's ports."""
    ends = [
        (flow[f"{side}_ip"], flow[f"{side}_port"])
        for flow in incident.flows
        if flow["protocol"] in (TCP, UDP)
        for side in ("src", "dst")
    ]
    ports = _FILTERED_PORT.findall(incident.filter)
    ends += [(target, port) for target in _sides(incident)["target"] for port in ports[:1]]
    return [f"{address}:{port}" for address, port in ends]
