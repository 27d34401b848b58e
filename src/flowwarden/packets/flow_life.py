"""A flow's life: its start, what each packet shows of it, and its end."""

from flowwarden.jit import kernel
from flowwarden.packets import flow_snapshots, flow_table, probers
from flowwarden.packets.batch_writing import activity_row
from flowwarden.packets.engine_state import (
    DATAGRAMS,
    DETECTING,
    ENDED,
    ESTABLISHED,
    FINISHED,
    HAS_SESSION,
    IN_STEP,
    LINGERING,
    NOT_READ,
    SENT,
    SENT_DATA,
    SENT_FIN,
    SENT_MORE,
    SENT_SYN,
    SYN_IN_DOUBT,
    UNDECIDED,
    UNPROVEN,
    WAITS,
)
from flowwarden.packets.packet import ACK, CLIENT, ERROR, FIN, NO_PORT, RST, SERVER, SYN, Record
from flowwarden.packets.wire import copy_record, fill_record, rarely
from flowwarden.records import (
    ANSWERED,
    CLOSED,
    LOGIN_PORTS,
    MIDSTREAM,
    OPENED,
    PROVEN,
    REFUSED,
    TCP,
    Service,
)
from flowwarden.text import SECOND

ONE_SIDED_PACKETS = 8
_LATEST_COPY = SECOND // 2
_USUAL_WINDOW = 1 << 16
_BOTH_SENT = SENT << CLIENT | SENT << SERVER
_EITHER_SYN = SENT_SYN << CLIENT | SENT_SYN << SERVER


@kernel
def wrapped(difference: int) -> int:
    """A difference of sequence numbers, which wrap at 32 bits."""
    return ((difference + (1 << 31)) & 0xFFFFFFFF) - (1 << 31)


@kernel
def is_tcp(packet: Record) -> bool:
    return packet.protocol == TCP and packet.ends.src_port != NO_PORT


@kernel
def open_flow(engine: Record, packet: Record, side: int) -> int:
    slot = flow_table.insert(engine, packet)
    flow, ends = engine.flows[slot], packet.ends
    copy_record(flow.ends, ends)
    if side == SERVER:
        flow.ends.src_high, flow.ends.dst_high = ends.dst_high, ends.src_high
        flow.ends.src_low, flow.ends.dst_low = ends.dst_low, ends.src_low
        flow.ends.src_port, flow.ends.dst_port = ends.dst_port, ends.src_port
    flow.protocol, flow.start = packet.protocol, engine.now
    flow.serial = engine.counters.flows
    engine.counters.flows += 1
    if packet.protocol == TCP and flow.ends.dst_port in LOGIN_PORTS:
        flow.service = Service.LOGIN.value
    if engine.has_statistics:
        fill_record(engine.statistics[slot], 0)
    return slot


@kernel
def _is_new_syn(engine: Record, flow: Record, packet: Record, side: int) -> bool:
    """Whether this SYN asks for another connection on the same ports, and is not a repeat."""
    if packet.flags & (SYN | ACK | RST) != SYN:
        return False
    if side == SERVER:
        return flow.shown & FINISHED != 0  # otherwise both ends opened at once
    if not flow.shown & _EITHER_SYN or wrapped(packet.seq + 1 - flow.first_seq[CLIENT]):
        return True
    # Small devices begin every connection with the same number. A mirror's copy comes at once.
    is_later = flow.shown & FINISHED != 0 or engine.now - flow.start >= _LATEST_COPY
    return flow.shown & SENT_DATA != 0 and is_later


@kernel
def _has_client_stream(engine: Record, flow: Record) -> bool:
    return flow.shown & HAS_SESSION != 0 and engine.sessions[flow.slot].has_seq[CLIENT] != 0


@kernel
def _is_within_message(engine: Record, flow: Record) -> bool:
    """Whether some of the client's bytes are kept until more come."""
    if not _has_client_stream(engine, flow):
        return False
    session = engine.sessions[flow.slot]
    if flow.shown & WAITS << CLIENT or session.positions[CLIENT] != IN_STEP:
        return True
    framer = session.framers.sides[CLIENT]
    return flow.reader > UNDECIDED and (framer.left > 0 or framer.header_size > 0)


@kernel
def _outlasts_syn(engine: Record, flow: Record) -> bool:
    """A server ignores a SYN on an open connection (RFC 5961), so reading must go on too."""
    if flow.shown & FINISHED or flow.reader == NOT_READ:
        return False
    shows_answers = flow.marks & ANSWERED != 0 and flow.shown & SENT << SERVER != 0
    return shows_answers or _is_within_message(engine, flow)


@kernel
def confirms_syn(engine: Record, flow: Record, packet: Record, side: int) -> bool:
    """Whether it goes on with the handshake of a SYN that was in doubt."""
    if not rarely(flow.shown & SYN_IN_DOUBT) or packet.fragmented:
        return False  # A fragment that lacks the flags looks like a bare ACK.
    flags = packet.flags & (SYN | ACK | RST | FIN)
    if side == SERVER:
        return flags == SYN | ACK
    if flags != ACK or packet.payload_size or wrapped(packet.seq - engine.doubted_seqs[flow.slot]):
        return False
    # The capture lacks the SYN-ACK, or this ACK is stray as well.
    next_seq = flow.first_seq[CLIENT]
    if _has_client_stream(engine, flow):
        next_seq = engine.sessions[flow.slot].next_seq[CLIENT]
    if 0 <= wrapped(packet.seq - next_seq) < _USUAL_WINDOW:
        return False
    return not (flow.shown & SENT << SERVER and _is_within_message(engine, flow))


@kernel
def starts_anew(engine: Record, flow: Record, packet: Record, side: int) -> bool:
    """Whether the packet belongs to another connection on the same ports."""
    if not rarely(packet.flags & SYN or flow.shown & SYN_IN_DOUBT):
        return False
    if _is_new_syn(engine, flow, packet, side):
        return not _outlasts_syn(engine, flow)
    return confirms_syn(engine, flow, packet, side)


@kernel
def reopen(engine: Record, flow: Record, packet: Record, side: int) -> int:
    """For a packet that `confirms_syn`. The SYN itself stays counted in the old flow."""
    retire(engine, flow, True)
    slot = open_flow(engine, packet, side)
    if side == SERVER:
        engine.flows[slot].shown = (SENT | SENT_SYN) << CLIENT
        engine.flows[slot].first_seq[CLIENT] = packet.ack
    return slot


@kernel
def _note_flags(flow: Record, packet: Record, side: int) -> None:
    flags = packet.flags
    if flags & (FIN | RST):
        flow.shown |= FINISHED if flags & RST else SENT_FIN << side
    if flags & RST:
        return
    flow.shown |= SENT << side
    if flags & SYN:
        if flow.shown & SENT_SYN << side and flow.shown & SENT_MORE << side:
            return  # Its handshake is over.
        if not flow.marks & ANSWERED:
            flow.shown &= ~FINISHED  # a refused client tries again
        flow.shown |= SENT_SYN << side
        flow.first_seq[side] = packet.seq + 1
        if flags & ACK and not flow.shown & SENT_SYN << (1 - side):
            flow.first_seq[1 - side] = packet.ack
    elif flags & ACK:
        flow.shown |= SENT_MORE << side | (SENT_DATA if packet.payload_size else 0)


@kernel
def _is_established(shown: int) -> bool:
    """A SYN-ACK alone proves nothing: a flood or a half-open scan draws those too."""
    if not shown & _EITHER_SYN:
        return shown & _BOTH_SENT == _BOTH_SENT
    server_went_on = shown & SENT_SYN << SERVER != 0 and shown & SENT_MORE << SERVER != 0
    return shown & SENT_MORE << CLIENT != 0 or server_went_on


@kernel
def _completes_handshake(flow: Record, packet: Record) -> bool:
    is_ack = packet.flags & (SYN | ACK | RST) == ACK and flow.shown & SENT_SYN << SERVER != 0
    return is_ack and wrapped(packet.ack - flow.first_seq[SERVER]) == 0


@kernel
def follow_tcp(engine: Record, flow: Record, packet: Record, side: int) -> int:
    """Note a packet, and return all the marks that the flow has earned."""
    if rarely(packet.flags & SYN) and flow.packets > 1 and _is_new_syn(engine, flow, packet, side):
        flow.shown |= SYN_IN_DOUBT
        engine.doubted_seqs[flow.slot] = packet.seq + 1
        return flow.marks
    _note_flags(flow, packet, side)
    shown, marks = flow.shown, flow.marks | OPENED
    if flow.packets == 1 and not packet.flags & SYN:
        marks |= MIDSTREAM
    if not marks & ANSWERED and side == CLIENT and _completes_handshake(flow, packet):
        marks |= PROVEN
    if marks & ANSWERED or _is_established(shown):
        marks |= ANSWERED | (CLOSED if shown & FINISHED else 0)
    elif packet.flags & RST and side == SERVER:
        marks |= REFUSED
    elif packet.flags & RST and flow.packets == 2 and shown & _EITHER_SYN == SENT_SYN << SERVER:
        probers.note_syn_ack_reset(engine, flow.ends)
    if flow.packets == ONE_SIDED_PACKETS and shown & _BOTH_SENT != _BOTH_SENT:
        engine.counters.one_sided_flows += shown & SENT_MORE << side != 0
    return marks


@kernel
def follow_datagram(flow: Record, packet: Record, side: int) -> int:
    """Return all the marks that the flow has earned."""
    if packet.role == ERROR:
        return flow.marks
    return flow.marks | OPENED | (ANSWERED if side == SERVER else 0)


@kernel
def queue_for(flow: Record) -> int:
    answered = flow.marks & ANSWERED
    if flow.protocol != TCP:
        return DATAGRAMS if answered else UNPROVEN
    finished = flow.shown & FINISHED
    if not answered:
        return LINGERING if flow.shown & SENT_DATA and not finished else UNPROVEN
    if not finished:
        return ESTABLISHED
    half_closed = finished != FINISHED and flow.shown & _BOTH_SENT == _BOTH_SENT
    return LINGERING if half_closed else ENDED


@kernel
def retire(engine: Record, flow: Record, closes: bool) -> None:
    """Take a flow out of the table."""
    if engine.keeps_flows:
        flow_snapshots.copy_flow(engine, flow)
    still_open = flow.protocol == TCP and flow.marks & (ANSWERED | CLOSED) == ANSWERED
    if still_open and closes and engine.purpose == DETECTING:
        activity_row(engine, flow, CLOSED)
    flow_table.remove(engine, flow)
