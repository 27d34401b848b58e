"""Timing whole processes, and printing the results."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
WORK = Path(os.environ.get("FLOWWARDEN_BENCH", ROOT / ".bench"))  # generated inputs, kept
DATA = Path(os.environ.get("FLOWWARDEN_DATA", ROOT.parent / "shared" / "data"))
FLOWWARDEN = (sys.executable, "-m", "flowwarden")


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float  # peak resident memory


def run(*command: object, repeats: int = 3) -> Run:
    """The fastest of some runs, so that caches are warm, as in an ordinary install."""
    return min((_run_once(command) for _ in range(repeats)), key=lambda result: result.seconds)


def _run_once(command: Sequence[object]) -> Run:
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile("r") as usage:
        # GNU time, because a direct child would inherit this process's peak memory.
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage.name, *map(str, command)]
        began = time.perf_counter()
        done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=errors, env=environment)
        seconds = time.perf_counter() - began
        if done.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} failed: {errors.read().decode()[-2000:]}")
        user, system, kilobytes = map(float, usage.read().split())
    return Run(seconds, user + system, kilobytes / 1024)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()
