"""Copies of flows for trained detectors: soon after one opens or closes, and then ever less often.

Each copy is due a fixed time after the packet that asked for it, so one queue keeps them in order.
"""

from flowwarden.jit import kernel
from flowwarden.packets import flow_names
from flowwarden.packets.engine_state import DETECTING
from flowwarden.packets.packet import Record
from flowwarden.packets.packet_limits import MAX_FLOWS, SNAPSHOT_DELAY, SNAPSHOT_EVERY
from flowwarden.packets.wire import copy_record
from flowwarden.records import ARP, ETHER
from flowwarden.text import SECOND

NONE_DUE = 1 << 62


@kernel
def copy_flow(engine: Record, flow: Record) -> None:
    """As it stands, unless it has had no packet since its last copy."""
    statistics = engine.statistics[flow.slot]
    # In an export these numbers are IP's own.
    lacks_ip = flow.protocol in (ARP, ETHER) and engine.purpose == DETECTING
    if statistics.copied_packets == flow.packets or lacks_ip:
        return
    statistics.copied_packets = flow.packets
    copy = engine.finished[engine.flow_count]
    engine.flow_count += 1
    copy.tick = engine.tick
    copy_record(copy.flow, flow)
    copy_record(copy.statistics, statistics)
    if statistics.first_name.kind:
        flow_names.export_name(engine, flow, copy.statistics.first_name)


@kernel
def ask_for_snapshot(engine: Record, flow: Record, has_ended: bool) -> None:
    """With the queue full, the flow is still copied when it expires."""
    statistics = engine.statistics[flow.slot]
    if engine.tick < statistics.next_snapshot and not has_ended:
        return
    if engine.snapshots_asked - engine.snapshots_made == MAX_FLOWS:
        return
    asked = engine.snapshots[engine.snapshots_asked % MAX_FLOWS]
    engine.snapshots_asked += 1
    asked.slot, asked.serial, asked.tick = flow.slot, flow.serial, engine.tick + SNAPSHOT_DELAY
    statistics.next_snapshot = asked.tick + min(engine.tick - flow.start // SECOND, SNAPSHOT_EVERY)


@kernel
def next_snapshot_tick(engine: Record) -> int:
    if engine.snapshots_made == engine.snapshots_asked:
        return NONE_DUE
    return engine.snapshots[engine.snapshots_made % MAX_FLOWS].tick


@kernel
def make_snapshot(engine: Record) -> None:
    asked = engine.snapshots[engine.snapshots_made % MAX_FLOWS]
    engine.snapshots_made += 1
    if engine.snapshots_made == engine.snapshots_asked:  # A quiet network touches little memory.
        engine.snapshots_made = engine.snapshots_asked = 0
    if engine.flows[asked.slot].serial == asked.serial:
        copy_flow(engine, engine.flows[asked.slot])
