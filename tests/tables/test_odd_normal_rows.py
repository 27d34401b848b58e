"""A few odd or mislabelled normal rows must not silence a detector."""

import numpy as np
import polars as pl
import pytest

import flowwarden
from flowwarden.classify.training.alarm import credible
from flowwarden.learning.model_file import model_from_bytes
from tests.tables.conftest import traffic

ROW = pl.int_range(pl.len())


def connections(seed, kinds):
    """Floods, usual normal rows, and `kinds` of long connection, each unlike any other row."""
    random = np.random.default_rng(seed)
    centres = np.r_[np.zeros((300, 8)), np.ones((900, 8))]
    centres = np.r_[centres, random.normal(2, 4, (kinds, 8)).repeat(6, axis=0)]
    rows = np.exp(5 + centres + random.normal(0, 0.1, centres.shape))
    return pl.DataFrame(rows).with_columns(
        flow_id=pl.when(ROW < 1200).then(ROW).otherwise(1200 + ROW // 6),
        label=pl.when(ROW.is_between(300, 1199)).then(pl.lit("flood")).otherwise(pl.lit("normal")),
    )


@pytest.mark.parametrize("detector", ["elm", "online-elm", "autoencoder-nb", "linear-svm"])
def test_new_kinds_of_normal_row_are_no_attacks(detector):
    trained = flowwarden.train(connections(0, 20), detector=detector)
    result = flowwarden.evaluate(connections(1, 20), model_from_bytes(trained.to_bytes(), "saved"))
    assert result["attack_recall"] > 0.97
    assert result["false_alarm_rate"] < 0.02


def test_where_normal_rows_hold_no_surprises_a_far_row_may_be_an_attack():
    model = flowwarden.train(connections(0, 0), detector="linear-svm")
    heavier = connections(1, 0).filter(label="flood").with_columns(pl.col("^column.*$") * 50)
    assert model.predict(heavier)["is_attack"].all()


def test_a_row_that_is_taught_as_an_attack_becomes_a_known_one():
    model = flowwarden.train(connections(0, 20), detector="online-elm")
    row, flood = np.full((1, 8), -6, np.float32), np.array([1])
    classifier = model.update.applied(model.decider.classifier, row, flood)
    assert model.decider.decide(row)[0] == 0
    assert model.decider.taught(classifier, row, flood).decide(row)[0] == 1


@pytest.mark.parametrize("detector", ["online-elm", "autoencoder-nb", "lightgbm", "auto"])
def test_attacks_that_are_labelled_normal_do_not_hide_the_rest(detector):
    wrong = traffic(5, flood=24).with_columns(label=pl.lit("normal"))
    model = flowwarden.train(pl.concat([traffic(normal=800, flood=2000), wrong]), detector=detector)
    result = flowwarden.evaluate(traffic(1, normal=1000, flood=300), model)
    assert result["attack_recall"] > 0.9
    assert result["false_alarm_rate"] < 0.03


def test_classes_that_merely_overlap_keep_the_rate_that_was_set():
    random = np.random.default_rng(0)
    for shift in (0, 1, 2, 4):
        assert credible(random.normal(size=3000), random.normal(shift, size=2000), 0.01).all()


@pytest.mark.parametrize("detector", ["mayfly-elm", "online-elm"])
def test_nf_bot_iot(data, detector):
    result = flowwarden.evaluate(data / "tables/nf-bot-iot", detector=detector)
    assert result["attack_recall"] > 0.85
    assert result["false_alarm_rate"] < 0.05
