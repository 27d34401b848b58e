"""Link layers. Each kernel passes one header and returns the next layer."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import (
    ANNOUNCEMENT,
    ANY_IP,
    CUT,
    DONE,
    ETHERNET,
    IPV4,
    IPV6,
    MPLS,
    NOT_IP,
    PPP,
    REPLY,
    UNKNOWN_LINK,
    Bytes,
    Record,
)
from flowwarden.packets.wire import be16, be32, byte
from flowwarden.records import ARP, IPV4_PREFIX

LINK_ETHERNET, LINK_COOKED, LINK_COOKED_2, LINK_RAW = 1, 113, 276, 101
LINKS_LOOPBACK = (0, 108)
LINKS_RAW = (LINK_RAW, 12, 14, 228, 229)
LINKS_PPP = (9, 50)
READABLE_LINKS = (
    LINK_ETHERNET,
    LINK_COOKED,
    LINK_COOKED_2,
    *LINKS_LOOPBACK,
    *LINKS_RAW,
    *LINKS_PPP,
)
LLC = 0x30000  # plus an IEEE 802.2 service access point, it names what is not read


@kernel
def typed_header(data: Bytes, cursor: Record, type_at: int, size: int) -> int:
    """A header of `size` bytes that holds an EtherType."""
    at = cursor.at
    if at + size > cursor.end:
        return CUT
    cursor.at = at + size
    return be16(data, at + type_at)


@kernel
def ethernet(data: Bytes, cursor: Record) -> int:
    cursor.sender_at, cursor.names_receiver = cursor.at + 6, True
    return typed_header(data, cursor, 12, 14)


@kernel
def _cooked(data: Bytes, cursor: Record, size_at: int, type_at: int, size: int) -> int:
    """Linux's own header, which has the sender's address after its size."""
    if cursor.at + size <= cursor.end and byte(data, cursor.at + size_at) == 6:
        cursor.sender_at = cursor.at + size_at + 1
    return typed_header(data, cursor, type_at, size)


@kernel
def link_header(data: Bytes, cursor: Record, link: int) -> int:
    if link == LINK_ETHERNET:
        return ethernet(data, cursor)
    if link == LINK_COOKED:
        return _cooked(data, cursor, 5, 14, 16)
    if link == LINK_COOKED_2:
        return _cooked(data, cursor, 11, 0, 20)
    if link in LINKS_LOOPBACK:
        cursor.at += 4  # an address family, whose number depends on the system
        return ANY_IP
    if link in LINKS_RAW:
        return ANY_IP
    return PPP if link in LINKS_PPP else UNKNOWN_LINK


@kernel
def any_ip(data: Bytes, cursor: Record) -> int:
    if cursor.at >= cursor.end:
        return CUT
    version = byte(data, cursor.at) >> 4
    return IPV4 if version == 4 else IPV6 if version == 6 else NOT_IP


@kernel
def vlan(data: Bytes, cursor: Record) -> int:
    """IEEE 802.1Q and 802.1ad. VLAN 0 only carries a priority."""
    if cursor.at + 4 <= cursor.end:
        tag = be16(data, cursor.at) & 0xFFF
        cursor.vlans = (cursor.vlans & 0xFFF) | tag << 12 if cursor.vlans else tag
    return typed_header(data, cursor, 2, 4)


@kernel
def snap(data: Bytes, cursor: Record) -> int:
    """IEEE 802.2 with an EtherType. RFC 1042."""
    if cursor.at + 8 > cursor.end or be32(data, cursor.at) != 0xAAAA0300:
        cursor.unread_layer = LLC + (byte(data, cursor.at) if cursor.at < cursor.end else 0)
        return NOT_IP
    return typed_header(data, cursor, 6, 8)


@kernel
def mpls(data: Bytes, cursor: Record) -> int:
    """One label. Nothing names what follows the last, so its first bits must. RFC 4385."""
    at = cursor.at
    if at + 5 > cursor.end:
        return CUT
    cursor.at = at + 4
    if not byte(data, at + 2) & 1:
        return MPLS
    if byte(data, at + 4) >> 4 in (4, 6):
        return ANY_IP
    if at + 8 <= cursor.end and be16(data, at + 4) == 0:
        cursor.at += 4  # a pseudowire's control word
    return ETHERNET


@kernel
def ppp(data: Bytes, cursor: Record) -> int:
    """RFC 1661. The address and control bytes are optional, and the protocol may be one byte."""
    at = cursor.at
    if at + 4 > cursor.end:
        return CUT
    if be16(data, at) == 0xFF03:
        at += 2
    short = byte(data, at) & 1
    protocol = byte(data, at) if short else be16(data, at)
    cursor.at = at + 2 - short
    if protocol == 0x281:
        return MPLS
    return IPV4 if protocol == 0x21 else IPV6 if protocol == 0x57 else NOT_IP


@kernel
def arp(data: Bytes, cursor: Record, packet: Record) -> int:
    """RFC 826. A request goes from port 1 to port 0, and the payload is the sender's MAC."""
    at = cursor.at
    if at + 28 > cursor.end:
        return CUT
    operation = be16(data, at + 6)
    if be32(data, at + 2) != 0x08000604 or operation not in (1, 2):
        return NOT_IP
    sender, target = be32(data, at + 14), be32(data, at + 24)
    ends = packet.ends
    ends.src_high, ends.src_low = 0, IPV4_PREFIX | sender
    ends.dst_high, ends.dst_low = 0, IPV4_PREFIX | target
    ends.src_port, ends.dst_port = 2 - operation, operation - 1
    packet.protocol, packet.vlans, packet.size = ARP, cursor.vlans, 0
    packet.sender_at, packet.payload_at, packet.payload_size = at + 8, at + 8, 0
    packet.payload_seen = 6 if sender else 0
    if sender == 0 or sender == target:
        packet.role = ANNOUNCEMENT
    elif operation == 2:
        packet.role = REPLY
    cursor.depth += 1
    return DONE
