"""Finding MMS under ISO's session and presentation layers (ISO 8327 and 8823), on ISO transport.

Some test tools leave both layers out.
"""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.protocol import ANY_BYTE, KEEP_READING, NOT_MINE, UNSURE, Opening, Protocol
from flowwarden.packets.wire import be32, find_byte, word
from flowwarden.protocols import ber
from flowwarden.protocols.mms import mms_services as services
from flowwarden.protocols.s7 import iso_transport
from flowwarden.records import Application

_DATA, _CONNECT, _ACCEPT = 0x01, 0x0D, 0x0E  # the first byte of a session's unit
_ENDINGS = (0x09, 0x0A, 0x0C, 0x19, 0x1A)  # finish, disconnect, refuse, abort and its acceptance
_DATA_HEADER = word(b"\1\0\1\0")
_SIMPLY_ENCODED, _FULLY_ENCODED = 0x60, 0x61
_ONE_VALUE, _OCTETS = 0xA0, 0x81  # the forms of a presentation value
_MMS_NAME = word(b"\x28\xca\x22")  # how the object identifiers of ISO 9506 begin
_BARE = (*range(services.REQUEST, 0xAE), services.CANCEL, services.CONCLUDE, services.CONCLUDED)
_STATE = layout(
    units=iso_transport.UNITS, nameplate_id="u4", nameplate_of="u2", nameplate_field="u1"
)


@kernel
def _read_data(engine: Record, flow: Record, state: Record, data: Bytes, side: int) -> bool:
    """The presentation layer's values. Whether there was any."""
    tag, at, end = ber.element(data, 0, len(data))
    has_value = False
    while at < end and tag in (_SIMPLY_ENCODED, _FULLY_ENCODED):
        start, value_end = at, end
        if tag == _FULLY_ENCODED:
            _, fields, at = ber.element(data, at, end)
            start, value_end = ber.find(data, fields, at, _ONE_VALUE)
            if start == value_end:
                start, value_end = ber.find(data, fields, at, _OCTETS)
        kind, start, value_end = ber.element(data, start, value_end)
        has_value |= kind in _BARE
        services.read_pdu(engine, flow, state, kind, data[start:value_end], side)
        at = max(at, value_end)
    return has_value


@kernel
def _names_mms(unit: Bytes) -> bool:
    """Whether an association is opened for MMS, and not for another ISO application."""
    at = find_byte(unit, 0, _MMS_NAME >> 16)
    while at + 4 <= len(unit) and be32(unit, at) >> 8 != _MMS_NAME:
        at = find_byte(unit, at + 1, _MMS_NAME >> 16)
    return at + 4 <= len(unit)


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    first = iso_transport.first_byte(engine, state.units, message, side)
    if first < 0 or first in _ENDINGS:
        return UNSURE
    if first not in (_DATA, _CONNECT, _ACCEPT) and first not in _BARE:
        return NOT_MINE
    unit = iso_transport.join_units(engine, state.units, message, side)
    if len(unit) < 2:
        return KEEP_READING
    if first == _DATA:
        has_header = len(unit) >= 4 and be32(unit, 0) == _DATA_HEADER
        is_read = has_header and _read_data(engine, flow, state, unit[4:], side)
        return KEEP_READING if is_read else NOT_MINE
    if first in _BARE:
        tag, start, end = ber.element(unit, 0, len(unit))
    else:
        tag = services.INITIATE if first == _CONNECT else services.INITIATED
        start = end = len(unit) if _names_mms(unit) else 0
    if tag < 0 or end < len(unit):
        return NOT_MINE
    services.read_pdu(engine, flow, state, tag, unit[start:end], side)
    return KEEP_READING


MMS = Protocol(
    "mms",
    Application.MMS,
    openings=(
        Opening(3, 0, ANY_BYTE, ANY_BYTE, 2, iso_transport.DATA, {0, 0x80}, {_DATA, _CONNECT}),
    ),
    measure=iso_transport.measure,
    read=read,
    state=_STATE,
    is_industrial=True,
)
