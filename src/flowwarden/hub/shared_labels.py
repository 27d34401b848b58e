"""Labels that come from the other end of a link: checking them, and merging them in."""

import json
import sqlite3
from dataclasses import fields
from ipaddress import ip_network

from pydantic import TypeAdapter

from flowwarden.hub.parcels import MAX_LABELS, SharedLabel, plain_json
from flowwarden.incidents.lessons import Label, Lessons
from flowwarden.incidents.signatures import Signature, case_rows
from flowwarden.store.answers import kind_name
from flowwarden.store.connection import Store

MAX_PARTS = 200  # of a signature's sources, targets and findings, whose product is its cost
_COLUMNS = tuple(SharedLabel.model_fields)
_SIGNATURE = TypeAdapter(Signature)
_INSERT = f"""
INSERT INTO labels (site, incident, given_from, undone_from, answer, {", ".join(_COLUMNS)})
VALUES (:site, :incident, :sender, iif(:undone, :sender, NULL), coalesce(
    (SELECT answer FROM labels WHERE created = :created AND site = :site AND author = :author),
    (SELECT max(answer) FROM labels) + 1, 1), :{", :".join(_COLUMNS)})
"""


def as_shared(row: sqlite3.Row) -> dict[str, object]:
    return {name: row[name] for name in _COLUMNS}


def check_signature(case: Signature) -> None:
    """Does now what the judge and the pages will do with it, so that they cannot fail later."""
    if max(map(len, (case.sources, case.targets, case.networks, case.findings))) > MAX_PARTS:
        raise ValueError(f"it has more than {MAX_PARTS} sources, targets or reasons")
    values = {field.name: getattr(case, field.name) for field in fields(case)}
    _SIGNATURE.validate_json(json.dumps(values), strict=True)
    for network in case.networks:
        ip_network(network)
    case_rows([case])


def checked_label(label: SharedLabel) -> Signature:
    evidence = plain_json(label.evidence)
    if kind_name(label.kind) != label.kind or not isinstance(evidence["summary"], str):
        raise ValueError("a label's kind or summary is malformed")
    if (label.undone is None) != (label.undone_by is None):
        raise ValueError("an undone label needs both a time and an author")
    check_signature(case := Signature.from_json(evidence))
    Lessons([Label(label.kind, case, label.expires)]).covers(case, 0)
    return case


def find_label(store: Store, incident: str, created: int) -> sqlite3.Row | None:
    query = "SELECT * FROM labels WHERE incident = ? AND created = ?"
    return store.execute(query, (incident, created)).fetchone()


def merge_label(store: Store, incident: str, label: SharedLabel, sender: str) -> int:
    """Returns its id. Once it is stored, all that the other end can do to it is undo it."""
    if not (row := find_label(store, incident, label.created)):
        if store.value("SELECT count(*) FROM labels WHERE incident = ?", incident) >= MAX_LABELS:
            raise ValueError(f"the incident has its {MAX_LABELS} labels")
        values = label.model_dump() | {"site": store.site, "incident": incident, "sender": sender}
        return store.execute(_INSERT, values).lastrowid or 0
    if label.undone and not row["undone"]:
        query = "UPDATE labels SET undone = ?, undone_by = ?, undone_from = ? WHERE id = ?"
        store.execute(query, (label.undone, label.undone_by, sender, row["id"]))
    return row["id"]
