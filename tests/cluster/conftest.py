import gzip
import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

import flowwarden
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.packets.build import START, pcap

DEMO = Path(flowwarden.__file__).parent / "data" / "demo"


class Workers:
    """A scheduler with two worker processes of ours, on loopback."""

    def __init__(self, stack):
        from flowwarden.cluster.dask_connection import connect

        self._stack = stack
        self.client = stack.enter_context(connect(2, None))
        self.address = self.client.scheduler.address
        self._killed = False

    def kill_one(self):
        os.kill(min(self.client.run(os.getpid).values()), signal.SIGKILL)
        self._killed = True

    def make_up_losses(self):
        from flowwarden.cluster.dask_connection import local_worker

        if self._killed:
            self._stack.enter_context(local_worker(self.address))
            self.client.wait_for_workers(2, timeout=120)
        self._killed = False


@pytest.fixture(scope="package")
def _workers():
    pytest.importorskip("distributed", reason="the extra `dask` is not installed")
    with ExitStack() as stack:
        yield Workers(stack)


@pytest.fixture
def workers(_workers, monkeypatch):
    """Small files count as large ones, so that a small archive takes many steps."""
    monkeypatch.setattr("flowwarden.cluster.worker_streams.RUN_BYTES", 1)
    _workers.make_up_losses()
    return _workers


def told(caplog):
    lines = [line for line in caplog.messages if not line.startswith(("...", "Compiling"))]
    caplog.clear()
    return lines


def packets_of(path):
    return [
        ((int(frame["time"]) // 1000 - START * 10**6) / 10**6, data[start:end].tobytes())
        for data, frames in CaptureSource(path).chunks()
        for frame in frames
        for start, end in [(frame["offset"], frame["offset"] + frame["captured"])]
    ]


def rotated(packets, folder, files):
    """Named against the order of time, and every other one compressed."""
    size = -(-len(packets) // files)
    for number in range(files):
        content = pcap(packets[number * size : (number + 1) * size])
        name = f"{files - number:02}.pcap" + ".gz" * (number % 2)
        (folder / name).write_bytes(gzip.compress(content, 1) if number % 2 else content)
    return folder


@pytest.fixture(scope="package")
def attacked(tmp_path_factory):
    """Connections and attacks cross these files."""
    return rotated(packets_of(DEMO / "attacked.pcap.zst"), tmp_path_factory.mktemp("attacked"), 20)
