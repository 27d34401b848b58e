"""Probes: flows that look for a host or a port, and what makes one innocent."""

from typing import Any

from flowwarden.incidents import window_features as features
from flowwarden.incidents.window_features import CLIENT, MINUTE, SERVER, SHAPE
from flowwarden.jit import kernel
from flowwarden.network.windows.counting import lift, set_level
from flowwarden.network.windows.lookup import (
    FAN,
    excepts,
    key_of,
    pair_of,
    service_number,
    tally_of,
    touch,
)
from flowwarden.network.windows.window_state import LONG_AGO, State
from flowwarden.records import ARP, ICMP, ICMPV6, LOGIN_PORTS, TCP, UDP

ECHO, ECHO6, TIMESTAMP = 8, 128, 13  # ICMP types
TELNET_PORTS, DHCP_CLIENT, NTP = (23, 2323), 68, 123
_SWARMS, _KNOWN_HOSTS, _ANSWERED_PINGS, _OLD_CONNECTIONS = map(
    features.exception_bit,
    (features.SWARMS, features.KNOWN_HOSTS, features.ANSWERED_PINGS, features.OLD_CONNECTIONS),
)
FIRST_FREE_PORT, FIRST_HIGH_PORT = 1024, 10_000
# In a peer-to-peer swarm most listed peers are gone, but the others answer on ports of all sorts.
MISSES_FOR_A_PEER, MOST_MISSES = 8, 400


@kernel
def await_answer(state: State, number: int) -> None:
    """Give a link that may be a probe a whole tick to be answered."""
    clock, link = state.clock[0], state.links[number]
    if number and not link.due and _is_probe(state, number):
        link.due = clock.tick + 1
        state.pending[clock.pending] = number
        clock.pending += 1


@kernel
def first_answered(state: State, number: int) -> None:
    link = state.links[number]
    if link.protocol not in (TCP, UDP):
        return
    pair_of(state, number).is_served = True
    side = state.sides[state.link_sides[CLIENT, number]]
    if _may_be_in_a_swarm(link) and excepts(state, _SWARMS) and link.dst_port != side.swarm_port:
        side.swarm_port = link.dst_port
        side.swarm_misses = min(side.swarm_misses + MISSES_FOR_A_PEER, MOST_MISSES)


@kernel
def settle(state: State) -> None:
    """Count the probes that have had their time."""
    clock, kept = state.clock[0], 0
    for index in range(clock.pending):
        number = state.pending[index]
        link = state.links[number]
        if link.due > clock.tick:
            state.pending[kept] = number
            kept += 1
            continue
        link.due = 0
        if _is_probe(state, number):
            _probed(state, number)
    clock.pending = kept


@kernel
def _may_be_in_a_swarm(link: Any) -> bool:
    return (
        link.is_to_remote and link.dst_port >= FIRST_FREE_PORT and link.dst_port not in LOGIN_PORTS
    )


@kernel
def _is_probe(state: State, number: int) -> bool:
    """Whether the link, as it stands, could be part of a scan."""
    link = state.links[number]
    if link.is_group or (link.is_usual_peer and link.is_usual_port):
        return False
    if link.protocol in (ICMP, ICMPV6):
        is_ping = link.src_port in (ECHO, ECHO6, TIMESTAMP)
        may_monitor = state.known.shape[1] == 0 and excepts(state, _ANSWERED_PINGS)
        return is_ping and not (link.is_answered and (link.is_to_remote or may_monitor))
    if link.protocol == ARP and state.devices[state.link_sides[SERVER, number] >> 1].mac:
        return False  # The host is there; a switch keeps most ARP replies from a capture.
    if link.protocol == TCP and link.is_to_remote and link.dst_port in TELNET_PORTS:
        return True
    if link.is_answered or link.is_listening:
        return False
    if not _may_be_a_reply(link):
        return True
    # A reply goes to a host that has been heard. A camera finds its way out through NAT.
    has_asked = state.devices[state.link_sides[SERVER, number] >> 1].last_sent != LONG_AGO
    is_outbound = link.is_to_remote and not link.is_from_remote
    return not (has_asked or is_outbound or link.dst_port == DHCP_CLIENT)


@kernel
def _may_be_a_reply(link: Any) -> bool:
    """To a broadcast question. Traceroute looks the same, so these are no dead ports."""
    return link.protocol == UDP and (
        link.dst_port >= FIRST_HIGH_PORT or link.dst_port == DHCP_CLIENT
    )


@kernel
def _probed(state: State, number: int) -> None:
    clock, link, pair = state.clock[0], state.links[number], pair_of(state, number)
    if link.protocol in (ICMP, ICMPV6) and pair.is_served and excepts(state, _KNOWN_HOSTS):
        return  # A proxy or a monitor times a host that it already uses.
    client, server = state.link_sides[CLIENT, number], state.link_sides[SERVER, number]
    touch(state, number)
    is_miss = _may_be_in_a_swarm(link) and state.sides[client].swarm_misses > 0
    state.sides[client].swarm_misses -= is_miss
    is_miss |= link.is_to_remote and link.is_midstream and excepts(state, _OLD_CONNECTIONS)
    # A worm tries the internet on several ports at once, so there all TCP ports are one sweep.
    is_any_port = link.is_to_remote and link.protocol == TCP
    service = service_number(link.protocol, 0 if is_any_port else link.dst_port)
    fan = tally_of(state, key_of(FAN, state.devices[client >> 1].key, service))
    is_port = not _may_be_a_reply(link)
    # Routers ask for absent hosts all day, and time pools list dead ones: only a quick run counts.
    for scale in range(MINUTE + 1 if link.protocol == ARP or link.dst_port == NTP else SHAPE[1]):
        start = clock.starts[scale]
        if link.dead_tick >= start:
            continue
        is_new_host = not is_miss and not (is_any_port and pair.dead_tick >= start)
        pair.dead[scale] = is_port + pair.dead[scale] * (pair.dead_tick >= start)
        fan.dead[scale] = is_new_host + fan.dead[scale] * (fan.dead_tick >= start)
        set_level(state, number, features.PROBED_HOSTS, scale, not is_miss)
        lift(state, client, features.PROBED_HOSTS, scale, fan.dead[scale])
        if link.dst_port and is_port:
            set_level(state, number, features.DEAD_PORTS, scale, 1)
            lift(state, client, features.DEAD_PORTS, scale, pair.dead[scale])
            lift(state, server, features.DEAD_PORTS, scale, pair.dead[scale])
    link.dead_tick = pair.dead_tick = fan.dead_tick = fan.tick = clock.tick
