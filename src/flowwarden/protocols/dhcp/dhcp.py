"""RFC 2131. The request has the name, but only the answer settles the address."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import add_announcement, add_event, set_detail, set_text
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, Protocol
from flowwarden.packets.protocol_calls import shared_memory
from flowwarden.packets.wire import be32, be48, byte, copy_bytes
from flowwarden.protocols.statement_writing import DESCRIPTION, state_text
from flowwarden.records import IPV4_PREFIX, MAC_HIGH, Application, EventKind

_HARDWARE, _HOST_NAME = EventKind.HARDWARE.value, EventKind.HOST_NAME.value
_LEASE_REQUEST, _LEASE_OFFER = EventKind.LEASE_REQUEST.value, EventKind.LEASE_OFFER.value
_PORTS, _MAC_HIGH = (67, 68), np.uint64(MAC_HIGH)
_COOKIE, _OPTIONS_AT = 0x63825363, 240
_OPTION_HOST_NAME, _OPTION_MESSAGE_TYPE, _OPTION_VENDOR_CLASS, _OPTION_END = 12, 53, 60, 255
_OPTION_MASK, _OPTION_ROUTER, _OPTION_NAME_SERVERS, _OPTION_SERVER = 1, 3, 6, 54
_DISCOVER, _OFFER, _REQUEST, _ACK = 1, 2, 3, 5
_CLIENT_AT, _OFFERED_AT, _RELAY_AT = 12, 16, 24
MAX_REQUESTS = 1000  # that are reported in one tick
# A request and its answer have no address in common, and so are not in one flow.
_SHARED = layout(
    leases=(layout(transaction="i8", size="i8", name=("u1", 64)), 256), tick="i8", requests="i8"
)


@kernel
def _option(message: Bytes, wanted: int) -> tuple[int, int]:
    """The offset and size of an option's value; size 0 if there is none. RFC 2132."""
    at = _OPTIONS_AT
    while at + 2 <= len(message) and byte(message, at) != _OPTION_END:
        code, size = byte(message, at), byte(message, at + 1)
        if code == wanted and at + 2 + size <= len(message):
            return at + 2, size
        at += 2 + size if code else 1
    return 0, 0


@kernel
def _address_option(message: Bytes, wanted: int) -> int:
    at, size = _option(message, wanted)
    return be32(message, at) if size >= 4 else 0


@kernel
def _add_request(engine: Record, flow: Record, message: Bytes, side: int, mac: int) -> None:
    shared, sender = shared_memory(engine, _SHARED), engine.segment.sender
    shared.requests, shared.tick = shared.requests * (shared.tick == engine.tick) + 1, engine.tick
    if shared.requests <= MAX_REQUESTS:
        sender = mac if be32(message, _RELAY_AT) or not sender else sender
        add_event(engine, flow, _LEASE_REQUEST, side, sender).text_hash = mac


@kernel
def _add_offer(engine: Record, flow: Record, message: Bytes, side: int, transaction: int) -> None:
    """The server is the one that the message names, as a relay may have passed it on."""
    server, offered = _address_option(message, _OPTION_SERVER), be32(message, _OFFERED_AT)
    if not (server and offered):  # A boot server offers no address.
        return
    event = add_announcement(engine, flow, _LEASE_OFFER, side, 0, IPV4_PREFIX | server)
    event.value, event.transaction = engine.segment.sender, mix(0, transaction) & 0xFFFFFFFF
    event.address = offered & (_address_option(message, _OPTION_MASK) or 0xFFFFFF00)
    event.code = _address_option(message, _OPTION_ROUTER)
    at, size = _option(message, _OPTION_NAME_SERVERS)
    set_detail(engine, event, message, at, size - size % 4)


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    has_ports = flow.ends.src_port in _PORTS and flow.ends.dst_port in _PORTS
    if not has_ports or len(message) < _OPTIONS_AT or be32(message, 236) != _COOKIE:
        return NOT_MINE
    at, size = _option(message, _OPTION_MESSAGE_TYPE)
    kind = byte(message, at) if size else 0
    if kind not in (_DISCOVER, _OFFER, _REQUEST, _ACK) or byte(message, 2) != 6:
        return KEEP_READING
    mac, leases = be48(message, 28), shared_memory(engine, _SHARED).leases
    transaction = be32(message, 4) ^ mac << 8
    if kind in (_DISCOVER, _REQUEST):
        _add_request(engine, flow, message, side, mac)
    else:
        _add_offer(engine, flow, message, side, transaction)
    if kind in (_DISCOVER, _OFFER):
        return KEEP_READING
    lease = leases[transaction % len(leases)]
    at, size = _option(message, _OPTION_HOST_NAME)
    if size:
        size -= byte(message, at + size - 1) == 0
        lease.transaction, lease.size = transaction, min(size, len(lease.name))
        copy_bytes(lease.name, 0, message, at, lease.size)
    at, size = _option(message, _OPTION_VENDOR_CLASS)
    if size and kind == _REQUEST:  # It may have no IP address yet, and a relay may speak for it.
        event = state_text(engine, flow, side, DESCRIPTION, message[at : at + size])
        event.src_high, event.src_low = _MAC_HIGH, mac
    address = be32(message, _OFFERED_AT if kind == _ACK else _CLIENT_AT)
    if address and kind == _ACK:
        add_announcement(engine, flow, _HARDWARE, side, 0, IPV4_PREFIX | address).value = mac
    if address and lease.transaction == transaction and lease.size:
        event = add_announcement(engine, flow, _HOST_NAME, side, 0, IPV4_PREFIX | address)
        set_text(engine, event, lease.name, 0, lease.size)
    return KEEP_READING


DHCP = Protocol("dhcp", Application.DHCP, udp=_PORTS, read=read, shared=_SHARED)
