"""Make recordings again: `python -m lab.record [NAME...]`, as root."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
import time
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from threading import Event, Lock
from typing import Any

from xopen import xopen

from flowwarden.io.files import replacing
from flowwarden.text import rfc3339
from lab import exercises
from lab.network import why_unavailable
from lab.plans import FOLDERS, PLANS, Burst, Plan
from lab.plant import Lab

LABS_AT_ONCE = 16
_manifest_lock = Lock()


def record(plan: Plan, path: Path, seed: int = 0, cancel: Event | None = None) -> dict[str, Any]:
    """Play a plan in a new lab, write it to `path`, and return its entry for the manifest."""
    cancel = cancel or Event()
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "raw.pcap")
        with Lab(plan.site, seed) as lab, lab.recording(raw, plan.only_host):
            entry = _play(lab, plan, cancel)
        level = 19 if path.suffix == ".zst" else None
        with (
            replacing(path) as scratch,
            raw.open("rb") as source,
            xopen(scratch, "wb", compresslevel=level, threads=0) as packed,
        ):
            shutil.copyfileobj(source, packed)
    return entry


def _play(lab: Lab, plan: Plan, cancel: Event) -> dict[str, Any]:
    began = time.time_ns()

    def wait_until(second: float) -> None:
        if cancel.wait(max(0, second - (time.time_ns() - began) / 1e9)):
            raise InterruptedError("the recording was stopped")

    attacks, bursts = [], []
    for second, item in plan.timeline:
        wait_until(second)
        if isinstance(item, Burst):
            bursts.append(lab.spawn("gateway", _timed_burst, lab, item))
        else:
            attacks.append(exercises.start(lab, item))
    wait_until(plan.seconds)
    return {
        "start": rfc3339(began),
        "end": rfc3339(time.time_ns()),
        "hosts": lab.addresses,
        "attacks": [attack.result() for attack in attacks],
        "bursts": [burst.result() for burst in bursts],
    }


def _timed_burst(lab: Lab, burst: Burst) -> dict[str, str]:
    began = time.time_ns()
    burst(lab)
    return {"burst": burst.name, "start": rfc3339(began), "end": rfc3339(time.time_ns())}


def _record_named(name: str, output: Path | None, cancel: Event, before: Future | None) -> None:
    if before:
        before.result()
    if cancel.is_set():
        return
    group, stem = name.split("/")
    folder = output / group if output else FOLDERS[group]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}.pcap.zst"
    entry = record(PLANS[name], path, zlib.crc32(name.encode()), cancel)
    with _manifest_lock:
        _update_manifest(folder / "manifest.json", path.name, entry)
    print(f"{path}: {path.stat().st_size:,} bytes", flush=True)


def _update_manifest(path: Path, file: str, entry: dict[str, Any]) -> None:
    recordings = json.loads(path.read_text())["recordings"] if path.exists() else {}
    recordings = dict(sorted((recordings | {file: entry}).items()))
    with replacing(path) as scratch:
        manifest = {"labels": "by construction", "recordings": recordings}
        scratch.write_text(json.dumps(manifest, indent=1) + "\n")


def _record_all(names: list[str], output: Path | None) -> None:
    cancel, tasks = Event(), {}
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: cancel.set())
    with ThreadPoolExecutor(LABS_AT_ONCE) as pool:
        for name in sorted(names, key=lambda name: -PLANS[name].seconds):
            before = tasks.get(PLANS[name].after)
            tasks[name] = pool.submit(_record_named, name, output, cancel, before)
    failures = [f"{name}: {task.exception()!r}" for name, task in tasks.items() if task.exception()]
    if failures:
        sys.exit("\n".join(failures))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.record", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="such as demo/normal or 'drill/*'")
    parser.add_argument("--list", action="store_true", help="name the recordings, and make none")
    parser.add_argument("--output", "-o", type=Path, help="a folder, instead of the project's own")
    options = parser.parse_args()
    if unknown := [p for p in options.names if not any(fnmatch(name, p) for name in PLANS)]:
        parser.error(f"no recording is called {unknown[0]}; see --list")
    names = [name for name in PLANS if any(fnmatch(name, p) for p in options.names)]
    if options.list:
        print("\n".join(f"{name:32}{PLANS[name].seconds:5.0f} s" for name in names))
    elif reason := why_unavailable():
        parser.error(reason)
    else:
        _record_all(names, options.output)


if __name__ == "__main__":
    main()
