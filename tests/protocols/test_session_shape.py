"""What the TLS parser reports of an MQTT session, and that it says nothing of other traffic."""

import pytest

from flowwarden.records import SESSION_SHAPE, EventKind
from tests.protocols.tls_sessions import OVERHEADS, Encrypted


def shapes(reading):
    found = [
        batch.text[event["detail_start"] :][: SESSION_SHAPE.itemsize].copy().view(SESSION_SHAPE)[0]
        for batch in reading.batches
        for event in batch.events[batch.events["kind"] == EventKind.ENCRYPTED_SESSION]
    ]
    return [dict(zip(SESSION_SHAPE.names, shape.tolist(), strict=True)) for shape in found]


def messages(reading):
    return reading.of(EventKind.PUBLISH, "value")


@pytest.mark.parametrize("cipher", OVERHEADS)
@pytest.mark.parametrize(("port", "websocket"), [(8883, False), (443, False), (443, True)])
def test_the_shape_is_the_same_under_any_cipher_on_any_port(read, cipher, port, websocket):
    session = Encrypted(port, cipher, websocket).logs_in().says(30).hears(4).says(4, 2)
    reading = read(session.wait(0.5).says(200).hung_up_on().packets)
    assert shapes(reading) == [
        {
            "answer": 4,
            "seconds": pytest.approx(0.507),
            "client_messages": 3,
            "server_messages": 1,
            "last_message": 200,
            "last_reply": 4,
            "silence": pytest.approx(0.002),
            "client_signals": 0,
            "server_ended": 1,
            "server_closed": 1,
        }
    ]
    assert messages(reading) == [30, 200]
    assert "on 1 connection: only sizes and timing could be seen" in reading.notes
    assert reading.of(EventKind.LOGIN_RESULT, "value") == [0]


@pytest.mark.parametrize("options", [{"certificate": True}, {"tickets": 0}, {"tickets": 1}])
def test_certificates_and_tickets_are_passed_over(read, options):
    reading = read(Encrypted(443).logs_in(51, **options).hung_up_on().packets)
    assert reading.of(EventKind.ENCRYPTED_SESSION, "transaction") == [51]
    assert reading.of(EventKind.LOGIN_RESULT, "value") == []


def test_a_message_of_several_records_is_one(read):
    session = Encrypted().logs_in().says(1 << 14, 1 << 14, 100)
    assert messages(read(session.packets)) == [(1 << 15) + 100]


def test_a_known_broker_is_followed_whatever_the_client_asks_for(read):
    def disguised(at):
        session = Encrypted(443, at=at, client_port=41_000 + at)
        return session.logs_in(answer=5, alpn=b"h2").hung_up_on().packets

    ordinary = Encrypted(443, at=1).logs_in().packets
    reading = read(disguised(0) + ordinary + disguised(2))
    assert reading.of(EventKind.ENCRYPTED_SESSION, "src_port") == [41_002]


OTHER_TRAFFIC = {
    "HTTP/2": lambda s: s.handshake(b"h2").says(24, 27, 13).hears(40, 9),
    "HTTP/2 unasked": lambda s: s.handshake().says(64).hears(40, 9),
    "a body of four bytes": lambda s: s.handshake(b"http/1.1").says(150).hears(240, 4),
    "the same, with no tickets": lambda s: s.handshake(tickets=0).says(150).hears(240, 4),
    "a last chunk": lambda s: s.handshake().says(150).hears(300, 5),
    "100 Continue": lambda s: s.handshake().says(150).hears(25),
    "Redis": lambda s: s.handshake().says(40).hears(5),
    "a WebSocket's pong": lambda s: s.handshake().says(180).hears(160).says(10).hears(6),
}


@pytest.mark.parametrize("cipher", ["1.3", "gcm"])
@pytest.mark.parametrize("name", OTHER_TRAFFIC)
def test_other_traffic_is_not_taken_for_mqtt(read, name, cipher):
    reading = read(OTHER_TRAFFIC[name](Encrypted(443, cipher)).says(500, 500).hung_up_on().packets)
    assert [event["kind"] for event in reading.events] == [EventKind.TLS_HELLO]


def test_a_session_that_began_earlier_has_its_messages_counted(read):
    assert len(messages(read(Encrypted().says(2, 40, 40, 4, 40).packets))) == 3
    session = Encrypted(443).says(40)
    for _ in range(3):
        session.says(2).hears(2)
    reading = read(session.says(40, 40).hung_up_on().packets)
    assert len(messages(reading)) == 2 and not shapes(reading)


@pytest.mark.parametrize("lost", [-5, -6], ids=["the DISCONNECT", "a message"])
def test_a_session_with_a_lost_packet_has_no_shape(read, lost):
    packets = Encrypted().logs_in().says(30, 2).hung_up_on().packets
    assert len(shapes(read(packets))) == 1
    del packets[lost]
    assert not shapes(read(packets))


def test_a_session_with_no_answer_has_no_shape(read):
    assert not shapes(read(Encrypted().handshake().says(48).hung_up_on().packets))
