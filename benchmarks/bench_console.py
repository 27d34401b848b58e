"""How soon each page of the console has its data, on a large store that `watch` is writing to."""

import gc
import shutil
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from typing import IO

import httpx
from fastapi.testclient import TestClient

from benchmarks.generate_capture import PCAP_HEADER, RECORD
from benchmarks.large_store import BROKER, END, large_store
from benchmarks.measure import FLOWWARDEN, print_table
from flowwarden.console.app import create_app
from flowwarden.console.guard import Guard
from flowwarden.store.database import open_store

ROUNDS = 10
WEEK = "since=2023-11-01T00:00Z&until=2023-11-08T00:00Z"
# What each page asks for, at the same time as /api/status.
PAGES = {
    "Overview": ["overview", "map?most=19", "blocks"],
    "Triage": ["triage", "acknowledgements"],
    "Incidents": ["incidents", "kinds"],
    "Incidents, a search that matches none": ["incidents?search=nowhere", "kinds"],
    "Incidents, a search for a network": ["incidents?search=10.1.0.0/20", "kinds"],
    "Incidents, all filters": [
        f"incidents?search=broker+minute&device={BROKER}&kind=scan&severity=high&show=waiting",
        "kinds",
    ],
    "Overview of one week": [f"overview?{WEEK}", f"map?most=19&{WEEK}", "blocks"],
    "One incident": ["incidents/{id}", "blocks?incident={id}"],
    "Devices": ["devices", "map"],
    "Devices, a search": ["devices?search=sensor+10.1.7.", "map"],
    "One device, named by every incident": [f"device?address={BROKER}"],
    "Review": ["review"],
    "Labels": ["labels"],
    "Models": ["models"],
}


def cpu_times() -> None:
    """`python -m benchmarks.bench_console`: in process and with no `watch`, for a busy machine."""
    guard = Guard()
    headers = {"Authorization": f"Bearer {guard.token}"}
    app = create_app(large_store(), guard)
    with TestClient(app, "http://localhost/api", headers=headers) as client:
        gc.freeze()  # as the server does
        _print_times(_time_pages(client, time.process_time))


def _print_times(times: dict[str, list[float]]) -> None:
    print_table(
        ("Page", "Median", "Slowest"),
        ((page, f"{median(ms):.0f} ms", f"{max(ms):.0f} ms") for page, ms in times.items()),
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        state = shutil.copytree(large_store(), Path(scratch) / "state")
        with _watching(state), _console(state) as client:
            before, began = _count_incidents(state), time.perf_counter()
            times = _time_pages(client, time.perf_counter)
            written, seconds = _count_incidents(state) - before, time.perf_counter() - began
            delays = [_time_teaching(client, state, f"sweep-{n}") for n in range(5)]
    if not written:
        raise RuntimeError("watch wrote nothing while the pages were timed")
    _print_times(times)
    print(f"Meanwhile, `watch` stored {written:,} new incidents in {seconds:.0f} s.")
    print(f"From a label to the first incident under its name: at most {max(delays):.2f} s.")


def _time_pages(client: httpx.Client, clock: Callable[[], float]) -> dict[str, list[float]]:
    """The first, cold, request of each page counts too."""
    id = client.get("incidents?limit=1").json()["items"][0]["id"]
    times: dict[str, list[float]] = {page: [] for page in PAGES}
    with ThreadPoolExecutor() as pool:
        for _ in range(ROUNDS):
            for page, paths in PAGES.items():
                began = clock()
                for response in pool.map(client.get, ["status", *(p.format(id=id) for p in paths)]):
                    response.raise_for_status()
                times[page].append(1000 * (clock() - began))
    return times


def _time_teaching(client: httpx.Client, state: Path, name: str) -> float:
    with closing(open_store(state)) as store:
        latest = "FROM incidents ORDER BY stored_at DESC LIMIT 1"
        body = {"incidents": [store.value(f"SELECT id {latest}")], "kind": name}
        began = time.perf_counter()
        answer = client.post("labels", json=body).raise_for_status().json()["answer"]
        while store.value(f"SELECT kind {latest}") != name:
            if time.perf_counter() > began + 20:
                raise RuntimeError("watch did not take up the label")
            time.sleep(0.02)
        seconds = time.perf_counter() - began
    client.post(f"answers/{answer}/undo").raise_for_status()
    return seconds


def _count_incidents(state: Path) -> int:
    with closing(open_store(state)) as store:
        return store.value("SELECT count(*) FROM incidents")


@contextmanager
def _running(*arguments: object, **pipes: int) -> Iterator[subprocess.Popen]:
    command = [*FLOWWARDEN, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def _console(state: Path) -> Iterator[httpx.Client]:
    with _running("console", "--state", state, "--port", 0, stdout=subprocess.PIPE) as console:
        address, token = console.stdout.readline().decode().strip().split("#token=")
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{address}api", headers=headers, trust_env=False) as client:
            yield client


@contextmanager
def _watching(state: Path) -> Iterator[None]:
    stop, before = threading.Event(), _count_incidents(state)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with _running("watch", "-", "--state", state, **pipes) as watch:
        feeder = threading.Thread(target=_feed, args=(watch.stdin, stop))
        feeder.start()
        try:
            while _count_incidents(state) == before and watch.poll() is None:
                time.sleep(0.2)
            yield
        finally:
            stop.set()
            feeder.join()


def _feed(pipe: IO[bytes], stop: threading.Event) -> None:
    """Write, not send, a port scan between two new addresses five times a second."""
    pipe.write(PCAP_HEADER)
    for step in count():
        ends = bytes(
            [10, 2, step // 250 % 250, step % 250 + 1, 10, 3, step // 250 % 250, step % 250 + 1]
        )
        ip = bytes(12) + struct.pack("!HBBHHHBBH", 0x0800, 0x45, 0, 40, 0, 0, 64, 6, 0) + ends
        for port in range(1, 200):
            frame = ip + struct.pack("!HHIIBBHHH", 40_000, port, 0, 0, 0x50, 0x02, 1024, 0, 0)
            pipe.write(RECORD.pack(END + 5 * step, port, len(frame), len(frame)) + frame)
        pipe.flush()
        if stop.wait(0.2):
            return


if __name__ == "__main__":
    cpu_times()
