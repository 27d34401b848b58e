"""Traffic over time, for the site and for each device, totalled from batches."""

from collections.abc import Iterator

import numpy as np

from flowwarden.records import (
    ANSWERED,
    OPENED,
    Batch,
    EventKind,
    address_halves,
    address_text,
    is_mac,
)
from flowwarden.store.connection import Store
from flowwarden.store.fingerprints import HASH_BITS, are_counted, fingerprints, mark_counted
from flowwarden.store.link_totals import LinkTally
from flowwarden.store.stored_devices import Lease, holder_at, leases
from flowwarden.text import SECOND, is_address

MINUTE, HOUR = 60, 3600
WHOLE_SITE = 0  # in place of a device's number
MAX_ADDRESSES_A_MINUTE = 10_000  # the busiest; forged sources are many, and each sends little
_ROWS_BEFORE_MERGING = 1 << 15
_TOTAL = np.dtype([("minute", "i8"), ("high", "u8"), ("low", "u8"), ("counts", "i8", 5)])
_ADD = """
INSERT INTO traffic (site, span, device, start, packets, bytes, connections, publishes, sent)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
ON CONFLICT (site, span, device, start) DO UPDATE SET
    packets = packets + ?5,
    bytes = bytes + ?6,
    connections = connections + ?7,
    publishes = publishes + ?8,
    sent = sent + ?9
"""
# An old hour's other minutes may have been dropped, so its peaks only ever rise.
FIND_PEAKS = f"""
UPDATE traffic SET (peak_packets, peak_connections) = (
    SELECT max(coalesce(max(m.packets), 0), coalesce(traffic.peak_packets, 0)),
           max(coalesce(max(m.connections), 0), coalesce(traffic.peak_connections, 0))
    FROM traffic m WHERE m.site = traffic.site AND m.span = {MINUTE} AND m.device = traffic.device
    AND m.start >= traffic.start AND m.start < traffic.start + {HOUR * SECOND}
)
"""
_NO_FINGERPRINTS = np.empty(0, np.int64)
_SITE_HALF = np.uint64((1 << 64) - 1)  # both halves: a multicast address that nothing uses


class TrafficTally:
    """Totals that are not stored yet. Traffic that an earlier run stored is left out."""

    def __init__(self, counted: Store | np.ndarray) -> None:
        self._counted, self._links = counted, LinkTally()
        self._parts = [np.empty(0, _TOTAL)]  # the first one is merged
        self._seen, self._new = [_NO_FINGERPRINTS], [_NO_FINGERPRINTS]

    @property
    def is_large(self) -> bool:
        """Whether it should be written now, by a run that has no end."""
        return len(self._parts[0]) > _ROWS_BEFORE_MERGING

    @property
    def seen(self) -> np.ndarray:
        """The fingerprints of all that was added since `clear`, in order."""
        return np.unique(np.concatenate(self._seen))

    def add(self, batch: Batch) -> None:
        activity, publishes = batch.activity, batch.events
        if len(activity):
            seconds = fingerprints(activity)
            is_old = are_counted(self._counted, seconds)
            self._seen.append(seconds)
            self._new.append(seconds[~is_old])
            if is_old.any():
                old = seconds[is_old] >> HASH_BITS
                activity, publishes = (a[~np.isin(a["tick"], old)] for a in (activity, publishes))
        if len(activity):
            packets = activity["src_packets"].astype(np.int64) + activity["dst_packets"]
            size = activity["src_bytes"] + activity["dst_bytes"]
            marks = activity["marks"]  # Some logs count no packets.
            sent = {
                "src": (activity["src_packets"] > 0) | (marks & OPENED > 0),
                "dst": (activity["dst_packets"] > 0) | (marks & ANSWERED > 0),
            }
            self._count(activity, {0: packets, 1: size, 2: marks & OPENED}, sent)
        self._links.add(activity, publishes, batch.text)
        if len(publishes):
            self._count(publishes, {3: publishes["kind"] == EventKind.PUBLISH}, {})
        if sum(map(len, self._parts[1:])) > max(_ROWS_BEFORE_MERGING, len(self._parts[0])):
            self._parts = [_merged(self._parts)]

    def write(self, store: Store) -> None:
        """Add the totals of the site and of stored devices. `clear` them once that is committed."""
        minutes = _merged(self._parts)
        hours = minutes.copy()
        hours["minute"] -= hours["minute"] % (HOUR // MINUTE)
        with store.transaction():
            held = leases(store, store.site)
            store.executemany(_ADD, _rows(store.site, MINUTE, minutes, held))
            hour_rows = list(_rows(store.site, HOUR, _merged([hours]), held))
            store.executemany(_ADD, hour_rows)
            store.executemany(
                f"{FIND_PEAKS} WHERE site = ? AND span = ? AND device = ? AND start = ?",
                (row[:4] for row in hour_rows),
            )
            self._links.write(store, held)
            mark_counted(store, np.concatenate(self._new))

    def clear(self) -> None:
        self._parts = [np.empty(0, _TOTAL)]
        self._links.clear()
        del self._seen[1:], self._new[1:]

    def _count(
        self, records: np.ndarray, columns: dict[int, np.ndarray], sent: dict[str, np.ndarray]
    ) -> None:
        minutes = records["tick"] // MINUTE
        for side in ("src", "dst"):
            own = columns | ({4: sent[side]} if sent else {})
            totals = _grouped(minutes, records[f"{side}_high"], records[f"{side}_low"], own)
            self._parts.append(totals)
        site = totals.copy()
        site["high"] = site["low"] = _SITE_HALF
        self._parts.append(site)


def _rows(
    site: int, span: int, totals: np.ndarray, held: dict[str, list[Lease]]
) -> Iterator[tuple]:
    """Address by address, which is nearly how the table is laid out."""
    hosts = (each for each in held if is_address(each) or is_mac(each))
    wanted = [int(_SITE_HALF), *(address_halves(each)[1] for each in hosts)]
    totals = totals[np.isin(totals["low"], np.array(wanted, np.uint64))]  # Most are strangers.
    totals = totals[np.lexsort((totals["minute"], totals["low"], totals["high"]))]
    highs, lows = totals["high"], totals["low"]
    changes = np.flatnonzero((highs[1:] != highs[:-1]) | (lows[1:] != lows[:-1])) + 1
    for own in np.split(totals, changes) if len(totals) else ():
        high, low = own["high"][0], own["low"][0]
        is_site = high == low == _SITE_HALF
        holders = [Lease(WHOLE_SITE, 0, 0)] if is_site else held.get(address_text(high, low))
        if holders:
            starts = own["minute"] * (MINUTE * SECOND)
            for start, counts in zip(starts.tolist(), own["counts"].tolist(), strict=True):
                yield site, span, holder_at(holders, start), start, *counts


def _grouped(
    minutes: np.ndarray, high: np.ndarray, low: np.ndarray, columns: dict[int, np.ndarray]
) -> np.ndarray:
    """One row of sums for each minute and address."""
    odd = np.uint64(0x9E3779B97F4A7C15)
    keys, groups = np.unique((minutes.view("u8") * odd + high) * odd + low, return_inverse=True)
    member = np.empty(len(keys), np.intp)
    member[groups] = np.arange(len(groups))
    totals = np.zeros(len(keys), _TOTAL)
    totals["minute"], totals["high"], totals["low"] = minutes[member], high[member], low[member]
    for column, values in columns.items():
        totals["counts"][:, column] = np.bincount(groups, values, len(keys))
    return totals


def _merged(parts: list[np.ndarray]) -> np.ndarray:
    rows = np.concatenate(parts)
    totals = _grouped(rows["minute"], rows["high"], rows["low"], dict(enumerate(rows["counts"].T)))
    totals = totals[np.lexsort((-totals["counts"][:, 0], totals["minute"]))]
    rank = np.arange(len(totals)) - totals["minute"].searchsorted(totals["minute"])
    return totals[rank <= MAX_ADDRESSES_A_MINUTE]
