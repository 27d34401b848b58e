import numpy as np
import pytest

from flowwarden.errors import InputError
from flowwarden.incidents.window_features import CLIENT, PUBLISHES, SCALES
from flowwarden.learning.model_file import model_from_bytes
from flowwarden.records import Sight, SourceInfo
from tests.network.traffic import BROKER, INTRUDER, Traffic, sensor


def flood(traffic, start, source=INTRUDER):
    for number in range(9000):
        traffic.probe(start + number / 300, source, BROKER, 1883)
    return traffic


def test_peaks_are_those_of_a_plain_count():
    random, traffic = np.random.default_rng(1), Traffic()
    times = np.sort(random.uniform(0, 4 * 3600, 3000))
    for at in times:
        traffic.publish(at, sensor(0), "level")
    model = traffic.learn()
    row = 1 + [profile.address for profile in model.profiles].index(sensor(0))
    expected = [np.bincount((times // scale).astype(int)).max() for scale in SCALES]
    assert model.peaks[row, CLIENT, PUBLISHES].tolist() == expected


@pytest.mark.parametrize("source", [INTRUDER, sensor(1)])
def test_a_flood_while_learning_is_left_out_and_listed(plant, source):
    model = flood(Traffic().run_plant(-7200, 0), -3000, source).learn()
    (listed,) = model.origin.left_out
    assert f"flood from {source}" in listed
    assert INTRUDER not in [profile.address for profile in model.profiles]
    assert plant.scan(model) == []
    assert [incident.kind for incident in flood(plant, 500, source).scan(model)] == ["flood"]


def test_an_upload_while_learning_is_left_out_by_the_devices_own_habit(plant):
    def upload(traffic, start):
        for second in range(30):
            traffic.flow(start + second, sensor(4), "203.0.113.9", 443, src_bytes=2_000_000)
        return traffic

    model = upload(Traffic().run_plant(-7200, 0), -3000).learn()
    assert any(sensor(4) in text and "upload" in text for text in model.origin.left_out)
    assert [incident.sources for incident in upload(plant, 500).scan(model)] == [[sensor(4)]]


def test_what_is_there_throughout_is_learned_and_listed():
    def misconfigured(start, end):
        traffic = Traffic().run_plant(start, end)
        for at in range(start, end, 3):
            traffic.connect(at, sensor(9), "forgotten", code=5)
        return traffic

    model = misconfigured(-7200, 0).learn()
    assert model.origin.left_out == []
    assert sensor(9) in model.origin.learned_as_normal[0]
    assert misconfigured(0, 1800).scan(model) == []


def test_too_little_traffic_is_refused():
    with pytest.raises(InputError, match="too little traffic"):
        Traffic().run_plant(0, 50).learn()


def test_a_smaller_budget_widens_the_margin():
    traffic = Traffic().run_plant(-3600, 0)
    margins = [traffic.learn(false_alerts_per_day=budget).margin for budget in (10, 0.1, 0.001)]
    assert margins[0] < margins[1] < margins[2]


def test_a_model_from_a_log_does_not_take_unseen_mqtt_for_none(plant):
    log = Traffic().run_plant(-7200, 0)
    log.events = []
    model = log.learn(SourceInfo("log", frozenset(Sight) - {Sight.MQTT}))
    plant.publish(100, sensor(1), "plant/1/level", count=500)
    assert plant.scan(model) == []


def test_novelty_finds_a_mix_that_is_within_every_range(plant, site):
    for step in range(10):
        plant.session(300 + 3 * step + step**2 % 3, sensor(2), f"203.0.113.{step}", 80)
    (incident,) = plant.scan(site)
    assert (incident.severity, incident.sources) == ("low", [sensor(2)])
    assert "novelty" in [reason.evidence for reason in incident.reasons]


def test_a_saved_model_judges_alike(plant, site):
    flood(plant, 500).publish(100, sensor(1), "plant/2/level")
    loaded = model_from_bytes(site.to_bytes(), "site")
    assert len(plant.scan(site)) == 2
    assert plant.scan(loaded) == plant.scan(site)
    assert loaded.describe() == site.describe()
