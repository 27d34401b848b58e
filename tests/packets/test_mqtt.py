"""MQTT messages: what is read from them, and what is called malformed."""

import pytest

from flowwarden.packets.packet_limits import MAX_TEXT
from flowwarden.protocols.mqtt import mqtt_rules
from flowwarden.records import UNKNOWN_TEXT, EventKind, Service
from tests.packets.build import Connection, connect, message, pcap, publish, string, subscribe

TLS_HELLO = b"\x16\x03\x01\0\x40\x01" + bytes(63)


@pytest.mark.parametrize("version", [3, 4, 5])
@pytest.mark.parametrize("port", [1883, 17501])
def test_a_session(read, version, port):
    none = b"" if version == 5 else None
    hello = connect("pump-7", version, "plant", "s3cret", will=("pump/gone", "last words"))
    connection = Connection(port).open().send(hello).reply(message(0x20, b"\0\0"))
    connection.send(subscribe("#", "plain/topic", properties=none))
    connection.reply(publish("a/b", b"confidential", qos=1, properties=none))
    reading = read(connection)
    assert [(e["kind"], e["text"], e["detail"], e["value"]) for e in reading.events] == [
        (EventKind.CONNECT, "pump-7", "plant", 60),
        (EventKind.CONNACK, "", "", 0),
        (EventKind.SUBSCRIBE, "#", "", 0),
        (EventKind.SUBSCRIBE, "plain/topic", "", 0),
        (EventKind.PUBLISH, "a/b", "", 12),
    ]
    assert [event["from_client"] for event in reading.events] == [True, False, True, True, False]
    assert reading.activity["service"].tolist() == [Service.MQTT]
    assert reading.messages["filters"].to_list()[2] == ["#", "plain/topic"]
    assert reading.messages.select("client_id", "mqtt_version").unique().rows() == [
        ("pump-7", version)
    ]
    written = [reading.batches[0].text.tobytes(), reading.messages.rows(), reading.segments.rows()]
    assert not any(secret in str(written) for secret in ("s3cret", "last words", "confidential"))


def test_a_connect_with_a_wrong_length_does_not_give_its_password_as_a_name(read):
    header = string("MQTT") + b"\4\xc2\0\x3c" + string("pump")
    reading = read(Connection().open().send(message(0x10, header + string("s3cret"))))
    assert reading.violations == [mqtt_rules.RULES[mqtt_rules.OVERRUN]]
    assert "s3cret" not in str([reading.events, reading.messages.rows()])


def test_bodies_come_only_when_asked_for_and_only_their_start(read):
    connection = Connection().login().send(publish(body=b"21.5"), publish(body=b"x" * 3000))
    assert read(connection, bodies=True).of(EventKind.PUBLISH, "detail") == ["21.5", "x" * MAX_TEXT]


def test_version_5_aliases_properties_and_reason_codes(read):
    others = b"\x01\x01" + b"\x02\0\0\0\x09" + b"\x26" + string("k") + string("v")
    first, second = b"\x23\0\1", b"\x23\0\2"
    connection = Connection().login(5).send(publish("a/b", properties=others + first))
    connection.send(publish("", properties=first), publish("", properties=second))
    connection.send(publish("c/d", properties=first), publish("", properties=first + others))
    connection.reply(publish("", properties=first))
    refused = Connection(at=1, client_port=40001).open().send(connect(version=5))
    reading = read(connection.packets + refused.reply(message(0x20, b"\0\x86\0")).packets)
    assert reading.topics == ["a/b", "a/b", "", "c/d", "c/d", ""]
    assert set(reading.of(EventKind.PUBLISH, "value")) == {2}
    assert reading.of(EventKind.CONNACK, "value") == [0, 134]
    assert not reading.violations


def test_hashes_are_equal_just_where_texts_are(read):
    topics = ["a" * size + end for size in (0, 6, 7, 8, 15, 16, 2 * MAX_TEXT) for end in "xy"] * 2
    hashes = read(Connection().login().send(*map(publish, topics))).of(
        EventKind.PUBLISH, "text_hash"
    )
    assert len(set(hashes)) == len(set(zip(topics, hashes, strict=True))) == len(set(topics))


@pytest.mark.parametrize(
    ("bad", "rule"),
    [
        (b"\0\0", mqtt_rules.BAD_TYPE),
        (b"\x80\2\0\1", mqtt_rules.BAD_FLAGS),
        (b"\x36\5\0\1a\0\1", mqtt_rules.BAD_QOS),
        (b"\x30\xff\xff\xff\xff\1", mqtt_rules.LONG_LENGTH),
        (b"\xc0\1x", mqtt_rules.BAD_LENGTH),
        (b"\x30\3\0\x09a", mqtt_rules.OVERRUN),
        (b"\x82\2\0\1", mqtt_rules.NO_FILTER),
        (b"\x82\6\0\1\0\1a\3", mqtt_rules.BAD_OPTIONS),
        (b"\x32\5\0\1a\0\0", mqtt_rules.ZERO_ID),
        (connect(), mqtt_rules.SECOND_CONNECT),
        (publish(""), mqtt_rules.EMPTY_TOPIC),
        (publish(b"a\xc0\x80"), mqtt_rules.BAD_TEXT),
        (publish(b"a\0b"), mqtt_rules.BAD_TEXT),
        (subscribe("a/#/b"), mqtt_rules.BAD_WILDCARD),
        (subscribe("a+"), mqtt_rules.BAD_WILDCARD),
    ],
)
def test_a_broken_rule_is_reported_only_when_certain_and_reading_goes_on(read, bad, rule):
    reading = read(Connection().login().send(bad, publish("next")))
    assert reading.violations == [mqtt_rules.RULES[rule]]
    assert reading.topics[-1] == "next"
    assert reading.flow["mqtt_violations"] == 1
    assert reading.messages["topic"][-1] == "next"
    assert not read(Connection().send(publish(), bad, publish())).violations


def test_odd_topics_still_come_as_publishes(read):
    topics = ["$SYS/x", "a/#", "+", "température/水/🌡"]
    reading = read(Connection().login().send(*map(publish, topics), subscribe("+/a/+/#")))
    assert reading.topics == topics
    assert reading.violations == [mqtt_rules.RULES[mqtt_rules.WILDCARD_TOPIC]] * 2


@pytest.mark.parametrize(
    ("first", "rule"),
    [
        (b"hello there", mqtt_rules.NO_CONNECT),
        (publish(), mqtt_rules.NO_CONNECT),
        (connect().replace(b"MQTT", b"MQXX"), mqtt_rules.BAD_PROTOCOL),
    ],
)
def test_a_bad_start_is_malformed_only_on_the_mqtt_port(read, first, rule):
    assert read(Connection().open().send(first)).violations == [mqtt_rules.RULES[rule]]
    assert not read(Connection(9999).open().send(first)).violations


@pytest.mark.parametrize("port", [1883, 8883, 443])
@pytest.mark.parametrize("payloads", [(), (TLS_HELLO, publish()), (b"GET / HTTP/1.1\r\n\r\n",)])
def test_other_traffic_is_neither_mqtt_nor_malformed(read, port, payloads):
    events = read(Connection(port).open().send(*payloads)).events
    assert {event["kind"] for event in events} <= {EventKind.HTTP_REQUEST}


def test_a_load_balancers_header_is_not_malformed(read):
    header = b"PROXY TCP4 192.0.2.7 192.0.2.1 40000 1883\r\n"
    events = read(Connection().open().send(header + connect())).events
    assert [event["kind"] for event in events] == [EventKind.PROXIED_CLIENT, EventKind.CONNECT]


def test_the_summary_says_that_tls_hides_the_contents(read):
    for port, title in ((8883, "MQTT"), (502, "Modbus")):
        notes = read(Connection(port).open().send(TLS_HELLO)).notes
        assert f"TLS was used on a port of {title}, on 1 connection" in notes
    assert not read(Connection(443).open().send(TLS_HELLO)).notes


@pytest.mark.parametrize("port", [1883, 17501])
@pytest.mark.parametrize(("version", "is_malformed"), [(3, False), (4, True)])
def test_only_version_3_may_set_the_flags_of_connect(read, port, version, is_malformed):
    reading = read(Connection(port).open().send(b"\x12" + connect(version=version)[1:]))
    assert reading.of(EventKind.CONNECT, "text") == ["pump"]
    assert reading.violations == ([mqtt_rules.RULES[mqtt_rules.BAD_FLAGS]] if is_malformed else [])


def test_a_topic_or_client_id_that_was_cut_off_is_unknown(read):
    connection = Connection().open().send(connect("a-long-client-id"), publish("a/very/long/topic"))
    events = read(pcap(connection.packets, snap=70)).events
    assert [(event["text"], event["text_hash"]) for event in events] == [("", UNKNOWN_TEXT)] * 2
    assert read(Connection().open().send(connect(""))).events[0]["text_hash"] != UNKNOWN_TEXT


def test_equal_credentials_have_equal_hashes(read):
    logins = [("ann", "a"), ("ann", "a"), ("ann", "b"), ("bob", "a")]
    connections = [
        Connection(at=at, client_port=40000 + at).open().send(connect(f"id-{at}", 4, *login))
        for at, login in enumerate(logins)
    ]
    first, again, *others = read(*connections).of(EventKind.CONNECT, "transaction")
    assert first == again
    assert len({0, first, *others}) == 4
