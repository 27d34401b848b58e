from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import Limit, Number, OpenStore, Signed
from flowwarden.errors import InputError
from flowwarden.store import stored_blocks
from flowwarden.store.stored_blocks import BlockState
from flowwarden.store.stored_excuses import excuses_by_rule, read_excuses
from flowwarden.text import moment

router = APIRouter(tags=["blocks"])
_TIMES = ("created", "expires", "decided", "approved", "start", "end")


class BlockRow(BaseModel):
    id: int
    blocker: str = Field(description="The name of its table in the site file.")
    address: str
    incident: str
    summary: str
    state: BlockState
    why: str
    seconds: int = Field(description="How long it lasts once it is active.")
    created: datetime
    expires: datetime
    decided: datetime | None = Field(description="When it was approved or lifted.")
    decided_by: str | None
    approved: datetime | None = None
    approved_by: str | None = None
    declined: bool = False
    is_blocked: bool | None = Field(None, description="In the firewall; null if that is not known.")
    problem: str = Field("", description="Why that differs from `state`.")
    status: str = Field("", description="Both, in a few words.")


class BlockList(BaseModel):
    items: list[BlockRow]
    configured: bool = Field(description="Whether the site file of `watch` has a [[block]] table.")
    unenforced: bool = Field(description="Whether nftables is wanted, but nothing writes to it.")


class AllowedRow(BaseModel):
    rule: str
    kind: str
    source: str
    target: str
    start: datetime
    end: datetime


class AllowedList(BaseModel):
    items: list[AllowedRow]
    by_rule: dict[str, int]


@router.get("/blocks")
def blocks(store: OpenStore, limit: Limit = 100, incident: str = "") -> BlockList:
    """All that are in force or waiting, and then the latest `limit` others; or an incident's."""
    if incident:
        rows = stored_blocks.blocks_of_incident(store, incident)
    else:
        rows = stored_blocks.read_blocks(store, len(stored_blocks.current_blocks(store)) + limit)
    return BlockList(
        items=[
            BlockRow(
                **_with_moments(row._asdict()),
                **enforcement._asdict(),
                status=stored_blocks.block_status(row, enforcement),
            )
            for row, enforcement in zip(rows, stored_blocks.enforcements(store, rows), strict=True)
        ],
        configured=bool(stored_blocks.blockers(store)),
        unenforced=stored_blocks.is_unenforced(store),
    )


@router.post("/blocks/{id}/lift")
def lift(store: OpenStore, id: Number, body: Signed) -> dict[str, int]:
    """Ends it now, or declines it. Its incident will not block that address again."""
    if not any(block.id == id for block in stored_blocks.current_blocks(store)):
        raise InputError(f"block {id} is not in force, and not waiting")
    stored_blocks.lift_blocks(store, [id], body.author)
    return {"id": id}


@router.post("/blocks/{id}/approve")
def approve(store: OpenStore, id: Number, body: Signed) -> dict[str, int]:
    stored_blocks.approve_block(store, id, body.author)
    return {"id": id}


@router.get("/allowed")
def allowed(store: OpenStore, limit: Limit = 50) -> AllowedList:
    """What the site file's allow rules kept from being reported, the latest first."""
    rows = [AllowedRow(**_with_moments(row._asdict())) for row in read_excuses(store, limit)]
    return AllowedList(items=rows, by_rule=excuses_by_rule(store))


def _with_moments(row: dict) -> dict:
    return row | {name: moment(row[name]) for name in _TIMES if row.get(name) is not None}
