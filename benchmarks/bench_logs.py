"""`scan` on a million records of each log format, beside what pandas takes only to load them."""

import subprocess
import sys
from pathlib import Path

from benchmarks.generate_logs import WRITERS, connections, write_log
from benchmarks.measure import FLOWWARDEN, WORK, print_table, run

MILLION = 1_000_000
LOADERS = {
    "zeek": "read_csv(path, sep='\\t', skiprows=3, header=None)",
    "vpc": "read_csv(path, sep=' ')",
    "argus": "read_csv(path)",
    "nfdump": "read_csv(path)",
    "zeek_json": "read_json(path, lines=True)",
    "eve": "read_json(path, lines=True)",
}
# Only the call is timed, and not the import.
_LOAD = """
import sys, time, pandas
path, began = sys.argv[1], time.perf_counter()
pandas.{}
print(time.perf_counter() - began)
"""


def generated(format: str, millions: int) -> Path:
    path = WORK / f"{format}-{millions}m.log"
    if not path.exists():
        WORK.mkdir(exist_ok=True)
        write_log(scratch := path.with_suffix(".part"), format, millions * MILLION)
        scratch.rename(path)
    return path


def start_up(format: str) -> float:
    path = WORK / f"{format}-small.log"
    path.write_text(WRITERS[format](connections(100)))
    return run(*FLOWWARDEN, "scan", path).seconds


def pandas_seconds(format: str, path: Path) -> float:
    command = [sys.executable, "-c", _LOAD.format(LOADERS[format]), path]
    repeats = 1 if "json" in LOADERS[format] else 3
    return min(float(subprocess.check_output(command)) for _ in range(repeats))


def beside_pandas(format: str) -> list[str]:
    path = generated(format, 1)
    fixed, whole = start_up(format), run(*FLOWWARDEN, "scan", path)
    ours, theirs = whole.seconds - fixed, pandas_seconds(format, path)
    figures = (f"{figure:.2f}" for figure in (fixed, ours, theirs, ours / theirs))
    return [format, *figures, f"{whole.megabytes:.0f}"]


def growth(format: str) -> list[str]:
    fixed = start_up(format)
    small = run(*FLOWWARDEN, "scan", generated(format, 1))
    large = run(*FLOWWARDEN, "scan", generated(format, 10), repeats=1)
    times = [small.seconds - fixed, large.seconds - fixed]
    figures = (f"{figure:.2f}" for figure in (*times, times[1] / times[0]))
    return [format, *figures, f"{small.megabytes:.0f}", f"{large.megabytes:.0f}"]


def main() -> None:
    header = ["Log", "Start-up, s", "`scan` beyond it, s", "pandas, s", "Ratio", "MB"]
    print_table(header, map(beside_pandas, LOADERS))
    header = ["Log", "1M, s", "10M, s", "Ratio", "1M, MB", "10M, MB"]
    print_table(header, map(growth, ("zeek", "vpc")))
