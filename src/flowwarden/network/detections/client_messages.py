"""The latest MQTT messages of the addresses that have several clients, and whose each one was."""

from bisect import bisect_left
from typing import Any

import numpy as np

from flowwarden.jit import brief_entry, entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.conversations.recent_keys import claim, keep, new_keys, row_of
from flowwarden.records import Batch

FEWEST_CLIENTS = 4
MAX_ADDRESSES, MAX_CONNECTS, MAX_MESSAGES, MAX_ID = 1 << 15, 1 << 16, 1 << 18, 64
_KEPT_FOR_AN_ID = 86_400  # seconds; so forged addresses, with one id each, push out only each other
# An address is its two halves, joined by XOR. `latest` is the greatest time so far, which stays in
# order even where the clock jumps back.
_MESSAGE = np.dtype(
    [("time", "i8"), ("latest", "i8"), ("address", "i8"), ("port", "u2"), ("kind", "u1")]
)
_CONNECT = np.dtype([*_MESSAGE.descr, ("id", "u1", MAX_ID)])
_CLIENTS = np.dtype([("count", "i8"), ("hashes", "i8", FEWEST_CLIENTS)])
_Addresses = tuple[np.ndarray, np.ndarray]  # recent keys, and the clients of each


class _Latest:
    """The latest so many records, in one array."""

    def __init__(self, most: int, layout: np.dtype) -> None:
        self._most, self._count, self._latest = most, 0, 0
        self._buffer = np.empty(most + most // 8, layout)

    @property
    def rows(self) -> np.ndarray:
        return self._buffer[max(self._count - self._most, 0) : self._count]

    def add(self, events: np.ndarray, indexes: np.ndarray) -> np.ndarray:
        """The new rows, which are for the last of these events if there are too many."""
        indexes = indexes[-self._most :]
        if self._count + len(indexes) > len(self._buffer):
            kept = self._buffer[self._count - self._most + len(indexes) : self._count]
            self._buffer[: len(kept)].view(np.uint8)[:] = kept.view(np.uint8)
            self._count = len(kept)
        rows = self._buffer[self._count : self._count + len(indexes)]
        self._latest = _fill(rows, events, indexes, self._latest)
        self._count += len(rows)
        return rows


class ClientMessages:
    def __init__(self) -> None:
        self._addresses = new_keys(MAX_ADDRESSES), np.zeros(MAX_ADDRESSES, _CLIENTS)
        self._connects = _Latest(MAX_CONNECTS, _CONNECT)
        self._messages = _Latest(MAX_MESSAGES, _MESSAGE)
        self._by_port = np.empty(1 << 16, np.int32)  # scratch
        self.follows_any = False

    def follow(self, address: int, tick: int) -> None:
        """Keep its messages, however few ids it has shown."""
        self.follows_any = True
        _follow(self._addresses, address, tick)

    def add_connects(self, batch: Batch, indexes: np.ndarray) -> None:
        rows = self._connects.add(batch.events, indexes)
        _fill_ids(rows, batch.events, indexes[len(indexes) - len(rows) :], batch.text)
        self.follows_any |= _note_ids(self._addresses, batch.events, indexes)

    def add_messages(self, batch: Batch, indexes: np.ndarray) -> None:
        """`indexes` is overwritten."""
        count = _keep_followed(self._addresses, batch.events, indexes)
        self._messages.add(batch.events, indexes[:count])

    def senders(self, address: int, kind: int, span: tuple[int, int]) -> np.ndarray:
        """For each of its messages of a kind, the row of its connection's CONNECT, or -1."""
        messages = self._messages.rows
        messages = messages[bisect_left(messages["latest"], span[0]) :]
        found, wanted = np.empty(len(messages), np.int32), (address, int(kind), *span)
        tables = self._addresses, messages, self._connects.rows, self._by_port
        return found[: _find_senders(tables, wanted, found)]

    def count_ids(self, senders: np.ndarray) -> dict[bytes, int]:
        """How many of these messages each known client id has sent."""
        counts: dict[bytes, int] = {}
        rows, per_row = np.unique(senders[senders >= 0], return_counts=True)
        names = self._connects.rows["id"][rows].view(f"S{MAX_ID}").ravel().tolist()
        for name, count in zip(names, per_row.tolist(), strict=True):
            counts[name] = counts.get(name, 0) + count
        counts.pop(b"", None)
        return counts


def warm_up() -> None:
    messages, none = ClientMessages(), np.empty(0, np.intp)
    messages.follow(1, 1)
    messages.add_connects(Batch(0), none)
    messages.add_messages(Batch(0), none)
    messages.senders(1, 1, (0, 0))


@kernel
def _address_of(event: Any) -> Any:
    return np.int64(event.src_high ^ event.src_low)


@kernel
def _clients_of(addresses: _Addresses, address: int, tick: int) -> Any:
    keys, clients = addresses
    row, is_new = claim(keys, mix(1, address), tick)
    clients[row].count *= not is_new
    keep(keys, row, tick + _KEPT_FOR_AN_ID * clients[row].count)
    return clients[row]


@kernel
def _is_followed(addresses: _Addresses, address: int) -> bool:
    row = row_of(addresses[0], mix(1, address))
    return row >= 0 and addresses[1][row].count == FEWEST_CLIENTS


@brief_entry
def _follow(addresses: _Addresses, address: int, tick: int) -> None:
    _clients_of(addresses, address, tick).count = FEWEST_CLIENTS
    _clients_of(addresses, address, tick)  # Now it is kept for longer.


@entry
def _note_ids(addresses: _Addresses, events: np.ndarray, indexes: np.ndarray) -> bool:
    """Whether any of these CONNECTs is from an address that has enough to be followed."""
    has_enough = False
    for index in indexes:
        event = events[index]
        clients = _clients_of(addresses, _address_of(event), event.tick)
        is_new = clients.count < FEWEST_CLIENTS
        for earlier in range(clients.count):
            is_new &= clients.hashes[earlier] != event.text_hash
        if is_new:
            clients.hashes[clients.count] = event.text_hash
            clients.count += 1
        has_enough |= clients.count == FEWEST_CLIENTS
    return has_enough


@entry
def _keep_followed(addresses: _Addresses, events: np.ndarray, indexes: np.ndarray) -> int:
    count = 0
    for index in indexes:
        indexes[count] = index
        count += events[index].from_client and _is_followed(addresses, _address_of(events[index]))
    return count


@entry
def _fill(rows: np.ndarray, events: np.ndarray, indexes: np.ndarray, latest: int) -> int:
    for position in range(len(rows)):
        row, event = rows[position], events[indexes[position]]
        latest = max(latest, event.time)
        row.time, row.latest, row.address = event.time, latest, _address_of(event)
        row.port, row.kind = event.src_port, event.kind
    return latest


@entry
def _fill_ids(rows: np.ndarray, events: np.ndarray, indexes: np.ndarray, text: np.ndarray) -> None:
    for position in range(len(rows)):
        name, event = rows[position].id, events[indexes[position]]
        for offset in range(MAX_ID):
            name[offset] = text[event.text_start + offset] if offset < event.text_size else 0


@brief_entry
def _find_senders(tables: Any, wanted: Any, found: np.ndarray) -> int:
    """A message belongs to the last CONNECT on its port before it. Returns how many there are."""
    (addresses, messages, connects, by_port), (address, kind, start, end) = tables, wanted
    if not _is_followed(addresses, address):
        return 0
    for port in range(len(by_port)):
        by_port[port] = -1
    count = row = 0
    for index in range(len(messages)):
        message = messages[index]
        if message.address != address or message.kind != kind or not start <= message.time <= end:
            continue
        while row < len(connects) and connects[row].time <= message.time:
            if connects[row].address == address:
                by_port[connects[row].port] = row
            row += 1
        found[count] = by_port[message.port]
        count += 1
    return count
