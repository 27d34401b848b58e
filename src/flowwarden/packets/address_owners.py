"""Which MAC address an IP address belongs to: by ARP, neighbour discovery or the frames alone."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import add_packet_event
from flowwarden.packets.flow_direction import goes_to_many
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.packet_limits import MAX_FRAME_SOURCES
from flowwarden.packets.wire import be48, be64, byte
from flowwarden.records import ARP, ETHER, EventKind

_HARDWARE, _FRAME_SOURCE = EventKind.HARDWARE.value, EventKind.FRAME_SOURCE.value
# What senders begin with, controllers' small stacks included. A router takes one off.
_IS_FIRST_HOP = np.isin(range(256), (30, 32, 60, 64, 128, 255))
_ROUTER_SOLICITATION, _NEIGHBOUR_ADVERTISEMENT = 133, 136
_OPTIONS_AT = (0, 8, 16, 16)  # in the payload of each of the four types
_SOURCE_MAC, _TARGET_MAC, _OVERRIDE = 1, 2, 0x20


@kernel
def note_sender(engine: Record, data: Bytes, packet: Record) -> None:
    """Of the first packet from each side of a flow. Multicast begins with any hop limit."""
    ends, sources = packet.ends, engine.frame_sources
    if not packet.sender_at or packet.fragmented:  # A fragment may be from an earlier buffer.
        return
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
def read_arp(engine: Record, data: Bytes, packet: Record) -> None:
    add_packet_event(engine, packet, _HARDWARE, be48(data, packet.payload_at))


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
    if mac < 0 or not (byte(data, at - 4) & _OVERRIDE if advertises else ends.src_low):
        return
    event = add_packet_event(engine, packet, _HARDWARE, mac)
    if advertises:
        event.src_high, event.src_low = be64(payload, 0), be64(payload, 8)
