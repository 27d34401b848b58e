"""IP fragments. Each counts in the flow of its datagram's first, whichever comes first.

What TCP or UDP carries in them is read once, from one more packet with the role REASSEMBLED. That
follows the last fragment to arrive or, with what there is, a second after the first.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets import transport
from flowwarden.packets.packet import ACK, CURSOR, PACKET, REASSEMBLED, Bytes, Record, layout
from flowwarden.packets.packet_limits import (
    DATAGRAM_SECONDS,
    MAX_DATAGRAM_BYTES,
    MAX_DATAGRAMS,
    MAX_EARLY_FRAGMENTS,
)
from flowwarden.packets.wire import copy_bytes, copy_record, fill_record
from flowwarden.records import TCP, UDP
from flowwarden.text import SECOND

FRAMES_AT_ONCE = 4096  # that are decoded, so that their packets stay in the processor's cache
_BLOCK = 8  # bytes; offsets are counted in these
_MAX_BLOCKS = (1 << 16) // _BLOCK

_PROGRESS = layout(
    blocks="i8",  # that have arrived
    size="i8",  # known from the last fragment
    cut_at="i8",  # 0, or one more than the offset of the first byte lost to the snap length
    has_block=("u1", _MAX_BLOCKS // 8),
)
_DATAGRAM = layout(
    key="i8",
    time="i8",
    first=PACKET,
    transport_at="i8",
    has_first="?",
    was_complete="?",  # so whatever is in progress may be only a repeat
    progress=_PROGRESS,
)
FRAGMENTS = layout(
    # Later fragments that wait for their first; and as REASSEMBLED, firsts that wait for the rest
    waiting=(layout(packet=PACKET, datagram="i8"), MAX_EARLY_FRAGMENTS),
    waiting_count="i8",
    incomplete="i8",  # datagrams that were read only in part
    cursor=CURSOR,
    datagrams=(_DATAGRAM, MAX_DATAGRAMS),
    bytes=("u1", MAX_DATAGRAMS * MAX_DATAGRAM_BYTES),
    output_size="i8",
    output=("u1", (FRAMES_AT_ONCE + MAX_EARLY_FRAGMENTS) * MAX_DATAGRAM_BYTES),
)


@kernel
def _index_of(key: int) -> int:
    return (key >> 1) % MAX_DATAGRAMS


@kernel
def _inherit(packet: Record, first: Record) -> None:
    copy_record(packet.ends, first.ends)
    packet.protocol, packet.vlans, packet.role = first.protocol, first.vlans, first.role
    packet.flags, packet.ack, packet.continues = first.flags & ACK, first.ack, True


@kernel
def _has_block(progress: Record, block: int) -> bool:
    return block < _MAX_BLOCKS and progress.has_block[block >> 3] >> (block & 7) & 1 != 0


@kernel
def _store(fragments: Record, data: Bytes, cursor: Record) -> None:
    index, offset = _index_of(cursor.datagram), cursor.fragment_offset
    progress, end = fragments.datagrams[index].progress, offset + cursor.fragment_size
    kept = min(cursor.fragment_seen, MAX_DATAGRAM_BYTES - offset)
    if kept > 0:
        to = index * MAX_DATAGRAM_BYTES + offset
        copy_bytes(fragments.bytes, to, data, cursor.fragment_at, kept)
    if cursor.fragment_seen < cursor.fragment_size:
        cut_at = offset + cursor.fragment_seen + 1
        progress.cut_at = min(progress.cut_at or cut_at, cut_at)
    if cursor.is_last_fragment:
        progress.size, end = end, end + _BLOCK - 1
    for block in range(offset // _BLOCK, min(end // _BLOCK, _MAX_BLOCKS)):
        progress.has_block[block >> 3] |= 1 << (block & 7)
    while _has_block(progress, progress.blocks):
        progress.blocks += 1


@kernel
def _reassemble(fragments: Record, index: int, packet: Record, time: int) -> None:
    """Make `packet` of the datagram's bytes, as far as they have arrived without a gap."""
    datagram, cursor = fragments.datagrams[index], fragments.cursor
    progress, start = datagram.progress, fragments.output_size
    size = min(progress.blocks * _BLOCK, progress.size or 1 << 16)
    seen = min(size, MAX_DATAGRAM_BYTES, progress.cut_at - 1 if progress.cut_at else size)
    copy_bytes(fragments.output, start, fragments.bytes, index * MAX_DATAGRAM_BYTES, seen)
    fragments.output_size += seen
    copy_record(packet, datagram.first)
    packet.role, packet.time = REASSEMBLED, time
    cursor.at, cursor.end = start + datagram.transport_at, start + seen
    cursor.sent_end = start + size
    if packet.protocol == TCP:  # Its header may be split too.
        transport.tcp(fragments.output[:], cursor, packet)
    else:
        transport.ports(fragments.output[:], cursor, packet, 8)


@kernel
def _stop_waiting(fragments: Record, packets: np.ndarray, count: int, datagram: Record) -> int:
    """Append the fragments that waited for the datagram's first, and return the new count."""
    kept = 0
    for index in range(fragments.waiting_count):
        entry = fragments.waiting[index]
        if entry.datagram != datagram.key:
            copy_record(fragments.waiting[kept], entry)
            kept += 1
        elif entry.packet.role != REASSEMBLED:
            copy_record(packets[count], entry.packet)
            _inherit(packets[count], datagram.first)
            count += 1
    fragments.waiting_count = kept
    return count


@kernel
def release_overdue(fragments: Record, packets: np.ndarray, count: int, time: int) -> int:
    """Give up waiting after a second, or when no more can wait. Orphans go on without ports."""
    waiting, released = fragments.waiting_count, 0
    while released < waiting:
        entry = fragments.waiting[released]
        if waiting - released < MAX_EARLY_FRAGMENTS and abs(time - entry.packet.time) <= SECOND:
            break
        released += 1
        if entry.packet.role != REASSEMBLED:
            copy_record(packets[count], entry.packet)
            count += 1
            continue
        fragments.incomplete += 1
        if fragments.datagrams[_index_of(entry.datagram)].key == entry.datagram:
            _reassemble(fragments, _index_of(entry.datagram), packets[count], entry.packet.time)
            count += 1
    for index in range(released, waiting if released else 0):
        copy_record(fragments.waiting[index - released], fragments.waiting[index])
    fragments.waiting_count = waiting - released
    return count


@kernel
def _wait(fragments: Record, packet: Record, key: int, role: int) -> None:
    entry = fragments.waiting[fragments.waiting_count]
    fragments.waiting_count += 1
    copy_record(entry.packet, packet)
    entry.datagram, entry.packet.role = key, role
    entry.packet.payload_at = entry.packet.payload_seen = 0  # Its buffer will be gone.


@kernel
def place_fragment(
    fragments: Record, data: Bytes, cursor: Record, packets: np.ndarray, count: int
) -> int:
    """Pass on or hold back the fragment at `packets[count]`, and return the new count."""
    packet, key, time = packets[count], cursor.datagram, packets[count].time
    datagram, is_first = fragments.datagrams[_index_of(key)], cursor.fragment_offset == 0
    if datagram.key != key or abs(time - datagram.time) > DATAGRAM_SECONDS * SECOND:
        fill_record(datagram, 0)
    datagram.key, datagram.time = key, time
    if is_first:
        copy_record(datagram.first, packet)
        datagram.has_first = True
        datagram.transport_at = cursor.transport_at - cursor.fragment_at
        count = _stop_waiting(fragments, packets, count + 1, datagram)
    elif datagram.has_first:
        _inherit(packet, datagram.first)
        count += 1
    else:
        _wait(fragments, packet, key, packet.role)
    is_read = datagram.first.protocol in (TCP, UDP) and datagram.transport_at >= 0
    if datagram.has_first and not is_read:
        return count
    _store(fragments, data, cursor)
    progress = datagram.progress
    if 0 < progress.size <= progress.blocks * _BLOCK:
        count = _stop_waiting(fragments, packets, count, datagram)
        _reassemble(fragments, _index_of(key), packets[count], time)
        fill_record(progress, 0)
        datagram.was_complete = True
        return count + 1
    if is_first and not datagram.was_complete:
        _wait(fragments, datagram.first, key, REASSEMBLED)
    return count
