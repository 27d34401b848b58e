from fastapi import APIRouter
from pydantic import BaseModel, Field

from flowwarden.console.health_wording import HealthText, describe_health
from flowwarden.console.routes.common import IncidentRow, InScope, OpenStore
from flowwarden.store.scope import Scope
from flowwarden.store.search import count_incidents, count_waiting, incident_rows, most_urgent
from flowwarden.store.sites import used_sites
from flowwarden.store.traffic_history import TrafficHistory, read_timeline

URGENT_SHOWN = 5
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
    return Overview(
        **dict(status(store, scope)),
        incidents=count_incidents(store, scope),
        ongoing=count_incidents(store, scope, "status = 'open'"),
        devices=store.value(devices),
        learned=store.value(f"{devices} AND known"),
        urgent=[IncidentRow(**row) for row in urgent],
        timeline=read_timeline(store, scope),
    )
