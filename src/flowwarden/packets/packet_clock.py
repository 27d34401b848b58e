"""The traffic's own clock: ticks, expiry and jumps."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import batch_is_due, is_overfull, rows_are_full, seal
from flowwarden.packets.flow_life import retire
from flowwarden.packets.flow_snapshots import NONE_DUE, make_snapshot, next_snapshot_tick
from flowwarden.packets.flow_table import next_to_expire
from flowwarden.packets.packet import END, HEARTBEAT, Record
from flowwarden.packets.packet_limits import ESTABLISHED_IDLE_SECONDS, LATE_SECONDS
from flowwarden.packets.waiting_segments import NONE_WAITING, give_up_oldest, next_deadline
from flowwarden.text import SECOND


@kernel
def _jumps(engine: Record, packet: Record) -> bool:
    """A packet that only trails the heartbeats is late, however far."""
    if packet.role == END or packet.time // SECOND - engine.tick > ESTABLISHED_IDLE_SECONDS:
        return True
    return packet.role != HEARTBEAT and packet.time < engine.latest - LATE_SECONDS * SECOND


@kernel
def _open_tick(engine: Record, tick: int) -> None:
    seal(engine)
    engine.tick = engine.watermark = tick
    engine.now = tick * SECOND


@kernel
def cut_tick(engine: Record) -> None:
    """Before output is taken in the middle of a tick."""
    if not rows_are_full(engine):
        seal(engine)


@kernel
def advance(engine: Record, packet: Record) -> bool:
    """Bring the clock to the packet's time. False: call again, after reading the backlog that is
    due or else taking the output.

    A flow expires in the tick of its deadline, so heartbeats change nothing but the batches.
    """
    tick = packet.time // SECOND
    if not engine.running:
        if packet.role == END:
            return True
        engine.running, engine.latest = True, 0
        _open_tick(engine, tick)
    jumps = _jumps(engine, packet)
    engine.settled_tick = -1
    while not is_overfull(engine):
        slot = next_to_expire(engine)
        deadline = engine.flows[slot].deadline if slot else tick + 1
        snapshot = next_snapshot_tick(engine)
        patience = next_deadline(engine)
        if patience <= engine.tick or (jumps and patience != NONE_WAITING):
            give_up_oldest(engine)
            return False
        if snapshot <= engine.tick or (jumps and snapshot != NONE_DUE):
            make_snapshot(engine)
        elif slot and (jumps or deadline <= engine.tick):
            retire(engine, engine.flows[slot], packet.role != END)
        elif jumps:
            engine.running, engine.watermark = False, engine.tick + 1
            engine.counters.clock_jumps += packet.role != END
            break
        elif tick <= engine.tick:
            engine.settled_tick = engine.tick
            return True
        else:
            _open_tick(engine, min(tick, deadline, snapshot, patience))
            if batch_is_due(engine):
                return False
    cut_tick(engine)
    return False
