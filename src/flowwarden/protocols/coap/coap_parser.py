"""CoAP datagrams (RFC 7252, section 3): a header, a token, and options. Bodies are not read."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import set_text
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, Opening, Protocol
from flowwarden.packets.wire import be16, byte
from flowwarden.protocols.coap.coap_vocabulary import COAP_VOCABULARY
from flowwarden.protocols.operation_writing import add_item, add_result, name_request
from flowwarden.records import UDP, Application

PORT = 5_683
MAX_PATH = 128  # bytes
_HEADER_SIZE, _VERSION, _LONGEST_TOKEN = 4, 1, 8
_URI_PATH, _BODY_MARK = 11, 0xFF
_BLOCK_OPTIONS = (23, 27)  # RFC 7959: of a reply that is fetched, and of a body that is sent
_BROKEN = -1
_SLASH, _SPACE, _TILDE = b"/ ~"
_EFFECTS = COAP_VOCABULARY.effects()
_STATE = np.dtype(
    [("path", "u1", MAX_PATH), ("is_known", "?"), ("block", "i4"), ("last_block", "i4")]
)


@kernel
def _extended(data: Bytes, at: int, half: int) -> tuple[int, int]:
    """An option's step or length, and the offset after it."""
    if half < 13:
        return half, at
    if half == 15 or at + half - 12 > len(data):
        return _BROKEN, at
    return (13 + byte(data, at), at + 1) if half == 13 else (269 + be16(data, at), at + 2)


@kernel
def _put(state: Record, size: int, letter: int) -> int:
    if size < MAX_PATH:
        state.path[size] = letter
    return min(size + 1, MAX_PATH)


@kernel
def _add_segment(state: Record, size: int, segment: Bytes) -> int:
    size = _put(state, size, _SLASH)
    for at in range(len(segment)):
        size = _put(state, size, byte(segment, at))
    return size


@kernel
def _read_path(state: Record, options: Bytes) -> int:
    """The size of the path, or _BROKEN. The path and any block's number are left in the state."""
    at = number = size = state.block = 0
    while at < len(options) and byte(options, at) != _BODY_MARK:
        first = byte(options, at)
        step, at = _extended(options, at + 1, first >> 4)
        length, at = _extended(options, at, first & 0xF)
        if _BROKEN in (step, length) or at + length > len(options):
            return _BROKEN
        number += step
        if number == _URI_PATH:
            size = _add_segment(state, size, options[at : at + length])
        elif number in _BLOCK_OPTIONS and length <= 3:
            for index in range(at, at + length):
                state.block = (state.block << 8 if index > at else 0) | byte(options, index)
        at += length
    return size


@kernel
def _has_plain_path(state: Record, size: int) -> bool:
    for at in range(size):
        if not _SPACE < state.path[at] <= _TILDE:
            return False
    return size > 2


@kernel
def read(engine: Record, flow: Record, state: Record, datagram: Bytes, side: int) -> int:
    if len(datagram) < _HEADER_SIZE:
        return NOT_MINE
    token_size, code = byte(datagram, 0) & 0xF, byte(datagram, 1)
    options_at, kind = _HEADER_SIZE + token_size, code >> 5
    fits = token_size <= _LONGEST_TOKEN and options_at <= len(datagram) and kind in (0, 2, 4, 5)
    if byte(datagram, 0) >> 6 != _VERSION or not fits:
        return NOT_MINE
    size = _read_path(state, datagram[options_at:])
    is_whole = len(datagram) == engine.piece.size
    # So short a header fits much else, such as QUIC. On another port, a path is the proof.
    is_known = state.is_known or flow.ends.dst_port == PORT or flow.ends.src_port == PORT
    if (size == _BROKEN and is_whole) or not (is_known or _has_plain_path(state, size)):
        return NOT_MINE
    state.is_known = True
    if not code:
        return KEEP_READING
    transaction = 0
    for at in range(_HEADER_SIZE if token_size else 2, options_at):
        transaction = mix(transaction, byte(datagram, at))
    if kind:
        event = add_result(engine, flow, side, 0 if kind == 2 else 100 * kind + (code & 0x1F))
        event.transaction = transaction & 0xFFFFFFFF
    else:
        # A long body is one request, however many blocks it takes.
        block = state.block >> 4
        event = add_item(engine, flow, side, 0, block if block == state.last_block + 1 else 0)
        state.last_block = block
        name_request(event, _EFFECTS, code, transaction & 0xFFFFFFFF)
        set_text(engine, event, state.path[:], 0, max(size, 0))
    return KEEP_READING


_REQUEST_STARTS = {first + size for first in (0x40, 0x50) for size in range(_LONGEST_TOKEN + 1)}
COAP = Protocol(
    "coap",
    Application.COAP,
    title=COAP_VOCABULARY.title,
    udp=(PORT,),
    openings=(Opening(_REQUEST_STARTS, range(1, 8), transports=(UDP,)),),
    read=read,
    state=_STATE,
)
