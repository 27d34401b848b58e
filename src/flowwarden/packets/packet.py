"""What the first two stages hand on: frames found in a buffer, and packets decoded from them."""

from enum import IntEnum
from typing import Any

import numpy as np

Record = Any  # one element of a structured array, which kernels change in place
Bytes = np.ndarray


def layout(**fields: Any) -> np.dtype:
    """A record type. Numbers are signed, because Numba mixes signed and unsigned into floats."""
    return np.dtype([(name, np.dtype(kind)) for name, kind in fields.items()], align=True)


FRAME = layout(
    offset="i8",  # in the buffer
    time="i8",
    captured="i4",
    wire="i4",  # length before the snap length cut it
    link="i4",  # a LINKTYPE number
    vlan="i4",  # a tag that the kernel took off, or 0
)

CLIENT, SERVER = 0, 1  # the sides of a flow
NO_PORT = -1
ENDS = layout(
    src_high="i8", src_low="i8", dst_high="i8", dst_low="i8", src_port="i4", dst_port="i4"
)

FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32

# A packet's role
ORDINARY = 0
REPLY = 1  # of ICMP or ARP, with ports that mirror the request's
ERROR = 2  # of ICMP
QUOTE = 3  # no packet, but the header that an ICMP "unreachable" quoted
ANNOUNCEMENT = 4  # ARP that asks nothing
UNREAD = 5  # no packet, but a frame of a plant's protocol that is not read
REASSEMBLED = 6  # no packet, but the payload of several fragments, in the decoder's own buffer
HEARTBEAT = 7  # no packet, but the time
END = 8  # no packet, but the end of the input

PACKET = layout(
    time="i8",
    ends=ENDS,  # from the sender
    payload_at="i8",  # in the buffer
    sender_at="i8",  # of the MAC address that it came from, or 0
    seq="i8",
    ack="i8",
    payload_size="i4",  # as sent
    payload_seen="i4",  # as captured
    size="i4",  # IP bytes as sent
    vlans="i4",  # the outer tag, and above it from bit 12 the inner one
    bucket="i4",  # its slot in the flow table
    variant="i4",
    flags="i2",
    protocol="i2",
    role="i2",
    window="u2",  # of TCP, unscaled
    header_size="i2",  # of TCP
    icmp_type="i2",
    icmp_code="i2",
    hop_limit="u1",  # IPv4's TTL
    fragmented="?",
    continues="?",  # a later fragment
)

# Where the decoder stands in one frame.
CURSOR = layout(
    at="i8",
    end="i8",  # of what was captured
    sent_end="i8",  # of what was sent
    vlans="i8",
    sender_at="i8",  # of the innermost source MAC address, or 0
    names_receiver="i8",  # whether the receiver's stands before that
    depth="i8",  # IP headers passed
    unread_layer="i8",  # what a frame that is not IP carries
    datagram="i8",  # of a fragment: a hash that its siblings share; else 0
    fragment_at="i8",  # where a fragment's data begins in the buffer
    fragment_offset="i8",  # and in its datagram
    fragment_size="i8",  # as sent
    fragment_seen="i8",  # as captured
    is_last_fragment="i8",
    transport_at="i8",  # where the innermost header with ports begins
)

# Each header names the next layer: an EtherType, `IP_PAYLOAD` plus an IP protocol, or one of ours.
IPV4, ARP_FRAME, IPV6, MPLS, PPP, ETHERNET = 0x0800, 0x0806, 0x86DD, 0x8847, 0x880B, 0x6558
IP_PAYLOAD = 0x10000
ANY_IP, VXLAN, GENEVE, TZSP, HP_ERM = range(0x20000, 0x20005)
DONE, NOT_IP, CUT, DAMAGED, UNKNOWN_LINK = -1, -2, -3, -4, -5


class Skipped(IntEnum):
    """Why a frame gave no packet: the negative of the layer that decoding ended with."""

    NOT_IP = -NOT_IP
    CUT = -CUT
    DAMAGED = -DAMAGED
    UNKNOWN_LINK = -UNKNOWN_LINK
