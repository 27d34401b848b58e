"""DNP3's link frames and transport segments, over TCP or UDP."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import CLIENT, Bytes, Record
from flowwarden.packets.protocol import KEEP_READING, NEED_MORE, NOT_MINE, Opening, Protocol
from flowwarden.packets.wire import be16, byte, checksum_steps, fill_record, le16
from flowwarden.protocols.dnp3 import dnp3_fragments as fragments
from flowwarden.protocols.dnp3 import dnp3_vocabulary as codes
from flowwarden.protocols.dnp3.dnp3_identity import ATTRIBUTE, read_attributes
from flowwarden.protocols.number_formats import wide
from flowwarden.protocols.operation_writing import (
    add_request,
    add_result,
    name_request,
    set_subject,
)
from flowwarden.records import TCP, UDP, Application

PORT = 20_000
_HEADER_SIZE, _COUNTED_IN_HEADER = 10, 5
_BLOCK, _CHECKSUM = 16, 2  # Each block of data has a checksum.
_FROM_MASTER, _ASKS = 0x80, 0x40  # in the link's control byte, before its function
_WITH_DATA, _ACCEPTING = (3, 4), (0, 11)  # link functions that ask, and that answer
_LINK_TRANSACTION = 0x80  # in place of a sequence number
_IS_FIRST, _IS_FINAL, _SEGMENT_NUMBER = 0x40, 0x80, 0x3F  # in the transport byte
_BEGINS_RESPONSE = 0x80  # in the application's control byte
_CHECKSUM_STEPS = checksum_steps(0xA6BC)
_STATE = np.dtype(
    [
        ("fragments", fragments.FRAGMENT, 2),
        ("last_code", "u4"),
        ("last_link_code", "u4"),
        ("attribute", ATTRIBUTE),
    ],
    align=True,
)


@kernel
def measure(head: Bytes) -> int:
    if len(head) >= 2 and be16(head, 0) != 0x0564:
        return NOT_MINE
    if len(head) < _HEADER_SIZE:
        return NEED_MORE
    checksum = 0
    for at in range(_HEADER_SIZE - _CHECKSUM):
        checksum = checksum >> 8 ^ _CHECKSUM_STEPS[(checksum ^ byte(head, at)) & 0xFF]
    size = byte(head, 2) - _COUNTED_IN_HEADER
    if size < 0 or checksum ^ 0xFFFF != le16(head, _HEADER_SIZE - _CHECKSUM):
        return NOT_MINE
    return _HEADER_SIZE + size + _CHECKSUM * ((size + _BLOCK - 1) // _BLOCK)


@kernel
def _report(engine: Record, flow: Record, state: Record, side: int) -> None:
    fragment = state.fragments[side]
    function, error = fragment.function, wide(fragment.error)
    if function < fragments.RESPONSE:
        fragments.report_request(engine, flow, side, fragment)
        state.last_code = state.last_code if function == fragments.CONFIRM else fragment.code
        return
    fragment.is_reported = True
    is_refusal = function == fragments.AUTHENTICATION_RESPONSE and error == codes.NOT_AUTHENTICATED
    if is_refusal or (function == fragments.RESPONSE and fragment.control & _BEGINS_RESPONSE):
        lowest_bit = error if error > codes.COMMAND_STATUS else error & -error
        event = add_result(engine, flow, side, lowest_bit)
        name_request(
            event, fragments.EFFECTS, wide(state.last_code), fragments.transaction_of(fragment)
        )
        event.unit = fragment.outstation


@kernel
def _read_link_frame(engine: Record, flow: Record, state: Record, frame: Bytes, side: int) -> None:
    """An outstation tests the link too, and that does not make it a master."""
    control, function = byte(frame, 3), byte(frame, 3) & 0x0F
    if control & _ASKS:
        if function in _WITH_DATA or not (control & _FROM_MASTER or side == CLIENT):
            return
        event, outstation = add_request(engine, flow, side, 0), le16(frame, 4)
        state.last_link_code = code = codes.LINK + function
    elif state.last_link_code and not control & _FROM_MASTER:
        event = add_result(engine, flow, side, 0 if function in _ACCEPTING else codes.LINK_REFUSED)
        outstation, code, state.last_link_code = le16(frame, 6), wide(state.last_link_code), 0
    else:
        return
    name_request(event, fragments.EFFECTS, code, outstation << 8 | _LINK_TRANSACTION)
    set_subject(event, outstation, 0, 0)


@kernel
def read(engine: Record, flow: Record, state: Record, frame: Bytes, side: int) -> int:
    if len(frame) == engine.piece.size == _HEADER_SIZE:
        _read_link_frame(engine, flow, state, frame, side)
    if len(frame) <= _HEADER_SIZE:
        return KEEP_READING
    fragment, transport = state.fragments[side], byte(frame, _HEADER_SIZE)
    outstation = le16(frame, 4 if byte(frame, 3) & _FROM_MASTER else 6)
    if not byte(frame, 3) & _FROM_MASTER:
        read_attributes(engine, flow, side, state.attribute, frame)
    if transport & _IS_FIRST:
        fill_record(fragment, 0)
        fragment.outstation = outstation
        fragments.expect(fragment, fragments.FUNCTION, 2)
    elif (outstation, transport & _SEGMENT_NUMBER) != (fragment.outstation, fragment.segment):
        fragment.part = fragments.DONE
    fragment.segment = transport + 1 & _SEGMENT_NUMBER
    if fragment.part == fragments.DONE:
        return KEEP_READING
    for index in range(1, byte(frame, 2) - _COUNTED_IN_HEADER):
        at = _HEADER_SIZE + index + _CHECKSUM * (index // _BLOCK)
        if at >= len(frame) or fragment.part == fragments.DONE:
            break
        fragments.take_byte(engine, flow, side, fragment, byte(frame, at))
    is_over = transport & _IS_FINAL != 0 or len(frame) < engine.piece.size
    has_function = fragment.part not in (fragments.FUNCTION, fragments.INDICATIONS)
    has_object = fragment.is_past_first or fragment.part == fragments.DONE
    if has_function and (is_over or has_object) and not fragment.is_reported:
        _report(engine, flow, state, side)
    if is_over:
        fragment.part = fragments.DONE
    return KEEP_READING


DNP3 = Protocol(
    "dnp3",
    Application.DNP3,
    tcp=(PORT,),
    udp=(PORT,),
    openings=(Opening(5, 0x64, transports=(TCP, UDP)),),
    measure=measure,
    read=read,
    state=_STATE,
    measures_datagrams=True,
    is_industrial=True,
)
