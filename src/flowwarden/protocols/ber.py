"""ASN.1's Basic Encoding Rules (ITU-T X.690), for the kernels of MMS and GOOSE.

An element that runs past the end of the data is cut to it, so the start of a message that was
only partly captured can still be read.
"""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes
from flowwarden.packets.wire import byte
from flowwarden.protocols.number_formats import signed

NO_ELEMENT = -1
CONSTRUCTED = 0x20
INTEGER, GRAPHIC_STRING, VISIBLE_STRING, SEQUENCE = 0x02, 0x19, 0x1A, 0x30
_NUMBER_FOLLOWS, _LONG_FORM = 0x1F, 0x80


@kernel
def element(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The tag of the element at `at`, and the start and end of its content.

    A tag is its first byte. A number of 31 or more, which follows that byte, stands above it.
    """
    if at + 2 > end:
        return NO_ELEMENT, end, end
    tag, at = byte(data, at), at + 1
    if tag & _NUMBER_FOLLOWS == _NUMBER_FOLLOWS:
        number, goes_on = 0, True
        while goes_on and at < end:
            number = (number << 7 | byte(data, at) & 0x7F) & 0xFFFF
            goes_on, at = byte(data, at) >= 0x80, at + 1
        tag |= number << 8
    if at >= end:
        return NO_ELEMENT, end, end
    size, at = byte(data, at), at + 1
    if size == _LONG_FORM:  # indefinite: taken to fill what holds it
        return tag, at, end
    if size > _LONG_FORM:
        size_end, size = at + size - _LONG_FORM, 0
        if size_end > end:
            return NO_ELEMENT, end, end
        while at < size_end:
            size, at = min(size << 8 | byte(data, at), end), at + 1
    return tag, at, min(at + size, end)


@kernel
def tag_number(tag: int) -> int:
    return tag >> 8 if tag & _NUMBER_FOLLOWS == _NUMBER_FOLLOWS else tag & _NUMBER_FOLLOWS


@kernel
def find(data: Bytes, at: int, end: int, wanted: int) -> tuple[int, int]:
    """The content of the first element with this tag, among those from `at`; empty if none."""
    while at < end:
        tag, start, at = element(data, at, end)
        if tag == wanted:
            return start, at
    return end, end


@kernel
def unsigned(data: Bytes, start: int, end: int) -> int:
    """The low 32 bits."""
    number = 0
    for at in range(start, end):
        number = (number << 8 | byte(data, at)) & 0xFFFFFFFF
    return number


@kernel
def integer(data: Bytes, start: int, end: int) -> float:
    """Signed, and as a float, so that no size overflows."""
    number = float(signed(byte(data, start), 8)) if start < end else 0.0
    for at in range(start + 1, min(end, start + 9)):
        number = number * 256 + byte(data, at)
    return number
