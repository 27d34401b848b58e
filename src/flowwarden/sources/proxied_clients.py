"""Putting the client that a PROXY header names in the place of its proxy, in each batch.

A connection is followed from its header to its end. The caller says whose headers to believe.
Where the client's own connection to the proxy is captured too, its messages are left out.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.wire import be64, copy_record
from flowwarden.packing import Packed
from flowwarden.protocols.number_formats import wide
from flowwarden.records import (
    ANSWERED,
    CLOSED,
    MIDSTREAM,
    OPENED,
    REPORTED,
    ROW_HEAD,
    TCP,
    Application,
    Batch,
    EventKind,
    address_text,
    end_to_end,
    with_heads,
)

SLOTS = 1 << 19  # Each connection takes two.
_WAYS = 8  # slots that a connection may take; it evicts one that has ended, or the longest idle
_NEVER = 1 << 62
_HEADER, _HELLO = EventKind.PROXIED_CLIENT.value, EventKind.TLS_HELLO.value
_PASSED_ON = (Application.MQTT.value, Application.TLS.value)
_NO_KIND = 0  # in place of an event that is left out
_CLIENT = layout(high="u8", low="u8", port="i8")
CONNECTION = layout(
    key="i8",  # a hash of its ends, or of those of its client's own connection; 0 if free
    since="i8",  # the header's time
    until="i8",  # when another connection began on the same ports
    last_tick="i8",  # 0 once it has ended
    client=_CLIENT,
    earlier_client=_CLIENT,  # of the connection that had these ports before; port -1 if none
    is_reported="?",
)


class ProxiedClients:
    def __init__(self) -> None:
        self._table = np.zeros(0, CONNECTION)  # A site with no proxy pays nothing.

    def pack(self) -> Packed:
        """The open connections, whose headers will not come again after a restart."""
        still_open = self._table[self._table["last_tick"] > 0]
        return Packed(arrays={"connections": still_open.view(np.uint8)})

    def restore(self, packed: Packed) -> None:
        if len(connections := packed.arrays["connections"].copy().view(CONNECTION)):
            self._table = np.zeros(SLOTS, CONNECTION)
            _restore(self._table, connections)

    def rewrite(self, batch: Batch, is_believed: Callable[[str, int], bool]) -> Batch:
        """`is_believed` is asked about each sender of headers, with the tick of its first."""
        headers = batch.indexes_of(_HEADER)
        believed = np.zeros(len(batch.events), bool)
        if len(headers):
            senders = np.stack([batch.events[half][headers] for half in ("src_high", "src_low")], 1)
            distinct, firsts, each = np.unique(
                senders, axis=0, return_index=True, return_inverse=True
            )
            ticks = batch.events["tick"][headers[firsts]].tolist()
            answers = map(is_believed, (address_text(*row) for row in distinct.tolist()), ticks)
            believed[headers] = np.array(list(answers))[each]
        if not len(self._table):
            if not believed.any():
                return batch
            self._table = np.zeros(SLOTS, CONNECTION)
        rows, events = end_to_end(batch.activity), end_to_end(batch.events)
        opened_before = np.zeros(len(rows), bool)
        _rewrite(self._table, (rows, events, batch.text), believed, opened_before)
        if opened_before.any():
            rows = _with_ends(rows, batch.activity, np.flatnonzero(opened_before))
        return replace(
            batch, activity=rows, events=events, rows=with_heads(batch.rows, self._heads)
        )

    def _heads(self, heads: np.ndarray) -> np.ndarray:
        _rewrite_heads(self._table, heads := end_to_end(heads))
        return heads


def warm_up() -> None:
    clients = ProxiedClients()
    clients.restore(Packed(arrays={"connections": np.zeros(CONNECTION.itemsize, np.uint8)}))
    clients.rewrite(Batch(0), lambda sender, tick: False)
    clients._heads(np.zeros(0, ROW_HEAD))


def _with_ends(rows: np.ndarray, originals: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """These were the proxy's own since an earlier tick, so they end for it as they begin anew."""
    ends = originals[indexes]
    ends["marks"] = CLOSED
    rows["marks"][indexes] |= OPENED | ANSWERED
    for name in ("src_bytes", "dst_bytes", "src_packets", "dst_packets"):
        ends[name] = 0
    return np.insert(rows, indexes, ends)


@kernel
def _key(record: Record) -> int:
    ports = wide(record.src_port) << 16 | wide(record.dst_port)
    source = mix(mix(ports, wide(record.src_high)), wide(record.src_low))
    return mix(mix(source, wide(record.dst_high)), wide(record.dst_low)) | 1


@kernel
def _front_key(high: int, low: int, port: int, proxy_high: int, proxy_low: int) -> int:
    """Of a client's own connection to its proxy, on whichever port."""
    client = mix(mix(-1 - wide(port), wide(high)), wide(low))
    return mix(mix(client, wide(proxy_high)), wide(proxy_low)) | 1


@kernel
def _mark_front(table: np.ndarray, client: Record, record: Record, last_tick: int) -> None:
    """`record` is of the proxy's connection, and still has the proxy as its source."""
    key = _front_key(client.high, client.low, client.port, record.src_high, record.src_low)
    front = table[_slot_of(table, key)]
    # It takes no slot that is in use, which might be the connection's own.
    if front.key == key or (last_tick and not front.last_tick):
        front.key, front.last_tick = key, last_tick


@kernel
def _is_passed_on(table: np.ndarray, event: Record) -> bool:
    if event.application not in _PASSED_ON or event.kind == _HELLO:
        return False
    key = _front_key(event.src_high, event.src_low, event.src_port, event.dst_high, event.dst_low)
    return table[_slot_of(table, key)].key == key


@kernel
def _slot_of(table: np.ndarray, key: int) -> int:
    """The connection's own, or else the one that it would take."""
    first = (key >> 1) % (SLOTS // _WAYS) * _WAYS
    best = first
    for slot in range(first, first + _WAYS):
        if table[slot].key == key:
            return slot
        best = slot if table[slot].last_tick < table[best].last_tick else best
    return best


@kernel
def _find(table: np.ndarray, record: Record) -> int:
    key = _key(record)
    slot = _slot_of(table, key)
    return slot if record.protocol == TCP and table[slot].key == key else -1


@kernel
def _set_client(record: Record, client: Record) -> None:
    if client.port >= 0:
        record.src_high, record.src_low, record.src_port = client.high, client.low, client.port


@kernel
def _note_opening(table: np.ndarray, row: Record) -> None:
    """One that is joined midway is the old connection, as after a restart."""
    slot = _find(table, row) if row.marks & (OPENED | MIDSTREAM) == OPENED else -1
    if slot >= 0:
        table[slot].until = min(table[slot].until, row.last - row.age)


@kernel
def _note_header(table: np.ndarray, event: Record, text: Bytes) -> None:
    key = _key(event)
    connection = table[_slot_of(table, key)]
    copy_record(connection.earlier_client, connection.client)
    if connection.key != key:
        connection.earlier_client.port = -1
    connection.key, connection.since, connection.until = key, event.time, _NEVER
    connection.last_tick, connection.is_reported = event.tick, False
    client, at = connection.client, wide(event.detail_start)
    client.high, client.low, client.port = be64(text, at), be64(text, at + 8), event.value
    _mark_front(table, client, event, event.tick)


@kernel
def _rewrite_row(table: np.ndarray, connection: Record, row: Record) -> bool:
    """Whether this is the row of its header, and the connection was opened in an earlier tick."""
    if row.last < connection.since:
        _set_client(row, connection.earlier_client)
        return False
    if row.last - row.age >= connection.until:
        return False
    connection.last_tick = 0 if row.marks & CLOSED or not connection.last_tick else row.tick
    is_first, connection.is_reported = not connection.is_reported, True
    _mark_front(table, connection.client, row, connection.last_tick)
    _set_client(row, connection.client)
    row.marks |= REPORTED if is_first or row.marks & OPENED else 0
    return is_first and not row.marks & OPENED


@entry
def _rewrite(
    table: np.ndarray, batch: tuple, believed: np.ndarray, opened_before: np.ndarray
) -> None:
    """A tick at a time, so that a header counts for its whole tick and for no earlier one."""
    rows, events, text = batch
    row_at = event_at = 0
    while row_at < len(rows) or event_at < len(events):
        tick = rows[row_at].tick if row_at < len(rows) else _NEVER
        tick = min(tick, events[event_at].tick) if event_at < len(events) else tick
        first_row, first_event = row_at, event_at
        while row_at < len(rows) and rows[row_at].tick == tick:
            _note_opening(table, rows[row_at])
            row_at += 1
        while event_at < len(events) and events[event_at].tick == tick:
            event = events[event_at]
            slot = _find(table, event)
            if believed[event_at]:
                _note_header(table, event, text)
            elif slot >= 0 and event.time < table[slot].until:
                _set_client(event, table[slot].client)
            event_at += 1
        for index in range(first_event, event_at):
            if _is_passed_on(table, events[index]):
                events[index].kind = _NO_KIND
        for index in range(first_row, row_at):
            slot = _find(table, rows[index])
            if slot >= 0:
                opened_before[index] = _rewrite_row(table, table[slot], rows[index])


@entry
def _rewrite_heads(table: np.ndarray, heads: np.ndarray) -> None:
    for index in range(len(heads)):
        head = heads[index]
        slot = _find(table, head)
        if slot >= 0 and table[slot].since <= head.last and head.first < table[slot].until:
            _set_client(head, table[slot].client)


@entry
def _restore(table: np.ndarray, connections: np.ndarray) -> None:
    for index in range(len(connections)):
        copy_record(table[_slot_of(table, connections[index].key)], connections[index])
