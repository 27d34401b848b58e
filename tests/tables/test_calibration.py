import numpy as np
import pytest

from flowwarden.learning.calibration import Calibration, threshold_for
from flowwarden.packing import Packed

SCORES = np.random.default_rng(0).exponential(size=20_000)


def test_p_values_follow_the_true_tail_past_the_last_score():
    calibration = Calibration.unpack(Packed.from_bytes(Calibration.fit(SCORES).pack().to_bytes()))
    scores = np.array([1.0, 4.0, 20.0, 40.0])
    assert calibration.surprise(scores) == pytest.approx(scores, rel=0.12)
    assert calibration.p_values(calibration.threshold(1e-9)) == pytest.approx(1e-9)


@pytest.mark.parametrize("held_out", [20, 200])
def test_thresholds_keep_the_false_alarm_rate(held_out):
    rates = [np.exp(-threshold_for(scores, 0.01)) for scores in SCORES.reshape(-1, held_out)]
    assert 0.005 < np.mean(rates) < 0.02


def test_tied_scores_are_not_alarms():
    assert threshold_for(np.ones(500), 0.01) == 1
    assert Calibration.fit(np.ones(500)).p_values(np.array([1.0, 9.0])).round(2).tolist() == [1, 0]
