"""The Wireshark filter of every kind of incident finds that incident's packets, says tshark."""

import json
import lzma
import subprocess

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.network.detections.catalogue import all_kinds
from flowwarden.text import SECOND
from lab.plans import FOLDERS
from tests.classifiers import shop
from tests.packets import build
from tests.packets.build import Connection, arp, ethernet, icmp, ip, packed, pcap, publish, tcp

TRAIN, DRILL = FOLDERS["train"], FOLDERS["drill"]
# The classifier was not trained on the drill's recordings, so these check its kinds as well.
HELD_OUT = (
    *("port-scan", "host-scan", "spoofed-flood", "udp-flood", "password-guessing", "slow-dos"),
    *("brute-force", "publish-flood", "malformed", "dns-tunnel"),
)
WITH_A_MODEL = {
    "wildcard": "snooping",
    "takeover": "impersonation",
    "upload": "unusual",
    "beacon": "command-and-control",
    "forged-values": "sensor-anomaly",
}
MADE_UP = {
    "impersonation",
    "silence",
    "new-device",
    "new-conversation",
    "indicator",
    "scan",
    "flood",
}
SUBSTATION = {"forged-message", "device-change"}
CLASSIFIED = {"unknown-attack", "question"}
PLANTS = {  # with the capture that is learned first, if any
    "unauthorized-command": ("lemay-fake-command.pcap.xz", "lemay-characterization.pcap.xz"),
    "control-change": ("iti-snap7_s300_stop.pcapng.xz", None),
}
RECORDED = {
    name: json.loads((DRILL / "manifest.json").read_text())["recordings"][f"{name}.pcap.zst"]
    for name in HELD_OUT
}
GATEWAY, BROKER, LISTED = "10.0.0.1", "10.0.0.2", "203.0.113.9"


@pytest.fixture
def check(program, tmp_path):
    """Scans. An incident's evidence is a part of the capture, so a filter must work on both."""

    def times_found(incident, capture):
        fields = ["-T", "fields", "-e", "frame.time_epoch"]
        command = [program("tshark"), "-n", "-r", capture, "-Y", incident.filter, *fields]
        return map(float, subprocess.check_output(command, stderr=subprocess.PIPE).split())

    def scanned(capture, *model, **options):
        incidents = find_incidents(capture, *model, evidence=tmp_path, **options)
        for incident in incidents:
            # The packets of a device that fell silent are those from before.
            start = 0 if incident.kind == "silence" else incident.start / SECOND - 1
            assert incident.filter
            evidence = tmp_path / f"{incident.id}.pcapng"
            for file in (evidence, capture) if "mqtt." in incident.filter else (evidence,):
                times = times_found(incident, file)
                assert any(start <= time <= incident.end / SECOND + 1 for time in times), incident
        return incidents

    return scanned


def kinds(incidents):
    return {incident.kind for incident in incidents}


@pytest.fixture(scope="module")
def lab_site():
    return flowwarden.learn(TRAIN / "normal.pcap.zst")


@pytest.mark.parametrize("name", HELD_OUT)
def test_recorded_attacks(check, name):
    capture = DRILL / f"{name}.pcap.zst"
    assert kinds(check(capture)) == {RECORDED[name]["attacks"][0]["kind"]}


@pytest.mark.parametrize("name", WITH_A_MODEL)
def test_attacks_on_a_learned_site(check, lab_site, name):
    capture = TRAIN / f"{name}.pcap.zst"
    assert WITH_A_MODEL[name] in kinds(check(capture, lab_site))


@pytest.mark.parametrize("kind", PLANTS)
def test_commands_to_controllers(check, data, tmp_path, kind):
    name, learned = PLANTS[kind]
    folder, capture = data / "captures/industrial", tmp_path / "plant.pcap"
    capture.write_bytes(lzma.decompress((folder / name).read_bytes()))
    model = learned and flowwarden.learn(folder / learned)
    assert kind in kinds(check(capture, model))


def sensor(number, start, end):
    client = Connection(at=start, client=f"10.0.0.{number}", server=BROKER).open()
    client.send(build.connect(f"sensor-{number}")).reply(build.message(0x20, bytes(2)))
    while client.now < end:
        client.send(publish(f"level/{'abcdefgh'[number % 8]}", b"ok")).segment(1, build.ACK).wait(
            20
        )
    return client.packets


def advertisement(address, mac):
    body = bytes([136, 0, 0, 0, 0x20, 0, 0, 0]) + packed(address) + b"\2\1" + mac
    return ethernet(ip(address, "ff02::1", 58, body))


def test_facts_and_unusual_transports(check, tmp_path):
    def written(name, packets):
        (tmp_path / name).write_bytes(pcap(sorted(packets, key=lambda packet: packet[0])))
        return tmp_path / name

    model = flowwarden.learn(written("a.pcap", sensor(10, 0, 3600) + sensor(11, 0, 3600)))
    packets = sensor(10, 3600, 5400) + sensor(11, 3600, 4000) + sensor(12, 4000, 4200)
    for at in range(4000, 4020):
        mac = bytes([2, 0, 0, 0, 0, 1 + at % 2])
        packets.append((at, arp(2, GATEWAY, "10.0.0.10", mac)))
        packets.append((at + 600, advertisement("fe80::1", mac)))
    for step in range(300):
        probe = ip("fd00::66", "fd00::2", 6, tcp(50000, 1 + step, build.SYN))
        packets.append((4100 + step / 100, ethernet(probe, vlans=(7,))))
        packets.append((4200 + step / 100, ethernet(icmp("10.0.0.67", f"10.1.0.{step % 250}", 8))))
    flood = ethernet(ip("10.0.0.68", "10.0.0.3", 253, bytes(20)))
    packets += [(4300 + step / 5000, flood) for step in range(20_000)]
    for at, server in ((4400, "198.51.100.7"), (5000, LISTED)):
        call = Connection(443, at=at, client="10.0.0.10", server=server)
        packets += call.open().send(b"hello").reply(b"hello").close().packets
    (tmp_path / "bad.txt").write_text(LISTED)
    (tmp_path / "site.toml").write_text('[[indicators]]\npath = "bad.txt"\n')
    capture = written("b.pcap", packets)
    incidents = check(capture, model, config=tmp_path / "site.toml")
    assert kinds(incidents) >= MADE_UP
    assert [each.targets for each in incidents if each.kind == "impersonation"] == [
        [GATEWAY],
        ["fe80::1"],
    ]


def test_evidence_of_a_trained_detector(check, tmp_path):
    model = shop.trained("online-elm", tmp_path, attack_label="1")
    capture = shop.written(tmp_path / "b.pcap", shop.uploads(0, 8) + shop.in_between(100))
    assert kinds(check(capture, model, state=tmp_path / "state")) == CLASSIFIED


def test_an_outage(check):
    assert kinds(check(FOLDERS["channels"] / "outages.pcap.zst")) == {"outage"}


def test_a_substation(check):
    assert kinds(check(TRAIN.with_name("substation") / "attacked.pcap.zst")) >= SUBSTATION


def test_no_kind_is_left_out():
    """But for `signature`, which comes from a log, and so has no packets."""
    recorded = {entry["attacks"][0]["kind"] for entry in RECORDED.values()}
    checked = recorded | MADE_UP | CLASSIFIED | set(PLANTS) | set(WITH_A_MODEL.values())
    assert checked | SUBSTATION | {"outage", "signature"} == set(all_kinds())
