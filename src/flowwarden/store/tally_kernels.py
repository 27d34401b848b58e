"""Summing batches into hash tables: by address and minute, by link, and by topic."""

from typing import Any

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.records import ANSWERED, ARP, ETHER, OPENED, REFUSED, TCP, UDP, EventKind
from flowwarden.store.sum_tables import Key, Keys, count_of, put_text, row_for

MAX_NAMES = 100_000  # of topics, and of servers
SITE_HALF = -1  # Both halves of the whole site's address: a multicast one that nothing uses.
# The columns of a key. `WHAT` is a minute, a link's protocol and port, or the hash of a topic.
ADDRESS, SERVER, WHAT = slice(0, 2), slice(2, 4), 4
MINUTE_SUMS = np.dtype([(n, "i8") for n in ("packets", "bytes", "opened", "publishes", "sent")])
LINK_SUMS = np.dtype([(n, "i8") for n in ("count", "bytes", "answered", "first", "last")])
_PUBLISH, _ANSWER = EventKind.PUBLISH.value, EventKind.DNS_ANSWER.value
_HELLO, _REQUEST = EventKind.TLS_HELLO.value, EventKind.HTTP_REQUEST.value
_RESET_BYTES_V4, _RESET_BYTES_V6 = 40, 60
_MINUTE = 60


@kernel
def _key(record: Any, what: Any) -> Any:
    """Signed, because Numba mixes signed and unsigned numbers into floats."""
    high, low = np.int64(record.src_high), np.int64(record.src_low)
    return high, low, np.int64(record.dst_high), np.int64(record.dst_low), what


@kernel
def _party(key: Key, party: int) -> Key:
    """The key of its client (0), its server (1) or the whole site (2)."""
    if party == 2:
        return SITE_HALF, SITE_HALF, 0, 0, key[WHAT]
    return key[2 * party], key[2 * party + 1], 0, 0, key[WHAT]


@kernel
def _link(table: Keys, sums: np.ndarray, key: Key, first: int, last: int) -> Any:
    """The key's `LINK_SUMS`, with their times widened."""
    next_row = count_of(table)
    row = row_for(table, key)
    link = sums[row]
    link.first = first if row == next_row else min(link.first, first)
    link.last = max(link.last, last)
    return link


@kernel
def _is_answered(flow: Any) -> Any:
    """Also a port that a half-open scan found open: its SYN-ACK has options, and a reset none."""
    replies = np.int64(flow.dst_packets)
    bare = _RESET_BYTES_V6 if flow.dst_high else _RESET_BYTES_V4
    is_open = flow.protocol == TCP and replies > 0 and flow.dst_bytes > bare * replies
    return flow.marks & ANSWERED > 0 or (is_open and flow.marks & REFUSED == 0)


@entry
def add_activity(
    activity: np.ndarray, minutes: Keys, minute_sums: np.ndarray, links: Keys, link_sums: np.ndarray
) -> None:
    """Each row may add three keys to `minutes`, and one to `links`."""
    for index in range(len(activity)):
        flow = activity[index]
        ends, protocol = _key(flow, flow.tick // _MINUTE), np.int64(flow.protocol)
        packets = np.int64(flow.src_packets) + np.int64(flow.dst_packets)
        size = flow.src_bytes + flow.dst_bytes
        has_asked = flow.src_packets > 0 or flow.marks & OPENED > 0  # Some logs count no packets.
        has_replied = flow.dst_packets > 0 or flow.marks & ANSWERED > 0
        for party in range(3):
            total = minute_sums[row_for(minutes, _party(ends, party))]
            total.packets += packets
            total.bytes += size
            total.opened += flow.marks & OPENED > 0
            total.sent += has_replied if party else has_asked
        if protocol != ARP and protocol != ETHER:
            port = np.int64(flow.dst_port) if protocol in (TCP, UDP) else 0
            link = _link(links, link_sums, _key(flow, protocol << 16 | port), flow.first, flow.last)
            link.count += packets
            link.bytes += size
            link.answered |= _is_answered(flow)


@kernel
def _word_at(text: np.ndarray, offset: Any) -> Any:
    word = np.int64(0)
    for step in range(8):
        word = word << 8 | np.int64(text[offset + step])
    return word


@entry
def add_events(
    events: np.ndarray, text: np.ndarray, tables: Any, topic_names: Any, server_names: Any
) -> int:
    """Returns how many it added, which is fewer than all if their texts found no more room.

    Each may add three keys to the minutes, and one to the other tables.
    """
    minutes, minute_sums, topics, topic_sums = tables
    before, client, server, site = (0, 0, 0, 0, 0), 0, 0, 0
    for index in range(len(events)):
        event = events[index]
        ends, kind = _key(event, event.tick // _MINUTE), event.kind
        if index == 0 or ends != before:  # One packet often brings many events.
            client, server = row_for(minutes, _party(ends, 0)), row_for(minutes, _party(ends, 1))
            site, before = row_for(minutes, _party(ends, 2)), ends
        if kind == _PUBLISH:
            if event.from_client and event.text_size:
                key = (ends[0], ends[1], 0, 0, event.text_hash)
                topic = _link(topics, topic_sums, key, event.time, event.time)
                is_wanted = not topic.count and count_of(topic_names[0]) < MAX_NAMES
                if is_wanted and not put_text(topic_names, (key[WHAT], 0, 0, 0, 0), event, text):
                    return index
                topic.count += 1
                topic.bytes += event.value
            for row in (client, server, site):
                minute_sums[row].publishes += 1
        elif event.text_size and (
            kind in (_HELLO, _REQUEST) or (kind == _ANSWER and event.detail_size == 16)
        ):
            high, low = ends[2], ends[3]
            if kind == _ANSWER:
                start = np.int64(event.detail_start)
                high, low = _word_at(text, start), _word_at(text, start + 8)
            if not put_text(server_names, (ends[0], ends[1], high, low, 0), event, text):
                return index
    return len(events)
