"""A new version takes over at the same tick, however the traffic is cut into batches."""

from contextlib import closing

from flowwarden.live.relearning import Learning, starting_model
from flowwarden.network.judge import Judge
from flowwarden.network.judge_options import LearningSchedule
from flowwarden.store.database import open_store
from tests.network.traffic import CAPTURE, Traffic, sensor


def test_batches_do_not_move_the_moment_of_learning(tmp_path):
    traffic = Traffic().run_plant(0, 3000)
    for at in (1100, 1300):  # Only a learned range makes this a flood.
        traffic.publish(at, sensor(at % 3), f"plant/{at % 3}/level", count=900)
    outcomes = []
    for ticks_each in (7, 10**9):
        with closing(open_store(tmp_path / str(ticks_each), create=True)) as store:
            version, model = starting_model(store, None)
            schedule = LearningSchedule(1200, 600)
            judge = Judge(model, CAPTURE, learning=True, schedule=schedule)
            learning = Learning(store, judge, version, schedule)
            told = [each for batch in traffic.batches(ticks_each) for each in judge.feed(batch)]
            outcomes.append((told, learning.version))
    assert outcomes[0] == outcomes[1]
    assert {tuple(each.sources) for each in outcomes[0][0]} == {(sensor(1),)}
    assert outcomes[0][1] == 4
