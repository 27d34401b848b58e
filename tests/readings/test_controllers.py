"""The points of controllers that can have no sensor are passed over, and no others are."""

import pytest

from flowwarden.readings import readings
from flowwarden.readings.judging.message_judge import ReadingJudge, ReadingLearner
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.industrial import messages as m
from tests.packets.build import Connection

FIRST, SECOND = "10.0.0.8", "10.0.0.9"


def polled(tmp_path, values):
    """Both controllers give each value in turn, in two registers."""
    connections = [Connection(502, server=server).open() for server in (FIRST, SECOND)]
    for value in values:
        for connection in connections:
            connection.send(m.modbus(3, 0, 2)).reply(m.registers(value, value)).wait(1)
    return CaptureSource([m.saved(tmp_path, *connections)], bodies=True).batches()


@pytest.mark.parametrize(("room", "judged"), [(4, {FIRST, SECOND}), (2, {FIRST})])
def test_those_that_found_room_are_learned_and_judged(tmp_path, monkeypatch, room, judged):
    monkeypatch.setattr(readings, "MAX_SENSORS", room)
    learner, usual = ReadingLearner(), [100 + step * 7 % 11 for step in range(600)]
    for batch in polled(tmp_path, usual):
        learner.feed(batch)
    model = learner.model()
    assert (len(model.names), model.origin["readings"]) == (room, pytest.approx(600 * room, abs=4))
    judge = ReadingJudge(model)
    found = [each for batch in polled(tmp_path, usual + [3000] * 9) for each in judge.feed(batch)]
    assert {target.split()[0] for each in found for target in each.targets} == judged
