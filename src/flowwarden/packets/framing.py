"""Cutting a stream into the messages that its protocol measures, however segments divide them.

A message counts when its last byte was sent. After a loss or stray bytes, or midway, reading
resumes where a segment begins with a message, or where a chain of messages ends just with it.
In a plant protocol, it also resumes at a message that begins after a few stray bytes and is split.
"""

from flowwarden.jit import kernel
from flowwarden.packets.holding import add_to_hold, begin_hold, held_bytes
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.packet_limits import MAX_HEADER, MAX_HELD_MESSAGE, MAX_RESYNC_BYTES
from flowwarden.packets.protocol import DONE_READING, KEEP_READING, NEED_MORE, NOT_MINE, UNSURE
from flowwarden.packets.protocol_calls import call_measure, call_read, claim
from flowwarden.packets.wire import byte, copy_bytes, fill_record, rarely, zero_bytes
from flowwarden.records import TCP

_LONGEST_CHAIN = 8
_MOST_STRAY_BYTES = 8  # before the first message of a connection
_MOST_BEFORE_SPLIT = 16  # stray bytes before a message whose end is not in sight
_USUAL_HEADER = 6  # bytes
_USUAL_MESSAGE = 260  # bytes. A length that is read a byte out of place is larger.


@kernel
def _is_expected(engine: Record, reader: Record, flow: Record) -> bool:
    """Whether the flow should be that of this plant protocol, by its content so far or its port."""
    if not reader.is_industrial:
        return False
    if flow.application:
        return flow.application == reader.application
    return engine.recognition.ports[int(flow.protocol == TCP), flow.ends.dst_port] == engine.reader


@kernel
def after_message(engine: Record, reader: Record, flow: Record, verdict: int) -> int:
    """One good message proves a flow, and from then on a bad one is only passed over."""
    if verdict >= KEEP_READING:
        claim(engine, flow)
        return verdict
    engine.segment.is_garbled |= verdict == NOT_MINE and _is_expected(engine, reader, flow)
    return KEEP_READING if flow.application == reader.application else UNSURE


@kernel
def _chain(engine: Record, reader: Record, payload: Bytes, at: int) -> int:
    """The last size in a chain of messages from `at`; NEED_MORE if that one runs past the end."""
    size = NEED_MORE
    for _ in range(_LONGEST_CHAIN):
        size = call_measure(engine, reader, payload[at:])
        at += size
        if size <= NEED_MORE or at >= len(payload):
            break
    return NEED_MORE if at > len(payload) else size


@kernel
def _first_message(engine: Record, reader: Record, payload: Bytes, start: int) -> int:
    """Where to read on after a gap, or -1."""
    for first in range(start, min(len(payload), start + MAX_RESYNC_BYTES)):
        if _chain(engine, reader, payload, first) > NEED_MORE:
            return first
    return -1


@kernel
def _likeliest_start(engine: Record, reader: Record, data: Bytes, start: int, last: int) -> int:
    """Of a message that may run past the end, or -1. A whole header counts for more than a part."""
    best, best_rank = -1, 0
    for first in range(start, min(len(data), last + 1)):
        if _chain(engine, reader, data, first) != NOT_MINE:
            size = call_measure(engine, reader, data[first:])
            rank = 1 if size == NEED_MORE else 3 if size <= _USUAL_MESSAGE else 2
            if rank > best_rank:
                best, best_rank = first, rank
    return best


@kernel
def _realign(engine: Record, reader: Record, framer: Record, payload: Bytes) -> None:
    """Drop the bytes kept from earlier segments that the next one shows to be stray."""
    kept = int(framer.header_size)
    is_whole = _chain(engine, reader, payload, 0) > NEED_MORE
    if framer.is_guess and is_whole and framer.left != len(payload):
        framer.header_size = framer.left = kept = 0
    if not kept:
        return
    added = min(len(payload), MAX_HEADER - kept)
    copy_bytes(framer.header, kept, payload, 0, added)
    head = framer.header[: kept + added]
    if not framer.is_guess and call_measure(engine, reader, head) != NOT_MINE:
        return
    start = _likeliest_start(engine, reader, head, 0, kept)
    if start < 0 or is_whole:
        start = kept
    for at in range(start, kept):
        framer.header[at - start] = framer.header[at]
    engine.segment.is_garbled |= not framer.is_guess
    framer.header_size, framer.is_guess = kept - start, start < kept


@kernel
def _resume(engine: Record, reader: Record, flow: Record, framer: Record, payload: Bytes) -> bool:
    """Move the piece past stray bytes. False if no message seems to follow them."""
    piece = engine.piece
    start = _first_message(engine, reader, payload, piece.at)
    last = piece.at + _MOST_BEFORE_SPLIT
    # What looks whole may be the body of a message that is split.
    last = last if start < 0 else min(last, start - _USUAL_HEADER)
    guess = _likeliest_start(engine, reader, payload, piece.at, last)
    framer.is_guess = guess >= 0 and not (piece.alone or piece.snapped)
    if framer.is_guess and start >= 0:
        framer.is_guess = (
            NEED_MORE < call_measure(engine, reader, payload[guess:]) <= _USUAL_MESSAGE
        )
    piece.at = start = guess if framer.is_guess else start
    # In a long run of noise, some message would fit by chance.
    is_believed = flow.application != 0 or (piece.opens and start <= _MOST_STRAY_BYTES)
    framer.is_guess &= is_believed
    return start >= 0 and is_believed


@kernel
def _pass_gap(engine: Record, reader: Record, framer: Record, payload: Bytes) -> bool:
    """Whether a message ends in the bytes not captured. Its size can carry us over them."""
    piece = engine.piece
    gap, left, piece.gap = piece.gap, framer.left, 0
    framer.header_size, framer.left, framer.hold.room = 0, max(left - gap, 0), framer.hold.size
    if gap > left:
        piece.at = max(_first_message(engine, reader, payload, piece.at), piece.at)
    return 0 < left <= gap


@kernel
def _measure(engine: Record, reader: Record, framer: Record, payload: Bytes) -> int:
    """The size of the next message. A header that is split is gathered a byte at a time."""
    piece = engine.piece
    size = NEED_MORE if framer.header_size else call_measure(engine, reader, payload[piece.at :])
    while rarely(size == NEED_MORE) and piece.at < piece.end:
        if framer.header_size == MAX_HEADER:
            return NOT_MINE
        framer.header[framer.header_size] = byte(payload, piece.at)
        framer.header_size, piece.at = framer.header_size + 1, piece.at + 1
        size = call_measure(engine, reader, framer.header[: framer.header_size])
    return NOT_MINE if NEED_MORE < size < framer.header_size else size


@kernel
def _gather(engine: Record, framer: Record, payload: Bytes) -> bool:
    """Whether the bytes in hand complete the held message."""
    piece = engine.piece
    size = min(framer.left, piece.end - piece.at)
    add_to_hold(engine, framer.hold, payload, piece.at, size)
    framer.left, piece.at = framer.left - size, piece.at + size
    return framer.left == 0


@kernel
def _next_message(
    engine: Record, reader: Record, framer: Record, payload: Bytes
) -> tuple[int, Bytes]:
    """Its size as sent, and its bytes; or NEED_MORE at the piece's end; or NOT_MINE."""
    piece = engine.piece
    while True:
        if rarely(piece.gap):
            if _pass_gap(engine, reader, framer, payload):
                break
        elif piece.at == piece.end:
            if not piece.snapped and not (piece.alone and framer.left):
                return NEED_MORE, payload
            piece.gap, piece.snapped = piece.snapped or framer.left, 0
        elif rarely(framer.left):
            if _gather(engine, framer, payload):
                break
        else:
            next_try = piece.at + (framer.header_size == 0)
            size = _measure(engine, reader, framer, payload)
            if rarely(size < NEED_MORE):
                framer.header_size, piece.at = 0, next_try
                return NOT_MINE, payload
            if not rarely(framer.header_size or size > piece.end - piece.at):
                piece.at += size
                return size, payload[piece.at - size : piece.at]
            if size > NEED_MORE:
                begin_hold(engine, framer.hold, min(size, MAX_HELD_MESSAGE))
                add_to_hold(engine, framer.hold, framer.header[:], 0, framer.header_size)
                framer.size, framer.left = size, size - framer.header_size
                framer.header_size = 0
                if not framer.left:
                    break
    return framer.size, held_bytes(engine, framer.hold)


@kernel
def _read_message(engine: Record, flow: Record, message: Bytes) -> int:
    """Try the readers that share the framing in turn. The flow goes to one that takes it."""
    first = engine.reader
    while True:
        verdict = call_read(engine, engine.readers[engine.reader], flow, message)
        if not rarely(verdict == NOT_MINE):
            return verdict
        following = engine.readers[engine.reader].alike
        if following == engine.reader:
            return verdict
        engine.segment.declined |= 1 << engine.reader
        flow.reader = engine.reader = following
        zero_bytes(engine.sessions[flow.slot].state.bytes[:], engine.readers[following].state_size)
        if following == first:
            return verdict


@kernel
def read_messages(engine: Record, reader: Record, flow: Record, payload: Bytes) -> int:
    """Give the protocol each message that ends in the engine's piece, and return the verdict."""
    framer = engine.sessions[flow.slot].framers.sides[engine.segment.side]
    if engine.piece.alone:
        framer = engine.spare_framer
        fill_record(framer, 0)
    piece, verdict = engine.piece, KEEP_READING
    may_be_stray = rarely(framer.header_size or framer.is_guess) and not piece.gap
    if may_be_stray and _is_expected(engine, reader, flow):
        _realign(engine, reader, framer, payload)
    while verdict != DONE_READING:
        size, message = _next_message(engine, reader, framer, payload)
        if size == NEED_MORE:
            break
        if size != NOT_MINE and not len(message):
            continue
        piece.size, framer.is_guess = size, False
        said = NOT_MINE if size == NOT_MINE else _read_message(engine, flow, message)
        reader = engine.readers[engine.reader]
        verdict = after_message(engine, reader, flow, said)
        if not rarely(said < KEEP_READING):
            continue
        if not _is_expected(engine, reader, flow):
            if size == NOT_MINE or verdict == UNSURE:
                break
        elif size == NOT_MINE:
            if not _resume(engine, reader, flow, framer, payload):
                break
            verdict = KEEP_READING if framer.is_guess else verdict
        elif said == UNSURE:  # such as the framing's own greeting, which proves nothing yet
            verdict = KEEP_READING
    return verdict
