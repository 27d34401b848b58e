import pytest

from flowwarden.network.judge import Judge
from flowwarden.records import ANSWERED, OPENED, TCP, EventKind
from tests.conversations.home import (
    CAMERA,
    CLOUD,
    CONTROLLER,
    DAY,
    HOUR,
    LAPTOP,
    MASTER,
    MOVED_CLOUD,
    RTU,
    Home,
    found,
)
from tests.network.traffic import CAPTURE, _ends

CONTROLLED = [("command-and-control", "medium", [CAMERA], [CONTROLLER])]
SUSPECT = [("command-and-control", "low", [CAMERA], [CONTROLLER])]


@pytest.mark.parametrize("name", [None, "cdn.evil.example"])
@pytest.mark.parametrize("jitter", [0, 0.3, 0.5])
def test_a_beacon_on_the_usual_port_is_found(home, model, name, jitter):
    (incident,) = home.beacon(100, 60, 40, jitter=jitter, name=name).scan(model)
    assert found([incident]) == CONTROLLED
    assert "beacons to" in incident.summary
    assert incident.names == ({CONTROLLER: "evil.example"} if name else {})
    assert ("no lookup" in incident.summary) == (name is None)


def test_a_beacon_with_gaps_and_several_addresses_is_one_channel(home, model):
    for beat in range(24):
        if beat % 7 != 3:
            home.call(100 + 90 * beat, CAMERA, f"{30 + beat}.1.1.1", name="a.evil.example")
    (incident,) = home.scan(model)
    assert (incident.kind, incident.severity) == ("command-and-control", "medium")
    assert "about every 90 seconds" in incident.summary


def test_calls_at_random_times_are_found_without_being_called_regular(home, model):
    for at in (100, 107, 400, 420, 900, 905, 1700, 1760, 1775, 2900, 2930, 3300, 3310):
        home.call(at, CAMERA, CONTROLLER)
    incident = max(home.scan(model), key=lambda each: each.end)
    assert found([incident]) == CONTROLLED
    assert "keeps calling" in incident.summary


def test_retries_are_low_with_no_model_and_medium_with_one(home, model):
    for at in range(100, 1000, 20):
        home.probe(at, CAMERA, CONTROLLER, 50)
    assert (found(home.scan()), found(home.scan(model))) == (SUSPECT, CONTROLLED)
    assert "about every 20 seconds" in home.scan()[0].summary


def test_irc_is_medium_with_no_model(home):
    assert found(home.hold(100, 2000, CONTROLLER, 6667).scan()) == CONTROLLED


def test_a_suspect_channel_of_a_device_that_has_attacked_is_medium(home):
    for port in range(500):
        home.refused(50 + port / 100, CAMERA, LAPTOP, 1 + port)
    assert found(home.beacon(2000, 60, 20, port=4444).scan()) == CONTROLLED


def test_clockwork_to_a_named_cloud_is_nothing(home, model):
    assert (home.scan(), home.scan(model)) == ([], [])


def test_a_laptop_gets_only_the_checks_that_hold_anywhere(home, model):
    home.beacon(100, 60, 40, client=LAPTOP, name="mail.example")
    assert found(home.scan(model)) == []
    home.beacon(100, 60, 40, "203.0.114.1", client=LAPTOP, port=4444)
    assert found(home.scan(model)) == [("command-and-control", "low", [LAPTOP], ["203.0.114.1"])]


def test_a_cloud_may_move_whether_or_not_its_name_is_seen(model, nameless_model):
    assert Home().live(0, DAY, MOVED_CLOUD).scan(model) == []
    assert Home(shows_names=False).live(0, DAY, MOVED_CLOUD).scan(nameless_model) == []


def test_a_held_connection_is_a_move_unless_the_usual_one_goes_on():
    model = Home(False).hold(-DAY, 0, CLOUD).learner().learned_model()
    assert found(Home(False).hold(0, 600, CLOUD).hold(600, 3 * HOUR, MOVED_CLOUD).scan(model)) == []
    both = Home(False).hold(0, 3 * HOUR, CLOUD).hold(600, 3 * HOUR, CONTROLLER)
    assert found(both.scan(model)) == CONTROLLED


def test_retries_of_a_new_address_during_an_outage_are_nothing(nameless_model):
    outage = Home(shows_names=False)
    for at in range(0, 1800, 15):
        outage.probe(at, CAMERA, CLOUD if at % 60 < 30 else MOVED_CLOUD, 443)
    assert found(outage.scan(nameless_model)) == []


def test_learn_accepts_a_suspect_channel_but_watch_does_not():
    days = Home().live(-DAY, 0).beacon(-DAY, 120, 700, port=9999)
    later = Home().live(0, HOUR).beacon(0, 120, 30, port=9999)
    assert found(later.scan(days.learner().learned_model())) == []
    assert found(later.scan(days.learner(is_told_normal=False).learned_model())) == SUSPECT


@pytest.mark.parametrize("every", [60, 8 * HOUR])
def test_relearning_learns_neither_a_reported_beacon_nor_one_too_slow_so_far(model, every):
    first = Home().live(0, DAY).beacon(100, every, min(DAY // every, 100))
    relearned = first.learner(model, is_told_normal=False).learned_model()
    later = Home().live(DAY, 3 * DAY).beacon(DAY + 100, every, 6)
    assert found(later.scan(relearned))[-1:] == CONTROLLED


def test_neither_the_batch_size_nor_a_restart_changes_the_incidents(home, model):
    home.beacon(100, 45, 60, jitter=0.3, name="evil.example").hold(50, 4000, "203.0.114.1")
    whole = home.scan(model)
    assert found(whole)
    assert home.scan(model, ticks_each=1) == whole
    judge, latest = Judge(model, CAPTURE), {}
    for batch in home.batches(ticks_each=23):
        latest |= {incident.id: incident for incident in judge.feed(batch)}
        saved, judge = judge.pack(), Judge(model, CAPTURE)
        judge.restore(type(saved).from_bytes(saved.to_bytes()))
    latest |= {incident.id: incident for incident in judge.finish()}
    assert latest == {incident.id: incident for incident in whole}


def test_replies_to_forged_syns_are_no_retries(home):
    for at in range(100, 3000, 60):
        home.flow(at, CAMERA, CONTROLLER, 443, OPENED, src_bytes=40, dst_bytes=44)
    assert found(home.scan()) == []


def test_claiming_the_usual_host_name_hides_nothing(home, model):
    ends = _ends(CAMERA, CONTROLLER, 443)
    for at in range(100, 1000, 30):
        home.call(at, CAMERA, CONTROLLER)
        home.event(at, EventKind.TLS_HELLO, CAMERA, "api.camera.example", protocol=TCP, **ends)
    assert found(home.scan(model)) == CONTROLLED


def test_a_repeated_sweep_is_no_controller_and_hides_none(home):
    for at in range(100, 2000, 60):
        for target in range(100):
            home.probe(at, CAMERA, "198.18.0.1", 2000 + target)
            home.probe(at, CAMERA, f"198.19.0.{target}", 23)
        home.probe(at + 1, CAMERA, CONTROLLER, 50)
    assert found(home.scan()) == CONTROLLED


@pytest.mark.parametrize("every", [300, HOUR])
def test_a_first_contact_and_the_slow_beacon_that_follows_are_one_incident(model, every):
    assert found(Home().live(0, 12 * HOUR).beacon(100, every, 11).scan(model)) == CONTROLLED


def test_a_peer_inside_the_site_has_not_moved_outside():
    def publishing(start, end):
        return Home(shows_names=False).beacon(start, 60, (end - start) // 60, LAPTOP, port=8883)

    model = publishing(-DAY, 0).learner().learned_model()
    assert found(publishing(0, HOUR).beacon(100, 60, 20, port=8883).scan(model)) == CONTROLLED


def test_a_control_channel_accuses_neither_the_resolver_nor_its_other_new_clients():
    def polling(start, end):
        home = Home().beacon(start, 60, (end - start) // 60, RTU, port=502)
        return home.beacon(start, 60, (end - start) // 60, RTU, client=MASTER, port=502)

    later = polling(0, HOUR).beacon(100, 60, 20, name="evil.example")
    later.lookup(90, MASTER, "time.example")
    assert found(later.scan(polling(-DAY, 0).learner().learned_model())) == CONTROLLED


@pytest.mark.parametrize(("pieces", "kind"), [(30, "new-conversation"), (400, CONTROLLED[0][0])])
def test_firmware_in_pieces_is_no_beacon_unless_it_never_ends(home, model, pieces, kind):
    home.lookup(100, CAMERA, "firmware.cdn.example", CONTROLLER)
    for at in range(100, 100 + 15 * pieces, 15):
        home.flow(at, CAMERA, CONTROLLER, 80, OPENED | ANSWERED, dst_bytes=60_000)
    assert [each[0] for each in found(home.scan(model))] == [kind]


def test_its_own_cloud_on_another_port_is_only_a_new_conversation(home, model):
    home.beacon(100, 60, 30, MOVED_CLOUD, port=8883, name="mqtt.camera.example")
    assert found(home.scan(model)) == [("new-conversation", "low", [CAMERA], [MOVED_CLOUD])]


def test_an_outage_is_neither_a_beacon_nor_a_dead_controller(model):
    outage = Home().live(0, HOUR).live(2 * HOUR, 3 * HOUR)
    for at in range(HOUR, 2 * HOUR, 20):
        outage.lookup(at, CAMERA, "api.camera.example", CLOUD)
        outage.probe(at, CAMERA, CLOUD, 443)
        outage.lookup(at + 5, CAMERA, "online.check.example", MOVED_CLOUD)
        outage.probe(at + 5, CAMERA, MOVED_CLOUD, 80)
    kinds = {each.kind for each in outage.scan() + outage.scan(model)}
    assert "command-and-control" not in kinds


def test_a_harmless_first_contact_is_not_named_as_a_controller(home, model):
    home.call(90, CAMERA, MOVED_CLOUD, name="firmware.example")
    assert found(home.beacon(100, 60, 20).scan(model)) == CONTROLLED


def test_a_neighbour_of_its_cloud_is_told_from_an_address_that_it_has_kept(model):
    neighbour = "198.51.9.9"
    beside = Home().live(0, HOUR).beacon(100, 30, 60, neighbour)
    assert found(beside.scan(model)) == [("command-and-control", "medium", [CAMERA], [neighbour])]
    kept = Home().beacon(100, 300, 60, neighbour)
    kept.lookup(0, CAMERA, "time.example")
    assert found(kept.scan(model)) == []


@pytest.mark.parametrize(
    ("name", "port", "every", "severity"),
    [
        ("api.vendor.example", 9998, 60, None),
        ("api.vendor.example", 9998, 10, "low"),
        (None, 9998, 60, "low"),
        (None, 9998, 10, "medium"),
        ("me.duckdns.org", 443, 60, "low"),
        ("me.duckdns.org", 9998, 60, "medium"),
        ("me.hopto.org", 9998, 60, "medium"),
        ("me.azurewebsites.net", 9998, 60, None),
    ],
)
def test_weak_signs_add_up_with_no_model(home, name, port, every, severity):
    incidents = home.beacon(100, every, 20, port=port, name=name).scan()
    assert [(i.kind, i.severity) for i in incidents] == [(SUSPECT[0][0], severity)] * bool(severity)


def test_a_connection_held_on_an_odd_port_is_nothing_by_itself():
    assert Home(shows_names=False).hold(0, 3 * HOUR, CLOUD, 8886).scan() == []


@pytest.mark.parametrize("client", [CAMERA, LAPTOP])
def test_a_controller_inside_the_site_is_named_alone_among_many_new_peers(home, model, client):
    for number in range(55):
        home.call(50 + 9 * number, client, f"{40 + number}.3.3.3", name=f"news{number}.com")
    home.beacon(100, 20, 40, "10.0.0.161", jitter=0.9, client=client, port=80)
    grave = [each for each in found(home.scan(model)) if each[1] != "low"]
    assert grave == [("command-and-control", "medium", [client], ["10.0.0.161"])]


def test_a_person_at_a_known_devices_pages_and_one_more_polled_device_are_no_controllers(model):
    home = Home().live(0, HOUR).beacon(100, 20, 40, CAMERA, client=LAPTOP, port=80)
    home.beacon(100, 20, 40, "10.0.0.161", client=MASTER, port=502)
    assert "command-and-control" not in {each.kind for each in home.scan(model)}


def test_a_slow_beacon_from_a_device_that_mostly_sleeps():
    days = Home()
    for at in range(-2 * DAY, 0, 300):
        days.session(at, MASTER, RTU, 502)
        if at % (6 * HOUR) == 0:
            days.call(at, CAMERA, CLOUD, name="api.camera.example")
    later = Home().beacon(100, 200, 18, name="cdn.evil.example")
    assert found(later.scan(days.learner().learned_model())) == CONTROLLED
