import json

import numpy as np
import polars as pl
import pytest

from flowwarden.errors import InputError
from flowwarden.readings.evaluation.labelled_attacks import evaluate_readings, event_scores
from flowwarden.readings.judging.table_judge import learn_readings
from tests.readings.test_tables import FORGED, ROW, TRAINING

HOURS = np.arange(20) * 3600 * 10**9
TRUTH = np.array([0] * 4 + [1] * 4 + [0] * 6 + [1] * 2 + [-1] * 4)


def test_s_against_a_worked_example():
    flagged = np.isin(np.arange(20), [0, 5, 6, 7, 19])
    scores = event_scores(HOURS, TRUTH, flagged)
    assert scores["S_TTD"] == 1 - (1 / 4 + 1) / 2
    assert scores["S_CLF"] == pytest.approx((3 / 6 + 9 / 10) / 2)
    assert scores["S"] == pytest.approx((0.375 + 0.7) / 2)
    assert (scores["events_found"], scores["hours_to_detection"]) == (1, 1)


def test_alarming_all_the_time_scores_three_quarters():
    assert event_scores(HOURS, TRUTH, np.ones(20, bool))["S"] == 0.75


def test_with_no_attack_there_is_no_s():
    assert event_scores(HOURS, np.zeros(20), np.zeros(20, bool))["S"] is None


@pytest.mark.parametrize("trained", [True, False])
def test_the_report_has_baselines_and_plots_the_sensors(tmp_path, trained):
    odd = {"pressure_2": "<b>$p_2$"}
    training = TRAINING.rename(odd)
    labelled = FORGED.rename(odd).with_columns(truth=ROW.is_between(500, 579).cast(pl.Int8))
    model, page = learn_readings(training, "regression"), tmp_path / "report.html"
    result = evaluate_readings(model, labelled, "truth", (), page, training if trained else None)
    assert [d["detector"] for d in result["detectors"]] == [
        "flowwarden",
        "Isolation Forest",
        "PCA",
        "Nearest neighbour",
    ]
    assert result["S"] > 0.97 and result["attacks"][0]["sensors_named"].startswith("<b>")
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert page.read_text().count("<img") == 2 and "<b>" not in page.read_text()
    with pytest.raises(InputError, match="no labels"):
        evaluate_readings(model, training)
