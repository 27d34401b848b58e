import pytest

from flowwarden.records import ANSWERED, MIDSTREAM, OPENED, UDP, EventKind
from tests.conversations.home import (
    CAMERA,
    CLOUD,
    CONTROLLER,
    DAY,
    HOUR,
    LAPTOP,
    MASTER,
    NEIGHBOUR,
    RTU,
    Home,
    found,
)
from tests.network.traffic import _ends


@pytest.mark.parametrize(
    ("client", "server", "port", "severity"),
    [
        (RTU, NEIGHBOUR, 502, "medium"),
        (RTU, CONTROLLER, 443, "medium"),  # a pure server turns client
        (CAMERA, RTU, 22, "medium"),
        (CAMERA, LAPTOP, 4444, "medium"),
        (LAPTOP, RTU, 502, "medium"),
        ("10.0.0.99", RTU, 502, "medium"),
        (CAMERA, CONTROLLER, 443, "low"),
        (MASTER, CONTROLLER, 4444, "low"),
    ],
)
def test_one_new_conversation(home, model, client, server, port, severity):
    home.session(500, client, server, port)
    assert found(home.scan(model)) == [("new-conversation", severity, [client], [server])]


def test_a_connection_that_was_joined_midway_counts(home, model):
    home.flow(500, "10.0.0.99", RTU, 502, OPENED | MIDSTREAM | ANSWERED)
    assert found(home.scan(model)) == [("new-conversation", "medium", ["10.0.0.99"], [RTU])]


@pytest.mark.parametrize(
    ("server", "port"), [(NEIGHBOUR, 137), ("10.0.0.255", 9999), ("239.255.255.250", 1900)]
)
def test_discovery_is_no_incident(home, model, server, port):
    home.flow(500, RTU, server, port, OPENED | ANSWERED, protocol=UDP)
    assert found(home.scan(model)) == []


@pytest.mark.parametrize(("name", "count"), [("eu.camera.example", 0), ("other.example", 1)])
def test_a_server_name_stands_for_a_lookup(home, model, name, count):
    home.session(500, CAMERA, CONTROLLER, 443)
    home.event(501, EventKind.TLS_HELLO, CAMERA, name, protocol=6, **_ends(CAMERA, CONTROLLER, 443))
    incidents = home.scan(model)
    assert [each.names for each in incidents] == [{CONTROLLER: name}] * count


def test_inspect_shows_conversations_and_whose_are_settled(model):
    rows = {row["address"]: row for row in model.describe()["conversations"]}
    assert rows[CAMERA]["calls"] == ["10.0.0.1 udp/53", "camera.example tcp/443"]
    assert rows[RTU]["answers"] == [f"{MASTER} tcp/502"]
    assert (rows[CAMERA]["maturity"], rows[LAPTOP]["maturity"]) == ("established", "young")


@pytest.mark.parametrize(("minutes", "count"), [(15, 0), (60, 1)])
def test_a_known_conversation_that_changes_its_rhythm_for_long(home, model, minutes, count):
    home.beacon(1200, 10, 6 * minutes, CLOUD, name="api.camera.example")
    changes = [i for i in home.scan(model) if "in an unusual way" in i.reasons[-1].text]
    assert [(i.severity, i.sources, i.targets) for i in changes] == [
        ("low", [CAMERA], [CLOUD])
    ] * count


def test_a_device_that_sleeps_for_hours_has_usual_periods_too():
    days, name = Home(), "api.camera.example"
    for at in range(-3 * DAY, 0, 6 * HOUR):
        days.beacon(at, 60, 3, CLOUD, name=name)
    incidents = Home().beacon(0, 10, 360, CLOUD, name=name).scan(days.learn())
    assert any("in an unusual way" in r.text for each in incidents for r in each.reasons)
