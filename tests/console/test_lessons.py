import numpy as np
import pytest

from flowwarden.incidents.lessons import NORMAL, Label, Lessons
from flowwarden.incidents.questions import choose_groups, contradictions, group_look_alikes
from flowwarden.incidents.signatures import Observation, Signature
from tests.console.samples import NOW, PORTS, PUBLISHES, TOPICS, UPLOAD, case, label


def test_normal_excuses_one_behaviour_of_one_device_until_it_expires():
    lessons = Lessons([label(NORMAL, "10.0.0.5", {PUBLISHES: 900}, expires=NOW + 1)])
    assert lessons.allowance("10.0.0.5", PUBLISHES, NOW) == 1800
    assert lessons.allowance("10.0.0.5", "client.publishes.3600s", NOW) == 12 * 1800
    assert lessons.allowance("10.0.0.6", PUBLISHES, NOW) == 0
    assert lessons.allowance("10.0.0.5", PORTS, NOW) == 0
    assert lessons.allowance("10.0.0.5", PUBLISHES, NOW + 1) == 0


def test_naming_an_attack_excuses_nothing():
    assert Lessons([label("flood", "10.0.0.5", {PORTS: 900})]).allowance("10.0.0.5", PORTS, 0) == 0


@pytest.mark.parametrize(
    ("sensor", "seen", "is_excused"),
    [("tank", 13, True), ("tank", 17, False), ("tank", 7, False), ("pump", 13, False)],
)
def test_a_reading_is_excused_on_its_own_side_and_at_about_its_size(sensor, seen, is_excused):
    labelled = Signature("tank", {}, (Observation("tank", "reading_range", 13, 10),))
    lessons = Lessons([Label(NORMAL, labelled)])
    assert lessons.excuses(sensor, "reading_range", seen, 10, NOW) == is_excused


def test_a_name_carries_to_a_weaker_case_at_another_scale_but_not_to_other_behaviour():
    theft, spray = label("theft", "a", {UPLOAD: 9e7}), label("spray", "a", {TOPICS: 400})
    for lessons in (Lessons([theft]), Lessons([theft, spray])):
        assert lessons.kind({"client.upload.5s": 2e6}, ["client.upload.5s"]) == "theft"
        assert lessons.kind({PORTS: 500}, [PORTS]) is None
        assert lessons.kind({PORTS: 500, UPLOAD: 9e7}, [PORTS, UPLOAD]) is None
    assert lessons.kind({TOPICS: 9000}, [TOPICS]) == "spray"


def test_labels_that_disagree_name_nothing():
    labels = [label(kind, "a", {UPLOAD: 9e6}) for kind in ("theft", "backup")]
    assert Lessons(labels).kind({UPLOAD: 9e6}, [UPLOAD]) is None
    assert Lessons().kind({UPLOAD: 9e6}, [UPLOAD]) is None


@pytest.mark.parametrize("expires", [None, 0])
def test_what_is_normal_for_one_device_leaves_a_taught_name_on(expires):
    labels = [label("theft", "a", {UPLOAD: 9e6}), label(NORMAL, "b", {UPLOAD: 9e6}, expires)]
    assert Lessons(labels).kind({UPLOAD: 9e6}, [UPLOAD]) == "theft"


def test_unusual_incidents_fall_into_their_true_groups_by_shape_and_strength():
    random = np.random.default_rng(0)
    truths = [{UPLOAD: 9e6}, {UPLOAD: 9e8}, {TOPICS: 400}, {TOPICS: 400, PUBLISHES: 9000}]
    cases = [
        case(f"10.0.0.{number}", {n: v * random.uniform(0.8, 1.2) for n, v in truth.items()})
        for truth in truths
        for number in range(10)
    ]
    groups = group_look_alikes(cases, ["unusual"] * 40)
    expected = [list(range(first, first + 10)) for first in range(0, 40, 10)]
    assert sorted(sorted(group.members) for group in groups) == expected


def test_readings_are_look_alikes_only_of_one_sensor_and_about_one_size():
    cases = [
        Signature(sensor, {}, (Observation(sensor, "reading_range", seen, 10),))
        for sensor, seen in (("tank", 13), ("tank", 14), ("tank", 90), ("pump", 13))
    ]
    groups = group_look_alikes(cases, ["sensor-anomaly"] * 4)
    assert sorted(sorted(group.members) for group in groups) == [[0, 1], [2], [3]]


def test_the_nameless_are_asked_about_first_and_what_is_taught_last():
    cases = [case("a", {UPLOAD: 9e6}), case("b", {PORTS: 900}), case("c", {TOPICS: 400})]
    lessons = Lessons([label("theft", "d", {UPLOAD: 8e6})])
    groups = choose_groups(cases, ["unusual", "scan", "unusual"], lessons, 3)
    assert [group.members for group in groups] == [[2], [1], [0]]
    assert "theft" in groups[2].why


def test_the_noise_check_finds_the_one_wrong_label():
    labels = [label("theft", "a", {UPLOAD: size * 1e6}) for size in (8, 9, 10, 11)]
    labels += [label("scan", "a", {PORTS: count}) for count in (800, 900, 1000)]
    assert contradictions(labels) == {}
    assert contradictions([*labels, label("scan", "a", {UPLOAD: 9.5e6})]) == {7: "theft"}
