"""What a request is called and does, with all its items; and what is said of the unreadable."""

from contextlib import closing

import pytest

from flowwarden import read_operations, scan
from flowwarden.api.scan import find_incidents
from flowwarden.console.health_wording import describe_health
from flowwarden.outputs.eve import to_eve
from flowwarden.protocols.vocabularies import VOCABULARIES
from flowwarden.records import Effect, EventKind
from flowwarden.store.database import open_store
from tests.industrial import messages as m
from tests.industrial.industrial_samples import FORWARDED_WRITE, WRITE_MANY
from tests.packets.build import Connection, datagram, ethernet


def cip(service, kind):
    return m.enip(bytes([service, 2, 0x20, kind, 0x24, 1]))


def user_data(role, function):
    return m.s7(bytes([0, 1, 0x12, 4, 0x11, role, function, 0]), b"\xff\x09\0\0", role=7)


def open_file(mode):
    return m.dnp3(25, b"\x46\3\x5b\1" + bytes(22) + bytes([mode, 0]) + bytes(9))


def bacnet_write(number):
    return m.bacnet(b"\0\5\x09\x0f\x0c\0\x80\0\3\x19" + bytes([number]))


EFFECTS = {
    44_818: {
        "read": [m.pccc(1), m.pccc(0x0F, b"\xa3")],
        "identify": [m.pccc(6, b"\3")],
        "write": [
            *(m.pccc(command) for command in (0, 2, 5, 8)),
            *(m.pccc(0x0F, bytes([function])) for function in (2, 3, 0x79, 0xAF)),
            cip(4, 0x8B),
        ],
        "control": [
            *(m.pccc(0x0F, bytes([function])) for function in (7, 0x0A, 0x41, 0x8F)),
            *(m.pccc(7, b"\0"), m.pccc(0x2F, b"\x80"), cip(0x4B, 0x74), cip(0x10, 0xF5)),
        ],
        "program": [
            *(m.pccc(0x0F, bytes([function])) for function in (5, 8, 0x18, 0x57, 0x88)),
            *(m.pccc(7, b"\4"), m.pccc(3), cip(8, 0x6B), cip(5, 0x72)),
        ],
        "unknown": [m.pccc(0x0F, b"\xee"), m.pccc(0x0C), cip(0x4B, 0x99), cip(0x33, 1)],
    },
    502: {
        "read": [m.modbus(8, 0, 1), m.modbus(8, 11, 0), m.umas(0x50, b"\x15\0\1\7")],
        "write": [m.modbus(8, 20, 0), m.umas(0x21), m.umas(0x71), m.rtu(6, 0, 2)],
        "control": [m.umas(0x42), m.umas(0x60), m.umas(0x41, signed=True)],
        "program": [
            *(m.modbus(function, 1) for function in (13, 40, 125)),
            *(m.umas(0x29), m.umas(0x31), m.umas(0x33), m.umas(0x30, signed=True)),
        ],
        "unknown": [m.modbus(8, 0x102, 0), m.modbus(66, 1), m.umas(0xEE), m.umas(0x38)],
    },
    20_000: {
        "read": [open_file(1)],
        "identify": [m.dnp3_link(0xC9, 4, 3)],
        "control": [m.dnp3(21, b"\x3c\2\6"), m.dnp3(22, b"\x3c\1\6\1\0\6")],
        "program": [open_file(2), open_file(3)],
        "unknown": [m.dnp3(25), m.dnp3(77)],
    },
    2404: {
        "read": [m.iec104(101, 6, 0, b"\5"), m.iec104(122, 13, 1, b"\1\0\0\2")],
        "write": [m.iec104(101, 6, 0, b"\xc5"), m.iec104(45, 3, 1, b"\1")],
        "control": [m.iec104(113, 8, 1, b"\3"), b"\x68\4\x13\0\0\0"],
        "program": [m.iec104(122, 13, 1, b"\1\0\0\4")],
        "unknown": [m.iec104(83, 14, 1, bytes(9))],
    },
    102: {
        "control": [user_data(0x44, 7)],
        "program": [user_data(0x7F, 1), user_data(0x3F, 2), user_data(0x7F, 6)],
        "unknown": [user_data(0x49, 1)],
    },
    47_808: {
        "write": [bacnet_write(85), b"\x81\x0a\0\6" + m.BACNET_WRITE[4:]],
        "control": [
            *(b"\x81\1\0\4", b"\x81\5\0\6\0\x3c", b"\x81\x08\0\x0a" + bytes(6)),
            *(m.bacnet(b"\6\1\0\2\1\0", b"\1\x80"), bacnet_write(35), bacnet_write(90)),
        ],
        "program": [m.bacnet(b"\0\5\x09\x14\x09\4")],
        "unknown": [m.bacnet(b"\0\5\x09\x12"), m.bacnet(b"\x90\0\7", b"\1\x80")],
    },
}


def sent(port, *messages):
    """Each from a port of its own."""
    if port == 47_808:
        ways = (datagram(ports=(40_000 + n, port), payload=each) for n, each in enumerate(messages))
        return [(0, ethernet(way)) for way in ways]
    return [
        packet
        for n, each in enumerate(messages)
        for packet in Connection(port, client_port=40_000 + n, at=n).open().send(each).packets
    ]


@pytest.mark.parametrize("port", EFFECTS)
def test_effects(tmp_path, port):
    expected = [(effect, each) for effect, all_ in EFFECTS[port].items() for each in all_]
    table = read_operations(m.saved(tmp_path, sent(port, *(each for _, each in expected))))
    assert table["effect"].to_list() == [effect for effect, _ in expected]


def test_unknown_requests_keep_their_own_codes(read):
    requests = [m.pccc(0x0F, b"\xee"), m.pccc(0x0F, b"\xef"), m.pccc(0x0C), cip(0x4B, 0x99)]
    others = [m.umas(0xEE), m.umas(0xEF, signed=True), m.modbus(66, 0x100), m.modbus(66, 0x200)]
    found = read(sent(44_818, *requests)).events + read(sent(502, *others)).events
    assert {event["effect"] for event in found} == {Effect.UNKNOWN}
    assert [VOCABULARIES[e["application"]].operation(e["code"]).name for e in found] == [
        *("PCCC command 0x0f/0xee", "PCCC command 0x0f/0xef", "PCCC command 0x0c/0x00"),
        *("service 0x4b of class 0x99", "UMAS function 0xee", "UMAS function 0xef"),
        *("function 66/1", "function 66/2"),
    ]


_S7_ITEMS = b"\x12\x0a\x10\2\0\1\0\7\x84\0\0\x20\x12\x0a\x10\2\0\1\0\0\x82\0\0\0"
_PULSE = b"\3\1" + bytes(9)


@pytest.mark.parametrize(
    ("port", "message", "effect", "objects"),
    [
        (102, m.s7(b"\5\2" + _S7_ITEMS), "write", "DB7.DBX4.0, Q0.0"),
        (
            2404,
            m.iec104(45, 6, 1, b"\1\x09\0\0\1", count=2),
            "write",
            "station 7 point 1, station 7 point 9",
        ),
        (
            20_000,
            m.dnp3(5, b"\x0c\1\x17\2\5%b\x09%b\x29\2\x17\1\2\0\0\0" % (_PULSE, _PULSE), cut=7),
            "write",
            "outstation 4 binary output 5, outstation 4 binary output 9, "
            "outstation 4 analog output 2",
        ),
        (
            20_000,
            m.dnp3(2, b"\x50\1\0\7\7\0\x46\5\x5b"),
            "program",
            "outstation 4 internal indications, outstation 4 file",
        ),
        (47_808, WRITE_MANY, "write", "analog value 3, analog input 4"),
        (47_808, FORWARDED_WRITE, "write", "analog value 3 (forwarded from 10.0.200.17)"),
        (44_818, m.pccc(0x0F, b"\xaa\2\7\x89\xff\1\1\0"), "write", "N7:257"),
    ],
)
def test_every_item_is_named_in_one_row(tmp_path, port, message, effect, objects):
    assert [row[2:4] for row in m.rows(m.saved(tmp_path, sent(port, message)))] == [
        (effect, objects)
    ]


def test_the_later_blocks_of_a_body_are_no_new_requests(read):
    blocks = [m.coap(3, b"fw") + bytes([0xD1, 3, n << 4 | 8]) for n in (0, 1, 2, 9, 0)]
    reading = read(
        [(n, ethernet(datagram(ports=(40_000, 5683), payload=b))) for n, b in enumerate(blocks)]
    )
    assert reading.of(EventKind.OPERATION, "is_further_item") == [False, True, True, False, False]
    assert len(m.rows(reading.paths[0])) == len(blocks)


@pytest.mark.parametrize(
    ("port", "message", "technique"),
    [
        (502, m.umas(0x41), "T0858"),
        (502, m.umas(0x30), "T0843"),
        (502, m.umas(0x33), "T0845"),
        (502, m.modbus(125, 1), "T1693.001"),
        (20_000, m.dnp3(13), "T0816"),
        (102, user_data(0x44, 7), "T0878"),
    ],
)
def test_the_alert_names_the_commands_technique(tmp_path, port, message, technique):
    (incident,) = find_incidents(m.saved(tmp_path, sent(port, message)))
    assert to_eve(incident)["alert"]["metadata"]["mitre_technique_id"] == [technique]


def test_services_that_are_nested_are_not_taken_for_harmless(tmp_path):
    head = b"\x0a\2\x20\2\x24\1"
    nested = m.enip(m.several(head, m.several(head, b"\7\2\x20\x8e\x24\1")))
    assert "unknown" in [row[2] for row in m.rows(m.saved(tmp_path, sent(44_818, nested)))]


@pytest.mark.parametrize(
    ("port", "request_", "reply"),
    [
        (502, m.umas(0x10), m.umas(0xFD)),
        (102, user_data(0x45, 1), m.s7(b"\0\1\x12\x08\x12\x85\1\0\0\0\xd6\2", role=7)),
        (20_000, m.dnp3(32), m.dnp3(131, b"\0\0\x78\7\x5b")),
        (47_808, m.bacnet(b"\0\5\x09\x14\x09\0"), m.bacnet(b"\x50\x09\x14\x91\5\x91\x1a")),
    ],
)
def test_a_refused_password_is_the_result(read, port, request_, reply):
    talk = Connection(port).open().send(request_).reply(reply)
    reading = read(m.exchanged(port, request_, reply) if port == 47_808 else talk)
    ((application, error),) = reading.of(EventKind.RESULT, "application", "value")
    assert error in VOCABULARIES[application].refusals
    (result,) = read_operations(reading.paths[0])["result"]
    assert result == VOCABULARIES[application].errors[error]


@pytest.mark.parametrize("port", [502, 5020])
@pytest.mark.parametrize("framed", [m.modbus, m.rtu])
def test_modbus_in_either_framing_on_either_transport(tmp_path, port, framed):
    request, reply = framed(3, 0, 2), framed(3, data=b"\4\0\5\0\6")
    for part in (
        Connection(port).open().send(request).reply(reply),
        m.exchanged(port, request, reply),
    ):
        path = m.saved(tmp_path, part)
        assert [row[3:] for row in m.rows(path)] == [("unit 1 holding registers 0-1", "ok")]
        assert [value for _, value in m.values(path)] == [5, 6]


def test_what_cannot_be_read_is_counted_and_named(read, tmp_path):
    garbled = Connection(102).open().send(m.S7_WRITE, b"rubbish!", b"more" + m.S7_STOP)
    stranger = Connection(502, at=1).open().send(b"not Modbus at all")
    vendors = Connection(9600, at=2).open().send(b"FINS" + bytes(16)).reply(b"FINS" + bytes(20))
    probe = [(3, ethernet(datagram(ports=(40_000, 5006), payload=b"anybody?")))]
    reading = read(garbled.packets + stranger.packets + vendors.packets + probe)
    assert reading.of(EventKind.OPERATION, "effect") == [Effect.WRITE, Effect.CONTROL]
    assert reading.of(EventKind.UNREAD_PROTOCOL, "text") == ["S7", "Modbus", "Omron FINS"]
    scan(reading.paths[0], state=tmp_path / "state")
    with closing(open_store(tmp_path / "state")) as store:
        assert describe_health(store).warnings == reading.summary.notes
    assert reading.summary.notes == [
        "S7 connections had 2 messages that could not be read.",
        "Modbus connections had 1 message that could not be read.",
        "Omron FINS was seen on 1 connection, but its messages are not read.",
    ]


def test_a_makers_protocol_that_is_never_answered_is_named_too(read):
    sample = ethernet(datagram(ports=(18_246, 18_246), payload=b"\x0d\1" + bytes(40)))
    reading = read([(second, sample) for second in range(5)])
    assert reading.of(EventKind.UNREAD_PROTOCOL, "text") == ["GE EGD"]
