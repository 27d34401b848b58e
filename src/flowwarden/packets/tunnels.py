"""Tunnels. If what one carries cannot be decoded, the packet stays in the tunnel's own flow."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import ANY_IP, DONE, ETHERNET, PPP, Bytes, Record
from flowwarden.packets.wire import be16, be32, byte

IP_IN_IP, IPV6_IN_IP, GRE = 4, 41, 47
ERSPAN_2, ERSPAN_3 = 0x88BE, 0x22EB
HP_ERM_HEADER = 12  # of the remote mirrors of HP's and Aruba's switches, inside UDP
_CHECKSUM, _ROUTING, _KEY, _SEQUENCE, _ACKNOWLEDGEMENT = 0x8000, 0x4000, 0x2000, 0x1000, 0x80
_TZSP_ETHERNET = (0x01000001, 0x01010001)  # version 1, received or to be sent, Ethernet
_TZSP_PADDING, _TZSP_END = 0, 1


@kernel
def enter_tunnel(cursor: Record, header_size: int, layer: int) -> int:
    cursor.at += header_size
    cursor.vlans = cursor.sender_at = 0  # those were the carrying network's
    return layer


@kernel
def gre(data: Bytes, cursor: Record) -> int:
    """RFC 2784, 2890 and 2637."""
    if cursor.at + 4 > cursor.end:
        return DONE
    flags, layer = be16(data, cursor.at), be16(data, cursor.at + 2)
    if flags & _ROUTING:
        return DONE
    size = 4
    for option in (_CHECKSUM, _KEY, _SEQUENCE):
        size += 4 if flags & option else 0
    if layer == PPP and flags & _ACKNOWLEDGEMENT:
        size += 4
    if layer == ERSPAN_2 and not flags & _SEQUENCE:
        layer = ETHERNET  # ERSPAN type I has no header of its own
    return enter_tunnel(cursor, size, layer)


@kernel
def erspan_3(data: Bytes, cursor: Record) -> int:
    """draft-foschiano-erspan, 4.3: a frame type, and a flag for eight more bytes."""
    if cursor.at + 12 > cursor.end:
        return DONE
    flags = be16(data, cursor.at + 10)
    layer = ANY_IP if flags >> 10 & 31 == 2 else ETHERNET
    return enter_tunnel(cursor, 20 if flags & 1 else 12, layer)


@kernel
def vxlan(data: Bytes, cursor: Record) -> int:
    """RFC 7348."""
    if cursor.at + 8 > cursor.end or not byte(data, cursor.at) & 8:
        return DONE
    return enter_tunnel(cursor, 8, ETHERNET)


@kernel
def geneve(data: Bytes, cursor: Record) -> int:
    """RFC 8926."""
    if cursor.at + 8 > cursor.end:
        return DONE
    header = be32(data, cursor.at)
    if header >> 30:
        return DONE
    return enter_tunnel(cursor, 8 + 4 * (header >> 24), header & 0xFFFF)


@kernel
def tzsp(data: Bytes, cursor: Record) -> int:
    """The TaZmen Sniffer Protocol, in which MikroTik routers mirror: tags, and then a frame."""
    at = cursor.at + 4
    if at > cursor.end or be32(data, cursor.at) not in _TZSP_ETHERNET:
        return DONE
    while at + 2 <= cursor.end:
        tag = byte(data, at)
        if tag == _TZSP_END:
            return enter_tunnel(cursor, at + 1 - cursor.at, ETHERNET)
        at += 1 if tag == _TZSP_PADDING else 2 + byte(data, at + 1)
    return DONE
