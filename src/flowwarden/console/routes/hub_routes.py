"""A hub's routes: the one that sites call, and what people see and decide about sites."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from flowwarden.console.access import CALLER
from flowwarden.console.health_wording import HealthText, describe_sites
from flowwarden.console.routes.common import InScope, Number, OpenStore, Signed
from flowwarden.errors import InputError
from flowwarden.hub.mirror import hub_id
from flowwarden.hub.parcels import Receipt
from flowwarden.hub.reception import SITE_BLOCKS, ParcelRefused, Reception
from flowwarden.incidents.incident import SEVERITIES
from flowwarden.store.audit import record_action
from flowwarden.store.connection import Store
from flowwarden.store.database import open_store
from flowwarden.store.search import WAITING
from flowwarden.store.shared_sources import SharedSource, shared_sources
from flowwarden.store.site_links import queue_decision
from flowwarden.store.sites import linked_sites, site_names, site_number
from flowwarden.store.stored_blocks import BlockState
from flowwarden.store.stored_packets import ASKED_FOR, describe_packets, is_at_the_site
from flowwarden.text import moment

MAX_CALLS_AT_ONCE = 4  # of one site; a cut link leaves some hanging
SECONDS_FOR_A_PARCEL = 40
SOURCES_SHOWN, ENDED_BLOCKS_SHOWN = 10, 100
_CURRENT = (BlockState.WAITING, BlockState.ACTIVE)
router = APIRouter(tags=["sites"])


class SiteDoor:
    """Parcels are stored by one thread of their own, so that pages never queue behind them."""

    def __init__(self, reception: Reception, thread: ThreadPoolExecutor) -> None:
        self._reception, self._thread = reception, thread
        self._calls: Counter[int] = Counter()

    async def exchange(self, site: int, request: Request) -> Receipt:
        loop, reception = asyncio.get_running_loop(), self._reception
        self._calls[site] += 1
        try:
            if self._calls[site] > MAX_CALLS_AT_ONCE:
                raise ParcelRefused(429, "this site has too many requests open", 5)
            reception.admit(site)
            async with asyncio.timeout(SECONDS_FOR_A_PARCEL):
                content = await request.body()
            return await loop.run_in_executor(self._thread, reception.receive, site, content)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the parcel did not arrive whole") from None
        except ParcelRefused as refusal:
            if reception.is_worth_noting(site, refusal):
                text = f"The hub refused a request: {refusal}"
                self._thread.submit(reception.note_refusal, site, text)
            headers = {"Retry-After": str(refusal.seconds)} if refusal.seconds else None
            raise HTTPException(refusal.status, str(refusal), headers) from None
        finally:
            self._calls[site] -= 1


@contextmanager
def open_door(folder: Path) -> Iterator[SiteDoor]:
    with closing(open_store(folder)) as store, ThreadPoolExecutor(1, "parcels") as thread:
        yield SiteDoor(Reception(store), thread)


class SiteRow(BaseModel):
    name: str
    health: HealthText
    waiting: dict[str, int] = Field(description="By severity.")
    decisions: int = Field(description="How many the site has not fetched yet.")


class SiteBlockRow(BaseModel):
    site: str
    id: int = Field(description="At its site.")
    address: str
    incident: str
    summary: str
    state: BlockState
    status: str = Field(description="In a few words, with what the site's firewall has.")
    why: str
    created: datetime
    expires: datetime
    decided_by: str | None
    pending: Literal["approve", "lift"] | None = Field(description="On its way to the site.")


class SiteBlockDecision(Signed):
    site: str
    decision: Literal["approve", "lift"]


@router.post("/hub/exchange")
async def exchange(request: Request) -> Receipt:
    """For `watch` alone: it takes a site's changes, and gives that site's decisions."""
    return await request.app.state.door.exchange(CALLER.get().site, request)


@router.get("/sites")
def sites(store: OpenStore, scope: InScope) -> list[SiteRow]:
    """Of a hub, each site's health, the worst first. Empty on any other console."""
    described, names = describe_sites(store, scope), site_names(store)
    if not described:
        return []
    query = (
        "SELECT site, severity, count(*) FROM incidents INDEXED BY incidents_by_cause "
        f"WHERE {WAITING} AND {scope.incidents} GROUP BY site, severity"
    )
    waiting = {(site, severity): count for site, severity, count in store.execute(query)}
    queued = dict(store.execute("SELECT site, count(*) FROM decisions GROUP BY 1").fetchall())
    return [
        SiteRow(
            name=names[site],
            health=health,
            waiting={each: waiting.get((site, each), 0) for each in SEVERITIES},
            decisions=queued.get(site, 0),
        )
        for site, health in described.items()
    ]


@router.get("/sites/sources")
def sources(
    store: OpenStore,
    scope: InScope,
    incident: Annotated[str, Query(description="Only this one's, at any time.")] = "",
) -> list[SharedSource]:
    """Sources of incidents at several sites, one of which is the `site` that is asked for."""
    names = site_names(store)
    found = shared_sources(store, replace(scope, site=None), incident) if len(names) > 1 else []
    return [each for each in found if not scope.site or names[scope.site] in each.sites][
        :SOURCES_SHOWN
    ]


@router.get("/sites/blocks")
def site_blocks(store: OpenStore, scope: InScope, incident: str = "") -> list[SiteBlockRow]:
    """As the sites last reported them: those that wait or are in force, then the latest others."""
    pending = {
        (row["site"], body["block"]): body["sort"]
        for row in store.execute("SELECT * FROM decisions WHERE body LIKE '%\"block\":%'")
        if "block" in (body := store.decoded(row["body"]))
    }
    rows: list[dict[str, Any]] = []
    for site, name in linked_sites(store).items():
        for block in _blocks_of(store, site) if scope.site in (None, site) else ():
            here = hub_id(store, site, block["incident"]) or ""
            if incident in ("", here):
                ours = {"site": name, "incident": here, "pending": pending.get((site, block["id"]))}
                rows.append(block | ours)
    rows.sort(key=lambda row: (row["state"] not in _CURRENT, -row["created"]))
    shown = sum(row["state"] in _CURRENT for row in rows) + ENDED_BLOCKS_SHOWN
    return [
        SiteBlockRow.model_validate(row | {at: moment(row[at]) for at in ("created", "expires")})
        for row in rows[:shown]
    ]


def _blocks_of(store: Store, site: int) -> list[dict]:
    """A site that is cut off cannot say that a block has run out."""
    with store.at_site(site):
        blocks, now = store.fact(SITE_BLOCKS) or [], time.time_ns()
    over = {"state": "expired", "status": "expired"}
    return [b | over if b["state"] in _CURRENT and b["expires"] <= now else b for b in blocks]


@router.post("/sites/blocks/{id}")
def decide_block(store: OpenStore, id: Number, body: SiteBlockDecision) -> None:
    """Approves a site's waiting block, or lifts or declines one, when that site next calls."""
    states = _CURRENT[:1] if body.decision == "approve" else _CURRENT
    with store.transaction():
        site = site_number(store, body.site)
        block = next((b for b in _blocks_of(store, site) if b["id"] == id), None)
        if not block or block["state"] not in states:
            raise InputError(f"block {id} is not {' or '.join(states)}")
        decision = {"sort": body.decision, "block": id, "by": body.author}
        queue_decision(store, site, block["incident"], decision)
        ended = "declined" if block["state"] == BlockState.WAITING else "lifted"
        action = f"{'approved' if body.decision == 'approve' else ended} a block"
        incident = hub_id(store, site, block["incident"]) or ""
        record_action(store, body.author, action, block["address"], site, incident)


@router.post("/incidents/{id}/packets/request")
def ask_for_packets(store: OpenStore, id: str, signed: Signed) -> None:
    """The site sends them when it next calls. Asking again fetches what has been added since."""
    with store.transaction():
        row = describe_packets(store, id)
        if not row or not is_at_the_site(store, id):
            raise InputError("no site has packets of this incident to send")
        if row["absence"] != ASKED_FOR:
            site = store.value("SELECT site FROM incidents WHERE id = ?", id)
            query = "REPLACE INTO incident_packets (id, absence) VALUES (?, ?)"
            store.execute(query, (id, ASKED_FOR))
            queue_decision(store, site, id, {"sort": "packets", "by": signed.author})
            record_action(store, signed.author, "asked for packets", "", site, id)
