"""Writing activity rows, events and their text."""

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.engine_state import (
    MAX_BATCH_ROWS,
    MAX_BATCH_TEXT,
    MAX_TICK_EVENTS,
    MAX_TICK_TEXT,
    SPARE_ROWS,
)
from flowwarden.packets.lines import lower
from flowwarden.packets.packet import CLIENT, SERVER, Bytes, Record
from flowwarden.packets.packet_limits import MAX_TEXT
from flowwarden.packets.wire import (
    as_record,
    be64,
    byte,
    copy_bytes,
    copy_record,
    fill_record,
    prefetch,
)
from flowwarden.records import ACTIVITY, MAX_TICK_ROWS, POLLED, EventKind

_UNREAD_PROTOCOL, _DOT = EventKind.UNREAD_PROTOCOL.value, ord(".")
_ROW_BYTES, _VALUE_BYTES = ACTIVITY.itemsize, POLLED.itemsize


@kernel
def _copy_ends(record: Record, ends: Record) -> None:
    record.src_high, record.src_low = ends.src_high, ends.src_low
    record.dst_high, record.dst_low = ends.dst_high, ends.dst_low
    record.src_port, record.dst_port = max(ends.src_port, 0), max(ends.dst_port, 0)


@kernel
def _vlan(flow: Record) -> int:
    """The outer one, even if only one side had it."""
    return max(flow.vlans[CLIENT], flow.vlans[SERVER], 0) & 0xFFF


@kernel
def _new_row(engine: Record, flow: Record) -> Record:
    index = engine.filled.rows
    engine.filled.rows, flow.row = index + 1, engine.rows_taken + index + 1
    prefetch(engine.rows[index + SPARE_ROWS], _ROW_BYTES)
    row = engine.rows[index]
    _copy_ends(row, flow.ends)
    row.tick, row.protocol = engine.tick, flow.protocol
    row.first = row.last = engine.now
    row.marks = row.src_packets = row.dst_packets = row.src_bytes = row.dst_bytes = 0
    return row


@kernel
def activity_row(engine: Record, flow: Record, marks: int) -> Record:
    """The flow's row in the open tick, brought up to date but for its counts."""
    index = flow.row - 1 - engine.rows_taken
    row = _new_row(engine, flow) if index < engine.sealed.rows else engine.rows[index]
    row.first, row.last = min(row.first, engine.now), max(row.last, engine.now)
    row.age = max(row.last - flow.start, 0)
    row.marks |= marks
    row.service, row.application, row.vlan = flow.service, flow.application, _vlan(flow)
    return row


@kernel
def count_packet(row: Record, side: int, size: int) -> None:
    from_client = 1 if side == CLIENT else 0
    row.src_packets += from_client
    row.src_bytes += from_client * size
    row.dst_packets += 1 - from_client
    row.dst_bytes += (1 - from_client) * size


@kernel
def _new_event(engine: Record, ends: Record, kind: int, value: int) -> Record:
    """With no room left, it is a spare one that is never handed over."""
    filled = engine.filled
    event = engine.events[filled.events]
    prefetch(engine.events[filled.events + SPARE_ROWS], _ROW_BYTES)
    if filled.events - engine.sealed.events < MAX_TICK_EVENTS:
        filled.events += 1
    else:
        engine.counters.dropped_events += 1
    fill_record(event, 0)
    _copy_ends(event, ends)
    event.tick, event.time, event.kind, event.value = engine.tick, engine.now, kind, value
    event.text_start = event.detail_start = filled.text
    return event


@kernel
def add_event(engine: Record, flow: Record, kind: int, side: int, value: int) -> Record:
    """A new event of the protocol that is reading, with no text yet."""
    event = _new_event(engine, flow.ends, kind, value)
    event.protocol, event.vlan, event.from_client = flow.protocol, _vlan(flow), side == CLIENT
    event.application = engine.readers[engine.reader].application
    return event


@kernel
def add_packet_event(engine: Record, packet: Record, kind: int, value: int) -> Record:
    """A new event from a packet's sender, whatever its flow."""
    event = _new_event(engine, packet.ends, kind, value)
    event.protocol, event.vlan, event.from_client = packet.protocol, packet.vlans & 0xFFF, True
    return event


@kernel
def add_announcement(
    engine: Record, flow: Record, kind: int, side: int, high: int, low: int
) -> Record:
    """A new event whose `src` is the address that it tells of, and whose `dst` was told."""
    event = add_event(engine, flow, kind, side, 0)
    if side == SERVER:
        reverse(event)
    event.src_high, event.src_low = high, low
    return event


@kernel
def add_unread(engine: Record, flow: Record, side: int, name: Bytes) -> None:
    """Say, once for a flow, that it carries a protocol whose messages are not read."""
    engine.counters.unread_flows += 1
    set_text(engine, add_event(engine, flow, _UNREAD_PROTOCOL, side, 0), name, 0, len(name))


@kernel
def reverse(event: Record) -> None:
    """Make the flow's server the event's client, where it is the one that asks."""
    event.src_high, event.dst_high = event.dst_high, event.src_high
    event.src_low, event.dst_low = event.dst_low, event.src_low
    event.src_port, event.dst_port = event.dst_port, event.src_port
    event.from_client = not event.from_client


@kernel
def append_value(engine: Record, event: Record, value: float) -> None:
    """Add the next point's value to the newest event, which is a POLLED_VALUE."""
    start = engine.filled.text
    if start + _VALUE_BYTES <= engine.sealed.text + MAX_TICK_TEXT:
        as_record(engine.text[start : start + _VALUE_BYTES], POLLED).value = value
        engine.filled.text = start + _VALUE_BYTES
        event.detail_size += _VALUE_BYTES


@kernel
def keep_text(engine: Record, data: Bytes, at: int, size: int) -> tuple[int, int]:
    """Copy up to `MAX_TEXT` bytes to the batch's text, and return their start and size."""
    start = engine.filled.text
    size = min(size, MAX_TEXT, max(engine.sealed.text + MAX_TICK_TEXT - start, 0))
    copy_bytes(engine.text, start, data, at, size)
    engine.filled.text = start + size
    return start, size


@kernel
def hash_text(data: Bytes, at: int, size: int) -> int:
    """0 for no text."""
    state, end = size, at + size
    if size < 8:
        for index in range(at, end):
            state = state << 8 | byte(data, index)
        return mix(0, state)
    for index in range(at, end - 8, 8):
        state = mix(state, be64(data, index))
    return mix(state, be64(data, end - 8))


@kernel
def set_text(engine: Record, event: Record, data: Bytes, at: int, size: int) -> None:
    event.text_hash = hash_text(data, at, size)
    event.text_start, event.text_size = keep_text(engine, data, at, size)


@kernel
def set_detail(engine: Record, event: Record, data: Bytes, at: int, size: int) -> None:
    event.detail_start, event.detail_size = keep_text(engine, data, at, size)


@kernel
def set_domain(engine: Record, event: Record, name: Bytes) -> None:
    """Set the text to a domain name, in lower case and with no final dot."""
    has_dot = len(name) > 0 and byte(name, len(name) - 1) == _DOT
    start, size = keep_text(engine, name, 0, len(name) - has_dot)
    text = engine.text[start : start + size]
    for index in range(size):
        text[index] = lower(byte(text, index))
    event.text_start, event.text_size, event.text_hash = start, size, hash_text(text, 0, size)


@kernel
def hash_secret(engine: Record, before: int, secret: Bytes) -> int:
    """Fold a user name or password into a hash of 32 bits, never 0, under this process's key."""
    state = mix(engine.secret_key, before)
    for index in range(len(secret)):
        state = mix(state, byte(secret, index))
    return state & 0xFFFFFFFF or 1


@kernel
def seal(engine: Record) -> None:
    """Let all that is written so far be handed over."""
    copy_record(engine.sealed, engine.filled)


@kernel
def rows_are_full(engine: Record) -> bool:
    """Those of an export or for trained detectors, which are handed over at any point in a tick."""
    return max(engine.flow_count, engine.segment_count, engine.message_count) >= MAX_BATCH_ROWS


@kernel
def is_overfull(engine: Record) -> bool:
    """Whether the open tick must be cut, or an export's rows handed over, before going on."""
    filled, sealed = engine.filled, engine.sealed
    return (
        max(filled.rows - sealed.rows, filled.events - sealed.events) > MAX_TICK_ROWS
        or filled.text - sealed.text > MAX_BATCH_TEXT
        or rows_are_full(engine)
    )


@kernel
def batch_is_due(engine: Record) -> bool:
    sealed = engine.sealed
    return max(sealed.rows, sealed.events) >= engine.batch_rows or sealed.text >= MAX_BATCH_TEXT
