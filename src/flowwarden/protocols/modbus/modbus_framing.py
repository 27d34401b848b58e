"""The two ways in which Modbus is carried on a network.

Modbus/TCP puts a header of six bytes before the unit, function and data. A serial gateway may
pass RTU frames on as they are, with no header and a checksum at the end.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import NEED_MORE, NOT_MINE
from flowwarden.packets.wire import be16, byte, checksum_steps

HEADER, CHECKSUM = 6, 2
UNKNOWN, WITH_HEADER, RTU = range(3)  # a flow's `framing`, by its last message
_LONGEST = 2_048  # The standard's is 260; vendors' own functions go beyond it.
_SHORTEST_RTU, _USUAL_RTU, _LONGEST_RTU = 4, 8, 256
_CHECKSUM_STEPS = checksum_steps(0xA001)
_WRITES_OF_MANY, _READ_WRITE, _EXCEPTION = (15, 16), 23, 0x80

# By function: the sizes that its request or reply always has, and whether one counts its bytes.
_RTU_SIZES = np.zeros((256, 3), np.int64)
_RTU_SIZES[[1, 2, 3, 4]] = 8, 8, True
_RTU_SIZES[[5, 6, 8, *_WRITES_OF_MANY]] = 8, 8, False
_RTU_SIZES[[7, 11, 22]] = (4, 5, False), (4, 8, False), (10, 10, False)
_RTU_SIZES[[12, 17]] = 4, 4, True
_RTU_SIZES[[20, 21, _READ_WRITE]] = 5, 5, True
_RTU_SIZES[_EXCEPTION:] = 5, 5, False


@kernel
def size_by_header(head: Bytes) -> int:
    if len(head) < HEADER:
        return NOT_MINE if len(head) > 2 and byte(head, 2) else NEED_MORE
    length = be16(head, 4)
    return HEADER + length if be16(head, 2) == 0 and 2 <= length <= _LONGEST else NOT_MINE


@kernel
def _checksum(before: int, value: int) -> int:
    return before >> 8 ^ _CHECKSUM_STEPS[(before ^ value) & 0xFF]


@kernel
def has_checksum(frame: Bytes) -> bool:
    checksum = 0xFFFF
    for at in range(len(frame)):
        checksum = _checksum(checksum, byte(frame, at))
    return checksum == 0


@kernel
def _write_size(head: Bytes) -> int:
    """Of a request that writes many items, if its count of bytes fits them; else 0."""
    function = byte(head, 1)
    at = 6 if function in _WRITES_OF_MANY else 10 if function == _READ_WRITE else len(head)
    if at >= len(head):
        return 0
    items = be16(head, at - 2)
    size = (items + 7) // 8 if function == _WRITES_OF_MANY[0] else 2 * items
    return at + 1 + size + CHECKSUM if 0 < size == byte(head, at) else 0


@kernel
def _rtu_size(head: Bytes, framing: int) -> int:
    """Nothing says who asks, so the checksum decides among the sizes that the function allows."""
    if len(head) < _SHORTEST_RTU:
        return NEED_MORE
    function, written = byte(head, 1), _write_size(head)
    short, usual = _RTU_SIZES[function, 0], _RTU_SIZES[function, 1]
    counted = 3 + byte(head, 2) + CHECKSUM if _RTU_SIZES[function, 2] else 0
    longest = max(usual, counted, written) if usual else _LONGEST_RTU if framing == RTU else 0
    checksum = 0xFFFF
    for size in range(1, min(longest, len(head)) + 1):
        checksum = _checksum(checksum, byte(head, size - 1))
        is_allowed = size in (short, usual, counted, written) if usual else size >= _SHORTEST_RTU
        if checksum == 0 and is_allowed:
            return size
    if len(head) < (_USUAL_RTU if function != _READ_WRITE or framing != RTU else 11):
        return NEED_MORE
    is_likely = framing == RTU or (written > 0 and size_by_header(head) == NOT_MINE)
    return (written or longest) if usual and is_likely and longest > len(head) else NOT_MINE


@kernel
def measure(head: Bytes, state: Record) -> int:
    """An RTU request for the first few registers looks just like a header."""
    size = size_by_header(head)
    if size != NOT_MINE and (state.framing == WITH_HEADER or _USUAL_RTU < size == len(head)):
        return size
    rtu_size = _rtu_size(head, state.framing)
    return size if rtu_size == NOT_MINE else rtu_size
