"""What release 0.1.0 had learned when it saved a checkpoint, as a checkpoint of today.

The notes go on, with the addresses and links that they need. Open windows and cases do not.
"""

import numpy as np

from flowwarden.network.name_book import Names
from flowwarden.network.saved_state import pack_state
from flowwarden.network.windows.upkeep import columns_of
from flowwarden.packing import Packed

_FEATURES = (
    *("connections", "sessions", "broker_sessions", "unanswered", "peers", "dead_ports"),
    *("probed_hosts", "logins", "open_connections", "beats", "lone_packets", "upload", "download"),
    *("mqtt_connects", "refused_logins", "long_keep_alives", "publishes", "published_bytes"),
    *("topics", "subscriptions", "reserved_topics", "violations"),
)


def _records(size: int, **fields: tuple[object, int]) -> np.dtype:
    """The fields that are still wanted, each with its type and offset."""
    formats, offsets = zip(*fields.values(), strict=True)
    layout = {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size}
    return np.dtype(layout)  # type: ignore[call-overload]


def _numbers(*names: str, at: int = 0) -> dict[str, tuple[object, int]]:
    types = {"high": "u8", "low": "u8"}
    return {name: (types.get(name, "i8"), at + 8 * place) for place, name in enumerate(names)}


_WINDOWS = {
    "clock": _records(
        216, tick=("i8", 0), starts=("4i8", 8), **_numbers("devices", "links", at=120)
    ),
    "devices": _records(
        64, **_numbers("key", "high", "low", "first", "last", "last_sent"), is_real=("?", 60)
    ),
    "links": _records(
        104,
        **_numbers("key", "tick", "first", "last", "opened"),
        dead_tick=("i8", 48),
        dst_port=("u2", 94),
        protocol=("u1", 96),
        is_answered=("?", 97),
        is_group=("?", 100),
    ),
}
_NOTES = {
    "roster": _records(
        64, **_numbers("high", "low", "key", "first", "last", "minutes", "heard", "pause")
    ),
    "sample": _records(
        128,
        **_numbers("start", "key", "high", "low"),
        role=("u1", 36),
        scale=("u1", 37),
        counts=("22f4", 40),
    ),
}


def is_of_format_1(packed: Packed) -> bool:
    return "parts" in packed.facts


def migrate_checkpoint(old: Packed) -> Packed:
    new, windows = Packed(), _by_name(old.part("windows"), _WINDOWS)
    windows.arrays |= dict.fromkeys(("counts", "handled", "link_counts"), np.zeros(0))
    new.put("windows", windows)
    hosts, clients = map(dict, old.facts["names"])
    new.put("core", Packed({"names": pack_state(Names(hosts, clients)).facts}))
    new.put("detections", Packed())
    if "notes" in old.facts:
        new.put("notes", _by_name(old.part("notes"), _NOTES))
    return new


def _by_name(old: Packed, tables: dict[str, np.dtype]) -> Packed:
    arrays = dict(old.arrays)
    for name, records in tables.items():
        arrays |= columns_of(name, arrays.pop(name).reshape(-1).view(records))
    return Packed(old.facts | {"features": _FEATURES}, arrays)
