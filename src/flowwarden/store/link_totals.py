"""What each device exchanged with each address on each service, and published on each topic.

The judge remembers habits, which group these: a domain, a network, a pattern of topics.
"""

from collections.abc import Iterator

import numpy as np

from flowwarden.bounded import drop_oldest
from flowwarden.records import (
    ANSWERED,
    ARP,
    ETHER,
    REFUSED,
    TCP,
    UDP,
    EventKind,
    address_halves,
    address_text,
    taken,
)
from flowwarden.store.connection import Store
from flowwarden.store.stored_devices import MAX_ENTRIES, Lease, holder_at
from flowwarden.text import is_address

MAX_ROWS = 200_000  # of links, and of topics, between two writes; the smallest give way
MAX_NAMES = 100_000  # of servers, and of topics; the latest
_ROWS_BEFORE_MERGING = 1 << 15
_ODD = np.uint64(0x9E3779B97F4A7C15)
_CLIENT, _SERVER = ("src_high", "src_low"), ("dst_high", "dst_low")
# `what` is a link's protocol and port, or the hash of a topic.
_KEY = (*_CLIENT, *_SERVER, "what")
_MERGING = {
    "count": np.add,
    "bytes": np.add,
    "answered": np.maximum,
    "first": np.minimum,
    "last": np.maximum,
}
_TOTAL = np.dtype([*((name, "u8") for name in _KEY), *((name, "i8") for name in _MERGING)])
_TIMES = """
    first_seen = min(first_seen, excluded.first_seen),
    last_seen = max(last_seen, excluded.last_seen)
"""
_ADD_LINK = f"""
INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (device, direction, address, protocol, port) DO UPDATE SET
    packets = packets + excluded.packets, bytes = bytes + excluded.bytes,
    answered = answered OR excluded.answered, name = iif(excluded.name = '', name, excluded.name),
    {_TIMES}
"""
_ADD_TOPIC = f"""
INSERT INTO topics VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (device, topic) DO UPDATE SET
    messages = messages + excluded.messages, bytes = bytes + excluded.bytes, {_TIMES}
"""
# By table: its key, and the order in which a device's rows give way.
_LIMITED = {
    "links": ("device, direction, address, protocol, port", "answered, last_seen"),
    "topics": ("device, topic", "last_seen"),
}


class _Totals:
    def __init__(self) -> None:
        self._parts = [np.empty(0, _TOTAL)]  # the first one is merged

    def add(self, columns: dict[str, np.ndarray]) -> np.ndarray:
        """Returns the index of one record for each distinct key."""
        rows, examples = _summed(columns)
        self._parts.append(rows)
        if sum(map(len, self._parts[1:])) > max(_ROWS_BEFORE_MERGING, len(self._parts[0])):
            self.merged()
        return examples

    def merged(self) -> np.ndarray:
        rows = np.concatenate(self._parts)
        rows, _ = _summed({name: rows[name] for name in (*_KEY, *_MERGING)})
        if len(rows) > MAX_ROWS:
            rows = taken(rows, np.lexsort((rows["count"], rows["answered"]))[-MAX_ROWS:])
        self._parts = [rows]
        return rows


def _summed(columns: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A row of totals for each key, and the index of one record of each."""
    order, starts = _grouped([columns[name] for name in _KEY if name in columns])
    rows, examples = np.zeros(len(starts), _TOTAL), order[starts]
    for name, values in columns.items():
        merge = _MERGING.get(name)
        rows[name] = merge.reduceat(values[order], starts) if merge else values[examples]
    return rows, examples


def _grouped(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The order that brings equal records together, and where in it each run starts."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ keys >> np.uint64(29)) * _ODD + column
    order = np.argsort(keys)
    keys = keys[order]
    return order, np.flatnonzero(np.diff(keys, prepend=keys[:1] + np.uint64(1)))


class LinkTally:
    """Totals that are not stored yet."""

    def __init__(self) -> None:
        self._links, self._topics = _Totals(), _Totals()
        self._topic_names: dict[int, str] = {}  # by hash
        self._server_names: dict[tuple[int, ...], str] = {}  # by the halves of client and server

    def add(self, activity: np.ndarray, events: np.ndarray, text: np.ndarray) -> None:
        if len(activity):
            protocols = activity["protocol"].astype(np.uint64)
            ports = activity["dst_port"] * ((protocols == TCP) | (protocols == UDP))
            self._links.add(
                {name: activity[name] for name in (*_CLIENT, *_SERVER, "first", "last")}
                | {
                    "what": protocols << np.uint64(16) | ports,
                    "count": activity["src_packets"].astype(np.int64) + activity["dst_packets"],
                    "bytes": activity["src_bytes"] + activity["dst_bytes"],
                    "answered": _are_answered(activity),
                }
            )
        kinds, has_text = events["kind"], events["text_size"] > 0
        is_sent = (kinds == EventKind.PUBLISH) & events["from_client"]
        if (publishes := np.flatnonzero(is_sent & has_text)).size:
            self._add_publishes(taken(events, publishes), text)
        is_answer = (kinds == EventKind.DNS_ANSWER) & (events["detail_size"] == 16)
        is_hello = (kinds == EventKind.TLS_HELLO) | (kinds == EventKind.HTTP_REQUEST)
        if (namings := np.flatnonzero((is_answer | is_hello) & has_text)).size:
            self._add_names(taken(events, namings), text)

    def _add_publishes(self, events: np.ndarray, text: np.ndarray) -> None:
        hashes, times = events["text_hash"].astype(np.uint64), events["time"]
        examples = self._topics.add(
            {name: events[name] for name in _CLIENT}
            | {"what": hashes, "count": np.ones(len(events), np.int64), "bytes": events["value"]}
            | {"first": times, "last": times}
        )
        new = examples[[key not in self._topic_names for key in hashes[examples].tolist()]]
        new = new[: MAX_NAMES - len(self._topic_names)]
        self._topic_names.update(
            zip(hashes[new].tolist(), _texts_of(events, new, text), strict=True)
        )

    def _add_names(self, events: np.ndarray, text: np.ndarray) -> None:
        servers = np.column_stack([events[name] for name in _SERVER])
        is_answer = events["kind"] == EventKind.DNS_ANSWER
        answers = text[events["detail_start"][is_answer, None].astype(np.int64) + np.arange(16)]
        servers[is_answer] = answers.view(">u8")
        pairs = np.column_stack([*(events[name] for name in _CLIENT), servers])
        order, starts = _grouped(list(pairs.T))
        latest = np.maximum.reduceat(order, starts)
        names = _texts_of(events, latest, text)
        self._server_names.update(zip(map(tuple, pairs[latest].tolist()), names, strict=True))
        drop_oldest(self._server_names, MAX_NAMES)

    def write(self, store: Store, held: dict[str, list[Lease]]) -> None:
        """Add the totals of the stored devices, whose addresses `held` gives."""
        holders = {
            address_halves(address): leases
            for address, leases in held.items()
            if is_address(address)
        }
        for table, query, rows in (
            ("links", _ADD_LINK, list(self._link_rows(holders))),
            ("topics", _ADD_TOPIC, list(self._topic_rows(holders))),
        ):
            store.executemany(query, rows)
            for device in {row[0] for row in rows}:
                _limit(store, table, device)

    def clear(self) -> None:
        """A server's name is kept, since a look-up may come long before the call."""
        self._links, self._topics, self._topic_names = _Totals(), _Totals(), {}

    def _link_rows(self, holders: dict[tuple[int, int], list[Lease]]) -> Iterator[tuple]:
        for row in self._links.merged().tolist():
            client, server, (protocol, port) = row[:2], row[2:4], divmod(row[4], 1 << 16)
            for direction, own, peer in (("out", client, server), ("in", server, client)):
                if own in holders and protocol not in (ARP, ETHER):
                    is_named = direction == "out" and peer not in holders
                    name = self._server_names.get(row[:4], "") if is_named else ""
                    device = holder_at(holders[own], row[-2])
                    yield device, direction, address_text(*peer), protocol, port, name, *row[5:]

    def _topic_rows(self, holders: dict[tuple[int, int], list[Lease]]) -> Iterator[tuple]:
        for high, low, _, _, key, count, size, _, first, last in self._topics.merged().tolist():
            if (high, low) in holders and key in self._topic_names:
                device = holder_at(holders[high, low], first)
                yield device, self._topic_names[key], count, size, first, last


def _are_answered(activity: np.ndarray) -> np.ndarray:
    """Also a port that a half-open scan found open: its SYN-ACK has options, and a reset none."""
    replies = activity["dst_packets"].astype(np.int64)
    bare = np.where(activity["dst_high"] == 0, 40, 60)  # IP bytes of a reset
    is_open = (
        (activity["protocol"] == TCP) & (replies > 0) & (activity["dst_bytes"] > bare * replies)
    )
    return (activity["marks"] & ANSWERED > 0) | (is_open & (activity["marks"] & REFUSED == 0))


def _texts_of(events: np.ndarray, indexes: np.ndarray, text: np.ndarray) -> list[str]:
    starts, sizes = (events[name][indexes].tolist() for name in ("text_start", "text_size"))
    raw = text.data
    return [str(raw[at : at + n], errors="replace") for at, n in zip(starts, sizes, strict=True)]


def _limit(store: Store, table: str, device: int) -> None:
    key, order = _LIMITED[table]
    excess = store.value(f"SELECT count(*) FROM {table} WHERE device = ?", device) - MAX_ENTRIES
    if excess > 0:
        least = f"SELECT {key} FROM {table} WHERE device = ? ORDER BY {order} LIMIT ?"
        store.execute(f"DELETE FROM {table} WHERE ({key}) IN ({least})", (device, excess))
