import numpy as np
import polars as pl

from flowwarden.api.learn import learn
from flowwarden.api.scan import find_incidents
from flowwarden.store.answers import give_answer


def readings(day, level_offset=0.0):
    """A day of a tank, whose level is off for half an hour."""
    random, minutes = np.random.default_rng(day), np.arange(1440)
    cycle = np.sin(minutes / 15)
    offset = level_offset * ((minutes >= 600) & (minutes < 630))
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-03-01", "ms") + (1440 * day + minutes).astype("m8[m]"),
            "level": 50 + 3 * cycle + random.normal(0, 0.2, 1440) + offset,
            "flow": 20 + 5 * cycle + random.normal(0, 0.2, 1440),
        }
    )


def test_normal_excuses_a_sensors_offset_but_not_a_larger_or_an_opposite_one(empty):
    model = learn(pl.concat([readings(day) for day in range(3)]))

    def scan(day, offset):
        return find_incidents(readings(day, offset), model, state=empty.folder)

    (first,) = scan(4, 20)
    give_answer(empty, [first.id], "normal", "ana")
    assert [incident.summary for incident in scan(5, 20)] == []
    assert len(scan(6, 200)) == len(scan(7, -20)) == 1
