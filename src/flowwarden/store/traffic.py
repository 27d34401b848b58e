"""Traffic over time, for the site and for each device, totalled from batches."""

from collections.abc import Iterator

import numpy as np

from flowwarden.records import OPENED, Batch, EventKind, address_text
from flowwarden.store.database import Store
from flowwarden.text import SECOND

MINUTE, HOUR = 60, 3600
SITE = ""
MAX_ADDRESSES_A_MINUTE = 10_000  # the busiest; forged sources are many, and each sends little
_ROWS_BEFORE_MERGING = 1 << 15
_TOTAL = np.dtype([("minute", "i8"), ("high", "u8"), ("low", "u8"), ("counts", "i8", 4)])
_ADD = """
INSERT INTO traffic VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    packets = packets + excluded.packets,
    bytes = bytes + excluded.bytes,
    connections = connections + excluded.connections,
    publishes = publishes + excluded.publishes
"""
_SITE_HALF = np.uint64((1 << 64) - 1)  # both halves: a multicast address that nothing uses


class TrafficTally:
    """Totals that are not stored yet. Seconds that an earlier run stored are left out."""

    def __init__(self, store: Store) -> None:
        rows = store.execute("SELECT first, max(last) OVER (ORDER BY first) FROM counted_ticks")
        self._earlier = np.array([(-1 << 62, -1 << 62), *map(tuple, rows)], np.int64).T.copy()
        self._stretches: list[list[int]] = []  # the first and last ticks of this run's traffic
        self._parts: list[np.ndarray] = [np.empty(0, _TOTAL)]  # the first one is merged

    @property
    def is_large(self) -> bool:
        """Whether it should be written now, by a run that has no end."""
        return len(self._parts[0]) > _ROWS_BEFORE_MERGING

    def add(self, batch: Batch) -> None:
        activity = self._uncounted(batch.activity)
        publishes = self._uncounted(batch.events)
        if len(activity):
            self._note_ticks(activity["tick"])
            packets = activity["src_packets"].astype(np.int64) + activity["dst_packets"]
            size = activity["src_bytes"] + activity["dst_bytes"]
            self._count(activity, {0: packets, 1: size, 2: activity["marks"] & OPENED})
        if len(publishes):
            self._count(publishes, {3: publishes["kind"] == EventKind.PUBLISH})
        if sum(map(len, self._parts[1:])) > max(_ROWS_BEFORE_MERGING, len(self._parts[0])):
            self._parts = [_merged(self._parts)]

    def write(self, store: Store) -> None:
        """Add the totals of the site and of stored devices. `clear` them once that is committed."""
        minutes = _merged(self._parts)
        hours = minutes.copy()
        hours["minute"] -= hours["minute"] % (HOUR // MINUTE)
        with store.transaction():
            kept = {SITE, *(row[0] for row in store.execute("SELECT address FROM devices"))}
            for span, totals in ((MINUTE, minutes), (HOUR, _merged([hours]))):
                store.executemany(_ADD, _rows(span, totals, kept))
            store.executemany("REPLACE INTO counted_ticks VALUES (?, ?)", self._stretches)

    def clear(self) -> None:
        self._parts = [np.empty(0, _TOTAL)]
        del self._stretches[:-1]

    def _uncounted(self, records: np.ndarray) -> np.ndarray:
        firsts, lasts = self._earlier
        if not len(records) or records["tick"][0] > lasts[-1]:
            return records
        return records[records["tick"] > lasts[firsts.searchsorted(records["tick"], "right") - 1]]

    def _note_ticks(self, ticks: np.ndarray) -> None:
        for run in np.split(ticks, np.flatnonzero(np.diff(ticks) > MINUTE) + 1):
            if self._stretches and 0 <= run[0] - self._stretches[-1][1] <= MINUTE:
                self._stretches[-1][1] = int(run[-1])
            else:
                self._stretches.append([int(run[0]), int(run[-1])])

    def _count(self, records: np.ndarray, columns: dict[int, np.ndarray]) -> None:
        minutes = records["tick"] // MINUTE
        for side in ("src", "dst"):
            totals = _grouped(minutes, records[f"{side}_high"], records[f"{side}_low"], columns)
            self._parts.append(totals)
        site = totals.copy()
        site["high"] = site["low"] = _SITE_HALF
        self._parts.append(site)


def _rows(span: int, totals: np.ndarray, kept: set[str]) -> Iterator[tuple]:
    """Address by address, which is how the table is laid out."""
    totals = totals[np.lexsort((totals["minute"], totals["low"], totals["high"]))]
    highs, lows = totals["high"], totals["low"]
    changes = np.flatnonzero((highs[1:] != highs[:-1]) | (lows[1:] != lows[:-1])) + 1
    for own in np.split(totals, changes) if len(totals) else ():
        high, low = own["high"][0], own["low"][0]
        address = SITE if high == low == _SITE_HALF else address_text(high, low)
        if address in kept:
            starts = own["minute"] * (MINUTE * SECOND)
            for start, counts in zip(starts.tolist(), own["counts"].tolist(), strict=True):
                yield span, address, start, *counts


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
