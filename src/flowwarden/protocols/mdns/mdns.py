"""A response's address records, and what its TXT records say of the device. RFC 6762 and 6763."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_announcement, hash_text, set_text
from flowwarden.packets.lines import has_text
from flowwarden.packets.packet import CLIENT, Bytes, Record
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, Protocol
from flowwarden.packets.wire import be16, be32, be64, byte, constant, find_byte
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.dns.dns_syntax import HEADER_BYTES, IS_RESPONSE, name_end, read_record
from flowwarden.records import IPV4_PREFIX, Application, EventKind

_HOST_NAME, _PORT, _POINTER = EventKind.HOST_NAME.value, 5353, 0xC0
_TXT, _EQUALS = 16, ord("=")
# No standard names these. They are the keys of Apple's, Google's and printers' services, and
# what other makers commonly choose.
_KEYS = {
    **dict.fromkeys((b"model", b"md", b"am", b"ty", b"usb_mdl", b"modelname"), stated.MODEL),
    **dict.fromkeys((b"manufacturer", b"vendor", b"usb_mfg", b"mfg"), stated.VENDOR),
    **dict.fromkeys((b"fv", b"fw", b"fwver", b"fw_ver", b"fw_version"), stated.FIRMWARE),
    **dict.fromkeys((b"firmware", b"fwversion", b"firmware_version"), stated.FIRMWARE),
    **dict.fromkeys((b"sn", b"serial", b"serialnumber", b"serial_number"), stated.SERIAL),
}
_KEY_TEXT, _KEY_STARTS = constant(b"".join(_KEYS)), np.cumsum([0, *map(len, _KEYS)])
_FIELDS = np.array(list(_KEYS.values()))


@kernel
def _first_label(message: Bytes, at: int) -> tuple[int, int]:
    """Its start and size."""
    if byte(message, at) >= _POINTER:
        at = be16(message, at) & 0x3FFF
    size = byte(message, at) if at < len(message) else 0
    is_whole = size < 64 and at + 1 + size <= len(message)
    return (at + 1, size) if is_whole else (0, 0)


@kernel
def _known_key(pair: Bytes) -> int:
    """Its index, or -1."""
    size = find_byte(pair, 0, _EQUALS)
    for index in range(len(_FIELDS)):
        key = _KEY_TEXT[_KEY_STARTS[index] : _KEY_STARTS[index + 1]]
        if len(key) == size and has_text(pair, 0, key):
            return index
    return -1


@kernel
def _describe(engine: Record, flow: Record, side: int, instance: int, pairs: Bytes) -> None:
    """One host may speak for several instances of a service, as a print server does."""
    at = 0
    while at < len(pairs) and at + 1 + byte(pairs, at) <= len(pairs):
        pair, at = pairs[at + 1 : at + 1 + byte(pairs, at)], at + 1 + byte(pairs, at)
        index, value = _known_key(pair), pair[find_byte(pair, 0, _EQUALS) + 1 :]
        if index >= 0 and len(value):
            event = stated.state_text(engine, flow, side, _FIELDS[index], value)
            event.area = instance + index & 0xFFFF


@kernel
def _name_host(
    engine: Record, flow: Record, side: int, message: Bytes, at: int, address: Bytes
) -> None:
    start, size = _first_label(message, at)
    if not size:
        return
    if len(address) == 4:
        high, low = 0, IPV4_PREFIX | be32(address, 0)
    else:
        high, low = be64(address, 0), be64(address, 8)
    event = add_announcement(engine, flow, _HOST_NAME, side, high, low)
    set_text(engine, event, message, start, size)


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    if len(message) < HEADER_BYTES:
        return NOT_MINE
    port = flow.ends.src_port if side == CLIENT else flow.ends.dst_port
    if port != _PORT or not be16(message, 2) & IS_RESPONSE:
        return KEEP_READING
    questions, at = be16(message, 4), HEADER_BYTES
    for index in range(questions + be16(message, 6) + be16(message, 8) + be16(message, 10)):
        if at >= len(message):
            break
        if index < questions:
            at = name_end(message, at) + 4
            continue
        address, end = read_record(message, at)
        fields = name_end(message, at)
        if len(address):
            _name_host(engine, flow, side, message, at, address)
        elif fields + 10 < end and be16(message, fields) == _TXT:
            start, size = _first_label(message, at)
            instance = hash_text(message, start, size)
            _describe(engine, flow, side, instance, message[fields + 10 : end])
        at = end
    return KEEP_READING


MDNS = Protocol("mdns", Application.MDNS, title="mDNS", udp=(_PORT,), read=read)
