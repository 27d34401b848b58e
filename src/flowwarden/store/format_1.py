"""Moving the rows of store format 1 into today's tables."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from flowwarden.errors import InputError
from flowwarden.incidents.incident import with_fixed_keys
from flowwarden.io.progress import log
from flowwarden.learning.model_file import model_from_bytes
from flowwarden.network.detections.catalogue import all_kinds
from flowwarden.network.user_names import Tokens, hashed, new_key, without_quoted_user
from flowwarden.packing import Packed
from flowwarden.store.answers import withdraw_names
from flowwarden.store.connection import Store
from flowwarden.store.fingerprints import ANY, HASH_BITS, mark_counted
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_models import note_changes
from flowwarden.store.total_tables import FIND_PEAKS, HOUR, MINUTE, WHOLE_SITE

_FEATURE = "user:"  # and then the name, with * for its numbers


def without_users(value: Any, key: str = "") -> Any:
    """For an incident's JSON, or a label's evidence."""
    if isinstance(value, dict):
        return {name: without_users(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [without_users(member, key) for member in value]
    if isinstance(value, str):
        is_feature = key == "feature" and value.startswith(_FEATURE)
        return _FEATURE if is_feature else without_quoted_user(value)
    return value


def checkpoint_without_users(facts: dict[str, Any]) -> dict[str, Any]:
    judge = facts["judge"]
    judge["parts"] = []  # open cases, which are not carried over
    key, tokens = new_key(repr(judge)), Tokens()
    notes = judge.get("notes", {"names": [], "episodes": []})
    for _, names in notes["names"]:
        for user in names.get("users", ()):
            tokens.note(user)
    for _, names in notes["names"]:
        for sort, ticks in names.items():
            hidden = partial(hashed, key=key) if sort == "users" else tokens.masked
            names[sort] = {hidden(name): times for name, times in ticks.items()}
    for episode in notes["episodes"]:
        episode["text"] = tokens.masked(without_quoted_user(episode["text"]))
    hosts, clients = judge["names"]
    judge["names"] = hosts, {address: tokens.masked(name) for address, name in clients.items()}
    return facts


_TABLES = (
    *("incident_records", "incident_addresses", "incidents", "outbox", "deliveries", "devices"),
    *("traffic", "counted_ticks", "models", "notices", "facts", "checkpoint", "labels"),
)
_ROWS_AT_ONCE = 100
_UDP_PORTS = (53, 67, 68, 69, 123, 137, 161, 514, 1900, 5353, 5683, 47808)
_MOVE_TRAFFIC = f"""
INSERT INTO traffic (
    site, span, device, start, packets, bytes, connections, publishes,
    peak_packets, peak_connections
) SELECT
    1, span, coalesce(number, {WHOLE_SITE}), start, packets, bytes, connections, publishes,
    iif(span = {HOUR}, packets / {HOUR // MINUTE}, NULL),
    iif(span = {HOUR}, connections / {HOUR // MINUTE}, NULL)
FROM old_traffic old LEFT JOIN devices ON site = 1 AND id = old.address
WHERE old.address = '' OR number IS NOT NULL
"""
# A taught name took the place of the detector's. The incident that was labelled still has that.
_FIND_DETECTOR_KINDS = """
UPDATE incidents SET detector_kind = coalesce((
    SELECT taught.kind FROM labels JOIN incidents taught ON taught.id = incident
    WHERE labels.kind = incidents.kind AND taught.kind IN (SELECT value FROM json_each(?1))
), 'unusual')
WHERE kind NOT IN (SELECT value FROM json_each(?1)) AND kind IN (SELECT kind FROM labels)
"""


def rebuild_format_1(store: Store) -> None:
    for (index,) in store.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE INDEX%'"):
        store.execute(f'DROP INDEX "{index}"')
    for table in _TABLES:
        store.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    store.create_tables()
    for table in ("incidents", "incident_addresses", "deliveries", "notices", "facts"):
        _copy(store, table)
    _copy(store, "incident_records", _with_new_record)
    _copy(store, "outbox", _with_new_record)
    _copy(store, "labels", _label)
    _copy(store, "models", _model)
    for (version,) in store.execute("SELECT version FROM models"):
        note_changes(store, version)
    _copy(store, "checkpoint", _checkpoint)
    _move_devices_and_traffic(store)
    store.execute(_FIND_DETECTOR_KINDS, (json.dumps(list(all_kinds())),))
    withdraw_names(store)
    # Outputs remember their place in the outbox by number, and it may be empty now.
    for table in ("outbox", "labels", "models"):
        store.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        store.execute("UPDATE sqlite_sequence SET name = ?1 WHERE name = 'old_' || ?1", (table,))
    for table in _TABLES:
        store.execute(f"DROP TABLE old_{table}")


def _copy(
    store: Store, table: str, change: Callable[[Store, dict[str, Any]], object] | None = None
) -> None:
    """Columns go by name, and all belongs to the first site. `change` alters a row in place."""
    old, new = (
        [column["name"] for column in store.execute(f"PRAGMA table_info({name})")]
        for name in (f"old_{table}", table)
    )
    columns = [name for name in new if name in (*old, "site")]
    insert = f"INSERT INTO {table} ({', '.join(columns)})"
    select = (
        f"SELECT {', '.join('1 AS site' if c == 'site' else c for c in columns)} FROM old_{table}"
    )
    if change is None:
        store.execute(f"{insert} {select}")
        return
    cursor = store.execute(select)
    while rows := [dict(row) for row in cursor.fetchmany(_ROWS_AT_ONCE)]:
        for row in rows:
            change(store, row)
        store.executemany(f"{insert} VALUES (:{', :'.join(columns)})", rows)


def _with_new_record(store: Store, row: dict[str, Any]) -> dict[str, Any]:
    record = with_fixed_keys(without_users(store.decoded(row["record"])))
    row["record"] = json.dumps(record)
    return record


def _label(store: Store, row: dict[str, Any]) -> None:
    row["evidence"] = json.dumps(without_users(store.decoded(row["evidence"])))


def _model(store: Store, row: dict[str, Any]) -> None:
    try:
        model = model_from_bytes(row["file"], f"{store.folder}: model version {row['version']}")
    except InputError as error:
        log.warning("%s", error)
        row["file"] = b""  # It can judge nothing, and may hold user names.
        return
    was_given = store.fact("given_model") == row["sha256"]
    row["file"] = model.to_bytes()
    row["sha256"] = hashlib.sha256(row["file"]).hexdigest()
    row["description"] = json.dumps(model.describe(), default=str)
    if was_given:  # or the same --model would look new, and undo a rollback
        store.set_fact("given_model", row["sha256"])


def _checkpoint(_: Store, row: dict[str, Any]) -> None:
    try:
        saved = Packed.from_bytes(row["state"])
        saved.facts["state"] = checkpoint_without_users(saved.facts["state"])
        row["state"] = saved.to_bytes()
    except (ValueError, LookupError):
        row["state"] = b""  # `watch` would have passed over it too


def _move_devices_and_traffic(store: Store) -> None:
    lists = ("usual", "peers", "topics", "client_ids")
    rows = (
        dict(row) | {name: store.decoded(row[name]) for name in lists}
        for row in store.execute("SELECT * FROM old_devices")
    )
    save_devices(store, map(_device, rows))
    store.execute(_MOVE_TRAFFIC)
    store.execute(f"{FIND_PEAKS} WHERE span = {HOUR}")
    for first, last in store.execute("SELECT first, last FROM old_counted_ticks"):
        mark_counted(store, np.arange(first, last + 1) << HASH_BITS | ANY)


def _device(old: Mapping[str, Any]) -> dict[str, Any]:
    """Its names were the model's. Its peers were seen, at some time within the device's own."""
    seen = {name: old[name] for name in ("first_seen", "last_seen")}
    habits = [
        {"sort": sort, "name": name, "learned": True}
        for sort in ("topic", "client_id")
        for name in old[f"{sort}s"]
    ]
    conversations = [
        {"direction": "out" if peer["role"] == "client" else "in", "peer": peer["address"]}
        | {"protocol": _likely_protocol(peer["port"])}
        | {"port": peer["port"], "learned": bool(old["known"]), **seen}
        for peer in old["peers"]
    ]
    kept = {name: old[name] for name in ("address", "name", "known", "usual")}
    return kept | seen | {"id": old["address"], "habits": habits, "conversations": conversations}


def _likely_protocol(port: int) -> str:
    """Format 1 kept none, and without one the conversation would be listed again when next seen."""
    return "udp" if port in _UDP_PORTS else "tcp" if port else "icmp"
