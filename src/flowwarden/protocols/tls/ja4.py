"""The JA4 fingerprint of a client hello, such as `t13d1516h2_8daaf6152771_e5627efa2ab1`.

By FoxIO's description: https://github.com/FoxIO-LLC/ja4/blob/main/technical_details/JA4.md
"""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.wire import be16, byte, constant, copy_bytes
from flowwarden.protocols.tls import sha256

MAX_CODES = 256  # ciphers, extensions or signature algorithms; with more there is no fingerprint
JA4_BYTES = 36
_CODES = layout(count="i8", values=("i4", MAX_CODES))
HELLO = layout(
    version="i8",
    extension_count="i8",
    has_name="?",
    has_too_many="?",
    first_alpn="i2",  # the first and last byte of the first protocol offered; -1 if none
    last_alpn="i2",
    ciphers=_CODES,
    extensions=_CODES,  # but for the server name and ALPN
    signatures=_CODES,
    text=("u1", 10 * MAX_CODES + sha256.PADDING_BYTES),
    work=sha256.WORK,
    ja4=("u1", JA4_BYTES),
)

_TEMPLATE = constant(b"t00i000000_000000000000_000000000000")
_HEXADECIMAL, _VERSIONS = constant(b"0123456789abcdef"), constant(b"s310111213")
_SSL_3, _TLS_13 = 0x0300, 0x0304
_COMMA, _UNDERSCORE, _NAMED, _ZERO, _NINE, _A, _Z = b",_d09az"


@kernel
def is_grease(code: int) -> bool:
    """The values that clients add at random. RFC 8701."""
    return code & 0x0F0F == 0x0A0A and code >> 8 == code & 0xFF


@kernel
def add_code(hello: Record, codes: Record, code: int, sorts: bool) -> None:
    if is_grease(code):
        return
    if codes.count == MAX_CODES:
        hello.has_too_many = True
        return
    index, codes.count = codes.count, codes.count + 1
    while sorts and index and codes.values[index - 1] > code:
        codes.values[index], index = codes.values[index - 1], index - 1
    codes.values[index] = code


@kernel
def add_codes(hello: Record, codes: Record, listed: Bytes, sorts: bool) -> None:
    for at in range(0, len(listed) - 1, 2):
        add_code(hello, codes, be16(listed, at), sorts)


@kernel
def _write_digits(text: Bytes, at: int, count: int, number: int, base: int) -> None:
    for index in range(at + count - 1, at - 1, -1):
        text[index], number = byte(_HEXADECIMAL, number % base), number // base


@kernel
def _list_codes(text: Bytes, at: int, codes: Record) -> int:
    """Each is followed by a comma. Returns the end."""
    for index in range(codes.count):
        _write_digits(text, at, 4, codes.values[index], 16)
        text[at + 4], at = _COMMA, at + 5
    return at


@kernel
def _is_alphanumeric(value: int) -> bool:
    return _ZERO <= value <= _NINE or _A <= value | 0x20 <= _Z


@kernel
def write_fingerprint(hello: Record) -> None:
    ja4, text = hello.ja4[:], hello.text[:]
    copy_bytes(ja4, 0, _TEMPLATE, 0, JA4_BYTES)
    if _SSL_3 <= hello.version <= _TLS_13:
        copy_bytes(ja4, 1, _VERSIONS, 2 * (hello.version - _SSL_3), 2)
    if hello.has_name:
        ja4[3] = _NAMED
    _write_digits(
        ja4, 4, 4, 100 * min(hello.ciphers.count, 99) + min(hello.extension_count, 99), 10
    )
    if _is_alphanumeric(hello.first_alpn) and _is_alphanumeric(hello.last_alpn):
        ja4[8], ja4[9] = hello.first_alpn, hello.last_alpn
    elif hello.first_alpn >= 0:
        _write_digits(ja4, 8, 2, hello.first_alpn & 0xF0 | hello.last_alpn & 0xF, 16)
    for part in range(2):
        end = _list_codes(text, 0, hello.extensions if part else hello.ciphers)
        if not end:
            continue
        if part:
            text[end - 1] = _UNDERSCORE
            end = _list_codes(text, end, hello.signatures)
        _write_digits(ja4, 11 + 13 * part, 12, sha256.first_48_bits(hello.work, text, end - 1), 16)
