"""Groups of alike incidents, stories, and the acknowledgements that can be undone."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import (
    MAX_NUMBER,
    IncidentRow,
    InScope,
    Limit,
    Number,
    Offset,
    OpenStore,
    Page,
    Signed,
)
from flowwarden.store import triage
from flowwarden.store.attack_stories import AttackStory, stories_among
from flowwarden.store.connection import Store
from flowwarden.store.scope import Scope
from flowwarden.store.search import incident_rows, most_urgent
from flowwarden.text import moment

STORIES_AMONG = 500  # the most urgent incidents
router = APIRouter(tags=["triage"])


class GroupRow(BaseModel):
    key: str = Field(description="For `group` in /api/incidents.")
    count: int
    start: datetime
    end: datetime
    newest: int = Field(description="Sent back when acknowledging, so that later ones still wait.")
    incident: IncidentRow = Field(description="The one that was stored last.")


class StoryRow(BaseModel):
    address: str
    site: str
    text: str
    steps: list[IncidentRow]
    left_out: int

    @classmethod
    def of(cls, story: AttackStory) -> Self:
        return cls.model_validate(vars(story) | {"text": story.text, "steps": story.steps})


class Triage(Page[GroupRow]):
    stories: list[StoryRow]


class GroupToAcknowledge(Signed):
    key: str = Field(min_length=1, max_length=1000)
    newest: Annotated[int, Field(ge=0, le=MAX_NUMBER)]


class AcknowledgedRow(BaseModel):
    id: str = Field(description="By which it is undone.")
    time: datetime
    count: int
    incident: IncidentRow


def group_rows(store: Store, groups: list[triage.AlikeGroup]) -> list[GroupRow]:
    newest = incident_rows(store, [group.newest for group in groups])
    return [
        GroupRow.model_validate(
            vars(group) | {"start": moment(group.start), "end": moment(group.end), "incident": row}
        )
        for group, row in zip(groups, newest, strict=True)
    ]


def waiting_stories(store: Store, scope: Scope) -> list[StoryRow]:
    return [StoryRow.of(s) for s in stories_among(store, most_urgent(store, scope, STORIES_AMONG))]


@router.get("/triage")
def groups(store: OpenStore, scope: InScope, offset: Offset = 0, limit: Limit = 50) -> Triage:
    """What waits, in groups of one site, kind, severity and cause. The rare ones come first."""
    found = triage.waiting_groups(store, scope)
    offset = min(offset, max(len(found) - 1, 0) // limit * limit)
    return Triage(
        items=group_rows(store, found[offset : offset + limit]),
        total=len(found),
        offset=offset,
        limit=limit,
        stories=waiting_stories(store, scope),
    )


@router.post("/triage/acknowledge")
def acknowledge_group(
    store: OpenStore, scope: InScope, group: GroupToAcknowledge
) -> dict[str, int | str]:
    """Within the site and time range given. Returns how many, and the `id` that undoes it."""
    with store.transaction():
        ids = triage.acknowledge_group(store, scope, group.key, group.newest, group.author)
        time = ids and store.value("SELECT acknowledged_at FROM incidents WHERE id = ?", ids[0])
    return {"changed": len(ids), "id": str(time or 0)}


@router.get("/acknowledgements")
def acknowledgements(
    store: OpenStore, scope: InScope, offset: Offset = 0, limit: Limit = 10
) -> Page[AcknowledgedRow]:
    """One for each time that someone acknowledged incidents, the latest first."""
    found = triage.acknowledgements(store, scope, offset, limit + 1)
    newest = incident_rows(store, [each.newest for each in found[:limit]])
    items = [
        AcknowledgedRow(
            id=str(each.time), time=moment(each.time), count=each.count, incident=IncidentRow(**row)
        )
        for each, row in zip(found, newest, strict=False)
    ]
    total = offset + len(found)
    return Page(items=items, total=total, offset=offset, limit=limit, more=len(found) > limit)


@router.post("/acknowledgements/{id}/undo")
def undo(store: OpenStore, id: Number) -> dict[str, int]:
    """Its incidents wait again."""
    return {"changed": triage.undo_acknowledgement(store, id)}
