"""Real captures: the lab's recordings, and public ones that nothing was trained on."""

import json
import subprocess

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.sources.pcap.capture_source import CaptureSource
from lab.build_model import KINDS, attack_windows
from lab.plans import FOLDERS

TRAIN, DEMO = FOLDERS["train"], FOLDERS["demo"]
ATTACKS = {
    name: entry["attacks"][0]
    for name, entry in json.loads((TRAIN / "manifest.json").read_text())["recordings"].items()
    if entry["attacks"]
}
DRILL = FOLDERS["drill"]  # another site, at other rates and sizes
HELD_OUT = {
    name: entry["attacks"][0]
    for name, entry in json.loads((DRILL / "manifest.json").read_text())["recordings"].items()
    if name in ATTACKS and entry["attacks"][0]["kind"] in KINDS
}
FLOODS = {"flood", "publish-flood"}
MQTTSET = {
    "mqttset/bruteforce.pcapng": ({"brute-force"}, "192.168.1.90", "192.168.1.91"),
    "mqttset/flood.pcap": ({"publish-flood"}, "192.168.1.100", "10.16.100.73"),
    "mqttset/malariados.pcap": (FLOODS, "192.168.1.90", "192.168.1.91"),
    "mqttset/malformed.pcap": ({"flood", "malformed"}, "192.168.1.90", "192.168.1.91"),
    "mqttset/slowite.pcap": ({"slow-dos"}, "10.16.120.44", "10.16.120.72"),
}
OTHERS = {
    "labelled/nfstream-synscan.pcap": ({"scan"}, "172.16.0.8", "64.13.134.52"),
    "labelled/slips-malicious-ssh-bruteforce.pcap": (
        {"brute-force"},
        "147.32.80.40",
        "147.32.80.37",
    ),
}


def serious(path, model=None):
    return [each for each in find_incidents(path, model) if each.severity != "low"]


def check(incidents, kinds, attacker, target):
    (incident,) = [each for each in incidents if each.kind != "sensor-anomaly"]
    assert incident.kind in kinds
    assert (incident.sources, incident.targets) == ([attacker], [target])


@pytest.fixture(scope="module")
def lab_site():
    return flowwarden.learn(TRAIN / "normal.pcap.zst")


@pytest.mark.parametrize("name", ATTACKS)
def test_each_lab_exercise_is_one_incident(lab_site, name):
    attack = ATTACKS[name]
    (incident,) = serious(TRAIN / name, lab_site)
    assert incident.kind == attack["kind"]
    if attack["attacker"]:
        assert incident.sources == [attack["attacker"]]
    else:
        assert incident.source_count > 3000


@pytest.mark.parametrize("name", HELD_OUT)
def test_kinds_of_recordings_that_the_classifier_never_saw(name):
    attack, namer = HELD_OUT[name], SiteModel.builtin().namer
    kinds = {each.kind for each in find_incidents(DRILL / name) if each.source_count}
    assert kinds == {attack["kind"]}
    *_, window = attack_windows(DRILL / name, attack)
    chances = namer.chances(window)
    assert max(chances, key=chances.get) == attack["kind"]


@pytest.mark.parametrize("name", ["normal.pcap.zst", "normal-other-site.pcap.zst"])
def test_ordinary_bursts_are_not_serious(name):
    assert serious(TRAIN / name) == []


@pytest.mark.parametrize("name", MQTTSET | OTHERS)
def test_public_attacks_with_no_model(data, name):
    check(serious(data / "captures" / name), *(MQTTSET | OTHERS)[name])


def test_the_public_spoofed_flood_has_its_sources_counted(data, program):
    path = data / "captures/labelled/stopddos-pkt.TCP.synflood.spoofed.pcap"
    command = [program("tshark"), "-n", "-r", path, "-T", "fields", "-e", "ip.src"]
    sources = set(subprocess.run(command, capture_output=True, check=True).stdout.split())
    (incident,) = find_incidents(path)
    assert (incident.kind, incident.targets) == ("flood", ["10.10.10.10"])
    assert incident.source_count == len(sources)


def test_public_benign_captures_with_no_model(data):
    paths = [*data.glob("captures/*/benign-*"), *data.glob("captures/mqtt/*")]
    assert len(paths) > 15
    assert {path.name: found for path in paths if (found := serious(path))} == {}


def test_a_model_of_mqttset(data):
    model = flowwarden.learn(data / "captures/mqttset/benign-5mb-train.pcap")
    assert serious(data / "captures/mqttset/benign-5mb-test.pcap", model) == []
    for name, expected in MQTTSET.items():
        check(serious(data / "captures" / name, model), *expected)


def test_batches_and_files_do_not_matter(tmp_path, program):
    model, path = flowwarden.learn(DEMO / "normal.pcap.zst"), DEMO / "attacked.pcap.zst"
    whole = find_incidents(path, model)
    assert len(whole) == 4

    source = CaptureSource([path], bodies=True, buffer_bytes=1 << 17, batch_rows=16)
    assert Judge(model, source.info).judge_all(source.batches()) == whole

    subprocess.run([program("editcap"), "-c", "997", path, tmp_path / "part.pcapng"], check=True)
    assert find_incidents(sorted(tmp_path.iterdir(), reverse=True), model) == whole


def test_the_built_in_model_knows_no_device():
    assert SiteModel.builtin().profiles == []
