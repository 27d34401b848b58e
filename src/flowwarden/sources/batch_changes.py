"""One change to all the records of a batch."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flowwarden.records import Batch, with_heads


def with_records(batch: Batch, change: Callable[[np.ndarray], np.ndarray]) -> Batch:
    """Activity, events and the heads of rows all have a tick, and both ends."""
    activity, events = change(batch.activity), change(batch.events)
    return replace(batch, activity=activity, events=events, rows=with_heads(batch.rows, change))


def split_at(batch: Batch, tick: int) -> tuple[Batch, Batch]:
    """What came before this tick, and the rest."""

    def before(records: np.ndarray) -> np.ndarray:
        return records[: np.searchsorted(records["tick"], tick)]

    def after(records: np.ndarray) -> np.ndarray:
        return records[np.searchsorted(records["tick"], tick) :]

    return replace(with_records(batch, before), watermark=tick), with_records(batch, after)
