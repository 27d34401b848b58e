"""Forged GOOSE messages are incidents, and what a true publisher does is none."""

import struct
from pathlib import Path

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.network.detection_checks import check_detection
from flowwarden.network.detections.goose_forgeries import GooseForgeries
from flowwarden.network.inventory.device_changes import DeviceChanges
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.industrial.messages import saved
from tests.industrial.substation_messages import FORGER, GOOSE, RELAY, frame, goose

KIND = "forged-message"
LAB = Path(__file__).parents[2] / "lab" / "recordings" / "substation"


def sent(at, *numbers, sender=RELAY, **options):
    return [(at, frame(GOOSE, goose(*numbers, **options), sender))]


def heartbeats(start, end, state=5, first=None, **options):
    """One each second, numbered from `first` or else by the second."""
    shift = 0 if first is None else first - start
    return [p for t in range(start, end) for p in sent(t, state, t + shift, **options)]


def found(folder, *parts):
    return [(i.kind, i.severity, i.sources) for i in find_incidents(saved(folder, *parts))]


TRIP = [p for n in range(5) for p in sent(9.5 + 0.002 * 2**n, 6, n, trips=True)]
ORDINARY = {
    "a trip": [heartbeats(0, 10), TRIP, heartbeats(10, 20, 6, first=5, trips=True)],
    "lost frames": [heartbeats(0, 5), heartbeats(9, 12), heartbeats(15, 20, 9, trips=True)],
    "a second network": [
        [(t + late, data) for t, data in heartbeats(0, 10) + TRIP for late in (0, 0.02)]
    ],
    "a restart": [heartbeats(0, 10), heartbeats(11, 20, 1, first=0, began=99)],
    "a restart with no clock": [heartbeats(0, 10, 1), heartbeats(40, 50, 1, first=0)],
    "a new configuration": [heartbeats(0, 10), heartbeats(10, 20, 2, first=0, revision=2)],
    "numbers that wrap": [sent(0, 2**32 - 1, 2**32 - 1), sent(1, 2**32 - 1, 1), sent(2, 1, 0)],
}
FORGERIES = {
    "a next state": ("medium", sent(9.5, 6, 0, trips=True)),
    "a state far ahead": ("medium", sent(9.5, 900_000, 0, trips=True)),
    "a first state": ("medium", sent(9.5, 1, 0, trips=True)),
    "other values": ("medium", sent(9.5, 5, 10, trips=True)),
    "a flood": ("medium", [p for n in range(300) for p in sent(9.5 + n / 100, 6, n, trips=True)]),
    "an old message": ("medium", sent(9.5, 3, 0, trips=True)),
    "the last message again": ("low", sent(9.5, 5, 9)),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_what_a_publisher_may_do(tmp_path, name):
    assert found(tmp_path, *ORDINARY[name]) == []


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_from_the_publishers_address(tmp_path, name):
    severity, forged = FORGERIES[name]
    assert found(tmp_path, heartbeats(0, 20), forged) == [(KIND, severity, [RELAY])]


def test_a_forger_with_its_own_address_is_named_alone(tmp_path):
    forged = sent(9.5, 6, 0, trips=True, sender=FORGER)
    assert found(tmp_path, heartbeats(0, 20), forged) == [(KIND, "medium", [FORGER])]


def test_a_capture_with_no_ip_can_be_learned(tmp_path):
    model = tmp_path / "bay.fwm"
    flowwarden.learn(saved(tmp_path, heartbeats(0, 900), name="learned.pcap"), model)
    assert find_incidents(saved(tmp_path, *ORDINARY["a trip"]), model) == []


def test_a_measurement_that_is_forged_in_good_order_is_still_judged(tmp_path):
    model = tmp_path / "bay.fwm"
    flowwarden.learn(saved(tmp_path, heartbeats(0, 900), name="learned.pcap"), model)
    true, false = (struct.pack("!f", amperes) for amperes in (412.5, 9000))
    forged = [(t, data.replace(true, false)) for t, data in heartbeats(10, 20, 6, first=0)]
    incidents = find_incidents(saved(tmp_path, heartbeats(0, 10), forged), model)
    assert [(i.kind, i.sources) for i in incidents] == [("sensor-anomaly", [RELAY])]


def test_the_labs_substation():
    assert find_incidents(LAB / "normal.pcap.zst") == []
    incidents = {(i.kind, *i.sources) for i in find_incidents(LAB / "attacked.pcap.zst")}
    assert incidents >= {(KIND, "02:00:0a:06:00:42"), ("brute-force", "10.6.0.66")}
    assert "device-change" in {kind for kind, *_ in incidents}


@pytest.mark.parametrize("detection", [GooseForgeries, DeviceChanges])
def test_batches_and_restarts_change_nothing(detection):
    assert check_detection(detection, CaptureSource([LAB / "attacked.pcap.zst"]).batches())


def test_a_party_without_ip_can_be_named_and_declared(tmp_path):
    capture = saved(tmp_path, heartbeats(0, 20), sent(9.5, 9, 0, sender=FORGER))
    (incident,) = find_incidents(capture, names={FORGER.upper().replace(":", "-"): "laptop"})
    assert incident.names == {FORGER: "laptop"}
    (site := tmp_path / "site.toml").write_text(f'[[device]]\nmac = "{FORGER}"\nname = "tester"\n')
    assert "tester" in flowwarden.devices(capture, config=site)["name"]
    site.write_text(f'{site.read_text()}[[allow]]\nsource = "tester"\nreason = "commissioning"\n')
    assert find_incidents(capture, config=site) == []
