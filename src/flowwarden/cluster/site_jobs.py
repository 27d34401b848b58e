"""Whole jobs on workers, one for each site. Dask runs a job again if its worker dies."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

from flowwarden.cluster.worker_pool import PATIENCE_SECONDS
from flowwarden.errors import InputError
from flowwarden.io.progress import log

_CHECK_SECONDS = 0.5


def run_apart(
    client: Client, jobs: Mapping[str, Callable[[], Any]]
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """As each ends: its name, and a call that tells its log and returns or raises as it did."""
    running = {client.submit(_logged, job, pure=False): name for name, job in jobs.items()}
    any_ended, staffed = threading.Event(), time.monotonic()
    for task in running:
        task.add_done_callback(lambda _: any_ended.set())
    while running:
        any_ended.wait(_CHECK_SECONDS)
        any_ended.clear()
        for task in [task for task in running if task.done()]:
            yield running.pop(task), partial(_outcome, task)
        if _has_workers(client):
            staffed = time.monotonic()
        elif time.monotonic() - staffed > PATIENCE_SECONDS:
            yield from ((name, _refuse_without_workers) for name in running.values())
            return


def _has_workers(client: Client) -> bool:
    try:
        return client.status == "running" and bool(client.nthreads())
    except OSError:
        return False


def _refuse_without_workers() -> None:
    raise InputError("no worker was left to judge it; check that they have memory")


def _outcome(task: Future) -> Any:
    try:
        result, lines = task.result(PATIENCE_SECONDS)
    except (KilledWorker, FutureCancelledError, TimeoutError):
        return _refuse_without_workers()
    for level, line in lines:
        log.log(level, "%s", line)
    return result


class _Lines(logging.Handler):
    """Of one thread: a worker may run several jobs at once."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[int, str]] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and not record.getMessage().startswith("..."):
            self.lines.append((record.levelno, record.getMessage()))


def _logged(job: Callable[[], Any]) -> tuple[Any, list[tuple[int, str]]]:
    handler = _Lines()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        return job(), handler.lines
    finally:
        log.removeHandler(handler)
