"""Putting the client that a PROXY header names in the place of its proxy, in each batch.

A connection is followed from its header to its end. The caller says whose headers to believe.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.wire import be64, copy_record
from flowwarden.protocols.number_formats import wide
from flowwarden.records import (
    ANSWERED,
    CLOSED,
    MIDSTREAM,
    OPENED,
    REPORTED,
    TCP,
    Batch,
    EventKind,
    address_text,
    end_to_end,
    with_heads,
)

MAX_CONNECTIONS = 1 << 19
_WAYS = 8  # slots that a connection may take; it evicts one that has ended, or the longest idle
_NEVER = 1 << 62
_HEADER = EventKind.PROXIED_CLIENT.value
_CLIENT = layout(high="u8", low="u8", port="i8")
CONNECTION = layout(
    key="i8",  # a hash of its ends; 0 if the slot is free
    since="i8",  # the header's time
    until="i8",  # when another connection began on the same ports
    last_tick="i8",  # 0 once it has ended
    client=_CLIENT,
    earlier_client=_CLIENT,  # of the connection that had these ports before; port -1 if none
    is_reported="?",
)


class ProxiedClients:
    def __init__(self, connections: np.ndarray | None = None) -> None:
        """`connections` is what `open_connections` gave before a restart."""
        self._table = np.zeros(0, CONNECTION)  # A site with no proxy pays nothing.
        if connections is not None and len(connections):
            self._table = np.zeros(MAX_CONNECTIONS, CONNECTION)
            _restore(self._table, connections)

    def open_connections(self) -> np.ndarray:
        return self._table[self._table["last_tick"] > 0]

    def rewrite(self, batch: Batch, is_believed: Callable[[str, int], bool]) -> Batch:
        """`is_believed` is asked about each sender of headers, with the tick of its first."""
        headers = np.flatnonzero(batch.events["kind"] == _HEADER)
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
            self._table = np.zeros(MAX_CONNECTIONS, CONNECTION)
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
def _slot_of(table: np.ndarray, key: int) -> int:
    """The connection's own, or else the one that it would take."""
    first = (key >> 1) % (MAX_CONNECTIONS // _WAYS) * _WAYS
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


@kernel
def _rewrite_row(connection: Record, row: Record) -> bool:
    """Whether this is the row of its header, and the connection was opened in an earlier tick."""
    if row.last < connection.since:
        _set_client(row, connection.earlier_client)
        return False
    if row.last - row.age >= connection.until:
        return False
    _set_client(row, connection.client)
    is_first, connection.is_reported = not connection.is_reported, True
    row.marks |= REPORTED if is_first or row.marks & OPENED else 0
    connection.last_tick = 0 if row.marks & CLOSED or not connection.last_tick else row.tick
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
        first_row = row_at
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
        for index in range(first_row, row_at):
            slot = _find(table, rows[index])
            if slot >= 0:
                opened_before[index] = _rewrite_row(table[slot], rows[index])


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
