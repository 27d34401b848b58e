"""A learned site: ordinary life is no incident, and posing as a device is one."""

import pytest

from flowwarden.network.name_patterns import pattern
from flowwarden.records import EventKind
from tests.network.traffic import BROKER, INTRUDER, Traffic, brief, sensor

NEW_ADDRESS = "192.0.2.77"


def test_the_same_plant_is_quiet(plant, site):
    assert plant.scan(site) == plant.scan() == []


def test_a_broker_outage_and_its_reconnect_storm():
    numbers = range(150)
    model = Traffic().run_plant(-1200, 0, numbers).learn()
    later = Traffic().run_plant(0, 200, numbers).run_plant(260, 500, numbers)
    for number in numbers:
        for second in range(200, 260):
            later.refused(second, sensor(number), BROKER, 1883)
    assert later.scan(model) == later.scan() == []


def test_a_cloud_service_that_changes_address():
    def calls(start, end):
        traffic = Traffic()
        for at in range(start, end, 45):
            traffic.session(at, sensor(0), f"203.0.113.{at // 2400 % 250}", 443)
        return traffic

    assert calls(0, 40_000).scan(calls(-40_000, 0).learn()) == []


def test_a_gap_in_the_capture_is_not_silence(site):
    assert Traffic().run_plant(0, 600).run_plant(9000, 9600).scan(site) == []


def test_a_clock_that_jumps_back_hides_nothing(site):
    later, earlier = Traffic().run_plant(5000, 5600), Traffic().run_plant(0, 600)
    for port in range(1, 200):
        earlier.refused(100, INTRUDER, BROKER, port)
    batches = [*later.batches(), *earlier.batches()]
    later.batches = lambda _: batches
    assert [incident.kind for incident in later.scan(site)] == ["scan"]


def test_a_device_that_falls_silent(site):
    traffic = Traffic().run_plant(0, 1800, range(5))
    traffic.run_sensor(5, 0, 600)
    assert brief(traffic.scan(site)) == [("silence", "low", [sensor(5)], [])]


def test_new_devices_are_one_low_incident(plant, site):
    plant.run_plant(300, 1800, range(20, 23))
    (incident,) = plant.scan(site)
    assert (incident.kind, incident.severity, incident.source_count) == ("new-device", "low", 3)


def test_a_new_dhcp_address_keeps_the_baseline_and_the_name(site):
    traffic = Traffic().run_plant(0, 1800, range(5))
    traffic.run_sensor(5, 0, 600)
    traffic.run_sensor(5, 605, 1800, NEW_ADDRESS)
    assert traffic.scan(site) == []
    traffic.publish(1000, NEW_ADDRESS, "plant/5/level", count=500)
    (incident,) = traffic.scan(site)
    assert incident.names[NEW_ADDRESS] == "sensor-5"
    assert "; usually at most" in incident.reasons[0].text


@pytest.mark.parametrize("poser", [sensor(1), INTRUDER])
def test_taking_over_a_client_id(plant, site, poser):
    plant.connect(100, poser, "sensor-2", user="plant")
    (incident,) = plant.scan(site)
    assert (incident.severity, incident.sources) == ("medium", [poser])
    assert f'took over the client id "sensor-2" of {sensor(2)}' in incident.summary


def test_publishing_on_anothers_topic(plant, site):
    plant.publish(100, sensor(1), "plant/2/level")
    (incident,) = plant.scan(site)
    assert (incident.severity, incident.sources) == ("medium", [sensor(1)])
    assert '"plant/2/level", the topic of another device' in incident.summary


def test_subscribing_to_everything(plant, site):
    plant.event(100, EventKind.SUBSCRIBE, sensor(1), "#")
    (incident,) = plant.scan(site)
    assert incident.severity == "medium"
    assert 'subscribed to "#"' in incident.summary
    assert [each.severity for each in plant.scan()] == ["low"]


def test_serial_numbers_in_topics_are_not_news():
    def parcels(start, end):
        traffic = Traffic().run_plant(start, end)
        for at in range(start + 2, end, 5):
            traffic.publish(at, sensor(0), f"parcel/{at * 2654435761 % 2**32:08x}{at % 7}/weight")
        return traffic

    model, later = parcels(-3600, 0).learn(), parcels(0, 1800)
    assert later.scan(model) == []
    later.publish(900, sensor(0), "valve/open")
    assert brief(later.scan(model)) == [("unusual", "low", [sensor(0)], [BROKER])]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("plant/line3/temp", "plant/line*/temp"),
        ("dev/3f2504e0-4f89-41d3-9a0c-abcdefabcdef/up", "dev/*/up"),
        ("mosq-Ab3dEfGhIjKl", "mosq-*"),
        ("cafe/feed", "cafe/feed"),
    ],
)
def test_patterns(name, expected):
    assert pattern(name) == expected


def test_an_address_that_changes_owner(plant):
    plant.event(10, EventKind.HARDWARE, BROKER, value=0xA)
    plant.event(100, EventKind.HARDWARE, BROKER, value=0xB)
    assert [incident.severity for incident in plant.scan()] == ["low"]
    plant.event(110, EventKind.HARDWARE, BROKER, value=0xA)
    assert [incident.severity for incident in plant.scan()] == ["low"]
    plant.event(112, EventKind.HARDWARE, BROKER, value=0xB)
    assert [(each.kind, each.severity) for each in plant.scan()] == [("impersonation", "medium")]


def test_a_device_that_takes_the_brokers_address_is_named(plant):
    plant.event(10, EventKind.HARDWARE, BROKER, value=0xA)
    plant.event(10, EventKind.HARDWARE, sensor(1), value=0xB)
    plant.event(100, EventKind.HARDWARE, BROKER, value=0xB)
    assert [incident.severity for incident in plant.scan()] == ["low"]
    for at in range(110, 200, 10):
        plant.event(at, EventKind.HARDWARE, BROKER, value=0xB)
    assert brief(plant.scan()) == [("impersonation", "medium", [sensor(1)], [BROKER])]


def test_a_device_that_was_only_briefly_there_while_learning_is_not_new(plant):
    earlier = Traffic().run_plant(-7200, 0).run_plant(-3000, -2900, [20])
    assert plant.run_plant(300, 400, [20]).scan(earlier.learn()) == []
