"""What is suspect is not learned away, by `watch`, by another device's habit or under a label."""

from dataclasses import replace

import numpy as np
import pytest

from flowwarden.incidents.lessons import NORMAL, Label, Lessons
from flowwarden.incidents.signatures import Signature
from flowwarden.incidents.window_features import CLIENT, MINUTE, NAMES
from flowwarden.network.baselines import episodes, site_notes
from flowwarden.network.baselines.peaks import PEAK
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.packing import Packed
from flowwarden.records import EventKind
from flowwarden.text import DAY_SECONDS, SECOND
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, START, Traffic, brief, sensor

HOUR = 3600


def guess(traffic, start, count, seconds, client=INTRUDER):
    for number in range(count):
        traffic.connect(start + number * seconds / count, client, f"id-{client}", code=5)
    return traffic


@pytest.mark.parametrize(("count", "seconds"), [(400, 680), (200, 40)])
def test_relearning_after_guessing_raises_none_of_the_guessers_minutes(site, count, seconds):
    def peaks(traffic):
        judge = Judge(site, CAPTURE, learning=True)
        judge.judge_all(traffic.batches())
        model = judge.learned_model()
        row = 1 + [profile.address for profile in model.profiles].index(sensor(2))
        return np.nan_to_num(model.peaks[row, CLIENT, :, : MINUTE + 1])

    attacked = guess(Traffic().run_plant(0, HOUR), 1018, count, seconds, sensor(2))
    assert (peaks(attacked) <= peaks(Traffic().run_plant(0, HOUR))).all()


def serious(incidents):
    return [each for each in incidents if each.severity != "low"]


def quiet_plant(hours):
    return Traffic().run_plant(0, hours * HOUR, range(2))


@pytest.mark.parametrize("client", [INTRUDER, sensor(1)])
@pytest.mark.parametrize("most_episodes", [3, episodes.MAX_EPISODES])
def test_watch_reports_a_recurring_attack_every_time(monkeypatch, client, most_episodes):
    monkeypatch.setattr(episodes, "MAX_EPISODES", most_episodes)
    traffic = quiet_plant(6)
    for start in range(600, 6 * HOUR, 1800):
        guess(traffic, start, 100, 40, client)
    assert [each.sources for each in serious(traffic.watch(3 * HOUR))] == [[client]] * 12


def test_one_attack_does_not_vouch_for_the_next():
    traffic = quiet_plant(3)
    for start in (4000, 9000):
        for second in range(10):
            traffic.publish(start + second, sensor(1), "plant/1/level", count=2000)
    place = slice(None), slice(None), NAMES.index("publishes"), 1
    assert traffic.learn().peaks[place].max() <= 12 * quiet_plant(3).learn().peaks[place].max()


def test_watch_does_not_follow_a_slow_ramp_past_what_is_suspect_anywhere():
    traffic, rates = quiet_plant(7), [int(100 * 1.7**hour) for hour in range(7)]
    for hour, rate in enumerate(rates):
        for start in (600, 2400):
            traffic.publish(hour * HOUR + start, sensor(1), "plant/1/level", count=rate)
    hours = {(each.start // SECOND - START) // HOUR for each in serious(traffic.watch(HOUR))}
    assert hours == {hour for hour, rate in enumerate(rates) if rate > 1100} == {5, 6}


def test_one_devices_exception_widens_nothing_for_others():
    def with_a_bad_device(start):
        return guess(Traffic().run_plant(start, start + HOUR), start, HOUR, HOUR, sensor(9))

    model, later = with_a_bad_device(-HOUR).learn(), with_a_bad_device(0)
    assert later.scan(model) == []
    assert brief(guess(later, 100, 900, 900).scan(model)) == [
        ("brute-force", "high", [INTRUDER], [BROKER])
    ]
    spread = with_a_bad_device(0)
    for client in range(30):
        guess(spread, 600 + client, 3, 90, sensor(100 + client))
    (incident,) = serious(spread.scan(model))
    assert (incident.source_count, sensor(9) in incident.sources) == (30, False)


def test_who_joins_an_exception_for_a_while_does_not_share_it(plant):
    traffic = guess(Traffic().run_plant(-2 * HOUR, 0), -2 * HOUR, 2400, 2 * HOUR, sensor(9))
    model = guess(traffic, -HOUR, 100, 60, sensor(1)).learn()
    assert [each.sources for each in serious(guess(plant, 60, 100, 60, sensor(1)).scan(model))] == [
        [sensor(1)]
    ]


DEEDS = {
    "guesses": lambda traffic, at: guess(traffic, at, 100, 30, sensor(1)),
    "burst": lambda traffic, at: traffic.publish(at, sensor(1), "plant/1/level", count=900),
    "upload": lambda traffic, at: traffic.flow(at, sensor(1), BROKER, 1883, src_bytes=9e6),
    "wildcard": lambda traffic, at: traffic.event(at, EventKind.SUBSCRIBE, sensor(1), "#"),
}


@pytest.mark.parametrize("deed", DEEDS)
@pytest.mark.parametrize("ending", ["undo", "expiry"])
def test_the_alert_comes_back_after_relearning_under_a_label(deed, ending):
    traffic, end = quiet_plant(8), 7 * HOUR
    DEEDS[deed](traffic, 4000)
    (first,) = traffic.watch(HOUR)
    for at in (8000, 12_000, 16_000, 20_000, end + 600):
        DEEDS[deed](traffic, at)
    label = Label(NORMAL, Signature.from_json(first.to_json()))
    standing = Lessons(
        [label if ending == "undo" else replace(label, expires=(START + end) * SECOND)]
    )

    def lessons(second):
        return None if second < 6000 or (ending == "undo" and second > end) else standing

    before, after = traffic.watch(HOUR, lessons)
    assert {(each.kind, *each.sources) for each in (before, after)} == {(first.kind, sensor(1))}
    assert after.start >= (START + end) * SECOND


def test_passers_by_are_forgotten_and_a_seldom_device_is_not(monkeypatch):
    monkeypatch.setattr(site_notes, "FEW_DEVICES", 16)
    traffic = Traffic()
    for number, at in enumerate(range(0, 8 * DAY_SECONDS, 60)):
        traffic.flow(at, sensor(0), BROKER, 1883)
        if number % 60 in (0, 15):
            traffic.session(at, f"10.1.0.{number // 60}", BROKER, 80)
        if at % DAY_SECONDS == 0:
            traffic.session(at, sensor(1), BROKER, 80)
    judge = Judge(SiteModel.builtin(), CAPTURE, learning=True)
    judge.judge_all(traffic.batches(100))
    learned = [profile.address for profile in judge.learned_model().profiles]
    assert sensor(1) in learned
    assert 48 <= len(learned) < 70


def test_a_checkpoint_of_other_features_and_fields_keeps_the_learning():
    judge = Judge(SiteModel.builtin(), CAPTURE, learning=True)
    for batch in quiet_plant(1).batches():
        judge.feed(batch)
    saved = Packed.from_bytes(judge.pack().to_bytes())
    older = [name for name in reversed(NAMES) if name != "writes"]
    places = [NAMES.index(name) for name in older]
    saved.facts["windows"]["features"] = saved.facts["notes"]["features"] = older
    del saved.arrays["windows/links.guesses"]
    for name, array in saved.arrays.items():
        if name.startswith("notes/blocks/"):
            block = array.copy().view(PEAK)
            block["feature"] = [places.index(feature) for feature in block["feature"]]
            saved.arrays[name] = block.view(array.dtype)
        elif name.startswith(("windows/", "notes/")) and name.endswith(("counts", "/handled")):
            saved.arrays[name] = array[:, places]
    upgraded = Judge(SiteModel.builtin(), CAPTURE, learning=True)
    upgraded.restore(saved)
    judge.finish(), upgraded.finish()
    assert (upgraded.learned_model().peaks == judge.learned_model().peaks).all()


def test_a_stranger_whose_connections_outlast_its_attacks_is_no_device():
    traffic = quiet_plant(3)
    for start in (4000, 6000):
        guess(traffic, start, 100, 40)
    traffic.flow(6200, INTRUDER, BROKER, 1883)
    assert INTRUDER not in {profile.address for profile in traffic.learn().profiles}
