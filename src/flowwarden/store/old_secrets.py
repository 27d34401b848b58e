"""Wiping the tokens that earlier releases kept in client ids, topics and the sentences on them."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from flowwarden.errors import InputError
from flowwarden.learning.model_file import model_from_bytes
from flowwarden.network.user_names import Tokens, quoted_users
from flowwarden.packing import Packed, from_json_array, json_array
from flowwarden.store.connection import Store

# Where names from the traffic are. The tables that are left hold numbers, or the user's own words.
_COLUMNS = {
    "incidents": ("device", "search"),
    "incident_records": ("record",),
    "incident_addresses": ("address",),
    "outbox": ("record",),
    "announcements": ("told",),
    "labels": ("device", "evidence"),
    "devices": ("name",),
    "habits": ("name",),
    "operations": ("object",),
    "models": ("description", "changes"),
    "blocks": ("summary",),
    "excuses": ("source", "target"),
}


def quoted_tokens(store: Store) -> Tokens:
    """The user names in format 1's incidents. Read them before the upgrade takes them out."""
    tokens = Tokens()
    query = (
        "SELECT record FROM incident_records WHERE record LIKE '%user name that is new for it:%'"
    )
    for (record,) in store.execute(query):
        for reason in store.decoded(record)["reasons"]:
            for user in quoted_users(reason["text"]):
                tokens.note(user)
    return tokens


def wipe_old_secrets(store: Store, tokens: Tokens) -> None:
    tokens.search(_texts(store))
    for sort, name in store.execute("SELECT sort, name FROM habits"):
        # A random client id may be a login that was not kept. A library's prefix stays, for habits.
        is_id = sort == "client_id"
        tokens.note_keys(re.sub(r"^[a-z]+[-_]", "", name) if is_id else name, with_hex=not is_id)
    if not tokens:
        return
    store.create_function("masked", 1, tokens.masked, deterministic=True)
    for table, columns in _COLUMNS.items():
        for name in columns:
            new = f"masked({name})"
            store.execute(f"UPDATE OR REPLACE {table} SET {name} = {new} WHERE {name} != {new}")
    for (version,) in store.execute("SELECT version FROM models"):
        _wipe_model(store, version, tokens)
    for site, state in store.execute("SELECT site, state FROM checkpoint"):
        with suppress(ValueError):  # `watch` passes over a damaged one
            wiped = _masked(Packed.from_bytes(state), tokens).to_bytes()
            store.execute("UPDATE checkpoint SET state = ? WHERE site = ?", (wiped, site))


def _texts(store: Store) -> Iterator[str]:
    """Not `search`, which is case-folded; nor where the input is, which may have a random name."""
    for table, columns in _COLUMNS.items():
        cursor = store.execute(
            f"SELECT {', '.join(c for c in columns if c != 'search')} FROM {table}"
        )
        while rows := cursor.fetchmany(100):
            yield from (text for row in rows for text in row)
    cursor = store.execute("SELECT file FROM models UNION ALL SELECT state FROM checkpoint")
    while row := cursor.fetchone():
        with suppress(ValueError):
            packed = Packed.from_bytes(row[0])
            packed.facts.get("state", {}).pop("bookmark", None)
            yield _as_text(packed)


def _wipe_model(store: Store, version: int, tokens: Tokens) -> None:
    file, digest = store.execute(
        "SELECT file, sha256 FROM models WHERE version = ?", (version,)
    ).fetchone()
    with suppress(ValueError, InputError):  # A damaged one can judge nothing, and is left.
        text = _as_text(Packed.from_bytes(file))
        if tokens.masked(text) == text:
            return
        model = model_from_bytes(file, "")
        file = type(model).unpack(_masked(model.pack(), tokens)).to_bytes()
        new = hashlib.sha256(file).hexdigest()
        store.execute("UPDATE models SET file = ? WHERE version = ?", (file, version))
        store.execute("UPDATE OR IGNORE models SET sha256 = ? WHERE version = ?", (new, version))
        # Or the same --model would look new, and undo a rollback.
        store.execute(
            "UPDATE facts SET value = ? WHERE name = 'given_model' AND value = ?",
            (json.dumps(new), json.dumps(digest)),
        )


def _as_text(packed: Packed) -> str:
    """All the JSON in it: its facts, and by name the arrays that hold records."""
    names = (name for name in packed.arrays if name.endswith(".json"))
    records = {name: from_json_array(packed.arrays[name], object) for name in names}
    return json.dumps([packed.facts, records])


def _masked(packed: Packed, tokens: Tokens) -> Packed:
    facts, records = json.loads(tokens.masked(_as_text(packed)))
    return Packed(facts, packed.arrays | {name: json_array(each) for name, each in records.items()})
