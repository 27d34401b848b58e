"""At a hub: storing one item of a site's. Each function acts on `store.site`, and no other.

What is stored is shown on pages that all sites share, so it is first put through what those pages
will do with it. A function that refuses an item raises one of `MALFORMED`.
"""

import hashlib
import json
import re
import sqlite3
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from flowwarden.hub.parcels import (
    PacketPart,
    ParcelItem,
    SharedIncident,
    plain_json,
    storable_time,
)
from flowwarden.hub.shared_labels import check_signature, checked_label, merge_label
from flowwarden.hub.unsent import MAX_LIST_ROWS, Body, device_tables, traffic_key
from flowwarden.incidents.incident import SEVERITIES, Incident
from flowwarden.incidents.signatures import Signature
from flowwarden.store.connection import Store
from flowwarden.store.inventory import inventory_entry
from flowwarden.store.rescans import move_work
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.store.stored_labels import show_label
from flowwarden.store.stored_packets import ASKED_FOR, AT_THE_SITE, describe_packets, packets_path
from flowwarden.store.total_tables import HOUR, MINUTE

MAX_SITE_BYTES = 2_000_000_000  # as much as a site keeps for itself by default
MAX_RECORD_BYTES = 256 << 10
MAX_TEXT = 100_000  # characters in a column of a device
_BYTES_A_ROW = 100  # besides its content
_MAX_COUNT = 1 << 50  # so that no sum over sites overflows
_INCIDENT = TypeAdapter(Incident)
_FLOWS = TypeAdapter(list[dict[str, str | int | None]])
_NAMES = TypeAdapter(list[str])
_STATED = TypeAdapter(dict[str, str])
_IS_WORKED_ON = """
SELECT 1 FROM labels WHERE incident = ?1 UNION ALL SELECT 1 FROM notes WHERE incident = ?1
"""
_BYTES_OF_LABELS = "SELECT coalesce(sum(length(evidence)), 0) FROM labels WHERE incident = ?"
_PENDING = """
SELECT 1 FROM decisions WHERE site = ? AND incident = ? AND json_extract(body, '$.sort') = ?
"""
# A decision on a block names its incident as the site's block does.
_REDIRECT = """
UPDATE decisions SET incident = ? WHERE site = ? AND incident = ?
AND json_extract(body, '$.block') IS NULL
"""


def hub_id(store: Store, site: int, key: str) -> str | None:
    """The id here of a site's incident."""
    query = "SELECT value FROM mirrored WHERE site = ? AND sort = 'incident' AND key = ?"
    return store.value(query, site, key)


def site_id(store: Store, id: str) -> str | None:
    """The inverse of `hub_id`."""
    return store.value("SELECT key FROM mirrored WHERE sort = 'incident' AND value = ?", id)


class Mirror:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lists = device_tables(store)
        self._columns = {
            table: {c["name"]: c for c in store.execute(f"PRAGMA table_info({table})")}
            for table in ("devices", "traffic", *self._lists)
        }

    def take(self, item: ParcelItem) -> None:
        key, body = item.key, item.body
        if item.sort == "packets":
            self._packets(key, body)
            return
        text, value = json.dumps(body), None
        size = len(text)
        match item.sort:
            case "incident" if body is None:
                if not self._drop_incident(key):
                    return
            case "incident":
                value = self._incident(key, SharedIncident.model_validate(plain_json(text)))
                size += self._store.value(_BYTES_OF_LABELS, value)  # They outlive any one item.
            case "device":
                self._device(key, body)
            case "traffic":
                self._traffic(key, body)
        self._account(item.sort, key, None if body is None else size, value)
        if item.sort == "incident" and body is None:
            self._account("packets", key, None)

    def _account(self, sort: str, key: str, size: int | None, value: str | None = None) -> None:
        """Note what an item takes, or with None that it is gone, and hold the site to its share."""
        store, entry = self._store, (self._store.site, sort, key)
        where = "FROM mirrored WHERE site = ? AND sort = ? AND key = ?"
        growth = -(store.value(f"SELECT bytes {where}", *entry) or 0)
        if size is None:
            store.execute(f"DELETE {where}", entry)
        else:
            growth += size + _BYTES_A_ROW
            row = (*entry, size + _BYTES_A_ROW, value)
            store.execute("REPLACE INTO mirrored VALUES (?, ?, ?, ?, ?)", row)
        total = store.value("SELECT bytes FROM site_links WHERE site = ?", store.site) + growth
        if growth > 0 and total > MAX_SITE_BYTES:
            raise ValueError(f"the site has its {MAX_SITE_BYTES / 1e6:,.0f} MB at the hub")
        store.execute("UPDATE site_links SET bytes = ? WHERE site = ?", (total, store.site))

    def _incident(self, key: str, shared: SharedIncident) -> str:
        """Returns its id here, which is the site's own unless another site has that."""
        store, id = self._store, hub_id(self._store, self._store.site, key) or key
        if not re.fullmatch(r"[0-9a-z]{1,64}", key):
            raise ValueError("an incident's id is up to 64 small letters and digits")
        if not hub_id(store, store.site, key):
            while store.value("SELECT 1 FROM incidents WHERE id = ?", id):
                id = hashlib.sha256(f"{store.site} {id}".encode()).hexdigest()[:16]
        incident = replace(_checked_incident(shared), id=id)
        save_incidents(store, [incident])
        for earlier in set(shared.replaces) - {key}:
            self._replace(earlier, incident)
        if not store.value(_PENDING, store.site, id, "acknowledgement"):
            at, by = shared.acknowledged_at, shared.acknowledged_by
            query = "UPDATE incidents SET acknowledged_at = ?, acknowledged_by = ? WHERE id = ?"
            store.execute(query, (*((at, by) if at and by else (None, None)), id))
        if shared.labels:
            self._labels(incident, shared)
        here = describe_packets(store, id)
        if shared.packets and (not here or here["absence"] not in ("", ASKED_FOR)):
            query = "REPLACE INTO incident_packets (id, absence) VALUES (?, ?)"
            store.execute(query, (id, shared.packets))
        return id

    def _replace(self, key: str, successor: Incident) -> None:
        """As at the site, what was done about an incident goes to the one that took its place."""
        store = self._store
        if old := hub_id(store, store.site, key):
            move_work(store, old, successor.id)
            store.execute(_REDIRECT, (successor.id, store.site, old))
            show_label(store, successor)
            self.take(ParcelItem(sort="incident", key=key, body=None))

    def _labels(self, incident: Incident, shared: SharedIncident) -> None:
        """The latest stands, and if both ends labelled at once, the site's order says which."""
        store, last = self._store, 0
        for label in shared.labels:
            checked_label(label)
            id = merge_label(store, incident.id, label, "the site")
            if id < last:
                last = store.value("SELECT max(id) + 1 FROM labels")
                store.execute("UPDATE labels SET id = ? WHERE id = ?", (last, id))
            last = max(last, id)
        show_label(store, incident)

    def _drop_incident(self, key: str) -> bool:
        """As everywhere, one with a label or a note stays."""
        store = self._store
        if not (id := hub_id(store, store.site, key)) or store.value(_IS_WORKED_ON, id):
            return False
        store.execute("DELETE FROM incidents WHERE id = ?", (id,))
        for path in (packets_path(store, id), packets_path(store, f"{id}.part")):
            path.unlink(missing_ok=True)
        return True

    def _device(self, id: str, body: Body | None) -> None:
        store, mine = self._store, {"site": self._store.site, "id": id}
        number = store.value("SELECT number FROM devices WHERE site = ? AND id = ?", *mine.values())
        if body is None:
            self._drop_device(id, number)
            return
        self._insert("devices", [body["devices"]], mine | {"number": number})
        number = store.value("SELECT number FROM devices WHERE site = ? AND id = ?", *mine.values())
        for table in self._lists:
            store.execute(f"DELETE FROM {table} WHERE device = ?", (number,))
            self._insert(table, body.get(table, []), {"device": number})
        _NAMES.validate_python(json.loads(body["devices"].get("protocols", "[]")))
        _STATED.validate_python(json.loads(body["devices"].get("stated", "{}")))
        if not re.fullmatch(r"([0-9a-f]{2}(:|$)){6}|", inventory_entry(store, number).mac):
            raise ValueError("its MAC address is malformed")

    def _drop_device(self, id: str, number: int | None) -> None:
        store = self._store
        hours = "FROM traffic WHERE site = ? AND span = ? AND device = ?"
        for (start,) in store.execute(f"SELECT start {hours}", (store.site, HOUR, number)):
            self._account("traffic", f"{HOUR} {start} {id}", None)
        store.execute(f"DELETE {hours}", (store.site, HOUR, number))
        store.execute("DELETE FROM devices WHERE number = ?", (number,))

    def _traffic(self, key: str, body: Body | None) -> None:
        site, span, device, start = row_key = traffic_key(self._store, key)
        if span not in (MINUTE, HOUR) or (device and span != HOUR):
            raise ValueError(
                "a site's totals are by the minute or hour, and a device's by the hour"
            )
        storable_time(start)
        if body is None:
            query = "DELETE FROM traffic WHERE site = ? AND span = ? AND device = ? AND start = ?"
            self._store.execute(query, row_key)
        elif any(count and not 0 <= count < _MAX_COUNT for count in body.values()):
            raise ValueError("a total is out of range")
        elif device is not None:
            mine = {"site": site, "span": span, "device": device, "start": start}
            self._insert("traffic", [body], mine)

    def _insert(self, table: str, rows: list[Body], mine: dict[str, Any]) -> None:
        """The site gives every column but those of `mine`, which say where the rows belong."""
        if len(rows) > MAX_LIST_ROWS:
            raise ValueError(f"{table} has more than {MAX_LIST_ROWS:,} rows")
        if len(rows):
            columns = {
                name: [mine[name]] * len(rows) if name in mine else _cells(column, rows)
                for name, column in self._columns[table].items()
            }
            query = f"REPLACE INTO {table} ({', '.join(columns)}) VALUES {{rows}}"
            self._store.execute_rows(query, list(columns.values()))

    def _packets(self, key: str, body: Body | None) -> None:
        store, id = self._store, hub_id(self._store, self._store.site, key) or ""
        here = describe_packets(store, id)
        if here and not here["absence"]:
            return  # the last part again, whose receipt was lost
        if not here or here["absence"] != ASKED_FOR:
            raise ValueError("nobody asked for them")
        absent = "UPDATE incident_packets SET absence = ? WHERE id = ?"
        if body is None:
            store.execute(absent, ("dropped", id))
            return
        part, scratch = PacketPart.model_validate(body), packets_path(store, f"{id}.part")
        self._account("packets", key, part.bytes)
        scratch.parent.mkdir(0o700, exist_ok=True)
        scratch.touch(0o600)
        end = part.offset + len(part.data)
        if part.offset > scratch.stat().st_size or end > part.bytes:
            store.execute(absent, (AT_THE_SITE, id))  # Parts were lost; someone can ask again.
            return
        with scratch.open("r+b") as file:
            file.truncate(part.offset)
            file.seek(part.offset)
            file.write(part.data)
        if end == part.bytes:
            scratch.replace(packets_path(store, id))
            store.execute(
                "REPLACE INTO incident_packets VALUES "
                "(:id, '', :bytes, :count, :first, :last, :is_whole, :is_sampled)",
                part.model_dump(exclude={"data"}) | {"id": id},
            )


def _checked_incident(shared: SharedIncident) -> Incident:
    if len(json.dumps(shared.record)) > MAX_RECORD_BYTES:
        raise ValueError(f"its record is larger than {MAX_RECORD_BYTES >> 10} KiB")
    others = shared.model_dump(include={"detector_kind", "more_sources", "more_targets"})
    incident = _INCIDENT.validate_python(asdict(Incident.from_json(shared.record)) | others)
    if incident.severity not in SEVERITIES or incident.status not in ("open", "closed"):
        raise ValueError("its severity or status is unknown")
    plotted = [point[0] for reason in incident.reasons for point in reason.series]
    for time in (incident.start, incident.end, incident.detected_at, *plotted):
        storable_time(time)
    counts = (incident.revision, incident.source_count, incident.target_count)
    if not all(0 <= count < _MAX_COUNT for count in counts) or not 0 < len(incident.kind) <= 200:
        raise ValueError("its kind, or a count, is out of range")
    _FLOWS.validate_python(incident.flows, strict=True)
    check_signature(Signature.from_json(plain_json(json.dumps(incident.to_json()))))
    return incident


def _cells(column: sqlite3.Row, rows: list[Body]) -> list[Any]:
    """The values for a column, if they are of the column's declared type."""
    name, default = column["name"], column["dflt_value"]
    values = [row[name] for row in rows]
    given = values if column["notnull"] else [value for value in values if value is not None]
    types = set(map(type, given))
    if not given:
        return values
    if column["type"] == "INTEGER" and types <= {int, bool} and max(map(abs, given)) < 1 << 62:
        for time in (min(given), max(given)) if name.endswith("_seen") else ():
            storable_time(time)
        return values
    if column["type"] == "TEXT" and types == {str} and max(map(len, given)) <= MAX_TEXT:
        is_json = default in ("'[]'", "'{}'")
        if not is_json or {type(plain_json(v)) for v in given} == {type(json.loads(default[1:-1]))}:
            return values
    raise ValueError(f"{name} is of the wrong type, or too large")
