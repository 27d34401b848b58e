"""Calling each kernel once, so that it is compiled.

A recording reaches most. A module with others defines a function `warm_up`, which is found here.
`tests/live/test_rehearsal.py` names any kernel that is missed.
"""

from importlib import import_module
from pathlib import Path

import numpy as np

from flowwarden.cic.cic_meter import CicMeter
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
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.text import SECOND

_PACKAGE = Path(__file__).parent.parent
_RECORDING = _PACKAGE / "data" / "demo" / "attacked.pcap.zst"
_NO_SIGHT = SourceInfo("rehearsal", frozenset())


def rehearse() -> None:
    """Learn and judge a recording, and then some readings that move together."""
    _warm_up_modules()
    Engine(PROTOCOLS).warm_up()
    RequestSieve().sift(np.empty(0, EVENT))
    _rehearse_detectors()
    _rehearse_rare_readings()
    recording = list(CaptureSource([_RECORDING], bodies=True).batches())
    for info, batches in ((CaptureSource.info, recording), (_NO_SIGHT, [_related_readings()])):
        judge = Judge(SiteModel.builtin(), info, learning=True)
        judge.judge_all(batches)
        judge.use(judge.learned_model())
        judge.restore(judge.pack())
        judge.devices()
        judge.judge_all(batches)


def _warm_up_modules() -> None:
    for file in sorted(_PACKAGE.rglob("*.py")):
        if b"\ndef warm_up()" in file.read_bytes():
            parts = file.relative_to(_PACKAGE.parent).with_suffix("").parts
            import_module(".".join(parts)).warm_up()


def _rehearse_rare_readings() -> None:
    """What the recording lacks: a Sparkplug birth, a signed register and a client to resume."""
    Aliases({}).take_birth("spBv1.0/group/NBIRTH/node", np.zeros(0, np.uint8))
    names = SensorNames(["register"])
    Publishers(names, learning=True).resume([(1, "client")])
    (registers := Registers(names, learning=True)).add_signed("register")
    registers.decode(Readings(np.zeros(1, np.int64), np.zeros(1, np.int32), np.zeros(1), 0))


def _rehearse_detectors() -> None:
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
