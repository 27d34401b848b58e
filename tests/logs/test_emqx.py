"""EMQX's log. The lines are built after its documentation and the formatters in its source."""

import json

import pytest

import flowwarden
from flowwarden.sources.recognise import open_source
from tests.logs.brokers import events_by_address, whole
from tests.logs.helpers import T0, marks

TIME = "2023-11-14T23:13:20.138524+01:00"
CONNECT = (
    "CONNECT(Q0, R0, D0, ClientId={}, ProtoName=MQTT, ProtoVsn=5, CleanStart=true, KeepAlive=30, "
    "Username=plant, Password=******)"
)
OPTIONS = "(#{nl => 0,qos => 1,rap => 0,rh => 0})"


def as_text(fields):
    return f"{TIME} [debug] " + ", ".join(f"{key}: {value}" for key, value in fields.items()) + "\n"


def in_name_order(fields):
    """As before 5.1."""
    return as_text(dict(sorted(fields.items())))


def as_json(fields):
    return json.dumps({"time": T0 * 10**6 + 138524, "level": "debug"} | fields) + "\n"


def as_json_with_dates(fields):
    return json.dumps({"time": TIME, "level": "debug"} | fields) + "\n"


FORMS = [as_text, in_name_order, as_json, as_json_with_dates]


def entry(host, msg, name="pump", port=40000, **more):
    return {"tag": "MQTT", "clientid": name, "msg": msg, "peername": f"10.0.0.{host}:{port}"} | more


def received(host, packet, name="pump"):
    return entry(host, "mqtt_packet_received", name, packet=packet)


def connack(host, code):
    return entry(
        host, "mqtt_packet_sent", packet=f"CONNACK(Q0, R0, D0, AckFlags=0, ReasonCode={code})"
    )


def refusal(host, name="pump", port=40000):
    return entry(host, "authentication_failure", name, port, reason="bad_username_or_password")


@pytest.mark.parametrize("form", FORMS)
def test_the_level_debug(log, form):
    publish = "PUBLISH(Q1, R1, D0, Topic=plant/pump, PacketId=7, Payload(hex)=00FF...(2000 bytes))"
    entries = [
        {"msg": "emqx_is_running"},
        received(5, CONNECT.format("pump")),
        connack(5, 0),
        received(5, publish),
        received(5, f"SUBSCRIBE(Q1, R0, D0, PacketId=1 TopicFilters=[a/#{OPTIONS},b{OPTIONS}])"),
        entry(5, "mqtt_packet_sent", packet=publish),
        entry(5, "frame_parse_error", reason="bad_qos"),
        entry(5, "emqx_connection_terminated", reason="{shutdown,protocol_error}"),
        received(66, CONNECT.format("pump")),
        refusal(66),
        connack(66, 134),
    ]
    batch = whole(log(*map(form, entries)))
    events = events_by_address(batch)
    assert [*events["10.0.0.5"].elements()] == [
        ("CONNECT", "pump"),
        ("CONNACK", 0),
        ("PUBLISH", "plant/pump"),
        ("SUBSCRIBE", "a/#"),
        ("SUBSCRIBE", "b"),
        ("VIOLATION", "the broker found a packet malformed or out of order"),
    ]
    assert events["10.0.0.66"] == {("CONNECT", "pump"): 1, ("CONNACK", 5): 1}
    assert marks(batch.activity) == {"opened": 2, "answered": 2, "closed": 1}
    assert batch.events["value"][:3].tolist() == [30, 0, 2002]
    assert set(batch.events["tick"]) == {T0}


@pytest.mark.parametrize("form", [as_text, as_json])
def test_a_guesser_at_the_level_warning(log, form):
    found = flowwarden.scan(log(*(form(refusal(66, port=port)) for port in range(40000, 40050))))
    assert found.select("kind", "sources").rows() == [("brute-force", ["10.0.0.66"])]


@pytest.mark.parametrize("form", FORMS)
def test_a_client_id_cannot_name_another_address(log, form):
    forged = "x, msg: authentication_failure, peername: 10.0.0.9:1"
    entries = [refusal(66), refusal(66, forged, 2), received(66, CONNECT.format(forged), forged)]
    unstructured = f"{TIME} [error] {forged[3:]}, y: z@10.0.0.66:3 crashed\n" * (form is as_text)
    assert list(events_by_address(whole(log(*map(form, entries), unstructured)))) == ["10.0.0.66"]


def test_throttling_is_named(log):
    throttled = {"msg": "log_events_throttled_during_last_period", "period": "1 minutes, 0 seconds"}
    source = open_source(log(as_text(refusal(66)), as_text(throttled)))
    list(source.batches())
    assert "left events out" in source.summary.notes[0]
