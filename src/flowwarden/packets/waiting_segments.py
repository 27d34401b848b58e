"""Keeping the TCP segments that arrive before their turn, in one backlog for each stream."""

from flowwarden.jit import kernel
from flowwarden.packets.engine_state import WAITS
from flowwarden.packets.flow_life import wrapped
from flowwarden.packets.holding import add_to_hold, begin_hold
from flowwarden.packets.packet import ACK, CLIENT, SERVER, Bytes, Record
from flowwarden.packets.packet_limits import MAX_WAITING_STREAMS, WAITING_SECONDS

LARGEST_WINDOW = 1 << 24  # A segment further behind belongs to a stream that has started over.
NONE_WAITING = 1 << 62  # as a deadline


@kernel
def distance(next_seq: int, seq: int) -> int:
    """How far ahead a segment begins. Only within the window can it be behind."""
    ahead = wrapped(seq - next_seq)
    return ahead + (1 << 32) if ahead < -LARGEST_WINDOW else ahead


@kernel
def _backlog_of(engine: Record, flow: Record, side: int) -> Record:
    return engine.backlogs[engine.sessions[flow.slot].streams[side].backlog]


@kernel
def make_due(engine: Record, flow: Record, side: int) -> None:
    """Have the stream's backlog looked at, before the next packet."""
    engine.due_backlog = engine.sessions[flow.slot].streams[side].backlog + 1


@kernel
def can_wait(engine: Record, flow: Record, side: int) -> bool:
    has_room = engine.next_backlog - engine.oldest_backlog < MAX_WAITING_STREAMS
    return has_room or flow.shown & WAITS << side != 0


@kernel
def add(engine: Record, flow: Record, side: int, seq: int, size: int, payload: Bytes) -> None:
    """`payload` is what was captured of the segment's `size` bytes."""
    if not flow.shown & WAITS << side:
        flow.shown |= WAITS << side
        engine.sessions[flow.slot].streams[side].backlog = engine.next_backlog % MAX_WAITING_STREAMS
        engine.next_backlog += 1
        backlog = _backlog_of(engine, flow, side)
        backlog.slot, backlog.serial, backlog.side = flow.slot, flow.serial, side
        backlog.deadline, backlog.count = engine.tick + 1 + WAITING_SECONDS, 0
        backlog.has_ack = backlog.is_overdue = False
    backlog = _backlog_of(engine, flow, side)
    for index in range(backlog.count):
        if wrapped(backlog.segments[index].seq - seq) == 0 and backlog.segments[index].size >= size:
            return
    entry = backlog.segments[backlog.count]
    backlog.count += 1
    entry.time, entry.seq, entry.size = engine.packet_time, seq, size
    begin_hold(engine, entry.hold, len(payload))
    add_to_hold(engine, entry.hold, payload, 0, len(payload))


@kernel
def earliest(backlog: Record, next_seq: int) -> Record:
    best = 0
    for index in range(1, backlog.count):
        seq, best_seq = backlog.segments[index].seq, backlog.segments[best].seq
        best = index if distance(next_seq, seq) < distance(next_seq, best_seq) else best
    return backlog.segments[best]


@kernel
def is_acknowledged(backlog: Record, seq: int) -> bool:
    """Whether the receiver has all the bytes before `seq`."""
    return backlog.has_ack and 0 <= wrapped(backlog.ack - seq) <= LARGEST_WINDOW


@kernel
def must_read_first(engine: Record, flow: Record, packet: Record, side: int, ends: bool) -> bool:
    """Whether a backlog is due before this packet, which acknowledges it or `ends` its flow."""
    for sender in (CLIENT, SERVER):
        if not flow.shown & WAITS << sender:
            continue
        backlog = _backlog_of(engine, flow, sender)
        if sender != side and packet.flags & ACK:
            backlog.ack, backlog.has_ack = packet.ack, True
        backlog.is_overdue |= ends
        first = earliest(backlog, engine.sessions[flow.slot].next_seq[sender])
        if ends or is_acknowledged(backlog, first.seq):
            make_due(engine, flow, sender)
            return True
    return False


@kernel
def next_deadline(engine: Record) -> int:
    while engine.oldest_backlog < engine.next_backlog:
        backlog = engine.backlogs[engine.oldest_backlog % MAX_WAITING_STREAMS]
        if backlog.count:
            return backlog.deadline
        engine.oldest_backlog += 1
    engine.oldest_backlog = engine.next_backlog = 0  # so that little memory is ever touched
    return NONE_WAITING


@kernel
def give_up_oldest(engine: Record) -> None:
    index = engine.oldest_backlog % MAX_WAITING_STREAMS
    engine.backlogs[index].is_overdue, engine.due_backlog = True, index + 1
