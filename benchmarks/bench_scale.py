"""Two sites on two workers, beside one process on one core; and what one judge costs.

python -m benchmarks.bench_scale [sites] [costs]
"""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.bench_captures import MILLION, START
from benchmarks.measure import WORK, print_table
from benchmarks.mixed_capture import named_mix
from flowwarden.api.scan import find_incidents
from flowwarden.cluster.dask_connection import connect
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.records import ACTIVITY, ANSWERED, IPV4_PREFIX, OPENED, UDP, Batch, SourceInfo
from flowwarden.text import SECOND

SITES, PACKETS = 2, 5 * MILLION


def site_folders() -> Path:
    """Each site has the attacked mix of real captures."""
    for number in range(SITES):
        (site := WORK / "sites" / f"site-{number}").mkdir(parents=True, exist_ok=True)
        if not (site / "mix.pcap").exists():
            (site / "mix.pcap").hardlink_to(named_mix("attacked", PACKETS))
    return WORK / "sites"


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, pinned to one core."""
    pin = partial(os.sched_setaffinity, 0, {min(os.sched_getaffinity(0))})
    with ProcessPoolExecutor(1, get_context("spawn"), pin) as pool:
        return pool.submit(function, *arguments).result()


def timed_scan(folder: Path, scheduler: str | None = None) -> tuple[float, list[Any]]:
    """The best of three runs, so not the one that loads the code."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        incidents = find_incidents(folder, sites=True, scheduler=scheduler)
        times.append(time.perf_counter() - began)
    return min(times), incidents


def peak_megabytes(process: int | str = "self") -> float:
    """Of this program alone: `ru_maxrss` starts from the parent's."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def sites() -> None:
    folder = site_folders()
    alone, expected = apart(timed_scan, folder)
    with connect(SITES, None) as client:
        spread, incidents = timed_scan(folder, client.scheduler.address)
        memory = max(map(peak_megabytes, client.run(os.getpid).values()))
    assert incidents == expected
    each = alone / SITES / PACKETS * 1e6
    print_table(
        ("One core, s", "Two workers, s", "Ratio", "Worker, MB", "A packet on one core, µs"),
        [
            (
                f"{alone:.2f}",
                f"{spread:.2f}",
                f"{alone / spread:.2f}",
                f"{memory:.0f}",
                f"{each:.2f}",
            )
        ],
    )


def device_costs(devices: int = 60_000, minutes: int = 10) -> list[tuple[str, str]]:
    """Each device opens one answered flow a minute, to a server that has 20 such clients."""
    judge = Judge(SiteModel.builtin(), SourceInfo("capture"))
    rows = np.zeros(devices // 60, ACTIVITY)
    rows["protocol"], rows["marks"], rows["dst_port"] = UDP, OPENED | ANSWERED, 5683
    rows["src_packets"], rows["dst_packets"], rows["src_bytes"], rows["dst_bytes"] = 1, 1, 90, 60
    judge.feed(Batch(START))
    memory, began = peak_megabytes(), time.process_time()
    for second in range(60 * minutes):
        numbers = np.arange(second % 60, devices, 60)
        rows["src_low"] = IPV4_PREFIX | 10 << 24 | 2 * numbers
        rows["dst_low"] = IPV4_PREFIX | 11 << 24 | 2 * (numbers // 20)
        rows["tick"], rows["src_port"] = START + second, 30_000 + second
        rows["first"] = rows["last"] = (START + second) * SECOND
        judge.feed(Batch(START + second + 1, rows.copy()))
    seconds = time.process_time() - began
    return [
        ("judge, a device and minute", f"{seconds / devices / minutes * 1e6:.1f} µs"),
        ("judge's memory, a device", f"{(peak_megabytes() - memory) * 1024 / devices:.1f} kB"),
    ]


def main() -> None:
    asked = sys.argv[1:] if __name__ == "__main__" else []
    if not asked or "sites" in asked:
        sites()
    if not asked or "costs" in asked:
        print_table(("Cost", "Measured"), apart(device_costs))


if __name__ == "__main__":
    main()
