"""Compiling, before traffic comes, all that a live run will need.

A kernel that compiled at its first use would stall detection, perhaps a day later. The compiler
also keeps over 100 MB, so it runs in a process of its own.
"""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np

from flowwarden.cic.cic_meter import CicMeter
from flowwarden.io.progress import log
from flowwarden.kernels.kernel_cache import cache_folder
from flowwarden.live import packet_keeping
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.classifiers.flagged_runs import (
    RUN,
    RUN_RULES,
    SLOTS,
    TOLD,
    VERDICT,
    count_rows,
)
from flowwarden.network.judge import Judge
from flowwarden.network.operations.request_sieve import RequestSieve
from flowwarden.packets.engine import Engine
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.readings.inputs.polled_points import Registers
from flowwarden.readings.inputs.publishers import Publishers
from flowwarden.readings.inputs.sparkplug_metrics import Aliases
from flowwarden.readings.readings import Readings, SensorNames
from flowwarden.records import EVENT, Batch, EventKind, SourceInfo
from flowwarden.sources import proxied_clients
from flowwarden.sources.interface import interface_source
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.sources.recognise import open_source
from flowwarden.store import traffic
from flowwarden.text import SECOND

_PACKAGE = Path(__file__).parent.parent
_RECORDING = _PACKAGE / "data" / "demo" / "attacked.pcap.zst"
_EVIDENCE, _DETECTORS = "--evidence", "--detectors"
_GUESS = (
    "1700000000: New connection from 192.0.2.1:40000 on port 1883.\n"
    "1700000000: Client <unknown> disconnected, not authorised.\n"
)
_NO_SIGHT = SourceInfo("rehearsal", frozenset())


def compile_ahead(with_evidence: bool, with_detectors: bool) -> None:
    _compile_the_package([_EVIDENCE] * with_evidence + [_DETECTORS] * with_detectors)
    Engine(PROTOCOLS).warm_up()  # also those of other packages, which the marker does not cover


def compile_for_logs() -> None:
    """A log needs no parsers, and would wait meanwhile; but its first alert must not."""
    traffic.warm_up()
    with tempfile.TemporaryDirectory(prefix="flowwarden-") as folder:
        (path := Path(folder, "mosquitto.log")).write_text(_GUESS * 30)
        source = open_source([path])
        Judge(SiteModel.builtin(), source.info, learning=True).judge_all(source.batches())


def _compile_the_package(extras: list[str]) -> None:
    marker = _marker(extras)
    if marker and marker.exists():
        return
    if marker:
        log.info("Compiling for this machine, which takes a minute. Later runs start at once.")
        command = [sys.executable, "-P", "-m", __name__, *extras]
        if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
            marker.touch()
            return
    rehearse()


def _marker(extras: list[str]) -> Path | None:
    """Named after all that Numba's cache depends on. None if nothing can be kept."""
    files = sorted((file, file.stat().st_mtime) for file in _PACKAGE.rglob("*.py"))
    digest = hashlib.sha256(repr((sys.version, numba.__version__, files, extras)).encode())
    cache = cache_folder()
    return cache and cache / f"rehearsed-{digest.hexdigest()[:16]}"


def rehearse() -> None:
    """Learn and judge a recording, and then some readings that move together."""
    interface_source.warm_up()
    proxied_clients.warm_up()
    traffic.warm_up()
    Engine(PROTOCOLS).warm_up()
    RequestSieve().sift(np.empty(0, EVENT))
    _rehearse_rare_readings()
    recording = list(CaptureSource([_RECORDING], bodies=True).batches())
    for info, batches in ((CaptureSource.info, recording), (_NO_SIGHT, [_related_readings()])):
        judge = Judge(SiteModel.builtin(), info, learning=True)
        judge.judge_all(batches)
        judge.use(judge.learned_model())
        judge.restore(judge.pack())
        judge.devices()
        judge.judge_all(batches)


def _rehearse_rare_readings() -> None:
    """What the recording lacks: a Sparkplug birth, a signed register and a client to resume."""
    Aliases({}).take_birth("spBv1.0/group/NBIRTH/node", np.zeros(0, np.uint8))
    names = SensorNames(["register"])
    Publishers(names, learning=True).resume([(1, "client")])
    (registers := Registers(names, learning=True)).add_signed("register")
    registers.decode(Readings(np.zeros(1, np.int64), np.zeros(1, np.int32), np.zeros(1), 0))


def rehearse_detectors() -> None:
    CicMeter().warm_up()
    runs, rules = np.zeros(SLOTS, RUN), np.zeros(1, RUN_RULES)
    count_rows(runs, rules, np.empty(0, VERDICT), np.empty(0, TOLD), np.empty(0, RUN))


def _related_readings(seconds: int = 3000) -> Batch:
    """The topics a, b and c, once a second each, with bodies of four digits."""
    ticks = np.arange(seconds).repeat(3)
    noise = np.random.default_rng(0).normal(0, 10, len(ticks))
    values = 5000 + 2000 * np.sin(ticks / 20) + noise
    text = "".join(f"{'abc'[index % 3]}{value:.0f}" for index, value in enumerate(values))
    events = np.zeros(len(ticks), EVENT)
    events["tick"], events["time"] = ticks, ticks * SECOND
    events["kind"], events["from_client"] = EventKind.PUBLISH, True
    events["text_hash"], events["text_size"] = np.arange(len(ticks)) % 3, 1
    events["text_start"] = 5 * np.arange(len(ticks))
    events["detail_start"] = events["text_start"] + 1
    events["detail_size"] = events["value"] = 4
    return Batch(seconds, events=events, text=np.frombuffer(bytearray(text, "ascii"), np.uint8))


if __name__ == "__main__":
    rehearse()
    if _EVIDENCE in sys.argv:
        packet_keeping.warm_up()
    if _DETECTORS in sys.argv:
        rehearse_detectors()
