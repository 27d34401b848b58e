"""What the compiled code promises, whatever it parses."""

import subprocess
import sys

import numpy as np
import pytest

from flowwarden.packets.engine import Engine
from flowwarden.packets.link import LINK_ETHERNET
from flowwarden.packets.packet import FRAME
from flowwarden.protocols.registry import PROTOCOLS
from tests.packets.build import Connection


@pytest.mark.parametrize("offset", [-50, 87, 1 << 40])
def test_a_read_outside_the_buffer_is_an_error(offset):
    frames = np.array([(offset, 0, 60, 60, LINK_ETHERNET, 0)], FRAME)
    with pytest.raises(IndexError):
        list(Engine(PROTOCOLS).feed(np.zeros(100, np.uint8), frames))


def test_a_second_run_loads_neither_the_compiler_nor_polars(read):
    reading = read(Connection().login())
    assert len(reading.events) == 2
    program = (
        "import sys; from flowwarden.sources.pcap.capture_source import CaptureSource;"
        "print(len(next(CaptureSource(sys.argv[1]).batches()).events), *sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program, *reading.paths], capture_output=True)
    events, *modules = done.stdout.decode().split()
    assert int(events) == len(reading.batches[0].events)
    assert not {"polars", "scipy.linalg", "numba.np.linalg"} & set(modules)
