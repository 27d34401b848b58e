"""One question with two answers that have nothing in common: someone has raced the server.

A question that was sent again may be answered again, and round robin then gives other addresses.
So only an answer beyond the number of questions counts.
"""

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import add_event, set_detail
from flowwarden.packets.packet import CLIENT, Bytes, Record, layout
from flowwarden.packets.wire import be16, be32, copy_bytes, copy_record, zero_bytes
from flowwarden.protocols.dns import dns_syntax
from flowwarden.records import EventKind
from flowwarden.text import SECOND

MAX_QUERIES, MAX_COMPARED = 256, 16  # the latest, by a hash; addresses of one answer
OPEN_FOR = 10 * SECOND
_QUESTION, _CONFLICT = EventKind.DNS_QUESTION.value, EventKind.DNS_CONFLICT.value
_NO_SUCH_NAME = 3
QUERIES = (
    layout(
        key="i8",
        time="i8",
        asked="i8",  # the MAC address that the question went to
        answerer="i8",  # and that the first answer came from
        unanswered="i4",  # questions less answers
        count="i4",  # of `addresses`; 0 until an answer has said something
        addresses=("u4", MAX_COMPARED),  # their last 32 bits; 0 for "no such name"
        shown=("u1", 32),  # the first address of the first answer, and of the latest
    ),
    MAX_QUERIES,
)


@kernel
def _compare(query: Record, message: Bytes, at: int, is_first: bool) -> bool:
    """Keep the first answer's addresses. Of a later one, return whether it has any of them."""
    for _ in range(be16(message, 6)):
        if at >= len(message):
            break
        address, at = dns_syntax.read_record(message, at)
        if not len(address):
            continue
        tail = be32(address, len(address) - 4)
        if is_first and query.count < MAX_COMPARED:
            query.addresses[query.count] = tail
            query.count += 1
        for index in range(0 if is_first else query.count):
            if query.addresses[index] == tail:
                return True
    return False


@kernel
def follow(
    engine: Record, flow: Record, queries: Bytes, message: Bytes, at: int, event: Record
) -> None:
    """`event` is the message's first, and `at` the offset of its records."""
    key = mix(mix(flow.serial, event.transaction), event.text_hash)
    query, sender = queries[key & MAX_QUERIES - 1], engine.segment.sender
    if query.key != key or engine.now - query.time > OPEN_FOR:
        if event.kind != _QUESTION:
            return
        query.key, query.unanswered, query.count = key, 0, 0
    if event.kind == _QUESTION:
        query.time, query.asked = engine.now, engine.segment.receiver
        query.unanswered += 1
        return
    query.unanswered -= 1
    is_denial, is_first = event.code == _NO_SUCH_NAME, query.count == 0
    if not (is_denial or event.detail_size) or (query.unanswered >= 0 and not is_first):
        return
    shown = query.shown[:] if is_first else query.shown[16:]
    zero_bytes(shown, 16)
    copy_bytes(shown, 0, engine.text, event.detail_start, event.detail_size)
    is_alike = _compare(query, message, at, is_first) or (is_denial and query.addresses[0] == 0)
    if is_first:
        query.answerer = sender
        if is_denial:
            query.addresses[0], query.count = 0, 1
    elif not is_alike:
        conflict = add_event(engine, flow, _CONFLICT, CLIENT, 0)
        copy_record(conflict, event)
        # Otherwise the forgery came through the same router, or the wrong party could be named.
        is_known = sender == query.asked != query.answerer
        conflict.kind, conflict.value, query.key = _CONFLICT, query.answerer * is_known, 0
        set_detail(engine, conflict, query.shown, 0, 32)
