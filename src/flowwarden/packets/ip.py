"""IPv4, IPv6 and its extension headers. The packet changes only once a header has proved sound."""

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.packet import CUT, DAMAGED, DONE, IP_PAYLOAD, NO_PORT, Bytes, Record
from flowwarden.packets.wire import be16, be32, be64, byte
from flowwarden.records import IPV4_PREFIX

HOP_BY_HOP, ROUTING, FRAGMENT, AUTHENTICATION, NO_NEXT_HEADER, DESTINATION = 0, 43, 44, 51, 59, 60
EXTENSIONS = (HOP_BY_HOP, ROUTING, FRAGMENT, AUTHENTICATION, DESTINATION)


@kernel
def set_payload(cursor: Record, packet: Record, at: int) -> None:
    """All from `at` on is payload, unless a further header is understood."""
    cursor.at = packet.payload_at = at
    packet.payload_size = max(cursor.sent_end - at, 0)
    packet.payload_seen = max(cursor.end - at, 0)


@kernel
def _enter(cursor: Record, packet: Record, size: int, header_size: int) -> None:
    """Narrow the cursor to a datagram of `size` bytes, which leaves Ethernet's padding out."""
    if cursor.datagram:  # the rest of it is counted with the tunnel's later fragments
        size = min(size, cursor.sent_end - cursor.at)
    cursor.sent_end = cursor.at + size
    cursor.end = min(cursor.end, cursor.sent_end)
    cursor.depth += 1
    packet.size, packet.vlans, packet.sender_at = size, cursor.vlans, cursor.sender_at
    packet.ends.src_port = packet.ends.dst_port = NO_PORT
    set_payload(cursor, packet, cursor.at + header_size)


@kernel
def _fragment(
    cursor: Record, packet: Record, identification: int, offset: int, has_more: bool
) -> int:
    """Note a fragment. Only the first has a transport header."""
    ends = packet.ends
    source = mix(mix(identification | cursor.vlans << 32, ends.src_high), ends.src_low)
    cursor.datagram = mix(mix(source, ends.dst_high), ends.dst_low) | 1
    packet.fragmented = offset > 0 or has_more
    cursor.fragment_at, cursor.fragment_offset = cursor.at, offset
    cursor.fragment_size, cursor.fragment_seen = packet.payload_size, packet.payload_seen
    cursor.is_last_fragment = not has_more
    return DONE if offset else IP_PAYLOAD + packet.protocol


@kernel
def ipv4(data: Bytes, cursor: Record, packet: Record) -> int:
    """RFC 791. Segmentation offload leaves the length 0, and then the frame's stands in."""
    at = cursor.at
    if at + 20 > cursor.end:
        return CUT
    header_size = (byte(data, at) & 15) * 4
    size = be16(data, at + 2) or cursor.sent_end - at
    if byte(data, at) >> 4 != 4 or not 20 <= header_size <= size:
        return DAMAGED
    ends = packet.ends
    ends.src_high, ends.src_low = 0, IPV4_PREFIX | be32(data, at + 12)
    ends.dst_high, ends.dst_low = 0, IPV4_PREFIX | be32(data, at + 16)
    packet.protocol = protocol = byte(data, at + 9)
    packet.hop_limit = byte(data, at + 8)
    _enter(cursor, packet, size, header_size)
    fragment_field = be16(data, at + 6)
    if fragment_field & 0x3FFF:
        identification = be16(data, at + 4) | protocol << 16
        return _fragment(
            cursor,
            packet,
            identification,
            (fragment_field & 0x1FFF) * 8,
            fragment_field & 0x2000 != 0,
        )
    return IP_PAYLOAD + protocol


@kernel
def ipv6(data: Bytes, cursor: Record, packet: Record) -> int:
    """RFC 8200. Offload and jumbograms leave the length 0, and then the frame's stands in."""
    at = cursor.at
    if at + 40 > cursor.end:
        return CUT
    if byte(data, at) >> 4 != 6:
        return DAMAGED
    ends = packet.ends
    ends.src_high, ends.src_low = be64(data, at + 8), be64(data, at + 16)
    ends.dst_high, ends.dst_low = be64(data, at + 24), be64(data, at + 32)
    packet.protocol = protocol = byte(data, at + 6)
    packet.hop_limit = byte(data, at + 7)
    length = be16(data, at + 4)
    stated = length > 0 or protocol == NO_NEXT_HEADER
    _enter(cursor, packet, 40 + length if stated else cursor.sent_end - at, 40)
    return IP_PAYLOAD + protocol


@kernel
def extension(data: Bytes, cursor: Record, packet: Record) -> int:
    """RFC 8200, 4, and RFC 4302."""
    at, kind = cursor.at, packet.protocol
    if at + 8 > cursor.end:
        return DONE
    packet.protocol = byte(data, at)
    if kind == FRAGMENT:
        set_payload(cursor, packet, at + 8)
        fragment_field = be16(data, at + 2)
        return _fragment(
            cursor, packet, be32(data, at + 4), fragment_field & 0xFFF8, fragment_field & 1 != 0
        )
    unit = 4 if kind == AUTHENTICATION else 8
    set_payload(cursor, packet, at + 8 + unit * byte(data, at + 1))
    return IP_PAYLOAD + packet.protocol
