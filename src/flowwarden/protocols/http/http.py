"""The host and user agent of each request, and what became of a Basic login. RFC 9112.

No path, cookie or body is kept.
"""

from flowwarden.jit import kernel
from flowwarden.packets import holding
from flowwarden.packets.batch_writing import add_event, hash_secret, set_detail, set_domain
from flowwarden.packets.engine_state import HOLD
from flowwarden.packets.lines import has_text, next_line
from flowwarden.packets.packet import CLIENT, SERVER, Bytes, Record, layout
from flowwarden.packets.packet_limits import MAX_LINE
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, Opening, Protocol
from flowwarden.packets.protocol_calls import claim
from flowwarden.packets.tcp_stream import put_back
from flowwarden.packets.wire import byte, constant, find_byte, slicing_kernel
from flowwarden.protocols.text_fields import decimal, trimmed
from flowwarden.records import Application, EventKind

_HTTP = Application.HTTP.value
_REQUEST, _LOGIN_RESULT = EventKind.HTTP_REQUEST.value, EventKind.LOGIN_RESULT.value
_BETWEEN_REQUESTS, _IN_REQUEST_LINE, _IN_HEADERS = range(3)
_VERSION, _CONNECT, _BASIC = constant(b"http/1."), constant(b"connect "), constant(b"basic ")
_HOST, _AGENT = constant(b"host:"), constant(b"user-agent:")
_LENGTH, _AUTHORIZATION = constant(b"content-length:"), constant(b"authorization:")
_SPACE, _COLON, _OPEN_BRACKET, _CLOSE_BRACKET, _CAPITAL_A, _CAPITAL_Z = b" :[]AZ"
_SWITCHING, _UNAUTHORIZED = 101, 401
_STATUS_END = len("HTTP/1.1 200")
_STATE = layout(
    line=HOLD,
    host=HOLD,
    agent=HOLD,
    body_left="i8",
    credentials="i8",  # of the request that waits for its response
    accepted="i8",  # the credentials that were last accepted
    phase="i2",
    asks_for_tunnel="?",
)


@kernel
def _keep(engine: Record, hold: Record, value: Bytes) -> None:
    holding.begin_hold(engine, hold, len(value))
    holding.add_to_hold(engine, hold, value, 0, len(value))


@slicing_kernel
def _without_port(host: Bytes) -> Bytes:
    if len(host) and byte(host, 0) == _OPEN_BRACKET:
        return host[1 : find_byte(host, 0, _CLOSE_BRACKET)]
    return host[: find_byte(host, 0, _COLON)]


@kernel
def _read_header(engine: Record, state: Record, line: Bytes) -> None:
    value = trimmed(line[find_byte(line, 0, _COLON) + 1 :])
    if has_text(line, 0, _HOST):
        _keep(engine, state.host, _without_port(value))
    elif has_text(line, 0, _AGENT):
        _keep(engine, state.agent, value)
    elif has_text(line, 0, _LENGTH):
        state.body_left = decimal(value)
    elif has_text(line, 0, _AUTHORIZATION) and has_text(value, 0, _BASIC):
        state.credentials = hash_secret(engine, 0, value)


@kernel
def _end_request(engine: Record, flow: Record, state: Record, is_whole: bool) -> None:
    if state.phase == _IN_HEADERS and (is_whole or state.host.size):
        event, agent = (
            add_event(engine, flow, _REQUEST, CLIENT, 0),
            holding.held_bytes(engine, state.agent),
        )
        set_domain(engine, event, holding.held_bytes(engine, state.host))
        set_detail(engine, event, agent, 0, len(agent))
    state.phase = _BETWEEN_REQUESTS
    state.line.room = state.host.size = state.agent.size = 0
    state.body_left = state.body_left if is_whole else 0


@kernel
def _may_begin_request(rest: Bytes) -> bool:
    """A method is in capitals."""
    at = 0
    while at < len(rest) and _CAPITAL_A <= byte(rest, at) <= _CAPITAL_Z:
        at += 1
    return at == len(rest) or (at >= 3 and byte(rest, at) == _SPACE)


@kernel
def _read_requests(engine: Record, flow: Record, state: Record, payload: Bytes) -> int:
    """A body of unknown length is passed over a segment at a time."""
    piece = engine.piece
    while piece.at < piece.end:
        if state.phase == _BETWEEN_REQUESTS:
            passed = min(state.body_left, piece.end - piece.at)
            piece.at, state.body_left = piece.at + passed, state.body_left - passed
            if piece.at == piece.end or not _may_begin_request(payload[piece.at :]):
                break
            state.phase = _IN_REQUEST_LINE
        is_whole, line = next_line(engine, state.line, payload)
        if not is_whole:
            break
        if state.phase == _IN_HEADERS and len(line):
            _read_header(engine, state, line)
        elif state.phase == _IN_HEADERS:
            _end_request(engine, flow, state, True)
        elif len(line) >= MAX_LINE - 1 or has_text(line, len(line) - 8, _VERSION):
            claim(engine, flow)
            state.phase, state.credentials = _IN_HEADERS, 0
            state.asks_for_tunnel = has_text(line, 0, _CONNECT)
        else:
            state.phase = _BETWEEN_REQUESTS
            return KEEP_READING if flow.application == _HTTP else NOT_MINE
    return KEEP_READING


@kernel
def _read_status(engine: Record, flow: Record, state: Record, status: int) -> int:
    """After an upgrade, or a proxy's tunnel, the connection is another protocol's."""
    claim(engine, flow)
    if status == _SWITCHING or (state.asks_for_tunnel and 200 <= status < 300):
        return NOT_MINE
    is_refused, credentials = status == _UNAUTHORIZED, state.credentials
    if credentials and (is_refused or (200 <= status < 400 and credentials != state.accepted)):
        event = add_event(engine, flow, _LOGIN_RESULT, SERVER, int(is_refused))
        event.code, event.transaction = status, credentials
        state.credentials, state.accepted = 0, 0 if is_refused else credentials
    return KEEP_READING


@kernel
def read(engine: Record, flow: Record, state: Record, payload: Bytes, side: int) -> int:
    piece = engine.piece
    if side == SERVER:
        if len(payload) < _STATUS_END and has_text(payload, 0, _VERSION[: len(payload)]):
            put_back(engine, flow, payload)
            return KEEP_READING
        if not has_text(payload, 0, _VERSION):
            return KEEP_READING
        return _read_status(engine, flow, state, decimal(payload[9:_STATUS_END]))
    if piece.alone and state.phase != _BETWEEN_REQUESTS:
        return KEEP_READING
    if piece.gap:
        _end_request(engine, flow, state, False)
    verdict = _read_requests(engine, flow, state, payload)
    if piece.snapped or piece.alone:
        _end_request(engine, flow, state, False)
    return verdict


_METHODS = b"GET ", b"POST ", b"HEAD ", b"PUT ", b"OPTIONS ", b"DELETE ", b"CONNECT ", b"PATCH "
_UPNP_METHODS = b"NOTIFY /", b"SUBSCRIB"
HTTP = Protocol(
    "http",
    Application.HTTP,
    openings=(
        *(Opening(method, sender=CLIENT) for method in (*_METHODS, *_UPNP_METHODS)),
        Opening(b"HTTP/1.", sender=SERVER),
    ),
    read=read,
    state=_STATE,
    reports_gaps=False,
)
