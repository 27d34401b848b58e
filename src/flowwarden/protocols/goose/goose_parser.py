"""GOOSE frames: a header of eight bytes, and one PDU in BER. IEC 61850-8-1, annex A."""

import math

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import add_event, hash_text, reverse, set_detail, set_text
from flowwarden.packets.packet import SERVER, Bytes, Record
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, EtherType, Protocol
from flowwarden.packets.wire import be16, be32, be64, byte
from flowwarden.protocols import ber
from flowwarden.protocols.goose import goose_vocabulary as codes
from flowwarden.protocols.number_formats import ieee754
from flowwarden.protocols.operation_writing import (
    MAX_VALUES,
    add_request,
    add_value,
    name_request,
    set_subject,
)
from flowwarden.records import Application, EventKind

ETHERTYPE = 0x88B8
_HEADER_SIZE, _IS_SIMULATED, _PDU = 8, 0x80, 0x61
_CONTROL_BLOCK, _TIME, _STATE, _SEQUENCE, _TEST, _REVISION = 0x80, 0x84, 0x85, 0x86, 0x87, 0x88
_VALUES = 0xAB
_BOOLEAN, _BITS, _INTEGER, _UNSIGNED, _FLOAT = 0x83, 0x84, 0x85, 0x86, 0x87
_TWO_BITS = 6  # unused ones, in the bit string of a breaker's position
_LAST_POSITION, _POSITIONS = 3, 0xFFFE
_PUBLICATION = EventKind.PUBLICATION.value
_EFFECTS = codes.GOOSE_VOCABULARY.effects()


@kernel
def _value(frame: Bytes, tag: int, start: int, end: int) -> float:
    """NaN for what is no reading, such as a quality or a time."""
    size = end - start
    if tag == _BOOLEAN and size:
        return 1.0 if byte(frame, start) else 0.0
    if tag in (_INTEGER, _UNSIGNED) and size:
        return ber.integer(frame, start, end)
    if tag == _BITS and size == 2 and byte(frame, start) == _TWO_BITS:
        return float(byte(frame, start + 1) >> _TWO_BITS)
    if tag == _FLOAT and size == 5:
        return ieee754(be32(frame, start + 1), 8, 23)
    return ieee754(be64(frame, start + 1), 11, 52) if tag == _FLOAT and size == 9 else math.nan


@kernel
def _next_value(values: Bytes, at: int) -> tuple[float, bool, int]:
    """Through structures and arrays: a value, whether it is a switch's, and the offset after it."""
    tag, start, end = ber.element(values, at, len(values))
    while tag & ber.CONSTRUCTED and start < len(values):
        tag, start, end = ber.element(values, start, len(values))
    value = _value(values, tag, start, end)
    return value, tag != _FLOAT and 0 <= value <= _LAST_POSITION, end


@kernel
def _add_values(engine: Record, flow: Record, side: int, values: Bytes, appid: int) -> None:
    """A measurement is another sensor in each position of the stream's switches and flags.

    So the current that a true trip cuts off is not held against its range from before.
    """
    at = position = 0
    while at < len(values):
        value, is_switch, at = _next_value(values, at)
        position = mix(position, int(value) + 1) if is_switch else position
    measured = codes.VALUE + (1 + position % _POSITIONS if position else 0)
    at = index = 0
    while at < len(values) and index < MAX_VALUES:
        value, is_switch, at = _next_value(values, at)
        if not math.isnan(value):
            event = add_value(engine, flow, side, False, value)
            set_subject(event, appid, codes.VALUE if is_switch else measured, index)
        index += 1


@kernel
def _number(pdu: Bytes, tag: int) -> int:
    start, end = ber.find(pdu, 0, len(pdu), tag)
    return ber.unsigned(pdu, start, end)


@kernel
def read(engine: Record, flow: Record, state: Record, frame: Bytes, side: int) -> int:
    tag, start, end = ber.element(frame, _HEADER_SIZE, len(frame))
    pdu = frame[start:end]
    name_at, name_end = ber.find(pdu, 0, len(pdu), _CONTROL_BLOCK)
    if tag != _PDU or name_at == name_end:
        return NOT_MINE
    appid, is_test = be16(frame, 0), byte(frame, 4) >= _IS_SIMULATED or _number(pdu, _TEST) != 0
    request = add_request(engine, flow, side, 0)
    name_request(request, _EFFECTS, codes.PUBLISH_TEST if is_test else codes.PUBLISH, 0)
    set_text(engine, request, pdu, name_at, name_end - name_at)
    if len(frame) < engine.piece.size:  # Its numbers or values may have been cut off.
        return KEEP_READING
    start, end = ber.find(pdu, 0, len(pdu), _VALUES)
    event = add_event(engine, flow, _PUBLICATION, side, hash_text(pdu, start, end - start))
    if side == SERVER:
        reverse(event)
    set_text(engine, event, pdu, name_at, name_end - name_at)
    time_at, time_end = ber.find(pdu, 0, len(pdu), _TIME)
    set_detail(engine, event, pdu, time_at, min(time_end - time_at, 8))
    event.code, event.transaction = _number(pdu, _REVISION), _number(pdu, _STATE)
    set_subject(event, appid, int(is_test), _number(pdu, _SEQUENCE))
    if engine.keeps_bodies and not is_test:
        _add_values(engine, flow, side, pdu[start:end], appid)
    return KEEP_READING


GOOSE = Protocol(
    "goose", Application.GOOSE, ethertypes=(EtherType(ETHERTYPE),), read=read, is_industrial=True
)
