"""EtherNet/IP's encapsulation: a header of 24 bytes, and items of which one may be CIP."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import add_unread
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import (
    ANY_BYTE,
    DONE_READING,
    KEEP_READING,
    NEED_MORE,
    NOT_MINE,
    Opening,
    Protocol,
)
from flowwarden.packets.wire import be32, constant, le16, le32, le64, word
from flowwarden.protocols.enip.cip_identity import read_listed_identity
from flowwarden.protocols.enip.cip_messages import EFFECTS, STATE, read_bare_pccc, read_cip
from flowwarden.protocols.enip.enip_vocabulary import COMMAND, ENIP_VOCABULARY
from flowwarden.protocols.operation_writing import add_request, add_result, name_request
from flowwarden.records import UDP, Application

PORT = 44_818
_HEADER_SIZE = 24
_SESSION, _STATUS, _CONTEXT, _OPTIONS, _ITEM_COUNT = 4, 8, 12, 20, 30  # offsets in a message
_LIST_IDENTITY = 0x63
_NO_OPERATION, _REGISTER, _UNCONNECTED, _CONNECTED = 0x00, 0x65, 0x6F, 0x70
_COMMANDS = np.isin(
    range(256), (0x00, 0x01, 0x04, 0x63, 0x64, 0x65, 0x66, 0x6F, 0x70, 0x72, 0x73, 0xC8)
)
_CONNECTED_DATA, _UNCONNECTED_DATA, _PCCC_DATA = 0xB1, 0xB2, 0x91
_IO_START = b"\x02\x00\x02\x80\x08\x00"  # two items, and first a sequenced address
_IO_WORD, _IO_NAME = word(_IO_START[:4]), constant(b"EtherNet/IP cyclic I/O")


@kernel
def measure(head: Bytes) -> int:
    if len(head) >= 2 and not (le16(head, 0) < len(_COMMANDS) and _COMMANDS[le16(head, 0)]):
        return NOT_MINE
    if len(head) < _HEADER_SIZE:
        return NEED_MORE
    return _HEADER_SIZE + le16(head, 2) if le32(head, _OPTIONS) == 0 else NOT_MINE


@kernel
def _read_items(
    engine: Record, flow: Record, state: Record, message: Bytes, side: int, context: int
) -> bool:
    """Whether any of them could be read."""
    at, has_read = _ITEM_COUNT + 2, False
    for _ in range(le16(message, _ITEM_COUNT)):
        if at + 6 > len(message):
            break
        kind, item = le16(message, at), message[at + 4 : at + 4 + le16(message, at + 2)]
        if kind in (_CONNECTED_DATA, _UNCONNECTED_DATA):
            is_connected = kind == _CONNECTED_DATA
            number = le16(message, at + 4) if is_connected else context
            read_cip(engine, flow, state, side, item[2 if is_connected else 0 :], number)
            has_read = True
        elif kind == _PCCC_DATA and len(item) >= 4:
            read_bare_pccc(engine, flow, side, item)
            has_read = True
        at += 4 + len(item)
    return has_read


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    if flow.protocol == UDP and len(message) >= 4 and be32(message, 0) == _IO_WORD:
        add_unread(engine, flow, side, _IO_NAME)
        return DONE_READING
    size = measure(message)
    if size < _HEADER_SIZE:
        return NOT_MINE if flow.protocol == UDP else KEEP_READING
    command, status = le16(message, 0), le32(message, _STATUS) & 0xFF
    context = mix(0, le64(message, _CONTEXT)) & 0xFFFFFF
    if command in (_UNCONNECTED, _CONNECTED) and len(message) >= _ITEM_COUNT + 2:
        if not _read_items(engine, flow, state, message, side, context) and len(message) == size:
            return NOT_MINE
    elif command != _NO_OPERATION and (status or command not in (_UNCONNECTED, _CONNECTED)):
        has_answer = le32(message, _SESSION) != 0 if command == _REGISTER else size > _HEADER_SIZE
        if status or has_answer:
            event = add_result(engine, flow, side, COMMAND + status if status else 0)
        else:
            event = add_request(engine, flow, side, 0)
        name_request(event, EFFECTS, COMMAND + command, context << 8)
        if command == _LIST_IDENTITY:
            read_listed_identity(engine, flow, side, message[_HEADER_SIZE:])
    return KEEP_READING


ENIP = Protocol(
    "enip",
    Application.ENIP,
    title=ENIP_VOCABULARY.title,
    tcp=(PORT,),
    udp=(PORT,),
    tls=(2_221,),
    openings=(
        Opening({_UNCONNECTED, _CONNECTED}, 0, ANY_BYTE, range(16)),
        Opening(_REGISTER, 0, 4, 0, 0, 0, 0, 0),
        Opening({0x04, 0x63}, 0, 0, 0, 0, 0, 0, 0),
        Opening(*_IO_START, transports=(UDP,)),
    ),
    measure=measure,
    read=read,
    state=STATE,
    is_industrial=True,
)
