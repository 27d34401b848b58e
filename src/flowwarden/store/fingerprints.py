"""Telling traffic that was stored before from other traffic of the same seconds.

A fingerprint is a tick, and below it 26 bits of a hash of what was sent in that tick. The hash
depends on neither the order of the flows nor which end is taken for the client.
"""

from collections.abc import Iterator

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.store.connection import Store

HASH_BITS = 26
ANY = 0  # in place of a hash: format 1 recorded only that the second was counted
_A_MINUTE = 60 << HASH_BITS  # fits in 32 bits
_ODD = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(activity: np.ndarray) -> np.ndarray:
    """One for each tick, in order."""
    found = np.empty(len(activity), np.int64)
    return found[: _hash_ticks(activity, found)].copy()


@kernel
def _hash_sent(high: np.uint64, low: np.uint64, size: int, packets: int) -> np.uint64:
    sender = (high * _ODD + low) * _ODD
    return (sender ^ sender >> np.uint64(29)) * _ODD * np.uint64(size * 31 + packets + 1)


@entry
def _hash_ticks(activity: np.ndarray, found: np.ndarray) -> int:
    count, total = 0, np.uint64(0)
    for index in range(len(activity)):
        flow = activity[index]
        total += _hash_sent(flow.src_high, flow.src_low, flow.src_bytes, flow.src_packets)
        total += _hash_sent(flow.dst_high, flow.dst_low, flow.dst_bytes, flow.dst_packets)
        if index + 1 == len(activity) or activity[index + 1].tick != flow.tick:
            hashed = np.int64(total >> np.uint64(64 - HASH_BITS))
            found[count] = flow.tick << HASH_BITS | (hashed or ANY + 1)
            count, total = count + 1, np.uint64(0)
    return count


def read_counted(store: Store, lowest: int = 0, highest: int = 1 << 62) -> np.ndarray:
    """In order: those of every minute from the one fingerprint's to the other's."""
    rows = store.execute(
        "SELECT minute, fingerprints FROM counted_seconds "
        "WHERE site = ? AND minute BETWEEN ? AND ?",
        (store.site, lowest // _A_MINUTE, highest // _A_MINUTE),
    )
    parts = [np.frombuffer(blob, "<u4").astype(np.int64) + m * _A_MINUTE for m, blob in rows]
    return np.sort(np.concatenate([np.empty(0, np.int64), *parts]))


class CountedSeconds:
    """What earlier runs stored, from a store or from what `read_counted` gave."""

    def __init__(self, counted: Store | np.ndarray) -> None:
        self._counted = counted
        self._minutes, self._near = (0, -1), np.empty(0, np.int64)  # those last asked for

    def among(self, wanted: np.ndarray) -> np.ndarray:
        """Those of these fingerprints, which are in order, that are counted."""
        minutes = int(wanted[0]) // _A_MINUTE, int(wanted[-1]) // _A_MINUTE
        if minutes != self._minutes:
            lowest, highest = minutes[0] * _A_MINUTE, (minutes[1] + 1) * _A_MINUTE - 1
            if isinstance(counted := self._counted, Store):
                counted = read_counted(counted, lowest, highest)
            self._near = counted[slice(*counted.searchsorted([lowest, highest + 1]))]
            self._minutes = minutes
        if not len(self._near):
            return wanted[:0]
        unhashed = wanted >> HASH_BITS << HASH_BITS | ANY
        return wanted[np.isin(wanted, self._near) | np.isin(unhashed, self._near)]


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
