"""S7comm-plus messages, inside ISO transport: a header, perhaps a digest, and a function.

The digest only signs a message. From TIA Portal V17 on, TLS may hide everything.
"""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_unread
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.protocol import (
    ANY_BYTE,
    DONE_READING,
    KEEP_READING,
    NOT_MINE,
    UNSURE,
    Opening,
    Protocol,
)
from flowwarden.packets.wire import be16, be32, byte, constant, find_byte, word
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.number_formats import signed
from flowwarden.protocols.operation_writing import add_result, name_request
from flowwarden.protocols.s7 import iso_transport
from flowwarden.protocols.s7plus import s7plus_vocabulary as codes
from flowwarden.protocols.s7plus.s7plus_requests import EFFECTS, read_request
from flowwarden.records import Application

_S7_PLUS, _HEADER_SIZE, _SIGNED_VERSION, _DIGEST_SIZE = 0x72, 4, 3, 32
_REQUEST, _RESPONSE = 0x31, 0x32
_FUNCTION, _SEQUENCE, _RETURN_VALUE, _REQUEST_BODY = 3, 7, 10, 14  # offsets after the digest
_TLS_RECORDS, _TLS_VERSION = (0x14, 0x15, 0x16, 0x17), 3
_ENCRYPTED = constant(b"Encrypted S7comm-plus")
_SEMICOLON, _ORDER_NUMBER, _VERSION = ord(";"), word(b";6ES"), ord("V")
_STATE = layout(units=iso_transport.UNITS)


@kernel
def _read_identity(engine: Record, flow: Record, side: int, data: Bytes) -> None:
    """A new session is told a string such as "1;6ES7 214-1AG40-0XB0 ;V4.2", after its size."""
    at = find_byte(data, 0, _SEMICOLON)
    while at + 4 <= len(data) and be32(data, at) != _ORDER_NUMBER:
        at = find_byte(data, at + 1, _SEMICOLON)
    if at < 2 or at + 4 > len(data):
        return
    text = data[at + 1 : at - 1 + byte(data, at - 2)]
    end = find_byte(text, 0, _SEMICOLON)
    if end + 1 < len(text):
        stated.state_text(engine, flow, side, stated.MODEL, text[:end])
        if byte(text, end + 1) == _VERSION:
            stated.state_text(engine, flow, side, stated.FIRMWARE, text[end + 1 :])


@kernel
def _error(data: Bytes) -> int:
    """The return value has 64 bits, seven to a byte. Its lowest 16 are negative on a failure."""
    value = 0
    for at in range(_RETURN_VALUE, min(_RETURN_VALUE + 9, len(data))):
        if at == _RETURN_VALUE + 8:  # The ninth byte has eight.
            value = value << 8 | byte(data, at)
        else:
            value = value << 7 | byte(data, at) & 0x7F
            if byte(data, at) < 0x80:
                break
    return max(-signed(value, 16), 0)


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    first = iso_transport.first_byte(engine, state.units, message, side)
    if first != _S7_PLUS and first not in _TLS_RECORDS:
        return UNSURE if first < 0 else NOT_MINE
    pdu = iso_transport.join_units(engine, state.units, message, side)
    if len(pdu) <= _HEADER_SIZE:
        return KEEP_READING
    if first != _S7_PLUS:
        if byte(pdu, 1) != _TLS_VERSION:
            return NOT_MINE
        add_unread(engine, flow, side, _ENCRYPTED)
        return DONE_READING
    is_signed = byte(pdu, 1) == _SIGNED_VERSION and byte(pdu, _HEADER_SIZE) == _DIGEST_SIZE
    data = pdu[_HEADER_SIZE + (1 + _DIGEST_SIZE) * is_signed : _HEADER_SIZE + be16(pdu, 2)]
    # The later parts of a long message have no such start. Its reserved bytes are no test, since
    # a controller may ignore them.
    if len(data) <= _RETURN_VALUE or not 4 <= byte(data, _FUNCTION) <= 5:
        return KEEP_READING
    function, sequence = be16(data, _FUNCTION), be16(data, _SEQUENCE)
    if byte(data, 0) == _REQUEST:
        read_request(engine, flow, side, function, sequence, data[_REQUEST_BODY:])
    elif byte(data, 0) == _RESPONSE:
        name_request(add_result(engine, flow, side, _error(data)), EFFECTS, function, sequence)
        if function == codes.CREATE:
            _read_identity(engine, flow, side, data)
    return KEEP_READING


S7_PLUS = Protocol(
    "s7plus",
    Application.S7PLUS,
    title=codes.S7PLUS_VOCABULARY.title,
    openings=(Opening(3, 0, range(16), ANY_BYTE, 2, iso_transport.DATA, {0, 0x80}, _S7_PLUS),),
    measure=iso_transport.measure,
    read=read,
    state=_STATE,
    is_industrial=True,
)
