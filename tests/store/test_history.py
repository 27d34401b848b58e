"""Several scans, and several sites, in one store."""

from contextlib import closing

import pytest

from flowwarden.store.answers import give_answer
from flowwarden.store.database import open_store
from flowwarden.store.inventory import conversations_of, find_devices, inventory_entry
from flowwarden.store.notes import add_note, read_notes
from flowwarden.store.scans import ScanRecord
from flowwarden.store.scope import Scope
from flowwarden.store.search import Search, find_incidents, incident_rows
from flowwarden.store.stored_incidents import acknowledge
from flowwarden.store.stored_models import model_versions
from flowwarden.store.story import read_story
from flowwarden.store.traffic_history import read_timeline
from flowwarden.text import DAY, SECOND
from tests.console.samples import NOW, conversation, habit
from tests.store.samples import NOON, NumberedModel, batch, device, incident

MINUTE = range(NOON, NOON + 60)


class SiteModel(NumberedModel):
    knows_site = True


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path, create=True)) as opened:
        yield opened


def scan(store, *incidents, traffic=None, devices=(), model=NumberedModel, site=""):
    record = ScanRecord(store.folder, site)
    record.traffic.add(traffic or batch(MINUTE))
    record.save(incidents, model(1), devices)
    return record.lessons


def closed(id, **changes):
    return incident(id, status="closed", **changes)


def stored(store, scope=None):
    rows = incident_rows(store, find_incidents(store, Search(), scope or Scope()))
    return {row["id"]: row for row in rows}


def rates(store, scope=None, device=0):
    return [bucket.rate for bucket in read_timeline(store, scope or Scope(), device).buckets]


def test_a_scan_with_a_model_replaces_one_without_and_keeps_what_people_did(store):
    others = [closed(id, sources=[id]) for id in ("cleared", "noted")]
    scan(store, closed("first"), *others)
    give_answer(store, ["first"], "theft", "ana")
    acknowledge(store, ["first"], "ana")
    for id in ("first", "noted"):
        add_note(store, id, "Called the vendor.", "ana")
    scan(store, closed("again", start=NOW + 2 * SECOND), model=SiteModel)
    assert stored(store).keys() == {"again", "noted"}
    assert [stored(store)["again"][key] for key in ("label", "acknowledged_by")] == ["theft", "ana"]
    assert len(read_notes(store, "again")) == 1
    assert rates(store) == [180]


def test_a_scan_with_no_model_loses_nothing_that_a_model_found(store):
    scan(store, closed("both"), closed("subtle", sources=["10.0.0.7"]), model=SiteModel)
    scan(store, closed("again"))
    assert stored(store).keys() == {"again", "subtle"}


def test_another_capture_of_the_same_minutes_adds_its_traffic_and_clears_nothing(store):
    scan(store, closed("here"))
    for _ in range(2):
        scan(store, traffic=batch(MINUTE, source="10.0.0.8"), model=SiteModel)
    assert stored(store).keys() == {"here"}
    assert rates(store) == [360]


def test_a_later_scan_adds_to_what_is_known_of_a_device(store):
    usual = [{"feature": "client.publishes.60s", "value": 12}]
    first = {"protocols": ["profinet"], "usual": usual, "conversations": [conversation("10.0.0.1")]}
    scan(store, devices=[device("10.0.0.9", name="pump", habits=[habit("topic", "a")], **first)])
    later = {"id": "by its MAC", "mac": "00:1b:1b:00:00:01", "known": False, "usual": []}
    scan(
        store, devices=[device("10.0.0.9", conversations=[conversation("a.example", 443)], **later)]
    )
    (number,) = find_devices(store, Scope())
    pump = inventory_entry(store, number)
    assert (pump.name, pump.known, pump.role) == ("pump", True, "MQTT sensor")
    assert pump.protocols == ["https", "mqtt", "profinet"]
    assert pump.vendor.startswith("Siemens")
    assert {c.peer for c in conversations_of(store, number, Scope())} == {"10.0.0.1", "a.example"}
    assert store.decoded(store.value("SELECT usual FROM devices")) == usual


def test_what_a_device_stated_is_kept_until_it_states_otherwise(store):
    for stated in ({"model": "M340", "firmware": "2.6", "role": "HMI"}, {"firmware": "3.1"}, {}):
        scan(store, devices=[device("10.0.0.9", stated=stated)])
    (number,) = find_devices(store, Scope(), "m340")
    found = inventory_entry(store, number)
    assert (found.model, found.firmware, found.serial, found.role) == ("M340", "3.1", "", "HMI")
    assert store.value("SELECT role FROM devices") == ""  # which only the site file gives


def test_two_devices_that_had_one_address_in_turn_keep_their_own_traffic_and_incidents(store):
    for day, mac in enumerate(("00:00:00:00:00:01", "00:00:00:00:00:02")):
        start, ticks = NOW + day * DAY, [NOON + day * 86_400] * (day + 1)
        holder = device("10.0.0.9", id=mac, mac=mac, first_seen=start, last_seen=start)
        found = closed(f"day {day}", start=start, end=start)
        scan(store, found, traffic=batch(ticks), devices=[holder])
    for day, number in enumerate(find_devices(store, Scope())):
        steps = read_story(store, Scope(1), ["10.0.0.9"], number).steps
        assert [step.incident["id"] for step in steps if step.incident] == [f"day {day}"]
        assert sum(filter(None, rates(store, device=number))) == 3 * (day + 1)


def test_a_flood_keeps_its_rate_beside_a_capture_from_years_before(store):
    scan(store, traffic=batch([NOON - 3 * 365 * 86_400]))
    scan(store, traffic=batch(range(NOON, NOON + 120), src_packets=999))
    assert (rates(store)[0], set(rates(store)[1:-1]), rates(store)[-1]) == (3, {None}, 60_000)
    assert rates(store, Scope(since=NOW - DAY)) == [60_000, 60_000]


def test_sites_that_reuse_addresses_stay_apart(store):
    for site in ("north", "south", "south"):
        scan(store, closed("a1").at_site(site), devices=[device("10.0.0.9", name=site)], site=site)
    north, south = (Scope.of(store, name) for name in ("north", "south"))
    assert sorted(row["site"] for row in stored(store).values()) == ["north", "south"]
    assert [inventory_entry(store, n).name for n in find_devices(store, south)] == ["south"]
    assert (rates(store, north), rates(store, south), rates(store)) == ([180], [180], [360])
    give_answer(store, stored(store, south), "normal", "ana")
    assert [len(scan(store, site=name)) for name in ("north", "south")] == [0, 1]
    assert [(each["site"], each["in_use"]) for each in model_versions(store)] == [
        ("north", True),
        ("south", True),
    ]


def test_naming_the_only_site_keeps_its_labels(store):
    scan(store, closed("a1"))
    give_answer(store, ["a1"], "normal", "ana")
    assert [len(scan(store, site=name)) for name in ("north", "")] == [1, 1]
    assert stored(store)["a1"]["site"] == "north"


def test_another_attacker_of_the_same_second_and_target_replaces_nobody(store):
    for source in ("10.0.0.66", "10.0.0.67", "10.0.0.67"):
        scan(store, closed("same", sources=[source]))
    query = "SELECT address FROM incident_addresses WHERE role = 'source' ORDER BY 1"
    assert [address for (address,) in store.execute(query)] == ["10.0.0.66", "10.0.0.67"]
