"""IEC 60870-5-104 frames: six bytes of control, and in an I-frame one data unit."""

import math

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import CLIENT, Bytes, Record
from flowwarden.packets.protocol import (
    ANY_BYTE,
    KEEP_READING,
    NEED_MORE,
    NOT_MINE,
    Opening,
    Protocol,
)
from flowwarden.packets.wire import byte, le16
from flowwarden.protocols.iec104 import iec104_vocabulary as codes
from flowwarden.protocols.iec104.iec104_vocabulary import IEC104_VOCABULARY, NEGATIVE
from flowwarden.protocols.number_formats import FLOAT32, INT16, INT32, number_at, signed
from flowwarden.protocols.operation_writing import (
    add_item,
    add_request,
    add_result,
    add_value,
    name_request,
    set_subject,
)
from flowwarden.protocols.vocabulary import VARIANT
from flowwarden.records import Application

_START = 0x68
_TYPE, _COUNT, _CAUSE, _STATION, _OBJECTS = 6, 7, 8, 10, 12  # offsets in a frame
_ADDRESS_SIZE = 3
_FIRST_COMMAND, _END_OF_START, _READ, _FIRST_FILE, _FIRST_PRIVATE = 45, 70, 102, 120, 128  # types
_REQUESTED, _ACTIVATE, _CONFIRM, _DEACTIVATE, _CONFIRM_DEACTIVATION = range(5, 10)  # causes
_TERMINATED, _FIRST_UNKNOWN, _LAST_UNKNOWN = 10, 44, 47
_SECURITY = tuple(range(81, 96))  # types of IEC 62351-5, which have causes of their own
_STOP, _STOPPED = 0x13, 0x23  # control bytes
_FREEZE_AND_RESET, _DELETE_FILE = 2, 4  # qualifiers
_IS_NEGATIVE, _IS_SEQUENCE, _IS_INVALID = 0x40, 0x80, 0x80
_EFFECTS = IEC104_VOCABULARY.effects()

_SINGLE, _DOUBLE, _STEP, _NORMALIZED = range(10, 14)  # beside the plain number formats
_TIME_TAG = 7
# By type: an object's size, its format, and the offset of its quality byte or -1.
_OBJECT_KINDS = np.zeros((256, 3), np.int64)
for _plain, _tagged, _size, _format, _quality in (
    (1, 30, 1, _SINGLE, 0),
    (3, 31, 1, _DOUBLE, 0),
    (5, 32, 2, _STEP, 1),
    (9, 34, 3, _NORMALIZED, 2),
    (11, 35, 3, INT16, 2),
    (13, 36, 5, FLOAT32, 4),
    (15, 37, 5, INT32, 4),
    (48, 61, 3, _NORMALIZED, -1),
    (49, 62, 3, INT16, -1),
    (50, 63, 5, FLOAT32, -1),
):
    _OBJECT_KINDS[_plain] = _size, _format, _quality
    _OBJECT_KINDS[_tagged] = _size + _TIME_TAG, _format, _quality
_OBJECT_KINDS[21] = 2, _NORMALIZED, -1
# By type: the size of a command's object, after its address
_COMMAND_SIZES = np.full(256, 255)
_COMMAND_SIZES[45:52] = 1, 1, 1, 3, 3, 5, 4
_COMMAND_SIZES[58:65] = _COMMAND_SIZES[45:52] + _TIME_TAG
_COMMAND_SIZES[[codes.COUNTERS, 110, 111, 112, codes.ACTIVATE_PARAMETER, codes.CALL_FILE]] = (
    1,
    3,
    3,
    5,
    1,
    4,
)


@kernel
def measure(head: Bytes) -> int:
    if len(head) < 3:
        return NEED_MORE if len(head) == 0 or byte(head, 0) == _START else NOT_MINE
    length, has_data = byte(head, 1), byte(head, 2) & 1 == 0
    fits = _OBJECTS - 2 <= length <= 253 if has_data else length == 4
    return 2 + length if byte(head, 0) == _START and fits else NOT_MINE


@kernel
def _address(frame: Bytes, at: int) -> int:
    return le16(frame, at) | byte(frame, at + 2) << 16 if at + _ADDRESS_SIZE <= len(frame) else 0


@kernel
def _value(frame: Bytes, at: int, kind: int) -> float:
    if kind in (_SINGLE, _DOUBLE):
        return float(byte(frame, at) & (1 if kind == _SINGLE else 3))
    if kind == _STEP:
        return float(signed(byte(frame, at), 7))
    return (
        number_at(frame, at, INT16) / 32_768 if kind == _NORMALIZED else number_at(frame, at, kind)
    )


@kernel
def _add_values(engine: Record, flow: Record, frame: Bytes, side: int) -> None:
    kind, count = byte(frame, _TYPE), byte(frame, _COUNT)
    size, quality = _OBJECT_KINDS[kind, 0], _OBJECT_KINDS[kind, 2]
    at, address = _OBJECTS, 0
    for item in range(count & ~_IS_SEQUENCE if size else 0):
        if item and count & _IS_SEQUENCE:
            address += 1
        else:
            address, at = _address(frame, at), at + _ADDRESS_SIZE
        if at + size > len(frame):
            return
        value = _value(frame, at, _OBJECT_KINDS[kind, 1])
        if not (math.isnan(value) or (quality >= 0 and byte(frame, at + quality) & _IS_INVALID)):
            event = add_value(engine, flow, side, kind >= _FIRST_COMMAND, value)
            set_subject(event, le16(frame, _STATION), 0, address)
        at += size


@kernel
def _code(frame: Bytes, at: int) -> int:
    """Of the command whose object's content is at `at`. Its last byte qualifies it."""
    kind = byte(frame, _TYPE)
    last = at + _COMMAND_SIZES[kind] - 1
    qualifier = byte(frame, last) if last < len(frame) else 0
    does_more = (
        (kind == codes.COUNTERS and qualifier >> 6 >= _FREEZE_AND_RESET)
        or (kind == codes.CALL_FILE and qualifier & 0x0F == _DELETE_FILE)
        or (kind == codes.ACTIVATE_PARAMETER and byte(frame, _CAUSE) & 0x3F == _DEACTIVATE)
    )
    return kind + VARIANT * does_more


@kernel
def _name(event: Record, frame: Bytes, at: int, address: int) -> None:
    station = le16(frame, _STATION)
    transaction = (byte(frame, _TYPE) << 24 | _address(frame, _OBJECTS)) ^ station << 12
    name_request(event, _EFFECTS, _code(frame, at), transaction)
    set_subject(event, station, 0, address)


@kernel
def _add_commands(engine: Record, flow: Record, frame: Bytes, side: int) -> None:
    count, at, address = byte(frame, _COUNT), _OBJECTS, 0
    for item in range(max(count & ~_IS_SEQUENCE, 1)):
        if item and count & _IS_SEQUENCE:
            address += 1
        else:
            address, at = _address(frame, at), at + _ADDRESS_SIZE
        if item and at >= len(frame):
            return
        _name(add_item(engine, flow, side, 1, item), frame, at, address)
        at += _COMMAND_SIZES[byte(frame, _TYPE)]


@kernel
def _is_one_command(frame: Bytes) -> bool:
    size = _OBJECTS + _ADDRESS_SIZE + _COMMAND_SIZES[byte(frame, _TYPE)]
    return byte(frame, _COUNT) == 1 and len(frame) == size


@kernel
def read(engine: Record, flow: Record, state: Record, frame: Bytes, side: int) -> int:
    if len(frame) < _OBJECTS:
        control = byte(frame, 2) if len(frame) > 2 else 0
        if control == _STOP:
            name_request(add_request(engine, flow, side, 0), _EFFECTS, codes.STOP_TRANSFER, 0)
        elif control == _STOPPED:
            name_request(add_result(engine, flow, side, 0), _EFFECTS, codes.STOP_TRANSFER, 0)
        return KEEP_READING
    kind, cause = byte(frame, _TYPE), byte(frame, _CAUSE) & 0x3F
    has_values = kind < _FIRST_COMMAND
    if not has_values and kind != _END_OF_START:
        is_unknown = _FIRST_UNKNOWN <= cause <= _LAST_UNKNOWN
        # A file's parts have one cause in both directions, and a station may not check the cause.
        is_from_master = side == CLIENT and kind < _FIRST_PRIVATE and cause != _TERMINATED
        is_from_master &= (
            kind >= _FIRST_FILE
            or kind in _SECURITY
            or flow.application != 0
            or _is_one_command(frame)
        )
        if is_unknown or cause in (_CONFIRM, _CONFIRM_DEACTIVATION):
            refusal = NEGATIVE if byte(frame, _CAUSE) & _IS_NEGATIVE else 0
            event = add_result(engine, flow, side, cause if is_unknown else refusal)
            _name(event, frame, _OBJECTS + _ADDRESS_SIZE, _address(frame, _OBJECTS))
        elif (
            is_from_master
            or cause in (_ACTIVATE, _DEACTIVATE)
            or (kind, cause) == (_READ, _REQUESTED)
        ):
            _add_commands(engine, flow, frame, side)
            has_values = True
    if has_values and engine.keeps_bodies:
        _add_values(engine, flow, frame, side)
    return KEEP_READING


_EVEN = range(0, 256, 2)
_TYPES = {*np.flatnonzero(_OBJECT_KINDS[:, 0]).tolist(), *IEC104_VOCABULARY.operations} & set(
    ANY_BYTE
)
IEC104 = Protocol(
    "iec104",
    Application.IEC104,
    title=IEC104_VOCABULARY.title,
    tcp=(2404,),
    tls=(19_998,),
    openings=(
        Opening(_START, 4, {0x07, 0x0B, 0x43, 0x83}, 0, 0, 0),
        Opening(_START, 4, 1, 0, _EVEN),
        Opening(_START, range(13, 32), _EVEN, ANY_BYTE, _EVEN, ANY_BYTE, _TYPES, 1),
    ),
    measure=measure,
    read=read,
    is_industrial=True,
)
