"""A damaged or locked store."""

import sqlite3
import threading
from contextlib import closing

import pytest

from flowwarden.packing import Packed
from flowwarden.store import connection, database
from flowwarden.store.answers import give_answer
from flowwarden.store.checkpoint import read_checkpoint, save_checkpoint
from flowwarden.store.database import FILE_NAME, StoreError, open_store
from flowwarden.store.scans import ScanRecord
from flowwarden.store.stored_incidents import open_incidents, save_incidents
from flowwarden.store.stored_labels import read_lessons
from flowwarden.store.stored_models import model_versions
from tests.store.samples import incident

READERS = {
    "checkpoint": read_checkpoint,
    "labels": read_lessons,
    "facts": model_versions,
    "incident_records": open_incidents,
}


@pytest.fixture
def folder(tmp_path):
    with closing(open_store(tmp_path, create=True)) as store:
        save_incidents(store, [incident(str(number)) for number in range(40)])
        give_answer(store, ["1"], "normal", "ana")
        save_checkpoint(store, Packed())
        store.set_fact("model", {"version": 1, "pinned": False})
    return tmp_path


def plain(folder):
    path = folder / FILE_NAME
    return closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False))


@pytest.mark.parametrize("table", READERS)
def test_a_damaged_page_is_explained(folder, table):
    with plain(folder) as other:
        (page,) = other.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,))
    with (folder / FILE_NAME).open("r+b") as file:
        file.seek((page[0] - 1) * 4096)
        file.write(b"\xff" * 4096)
    with pytest.raises(StoreError, match="damaged"), closing(open_store(folder)) as store:
        READERS[table](store)
    with pytest.raises(StoreError, match="damaged"):
        ScanRecord(folder)


@pytest.mark.parametrize("damage", [b"}}}", b"\xff\xff\xff"])
def test_damage_inside_a_later_row_is_explained(folder, damage):
    file = folder / FILE_NAME
    file.write_bytes(file.read_bytes().replace(b'{"id": "39"', damage + b'd": "39"'))
    with pytest.raises(StoreError, match="damaged"), closing(open_store(folder)) as store:
        open_incidents(store)


def test_a_lock_stops_a_scan_before_it_begins_but_a_watch_outlives_it(folder, monkeypatch, caplog):
    monkeypatch.setattr(connection, "SECONDS_TO_WAIT_FOR_A_WRITER", 0)
    monkeypatch.setattr(database, "SECONDS_A_TRY", 0.01)
    stop = threading.Event()
    with plain(folder) as other, closing(open_store(folder, wait_until=stop)) as watched:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            ScanRecord(folder)
        threading.Timer(0.2, other.execute, ["ROLLBACK"]).start()
        watched.set_fact("written", True)
        assert watched.fact("written")
        assert "waiting for another program" in caplog.text
        other.execute("BEGIN IMMEDIATE")
        stop.set()
        with pytest.raises(StoreError, match="locked"):
            watched.set_fact("written", False)
