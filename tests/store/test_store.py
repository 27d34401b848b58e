from contextlib import closing

import numpy as np
import pytest

from flowwarden.errors import InputError
from flowwarden.packing import Packed
from flowwarden.store.checkpoint import read_checkpoint, save_checkpoint
from flowwarden.store.database import FILE_NAME, open_store
from flowwarden.store.scans import ScanRecord
from flowwarden.store.stored_health import read_health, save_health
from flowwarden.store.stored_incidents import (
    acknowledge,
    incident_parties,
    read_incident,
    report_revisions,
)
from flowwarden.store.stored_models import add_model, chosen_model, model_versions, roll_back
from tests.store.samples import NOON, NumberedModel, batch, device, incident


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path / "state", create=True)) as opened:
        yield opened


def scan(store, *batches):
    record = ScanRecord(store.folder)
    for each in batches:
        record.traffic.add(each)
    record.save([incident()], NumberedModel(1), [device("10.0.0.9")])


def traffic(store, span, address):
    number = store.value("SELECT number FROM devices WHERE address = ?", address) if address else 0
    query = "SELECT packets, bytes, connections FROM traffic WHERE span = ? AND device = ?"
    return [tuple(row) for row in store.execute(query, (span, number))]


def test_only_its_owner_can_read_it(store):
    report_revisions(store, [incident()])
    assert all(not path.stat().st_mode & 0o077 for path in [store.folder, *store.folder.iterdir()])


def test_a_missing_damaged_or_newer_store_is_explained(store, tmp_path):
    with pytest.raises(InputError, match="holds no flowwarden store"):
        open_store(tmp_path)
    (tmp_path / FILE_NAME).write_text("not a database, " * 20)
    with pytest.raises(InputError, match="damaged"):
        open_store(tmp_path)
    store.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="upgrade"):
        open_store(store.folder)


def test_each_revision_is_reported_once(store):
    first, second = incident(), incident(revision=2, summary="More.")
    assert report_revisions(store, [first]) == [first]
    assert report_revisions(store, [first, second, first]) == [second]
    assert read_incident(store, "a1") == second
    assert store.value("SELECT count(*) FROM outbox") == 2


def test_a_revision_adds_and_drops_parties_and_a_late_closing_counts(store):
    first = incident(revision=5, more_sources=["a", "b"])
    second = incident(status="closed", more_sources=["b", "c", "c"], targets=["a"])
    assert [each.revision for each in report_revisions(store, [first, second])] == [5, 6]
    assert incident_parties(store, "a1") == ({"10.0.0.9", "b", "c"}, {"a"})


def test_an_acknowledgement_lasts_until_the_severity_rises(store):
    report_revisions(store, [incident()])
    assert acknowledge(store, ["a1", "unknown"], "ada") == 1
    report_revisions(store, [incident(revision=2)])
    assert store.value("SELECT acknowledged_by FROM incidents") == "ada"
    report_revisions(store, [incident(revision=3, severity="high")])
    assert store.value("SELECT acknowledged_by FROM incidents") is None


def test_a_full_disk_is_explained_and_leaves_nothing_half_written(store):
    store.execute(f"PRAGMA max_page_count = {store.value('PRAGMA page_count') + 2}")
    with pytest.raises(InputError, match="disk is full"):
        report_revisions(store, [incident(str(number)) for number in range(100)])
    assert store.value("SELECT count(*) FROM incidents") == 0


def test_scanning_twice_stores_nothing_twice(store):
    scan(store, batch(range(NOON, NOON + 90)))
    scan(store, batch(range(NOON, NOON + 90)))
    assert traffic(store, 60, "") == [(180, 12000, 60), (90, 6000, 30)]
    assert traffic(store, 3600, "10.0.0.9") == [(270, 18000, 90)]
    assert traffic(store, 60, "10.0.0.1") == []  # not a device
    assert [store.value(f"SELECT count(*) FROM {t}") for t in ("incidents", "models")] == [1, 1]


def test_a_longer_scan_adds_only_what_is_new(store):
    scan(store, batch(range(NOON + 30, NOON + 60)))
    scan(store, batch(range(NOON, NOON + 45)), batch(range(NOON + 45, NOON + 100)))
    assert traffic(store, 3600, "") == [(300, 20000, 100)]


def test_a_rollback_holds_until_the_newest_version_is_chosen(store):
    assert [add_model(store, NumberedModel(n), "learned") for n in (1, 2, 1)] == [1, 2, 1]
    roll_back(store, 1, "ada")
    assert [row["pinned"] for row in model_versions(store)] == [True, False]
    roll_back(store, 2, "ada")
    assert chosen_model(store) == (2, False)
    with pytest.raises(InputError, match="no model version 7"):
        roll_back(store, 7, "ada")


def test_a_notice_keeps_its_start_and_then_ends(store):
    assert read_health(store)["status"] == "never run"
    save_health(store, {"status": "blind"}, {"drops": "5 packets"})
    since = read_health(store)["notices"][0]["since"]
    save_health(store, {"status": "blind"}, {"drops": "9 packets"})
    assert read_health(store)["notices"] == [
        {"cause": "drops", "since": since, "text": "9 packets"}
    ]
    save_health(store, {"status": "watching"}, {})
    assert read_health(store)["notices"] == []


def test_a_checkpoint_comes_back_as_it_was_and_damage_is_noticed(store):
    arrays = {
        "a": np.arange(12.0).reshape(3, 4).T,
        "none": np.zeros((0, 2), "u2"),
        "0": np.array(7),
    }
    save_checkpoint(store, Packed({"position": [1]}, arrays))
    restored = read_checkpoint(store)
    assert restored.facts == {"position": [1]}
    for name, array in arrays.items():
        np.testing.assert_array_equal(restored.arrays[name], array, strict=True)
    store.execute("UPDATE checkpoint SET state = substr(state, 1, 300)")
    with pytest.raises(ValueError):
        read_checkpoint(store)
