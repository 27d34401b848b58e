"""Which protocols a flow is offered to, by its first bytes and by its port.

Each opening is one bit. A table for each of the first eight bytes gives the openings that its
value fits, so matching all of them takes eight lookups.
"""

from collections.abc import Sequence

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets import packet_limits
from flowwarden.packets.engine_state import BYTE_MAY_FOLLOW, NO_BYTE, UNDECIDED
from flowwarden.packets.packet import CLIENT, SERVER, Bytes, Record
from flowwarden.packets.packet_limits import OPENING_BYTES
from flowwarden.packets.protocol import ANY_BYTE, Opening, Protocol
from flowwarden.packets.protocol_calls import measures_with_state
from flowwarden.packets.wire import CACHE_LINE, byte, lowest_bit
from flowwarden.records import ETHER, MIDSTREAM, TCP, UDP


def check_protocols(protocols: Sequence[Protocol]) -> None:
    """Raises ValueError unless they fit the engine together."""
    openings = [opening for protocol in protocols for opening in protocol.openings]
    numbers = {protocol.number for protocol in protocols if 0 < protocol.number < 256}
    if len(numbers) < len(protocols):
        raise ValueError("each protocol needs a number of its own, from 1 to 255")
    for what, count, limit in (
        ("protocols", len(protocols), packet_limits.MAX_PROTOCOLS),
        ("openings", len(openings), packet_limits.MAX_OPENINGS),
        ("EtherTypes", sum(len(p.ethertypes) for p in protocols), packet_limits.MAX_ETHERTYPES),
        (
            "bytes in an opening",
            max((len(o.byte_values) for o in openings), default=0),
            OPENING_BYTES,
        ),
        (
            "bytes of state",
            max((protocol.state.itemsize for protocol in protocols), default=0),
            packet_limits.MAX_PROTOCOL_STATE,
        ),
        (
            "shared bytes",
            sum(protocol.shared.itemsize + CACHE_LINE for protocol in protocols),
            packet_limits.SHARED_BYTES,
        ),
    ):
        if count > limit:
            raise ValueError(f"too many {what}: {count:,}, and the limit is {limit:,}")


def install(engine: Record, protocols: Sequence[Protocol]) -> None:
    """Fill a new engine's tables. Readers are numbered from 1, and the earlier has precedence."""
    check_protocols(protocols)
    tables, bit, shared_end = engine["recognition"], 0, 0
    for index, protocol in enumerate(protocols, 1):
        reader = engine["readers"][index]
        reader["application"], reader["service"] = protocol.number, protocol.service
        reader["has_kernels"] = protocol.read is not None
        reader["measures_datagrams"] = protocol.measures_datagrams
        reader["measures_with_state"] = measures_with_state(protocol)
        reader["is_industrial"] = protocol.is_industrial
        reader["reads_close"] = protocol.reads_close
        title = (protocol.title or protocol.name.upper()).encode()[: len(reader["title"])]
        reader["title"][: len(title)], reader["title_size"] = list(title), len(title)
        alike = same_framing(protocols, index)
        reader["alike"] = alike[(alike.index(index) + 1) % len(alike)]
        reader["state_size"] = protocol.state.itemsize
        reader["shared_start"] = shared_start = shared_end + -shared_end % CACHE_LINE
        reader["shared_end"] = shared_end = shared_start + protocol.shared.itemsize
        for owners, ports in zip(
            (*tables["ports"], tables["tls_ports"], tables["ethertypes"]),
            (protocol.udp, protocol.tcp, protocol.tls, [t.number for t in protocol.ethertypes]),
            strict=True,
        ):
            owners[[port for port in ports if not owners[port]]] = index
        for opening in protocol.openings:
            _add_opening(tables, opening, 1 << bit, protocol.read is not None)
            tables["owners"][bit], bit = index, bit + 1


def same_framing(protocols: Sequence[Protocol], index: int) -> list[int]:
    """The readers that have the `measure` of this one, itself included."""
    measure = protocols[index - 1].measure
    alike = [number for number, each in enumerate(protocols, 1) if each.measure is measure]
    return alike if measure else [index]


def _add_opening(tables: Record, opening: Opening, mask: int, has_kernels: bool) -> None:
    """A first segment may end within an opening, unless that is a loose one."""
    is_loose = len(opening.byte_values[0]) == len(ANY_BYTE)
    may_be_split = has_kernels and not is_loose
    tables["loose"] |= mask if is_loose else 0
    for fits, values in zip(tables["bytes"], opening.byte_values, strict=False):
        fits[np.array([*values, BYTE_MAY_FOLLOW] if may_be_split else values)] |= mask
    tables["bytes"][len(opening.byte_values) :] |= mask
    sides = slice(None) if opening.sender is None else opening.sender
    for transport in opening.transports:
        tables["senders"][int(transport == TCP), sides, int(opening.first) :] |= mask


@kernel
def _fitting_openings(engine: Record, payload: Bytes, past_end: int) -> int:
    fits, tables = -1, engine.recognition.bytes
    for offset in range(OPENING_BYTES):
        fits &= tables[offset, byte(payload, offset) if offset < len(payload) else past_end]
    return fits


@kernel
def sender_by_content(engine: Record, payload: Bytes) -> int:
    """The side that sent a TCP segment, if it begins as only one side's do; or -1."""
    fits, senders = _fitting_openings(engine, payload, NO_BYTE), engine.recognition.senders
    by_client, by_server = fits & senders[1, CLIENT, 0], fits & senders[1, SERVER, 0]
    only_client, only_server = by_client & ~by_server != 0, by_server & ~by_client != 0
    return -1 if only_client == only_server else CLIENT if only_client else SERVER


@kernel
def port_owner(engine: Record, flow: Record) -> int:
    """With no handshake the ends may be the wrong way round, so either port will do."""
    if flow.protocol == ETHER:
        return engine.recognition.ethertypes[flow.ends.dst_port]
    owners, is_tcp = engine.recognition.ports, int(flow.protocol == TCP)
    owner = owners[is_tcp, flow.ends.dst_port]
    if not owner and (flow.protocol == UDP or flow.marks & MIDSTREAM):
        return owners[is_tcp, flow.ends.src_port]
    return owner


@kernel
def _first_owner(engine: Record, openings: int) -> int:
    while openings:
        owner = engine.recognition.owners[lowest_bit(openings)]
        if not engine.segment.declined >> owner & 1:
            return owner
        openings &= openings - 1
    return UNDECIDED


@kernel
def next_candidate(engine: Record, flow: Record, payload: Bytes) -> int:
    """The first reader that has not yet turned the segment in hand down, or UNDECIDED.

    Binary data fits a loose opening by chance, so those come only after the port.
    """
    segment, tables = engine.segment, engine.recognition
    if not len(payload):
        return UNDECIDED
    fits = _fitting_openings(engine, payload, BYTE_MAY_FOLLOW if segment.opens else NO_BYTE)
    fits &= tables.senders[int(flow.protocol == TCP), segment.side, int(segment.opens)]
    fits = 0 if flow.protocol == ETHER else fits
    by_port = port_owner(engine, flow)
    by_port = UNDECIDED if segment.declined >> by_port & 1 else by_port
    return _first_owner(engine, fits & ~tables.loose if by_port else fits) or by_port
