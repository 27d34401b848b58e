"""S7comm messages, inside ISO transport (RFC 1006): a header, parameters, and data."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import hash_text
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.protocol import ANY_BYTE, KEEP_READING, NOT_MINE, UNSURE, Opening, Protocol
from flowwarden.packets.wire import be16, be32, byte, word
from flowwarden.protocols.operation_writing import (
    add_item,
    add_request,
    add_result,
    name_request,
    set_subject,
)
from flowwarden.protocols.s7 import iso_transport
from flowwarden.protocols.s7 import s7_vocabulary as codes
from flowwarden.protocols.s7.s7_identity import read_status_list
from flowwarden.protocols.vocabulary import VARIANT
from flowwarden.records import Application

_S7 = 0x32
_JOB, _ACK, _ACK_DATA, _USER_DATA = 1, 2, 3, 7
_HEADER_SIZE = 10  # and an error of two bytes, in acknowledgements
_PUSHES, _ASKS, _ANSWERS = 0, 1, 2  # in user data: the top two bits, before the function group
_ANY_POINTER, _DATA_BLOCK, _ITEM_OK = 0x10, 0x84, 0xFF
_STATUS_LIST, _BLOCK_INFO, _NC_DOWNLOAD = 0x401, 0x303, 0x3F02
_FILE_NAME_SIZE = 8  # such as 0A00001P: a block's type and number, and where it is
_EFFECTS = codes.S7_VOCABULARY.effects()
_SERVICES = np.array([(word(name), number) for name, number in codes.SERVICES.items()])

_STATE = layout(units=iso_transport.UNITS)


@kernel
def _set_block(event: Record, pdu: Bytes, at: int) -> None:
    if at + _FILE_NAME_SIZE <= len(pdu):
        number = 0
        for index in range(at + 2, at + 7):
            number = number * 10 + (byte(pdu, index) & 0xF)
        set_subject(event, 0, codes.BLOCK + byte(pdu, at + 1), number)


@kernel
def _set_variable(event: Record, pdu: Bytes, at: int) -> None:
    if at + 12 <= len(pdu) and byte(pdu, at + 2) == _ANY_POINTER:
        memory = byte(pdu, at + 8)
        area = be16(pdu, at + 6) if memory == _DATA_BLOCK else codes.MEMORY + memory
        set_subject(event, 0, area, be32(pdu, at + 8) & 0xFFFFFF)
        event.value = be16(pdu, at + 4)


@kernel
def _service(pdu: Bytes, at: int) -> int:
    """A service's name follows its arguments."""
    name_at = at + 11 + be16(pdu, at + 8) if at + 10 <= len(pdu) else len(pdu)
    if name_at + 4 <= len(pdu):
        for row in range(len(_SERVICES)):
            if _SERVICES[row, 0] == be32(pdu, name_at):
                return _SERVICES[row, 1]
        size = min(byte(pdu, name_at - 1), len(pdu) - name_at)
        return codes.OTHER_SERVICES | hash_text(pdu, name_at, size) & 0x7FFF
    return 0


@kernel
def _read_writes(engine: Record, flow: Record, pdu: Bytes, side: int) -> None:
    at = _HEADER_SIZE + 2
    for item in range(max(byte(pdu, at - 1), 1) if at <= len(pdu) else 1):
        event = add_item(engine, flow, side, 0, item)
        _set_variable(event, pdu, at)
        name_request(event, _EFFECTS, codes.WRITE, be16(pdu, 4))
        if at + 2 > len(pdu):
            return
        at += 2 + byte(pdu, at + 1)


@kernel
def _read_job(engine: Record, flow: Record, pdu: Bytes, side: int) -> None:
    at = _HEADER_SIZE
    code = function = byte(pdu, at)
    if function == codes.WRITE:
        _read_writes(engine, flow, pdu, side)
        return
    # Once a download has begun, it is the controller that asks for each part.
    is_fetch = function in (codes.DOWNLOAD, codes.END_DOWNLOAD)
    event = add_request(engine, flow, 1 - side if is_fetch else side, 0)
    if function == codes.READ:
        _set_variable(event, pdu, at + 2)
    elif codes.START_DOWNLOAD <= function <= codes.START_UPLOAD:
        _set_block(event, pdu, at + 10)
    elif function == codes.SERVICE:
        service = _service(pdu, at)
        code += VARIANT * service
        if 0 < service < codes.OTHER_SERVICES and be16(pdu, at + 8) >= 2 + _FILE_NAME_SIZE:
            _set_block(event, pdu, at + 12)
    name_request(event, _EFFECTS, code, be16(pdu, 4))


@kernel
def _read_acknowledgement(engine: Record, flow: Record, pdu: Bytes, side: int) -> None:
    at = _HEADER_SIZE + 2
    error, data_at = be16(pdu, _HEADER_SIZE), at + be16(pdu, 6)
    function = byte(pdu, at) if at < min(data_at, len(pdu)) else 0
    items = be16(pdu, 8) if function == codes.WRITE else int(function == codes.READ)
    for status_at in range(data_at, min(data_at + items, len(pdu))):
        if not error and byte(pdu, status_at) != _ITEM_OK:
            error = codes.ITEM_ERROR + byte(pdu, status_at)
    is_fetch = function in (codes.DOWNLOAD, codes.END_DOWNLOAD)
    event = add_result(engine, flow, 1 - side if is_fetch else side, error)
    name_request(event, _EFFECTS, function, be16(pdu, 4))


@kernel
def _read_user_data(engine: Record, flow: Record, pdu: Bytes, side: int) -> None:
    at, size = _HEADER_SIZE, be16(pdu, 6)
    if not 8 <= size <= len(pdu) - at:
        return
    role, code = byte(pdu, at + 5) >> 6, be16(pdu, at + 5) & 0x3FFF
    values_at = at + size + 4
    if role == _ASKS or (role == _PUSHES and code == _NC_DOWNLOAD):
        event = add_request(engine, flow, side, 0)
        if code == _STATUS_LIST and values_at + 2 <= len(pdu):
            set_subject(event, 0, codes.STATUS_LIST, be16(pdu, values_at))
        elif code == _BLOCK_INFO:
            _set_block(event, pdu, values_at)
    elif role == _ANSWERS:
        if code == _STATUS_LIST:
            read_status_list(engine, flow, side, pdu[values_at:])
        event = add_result(engine, flow, side, be16(pdu, at + 10) if size >= 12 else 0)
    else:
        return
    name_request(event, _EFFECTS, code, be16(pdu, 4))


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    first = iso_transport.first_byte(engine, state.units, message, side)
    if first != _S7:
        return UNSURE if first < 0 else NOT_MINE
    pdu = iso_transport.join_units(engine, state.units, message, side)
    if len(pdu) <= _HEADER_SIZE:
        return KEEP_READING
    role = byte(pdu, 1)
    if role == _JOB:
        _read_job(engine, flow, pdu, side)
    elif role == _USER_DATA:
        _read_user_data(engine, flow, pdu, side)
    elif role in (_ACK, _ACK_DATA) and len(pdu) >= _HEADER_SIZE + 2:
        _read_acknowledgement(engine, flow, pdu, side)
    elif role != _ACK_DATA:
        return NOT_MINE
    return KEEP_READING


S7 = Protocol(
    "s7",
    Application.S7,
    tcp=(102,),
    openings=(
        Opening(3, 0, range(5), ANY_BYTE, 2, iso_transport.DATA, (0, iso_transport.IS_LAST), _S7),
    ),
    measure=iso_transport.measure,
    read=read,
    state=_STATE,
    is_industrial=True,
)
