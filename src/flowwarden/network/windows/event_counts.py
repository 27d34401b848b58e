"""What an event adds to the windows, and which events the caller should see for itself."""

from typing import Any

import numpy as np

from flowwarden.incidents import window_features as features
from flowwarden.incidents.window_features import CLIENT, MINUTE
from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.windows.counting import add, add_first
from flowwarden.network.windows.login_counts import count_credential, count_login_result
from flowwarden.network.windows.lookup import NAME, device_of, key_of, link_of, tally_of
from flowwarden.network.windows.window_state import (
    LONG_AGO,
    MAX_DOUBTFUL_SIGHTINGS,
    MAX_SIGHTINGS,
    MAX_TOPICS,
    State,
)
from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT, MQTT_TLS_PORT
from flowwarden.records import TCP, UNKNOWN_TEXT, Claim, Effect, Ending, EventKind

_KINDS = "CONNECT CONNACK PUBLISH SUBSCRIBE VIOLATION HARDWARE HOST_NAME LOGIN_RESULT"
_NUMBERS = [int(EventKind[name]) for name in _KINDS.split()]
CONNECT, CONNACK, PUBLISH, SUBSCRIBE, VIOLATION, HARDWARE, HOST_NAME, LOGIN_RESULT = _NUMBERS
ENCRYPTED_SESSION, BROKEN_OFF = int(EventKind.ENCRYPTED_SESSION), int(Ending.BROKEN_OFF)
COUNTED = np.isin(np.arange(256), [*_NUMBERS, ENCRYPTED_SESSION])
OPERATION, RESULT, WRITE = int(EventKind.OPERATION), int(EventKind.RESULT), int(Effect.WRITE)
LONG_KEEP_ALIVE = 1800
SIGHTED_AGAIN_AFTER = 3600  # seconds of absence
DOLLAR, HASH, PLUS = b"$#+"
TOPIC_SIGHTINGS, NAME_SIGHTINGS, OTHER_SIGHTINGS = range(3)  # Each has a budget of its own.
MAX_OWNERS = 16  # changes of an address's MAC address that are shown in a minute
SURE_OWNERS = 4  # of those, even in a flood of addresses that may be forged
# Unasked claims that change nothing show that a poisoning goes on. They get half of that budget,
# and announcements only for so many seconds after a change.
ANNOUNCED, AIMED, DISPUTED_FOR = int(Claim.ANNOUNCED), int(Claim.AIMED), 300
RETAIN = 1  # among the flags of a PUBLISH
# A gateway that starts announces each of its sensors once, in a small retained message.
TOPICS_BEFORE_ANNOUNCING, LARGEST_ANNOUNCEMENT, ANNOUNCED_AGAIN_AFTER = 20, 4096, 30


@kernel
def is_counted(event: Any) -> bool:
    """The other events are for other detections, and leave no trace in the windows."""
    if event.kind == OPERATION:
        return event.effect == WRITE and not event.is_further_item
    return event.value != 0 if event.kind == RESULT else COUNTED[event.kind]


@kernel
def count_event(state: State, index: int, event: Any, text: np.ndarray) -> None:
    kind = event.kind
    if kind in (HARDWARE, HOST_NAME):
        _named(state, index, event)
        return
    if not event.from_client and kind not in (CONNACK, LOGIN_RESULT, RESULT, ENCRYPTED_SESSION):
        return
    ends = (event.src_high, event.src_low, event.dst_high, event.dst_low, np.int64(event.dst_port))
    link = link_of(state, ends, event.protocol or TCP, True, event.time)
    state.links[link].last = max(state.links[link].last, event.time)
    if kind in (OPERATION, RESULT):
        add(state, link, features.WRITES if kind == OPERATION else features.FAILED_REQUESTS, 1)
        return
    if kind == ENCRYPTED_SESSION:
        if event.value == BROKEN_OFF:
            add(state, link, features.BROKEN_SESSIONS, 1)
        elif event.dst_port not in (MQTT_PORT, MQTT_TLS_PORT):  # Those were counted by their port.
            add(state, link, features.BROKER_SESSIONS, 1)
        return
    if kind in (PUBLISH, SUBSCRIBE) and _is_reserved(event, text):
        add(state, link, features.RESERVED_TOPICS, 1)
    if kind == PUBLISH:
        _published(state, index, event, link)
        return
    if kind in (CONNECT, LOGIN_RESULT):
        count_credential(state, link, event.transaction)
    if kind in (CONNACK, LOGIN_RESULT):
        if kind == LOGIN_RESULT or event.value == 0 or _is_refused_login(event.value):
            count_login_result(state, link, event.value == 0)
        return
    name, budget = event.text_hash, OTHER_SIGHTINGS
    if kind == CONNECT:
        add(state, link, features.MQTT_CONNECTS, 1)
        if event.value == 0 or event.value >= LONG_KEEP_ALIVE:
            add(state, link, features.LONG_KEEP_ALIVES, 1)
        for at in range(event.detail_start, event.detail_start + event.detail_size):
            name = mix(name, text[at])
        budget = NAME_SIGHTINGS
    else:
        add(state, link, features.SUBSCRIPTIONS if kind == SUBSCRIBE else features.VIOLATIONS, 1)
    if event.text_hash != UNKNOWN_TEXT:
        _sight(state, index, state.link_sides[CLIENT, link], mix(name, kind), budget)


@kernel
def _published(state: State, index: int, event: Any, link: int) -> None:
    side, last_seen = state.link_sides[CLIENT, link], LONG_AGO
    topics = state.counts[side, features.TOPICS, MINUTE]
    is_known = event.text_hash != UNKNOWN_TEXT
    if is_known and topics + state.counts[side, features.ANNOUNCEMENTS, MINUTE] < MAX_TOPICS:
        last_seen = _sight(state, index, side, mix(event.text_hash, PUBLISH), TOPIC_SIGHTINGS)
    if (
        event.code & RETAIN
        and topics >= TOPICS_BEFORE_ANNOUNCING
        and event.value <= LARGEST_ANNOUNCEMENT
        and last_seen < state.clock[0].tick - ANNOUNCED_AGAIN_AFTER
    ):
        add(state, link, features.ANNOUNCEMENTS, 1)
        add(state, link, features.UPLOAD, -event.value - event.text_size)
        return
    add(state, link, features.PUBLISHES, 1)
    add(state, link, features.PUBLISHED_BYTES, event.value)
    if is_known:
        add_first(state, link, features.TOPICS, last_seen)


@kernel
def _is_refused_login(code: int) -> bool:
    """Bad name or password, not authorised (3.1.1, then 5), banned, bad method."""
    return code == 4 or code == 5 or code == 134 or code == 135 or code == 138 or code == 140


@kernel
def _is_reserved(event: Any, text: np.ndarray) -> bool:
    if not event.text_size:
        return False
    first, last = text[event.text_start], text[event.text_start + event.text_size - 1]
    return last == HASH or (event.kind == PUBLISH and (first == DOLLAR or last == PLUS))


@kernel
def _named(state: State, index: int, event: Any) -> None:
    number = device_of(state, event.src_high, event.src_low)
    device = state.devices[number]
    device.last = device.last_sent = state.clock[0].tick
    if event.kind == HOST_NAME:
        _sight(state, index, 2 * number, mix(event.text_hash, HOST_NAME), NAME_SIGHTINGS)
        return
    is_pushed = event.code == ANNOUNCED or event.code >= AIMED
    if (is_pushed or event.value != device.mac) and (
        device.mac or _has_room_to_show(state, number)
    ):
        _claimed(state, index, event, number)


@kernel
def _claimed(state: State, index: int, event: Any, number: int) -> None:
    clock, device = state.clock[0], state.devices[number]
    tally = tally_of(state, key_of(NAME, device.key, HARDWARE))
    is_repeat = event.value == device.mac
    # `dead_tick` is when the address was last in dispute.
    if is_repeat and event.code == ANNOUNCED and tally.dead_tick < clock.tick - DISPUTED_FOR:
        return
    tally.packets *= tally.tick >= clock.starts[MINUTE]
    tally.tick = clock.tick
    if tally.packets < MAX_OWNERS >> is_repeat and (
        tally.packets < SURE_OWNERS or _has_room_to_show(state, number)
    ):
        tally.packets += 1
        tally.dead_tick = clock.tick if device.mac else tally.dead_tick
        device.mac = event.value
        _show(state, index, number)


@kernel
def _sight(state: State, index: int, side: int, name: int, budget: int) -> int:
    """Show a name that is new for this client, budget allowing. Returns when it was last seen."""
    clock = state.clock[0]
    tally = tally_of(state, key_of(NAME, state.devices[side >> 1].key, name))
    last_seen, tally.tick = tally.tick, clock.tick
    if last_seen < clock.tick - SIGHTED_AGAIN_AFTER:
        tally.dead_tick = LONG_AGO  # For a name, this is when it was shown.
    is_due = tally.dead_tick == LONG_AGO and state.sides[side].sightings[budget] < MAX_SIGHTINGS
    if is_due and _has_room_to_show(state, side >> 1):
        state.sides[side].sightings[budget] += 1
        tally.dead_tick = clock.tick
        _show(state, index, side >> 1)
    return last_seen


@kernel
def _has_room_to_show(state: State, number: int) -> bool:
    """A forger has a new address for each packet, so those that may be forged share a budget."""
    clock, device = state.clock[0], state.devices[number]
    if device.is_real or device.baseline:
        return True
    clock.doubtful_sightings += 1
    clock.unsighted += clock.doubtful_sightings > MAX_DOUBTFUL_SIGHTINGS
    return clock.doubtful_sightings <= MAX_DOUBTFUL_SIGHTINGS


@kernel
def _show(state: State, index: int, device: int) -> None:
    clock = state.clock[0]
    sighting = state.sightings[clock.sightings]
    sighting.event, sighting.device = index, device
    clock.sightings += 1
