"""The contract of a network source."""

from collections.abc import Iterator
from typing import Protocol

from flowwarden.records import Batch, SourceInfo, Summary


class Source(Protocol):
    @property
    def summary(self) -> Summary:
        """Kept up to date while batches are taken."""

    @property
    def info(self) -> SourceInfo: ...

    def batches(self) -> Iterator[Batch]: ...
