"""CIP's Identity object, as a reply to ListIdentity or to Get_Attributes_All holds it."""

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import byte, constant, le16, le32
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.statement_writing import append_number, append_text, state_text

_TYPE, _REVISION, _SERIAL, _NAME = 2, 6, 10, 14  # offsets in the object
_DRIVE, _DISCRETE_IO, _CONTROLLER, _HMI, _SWITCH = 0x02, 0x07, 0x0E, 0x18, 0x2C  # device types
_IDENTITY_ITEM, _OBJECT_IN_ITEM = 0x0C, 24  # after a count, a header, a version and an address
_SHORTEST_NAME, _LONGEST_NAME, _MOST_AFTER_NAME = 4, 32, 8
_DOT, _HEXADECIMAL = constant(b"."), constant(b"0x")


@kernel
def _state_role(engine: Record, flow: Record, side: int, device_type: int) -> None:
    if device_type == _CONTROLLER:
        state_text(engine, flow, side, stated.ROLE, stated.CONTROLLER)
    elif device_type == _HMI:
        state_text(engine, flow, side, stated.ROLE, stated.HMI)
    elif device_type == _SWITCH:
        state_text(engine, flow, side, stated.ROLE, stated.SWITCH)
    elif device_type in (_DRIVE, _DISCRETE_IO):
        state_text(engine, flow, side, stated.ROLE, stated.FIELD_DEVICE)


@kernel
def _state(engine: Record, flow: Record, side: int, identity: Bytes, module: int) -> None:
    name = identity[_NAME + 1 : _NAME + 1 + byte(identity, _NAME)]
    state_text(engine, flow, side, stated.MODEL, name).unit = module
    event = stated.add_statement(engine, flow, side, stated.FIRMWARE)
    event.unit = module
    append_number(engine, event, byte(identity, _REVISION), 10, 1)
    append_text(engine, event, _DOT)
    append_number(engine, event, byte(identity, _REVISION + 1), 10, 2)
    event = state_text(engine, flow, side, stated.SERIAL, _HEXADECIMAL)
    event.unit = module
    append_number(engine, event, le32(identity, _SERIAL), 16, 8)


@kernel
def read_listed_identity(engine: Record, flow: Record, side: int, items: Bytes) -> None:
    identity = items[_OBJECT_IN_ITEM:]
    is_whole = len(identity) > _NAME and len(identity) > _NAME + byte(identity, _NAME)
    if is_whole and le16(items, 2) == _IDENTITY_ITEM:
        _state(engine, flow, side, identity, 0)
        _state_role(engine, flow, side, le16(identity, _TYPE))


@kernel
def read_all_attributes(engine: Record, flow: Record, side: int, data: Bytes) -> None:
    """A reply does not say which object it is from, so the Identity object is known by its shape.

    It may be from any module of the rack behind the address. Its serial number tells those apart.
    """
    size = byte(data, _NAME) if len(data) > _NAME else 0
    end = _NAME + 1 + size
    if not (_SHORTEST_NAME <= size <= _LONGEST_NAME and 0 <= len(data) - end <= _MOST_AFTER_NAME):
        return
    for at in range(_NAME + 1, end):
        if not 0x20 <= byte(data, at) < 0x7F:
            return
    _state(engine, flow, side, data, mix(0, le32(data, _SERIAL)) & 0xFFFF or 1)
