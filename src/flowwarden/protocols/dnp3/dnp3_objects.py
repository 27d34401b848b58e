"""The sizes and number formats of DNP3's objects, by group and variation."""

import numpy as np

from flowwarden.protocols.number_formats import FLOAT32, FLOAT64, INT16, INT32, UINT16, UINT32

NO_VALUE, TOP_BIT, TOP_BITS, PACKED_BIT, PACKED_BITS = 0, 10, 11, 12, 13  # more formats
SIZE, FORMAT, HAS_FLAGS = range(3)
GROUPS, VARIATIONS = 128, 16
OUTPUT_COMMAND, ANALOG_COMMAND = 12, 41  # Their last byte is a status.
_TIME, _RELATIVE_TIME = 6, 2
_WIDTHS = {INT16: 2, UINT16: 2, INT32: 4, UINT32: 4, FLOAT32: 4, FLOAT64: 8}


def _flagged(kind: int, more: int = 0) -> tuple[int, int, bool]:
    return 1 + _WIDTHS.get(kind, 0) + more, kind, True


def _bare(kind: int, more: int = 0) -> tuple[int, int, bool]:
    return _WIDTHS[kind] + more, kind, False


def _states(kind: int) -> dict[int, tuple[int, int, bool]]:
    return {1: _flagged(kind), 2: _flagged(kind, _TIME), 3: _flagged(kind, _RELATIVE_TIME)}


_ANALOG = (INT32, INT16, FLOAT32, FLOAT64)
_COUNTS = {1: _flagged(UINT32), 2: _flagged(UINT16)}
_COUNT_EVENTS = _COUNTS | {5: _flagged(UINT32, _TIME), 6: _flagged(UINT16, _TIME)}
_ANALOG_EVENTS = {
    **{number: _flagged(kind) for number, kind in zip((1, 2, 5, 6), _ANALOG, strict=True)},
    **{number: _flagged(kind, _TIME) for number, kind in zip((3, 4, 7, 8), _ANALOG, strict=True)},
}
_BY_GROUP = {
    1: {1: (1, PACKED_BIT, False), 2: _flagged(TOP_BIT)},
    2: _states(TOP_BIT),
    3: {1: (1, PACKED_BITS, False), 2: _flagged(TOP_BITS)},
    4: _states(TOP_BITS),
    10: {1: (1, PACKED_BIT, False), 2: _flagged(TOP_BIT)},
    11: _states(TOP_BIT),
    OUTPUT_COMMAND: {1: (11, NO_VALUE, False)},
    20: _COUNTS | {5: _bare(UINT32), 6: _bare(UINT16)},
    21: _COUNT_EVENTS | {9: _bare(UINT32), 10: _bare(UINT16)},
    22: _COUNT_EVENTS,
    23: _COUNT_EVENTS,
    30: {n: _ANALOG_EVENTS[n] for n in (1, 2, 5, 6)} | {3: _bare(INT32), 4: _bare(INT16)},
    32: _ANALOG_EVENTS,
    34: {number: (size, NO_VALUE, False) for number, size in enumerate((2, 4, 4), 1)},
    40: {number: _flagged(kind) for number, kind in enumerate(_ANALOG, 1)},
    ANALOG_COMMAND: {number: _bare(kind, 1) for number, kind in enumerate(_ANALOG, 1)},
    42: _ANALOG_EVENTS,
    50: {number: (_TIME + more, NO_VALUE, False) for number, more in enumerate((0, 4, 0, 5), 1)},
    51: dict.fromkeys((1, 2), (_TIME, NO_VALUE, False)),
    52: dict.fromkeys((1, 2), (2, NO_VALUE, False)),
    80: {1: (1, PACKED_BIT, False)},
}

# An object of size 0 is unknown, so nothing after it can be read.
OBJECTS = np.zeros((GROUPS, VARIATIONS, 3), np.uint8)
for _group, _variations in _BY_GROUP.items():
    for _variation, _object in _variations.items():
        OBJECTS[_group, _variation] = _object
