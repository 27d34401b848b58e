"""Protocols straight on Ethernet. A frame of one is a datagram between two MAC addresses."""

from collections.abc import Iterable

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.ip import set_payload
from flowwarden.packets.packet import DONE, Bytes, Record, layout
from flowwarden.packets.packet_limits import MAX_ETHERTYPES, MAX_TUNNELS
from flowwarden.packets.protocol import Protocol
from flowwarden.packets.wire import be16, be48
from flowwarden.records import ETHER, GROUP_MAC_BIT, GROUP_MAC_HIGH, MAC_HIGH

# Those that are read, each with the range of its frames' first two bytes
ETHERTYPES = layout(count="i8", rows=("i4", (MAX_ETHERTYPES, 3)))
_HOST, _GROUP = np.array([MAC_HIGH, GROUP_MAC_HIGH], np.uint64).view(np.int64).tolist()
_BROADCAST = (1 << 48) - 1


def install_ethertypes(table: Record, protocols: Iterable[Protocol]) -> None:
    kinds = [kind for protocol in protocols for kind in protocol.ethertypes]
    table["count"] = len(kinds)
    for index, kind in enumerate(kinds):
        table["rows"][index] = kind.number, kind.starts.start, kind.starts.stop


@kernel
def is_read(table: Record, data: Bytes, cursor: Record, packet: Record) -> bool:
    """Of the layer at which the search for IP ended."""
    is_within_reach = cursor.depth <= MAX_TUNNELS and not packet.fragmented
    if not (cursor.sender_at and is_within_reach) or cursor.at + 2 > cursor.end:
        return False
    for index in range(table.count):
        number, first, stop = table.rows[index, 0], table.rows[index, 1], table.rows[index, 2]
        if number == cursor.unread_layer and first <= be16(data, cursor.at) < stop:
            return True
    return False


@kernel
def set_mac_ends(data: Bytes, cursor: Record, packet: Record) -> None:
    """Linux's cooked header leaves the receiver out, so there it is taken to be everyone."""
    ends, sender = packet.ends, be48(data, cursor.sender_at)
    receiver = be48(data, cursor.sender_at - 6) if cursor.names_receiver else _BROADCAST
    ends.src_high, ends.src_low = _GROUP if sender & GROUP_MAC_BIT else _HOST, sender
    ends.dst_high, ends.dst_low = _GROUP if receiver & GROUP_MAC_BIT else _HOST, receiver
    packet.vlans, packet.sender_at = cursor.vlans, cursor.sender_at


@kernel
def frame_as_packet(data: Bytes, cursor: Record, packet: Record) -> int:
    set_mac_ends(data, cursor, packet)
    packet.ends.src_port = packet.ends.dst_port = cursor.unread_layer
    set_payload(cursor, packet, cursor.at)
    packet.protocol, packet.size = ETHER, packet.payload_size
    cursor.depth += 1
    return DONE
