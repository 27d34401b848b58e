from fastapi import APIRouter
from pydantic import BaseModel, Field

from flowwarden.console.health_wording import HealthText, describe_health
from flowwarden.console.routes.common import IncidentRow, InScope, OpenStore
from flowwarden.console.routes.triage_routes import GroupRow, StoryRow, group_rows, waiting_stories
from flowwarden.store.scope import Scope
from flowwarden.store.search import count_incidents, count_waiting, incident_rows, most_urgent
from flowwarden.store.sites import used_sites
from flowwarden.store.traffic_history import TrafficHistory, read_timeline
from flowwarden.store.triage import waiting_groups

URGENT_SHOWN = 5
GROUPS_SHOWN = 8  # and as many more of those that are high
router = APIRouter(tags=["overview"])


class Status(BaseModel):
    health: HealthText
    waiting: dict[str, int] = Field(
        description="By severity: incidents that are neither acknowledged nor labelled normal."
    )
    sites: list[str] = Field(description="All that the store holds.")
    waiting_elsewhere: int = Field(description="Medium and high ones outside the site or range.")


class Overview(Status):
    incidents: int
    ongoing: int
    devices: int
    learned: int = Field(description="Devices that have a range of their own.")
    urgent: list[IncidentRow]
    groups: list[GroupRow] = Field(description="The first of /api/triage, and high ones.")
    groups_total: int
    stories: list[StoryRow]
    timeline: TrafficHistory | None


@router.get("/status")
def status(store: OpenStore, scope: InScope) -> Status:
    """How the sensor is, and how much is waiting."""
    waiting = count_waiting(store, scope)
    everywhere = waiting if scope == Scope() else count_waiting(store)
    return Status(
        health=describe_health(store, scope),
        waiting=waiting,
        sites=list(used_sites(store).values()),
        waiting_elsewhere=sum(everywhere[each] - waiting[each] for each in ("medium", "high")),
    )


@router.get("/overview")
def overview(store: OpenStore, scope: InScope) -> Overview:
    """The status, the most urgent incidents, and traffic over time."""
    devices = f"SELECT count(*) FROM devices WHERE {scope.devices}"
    urgent = incident_rows(store, most_urgent(store, scope, URGENT_SHOWN))
    groups = waiting_groups(store, scope)
    high = [group for group in groups[GROUPS_SHOWN:] if group.severity == "high"]
    return Overview(
        **dict(status(store, scope)),
        incidents=count_incidents(store, scope),
        ongoing=count_incidents(store, scope, "status = 'open'"),
        devices=store.value(devices),
        learned=store.value(f"{devices} AND known"),
        urgent=[IncidentRow(**row) for row in urgent],
        groups=group_rows(store, groups[:GROUPS_SHOWN] + high[:GROUPS_SHOWN]),
        groups_total=len(groups),
        stories=waiting_stories(store, scope),
        timeline=read_timeline(store, scope),
    )
