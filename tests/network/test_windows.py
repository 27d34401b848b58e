"""The windows stay right as features and kinds of event are added."""

import gc

import numpy as np
import pytest

from flowwarden.incidents.window_features import MINUTE, SCALES
from flowwarden.network.windows import window_state
from flowwarden.network.windows.event_counts import SURE_OWNERS
from flowwarden.network.windows.windows import Windows
from flowwarden.records import Batch, EventKind
from tests.network.traffic import BROKER, START, Traffic, sensor


@pytest.mark.parametrize("feature", [31, 32, window_state.MAX_FEATURES - 1])
def test_a_late_feature_is_reported_at_each_limit(monkeypatch, feature):
    shape = (window_state.MAX_FEATURES, len(SCALES))
    monkeypatch.setattr(window_state, "SHAPE", shape)
    windows, traffic = Windows(), Traffic()
    windows.expect([np.full((1, 2, *shape), limit) for limit in (1000, 2000)], [], [])
    traffic.flow(0, sensor(0), BROKER, 80)
    (batch,) = traffic.batches()
    client, reports = 2, []
    for tick, count in enumerate((999, 1001, 1002, 2001), START):
        batch.activity["tick"] = tick
        list(windows.take(Batch(tick, batch.activity)))
        windows.state.counts[client, feature] = count
        windows.state.sides[client]["changed"] |= 1 << feature
        windows.report_again(client, 100)
        reports.append([row for turn in windows.take(Batch(tick + 1)) for row in turn.reports])
    assert reports == [[], [client], [], [client]]


@pytest.mark.parametrize("kind", [0, 9, 200, 255])
def test_an_unknown_kind_of_event_leaves_no_trace(kind):
    windows, traffic = Windows(), Traffic()
    traffic.event(0, kind, sensor(0), "text", value=0xA)
    turns = [turn for batch in traffic.batches() for turn in windows.take(batch)]
    assert [turn.sightings for turn in turns] == [[]]
    assert len(windows.devices) == 1


def test_a_minute_closes_whole_and_on_time_with_more_sides_than_are_handed_over_at_once():
    windows, traffic = Windows(), Traffic()
    windows.state = windows.state._replace(closed=windows.state.closed[:4])
    windows.clock["closed_scales"] = 1 << MINUTE
    last = 59 - START % 60
    for number in range(9):
        traffic.session(last, sensor(number), BROKER, 80)
    traffic.session(last + 1, sensor(0), BROKER, 80)
    turns = [turn for batch in traffic.batches() for turn in windows.take(batch)]
    assert sum(len(turn.closed) for turn in turns) == 10
    assert windows.starts[MINUTE] == START + last + 1


def test_forged_addresses_share_a_budget_that_hides_no_real_device_and_no_takeover():
    most, windows, traffic = window_state.MAX_DOUBTFUL_SIGHTINGS, Windows(), Traffic()
    forged = [f"10.0.{number >> 8}.{number & 255}" for number in range(most + 5)]
    for address in forged:
        traffic.event(0, EventKind.HARDWARE, address, value=0xA)
    traffic.connect(1, sensor(0), "sensor-0")
    traffic.event(2, EventKind.HARDWARE, forged[0], value=0xB)
    traffic.event(61, EventKind.HARDWARE, forged[-1], value=0xA)
    turns = [turn for batch in traffic.batches() for turn in windows.take(batch)]
    shown = [seen.address for turn in turns for seen in turn.sightings]
    assert shown == [*forged[:most], sensor(0), forged[0], forged[-1]]
    assert windows.clock["unsighted"] == 5


def test_a_flood_of_takeovers_is_shown_for_each_address_but_not_without_end():
    most, windows, traffic = window_state.MAX_DOUBTFUL_SIGHTINGS, Windows(), Traffic()
    forged = [f"10.0.{number >> 8}.{number & 255}" for number in range(most)]
    for address in forged:
        traffic.event(0, EventKind.HARDWARE, address, value=0xA)
    for mac in range(1, 9):
        traffic.event(mac, EventKind.HARDWARE, forged[0], value=0xA + mac)
    turns = [turn for batch in traffic.batches() for turn in windows.take(batch)]
    assert sum(len(turn.sightings) for turn in turns) == most + SURE_OWNERS - 1


def test_a_judges_tables_go_with_it(site):
    def tables():
        return sum(type(each) is Windows for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = tables()
        Traffic().run_plant(0, 300).scan(site)
        assert tables() == before
    finally:
        gc.enable()
