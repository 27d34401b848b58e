"""A reason's series is what was counted in its window, and never more than its sentence says."""

import re

import pytest

from flowwarden.records import ANSWERED, OPENED
from flowwarden.text import SECOND
from tests.network.traffic import BROKER, INTRUDER, START


def points(reason):
    return [(time / SECOND - START, value) for time, value, *_ in reason.series]


@pytest.mark.parametrize("start", [100, 3500])
@pytest.mark.parametrize(("gap", "count"), [(0.1, 2000), (1.5, 300), (20, 80)])
def test_steady_guessing_is_counted_in_its_window(plant, start, gap, count):
    times = [start + gap * attempt for attempt in range(count)]
    for at in times:
        plant.connect(at, INTRUDER, "guess", code=5)
    (incident,) = plant.scan()
    reason = incident.reasons[0]
    window, series = int(reason.feature.rpartition(".")[2][:-1]), points(reason)
    real = [sum(time - window <= at < time for at in times) for time, _ in series]
    missed = 5 if (start, gap) == (3500, 20) else 1  # Too few to notice before the hour ended.
    assert [value for _, value in series] == pytest.approx(real, rel=0.1, abs=missed)
    assert series[-1][0] == pytest.approx(times[-1], abs=gap + 1)


@pytest.mark.parametrize("start", [100, 116, 3597])
def test_a_burst_is_not_scaled_up_to_its_window(plant, start):
    for port in range(1, 959):
        plant.refused(start + port / 120, INTRUDER, BROKER, port)
    (incident,) = plant.scan()
    reason = incident.reasons[0]
    quoted = int(re.search(r"probed ([\d,]+)", reason.text)[1].replace(",", ""))
    assert 0.9 * quoted <= max(value for _, value in points(reason)) <= quoted <= 958


def test_held_connections_only_rise(plant):
    for number in range(400):
        plant.flow(100 + number / 2, INTRUDER, BROKER, 80, OPENED | ANSWERED, src_port=number)
    (incident,) = plant.scan()
    values = [value for _, value in points(incident.reasons[0])]
    assert values == sorted(values)
    assert (values[0], values[-1]) == (0, 400)
