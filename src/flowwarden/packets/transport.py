"""TCP, UDP, SCTP and ICMP headers."""

from flowwarden.jit import kernel
from flowwarden.packets.ip import set_payload
from flowwarden.packets.packet import (
    ACK,
    DONE,
    ERROR,
    GENEVE,
    HP_ERM,
    REPLY,
    TZSP,
    VXLAN,
    Bytes,
    Record,
)
from flowwarden.packets.wire import be16, be32, byte
from flowwarden.records import ICMP

SCTP = 132
VXLAN_PORTS = (4789, 8472)  # IANA's and Linux's
GENEVE_PORT = 6081
HP_ERM_PORT = 7932  # the one in the switches' manuals
FIRST_TZSP_PORT = 1024  # It is 37008 by custom, but a router mirrors to any port that it is given.


@kernel
def ports(data: Bytes, cursor: Record, packet: Record, header_size: int) -> None:
    cursor.transport_at = cursor.at
    if cursor.at + 4 <= cursor.end:
        packet.ends.src_port = be16(data, cursor.at)
        packet.ends.dst_port = be16(data, cursor.at + 2)
    set_payload(cursor, packet, cursor.at + header_size)


@kernel
def tcp(data: Bytes, cursor: Record, packet: Record) -> int:
    """RFC 9293. A header that was cut before its flags counts as a bare acknowledgement."""
    at = cursor.at
    if at + 14 <= cursor.end:
        packet.seq, packet.ack = be32(data, at + 4), be32(data, at + 8)
        packet.flags = be16(data, at + 12) & 0xFFF
        packet.header_size = header_size = max((byte(data, at + 12) >> 4) * 4, 20)
        packet.window = be16(data, at + 14) if at + 16 <= cursor.end else 0
    else:
        packet.flags, header_size = ACK, cursor.sent_end - at
    ports(data, cursor, packet, header_size)
    return DONE


@kernel
def udp(data: Bytes, cursor: Record, packet: Record) -> int:
    ports(data, cursor, packet, 8)
    port = packet.ends.dst_port
    if port in VXLAN_PORTS:
        return VXLAN
    if port == GENEVE_PORT:
        return GENEVE
    if port == HP_ERM_PORT:
        return HP_ERM
    return TZSP if port >= FIRST_TZSP_PORT else DONE


@kernel
def icmp(data: Bytes, cursor: Record, packet: Record) -> int:
    """RFC 792 and 4443. Type and code stand in for ports, so that a reply mirrors its request."""
    if cursor.at + 2 > cursor.end:
        return DONE
    kind, code = byte(data, cursor.at), byte(data, cursor.at + 1)
    packet.icmp_type, packet.icmp_code = kind, code
    if packet.protocol == ICMP:
        request, error = kind in (8, 13, 15, 17), kind in (3, 4, 5, 11, 12)
        answers = 8 if kind == 0 else kind - 1 if kind in (14, 16, 18) else 0
    else:
        request, error = kind == 128, kind < 128
        answers = 128 if kind == 129 else 0
    if answers:
        packet.role, packet.ends.src_port, packet.ends.dst_port = REPLY, 0, answers
    else:
        packet.ends.src_port, packet.ends.dst_port = kind, 0 if request else code
    if error:
        packet.role = ERROR
    set_payload(cursor, packet, cursor.at + 8)
    return DONE


@kernel
def says_unreachable(packet: Record) -> bool:
    """Whether an ICMP error refuses the packet it quotes. "Fragmentation needed" does not."""
    kind, code = packet.ends.src_port, packet.ends.dst_port
    return kind == 3 and code != 4 if packet.protocol == ICMP else kind == 1
