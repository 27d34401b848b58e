"""From one framed MQTT message to its events, or to its exported row."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, hash_text, keep_text, set_detail, set_text
from flowwarden.packets.engine_state import DETECTING
from flowwarden.packets.packet import CLIENT, Bytes, Record
from flowwarden.packets.protocol_calls import claim, shared_memory
from flowwarden.packets.wire import be16, constant, fill_record
from flowwarden.protocols.mqtt import mqtt_bodies, mqtt_rules, mqtt_totals
from flowwarden.protocols.mqtt.mqtt_framing import lose_step
from flowwarden.protocols.mqtt.mqtt_state import SHARED
from flowwarden.protocols.mqtt.mqtt_syntax import string_end
from flowwarden.records import UNKNOWN_TEXT, EventKind, Service

_MQTT, _VIOLATION = Service.MQTT.value, EventKind.VIOLATION.value
_RULE_TEXT = constant("".join(mqtt_rules.RULES).encode())
_RULE_STARTS = np.cumsum([0, *map(len, mqtt_rules.RULES)])


@kernel
def _unproven(flow: Record) -> bool:
    """On any other port, only a first good message shows that a flow is MQTT at all."""
    return flow.service != _MQTT and flow.ends.dst_port != mqtt_rules.MQTT_PORT


@kernel
def break_rule(engine: Record, flow: Record, session: Record, side: int, rule: int) -> None:
    """Report a rule that the sender, and not the capture, has certainly broken."""
    if _unproven(flow):
        session.is_not_mqtt = True
        return
    if engine.purpose == DETECTING:
        event, start = add_event(engine, flow, _VIOLATION, side, 0), _RULE_STARTS[rule]
        set_text(engine, event, _RULE_TEXT, start, _RULE_STARTS[rule + 1] - start)
    if engine.has_statistics:
        mqtt_totals.totals_of(engine, flow).violations += 1


@kernel
def _keep_filters(engine: Record, flow: Record, message: Record, body: Bytes) -> None:
    """An event for each filter; or, for the export, all of them with a zero byte after each."""
    subscribes = message.first_byte >> 4 == mqtt_rules.SUBSCRIBE
    at, message.topic.start = mqtt_bodies.first_filter(message, body), engine.filled.text
    for _ in range(message.filters):
        end = string_end(body, at)
        if engine.purpose != DETECTING:
            keep_text(engine, body, at + 2, end - at - 2)
            engine.text[engine.filled.text] = 0
            engine.filled.text += 1
        elif subscribes:
            event = add_event(engine, flow, mqtt_rules.SUBSCRIBE, message.side, 0)
            set_text(engine, event, body, at + 2, end - at - 2)
        at = end + subscribes
    message.topic.size = engine.filled.text - message.topic.start if message.filters else -1


@kernel
def _report(engine: Record, flow: Record, message: Record, body: Bytes) -> None:
    """What was not captured has empty text, with the hash `UNKNOWN_TEXT`."""
    kind, side = message.first_byte >> 4, message.side
    if kind == mqtt_rules.PUBLISH:
        size = message.payload_size if message.payload_size >= 0 else message.length
        event = add_event(engine, flow, kind, side, size)
        event.code, event.text_hash = message.first_byte & 15, UNKNOWN_TEXT
        if message.topic.size > 0:
            event.text_start, event.text_size = message.topic.start, message.topic.size
            event.text_hash = message.topic_hash
        at = message.length - message.payload_size
        if engine.keeps_bodies and at < len(body):
            set_detail(engine, event, body, at, len(body) - at)
    elif kind == mqtt_rules.CONNACK and message.code >= 0:
        add_event(engine, flow, kind, side, message.code)
    elif kind == mqtt_rules.CONNECT and message.keep_alive >= 0:
        event = add_event(engine, flow, kind, side, message.keep_alive)
        name, user = message.client_id, message.user_name
        event.transaction, event.text_hash = max(message.credentials, 0), UNKNOWN_TEXT
        if name.size >= 0:
            event.text_start, event.text_size = name.start, name.size
            event.text_hash = hash_text(engine.text, name.start, name.size)
        if user.size > 0:
            event.detail_start, event.detail_size = user.start, user.size
        if message.password.size > 0:
            event.detail_start = message.password.start - event.detail_size
            event.unit, event.code = message.password.size, message.user_hash


@kernel
def _read_body(engine: Record, flow: Record, stream: Record, message: Record, body: Bytes) -> int:
    kind = message.first_byte >> 4
    if kind == mqtt_rules.PUBLISH:
        return mqtt_bodies.read_publish(engine, flow, stream, message, body)
    if kind == mqtt_rules.CONNECT:
        again = message.side == CLIENT and not stream.awaits_connect
        return mqtt_bodies.read_connect(engine, message, body) or (
            mqtt_rules.SECOND_CONNECT if again else 0
        )
    if mqtt_rules.PUBACK <= kind <= mqtt_rules.UNSUBACK and len(body) >= 2:
        message.packet_id = be16(body, 0)
    if kind in (mqtt_rules.SUBSCRIBE, mqtt_rules.UNSUBSCRIBE):
        return mqtt_bodies.read_filters(message, body)
    return mqtt_bodies.read_acknowledgement(message, body)


@kernel
def read_message(
    engine: Record, flow: Record, session: Record, stream: Record, side: int, body: Bytes
) -> int:
    """Returns the rule that it breaks."""
    message = shared_memory(engine, SHARED).messages[engine.message_count]
    fill_record(message, -1)
    message.first_byte, message.length = stream.first_byte, stream.length
    message.side, message.version = side, session.version
    rule = _read_body(engine, flow, stream, message, body)
    stream.awaits_connect = False
    if rule == mqtt_rules.OVERRUN and len(body) < stream.length:
        rule = mqtt_rules.KEPT
    if 0 < rule < mqtt_rules.FIRST_MILD_RULE and not stream.certain:
        lose_step(stream)  # more likely, this was never the start of a message
        return mqtt_rules.KEPT
    if message.name_size > 0 or not (stream.certain and flow.service != _MQTT):
        claim(engine, flow)
    elif _unproven(flow):
        session.is_not_mqtt = True
        return mqtt_rules.KEPT
    session.version = message.version if 3 <= message.version <= 5 else 0
    if message.filters > 0:
        _keep_filters(engine, flow, message, body)
    password = message.password
    if password.size > 0:  # It comes right after the user name.
        password.start, password.size = keep_text(engine, body, message.password_at, password.size)
    if engine.purpose == DETECTING:
        _report(engine, flow, message, body)
    if engine.has_statistics:
        message.violation = rule if stream.certain else mqtt_rules.KEPT
        mqtt_totals.add_message(engine, flow, message, session.version)
    return rule
