"""The third stage: packets to flows, and through them to activity, events or exported rows."""

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.packets import (
    address_owners,
    echoes,
    flow_life,
    flow_snapshots,
    flow_statistics,
    flow_table,
    probers,
    waiting_segments,
)
from flowwarden.packets.batch_writing import activity_row, count_packet, is_overfull
from flowwarden.packets.engine_state import DETECTING, EITHER_WAITS, NOT_READ, UNSEEN
from flowwarden.packets.flow_direction import first_sender
from flowwarden.packets.packet import (
    ANNOUNCEMENT,
    CLIENT,
    FIN,
    HEARTBEAT,
    QUOTE,
    REASSEMBLED,
    REPLY,
    RST,
    UNREAD,
    Bytes,
    Record,
)
from flowwarden.packets.packet_clock import advance, cut_tick
from flowwarden.packets.payload_reading import (
    note_close,
    read_close,
    read_payload,
    take_payload,
    take_waiting,
)
from flowwarden.packets.unread_frames import report_frame
from flowwarden.packets.wire import rarely
from flowwarden.records import (
    ANSWERED,
    ARP,
    CLOSED,
    FRAGMENTED,
    ICMP,
    ICMPV6,
    MIDSTREAM,
    OPENED,
    REFUSED,
    Service,
)
from flowwarden.text import SECOND

_LOOKAHEAD = 8  # packets
_MQTT, _MQTT_PORT = Service.MQTT.value, 1883


@kernel
def _refuse(engine: Record, flow: Record) -> None:
    """An ICMP error quoted a packet of this flow's client."""
    if flow.marks & (OPENED | ANSWERED | REFUSED) == OPENED:
        flow.marks |= REFUSED
        if engine.purpose == DETECTING:
            activity_row(engine, flow, REFUSED)


@kernel
def _flow_of(engine: Record, data: Bytes, packet: Record, slot: int, side: int) -> tuple[int, int]:
    """The slot of the flow, opened if need be, and the sender's side. 0: it counts in none.

    `slot` and `side` are what the table has for the packet.
    """
    if packet.role == QUOTE:
        if slot and side == CLIENT:
            _refuse(engine, engine.flows[slot])
        return 0, side
    if slot and not flow_life.starts_anew(engine, engine.flows[slot], packet, side):
        return slot, side
    if slot and flow_life.confirms_syn(engine, engine.flows[slot], packet, side):
        return flow_life.reopen(engine, engine.flows[slot], packet, side), side
    if packet.role == ANNOUNCEMENT or (packet.protocol == ARP and packet.role == REPLY):
        return 0, side
    if not slot:
        slot = flow_table.next_to_evict(engine)
        engine.counters.evicted_flows += slot != 0
    if slot:
        flow_life.retire(engine, engine.flows[slot], True)
    side = first_sender(engine, data, packet)
    return flow_life.open_flow(engine, packet, side), side


@kernel
def _add_to_flow(engine: Record, data: Bytes, packet: Record, flow: Record, side: int) -> None:
    if flow.vlans[side] == UNSEEN and engine.purpose == DETECTING:
        address_owners.note_sender(engine, data, packet)
    flow.packets += 1
    flow.vlans[side] = packet.vlans
    tcp = flow_life.is_tcp(packet)
    if tcp:
        marks = flow_life.follow_tcp(engine, flow, packet, side)
    else:
        marks = flow_life.follow_datagram(flow, packet, side)
    new_marks, flow.marks = marks & ~flow.marks, marks
    if new_marks & ANSWERED and marks & MIDSTREAM:
        probers.note_answered(engine, flow.ends)
    flow_table.renew(engine, flow, flow_life.queue_for(flow))
    if engine.purpose == DETECTING:
        new_marks |= FRAGMENTED if packet.fragmented else 0
        count_packet(activity_row(engine, flow, new_marks), side, packet.size)
        if packet.protocol in (ICMP, ICMPV6):
            echoes.read_echo(engine, data, packet, flow, side)
    if engine.has_statistics:
        _add_to_rows(engine, packet, flow, side, new_marks)


@kernel
def _add_to_rows(engine: Record, packet: Record, flow: Record, side: int, new_marks: int) -> None:
    """A detector that was trained on MQTT's packets is shown no others."""
    gap = flow_statistics.add_packet(engine, flow, packet, side)
    detects = engine.purpose == DETECTING
    is_wanted = not detects or flow.service == _MQTT or flow.ends.dst_port == _MQTT_PORT
    engine.has_segment_row = engine.keeps_segments and is_wanted and flow_life.is_tcp(packet)
    if engine.has_segment_row:
        flow_statistics.add_segment(engine, flow, packet, side, gap)
    if detects and engine.keeps_flows:
        flow_snapshots.ask_for_snapshot(engine, flow, new_marks & (CLOSED | REFUSED) != 0)


@kernel
def _set_time(engine: Record, time: int) -> None:
    engine.packet_time, engine.latest = time, max(engine.latest, time)
    engine.now = max(time, engine.tick * SECOND)


@kernel
def _track(engine: Record, data: Bytes, packet: Record) -> bool:
    """False: segments that waited come before it, so call again when those are read."""
    _set_time(engine, packet.time)
    if rarely(packet.role == UNREAD):
        report_frame(engine, packet)
        return True
    slot, side = flow_table.find(engine, packet)
    if slot and rarely(engine.flows[slot].shown & EITHER_WAITS) and packet.role != QUOTE:
        ends = flow_life.starts_anew(engine, engine.flows[slot], packet, side)
        if waiting_segments.must_read_first(engine, engine.flows[slot], packet, side, ends):
            return False
    if packet.role != REASSEMBLED:  # whose fragments have been counted
        engine.counters.late_packets += engine.now > packet.time and packet.role != QUOTE
        slot, side = _flow_of(engine, data, packet, slot, side)
        if slot:
            _add_to_flow(engine, data, packet, engine.flows[slot], side)
    if slot and packet.payload_size and engine.flows[slot].reader != NOT_READ:
        take_payload(engine, data, packet, engine.flows[slot], side)
    if packet.flags & (FIN | RST) and flow_life.is_tcp(packet) and engine.purpose == DETECTING:
        note_close(engine, packet, slot, side)
    if packet.protocol in (ARP, ICMPV6) and engine.purpose == DETECTING:
        if packet.role == QUOTE or packet.continues or not packet.payload_seen:
            return True
        if packet.protocol == ICMPV6:
            address_owners.read_neighbour_discovery(engine, data, packet)
        elif not packet.size:
            address_owners.read_arp(engine, data, packet)
    return True


@kernel
def _take_packet(engine: Record, data: Bytes, packet: Record) -> bool:
    """Track it, and read all that it makes readable. False: pause, then call again."""
    while True:
        if rarely(engine.due_backlog) and not engine.segment.slot:
            if is_overfull(engine):
                cut_tick(engine)
                engine.has_segment_row = False
                return False
            take_waiting(engine)
        elif not (engine.is_tracked or engine.segment.slot):
            in_open_tick = packet.time // SECOND == engine.settled_tick and packet.role < HEARTBEAT
            if not rarely(not in_open_tick or is_overfull(engine)) or advance(engine, packet):
                engine.is_tracked = packet.role >= HEARTBEAT or _track(engine, data, packet)
            elif not engine.due_backlog:
                return False
        if engine.segment.slot and not read_payload(engine, data):
            return False
        if not rarely(engine.due_backlog or not engine.is_tracked):
            if engine.closing_slot:
                read_close(engine)
            engine.is_tracked = engine.has_segment_row = False
            return True


@entry
def track_packets(states: np.ndarray, data: Bytes, reassembled: Bytes, packets: np.ndarray) -> int:
    """Return how many packets were taken. Those that are REASSEMBLED point into `reassembled`.

    If not all, load the kernels that are wanted or else hand the output over, and give the rest.
    """
    engine = states[0]
    for index in range(-2 * _LOOKAHEAD, len(packets)):
        if index + 2 * _LOOKAHEAD < len(packets):
            flow_table.fetch_bucket(engine, packets[index + 2 * _LOOKAHEAD])
        if 0 <= index + _LOOKAHEAD < len(packets):
            flow_table.fetch_flow(engine, packets[index + _LOOKAHEAD])
        if index < 0:
            continue
        packet = packets[index]
        if not _take_packet(engine, reassembled if packet.role == REASSEMBLED else data, packet):
            return index
    return len(packets)
