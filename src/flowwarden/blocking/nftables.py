"""Keeping an nftables table equal to the store's active blocks.

It runs as a process of its own, so that the one which reads packets never has CAP_NET_ADMIN.
Nothing from the store reaches `nft` but parsed addresses and whole numbers.
"""

import math
import os
import re
import shutil
import subprocess
import time
import zlib
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from threading import Event

from flowwarden.blocking.this_machine import local_protection
from flowwarden.errors import InputError
from flowwarden.io.progress import log
from flowwarden.store import stored_blocks
from flowwarden.store.connection import Store
from flowwarden.store.database import StoreError
from flowwarden.store.stored_blocks import LONGEST_BLOCK, BlockState
from flowwarden.text import SECOND

SECONDS_BETWEEN_LOOKS = 0.2
SECONDS_BETWEEN_RENEWALS = 10  # A reload of the machine's firewall may have removed the table.
Expiries = dict[IPv4Address | IPv6Address, int]


def table_name(folder: Path) -> str:
    """One for each state folder, so that two sensors on a machine leave each other's alone."""
    folder = folder.resolve()
    name = re.sub(r"[^A-Za-z0-9]", "_", folder.name)[:32]
    return f"flowwarden_{name}_{zlib.crc32(os.fsencode(folder)):08x}"


def ruleset(table: str, expiries: Expiries, now: int) -> str:
    """One transaction. The kernel ends each block on time, even if nothing of ours runs."""
    lines = [f"add table inet {table}", f"delete table inet {table}", f"table inet {table} {{"]
    for version in (4, 6):
        elements = ", ".join(
            f"{address} timeout {_timeout(expires - now)}"
            for address, expires in expiries.items()
            if address.version == version
        )
        listed = f" elements = {{ {elements} }};" if elements else ""
        lines.append(f"set blocked{version} {{ type ipv{version}_addr; flags timeout;{listed} }}")
    lines += [
        "chain prerouting {",  # both what is sent to this machine, and what it would route
        "type filter hook prerouting priority -300; policy accept;",
        "ip saddr @blocked4 drop",
        "ip6 saddr @blocked6 drop",
        "}",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _timeout(nanoseconds: int) -> str:
    seconds = int(min(max(math.ceil(nanoseconds / SECOND), 1), LONGEST_BLOCK.total_seconds()))
    return f"{seconds // 3600}h{seconds % 3600}s"


def enforce_blocks(store: Store, stop: Event) -> None:
    """Until `stop` is set. The table is then removed, as nobody could lift a block in it."""
    table = table_name(store.folder)
    _nft(ruleset(table, applied := _wanted(store), time.time_ns()))
    log.info("Enforcing the blocks of %s in the nftables table inet %s.", store.folder, table)
    renew_at = 0.0
    try:
        while True:
            wanted, is_due = _wanted(store), time.monotonic() >= renew_at
            if wanted != applied or is_due:
                _nft(ruleset(table, wanted, time.time_ns()))
                applied = wanted
                renew_at = time.monotonic() + SECONDS_BETWEEN_RENEWALS
                with suppress(StoreError):  # A full disk must not end the blocks.
                    store.set_fact("enforced", time.time_ns())
                    store.set_fact("in_nftables", {str(a): until for a, until in applied.items()})
            if stop.wait(SECONDS_BETWEEN_LOOKS):
                return
    finally:
        _nft(f"add table inet {table}\ndelete table inet {table}\n")
        with suppress(StoreError):
            store.set_fact("enforced", None)
            store.set_fact("in_nftables", None)


def _wanted(store: Store) -> Expiries:
    blockers, expiries = stored_blocks.blockers(store), Expiries()
    for block in stored_blocks.current_blocks(store):
        is_ours = blockers.get(block.blocker, {}).get("needs_nftables")
        if is_ours and block.state == BlockState.ACTIVE and (address := _blockable(block.address)):
            expiries[address] = max(block.expires, expiries.get(address, 0))
    return expiries


@lru_cache(maxsize=1 << 14)
def _blockable(text: str) -> IPv4Address | IPv6Address | None:
    """Checked again here: the process that wrote it reads hostile traffic."""
    try:
        address = ip_address(ip_address(text).packed)  # without an IPv6 scope, which is free text
    except ValueError:
        return None
    return None if local_protection(str(address)) else address


def _nft(script: str) -> None:
    program = shutil.which("nft", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if not program:
        raise InputError("blocking with nftables needs the program nft; install nftables")
    done = subprocess.run([program, "-f", "-"], input=script, capture_output=True, text=True)
    if "not permitted" in done.stderr:
        raise InputError("changing nftables needs CAP_NET_ADMIN; see docs/reference/blocking.md")
    if done.returncode:
        raise InputError(f"nft refused the rules: {done.stderr.strip().partition(chr(10))[0]}")
