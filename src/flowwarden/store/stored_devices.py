"""The site's devices in the store. Each run adds to what earlier ones said of a device."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

from flowwarden.packing import json_array
from flowwarden.store.connection import Store

Row = Mapping[str, Any]
MAX_ENTRIES = 10_000  # of one device, in each table; those seen longest ago make room
_AT_ONCE = 128  # devices
# By the name of a list in a device's row, which is also its table's: what tells two entries apart,
# and what else they have.
LISTS = {
    "habits": (("sort", "name"), ()),
    "conversations": (("direction", "peer", "protocol", "port"), ("service", "answered")),
    "operations": (("direction", "peer", "protocol", "operation", "object"), ("effect",)),
}
_WIDEN_TIMES = """
    first_seen = coalesce(min(first_seen, :first_seen), first_seen, :first_seen),
    last_seen = coalesce(max(last_seen, :last_seen), last_seen, :last_seen)
"""
_UPDATE = f"""
UPDATE devices SET
    address = iif(:last_seen >= coalesce(last_seen, 0), :address, address),
    name = iif(:name = '', name, :name),
    mac = iif(:mac = '', mac, :mac),
    role = iif(:role = '', role, :role),
    stated = iif(:last_seen >= coalesce(last_seen, 0),
        json_patch(stated, :stated), json_patch(:stated, stated)),
    vlan = coalesce(:vlan, vlan),
    usual = iif(:known, :usual, usual),
    known = known OR :known,
    protocols = (SELECT json_group_array(value) FROM (
        SELECT value FROM json_each(protocols) UNION SELECT value FROM json_each(:protocols))),
    checksum = :checksum,
    {_WIDEN_TIMES}
WHERE number = :device
"""
_ADD_ADDRESS = f"""
INSERT INTO device_addresses VALUES (:device, :address, :first_seen, :last_seen)
ON CONFLICT (device, address) DO UPDATE SET {_WIDEN_TIMES}
"""
_AT_THE_SAME_ADDRESS = """
SELECT number, id, mac FROM device_addresses a CROSS JOIN devices ON number = device
WHERE site = :site AND a.address = :address AND (mac = '' OR :mac IN ('', mac))
AND coalesce(vlan = :vlan, 1) ORDER BY a.last_seen DESC
"""
_UNSTATED = {"first_seen": None, "last_seen": None, "learned": False, "port": 0, "answered": True}


class Lease(NamedTuple):
    """A device's time at an address."""

    device: int
    first: int
    last: int


def save_devices(store: Store, devices: Iterable[Row], ids: Iterable[str] | None = None) -> None:
    """Add or update the rows that `Judge.devices` gives.

    With the `ids` of all the run's devices, `devices` may be some, and few are held at a time.
    """
    if ids is None:
        devices = list(devices)
        ids = [row["id"] for row in devices]
    rows, ids_of_run = iter(devices), set(ids)
    with store.transaction():
        query = "SELECT id, checksum FROM devices WHERE site = ?"
        checksums = dict(store.execute(query, (store.site,)).fetchall())
        while some := list(islice(rows, _AT_ONCE)):
            changed = [
                (_save(store, {**row, "checksum": checksum}, ids_of_run), row)
                for row in some
                if checksums.get(row["id"]) != (checksum := zlib.crc32(json_array(row).data))
            ]
            for table in LISTS:
                if lists := [(number, row[table]) for number, row in changed if row.get(table)]:
                    _save_entries(store, table, lists)


def _save(store: Store, row: Row, ids_of_run: set[str]) -> int:
    values = {**row, "site": store.site, "vlan": row.get("vlan")}
    values |= {name: row.get(name) or "" for name in ("name", "mac", "role")}
    values |= {name: json.dumps(row.get(name, [])) for name in ("usual", "protocols")}
    values["stated"] = json.dumps(row.get("stated", {}))
    device = _number(store, values, ids_of_run)
    store.execute(_UPDATE, values | {"device": device})
    addresses = row.get("addresses") or [row]
    store.executemany(_ADD_ADDRESS, ({**_UNSTATED, **a, "device": device} for a in addresses))
    return device


def _number(store: Store, values: Row, ids_of_run: set[str]) -> int:
    """A run that knows less or more of a device, such as its MAC address, may give another id."""
    query = "SELECT number FROM devices WHERE site = :site AND id = :id"
    if stored := store.execute(query, values).fetchone():
        return stored["number"]
    for number, id, mac in store.execute(_AT_THE_SAME_ADDRESS, values):
        if id not in ids_of_run:
            if not mac:  # An id from a MAC address is the one that outlasts a move.
                store.execute("UPDATE devices SET id = ? WHERE number = ?", (values["id"], number))
            return number
    query = "INSERT INTO devices (site, id, address) VALUES (:site, :id, :address)"
    return store.execute(query, values).lastrowid or 0


def _save_entries(store: Store, table: str, lists: list[tuple[int, list[Any]]]) -> None:
    """`lists` has the number of each device, and its entries."""
    keys, others = LISTS[table]
    names = (*keys, *others, "first_seen", "last_seen", "learned")
    entries = [entry for _, own in lists for entry in own]
    columns: list[list[Any]] = [[device for device, own in lists for _ in own]]
    for name in names:
        columns.append(list(map(dict.get, entries, repeat(name), repeat(_UNSTATED.get(name, "")))))
    kept = "".join(f"{name} = iif(:{name} IN ('', 0), {name}, :{name}), " for name in others)
    update = f"{kept}learned = learned OR :learned, {_WIDEN_TIMES}".replace(":", "excluded.")
    store.execute_rows(
        f"INSERT INTO {table} (device, {', '.join(names)}) VALUES {{rows}} "
        f"ON CONFLICT (device, {', '.join(keys)}) DO UPDATE SET {update}",
        columns,
    )
    _limit(store, table, [device for device, _ in lists])


def _limit(store: Store, table: str, devices: list[int]) -> None:
    key = ", ".join(("device", *LISTS[table][0]))
    crowded = store.execute(
        f"SELECT device, count(*) - ? AS excess FROM {table} "
        "WHERE device IN (SELECT value FROM json_each(?)) GROUP BY device HAVING excess > 0",
        (MAX_ENTRIES, json.dumps(devices)),
    )
    store.executemany(
        f"DELETE FROM {table} WHERE ({key}) IN "
        f"(SELECT {key} FROM {table} WHERE device = ? ORDER BY learned, last_seen LIMIT ?)",
        crowded.fetchall(),
    )


def leases(store: Store, site: int, only: Iterable[str] | None = None) -> dict[str, list[Lease]]:
    """By address: all of a site's, or `only` some."""
    among = "" if only is None else "AND a.address IN (SELECT value FROM json_each(:only))"
    rows = store.execute(
        "SELECT a.address, device, coalesce(a.first_seen, 0), coalesce(a.last_seen, 0) "
        "FROM device_addresses a CROSS JOIN devices ON number = device "
        f"WHERE site = :site {among}",
        {"site": site, "only": json.dumps(list(only or ()))},
    )
    found: dict[str, list[Lease]] = {}
    for held, *lease in rows:
        found.setdefault(held, []).append(Lease(*lease))
    return found


def holder_at(holders: Sequence[Lease], time: int) -> int:
    """The device that had an address then, or nearest to then."""
    if len(holders) == 1:
        return holders[0].device
    return min(holders, key=lambda h: (max(h.first - time, time - h.last, 0), -h.first)).device
