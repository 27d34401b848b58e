"""The bodies of MQTT 3.1, 3.1.1 and 5 messages. Sections cited are those of MQTT 5.0.

Each reader fills the message and returns the rule that it breaks. `body` may be only the first
part of what was sent, so the caller decides whether an overrun is the sender's fault. Will
messages are passed over and never copied.
"""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import hash_secret, hash_text, keep_text
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import be16, byte
from flowwarden.protocols.mqtt import mqtt_rules, mqtt_syntax
from flowwarden.protocols.mqtt.mqtt_aliases import alias_entry
from flowwarden.protocols.mqtt.mqtt_syntax import BEYOND, properties_end, string_end

_RESERVED, _WILL, _WILL_QOS, _WILL_RETAIN, _PASSWORD, _USER_NAME = 1, 4, 0x18, 0x20, 0x40, 0x80
_TOPIC_ALIAS, _USER_PROPERTY, _SUBSCRIPTION_ID = 0x23, 0x26, 0x0B


@kernel
def _keep_string(engine: Record, span: Record, body: Bytes, at: int) -> int:
    """Keep the string at `at` if it fits, and return its end."""
    end = string_end(body, at)
    if end <= len(body):
        span.start, span.size = keep_text(engine, body, at + 2, end - at - 2)
    return end


@kernel
def _connect_payload(engine: Record, message: Record, body: Bytes, at: int) -> int:
    """3.1.3. Returns its end."""
    flags = message.connect_flags
    at = _keep_string(engine, message.client_id, body, at)
    if flags & _WILL:
        at = properties_end(body, at) if message.version == 5 else at
        at = _keep_string(engine, message.will_topic, body, at)
        message.will_size = be16(body, at) if at + 2 <= len(body) else -1
        at = string_end(body, at)
    start = at
    if flags & _USER_NAME:
        at = _keep_string(engine, message.user_name, body, at)
    user_end = at
    at = string_end(body, at) if flags & _PASSWORD else at
    if at <= len(body):
        message.credentials = hash_secret(engine, 0, body[start:at])
        message.user_hash = hash_text(body, start, user_end - start) & 0x7FFFFFFF
        message.password_at, message.password.size = user_end + 2, at - user_end - 2
    return at


@kernel
def read_connect(engine: Record, message: Record, body: Bytes) -> int:
    """3.1. A bridge sets the version's top bit."""
    if len(body) >= 6 and not mqtt_syntax.names_mqtt(body):
        return mqtt_rules.BAD_PROTOCOL
    at = string_end(body, 0)
    if at + 4 > len(body):
        return mqtt_rules.OVERRUN
    message.name_size, message.version = at - 2, byte(body, at) & 0x7F
    message.connect_flags = flags = byte(body, at + 1)
    message.keep_alive = be16(body, at + 2)
    at = properties_end(body, at + 4) if message.version == 5 else at + 4
    end = _connect_payload(engine, message, body, at)
    if end != message.length and len(body) == message.length:
        # Where lengths are wrong, a password could pass for a name.
        message.client_id.size = message.user_name.size = message.will_topic.size = -1
        message.password.size = -1
        if message.version != 3 or end < message.length:  # 3.1 may omit what its flags promise
            return mqtt_rules.OVERRUN if end > message.length else mqtt_rules.BAD_LENGTH
    if message.first_byte & 15 and message.version != 3:
        return mqtt_rules.BAD_FLAGS
    stray_will = message.version != 3 and not flags & _WILL and flags & (_WILL_QOS | _WILL_RETAIN)
    if flags & _RESERVED or flags & _WILL_QOS == _WILL_QOS or stray_will:
        return mqtt_rules.BAD_CONNECT_FLAGS
    if message.client_id.size > 0 and not mqtt_syntax.is_text(
        body, at + 2, string_end(body, at), 1
    ):
        return mqtt_rules.BAD_TEXT
    return mqtt_rules.KEPT


@kernel
def _topic_alias(body: Bytes, at: int) -> int:
    """The alias among a PUBLISH's properties; 0 if none, -1 if they are wrong. 3.3.2.3."""
    size, at = mqtt_syntax.number(body, at)
    end, alias = min(at + size, len(body)), 0
    while at < end:
        kind = byte(body, at)
        if kind == _TOPIC_ALIAS:
            alias, at = be16(body, at + 1) if at + 3 <= end else 0, at + 3
        elif kind in (1, 2):  # payload format, expiry
            at += 2 if kind == 1 else 5
        elif kind in (3, 8, 9):  # content type, response topic, correlation data
            at = string_end(body, at + 1)
        elif kind == _USER_PROPERTY:
            at = string_end(body, string_end(body, at + 1))
        elif kind == _SUBSCRIPTION_ID:
            at = mqtt_syntax.number(body, at + 1)[1]
        else:
            return -1
    return alias


@kernel
def _keep_topic(engine: Record, message: Record, topic: Bytes) -> None:
    message.topic_hash = hash_text(topic, 0, len(topic))
    message.topic.start, message.topic.size = keep_text(engine, topic, 0, len(topic))


@kernel
def _check_topic(stream: Record, message: Record, topic: Bytes) -> int:
    """A sensor repeats its topic, so the last sound one is not checked again."""
    if message.topic_hash == stream.sound_topic and len(topic):
        return mqtt_rules.KEPT
    rule = mqtt_syntax.topic_rule(topic, 0, len(topic), False)
    stream.sound_topic = 0 if rule else message.topic_hash
    return rule


@kernel
def read_publish(engine: Record, flow: Record, stream: Record, message: Record, body: Bytes) -> int:
    """3.3. An empty topic shows version 5 even where the CONNECT was missed."""
    at = string_end(body, 0)
    if at > len(body):
        return mqtt_rules.OVERRUN
    topic, alias = body[2:at], 0
    if message.first_byte & 6:
        message.packet_id = be16(body, at) if at + 2 <= len(body) else -1
        at += 2
    if message.version == 5 or (message.version == 0 and not len(topic)):
        alias, at = _topic_alias(body, at), properties_end(body, at)
    if alias > 0:
        message.version = 5
        entry = alias_entry(engine, flow, message.side, alias, topic)
        topic = topic if len(topic) else entry.topic[: entry.size]
    if len(topic):
        _keep_topic(engine, message, topic)
    if at > message.length or alias < 0:
        return mqtt_rules.BAD_PROPERTY if alias < 0 else mqtt_rules.OVERRUN
    message.payload_size = message.length - at
    if message.packet_id == 0:
        return mqtt_rules.ZERO_ID
    unknown_topic = not len(topic) and (alias or at > len(body))
    return mqtt_rules.KEPT if unknown_topic else _check_topic(stream, message, topic)


@kernel
def _filters_end(body: Bytes, at: int, options: int) -> int:
    while at < len(body):
        end = string_end(body, at)
        at = end + options if end > at + 2 else BEYOND
    return at


@kernel
def first_filter(message: Record, body: Bytes) -> int:
    """Where the filters begin. If the version is unknown, whichever reading fits."""
    options = 1 if message.first_byte >> 4 == mqtt_rules.SUBSCRIBE else 0
    if message.version == 0 and _filters_end(body, 2, options) != len(body):
        return properties_end(body, 2) if len(body) == message.length else 2
    return properties_end(body, 2) if message.version == 5 else 2


@kernel
def read_filters(message: Record, body: Bytes) -> int:
    """SUBSCRIBE, 3.8, and UNSUBSCRIBE, 3.10. Counts the filters that are in sight."""
    options = 1 if message.first_byte >> 4 == mqtt_rules.SUBSCRIBE else 0
    at, rule = (
        first_filter(message, body),
        mqtt_rules.ZERO_ID if message.packet_id == 0 else mqtt_rules.KEPT,
    )
    message.filters = 0
    if at == message.length:
        return mqtt_rules.NO_FILTER
    while at != message.length:
        end = string_end(body, at)
        if end + options > len(body):
            return mqtt_rules.OVERRUN
        if options:
            wish = byte(body, end)
            if wish & 3 == 3 or wish > (2 if message.version in (3, 4) else 0x2F):
                return mqtt_rules.BAD_OPTIONS
            message.code = message.code if message.filters else wish & 3
        message.filters += 1
        rule = rule or mqtt_syntax.topic_rule(body, at + 2, end, True)
        at = end + options
    return rule


@kernel
def read_acknowledgement(message: Record, body: Bytes) -> int:
    """All the other messages, of which only a flag, an identifier or a reason matters."""
    kind, at = message.first_byte >> 4, 2
    if kind == mqtt_rules.CONNACK:
        message.ack_flags, at = byte(body, 0) if len(body) else -1, 1
        message.version = 5 if message.length > 2 else message.version
    elif kind >= mqtt_rules.PINGREQ:
        at = 0
    elif kind in (mqtt_rules.SUBACK, mqtt_rules.UNSUBACK) and message.version == 5:
        at = properties_end(body, 2)
    if at < len(body):
        message.code = byte(body, at)
    return mqtt_rules.KEPT
