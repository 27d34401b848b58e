"""Calling on workers that keep state, and going on when one of them dies.

Dask mends a loss by running a result's whole ancestry again, and so must remember all of it. Here
no task depends on an earlier step of its stream: the state stays in an object on one worker, and
what the scheduler remembers does not grow with the archive.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future as Arrival
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

from flowwarden.errors import InputError
from flowwarden.io.progress import log

Item = TypeVar("Item")
MAX_LOSSES = 3  # with no progress between them
PATIENCE_SECONDS = 10  # for a first worker, or one that is being restarted
_CHECK_SECONDS = 0.5


class WorkerLost(Exception):
    """What a worker remembered is gone."""


@dataclass(frozen=True)
class WorkerReply:
    """A task's result, on its way to this process."""

    task: Future
    arrival: Arrival[Any]


class WorkerPool:
    """The workers that are there when it is made."""

    def __init__(self, client: Client) -> None:
        self.client = client
        try:
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        except TimeoutError as error:
            raise InputError(
                "the cluster has no workers left; start some, and check that they have memory"
            ) from error
        self.workers = self._living()
        self._awaited: set[Arrival[Any]] = set()

    def __len__(self) -> int:
        return len(self.workers)

    def call(self, index: int, job: Callable[..., Any], *given: Any, priority: int = 0) -> Future:
        """Equal numbers mean the same worker."""
        worker = self.workers[index % len(self)]
        return self.client.submit(job, *given, workers=[worker], priority=priority, pure=False)

    def fetch(self, task: Future) -> WorkerReply:
        async def result() -> Any:
            return await task

        loop: Any = self.client.loop
        arrival = asyncio.run_coroutine_threadsafe(result(), loop.asyncio_loop)
        self._awaited.add(arrival)
        arrival.add_done_callback(self._awaited.discard)
        return WorkerReply(task, arrival)

    def result(self, answer: WorkerReply) -> Any:
        while not wait([answer.arrival], _CHECK_SECONDS).done:
            if not set(self.workers) <= set(self._living()):
                raise WorkerLost
        try:
            return answer.arrival.result()
        except (KilledWorker, FutureCancelledError) as error:
            raise WorkerLost from error

    def dismiss(self) -> None:
        for arrival in list(self._awaited):
            arrival.cancel()

    def _living(self) -> list[str]:
        return sorted(self.client.nthreads())


def despite_losses(client: Client, work: Callable[[WorkerPool], Iterator[Item]]) -> Iterator[Item]:
    """Call `work` again after each loss. It must go on from the last item that it gave."""
    losses = 0
    while True:
        crew = None
        try:
            crew = WorkerPool(client)
            if losses:
                log.warning("A worker was lost; its work is being done again.")
            for item in work(crew):
                losses = 0
                yield item
            return
        except WorkerLost as error:
            if (losses := losses + 1) > MAX_LOSSES:
                raise InputError("workers keep dying here; check that they have memory") from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, ConnectionError):
                raise
            raise InputError("the Dask scheduler stopped answering; run this again") from error
        finally:
            if crew is not None:
                crew.dismiss()
