"""HAProxy's PROXY protocol: a line of text in version 1, and a binary header in version 2.

It comes once, before the client's own first byte. Anyone can send one, so it only gives an event;
whether to believe that is decided where the site's proxies are known.
"""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, set_detail
from flowwarden.packets.packet import CLIENT, Bytes, Record, layout
from flowwarden.packets.protocol import HAND_ON, KEEP_READING, NOT_MINE, Opening, Protocol
from flowwarden.packets.wire import be16, be32, be64, byte, copy_bytes, find_byte, word, zero_bytes
from flowwarden.protocols.text_fields import decimal
from flowwarden.records import Application, EventKind

_PROXIED_CLIENT = EventKind.PROXIED_CLIENT.value
_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
_SIGNATURE_START, _SIGNATURE_END = word(_SIGNATURE[:8]), word(_SIGNATURE[8:])
_FIXED_PART, _LONGEST_LINE = 16, 107
_FOR_A_CLIENT, _IPV4, _IPV6 = 0x21, 1, 2  # A health check has 0x20, and names nobody.
_TCP4, _TCP6, _ADDRESS_AT = word(b"TCP4"), word(b"TCP6"), len(b"PROXY TCP4 ")
_LINE_FEED, _SPACE, _DOT, _COLON, _ZERO, _NINE, _SMALL_A, _SMALL_F, _CAPITAL_P = b"\n .:09afP"
_STATE = layout(size="i4", head=("u1", _LONGEST_LINE), address=("u1", 16))


@kernel
def _parse_ipv4(text: Bytes, address: Bytes) -> bool:
    """Into the four bytes of `address`."""
    at = 0
    for index in range(4):
        end = find_byte(text, min(at, len(text)), _DOT)
        if not 0 < end - at <= 3 or not 0 <= decimal(text[at:end]) <= 255:
            return False
        address[index], at = decimal(text[at:end]), end + 1
    return at == len(text) + 1


@kernel
def _hexadecimal(text: Bytes) -> int:
    number = 0 if 0 < len(text) <= 4 else -1
    for at in range(len(text)):
        digit, letter = byte(text, at), byte(text, at) | 0x20
        if number < 0 or not (_ZERO <= digit <= _NINE or _SMALL_A <= letter <= _SMALL_F):
            return -1
        number = number << 4 | (digit - _ZERO if digit <= _NINE else letter - _SMALL_A + 10)
    return number


@kernel
def _parse_ipv6(text: Bytes, address: Bytes) -> bool:
    """RFC 4291, 2.2: "::" stands for zeros, and the end may be an IPv4 address."""
    at, size, zeros_at = 0, 0, -1
    while at < len(text):
        end = find_byte(text, at, _COLON)
        group = _hexadecimal(text[at:end])
        if at == end:
            zeros_at = size
        elif group >= 0 and size < 16:
            address[size], address[size + 1], size = group >> 8, group & 0xFF, size + 2
        elif size <= 12 and _parse_ipv4(text[at:], address[size:]):
            size += 4
        else:
            return False
        at = end + 1
    if zeros_at >= 0:
        copy_bytes(address, zeros_at + 16 - size, address, zeros_at, size - zeros_at)
        zero_bytes(address[zeros_at:], 16 - size)
    return size == 16 or zeros_at >= 0


@kernel
def _read_line(line: Bytes, address: Bytes) -> int:
    """The client's port, or -1. "PROXY TCP4 client server client-port server-port"."""
    if len(line) <= _ADDRESS_AT or be32(line, 6) not in (_TCP4, _TCP6):
        return -1
    end = find_byte(line, _ADDRESS_AT, _SPACE)
    if be32(line, 6) == _TCP4:
        is_sound = _parse_ipv4(line[_ADDRESS_AT:end], address[12:])
    else:
        is_sound = _parse_ipv6(line[_ADDRESS_AT:end], address)
    if not is_sound or end == len(line):
        return -1
    return decimal(line[find_byte(line, end + 1, _SPACE) + 1 :]) & 0xFFFF


@kernel
def _read_binary(header: Bytes, address: Bytes) -> int:
    """The same. Two addresses and two ports follow the fixed part."""
    family = byte(header, 13) >> 4
    size = 4 if family == _IPV4 else 16
    if byte(header, 12) != _FOR_A_CLIENT or family not in (_IPV4, _IPV6):
        return -1
    if len(header) < _FIXED_PART + 2 * size + 4:
        return -1
    copy_bytes(address, 16 - size, header, _FIXED_PART, size)
    return be16(header, _FIXED_PART + 2 * size)


@kernel
def _header_size(head: Bytes) -> int:
    """0 while that is not known, and -1 if this is no header."""
    if byte(head, 0) == _CAPITAL_P:
        end = find_byte(head, 0, _LINE_FEED)
        return end + 1 if end < len(head) else -1 if len(head) == _LONGEST_LINE else 0
    if len(head) < _FIXED_PART:
        return 0
    is_signed = be64(head, 0) == _SIGNATURE_START and be32(head, 8) == _SIGNATURE_END
    return _FIXED_PART + be16(head, 14) if is_signed else -1


@kernel
def read(engine: Record, flow: Record, state: Record, payload: Bytes, side: int) -> int:
    piece, before = engine.piece, state.size
    if side != CLIENT or piece.gap or piece.alone or not len(payload):
        return NOT_MINE
    if before < _LONGEST_LINE:
        copy_bytes(state.head, before, payload, 0, min(len(payload), _LONGEST_LINE - before))
    state.size = before + len(payload)
    head, address = state.head[: min(state.size, _LONGEST_LINE)], state.address[:]
    size = _header_size(head)
    if size <= 0 or size > state.size:
        return NOT_MINE if size < 0 or piece.snapped else KEEP_READING
    address[10] = address[11] = 0xFF  # before an IPv4 address
    is_text = byte(head, 0) == _CAPITAL_P
    port = _read_line(head[:size], address) if is_text else _read_binary(head[:size], address)
    if port >= 0:
        set_detail(engine, add_event(engine, flow, _PROXIED_CLIENT, side, port), address, 0, 16)
    piece.at = size - before
    return HAND_ON


PROXY = Protocol(
    "proxy",
    Application.PROXY,
    openings=tuple(
        Opening(start, sender=CLIENT, first=True) for start in (b"PROXY ", _SIGNATURE[:8])
    ),
    read=read,
    state=_STATE,
    reports_gaps=False,
)
