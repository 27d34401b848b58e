"""What a row's two ends are: inside the site or not, and a conversation or a probe."""

from typing import Any

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.addresses import GROUP, OUTSIDE, class_of, is_listed
from flowwarden.network.conversations.channel_state import (
    BROKER_PORTS,
    FAILING,
    ChannelState,
)
from flowwarden.network.conversations.recent_keys import claim, row_of, until_of
from flowwarden.records import ICMP, OPENED, REFUSED, TCP, UDP

# Name service, DHCP and discovery, in which devices call on whoever is there.
CHATTER_PORTS = (67, 68, 137, 138, 546, 547, 1900, 3702, 5350, 5351, 5353, 5355)
FEWEST_IN_A_SWEEP, SWEEP_SECONDS_EACH, LONGEST_SWEEP_MEMORY = 16, 60, 3600
ANSWER_KEPT = 86_400  # seconds
_ECHO_REQUEST = 8
ANSWERED_WITHIN = 60  # seconds after a broadcast
# Sorts of key.
ANY_CLIENT, LOOKS_UP, VISITED, NEAR, _SWEEP, _ASKED_ALL, _SERVED, _ONLINE = range(1, 9)


@kernel
def key_of(sort: int, high: int, low: int) -> int:
    return mix(mix(sort, high), low)


@kernel
def channel_key(ends: np.void, client: int, server: int) -> int:
    service = ends["vlan"] << 24 | ends["protocol"] << 16 | ends["dst_port"]
    return mix(mix(client, server), service)


@kernel
def is_near(state: ChannelState, networks: np.ndarray, high: int, low: int) -> bool:
    return is_listed(networks, high, low) or row_of(state.name_uses, key_of(NEAR, high, low)) >= 0


@kernel
def classes_of(row: np.void, networks: np.ndarray) -> tuple[int, int]:
    """Those of the client's address and of the server's."""
    client, server = (row["src_high"], row["src_low"]), (row["dst_high"], row["dst_low"])
    return class_of(networks, client, server, TCP), class_of(
        networks, server, client, row["protocol"]
    )


@kernel
def is_conversation(row: np.void, classes: tuple[int, int]) -> bool:
    if not row["src_packets"] and not row["dst_packets"] and not row["marks"] & OPENED:
        return False
    if classes[0] == GROUP or classes[1] == GROUP:
        return False
    if row["protocol"] == UDP:
        is_chatter = row["dst_port"] in CHATTER_PORTS or row["src_port"] in CHATTER_PORTS
        return not is_chatter or classes[1] == OUTSIDE
    return row["protocol"] == TCP or (row["protocol"] == ICMP and row["src_port"] == _ECHO_REQUEST)


@kernel
def note_broadcast(state: ChannelState, row: np.void) -> None:
    """One from a service's own port may be followed by requests to it, and not only by replies."""
    if row["protocol"] == UDP and row["src_port"] != row["dst_port"]:
        asker = mix(key_of(_ASKED_ALL, row["src_high"], row["src_low"]), row["src_port"])
        claim(state.name_uses, asker, row["tick"] + ANSWERED_WITHIN)


@kernel
def answers_a_broadcast(state: ChannelState, row: np.void) -> bool:
    asker = mix(key_of(_ASKED_ALL, row["dst_high"], row["dst_low"]), row["dst_port"])
    return row["protocol"] == UDP and until_of(state.name_uses, asker) >= row["tick"]


@kernel
def is_probe(state: ChannelState, row: np.void, networks: np.ndarray) -> bool:
    """For an unanswered row of no channel: whether it is a stranger's, or part of a sweep."""
    if is_near(state, networks, row["src_high"], row["src_low"]):
        return is_sweeping(state, row, SWEEP_SECONDS_EACH)
    is_to_site = is_near(state, networks, row["dst_high"], row["dst_low"])
    return is_to_site or is_sweeping(state, row, SWEEP_SECONDS_EACH)


@kernel
def is_sweeping(state: ChannelState, row: np.void, added: int) -> bool:
    """Whether the client has lately tried many hosts on this port, or many ports of this host.

    Each try adds to a timer for its port and one for its host, so a bot's sweep of one port does
    not hide its controller on another.
    """
    client, tick, most = key_of(_SWEEP, row["src_high"], row["src_low"]), row["tick"], 0
    port: Any = np.int64(row["dst_port"])
    for key in (mix(client, port), key_of(client, row["dst_high"], row["dst_low"])):
        ahead = min(max(until_of(state.name_uses, key) - tick, 0) + added, LONGEST_SWEEP_MEMORY)
        if added:
            claim(state.name_uses, key, tick + ahead)
        most = max(most, ahead)
    return most > FEWEST_IN_A_SWEEP * SWEEP_SECONDS_EACH


@kernel
def note_service(state: ChannelState, channel: np.void, row: np.void, server: int) -> None:
    """Remember an answer; or, for a channel that is failing, look up the last one to anybody."""
    port, uses = row["dst_port"], state.name_uses
    served, online = mix(mix(_SERVED, server), row["protocol"] << 16 | port), mix(_ONLINE, 0)
    if channel["patterns"] & FAILING:
        channel["served_at"] = max(until_of(uses, served) - ANSWER_KEPT, 0)
        channel["online_at"] = max(until_of(uses, online) - ANSWER_KEPT, 0)
    elif row["dst_packets"] and not (row["marks"] & REFUSED or channel["failures"]):
        if channel["is_server_inside"] or port == 53 or port in BROKER_PORTS:
            claim(uses, served, row["tick"] + ANSWER_KEPT)
        if not channel["is_server_inside"]:
            claim(uses, online, row["tick"] + ANSWER_KEPT)
