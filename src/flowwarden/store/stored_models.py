"""Versions of the model in the store, and which of them is in use."""

import hashlib
import json
import time
from typing import Any, NamedTuple

from flowwarden.errors import InputError
from flowwarden.learning.model_file import Model, model_from_bytes
from flowwarden.store.audit import record_action
from flowwarden.store.connection import Store
from flowwarden.store.model_changes import model_changes


class Choice(NamedTuple):
    version: int
    pinned: bool  # by a rollback: versions learned later are kept, but not used


def chosen_model(store: Store) -> Choice | None:
    fact = store.fact("model")
    return Choice(**fact) if fact else None


def chosen_models(store: Store) -> list[Choice]:
    """Of every site."""
    rows = store.execute("SELECT value FROM facts WHERE name = 'model'")
    return [Choice(**store.decoded(value)) for (value,) in rows]


def add_model(store: Store, model: Model, origin: str, file: bytes = b"") -> int:
    """Keep a model, unless the same one is kept already, and return its version."""
    file = file or model.to_bytes()
    digest = hashlib.sha256(file).hexdigest()
    query = "SELECT version FROM models WHERE site = ? AND sha256 = ?"
    with store.transaction():
        if not store.value(query, store.site, digest):
            described = json.dumps(model.describe(), default=str)
            store.execute(
                "INSERT INTO models (site, created_at, origin, sha256, description, file) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (store.site, time.time_ns(), origin, digest, described, file),
            )
            note_changes(store, store.value(query, store.site, digest))
        return store.value(query, store.site, digest)


def note_changes(store: Store, version: int) -> None:
    """Once, since descriptions are large, and the version before may be dropped."""
    rows = store.execute(
        "SELECT description FROM models WHERE site = ? AND version <= ? "
        "ORDER BY version DESC LIMIT 2",
        (store.site, version),
    )
    new, old, *_ = [*(store.decoded(text) for (text,) in rows), {}]
    changes = json.dumps(model_changes(old, new))
    store.execute("UPDATE models SET changes = ? WHERE version = ?", (changes, version))


def choose_model(store: Store, version: int, pinned: bool = False) -> None:
    """A running `watch` changes to this version within two seconds."""
    with store.transaction(), store.at_site(_site_of(store, version)):
        store.set_fact("model", Choice(version, pinned)._asdict())


def roll_back(store: Store, version: int, author: str) -> None:
    """Use this version from now on. Choosing the newest lets later ones take over again."""
    with store.transaction():
        query = "SELECT max(version) FROM models WHERE site = ?"
        site = _site_of(store, version)
        choose_model(store, version, version != store.value(query, site))
        record_action(store, author, "rolled the model back", f"to version {version}", site)


def load_model(store: Store, version: int) -> Model:
    _site_of(store, version)
    file = store.value("SELECT file FROM models WHERE version = ?", version)
    return model_from_bytes(file, f"{store.folder}: model version {version}")


def model_versions(store: Store) -> list[dict[str, Any]]:
    """Oldest first: version, site, created_at, origin, description, in_use, pinned."""
    pinned = dict(chosen_models(store))
    rows = store.execute(
        "SELECT version, name AS site, created_at, origin, description "
        "FROM models JOIN sites ON number = models.site ORDER BY 1"
    )
    return [
        dict(row)
        | {
            "description": store.decoded(row["description"]),
            "in_use": row["version"] in pinned,
            "pinned": pinned.get(row["version"], False),
        }
        for row in rows
    ]


def _site_of(store: Store, version: int) -> int:
    sites = dict(store.execute("SELECT version, site FROM models").fetchall())
    if version not in sites:
        raise InputError(
            f"{store.folder}: has no model version {version}; `flowwarden models` lists them"
        )
    return sites[version]
