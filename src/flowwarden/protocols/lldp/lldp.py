"""What a device tells its neighbour about itself. IEEE 802.1AB, 8.5, and ANSI/TIA-1057."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, EtherType, Protocol
from flowwarden.packets.wire import be16, be32, be48, byte
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.statement_writing import add_statement, state_text
from flowwarden.records import Application

_END, _CHASSIS, _NAME, _DESCRIPTION, _CAPABILITIES, _MANAGEMENT, _OWN = 0, 1, 5, 6, 7, 8, 127
_CHASSIS_IS_MAC, _IPV4_ADDRESS = 4, 0x0501  # the latter with its length
# By capability. A phone, or a station such as a controller with two ports, is a bridge too.
_ROLES = (
    (0x20, stated.PHONE),
    (0x80, stated.NO_ROLE),
    (0x08, stated.ACCESS_POINT),
    (0x10, stated.ROUTER),
    (0x04, stated.SWITCH),
)
# An organisation's number and its subtype
_PROFINET_CHASSIS = 0x000ECF05
_FIRMWARE, _SOFTWARE, _SERIAL, _MAKER, _MODEL = range(0x0012BB06, 0x0012BB0B)


@kernel
def _read_own(engine: Record, flow: Record, side: int, kind: int, value: Bytes) -> None:
    if kind == _PROFINET_CHASSIS and len(value) == 6:
        add_statement(engine, flow, side, stated.MAC).value = be48(value, 0)
    elif kind in (_FIRMWARE, _SOFTWARE):
        state_text(engine, flow, side, stated.FIRMWARE, value).area = kind & 0xFF
    elif kind in (_SERIAL, _MAKER, _MODEL):
        field = (
            stated.SERIAL if kind == _SERIAL else stated.VENDOR if kind == _MAKER else stated.MODEL
        )
        state_text(engine, flow, side, field, value).area = kind & 0xFF


@kernel
def read(engine: Record, flow: Record, state: Record, frame: Bytes, side: int) -> int:
    if len(frame) < 2 or be16(frame, 0) >> 9 != _CHASSIS:
        return NOT_MINE
    at = 0
    while at + 2 <= len(frame):
        kind, size = be16(frame, at) >> 9, be16(frame, at) & 0x1FF
        value, at = frame[at + 2 : at + 2 + size], at + 2 + size
        if kind == _END or len(value) < size:
            break
        if kind == _CHASSIS and size == 7 and byte(value, 0) == _CHASSIS_IS_MAC:
            add_statement(engine, flow, side, stated.MAC).value = be48(value, 1)
        elif kind in (_NAME, _DESCRIPTION):
            field = stated.NAME if kind == _NAME else stated.DESCRIPTION
            state_text(engine, flow, side, field, value)
        elif kind == _CAPABILITIES and size == 4:
            stated.state_role(engine, flow, side, be16(value, 2), _ROLES)
        elif kind == _MANAGEMENT and size >= 6 and be16(value, 0) == _IPV4_ADDRESS:
            add_statement(engine, flow, side, stated.ADDRESS).value = be32(value, 2)
        elif kind == _OWN and size > 4:
            _read_own(engine, flow, side, be32(value, 0), value[4:])
    return KEEP_READING


LLDP = Protocol("lldp", Application.LLDP, ethertypes=(EtherType(0x88CC),), read=read)
