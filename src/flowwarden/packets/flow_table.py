"""The flow table: chained hashing to find a flow, and queues in order of deadline to end it.

Only the buckets depend on the seed, and nothing is ever read in their order.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.engine_state import (
    BUCKETS,
    ESTABLISHED,
    FLOW,
    LINGERING,
    QUEUES,
    STATISTICS,
    UNPROVEN,
    UNSEEN,
)
from flowwarden.packets.packet import CLIENT, SERVER, Record
from flowwarden.packets.packet_limits import (
    ESTABLISHED_IDLE_SECONDS,
    IDLE_SECONDS,
    LINGERING_IDLE_SECONDS,
    MAX_FLOWS,
    MAX_UNPROVEN_FLOWS,
)
from flowwarden.packets.wire import CACHE_LINE, fill_record, prefetch
from flowwarden.records import TCP

_LONGER = {LINGERING: LINGERING_IDLE_SECONDS, ESTABLISHED: ESTABLISHED_IDLE_SECONDS}
_IDLE_SECONDS = np.array([_LONGER.get(queue, IDLE_SECONDS) for queue in range(QUEUES)])
# Each queue keeps this many, or a table full of idle connections would let no handshake finish.
_RESERVE = MAX_FLOWS // 32
_FLOW_BYTES, _STATISTICS_BYTES = FLOW.itemsize, STATISTICS.itemsize
_HOT_SESSION_BYTES, _HOT_STATISTICS_BYTES = 3 * CACHE_LINE, 4 * CACHE_LINE


@kernel
def _bucket_of(engine: Record, packet: Record, variant: int) -> int:
    """The same for both directions."""
    ends = packet.ends
    scope = engine.seed ^ (variant << 8 | packet.protocol) << 17
    source = mix(mix(scope + ends.src_port, ends.src_high), ends.src_low)
    target = mix(mix(scope + ends.dst_port, ends.dst_high), ends.dst_low)
    return (source + target) & (BUCKETS - 1)


@kernel
def fetch_bucket(engine: Record, packet: Record) -> None:
    """The table is larger than the cache, so a packet's bucket is fetched well before its turn."""
    packet.bucket = _bucket_of(engine, packet, 0)
    prefetch(engine.buckets[packet.bucket], 1)


@kernel
def fetch_flow(engine: Record, packet: Record) -> None:
    """And then the flow that is most likely its own."""
    slot = engine.buckets[packet.bucket].first or engine.free_slot
    prefetch(engine.flows[slot], _FLOW_BYTES)
    prefetch(engine.links[slot], 1)
    if packet.payload_seen and packet.protocol == TCP:
        prefetch(engine.sessions[slot], _HOT_SESSION_BYTES)
    if engine.has_statistics:
        prefetch(engine.statistics[slot], _HOT_STATISTICS_BYTES)


@kernel
def _side_of(flow: Record, packet: Record) -> int:
    """The side of the flow that sent the packet, or -1 if its ends are others."""
    a, b = packet.ends, flow.ends
    along = back = flow.protocol ^ packet.protocol
    along |= (a.src_low ^ b.src_low) | (a.src_high ^ b.src_high) | (a.src_port ^ b.src_port)
    along |= (a.dst_low ^ b.dst_low) | (a.dst_high ^ b.dst_high) | (a.dst_port ^ b.dst_port)
    back |= (a.src_low ^ b.dst_low) | (a.src_high ^ b.dst_high) | (a.src_port ^ b.dst_port)
    back |= (a.dst_low ^ b.src_low) | (a.dst_high ^ b.src_high) | (a.dst_port ^ b.src_port)
    return -1 if (along != 0) & (back != 0) else int(along != 0)


@kernel
def _search(engine: Record, packet: Record, variant: int) -> tuple[int, int]:
    """In the packet's bucket, the slot of the flow with its ends, or 0; and the sender's side."""
    bucket = engine.buckets[packet.bucket]
    before, slot = 0, int(bucket.first)
    while slot:
        flow = engine.flows[slot]
        side = _side_of(flow, packet)
        if side >= 0 and flow.variant == variant:
            if before:  # to the front, where `fetch_flow` looks
                engine.flows[before].next_in_bucket = flow.next_in_bucket
                flow.next_in_bucket, bucket.first = bucket.first, slot
            return slot, side
        before, slot = slot, flow.next_in_bucket
    return 0, CLIENT


@kernel
def _find_by_vlans(engine: Record, packet: Record, first: int, first_side: int) -> tuple[int, int]:
    """`first` is the flow with these ends that was filed without its VLANs, or 0."""
    plain_bucket, variant = packet.bucket, packet.vlans + 1
    packet.bucket = _bucket_of(engine, packet, variant)
    slot, side = _search(engine, packet, variant)
    if slot:
        packet.variant = variant
        return slot, side
    if first:
        vlans = engine.flows[first].vlans
        # A mirror port often tags only one direction.
        if vlans[first_side] != UNSEEN or (vlans[1 - first_side] and packet.vlans):
            packet.variant, engine.shares_ends = variant, True
            return 0, CLIENT
    packet.bucket = plain_bucket
    return first, first_side


@kernel
def find(engine: Record, packet: Record) -> tuple[int, int]:
    """The slot of the packet's flow, or 0, and the side that sent it.

    The first flow with some ends is filed without its VLANs, so that a reply with other tags can
    find it. Any others are filed with theirs. The packet is left with its place.
    """
    packet.variant = 0
    slot, side = _search(engine, packet, 0)
    if not slot and not engine.shares_ends:
        return slot, side
    if slot:
        vlans = engine.flows[slot].vlans
        if packet.vlans == vlans[1 - side if vlans[side] == UNSEEN else side]:
            return slot, side
    return _find_by_vlans(engine, packet, slot, side)


@kernel
def _leave_queue(engine: Record, flow: Record) -> None:
    link = engine.links[flow.slot]
    engine.links[link.older].newer = link.newer
    engine.links[link.newer].older = link.older
    engine.queue_sizes[flow.queue] -= 1


@kernel
def renew(engine: Record, flow: Record, queue: int) -> None:
    """Put a flow that was just active at the young end of a queue."""
    deadline = engine.tick + 1 + _IDLE_SECONDS[queue]
    if deadline == flow.deadline and queue == flow.queue:
        return
    if flow.deadline:
        _leave_queue(engine, flow)
    flow.deadline, flow.queue = deadline, queue
    head, link = engine.links[queue], engine.links[flow.slot]
    link.older, link.newer = head.older, queue
    engine.links[head.older].newer = flow.slot
    head.older = flow.slot
    engine.queue_sizes[queue] += 1


@kernel
def insert(engine: Record, packet: Record) -> int:
    """The slot of a blank flow, which is in no queue until it is renewed."""
    slot = engine.free_slot
    if slot:
        engine.free_slot = engine.flows[slot].next_in_bucket
    else:
        slot = QUEUES + engine.slots_used
        engine.slots_used += 1
    flow = engine.flows[slot]
    fill_record(flow, 0)
    bucket = engine.buckets[packet.bucket]
    flow.slot, flow.bucket, flow.variant = slot, packet.bucket, packet.variant
    flow.next_in_bucket, bucket.first = bucket.first, slot
    flow.vlans[CLIENT] = flow.vlans[SERVER] = UNSEEN
    return slot


@kernel
def _fetch_successors(engine: Record, flow: Record) -> None:
    """The flows that follow this one in its queue are the next to go."""
    following = engine.links[flow.slot].newer
    prefetch(engine.buckets[engine.flows[following].bucket], 1)
    after_that = engine.links[following].newer
    prefetch(engine.flows[after_that], _FLOW_BYTES)
    prefetch(engine.links[after_that], 1)
    if engine.has_statistics:
        prefetch(engine.statistics[after_that], _STATISTICS_BYTES)


@kernel
def remove(engine: Record, flow: Record) -> None:
    _fetch_successors(engine, flow)
    _leave_queue(engine, flow)
    slot = engine.buckets[flow.bucket].first
    if slot == flow.slot:
        engine.buckets[flow.bucket].first = flow.next_in_bucket
    else:
        while engine.flows[slot].next_in_bucket != flow.slot:
            slot = engine.flows[slot].next_in_bucket
        engine.flows[slot].next_in_bucket = flow.next_in_bucket
    flow.next_in_bucket, engine.free_slot = engine.free_slot, flow.slot


@kernel
def next_to_expire(engine: Record) -> int:
    """The slot with the earliest deadline, or 0 if the table is empty."""
    best = 0
    for queue in range(QUEUES):
        slot = engine.links[queue].newer
        if slot != queue and (
            not best or engine.flows[slot].deadline < engine.flows[best].deadline
        ):
            best = slot
    return best


@kernel
def next_to_evict(engine: Record) -> int:
    """The slot that must go before another flow fits, or 0 if there is room."""
    if engine.queue_sizes[UNPROVEN] >= MAX_UNPROVEN_FLOWS:
        return engine.links[UNPROVEN].newer
    if engine.free_slot or engine.slots_used < MAX_FLOWS:
        return 0
    queue = UNPROVEN
    while engine.queue_sizes[queue] <= _RESERVE:
        queue += 1
    return engine.links[queue].newer
