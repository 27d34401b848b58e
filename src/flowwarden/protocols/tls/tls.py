"""TLS records, and the server name and fingerprint of a client hello. RFC 8446, 4.1.2 and 5.1."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, reverse, set_detail, set_domain
from flowwarden.packets.engine_state import DETECTING, HOLD
from flowwarden.packets.holding import add_to_hold, begin_hold, held_bytes
from flowwarden.packets.packet import SERVER, Bytes, Record, layout
from flowwarden.packets.packet_limits import MAX_HELD_MESSAGE
from flowwarden.packets.protocol import (
    DONE_READING,
    KEEP_READING,
    NEED_MORE,
    NOT_MINE,
    Opening,
    Protocol,
)
from flowwarden.packets.protocol_calls import shared_memory
from flowwarden.packets.wire import be16, be32, byte
from flowwarden.protocols.tls import ja4, session_shape
from flowwarden.protocols.tls.session_shape import (
    APPLICATION_DATA,
    CHANGE_CIPHER,
    HANDSHAKE,
    UNSEEN,
)
from flowwarden.records import Application, EventKind, Service

_TLS_HELLO = EventKind.TLS_HELLO.value
_CLIENT_HELLO, _RECORD_HEADER, _LONGEST_RECORD = 1, 5, (1 << 14) + 2048
_SERVER_NAME, _SIGNATURE_ALGORITHMS, _ALPN, _SUPPORTED_VERSIONS = 0, 13, 16, 43
_SESSION_ID_AT = 38
_STATE = layout(hello=HOLD, session=session_shape.SESSION)  # A hello may span several records.
_SHARED = layout(hello=ja4.HELLO, sessions=session_shape.SHARED)
_H, _TWO, _M, _T = b"h2mt"  # the first and last letters of "h2" and "mqtt"


@kernel
def measure(head: Bytes, state: Record) -> int:
    if not CHANGE_CIPHER <= byte(head, 0) <= APPLICATION_DATA:
        return NOT_MINE
    if len(head) < _RECORD_HEADER:
        return NEED_MORE
    size = be16(head, 3)
    if not 0x0300 <= be16(head, 1) <= 0x0304 or not 0 < size <= _LONGEST_RECORD:
        return NOT_MINE
    # Midway, a header names the flow, and a long record is not worth waiting for.
    is_passed = state.session.phase == UNSEEN and byte(head, 0) != HANDSHAKE
    return _RECORD_HEADER + (0 if is_passed and _RECORD_HEADER + size > len(head) else size)


@kernel
def _vector(data: Bytes, at: int, length_bytes: int) -> tuple[Bytes, int]:
    """What follows a length of one or two bytes, as far as it was captured; and its end."""
    start = at + length_bytes
    if start > len(data):
        return data[:0], start
    end = start + (byte(data, at) if length_bytes == 1 else be16(data, at))
    return data[start:end], end


@kernel
def _read_extension(hello: Record, kind: int, body: Bytes) -> None:
    hello.extension_count += not ja4.is_grease(kind)
    if kind == _SERVER_NAME:
        hello.has_name = True
    elif kind == _ALPN:
        first = _vector(body, 2, 1)[0]
        if len(first):
            hello.first_alpn, hello.last_alpn = byte(first, 0), byte(first, len(first) - 1)
    else:
        ja4.add_code(hello, hello.extensions, kind, True)
    if kind == _SIGNATURE_ALGORITHMS:
        ja4.add_codes(hello, hello.signatures, body[2:], False)
    elif kind == _SUPPORTED_VERSIONS:
        for at in range(1, len(body) - 1, 2):
            if not ja4.is_grease(be16(body, at)):
                hello.version = max(hello.version, be16(body, at))


@kernel
def _read_hello(engine: Record, flow: Record, message: Bytes, size: int, side: int) -> None:
    """Of a hello that was not all captured, only the name can be known."""
    hello, name = shared_memory(engine, _SHARED).hello, message[:0]
    hello.ciphers.count = hello.extensions.count = hello.signatures.count = 0
    hello.has_name = hello.has_too_many = False
    hello.version, hello.extension_count = be16(message, 4), 0
    hello.first_alpn = hello.last_alpn = -1
    ciphers, at = _vector(message, _vector(message, _SESSION_ID_AT, 1)[1], 2)
    ja4.add_codes(hello, hello.ciphers, ciphers, True)
    at = _vector(message, at, 1)[1]
    at += 2 if at < size else 0
    while at + 4 <= len(message):
        kind = be16(message, at)
        body, at = _vector(message, at + 2, 2)
        if at <= len(message):
            _read_extension(hello, kind, body)
            name = _vector(body, 3, 2)[0] if kind == _SERVER_NAME else name
    is_whole = at == size == len(message)
    if not is_whole and not len(name):
        return
    event = add_event(engine, flow, _TLS_HELLO, side, 0)
    if side == SERVER:
        reverse(event)
    set_domain(engine, event, name)
    if is_whole and not hello.has_too_many:
        ja4.write_fingerprint(hello)
        set_detail(engine, event, hello.ja4, 0, ja4.JA4_BYTES)


@kernel
def _hello_size(message: Bytes) -> int:
    return 4 + (be32(message, 0) & 0xFFFFFF) if len(message) >= 4 else MAX_HELD_MESSAGE


@kernel
def read(engine: Record, flow: Record, state: Record, record: Bytes, side: int) -> int:
    message, hold, session = record[_RECORD_HEADER:], state.hello, state.session
    shared = shared_memory(engine, _SHARED)
    if not len(record):
        session_shape.end(engine, shared.sessions, flow, session, side)
        return DONE_READING
    if len(record) < _RECORD_HEADER:
        return DONE_READING
    if engine.purpose == DETECTING and (session.phase != UNSEEN or byte(record, 0) != HANDSHAKE):
        header = byte(record, 0), be16(record, 3)
        return session_shape.follow(engine, shared.sessions, flow, session, header, side)
    is_handshake = len(message) > 0 and byte(record, 0) == HANDSHAKE
    if not is_handshake or not (hold.room or byte(message, 0) == _CLIENT_HELLO):
        return DONE_READING
    if hold.room or len(message) < _hello_size(message):
        if not hold.room:
            begin_hold(engine, hold, min(_hello_size(message), MAX_HELD_MESSAGE))
        add_to_hold(engine, hold, message, 0, len(message))
        message = held_bytes(engine, hold)
        if len(record) == engine.piece.size and hold.size < min(_hello_size(message), hold.room):
            return KEEP_READING
    size = _hello_size(message)
    if min(len(message), size) <= _SESSION_ID_AT or byte(message, 4) != 3:
        return DONE_READING
    _read_hello(engine, flow, message[:size], size, side)
    if side == SERVER or engine.purpose != DETECTING:
        return DONE_READING
    first, last = shared.hello.first_alpn, shared.hello.last_alpn
    http2, mqtt = first == _H and last == _TWO, first == _M and last == _T
    return session_shape.begin(shared.sessions, flow, session, http2, mqtt)


TLS = Protocol(
    "tls",
    Application.TLS,
    openings=(Opening(range(CHANGE_CIPHER, APPLICATION_DATA + 1), 3, range(5)),),
    measure=measure,
    read=read,
    state=_STATE,
    shared=_SHARED,
    service=Service.TLS,
    reads_close=True,
    reports_gaps=False,
)
