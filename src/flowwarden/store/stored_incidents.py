"""Incidents in the store."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from flowwarden.incidents.incident import Incident, at_least
from flowwarden.incidents.parties import is_local
from flowwarden.incidents.signatures import CELLS, behaviour_of
from flowwarden.records import TCP, UDP
from flowwarden.store.connection import Store
from flowwarden.store.outbox import enqueue_record
from flowwarden.store.stored_labels import show_label
from flowwarden.text import printable

MAX_REMEMBERED = 5000  # addresses of each side
_REVISED = (
    *("revision", "status", "kind", "detector_kind", "critical", "severity", "start", "end"),
    *("detected_at", "device", "stored_at"),
)
_UPSERT = f"""
INSERT INTO incidents (id, site, search, {", ".join(_REVISED)})
VALUES (:id, :site, '', :{", :".join(_REVISED)})
ON CONFLICT (id) DO UPDATE SET ({", ".join(_REVISED)}) = (:{", :".join(_REVISED)})
"""
_RECORD = """
INSERT INTO incident_records VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2
"""
_ANNOUNCE = """
INSERT INTO announcements VALUES (?1, ?2, ?3)
ON CONFLICT (id) DO UPDATE SET revision = ?2, told = ?3
"""
_PARTIES = """
SELECT json_group_array(address) FILTER (WHERE role = 'source'),
    json_group_array(address) FILTER (WHERE role = 'target')
FROM incident_addresses WHERE id = ?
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
            _save_row(store, incident)
            _save_details(store, incident, json.dumps(incident.to_json()))


def report_revisions(store: Store, revisions: Iterable[Incident]) -> list[Incident]:
    """Store the revisions that are new, queue them for the outputs, and return them."""
    new, latest = [], {}
    with store.transaction():
        for incident in (_closing_last(store, revision) for revision in revisions):
            query = "SELECT revision, told FROM announcements WHERE id = ?"
            announced, told = store.execute(query, (incident.id,)).fetchone() or (0, None)
            if incident.revision > announced:
                record = json.dumps(incident.to_json())
                _save_row(store, incident)
                _announce(store, incident, record, store.decoded(told) if told else None)
                new.append(incident)
                latest[incident.id] = incident, record
        for incident, record in latest.values():
            _save_details(store, incident, record)
    return new


def _closing_last(store: Store, incident: Incident) -> Incident:
    """The store may be ahead of a restored judge, and must still hear that it is over."""
    query = "SELECT revision FROM incidents WHERE id = ? AND status = 'open' AND revision >= ?"
    ahead = incident.status == "closed" and store.value(query, incident.id, incident.revision)
    return replace(incident, revision=ahead + 1) if ahead else incident


def _announce(store: Store, incident: Incident, record: str, told: dict[str, Any] | None) -> None:
    """Queue a revision. `told` is what the outputs have heard of the incident so far."""
    headline = [incident.status, incident.kind, incident.severity]
    counts, sides = [incident.source_count, incident.target_count], list(_sides(incident).values())
    told = told or {"headline": [], "counts": counts, "sides": sides}
    newcomers = [_others(side, known) for side, known in zip(sides, told["sides"], strict=True)]
    has_grown = any(now > before for now, before in zip(counts, told["counts"], strict=True))
    is_news = headline != told["headline"] or has_grown or any(newcomers)
    enqueue_record(store, record, is_news, newcomers)
    known = [
        (old + new)[-MAX_REMEMBERED:] for old, new in zip(told["sides"], newcomers, strict=True)
    ]
    now_told = json.dumps({"headline": headline, "counts": counts, "sides": known})
    store.execute(_ANNOUNCE, (incident.id, incident.revision, now_told))


def _others(addresses: list[str], known: list[str]) -> list[str]:
    old = set(known)
    return [address for address in addresses if address not in old]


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
    sources, targets = map(store.decoded, store.execute(_PARTIES, (id,)).fetchone())
    return set(sources), set(targets)


def acknowledge(store: Store, ids: Iterable[str], by: str | None) -> int:
    """Mark incidents as seen by someone, or by nobody again. Returns how many there were."""
    now = None if by is None else time.time_ns()
    with store.transaction():
        return store.executemany(
            "UPDATE incidents SET acknowledged_at = ?, acknowledged_by = ? WHERE id = ?",
            [(now, by, id) for id in ids],
        ).rowcount


def _save_row(store: Store, incident: Incident) -> None:
    before = store.value("SELECT severity FROM incidents WHERE id = ?", incident.id)
    if before and not at_least(before, incident.severity):
        acknowledge(store, [incident.id], by=None)
    store.execute(_UPSERT, vars(incident) | {"site": store.site, "stored_at": time.time_ns()})


def _save_details(store: Store, incident: Incident, record: str) -> None:
    """Of several revisions that are committed together, only the last needs them."""
    _index(store, incident)
    store.execute(_RECORD, (incident.id, record))
    _save_parties(store, incident)
    show_label(store, incident)


def _save_parties(store: Store, incident: Incident) -> None:
    """Only the changes, since a sweep has thousands and a revision adds a few."""
    id, stored = incident.id, incident_parties(store, incident.id)
    for (role, listed), before in zip(_sides(incident).items(), stored, strict=True):
        if gone := before.difference(listed):
            query = "DELETE FROM incident_addresses WHERE id = ? AND address = ? AND role = ?"
            store.executemany(query, [(id, address, role) for address in gone])
        if new := sorted(set(listed) - before):
            columns = [id] * len(new), new, [role] * len(new)
            store.execute_rows("INSERT INTO incident_addresses VALUES {rows}", columns)


def index_incidents(store: Store) -> None:
    """An upgrade's step: work out anew what each incident is found and grouped by."""
    for (id,) in store.execute("SELECT id FROM incidents"):
        if incident := read_incident(store, id):
            sources, targets = map(sorted, incident_parties(store, id))
            incident.more_sources, incident.more_targets = sources, targets
            _index(store, incident)


def _index(store: Store, incident: Incident) -> None:
    query = "UPDATE incidents SET cause = ?, search = ? WHERE id = ?"
    store.execute(query, (_cause(incident), search_text(incident), incident.id))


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
