"""With under two days learned, a step counts and a drift does not."""

import numpy as np
import polars as pl
import pytest

from flowwarden.readings.judging.table_judge import learn_readings, predict_readings, scan_readings

ROWS = np.arange(4000)


def readings(shift, seed=1, sensors=1):
    noise = np.random.default_rng(seed).normal(100, 1, (sensors, len(shift)))
    columns = {f"s{number}": (own + shift).round(2) for number, own in enumerate(noise)}
    return pl.DataFrame({"timestamp": 1_700_000_000 + np.arange(len(shift))} | columns)


@pytest.fixture(scope="module")
def model():
    """Without relations, so that each sensor is judged by itself."""
    learned = learn_readings(readings(np.zeros(400), seed=0, sensors=20), "regression")
    learned.relations = None
    return learned


def test_a_step_within_the_range_is_flagged_while_it_lasts_even_across_a_gap(model):
    frame = readings(1.5 * ((ROWS >= 500) & (ROWS < 900))).filter((ROWS < 600) | (ROWS >= 700))
    flags = predict_readings(model, frame)["is_attack"]
    assert flags[550:800].all() and not flags[:500].any() and not flags[850:].any()


def test_a_step_that_stays_becomes_the_level(model):
    flags = predict_readings(model, readings(1.5 * (ROWS >= 500)))["is_attack"]
    assert flags[600:1000].all() and flags[1100:].mean() < 0.01


@pytest.mark.parametrize(
    ("shift", "most"), [(0 * ROWS, 0), (0 * ROWS + 1, 0), (ROWS * 1.5 / len(ROWS), 2)]
)
def test_noise_and_another_time_of_day_are_no_step_and_a_drift_seldom(model, shift, most):
    reasons = (r for i in scan_readings(model, readings(shift, sensors=20)) for r in i.reasons)
    assert len({r.subject for r in reasons if r.feature == "reading_level"}) <= most


@pytest.mark.parametrize(
    ("shift", "is_serious"), [(0 * ROWS - 75, True), (0 * ROWS - 20, False), (-ROWS / 50, False)]
)
def test_a_steady_sensor_that_is_found_halved_is_serious(model, shift, is_serious):
    severities = {incident.severity for incident in scan_readings(model, readings(shift))}
    assert (severities != {"low"}) == is_serious


def test_a_sensor_that_comes_most_of_the_way_back_is_no_longer_flagged(model):
    flags = predict_readings(model, readings(np.select([ROWS < 500, ROWS < 900], [0, 30], 2)))
    assert flags["is_attack"][510:900].all() and not flags["is_attack"][920:].any()


def by_five_minutes(shift, seed):
    return readings(shift, seed).with_columns(timestamp=1_700_000_000 + 300 * ROWS[: len(shift)])


@pytest.mark.parametrize("days", [1, 3, 9])
def test_after_a_whole_day_an_abrupt_and_far_step_within_the_range_is_serious(days):
    spikes = 12.0 * (ROWS % 97 == 50) * (-1) ** ROWS
    model = learn_readings(by_five_minutes(spikes[: 288 * days], 0), "regression")
    model.relations = None
    assert scan_readings(model, by_five_minutes(spikes[:400], 1)) == []
    (incident,) = scan_readings(model, by_five_minutes(-8.0 * (ROWS[:400] // 30 == 1), 1))
    assert incident.severity != "low"


def test_a_leap_to_exactly_zero_is_found_though_dropouts_were_learned():
    def demand(seed, dropouts, value):
        values = np.random.default_rng(seed).lognormal(3, 0.4, 1000).round(3)
        values[dropouts] = value
        return pl.DataFrame({"timestamp": 1_700_000_000 + 3600 * ROWS[:1000], "demand": values})

    model = learn_readings(demand(0, [100, 500], 0.05), "regression")
    model.relations, zeroed = None, demand(1, [200, 205, 206], 0)
    assert predict_readings(model, zeroed)["is_attack"].arg_true().to_list() == [200, 205, 206]
    assert scan_readings(model, zeroed)[0].severity == "medium"
    used_to_it = learn_readings(demand(0, [100], 0), "regression")
    assert not predict_readings(used_to_it, zeroed)["is_attack"][:300].any()


@pytest.mark.parametrize(
    ("slope", "fault"), [(0, 3), (0, "frozen"), (0, 60), (0.004, 60), (0.02, 60)]
)
def test_the_usual_range_is_drawn_where_the_normal_readings_are(slope, fault):
    model = learn_readings(readings(slope * ROWS[:400], seed=0), "regression")
    model.relations = None
    frame, is_faulty = readings(slope * (ROWS[:700] + 400)), pl.Series(ROWS[:700] >= 600)
    faulty = pl.lit(frame["s0"][599]) if fault == "frozen" else pl.col("s0") + fault
    frame = frame.with_columns(s0=pl.when(is_faulty).then(faulty).otherwise("s0"))
    points = [p for i in scan_readings(model, frame) for r in i.reasons for p in r.series]
    normal = [p for p in points if p[0] < frame["timestamp"][600] * 10**9 or fault == "frozen"]
    assert normal
    assert sum(not low <= seen <= high for _, seen, low, high in normal) <= len(normal) // 20
