"""MQTT 5's topic aliases, of all connections in one table. The longest unused one makes way."""

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol_calls import shared_memory
from flowwarden.packets.wire import copy_bytes
from flowwarden.protocols.mqtt.mqtt_state import MAX_ALIASED_TOPIC, MAX_ALIASES, SHARED

_PLACES = 8  # that one alias may take


@kernel
def alias_entry(engine: Record, flow: Record, side: int, alias: int, topic: Bytes) -> Record:
    """Bind the alias to `topic`, unless that is empty. An unknown alias gets size 0."""
    shared = shared_memory(engine, SHARED)
    key = (flow.serial << 1 | side) << 16 | alias
    first = mix(0, key) & (MAX_ALIASES - _PLACES)
    entry = shared.aliases[first]
    for index in range(first, first + _PLACES):
        other = shared.aliases[index]
        if other.key == key or (entry.key != key and other.used < entry.used):
            entry = other
    if len(topic):
        entry.key, entry.size = key, min(len(topic), MAX_ALIASED_TOPIC)
        copy_bytes(entry.topic, 0, topic, 0, entry.size)
    if entry.key != key:
        return shared.aliases[MAX_ALIASES]
    entry.used = shared.alias_uses = shared.alias_uses + 1
    return entry
