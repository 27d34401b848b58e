"""Modbus messages. Whatever their framing, `pdu` is a unit, a function code, and its data."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import append_value
from flowwarden.packets.packet import CLIENT, Bytes, Record
from flowwarden.packets.protocol import (
    ANY_BYTE,
    KEEP_READING,
    NOT_MINE,
    UNSURE,
    Opening,
    Protocol,
)
from flowwarden.packets.wire import be16, byte
from flowwarden.protocols.modbus import modbus_framing as framing
from flowwarden.protocols.modbus import modbus_vocabulary as codes
from flowwarden.protocols.modbus import umas_vocabulary as umas
from flowwarden.protocols.modbus.modbus_identity import read_identification
from flowwarden.protocols.number_formats import wide
from flowwarden.protocols.operation_writing import (
    MAX_VALUES,
    add_request,
    add_result,
    add_value,
    name_request,
    set_subject,
)
from flowwarden.protocols.vocabulary import VARIANT
from flowwarden.records import TCP, UDP, Application

PORT = 502
_UNIT, _FUNCTION, _DATA = 0, 1, 2  # offsets in a PDU
_UMAS_CODE = _DATA + 1  # after the session's number
_SIGNATURE = 36  # bytes from a signed request's code to that of the request inside it
_UMAS_OK, _UMAS_REFUSED, _MONITOR_POLLS = 0xFE, 0xFD, (0x0107, 0x010B)
_EXCEPTION = 0x80
_READ_WRITE = 23
_UNCLEAR, _REQUEST, _REPLY, _ECHO = range(4)  # what a message's shape shows
_EFFECTS = codes.MODBUS_VOCABULARY.effects()
_AREAS = np.array([codes.AREAS.get(function, 0) for function in range(_EXCEPTION)])
_IS_LISTED = np.isin(range(_EXCEPTION), list(codes.MODBUS_VOCABULARY.operations))

# A reply does not say which addresses its values are from, so reads are kept until it comes.
_PENDING_READS = 16
_READ = np.dtype(
    [("transaction", "u2"), ("address", "u2"), ("items", "u2"), ("unit", "u1"), ("function", "u1")]
)
_STATE = np.dtype(
    [
        *((name, "u1") for name in ("framing", "is_known", "is_reversed", "asks_to_reserve")),
        ("reads", _READ, _PENDING_READS),
    ],
    align=True,
)


@kernel
def _shape(pdu: Bytes, size: int) -> int:
    """Whether a message fits a request or a reply of a common function."""
    function, data_size = byte(pdu, _FUNCTION), size - _DATA
    if len(pdu) < min(size, _DATA + 5) or not data_size:
        return _UNCLEAR
    if function >= _EXCEPTION:
        return _REPLY if data_size == 1 and 0 < byte(pdu, _DATA) < 12 else _UNCLEAR
    if 1 <= function <= 4:
        is_reply = byte(pdu, _DATA) == data_size - 1 and (function < 3 or data_size % 2 == 1)
        if data_size == 4:
            return _ECHO if is_reply else _REQUEST
        return _REPLY if is_reply else _UNCLEAR
    if function in (5, 6) and data_size == 4:
        return _ECHO
    if function in (15, 16) and data_size >= 4:
        if data_size == 4:
            return _REPLY
        return _REQUEST if byte(pdu, _DATA + 4) == data_size - 5 else _UNCLEAR
    if function == codes.ENCAPSULATED and byte(pdu, _DATA) == 14:
        return _REQUEST if data_size == 3 else _REPLY
    return _UNCLEAR


@kernel
def _umas_code(pdu: Bytes) -> int:
    """Of a request; or of the one inside it, if it is signed."""
    at = _UMAS_CODE
    while byte(pdu, at) == umas.SIGNED and at + _SIGNATURE < len(pdu):
        at += _SIGNATURE
    if byte(pdu, at) == umas.MONITOR:
        actions = be16(pdu, at + 3) if at + 5 <= len(pdu) else 0
        return umas.MONITOR if actions in _MONITOR_POLLS else umas.MONITOR_OTHERWISE | actions
    return byte(pdu, at)


@kernel
def request_code(pdu: Bytes) -> int:
    """A function that is not understood keeps its first byte, which is often a sub-function."""
    function = byte(pdu, _FUNCTION)
    if function >= _EXCEPTION or len(pdu) == _DATA:
        return function
    if function == codes.DIAGNOSTICS and len(pdu) >= _DATA + 2:
        return function + VARIANT * (min(be16(pdu, _DATA), codes.ECHO - 1) or codes.ECHO)
    if function == codes.UMAS and len(pdu) > _UMAS_CODE:
        return function + VARIANT * _umas_code(pdu)
    if function == codes.ENCAPSULATED or not _IS_LISTED[function]:
        return function + VARIANT * byte(pdu, _DATA)
    return function


@kernel
def _error(state: Record, pdu: Bytes) -> int:
    function, at = byte(pdu, _FUNCTION), _UMAS_CODE
    if function >= _EXCEPTION:
        return max(byte(pdu, _DATA), 1) if len(pdu) > _DATA else 1
    if function != codes.UMAS or at >= len(pdu):
        return 0
    inner = at + _SIGNATURE
    if byte(pdu, at) == _UMAS_OK and inner < len(pdu) and byte(pdu, inner - 2) == codes.UMAS:
        at = inner if byte(pdu, inner - 1) == byte(pdu, at - 1) else at
    if byte(pdu, at) != _UMAS_REFUSED:
        return 0
    return umas.RESERVATION_REFUSED if state.asks_to_reserve else umas.REFUSED


@kernel
def _value(pdu: Bytes, at: int, item: int, are_bits: bool) -> float:
    return float(
        byte(pdu, at + item // 8) >> item % 8 & 1 if are_bits else be16(pdu, at + 2 * item)
    )


@kernel
def _add_values(
    engine: Record,
    flow: Record,
    side: int,
    pdu: Bytes,
    at: int,
    address: int,
    items: int,
    is_written: bool,
) -> None:
    area = _AREAS[byte(pdu, _FUNCTION)]
    are_bits = area <= codes.DISCRETE_INPUTS
    seen = (len(pdu) - at) * 8 if are_bits else (len(pdu) - at) // 2
    count = min(items, seen, MAX_VALUES)
    if count <= 0:
        return
    event = add_value(engine, flow, side, is_written, _value(pdu, at, 0, are_bits))
    set_subject(event, byte(pdu, _UNIT), area, address)
    for item in range(1, count):
        append_value(engine, event, _value(pdu, at, item, are_bits))


@kernel
def _keep_read(state: Record, pdu: Bytes, transaction: int) -> None:
    read = state.reads[transaction % _PENDING_READS]
    # Two open reads under one number cannot be told apart, so neither gives values.
    is_repeated = read.function != 0 and read.transaction == transaction
    read.transaction, read.unit = transaction, byte(pdu, _UNIT)
    read.function, read.address = byte(pdu, _FUNCTION), be16(pdu, _DATA)
    read.items = 0 if is_repeated else be16(pdu, _DATA + 2)


@kernel
def _read_request(
    engine: Record, flow: Record, state: Record, pdu: Bytes, side: int, transaction: int
) -> None:
    function = byte(pdu, _FUNCTION)
    at = _DATA + 4 if function == _READ_WRITE else _DATA  # the write matters more
    area = _AREAS[function] if function < _EXCEPTION and len(pdu) >= at + 4 else 0
    address = items = 0
    if area:
        address = be16(pdu, at)
        items = 1 if function in (5, 6, 22) else be16(pdu, at + 2)
    event = add_request(engine, flow, side, items)
    name_request(event, _EFFECTS, request_code(pdu), transaction)
    state.asks_to_reserve = event.code == codes.UMAS + VARIANT * umas.RESERVE
    set_subject(event, byte(pdu, _UNIT), area, address)
    if not (area and engine.keeps_bodies):
        return
    if function <= 4 or function == _READ_WRITE:
        _keep_read(state, pdu, transaction)
    if function > 4 and function != 22:
        values_at = at + 2 if function <= 6 else at + 5
        _add_values(engine, flow, side, pdu, values_at, address, items, True)


@kernel
def _read_reply(
    engine: Record, flow: Record, state: Record, pdu: Bytes, side: int, transaction: int
) -> None:
    function, unit = byte(pdu, _FUNCTION), byte(pdu, _UNIT)
    first = byte(pdu, _DATA) if len(pdu) > _DATA else 0
    event = add_result(engine, flow, side, _error(state, pdu))
    repeats_code = function in (codes.DIAGNOSTICS, codes.ENCAPSULATED)
    code = request_code(pdu) if repeats_code else function & ~_EXCEPTION
    name_request(event, _EFFECTS, code, transaction)
    event.unit = unit
    if function == codes.ENCAPSULATED:
        read_identification(engine, flow, side, unit, pdu[_DATA:])
    read = state.reads[transaction % _PENDING_READS]
    if read.function and read.transaction == transaction:
        items = wide(read.items)
        expected = (items + 7) // 8 if function <= 2 else 2 * items
        if (read.function, read.unit, expected) == (function, unit, first):
            _add_values(engine, flow, side, pdu, _DATA + 1, wide(read.address), items, False)
        read.function = 0


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    size = engine.piece.size
    has_header = framing.size_by_header(message) == size
    if has_header and (state.framing == framing.WITH_HEADER or not framing.has_checksum(message)):
        kind, transaction, size = framing.WITH_HEADER, be16(message, 0), size - framing.HEADER
        pdu = message[framing.HEADER :]
    elif framing.has_checksum(message) or (state.framing == framing.RTU and len(message) < size):
        kind, transaction, size = framing.RTU, 0, size - framing.CHECKSUM
        pdu = message[:size]
    else:
        return NOT_MINE if len(message) == size else UNSURE
    if len(pdu) < _DATA:
        return KEEP_READING
    if not state.is_known and flow.ends.dst_port != PORT:
        # Elsewhere the framing alone is too little proof, and the connection's server may be the
        # master: stations behind mobile networks dial in.
        shape = _shape(pdu, size)
        if shape == _UNCLEAR:
            return NOT_MINE
        is_contrary = shape == (_REPLY if side == CLIENT else _REQUEST)
        state.is_reversed = is_contrary or flow.ends.src_port == PORT
    state.is_known, state.framing = True, kind
    if (side == CLIENT) != state.is_reversed:
        _read_request(engine, flow, state, pdu, side, transaction)
    else:
        _read_reply(engine, flow, state, pdu, side, transaction)
    return KEEP_READING


_FUNCTIONS, _BOTH = {1, 2, 3, 4, 5, 6, 15, 16}, (TCP, UDP)
MODBUS = Protocol(
    "modbus",
    Application.MODBUS,
    title=codes.MODBUS_VOCABULARY.title,
    tcp=(PORT,),
    udp=(PORT,),
    tls=(802,),
    openings=(
        Opening(
            ANY_BYTE,
            ANY_BYTE,
            0,
            0,
            0,
            range(3, 255),
            ANY_BYTE,
            {*_FUNCTIONS, codes.ENCAPSULATED},
            transports=_BOTH,
        ),
        # An RTU request: few items are read or written at once, and a coil is on or off.
        Opening(
            ANY_BYTE,
            _FUNCTIONS,
            ANY_BYTE,
            ANY_BYTE,
            (*range(8), 0xFF),
            *[ANY_BYTE] * 3,
            transports=_BOTH,
        ),
    ),
    measure=framing.measure,
    measures_datagrams=True,
    read=read,
    state=_STATE,
    is_industrial=True,
)
