"""The second stage: frames to packets, by walking each frame's headers to the innermost."""

import numpy as np

from flowwarden.jit import brief_entry, kernel
from flowwarden.packets import ethertypes, ip, link, transport, tunnels
from flowwarden.packets.fragments import FRAGMENTS, place_fragment, release_overdue
from flowwarden.packets.packet import (
    ANY_IP,
    ARP_FRAME,
    CURSOR,
    DAMAGED,
    DONE,
    ERROR,
    ETHERNET,
    GENEVE,
    HP_ERM,
    IP_PAYLOAD,
    IPV4,
    IPV6,
    MPLS,
    NOT_IP,
    PPP,
    QUOTE,
    TZSP,
    VXLAN,
    Bytes,
    Record,
    Skipped,
    layout,
)
from flowwarden.packets.packet_limits import MAX_HEADERS, MAX_TUNNELS
from flowwarden.packets.unread_frames import UNREAD_FRAMES, note_frame
from flowwarden.packets.wire import fill_record
from flowwarden.records import ICMP, ICMPV6, TCP, UDP

VLAN_TYPES = (0x8100, 0x88A8, 0x9100, 0x9200)
HSR_TAG, VN_TAG, BRIDGE_PORT_TAG, REDUNDANCY_TAG = 0x892F, 0x8926, 0x893F, 0xF1C1
PPPOE, MPLS_MULTICAST, LONGEST_802_3 = 0x8864, 0x8848, 1500

DECODER = layout(
    cursor=CURSOR,
    skipped=("i8", max(Skipped) + 1),
    unknown_link="i8",  # the last one met
    unread=UNREAD_FRAMES,
    detects="?",  # Exports have no use for ARP and other frames that are not IP.
    ethertypes=ethertypes.ETHERTYPES,
    fragments=FRAGMENTS,
)


@kernel
def _network_layer(data: Bytes, cursor: Record, packet: Record, layer: int) -> int:
    if layer in (IPV4, IPV6) and cursor.depth > MAX_TUNNELS:
        return DONE
    if layer == IPV4:
        return ip.ipv4(data, cursor, packet)
    if layer == IPV6:
        return ip.ipv6(data, cursor, packet)
    if layer in VLAN_TYPES:
        return link.vlan(data, cursor)
    if layer in (HSR_TAG, VN_TAG, REDUNDANCY_TAG):  # IEC 62439-3, Cisco's, and IEEE 802.1CB
        return link.typed_header(data, cursor, 4, 6)
    if layer == BRIDGE_PORT_TAG:  # IEEE 802.1BR
        return link.typed_header(data, cursor, 6, 8)
    if layer == ETHERNET:
        return link.ethernet(data, cursor)
    if layer == ANY_IP:
        return link.any_ip(data, cursor)
    if layer in (MPLS, MPLS_MULTICAST):
        return link.mpls(data, cursor)
    if layer in (PPP, PPPOE):
        cursor.at += 6 if layer == PPPOE else 0
        return link.ppp(data, cursor)
    if layer == VXLAN:
        return tunnels.vxlan(data, cursor)
    if layer == GENEVE:
        return tunnels.geneve(data, cursor)
    if layer == TZSP:
        return tunnels.tzsp(data, cursor)
    if layer == HP_ERM:
        return tunnels.enter_tunnel(cursor, tunnels.HP_ERM_HEADER, ETHERNET)
    if layer == tunnels.ERSPAN_2:
        return tunnels.enter_tunnel(cursor, 8, ETHERNET)
    if layer == tunnels.ERSPAN_3:
        return tunnels.erspan_3(data, cursor)
    cursor.unread_layer = layer
    return link.snap(data, cursor) if layer <= LONGEST_802_3 else NOT_IP


@kernel
def _ip_payload(data: Bytes, cursor: Record, packet: Record, protocol: int) -> int:
    if protocol == TCP:
        return transport.tcp(data, cursor, packet)
    if protocol == UDP:
        return transport.udp(data, cursor, packet)
    if protocol in (ICMP, ICMPV6):
        return transport.icmp(data, cursor, packet)
    if protocol in ip.EXTENSIONS:
        return ip.extension(data, cursor, packet)
    if protocol == tunnels.GRE:
        return tunnels.gre(data, cursor)
    if protocol in (tunnels.IP_IN_IP, tunnels.IPV6_IN_IP):
        return tunnels.enter_tunnel(cursor, 0, ANY_IP)
    if protocol == transport.SCTP:
        transport.ports(data, cursor, packet, 12)
    return DONE


@kernel
def walk_headers(decoder: Record, data: Bytes, packet: Record, layer: int) -> int:
    """Decode from `layer` inwards, and return why that ended."""
    cursor = decoder.cursor
    fill_record(packet, 0)
    for _ in range(MAX_HEADERS):
        if layer < 0:
            if layer == NOT_IP and ethertypes.is_read(decoder.ethertypes, data, cursor, packet):
                return ethertypes.frame_as_packet(data, cursor, packet)
            return layer
        if IP_PAYLOAD <= layer < ANY_IP:
            layer = _ip_payload(data, cursor, packet, layer - IP_PAYLOAD)
        elif layer == ARP_FRAME and decoder.detects:
            layer = link.arp(data, cursor, packet)
        else:
            layer = _network_layer(data, cursor, packet, layer)
    return DAMAGED


@kernel
def start_frame(cursor: Record, data: Bytes, frame: Record) -> int:
    fill_record(cursor, 0)
    cursor.at, cursor.vlans = frame.offset, frame.vlan & 0xFFF
    cursor.end = frame.offset + frame.captured
    cursor.sent_end = frame.offset + max(frame.wire, frame.captured)
    return link.link_header(data, cursor, frame.link)


@brief_entry
def decode_frames(states: np.ndarray, data: Bytes, frames: np.ndarray, packets: np.ndarray) -> int:
    """Fill `packets`, with room for two a frame and the early fragments; return how many."""
    decoder = states[0]
    cursor, fragments = decoder.cursor, decoder.fragments
    count = fragments.output_size = 0
    for index in range(len(frames)):
        frame = frames[index]
        if fragments.waiting_count:
            count = release_overdue(fragments, packets, count, frame.time)
        packet = packets[count]
        ending = walk_headers(decoder, data, packet, start_frame(cursor, data, frame))
        packet.time = frame.time
        if cursor.depth == 0:
            decoder.skipped[-ending] += 1
            if -ending == Skipped.UNKNOWN_LINK:
                decoder.unknown_link = frame.link
            elif ending == NOT_IP and note_frame(decoder.unread, data, frame, cursor, packet):
                count += decoder.detects
        elif packet.fragmented:
            count = place_fragment(fragments, data, cursor, packets, count)
        elif packet.role == ERROR and transport.says_unreachable(packet):
            quote = packets[count + 1]
            cursor.depth = MAX_TUNNELS  # one more IP header, and no tunnel within it
            walk_headers(decoder, data, quote, ANY_IP)
            quote.time, quote.role = frame.time, QUOTE
            count += 2 if cursor.depth > MAX_TUNNELS else 1
        else:
            count += 1
    return count


@brief_entry
def release_fragments(states: np.ndarray, time: int, packets: np.ndarray) -> int:
    """As `decode_frames`, when time has passed without a frame."""
    states[0].fragments.output_size = 0
    return release_overdue(states[0].fragments, packets, 0, time)
