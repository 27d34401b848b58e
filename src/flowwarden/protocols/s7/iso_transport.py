"""ISO transport on TCP (RFC 1006, and ISO 8073's class 0), which S7comm shares with others.

A message of the protocol above may be spread over several data units, of which the last is marked.
"""

from flowwarden.jit import kernel
from flowwarden.packets.engine_state import HOLD
from flowwarden.packets.holding import add_to_hold, begin_hold, held_bytes
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.packet_limits import MAX_HELD_MESSAGE
from flowwarden.packets.protocol import NEED_MORE, NOT_MINE
from flowwarden.packets.wire import be16, byte, slicing_kernel

DATA, IS_LAST = 0xF0, 0x80
UNITS = layout(sides=(HOLD, 2))  # a field of the protocol's state
_VERSION, _PACKET_HEADER, _SHORTEST_DATA = 3, 4, 7


@kernel
def measure(head: Bytes) -> int:
    if len(head) < _PACKET_HEADER:
        return NEED_MORE if len(head) == 0 or byte(head, 0) == _VERSION else NOT_MINE
    is_packet = be16(head, 0) == _VERSION << 8 and be16(head, 2) > _PACKET_HEADER
    return be16(head, 2) if is_packet else NOT_MINE


@kernel
def _data_start(packet: Bytes) -> int:
    """The packet's end, unless it is a data unit."""
    if len(packet) < _SHORTEST_DATA or byte(packet, 5) & 0xF0 != DATA:
        return len(packet)
    return min(max(_PACKET_HEADER + 1 + byte(packet, 4), _SHORTEST_DATA), len(packet))


@kernel
def first_byte(engine: Record, units: Record, packet: Bytes, side: int) -> int:
    """Of the message that the packet is part of, which tells the protocol. -1 if there is none."""
    hold, at = units.sides[side], _data_start(packet)
    held = held_bytes(engine, hold)
    if hold.room and len(held) and not engine.piece.alone:
        return byte(held, 0) if len(packet) >= _SHORTEST_DATA else -1
    return byte(packet, at) if at < len(packet) else -1


@slicing_kernel
def join_units(engine: Record, units: Record, packet: Bytes, side: int) -> Bytes:
    """The message that this packet completes, as far as it was captured; or no bytes."""
    hold, data = units.sides[side], packet[_data_start(packet) :]
    is_data = len(packet) >= _SHORTEST_DATA and byte(packet, 5) & 0xF0 == DATA
    if is_data and not engine.piece.alone:
        is_last = byte(packet, 6) & IS_LAST != 0 or len(packet) < engine.piece.size
        if hold.room or (len(data) and not is_last):
            if not hold.room:
                begin_hold(engine, hold, MAX_HELD_MESSAGE)
            add_to_hold(engine, hold, data, 0, len(data))
            data = held_bytes(engine, hold)[: hold.size if is_last else 0]
            hold.room = 0 if is_last else hold.room
    return data
