import json
import sqlite3
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import IncidentRow, InScope, LabelRow, OpenStore, label_rows
from flowwarden.hub.unsent import MAX_LIST_ROWS
from flowwarden.incidents.label_terms import counted_thing
from flowwarden.incidents.window_features import FEATURES, Feature
from flowwarden.store.connection import Store
from flowwarden.store.device_peers import (
    NameGroup,
    PeerGroup,
    name_groups,
    peer_groups,
    unlisted_packets,
)
from flowwarden.store.inventory import (
    InventoryEntry,
    count_entries,
    device_entries,
    inventory_entry,
    seen_times,
)
from flowwarden.store.scope import Scope
from flowwarden.store.search import Search, find_incidents
from flowwarden.store.sites import linked_sites, site_names
from flowwarden.store.stored_devices import MAX_ENTRIES, holder_at, leases
from flowwarden.store.stored_labels import STANDING
from flowwarden.store.story import read_story
from flowwarden.store.traffic_history import TrafficHistory, read_timeline

ENTRIES_SHOWN = 200  # of each list
LABELS_SHOWN = 20
_TABLES = {  # behind each list
    "habits": ("habits", "topics"),
    "conversations": ("conversations", "links"),
    "operations": ("operations",),
}
_LABELS = f"""
SELECT * FROM labels WHERE site = ?1 AND {STANDING} AND (
    device IN (SELECT value FROM json_each(?2)) OR EXISTS (
        SELECT 1 FROM incident_addresses
        WHERE id = incident AND role = 'source' AND address IN (SELECT value FROM json_each(?2))))
ORDER BY id DESC LIMIT {LABELS_SHOWN}
"""
router = APIRouter(tags=["devices"])


class Usual(BaseModel):
    """The most that was seen in a minute while learning."""

    feature: str
    text: str
    unit: str
    client: float | None = None
    server: float | None = None


class OperationRow(BaseModel):
    first_seen: datetime | None = Field(description="Null if only the model knows of it.")
    last_seen: datetime | None
    learned: bool
    direction: str
    peer: str
    protocol: str
    operation: str
    object: str
    effect: str


class StepRow(BaseModel):
    time: datetime
    sort: str
    text: str
    role: str = Field(description="Its own in the incident: source or target.")
    incident: IncidentRow | None


class DeviceDetail(BaseModel):
    address: str
    site: str
    device: InventoryEntry | None = Field(None, description="Null if it is no device of the site.")
    usual: list[Usual] = []
    habits: list[NameGroup] = []
    conversations: list[PeerGroup] = []
    unlisted_packets: int = Field(0, description="Its own that no conversation holds.")
    operations: list[OperationRow] = []
    totals: dict[str, int] = Field({}, description="Of those three lists, which may be cut short.")
    full_at: dict[str, int] = Field(
        {}, description="For those of them that have lost rows, how many the store keeps."
    )
    is_from_site: bool = Field(False, description="Whether this is a hub's copy.")
    timeline: TrafficHistory | None = None
    story: list[StepRow] = Field(description="Incidents and firsts, the oldest first.")
    story_is_cut: bool
    labels: list[LabelRow]


@router.get("/device")
def device(
    store: OpenStore,
    scope: InScope,
    address: Annotated[str, Query(min_length=1)],
    id: Annotated[str, Query(description="Which of the devices that had the address.")] = "",
    at: Annotated[datetime | None, Query(description="Or: the one that had it then.")] = None,
) -> DeviceDetail:
    """A device, or any address or sensor that an incident or a label names."""
    site, number = _locate(store, scope, address, id, Scope.of(store, until=at).until)
    scope = replace(scope, site=site)
    facts = _facts(store, scope, number) if number else {}
    addresses = facts["device"].addresses if number else [address]
    story = read_story(store, scope, addresses, number)
    labels = store.execute(_LABELS, (site, json.dumps(addresses))).fetchall()
    return DeviceDetail(
        address=address,
        site=site_names(store)[site],
        **facts,
        story=[StepRow.model_validate(vars(step)) for step in story.steps],
        story_is_cut=story.is_cut,
        labels=label_rows(store, labels),
    )


def _locate(store: Store, scope: Scope, address: str, id: str, time: int) -> tuple[int, int | None]:
    """The site, and the device's number if it is one."""
    for site in scope.sites(store):
        if number := store.value("SELECT number FROM devices WHERE site = ? AND id = ?", site, id):
            return site, number
        if holders := leases(store, site, [address]).get(address):
            return site, holder_at(holders, time)
    for site in scope.sites(store):
        labelled = store.value("SELECT 1 FROM labels WHERE site = ? AND device = ?", site, address)
        if labelled or find_incidents(store, Search(device=address), Scope(site), 1):
            return site, None
    raise HTTPException(404, "Nothing is stored about this address.")


def _facts(store: Store, scope: Scope, number: int) -> dict[str, Any]:
    def dated(rows: list[sqlite3.Row]) -> list[dict[str, Any]]:
        return [dict(row) | seen_times(row) for row in rows]

    usual = store.decoded(store.value("SELECT usual FROM devices WHERE number = ?", number))
    habits, habit_count = name_groups(store, number, scope, ENTRIES_SHOWN)
    peers, peer_count = peer_groups(store, number, scope, ENTRIES_SHOWN)
    operation_count = count_entries(store, "operations", number, scope)
    is_from_site = scope.site in linked_sites(store)
    return {
        "device": inventory_entry(store, number),
        "usual": _usual(usual),
        "habits": habits,
        "operations": dated(device_entries(store, "operations", number, scope, ENTRIES_SHOWN)),
        "conversations": peers,
        "unlisted_packets": unlisted_packets(store, number),
        "totals": {
            "habits": habit_count,
            "conversations": peer_count,
            "operations": operation_count,
        },
        "full_at": _full_lists(store, number, MAX_LIST_ROWS if is_from_site else MAX_ENTRIES),
        "is_from_site": is_from_site,
        "timeline": read_timeline(store, scope, number),
    }


def _full_lists(store: Store, number: int, most: int) -> dict[str, int]:
    query = "SELECT count(*) FROM {} WHERE device = ?"
    return {
        name: most
        for name, tables in _TABLES.items()
        if any(store.value(query.format(table), number) >= most for table in tables)
    }


def _heading(feature: Feature) -> str:
    text = f"{'bytes ' if feature.unit == 'bytes' else ''}{counted_thing(feature.name)}"
    return text[0].upper() + text[1:]


def _usual(peaks: list[dict[str, Any]]) -> list[Usual]:
    by_role: dict[str, dict[str, float]] = {}
    for peak in peaks:
        role, name, _ = peak["feature"].split(".")
        by_role.setdefault(name, {})[role] = peak["value"]
    return [
        Usual(feature=each.name, text=_heading(each), unit=each.unit, **by_role[each.name])
        for each in FEATURES
        if each.name in by_role
    ]
