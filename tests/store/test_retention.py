import time
from contextlib import closing

import pytest

from flowwarden.errors import InputError
from flowwarden.store.database import FILE_NAME, open_store
from flowwarden.store.outbox import resume_delivery, save_delivery
from flowwarden.store.retention import DAY, Retention, prune
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_incidents import report_revisions, save_incidents
from flowwarden.store.stored_models import add_model, roll_back
from flowwarden.store.traffic import TrafficTally
from flowwarden.text import SECOND
from tests.store.samples import NOON, NumberedModel, batch, device, incident


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path, create=True)) as opened:
        save_incidents(opened, [incident("labelled", status="closed"), incident("open")])
        opened.execute(
            "INSERT INTO labels (site, answer, incident, kind, device, author, created, evidence) "
            "VALUES (1, 1, 'labelled', 'normal', '', 'ada', 0, '{}')"
        )
        yield opened


def column(store, query):
    return sorted(row[0] for row in store.execute(query))


def test_age_drops_closed_incidents_but_no_label(store):
    save_incidents(store, [incident("old", status="closed")])
    store.execute("UPDATE incidents SET stored_at = ?", (time.time_ns() - 91 * DAY,))
    save_incidents(store, [incident("just scanned", status="closed")])
    prune(store, Retention(), time.time_ns())
    assert column(store, "SELECT id FROM incident_records") == ["just scanned", "labelled", "open"]
    assert column(store, "SELECT incident FROM labels") == ["labelled"]


def test_size_drops_the_oldest_and_shrinks_the_file(store):
    closed = [incident(f"{n:04}", status="closed", summary="word " * 400) for n in range(1500)]
    save_incidents(store, closed)
    prune(store, Retention(max_megabytes=3), NOON * SECOND)
    store.execute("PRAGMA wal_checkpoint")
    assert 1e6 < (store.folder / FILE_NAME).stat().st_size <= 3e6
    kept = column(store, "SELECT id FROM incidents")
    assert kept[0] > "0500"
    assert kept[-3:] == ["1499", "labelled", "open"]


def test_the_outbox_keeps_what_any_output_still_lacks(store):
    resume_delivery(store, "slow")
    report_revisions(store, [incident(revision=n) for n in (1, 2, 3)])
    save_delivery(store, "slow", 1)
    save_delivery(store, "quick", 3)
    prune(store, Retention(), NOON * SECOND)
    assert column(store, "SELECT position FROM outbox") == [2, 3]


def test_a_device_keeps_its_hours_longer_than_its_minutes(store):
    save_devices(store, [device("10.0.0.9")])
    tally = TrafficTally(store)
    tally.add(batch([NOON]))
    tally.write(store)
    prune(store, Retention(), NOON * SECOND + 3 * DAY)
    assert column(store, "SELECT span || ' ' || device FROM traffic") == [
        "3600 0",
        "3600 1",
        "60 0",
    ]


def test_the_model_in_use_outlives_newer_ones(store):
    for number in range(40):
        add_model(store, NumberedModel(number), "learned")
    roll_back(store, 2, "ada")
    prune(store, Retention(), NOON * SECOND)
    assert column(store, "SELECT version FROM models") == [2, *range(11, 41)]


@pytest.fixture
def run_at(store, monkeypatch):
    """Starts with the machine's clock some days off, stores an incident, and prunes."""
    now = time.time_ns()

    def run(days):
        monkeypatch.setattr(time, "time_ns", lambda: now + round(days * DAY))
        with closing(open_store(store.folder, create=True)) as again:
            save_incidents(again, [incident(f"day {days}", status="closed")])
            prune(again, Retention(), time.time_ns())
        return column(store, "SELECT id FROM incidents WHERE id LIKE 'day%'")

    return run


@pytest.mark.parametrize("wrong", [365, -20_000])
def test_a_wrong_clock_ages_nothing(store, run_at, wrong):
    resume_delivery(store, "down")
    report_revisions(store, [incident("queued")])
    for days in (0, wrong, wrong + 0.5, 1):
        kept = run_at(days)
    assert len(kept) == 4
    assert len(column(store, "SELECT position FROM outbox")) == 1


def test_after_a_long_pause_age_counts_again(run_at):
    run_at(0)
    assert "day 0" in run_at(100)
    for days in range(101, 150):
        kept = run_at(days)
    assert "day 0" not in kept and "day 100" in kept


def test_an_emptied_store_is_refused_and_its_evidence_outlives_it(tmp_path):
    open_store(tmp_path, create=True).close()
    (tmp_path / "evidence").mkdir()
    (evidence := tmp_path / "evidence/0123456789abcdef.pcapng").write_bytes(b"packets")
    (tmp_path / FILE_NAME).write_bytes(b"")
    for create in (False, True):
        with pytest.raises(InputError, match="is empty"):
            open_store(tmp_path, create)
    (tmp_path / FILE_NAME).unlink()
    with closing(open_store(tmp_path, create=True)) as anew:
        prune(anew, Retention(), time.time_ns())
        assert evidence.exists()
        prune(anew, Retention(max_days=1e-12), time.time_ns())
    assert not evidence.exists()
