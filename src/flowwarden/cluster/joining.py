"""The batches that the shares gave for the same ticks, as one."""

from collections.abc import Sequence

import numpy as np

from flowwarden.records import Batch


def joined(shares: Sequence[list[Batch]]) -> Batch:
    batches = [batch for share in shares for batch in share]
    events, start = _end_to_end([batch.events for batch in batches]), 0
    shift = 0
    for batch in batches:
        for span in ("text_start", "detail_start"):
            events[span][start : start + len(batch.events)] += shift
        start, shift = start + len(batch.events), shift + len(batch.text)
    activity = _end_to_end([batch.activity for batch in batches])
    return Batch(
        max(batch.watermark for batch in batches),
        _in_order(activity, "first", [sum(len(b.activity) for b in share) for share in shares]),
        _in_order(events, "time", [sum(len(b.events) for b in share) for share in shares]),
        np.concatenate([batch.text for batch in batches]),
    )


def _end_to_end(arrays: list[np.ndarray]) -> np.ndarray:
    """NumPy would copy padded records field by field."""
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def _in_order(records: np.ndarray, time: str, sizes: list[int]) -> np.ndarray:
    """By time, but each share's records stay in their order, even where its times fall."""
    keys = records[time].copy()
    for of_share in np.split(keys, np.cumsum(sizes)[:-1]):
        np.maximum.accumulate(of_share, out=of_share)
    whole = records.view(f"V{records.itemsize}")
    return whole.take(keys.argsort(kind="stable")).view(records.dtype)
