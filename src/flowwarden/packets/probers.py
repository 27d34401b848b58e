"""Telling a prober with a low source port from a server whose connections were joined midway.

Both begin with a segment that has no data. A server's are soon answered, or followed by data; a
prober's draw only resets or silence, and go to ports that clients seldom use.
"""

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.packet import Record
from flowwarden.packets.packet_limits import IDLE_SECONDS, MAX_PROBERS
from flowwarden.records import FIRST_EPHEMERAL_PORT, SERVER_PORTS

PROBES_TO_TELL = 12
_ANY_PORT = 1 << 16


@kernel
def _entry(engine: Record, high: int, low: int, port: int) -> Record:
    key = mix(mix(port, high), low)
    entry = engine.probers[key % MAX_PROBERS]
    if entry.key != key or abs(engine.tick - entry.tick) > IDLE_SECONDS:
        entry.key, entry.probes = key, 0
    entry.tick = engine.tick
    return entry


@kernel
def is_probe(engine: Record, packet: Record, may_be_reply: bool) -> bool:
    """Of a flow's first segment, which by its ports is a server's."""
    ends = packet.ends
    entry = _entry(engine, ends.src_high, ends.src_low, ends.src_port)
    if may_be_reply:
        entry.probes = 0
    elif ends.dst_port < FIRST_EPHEMERAL_PORT:
        entry.probes += 1
    return entry.probes >= PROBES_TO_TELL


@kernel
def is_syn_ack_probe(engine: Record, packet: Record, sign: int) -> bool:
    """Of a SYN-ACK with no SYN before it. A few are merely reordered.

    `sign` is 1 if its ports suit only a probe, and -1 if they suit only a server.
    """
    entry = _entry(engine, packet.ends.src_high, packet.ends.src_low, _ANY_PORT)
    if entry.probes < PROBES_TO_TELL:
        entry.probes = max(entry.probes + sign, 0)
    return entry.probes >= PROBES_TO_TELL


@kernel
def note_syn_ack_reset(engine: Record, ends: Record) -> None:
    """The supposed client reset a SYN-ACK. It is in sight, so its SYN would have been seen."""
    if ends.src_port < 1024 or ends.src_port in SERVER_PORTS:
        _entry(engine, ends.dst_high, ends.dst_low, _ANY_PORT).probes += 1


@kernel
def note_answered(engine: Record, ends: Record) -> None:
    """A connection that was joined midway has proved real."""
    _entry(engine, ends.src_high, ends.src_low, ends.src_port).probes = 0
    _entry(engine, ends.dst_high, ends.dst_low, ends.dst_port).probes = 0
