"""The review queue of a state folder."""

import sqlite3
from dataclasses import dataclass, replace
from typing import Any

from flowwarden.incidents.incident import SEVERITIES, Incident
from flowwarden.incidents.lessons import NORMAL, Lessons
from flowwarden.incidents.questions import UNNAMED, choose_groups, contradictions
from flowwarden.incidents.signatures import Signature
from flowwarden.network.classifiers.classifier_findings import QUESTION, guessed_kinds
from flowwarden.store.connection import Store
from flowwarden.store.scope import EVERYTHING, Scope
from flowwarden.store.stored_incidents import read_incident
from flowwarden.store.stored_labels import STANDING, Offer, as_label

QUEUE_LENGTH = 8
MAX_POOL = 500  # the latest unlabelled incidents
MAX_LABELS = 500  # the latest, for choosing questions and for the noise check
MAX_CONTRADICTIONS = 10
_OWN_KINDS_OFFERED = 3
_ATTACKS = ("scan", "flood", "brute-force", "slow-dos", "publish-flood", "malformed")
# Plots and flows are most of a record, and SQLite drops them faster than Python would read them.
_BULK = ", ".join(["'$.flows'", *(f"'$.reasons[{index}].series'" for index in range(8))])
_POOL = f"""
SELECT json_set(json_remove(record, {_BULK}), '$.kind', kind)
FROM incidents INDEXED BY incidents_by_start CROSS JOIN incident_records USING (id)
WHERE label IS NULL AND {{scope}} ORDER BY start DESC LIMIT ?
"""


@dataclass
class LookAlike:
    """One of the look-alikes that a question is about."""

    id: str
    start: str
    text: str  # its first reason
    offer: Offer


@dataclass
class Question:
    incident: Incident  # the most typical of its group
    look_alikes: list[LookAlike]  # with itself
    why: str
    kinds: list[str]  # names to offer

    @property
    def members(self) -> list[str]:
        return [member.id for member in self.look_alikes]


@dataclass
class Queue:
    questions: list[Question]
    unlabelled: int  # incidents that they were chosen from


def review_queue(store: Store, length: int = QUEUE_LENGTH, scope: Scope = EVERYTHING) -> Queue:
    """Of one site, as labels are: the scope's, or else that of the latest unlabelled incident."""
    latest = f"SELECT site FROM incidents WHERE label IS NULL AND {scope.incidents}"
    scope = replace(
        scope, site=scope.site or store.value(f"{latest} ORDER BY start DESC") or store.site
    )
    records = store.execute(_POOL.format(scope=scope.incidents), (MAX_POOL,))
    pool = [store.decoded(record) for (record,) in records]
    pool.sort(key=lambda each: (-SEVERITIES.index(each["severity"]), not each["critical"]))  # ties
    lessons = Lessons([as_label(store, row) for row in _latest_labels(store, scope)])
    cases, kinds = [Signature.from_json(each) for each in pool], [each["kind"] for each in pool]
    own, questions = _own_kinds(store), []
    for group in choose_groups(cases, kinds, lessons, length):
        members = [_member(pool[index], cases[index]) for index in group.members]
        incident = read_incident(store, members[0].id)
        if incident is None:  # dropped by retention this moment
            continue
        offered, why = _offer(incident.kind, own), group.why
        if incident.kind == QUESTION.name:
            why = "A trained detector asks, and learns your answer"
            offered = guessed_kinds(incident.features)
        questions.append(Question(incident, members, why, offered))
    return Queue(questions, len(pool))


def _member(record: dict[str, Any], case: Signature) -> LookAlike:
    text = record["reasons"][0]["text"] if record["reasons"] else record["summary"]
    return LookAlike(record["id"], record["start"], text, Offer.of(record, case))


def contradicting_labels(store: Store, scope: Scope = EVERYTHING) -> list[tuple[sqlite3.Row, str]]:
    """Labels that lie among those of another kind, with that kind; one for each answer."""
    by_answer: dict[int, tuple[sqlite3.Row, str]] = {}
    by_site: dict[int, list[sqlite3.Row]] = {}
    for row in _latest_labels(store, scope):
        by_site.setdefault(row["site"], []).append(row)
    for rows in by_site.values():
        found = contradictions([as_label(store, row) for row in rows])
        by_answer |= {rows[index]["answer"]: (rows[index], kind) for index, kind in found.items()}
    return list(by_answer.values())[-MAX_CONTRADICTIONS:]


def offered_kinds(store: Store, kind: str) -> list[str]:
    """For an incident of this kind: that kind, the analyst's latest own, then the usual ones."""
    return _offer(kind, _own_kinds(store))


def _offer(kind: str, own: list[str]) -> list[str]:
    return [
        name
        for name in dict.fromkeys([kind, *own, *_ATTACKS])
        if name not in (UNNAMED, QUESTION.name)
    ]


def _own_kinds(store: Store) -> list[str]:
    rows = store.execute(
        "SELECT kind FROM labels WHERE undone IS NULL GROUP BY kind ORDER BY max(id) DESC"
    )
    return [kind for (kind,) in rows if kind not in (NORMAL, *_ATTACKS)][:_OWN_KINDS_OFFERED]


def _latest_labels(store: Store, scope: Scope) -> list[sqlite3.Row]:
    query = f"SELECT * FROM labels WHERE {scope.at_site()} AND {STANDING} ORDER BY id DESC LIMIT ?"
    return store.execute(query, (MAX_LABELS,)).fetchall()[::-1]
