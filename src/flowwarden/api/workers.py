"""`workers` and `scheduler`. Dask is imported only when one of them is given."""

import os
from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowwarden.errors import NEEDS_DASK_EXTRA, InputError
from flowwarden.io.files import each_in_turn
from flowwarden.records import NO_ROWS, RowKind
from flowwarden.sources.recognise import Found
from flowwarden.sources.source import Source

if TYPE_CHECKING:
    from flowwarden.cluster.cluster import Cluster

MAX_WORKERS = 256  # started on this machine
CORES_OF_ONE_PROCESS = 2  # in reading logs, so that as many workers would only add their cost


@contextmanager
def spreading(workers: int | None, scheduler: str | None) -> Iterator["Cluster | None"]:
    """None for the work of one process."""
    if workers is None and scheduler is None:
        yield None
        return
    if workers is not None and scheduler is not None:
        raise InputError("give --workers or --scheduler, not both")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}; about one for each core")
    if scheduler == "":
        raise InputError("--scheduler is empty; give an address, such as tcp://10.0.0.5:8786")
    if not find_spec("distributed"):
        raise InputError(f"{'--workers' if workers else '--scheduler'} {NEEDS_DASK_EXTRA}")
    from flowwarden.cluster.cluster import Cluster

    with ExitStack() as stack:

        def start() -> Any:
            from flowwarden.cluster.dask_connection import connect

            return stack.enter_context(connect(workers, scheduler))

        if workers is None:
            client = start()  # A wrong address is refused at once.
            yield Cluster(lambda: client)
        else:
            yield Cluster(start, min(workers, os.cpu_count() or 1) > CORES_OF_ONE_PROCESS)


def reader(cluster: "Cluster | None") -> Callable[..., Iterator[tuple[Path, Any]]]:
    return cluster.each if cluster else each_in_turn


def traffic(
    found: Found, bodies: bool, cluster: "Cluster | None", rows: Set[RowKind] = NO_ROWS
) -> Source:
    return cluster.source(found, bodies, rows) if cluster else found.source(bodies, rows)
