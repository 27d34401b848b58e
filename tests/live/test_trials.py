"""Short forms of the benchmark's trials."""

from lab.trials import ATTACKS, attack_trial, kill_trial, outage_trial


def test_five_attacks_reach_a_webhook_as_a_scan_sees_them(root, tmp_path):
    trial = attack_trial(tmp_path, ATTACKS)
    assert None not in trial.seconds_to_webhook.values(), trial.seconds_to_webhook
    assert trial.differences() == []


def test_a_followed_log_survives_being_killed(tmp_path):
    trial = kill_trial(tmp_path, kills=2)
    assert trial.counted == trial.written
    assert len(trial.incidents) == trial.scans > 1
    assert len(set(trial.printed)) == len(trial.printed)
    assert set(trial.printed) <= set(trial.delivered)
    assert 0 < trial.seconds_learned[0] <= trial.seconds_learned[1]


def test_a_receiver_that_was_down_gets_everything(tmp_path):
    made, received, _ = outage_trial(tmp_path, seconds=0.5)
    assert received == made != []
