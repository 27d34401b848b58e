"""Adding totals to the store: traffic over time, and each device's links and topics.

The judge remembers habits, which group the last two: a domain, a network, a pattern of topics.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from flowwarden.records import address_halves, address_text
from flowwarden.store.connection import Store
from flowwarden.store.stored_devices import MAX_ENTRIES, Lease, holder_at, leases
from flowwarden.store.sum_tables import MISSING, SumTable, Texts
from flowwarden.store.tally_kernels import ADDRESS, SERVER, SITE_HALF, WHAT
from flowwarden.text import SECOND

MINUTE, HOUR = 60, 3600
WHOLE_SITE = 0  # in place of a device's number
_NOBODY, _SEVERAL = -1, -2  # likewise
_ADD_TRAFFIC = """
INSERT INTO traffic (site, span, device, start, packets, bytes, connections, publishes, sent)
VALUES {rows} ON CONFLICT (site, span, device, start) DO UPDATE SET
    packets = packets + excluded.packets, bytes = bytes + excluded.bytes,
    connections = connections + excluded.connections, publishes = publishes + excluded.publishes,
    sent = sent + excluded.sent
"""
# An old hour's other minutes may have been dropped, so its peaks only ever rise.
FIND_PEAKS = f"""
UPDATE traffic SET (peak_packets, peak_connections) = (
    SELECT max(coalesce(max(m.packets), 0), coalesce(traffic.peak_packets, 0)),
           max(coalesce(max(m.connections), 0), coalesce(traffic.peak_connections, 0))
    FROM traffic m WHERE m.site = traffic.site AND m.span = {MINUTE} AND m.device = traffic.device
    AND m.start >= traffic.start AND m.start < traffic.start + {HOUR * SECOND}
)
"""
_OF_AN_HOUR = (
    f"WHERE site = ? AND span = {HOUR} AND start = ? AND device IN (SELECT value FROM json_each(?))"
)
_TIMES = """
    first_seen = min(first_seen, excluded.first_seen),
    last_seen = max(last_seen, excluded.last_seen)
"""
_ADD_LINKS = f"""
INSERT INTO links VALUES {{rows}}
ON CONFLICT (device, direction, address, protocol, port) DO UPDATE SET
    packets = packets + excluded.packets, bytes = bytes + excluded.bytes,
    answered = answered OR excluded.answered, name = iif(excluded.name = '', name, excluded.name),
    {_TIMES}
"""
_ADD_TOPICS = f"""
INSERT INTO topics VALUES {{rows}} ON CONFLICT (device, topic) DO UPDATE SET
    messages = messages + excluded.messages, bytes = bytes + excluded.bytes, {_TIMES}
"""
# By table: its key, and the order in which a device's rows give way.
_LIMITED = {
    "links": ("device, direction, address, protocol, port", "answered, last_seen"),
    "topics": ("device, topic", "last_seen"),
}


class Owners:
    """Which stored device had an address when. An address is a row of its two halves, signed."""

    def __init__(self, store: Store) -> None:
        held = {_halves(address): each for address, each in leases(store, store.site).items()}
        held.pop(None, None)
        held[SITE_HALF % (1 << 64), SITE_HALF % (1 << 64)] = [Lease(WHOLE_SITE, 0, 0)]
        self._table, self._leases = SumTable(np.dtype("i1")), list(held.values())
        self._table.rows_of(np.array(list(held), np.uint64).view(np.int64), adds=True)
        sole = [each[0].device if len(each) == 1 else _SEVERAL for each in self._leases]
        self._devices = np.array([*sole, _NOBODY])  # The last is that of a `MISSING` row.

    def are_strangers(self, addresses: np.ndarray) -> np.ndarray:
        return self._table.rows_of(addresses) == MISSING

    def devices(self, addresses: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indexes of those that are a device's, and its number. By device, as tables are."""
        devices = self._devices[rows := self._table.rows_of(addresses)]
        for index in np.flatnonzero(devices == _SEVERAL).tolist():
            devices[index] = holder_at(self._leases[rows[index]], int(times[index]))
        owned = np.flatnonzero(devices != _NOBODY)
        owned = owned[np.argsort(devices[owned], kind="stable")]
        return owned, devices[owned]


def _halves(address: str) -> tuple[int, int] | None:
    with suppress(ValueError):
        return address_halves(address)
    return None


def add_traffic(store: Store, owners: Owners, minutes: SumTable) -> None:
    _add_spans(store, owners, MINUTE, minutes.keys, minutes.sums)
    are_owned = ~owners.are_strangers(minutes.keys[:, ADDRESS])
    hours, keys, sums = (
        SumTable(minutes.sums.dtype),
        minutes.keys[are_owned],
        minutes.sums[are_owned],
    )
    keys[:, WHAT] -= keys[:, WHAT] % (HOUR // MINUTE)
    rows = hours.rows_of(keys, adds=True)
    for name in sums.dtype.names or ():
        np.add.at(hours.sums[name], rows, sums[name])
    devices, starts = _add_spans(store, owners, HOUR, hours.keys, hours.sums)
    for start in set(starts.tolist()):
        listed = json.dumps(devices[starts == start].tolist())
        store.execute(f"{FIND_PEAKS} {_OF_AN_HOUR}", (store.site, start, listed))


def _add_spans(
    store: Store, owners: Owners, span: int, keys: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the device and the start of each row that it wrote."""
    starts = keys[:, WHAT] * (MINUTE * SECOND)
    owned, devices = owners.devices(keys[:, ADDRESS], starts)
    same = [store.site] * len(owned), [span] * len(owned)
    columns = *same, devices.data, starts[owned].data, *_columns(sums[owned])
    store.execute_rows(_ADD_TRAFFIC, columns)
    return devices, starts[owned]


def add_links(store: Store, owners: Owners, links: SumTable, names: Sequence[Texts]) -> None:
    """`names` are those of servers, by client and server. The later ones are the newer."""
    for direction, own, peer in (("out", ADDRESS, SERVER), ("in", SERVER, ADDRESS)):
        owned, devices = owners.devices(links.keys[:, own], links.sums["first"])
        keys, named = links.keys[owned], np.full(len(owned), "", object)
        for each in reversed(names) if direction == "out" else ():
            is_wanted = owners.are_strangers(keys[:, SERVER]) & (named == "")
            named[is_wanted] = each.texts_of(keys[is_wanted, :WHAT])
        peers = list(map(address_text, *keys[:, peer].T.view(np.uint64).tolist()))
        protocols, ports = np.divmod(keys[:, WHAT], 1 << 16)
        key = devices.data, [direction] * len(owned), peers, protocols.data, ports.data
        store.execute_rows(_ADD_LINKS, (*key, named.tolist(), *_columns(links.sums[owned])))
        _limit(store, "links", devices)


def add_topics(store: Store, owners: Owners, topics: SumTable, names: Texts) -> None:
    """`names` are those of topics, by hash."""
    owned, devices = owners.devices(topics.keys[:, ADDRESS], topics.sums["first"])
    is_named = (named := names.texts_of(topics.keys[owned, WHAT:])) != ""
    totals = _columns(topics.sums[owned[is_named]][["count", "bytes", "first", "last"]])
    store.execute_rows(_ADD_TOPICS, (devices[is_named].data, named[is_named].tolist(), *totals))
    _limit(store, "topics", devices)


def _columns(sums: np.ndarray) -> list[memoryview]:
    """Each number becomes an object only as it is written."""
    return [sums[name].copy().data for name in sums.dtype.names or ()]


def _limit(store: Store, table: str, devices: np.ndarray) -> None:
    key, order = _LIMITED[table]
    least = f"SELECT {key} FROM {table} WHERE device = ? ORDER BY {order} LIMIT ?"
    for device, count in store.execute(
        f"SELECT device, count(*) FROM {table} WHERE device IN (SELECT value FROM json_each(?)) "
        "GROUP BY device HAVING count(*) > ?",
        (json.dumps(list(set(devices.tolist()))), MAX_ENTRIES),
    ):
        excess = count - MAX_ENTRIES
        store.execute(f"DELETE FROM {table} WHERE ({key}) IN ({least})", (device, excess))
