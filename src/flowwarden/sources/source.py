"""The contract of a network source."""

from collections.abc import Iterator
from typing import Protocol

from flowwarden.records import Batch, SourceInfo, Summary


class Source(Protocol):
    info: SourceInfo
    summary: Summary  # kept up to date while batches are taken

    def batches(self) -> Iterator[Batch]: ...
