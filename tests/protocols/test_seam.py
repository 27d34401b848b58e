"""What the engine does for a protocol, shown with one that is not part of the package."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from flowwarden.packets import protocol_calls
from flowwarden.packets.engine_state import MAX_TICK_EVENTS
from flowwarden.packets.packet import layout
from flowwarden.protocols.registry import PROTOCOLS, register_protocol
from flowwarden.records import UDP, EventKind
from tests.packets.build import Connection, pcap
from tests.packets.test_streams import cut
from tests.protocols.samples import alternating, packets_of
from tests.protocols.toy_protocol import FAULTY, NOISY, TOY

VALVES = [f"valve {number}" * (number % 4) for number in range(20)]


def toy(valve, command=1):
    return b"TOY" + bytes([len(valve), command]) + valve.encode()


STREAM = b"".join(map(toy, VALVES))


@pytest.fixture(autouse=True)
def _registered():
    register_protocol(TOY)
    yield
    PROTOCOLS.remove(TOY)


def valves(reading):
    return reading.of(EventKind.OPERATION, "text")


@pytest.mark.parametrize("seed", range(8))
def test_where_segments_are_cut_and_repeated_changes_nothing(read, seed):
    chance = random.Random(seed)
    places = sorted({0, len(STREAM), max(seed, 3), *chance.sample(range(3, len(STREAM)), 40)})
    connection = Connection(chance.choice([7000, 9999])).open()
    for start, end in pairwise(places):
        overlap = chance.choice([0, 0, min(start, 30)])
        connection.seq[0] -= overlap
        connection.send(STREAM[start - overlap : end])
    reading = read([packet for packet in connection.packets for _ in range(2)])
    assert reading.of(EventKind.OPERATION, "text", "transaction", "application") == [
        (valve, number, TOY.number) for number, valve in enumerate(VALVES, 1)
    ]
    assert reading.flow["application"] == "toy"
    assert reading.activity["application"].tolist() == [TOY.number]


def test_a_stream_sent_a_byte_at_a_time(read):
    assert valves(read(Connection(9999).open().send(*cut(STREAM, 1)))) == VALVES


def test_a_connection_joined_in_the_middle_of_a_message(read):
    assert valves(read(Connection(7000).send(STREAM[7:]))) == VALVES[2:]


def test_a_loss_within_a_message_leaves_its_start_and_the_next(read):
    packets = Connection(7000).open().send(*cut(toy("x" * 25) + toy("next"), 10)).packets
    reading = read(packets[:4] + packets[5:])
    assert reading.of(EventKind.OPERATION, "text", "value") == [("xxxxx", 30), ("next", 9)]
    assert "TOY bytes were missing from the capture in 1 place" in reading.notes


def test_segments_out_of_order_are_each_read_once(read):
    packets = Connection(7000).open().send(*map(toy, VALVES[:8])).packets
    shuffled = random.Random(0).sample(packets[3:], 8)
    assert sorted(valves(read(packets[:3] + shuffled * 2))) == sorted(VALVES[:8])


def test_a_short_snap_length_gives_the_start_of_each_message_and_a_note(read):
    reading = read(
        pcap(Connection(7000).open().send(toy("abcdef"), toy("ghijkl")).packets, snap=61)
    )
    assert valves(reading) == ["ab", "gh"]
    assert "cut or stripped on 1 TOY connection" in reading.notes


def test_a_datagram_may_hold_several_messages(read):
    assert valves(read(packets_of(alternating(7000, STREAM, transport=UDP)))) == VALVES


def test_other_traffic_on_its_port_is_not_taken_for_it(read):
    reading = read(Connection(7000).open().send(b"something else", b"entirely"))
    assert not reading.events
    assert reading.flow["application"] is None


def test_only_the_protocols_that_occur_are_loaded(read, monkeypatch):
    loaded, addresses = [], protocol_calls.addresses
    monkeypatch.setattr(protocol_calls, "addresses", lambda p: loaded.append(p) or addresses(p))
    assert valves(read(Connection(9999).open().send(toy("a"), toy("b")))) == ["a", "b"]
    assert loaded == [TOY]


def test_a_read_beyond_the_message_is_an_error(read):
    with pytest.raises(IndexError):
        _ = read(Connection(7000).open().send(toy("a", FAULTY) + toy("b"))).batches


def test_one_packet_cannot_overflow_the_events(read):
    reading = read(Connection(7000).open().send(toy("v" * 200, NOISY), toy("later")))
    assert [len(batch.events) for batch in reading.batches] == [MAX_TICK_EVENTS, 1]
    senders = 2  # Each has an event, too.
    assert f"{10**6 + senders - MAX_TICK_EVENTS:,} messages went unread" in reading.notes


@pytest.mark.parametrize(
    ("changes", "words"),
    [({}, "number of its own"), ({"number": 201, "state": layout(a=("u1", 999))}, "state")],
)
def test_a_protocol_that_does_not_fit_is_refused(changes, words):
    with pytest.raises(ValueError, match=words):
        register_protocol(replace(TOY, **changes))
