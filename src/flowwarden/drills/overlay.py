"""Laying one recording over another, as batches. No function changes the batch it is given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from ipaddress import ip_address

import numpy as np

from flowwarden.records import (
    ARP,
    EVENT,
    Batch,
    EventKind,
    Sight,
    address_halves,
    address_text,
    concatenated,
)
from flowwarden.sources.batch_changes import with_records
from flowwarden.text import SECOND

_SIDES = ("src", "dst")
_ENDS = ("src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port")
_COUNTS = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")
_SIGHTS = {  # that show each kind of event; the rest come with MQTT's
    **dict.fromkeys((EventKind.DNS_QUESTION, EventKind.DNS_ANSWER), Sight.DNS),
    **dict.fromkeys((EventKind.TLS_HELLO, EventKind.HTTP_REQUEST), Sight.NAMES),
    **dict.fromkeys((EventKind.OPERATION, EventKind.RESULT), Sight.OPERATIONS),
}


def merged(batches: Iterable[Batch]) -> Batch:
    """One batch with every row, in order of tick."""
    whole = concatenated([Batch(watermark=0), *batches])
    return with_records(whole, _by_tick)


def span(batch: Batch) -> tuple[int, int]:
    """The first tick of a batch that holds something, and the one after its last."""
    ticks = [rows["tick"] for rows in _records(batch) if len(rows)]
    return min(int(each[0]) for each in ticks), max(int(each[-1]) for each in ticks) + 1


def between(batch: Batch, start: int, end: int) -> Batch:
    """The ticks from `start` up to, but without, `end`."""
    part = with_records(batch, lambda rows: rows[slice(*rows["tick"].searchsorted((start, end)))])
    return replace(part, watermark=end)


def neighbours(old: str, new: str) -> dict[str, str]:
    """Moves the 256 addresses round `old` to those round `new`, with the two changing places."""
    ends = ip_address(old), ip_address(new)
    own, other = (end.packed[-1] for end in ends)
    last_bytes = {last: last for last in range(256)} | {own: other, other: own}
    return {str(ends[0] - own + was): str(ends[1] - other + now) for was, now in last_bytes.items()}


def readdressed(batch: Batch, moves: Mapping[str, str]) -> Batch:
    """Addresses replaced, all at once. What bound the old ones to hardware or names is dropped."""
    naming = np.isin(batch.events["kind"], (EventKind.HARDWARE, EventKind.HOST_NAME))
    batch = with_records(replace(batch, events=batch.events[~naming]), np.copy)
    halves = [(address_halves(old), address_halves(new)) for old, new in moves.items()]
    for rows in _records(batch):
        for side in _SIDES:
            high, low = rows[f"{side}_high"], rows[f"{side}_low"]
            found = [((high == old[0]) & (low == old[1]), new) for old, new in halves]
            for chosen, new in found:
                high[chosen], low[chosen] = new
    return _with_answers_moved(batch, moves)


def _with_answers_moved(batch: Batch, moves: Mapping[str, str]) -> Batch:
    answers = batch.events[
        (batch.events["kind"] == EventKind.DNS_ANSWER) & (batch.events["detail_size"] == 16)
    ]
    text = batch.text.copy()
    for start in answers["detail_start"].tolist():
        halves = text[start : start + 16].view(">u8")
        if new := moves.get(address_text(*halves.tolist())):
            halves[:] = address_halves(new)
    return replace(batch, text=text)


def moved_port(batch: Batch, old: int, new: int) -> Batch:
    batch = with_records(batch, np.copy)
    for rows in _records(batch):
        rows["dst_port"][rows["dst_port"] == old] = new
    return batch


def starting_at(batch: Batch, tick: int) -> Batch:
    seconds = tick - span(batch)[0]
    return _delayed(batch, [seconds] * len(_records(batch)))


def slowed(batch: Batch, factor: float) -> Batch:
    """Flows start `factor` times as far apart, and each lasts as long as it did."""
    flow = _flow_numbers(batch)
    records = _records(batch)
    times = np.concatenate([rows[_times(rows)[0]] for rows in records])
    starts = np.full(flow.max() + 1, times.max())
    np.minimum.at(starts, flow, times)
    delay = np.rint((starts - starts.min()) / SECOND * (factor - 1)).astype(np.int64)[flow]
    return _delayed(batch, np.split(delay, np.cumsum([len(rows) for rows in records[:-1]])))


def thinned(batch: Batch, factor: int) -> Batch:
    """The same flows, with one in `factor` of their packets, bytes and published messages.

    Rows for trained detectors cannot be made fainter, so a thinned batch has none.
    """
    activity = batch.activity.copy()
    for name in _COUNTS:
        activity[name] = -(-activity[name].astype(np.int64) // factor)
    published = batch.events["kind"] == EventKind.PUBLISH
    kept = ~published | ((np.cumsum(published) - 1) % factor == 0)
    return replace(
        batch, activity=activity, events=batch.events[kept], rows=batch.rows if factor == 1 else ()
    )


def as_seen_by(batch: Batch, sees: frozenset[Sight]) -> Batch:
    """Without the rows that a source of this sight would never yield."""
    activity = batch.activity
    if Sight.ARP not in sees:
        activity = activity[activity["protocol"] != ARP]
    unseen = [kind for kind in EventKind if _SIGHTS.get(kind, Sight.MQTT) not in sees]
    events = batch.events[~np.isin(batch.events["kind"], unseen)]
    return replace(batch, activity=activity, events=events)


def _flow_numbers(batch: Batch) -> np.ndarray:
    """For each of its records in turn: equal numbers for equal addresses and ports."""
    ends = [np.concatenate([rows[name] for rows in _records(batch)]) for name in _ENDS]
    return np.unique(np.column_stack(ends), axis=0, return_inverse=True)[1].ravel()


def _records(batch: Batch) -> list[np.ndarray]:
    return [batch.activity, batch.events, *(part.heads for part in batch.rows)]


def _times(rows: np.ndarray) -> tuple[str, ...]:
    return ("time",) if rows.dtype == EVENT else ("first", "last")


def _delayed(batch: Batch, delays: Sequence[np.ndarray | int]) -> Batch:
    """By so many seconds, for each of its arrays of records."""
    moved = with_records(batch, np.copy)
    for rows, seconds in zip(_records(moved), delays, strict=True):
        rows["tick"] += seconds
        for name in _times(rows):
            rows[name] += seconds * SECOND
    moved = with_records(moved, _by_tick)
    return replace(moved, watermark=span(moved)[1])


def _by_tick(rows: np.ndarray) -> np.ndarray:
    return rows.take(np.argsort(rows["tick"], kind="stable"))
