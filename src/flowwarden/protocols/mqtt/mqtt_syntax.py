"""MQTT's smallest elements. Sections cited are those of MQTT 5.0.

A function that passes a field returns where it ends, which is beyond the body if it does not fit.
"""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes
from flowwarden.packets.wire import be16, be32, byte, word
from flowwarden.protocols.mqtt import mqtt_rules

BEYOND = 1 << 40
_HASH, _PLUS, _SLASH = b"#+/"
_MQTT, _MQIS = word(b"MQTT"), word(b"MQIs")


@kernel
def number(body: Bytes, at: int) -> tuple[int, int]:
    """A variable byte integer, and its end. 1.5.5."""
    value = 0
    for index in range(4):
        if at + index >= len(body):
            break
        value |= (byte(body, at + index) & 0x7F) << 7 * index
        if byte(body, at + index) < 0x80:
            return value, at + index + 1
    return 0, BEYOND


@kernel
def string_end(body: Bytes, at: int) -> int:
    """1.5.4."""
    return at + 2 + be16(body, at) if at + 2 <= len(body) else BEYOND


@kernel
def properties_end(body: Bytes, at: int) -> int:
    """2.2.2."""
    size, start = number(body, at)
    return start + size


@kernel
def names_mqtt(body: Bytes) -> bool:
    """Whether a CONNECT begins with "MQTT", or with version 3.1's "MQIsdp"."""
    if len(body) < 6:
        return False
    size, name = be16(body, 0), be32(body, 2)
    return (size == 4 and name == _MQTT) or (size == 6 and name == _MQIS)


@kernel
def first_byte_rule(first_byte: int, version: int) -> int:
    """2.1.2 and 2.1.3. Version 3.1 left the flags free, and its clients set them."""
    kind, flags = first_byte >> 4, first_byte & 15
    if kind == mqtt_rules.PUBLISH:
        return mqtt_rules.BAD_QOS if flags & 6 == 6 else mqtt_rules.KEPT
    if kind == 0:
        return mqtt_rules.BAD_TYPE
    if kind == mqtt_rules.CONNECT and version == 0 and flags & 6 != 6:
        return mqtt_rules.KEPT  # Its body will tell the version.
    wanted = 2 if kind in (mqtt_rules.PUBREL, mqtt_rules.SUBSCRIBE, mqtt_rules.UNSUBSCRIBE) else 0
    return mqtt_rules.KEPT if flags == wanted or version == 3 else mqtt_rules.BAD_FLAGS


@kernel
def length_fits(kind: int, length: int, version: int) -> bool:
    """Version 5 lets a reason and properties follow what was of fixed size before."""
    fixed = version in (3, 4)
    if kind in (mqtt_rules.PINGREQ, mqtt_rules.PINGRESP):
        return length == 0
    if kind >= mqtt_rules.DISCONNECT:
        return length == 0 or not fixed
    if kind in (
        mqtt_rules.CONNECT,
        mqtt_rules.PUBLISH,
        mqtt_rules.SUBSCRIBE,
        mqtt_rules.SUBACK,
        mqtt_rules.UNSUBSCRIBE,
    ):
        return length >= 2
    return length == 2 or (length > 2 and not fixed)


@kernel
def _character_end(body: Bytes, at: int, end: int) -> int:
    """The end of a UTF-8 sequence of several bytes, if it is well formed. RFC 3629."""
    lead = byte(body, at)
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if lead < 0xC2 or lead > 0xF4 or at + size > end:
        return BEYOND
    point = lead & (0x7F >> size)
    for index in range(at + 1, at + size):
        if byte(body, index) & 0xC0 != 0x80:
            return BEYOND
        point = point << 6 | byte(body, index) & 0x3F
    least = 0x80 if size == 2 else 0x800 if size == 3 else 0x10000
    return at + size if least <= point <= 0x10FFFF and point >> 11 != 0x1B else BEYOND


@kernel
def is_text(body: Bytes, at: int, end: int, lowest: int) -> bool:
    """Whether the bytes are UTF-8, with no character below `lowest`."""
    while at < end:
        if byte(body, at) < lowest:
            return False
        at = at + 1 if byte(body, at) < 0x80 else _character_end(body, at, end)
    return at == end


@kernel
def topic_rule(body: Bytes, at: int, end: int, is_filter: bool) -> int:
    """4.7."""
    if at == end:
        return mqtt_rules.EMPTY_TOPIC
    for index in range(at, end):
        character = byte(body, index)
        if character != _HASH and character != _PLUS:
            continue
        if not is_filter:
            return mqtt_rules.WILDCARD_TOPIC
        begins_level = index == at or byte(body, index - 1) == _SLASH
        ends_level = index + 1 == end or (character == _PLUS and byte(body, index + 1) == _SLASH)
        if not (begins_level and ends_level):
            return mqtt_rules.BAD_WILDCARD
    return mqtt_rules.KEPT if is_text(body, at, end, 1) else mqtt_rules.BAD_TEXT
