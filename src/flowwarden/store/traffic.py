"""Traffic over time, for the site and for each device, totalled from batches."""

import numpy as np

from flowwarden.records import OPENED, Batch, EventKind, address_text
from flowwarden.store.database import Store
from flowwarden.text import SECOND

MINUTE, HOUR = SPANS = (60, 3600)
SITE = ""
MAX_ADDRESSES_A_MINUTE = 10_000  # the busiest; forged sources are many, and each sends little
_ROWS_BEFORE_MERGING = 1 << 16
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
        totals = _merged(self._parts)
        ends = list(zip(totals["high"].tolist(), totals["low"].tolist(), strict=True))
        names = {end: address_text(*end) for end in set(ends)} | {(int(_SITE_HALF),) * 2: SITE}
        rows = zip(totals["minute"].tolist(), ends, totals["counts"].tolist(), strict=True)
        with store.transaction():
            kept = {SITE, *(row[0] for row in store.execute("SELECT address FROM devices"))}
            store.executemany(
                _ADD,
                (
                    (span, names[end], minute * MINUTE // span * span * SECOND, *counts)
                    for minute, end, counts in rows
                    if names[end] in kept
                    for span in SPANS
                ),
            )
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
