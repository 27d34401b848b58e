"""Which end of a flow is its client, judged from the first packet seen."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import ACK, CLIENT, REPLY, RST, SERVER, SYN, Bytes, Record
from flowwarden.packets.probers import is_probe, is_syn_ack_probe
from flowwarden.packets.recognition import sender_by_content
from flowwarden.packets.wire import be16, byte
from flowwarden.records import FIRST_EPHEMERAL_PORT, IPV4_PREFIX, SERVER_PORTS, TCP, UDP

FTP_DATA, DNS, DNS_HEADER = 20, 53, 12


@kernel
def _port_rank(engine: Record, packet: Record, port: int) -> int:
    """The lower, the likelier a server's."""
    if port < 1024 or port in SERVER_PORTS:
        return 0
    if engine.recognition.ports[int(packet.protocol == TCP), port]:
        return 0
    return 1 if port < FIRST_EPHEMERAL_PORT else 2


@kernel
def goes_to_many(ends: Record) -> bool:
    """Multicast, or what is likely a broadcast."""
    if ends.dst_high == 0 and ends.dst_low >> 32 == IPV4_PREFIX >> 32:
        return ends.dst_low >> 24 & 0xFF >= 224 or ends.dst_low & 0xFF == 0xFF
    return ends.dst_high >> 56 == -1


@kernel
def _may_be_dns_reply(data: Bytes, packet: Record) -> bool:
    """RFC 1035, 4.1.1: the response bit, and one question at most."""
    if packet.payload_seen < DNS_HEADER:
        return packet.payload_size >= DNS_HEADER
    return byte(data, packet.payload_at + 2) >= 0x80 and be16(data, packet.payload_at + 4) <= 1


@kernel
def first_sender(engine: Record, data: Bytes, packet: Record) -> int:
    """The side that sent the first packet seen of a flow."""
    flags = packet.flags
    if packet.protocol != TCP and packet.protocol != UDP:
        return SERVER if packet.role == REPLY else CLIENT
    if flags & SYN and not flags & ACK:
        return CLIENT
    if flags & RST and flags & ACK and packet.seq == 0:
        return SERVER  # the answer to a SYN
    source = _port_rank(engine, packet, packet.ends.src_port)
    target = _port_rank(engine, packet, packet.ends.dst_port)
    if flags & SYN:
        is_to_a_service = target == 0 and packet.ends.dst_port != FTP_DATA
        sign = 1 if source == 2 and is_to_a_service else -1 if source < target == 2 else 0
        return CLIENT if is_syn_ack_probe(engine, packet, sign) else SERVER
    if packet.protocol == UDP:
        replies = source == 0 and target > 0 and not goes_to_many(packet.ends)
        is_empty = not packet.payload_size and not packet.fragmented  # as only a probe is
        if not replies or is_empty:
            return CLIENT
        if packet.ends.src_port != DNS or packet.fragmented:
            return SERVER
        return CLIENT if is_probe(engine, packet, _may_be_dns_reply(data, packet)) else SERVER
    if not flags & (ACK | RST):
        return CLIENT  # a FIN, null or Xmas probe
    payload = data[packet.payload_at : packet.payload_at + packet.payload_seen]
    by_content = sender_by_content(engine, payload)
    if by_content >= 0 and (source == 0) == (target == 0):
        return by_content
    if source >= target:
        return CLIENT
    return (
        SERVER if flags & RST or not is_probe(engine, packet, packet.payload_size > 0) else CLIENT
    )
