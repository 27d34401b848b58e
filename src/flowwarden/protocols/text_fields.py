"""Small parts of the protocols that are text."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes
from flowwarden.packets.wire import byte, slicing_kernel

_SPACE, _ZERO, _NINE = b" 09"
_MOST_DIGITS = 18


@slicing_kernel
def trimmed(text: Bytes) -> Bytes:
    start, end = 0, len(text)
    while start < end and byte(text, start) <= _SPACE:
        start += 1
    while start < end and byte(text, end - 1) <= _SPACE:
        end -= 1
    return text[start:end]


@kernel
def decimal(text: Bytes) -> int:
    """The number that the text begins with, or 0."""
    number = 0
    for index in range(min(len(text), _MOST_DIGITS)):
        if not _ZERO <= byte(text, index) <= _NINE:
            break
        number = 10 * number + byte(text, index) - _ZERO
    return number
