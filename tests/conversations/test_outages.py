import pytest

from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.records import ANSWERED, OPENED, UDP
from tests.conversations.home import CAMERA, CLOUD, CONTROLLER, LAPTOP, MASTER, RESOLVER, RTU, Home
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, Traffic, brief, sensor

DEVICES, NOWHERE = (CAMERA, MASTER, LAPTOP), "10.0.5.1"
BROKER_DOWN = ("outage", "medium", [], [BROKER])


@pytest.fixture(scope="module")
def plant_model():
    return Traffic().run_plant(-1200, 0).learn()


def broker_down(start=200, end=900):
    traffic = Traffic().run_plant(0, start).run_plant(end, end + 100)
    for number in range(6):
        for at in range(start + 1, end, 5):
            traffic.refused(at, sensor(number), BROKER, 1883)
    return traffic


def hammer(traffic, client, server, port, start, seconds, rate):
    for step in range(seconds * rate):
        traffic.refused(start + step / rate, client, server, port)
    return traffic


def misdirected(is_served=False):
    home = Home().live(0, 600)
    for at in range(600, 900, 2):
        for number, device in enumerate(DEVICES):
            home.lookup(at, device, f"cloud.maker{number}.com", NOWHERE)
            (home.session if is_served else home.refused)(at, device, NOWHERE, 443)
    return home


def test_a_broker_that_is_down_is_one_incident_that_accuses_nobody(plant_model):
    assert brief(broker_down().scan()) == brief(broker_down().scan(plant_model)) == [BROKER_DOWN]


def test_a_tight_retry_loop_is_a_side_effect(plant_model):
    (incident,) = hammer(broker_down(), sensor(0), BROKER, 1883, 201, 200, 60).scan(plant_model)
    assert brief([incident]) == [BROKER_DOWN]
    assert any("failed or half-open" in reason.text for reason in incident.reasons)


def test_clients_that_fail_while_others_are_served_are_no_outage():
    assert broker_down().run_plant(0, 1000, [7]).scan() == []


@pytest.mark.parametrize("attacker", [INTRUDER, sensor(0)])
def test_a_flood_that_takes_the_broker_down_stays_a_flood(plant_model, attacker):
    traffic = broker_down(end=500)
    for step in range(200 * 60):
        at = 185 + step / 60
        traffic.flow(at, attacker, BROKER, 1883, OPENED, dst_packets=int(at < 200))
    (incident,) = traffic.scan(plant_model)
    assert (incident.kind, incident.sources) == ("flood", [attacker])
    assert any("has answered nobody" in reason.text for reason in incident.reasons)


@pytest.mark.parametrize(
    ("attacker", "target", "rate"),
    [(INTRUDER, BROKER, 100), (sensor(0), sensor(1), 100), (sensor(0), BROKER, 1000)],
)
def test_a_flood_during_an_outage_is_an_incident_of_its_own(plant_model, attacker, target, rate):
    found = brief(hammer(broker_down(), attacker, target, 1883, 420, 15, rate).scan(plant_model))
    assert [(kind, sources) for kind, _, sources, _ in found] == [
        ("outage", []),
        ("flood", [attacker]),
    ]


def test_a_scan_of_the_failed_server_by_its_client_is_an_incident_of_its_own(plant_model):
    traffic = broker_down()
    for port in range(1, 200):
        traffic.refused(400 + port / 50, sensor(0), BROKER, port)
    assert [each.kind for each in traffic.scan(plant_model)] == ["outage", "scan"]


def test_a_resolver_that_gives_one_address_for_every_name(model):
    incidents = hammer(misdirected(), CAMERA, NOWHERE, 443, 600, 100, 80).scan(model)
    (incident,) = [each for each in incidents if NOWHERE in each.targets]
    assert brief([incident]) == [("outage", "medium", [], [RESOLVER, NOWHERE])]
    assert f"answered every name with {NOWHERE}" in incident.summary


def test_a_server_that_has_come_back_is_not_covered_by_another_that_is_down():
    home = misdirected()
    for at in range(0, 1500, 10):
        for device in DEVICES:
            (home.session if at < 700 else home.refused)(at, device, RTU, 1883)
    home.lookup(910, CAMERA, "cloud.maker0.com", CONTROLLER)
    hammer(home, CAMERA, NOWHERE, 443, 1300, 15, 100)
    assert [each.kind for each in home.scan()] == ["outage", "flood"]


def test_an_address_that_serves_every_name_is_no_outage(model):
    kinds = {each.kind for each in misdirected(is_served=True).scan(model)}
    assert "outage" not in kinds
    assert "new-conversation" in kinds


@pytest.mark.parametrize(("port", "kinds"), [(443, []), (4444, ["command-and-control"])])
def test_a_router_that_answers_every_name_with_itself_and_serves_a_page(model, port, kinds):
    home = Home().live(0, 600)
    for at in range(600, 900, 10):
        for number, device in enumerate(DEVICES):
            home.lookup(at, device, f"cloud.maker{number}.com", RESOLVER)
            home.session(at, device, RESOLVER, port if device == CAMERA else 443)
    serious = sorted(each.kind for each in home.scan(model) if each.severity != "low")
    assert serious == [*kinds, "outage"]


@pytest.mark.parametrize(
    ("failure", "port", "is_suspect"),
    [
        ("uplink", 8883, False),
        ("resolver", 443, False),
        ("resolver", 4444, True),
        (None, 443, True),
    ],
)
def test_retries_at_a_fallback_are_no_control_channel(model, failure, port, is_suspect):
    home = Home().live(0, 600)
    for at in range(600, 1200, 10):
        if failure == "uplink":
            home.lookup(at, CAMERA, "api.camera.example", CLOUD)
            home.probe(at, CAMERA, CLOUD, 443)
        for number, device in enumerate(DEVICES if failure == "resolver" else ()):
            home.lookup(at, device, f"cloud.maker{number}.com", rcode=2)
        home.probe(at + 3, CAMERA, CONTROLLER, port)
    assert ("command-and-control" in [each.kind for each in home.scan(model)]) == is_suspect


def test_conversations_that_a_long_outage_changes_are_its_side_effects():
    def calls(home, start, end, is_down=False):
        for at in range(start, end, 10 if is_down else 300):
            for device in DEVICES:
                (home.refused if is_down else home.session)(at, device, RTU, 1883)
        return home

    home = calls(calls(calls(Home(), 0, 900), 900, 2700, is_down=True), 2700, 3600)
    (incident,) = home.scan(calls(Home(), -30 * 3600, 0).learn())
    assert incident.kind == "outage"
    assert any("in an unusual way" in reason.text for reason in incident.reasons)


def test_a_controller_is_found_during_an_outage(model):
    incidents = misdirected().beacon(650, 20, 12).scan(model)
    assert ("command-and-control", "medium", [CAMERA], [CONTROLLER]) in brief(incidents)


@pytest.mark.parametrize("is_general", [True, False])
def test_a_resolver_that_fails_every_lookup(is_general):
    home = Home()
    for at in range(0, 300, 10):
        for number, device in enumerate(DEVICES):
            home.lookup(at, device, f"cloud.maker{number}.com", rcode=2)
        if not is_general:
            home.lookup(at + 1, RTU, "time.example.com", CONTROLLER)
    assert brief(home.scan()) == [("outage", "medium", [], [RESOLVER])] * is_general


@pytest.mark.parametrize("is_down", [True, False])
def test_the_uplink_is_down_only_if_nothing_outside_answers(is_down):
    home = Home(shows_names=False)
    for at in range(0, 900, 40):
        for number, device in enumerate(DEVICES):
            (home.session if at < 300 else home.probe)(at, device, f"{30 + number}.1.1.1", 443)
        if not is_down:
            home.session(at, RTU, "40.1.1.1", 443)
    assert ["uplink" in each.summary for each in home.scan()] == [True] * is_down


@pytest.mark.parametrize("is_down", [True, False])
def test_leases_that_are_not_renewed(is_down):
    home, marks = Home(), OPENED if is_down else OPENED | ANSWERED
    for at in range(0, 400, 60):
        for device in DEVICES:
            home.flow(at, device, RESOLVER, 67, marks, protocol=UDP, src_port=68)
    assert ["DHCP" in each.summary for each in home.scan()] == [True] * is_down


def test_the_lookups_of_an_outage_are_not_learned(model):
    outage, later = misdirected().live(900, 7200), Home().live(7200, 9000)
    for step in range(900):
        outage.lookup(610 + step / 4, CAMERA, "cloud.maker0.com", NOWHERE)
        later.lookup(7500 + step / 4, CAMERA, "api.camera.example", CLOUD)
    relearned = outage.learner(model, is_told_normal=False).learned_model()
    assert ("unusual", [CAMERA]) in [(each.kind, each.sources) for each in later.scan(relearned)]


def test_neither_the_batch_size_nor_a_restart_changes_an_outage():
    home, model = hammer(misdirected(), CAMERA, NOWHERE, 443, 600, 30, 80), SiteModel.builtin()
    whole = home.scan()
    assert [each.kind for each in whole] == ["outage"]
    assert home.scan(ticks_each=1) == whole
    judge, latest = Judge(model, CAPTURE), {}
    for batch in home.batches(ticks_each=40):
        latest |= {incident.id: incident for incident in judge.feed(batch)}
        saved, judge = judge.pack(), Judge(model, CAPTURE)
        judge.restore(type(saved).from_bytes(saved.to_bytes()))
    latest |= {incident.id: incident for incident in judge.finish()}
    assert list(latest.values()) == whole
