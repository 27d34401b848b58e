"""Counting what a plant's devices say and no parser reads, so that silence is never assumed."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, add_unread, set_text
from flowwarden.packets.engine_state import HAS_UNREAD
from flowwarden.packets.packet import Record
from flowwarden.packets.wire import constant, rarely
from flowwarden.records import ANSWERED, TCP, EventKind

# Makers' own protocols, by their usual TCP and UDP ports
_VENDOR_PORTS = {
    "Beckhoff ADS": ((48_898,), (48_899,)),
    "C37.118 synchrophasors": ((4712,), (4713,)),
    "CC-Link IE Field Basic": ((), (61_450,)),
    "CODESYS": ((1200, 1217, 2455, 11_740), (1740, 1741, 1742, 1743)),
    "DeltaV": ((), (18_507,)),
    "Foundation Fieldbus HSE": ((1089, 1090, 1091), (1089, 1090, 1091)),
    "GE EGD": ((), (18_246,)),
    "GE SRTP": ((18_245, 18_246), ()),
    "HART-IP": ((5094,), (5094,)),
    "KNXnet/IP": ((3671,), (3671,)),
    "LonWorks": ((), (1628, 1629)),
    "Mitsubishi MELSEC": ((5007,), (5006,)),
    "Niagara Fox": ((1911, 4911), ()),
    "Omron FINS": ((9600,), (9600,)),
    "PC Worx": ((1962,), ()),
    "ProConOS": ((20_547,), ()),
    "PROFINET's context manager": ((), (34_964,)),
    "Red Lion Crimson": ((789,), ()),
    "Saia S-Bus": ((), (5050,)),
    "TriStation": ((), (1502,)),
    "Unitronics PCOM": ((20_256,), ()),
}
_NAMES = constant("".join(_VENDOR_PORTS).encode())
_NAME_STARTS = np.cumsum([0, *map(len, _VENDOR_PORTS)])
# By "is TCP" and port: one more than the name's index, or 0
_OWNERS = np.zeros((2, 1 << 16), np.uint8)
for _index, (_tcp, _udp) in enumerate(_VENDOR_PORTS.values(), 1):
    _OWNERS[0, list(_udp)] = _OWNERS[1, list(_tcp)] = _index
_MAX_PROBES = 3  # datagrams of one flow
_UNREAD_PROTOCOL = EventKind.UNREAD_PROTOCOL.value


@kernel
def name_vendor_port(engine: Record, flow: Record) -> None:
    """For a flow that no parser has taken. A probe that nobody answers shows no protocol.

    A run of datagrams does: EGD is never answered, and FINS need not be.
    """
    owner = _OWNERS[int(flow.protocol == TCP), flow.ends.dst_port]
    if (
        rarely(owner)
        and (flow.marks & ANSWERED or (flow.protocol != TCP and flow.packets > _MAX_PROBES))
        and not (flow.shown & HAS_UNREAD or flow.application)
    ):
        flow.shown, engine.reader = flow.shown | HAS_UNREAD, 0
        name = _NAMES[_NAME_STARTS[owner - 1] : _NAME_STARTS[owner]]
        add_unread(engine, flow, engine.segment.side, name)


@kernel
def count_unread_message(engine: Record, flow: Record, index: int) -> None:
    """One that this reader should have been able to read. A flow's first gives an event."""
    reader = engine.readers[index]
    reader.unread_messages += 1
    if not flow.shown & HAS_UNREAD:
        flow.shown, engine.reader = flow.shown | HAS_UNREAD, index
        event = add_event(engine, flow, _UNREAD_PROTOCOL, engine.segment.side, 0)
        event.code = 1
        set_text(engine, event, reader.title[:], 0, reader.title_size)
