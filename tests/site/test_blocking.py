import subprocess
import time
from contextlib import closing
from ipaddress import ip_address

import pytest

import flowwarden
from flowwarden.blocking import nftables
from flowwarden.blocking.this_machine import local_protection
from flowwarden.errors import InputError
from flowwarden.live.reporting import Outputs
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.records import (
    ANSWERED,
    CLOSED,
    OPENED,
    PROVEN,
    REPORTED,
    TCP,
    UDP,
    EventKind,
    Service,
)
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.store import stored_blocks
from flowwarden.store.database import open_store
from flowwarden.text import SECOND
from lab.blocking_trial import blocking_trial
from lab.network import GATEWAY as GATEWAY_HOST
from lab.network import SWITCH, Network, why_unavailable
from tests.industrial import messages as m
from tests.industrial.test_commands import TANK, asking, polling
from tests.network.traffic import BROKER, CAPTURE, START, Traffic, sensor

STRANGER, OTHER = "203.0.113.9", "203.0.113.10"
SITE = '[site]\nnetworks = "192.0.2.0/24"\n[[block]]\npath = "blocked.txt"\n'
SHAKEN = OPENED | ANSWERED | PROVEN | CLOSED


class Site:
    """The judge and the blocker of a `watch`, under a wall clock that follows the traffic."""

    def __init__(self, known, folder):
        self.known, self.folder, self.state = known, folder, folder / "state"
        self.second, self.outputs = 0, None
        self.store = open_store(self.state, create=True)

    def start(self, text=SITE):
        if self.outputs:
            self.outputs.close()
        site = self.known(text)
        self.judge = Judge(SiteModel.builtin(), CAPTURE, **site.judge_options())
        self.outputs = Outputs(self.store, site)
        self.outputs.follow_changes(self.judge)
        return self

    def sees(self, traffic, late=0):
        for batch in traffic.batches(1):
            self.second = batch.watermark - START + late
            self.outputs.follow(self.judge, batch, self.judge.feed(batch))
        return self

    def listed(self):
        self.outputs.follow_changes(self.judge)
        return (self.folder / "blocked.txt").read_text().split()

    def states(self):
        return [(block["address"], block["state"]) for block in flowwarden.blocks(self.state)]

    def why(self):
        return flowwarden.blocks(self.state)[0]["why"]


@pytest.fixture
def site(known, tmp_path, monkeypatch):
    site = Site(known, tmp_path)
    monkeypatch.setattr(time, "time_ns", lambda: (START + site.second) * SECOND)
    with closing(site.store):
        yield site
        site.outputs.close()


def guesses(*sources, start=0, marks=SHAKEN, traffic=None):
    traffic = traffic or Traffic()
    for source in sources:
        for step in range(60):
            at = start + step / 3
            traffic.flow(at, source, BROKER, 1883, marks)
            traffic.event(at, EventKind.CONNECT, source, "probe", 60, f"user{step}")
            traffic.event(at, EventKind.CONNACK, source, value=5)
    return traffic


def test_a_block_is_recorded_survives_a_restart_and_expires(site):
    assert site.start().sees(guesses(STRANGER)).listed() == [STRANGER]
    (block,) = flowwarden.blocks(site.state)
    assert STRANGER in block["summary"] and len(block["incident"]) == 16
    assert site.start().listed() == [STRANGER]
    assert site.sees(guesses(STRANGER, start=100)).states() == [(STRANGER, "active")]
    site.second += 3600
    assert (site.listed(), site.states()) == ([], [(STRANGER, "expired")])
    assert site.sees(guesses(STRANGER, start=4000)).listed() == [STRANGER]
    site.outputs.close()
    assert (site.folder / "blocked.txt").read_text() == ""


def test_after_expiry_another_sources_guesses_block_only_who_goes_on(site):
    site.start(SITE + 'duration = "30s"').sees(guesses(STRANGER))
    (traffic := Traffic()).flow(50, STRANGER, BROKER, 1883, SHAKEN)
    assert site.sees(guesses(OTHER, start=60, traffic=traffic)).listed() == [OTHER]
    again = guesses(STRANGER, start=185, traffic=guesses(STRANGER, start=140))
    assert site.sees(again).listed() == [STRANGER]


@pytest.mark.parametrize("is_vouched", [False, True])
def test_a_habit_of_minutes_blocks_nobody_unless_it_was_vouched_for(site, tmp_path, is_vouched):
    site.start()
    if is_vouched:
        site.judge.use(flowwarden.learn(m.saved(tmp_path, *polling(-700, 600))))
    else:
        site.judge = Judge(SiteModel.builtin(), CAPTURE, learning=True)
    write = asking(STRANGER, TANK, 600, m.modbus(5, 7, 0xFF00))
    capture, severities = m.saved(tmp_path, *polling(0, 620), write), set()
    for batch in CaptureSource([capture]).batches():
        site.second, revisions = batch.watermark - START, site.judge.feed(batch)
        severities |= {each.severity for each in revisions}
        site.outputs.follow(site.judge, batch, revisions)
    assert "medium" in severities
    assert site.listed() == [STRANGER] * is_vouched


def test_a_lift_holds_while_the_incident_goes_on(site):
    site.start().sees(guesses(STRANGER))
    assert flowwarden.lift_block(site.state, STRANGER) == [STRANGER]
    assert site.sees(guesses(STRANGER, start=80)).listed() == []
    with pytest.raises(InputError, match="is not blocked"):
        flowwarden.lift_block(site.state, STRANGER)


def test_a_device_of_the_site_waits_for_approval(site):
    assert site.start().sees(guesses(sensor(1))).listed() == []
    assert site.states() == [(sensor(1), "waiting")]
    flowwarden.approve_block(site.state, sensor(1))
    assert site.listed() == [sensor(1)]
    critical = f'[[device]]\naddress = "{sensor(1)}"\ncritical = true\n'
    assert (site.start(critical + SITE).listed(), site.why()) == ([], "it is a critical device")


GATEWAY = '[[device]]\naddress = "192.0.2.254"\nrole = "Gateway"\n'


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (sensor(1), ""),
        (sensor(2), "it is a resolver"),
        (sensor(3), "it is a broker"),
        ("192.0.2.254", "it is a gateway"),
        (OTHER, "the site file says never to block it"),
        ("127.0.0.1", "it is a special address"),
    ],
)
def test_who_is_never_blocked(site, source, why):
    traffic = Traffic()
    traffic.session(0, sensor(0), sensor(2), 53, protocol=UDP)
    traffic.flow(0, sensor(0), sensor(3), 8883, SHAKEN)
    site.start(f'{GATEWAY}{SITE}devices = "block"\nnever = "{OTHER}"')
    assert site.sees(guesses(source, traffic=traffic)).listed() == ([] if why else [source])
    assert site.why() == why


def syn_flood(traffic):
    for step in range(3000):
        traffic.probe(1 + step / 300, STRANGER, BROKER, 1883, src_port=1024 + step)


def blind_guesses(traffic):
    guesses(STRANGER, start=1, marks=SHAKEN & ~PROVEN, traffic=traffic)


def port_scan(traffic):
    for port in range(2000, 2400):
        traffic.refused(1 + (port - 2000) / 20, STRANGER, BROKER, port)


@pytest.mark.parametrize("forge", [syn_flood, blind_guesses, port_scan])
def test_evidence_forged_in_the_name_of_a_real_client_blocks_nobody(site, forge):
    traffic = Traffic()
    for second in range(25):
        traffic.flow(second, STRANGER, BROKER, 1883, SHAKEN)
    forge(traffic)
    assert site.start().sees(traffic).listed() == []
    assert {state for _, state in site.states()} == {"spared"}
    assert "forged" in site.why()


def attempts(traffic, source, start, credentials, code=5):
    for step, each in enumerate(credentials):
        at, port = start + step / 2, {"src_port": 41000 + step}
        traffic.flow(at, source, BROKER, 1883, SHAKEN, **port)
        traffic.event(at, EventKind.CONNECT, source, f"id{each}", 60, transaction=each, **port)
        traffic.event(at, EventKind.CONNACK, source, value=code, **port)
    return traffic


@pytest.mark.parametrize("mistakes", [[1, 2], [1] * 30], ids=["typos", "an old password"])
def test_a_user_who_fails_during_anothers_guessing_is_not_blocked(site, mistakes):
    guessers = [f"203.0.113.{100 + n}" for n in range(30)]
    traffic = attempts(Traffic(), OTHER, 15, mistakes)
    for number, guesser in enumerate(guessers):
        attempts(traffic, guesser, number, range(1, 7))
    traffic.flow(200, sensor(0), BROKER, 1883)
    listed = site.start().sees(traffic).listed()
    assert set(listed) <= set(guessers) and len(listed) > 20


@pytest.mark.parametrize(
    ("ports", "state"), [([40000], "active"), ([51000], "spared"), ([40000, 51000], "waiting")]
)
def test_a_message_counts_only_on_a_connection_that_was_itself_proven(site, ports, state):
    traffic = Traffic()
    traffic.flow(0, STRANGER, BROKER, 1883, SHAKEN & ~CLOSED)
    traffic.event(0, EventKind.SUBSCRIBE, STRANGER, "own/topic")
    for port, wish in zip(ports, ("#", "+/#"), strict=False):
        traffic.flow(5, STRANGER, BROKER, 1883, OPENED * (port != 40000), src_port=port)
        traffic.event(5, EventKind.SUBSCRIBE, STRANGER, wish, src_port=port, protocol=TCP)
    traffic.flow(9, sensor(0), BROKER, 1883)
    site.start(SITE + 'min_severity = "low"').sees(traffic)
    assert site.states() == [(STRANGER, state)]


@pytest.mark.parametrize(
    "packets", [{"src_packets": 0}, {"src_port": 123}], ids=["unasked", "drawn from a service"]
)
def test_a_packet_from_port_53_exempts_nobody(site, packets):
    traffic = Traffic()
    traffic.flow(0, sensor(0), STRANGER, 53, OPENED | ANSWERED, protocol=UDP, **packets)
    assert site.start().sees(guesses(STRANGER, start=1, traffic=traffic)).listed() == [STRANGER]


def plain_logins(traffic, clients):
    attempts(traffic, STRANGER, 0, range(1, clients + 1), code=0)


def encrypted_sessions(traffic, clients):
    for port in range(41000, 41000 + clients):
        traffic.flow(0, STRANGER, BROKER, 8883, src_port=port, service=Service.TLS, age=60 * SECOND)


@pytest.mark.parametrize("log_in", [plain_logins, encrypted_sessions])
@pytest.mark.parametrize(("clients", "state"), [(1, "active"), (12, "waiting")])
def test_an_address_that_several_clients_share_waits_for_approval(site, log_in, clients, state):
    log_in(traffic := Traffic(), clients)
    site.start().sees(traffic).listed()
    assert site.start().sees(guesses(STRANGER, start=100)).states() == [(STRANGER, state)]


@pytest.mark.parametrize(("users", "state"), [(0, "active"), (3, "waiting")])
def test_the_idle_logins_of_a_slow_attack_are_no_clients(site, users, state):
    traffic = attempts(Traffic(), STRANGER, 0, range(1, users + 1), code=0)
    for user in range(users):
        traffic.event(2, EventKind.PUBLISH, STRANGER, "a/b", src_port=41000 + user)
    for step in range(400):
        at, port = 20 + step / 10, {"src_port": 30000 + step}
        traffic.flow(at, STRANGER, BROKER, 1883, SHAKEN & ~CLOSED, service=Service.MQTT, **port)
        traffic.event(at, EventKind.CONNECT, STRANGER, f"z{step}", 65535, **port)
        traffic.event(at, EventKind.CONNACK, STRANGER, **port)
    assert site.start().sees(traffic).states() == [(STRANGER, state)]


def test_an_address_from_a_header_or_a_log_waits_for_approval(site):
    site.start().sees(guesses(STRANGER, marks=SHAKEN & ~PROVEN | REPORTED))
    assert (site.states(), "proxy" in site.why()) == ([(STRANGER, "waiting")], True)


def test_a_flood_of_real_connections_is_blocked(site):
    traffic = Traffic()
    for step in range(3000):
        traffic.flow(step / 300, STRANGER, BROKER, 1883, SHAKEN, src_port=1024 + step)
    assert site.start().sees(traffic).listed() == [STRANGER]


def test_the_cap_the_dry_run_and_old_traffic(site):
    dry = '[[block]]\npath = "dry.txt"\ndry_run = true\n'
    site.start(f"{SITE}max_blocks = 1\n{dry}").sees(guesses(STRANGER, OTHER))
    assert sorted(state for _, state in site.states()) == ["active", "dry-run", "dry-run", "spared"]
    assert len(site.listed()) == 1 and not (site.folder / "dry.txt").exists()
    site.start().sees(guesses("203.0.113.11", start=100), late=900)
    assert "over 10 minutes old" in flowwarden.blocks(site.state)[1]["why"]


@pytest.fixture
def root(program):
    program("nft")
    if reason := why_unavailable():
        pytest.skip(reason)


def test_only_addresses_reach_nftables(root, site):
    site.start("[[block]]")
    ends = time.time_ns() + 30 * 86_400 * SECOND
    for address in (STRANGER, "2001:db8::1%x }; flush ruleset", "; flush ruleset", "127.0.0.1"):
        block = stored_blocks.Block(0, "nftables", address, "", "", "active", "", 1, 0, ends)
        stored_blocks.add_block(site.store, block)
    with Network({}) as network:
        wanted = network.call(SWITCH, nftables._wanted, site.store).result()
        assert set(wanted) == {ip_address(STRANGER), ip_address("2001:db8::1")}
        rules = nftables.ruleset("flowwarden_test", wanted, time.time_ns())
        network.call(SWITCH, nftables._nft, rules).result()


def test_real_nftables_cuts_off_a_guesser_and_nobody_else(root, tmp_path):
    trial = blocking_trial(tmp_path, seconds=4)
    assert trial.capabilities == f"{1 << 13:016x}"  # CAP_NET_RAW
    assert trial.readings_while_blocked > 0
    assert trial.forged_flood["sources"] == ["10.1.0.10"]
    outcomes = {(block["address"], block["state"]) for block in trial.blocks}
    assert outcomes == {("10.1.0.66", "expired"), ("10.1.0.50", "lifted"), ("10.1.0.10", "spared")}
    assert trial.rules_left == ""


def test_this_machine_and_its_gateway_are_known(root):
    with Network({GATEWAY_HOST: "10.9.0.1", "box": "10.9.0.2"}) as network:
        commands = (
            "ip address add 10.9.0.3/24 dev eth0; echo 1 >/proc/sys/net/ipv4/ip_nonlocal_bind"
        )
        subprocess.run(network.command("box", "sh", "-ec", commands), check=True)
        whys = [network.call("box", local_protection, f"10.9.0.{n}").result() for n in range(1, 5)]
    assert whys == ["it is this machine's gateway", *["it is this machine"] * 2, None]
