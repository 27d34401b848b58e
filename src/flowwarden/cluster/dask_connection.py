"""Reaching a Dask scheduler, or starting one with its workers on this machine."""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import dask.config
from distributed import Client, LocalCluster, Security, comm

from flowwarden.errors import InputError

LOOPBACK = "127.0.0.1"
ANSWER_SECONDS = 10
START_SECONDS = 120
_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
}
_CLIENT: dict[str, Any] = {"set_as_default": False, "direct_to_workers": True}
# Left to itself, Dask looks for this host's public address, and serves pages on every interface.
# It needs no memory limit, since what we ask of it is bounded.
_WORKER = (
    *("-m", "distributed.cli.dask_worker", "--no-nanny", "--nthreads", "1", "--memory-limit", "0"),
    *("--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"),
    *("--death-timeout", str(START_SECONDS)),
)


@contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator[Client]:
    """A client of `scheduler`, or else of as many `workers`, which end with the block."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        for name in ("distributed", "distributed.client"):
            stack.enter_context(_quiet(name))
        if scheduler is None:
            assert workers
            yield _start(workers, stack)
            return
        try:
            with ThreadPoolExecutor(1) as thread:  # A notebook has an event loop of its own.
                thread.submit(asyncio.run, _greet(scheduler)).result()
            client = Client(scheduler, timeout=ANSWER_SECONDS, **_CLIENT)
        except Exception as error:  # What another kind of server says can raise anything.
            raise InputError(
                f"{scheduler}: no Dask scheduler answers there; give its address, such as "
                "tcp://10.0.0.5:8786, or use --workers to work on this machine"
            ) from error
        stack.enter_context(client)
        _check_versions(client)
        yield client


async def _greet(scheduler: str) -> None:
    """A `Client` would wait for ever on a server that accepts and then says nothing."""
    greeting = comm.connect(scheduler, **Security().get_connection_args("client"))
    (await asyncio.wait_for(greeting, ANSWER_SECONDS)).abort()


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """What Dask would log, with tracebacks, reaches the user as an error or a notice of ours."""
    log = logging.getLogger(name)
    level = log.level
    log.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        log.setLevel(level)


def _key_of_this_run() -> dict[str, object]:
    """Dask runs what any client sends, so other users of this machine must not be let in."""
    keys = Security.temporary()
    settings = {"require-encryption": True, "tls.ca-file": keys.tls_ca_file}
    for role in ("client", "scheduler", "worker"):
        settings |= {
            f"tls.{role}.key": keys.tls_client_key,
            f"tls.{role}.cert": keys.tls_client_cert,
        }
    return {f"distributed.comm.{name}": value for name, value in settings.items()}


def _start(workers: int, stack: ExitStack) -> Client:
    stack.enter_context(dask.config.set(_key_of_this_run()))
    cluster = LocalCluster(
        n_workers=0,
        protocol="tls://",
        security=Security(),
        host=LOOPBACK,
        silence_logs=False,
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
    )
    stack.enter_context(cluster)
    threads = max(1, (os.cpu_count() or 1) // workers)
    processes = [
        stack.enter_context(local_worker(cluster.scheduler_address, threads))
        for _ in range(workers)
    ]
    client = stack.enter_context(Client(cluster, **_CLIENT))
    deadline = time.monotonic() + START_SECONDS
    while len(client.nthreads()) < workers:
        if time.monotonic() > deadline or any(p.poll() is not None for p in processes):
            raise InputError("the workers did not start; try fewer, or see if `dask worker` runs")
        time.sleep(0.05)
    return client


@contextmanager
def local_worker(scheduler: str, threads: int = 1) -> Iterator[subprocess.Popen[bytes]]:
    """Not through multiprocessing, which would run the caller's script again in each worker."""
    environment = {
        **dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)),
        **os.environ,
        "DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(dask.config.config),
    }
    command, silent = [sys.executable, "-P", *_WORKER, scheduler], subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=silent, stdout=silent, stderr=silent, env=environment
    ) as process:
        try:
            yield process
        finally:
            process.kill()  # It holds nothing that is still wanted.


def _check_versions(client: Client) -> None:
    ours = version("flowwarden")
    for worker, theirs in client.run(version, "flowwarden", on_error="return").items():
        if isinstance(theirs, PackageNotFoundError | str) and theirs != ours:
            raise InputError(f"the worker {worker} lacks flowwarden {ours}; install it there")
