"""The SERVER header of a UPnP device's announcements. UPnP Device Architecture 2.0, 1.2."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import hash_text
from flowwarden.packets.lines import has_text
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, Opening, Protocol
from flowwarden.packets.wire import constant, find_byte
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.statement_writing import state_text
from flowwarden.protocols.text_fields import trimmed
from flowwarden.records import UDP, Application

_NOTIFY, _ANSWER, _SEARCH = map(constant, (b"notify * ", b"http/1.1 200", b"m-search * "))
_SERVER, _NAME = constant(b"server:"), constant(b"usn:")
_GATEWAY = constant(b"urn:schemas-upnp-org:device:internetgatewaydevice")
_PRINTER = constant(b"urn:schemas-upnp-org:device:printer")
_LINE_FEED, _COLON = b"\n:"
_UUID_AT = len("uuid:")


@kernel
def _header(message: Bytes, name: Bytes) -> tuple[int, int]:
    """The start and end of its value."""
    at = 0
    while at < len(message):
        end = find_byte(message, at, _LINE_FEED)
        if end < len(message) and has_text(message, at, name):
            return at + len(name), end
        at = end + 1
    return 0, 0


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    if not (has_text(message, 0, _NOTIFY) or has_text(message, 0, _ANSWER)):
        return KEEP_READING if has_text(message, 0, _SEARCH) else NOT_MINE
    start, end = _header(message, _SERVER)
    server = trimmed(message[start:end])
    start, end = _header(message, _NAME)
    name = trimmed(message[start:end])
    # Such as uuid:ID::TYPE. One host may run several UPnP devices, each with its own software.
    id_end = find_byte(name, min(_UUID_AT, len(name)), _COLON)
    if len(server):
        event = state_text(engine, flow, side, stated.DESCRIPTION, server)
        event.area = hash_text(name, 0, id_end) & 0xFFFF
    if has_text(name, id_end + 2, _GATEWAY):
        state_text(engine, flow, side, stated.ROLE, stated.ROUTER)
    elif has_text(name, id_end + 2, _PRINTER):
        state_text(engine, flow, side, stated.ROLE, stated.PRINTER)
    return KEEP_READING


SSDP = Protocol(
    "ssdp",
    Application.SSDP,
    udp=(1900,),
    # A search is often answered from another port.
    openings=(Opening(b"HTTP/1.1", transports=(UDP,)),),
    read=read,
)
