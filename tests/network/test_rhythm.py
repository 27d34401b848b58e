"""Messages that are inserted, repeated or missing, and the ordinary ways in which a beat slips."""

import random

import numpy as np
import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.detection_checks import check_detection
from flowwarden.network.judge import Judge
from flowwarden.network.rhythms import rhythm_detection
from flowwarden.network.rhythms.rhythm_detection import RHYTHM, Rhythms
from flowwarden.records import Application, Effect, EventKind
from lab.plans import FOLDERS
from lab.site import Site
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, Traffic, sensor

HOUR, EVERY = 3600, 60
METER = sensor(1)


def beats(start=0, end=2 * HOUR, every=EVERY):
    return np.arange(start, end, every).tolist()


def publish(traffic, times, client=METER, topic="plant/power", **more):
    for at in times:
        traffic.event(at, EventKind.PUBLISH, client, topic, 20, **more)
        traffic.flow(at, client, BROKER, 1883)
    return traffic


def site(times, start=0, end=2 * HOUR):
    """The meter publishes at these times, and a neighbour like a clock."""
    traffic = publish(Traffic(), beats(start + 7, end), sensor(0), "plant/level")
    return publish(traffic, times)


def without(start, end):
    return [at for at in beats() if not start <= at < end]


def found(traffic, model=None):
    judge = Judge(model or SiteModel.builtin(), CAPTURE, learning=model is None)
    return [
        (incident.severity, reason.feature.partition("_messages:")[0], reason.subject)
        for incident in judge.judge_all(traffic.batches())
        for reason in incident.reasons
        if "_messages:" in reason.feature
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("rhythm") / "site.fwm"
    site(beats(-6 * HOUR, 0), -6 * HOUR, 0).learn().save(path)
    return flowwarden.load(path)


def test_the_habit_table_has_the_interval(model):
    (habit,) = model.habits.of(METER, RHYTHM)
    assert (habit.interval, habit.traits["size"]) == (pytest.approx(EVERY), 1)


@pytest.mark.parametrize("extra", [beats(1830, 2400), beats(1800.1, 2400), beats(1801, 2100, 7)])
def test_inserted_and_repeated_messages(model, extra):
    traffic = site(beats() + extra)
    assert found(traffic, model) == [("medium", "extra", METER)]
    check_detection(Rhythms, traffic.batches(), model=model)


def test_one_burst_may_be_an_event(model):
    assert found(site(beats() + beats(1810, 1830, 2)), model) == [("low", "extra", METER)]


@pytest.mark.parametrize(("hours", "severities"), [(0.6, []), (2, ["low"]), (25, ["medium"])])
def test_with_no_model_a_rhythm_matures(hours, severities):
    start = -round(hours * HOUR)
    traffic = site(beats(start, HOUR) + beats(30, 600), start, HOUR)
    assert [each[0] for each in found(traffic)] == severities


def test_messages_that_are_left_out(model):
    traffic = site(without(1800, 2100))
    assert found(traffic, model) == [("low", "missing", METER)]
    assert "at least 5 of its messages" in traffic.scan(model)[0].reasons[-1].text


def test_a_topic_that_stops_while_the_others_go_on():
    def meter(start, end, stop):
        return publish(site(beats(start, end), start, end), beats(start, stop), topic="plant/heat")

    model = meter(-6 * HOUR, 0, 0).learn()
    assert found(meter(0, HOUR, 900), model) == [("low", "stopped", METER)]
    check_detection(Rhythms, meter(0, HOUR, 900).batches(), model=model)


def test_requests_have_a_rhythm_too():
    def polls(times):
        traffic = Traffic()
        for at in times:
            read = {"application": Application.MODBUS, "effect": Effect.READ, "code": 3}
            traffic.event(at, EventKind.OPERATION, METER, value=2, dst_port=502, **read)
            traffic.session(at, METER, BROKER, 502)
        return traffic

    model = polls(beats(-6 * HOUR, 0)).learn()
    assert found(polls(beats() + beats(1830, 2400)), model) == [("medium", "extra", METER)]


def jitter():
    chance = random.Random(1)
    return site([at + chance.uniform(0, 0.6 * EVERY) for at in beats()])


def restarts():
    traffic = site([])
    for port, start in enumerate(range(0, 2 * HOUR, 1210)):
        publish(traffic, beats(start, start + 1210), src_port=port)
    return traffic


def reconnect_with_a_backlog():
    later = beats(2400, 2405, 0.5) + beats(2400 + EVERY)
    return publish(site(beats(0, 1800)), later, src_port=1)


def stalled_connection():
    return site(without(1800, 2400) + [2400] * 10)


def gap_in_the_capture():
    return publish(publish(Traffic(), without(1800, 3000)), without(1800, 3000), sensor(0))


def switched_off():
    return site(beats(0, 1800))


def lost_packets():
    return site([at for at in beats() if at % 900])


@pytest.mark.parametrize(
    "ordinary",
    [
        *(jitter, restarts, reconnect_with_a_backlog, stalled_connection),
        *(gap_in_the_capture, switched_off, lost_packets),
    ],
)
def test_a_beat_that_slips_is_no_news(model, ordinary):
    assert found(ordinary(), model) == []


def test_a_topic_that_events_drive_too_is_no_news():
    events = [at + 20 for at in beats(-6 * HOUR, 0, 5000)]
    model = site(beats(-6 * HOUR, 0) + events, -6 * HOUR, 0).learn()
    assert found(site(beats() + beats(1830, 2400)), model) == []


def test_a_slower_interval_is_said_once_and_then_learned(model):
    traffic = site(beats(0, 1800) + beats(1800, 8 * HOUR, 2 * EVERY), end=8 * HOUR)
    assert found(traffic, model) == [("low", "missing", METER)]


def test_topics_that_come_once_do_not_push_out_a_rhythm(model, monkeypatch):
    monkeypatch.setattr(rhythm_detection, "MAX_STREAMS", 256)
    traffic = site(beats() + beats(1830, 2400))
    for number in range(1000):
        publish(traffic, [600 + number], INTRUDER, f"junk/{number}")
    assert [each[1:] for each in found(traffic, model)] == [("extra", METER)]


def test_the_labs_exercises_and_their_twin(tmp_path):
    """Its sites are learned for minutes, so a rhythm must count as steady sooner."""
    config = tmp_path / "site.toml"
    config.write_text('[[tune]]\nevidence = "extra_messages"\nsteady_seconds = 600\n')
    model = flowwarden.learn(FOLDERS["train"] / "normal.pcap.zst")

    def breaks(name):
        incidents = find_incidents(FOLDERS["forgery"] / f"{name}.pcap.zst", model, config=config)
        reasons = (each for incident in incidents for each in incident.reasons)
        return {(r.feature.split(":")[0], r.subject) for r in reasons if "_messages:" in r.feature}

    hosts = Site(1).addresses
    assert breaks("ordinary") == set()
    assert breaks("attacked") == {
        ("extra_messages", hosts["meter"]),
        ("missing_messages", hosts["pump"]),
    }
