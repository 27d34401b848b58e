from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import flowwarden
from benchmarks.plants import factory, fault_trials, waterworks
from flowwarden.errors import InputError
from flowwarden.learning.model_file import model_from_bytes
from flowwarden.readings.inputs import sensor_table
from flowwarden.readings.inputs.reading_columns import holds_readings
from flowwarden.readings.judging.table_judge import (
    learn_readings,
    predict_readings,
    scan_readings,
)
from flowwarden.readings.sensor_model import SensorModel
from flowwarden.tables.table_reading import read_table

PLANT = waterworks(6000, stations=2, seed=3)
TRAINING, NORMAL = PLANT[:4000], PLANT[4000:]
ROW = pl.int_range(pl.len())


def changed(name, value, start=500, end=580, frame=NORMAL):
    inside = ROW.is_between(start, end, "left")
    return frame.with_columns(pl.when(inside).then(value).otherwise(pl.col(name)).alias(name))


FORGED = changed("pressure_2", pl.col("pressure_2") + 0.15)


def long(frame):
    return frame.cast(dict.fromkeys(frame.columns[1:], pl.String)).unpivot(index="timestamp")


@pytest.fixture(scope="module")
def model():
    return model_from_bytes(learn_readings(TRAINING).to_bytes(), "model")


def serious(incidents):
    return [incident for incident in incidents if incident.severity != "low"]


def test_normal_readings_are_quiet_and_meters_are_left_alone(model):
    assert scan_readings(model, NORMAL) == []
    assert [n for n, judged in zip(model.names, model.judged(), strict=True) if not judged] == [
        "meter_1",
        "meter_2",
    ]


def test_an_offset_within_the_range_is_named_with_the_value_expected(model):
    (incident,) = scan_readings(model, FORGED)
    reason = incident.reasons[0]
    assert (incident.sources[0], reason.subject) == ("pressure_2", "pressure_2")
    assert reason.observed - reason.usual == pytest.approx(0.15, abs=0.05)
    assert incident.start == FORGED["timestamp"].dt.epoch("ns")[500]
    assert incident.severity != "low" and len(reason.series) > 60


def test_flow_through_a_stopped_pump(model):
    (incident,) = scan_readings(model, changed("pump_1", pl.lit("off"), end=700))
    assert {"pump_1", "flow_1"} <= set(incident.sources[:3])


def test_each_kind_of_fault_is_found_and_its_sensor_named(model):
    outcomes = list(fault_trials(model, NORMAL))
    found = [outcome for outcome in outcomes if outcome.named]
    assert len(found) >= 0.85 * len(outcomes) > 0
    assert np.mean([outcome.name in outcome.named[:3] for outcome in found]) >= 0.9


def test_only_the_past_is_used(model):
    whole = predict_readings(model, FORGED)
    assert whole[:520].equals(predict_readings(model, FORGED[:520]))
    assert whole["is_attack"][500:580].all() and not whole["is_attack"][:500].any()


def test_predictions_follow_the_rows_whatever_their_order(model):
    mixed = FORGED.with_row_index("idx").sample(fraction=1, shuffle=True, seed=0)
    expected = predict_readings(model, FORGED)[mixed["idx"]]
    assert predict_readings(model, mixed.select(reversed(mixed.columns))).equals(expected)


def test_chunk_size_changes_nothing(model, monkeypatch):
    expected = scan_readings(model, FORGED)
    monkeypatch.setattr(sensor_table, "_CHUNK", 100)
    assert scan_readings(model, FORGED) == expected


def test_long_and_wide_tables_agree(model):
    assert scan_readings(model, long(FORGED)) == scan_readings(model, FORGED)
    from_long = learn_readings(long(TRAINING))
    assert scan_readings(from_long, FORGED) == scan_readings(model, FORGED)
    flags = predict_readings(model, long(FORGED))["is_attack"]
    assert flags[: FORGED.height].equals(predict_readings(model, FORGED)["is_attack"])


def test_a_long_table_whose_sensors_are_named_by_two_columns():
    def split(frame):
        parts = pl.col("variable").str.split_exact("_", 1).struct.rename_fields(["tag", "device"])
        return long(frame).with_columns(parts).unnest("variable")

    (incident,) = scan_readings(learn_readings(split(TRAINING), "regression"), split(FORGED))
    assert incident.sources[0] == "pressure/2"


def test_a_row_for_each_device_and_time():
    def by_station(frame):
        return pl.concat(
            frame.select("timestamp", pl.lit(f"s{n}").alias("device"), pl.col(f"^.*_{n}$")).rename(
                lambda name, n=n: name.removesuffix(f"_{n}")
            )
            for n in (1, 2)
        )

    (incident,) = scan_readings(learn_readings(by_station(TRAINING)), by_station(FORGED))
    assert incident.sources[0] == "s2/pressure"


def with_holes(frame, seed):
    random = np.random.default_rng(seed)
    holes = {name: random.random(frame.height) < 0.05 for name in frame.columns[1:]}
    return frame.with_columns(pl.when(~pl.Series(h)).then(pl.col(n)) for n, h in holes.items())


def with_gaps(frame, seed):
    kept = np.random.default_rng(seed).random(frame.height) > 0.2
    return frame.filter(kept & ~frame.select(ROW.is_between(900, 1200)).to_series().to_numpy())


def unsynchronised(frame, seed):
    rows = long(frame)
    late = np.random.default_rng(seed).integers(0, 200_000, rows.height).astype("timedelta64[ms]")
    return rows.with_columns(pl.col("timestamp") + pl.Series(late))


def on_change(frame, seed):
    same = pl.col("value") == pl.col("value").shift().over("variable")
    return long(frame).filter(~(same.fill_null(False) & pl.col("variable").str.contains("pump")))


def rounded(frame, seed):
    return frame.with_columns(pl.col(pl.Float64).round(1 + seed))


def overlapping(frame, seed):
    return pl.concat([frame, frame[300:1500]])


def slower(frame, seed):
    return frame.gather_every(3)


MISHAPS = [with_holes, with_gaps, unsynchronised, on_change, rounded, overlapping, slower]


@pytest.mark.parametrize("in_training_too", [False, True])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_untidy_exports_give_the_same_one_incident(model, mishap, in_training_too):
    if in_training_too:
        model = learn_readings(mishap(TRAINING, 1), "regression")
    found = serious(scan_readings(model, mishap(FORGED, int(in_training_too))))
    assert [incident.sources[0] for incident in found] == ["pressure_2"]


def test_the_hour_that_comes_twice_when_summer_time_ends(model):
    moved = pl.col("timestamp") + (datetime(2025, 10, 24) - NORMAL["timestamp"][0])
    local = moved.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris")
    frame = NORMAL.with_columns(local.dt.replace_time_zone(None))
    assert not frame["timestamp"].is_sorted() and scan_readings(model, frame) == []


def test_a_few_wild_readings_in_training_do_not_blind_it():
    model = learn_readings(changed("pressure_2", pl.lit(-9999), 70, 73, TRAINING), "regression")
    assert [incident.sources[0] for incident in scan_readings(model, FORGED)] == ["pressure_2"]


def test_an_enormous_reading_is_an_incident_and_no_crash(model):
    (incident,) = scan_readings(model, changed("level_1", pl.lit(1e300), end=510))
    assert incident.sources[0] == "level_1" and np.isfinite(incident.reasons[0].usual)


@pytest.mark.parametrize("label", ["label", "ATT_FLAG", "Normal/Attack", "anomaly", "is_attack"])
def test_a_label_is_never_a_sensor(label):
    frame = TRAINING[:300].with_columns((ROW % 2).alias(label))
    assert label not in learn_readings(frame, "regression").names


def test_a_date_and_a_time_of_day_in_two_columns(model):
    stamp = pl.col("timestamp").dt
    split = FORGED.select(
        stamp.strftime("%d.%m.%Y").alias("Date"),
        stamp.strftime("%H:%M").alias("Time"),
        pl.exclude("timestamp"),
    )
    assert scan_readings(model, split) == scan_readings(model, FORGED)


@pytest.mark.parametrize("detector", ["autoencoder", "rbm"])
def test_the_papers_detectors_can_be_chosen_and_saved(detector):
    model = model_from_bytes(learn_readings(TRAINING, detector).to_bytes(), "model")
    assert model.describe()["detector"] == detector
    found = scan_readings(model, changed("pump_1", pl.lit("off"), end=700))
    assert any("pump_1" in incident.sources[:3] for incident in found)


def test_every_candidate_is_tried(model):
    tried = {candidate["detector"] for candidate in model.origin["candidates"]}
    assert tried == {"regression", "autoencoder", "rbm"}


def test_unrelated_walks_and_noise_raise_nothing_serious():
    random = np.random.default_rng(0)
    walks = {f"w{n}": np.cumsum(random.normal(size=9000)).round(2) for n in range(12)}
    frame = factory(9000, sensors=6).with_columns(**walks)
    assert serious(scan_readings(learn_readings(frame[:4500], "regression"), frame[4500:])) == []


def test_the_same_readings_give_the_same_model(model):
    assert learn_readings(TRAINING).to_bytes() == model.to_bytes()


def test_too_little_to_learn_from():
    with pytest.raises(InputError, match="too little"):
        learn_readings(TRAINING[:10])


def test_another_plants_table_is_refused(model):
    with pytest.raises(InputError, match="none of the model's sensors"):
        scan_readings(model, factory(50, 3))


def test_a_table_of_empty_cells_is_not_all_clear(model):
    with pytest.raises(InputError, match="no readings"):
        scan_readings(
            model, NORMAL.with_columns(pl.exclude("timestamp").is_null().cast(pl.Float64) * None)
        )


def test_an_absent_sensor_is_mentioned(model, caplog):
    assert scan_readings(model, FORGED.drop("level_1"))[0].sources[0] == "pressure_2"
    assert "level_1" in caplog.text


def test_flows_with_a_timestamp_are_not_readings():
    flows = {"Timestamp": ["2017-07-07 03:30"], "Flow Duration": [3], "Total Fwd Packets": [1]}
    assert not holds_readings(pl.DataFrame(flows))
    assert not holds_readings(NORMAL.drop("timestamp"))
    assert holds_readings(NORMAL) and holds_readings(long(NORMAL))
    assert holds_readings(pl.DataFrame({"when": NORMAL["timestamp"] + timedelta(1), "a": 1.0}))


def test_a_model_whose_parts_do_not_fit_is_refused(model):
    for name, array in model.pack().arrays.items():
        packed = model.pack()
        packed.arrays[name] = array[:-1] if array.dtype.kind != "i" else array + 10**6
        with pytest.raises(ValueError):
            SensorModel.unpack(packed)


@pytest.mark.parametrize("unit", [" bar", "\u00b0C", " %", " m3/h", "kW"])
@pytest.mark.parametrize("shape", [lambda frame: frame, long])
def test_a_unit_in_the_cells_changes_no_reading(unit, shape):
    plain = NORMAL[:50].select("timestamp", "flow_1", "level_1", "pump_1")
    spelled = plain.with_columns(
        pl.col("flow_1").cast(pl.String) + unit, pl.format("{} m", "level_1")
    )
    clean, read = (sensor_table.read_sensors(shape(frame)) for frame in (plain, spelled))
    assert read.names == clean.names and read.values.equals(clean.values)


def test_fullwidth_digits_are_numbers():
    frame = NORMAL[:2].select("timestamp", level=pl.Series(["\uff11\uff12.\uff15", "13.5"]))
    assert sensor_table.read_sensors(frame).values.to_series().to_list() == [12.5, 13.5]


def test_a_second_unit_is_refused_by_its_cell_and_codes_are_no_readings():
    frame = NORMAL[:4].select("timestamp", "flow_1", room=pl.Series(["3A", "3B", "4A", "4B"]))
    assert sensor_table.read_sensors(frame).names == ["flow_1"]
    with pytest.raises(InputError, match="'950 W' in column 'power'"):
        sensor_table.read_sensors(frame.with_columns(power=pl.Series(["1.2 kW", "950 W"] * 2)))


@pytest.mark.parametrize("rows", ["", "2024-01-01 10:00,a,\n", ",,1\n"])
def test_a_long_table_with_no_readings(tmp_path, rows):
    (tmp_path / "long.csv").write_text("time,sensor,value\n" + rows)
    with pytest.raises(InputError, match="no readings"):
        flowwarden.learn(tmp_path / "long.csv")


@pytest.mark.parametrize(
    ("usual", "other", "learned"),
    [("Normal", "Attack", 300), (None, "ATTACK", 300), ("ok", "DoS", 300), ("Normal", "Eco", 400)],
)
def test_a_label_is_known_by_its_values(usual, other, learned):
    status = pl.Series([usual] * 300 + [other] * 100)
    frame = TRAINING[:400].with_columns(Status=status)
    assert learn_readings(frame, "regression").origin["rows"] == learned


def test_devices_that_differ_by_zeros_are_different_sensors(tmp_path):
    names = ["007", "7", "1.10", "1.1", "008"]
    rows = [f"2026-01-01 10:0{minute},{name},2.5" for minute in range(3) for name in names]
    (tmp_path / "a.csv").write_text("\n".join(["time,device,value", *rows]))
    table = sensor_table.read_sensors(read_table(tmp_path / "a.csv"))
    assert table.names == names
    assert table.numbers_in(["7", "8"]).tolist() == [-1, 0, -1, -1, 1]


@pytest.mark.parametrize("shape", [lambda frame: frame, long])
def test_another_unit_than_was_learned_is_refused(shape):
    def in_unit(unit):
        rows = NORMAL.select("timestamp", "level_2", pl.format("{}" + unit, "pressure_2"))
        return shape(rows[:150])

    learned = model_from_bytes(learn_readings(in_unit(" bar")).to_bytes(), "model")
    assert scan_readings(learned, in_unit(" Bar")) == scan_readings(learned, in_unit("")) == []
    with pytest.raises(InputError, match="'pressure_2' is in 'psi', and was learned in 'bar'"):
        scan_readings(learned, in_unit(" psi"))


def test_an_exponent_is_no_unit():
    frame = NORMAL[:2].select("timestamp", flow=pl.Series(["1.5e3", "2.5e3"]))
    assert sensor_table.read_sensors(frame).values.to_series().to_list() == [1500, 2500]
