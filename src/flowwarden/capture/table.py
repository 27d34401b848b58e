"""The flow table: chained hashing to find a flow, and queues in order of deadline to end it.

Only the buckets depend on the seed, and nothing is ever read in their order.
"""

from flowwarden.capture.limits import (
    ESTABLISHED_IDLE_SECONDS,
    IDLE_SECONDS,
    MAX_FLOWS,
    MAX_UNPROVEN_FLOWS,
)
from flowwarden.capture.packet import Record
from flowwarden.capture.state import BUCKETS, CLIENT, ESTABLISHED, QUEUES, SERVER, UNPROVEN
from flowwarden.capture.wire import fill_record
from flowwarden.hashing import mix
from flowwarden.jit import kernel


@kernel
def bucket_of(engine: Record, packet: Record) -> int:
    """The same for both directions."""
    ends = packet.ends
    scope = engine.seed ^ (packet.vlans << 8 | packet.protocol) << 17
    source = mix(mix(scope + ends.src_port, ends.src_high), ends.src_low)
    target = mix(mix(scope + ends.dst_port, ends.dst_high), ends.dst_low)
    return (source + target) & (BUCKETS - 1)


@kernel
def find(engine: Record, packet: Record, bucket: int) -> tuple[int, int]:
    """The slot of the packet's flow, or 0, and the side that sent it."""
    a = packet.ends
    slot = int(engine.buckets[bucket])
    while slot:
        flow = engine.flows[slot]
        b = flow.ends
        scope = (flow.vlans ^ packet.vlans) | (flow.protocol ^ packet.protocol)
        along = (a.src_low ^ b.src_low) | (a.src_high ^ b.src_high) | (a.src_port ^ b.src_port)
        along |= (a.dst_low ^ b.dst_low) | (a.dst_high ^ b.dst_high) | (a.dst_port ^ b.dst_port)
        back = (a.src_low ^ b.dst_low) | (a.src_high ^ b.dst_high) | (a.src_port ^ b.dst_port)
        back |= (a.dst_low ^ b.src_low) | (a.dst_high ^ b.src_high) | (a.dst_port ^ b.src_port)
        if scope == 0 and (along == 0) | (back == 0):
            return slot, CLIENT if along == 0 else SERVER
        slot = flow.next_in_bucket
    return 0, CLIENT


@kernel
def _leave_queue(engine: Record, flow: Record) -> None:
    link = engine.links[flow.slot]
    engine.links[link.older].newer = link.newer
    engine.links[link.newer].older = link.older
    engine.queue_sizes[flow.queue] -= 1


@kernel
def renew(engine: Record, flow: Record, queue: int) -> None:
    """Put a flow that was just active at the young end of a queue."""
    deadline = (
        engine.tick + 1 + (ESTABLISHED_IDLE_SECONDS if queue == ESTABLISHED else IDLE_SECONDS)
    )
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
def insert(engine: Record, bucket: int) -> int:
    """The slot of a blank flow, which is in no queue until it is renewed."""
    slot = engine.free_slot
    if slot:
        engine.free_slot = engine.flows[slot].next_in_bucket
    else:
        slot = QUEUES + engine.slots_used
        engine.slots_used += 1
    flow = engine.flows[slot]
    fill_record(flow, 0)
    flow.slot, flow.bucket, flow.next_in_bucket = slot, bucket, engine.buckets[bucket]
    engine.buckets[bucket] = slot
    return slot


@kernel
def remove(engine: Record, flow: Record) -> None:
    _leave_queue(engine, flow)
    slot = engine.buckets[flow.bucket]
    if slot == flow.slot:
        engine.buckets[flow.bucket] = flow.next_in_bucket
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
    while not engine.queue_sizes[queue]:
        queue += 1
    return engine.links[queue].newer
