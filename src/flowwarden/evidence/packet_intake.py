"""The kernel that samples frames, cuts them after their headers, and notes whose they are.

A *link* is one direction between two addresses, on one service. Each link is sampled by itself, so
a flood does not cost the quiet traffic beside it. A sweep or a flood from forged addresses is made
of new links, and those are sampled for each address.
"""

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.decode import start_frame, walk_headers
from flowwarden.packets.ethertypes import ETHERTYPES
from flowwarden.packets.link import LINK_ETHERNET
from flowwarden.packets.packet import ANY_IP, CURSOR, ERROR, PACKET, Bytes, Record, layout
from flowwarden.packets.packet_limits import MAX_TUNNELS
from flowwarden.packets.wire import be16, be64, copy_bytes
from flowwarden.records import ARP, ICMPV6
from flowwarden.text import SECOND

UNSAMPLED = 1024  # packets of a link, or new links of an address, in a minute
OPENING = 3  # A link's first packets in each minute are kept for longer.
MAX_HEADER_BYTES = 256
_EACH_DOUBLING = 128  # are kept, past `UNSAMPLED`
_ORDINARY_NEW_LINKS = 64
_LONGEST_BELIEVED = 0x1FFF  # of a length that the frame lacks; two bytes of text read as more
_MINUTE = 60 * SECOND
_SLOTS = 1 << 16
_NEIGHBOUR_MESSAGES = (135, 136)
_MAC_OPTIONS = (0x0101, 0x0201)
_MACS, _TAG = 12, 4  # bytes

KEPT = layout(
    time="i8",
    serial="i8",  # in order of arrival
    source="i8",  # see `address_key`
    target="i8",
    offset="i4",
    captured="i4",
    wire="i4",
    rank="i4",  # how many like it came before it in its minute
    link="i4",
    resolves="?",  # ARP or neighbour discovery, whose target is the address in question
)
FILLED = layout(packets="i8", bytes="i8", earliest="i8", latest="i8")
_COUNT = layout(key="i8", minute="i4", count="i4")
INTAKE = layout(
    cursor=CURSOR,
    detects="?",
    ethertypes=ETHERTYPES,
    packet=PACKET,
    quote=PACKET,
    keeps_whole="?",
    samples="?",
    serial="i8",
    filled=(FILLED, 2),  # of the openings, and of the rest
    links=(_COUNT, _SLOTS),
    addresses=(_COUNT, _SLOTS),
)
_HIGH_FACTOR = 0x1E3779B97F4A7C15


def address_key(high: int, low: int) -> int:
    """The number that stands for an address in `KEPT`."""
    return int(np.uint64((high * _HIGH_FACTOR + low) % (1 << 64)).astype(np.int64))


@kernel
def _key(high: int, low: int) -> int:
    return high * _HIGH_FACTOR + low


@kernel
def _count(slot: Record, key: int, minute: int) -> int:
    if slot.key != key or slot.minute != minute:
        slot.key, slot.minute, slot.count = key, minute, 0
    slot.count += 1
    return slot.count


@kernel
def _rank(intake: Record, source: int, target: int, minute: int) -> int:
    packet = intake.packet
    service = min(packet.ends.src_port, packet.ends.dst_port) << 8 | packet.protocol
    key = mix(mix(source, service), target)
    slot = intake.links[key & _SLOTS - 1]
    is_new, rank = slot.key != key, _count(slot, key, minute)
    if is_new:
        sent = _count(intake.addresses[mix(0, source) & _SLOTS - 1], source, minute)
        got = _count(intake.addresses[mix(0, target) & _SLOTS - 1], target, minute)
        if max(sent, got) > _ORDINARY_NEW_LINKS:
            rank, slot.count = max(sent, got), OPENING
    return rank


@kernel
def _is_in_sample(rank: int) -> bool:
    if rank <= UNSAMPLED:
        return True
    stride = UNSAMPLED // _EACH_DOUBLING
    while 2 * stride * _EACH_DOUBLING < rank:
        stride *= 2
    return rank & stride - 1 == 0


@kernel
def _is_arp(packet: Record) -> bool:
    return packet.protocol == ARP and packet.size == 0  # IP may claim that number too.


@kernel
def _is_neighbour_message(cursor: Record, packet: Record) -> bool:
    is_one = packet.protocol == ICMPV6 and packet.ends.src_port in _NEIGHBOUR_MESSAGES
    return is_one and packet.payload_at + 16 <= cursor.end


@kernel
def _headers_end(intake: Record, data: Bytes) -> int:
    """Only what was understood is a header. Whatever follows it may be a secret."""
    cursor, packet = intake.cursor, intake.packet
    if _is_arp(packet):
        return cursor.at + 28
    end = packet.payload_at
    if _is_neighbour_message(cursor, packet):
        end += 16
        end += 8 if end + 8 <= cursor.end and be16(data, end) in _MAC_OPTIONS else 0
    elif packet.role == ERROR:
        cursor.depth = MAX_TUNNELS
        walk_headers(intake, data, intake.quote, ANY_IP)
        quoted, ends = intake.quote.ends, packet.ends
        if _key(quoted.src_high, quoted.src_low) == _key(ends.dst_high, ends.dst_low):
            end = max(end, intake.quote.payload_at)
    return min(end, cursor.end)


@kernel
def _copy(data: Bytes, frame: Record, kept: Record, store: Bytes) -> None:
    """With the VLAN tag that an interface took off."""
    to, at, size = np.int64(kept.offset), frame.offset, np.int64(kept.captured)
    if frame.vlan and frame.link == LINK_ETHERNET:
        copy_bytes(store, to, data, at, _MACS)
        store[to + _MACS], store[to + _MACS + 1] = 0x81, 0
        store[to + _MACS + 2], store[to + _MACS + 3] = frame.vlan >> 8, frame.vlan & 0xFF
        to, at, size = to + _MACS + _TAG, at + _MACS, size - _MACS
        kept.captured += _TAG
        kept.wire += _TAG
    copy_bytes(store, to, data, at, size)


@entry
def take_frames(
    states: np.ndarray, data: Bytes, frames: np.ndarray, packets: np.ndarray, stores: np.ndarray
) -> int:
    """Add to row 0 (openings) or 1 of `packets` and `stores`. Returns how many frames it passed.

    It stops before a frame that either row may lack the room for.
    """
    intake = states[0]
    cursor, packet = intake.cursor, intake.packet
    for index in range(len(frames)):
        frame = frames[index]
        needed = min(frame.captured, stores.shape[1] // 4 - _TAG)
        for tier in range(2):
            filled = intake.filled[tier]
            if filled.packets == packets.shape[1] or filled.bytes + needed + _TAG > stores.shape[1]:
                return index
        walk_headers(intake, data, packet, start_frame(cursor, data, frame))
        if cursor.depth == 0 or packet.size > max(frame.wire, _LONGEST_BELIEVED):
            continue  # It names no address, or what was read as one is other data.
        ends, resolves = packet.ends, _is_arp(packet)
        source, target = _key(ends.src_high, ends.src_low), _key(ends.dst_high, ends.dst_low)
        if _is_neighbour_message(cursor, packet):
            target = _key(be64(data, packet.payload_at), be64(data, packet.payload_at + 8))
            resolves = True
        rank = _rank(intake, source, target, frame.time // _MINUTE)
        if intake.samples and not _is_in_sample(rank):
            continue
        if not intake.keeps_whole:
            needed = min(needed, _headers_end(intake, data) - frame.offset, MAX_HEADER_BYTES)
        tier = 0 if rank <= OPENING else 1
        filled = intake.filled[tier]
        kept = packets[tier, filled.packets]
        kept.time, kept.serial, kept.rank = frame.time, intake.serial, rank
        kept.source, kept.target, kept.resolves = source, target, resolves
        kept.offset, kept.captured = filled.bytes, needed
        kept.wire, kept.link = max(frame.wire, frame.captured), frame.link
        _copy(data, frame, kept, stores[tier])
        intake.serial += 1
        if not filled.packets:
            filled.earliest = filled.latest = frame.time
        filled.earliest = min(filled.earliest, frame.time)
        filled.latest = max(filled.latest, frame.time)
        filled.packets += 1
        filled.bytes += kept.captured
    return len(frames)
