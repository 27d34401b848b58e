"""Each attack is one incident that names its parties."""

import numpy as np
import pytest

from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.records import ANSWERED, ARP, OPENED, UDP, Batch, EventKind, Sight, SourceInfo
from flowwarden.text import SECOND
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, START, Traffic, brief, sensor


def only(incidents, kind):
    (incident,) = incidents
    assert (incident.kind, incident.severity != "low") == (kind, True)
    return incident


def spoofed(number):
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def test_port_scan_is_found_within_seconds(plant):
    for port in range(1, 501):
        plant.refused(100 + port / 100, INTRUDER, BROKER, port)
    incident = only(plant.scan(), "scan")
    assert (incident.sources, incident.targets) == ([INTRUDER], [BROKER])
    assert incident.detected_at - incident.start <= 2 * SECOND
    assert incident.reasons[0].observed == 500
    assert incident.filter == f"ip.addr=={INTRUDER} && ip.addr=={BROKER} && tcp"


@pytest.mark.parametrize(("protocol", "port"), [(6, 23), (1, 0), (ARP, 0)])
def test_sweep_counts_its_targets(plant, protocol, port):
    for host in range(200):
        plant.probe(
            100 + host / 50, sensor(2), f"198.51.100.{host}", port, protocol=protocol, src_port=8
        )
    incident = only(plant.scan(), "scan")
    assert (incident.sources, incident.target_count) == ([sensor(2)], 200)


def test_spoofed_flood_counts_its_sources_and_accuses_no_sensor(plant, site):
    for number in range(20_000):
        plant.probe(100 + number / 1000, spoofed(number), BROKER, 1883)
    for model in (None, site):
        incident = only(plant.scan(model), "flood")
        assert (incident.source_count, incident.targets) == (20_000, [BROKER])
        assert all(source.startswith("10.") for source in incident.sources)


def test_a_flood_too_large_to_keep_has_its_true_size():
    rate, seconds, one = 10_000, 30, Traffic()
    one.probe(0, spoofed(0), BROKER, 1883)
    rows = next(one.batches()).activity.repeat(rate * seconds)
    rows["src_low"] += np.arange(len(rows), dtype="u8")
    rows["tick"] += np.arange(len(rows)) // rate
    rows["first"] = rows["last"] = rows["tick"] * SECOND
    batches = (Batch(int(part["tick"][0]) + 1, part) for part in np.split(rows, seconds))
    (incident,) = Judge(SiteModel.builtin(), CAPTURE).judge_all(batches)
    assert "got 300,000 failed or half-open connections in 3" in incident.reasons[0].text
    assert seconds - 1 <= (incident.end - incident.start) / SECOND <= seconds + 5


def test_replies_to_nothing_are_a_flood_on_their_receiver(plant):
    for number in range(3000):
        at = 100 + number / 500
        plant.flow(at, BROKER, spoofed(number), 123, OPENED, src_packets=0, protocol=UDP)
    assert only(plant.scan(), "flood").targets == [BROKER]


def test_refused_logins_are_totalled(plant):
    for attempt in range(600):
        plant.connect(60 + 1.5 * attempt, INTRUDER, "guess", code=5)
    incident = only(plant.scan(), "brute-force")
    assert "600 logins refused in 15 minutes, up to 40 in a minute" in incident.reasons[0].text
    assert incident.start == (START + 60) * SECOND
    assert incident.flows[0]["community_id"].startswith("1:")


def test_an_unavailable_broker_refuses_no_password(plant):
    for attempt in range(100):
        plant.connect(60 + 5 * attempt, sensor(1), "sensor-1", code=3)
    assert plant.scan() == []


def test_a_scan_and_then_guessing_are_two_incidents(plant):
    for port in range(1, 301):
        plant.refused(100 + port / 100, INTRUDER, BROKER, port)
    for attempt in range(50):
        plant.login(130 + attempt, INTRUDER, BROKER)
    assert [incident.kind for incident in plant.scan()] == ["scan", "brute-force"]


def test_an_attack_ends_though_its_sensor_goes_on(plant, site):
    for second in range(10):
        plant.publish(100 + second, sensor(3), "plant/3/level", count=2000)
    incident = only(plant.scan(site), "publish-flood")
    assert incident.sources == [sensor(3)]
    assert incident.end <= (START + 115) * SECOND


def test_an_attack_that_returns_later_is_a_new_incident(plant):
    for start in (100, 1200):
        for second in range(5):
            plant.publish(start + second, sensor(3), "plant/3/level", count=2000)
    first, second = plant.scan()
    assert first.id != second.id
    assert second.reasons[0].observed < 11_000


@pytest.mark.parametrize(
    ("kind", "gap", "step"),
    [
        ("brute-force", 20, lambda plant, at, _: plant.connect(at, INTRUDER, "guess", code=134)),
        ("brute-force", 30, lambda plant, at, _: plant.login(at, sensor(1), BROKER)),
        ("scan", 30, lambda plant, at, count: plant.refused(at, sensor(1), BROKER, 1 + count)),
        (
            "slow-dos",
            10,
            lambda plant, at, _: plant.flow(at, sensor(1), BROKER, 80, OPENED | ANSWERED),
        ),
        (
            "command-and-control",
            20,
            lambda plant, at, _: plant.session(at, sensor(1), "203.0.113.9", 443),
        ),
    ],
    ids=["MQTT guessing", "SSH guessing", "scan", "held connections", "beacon"],
)
def test_slow_attacks(plant, site, kind, gap, step):
    for count, at in enumerate(range(10, 1700, gap)):
        step(plant, at, count)
    only(plant.scan(site), kind)


def test_upload_far_above_habit(plant, site):
    for second in range(60):
        plant.flow(300 + second, sensor(4), "203.0.113.9", 443, src_bytes=500_000)
    incident = only(plant.scan(site), "unusual")
    assert (incident.sources, incident.targets) == ([sensor(4)], ["203.0.113.9"])
    assert "sent 30 MB" in incident.summary


def test_many_sources_that_are_each_modest(plant, site):
    for source in range(60):
        for attempt in range(3):
            plant.connect(100 + 5 * source + 200 * attempt, spoofed(source), "guess", code=5)
    incidents = [each for each in plant.scan(site) if each.kind != "new-device"]
    assert only(incidents, "brute-force").source_count >= 55


def test_one_malformed_message_is_a_fact(plant):
    plant.event(100, EventKind.VIOLATION, INTRUDER, "QoS 3")
    incident = only(plant.scan(), "malformed")
    assert incident.reasons[0].evidence == "fact"
    assert "QoS 3" in " ".join(reason.text for reason in incident.reasons)


def test_a_quiet_attack_is_found_under_a_flood_that_overflows(plant, site):
    for attempt in range(30):
        plant.connect(101 + attempt, INTRUDER, "guess", code=5)
    plant.probe(100, spoofed(0), BROKER, 1883)
    (batch,) = plant.batches()
    flood = batch.activity[batch.activity["dst_packets"] == 0].repeat(600_000)
    flood["src_low"] += np.arange(len(flood), dtype=np.uint64)
    flood["first"] = flood["last"] = flood["first"] + np.arange(len(flood)) * 400_000
    flood["tick"] = flood["first"] // SECOND
    rows = np.concatenate([batch.activity, flood[1:]])
    plant.batches = lambda _: [
        type(batch)(
            batch.watermark, rows[np.argsort(rows["tick"], kind="stable")], batch.events, batch.text
        )
    ]
    flooding, guessing = plant.scan(site)
    assert flooding.kind == "flood"
    assert flooding.source_count == pytest.approx(600_000, rel=0.02)
    assert brief([guessing])[0][::2] == ("brute-force", [INTRUDER])


def test_what_a_source_cannot_see_is_not_judged():
    traffic = Traffic()
    for port in range(1, 501):
        traffic.probe(port / 100, INTRUDER, BROKER, port)
    assert traffic.scan(source=SourceInfo("log", frozenset({Sight.PORTS}))) == []
    coarse = only(traffic.scan(source=SourceInfo("log", resolution=600)), "scan")
    assert all(name.endswith("00s") for name in coarse.features)


def test_links_to_neighbouring_addresses_and_ports_stay_apart(plant):
    for host in range(64):
        for port in range(1, 65):
            plant.refused(100 + host, INTRUDER, f"198.51.100.{host}", port)
    assert only(plant.scan(), "scan").target_count == 64


def test_two_attacks_on_one_server_keep_their_own_reasons(plant, site):
    for step in range(3000):
        plant.probe(100 + step / 200, spoofed(step), BROKER, 1883)
        plant.connect(100 + step / 200, INTRUDER, "guess", code=5)
    found = {incident.kind: incident for incident in plant.scan(site)}
    assert (found["flood"].source_count, found["brute-force"].sources) == (3000, [INTRUDER])
    assert not any("login" in reason.feature for reason in found["flood"].reasons)


def test_a_days_long_attack_is_one_incident_with_its_whole_count():
    traffic = Traffic()
    for at in range(0, 2 * 86_400, 10):
        traffic.connect(at, INTRUDER, "guess", code=5)
    incident = only(traffic.scan(), "brute-force")
    assert "17,280 logins refused in 48 hours" in incident.reasons[0].text
    assert incident.revision < 300  # and not one for each of its 2,880 minutes


def test_a_long_low_incident_turns_serious_at_once(site):
    traffic = Traffic().run_plant(0, 6000)
    for at in range(0, 6000, 2):
        traffic.publish(at, sensor(3), "plant/3/level", count=12)
    traffic.publish(4210, sensor(3), "plant/3/level", count=3000)
    judge = Judge(site, CAPTURE)
    told = [(batch.watermark, judge.feed(batch)) for batch in traffic.batches(1)]
    serious = [tick for tick, revisions in told for each in revisions if each.severity != "low"]
    assert told[3000][0] > next(tick for tick, revisions in told if revisions)
    assert serious[0] == START + 4211


def test_guessing_and_then_a_flood_on_the_same_service_are_two_incidents(plant, site):
    for attempt in range(160):
        plant.connect(60 + attempt / 4, INTRUDER, "guess", code=5)
    for second in range(108, 118):
        plant.publish(second, INTRUDER, "bulk", count=400)
    assert [incident.kind for incident in plant.scan(site)] == ["brute-force", "publish-flood"]
