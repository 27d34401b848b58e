"""At a site: the outbox of what its hub lacks, and each entry as an item.

Triggers fill it, so nothing is missed, whichever program changed the store. It holds names and
not copies, so an incident that changes a thousand times while the hub is away waits only once.
"""

import sqlite3
from functools import lru_cache
from typing import Any

from flowwarden.hub.parcels import MAX_BLOCKS, MAX_LABELS, MAX_REPLACED, MAX_SHORT_TEXT, SharedBlock
from flowwarden.hub.shared_labels import as_shared
from flowwarden.store import stored_blocks
from flowwarden.store.connection import Store
from flowwarden.store.rescans import replaced_by
from flowwarden.store.stored_incidents import incident_parties, read_incident
from flowwarden.store.stored_packets import AT_THE_SITE, describe_packets
from flowwarden.store.total_tables import HOUR, WHOLE_SITE

MAX_LIST_ROWS = 1000  # of each of a device's lists
SERIAL = "hub serial"  # in the store's facts
_KEPT_FIRST = ("answered", "learned", "last_seen")
_ENDED_BLOCKS = 20  # the latest
Body = dict[str, Any]
_DEVICE_ID = "coalesce((SELECT id FROM devices WHERE number = {row}.device), '')"
_OF_SITE = "{row}.site = {site}"
# By table: the sort of item that a row is part of, that item's key, and which rows count.
_FOLLOWED = {
    "incidents": ("incident", "{row}.id", _OF_SITE),
    "labels": ("incident", "{row}.incident", _OF_SITE),
    "incident_packets": ("incident", "{row}.id", "1"),
    "devices": ("device", "{row}.id", _OF_SITE),
    "traffic": (
        "traffic",
        "{row}.span || ' ' || {row}.start || ' ' || " + _DEVICE_ID,
        f"{_OF_SITE} AND ({{row}}.device = {WHOLE_SITE} OR {{row}}.span = {HOUR})",
    ),
}
# A device's totals go by its id, so with a new id they are all sent again.
_AFTERWARDS = {
    ("devices", "UPDATE"): " UPDATE traffic SET packets = packets WHERE NEW.id != OLD.id "
    f"AND site = NEW.site AND span = {HOUR} AND device = NEW.number;"
}
_ROWS_OF_EVENT = {"INSERT": ("NEW",), "UPDATE": ("OLD", "NEW"), "DELETE": ("OLD",)}
_TRIGGERS = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'unsent_*'"


def start_following(store: Store) -> None:
    """The first time, all that the site has stored so far becomes unsent."""
    wanted = {}
    for table, (sort, key, counts) in _FOLLOWED.items():
        for event, rows in _ROWS_OF_EVENT.items():
            name = f"unsent_{table}_{event.lower()}"
            steps = " ".join(_marking(store.site, sort, key.format(row=row)) for row in rows)
            steps += _AFTERWARDS.get((table, event), "")
            wanted[name] = (
                f"CREATE TRIGGER {name} AFTER {event} ON {table} "
                f"WHEN {counts.format(row=rows[0], site=store.site)} BEGIN {steps} END"
            )
    with store.transaction():
        if dict(store.execute(_TRIGGERS).fetchall()) != wanted:
            stop_following(store)
            for definition in wanted.values():
                store.execute(definition)
            mark_everything(store)


def _marking(site: int, sort: str, key: str) -> str:
    """Not an upsert, since a trigger's statements take on the conflict rule of their cause."""
    entry = f"sort = '{sort}' AND key = {key}"
    return (
        f"UPDATE unsent SET version = version + 1 WHERE {entry}; "
        f"INSERT INTO unsent (site, sort, key) SELECT {site}, '{sort}', {key} "
        f"WHERE NOT EXISTS (SELECT 1 FROM unsent WHERE {entry});"
    )


def stop_following(store: Store) -> None:
    with store.transaction():
        for name, _ in store.execute(_TRIGGERS):
            store.execute(f"DROP TRIGGER {name}")
        store.execute("DELETE FROM unsent")


def mark_everything(store: Store) -> None:
    with store.transaction():
        for table, (sort, key, counts) in _FOLLOWED.items():
            store.execute(
                f"INSERT OR IGNORE INTO unsent (site, sort, key) SELECT ?, ?, {key} "
                f"FROM {table} old WHERE {counts}".format(row="old", site=store.site),
                (store.site, sort),
            )
        store.set_fact(SERIAL, 0)


def mark(store: Store, sort: str, key: str) -> None:
    store.execute(
        "INSERT INTO unsent (site, sort, key) VALUES (?, ?, ?) "
        "ON CONFLICT (sort, key) DO UPDATE SET version = version + 1",
        (store.site, sort, key),
    )


def confirm(store: Store, entries: list[sqlite3.Row]) -> None:
    """Those that have changed again since they were read stay."""
    query = "DELETE FROM unsent WHERE position = ? AND version = ?"
    store.executemany(query, [(entry["position"], entry["version"]) for entry in entries])


def device_tables(store: Store) -> list[str]:
    """Those that hold a device's lists. A new one is sent to the hub with no change here."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE ?"
    return [name for (name,) in store.execute(query, ("%REFERENCES devices%",))]


def item_body(store: Store, sort: str, key: str) -> Body | None:
    """None for what is no longer stored."""
    readers = {"incident": _incident, "device": _device, "traffic": _traffic}
    return readers[sort](store, key)


def _incident(store: Store, id: str) -> Body | None:
    query = "SELECT acknowledged_at, acknowledged_by FROM incidents WHERE id = ? AND site = ?"
    row = store.execute(query, (id, store.site)).fetchone()
    if not row or not (incident := read_incident(store, id)):
        return None
    sources, targets = incident_parties(store, id)
    query = "SELECT * FROM labels WHERE incident = ? ORDER BY id DESC LIMIT ?"
    labels = store.execute(query, (id, MAX_LABELS)).fetchall()
    packets = describe_packets(store, id)
    return dict(row) | {
        "record": incident.to_json(),
        "detector_kind": incident.detector_kind,
        "more_sources": sorted(sources.difference(incident.sources)),
        "more_targets": sorted(targets.difference(incident.targets)),
        "replaces": replaced_by(store, id, MAX_REPLACED),
        "labels": [as_shared(label) for label in reversed(labels)],
        "packets": packets and (packets["absence"] or AT_THE_SITE),
    }


def block_bodies(store: Store) -> list[Body]:
    """They are not followed by triggers, since time and the firewall change them too."""
    most = min(len(stored_blocks.current_blocks(store)) + _ENDED_BLOCKS, MAX_BLOCKS)
    blocks = stored_blocks.read_blocks(store, most)
    return [
        {name: getattr(block, name, None) for name in SharedBlock.model_fields}
        | {"summary": block.summary[:MAX_SHORT_TEXT]}
        | {"why": (enforced.problem or block.why)[:MAX_SHORT_TEXT]}
        | {"status": stored_blocks.block_status(block, enforced)}
        for block, enforced in zip(blocks, stored_blocks.enforcements(store, blocks), strict=True)
    ]


def _device(store: Store, id: str) -> Body | None:
    query = "SELECT * FROM devices WHERE site = ? AND id = ?"
    if not (row := store.execute(query, (store.site, id)).fetchone()):
        return None
    body: Body = {"devices": _without(row, "number", "site", "id")}
    for table, (names, query) in _list_queries(store).items():
        entries = store.execute(query, (row["number"], MAX_LIST_ROWS))
        body[table] = [dict(zip(names, entry, strict=True)) for entry in entries]
    return body


@lru_cache(maxsize=1)  # A store's tables do not change while it is open.
def _list_queries(store: Store) -> dict[str, tuple[list[str], str]]:
    """By the table of one of a device's lists: its columns, and the query for them."""
    queries = {}
    for table in device_tables(store):
        names = [column["name"] for column in store.execute(f"PRAGMA table_info({table})")]
        names.remove("device")
        # A scan's unanswered ports must not push out the few that answered.
        order = ", ".join(f"{name} DESC" for name in _KEPT_FIRST if name in names)
        query = f"SELECT {', '.join(names)} FROM {table} WHERE device = ? ORDER BY {order} LIMIT ?"
        queries[table] = names, query
    return queries


def _traffic(store: Store, key: str) -> Body | None:
    query = "SELECT * FROM traffic WHERE site = ? AND span = ? AND device = ? AND start = ?"
    row = store.execute(query, traffic_key(store, key)).fetchone()
    return row and _without(row, "site", "span", "device", "start")


def traffic_key(store: Store, key: str) -> tuple[int, int, int | None, int]:
    """The site, span, device and start of a row of `traffic`, with this store's numbers."""
    span, start, id = key.split(" ", 2)
    query = "SELECT number FROM devices WHERE site = ? AND id = ?"
    device = store.value(query, store.site, id) if id else WHOLE_SITE
    return store.site, int(span), device, int(start)


def _without(row: sqlite3.Row, *columns: str) -> Body:
    return {name: value for name, value in dict(row).items() if name not in columns}
