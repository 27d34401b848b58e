"""Giving labels and undoing them. One answer labels one incident, or a group of them."""

import getpass
import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.kinds import MAX_KIND_LENGTH
from flowwarden.incidents.lessons import NORMAL, Label, Lessons
from flowwarden.incidents.signatures import AS_SHOWN, Signature, Widening
from flowwarden.store.connection import Store
from flowwarden.store.scope import Scope
from flowwarden.store.stored_incidents import read_incident
from flowwarden.store.stored_labels import (
    STANDING,
    as_label,
    read_lessons,
    show_label,
    standing_label,
)
from flowwarden.store.traffic_history import traffic_span
from flowwarden.text import DAY, SECOND, duration, moment

MAX_DAYS = 3650
MAX_NAMED_AGAIN = 1000  # the latest incidents, after an undo
_INSERT = """
INSERT INTO labels (site, answer, incident, kind, device, author, created, expires, evidence)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
"""


def login_name() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"


def kind_name(typed: str) -> str:
    """One spelling for a kind, so that "Brute Force" is not a second `brute-force`."""
    kind = re.sub(r"[\s_-]+", "-", typed.strip().lower())
    if not re.fullmatch(r"\w[\w.-]*", kind) or len(kind) > MAX_KIND_LENGTH:
        raise InputError(
            f"a kind is up to {MAX_KIND_LENGTH} letters, digits and dashes, such as firmware-theft"
        )
    if kind == "benign":
        raise InputError("benign is no name for an attack; to excuse it, answer that it is normal")
    return kind


class AlreadyAnswered(InputError):
    """An incident has another label, which whoever answers should hear of first."""


class HasGrown(InputError):
    """An incident is no longer what the analyst was shown."""


class AlreadyUndone(InputError):
    pass


def give_answer(
    store: Store,
    incident_ids: Iterable[str],
    kind: str,
    author: str,
    days: float | None = None,
    overrule: bool = False,
    widening: Widening = AS_SHOWN,
) -> int:
    """Label incidents and return the answer's number. "Normal" may expire after `days`.

    Raises AlreadyAnswered where a different label stands, unless it is to `overrule` that.
    """
    kind, now = kind_name(kind), time.time_ns()
    if days is not None and not 0 < days <= MAX_DAYS:
        raise InputError(f"a label can expire after more than 0 and at most {MAX_DAYS:,} days")
    with store.transaction():
        incidents = [_stored(store, id) for id in dict.fromkeys(incident_ids)]
        answer = (store.value("SELECT max(answer) FROM main.labels") or 0) + 1
        sites = [store.value("SELECT site FROM incidents WHERE id = ?", e.id) for e in incidents]
        lasts = days if kind == NORMAL else None
        expiries = {site: _expiry(store, site, lasts) for site in set(sites)}
        labels = [
            Label(kind, Signature.from_json(incident.to_json()).widened(widening), expiries[site])
            for incident, site in zip(incidents, sites, strict=True)
        ]
        if not overrule:
            _refuse_other_answers(store, incidents, labels)
        for incident, site, label in zip(incidents, sites, labels, strict=True):
            evidence = label.case.to_json() | {"summary": incident.summary}
            given = (site, answer, incident.id, kind, label.case.device, author, now, label.expires)
            store.execute(_INSERT, (*given, json.dumps(evidence)))
            show_label(store, incident)
        withdraw_names(store)
    return answer


def refuse_if_grown(store: Store, checksums: Mapping[str, int]) -> None:
    """By id, those of the offers that were shown. Call it in the transaction of the answer."""
    for id, checksum in checksums.items():
        if Signature.from_json(_stored(store, id).to_json()).checksum != checksum:
            raise HasGrown("the incident has grown since it was shown; read it again")


def _expiry(store: Store, site: int, days: float | None) -> int | None:
    if days is None:
        return None
    return (traffic_span(store, Scope(site)) or (0, time.time_ns()))[1] + round(days * DAY)


def _refuse_other_answers(store: Store, incidents: list[Incident], labels: list[Label]) -> None:
    others = [
        row
        for incident, label in zip(incidents, labels, strict=True)
        if store.value("SELECT label FROM incidents WHERE id = ?", incident.id)
        if (row := standing_label(store, incident.id)) and _differ(as_label(store, row), label)
    ]
    if others:
        theirs = others[0]
        which = f"{len(others):,} of these" if len(incidents) > 1 else "this incident"
        ago = duration(max(time.time_ns() - theirs["created"], 0) / SECOND)
        told = f"{theirs['author']} labelled {which} {theirs['kind']} {ago} ago"
        if theirs["expires"]:
            told += f", until {moment(theirs['expires']):%d %b %Y, %H:%M} UTC"
        elif theirs["kind"] == NORMAL:
            told += ", until undone"
        raise AlreadyAnswered(told)


def _differ(theirs: Label, ours: Label) -> bool:
    return theirs.kind != ours.kind or (ours.kind == NORMAL and theirs != ours)


def undo_answer(store: Store, answer: int, author: str) -> int:
    """Returns how many labels it undid. They stay on record, with who undid them and when."""
    with store.transaction():
        labels = store.execute("SELECT * FROM labels WHERE answer = ?", (answer,)).fetchall()
        if not labels:
            raise InputError(f"there is no answer {answer}")
        if labels[0]["undone"]:
            raise AlreadyUndone(f"{labels[0]['undone_by']} has already undone that answer")
        store.execute(
            "UPDATE labels SET undone = ?, undone_by = ? WHERE answer = ?",
            (time.time_ns(), author, answer),
        )
        for label in labels:
            if incident := read_incident(store, label["incident"]):
                show_label(store, incident)
        withdraw_names(store)
        for site in {label["site"] for label in labels}:
            with store.at_site(site):
                _name_again(store, labels[0]["kind"])
    return len(labels)


def withdraw_names(store: Store) -> None:
    """Incidents that took a name from labels get the detector's back once no such label stands."""
    store.execute(
        "UPDATE incidents INDEXED BY incidents_renamed SET kind = detector_kind, "
        "detector_kind = NULL WHERE detector_kind IS NOT NULL "
        f"AND (site, kind) NOT IN (SELECT site, kind FROM labels WHERE {STANDING})"
    )


def _name_again(store: Store, kind: str) -> None:
    """Other labels of this name stand, but may be unlike the incidents that took it."""
    named = store.execute(
        "SELECT id FROM incidents INDEXED BY incidents_renamed WHERE detector_kind IS NOT NULL "
        "AND site = ? AND kind = ? ORDER BY start DESC LIMIT ?",
        (store.site, kind, MAX_NAMED_AGAIN),
    ).fetchall()
    lessons = read_lessons(store) if named else Lessons()
    for (id,) in named:
        old = _stored(store, id)
        new = lessons.named(replace(old, kind=old.detector_kind or kind, detector_kind=None))
        query = "UPDATE incidents SET kind = ?, detector_kind = ? WHERE id = ?"
        store.execute(query, (new.kind, new.detector_kind, id))


def _stored(store: Store, id: str) -> Incident:
    incident = read_incident(store, id)
    if incident is None:
        raise InputError(f"there is no incident {id}; nothing was labelled")
    return incident
