"""The built-in types of OPC UA's binary encoding. OPC 10000-6, 5.2.

Each `past_` kernel returns the offset after a value. Once that is beyond the data, it stays there.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import byte, constant, le16, le32
from flowwarden.protocols.opcua import opcua_vocabulary as codes
from flowwarden.protocols.operation_writing import set_subject
from flowwarden.protocols.statement_writing import append_number, append_text

_TWO_BYTES, _FOUR_BYTES, _NUMERIC, _STRING, _GUID, _OPAQUE = range(6)  # encodings of a node id
_ENCODING, _HAS_SERVER, _HAS_URI = 0x3F, 0x40, 0x80
_FIXED_SIZES = np.array([2, 4, 7, 0, 19, 0])
_GUID_ORDER = np.array([3, 2, 1, 0, 5, 4, 7, 6, *range(8, 16)])
_DASH, _LONGEST_OPAQUE = constant(b"-"), 32
_HAS_TEXT, _HAS_STATUS, _HAS_INNER = 0x10, 0x20, 0x40  # in a diagnostic's mask
# The sizes of the built-in types, by their number; 0 where it varies
_SIZES = np.array([0, 1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 0, 8, 16, 0, 0, 0, 0, 4] + [0] * 44)
_STRINGS, _NODES, _QUALIFIED_NAME, _LOCALIZED_TEXT, _EXTENSION = (12, 15, 16), (17, 18), 20, 21, 22
_IS_ARRAY, _HAS_DIMENSIONS = 0x80, 0x40
_AFTER_VALUE = np.array([0, 4, 8, 8, 2, 2])  # a data value's fields, by their bit in its mask


@kernel
def count_at(data: Bytes, at: int) -> int:
    """The length of a string or an array. A null one is negative on the wire, and 0 here."""
    count = le32(data, at) if at + 4 <= len(data) else 0
    return count if count < 1 << 31 else 0


@kernel
def past_string(data: Bytes, at: int) -> int:
    return at + 4 + count_at(data, at)


@kernel
def past_strings(data: Bytes, at: int, each: int) -> int:
    """An array whose elements are `each` strings."""
    left, at = count_at(data, at) * each, at + 4
    while left and at < len(data):
        left, at = left - 1, past_string(data, at)
    return at


@kernel
def past_node(data: Bytes, at: int) -> int:
    if at >= len(data) or byte(data, at) & _ENCODING > _OPAQUE:
        return len(data) + 1
    flags = byte(data, at)
    size = _FIXED_SIZES[flags & _ENCODING]
    at = at + size if size else past_string(data, at + 3)
    at = past_string(data, at) if flags & _HAS_URI else at
    return at + 4 if flags & _HAS_SERVER else at


@kernel
def past_extension(data: Bytes, at: int) -> int:
    at = past_node(data, at)
    return past_string(data, at + 1) if at < len(data) and byte(data, at) else at + 1


@kernel
def past_diagnostic(data: Bytes, at: int) -> int:
    mask = _HAS_INNER
    while mask & _HAS_INNER and at < len(data):
        mask, at = byte(data, at), at + 1
        for bit in range(4):
            at += 4 * (mask >> bit & 1)
        at = past_string(data, at) if mask & _HAS_TEXT else at
        at += 4 if mask & _HAS_STATUS else 0
    return at


@kernel
def _past_scalar(data: Bytes, at: int, kind: int) -> int:
    """A variant inside a variant is not followed."""
    if kind in _STRINGS or kind == _QUALIFIED_NAME:
        return past_string(data, at + 2 * (kind == _QUALIFIED_NAME))
    if kind == _LOCALIZED_TEXT:
        end = past_string(data, at + 1) if byte(data, at) & 1 else at + 1
        return past_string(data, end) if byte(data, at) & 2 else end
    if kind == _EXTENSION:
        return past_extension(data, at)
    return past_node(data, at) if kind in _NODES else len(data) + 1


@kernel
def _past_variant(data: Bytes, at: int) -> int:
    if at >= len(data):
        return at + 1
    flags, kind, at = byte(data, at), byte(data, at) & _ENCODING, at + 1
    left = count_at(data, at) if flags & _IS_ARRAY else int(kind > 0)
    at += 4 * (flags >= _IS_ARRAY) + left * _SIZES[kind]
    while left and not _SIZES[kind] and at < len(data):
        left, at = left - 1, _past_scalar(data, at, kind)
    return at + 4 + 4 * count_at(data, at) if flags & _HAS_DIMENSIONS else at


@kernel
def past_variants(data: Bytes, at: int) -> int:
    left, at = count_at(data, at), at + 4
    while left and at < len(data):
        left, at = left - 1, _past_variant(data, at)
    return at


@kernel
def past_data_value(data: Bytes, at: int) -> int:
    mask, at = byte(data, at) if at < len(data) else 0, at + 1
    at = _past_variant(data, at) if mask & 1 else at
    for bit in range(len(_AFTER_VALUE)):
        at += _AFTER_VALUE[bit] * (mask >> bit & 1)
    return at


@kernel
def numeric_node(data: Bytes, at: int) -> tuple[int, int]:
    """Its namespace and number, or -1 twice."""
    if past_node(data, at) > len(data):
        return -1, -1
    encoding = byte(data, at) & _ENCODING
    if encoding == _TWO_BYTES:
        return 0, byte(data, at + 1)
    if encoding == _FOUR_BYTES:
        return byte(data, at + 1), le16(data, at + 2)
    return (le16(data, at + 1), le32(data, at + 3)) if encoding == _NUMERIC else (-1, -1)


@kernel
def set_node(engine: Record, event: Record, data: Bytes, at: int) -> None:
    """Make the node id at `at` the subject of the newest event."""
    if past_node(data, at) > len(data):
        return
    namespace, number = numeric_node(data, at)
    if number >= 0:
        set_subject(event, namespace, codes.NUMERIC, number)
        return
    encoding = byte(data, at) & _ENCODING
    set_subject(event, le16(data, at + 1), codes.STRING + encoding - _STRING, 0)
    if encoding == _STRING:
        append_text(engine, event, data[at + 7 : past_string(data, at + 3)])
    elif encoding == _GUID:
        for index in range(len(_GUID_ORDER)):
            append_text(engine, event, _DASH[: int(index in (4, 6, 8, 10))])
            append_number(engine, event, byte(data, at + 3 + _GUID_ORDER[index]), 16, 2)
    else:
        for index in range(min(count_at(data, at + 3), _LONGEST_OPAQUE)):
            append_number(engine, event, byte(data, at + 7 + index), 16, 2)
