"""Recognising an MQTT connection, on any port, and reading its streams."""

from flowwarden.jit import kernel
from flowwarden.packets.engine_state import SENT_SYN
from flowwarden.packets.packet import CLIENT, SERVER, Bytes, Record
from flowwarden.packets.protocol import (
    ANY_BYTE,
    KEEP_READING,
    NOT_MINE,
    SEGMENT_END,
    UNSURE,
    Opening,
    Protocol,
)
from flowwarden.packets.protocol_calls import shared_memory
from flowwarden.packets.wire import be16, be32, byte, fill_record, word
from flowwarden.protocols.mqtt import mqtt_framing, mqtt_rules, mqtt_state, mqtt_syntax
from flowwarden.protocols.mqtt.mqtt_messages import break_rule, read_message
from flowwarden.protocols.mqtt.mqtt_resync import begins_messages
from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT, MQTT_TLS_PORT
from flowwarden.protocols.mqtt.websocket import is_one_frame, unframe
from flowwarden.records import MIDSTREAM, Application, Service

_HTTP, _STATUS_101 = word(b"HTTP"), word(b" 101")
_PINGS = (0xC000, 0xD000)


@kernel
def _begin_stream(session: Record, side: int) -> None:
    """At a connection's first byte of MQTT."""
    stream = session.streams[side]
    stream.phase, stream.certain, stream.awaits_connect = mqtt_state.AT_TYPE, True, side == CLIENT


@kernel
def _begin_websocket(engine: Record, session: Record) -> None:
    """At the server's response. The client sends no frame before it."""
    session.over_websocket, engine.piece.gap = True, 0
    session.websockets[SERVER].phase = mqtt_state.IN_HTTP
    session.websockets[CLIENT].phase = mqtt_state.IN_FRAME_HEADER
    _begin_stream(session, SERVER)
    _begin_stream(session, CLIENT)


@kernel
def _may_be_connect(payload: Bytes) -> bool:
    """As far as the bytes go: a CONNECT can be split anywhere."""
    if byte(payload, 0) >> 4 != mqtt_rules.CONNECT:
        return False
    at = mqtt_syntax.number(payload, 1)[1]
    return at + 6 > len(payload) or mqtt_syntax.names_mqtt(payload[at:])


@kernel
def _recognise(engine: Record, flow: Record, session: Record, payload: Bytes, side: int) -> int:
    """Without the connection's start, each stream is lost until a message is found in it."""
    piece, usual_port = engine.piece, flow.ends.dst_port == MQTT_PORT
    if len(payload) < min(piece.size, 4):
        return UNSURE
    opening = be32(payload, 0) if len(payload) >= 4 else 0
    opens = piece.opens and side == CLIENT
    midstream = flow.marks & MIDSTREAM != 0
    pings = midstream and piece.size == 2 and be16(payload, 0) in _PINGS
    has_messages = begins_messages(payload, 0, piece.size, False)
    if opening == _HTTP and len(payload) >= 12 and be32(payload, 8) == _STATUS_101:
        _begin_websocket(engine, session)
    elif opens:
        if usual_port or _may_be_connect(payload):
            _begin_stream(session, CLIENT)
            if flow.shown & SENT_SYN << SERVER and not engine.sessions[flow.slot].has_seq[SERVER]:
                _begin_stream(session, SERVER)
        elif not has_messages:
            return NOT_MINE
    elif is_one_frame(payload, 0, len(payload)) and not has_messages:
        if usual_port or not midstream:
            return UNSURE
        session.over_websocket = True
    elif not (usual_port or has_messages or pings):
        return UNSURE
    return KEEP_READING


@kernel
def read(engine: Record, flow: Record, session: Record, payload: Bytes, side: int) -> int:
    if not session.has_begun:
        verdict = _recognise(engine, flow, session, payload, side)
        if verdict != KEEP_READING:
            return verdict
        session.has_begun = True
    stream, socket = session.streams[side], session.websockets[side]
    if engine.piece.alone:
        spare = shared_memory(engine, mqtt_state.SHARED).spare
        fill_record(spare, 0)
        stream, socket = spare.streams[side], spare.websockets[side]
    if session.over_websocket:
        unmasked = shared_memory(engine, mqtt_state.SHARED).unmasked[:]
        unframe(engine, socket, payload, unmasked)
        payload = unmasked
    while not session.is_not_mqtt:
        rule = result = mqtt_framing.next_message(engine, stream, payload, session.version)
        if result == mqtt_framing.EXHAUSTED:
            return KEEP_READING
        if result < mqtt_rules.KEPT:
            body = mqtt_framing.body_of(engine, stream, payload, result)
            rule = read_message(engine, flow, session, stream, side, body)
        if rule and stream.certain:
            break_rule(engine, flow, session, side, rule)
        if result > mqtt_rules.KEPT:
            mqtt_framing.lose_step(stream)
    return NOT_MINE


_CONNECTS, _PUBLISHES = range(0x10, 0x20), range(0x30, 0x3E)
_SHORT, _LONG = range(128), range(128, 256)  # the last byte of a length, and one before it
MQTT = Protocol(
    "mqtt",
    Application.MQTT,
    tcp=(MQTT_PORT,),
    tls=(MQTT_TLS_PORT,),
    openings=(
        Opening(0x10, sender=CLIENT, first=True),
        Opening(_CONNECTS, _SHORT, 0, (4, 6), b"MQ", sender=CLIENT),
        Opening(_CONNECTS, _LONG, _SHORT, 0, (4, 6), b"MQ", sender=CLIENT),
        Opening(_PUBLISHES, _SHORT, 0),
        Opening(_PUBLISHES, _LONG, _SHORT, (0, 1, 2)),
        Opening((0x82, 0xA2), _SHORT, ANY_BYTE, ANY_BYTE, 0, sender=CLIENT),
        Opening((0x40, 0x50, 0x62, 0x70), 2, ANY_BYTE, ANY_BYTE, (*_PUBLISHES, 0x40, 0x62)),
        Opening(
            (0x20, 0x90, 0xB0), (2, 3), ANY_BYTE, ANY_BYTE, (0, 1, 2, *SEGMENT_END), sender=SERVER
        ),
        Opening(b"\xc0\0", SEGMENT_END, sender=CLIENT),
        Opening(b"\xd0\0", SEGMENT_END, sender=SERVER),
        Opening(0x82, ANY_BYTE),  # a binary WebSocket frame
        Opening(b"HTTP/1.1", sender=SERVER),  # only once HTTP has let go of the connection
    ),
    read=read,
    state=mqtt_state.CONNECTION,
    shared=mqtt_state.SHARED,
    service=Service.MQTT,
)
