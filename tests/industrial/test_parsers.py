import random
import struct

import pytest

from flowwarden import read_operations
from flowwarden.network.habit_table import OBJECT, HabitTable, Standing
from flowwarden.network.operations.operation_notes import RequestKey, UsualRequests
from flowwarden.records import Application
from flowwarden.sources.secrets.key_shapes import without_keys
from tests.industrial import messages as m
from tests.industrial.messages import DATAGRAMS, EXCHANGES, exchanged, rows, saved, values
from tests.packets.build import CLIENT, SERVER, Connection, publish

on_tcp = pytest.mark.parametrize("protocol", EXCHANGES)


@on_tcp
@pytest.mark.parametrize("other_port", [None, 9_999])
@pytest.mark.parametrize("is_opened", [True, False])
def test_a_request_is_read_on_any_port_and_from_midway(tmp_path, protocol, other_port, is_opened):
    (port, request, reply), row = EXCHANGES[protocol]
    connection = Connection(other_port or port)
    path = saved(
        tmp_path, (connection.open() if is_opened else connection).send(request).reply(reply)
    )
    assert rows(path) == [row]
    ends = read_operations(path).select("src_ip", "dst_ip", "protocol")
    assert ends.rows() == [(CLIENT, SERVER, protocol)]


@on_tcp
def test_requests_split_batched_and_sent_again_count_once(tmp_path, protocol):
    (port, request, _), row = EXCHANGES[protocol]
    chance, stream, connection = random.Random(0), request * 60, Connection(port).open()
    while stream:
        size = chance.choice((1, 2, 7, 30, 200))
        connection.send(stream[:size])
        if chance.random() < 0.3:
            connection.packets.append(connection.packets[-1])
        stream = stream[size:]
    assert rows(saved(tmp_path, connection)) == [(*row[:-1], None)] * 60


@on_tcp
def test_reading_goes_on_after_a_lost_segment_and_after_rubbish(tmp_path, protocol):
    (port, request, _), _ = EXCHANGES[protocol]
    connection = Connection(port).open().send(request, request[:9], request[9:], request)
    del connection.packets[-3]
    connection.send(b"\xff" * 40, request)
    assert len(rows(saved(tmp_path, connection))) == 3


@pytest.mark.parametrize("protocol", DATAGRAMS)
@pytest.mark.parametrize("other_port", [None, 9_999])
def test_a_datagram_is_read_on_any_port(tmp_path, protocol, other_port):
    (port, request, reply), row = DATAGRAMS[protocol]
    assert rows(saved(tmp_path, exchanged(other_port or port, request, reply))) == [row]


def test_other_traffic_on_these_ports_is_no_operation(tmp_path):
    chance, parts = random.Random(0), []
    others = [b"GET / HTTP/1.1\r\n\r\n", b"SSH-2.0-x\r\n", bytes(8), publish()]
    for number, payload in enumerate(others + [chance.randbytes(60) for _ in range(200)]):
        for (port, *_), _ in EXCHANGES.values():
            parts.append(Connection(port, client_port=30_000 + number).open().send(payload))
        parts.append(exchanged(10_000 + number, b"\x42\x01" + payload, payload))
    assert rows(saved(tmp_path, *parts)) == []


def test_a_station_that_dials_its_master_is_still_the_server(tmp_path):
    station = Connection(9_999).open().reply(m.modbus(3, 0, 1)).send(m.registers(5))
    table = read_operations(saved(tmp_path, station))
    assert table.select("src_ip", "dst_ip", "result").rows() == [(SERVER, CLIENT, "ok")]


def test_a_dnp3_command_cannot_hide_in_small_segments(tmp_path):
    connection = Connection(20_000).open().send(m.dnp3(13, cut=1), m.dnp3(5, m.CROB + b"\0", cut=1))
    assert [row[1:4] for row in rows(saved(tmp_path, connection))] == [
        ("cold restart", "control", "outstation 4"),
        ("direct operate", "write", "outstation 4 binary output 5"),
    ]


def test_a_write_cannot_hide_among_packed_cip_services(tmp_path):
    packed = m.several(b"\x0a\2\x20\2\x24\1", m.tag_request(0x4C, b"A"), m.tag_request(0x4D, b"B"))
    routed = b"\x52\2\x20\6\x24\1\0\0" + struct.pack("<H", len(packed)) + packed + b"\1\0\1\0"
    reply = m.several(b"\x8a\0\x1e\0", b"\xcc\0\0\0", b"\xcd\0\x0f\0")
    connection = Connection(44_818).open().send(m.enip(routed)).reply(m.enip(reply))
    assert rows(saved(tmp_path, connection))[2:] == [
        (0x4C, "read tag", "read", "A", "ok"),
        (0x4D, "write tag", "write", "B", "access denied"),
    ]


def test_replies_in_another_order_find_their_requests(tmp_path):
    connection = (
        Connection(502).open().send(*(m.modbus(3, 9 * n, 1, transaction=n) for n in (1, 2, 3)))
    )
    connection.wait(2).reply(m.registers(22, transaction=2), m.modbus(0x83, data=b"\6"))
    path = saved(tmp_path, connection)
    assert [row[-1] for row in rows(path)] == ["busy", "ok", None]
    assert values(path) == [("modbus unit 1 holding register 18", 22)]


def coap_object(tmp_path, part):
    request = m.coap(2, b"api", part, b"telemetry")
    return rows(saved(tmp_path, exchanged(5683, request, m.coap(0x41))))[0][3]


def test_a_key_in_a_coap_path_gets_the_placeholder_that_it_has_in_a_topic(tmp_path):
    keys = [b"A1b2C3d4E5f6G7h8I9j0", b"Zq7Kx2Lm9Pw4Rt8Vb3Nc"]
    found = [coap_object(tmp_path, key) for key in keys]
    assert found == [without_keys(b"/api/%b/telemetry" % key).decode() for key in keys]
    assert len(set(found)) == 2 and all(path.startswith("/api/token0") for path in found)


@pytest.mark.parametrize("name", ["boiler-room-temperature", "floor2-room14-valve"])
def test_a_long_name_in_a_coap_path_is_kept(tmp_path, name):
    assert coap_object(tmp_path, name.encode()) == f"/api/{name}/telemetry"


def test_a_path_that_an_older_model_has_with_a_star_is_still_known():
    habits, old = HabitTable(), RequestKey("a", "b", Application.COAP, 2, "/api/*/telemetry")
    habits.note("a", OBJECT, old.object_key, 0).standing = Standing.VOUCHED
    usual = UsualRequests(habits, 0, is_loose=False)
    assert usual.has_object(old._replace(object="/api/token03151d453bb/telemetry"))
    assert not usual.has_object(old._replace(object="/api/valve/telemetry"))


def test_modbus_values(tmp_path):
    connection = Connection(502).open().send(m.modbus(1, 4, 3)).reply(m.modbus(1, data=b"\1\5"))
    connection.send(m.modbus(16, 7, 2, data=b"\4\xff\xff\0\2"), m.modbus(5, 4, 0xFF00))
    assert [
        (name.removeprefix("modbus unit 1 "), v) for name, v in values(saved(tmp_path, connection))
    ] == [
        *(("coil 4", 1), ("coil 5", 0), ("coil 6", 1)),
        *(("holding register 7", 65_535), ("holding register 8", 2), ("coil 4", 1)),
    ]


@pytest.mark.parametrize("cut", [5, 249])
def test_dnp3_values_across_frames(tmp_path, cut):
    floats = b"\x1e\5\0\0\x3b" + b"".join(struct.pack("<Bf", n != 1, n - 0.5) for n in range(60))
    event = b"\x20\4\x17\1\3" + struct.pack("<Bh6x", 1, -7)
    reply = m.dnp3(129, b"\0\0" + floats + event + b"\1\1\0\2\4\5", cut=cut)
    found = values(saved(tmp_path, Connection(20_000).open().reply(reply)))
    expected = [(f"analog input {n}", n - 0.5) for n in range(60) if n != 1]  # That one is offline.
    expected += [("analog input 3", -7), *((f"binary input {n}", 1 - n % 2) for n in (2, 3, 4))]
    assert found == [(f"dnp3 outstation 4 {name}", value) for name, value in expected]


def test_iec104_values(tmp_path):
    in_a_row = m.iec104(13, 1, 100, struct.pack("<fBfBfB", 1.5, 0, 9, 0x80, -2, 0), count=0x83)
    connection = Connection(2404).open().reply(in_a_row, m.iec104(9, 3, 5, b"\0\xc0\0"))
    connection.send(m.iec104(49, 6, 200, b"\x2c\1\0")).reply(m.iec104(49, 7, 200, b"\x2c\1\0"))
    expected = [(100, 1.5), (102, -2), (5, -0.5), (200, 300)]
    assert values(saved(tmp_path, connection)) == [
        (f"iec104 station 7 point {p}", v) for p, v in expected
    ]


def test_sparkplug_metrics(tmp_path):
    metrics = (
        b"\x0a\5level\x20\x09\x65" + struct.pack("<f", 2.5),
        b"\x10\xe9\x07\x20\3\x50\xfe\xff\xff\xff\x0f",  # alias 1001, an Int32
        b"\x0a\4pump\x70\1",
        b"\x0a\3old\x28\1\x69" + struct.pack("<d", 4),  # historical
        b"\x0a\4note\x7a\2hi",
    )
    body = b"\x08\x80\1" + b"".join(b"\x12" + bytes([len(each)]) + each for each in metrics)
    topic = "spBv1.0/plant/DDATA/edge/tank"
    sent = publish(topic.replace("DATA", "BIRTH"), body), publish(topic, body)
    found = values(saved(tmp_path, Connection().login().send(*sent)))
    assert found == [(f"{topic}#level", 2.5), (f"{topic}#1001", -2), (f"{topic}#pump", 1)]
