"""The CIC meter's table. A flow's time runs from its first packet, so flows end in the order in
which they began: a ring holds them, and nothing is ever unlinked from a bucket.
"""

from flowwarden.cic.cic_state import (
    BACKWARD,
    FLOW_TIMEOUT,
    FORWARD,
    MAX_CIC_FLOWS,
    MICROSECOND,
    OPEN,
    PER_SECOND,
)
from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.packet import Record
from flowwarden.packets.wire import copy_record, fill_record

_MASK = MAX_CIC_FLOWS - 1


@kernel
def entry_of(meter: Record, number: int) -> Record:
    return meter.entries[number & _MASK]


@kernel
def _source(ends: Record) -> tuple[int, int, int]:
    return ends.src_port, ends.src_low, ends.src_high


@kernel
def _target(ends: Record) -> tuple[int, int, int]:
    return ends.dst_port, ends.dst_low, ends.dst_high


@kernel
def _bucket_of(meter: Record) -> int:
    """The same for both directions."""
    ends, scope = meter.key.ends, meter.seed ^ meter.key.protocol << 17
    source = mix(mix(scope + ends.src_port, ends.src_high), ends.src_low)
    target = mix(mix(scope + ends.dst_port, ends.dst_high), ends.dst_low)
    return (source + target) & _MASK


@kernel
def find_latest(meter: Record) -> tuple[int, int]:
    """The number of the latest flow with the key's ends, or 0; and the sender's side in it."""
    forgotten = max(meter.newest - MAX_CIC_FLOWS, meter.forgotten)
    source, target = _source(meter.key.ends), _target(meter.key.ends)
    number = meter.buckets[_bucket_of(meter)]
    while number > forgotten:
        entry = entry_of(meter, number)
        if entry.protocol == meter.key.protocol:
            if _source(entry.ends) == source and _target(entry.ends) == target:
                return number, FORWARD
            if _source(entry.ends) == target and _target(entry.ends) == source:
                return number, BACKWARD
        number = entry.previous
    return 0, FORWARD


@kernel
def finish_flow(meter: Record, entry: Record, time: int) -> None:
    """Hand a flow out, unless that is done already or it has only one packet."""
    if not entry.slot:
        return
    flow = meter.flows[entry.slot]
    if flow.gaps.count:
        flow.tick = meter.tick = max(meter.tick, time // PER_SECOND)
        copy_record(meter.finished[meter.finished_count], flow)
        meter.finished_count += 1
    else:
        meter.lone_packets += 1
    meter.free_slots[meter.free_count], entry.slot = entry.slot, 0
    meter.free_count += 1


@kernel
def _take_slot(meter: Record) -> int:
    if meter.free_count:
        meter.free_count -= 1
        return meter.free_slots[meter.free_count]
    meter.slots_used += 1
    return meter.slots_used


@kernel
def begin_flow(meter: Record, time: int, side: int, connection_start: int) -> int:
    """Open a flow of which the key's sender is `side`, and return its number."""
    meter.newest += 1
    entry, bucket = entry_of(meter, meter.newest), _bucket_of(meter)
    meter.evicted_flows += entry.slot != 0
    finish_flow(meter, entry, meter.clock)
    meter.expired = max(meter.expired, meter.newest - MAX_CIC_FLOWS)
    sent, ends = meter.key.ends, entry.ends
    if side == FORWARD:
        copy_record(ends, sent)
    else:
        ends.src_port, ends.src_low, ends.src_high = _target(sent)
        ends.dst_port, ends.dst_low, ends.dst_high = _source(sent)
    entry.previous, meter.buckets[bucket] = meter.buckets[bucket], meter.newest
    entry.protocol, entry.closing, entry.slot = meter.key.protocol, OPEN, _take_slot(meter)
    entry.deadline, entry.connection_start = meter.clock + FLOW_TIMEOUT + 1, connection_start
    flow = meter.flows[entry.slot]
    fill_record(flow, 0)
    copy_record(flow.ends, ends)
    flow.number, flow.protocol, flow.first, flow.last = meter.newest, entry.protocol, time, time
    flow.earlier = max(time // MICROSECOND - connection_start, 0)
    return meter.newest
