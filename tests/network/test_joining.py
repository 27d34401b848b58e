"""An open incident hides nothing."""

from copy import deepcopy
from dataclasses import replace

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.incidents.evidence_table import Join
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.detections.facts import parties
from flowwarden.network.finding import LOW, UNUSUAL, Finding, Parties
from flowwarden.network.joining.joiner import Joiner
from flowwarden.network.judge import Judge
from flowwarden.records import EventKind
from lab.plans import FOLDERS
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, START, brief, sensor

OUTSIDE = "203.0.113.9"


def guess(traffic, start, source=INTRUDER, count=300, gap=0.2):
    for attempt in range(count):
        traffic.connect(start + gap * attempt, source, f"guess-{attempt}", code=5)


def scan(traffic, start, source=INTRUDER, target=BROKER, count=300):
    for port in range(count):
        traffic.probe(start + port / 100, source, target, 2000 + port)


def upload(traffic, start, source):
    for second in range(30):
        traffic.flow(start + second, source, OUTSIDE, 443, src_bytes=900_000)


def serious(incidents):
    return [(kind, *parties) for kind, severity, *parties in brief(incidents) if severity != "low"]


@pytest.mark.parametrize(("attack", "kind"), [(guess, "brute-force"), (scan, "scan")])
def test_forged_packets_from_the_victim_do_not_make_an_attack_an_echo(plant, site, attack, kind):
    scan(plant, 100, BROKER, INTRUDER, count=30)
    attack(plant, 110)
    for model in (None, site):
        assert (kind, [INTRUDER], [BROKER]) in serious(plant.scan(model))


def test_a_victims_own_misbehaviour_is_reported(plant, site):
    scan(plant, 100, target=sensor(1))
    upload(plant, 105, sensor(1))
    assert ("unusual", [sensor(1)], [OUTSIDE]) in serious(plant.scan(site))


@pytest.mark.parametrize("start", [80, 105])
def test_a_scan_does_not_cover_what_else_its_source_does(plant, site, start):
    scan(plant, 100, sensor(1))
    upload(plant, start, sensor(1))
    plant.event(start, EventKind.SUBSCRIBE, sensor(1), "#")
    found = {incident.kind: incident for incident in plant.scan(site)}
    assert sorted(found) == ["scan", "snooping", "unusual"]
    assert found["unusual"].targets == [OUTSIDE]


def test_a_forged_flood_does_not_cover_a_device_whose_address_is_in_it(plant, site):
    for number in range(3000):
        plant.probe(100 + number / 200, f"10.0.{number >> 8}.{number & 255}", BROKER, 1883)
    for second in range(100, 115):
        plant.probe(second, sensor(1), BROKER, 80)
    plant.publish(110, sensor(1), "plant/2/level")
    assert "impersonation" in [kind for kind, *_ in serious(plant.scan(site))]


@pytest.mark.parametrize("earlier", [1, 30])
def test_a_second_attacker_is_told_at_once(plant, earlier):
    for number in range(earlier):
        guess(plant, 10, f"10.0.0.{number + 1}", count=300, gap=2)
    guess(plant, 415, OUTSIDE, count=100, gap=0.05)
    judge = Judge(SiteModel.builtin(), CAPTURE)
    told = [(batch.watermark, each) for batch in plant.batches(1) for each in judge.feed(batch)]
    tick, news = next((tick, each) for tick, each in told if OUTSIDE in each.sources)
    assert tick - START <= 417 + 10 * (earlier > 20)
    assert any(reason.subject == OUTSIDE for reason in news.reasons)


def test_a_flood_just_after_its_source_was_found_new_is_one_incident(plant, site):
    for number in range(900):
        plant.session(119.8 + number / 15, INTRUDER, BROKER, 1883)
    (incident,) = plant.scan(site)
    assert (incident.kind, incident.sources) == ("flood", [INTRUDER])
    assert "new_device" in [reason.feature for reason in incident.reasons]


def test_a_servers_odd_minute_joins_the_client_that_made_it_odd():
    """Else an attack that begins in a minute's last second is two incidents."""
    client = Finding(
        59, UNUSUAL, LOW, "mqtt_connects", INTRUDER, parties(INTRUDER), parties(BROKER), 0, 1
    )
    client.join = Join.DEVICE
    server = replace(client, lead="server.long_keep_alives.60s", device=BROKER, sources=Parties())
    for findings in ((client, server), (server, client)):
        book = Joiner(lambda parties: True)
        assert len({book.add(deepcopy(finding)).id for finding in findings}) == 1


def test_a_connection_is_one_sample_flow_however_often_it_gives_evidence():
    model = flowwarden.learn(FOLDERS["demo"] / "water-normal.pcap.zst")
    incidents = find_incidents(FOLDERS["demo"] / "water-attacked.pcap.zst", model)
    samples = {each.kind: [flow["community_id"] for flow in each.flows] for each in incidents}
    assert len(samples["control-change"]) == len(samples["scan"]) == 1
    assert len(set(samples["command-and-control"])) == 5
