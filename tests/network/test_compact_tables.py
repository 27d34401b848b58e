"""The judge's compact tables, against the plain ones that they stand for."""

import numpy as np

from flowwarden.incidents.window_features import NAMES, SHAPE
from flowwarden.network.baselines.peaks import Peaks, restored_block
from flowwarden.network.detections import client_messages
from flowwarden.network.habit_table import FEW_ROWS, PEER, HabitTable
from flowwarden.network.inventory.heard_hosts import MAX_HOSTS, REPLACED_AFTER, HeardHosts
from flowwarden.network.windows.window_state import CLOSED
from flowwarden.packing import Packed
from flowwarden.records import EVENT, IPV4_PREFIX, Batch, EventKind


def test_peaks_are_the_highest_of_each_cell_whatever_is_merged_or_dropped():
    random, peaks, devices = np.random.default_rng(0), Peaks(), 9
    dense = np.zeros((64, devices, 2, *SHAPE), np.float32)
    for minute in range(64):
        closed, rows = np.zeros(30, CLOSED), random.integers(devices, size=30)
        closed["start"], closed["role"] = 60 * minute, random.integers(2, size=30)
        closed["scale"] = random.integers(SHAPE[1], size=30)
        closed["counts"] = random.normal(-100, 100, closed["counts"].shape)
        peaks.add(rows, closed)
        for row, window in zip(rows, closed, strict=True):
            cells = dense[minute, row, window["role"], :, window["scale"]]
            np.maximum(cells, window["counts"], out=cells)
    dense = dense.reshape(16, 4, *dense.shape[1:]).max(axis=1)
    assert (peaks.stacked(devices)[1] == dense).all()
    assert (restored_block(dense[0], NAMES) == peaks.blocks[0]).all()
    is_kept = np.arange(devices) % 2 == 0
    peaks.keep(is_kept)
    dense[:, 0] = np.maximum(dense[:, 0], dense[:, ~is_kept].max(axis=1))
    assert (peaks.stacked(is_kept.sum())[1] == dense[:, is_kept]).all()


def test_a_search_by_tag_gives_what_a_look_at_every_row_does():
    random, table = np.random.default_rng(0), HabitTable()
    table.is_learning = True
    for tick in range(1500):
        device, tag, key = "abc"[random.integers(3)], *map(str, random.integers((5, 3 * FEW_ROWS)))
        habit = table.note(device, PEER, key, tick, [tag])
        table.tag(habit, [tag])
        if tick % 50 == 0:
            table.refuse([habit.id])
        if tick % 400 == 0:
            table.drop(lambda each, device=device: each.device == device)
        rows = [each for each in table.of(device, PEER) if each.is_known and tag in each.tags]
        assert list(table.tagged(device, PEER, tag)) == rows
        if tick > 1000:
            assert table.holders(PEER, tag).get(device, []) == rows


def events_of(kind, count, **columns):
    events = np.zeros(count, EVENT)
    events["kind"], events["from_client"] = kind, True
    for name, values in columns.items():
        events[name] = values
    return events


def test_the_latest_messages_keep_their_client_ids_once_older_ones_are_dropped(monkeypatch):
    monkeypatch.setattr(client_messages, "MAX_MESSAGES", 16)
    kept, ports, text = client_messages.ClientMessages(), np.arange(4), np.array([*b"abcd"], "u1")
    names = {"text_hash": ports, "text_start": ports, "text_size": 1}
    connects = events_of(EventKind.CONNECT, 4, src_low=7, src_port=ports, **names)
    kept.add_connects(Batch(1, events=connects, text=text), np.arange(4))
    for time in range(1, 41):
        events = events_of(EventKind.PUBLISH, 2, src_low=(7, 8), src_port=time // 35, time=time)
        kept.add_messages(Batch(1, events=events), np.arange(2))
    assert kept.count_ids(kept.senders(7, EventKind.PUBLISH, (0, 39))) == {b"a": 10, b"b": 5}
    assert not len(kept.senders(8, EventKind.PUBLISH, (0, 39)))


def test_a_flood_of_hosts_makes_way_later_and_a_restart_keeps_the_others():
    def hear(hosts, tick, numbers):
        columns = {"tick": tick, "src_low": IPV4_PREFIX + np.array(numbers), "value": numbers}
        hosts.take(Batch(tick + 1, events=events_of(EventKind.HARDWARE, len(numbers), **columns)))

    hosts, restored = HeardHosts(), HeardHosts()
    hear(hosts, 1, [1])
    hear(hosts, 100, range(1, MAX_HOSTS + 10))
    assert len(hosts.hosts) == MAX_HOSTS
    hear(hosts, REPLACED_AFTER + 1, [1 << 24])
    restored.restore(Packed.from_bytes(hosts.pack().to_bytes()))
    hear(restored, REPLACED_AFTER + 2, [1])
    assert list(restored.hosts) == ["0.0.0.1", "1.0.0.0"]
    assert restored.hosts["0.0.0.1"] == (("00:00:00:00:00:01", 0), 1, REPLACED_AFTER + 2)
