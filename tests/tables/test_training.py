import json
import logging

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import flowwarden
from flowwarden import InputError
from flowwarden.classify.rows import sampling as table_sampling
from flowwarden.packing import Packed
from tests.tables.conftest import traffic

FRESH = traffic(1, normal=2000, flood=50, scan=50, exfiltration=50)
QUICK = {"detector": "naive-bayes"}


def called(model, truth):
    verdicts = flowwarden.predict(FRESH, model).filter(FRESH["label"] == truth)
    return dict(verdicts["prediction"].value_counts(normalize=True).rows())


def test_auto_names_known_attacks_and_catches_a_new_one(model):
    assert min(called(model, name)[name] for name in ("flood", "scan")) >= 0.9
    assert called(model, "exfiltration") == {"unknown-attack": 1}
    assert 0.97 < called(model, "normal")["normal"] < 0.999


@pytest.mark.parametrize("detector", ["auto", "online-elm"])
def test_the_threshold_follows_the_false_alarm_rate(table, detector):
    model = flowwarden.train(table, detector=detector, false_alarms=0.2)
    assert 0.72 < called(model, "normal")["normal"] < 0.93


def test_false_alarms_are_kept_for_known_attacks_that_hide_among_normal_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("flowwarden.classify.training.auto.MARGIN", 1)  # keep to trees

    def rows(seed, count):
        values = np.random.default_rng(seed).normal(size=(count, 12))
        is_attack = np.arange(count) % 4 == 0
        values[is_attack, 0] += 2.5
        return pl.DataFrame(values).with_columns(label=is_attack.astype(int))

    training, test = rows(0, 1600), rows(1, 8000)
    model = flowwarden.train(training, tmp_path / "m", false_alarms=0.05)
    assert model.facts["kept_for_known_attacks"] >= 0.5
    assert_frame_equal(flowwarden.predict(test, tmp_path / "m"), model.predict(test))

    def recall(fitted, rate):
        scores, is_attack = fitted.predict(test)["score"].to_numpy(), test["label"].to_numpy() > 0
        return (scores[is_attack] > np.quantile(scores[~is_attack], 1 - rate)).mean()

    # A fifth of the false alarms is kept for distance, which finds what the classifier cannot.
    trees = flowwarden.train(training, detector="lightgbm")
    assert recall(model, 0.05) > recall(trees, 0.04) - 0.02
    far = test.filter(label=0).with_columns(pl.col("column_5", "column_6", "column_7") + 30)
    assert model.predict(far)["is_attack"].mean() > 0.9


def test_learning_needs_no_labels(table, caplog):
    for rows in (table.filter(label="normal").drop("label"), table):
        model = flowwarden.learn(rows)
        assert called(model, "scan") == {"unknown-attack": 1}
        assert called(model, "normal")["normal"] > 0.97
    assert "Left out 200 rows labelled flood, scan" in caplog.text


@pytest.mark.parametrize(
    "detector", ["auto", "rbm", "dbn", "mayfly-elm", "online-elm", "autoencoder-nb", "lightgbm"]
)
def test_every_detector_learns_from_few_labels_and_survives_its_file(tmp_path, table, detector):
    partly = table.with_columns(label=pl.when(pl.int_range(pl.len()) % 3 == 0).then("label"))
    model = flowwarden.train(partly, tmp_path / "m", detector=detector)
    assert (model.facts["rows"], model.facts["unlabelled_rows"]) == (600, 400)
    assert called(model, "flood")["flood"] > 0.8
    assert_frame_equal(flowwarden.predict(FRESH, tmp_path / "m"), model.predict(FRESH))


def test_the_same_seed_gives_the_same_model_in_any_column_order(table, model):
    assert_frame_equal(
        flowwarden.train(table[table.columns[::-1]].to_pandas()).predict(FRESH),
        model.predict(FRESH),
    )


def test_column_order_case_and_new_categories(model):
    usual = model.predict(FRESH)
    assert_frame_equal(
        model.predict(FRESH.select(reversed(FRESH.columns)).rename(str.upper)), usual
    )
    changed = FRESH.with_columns(FRESH["service"].clone().scatter(0, "never seen"))
    assert_frame_equal(model.predict(changed)[1:], usual[1:], abs_tol=1e-3)


@pytest.mark.parametrize("value", [1e12, 1e300])
def test_one_wild_test_row_changes_nothing_else(model, value):
    before, usual = model.to_bytes(), model.predict(FRESH)
    verdicts = model.predict(FRESH.with_columns(FRESH["rate"].clone().scatter(0, value)))
    assert verdicts["is_attack"][0]
    assert_frame_equal(verdicts[1:], usual[1:], abs_tol=1e-3)
    assert model.to_bytes() == before


def test_a_constant_column_a_class_of_one_row_and_two_normal_classes(table):
    labels = table["label"].clone().scatter(599, "rare")
    model = flowwarden.train(table.with_columns(labels, same=7), normal=["normal", "Flood"])
    verdicts = model.predict(FRESH.with_columns(same=7)).filter(FRESH["label"] == "flood")
    assert (verdicts["prediction"].mode()[0], verdicts["is_attack"].mode()[0]) == ("flood", False)


@pytest.mark.parametrize("feature", ["rate", "level"])
def test_one_feature_is_enough_be_it_a_number_or_text(table, feature):
    level = pl.when(pl.col("rate") > 5).then(pl.lit("high")).otherwise(pl.lit("low"))
    rows = table.filter(pl.col("label") != "scan").with_columns(level=level)
    verdicts = flowwarden.train(rows.select(feature, "label")).predict(rows)
    assert (verdicts["prediction"] == rows["label"]).mean() > 0.97


def test_files_of_one_class_each(tmp_path, table):
    for (name,), rows in table.group_by("label"):
        rows.with_columns(type="label", label=int(name != "normal")).write_csv(
            tmp_path / f"{name}-1.csv"
        )
    for label in (None, "file"):
        model = flowwarden.train(tmp_path, label=label, **QUICK)
        assert (model.classes, len(model.encoder.columns)) == (["normal", "flood", "scan"], 4)


def test_one_wrong_label_among_few_normal_rows_hides_no_attack():
    rows = traffic(normal=40, flood=200)
    model = flowwarden.train(rows.with_columns(rows["label"].clone().scatter(100, "normal")))
    assert called(model, "flood").get("normal", 0) < 0.1


def test_a_tiny_table_works():
    model = flowwarden.train(traffic(normal=6, flood=3))
    assert called(model, "flood").get("normal", 0) < 0.2


def test_a_column_that_gives_the_label_away_is_named(table, caplog):
    caplog.set_level(logging.INFO, "flowwarden")
    hops = pl.int_range(pl.len()) % 3
    ttl = pl.when(pl.col("label") == "normal").then(64).otherwise(255) - hops
    flowwarden.train(table.select("rate", "label", ttl=ttl, src_ip=pl.lit("::1")), **QUICK)
    assert "gives the label away: ttl (100.0%)." in caplog.text
    assert "Left out (addresses): src_ip." in caplog.text


def test_a_model_that_misses_its_own_attacks_says_so(table, caplog):
    caplog.set_level(logging.INFO, "flowwarden")
    flowwarden.train(table.with_columns(table["label"].shuffle(0)), **QUICK)
    assert "of the attacks it was trained on" in caplog.text


def test_closed_form_methods_learn_from_rows_beyond_memory(tmp_path, monkeypatch):
    from flowwarden.detectors.base import StreamingDetector

    streamed, partial_fit = [], StreamingDetector.partial_fit
    monkeypatch.setattr(table_sampling, "MAX_CELLS", 1)
    monkeypatch.setattr(
        StreamingDetector,
        "partial_fit",
        lambda s, x, y: streamed.append(len(y)) or partial_fit(s, x, y),
    )
    traffic(normal=5000, flood=2000, scan=50).write_parquet(tmp_path / "t.parquet")
    model = flowwarden.train(tmp_path / "t.parquet", detector="online-elm")
    assert sum(streamed) == 7050 - table_sampling.MIN_ROWS
    assert called(model, "scan")["scan"] > 0.9


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda t: t.filter(label="flood"), {}, r"only one class \(flood\)"),
        (lambda t: t.filter(label="normal"), QUICK, "only one class, normal"),
        (lambda t: t.filter(pl.col("label") != "normal"), {}, "--normal"),
        (lambda t: t.drop("label"), {}, "--label"),
        (lambda t: t.with_columns(label=None), {}, "no row has a label"),
        (lambda t: t.clear(), {}, "no rows"),
        (lambda t: t[399:], {}, "1 normal row"),
        (lambda t: t.select("label", id=1), {}, "no column can be a feature"),
        (lambda t: t, {"label": "bytes"}, "different values"),
        (lambda t: t, {"label": "kind"}, "no column 'kind'"),
        (lambda t: t, {"normal": "fine"}, "no row is labelled 'fine'"),
        (lambda t: t, {"detector": "magic"}, "choose from auto"),
        (lambda t: t, {"false_alarms": 5}, "0.01 means 1%"),
    ],
)
def test_training_names_the_cause(table, change, options, cause):
    with pytest.raises(InputError, match=cause):
        flowwarden.train(change(table), **options)


def test_predicting_names_the_cause(model, tmp_path):
    with pytest.raises(InputError, match="lacks 1 column that the model needs: rate"):
        flowwarden.predict(FRESH.drop("rate"), model)
    with pytest.raises(InputError, match="'rate' holds 'fast' where numbers belong"):
        flowwarden.predict(FRESH.with_columns(rate=pl.lit("fast")), model)
    newer = Packed.from_bytes(model.to_bytes())
    newer.facts["format"] += 1
    for content, cause in ((model.to_bytes()[:-9], "damaged"), (newer.to_bytes(), "newer")):
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            flowwarden.predict(FRESH, tmp_path / "m")


def test_no_rows_give_no_predictions(model):
    assert model.predict(FRESH.clear()).schema == model.predict(FRESH).schema


def test_the_commands(cli, table, tmp_path):
    text = table.write_csv()
    (tmp_path / "joined.csv").write_text(text + text)
    cli("train", "-", "-o", tmp_path / "m", "--detector", "lightgbm", input=text)
    model = ("--model", tmp_path / "m")
    cli("predict", tmp_path / "joined.csv", *model, "-o", tmp_path / "out.csv", "--keep", "label")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written.columns == ["prediction", "is_attack", "score", "label"]
    assert written["label"].to_list() == 2 * table["label"].to_list()
    result = json.loads(cli("evaluate", tmp_path / "joined.csv", *model, "--json").stdout)
    assert result["accuracy"] == np.mean((written["prediction"] == written["label"]).to_numpy())
    assert result["accuracy"] > 0.97
    assert result["copies_of_training_rows"] == 1200
