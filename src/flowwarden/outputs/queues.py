"""Which queue in the store belongs to which output, after the site file has been edited.

An output without a `name` is called by its position in the file, which changes when another is
removed. So it is recognised by where it delivers to.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from flowwarden.io.progress import log
from flowwarden.outputs.destination import Destination
from flowwarden.store.connection import Store
from flowwarden.store.outbox import delivery_positions, last_position, save_delivery
from flowwarden.text import counted

_FACT = "queues"
_ADDRESS_KEYS = ("url", "path", "topic")
_BY_POSITION = re.compile(r"(file|syslog|webhook|mqtt)(?:-\d+)?")


class _Owner(NamedTuple):
    """The output that a queue had last."""

    name: str  # its own; empty if it had none
    kind: str
    address: str  # a hash, since a URL may hold a secret
    is_current: bool = True  # whether it was in the site file as last read


def queues_of(destinations: Mapping[str, Destination], store: Store) -> dict[str, str]:
    """By each output's name, the key under which the store remembers how far it has come."""
    with store.transaction(), store.at_site(1):
        positions = delivery_positions(store)
        saved = {key: _Owner(*owner) for key, owner in (store.fact(_FACT) or {}).items()}
        free = {key: saved.get(key) or _earlier_owner(key) for key in positions}
        wanted = {name: _owner(destination) for name, destination in destinations.items()}
        keys = _recognised(wanted, free)
        for name, owner in wanted.items():
            if name not in keys:
                keys[name] = _unused_key(name, {*positions, *keys.values()})
                # Its address may have been corrected. Better a revision twice than never.
                gone = [k for k, old in free.items() if old.is_current and old.kind == owner.kind]
                start = min((positions[key] for key in gone), default=last_position(store))
                save_delivery(store, keys[name], start)
        _report_waiting(free, positions, last_position(store))
        owners = {key: old._replace(is_current=False) for key, old in free.items()}
        store.set_fact(_FACT, owners | {keys[name]: owner for name, owner in wanted.items()})
    return keys


def _recognised(wanted: dict[str, _Owner], free: dict[str, _Owner]) -> dict[str, str]:
    """By its own name, else by its address, else by its order among those whose address changed.

    The queues that are taken leave `free`.
    """
    keys: dict[str, str] = {}
    for field in ("name", "address"):
        for name, owner in wanted.items():
            mark = getattr(owner, field)
            fitting = [key for key, old in free.items() if mark and getattr(old, field) == mark]
            if fitting and name not in keys:
                keys[name] = max(fitting, key=lambda key: free[key].is_current)
                del free[keys[name]]
    for kind in {owner.kind for owner in wanted.values()}:
        names = [name for name, owner in wanted.items() if owner.kind == kind and name not in keys]
        gone = [key for key, old in free.items() if old.is_current and old.kind == kind]
        for name, key in zip(names, gone, strict=True) if len(names) == len(gone) else ():
            keys[name] = key
            del free[key]
    return keys


def _owner(destination: Destination) -> _Owner:
    kind = type(destination).__name__.lower()
    address = repr([kind, *(str(getattr(destination, key, "")) for key in _ADDRESS_KEYS)])
    return _Owner(destination.name, kind, hashlib.sha256(address.encode()).hexdigest()[:32])


def _earlier_owner(key: str) -> _Owner:
    """Earlier releases kept only the name."""
    by_position = _BY_POSITION.fullmatch(key)
    return _Owner("", by_position[1], "") if by_position else _Owner(key, "", "", False)


def _unused_key(name: str, used: set[str]) -> str:
    return _unused_key(f"{name}+", used) if name in used else name


def _report_waiting(free: dict[str, _Owner], positions: dict[str, int], last: int) -> None:
    for key, old in free.items():
        if old.is_current and positions[key] < last:
            log.warning(
                "%s no longer in the site file. Its %s will wait, in case it comes back.",
                f"Output {old.name} is" if old.name else f"A {old.kind} output is",
                counted(last - positions[key], "undelivered revision"),
            )
