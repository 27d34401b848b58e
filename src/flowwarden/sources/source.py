"""The contract of a network source."""

from collections.abc import Iterator
from typing import Protocol

from flowwarden.records import Batch, SourceInfo, Summary

_BATCH_BYTES, _ROW_BYTES = 1 << 12, 1 << 10  # about: an empty batch, and a trained detector's row


class Source(Protocol):
    @property
    def summary(self) -> Summary:
        """Kept up to date while batches are taken."""

    @property
    def info(self) -> SourceInfo: ...

    def batches(self) -> Iterator[Batch]: ...


def memory_of(batch: Batch) -> int:
    rows = _ROW_BYTES * sum(len(part.heads) for part in batch.rows)
    return _BATCH_BYTES + batch.activity.nbytes + batch.events.nbytes + batch.text.nbytes + rows
