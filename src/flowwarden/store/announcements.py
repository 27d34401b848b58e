"""What the outputs have been told of each incident. A `scan` stores, but tells nobody."""

import json
from typing import Any

from flowwarden.incidents.incident import Incident
from flowwarden.store.connection import Store
from flowwarden.store.outbox import enqueue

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
