"""The tables behind conversations. A channel is one client's traffic with one server and port."""

from typing import NamedTuple

import numpy as np

from flowwarden.jit import kernel
from flowwarden.network.conversations.recent_keys import new_keys
from flowwarden.network.conversations.registered_domains import MAX_DOMAIN
from flowwarden.records import ANSWERED, MIDSTREAM, OPENED, REFUSED, TCP
from flowwarden.text import SECOND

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


FASTEST_RETRIES = 4  # a second
LONGEST_OPENING = 130  # seconds for which a SYN is sent again
FEWEST_BEATS = 5  # from which an interval can be measured
JITTER = 1.6  # A gap is regular within this factor of the median.
REGULAR_SHARE = 0.7  # The other gaps may be missed beats.
BURST_SHARE = 0.25  # A gap under this share of the mean lies within one check-in.
LONGEST_AGE_IN_SHAPE = 3600
HOLD_FORGOTTEN = 3600  # seconds without a packet on the old connection


@kernel
def follow(channel: np.void, row: np.void, least: np.void, scratch: np.ndarray) -> None:
    """Add one row of activity, and bring `patterns` up to date."""
    tick, marks = row["tick"], row["marks"]
    is_attempt = (marks & (OPENED | MIDSTREAM)) == OPENED
    # The pace of retries during an outage is not the pace of its calls.
    had_worked = channel["is_answered"] and channel["failing_since"] - channel["first"] >= PERIOD
    is_retry = had_worked and channel["failures"] > 1
    if is_attempt and not is_retry and row["first"] - channel["contact_time"] >= SECOND:
        if channel["contacts"]:
            gap = (row["first"] - channel["contact_time"]) / SECOND
            channel["gaps"][(channel["contacts"] - 1) % GAPS_KEPT] = gap
        channel["contacts"] += 1
        channel["contact_time"] = row["first"]
        channel["interval"] = _interval(channel, scratch)
    _count_failures(channel, row, is_attempt)
    _add_to_shape(channel, row, is_attempt)
    age = row["age"] // SECOND
    if age >= channel["held"] or tick - channel["held_tick"] > HOLD_FORGOTTEN:
        channel["held"], channel["held_tick"] = age, tick
    channel["tick"], channel["time"] = tick, max(channel["time"], row["last"])
    channel["src_bytes"] += row["src_bytes"]
    channel["dst_bytes"] += row["dst_bytes"]
    channel["packets"] += row["src_packets"]
    channel["patterns"] = _patterns(channel, least)


@kernel
def _add_to_shape(channel: np.void, row: np.void, is_attempt: bool) -> None:
    shape, period = channel["shape"], channel["tick"] // PERIOD
    channel["last_period"] = period if period != row["tick"] // PERIOD else 0
    if period != row["tick"] // PERIOD:
        for index in range(len(shape)):
            channel["last_shape"][index], shape[index] = shape[index], 0
    shape[0] += is_attempt
    shape[1] += row["src_bytes"]
    shape[2] += row["dst_bytes"]
    shape[3] += row["src_packets"]
    shape[4] += row["tick"] != channel["tick"]
    shape[5] = max(shape[5], min(row["age"] // SECOND, LONGEST_AGE_IN_SHAPE))


@kernel
def _count_failures(channel: np.void, row: np.void, is_attempt: bool) -> None:
    marks, replies = row["marks"], row["dst_packets"]
    # A reset is a packet too, and so is the SYN-ACK of a handshake that is never completed.
    may_be_opening = row["protocol"] == TCP and row["age"] < LONGEST_OPENING * SECOND
    if marks & ANSWERED or (replies and not marks & REFUSED and not may_be_opening):
        channel["failures"], channel["is_answered"] = 0, True
    elif replies and not marks & REFUSED:
        return  # a handshake under way, or the echo of someone's forged SYN
    elif is_attempt or (channel["failures"] and not replies):
        if not channel["failures"]:
            channel["failing_since"] = row["tick"]
        channel["failures"] += 1


@kernel
def _patterns(channel: np.void, least: np.void) -> int:
    failures, failing = channel["failures"], channel["tick"] - channel["failing_since"]
    lasted = channel["tick"] - channel["first"]
    patterns = FAILING if failures > 2 and failing > 2 else 0
    if (
        least["retries"] <= failures <= FASTEST_RETRIES * failing
        and failing >= least["retry_seconds"]
    ):
        patterns |= RETRYING
    if channel["is_answered"]:
        if (
            channel["interval"]
            and channel["contacts"] >= least["beats"]
            and lasted >= least["beacon_seconds"]
        ):
            patterns |= BEACON
        if channel["contacts"] >= least["calls"] and lasted >= least["call_seconds"]:
            patterns |= RECURRING
        if channel["held"] >= least["held_seconds"]:
            patterns |= HELD
    return patterns


@kernel
def _interval(channel: np.void, ordered: np.ndarray) -> float:
    """The median of the latest gaps if most are near it, and else 0."""
    kept = min(channel["contacts"] - 1, GAPS_KEPT)
    if kept < FEWEST_BEATS - 1:
        return 0.0
    total, oldest = 0.0, channel["contacts"] - 1 - kept
    for index in range(kept):
        total += channel["gaps"][index]
    count, gap = 0, 0.0
    for number in range(oldest, oldest + kept):
        part = channel["gaps"][number % GAPS_KEPT]
        gap += part
        if part >= BURST_SHARE * total / kept:
            index = count
            while index and ordered[index - 1] > gap:
                ordered[index] = ordered[index - 1]
                index -= 1
            ordered[index] = gap
            count, gap = count + 1, 0.0
    if count < FEWEST_BEATS - 1:
        return 0.0
    median, regular = (ordered[count // 2] + ordered[(count - 1) // 2]) / 2, 0
    for index in range(count):
        regular += median / JITTER <= ordered[index] <= median * JITTER
    # A few gaps are alike by chance, so then all must be.
    needed = count if count < FEWEST_BEATS + 1 else REGULAR_SHARE * count
    return median if regular >= needed else 0.0
