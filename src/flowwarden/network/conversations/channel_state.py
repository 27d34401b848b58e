"""The tables behind conversations. A channel is one client's traffic with one server and port."""

from typing import NamedTuple

import numpy as np

from flowwarden.network.conversations.recent_keys import new_keys
from flowwarden.network.conversations.registered_domains import MAX_DOMAIN

MAX_CHANNELS = 1 << 17
MAX_NAMED_ADDRESSES = 1 << 16
MAX_NAME_USES = 1 << 16  # hosts that are near, domains that are connected to, and sweeps
BROKER_PORTS = (1883, 8883)
GAPS_KEPT = 16
PAUSE = 900  # seconds without traffic, after which a channel is resumed
PERIOD = 600  # seconds; a channel in use is reported at least once in each
# A period's connections, bytes sent and received, packets sent, seconds with traffic and oldest
# connection are counted in these.
SHAPE_UNITS = (1, 100, 100, 1, 1, 60)

# What a channel is doing.
FAILING = 1  # Its latest attempts came to nothing.
RETRYING = 2  # And so for a while, at the pace of retries and not of a flood.
BEACON = 4  # It connects at a regular interval.
RECURRING = 8  # It connects again and again, at no regular interval.
HELD = 16  # One of its connections has stayed in use for long.
PATTERNS = RETRYING | BEACON | RECURRING | HELD

# How the client came by the server's address. A name from TLS or HTTP is only its own claim.
UNKNOWN, NOT_LOOKED_UP, CLAIMED, LOOKED_UP = range(4)

_DOMAIN = [("domain", "u1", MAX_DOMAIN), ("domain_size", "u1")]

CHANNEL = np.dtype(
    [
        ("key", "i8"),
        ("first", "i8"),  # ticks
        ("resumed", "i8"),  # after its latest pause
        ("tick", "i8"),
        ("next_report", "i8"),
        ("contact_time", "i8"),  # nanoseconds; connections that open together are one contact
        ("time", "i8"),  # of the latest packet
        ("src_bytes", "i8"),
        ("dst_bytes", "i8"),
        ("packets", "i8"),  # the client's
        ("contacts", "i4"),
        ("failures", "i4"),  # since the last answer
        ("held", "i4"),  # seconds: the age of its oldest connection in use
        ("interval", "f4"),  # seconds, of a beacon
        ("patterns", "u1"),
        ("naming", "u1"),
        ("protocol", "u1"),
        ("application", "u1"),
        ("is_answered", "?"),
        ("is_joined_midway", "?"),
        # Inside the site, or seen to ask for names or the time: a stranger's own are not seen.
        ("is_client_near", "?"),
        ("is_server_near", "?"),
        ("is_client_inside", "?"),
        ("is_server_inside", "?"),
        ("is_news", "?"),  # The report is of a new channel, name, pattern or answer.
        ("failing_since", "i8"),
        ("held_tick", "i8"),
        # While it is failing: when anyone was last answered by its service, and from outside.
        ("served_at", "i8"),
        ("online_at", "i8"),
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),  # the first address, where a name has several
        ("dst_low", "u8"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("vlan", "u2"),
        ("shape", "f4", len(SHAPE_UNITS)),  # of this period
        ("last_shape", "f4", len(SHAPE_UNITS)),
        ("last_period", "i8"),  # of `last_shape`; 0 but in the report that follows its end
        ("gaps", "f4", GAPS_KEPT),  # seconds between contacts, as a ring
        *_DOMAIN,
    ],
    align=True,
)
NAMED_ADDRESS = np.dtype(
    [("since", "i8"), ("name_key", "i8"), ("domain_key", "i8"), *_DOMAIN], True
)
# The thresholds of the evidence `control_channel`.
_LIMITS = "retries retry_seconds beats beacon_seconds calls call_seconds held_seconds"
PATTERN_LIMITS = np.dtype([(name, "f8") for name in _LIMITS.split()])


class ChannelState(NamedTuple):
    channel_keys: np.ndarray
    channels: np.ndarray
    name_keys: np.ndarray
    names: np.ndarray
    name_uses: np.ndarray
    least: np.ndarray  # one row of PATTERN_LIMITS
    scratch: np.ndarray  # for sorting gaps
    unanswered: np.ndarray  # a tick, and how many unanswered channels were reported in it


def new_channel_state() -> ChannelState:
    return ChannelState(
        new_keys(MAX_CHANNELS),
        np.zeros(MAX_CHANNELS, CHANNEL),
        new_keys(MAX_NAMED_ADDRESSES),
        np.zeros(MAX_NAMED_ADDRESSES, NAMED_ADDRESS),
        new_keys(MAX_NAME_USES),
        np.zeros(1, PATTERN_LIMITS),
        np.zeros(GAPS_KEPT, np.float32),
        np.zeros(2, np.int64),
    )
