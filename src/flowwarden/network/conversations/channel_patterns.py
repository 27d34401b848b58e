"""Whether a channel retries, beacons or is held. These are the least that any check asks for."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.network.conversations.channel_state import (
    BEACON,
    FAILING,
    GAPS_KEPT,
    HELD,
    PERIOD,
    RECURRING,
    RETRYING,
)
from flowwarden.records import ANSWERED, MIDSTREAM, OPENED, REFUSED, TCP
from flowwarden.text import SECOND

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
        for place in range(len(shape)):
            channel["last_shape"][place], shape[place] = shape[place], 0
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
    for place in range(kept):
        total += channel["gaps"][place]
    count, gap = 0, 0.0
    for number in range(oldest, oldest + kept):
        part = channel["gaps"][number % GAPS_KEPT]
        gap += part
        if part >= BURST_SHARE * total / kept:
            place = count
            while place and ordered[place - 1] > gap:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = gap
            count, gap = count + 1, 0.0
    if count < FEWEST_BEATS - 1:
        return 0.0
    median, regular = (ordered[count // 2] + ordered[(count - 1) // 2]) / 2, 0
    for place in range(count):
        regular += median / JITTER <= ordered[place] <= median * JITTER
    # A few gaps are alike by chance, so then all must be.
    needed = count if count < FEWEST_BEATS + 1 else REGULAR_SHARE * count
    return median if regular >= needed else 0.0
