"""MQTT as a stream: split, batched, repeated, reordered, lost, cut short and in WebSockets."""

import random
from itertools import pairwise

import pytest

from flowwarden.records import EventKind
from tests.packets.build import Connection, connect, message, pcap, publish, subscribe, websocket

TOPICS = [f"plant/{number}/level" for number in range(20)]
PUBLISHES = [publish(topic, b"x" * 7 * number) for number, topic in enumerate(TOPICS)]
UPGRADE = b"GET /mqtt HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"
SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"
MASK = b"\x11\x22\x33\x44"


def cut(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def test_many_messages_in_one_segment(read):
    assert read(Connection().login().send(b"".join(PUBLISHES))).topics == TOPICS


@pytest.mark.parametrize("length", [127, 128, 16383, 16384])
@pytest.mark.parametrize("place", [1, 2, 3, 6, 100])
def test_a_split_message_is_one_message(read, length, place):
    whole = publish("a/b", bytes(length - 5))
    reading = read(
        Connection().login().send(whole[:place], *cut(whole[place:], 1400), publish("c"))
    )
    assert reading.of(EventKind.PUBLISH, "text", "value") == [("a/b", length - 5), ("c", 2)]
    assert not reading.violations


@pytest.mark.parametrize("seed", range(10))
def test_where_segments_are_cut_and_repeated_changes_nothing(read, seed):
    chance = random.Random(seed)
    stream = connect() + subscribe("#", "a") + b"".join(PUBLISHES) + message(0xE0)
    places = sorted({0, len(stream), seed, *chance.sample(range(len(stream)), 60)})
    connection = Connection(chance.choice([1883, 9999])).open()
    for start, end in pairwise(places):
        overlap = chance.choice([0, 0, min(start, 30)])
        connection.seq[0] -= overlap
        connection.send(stream[start - overlap : end])
    reading = read([packet for packet in connection.packets for _ in range(2)], bodies=True)
    whole = read(Connection().open().send(stream), bodies=True)
    texts = [[(e["kind"], e["text"], e["detail"]) for e in r.events] for r in (reading, whole)]
    assert texts[0] == texts[1]
    assert reading.flow["mqtt_messages"] == 23
    assert reading.flow["src_packets"] == 2 * (len(places) + 1)


@pytest.mark.parametrize("port", [1883, 17501])
def test_a_connection_that_was_already_open(read, port):
    reading = read(
        Connection(port).send(b"tail of a body", *PUBLISHES, subscribe("#", properties=b""))
    )
    assert reading.topics == TOPICS
    assert reading.of(EventKind.SUBSCRIBE, "text") == ["#"]
    assert not reading.violations


def test_the_tail_of_a_body_that_looks_like_modbus_does_not_take_the_connection(read):
    modbus = bytes.fromhex("000100000006010300000001")
    assert read(Connection().send(modbus, *PUBLISHES)).topics == TOPICS


@pytest.mark.parametrize("lost", range(3, 9))
def test_reading_resumes_after_a_lost_segment(read, lost):
    packets = Connection().open().send(*cut(connect() + b"".join(PUBLISHES), 200)).packets
    reading = read(packets[:lost] + packets[lost + 1 :])
    assert reading.topics[-1] == TOPICS[-1]
    assert len(reading.topics) >= 14
    assert set(reading.topics) <= {*TOPICS, ""}
    assert not reading.violations
    assert "missing from the capture in 1 place" in reading.notes


def test_a_loss_inside_a_long_message_keeps_the_stream_in_step(read):
    packets = Connection().login().send(*cut(publish("big", bytes(5000)) + b"\0\0", 1000)).packets
    reading = read(packets[:7] + packets[8:])
    assert reading.of(EventKind.PUBLISH, "text", "value") == [("big", 5000)]
    assert len(reading.violations) == 1


@pytest.mark.parametrize("seed", range(5))
def test_segments_out_of_order_are_each_read_once(read, seed):
    packets = Connection().login().send(*PUBLISHES[:8]).packets
    shuffled = random.Random(seed).sample(packets[5:], 8)
    reading = read(packets[:5] + shuffled + shuffled)
    assert sorted(reading.topics) == TOPICS[:8]
    assert not reading.violations


@pytest.mark.parametrize("snap", [54, 55, 57, 60, 80])
def test_a_short_snap_length_is_not_malformed(read, snap):
    connection = (
        Connection().login().send(*PUBLISHES, subscribe("a/filter/that/is/long/enough/to/be/cut"))
    )
    reading = read(pcap(connection.packets, snap=snap))
    assert not reading.violations
    assert "cut or stripped on 1 MQTT connection" in reading.notes
    assert reading.flow["src_bytes"] == read(connection).flow["src_bytes"]
    if snap == 80:
        assert reading.of(EventKind.PUBLISH, "text", "value") == [
            (t, 7 * n) for n, t in enumerate(TOPICS)
        ]


def test_random_bytes_are_not_taken_for_mqtt(read):
    chance = random.Random(0)
    payloads = [chance.randbytes(chance.randrange(5, 200)) for _ in range(3000)]
    assert not read(Connection(9999).send(*payloads)).events
    assert not read(Connection(1883).send(*payloads)).violations


def upgraded():
    return Connection(8080).open().send(UPGRADE).reply(SWITCHING[:20], SWITCHING[20:])


@pytest.mark.parametrize(
    ("frame_size", "segment_size"), [(9999, 9999), (130, 7), (3, 1000), (50, 1)]
)
def test_mqtt_over_websocket(read, frame_size, segment_size):
    ping = websocket(b"ping", MASK, first_byte=0x89)
    parts = cut(connect() + b"".join(PUBLISHES), frame_size)
    stream = ping.join(websocket(part, MASK) for part in parts)
    reading = read(upgraded().send(*cut(stream, segment_size)).reply(websocket(publish("back"))))
    assert reading.topics == [*TOPICS, "back"]
    assert not reading.violations


@pytest.mark.parametrize("lost", [slice(0, 8), slice(7, 8)])
def test_a_websocket_is_found_again_after_a_loss_or_midway(read, lost):
    packets = upgraded().send(*(websocket(part, MASK) for part in [connect(), *PUBLISHES])).packets
    del packets[lost]
    assert read(packets).topics == TOPICS[1:]


def test_a_websocket_that_carries_something_else_is_left_alone(read):
    frames = [websocket(b'{"hello": 1}', MASK, first_byte=0x81), websocket(b"\xc0\0", MASK)]
    reading = read(upgraded().send(*frames))
    assert reading.messages.is_empty()
    assert [event["kind"] for event in reading.events] == [EventKind.HTTP_REQUEST]
