"""What holds for each registered protocol."""

import random
from functools import cache, partial

import pytest

from flowwarden.protocols.registry import PROTOCOLS
from tests.packets import fuzz
from tests.protocols import protocol_fuzzer
from tests.protocols.samples import SAMPLES

conversations = cache(protocol_fuzzer.conversations)


@pytest.fixture(params=PROTOCOLS, ids=lambda protocol: protocol.name)
def protocol(request):
    return request.param


@pytest.fixture
def make(protocol, request):
    name = protocol.name
    samples = SAMPLES.get(name) or conversations(request.getfixturevalue("data"))[name]
    assert samples, "add a conversation to samples.py"
    return partial(protocol_fuzzer.damaged_capture, samples)


def test_damaged_conversations_never_break_it(make, tmp_path):
    assert all(fuzz.check(make, seed, tmp_path / "fuzzed.pcap") for seed in range(2))


def test_its_events_do_not_depend_on_buffers_or_batches(protocol, make, read):
    capture = make(random.Random(1), snap=9999)
    reading = read(capture, bodies=True)
    assert protocol.number in {
        *reading.activity["application"],
        *(e["application"] for e in reading.events),
    }
    assert reading.same_as(read(capture, bodies=True, buffer_bytes=4000, batch_rows=1))
