"""The totals of traffic, against sums that are worked out row by row."""

import pickle
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from flowwarden.records import (
    ACTIVITY,
    ANSWERED,
    EVENT,
    OPENED,
    TCP,
    Batch,
    EventKind,
    address_halves,
)
from flowwarden.store import total_tables, traffic
from flowwarden.store.database import open_store
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.traffic import TrafficTally
from flowwarden.text import SECOND
from tests.store.samples import NOON, batch, device

DEVICES = ["10.0.0.9", "10.0.0.1", "2001:db8::1", "fe80::1"]


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path, create=True)) as opened:
        save_devices(opened, map(device, DEVICES))
        yield opened


def stored(store, query, *batches):
    tally = TrafficTally(store)
    for each in batches:
        tally.add(each)
    tally.write(store)
    return [tuple(row) for row in store.execute(query)]


def messages(kind, texts, server="10.0.0.1"):
    """From 10.0.0.9. Equal texts share their bytes, as the answers of one DNS message do."""
    starts, events = {}, np.zeros(len(texts), EVENT)
    text = bytearray(b"".join(half.to_bytes(8) for half in address_halves(server)))
    for each in dict.fromkeys(texts):
        starts[each] = len(text)
        text += each.encode()
    events["tick"], events["time"], events["kind"] = NOON, NOON * SECOND, kind
    events["src_high"], events["src_low"] = address_halves("10.0.0.9")
    events["dst_high"], events["dst_low"] = address_halves("10.0.0.1")
    events["text_start"], events["text_size"] = [starts[t] for t in texts], list(map(len, texts))
    events["text_hash"], events["from_client"] = list(map(hash, texts)), True
    events["detail_size"], events["value"] = 16, 7
    return Batch(NOON + 1, events=events, text=np.frombuffer(text, np.uint8))


@pytest.mark.parametrize("parts", [1, 7])
def test_links_and_minutes_are_the_sums_of_their_rows(store, parts):
    random, count = np.random.default_rng(0), 6000
    addresses = DEVICES * 200 + [f"192.0.{n // 200}.{n % 200}" for n in range(800)]
    rows = np.zeros(count, ACTIVITY)
    rows["tick"] = NOON + np.arange(count)
    rows["first"] = rows["last"] = rows["tick"] * SECOND
    rows["protocol"], rows["marks"] = TCP, OPENED
    rows["src_packets"], rows["dst_port"] = random.integers(1, 4, (2, count))
    links, spans = Counter(), Counter()
    for row, ends in zip(rows, random.choice(addresses, (count, 2)).tolist(), strict=True):
        (row["src_high"], row["src_low"]), (row["dst_high"], row["dst_low"]) = map(
            address_halves, ends
        )
        for direction, (own, peer) in (("out", ends), ("in", ends[::-1])):
            if own in DEVICES:
                links[own, direction, peer, row["dst_port"]] += row["src_packets"]
                for span in (60, 3600):
                    spans[own, span, row["tick"] // span * span] += row["src_packets"]
    query = "SELECT id, direction, l.address, port, packets FROM links l, devices ON device=number"
    found = stored(store, query, *(Batch(0, part) for part in np.array_split(rows, parts)))
    assert {row[:-1]: row[-1] for row in found} == links
    query = f"SELECT id, span, start / {SECOND}, packets FROM traffic, devices ON device = number"
    assert {row[:-1]: row[-1] for row in stored(store, query)} == spans
    peaks = "SELECT max(peak_packets), max(packets * (span = 60)) FROM traffic GROUP BY device"
    assert all(peak == busiest for peak, busiest in stored(store, peaks))


def test_many_long_topics_are_each_counted_once(store):
    topics = [f"{number:x>1000}" for number in range(500)]
    query = "SELECT topic, messages, bytes FROM topics"
    found = stored(store, query, messages(EventKind.PUBLISH, topics * 2))
    assert sorted(found) == sorted((topic, 2, 14) for topic in topics)
    assert stored(store, "SELECT DISTINCT publishes FROM traffic") == [(1000,)]


def test_a_server_has_its_latest_name_until_many_others_have_come(store, monkeypatch):
    monkeypatch.setattr(traffic, "MAX_NAMES", 2)
    servers = [f"192.0.2.{number}" for number in range(8)]
    answers = [messages(EventKind.DNS_ANSWER, ["old", f"n{s[-1]}"], s) for s in servers]
    calls = [batch([NOON + n], target=server) for n, server in enumerate(servers)]
    found = stored(store, "SELECT name FROM links ORDER BY address", *answers, *calls)
    assert [name for (name,) in found] == ["", "", "", "n3", "n4", "n5", "n6", "n7"]


def test_past_each_limit_the_least_give_way(store, monkeypatch):
    monkeypatch.setattr(traffic, "MAX_ROWS", 3)
    monkeypatch.setattr(traffic, "MAX_ADDRESSES_A_MINUTE", 1)
    monkeypatch.setattr(total_tables, "MAX_ENTRIES", 2)
    probes = [batch([NOON + n], target=f"192.0.2.{n}", src_packets=n, last=n) for n in range(2, 20)]
    answered = batch([NOON], marks=ANSWERED)
    query = "SELECT address FROM links WHERE direction = 'out'"
    assert stored(store, query, answered, *probes) == [("10.0.0.1",), ("192.0.2.19",)]
    query = "SELECT id FROM traffic, devices ON device = number WHERE span = 60"
    assert stored(store, query) == [("10.0.0.9",)]


def test_a_tally_goes_on_in_another_process(store):
    tally = TrafficTally(np.empty(0, np.int64))
    tally.add(batch([NOON]))
    (tally := pickle.loads(pickle.dumps(tally))).add(batch([NOON + 1]))
    tally.write(store)
    assert stored(store, "SELECT DISTINCT packets FROM traffic") == [(6,)]
