"""Floods and sweeps that are small, but large for their target."""

import pytest

from flowwarden.records import UDP
from tests.network.test_severity import remote, verdicts
from tests.network.traffic import BROKER, INTRUDER, Traffic, sensor

FLOOD = [("flood", "medium")]


def serious(incidents):
    return verdicts(each for each in incidents if each.severity != "low")


def served(calls_a_minute, start, end):
    traffic = Traffic().run_plant(start, end)
    for call in range((end - start) * calls_a_minute // 60):
        traffic.session(start + call * 60 / calls_a_minute, sensor(call % 6), BROKER, 80)
    return traffic


@pytest.mark.parametrize(("calls_a_minute", "expected"), [(1, FLOOD), (150, [])])
def test_half_open_connections_against_the_servers_load(calls_a_minute, expected):
    model, traffic = served(calls_a_minute, -900, 0).learn(), served(calls_a_minute, 0, 180)
    for attempt in range(270):
        traffic.probe(60 + attempt / 5, INTRUDER, BROKER, 80)
    assert serious(traffic.scan(model)) == expected


def test_a_new_client_that_keeps_trying_a_closed_port(plant, site):
    for attempt in range(3_600):
        plant.refused(attempt / 2, INTRUDER, BROKER, 80)
    assert "flood" not in [kind for kind, _ in serious(plant.scan(site))]


@pytest.mark.parametrize(
    ("client", "rate", "expected"),
    [(sensor(0), 10, []), (sensor(0), 20, FLOOD), (INTRUDER, 10, FLOOD)],
)
def test_a_usual_client_that_retries_fast_is_no_flood(plant, site, client, rate, expected):
    for attempt in range(120 * rate):
        plant.refused(60 + attempt / rate, client, BROKER, 1883)
    assert serious(plant.scan(site)) == expected


@pytest.mark.parametrize(("at", "expected"), [(60, []), (900, FLOOD)])
def test_a_crowd_calls_a_server_whose_callers_are_steady(plant, at, expected):
    for number in range(150):
        plant.probe(at + number / 40, remote(number), BROKER, 1883)
    assert serious(plant.watch(relearn_every=10**6)) == expected


@pytest.mark.parametrize("network", ["192.0.2", "246.0.2"])
def test_a_udp_sweep_of_a_high_port(network):
    traffic = Traffic()
    for host in range(100, 160):
        traffic.probe(host / 10, f"{network}.200", f"{network}.{host}", 40_125, protocol=UDP)
    assert serious(traffic.scan()) == [("scan", "medium")]


def test_replies_to_many_hosts_that_asked_by_broadcast(plant):
    for host in range(100, 160):
        plant.probe(host / 10, sensor(host), "255.255.255.255", 47_808, protocol=UDP)
        plant.probe(host / 10 + 0.05, BROKER, sensor(host), 47_808, protocol=UDP)
    assert plant.scan() == []


def test_a_fast_scan_of_several_hosts_is_no_flood():
    """The last host's probes are still awaited when the first host's are counted."""
    traffic = Traffic()
    for port in range(1, 1_000):
        traffic.probe(0.5, INTRUDER, sensor(1), port)
        traffic.probe(0.9 if port < 15 else 1 + port / 400, INTRUDER, sensor(2), port)
    assert [kind for kind, _ in serious(traffic.scan())] == ["scan"]


def test_the_classifier_is_not_credited_with_what_the_counts_say(plant):
    for port in range(1, 200):
        plant.refused(60 + port / 10, INTRUDER, BROKER, port)
    (incident,) = plant.scan()
    assert incident.kind == "scan" and all(each.evidence != "kind" for each in incident.reasons)
