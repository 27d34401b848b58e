"""Reflection: a small query with a forged source brings a large reply down on the victim."""

from typing import Any

import numpy as np

from flowwarden.incidents import window_features as features
from flowwarden.jit import kernel
from flowwarden.network.windows.counting import add
from flowwarden.network.windows.window_state import State
from flowwarden.records import FRAGMENTED, UDP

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
