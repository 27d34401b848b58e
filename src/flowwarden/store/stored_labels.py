"""The labels that stand, and what they teach."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from flowwarden.incidents.incident import Incident
from flowwarden.incidents.label_terms import Term, terms_of
from flowwarden.incidents.lessons import NORMAL, Label, Lessons
from flowwarden.incidents.signatures import Signature
from flowwarden.store.connection import Store
from flowwarden.store.store_errors import DAMAGED, StoreError

# An incident's latest label that is not undone.
STANDING = "labels.id IN (SELECT max(id) FROM labels WHERE undone IS NULL GROUP BY incident)"


@dataclass(frozen=True)
class Offer:
    """What calling one incident normal would excuse."""

    incident: str
    terms: list[Term]
    checksum: int  # An answer that brings it is refused if the incident has grown since.

    @classmethod
    def of(cls, record: Mapping[str, Any], case: Signature | None = None) -> "Offer":
        """For an incident's JSON, and its signature if that is at hand."""
        case = case or Signature.from_json(record)
        names = {each["address"]: each["name"] for each in record["names"]}
        return cls(record["id"], terms_of(case, names), case.checksum)


def labels_version(store: Store) -> tuple[int, int]:
    """Changes whenever a label is given or undone. Cheap enough to poll."""
    latest = store.value("SELECT max(id) FROM labels") or 0
    return latest, store.value("SELECT count(*) FROM labels WHERE undone IS NOT NULL")


def read_lessons(store: Store) -> Lessons:
    rows = store.execute(
        f"SELECT * FROM labels WHERE site = ? AND {STANDING} ORDER BY id", (store.site,)
    )
    return Lessons([as_label(store, row) for row in rows])


def as_label(store: Store, row: sqlite3.Row) -> Label:
    try:
        return Label(row["kind"], _signature(row["evidence"]), row["expires"])
    except (ValueError, LookupError, TypeError) as error:
        raise StoreError(f"{store.folder}: {DAMAGED}") from error


@lru_cache(maxsize=1024)  # A review reads each label twice, and its shape is costly.
def _signature(evidence: str) -> Signature:
    return Signature.from_json(json.loads(evidence))


def standing_label(store: Store, incident_id: str) -> sqlite3.Row | None:
    return store.execute(
        "SELECT * FROM labels WHERE incident = ? AND undone IS NULL ORDER BY id DESC LIMIT 1",
        (incident_id,),
    ).fetchone()


def show_label(store: Store, incident: Incident) -> None:
    """Put its label on a stored incident, unless it was called normal and has outgrown that."""
    row = standing_label(store, incident.id)
    kind = row["kind"] if row and _still_fits(as_label(store, row), incident) else None
    store.execute(
        "UPDATE incidents SET label = ?1 WHERE id = ?2 AND label IS NOT ?1", (kind, incident.id)
    )


def _still_fits(label: Label, incident: Incident) -> bool:
    if label.kind != NORMAL:
        return True
    return Lessons([label]).covers(Signature.from_json(incident.to_json()), incident.end)
