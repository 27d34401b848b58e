"""Leaving a family out, selecting features, the ensemble, and what reports say of them."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import flowwarden
from flowwarden import InputError
from flowwarden.classify.evaluation.curves import stage_scores
from flowwarden.classify.evaluation.remarks import ensemble_remarks
from flowwarden.classify.training import auto
from flowwarden.detectors import SVM, Ensemble, NaiveBayes
from flowwarden.detectors.detector_names import DETECTORS, make_detector
from flowwarden.learning.model_file import model_from_bytes
from tests.tables.conftest import traffic

QUICK = (SVM(kernel="linear"), NaiveBayes())


@pytest.fixture(scope="module")
def families():
    names = {"flood": "DoS flood", "scan": "DoS scan"}
    rows = traffic(normal=400, flood=100, scan=80, exfiltration=60)
    return rows.with_columns(pl.col("label").replace(names))


def test_leaving_out_equals_the_split_made_by_hand(families):
    test = traffic(1, normal=200, flood=50, exfiltration=40)
    left = flowwarden.evaluate(families, test=test, detector="elm", leave_out="Exfiltration")
    training = families.filter(pl.col("label") != "exfiltration")
    test = test.filter(pl.col("label") != "flood")
    by_hand = flowwarden.evaluate(training, test=test, detector="elm")
    assert left["confusion"] == by_hand["confusion"]
    assert left["nearest_recall"] == 1


def test_a_family_is_a_part_of_names_and_each_is_every_class(families, tmp_path):
    result = flowwarden.evaluate(families, detector="stump", leave_out="dos")
    assert (result["rows"], result["families"][0]["attacks"]) == (120 + 180, 180)
    compared = flowwarden.compare(
        families, ["stump", "elm"], leave_out="each", repeats=2, report=tmp_path / "r.html"
    ).filter(detector="stump")
    assert compared["left_out"].to_list() == ["DoS flood", "DoS scan", "exfiltration", "mean"]
    assert compared["attack_recall"][3] == pytest.approx(compared["attack_recall"][:3].mean())
    assert "Nearest normal row" in (tmp_path / "r.html").read_text()
    json.dumps(flowwarden.evaluate(families, detector="stump", leave_out="each"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"leave_out": "normal"}, "matches no class of attack; the attacks are DoS flood"),
        ({"leave_out": "o"}, "no attack remains"),
        ({"features": 0}, "1 or more"),
    ],
)
def test_what_cannot_be_done_is_refused(families, options, said):
    with pytest.raises(InputError, match=said):
        flowwarden.evaluate(families, detector="stump", **options)


def test_selection_passes_over_noise_and_copies(tmp_path):
    noise = np.random.default_rng(0).random((900, 12))
    rows = traffic(normal=500, exfiltration=200, scan=200).drop("ports")
    rows = rows.with_columns(*pl.DataFrame(noise), twice=2 * pl.col("rate"))
    flowwarden.train(rows, tmp_path / "m", detector="online-elm", features=2)
    model = flowwarden.load(tmp_path / "m")
    assert set(model.encoder.columns) in ({"bytes", "rate"}, {"bytes", "twice"})
    assert model.predict(rows[model.encoder.columns])["is_attack"].tail(400).all()
    result = flowwarden.evaluate(rows, detector="stump", features=3, report=tmp_path / "r.html")
    curve = {point["features"]: point["macro_f1"] for point in result["feature_curve"]}
    assert list(curve) == [1, 2, 3, 4, 8, 16]
    assert curve[3] == result["macro_f1"]
    assert "number of features" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("dbn", {"updates": 300}), ("rbm", {"updates": 100}), ("lightgbm", {"rounds": 20})],
)
def test_a_curve_ends_at_the_fitted_detector(name, settings):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    labels = (rows[:, 0] > 0).astype(int) + (rows[:, 0] > 1)
    detector = make_detector(name, **settings).fit(rows, labels)
    scores = stage_scores(detector.stages_, rows, labels)
    final = detector.score(rows, labels), log_loss(labels, detector.predict_proba(rows))
    assert scores[-1] == pytest.approx(final, rel=1e-4)
    assert scores[0, 1] > scores[-1, 1]


def test_the_report_draws_training_and_validation(table, tmp_path):
    flowwarden.evaluate(table, detector="mayfly-elm", report=tmp_path / "r.html")
    assert "How mayfly-elm learned" in (tmp_path / "r.html").read_text()


def test_the_ensemble_is_the_mean_of_its_members(table):
    rows, labels = np.log(table[:, :3].to_numpy()), table["label"].to_numpy()
    ensemble = Ensemble(members=QUICK).fit(rows, labels)
    each = [member.predict_proba(rows) for member in ensemble.members_]
    assert ensemble.predict_proba(rows) == pytest.approx(np.mean(each, axis=0))


def test_compare_says_where_the_ensemble_stands():
    areas = {"auto": 0.9, "ensemble": 0.8, "dbn": 0.7, "rbm": 0.6}
    results = [(name, {"roc_auc": area, "macro_f1": None}) for name, area in areas.items()]
    assert ensemble_remarks(results) == [
        "By ROC area, ensemble (0.800) beats its best member here, dbn (0.700), "
        "and trails auto (0.900)."
    ]


def test_auto_takes_the_ensemble_where_trees_lose(monkeypatch):
    """The border is a slanted plane, which trees can only follow in steps."""
    monkeypatch.setitem(DETECTORS, "ensemble", ("Ensemble", {"members": QUICK}))
    monkeypatch.setattr(auto, "AMPLE_NORMAL_ROWS", 0)
    rows = np.random.default_rng(0).uniform(-1, 1, (1900, 16))
    table = pl.DataFrame(rows).with_columns(label=(rows.sum(axis=1) > 0).astype(int))
    model = model_from_bytes(flowwarden.train(table[:1500]).to_bytes(), "saved")
    picked = {t["task"]: t["classifier"] for t in model.facts["trials"] if t["picked"]}
    assert picked == {"detecting": "ensemble"}
    trees = flowwarden.evaluate(table[:1500], test=table[1500:], detector="lightgbm")
    assert flowwarden.evaluate(table[1500:], model)["roc_auc"] > trees["roc_auc"]


def test_compare_says_when_false_alarms_are_far_above_the_setting(table, caplog):
    flowwarden.compare(table, ["elm"], test=traffic(1, normal=300, flood=50))
    assert "far above" not in caplog.text
    drifted = traffic(1, flood=100).with_columns(label=pl.lit("normal"))
    flowwarden.compare(table, ["elm"], test=pl.concat([traffic(2, normal=300), drifted]))
    assert "far above the 1% that was set: elm 2" in caplog.text


def test_a_split_states_its_real_shares():
    copies = pl.concat([traffic(1, scan=1)] * 98)
    rows = pl.concat([traffic(normal=200, flood=100, scan=2), copies])
    note = flowwarden.evaluate(rows, detector="stump")["notes"][0]
    assert note.endswith("not tested on the 30% that was asked for: scan 2.0%.")
