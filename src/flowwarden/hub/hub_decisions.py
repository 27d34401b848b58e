"""At a site: carrying out what was decided at its hub."""

import sqlite3
from contextlib import suppress

from pydantic import TypeAdapter

from flowwarden.errors import InputError
from flowwarden.hub.parcels import (
    AcknowledgementDecision,
    BlockDecision,
    Decision,
    DecisionBody,
    LabelDecision,
    PacketRequest,
    SharedLabel,
)
from flowwarden.hub.shared_labels import checked_label, find_label, merge_label
from flowwarden.hub.unsent import mark
from flowwarden.incidents.incident import Incident, at_least
from flowwarden.store import stored_blocks
from flowwarden.store.answers import AlreadyUndone, undo_answer, withdraw_names
from flowwarden.store.audit import record_action
from flowwarden.store.connection import Store
from flowwarden.store.rescans import present_id
from flowwarden.store.stored_incidents import incident_parties, read_incident
from flowwarden.store.stored_labels import show_label

_BODY: TypeAdapter[DecisionBody] = TypeAdapter(DecisionBody)


def carry_out(store: Store, decision: Decision) -> None:
    """Raises one of `MALFORMED` for a decision that is refused."""
    body = _BODY.validate_python(decision.body)
    if isinstance(body, BlockDecision):
        _decide_block(store, decision.incident, body)
        return
    query = "SELECT * FROM incidents WHERE id = ? AND site = ?"
    row = store.execute(query, (present_id(store, decision.incident), store.site)).fetchone()
    if not row or not (incident := read_incident(store, row["id"])):
        raise InputError("the site no longer has that incident")
    match body:
        case LabelDecision():
            _label(store, incident, body.label)
        case AcknowledgementDecision():
            _acknowledge(store, row, body)
        case PacketRequest():
            # Once for an incident, or a hub could fill the disk by asking.
            query = "SELECT 1 FROM audit WHERE incident = ? AND action = ?"
            if not store.value(query, incident.id, asked := "asked for packets"):
                record_action(store, f"{body.by}, says the hub", asked, "", store.site, incident.id)
            mark(store, "packets", incident.id)
    mark(store, "incident", incident.id)  # so that the hub sees what came of it


def _label(store: Store, incident: Incident, label: SharedLabel) -> None:
    """It keeps the evidence that the analyst saw, though the incident may have grown since."""
    case, stored = checked_label(label), find_label(store, incident.id, label.created)
    sources, targets = incident_parties(store, incident.id)
    named = {"", incident.device, *sources, *targets, *(r.subject for r in incident.reasons)}
    if not stored and not named.issuperset(case.covered):
        raise InputError("the label is about addresses that its incident does not name")
    if stored and label.undone and label.undone_by and not stored["undone"]:
        with suppress(AlreadyUndone):
            undo_answer(store, stored["answer"], label.undone_by)
            query = "UPDATE labels SET undone = ?, undone_from = 'the hub' WHERE answer = ?"
            store.execute(query, (label.undone, stored["answer"]))
    merge_label(store, incident.id, label, "the hub")
    show_label(store, incident)
    withdraw_names(store)


def _acknowledge(store: Store, row: sqlite3.Row, seen: AcknowledgementDecision) -> None:
    """One that has become worse meanwhile must be seen again."""
    at, by = (seen.at, seen.by) if seen.at and seen.by else (None, None)
    if at is None or at_least(seen.severity, row["severity"]):
        query = "UPDATE incidents SET acknowledged_at = ?, acknowledged_by = ? WHERE id = ?"
        store.execute(query, (at, by, row["id"]))


def _decide_block(store: Store, incident: str, decision: BlockDecision) -> None:
    current = {(block.id, block.incident) for block in stored_blocks.current_blocks(store)}
    if (decision.block, incident) not in current:
        raise InputError(f"block {decision.block} is not in force, and not waiting")
    if decision.sort == "approve":
        stored_blocks.approve_block(store, decision.block, decision.by)
    else:
        stored_blocks.lift_blocks(store, [decision.block], decision.by)
