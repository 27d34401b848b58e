import subprocess
from collections import Counter

import dpkt
import pytest

from flowwarden.records import EventKind
from lab import exercises
from lab.exercises import exercise
from lab.network import SWITCH, program, why_unavailable
from lab.plans import Burst, Plan
from lab.plant import Lab
from lab.record import record
from lab.site import Site
from lab.transport import Transport
from tests.packets.reading import Reading

needs_lab = pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))


def namespaces_left(lab):
    listed = subprocess.run([program("ip"), "netns"], capture_output=True, text=True).stdout
    return [host for host in (SWITCH, *lab.addresses) if lab.network.namespace(host) in listed]


@pytest.mark.parametrize("changes", [{"seconds": 901}, {"rate": 1e6}, {"rate": 0}, {"size": 10**6}])
def test_an_exercise_is_bounded(changes):
    with pytest.raises(ValueError, match="at most"):
        exercise("syn-flood", **changes)


def test_an_exercise_takes_a_host_name_and_no_address():
    lab = Lab()  # never entered: nothing exists that could send
    with pytest.raises(ValueError, match="has no host"):
        exercises.start(lab, exercise("syn-flood", target=lab.addresses["broker"]))


@needs_lab
def test_a_lab_has_no_way_out_and_leaves_nothing_even_after_an_error():
    with pytest.raises(KeyError), Lab(Site(sensor_count=1)) as lab:
        assert len(namespaces_left(lab)) == len(lab.addresses) + 1
        for host in lab.addresses:
            routes = subprocess.check_output(lab.network.command(host, "ip", "route"), text=True)
            assert "10.1.0.0/24" in routes and "default" not in routes
        sleeper = lab.network.start("laptop", "sleep", 600)
        raise KeyError
    assert namespaces_left(lab) == []
    assert sleeper.poll() is not None


@needs_lab
def test_a_recording_holds_what_its_label_says(tmp_path):
    guessing = exercise("brute-force", rate=4, seconds=2)
    plan = Plan(Site(pace=5, sensor_count=2), 3, ((0, Burst("administer", (1,))), (0, guessing)))
    entry = record(plan, tmp_path / "run.pcap")
    (label,) = entry["attacks"]
    assert (label["attacker"], label["target"], label["port"]) == ("10.1.0.66", "10.1.0.10", 1883)
    with (tmp_path / "run.pcap").open("rb") as file:
        packets = [dpkt.ethernet.Ethernet(frame).data for _, frame in dpkt.pcap.Reader(file)]
    segments = [p for p in packets if isinstance(getattr(p, "data", None), dpkt.tcp.TCP)]
    refused = Counter(p.dst for p in segments if p.data.data == b"\x20\x02\x00\x05")
    assert list(refused) == [bytes([10, 1, 0, 66])]
    assert any(b"plant/boiler/temperature" in p.data.data for p in segments)


@needs_lab
@pytest.mark.skipif(not program("haproxy"), reason="needs haproxy")
def test_clients_reach_the_broker_by_websockets_under_tls_through_a_proxy(tmp_path):
    transport = Transport("1.3", websockets=True, proxy="passes-tls", key="ec")
    guessing = exercise("brute-force", rate=4, seconds=1)
    plan = Plan(Site(pace=5, sensor_count=1, transport=transport), 1, ((0, guessing),))
    (label,) = record(plan, tmp_path / "run.pcap")["attacks"]
    assert (label["target"], label["port"]) == ("10.1.0.5", 443)
    reading = Reading([tmp_path / "run.pcap"])
    assert reading.of(EventKind.PROXIED_CLIENT, "src")
    assert "10.1.0.66" in reading.of(EventKind.ENCRYPTED_SESSION, "src")
