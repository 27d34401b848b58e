"""One direction of a connection as its receiver reads it: each byte once, and in order.

A segment that arrives early waits for the bytes before it. If the receiver acknowledges those,
only the capture lacks them: the gap is passed and remembered as a hole, and a segment that later
falls into a hole is read by itself. A gap that is passed for lack of time or room may have been
made by a stray segment, so the stream goes back to it if its bytes come after all.
"""

from flowwarden.jit import kernel
from flowwarden.packets import waiting_segments
from flowwarden.packets.batch_writing import activity_row
from flowwarden.packets.engine_state import (
    AFTER_PUT_BACK,
    AFTER_UNKNOWN,
    AT_START,
    DETECTING,
    HAS_SESSION,
    IN_STEP,
    NOT_READ,
    SENT_SYN,
    SYN_IN_DOUBT,
    UNDECIDED,
    UNKNOWN_GAP,
    WAITS,
)
from flowwarden.packets.flow_life import wrapped
from flowwarden.packets.holding import held_bytes
from flowwarden.packets.packet import CLIENT, SERVER, SYN, Bytes, Record
from flowwarden.packets.packet_limits import (
    COMPARED_BYTES,
    MAX_HOLES,
    MAX_PAYLOAD,
    MAX_WAITING_SEGMENTS,
)
from flowwarden.packets.waiting_segments import LARGEST_WINDOW, distance
from flowwarden.packets.wire import byte, copy_bytes, copy_record, fill_record, rarely
from flowwarden.records import MIDSTREAM, PROVEN
from flowwarden.text import SECOND


@kernel
def _add_hole(stream: Record, start: int, size: int) -> None:
    """The oldest makes way."""
    for index in range(MAX_HOLES - 1, 0, -1):
        copy_record(stream.holes[index], stream.holes[index - 1])
    stream.holes[0].start, stream.holes[0].size = start, min(size, LARGEST_WINDOW)


@kernel
def _fill_hole(stream: Record, seq: int, size: int) -> tuple[int, int]:
    """The part of an old segment that has not been read, as offsets into it."""
    for index in range(MAX_HOLES):
        hole = stream.holes[index]
        hole_start = wrapped(hole.start - seq)
        hole_end = hole_start + hole.size
        start, end = max(hole_start, 0), min(hole_end, size)
        if start < end:
            hole.start, hole.size = seq + end, hole_end - end
            if hole_start < start:
                _add_hole(stream, seq + hole_start, start - hole_start)
            return start, end
    return 0, 0


@kernel
def _begin_side(session: Record, flow: Record, side: int, seq: int) -> None:
    """At a side's first payload. Without a whole handshake, earlier bytes may yet come."""
    saw_start = flow.shown & SENT_SYN << side != 0
    session.next_seq[side], session.has_seq[side] = flow.first_seq[side] if saw_start else seq, True
    session.positions[side] = AT_START if saw_start else AFTER_UNKNOWN
    stream = session.streams[side]
    fill_record(stream, 0)
    if not flow.marks & PROVEN:
        stream.holes[0].start = session.next_seq[side] - LARGEST_WINDOW
        stream.holes[0].size = LARGEST_WINDOW


@kernel
def keep_last_segment(engine: Record, flow: Record, payload: Bytes) -> None:
    last = engine.last_segments[flow.slot].sides[engine.segment.side]
    last.serial, last.seq = flow.serial, engine.segment.seq
    last.size = min(len(payload), COMPARED_BYTES)
    copy_bytes(last.bytes, 0, payload, 0, last.size)


@kernel
def _contradicts_last(engine: Record, flow: Record, side: int, seq: int, payload: Bytes) -> bool:
    """Then the receiver may never have got the last one. A keep-alive has any one byte."""
    last = engine.last_segments[flow.slot].sides[side]
    if last.serial != flow.serial or len(payload) < 2:
        return False
    offset = wrapped(last.seq - seq)
    for at in range(max(offset, 0), min(offset + last.size, len(payload))):
        if byte(payload, at) != last.bytes[at - offset]:
            return True
    return False


@kernel
def _go_back_if_need_be(engine: Record, flow: Record, side: int, seq: int, payload: Bytes) -> None:
    session = engine.sessions[flow.slot]
    skipped = session.streams[side].skipped
    if 0 <= wrapped(seq - skipped.start) < skipped.size:
        session.next_seq[side] = skipped.start
    elif _contradicts_last(engine, flow, side, seq, payload):
        session.next_seq[side] = seq
    else:
        return
    session.positions[side] = AFTER_UNKNOWN
    skipped.size = 0
    for index in range(MAX_HOLES):
        session.streams[side].holes[index].size = 0


@kernel
def _note_unacknowledged(engine: Record, flow: Record, side: int, ahead: int) -> None:
    """What follows such a gap could have been forged by anyone."""
    session = engine.sessions[flow.slot]
    skipped = session.streams[side].skipped
    if not skipped.size:
        skipped.start, skipped.size = session.next_seq[side], min(ahead, LARGEST_WINDOW)
    if engine.purpose == DETECTING:
        activity_row(engine, flow, MIDSTREAM)


@kernel
def _describe(engine: Record, at: int, seen: int, start: int, end: int) -> None:
    """The engine's segment is from `start` to `end` of a payload with `seen` bytes at `at`."""
    segment = engine.segment
    segment.at, segment.end = at + min(start, seen), at + min(end, seen)
    segment.snapped = end - start - (segment.end - segment.at)


@kernel
def _take_alone(engine: Record, flow: Record, size: int, at: int, seen: int) -> None:
    """Make a payload the engine's segment, and leave the stream where it is."""
    segment = engine.segment
    segment.gap, segment.alone = 0, True
    segment.opens = segment.follows_put_back = False
    segment.declined = engine.sessions[flow.slot].declined
    _describe(engine, at, seen, 0, size)


@kernel
def _take(engine: Record, flow: Record, side: int, seq: int, size: int, at: int, seen: int) -> None:
    """Make what is new in a TCP segment the engine's segment, passing any gap before it."""
    session, segment = engine.sessions[flow.slot], engine.segment
    ahead, position = distance(session.next_seq[side], seq), session.positions[side]
    segment.gap, segment.alone = 0, ahead + size <= 0
    segment.opens = segment.follows_put_back = False
    if segment.alone:
        start, end = _fill_hole(session.streams[side], seq, size)
    else:
        start, end = max(-ahead, 0), size
        if ahead > 0:
            _add_hole(session.streams[side], session.next_seq[side], ahead)
            segment.gap = ahead
        if position == AFTER_UNKNOWN or ahead > LARGEST_WINDOW:
            segment.gap = UNKNOWN_GAP
        if position != IN_STEP and not segment.gap:
            segment.opens = position == AT_START
            segment.follows_put_back = session.streams[side].put_back_size != 0
            if segment.opens and segment.follows_put_back and flow.application:
                # Its reader has had those bytes, and the other side has proved it right.
                segment.opens = segment.follows_put_back = False
        session.next_seq[side], session.positions[side] = seq + size, IN_STEP
    segment.seq, segment.declined = seq + start, session.declined
    _describe(engine, at, seen, start, end)


@kernel
def place_segment(engine: Record, data: Bytes, packet: Record, flow: Record, side: int) -> None:
    """Describe in the engine's segment what can be read of the packet now."""
    session, segment = engine.sessions[flow.slot], engine.segment
    seq, size = packet.seq + (packet.flags & SYN != 0), packet.payload_size
    at, seen = packet.payload_at, min(packet.payload_seen, MAX_PAYLOAD)
    if not flow.shown & HAS_SESSION:
        flow.shown |= HAS_SESSION
        session.has_seq[CLIENT] = session.has_seq[SERVER] = False
        session.declined = 0
    segment.is_copy = False
    if rarely(packet.flags & SYN) and flow.shown & SYN_IN_DOUBT:
        _take_alone(engine, flow, size, at, seen)
        return
    if not session.has_seq[side]:
        _begin_side(session, flow, side, seq)
    is_in_step = wrapped(seq - session.next_seq[side]) == 0 and session.positions[side] == IN_STEP
    if not rarely(not is_in_step or flow.shown & WAITS << side != 0):
        session.next_seq[side], segment.seq, segment.declined = seq + size, seq, session.declined
        segment.at, segment.end, segment.gap, segment.snapped = at, at + seen, 0, size - seen
        segment.opens = segment.alone = segment.follows_put_back = False
        return
    if flow.shown & WAITS << side:
        waiting_segments.make_due(engine, flow, side)
    if wrapped(seq - session.next_seq[side]):
        _go_back_if_need_be(engine, flow, side, seq, data[at : at + seen])
        ahead = distance(session.next_seq[side], seq)
        if ahead > 0 and waiting_segments.can_wait(engine, flow, side):
            waiting_segments.add(engine, flow, side, seq, size, data[at : at + seen])
            waiting_segments.make_due(engine, flow, side)
            _describe(engine, 0, 0, 0, 0)
            return
        if ahead > 0:
            _note_unacknowledged(engine, flow, side, ahead)
    _take(engine, flow, side, seq, size, at, seen)


@kernel
def release_segment(engine: Record, backlog: Record) -> bool:
    """Make the next segment of a backlog the engine's, if its turn has come."""
    flow, side, segment = engine.flows[backlog.slot], backlog.side, engine.segment
    if flow.serial != backlog.serial or flow.reader == NOT_READ or not backlog.count:
        backlog.count = 0
        if flow.serial == backlog.serial:
            flow.shown &= ~(WAITS << side)
        return False
    session = engine.sessions[flow.slot]
    entry = waiting_segments.earliest(backlog, session.next_seq[side])
    ahead, is_stray = distance(session.next_seq[side], entry.seq), False
    if ahead > 0:
        if waiting_segments.is_acknowledged(backlog, entry.seq):
            session.streams[side].skipped.size = 0
        elif backlog.is_overdue or backlog.count == MAX_WAITING_SEGMENTS:
            # The receiver is in sight and still lacks the gap, so the stream stays where it is.
            is_stray = backlog.is_overdue and backlog.has_ack
            _note_unacknowledged(engine, flow, side, 0 if is_stray else ahead)
        else:
            return False
        engine.packet_time, engine.now = entry.time, max(entry.time, engine.tick * SECOND)
    payload = held_bytes(engine, entry.hold)
    copy_bytes(engine.copied, 0, payload, 0, len(payload))
    segment.is_copy, segment.is_cut = True, entry.hold.room < entry.size
    if is_stray:
        _take_alone(engine, flow, entry.size, 0, len(payload))
    else:
        _take(engine, flow, side, entry.seq, entry.size, 0, len(payload))
    backlog.count -= 1
    copy_record(entry, backlog.segments[backlog.count])
    return True


@kernel
def put_back(engine: Record, flow: Record, payload: Bytes) -> None:
    """The whole segment, of `MAX_PUT_BACK` bytes at most, is to be read again with the next."""
    session, segment = engine.sessions[flow.slot], engine.segment
    if not (segment.alone or segment.snapped):
        opens = segment.opens and not flow.application
        session.positions[segment.side] = AT_START if opens else AFTER_PUT_BACK
        stream = session.streams[segment.side]
        stream.put_back_size = len(payload)
        copy_bytes(stream.put_back, 0, payload, 0, len(payload))


@kernel
def prepend_put_back(engine: Record, data: Bytes, flow: Record, side: int) -> None:
    """`data` holds the engine's segment. A flow that is still nobody's is offered anew."""
    segment, stream = engine.segment, engine.sessions[flow.slot].streams[side]
    kept = int(stream.put_back_size)
    size = min(segment.end - segment.at, MAX_PAYLOAD - kept)
    copy_bytes(engine.copied, kept, data, segment.at, size)
    copy_bytes(engine.copied, 0, stream.put_back, 0, kept)
    segment.snapped += segment.end - segment.at - size
    segment.at, segment.end, segment.seq, segment.is_copy = 0, kept + size, segment.seq - kept, True
    if not flow.application:
        flow.reader = UNDECIDED
