"""Blocks, with those that wait for approval and those that were not made. Times: wall clock."""

import time
from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple

from flowwarden.errors import InputError
from flowwarden.store.connection import Store
from flowwarden.store.stored_health import read_health
from flowwarden.text import SECOND

LONGEST_BLOCK = timedelta(days=30)
MAX_ENDED = 10_000  # the latest are kept
SECONDS_UNTIL_UNENFORCED = 30


class BlockState(StrEnum):
    ACTIVE = "active"
    WAITING = "waiting"  # for an analyst's approval
    DRY_RUN = "dry-run"
    SPARED = "spared"  # by a safeguard
    LIFTED = "lifted"
    EXPIRED = "expired"  # never stored: active or waiting, and past its time


class Block(NamedTuple):
    id: int
    blocker: str  # the name of its [[block]] table
    address: str
    incident: str
    summary: str
    state: str
    why: str  # it is in this state, where that needs saying
    seconds: int  # that it lasts once it is active
    created: int
    expires: int
    decided: int | None = None  # when it was approved or lifted
    decided_by: str | None = None
    approved: int | None = None
    approved_by: str | None = None
    declined: bool = False  # lifted while it waited


class Enforcement(NamedTuple):
    """What the firewall has of a block, which may lag behind what was decided."""

    is_blocked: bool | None  # None if that is not known
    problem: str = ""  # why that differs from the block's state


_CURRENT = "state IN ('active', 'waiting') AND expires > :now"
_SELECT = f"SELECT {', '.join(Block._fields)} FROM blocks"


def add_block(store: Store, block: Block) -> None:
    """It gets the next id."""
    with store.transaction():
        names = Block._fields[1:]
        marks = ", ".join("?" * len(names))
        id = store.execute(f"INSERT INTO blocks ({', '.join(names)}) VALUES ({marks})", block[1:])
        store.execute(
            f"DELETE FROM blocks WHERE id <= :oldest AND NOT ({_CURRENT})",
            {"oldest": (id.lastrowid or 0) - MAX_ENDED, "now": time.time_ns()},
        )


def read_blocks(store: Store, most: int = -1) -> list[Block]:
    """Those in force or waiting, and then the others; the latest first."""
    return _read(store, f"1 ORDER BY {_CURRENT} DESC, id DESC LIMIT :most", most=most)


def current_blocks(store: Store) -> list[Block]:
    """In force or waiting, oldest first."""
    return _read(store, f"{_CURRENT} ORDER BY id")


def blocks_of(store: Store, blocker: str, address: str) -> list[Block]:
    return _read(store, "address = :address AND blocker = :by", address=address, by=blocker)


def blocks_of_incident(store: Store, incident: str) -> list[Block]:
    return _read(store, "incident = :incident ORDER BY id", incident=incident)


def count_unexpired(store: Store, blocker: str, state: BlockState) -> int:
    query = "SELECT count(*) FROM blocks WHERE blocker = ? AND state = ? AND expires > ?"
    return store.value(query, blocker, state, time.time_ns())


def _read(store: Store, condition: str, **values: object) -> list[Block]:
    now = time.time_ns()
    rows = store.execute(f"{_SELECT} WHERE {condition}", values | {"now": now})
    return [_as_of(Block(*row)._replace(declined=bool(row["declined"])), now) for row in rows]


def _as_of(block: Block, now: int) -> Block:
    if block.state == BlockState.ACTIVE and block.expires <= now:
        return block._replace(state=BlockState.EXPIRED.value)
    if block.state == BlockState.WAITING and block.expires <= now:
        return block._replace(state=BlockState.EXPIRED.value, why="nobody approved it")
    return block


def lift_blocks(store: Store, ids: list[int], by: str, why: str = "") -> None:
    """Also declines those that wait."""
    values = [{"id": id, "by": by, "why": why, "now": time.time_ns()} for id in ids]
    with store.transaction():
        store.executemany(
            "UPDATE blocks SET state = 'lifted', why = :why, decided = :now, decided_by = :by, "
            f"declined = state = 'waiting' WHERE id = :id AND {_CURRENT}",
            values,
        )


def approve_block(store: Store, id: int, by: str) -> None:
    with store.transaction():
        block, now = next(iter(_read(store, "id = :id", id=id)), None), time.time_ns()
        if block is None or block.state != BlockState.WAITING:
            raise InputError(f"block {id} is not waiting for approval")
        most = blockers(store).get(block.blocker, {}).get("max_blocks", 0)
        if count_unexpired(store, block.blocker, BlockState.ACTIVE) >= most:
            raise InputError(f"{block.blocker} has its {most} blocks (max_blocks); lift one first")
        store.execute(
            "UPDATE blocks SET state = 'active', why = '', expires = ?1, decided = ?2, "
            "decided_by = ?3, approved = ?2, approved_by = ?3 WHERE id = ?4",
            (now + block.seconds * SECOND, now, by, id),
        )


def labelled_normal(store: Store) -> list[int]:
    """The ids of current blocks whose incident an analyst has called normal."""
    is_normal = "EXISTS (SELECT 1 FROM incidents i WHERE i.id = incident AND label = 'normal')"
    return [block.id for block in _read(store, f"{_CURRENT} AND {is_normal}")]


def blockers(store: Store) -> dict[str, dict]:
    """By name, `max_blocks` and `needs_nftables` of the [[block]] tables that `watch` last had."""
    return store.fact("blockers") or {}


def is_unenforced(store: Store) -> bool:
    """Whether blocks are meant for nftables, but `flowwarden enforce` is not putting them there."""
    is_needed = any(each["needs_nftables"] for each in blockers(store).values())
    age = time.time_ns() - (store.fact("enforced") or 0)
    return is_needed and age > SECONDS_UNTIL_UNENFORCED * SECOND


def enforcements(store: Store, blocks: list[Block]) -> list[Enforcement]:
    """From what `watch` last had in its lists, and `enforce` in nftables. One for each block."""
    tables, lists, now = blockers(store), store.fact("listed") or {}, time.time_ns()
    in_nftables = {a for a, expires in (store.fact("in_nftables") or {}).items() if expires > now}
    is_watching = read_health(store)["status"] in ("watching", "blind")
    is_enforcing = not is_unenforced(store)
    query = (
        "SELECT max(id) FROM blocks WHERE blocker = ? AND address = ? "
        "AND state IN ('active', 'lifted') AND NOT declined"
    )

    def enforcement(block: Block) -> Enforcement:
        is_blocked: bool | None
        if tables.get(block.blocker, {}).get("needs_nftables"):
            is_blocked = block.address in in_nftables
            obstacle = "" if is_enforcing else "`flowwarden enforce` is not running"
            if is_blocked and obstacle:  # Its rules outlive it, but not a reboot.
                is_blocked = None
        else:
            listed = lists.get(block.blocker, {})
            is_blocked = block.address in listed.get("addresses", ())
            obstacle = listed.get("problem", "") if is_watching else "`watch` is not running"
        is_wanted = block.state == BlockState.ACTIVE
        if not is_wanted and is_blocked is not False:  # The entry may be that of a later block.
            is_own = store.value(query, block.blocker, block.address) == block.id
            is_blocked = is_blocked if is_own else False
        if is_blocked == is_wanted:
            return Enforcement(is_blocked)
        return Enforcement(is_blocked, obstacle or "the change is on its way to the firewall")

    return [enforcement(block) for block in blocks]


def block_status(block: Block, enforcement: Enforcement) -> str:
    """In a few words, which say "blocked" only of what is enforced."""
    if enforcement.is_blocked is None:
        return "perhaps blocked"
    if block.state == BlockState.ACTIVE:
        return "blocked" if enforcement.is_blocked else "not blocked yet"
    if enforcement.is_blocked:
        return "still blocked"
    if block.declined:
        return "declined"
    return "waits for approval" if block.state == BlockState.WAITING else block.state
