"""A store that 0.1.0's `watch` wrote, of devices that log in with tokens which begin SECRET."""

import fcntl
import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from flowwarden.learning import model_file
from flowwarden.live.lock import sole_watcher
from flowwarden.live.relearning import starting_model
from flowwarden.network.user_names import Tokens, hashed
from flowwarden.packing import Packed
from flowwarden.sources.secrets.key_shapes import without_keys
from flowwarden.store import format_1, migration
from flowwarden.store.answers import undo_answer
from flowwarden.store.checkpoint import read_checkpoint
from flowwarden.store.database import FILE_NAME, StoreError, open_store
from flowwarden.store.inventory import find_devices, inventory_entry
from flowwarden.store.outbox import last_position, queued_after, resume_delivery
from flowwarden.store.scope import Scope
from flowwarden.store.search import Search, find_incidents, incident_rows
from flowwarden.store.stored_incidents import read_incident
from flowwarden.store.stored_models import load_model, model_versions
from flowwarden.store.traffic import TrafficTally
from flowwarden.store.traffic_history import read_timeline
from tests.store.samples import batch

RELEASED = Path(__file__).parents[1] / "released/0.1.0/watched-store.sqlite.xz"
RENAMED = "0b205a7e870015d5"  # a scan that took the name `inventory` from a label


@pytest.fixture
def old(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress(RELEASED.read_bytes()))
    return tmp_path


def ask(folder, query):
    with closing(sqlite3.connect(folder / FILE_NAME, isolation_level=None)) as database:
        return database.execute(query).fetchall()


def test_it_opens_whole(old):
    kept = (
        "SELECT id, revision, status, kind, label, acknowledged_by, acknowledged_at FROM incidents",
        "SELECT id, answer, incident, kind, author, created, undone_by FROM labels",
        "SELECT version, created_at, origin FROM models",
        "SELECT position, stored_at FROM outbox",
        "SELECT span, sum(packets), sum(publishes), count(*) FROM traffic GROUP BY 1",
        "SELECT address, name, first_seen, known, usual FROM devices",
    )
    before = [sorted(ask(old, query)) for query in kept]
    with closing(open_store(old)) as store:
        assert [sorted(ask(old, query)) for query in kept] == before
        assert [queued.position for queued in queued_after(store, 2, 3)] == [3, 4, 5]
        assert (resume_delivery(store, "webhook 1"), last_position(store)) == (2, 10)
        assert [each["pinned"] for each in model_versions(store)] == [True, False]
        # The same --model as before is not news, so the rollback holds.
        assert starting_model(store, load_model(store, 1))[0] == 1
        assert model_versions(store)[0]["pinned"]
        assert read_checkpoint(store).facts["learning"]["learned_at"]
        (scan,) = incident_rows(store, find_incidents(store, Search("192.0.2.200")))
        assert (scan["label"], scan["acknowledged_by"]) == ("inventory", "release")
        broker = inventory_entry(store, find_devices(store, Scope(), "192.0.2.1")[0])
        assert broker.role == "MQTT broker"
        assert max(bucket.rate or 0 for bucket in read_timeline(store, Scope()).buckets) > 200
        assert store.value("PRAGMA integrity_check") == "ok"


def test_no_user_name_is_left_in_any_file(old):
    ask(old, "DELETE FROM outbox WHERE position < 7")  # leaves some in free pages
    assert b"SECRET" in (old / FILE_NAME).read_bytes()
    with closing(open_store(old)) as store:
        for file in old.iterdir():
            assert b"secret" not in file.read_bytes().lower(), file.name
        assert "SECRET" not in json.dumps(read_checkpoint(store).facts)
        assert read_incident(store, "f6bf018c4e3786fe").summary == (
            "192.0.2.13 logged in with a user name that is new for it."
        )


def test_an_empty_outbox_goes_on_from_its_last_position(old):
    ask(old, "DELETE FROM outbox")
    with closing(open_store(old)) as store:
        assert last_position(store) == 10


def test_a_name_that_was_taught_can_be_undone_and_old_traffic_is_not_counted_again(old):
    ((second, _), *_) = ask(old, "SELECT * FROM counted_ticks")
    with closing(open_store(old)) as store:
        undo_answer(store, store.value("SELECT answer FROM labels WHERE kind = 'inventory'"), "ana")
        assert read_incident(store, RENAMED).kind == "scan"
        before, tally = store.value("SELECT sum(packets) FROM traffic"), TrafficTally(store)
        tally.add(batch([second]))
        tally.write(store)
        assert store.value("SELECT sum(packets) FROM traffic") == before


def test_one_that_fails_or_is_still_watched_stays_as_it_was(old, monkeypatch):
    with (old / "watch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(StoreError, match="stop it"):
            open_store(old)
    with sole_watcher(old), pytest.raises(StoreError, match="stop it"):
        open_store(old)
    monkeypatch.setattr(format_1, "_device", lambda _: {}["damaged"])
    with pytest.raises(StoreError, match="damaged"):
        open_store(old)
    assert ask(old, "PRAGMA user_version") + ask(old, "SELECT count(*) FROM labels") == [(1,), (3,)]


def definitions(folder):
    return sorted(ask(folder, "SELECT name, sql FROM sqlite_master WHERE sql NOT NULL"))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_upgraded_store_has_the_tables_of_a_new_one(release, tmp_path):
    saved = RELEASED.parents[1] / release / "store.sqlite.xz"
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress(saved.read_bytes()))
    open_store(tmp_path).close()
    open_store(tmp_path / "new", create=True).close()
    assert definitions(tmp_path) == definitions(tmp_path / "new")
    assert ask(tmp_path, "PRAGMA user_version") == ask(tmp_path / "new", "PRAGMA user_version")


def test_a_table_that_gains_a_column_keeps_its_rows_and_references(tmp_path, monkeypatch):
    saved = RELEASED.parents[1] / "0.2.0/store.sqlite.xz"
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress(saved.read_bytes()))
    kept = ("SELECT number, id FROM devices", "SELECT * FROM sqlite_sequence")
    before = [sorted(ask(tmp_path, query)) for query in kept]
    schema = migration.SCHEMA.read_text().replace("vlan INTEGER,", "vlan INTEGER, room DEFAULT 7,")
    (tmp_path / "schema.sql").write_text(schema)
    monkeypatch.setattr(migration, "SCHEMA", tmp_path / "schema.sql")
    open_store(tmp_path).close()
    assert [sorted(ask(tmp_path, query)) for query in kept] == before
    assert ask(tmp_path, "SELECT DISTINCT room FROM devices") == [(7,)]
    assert ask(tmp_path, "PRAGMA foreign_key_check") == []
    assert "replaced" not in str(definitions(tmp_path))


UUID, UBIDOTS = "5ec2e7aa-1b2c-4d3e-8f40-a1b2c3d4e5f6", "BBFF-x7Kq2Lm9_k-9Qz8xY7wV"


@pytest.mark.parametrize(
    "token", [UUID, "BBFF-3f9a1c7e5b2d8046af13ce57bd92e0c4", "k7x2m9q4w8z3j6v5"]
)
@pytest.mark.parametrize("as_user", [str, str.upper])
@pytest.mark.parametrize("elsewhere", [str.lower, str.upper])
def test_a_token_in_another_letter_case_is_wiped(token, as_user, elsewhere):
    """Format 2 has only the hash of the user name."""
    tokens, name = Tokens(), f"dev-{elsewhere(token)}"
    tokens.search([hashed(as_user(token), "0" * 32), name])
    assert token[-12:] not in tokens.masked(name).lower()


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("spelled", [str.lower, str.upper])
def test_tokens_that_were_kept_as_names_are_wiped(release, spelled, tmp_path):
    """A model's user name is the first token, and the second is a key in a topic."""
    saved = RELEASED.parents[1] / release / "store.sqlite.xz"
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress(saved.read_bytes()))
    whole = Packed.from_bytes(ask(tmp_path, "SELECT file FROM models")[0][0])
    profile = whole.facts["model"]["profiles"][0]
    profile["name"] = UUID
    user = spelled(UUID) if release == "0.1.0" else hashed(spelled(UUID), "0" * 32)
    profile.get("habits", profile).update(users=[user], client_ids=[UUID], topics=[f"v/{UBIDOTS}"])
    whole.facts["sha256"] = model_file._digest(whole.part("model"))
    ((id, record), *_) = ask(tmp_path, "SELECT id, record FROM incident_records")
    record = json.loads(record) | {"summary": f'{UUID} published on "v/{UBIDOTS}".'}
    with closing(sqlite3.connect(tmp_path / FILE_NAME, isolation_level=None)) as database:
        database.execute("UPDATE models SET file = ?", (whole.to_bytes(),))
        database.execute("UPDATE devices SET name = ?", (UUID,))
        database.execute(
            "UPDATE incident_records SET record = ? WHERE id = ?", (json.dumps(record), id)
        )
    with closing(open_store(tmp_path)) as store:
        for file in tmp_path.iterdir():
            assert b"5ec2e7aa" not in file.read_bytes() and b"9qz8" not in file.read_bytes().lower()
        name, topic = (without_keys(text.encode()).decode() for text in (UUID, f"v/{UBIDOTS}"))
        assert read_incident(store, id).summary == f'{name} published on "{topic}".'
        assert topic in [habit.key for habit in load_model(store, 1).habits]


def test_a_token_that_only_the_store_gives_away_is_wiped_from_a_models_habits(tmp_path):
    saved = RELEASED.parents[1] / "0.2.0/store.sqlite.xz"
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress(saved.read_bytes()))
    whole = Packed.from_bytes(ask(tmp_path, "SELECT file FROM models")[0][0])
    whole.facts["model"]["profiles"][0]["habits"]["client_ids"] = [UUID]
    whole.facts["sha256"] = model_file._digest(whole.part("model"))
    with closing(sqlite3.connect(tmp_path / FILE_NAME, isolation_level=None)) as database:
        database.execute("UPDATE models SET file = ?", (whole.to_bytes(),))
        database.execute("UPDATE devices SET name = ?", (hashed(UUID, "0" * 32),))
    with closing(open_store(tmp_path)) as store:
        keys = [habit.key for habit in load_model(store, 1).habits]
    assert UUID not in keys and without_keys(UUID.encode()).decode() in keys
