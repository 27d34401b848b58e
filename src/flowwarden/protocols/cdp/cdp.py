"""What a Cisco device tells its neighbour about itself. The numbers agree with Wireshark's."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, EtherType, Protocol
from flowwarden.packets.wire import be16, be32, byte
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.statement_writing import add_statement, state_text
from flowwarden.records import Application

_SNAP_TYPE, _HEADER_SIZE = 0x2000, 4
_DEVICE_ID, _ADDRESSES, _CAPABILITIES, _SOFTWARE, _PLATFORM = 1, 2, 4, 5, 6
_IPV4 = 0x0101CC00  # an NLPID of one byte, which is IP's; and the first byte of the length
# By capability. Cisco's routers also claim to be switches.
_ROLES = ((0x80, stated.PHONE), (0x01, stated.ROUTER), (0x08, stated.SWITCH))


@kernel
def read(engine: Record, flow: Record, state: Record, frame: Bytes, side: int) -> int:
    if len(frame) < _HEADER_SIZE or not 1 <= byte(frame, 0) <= 2:
        return NOT_MINE
    at = _HEADER_SIZE
    while at + 4 <= len(frame):
        kind, size = be16(frame, at), be16(frame, at + 2)
        if size < 4 or at + size > len(frame):
            break
        value, at = frame[at + 4 : at + size], at + size
        if kind == _DEVICE_ID:
            state_text(engine, flow, side, stated.NAME, value)
        elif kind == _SOFTWARE:
            state_text(engine, flow, side, stated.DESCRIPTION, value)
        elif kind == _PLATFORM:
            state_text(engine, flow, side, stated.MODEL, value)
        elif kind == _CAPABILITIES and len(value) == 4:
            stated.state_role(engine, flow, side, be32(value, 0), _ROLES)
        elif kind == _ADDRESSES and len(value) >= 13 and be32(value, 4) == _IPV4:
            add_statement(engine, flow, side, stated.ADDRESS).value = be32(value, 9)
    return KEEP_READING


CDP = Protocol("cdp", Application.CDP, ethertypes=(EtherType(_SNAP_TYPE),), read=read)
