"""A cluster as the commands use it. Each kind of input imports only what it needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from flowwarden.io.files import each_in_turn
from flowwarden.records import NO_ROWS, RowKind

if TYPE_CHECKING:
    from distributed import Client

    from flowwarden.classify.training.single import Chunks
    from flowwarden.sources.logs.logset import LogSet
    from flowwarden.sources.recognise import Found
    from flowwarden.sources.source import Source

Item = TypeVar("Item")


@dataclass
class Cluster:
    connect: (
        "Callable[[], Client]"  # Called at the first need, since workers take seconds to start.
    )
    spreads_logs: bool = True

    @cached_property
    def client(self) -> "Client":
        return self.connect()

    def run_apart(
        self, jobs: Mapping[str, Callable[[], Any]]
    ) -> Iterable[tuple[str, Callable[[], Any]]]:
        from flowwarden.cluster.site_jobs import run_apart

        return run_apart(self.client, jobs) if len(jobs) > 1 else jobs.items()

    def source(self, found: "Found", bodies: bool, rows: Set[RowKind] = NO_ROWS) -> "Source":
        """Only logs are spread: moving a packet costs more than reading it."""
        return found.source(bodies, rows, self.logs)

    def logs(self, found: "Found") -> "LogSet":
        if not self.spreads_logs or len(found.paths) == 1:
            return found.logs()
        from flowwarden.cluster.spread_logs import SpreadLogs

        return SpreadLogs(self.client, found.logs())

    def each(
        self, read: Callable[[Path], Iterable[Item]], paths: list[Path]
    ) -> Iterator[tuple[Path, Item]]:
        """What `read` gives of one file after another, each item with its file."""
        from flowwarden.cluster.worker_streams import in_turn, runs

        streams = [partial(each_in_turn, read, run) for run in runs(paths)]
        given = {path.absolute(): path for path in paths}
        return ((given[path], item) for path, item in in_turn(self.client, streams))

    def absorb(self, estimator: Any, chunks: "Chunks") -> None:
        from flowwarden.cluster.gram_sums import absorb

        absorb(self.client, estimator, chunks)
