from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import (
    IncidentBody,
    IncidentIds,
    IncidentRow,
    InScope,
    LabelRow,
    Limit,
    Number,
    Offset,
    OpenStore,
    Page,
    Signed,
    label_rows,
)
from flowwarden.console.routes.packet_routes import KeptPackets, kept_packets
from flowwarden.console.routes.triage_routes import StoryRow
from flowwarden.network.detections.catalogue import kind_named
from flowwarden.store.attack_stories import stories_of
from flowwarden.store.incident_pictures import Picture, picture_of
from flowwarden.store.notes import MAX_NOTE_LENGTH, add_note, delete_note, read_notes
from flowwarden.store.review_queue import offered_kinds
from flowwarden.store.search import MAX_COUNTED, Search, find_incidents, incident_rows, stored_kinds
from flowwarden.store.stored_incidents import acknowledge, read_incident
from flowwarden.store.stored_labels import Offer, standing_label
from flowwarden.store.stored_packets import is_at_the_site
from flowwarden.text import moment

router = APIRouter(tags=["incidents"])


class Acknowledgement(BaseModel):
    author: str
    time: datetime


class NoteRow(BaseModel):
    id: int
    author: str
    created: datetime
    text: str


class NewNote(Signed):
    text: str = Field(max_length=MAX_NOTE_LENGTH)


class IncidentDetail(BaseModel):
    incident: IncidentBody
    acknowledgement: Acknowledgement | None
    label: LabelRow | None = Field(description="With no `incident.label`, it has been outgrown.")
    advice: list[str]
    kinds: list[str] = Field(description="Names to offer for it.")
    offer: Offer = Field(description="What calling it normal would excuse.")
    picture: Picture | None = Field(description="Its times are UTC nanoseconds.")
    stories: list[StoryRow] = Field(description="Those that it is a step of.")
    notes: list[NoteRow]
    packets: KeptPackets | str = Field(description="Or why none are kept.")
    packets_at_site: bool = Field(description="At a hub: whether its site can be asked for them.")


class Acknowledging(Signed):
    incidents: IncidentIds
    acknowledged: bool = True


@router.get("/incidents")
def incidents(
    store: OpenStore,
    scope: InScope,
    search: Annotated[Search, Depends()],
    offset: Offset = 0,
    limit: Limit = 50,
) -> Page[IncidentRow]:
    """The latest first; but of those that wait, the worst.

    `severity` is the lowest wanted, and every word of `search` must occur.
    An `offset` past the end gives the last page.
    """
    most = max(MAX_COUNTED, offset + 2 * limit)
    found = find_incidents(store, search, scope, most + 1)
    offset = min(offset, max(len(found) - 1, 0) // limit * limit)
    items = [IncidentRow(**row) for row in incident_rows(store, found[offset : offset + limit])]
    total = min(len(found), most)
    return Page(items=items, total=total, offset=offset, limit=limit, more=len(found) > most)


@router.get("/incidents/{id}")
def incident(store: OpenStore, id: str) -> IncidentDetail:
    """One incident with its evidence, and what to check next."""
    row = store.execute("SELECT rowid, * FROM incidents WHERE id = ?", (id,)).fetchone()
    if row is None:
        raise HTTPException(404, "No such incident is stored. Old ones are dropped; labels stay.")
    record = next(incident_rows(store, [row["rowid"]]))
    body = IncidentBody(**record)
    by, label = row["acknowledged_by"], standing_label(store, id)
    whole = read_incident(store, id)
    return IncidentDetail(
        incident=body,
        acknowledgement=by and Acknowledgement(author=by, time=moment(row["acknowledged_at"])),
        label=label_rows(store, [label])[0] if label else None,
        advice=kind_named(body.label, body.kind).what_to_check,
        kinds=offered_kinds(store, body.kind),
        offer=Offer.of(record),
        picture=picture_of(store, whole, row["site"]) if whole else None,
        stories=[StoryRow.of(story) for story in stories_of(store, record, row["site"])],
        packets=kept_packets(store, id),
        packets_at_site=is_at_the_site(store, id),
        notes=[
            NoteRow.model_validate(dict(note) | {"created": moment(note["created"])})
            for note in read_notes(store, id)
        ],
    )


@router.post("/incidents/{id}/notes")
def note(store: OpenStore, id: str, new: NewNote) -> dict[str, int]:
    """An incident that has a note is never dropped."""
    return {"note": add_note(store, id, new.text, new.author)}


@router.post("/notes/{number}/delete")
def remove_note(store: OpenStore, number: Number, signed: Signed | None = None) -> dict[str, bool]:
    return {"deleted": delete_note(store, number, (signed or Signed()).author)}


@router.get("/kinds")
def kinds(store: OpenStore, scope: InScope) -> list[str]:
    """The kinds of the stored incidents."""
    return stored_kinds(store, scope)


@router.post("/acknowledgements")
def acknowledgements(store: OpenStore, change: Acknowledging) -> dict[str, int]:
    """Marks incidents as seen, until their severity rises. It teaches the detector nothing."""
    by = change.author if change.acknowledged else None
    return {"changed": acknowledge(store, change.incidents, by)}
