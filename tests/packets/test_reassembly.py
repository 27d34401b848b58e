"""A command is read as its receiver reads it, whatever else is sent to mislead."""

import struct

import pytest

from flowwarden import scan
from flowwarden.errors import InputError
from flowwarden.packets.packet_limits import MAX_WAITING_SEGMENTS, WAITING_SECONDS
from flowwarden.records import OPENED, Effect, EventKind
from tests.industrial.messages import BACNET_WRITE, S7_STOP, S7_WRITE, iec104, modbus, s7
from tests.packets.build import ACK, CLIENT, SYN, Connection, ethernet, ip, pcap, udp

WRITE_THEN_STOP = [Effect.WRITE, Effect.CONTROL]


def polling():
    return Connection(102).open().send(S7_WRITE).reply(s7(b"\5\1", b"\xff", role=3))


def stray(connection, ahead, payload):
    """Bytes that the receiver does not take."""
    seq = connection.seq[0]
    connection.seq[0] += ahead
    connection.send(payload).seq[0] = seq
    return connection


def swapped(connection, message):
    stray(connection, 10, message[10:]).send(message[:10]).seq[0] += len(message) - 10
    return connection


def effects(reading):
    return reading.of(EventKind.OPERATION, "effect")


@pytest.mark.parametrize("ahead", [0, 3, 20, 5000, 10**6, 10**9, 2**31, -(10**6), -(10**9)])
@pytest.mark.parametrize("pause", [0, 60])
@pytest.mark.parametrize("is_answered", [False, True])
def test_stray_bytes_hide_no_command(read, ahead, pause, is_answered):
    connection = stray(polling(), ahead, b"\3\0\1\0\2")
    if is_answered:
        connection.segment(1, ACK)
    assert effects(read(swapped(connection.wait(pause), S7_STOP))) == WRITE_THEN_STOP


def test_more_stray_segments_than_can_wait(read):
    connection = polling()
    for number in range(3 * MAX_WAITING_SEGMENTS):
        stray(connection, 1000 + 10 * number, b"junk")
    assert effects(read(connection.send(S7_STOP[:9], S7_STOP[9:]))) == WRITE_THEN_STOP


def test_a_second_version_of_the_same_bytes_is_read_too(read):
    reading = read(stray(polling(), 0, S7_WRITE).send(S7_STOP))
    assert effects(reading) == [Effect.WRITE, *WRITE_THEN_STOP]


def test_a_keep_alive_is_no_second_version(read):
    reading = read(stray(polling(), -1, b"?").send(S7_STOP))
    assert effects(reading) == WRITE_THEN_STOP
    assert not reading.notes


def test_a_loss_in_the_capture_delays_nothing_that_was_acknowledged(read):
    connection = polling()
    connection.seq[0] += 100
    reading = read(connection.send(S7_STOP).segment(1, ACK).wait(60).close())
    assert len(set(reading.of(EventKind.OPERATION, "tick"))) == 1


@pytest.mark.parametrize("batch_rows", [1, 1000])
def test_without_acknowledgements_a_segment_waits_only_so_long(read, batch_rows):
    connection = polling()
    connection.seq[0] += 100
    reading = read(connection.send(S7_STOP).wait(60).close(), batch_rows=batch_rows)
    first, second = reading.of(EventKind.OPERATION, "tick")
    assert second - first == WAITING_SECONDS + 1


@pytest.mark.parametrize("later", [[], Connection(102, at=1).open().packets])
def test_what_waits_is_read_when_the_input_or_the_connection_ends(read, later):
    connection = polling()
    connection.seq[0] += 100
    assert effects(read(connection.send(S7_STOP).packets + later)) == WRITE_THEN_STOP


def test_a_reconnect_with_the_same_numbers_is_another_connection(read):
    again = Connection(102, at=9).open().send(S7_STOP)
    reading = read(polling().packets + again.packets)
    assert effects(reading) == WRITE_THEN_STOP
    assert sum(marks & OPENED for marks in reading.marks) == 2


def test_a_forged_syn_hides_no_command(read):
    connection = polling()
    connection.seq[0] += 5000
    connection.segment(0, SYN).seq[0] -= 5001
    assert effects(read(connection.send(S7_STOP))) == WRITE_THEN_STOP


COMMANDS = {
    "Modbus": (502, modbus(3, 0, 1), modbus(5, 1, 0xFF00)),
    "Modbus registers": (502, modbus(3, 0, 1), modbus(16, 0, 2, data=b"\4\1\2\3\4")),
    "S7": (102, S7_WRITE, S7_STOP),
    "IEC 104": (2404, iec104(100, 6, 0, b"\x14"), iec104(45, 6, 1, b"\1")),
}


def requests(read, connections):
    packets = sorted(packet for connection in connections for packet in connection.packets)
    return sorted(read(packets).of(EventKind.OPERATION, "src_port", "code", "effect"))


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("ahead", [None, -1, 0, 5000, -(10**6)])
@pytest.mark.parametrize("is_one_sided", [False, True])
def test_a_stray_syn_within_a_message(read, name, ahead, is_one_sided):
    """None stands for the connection's own first number."""
    port, poll, command = COMMANDS[name]
    plain, found = [], []
    for at in range(1, len(command)):
        plain.append(Connection(port, client_port=40000 + at).open().send(poll, command))
        connection = Connection(port, client_port=40000 + at)
        first = connection.seq[0]
        seq = connection.open().send(poll).wait(2).send(command[:at]).seq[0]
        connection.seq[0] = first if ahead is None else seq + ahead
        connection.segment(0, SYN).seq[0] = seq
        found.append(connection.send(command[at:]))
        if is_one_sided:
            del connection.packets[1]
    assert requests(read, found) == requests(read, plain) != []


@pytest.mark.parametrize("lost", [(), (0,), (1,), (0, 1)], ids=str)
@pytest.mark.parametrize("ahead", [0, -5000, 10**6])
def test_a_reconnect_after_half_a_message(read, lost, ahead):
    """`lost` names the connections whose server is not in the capture."""
    first, again = Connection(102), Connection(102, at=9)
    again.seq[0] += ahead
    first.open().send(S7_WRITE, *[S7_WRITE[:9]] * (lost != (1,)))
    again.open().send(S7_STOP[:9], S7_STOP[9:])
    for index in lost:
        del (first, again)[index].packets[1]
    reading = read(first.packets + again.packets)
    assert effects(reading) == WRITE_THEN_STOP
    assert sum(marks & OPENED for marks in reading.marks) == 2


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("junk", [b"\xff", b"\r\n", b"abc", b"\xde\xad\xbe\xef\x99\x98\x97"])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_split_command_after_stray_bytes(read, name, junk, is_first):
    port, poll, command = COMMANDS[name]
    data, before = junk + command, [] if is_first else [poll]
    splits = [[data[:at], data[at:]] for at in range(1, len(data))]
    splits += [[junk, command[:at], command[at:]] for at in range(1, len(command))]
    splits.append([bytes([each]) for each in data])
    plain, found = [], []
    for number, parts in enumerate(splits, 40000):
        plain.append(Connection(port, client_port=number).open().send(*before, command, poll))
        found.append(Connection(port, client_port=number).open().send(*before, *parts, poll))
    assert requests(read, found) == requests(read, plain) != []


def test_a_header_in_stray_bytes_swallows_no_command(read):
    connection = polling().send(b"??\3\0\1\0\2", S7_STOP)
    assert effects(read(connection)) == WRITE_THEN_STOP


@pytest.mark.parametrize("size", [1, 10])
def test_a_message_in_several_transport_units(read, size):
    parts = [b"", *(S7_STOP[at : at + size] for at in range(7, len(S7_STOP), size)), b""]
    marks = [0] * (len(parts) - 1) + [0x80]
    units = [
        struct.pack("!HH3B", 0x300, 7 + len(p), 2, 0xF0, m) + p
        for p, m in zip(parts, marks, strict=True)
    ]
    greeting = b"\3\0\0\x0b\6\xe0" + bytes(5)
    assert effects(read(Connection(102).open().send(greeting + b"".join(units)))) == [
        Effect.CONTROL
    ]


def test_ipv6_fragments_in_reverse_and_seen_twice(read):
    payload = udp(40000, 47808, BACNET_WRITE)
    parts = [
        struct.pack("!BBHI", 17, 0, at | (at + 8 < len(payload)), 7) + payload[at : at + 8]
        for at in range(0, len(payload), 8)
    ]
    frames = [ethernet(ip("2001:db8::2", "2001:db8::1", 44, part)) for part in reversed(parts)]
    reading = read([(0, frame) for frame in frames for _ in range(2)])
    assert effects(reading) == [Effect.WRITE]
    assert reading.flow["src_packets"] == 2 * len(parts)


def test_a_refusal_names_the_ethertype(write):
    with pytest.raises(InputError, match="EtherType 0x88b5"):
        scan(write(pcap([(0, ethernet(bytes(50), 0x88B5))])))


_STOP = Connection(102).send(S7_STOP).packets[0][1]


@pytest.mark.parametrize(
    "frame",
    [
        *(
            _STOP[:12] + tag + bytes(4) + _STOP[12:]
            for tag in (b"\x89\x2f", b"\x89\x26", b"\xf1\xc1")
        ),
        _STOP[:12] + b"\x89\x3f" + bytes(6) + _STOP[12:],
        ethernet(ip("10.9.9.1", "10.9.9.2", 17, udp(7932, 7932, bytes(12) + _STOP))),
    ],
    ids=["HSR", "VN-Tag", "802.1CB", "802.1BR", "HP ERM"],
)
def test_tags_and_mirror_headers(read, frame):
    reading = read(pcap([(0, frame)]))
    assert reading.of(EventKind.OPERATION, "src", "effect") == [(CLIENT, Effect.CONTROL)]
