"""Which MAC address an IP address belongs to: by ARP, neighbour discovery or the frames alone."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import add_packet_event
from flowwarden.packets.flow_direction import goes_to_many
from flowwarden.packets.packet import ANNOUNCEMENT, Bytes, Record
from flowwarden.packets.packet_limits import MAX_FRAME_SOURCES, MAX_NEIGHBOURS
from flowwarden.packets.wire import be48, be64, byte
from flowwarden.records import ARP, ETHER, ICMPV6, IPV4_PREFIX, Claim, EventKind
from flowwarden.text import SECOND

_HARDWARE, _FRAME_SOURCE = EventKind.HARDWARE.value, EventKind.FRAME_SOURCE.value
# What senders begin with, controllers' small stacks included. A router takes one off.
_IS_FIRST_HOP = np.isin(range(256), (30, 32, 60, 64, 128, 255))
_ROUTER_SOLICITATION, _NEIGHBOUR_SOLICITATION, _NEIGHBOUR_ADVERTISEMENT = 133, 135, 136
_OPTIONS_AT = (0, 8, 16, 16)  # in the payload of each of the four types
_SOURCE_MAC, _TARGET_MAC, _OVERRIDE = 1, 2, 0x20
_ANNOUNCED, _ASKING, _ANSWERING, _AIMED, _FOLLOWED = (each.value for each in Claim)
_ARP_REQUEST = 1  # as a port
_ANSWERED_WITHIN = 5 * SECOND  # A device that saves power is slow.
_REPEATED_WITHIN, _FOLLOWED_WITHIN = SECOND // 5, 120 * SECOND


@kernel
def receiver_of(data: Bytes, packet: Record) -> int:
    """Linux's cooked header names none, and gives a number here that matches no sender."""
    return be48(data, packet.sender_at - 6)


@kernel
def _pair(high: int, low: int, other_high: int, other_low: int) -> int:
    return mix(mix(high ^ other_high << 1, low), other_low)


@kernel
def _note_next_hop(engine: Record, packet: Record, mac: int) -> None:
    """Report a host that turns to a MAC address which has sent it an unasked answer."""
    ends, neighbours = packet.ends, engine.neighbours
    key = _pair(ends.src_high, ends.src_low, ends.dst_high, ends.dst_low)
    hop = neighbours.next_hops[key & MAX_NEIGHBOURS - 1]
    has_turned = hop.key == key and hop.mac != mac
    hop.key, hop.mac = key, mac
    if not has_turned:
        return
    key = _pair(ends.src_high, ends.src_low, 0, mac)
    aimed = neighbours.aimed[key & MAX_NEIGHBOURS - 1]
    if aimed.key == key and engine.now - aimed.time <= _FOLLOWED_WITHIN:
        event = add_packet_event(engine, packet, _HARDWARE, mac)
        event.src_high, event.src_low = aimed.high, aimed.low
        event.dst_high, event.dst_low = ends.src_high, ends.src_low
        event.protocol, event.code, aimed.key = ICMPV6 if aimed.high else ARP, _FOLLOWED, 0


@kernel
def note_sender(engine: Record, data: Bytes, packet: Record) -> None:
    """Of the first packet from each side of a flow. Multicast begins with any hop limit."""
    ends, sources = packet.ends, engine.frame_sources
    if not packet.sender_at or packet.fragmented:  # A fragment may be from an earlier buffer.
        return
    if packet.protocol not in (ARP, ETHER):
        _note_next_hop(engine, packet, receiver_of(data, packet))
    is_local = _IS_FIRST_HOP[packet.hop_limit] or (packet.hop_limit <= 4 and goes_to_many(ends))
    if not (is_local or packet.protocol in (ARP, ETHER)):
        return
    mac = be48(data, packet.sender_at)
    sender = mix(mix(mac, ends.src_high), ends.src_low)
    slot, this_minute = sender & MAX_FRAME_SOURCES - 1, mix(sender, engine.tick // 60)
    if sources.told[slot] == this_minute:
        return
    sources.count, sources.tick = sources.count * (sources.tick == engine.tick) + 1, engine.tick
    if sources.count <= MAX_FRAME_SOURCES:
        sources.told[slot] = this_minute
        add_packet_event(engine, packet, _FRAME_SOURCE, mac)


@kernel
def _ask(engine: Record, packet: Record, mac: int, high: int, low: int, claim: int) -> None:
    """A request for an address. A repeater's copy of it, under its own MAC, claims nothing."""
    key = _pair(packet.ends.src_high, packet.ends.src_low, high, low)
    asked = engine.neighbours.questions[key & MAX_NEIGHBOURS - 1]
    if asked.key == key and asked.mac != mac and 0 <= engine.now - asked.time <= _REPEATED_WITHIN:
        repeaters = engine.neighbours.repeaters
        if claim == _ASKING:  # An announcement that is copied may be the owner's defence.
            repeaters[mac % len(repeaters)] = mac
        if repeaters[mac % len(repeaters)] == mac:
            return
    asked.key, asked.time, asked.mac = key, engine.now, mac
    add_packet_event(engine, packet, _HARDWARE, mac).code = claim


@kernel
def _answer(engine: Record, packet: Record, mac: int, high: int, low: int) -> None:
    ends, neighbours = packet.ends, engine.neighbours
    event = add_packet_event(engine, packet, _HARDWARE, mac)
    event.src_high, event.src_low = high, low
    # The key is not compared: a question that another has pushed out must still count as asked.
    key = _pair(ends.dst_high, ends.dst_low, high, low)
    if goes_to_many(ends) or ends.dst_low == IPV4_PREFIX:
        event.code = _ANNOUNCED
    elif engine.now - neighbours.questions[key & MAX_NEIGHBOURS - 1].time <= _ANSWERED_WITHIN:
        event.code = _ANSWERING
    else:
        event.code, key = _AIMED, _pair(ends.dst_high, ends.dst_low, 0, mac)
        aimed = neighbours.aimed[key & MAX_NEIGHBOURS - 1]
        aimed.key, aimed.time, aimed.high, aimed.low = key, engine.now, high, low


@kernel
def read_arp(engine: Record, data: Bytes, packet: Record) -> None:
    ends, mac, announces = packet.ends, be48(data, packet.payload_at), packet.role == ANNOUNCEMENT
    if announces or ends.src_port == _ARP_REQUEST:
        _ask(engine, packet, mac, 0, ends.dst_low, _ANNOUNCED if announces else _ASKING)
    else:
        _answer(engine, packet, mac, 0, ends.src_low)


@kernel
def _mac_option(payload: Bytes, at: int, wanted: int) -> int:
    """RFC 4861, 4.6.1. -1 if there is none."""
    while at + 8 <= len(payload) and byte(payload, at + 1):
        if byte(payload, at) == wanted and byte(payload, at + 1) == 1:
            return be48(payload, at + 2)
        at += 8 * byte(payload, at + 1)
    return -1


@kernel
def read_neighbour_discovery(engine: Record, data: Bytes, packet: Record) -> None:
    """RFC 4861, 4. An advertisement that does not override is a proxy's or an anycast's."""
    ends, at = packet.ends, packet.payload_at
    if not _ROUTER_SOLICITATION <= ends.src_port <= _NEIGHBOUR_ADVERTISEMENT:
        return
    advertises = ends.src_port == _NEIGHBOUR_ADVERTISEMENT
    payload, wanted = (
        data[at : at + packet.payload_seen],
        _TARGET_MAC if advertises else _SOURCE_MAC,
    )
    mac = _mac_option(payload, _OPTIONS_AT[ends.src_port - _ROUTER_SOLICITATION], wanted)
    if mac < 0 and ends.src_port == _NEIGHBOUR_SOLICITATION and len(payload) >= 16:
        key = _pair(ends.src_high, ends.src_low, be64(payload, 0), be64(payload, 8))
        engine.neighbours.questions[key & MAX_NEIGHBOURS - 1].time = engine.now
    if mac < 0 or not (byte(data, at - 4) & _OVERRIDE if advertises else ends.src_low):
        return
    if advertises:
        _answer(engine, packet, mac, be64(payload, 0), be64(payload, 8))
    elif ends.src_port == _NEIGHBOUR_SOLICITATION:
        _ask(engine, packet, mac, be64(payload, 0), be64(payload, 8), _ASKING)
    else:
        _ask(engine, packet, mac, ends.dst_high, ends.dst_low, _ASKING)
