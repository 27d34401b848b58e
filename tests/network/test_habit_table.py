"""Maturity grows with the time heard, and falls when keys come and go."""

import pytest

from flowwarden.incidents.evidence_table import Maturity
from flowwarden.network.habit_table import OPERATION, PEER, SORTS, HabitTable

DESKTOP, PLUG, DAY = "10.0.0.8", "10.0.0.9", 86_400


@pytest.fixture
def table():
    table = HabitTable()
    table.is_learning = True
    table.watch_for(SORTS)
    return table


def calls_its_cloud(table, device, start, end):
    for tick in range(start, end + 1, 60):
        table.note(device, PEER, "cloud tcp/443", tick)


def test_a_desktop_that_wakes_up_is_young_again_in_its_peers_alone(table):
    calls_its_cloud(table, DESKTOP, 0, DAY)
    calls_its_cloud(table, PLUG, 0, DAY)
    first = table.note(DESKTOP, PEER, "site-0 tcp/443", DAY + 1)
    assert table.surprise_of(first, PEER, DAY + 1) == Maturity.ESTABLISHED
    for number in range(1, 20):
        table.note(DESKTOP, PEER, f"site-{number} tcp/443", DAY + 1 + number)
        table.note(DESKTOP, OPERATION, f"read {number}", DAY + 1 + number)
    assert table.surprise_of(first, PEER, DAY + 30) == Maturity.YOUNG
    assert table.maturity(DESKTOP, OPERATION) == Maturity.ESTABLISHED
    assert table.maturity(PLUG, PEER) == Maturity.ESTABLISHED


def test_six_weeks_away_make_a_plug_no_better_known(table):
    calls_its_cloud(table, PLUG, 0, 120)
    calls_its_cloud(table, PLUG, 42 * DAY, 42 * DAY + 60)
    assert table.maturity(PLUG, PEER) == Maturity.YOUNG
    calls_its_cloud(table, PLUG, 42 * DAY + 120, 42 * DAY + 600)
    assert table.maturity(PLUG, PEER) == Maturity.STEADY
