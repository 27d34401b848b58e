"""Following an MQTT session under TLS, by the sizes, directions and times of its records.

A session is MQTT if the client's first data is answered by a record of a CONNACK's size. Any other
is let go of within a few records. Sizes are those of the plain text, without a WebSocket's header.
"""

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import add_event, set_detail
from flowwarden.packets.engine_state import HIDDEN
from flowwarden.packets.packet import CLIENT, SERVER, Record, layout
from flowwarden.packets.protocol import DONE_READING, KEEP_READING
from flowwarden.packets.wire import as_record
from flowwarden.protocols.mqtt.mqtt_rules import MQTT_TLS_PORT
from flowwarden.records import SESSION_SHAPE, UNKNOWN_TEXT, EventKind
from flowwarden.text import SECOND

CHANGE_CIPHER, ALERT, HANDSHAKE, APPLICATION_DATA = range(20, 24)
UNSEEN, SHAKING_HANDS, LOGGING_IN, JOINED_MIDWAY, IS_MQTT = range(5)
FULL_RECORD = 1 << 14
SESSION = layout(
    answered_at="i8",
    last_message_at="i8",  # the client's
    unfinished="i8",  # bytes of a message that goes on in the next record
    client_messages="i4",  # since the answer
    server_messages="i4",
    login="i4",  # the size of the client's last record before the answer
    answer="i4",
    last_message="i4",
    last_reply="i4",
    client_signals="i4",  # pings, DISCONNECTs and alerts since its last message
    first_passed="i4",  # the size of the first of `passed`
    passed="i1",  # the server's records before the answer: tickets, or HTTP
    passed_in_turn="i1",  # those since the client's last record
    overhead="i1",
    phase="i1",
    has_changed_cipher="?",  # the client
    has_ticket_pair="?",
    is_on_broker_port="?",  # or the hello asked for MQTT
    offers_http2="?",
    over_websocket="?",
    is_logged_in="?",
    has_gap="?",  # What the capture lacks may have been a DISCONNECT.
    server_signalled_first="?",
)
MAX_BROKERS = 1 << 12
# The hashes of servers that have answered as brokers. Another with the same low bits replaces one.
SHARED = layout(brokers=("i8", MAX_BROKERS), shape=("u1", SESSION_SHAPE.itemsize))

_PUBLISH, _LOGIN_RESULT = EventKind.PUBLISH.value, EventKind.LOGIN_RESULT.value
_ENCRYPTED_SESSION = EventKind.ENCRYPTED_SESSION.value
_OVERHEAD_13, _OVERHEAD_GCM = 17, 24  # that encryption adds to a record, in TLS 1.3 and mostly 1.2
_FINISHED_12, _LONGEST_FINISHED_12 = 16, 96  # in the clear, and as sent
_SIGNAL = 2  # the size of a ping, a DISCONNECT and an alert
_ACKNOWLEDGEMENT, _LONGEST_ACKNOWLEDGEMENT = 4, 6  # The first is that of MQTT 3's CONNACK too.
_SHORTEST_CONNECT, _LONGEST_CONNACK, _HTTP_CONTINUE = 14, 64, 25
_SERVER_FRAME, _CLIENT_FRAME = 2, 6  # the header of a short WebSocket frame
_MOST_PASSED, _LONGEST_PASSED, _TICKETS_DIFFER_BY = 4, 2048, 16
_FEWEST_ACKNOWLEDGEMENTS, _LONGEST_MIDWAY = 3, 1000
# Whoever is refused or thrown out must connect again, so those sessions are short. The many old
# ones that a broker's restart ends are not reported.
_LONGEST_SESSION = 10 * SECOND


@kernel
def _broker_hash(flow: Record, over_websocket: bool) -> int:
    return mix(mix(flow.ends.dst_high, flow.ends.dst_low), 2 * flow.ends.dst_port + over_websocket)


@kernel
def _is_broker(shared: Record, flow: Record, over_websocket: bool) -> bool:
    key = _broker_hash(flow, over_websocket)
    return shared.brokers[key & MAX_BROKERS - 1] == key


@kernel
def _note_broker(engine: Record, shared: Record, flow: Record, session: Record) -> None:
    key = _broker_hash(flow, session.over_websocket)
    shared.brokers[key & MAX_BROKERS - 1], session.phase = key, IS_MQTT
    if not flow.shown & HIDDEN:  # The summary has counted those on a broker's port.
        flow.shown |= HIDDEN
        engine.readers[engine.recognition.tls_ports[MQTT_TLS_PORT]].encrypted_flows += 1


@kernel
def begin(shared: Record, flow: Record, session: Record, http2: bool, mqtt: bool) -> int:
    """After a client hello, which may ask for either. Most HTTPS is let go of here."""
    session.phase, session.offers_http2 = SHAKING_HANDS, http2
    session.is_on_broker_port = mqtt or flow.ends.dst_port == MQTT_TLS_PORT
    # A broker ignores what the hello asks for, so asking for HTTP/2 must not hide a guesser.
    is_broker = _is_broker(shared, flow, False) or _is_broker(shared, flow, True)
    return KEEP_READING if session.is_on_broker_port or is_broker or not http2 else DONE_READING


@kernel
def _shake_hands(session: Record, kind: int, size: int) -> None:
    """The client's Finished ends it, and in TLS 1.2 shows what encryption adds."""
    if kind == CHANGE_CIPHER:
        session.has_changed_cipher = True
    elif kind == APPLICATION_DATA:
        session.phase, session.overhead = LOGGING_IN, _OVERHEAD_13
    elif session.has_changed_cipher and _FINISHED_12 <= size <= _LONGEST_FINISHED_12:
        session.phase, session.overhead = LOGGING_IN, size - _FINISHED_12


@kernel
def _is_connack(shared: Record, flow: Record, session: Record, size: int) -> bool:
    """On a port of any use, only MQTT 3's exact size is believed until the server is known."""
    if size == _SIGNAL or size > _LONGEST_CONNACK or session.login < _SHORTEST_CONNECT:
        return False
    follows_upgrade = session.passed > 0 and not session.passed_in_turn
    if follows_upgrade and size == _ACKNOWLEDGEMENT + _SERVER_FRAME:
        session.over_websocket = True
        return session.login >= _SHORTEST_CONNECT + _CLIENT_FRAME
    if session.is_on_broker_port:
        return True
    # A short HTTP body follows its headers, and those are no pair of session tickets.
    if size == _ACKNOWLEDGEMENT and (not session.passed_in_turn or session.has_ticket_pair):
        return True
    session.over_websocket = follows_upgrade and _is_broker(shared, flow, True)
    if not (session.over_websocket or _is_broker(shared, flow, False)):
        return False
    bare = size - _SERVER_FRAME * session.over_websocket
    return bare <= _ACKNOWLEDGEMENT + 1 or not (session.offers_http2 or size == _HTTP_CONTINUE)


@kernel
def _log_in(
    engine: Record, shared: Record, flow: Record, session: Record, size: int, side: int
) -> int:
    if side == CLIENT:
        if size >= _SHORTEST_CONNECT or (session.passed_in_turn and size > _SIGNAL):
            session.login = size
        session.passed_in_turn = 0
        _note_client_record(engine, session, size)
        return KEEP_READING
    if _is_connack(shared, flow, session, size):
        _note_broker(engine, shared, flow, session)
        session.answered_at = engine.now
        session.answer = max(size - _SERVER_FRAME * session.over_websocket, _ACKNOWLEDGEMENT)
        if session.over_websocket and session.last_message == _SIGNAL + _CLIENT_FRAME:
            session.client_signals += 1  # It did not wait for the answer to say DISCONNECT.
        session.last_message = 0
        return KEEP_READING
    if size <= _SIGNAL:
        return KEEP_READING
    session.first_passed = session.first_passed or size
    session.passed, session.passed_in_turn = session.passed + 1, session.passed_in_turn + 1
    is_alike = abs(size - session.first_passed) <= _TICKETS_DIFFER_BY
    session.has_ticket_pair = session.passed == 2 and is_alike and session.overhead == _OVERHEAD_13
    is_other = session.passed > _MOST_PASSED or size > _LONGEST_PASSED
    return DONE_READING if is_other and not session.is_on_broker_port else KEEP_READING


@kernel
def _join_midway(shared: Record, flow: Record, session: Record, size: int, side: int) -> int:
    """`size` is as sent. On another port, a broker shows itself by its short answers."""
    if flow.ends.dst_port == MQTT_TLS_PORT:
        # The cipher is unknown. With the larger overhead, no acknowledgement counts as a message.
        session.phase, session.overhead, session.is_logged_in = IS_MQTT, _OVERHEAD_GCM, True
        return KEEP_READING
    session.phase = JOINED_MIDWAY
    if side == CLIENT:
        session.last_message = size
    for overhead in (_OVERHEAD_13, _OVERHEAD_GCM):
        is_pong = size - overhead == _SIGNAL and session.last_message == size
        is_framed = size - overhead == _ACKNOWLEDGEMENT + _SERVER_FRAME and overhead == _OVERHEAD_13
        if side == SERVER and (is_pong or is_framed or size - overhead == _ACKNOWLEDGEMENT):
            session.server_messages += 1
    if session.server_messages == _FEWEST_ACKNOWLEDGEMENTS:
        session.phase, session.overhead, session.is_logged_in = IS_MQTT, _OVERHEAD_GCM, True
    return KEEP_READING if size <= _LONGEST_MIDWAY else DONE_READING


@kernel
def _note_client_record(engine: Record, session: Record, size: int) -> None:
    if size <= _SIGNAL:
        session.client_signals += 1
        return
    session.last_message, session.last_message_at = size, engine.now
    session.client_signals, session.server_signalled_first = 0, False


@kernel
def _exchange(engine: Record, flow: Record, session: Record, size: int, side: int) -> None:
    """A record after the answer. Each of the client's that is no acknowledgement is a message."""
    is_continued = size >= FULL_RECORD
    if session.over_websocket:
        size -= _CLIENT_FRAME if side == CLIENT else _SERVER_FRAME
    if side == SERVER and size <= _SIGNAL:
        session.server_signalled_first |= not session.client_signals
    elif side == SERVER:
        session.server_messages, session.last_reply = session.server_messages + 1, size
    else:
        _note_client_record(engine, session, size)
        session.client_messages += size > _SIGNAL
        session.unfinished += max(size, 0)
        if not is_continued:
            if session.unfinished > _LONGEST_ACKNOWLEDGEMENT:
                add_event(engine, flow, _PUBLISH, side, session.unfinished).text_hash = UNKNOWN_TEXT
            session.unfinished = 0
    # No broker goes on talking to a client that it has refused, except to close.
    is_served = session.client_messages and (
        (side == SERVER and size >= _ACKNOWLEDGEMENT) or engine.now - session.answered_at > SECOND
    )
    if is_served and size > _SIGNAL and not session.is_logged_in:
        session.is_logged_in = True
        add_event(engine, flow, _LOGIN_RESULT, SERVER, 0).transaction = session.login


@kernel
def follow(
    engine: Record,
    shared: Record,
    flow: Record,
    session: Record,
    record: tuple[int, int],
    side: int,
) -> int:
    """`record` is its type and its size as sent."""
    kind, size = record
    session.has_gap |= engine.segment.gap > 0
    if session.phase in (UNSEEN, JOINED_MIDWAY):
        is_data = kind == APPLICATION_DATA
        return _join_midway(shared, flow, session, size, side) if is_data else DONE_READING
    if session.phase == SHAKING_HANDS:
        if side == CLIENT:
            _shake_hands(session, kind, size)
    elif kind in (ALERT, APPLICATION_DATA):
        size = _SIGNAL if kind == ALERT else size - session.overhead
        if session.phase == LOGGING_IN:
            return _log_in(engine, shared, flow, session, size, side)
        _exchange(engine, flow, session, size, side)
    return KEEP_READING


@kernel
def end(engine: Record, shared: Record, flow: Record, session: Record, side: int) -> None:
    """At the first FIN or reset, report the shape of a short session whose login was answered.

    One that gets no answer is no refusal: a proxy closes like that while its broker is down.
    """
    if session.has_gap or engine.now - session.answered_at > _LONGEST_SESSION:
        return
    shape = as_record(shared.shape[:], SESSION_SHAPE)
    shape.answer, shape.seconds = session.answer, (engine.now - session.answered_at) / SECOND
    shape.client_messages, shape.server_messages = session.client_messages, session.server_messages
    shape.last_message, shape.last_reply = session.last_message, session.last_reply
    shape.silence = (engine.now - max(session.last_message_at, session.answered_at)) / SECOND
    shape.client_signals, shape.server_closed = session.client_signals, side == SERVER
    closed_first = side == SERVER and not session.client_signals
    shape.server_ended = session.server_signalled_first or closed_first
    event = add_event(engine, flow, _ENCRYPTED_SESSION, SERVER, 0)
    event.transaction = session.login
    set_detail(engine, event, shared.shape, 0, len(shared.shape))
