"""Naming what shares ISO transport and port 102 with S7comm, but is not read."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_unread
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import ANY_BYTE, DONE_READING, NOT_MINE, UNSURE, Opening, Protocol
from flowwarden.packets.protocol_calls import claim
from flowwarden.packets.wire import be32, byte, constant, word
from flowwarden.protocols.s7 import iso_transport
from flowwarden.records import Application

_DATA_AT = 7
_S7_PLUS = 0x72
_SESSION_DATA = word(b"\1\0\1\0")  # ISO 8327's, which a plant has only under MMS
_S7_PLUS_NAME, _MMS_NAME = constant(b"S7comm-plus"), constant(b"IEC 61850 MMS")


@kernel
def read(engine: Record, flow: Record, state: Record, payload: Bytes, side: int) -> int:
    if len(payload) < _DATA_AT + 4:
        return UNSURE
    if byte(payload, _DATA_AT) == _S7_PLUS:
        claim(engine, flow)
        add_unread(engine, flow, side, _S7_PLUS_NAME)
    elif be32(payload, _DATA_AT) == _SESSION_DATA:
        add_unread(engine, flow, side, _MMS_NAME)
    else:
        return NOT_MINE
    return DONE_READING


S7_PLUS = Protocol(
    "s7plus",
    Application.S7PLUS,
    title="S7comm-plus",
    openings=(Opening(3, 0, range(16), ANY_BYTE, 2, 0xF0, {0, 0x80}, {_S7_PLUS, 1}),),
    measure=iso_transport.measure,
    read=read,
)
