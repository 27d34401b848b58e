"""Suricata's alerts as evidence."""

import json
import subprocess
from datetime import UTC, datetime

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.errors import InputError
from flowwarden.outputs.eve import to_eve
from tests.logs.brokers import guessing_log
from tests.logs.following import first_watched
from tests.logs.helpers import T0
from tests.packets.build import SYN, Connection, pcap

DEVICE, SERVER, STRANGER = "10.0.0.5", "10.0.0.1", "45.33.32.{}"
SETTINGS = """%YAML 1.1
---
outputs:
  - eve-log: {enabled: yes, filename: eve.json, community-id: true, types: [alert, flow]}
"""
RULES = """
alert tcp any any -> any 80 (msg:"Shell upload"; content:"evil"; priority:1; sid:9000001;)
alert tcp any 80 -> any any (msg:"Shell banner"; content:"root#"; priority:2; sid:9000002;)
alert tcp any any -> any 23 (msg:"Telnet probe"; flags:S; priority:2; sid:9000003;)
"""


def with_suricata(folder, program, packets):
    """The capture, and Suricata's log of it."""
    (capture := folder / "site.pcap").write_bytes(pcap(sorted(packets)))
    (folder / "suricata.yaml").write_text(SETTINGS)
    (folder / "local.rules").write_text(RULES)
    command = [program("suricata"), "-c", "suricata.yaml", "-S", "local.rules", "-r", capture]
    command += ["-k", "none", "--runmode", "single", "-l", folder]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=120)
    return capture, folder / "eve.json"


def rules_in(incident):
    return {reason.feature for reason in incident.reasons if reason.evidence == "signature"}


def test_fifty_alerts_of_one_cause_are_one_incident(tmp_path, program):
    packets = []
    for number in range(50):
        talk = Connection(
            80, at=5 * number, client=DEVICE, server=SERVER, client_port=40000 + number
        )
        packets += talk.open().send(b"evil").reply(b"root#").close().packets
    capture, eve = with_suricata(tmp_path, program, packets)
    logged = {json.loads(line).get("community_id") for line in eve.read_text().splitlines()}
    for sources in ([eve], [capture, eve]):
        (incident,) = find_incidents(sources)
        assert (incident.kind, incident.severity) == ("signature", "high")
        assert (incident.sources, incident.targets) == ([DEVICE], [SERVER])
        assert 'rule 9000001, "Shell upload", 50 times' in incident.summary
        assert rules_in(incident) == {"signature:9000001", "signature:9000002"}
        assert incident.flows and {flow["community_id"] for flow in incident.flows} <= logged


@pytest.mark.parametrize("ports", [range(1, 60), range(59, 0, -1), [23, *range(100, 160)]])
def test_an_alert_joins_our_own_incident_and_raises_it(tmp_path, program, ports):
    probes = (Connection(port, at=n, client=DEVICE, server=SERVER) for n, port in enumerate(ports))
    packets = [packet for probe in probes for packet in probe.segment(0, SYN).packets]
    capture, eve = with_suricata(tmp_path, program, packets)
    assert [(each.kind, each.severity) for each in find_incidents(capture)] == [("scan", "medium")]
    (incident,) = find_incidents([capture, eve])
    assert (incident.kind, incident.severity) == ("scan", "high")
    assert rules_in(incident) == {"signature:9000003"}


def alert(second, client=DEVICE, server=SERVER, rule=1, priority=2, name="A rule", category=""):
    time = datetime.fromtimestamp(T0 + second, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
    ends = {"src_ip": client, "src_port": 40000, "dest_ip": server, "dest_port": 80, "proto": "TCP"}
    about = {"signature_id": rule, "signature": name, "category": category, "severity": priority}
    return json.dumps({"timestamp": time, "event_type": "alert", **ends, "alert": about}) + "\n"


def brief(*paths, **options):
    found = find_incidents(list(paths), **options)
    return [(each.kind, each.severity, each.source_count) for each in found]


@pytest.mark.parametrize(("priority", "severity"), [(1, "high"), (2, "medium"), (3, "low")])
def test_the_priority_sets_the_severity(log, priority, severity):
    assert brief(log(alert(0, priority=priority))) == [("signature", severity, 1)]


@pytest.mark.parametrize(("priority", "severity"), [(2, "high"), (3, "medium")])
@pytest.mark.parametrize("second", [-100, 100])
def test_other_evidence_on_the_device_raises_it(log, priority, severity, second):
    guesses = log(guessing_log(T0, 20, DEVICE), name="mosquitto.log")
    eve = log(alert(second, server=STRANGER.format(1), priority=priority))
    assert [each.severity for each in find_incidents([eve, guesses]) if rules_in(each)] == [
        severity
    ]


def test_informational_and_decoder_rules_are_one_low_incident(log):
    kinds = [
        {"name": "SURICATA STREAM bad window update", "priority": 3},
        {"name": "ET INFO Observed DNS Query to .cloud TLD", "priority": 2},
        {"name": "ET POLICY curl User-Agent Outbound", "priority": 1},
        {"category": "Misc activity", "priority": 3},
    ]
    noise = [alert(60 * n, f"10.0.1.{n}", f"10.0.2.{n}", n, **kinds[n % 4]) for n in range(200)]
    found = brief(log(*noise, alert(5000, "10.0.1.7", "10.0.2.7", 999)))
    assert found == [("signature", "low", 200), ("signature", "medium", 1)]


def test_an_exploit_does_not_hide_among_the_internets_noise(log):
    noise = [alert(n, STRANGER.format(n), rule=n, category="Misc Attack") for n in range(50)]
    found = brief(log(*noise, alert(60, STRANGER.format(7), rule=999, priority=1)))
    assert found == [("signature", "medium", 50), ("signature", "high", 1)]


def test_watch_follows_alerts_beside_a_brokers_log(log, tmp_path):
    eve = log(alert(0, "10.0.0.9", priority=1), alert(60, priority=3), name="eve.json")
    incident = first_watched([log(guessing_log(T0)), eve], tmp_path / "state", "10.0.0.9")
    assert (incident.kind, incident.severity) == ("signature", "high")


def test_a_row_can_be_tuned_off(log):
    site = log('[[tune]]\nevidence = "minor_signature"\nseverity = "off"\n', name="site.toml")
    assert brief(log(alert(0, priority=3)), config=site) == []


def test_our_own_alerts_are_never_evidence(log):
    (incident,) = find_incidents(log(alert(0, priority=1)))
    own = json.dumps(to_eve(incident)) + "\n"
    with pytest.raises(InputError, match="only alerts of flowwarden's own"):
        flowwarden.scan(log(own))
    assert brief(log(own, alert(0, "10.0.0.9", "10.0.0.2", priority=3))) == [
        ("signature", "low", 1)
    ]
