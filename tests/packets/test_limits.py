"""Floods and the largest packets stay within the engine's bounds, and lose nothing else."""

import numpy as np
import pytest

from benchmarks.capture_shapes import distinct_topics, spoofed_syns
from flowwarden.packets import packet_limits
from flowwarden.records import ANSWERED, CLOSED, MAX_TICK_ROWS, OPENED, PROVEN, EventKind
from tests.packets.build import (
    ACK,
    CLIENT,
    SERVER,
    START,
    Connection,
    ethernet,
    ip,
    message,
    pcap,
    publish,
    string,
    tcp,
)


def test_a_flood_evicts_only_its_own_flows(read):
    count = packet_limits.MAX_UNPROVEN_FLOWS + 20_000
    sensor = Connection(at=-1).login().wait(5).send(publish("still/here"))
    reading = read(sensor, spoofed_syns(count, START, per_second=10**6))
    rows = reading.activity
    assert rows["marks"][rows["src_port"] == 40000][[0, -1]].tolist() == [
        OPENED | ANSWERED | PROVEN,
        0,
    ]
    assert len(rows) == count + 2
    assert reading.topics == ["still/here"]
    assert "let go early of 20,000 flows" in reading.notes
    assert reading.flows.height == count + 1


def test_a_full_tick_is_cut_where_the_traffic_decides(read):
    flood = spoofed_syns(2 * MAX_TICK_ROWS, START, per_second=10**6)
    sizes = [
        [len(b.activity) for b in read(flood, buffer_bytes=n).batches] for n in (9999, 1 << 19)
    ]
    assert sizes[0] == sizes[1] == [MAX_TICK_ROWS + 1, MAX_TICK_ROWS - 1]


def test_every_established_flow_closes_once_when_the_table_overflows(read):
    count = packet_limits.MAX_FLOWS + 1000
    flood = spoofed_syns(count, START, per_second=10**5, then_ack=True)
    marks = read(flood, Connection(at=10**6).open()).activity["marks"]
    assert np.count_nonzero(marks & ANSWERED) - 1 == np.count_nonzero(marks & CLOSED) == count


def test_a_table_full_of_idle_connections_still_lets_handshakes_finish(read):
    idle = spoofed_syns(packet_limits.MAX_FLOWS, START - 9, per_second=10**5, then_ack=True)
    newcomers = [Connection(client_port=40000 + number).login() for number in range(9)]
    reading = read(idle, sorted(packet for each in newcomers for packet in each.packets))
    rows = reading.activity[reading.activity["src_port"] < 50000]
    assert rows["marks"].tolist() == [OPENED | ANSWERED | PROVEN] * 9


def test_distinct_topics_are_all_reported(read):
    batches = read(distinct_topics(3 * MAX_TICK_ROWS, START)).batches
    topics = np.concatenate([b.events["text_hash"][b.events["text_size"] > 0] for b in batches])
    assert len(np.unique(topics)) == 3 * MAX_TICK_ROWS


def offloaded(connection, payloads):
    """Segments longer than IP's length field can say."""
    packets, seq = list(connection.packets), connection.seq[0]
    for payload in payloads:
        segment = ip(CLIENT, SERVER, 6, tcp(40000, 1883, ACK, seq, 0, payload), length=0)
        packets.append((connection.now, ethernet(segment)))
        seq += len(payload)
    return pcap(packets, snap=packet_limits.MAX_FRAME)


@pytest.mark.parametrize(
    "densest",
    [message(0xC0), message(0x30, string("") + b"\0"), publish("", b"", properties=b"\x23\0\1")],
    ids=["ping", "violation", "alias"],
)
def test_the_densest_packets_fit_the_output(read, densest):
    connection = Connection().login(5).send(publish("t" * 999, properties=b"\x23\0\1"))
    count = packet_limits.MAX_PAYLOAD // len(densest)
    reading = read(offloaded(connection, [densest * (count // 2), *[densest * count] * 3]))
    expected = count // 2 + 3 * count
    assert reading.messages.height == reading.flow["mqtt_messages"] == expected + 3
    published = sum(
        np.count_nonzero(b.events["kind"] == EventKind.PUBLISH) for b in reading.batches
    )
    assert published == (1 if len(densest) == 2 else expected + 1)
