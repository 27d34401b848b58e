"""What a flow's activity adds to the windows."""

from typing import Any

import numpy as np

from flowwarden.incidents import window_features as features
from flowwarden.incidents.window_features import CLIENT, MINUTE, SERVER, SHAPE
from flowwarden.jit import kernel
from flowwarden.network.windows.counting import add, add_first, lift, set_level
from flowwarden.network.windows.login_counts import count_login_session
from flowwarden.network.windows.lookup import (
    SESSION,
    excepts,
    has_link,
    key_of,
    link_of,
    pair_of,
    tally_of,
)
from flowwarden.network.windows.probe_counts import await_answer, first_answered
from flowwarden.network.windows.window_state import LONG_AGO, State
from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT, MQTT_TLS_PORT
from flowwarden.records import (
    ANSWERED,
    ARP,
    CLOSED,
    FRAGMENTED,
    ICMP,
    ICMPV6,
    MIDSTREAM,
    OPENED,
    REFUSED,
    TCP,
    UDP,
    Service,
)
from flowwarden.text import SECOND

# QOTD, chargen, DNS, TFTP, portmap, NTP, NetBIOS, SNMP, CLDAP, SLP, RIP, SQL Server, SSDP, Apple
# Remote Desktop, WS-Discovery, mDNS, CoAP, Ubiquiti, memcached and BACnet.
# fmt: off
IS_AMPLIFIER = np.isin(np.arange(1 << 16), (
    17, 19, 53, 69, 111, 123, 137, 161, 389, 427, 520, 1434, 1900, 3283, 3702, 5353, 5683, 10_001,
    11_211, 47_808,
))
# fmt: on
LARGE_REPLY = 300  # bytes in a packet
AMPLIFICATION = 5  # times the bytes of the queries


@kernel
def may_be_reflected(row: Any, port: int, packets: int, size: int) -> bool:
    """Whether what was sent from this port is like the replies of an amplifier."""
    if row.protocol != UDP or size <= LARGE_REPLY * np.int64(packets):
        return False
    # A fragment that comes without its first part has no port.
    return IS_AMPLIFIER[port] or (port == 0 and row.marks & FRAGMENTED != 0)


@kernel
def count_reflection(state: State, number: int, row: Any) -> None:
    link = state.links[number]
    if link.is_group:
        return
    if not link.is_answered:
        # Peers that talk from a service's port to the same port are not replying.
        is_reply = row.src_port != row.dst_port or row.marks & FRAGMENTED
        if is_reply and may_be_reflected(row, row.src_port, row.src_packets, row.src_bytes):
            add(state, number, features.UNASKED_REPLIES, row.src_bytes)
    elif (
        link.is_from_remote
        and IS_AMPLIFIER[row.dst_port]
        and row.dst_bytes > AMPLIFICATION * row.src_bytes
    ):
        add(state, number, features.AMPLIFIED_REPLIES, row.dst_bytes)


FREE_RETRIES = 15  # in 5 s: what a client may fail on a service of its own without it counting
_RETRIES, _CHECKS, _REDIALS = map(
    features.exception_bit, (features.OUTAGE_RETRIES, features.HEALTH_CHECKS, features.REDIALS)
)
LOGIN = int(Service.LOGIN)
PERSISTENCE = 300  # seconds
VIDEO_PACKETS = 2000  # a second
ASKED_ANEW = 30 * SECOND  # of silence; ARP requests and pings are one flow for longer than that
FEW_OPEN = 8  # Up to here the connections of a link are not followed one by one.
FEW_CALLS = 30  # in a minute
HEADERS = 60  # bytes of a TCP packet, at most, that are not payload
IDLE_PAYLOAD = 8000  # A TLS handshake is less.


@kernel
def count_activity(state: State, row: Any) -> None:
    marks, has_ports = np.int64(row.marks), row.protocol == TCP or row.protocol == UDP
    ends = (row.src_high, row.src_low, row.dst_high, row.dst_low, row.dst_port * has_ports)
    # Replies to nothing, as in a reflection attack, come from the party that acts.
    is_stray = is_reflected = False
    if row.src_packets == 0 and row.dst_packets > 0:
        turned = (row.dst_high, row.dst_low, row.src_high, row.src_low, row.src_port * has_ports)
        is_reflected = may_be_reflected(row, row.dst_port, row.dst_packets, row.dst_bytes)
        is_stray = marks & OPENED != 0 or (
            is_reflected and not marks & ANSWERED and has_link(state, turned, UDP)
        )
        ends = turned if is_stray else ends
    number = link_of(state, ends, row.protocol, marks & ANSWERED != 0 and not is_stray, row.first)
    link = state.links[number]
    silence, link.last = row.first - link.last, max(link.last, row.last)
    if is_stray:
        link.src_port = row.dst_port
        add(state, number, features.UNANSWERED, marks & OPENED != 0)
        add(state, number, features.LONE_PACKETS, row.dst_packets)
        if is_reflected and not link.is_group:
            add(state, number, features.UNASKED_REPLIES, row.dst_bytes)
        return
    if marks & OPENED:
        _opened(state, number, row)
    if marks & OPENED or (not has_ports and silence >= ASKED_ANEW and not link.is_answered):
        await_answer(state, number)
    if marks & ANSWERED and number:
        _answered(state, number, row)
    _sent(state, number, row)
    if row.protocol == UDP:
        count_reflection(state, number, row)
    elif row.protocol == TCP and link.is_answered:
        _count_session(state, number, row)


@kernel
def _opened(state: State, number: int, row: Any) -> None:
    clock, link = state.clock[0], state.links[number]
    is_redial = number != 0 and _is_outbound(link) and link.opened != 0
    link.src_port, link.opened = row.src_port, row.first
    link.is_midstream = row.marks & MIDSTREAM != 0
    if row.protocol == ARP:
        return
    if not row.marks & ANSWERED and not link.is_group:
        link.attempts += 1
        is_check = number != 0 and excepts(state, _CHECKS) and _is_health_check(row)
        is_retry = excepts(state, _RETRIES) and (
            link.is_answered or link.is_usual_port or is_redial
        )
        is_retry |= is_check and link.is_listening
        link.is_listening |= is_check
        if link.attempts > FREE_RETRIES or not is_retry:
            link.waiting += 1
            add(state, number, features.UNANSWERED, 1)
    last_seen = LONG_AGO
    if number:
        pair = pair_of(state, number)
        last_seen, pair.tick = pair.tick, clock.tick
    add_first(state, number, features.PEERS, last_seen)


@kernel
def _is_outbound(link: Any) -> bool:
    """A device that calls out again and again is a matter for the conversations, and no flood."""
    return link.is_to_remote and not link.is_from_remote


@kernel
def _is_health_check(row: Any) -> bool:
    """The server accepts, and the client resets at once: nothing is left half open."""
    is_accepted = row.protocol == TCP and not row.marks & (REFUSED | MIDSTREAM)
    return is_accepted and row.dst_packets == 1 and row.src_packets == 2


@kernel
def _answered(state: State, number: int, row: Any) -> None:
    link = state.links[number]
    client, server = state.link_sides[CLIENT, number], state.link_sides[SERVER, number]
    if not link.is_answered:
        first_answered(state, number)
    link.is_answered = True
    state.devices[client >> 1].is_real = state.devices[server >> 1].is_real = True
    if row.protocol == ARP:
        return
    if link.waiting and not row.marks & OPENED:
        link.waiting -= 1
        add(state, number, features.UNANSWERED, -1)
    if row.marks & MIDSTREAM:
        return
    add(state, number, features.CONNECTIONS, 1)
    if row.protocol != TCP:
        return
    link.calls += 1
    if link.calls > FREE_RETRIES or not (_is_outbound(link) and excepts(state, _REDIALS)):
        add(state, number, features.SESSIONS, 1)
    if link.dst_port == MQTT_PORT or link.dst_port == MQTT_TLS_PORT:
        add(state, number, features.BROKER_SESSIONS, 1)
    link.open += 1
    state.sides[server].open += 1


@kernel
def _count_session(state: State, number: int, row: Any) -> None:
    """A connection is idle, and so counts as held open, until it has carried a real exchange."""
    link, is_closed = state.links[number], row.marks & CLOSED != 0
    was_busy = is_busy = False
    if row.service == LOGIN or link.open > FEW_OPEN or link.busy:
        session = tally_of(state, key_of(SESSION, link.key, row.src_port))
        packets = np.int64(row.src_packets) + row.dst_packets
        was_busy = session.payload > IDLE_PAYLOAD
        session.tick, session.packets = state.clock[0].tick, session.packets + packets
        session.payload += max(row.src_bytes + row.dst_bytes - HEADERS * packets, 0)
        is_busy = session.payload > IDLE_PAYLOAD and not is_closed
        link.busy = max(link.busy + is_busy - was_busy, 0)
        if row.service == LOGIN:
            count_login_session(state, number, session, row)
        if is_closed:
            session.packets, session.payload, session.is_logged_in = 0, 0, False
    if (is_busy or is_closed) and not was_busy and link.open:
        link.open -= 1
        state.sides[state.link_sides[SERVER, number]].open -= 1
    # A broker's log shows no data, only that a connection is still there. So a gateway's many
    # connections are held throughout, and can be learned.
    is_still_open = link.open > FEW_OPEN and not (row.marks or row.src_bytes or row.dst_bytes)
    if row.marks & (ANSWERED | CLOSED | MIDSTREAM) == ANSWERED or is_still_open:
        _count_held(state, number)


@kernel
def _count_held(state: State, number: int) -> None:
    link = state.links[number]
    client, server = state.link_sides[CLIENT, number], state.link_sides[SERVER, number]
    held, in_all = link.open, state.sides[server].open
    # Calls to a server that has gone deaf are never closed, and pile up over hours.
    if _is_outbound(link) and state.link_counts[number, features.CONNECTIONS, MINUTE] < FEW_CALLS:
        held = in_all = min(held, FEW_OPEN)
    for scale in range(SHAPE[1]):
        set_level(state, number, features.OPEN_CONNECTIONS, scale, held)
        lift(state, client, features.OPEN_CONNECTIONS, scale, held)
        lift(state, server, features.OPEN_CONNECTIONS, scale, in_all)


@kernel
def _sent(state: State, number: int, row: Any) -> None:
    tick = state.clock[0].tick
    if row.src_packets and number:
        client = state.devices[state.link_sides[CLIENT, number] >> 1]
        # A forged address comes once, or again by chance; a one-way sender keeps going.
        client.is_real |= tick - client.first > PERSISTENCE > tick - client.last_sent
        client.last_sent = tick
    if row.dst_packets:
        state.devices[state.link_sides[SERVER, number] >> 1].last_sent = tick
    if row.protocol == ARP:
        return
    if row.src_bytes > row.dst_bytes:
        add(state, number, features.UPLOAD, row.src_bytes)
    else:
        add(state, number, features.DOWNLOAD, row.dst_bytes)
    if _is_lone(state.links[number], row):
        add(state, number, features.LONE_PACKETS, row.src_packets)


@kernel
def _is_lone(link: Any, row: Any) -> bool:
    if row.protocol == ICMP or row.protocol == ICMPV6 or not link.is_answered:
        return True
    # Video gets few replies too, but is not this fast.
    return row.protocol != TCP and row.src_packets > VIDEO_PACKETS + 50 * np.int64(row.dst_packets)
