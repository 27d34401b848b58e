from dataclasses import asdict, dataclass, field
from ipaddress import ip_address
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import InScope, Limit, Offset, OpenStore, Page
from flowwarden.store.inventory import InventoryEntry, find_devices, inventory_entry
from flowwarden.store.search import count_waiting, search_networks, search_words
from flowwarden.store.site_map import SiteMap, site_map
from flowwarden.store.sites import site_names
from flowwarden.store.trouble import (
    MAX_MARKED,
    Stranger,
    leading_parties,
    troubles_of,
    waiting_sides,
)
from flowwarden.text import is_address

STRANGERS_SHOWN = 50
router = APIRouter(tags=["devices"])


@dataclass
class DeviceRow(InventoryEntry):
    waiting: int = 0  # incidents that name it
    severity: str | None = None  # the worst of those
    by_severity: dict[str, int] = field(default_factory=dict)


class StrangerRow(BaseModel):
    site: str
    address: str
    role: str
    waiting: int
    severity: str
    by_severity: dict[str, int]


class DevicePage(Page[DeviceRow]):
    marked: int | None = Field(description="If not all waiting incidents count, how many do.")
    others: list[StrangerRow] = Field(
        description="What waiting incidents name besides devices: addresses, and sensors."
    )
    others_total: int


@router.get("/devices")
def devices(
    store: OpenStore, scope: InScope, search: str = "", offset: Offset = 0, limit: Limit = 50
) -> DevicePage:
    """Those in trouble first, then by address."""
    incidents, names = waiting_sides(store, scope), site_names(store)
    troubles = troubles_of(incidents)
    ranks = {party: rank for rank, party in enumerate(troubles)}
    found = sorted(find_devices(store, scope, search), key=lambda n: ranks.get(n, len(ranks)))
    items = []
    for number in found[offset : offset + limit]:
        items.append(item := DeviceRow(**vars(inventory_entry(store, number))))
        if trouble := troubles.get(number):
            item.waiting, item.severity = trouble.waiting, trouble.severity
            item.by_severity = trouble.by_severity
    words, networks = search_words(search), search_networks(search)
    others = [
        party
        for party in dict.fromkeys([*leading_parties(incidents), *troubles])  # the map's first
        if isinstance(party, Stranger)
        if all(word in f" {party.address} ".casefold() for word in words)
        if all(is_address(party.address) and ip_address(party.address) in n for n in networks)
    ]
    return DevicePage(
        items=items,
        total=len(found),
        offset=offset,
        limit=limit,
        marked=MAX_MARKED if sum(count_waiting(store, scope).values()) > MAX_MARKED else None,
        others=[
            StrangerRow(
                site=names[party.site],
                address=party.address,
                waiting=troubles[party].waiting,
                **asdict(troubles[party]),
            )
            for party in others[:STRANGERS_SHOWN]
        ],
        others_total=len(others),
    )


@router.get("/map")
def map_of_site(
    store: OpenStore, scope: InScope, most: Annotated[int, Query(ge=10, le=200)] = 41
) -> SiteMap:
    """At most `most` nodes. On a larger site, the other devices are grouped by subnet."""
    return site_map(store, scope, most)
