"""Handing a packet's payload to its flow's protocol, or to those that the flow may be."""

from flowwarden.jit import kernel
from flowwarden.packets import flow_names, framing, recognition, tcp_stream, unread_messages
from flowwarden.packets.address_owners import receiver_of
from flowwarden.packets.batch_writing import activity_row
from flowwarden.packets.engine_state import (
    DETECTING,
    HIDDEN,
    NOT_READ,
    UNDECIDED,
    UNKNOWN_GAP,
)
from flowwarden.packets.flow_life import wrapped
from flowwarden.packets.packet import ACK, CLIENT, NO_PORT, REASSEMBLED, Bytes, Record
from flowwarden.packets.packet_limits import MAX_PAYLOAD, MAX_UNCLAIMED_SEGMENTS, OPENING_BYTES
from flowwarden.packets.protocol import DONE_READING, HAND_ON, KEEP_READING, UNSURE
from flowwarden.packets.protocol_calls import call_read, claim
from flowwarden.packets.wire import be16, be48, fill_record, rarely, zero_bytes
from flowwarden.records import ETHER, MIDSTREAM, TCP, UDP, Service

_TLS = Service.TLS.value


@kernel
def _hand_over(engine: Record, data: Bytes, flow: Record, side: int) -> None:
    segment = engine.segment
    if segment.at < segment.end or segment.snapped:
        segment.slot, segment.side, segment.application = flow.slot, side, flow.application
        segment.is_garbled = False
        if rarely(segment.follows_put_back):
            tcp_stream.prepend_put_back(engine, data, flow, side)


@kernel
def take_payload(engine: Record, data: Bytes, packet: Record, flow: Record, side: int) -> None:
    """Make what is new in the packet the engine's segment, if there is anything."""
    segment = engine.segment
    if packet.ends.src_port == NO_PORT or (packet.fragmented and packet.role != REASSEMBLED):
        return
    if flow.protocol == TCP:
        tcp_stream.place_segment(engine, data, packet, flow, side)
    elif flow.protocol in (UDP, ETHER):
        fill_record(segment, 0)
        size, seen = packet.payload_size, min(packet.payload_seen, MAX_PAYLOAD)
        if packet.fragmented and seen:
            size = max(size, be16(data, packet.payload_at - 4) - 8)  # UDP's own length
        segment.at, segment.end = packet.payload_at, packet.payload_at + seen
        segment.snapped = size - seen
        if packet.sender_at and not packet.fragmented:
            segment.sender = be48(data, packet.sender_at)
            segment.receiver = receiver_of(data, packet)
    else:
        return
    segment.is_cut = packet.payload_seen < packet.payload_size
    _hand_over(engine, data, flow, side)


@kernel
def take_waiting(engine: Record) -> None:
    """The same for the next segment of the backlog that is due, until none can be read."""
    backlog = engine.backlogs[engine.due_backlog - 1]
    if tcp_stream.release_segment(engine, backlog):
        _hand_over(engine, engine.copied[:], engine.flows[backlog.slot], backlog.side)
    else:
        engine.due_backlog = 0


@kernel
def _offer(engine: Record, flow: Record, payload: Bytes) -> None:
    flow.reader = recognition.next_candidate(engine, flow, payload)
    if flow.reader != UNDECIDED:
        session = engine.sessions[flow.slot]
        zero_bytes(session.state.bytes[:], engine.readers[flow.reader].state_size)
        if flow.protocol == TCP:
            fill_record(session.framers, 0)
    elif not flow.marks & MIDSTREAM and not recognition.port_owner(engine, flow):
        flow.unclaimed += 1
        if flow.unclaimed == MAX_UNCLAIMED_SEGMENTS:
            flow.reader = NOT_READ


@kernel
def _read(engine: Record, reader: Record, flow: Record, payload: Bytes) -> int:
    piece, segment, is_tcp = engine.piece, engine.segment, flow.protocol == TCP
    piece.at, piece.end, piece.size = 0, len(payload), len(payload) + segment.snapped
    piece.gap, piece.snapped = segment.gap, segment.snapped
    piece.opens, piece.alone = segment.opens, segment.alone or not is_tcp
    if not reader.has_kernels:
        claim(engine, flow)
        return DONE_READING
    if reader.measure and (is_tcp or reader.measures_datagrams):
        return framing.read_messages(engine, reader, flow, payload)
    verdict = call_read(engine, reader, flow, payload)
    return verdict if is_tcp else framing.after_message(engine, reader, flow, verdict)


@kernel
def _count_hidden(engine: Record, flow: Record, reader: int) -> None:
    """Count, once, a flow whose contents are out of sight."""
    is_tcp, owner = flow.protocol == TCP, recognition.port_owner(engine, flow)
    encrypted = engine.recognition.tls_ports[flow.ends.dst_port] if is_tcp else 0
    if encrypted or (owner and flow.service == _TLS):
        engine.readers[encrypted or owner].encrypted_flows += 1
    elif engine.segment.is_cut and (reader or owner):
        engine.readers[reader or owner].stripped_flows += 1
    else:
        return
    flow.shown |= HIDDEN


@kernel
def _hand_on(engine: Record) -> None:
    """What follows a header begins the stream anew, for the other protocols."""
    segment = engine.segment
    segment.at, segment.seq = segment.at + engine.piece.at, segment.seq + engine.piece.at
    segment.opens = True


@kernel
def _note_outcome(engine: Record, flow: Record, payload: Bytes) -> None:
    """Keep what later segments need, and count what could not be read."""
    segment, index = engine.segment, max(flow.reader, UNDECIDED)
    if rarely(segment.opens) and len(payload) < OPENING_BYTES and not flow.application:
        tcp_stream.put_back(engine, flow, payload)  # too few to tell the protocol
    elif index == UNDECIDED:
        unread_messages.name_vendor_port(engine, flow)
    index = index or recognition.port_owner(engine, flow)
    if engine.readers[index].is_industrial:
        if flow.protocol == TCP and segment.side == CLIENT and not segment.alone:
            tcp_stream.keep_last_segment(engine, flow, payload)
        if rarely(segment.is_garbled) and not segment.gap:
            unread_messages.count_unread_message(engine, flow, index)


@kernel
def read_payload(engine: Record, data: Bytes) -> bool:
    """Read the engine's segment. False: load the wanted reader's kernels, then call again."""
    segment = engine.segment
    data = engine.copied[:] if rarely(segment.is_copy) else data
    flow, payload = engine.flows[segment.slot], data[segment.at : segment.end]
    text_before, messages_before = engine.filled.text, engine.message_count
    events_before, verdict = engine.filled.events, UNSURE
    while verdict < KEEP_READING:
        if flow.reader == UNDECIDED:
            _offer(engine, flow, payload)
            if flow.reader <= UNDECIDED:
                break
        engine.reader, reader = flow.reader, engine.readers[flow.reader]
        if rarely(not reader.read) and reader.has_kernels:
            engine.wants_kernels = True
            return False
        verdict = _read(engine, reader, flow, payload)
        if rarely(verdict < KEEP_READING):
            segment.declined |= 1 << flow.reader
            if verdict != UNSURE:
                engine.sessions[flow.slot].declined |= 1 << flow.reader
            flow.reader = UNDECIDED
            if verdict == HAND_ON:
                _hand_on(engine)
                payload = data[segment.at : segment.end]
    _note_outcome(engine, flow, payload)
    current = max(flow.reader, UNDECIDED)
    engine.readers[current].gaps += 0 < segment.gap < UNKNOWN_GAP
    if verdict == DONE_READING:
        flow.reader, current = NOT_READ, UNDECIDED
    if (segment.is_cut or flow.service == _TLS) and not flow.shown & HIDDEN:
        _count_hidden(engine, flow, current)
    if engine.keeps_flows:
        flow_names.take_names(engine, flow, events_before)
    if engine.has_segment_row:
        row = engine.segments[engine.segment_count - 1]
        row.messages = engine.message_count - row.first_message
    if engine.purpose != DETECTING:
        engine.filled.events = 0  # An export hands none over.
        if engine.message_count == messages_before:
            engine.filled.text = text_before
    elif flow.application != segment.application:
        activity_row(engine, flow, 0)
    segment.slot = 0
    return True


@kernel
def note_close(engine: Record, packet: Record, slot: int, side: int) -> None:
    """Of a FIN or a reset. If the capture lacks what came before, the end would mislead."""
    flow = engine.flows[slot]
    if not slot or flow.reader <= UNDECIDED or not engine.readers[flow.reader].reads_close:
        return
    next_seq = engine.sessions[slot].next_seq
    is_whole = wrapped(packet.seq + packet.payload_size - next_seq[side]) <= 0
    if is_whole and not (packet.flags & ACK and wrapped(packet.ack - next_seq[1 - side]) > 0):
        engine.closing_slot, engine.closing_side = slot, side


@kernel
def read_close(engine: Record) -> None:
    """Tell the closing flow's protocol, once it has had the last bytes. Nothing more is read."""
    flow, engine.closing_slot = engine.flows[engine.closing_slot], 0
    if flow.reader > UNDECIDED and engine.readers[flow.reader].reads_close:
        engine.reader, engine.segment.side = flow.reader, engine.closing_side
        call_read(engine, engine.readers[flow.reader], flow, engine.copied[:0])
        flow.reader = NOT_READ
