"""The contract of a network source."""

from collections.abc import Iterator
from typing import Protocol

from flowwarden.records import Batch, SourceInfo, Summary


class Source(Protocol):
    summary: Summary  # kept up to date while batches are taken

    @property
    def info(self) -> SourceInfo: ...

    def batches(self) -> Iterator[Batch]: ...
