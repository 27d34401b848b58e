"""Blocks, and what the allow rules excused, in a state folder."""

from contextlib import closing
from ipaddress import ip_address
from threading import Event
from typing import Any

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.io.progress import log
from flowwarden.store import stored_blocks
from flowwarden.store.answers import login_name
from flowwarden.store.connection import Store
from flowwarden.store.database import open_store
from flowwarden.store.stored_blocks import Block, BlockState
from flowwarden.store.stored_excuses import read_excuses
from flowwarden.text import rfc3339

_TIMES = ("created", "expires", "decided", "approved", "start", "end")


def blocks(state: PathLike) -> list[dict[str, Any]]:
    """Every block, with those that wait, ended or were not made. The current ones come first.

    Args:
        state: The folder of a `watch`.
    """
    with closing(open_store(state)) as store:
        if stored_blocks.is_unenforced(store):
            log.warning("`flowwarden enforce` is not running, so nothing is blocked in nftables.")
        found = stored_blocks.read_blocks(store)
        return [
            _as_json(block._asdict() | enforcement._asdict())
            for block, enforcement in zip(
                found, stored_blocks.enforcements(store, found), strict=True
            )
        ]


def lift_block(state: PathLike, which: str | int) -> list[str]:
    """End a block now, or decline one that waits. Returns the addresses that are free again.

    Args:
        state: The folder of a `watch`.
        which: An address, a block's number, or "all".
    """
    with closing(open_store(state)) as store:
        chosen = _chosen(store, str(which))
        if not chosen and which != "all":
            raise InputError(f"{which} is not blocked, and no block of it is waiting")
        stored_blocks.lift_blocks(store, [block.id for block in chosen], login_name())
    return list(dict.fromkeys(block.address for block in chosen))


def approve_block(state: PathLike, which: str | int) -> None:
    """Put in force a block that waits for approval.

    Args:
        state: The folder of a `watch`.
        which: An address, or a block's number.
    """
    with closing(open_store(state)) as store, store.transaction():
        chosen = [] if which == "all" else _chosen(store, str(which))
        if not (waiting := [block for block in chosen if block.state == BlockState.WAITING]):
            raise InputError(f"no block of {which} is waiting for approval")
        for block in waiting:
            stored_blocks.approve_block(store, block.id, login_name())


def enforce(state: PathLike, stop: Event | None = None) -> None:
    """Keep the active blocks in an nftables table. It needs CAP_NET_ADMIN.

    Args:
        state: The folder of a `watch`.
        stop: Once it is set, the table is removed and the call returns.
    """
    from flowwarden.blocking.nftables import enforce_blocks

    with closing(open_store(state)) as store:
        enforce_blocks(store, stop or Event())


def allowed(state: PathLike) -> list[dict[str, Any]]:
    """What the site file's allow rules kept from being reported, the latest first.

    Args:
        state: The folder of a `watch` or `scan`.
    """
    with closing(open_store(state)) as store:
        return [_as_json(excuse._asdict()) for excuse in read_excuses(store)]


def _chosen(store: Store, which: str) -> list[Block]:
    if which != "all" and not which.isdecimal():
        try:
            which = str(ip_address(which.strip()))
        except ValueError:
            raise InputError(f"{which} is no address, and no block's number") from None
    current = stored_blocks.current_blocks(store)
    return [block for block in current if which in ("all", str(block.id), block.address)]


def _as_json(record: dict[str, Any]) -> dict[str, Any]:
    return record | {name: rfc3339(record[name]) for name in _TIMES if record.get(name) is not None}
