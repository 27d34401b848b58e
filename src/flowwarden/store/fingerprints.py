"""Telling traffic that was stored before from other traffic of the same seconds.

A fingerprint is a tick, and below it 26 bits of a hash of what was sent in that tick. The hash
depends on neither the order of the flows nor which end is taken for the client.
"""

from collections.abc import Iterator

import numpy as np

from flowwarden.store.connection import Store

HASH_BITS = 26
ANY = 0  # in place of a hash: format 1 recorded only that the second was counted
_A_MINUTE = 60 << HASH_BITS  # fits in 32 bits
_ODD = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(activity: np.ndarray) -> np.ndarray:
    """One for each tick, in order."""
    ticks = activity["tick"]
    firsts = np.flatnonzero(np.diff(ticks, prepend=ticks[:1] - 1))
    hashes = np.zeros(len(activity), np.uint64)
    for side in ("src", "dst"):
        sender = (activity[f"{side}_high"] * _ODD + activity[f"{side}_low"]) * _ODD
        sent = activity[f"{side}_bytes"] * 31 + activity[f"{side}_packets"] + 1
        hashes += (sender ^ sender >> np.uint64(29)) * _ODD * sent.view(np.uint64)
    sums = (np.add.reduceat(hashes, firsts) >> np.uint64(64 - HASH_BITS)).view(np.int64)
    return ticks[firsts] << HASH_BITS | np.maximum(sums, ANY + 1)


def read_counted(store: Store, lowest: int = 0, highest: int = 1 << 62) -> np.ndarray:
    """In order: those of every minute from the one fingerprint's to the other's."""
    rows = store.execute(
        "SELECT minute, fingerprints FROM counted_seconds "
        "WHERE site = ? AND minute BETWEEN ? AND ?",
        (store.site, lowest // _A_MINUTE, highest // _A_MINUTE),
    )
    parts = [np.frombuffer(blob, "<u4").astype(np.int64) + m * _A_MINUTE for m, blob in rows]
    return np.sort(np.concatenate([np.empty(0, np.int64), *parts]))


def are_counted(counted: Store | np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`counted` is a store, or what `read_counted` gave."""
    lowest, highest = int(wanted.min()), int(wanted.max())
    if isinstance(counted, Store):
        counted = read_counted(counted, lowest, highest)
    near = counted[slice(*counted.searchsorted([lowest - _A_MINUTE, highest + 1]))]
    if not len(near):
        return np.zeros(len(wanted), bool)
    return np.isin(wanted, near) | np.isin(wanted >> HASH_BITS << HASH_BITS | ANY, near)


def mark_counted(store: Store, counted: np.ndarray) -> None:
    store.executemany(
        "INSERT INTO counted_seconds VALUES (?, ?, ?) ON CONFLICT (site, minute) DO UPDATE "
        "SET fingerprints = CAST(fingerprints || excluded.fingerprints AS BLOB)",
        ((store.site, minute, blob) for minute, blob in _by_minute(np.sort(counted))),
    )


def _by_minute(counted: np.ndarray) -> Iterator[tuple[int, bytes]]:
    minutes, within = np.divmod(counted, _A_MINUTE)
    distinct, firsts = np.unique(minutes, return_index=True)
    for minute, part in zip(distinct.tolist(), np.split(within, firsts)[1:], strict=True):
        yield minute, part.astype("<u4").tobytes()
