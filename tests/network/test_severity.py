"""Severity fits the harm: what the traffic shows tells an attack from its harmless double."""

import random

import pytest

from flowwarden.api.scan import find_incidents
from flowwarden.records import (
    ANSWERED,
    ARP,
    CLOSED,
    FRAGMENTED,
    ICMP,
    OPENED,
    UDP,
    Effect,
    EventKind,
    Service,
)
from flowwarden.text import SECOND
from tests.network.traffic import BROKER, INTRUDER, Traffic, brief, sensor

LAPTOP = sensor(40)


def remote(number):
    return f"{11 + number % 89}.{number // 89 % 256}.7.9"


def verdicts(incidents):
    return [(each.kind, each.severity) for each in incidents]


def work_over_ssh(traffic, at, client, size=90_000):
    more = {"service": Service.LOGIN, "src_packets": 80, "src_bytes": size, "src_port": 50_000}
    traffic.session(at, client, BROKER, 22, **more)


def ftp_login(traffic, at, is_accepted):
    ends = {"dst_port": 21, "from_client": False}
    traffic.event(at, EventKind.LOGIN_RESULT, INTRUDER, value=int(not is_accepted), **ends)


@pytest.mark.parametrize("short_ones", [0, 4])
def test_ssh_sessions_that_do_work_are_no_guesses(plant, site, short_ones):
    for task in range(40):
        work_over_ssh(plant, 60 + 3 * task, LAPTOP)
        for _ in range(short_ones):
            plant.login(61 + 3 * task, LAPTOP, BROKER)
    assert plant.scan() == []
    assert "brute-force" not in [each.kind for each in plant.scan(site)]


@pytest.mark.parametrize(("guesses", "expected"), [(3, []), (25, [("brute-force", "high")])])
def test_a_real_session_after_guesses_is_a_break_in(plant, guesses, expected):
    for guess in range(guesses):
        plant.login(60 + guess, INTRUDER, BROKER)
    work_over_ssh(plant, 400, INTRUDER)
    found = plant.scan()[-1:]
    assert verdicts(found) == expected
    assert all("got in after guessing" in each.reasons[0].text for each in found)


@pytest.mark.parametrize("start", [60, 90])
def test_refused_ftp_logins_on_one_connection(plant, start):
    for guess in range(30):
        ftp_login(plant, start + 2 * guess, is_accepted=False)
    assert verdicts(plant.scan()) == [("brute-force", "medium")]
    ftp_login(plant, start + 62, is_accepted=True)
    assert verdicts(plant.scan()) == [("brute-force", "high")]


def test_many_short_ftp_sessions_that_log_in_are_no_guesses(plant):
    for at in range(60, 180):
        plant.session(at, INTRUDER, BROKER, 21, service=Service.LOGIN, src_packets=12)
        ftp_login(plant, at, is_accepted=True)
    assert plant.scan() == []


@pytest.mark.parametrize("gap", [1, 10])
def test_one_stale_login_is_no_guessing_even_once_it_is_mended(plant, gap):
    for at in range(0, 900, gap):
        plant.connect(at, LAPTOP, "plug", code=5, transaction=7)
    plant.connect(910, LAPTOP, "plug", transaction=8)
    (incident,) = plant.scan()
    assert verdicts([incident]) == [("unusual", "low")]
    assert f"{LAPTOP} retried one refused login" in incident.summary


def test_a_password_list_that_is_replayed_is_guessing_again(plant):
    for start in (0, 900):
        for guess in range(60):
            plant.connect(start + guess, LAPTOP, "tool", code=5, transaction=100 + guess)
    first, again = plant.scan()
    assert verdicts([again]) == verdicts([first])
    assert "60 logins refused" in again.reasons[0].text


def test_a_guessers_own_login_is_no_break_in(plant):
    plant.connect(0, LAPTOP, "laptop", transaction=1)
    for guess in range(30):
        plant.connect(60 + guess, LAPTOP, "laptop", code=5, transaction=2 + guess)
    plant.connect(100, LAPTOP, "laptop", transaction=1)
    assert verdicts(plant.scan()) == [("brute-force", "medium")]


@pytest.mark.parametrize(
    ("topics", "times", "flags", "is_flood"),
    [(1200, 1, 1, False), (5000, 1, 1, False), (1200, 1, 0, True), (300, 9, 1, True),
     (30_000, 1, 1, True)],
)  # fmt: skip
def test_a_gateway_may_announce_its_sensors_once(plant, site, topics, times, flags, is_flood):
    for number in range(topics * times):
        topic, at = f"discovery/{number % topics}/config", 300 + 3 * number / (topics * times)
        plant.event(at, EventKind.PUBLISH, sensor(1), topic, 500, code=flags)
    for model in (None, site):
        serious = [each.kind for each in plant.scan(model) if each.severity != "low"]
        assert serious == (["publish-flood"] if is_flood else [])


@pytest.mark.parametrize("ports", [(23,), (23, 2323), (23, 80, 5555, 7547, 37215)])
@pytest.mark.parametrize("start", [60, 85])
def test_a_slow_sweep_of_the_internet(plant, ports, start):
    for host in range(150):
        at, port = start + 0.8 * host, ports[host % len(ports)]
        is_open = port == 23 and host % 4 == 0
        (plant.session if is_open else plant.probe)(at, sensor(1), remote(host), port)
    assert verdicts(plant.scan()) == [("scan", "medium")]


def test_the_dead_peers_of_a_swarm_are_no_sweep_and_hide_none(plant):
    chance = random.Random(0)
    for peer in range(1200):
        port = chance.choice([6881, 51413, chance.randrange(1024, 65_536)])
        contact = plant.session if chance.random() < 0.25 else plant.probe
        contact(peer / 2, LAPTOP, remote(peer), port)
    assert all(each.severity == "low" for each in plant.scan())
    for host in range(150):
        plant.probe(300 + 0.8 * host, LAPTOP, remote(2000 + host), 2323)
    assert ("scan", "medium") in verdicts(plant.scan())


@pytest.mark.parametrize(("hosts", "is_sweep"), [(remote, False), (sensor, True)])
def test_answered_pings_are_a_sweep_only_of_neighbours(plant, site, hosts, is_sweep):
    for host in range(100):
        plant.flow(host / 5, INTRUDER, hosts(host), 0, OPENED | ANSWERED, protocol=ICMP, src_port=8)
    assert ("scan" in [each.kind for each in plant.scan(site)]) == is_sweep
    assert plant.scan() == []  # With nothing learned, it may as well be the site's monitor.


def test_a_sweep_that_repeats_within_one_flow_is_seen_each_time(plant):
    for sweep in range(5):
        for host in range(100):
            silent = {"protocol": ARP, "dst_packets": 0}
            plant.flow(100 * sweep, INTRUDER, sensor(50 + host), 0, OPENED * (not sweep), **silent)
    (incident,) = plant.scan()
    assert incident.end - incident.start >= 400 * SECOND


@pytest.mark.parametrize(("size", "expected"), [(30_000, []), (5000, ["slow-dos"])])
def test_only_idle_connections_count_as_held(plant, size, expected):
    for number in range(300):
        ends = (LAPTOP, BROKER, 3128)
        plant.flow(number / 5, *ends, OPENED | ANSWERED, src_port=2000 + number)
        plant.flow(number / 5 + 1, *ends, dst_bytes=size, src_port=2000 + number)
        plant.flow(900, *ends, CLOSED, src_port=2000 + number)
    assert [each.kind for each in plant.scan()] == expected


def test_half_open_health_checks_are_no_flood_or_sweep(plant):
    for at in range(0, 1200, 2):
        for balancer in range(8):
            plant.flow(at, sensor(100 + balancer), BROKER, 1883, OPENED, src_packets=2)
        for backend in range(40 * (at < 100)):
            plant.flow(at, sensor(100), sensor(120 + backend), 80, OPENED, src_packets=2)
    assert plant.scan() == []
    for number in range(2000):
        plant.flow(300 + number / 200, sensor(100), BROKER, 1883, OPENED, src_packets=2)
    assert verdicts(plant.scan()) == [("flood", "medium")]


@pytest.mark.parametrize("start", [60, 105])
@pytest.mark.parametrize("is_turned", [False, True])
def test_unasked_dns_replies_are_a_flood(plant, start, is_turned):
    for reply in range(500):
        at, server = start + reply * 0.06, remote(reply % 200)
        marks, side = FRAGMENTED | OPENED * (reply < 200), "dst" if is_turned else "src"
        sizes = {"src_packets": 0, "dst_packets": 0, f"{side}_packets": 3, f"{side}_bytes": 4000}
        if is_turned:
            plant.flow(at, BROKER, server, 53, marks, protocol=UDP, **sizes)
        else:
            plant.flow(at, server, BROKER, 40_000, marks, protocol=UDP, src_port=53, **sizes)
    (incident,) = plant.scan()
    assert (incident.kind, incident.severity, incident.targets) == ("flood", "medium", [BROKER])


@pytest.mark.parametrize(("asker", "is_abuse"), [(remote(0), True), (LAPTOP, False)])
@pytest.mark.parametrize("port", [53, 161])
def test_large_replies_are_amplification_only_towards_the_internet(plant, asker, is_abuse, port):
    sizes = {"src_packets": 1000, "dst_packets": 1000, "src_bytes": 66_000, "dst_bytes": 1_400_000}
    for second in range(20):
        marks = (OPENED | ANSWERED) * (not second)
        plant.flow(60 + second, asker, BROKER, port, marks, protocol=UDP, **sizes)
    assert brief(plant.scan()) == ([("flood", "medium", [asker], [BROKER])] if is_abuse else [])


@pytest.mark.parametrize(("effect", "expected"), [(Effect.WRITE, ["flood"]), (Effect.READ, [])])
def test_a_flood_of_writes(effect, expected):
    traffic = Traffic()
    for number in range(2000):
        traffic.event(number / 200, EventKind.OPERATION, INTRUDER, effect=effect, dst_port=502)
    assert [each.kind for each in traffic.scan() if each.severity != "low"] == expected


def test_browsing_through_a_real_proxy(data):
    found = find_incidents(data / "sites/web-proxy/conn.log.gz")
    assert [each.summary for each in found if each.severity != "low"] == []


@pytest.mark.parametrize(
    ("gap", "marks"), [(0.5, OPENED), (1, OPENED | ANSWERED | CLOSED), (10, OPENED | ANSWERED)]
)
def test_calls_to_a_controller_are_no_denial_of_service(site, gap, marks):
    traffic, camera = Traffic(), "192.168.1.9"
    for call in range(int(3600 / gap)):
        traffic.flow(call * gap, camera, remote(0), 5888, marks, src_port=1024 + call)
    for model in (None, site):
        assert not {"flood", "slow-dos"} & {each.kind for each in traffic.scan(model)}


@pytest.mark.parametrize(("marks", "kind"), [(OPENED, "flood"), (OPENED | ANSWERED, "slow-dos")])
def test_a_device_that_attacks_a_server_on_the_internet(marks, kind):
    traffic = Traffic()
    for call in range(1500):
        traffic.flow(call / 50, "192.168.1.9", remote(0), 80, marks, src_port=1024 + call)
    assert kind in [each.kind for each in traffic.scan() if each.severity != "low"]


def test_a_botnet_is_counted_whole_and_hides_no_other_deed_of_a_member():
    traffic = Traffic()
    for bot in range(200):
        for attempt in range(30):
            traffic.connect(10 + attempt / 3, f"10.1.0.{bot}", "", code=5)
    for port in range(50):
        traffic.refused(12, "10.1.0.199", sensor(0), 1 + port)
    found = {each.kind: each for each in traffic.scan()}
    assert (found["brute-force"].source_count, found["scan"].sources) == (200, ["10.1.0.199"])


def test_a_scan_that_repeats_for_hours_is_one_incident():
    traffic = Traffic()
    for at in range(0, 6 * 3600, 153):
        for port in range(100):
            traffic.refused(at + port / 5, INTRUDER, BROKER, 1 + port)
    assert verdicts(traffic.scan()) == [("scan", "medium")]


def test_each_password_tried_twice_is_two_guesses(plant):
    for attempt in range(24):
        plant.connect(60 + 2 * attempt, INTRUDER, "", code=5, transaction=1 + attempt // 2)
    assert verdicts(plant.scan()) == [("brute-force", "medium")]
