"""MMS, S7comm-plus and OPC UA."""

import struct

import pytest

from flowwarden.records import EventKind
from tests.industrial import substation_messages as m
from tests.industrial.messages import rows, saved
from tests.packets.build import CLIENT, Connection
from tests.packets.reading import Reading

WRITTEN = m.mms(m.ber(0xA5, m.ber(0x81)), pdu=0xA1)


def exchange(folder, port, request, *replies):
    return rows(saved(folder, Connection(port).open().send(request).reply(*replies)))


@pytest.mark.parametrize(
    ("name", "operation", "effect"),
    [
        (b"CSWI1$CO$Pos$Oper", "operate", "write"),
        (b"CSWI1$CO$Pos$SBOw", "select", "write"),
        (b"LLN0$BR$events$RptEna", "set up report", "write"),
        (b"PIOC1$SE$StrVal$setMag$f", "change setting", "write"),
        (b"LLN0$GO$Trip$GoEna", "change publishing", "control"),
        (b"COunter", "write", "write"),
    ],
)
@pytest.mark.parametrize("port", [102, 3782])
def test_an_mms_write_is_named_by_what_it_writes(tmp_path, port, name, operation, effect):
    expected = (5, operation, effect, f"Bay/{name.decode()}", "ok")
    assert exchange(tmp_path, port, m.mms_write(name), WRITTEN) == [expected]


def test_a_harmless_mms_variable_hides_no_other(tmp_path):
    request = m.mms_write(b"LLN0$RP$a$GI", b"LLN0$GO$Trip$GoEna")
    refusal = m.mms(m.ber(0xA5, b"\x80\1\3"), pdu=0xA1)
    objects = "Bay/LLN0$RP$a$GI, Bay/LLN0$GO$Trip$GoEna"
    assert exchange(tmp_path, 102, request, refusal) == [
        (5, "change publishing", "control", objects, "access denied")
    ]


def test_mms_is_read_across_units_and_with_its_header_sent_apart(tmp_path):
    data = m.mms(m.ber(0xBF29, m.ber(0x80, b"Main")))[7:]
    units = m.iso(data[:9], False) + m.iso(data[9:])
    path = saved(tmp_path, Connection(102).open().send(units[:4], units[4:]))
    assert rows(path) == [(41, "stop program", "control", "Main", None)]


def test_a_unit_that_one_reader_turns_down_and_another_is_unsure_of_is_passed_over(tmp_path):
    connection = Connection(102).send(m.iso(b"\x09\0"), m.mms(m.ber(0x82)))
    assert [row[1] for row in rows(saved(tmp_path, connection))] == ["identify"]


@pytest.mark.parametrize(
    ("request_", "row"),
    [
        (m.S7PLUS_STOP, ("stop program", "control", "the CPU")),
        (
            m.s7plus(0x4F2, 52, m.varint(1, 2167) + b"\0\x08\3", is_signed=False),
            ("start program", "control", "the CPU"),
        ),
        (m.s7plus(0x542, 52, m.varint(2, 2, 2168, 2167)), ("change mode", "control", "the CPU")),
        (m.S7PLUS_WRITE, ("write variables", "write", "DB3 variable 10, flags variable 4")),
        (m.s7plus(0x4CA, 3, bytes(7) + b"\xa1\x8a\x13\0\2\1"), ("download", "program", "FC2")),
        (m.s7plus(0x4D4, 0x8A120005), ("delete block", "program", "FB5")),
        (m.s7plus(0x4BB, 0x8A320001), ("upload block", "program", "OB1")),
        (m.s7plus(0x4BB, 0x8A0E0001), ("explore", "identify", "DB1")),
        (m.s7plus(0x4F2, 0x70400002, m.varint(1, 1053)), ("set up session", "none", None)),
        (m.s7plus(0x4D4, 0x38C), ("close", "none", None)),
    ],
)
def test_an_s7plus_request_is_named_by_its_object(tmp_path, request_, row):
    assert [found[1:4] for found in exchange(tmp_path, 102, request_)] == [row]


def test_s7plus_under_tls_is_said_to_be_encrypted(tmp_path):
    connection = Connection(102).open().send(m.s7plus(0x5B3), m.iso(b"\x16\3\1" + bytes(40)))
    assert "Encrypted S7comm-plus was seen on 1 connection" in (
        Reading([saved(tmp_path, connection)]).notes
    )


@pytest.mark.parametrize("port", [4840, 53530])
def test_each_node_of_an_opc_ua_write_is_named(tmp_path, port):
    refusal = m.ua_response(676, body=struct.pack("<3I", 2, 0x803B << 16, 0))
    assert exchange(tmp_path, port, m.ua_write(b"Tank.Setpoint", 7), refusal) == [
        (673, "write", "write", "ns=2;s=Tank.Setpoint, ns=2;i=7", "not writable")
    ]


def test_an_opc_ua_message_of_several_chunks_counts_once(tmp_path):
    like_a_write = m.ua_write(7)[24:]
    chunks = m.ua_request(631, kind=b"MSGC"), m.ua_chunk(like_a_write), m.ua_request(826, number=6)
    path = saved(tmp_path, Connection(4840).open().send(*chunks))
    assert [row[1] for row in rows(path)] == ["read", "publish"]


def test_opc_ua_sessions_are_logins_and_their_passwords_are_not_kept(tmp_path):
    connection = Connection(4840).open()
    for password, status in ((b"wrong", 0x801F), (b"wrong", 0x801F), (b"right", 0)):
        connection.send(m.ua_login(password)).reply(m.ua_response(397 if status else 470, status))
    reading = Reading([saved(tmp_path, connection)])
    results, credentials = zip(
        *reading.of(EventKind.LOGIN_RESULT, "value", "transaction"), strict=True
    )
    assert results == (1, 1, 0) and credentials[0] == credentials[1] != credentials[2]
    assert not any(b"wrong" in batch.text.tobytes() for batch in reading.batches)


def test_encrypted_opc_ua_is_said_to_be_so(tmp_path):
    chunks = [m.ua_chunk(bytes(range(n, n + 64)), n) for n in range(50, 60)]
    reading = Reading([saved(tmp_path, Connection(53530).send(*chunks))])
    assert reading.of(EventKind.UNREAD_PROTOCOL, "text", "src") == [("Encrypted OPC UA", CLIENT)]
    assert "Encrypted OPC UA was seen on 1 connection, but its messages are not" in reading.notes
