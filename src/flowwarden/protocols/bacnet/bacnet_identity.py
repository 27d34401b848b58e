"""The properties of a Device object, in replies to ReadProperty and ReadPropertyMultiple."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import be16, be32, byte
from flowwarden.protocols import statement_writing as stated

_DEVICE, _OBJECT_TAG = 8, 0x0C
_LENGTH_FOLLOWS, _OPENS = 5, 6  # in place of a length; and 7 closes
_BOOLEAN, _TEXT = 1, 7  # application tags
_READ_PROPERTY, _READ_SEVERAL = 12, 14
_UTF_8, _LATIN_1 = 0, 5
_FIELDS = np.zeros(512, np.int64)  # by property
_FIELDS[[77, 121, 70]] = stated.NAME, stated.VENDOR, stated.MODEL
_FIELDS[[44, 372]] = stated.FIRMWARE, stated.SERIAL


@kernel
def _content(data: Bytes, at: int) -> tuple[int, int]:
    """Where the content of the tag at `at` starts and ends. ASHRAE 135, 20.2.1."""
    tag = byte(data, at)
    size, at = tag & 7, at + (2 if tag >> 4 == 15 else 1)
    if size >= _OPENS or tag >> 3 == _BOOLEAN << 1:
        return at, at
    if size == _LENGTH_FOLLOWS and at < len(data):
        size, at = byte(data, at), at + 1
        if size >= 254:
            size, at = be16(data, at) if size == 254 and at + 2 <= len(data) else len(data), at + 2
    return at, at + size


@kernel
def read_properties(engine: Record, flow: Record, side: int, service: int, data: Bytes) -> None:
    """Only a reply whose first object is the Device is read."""
    if service not in (_READ_PROPERTY, _READ_SEVERAL):
        return
    # The tag that holds a property's number, and how deeply its value is nested
    property_tag, value_depth = (1, 1) if service == _READ_PROPERTY else (2, 2)
    at = depth = field = 0
    while at < len(data):
        tag = byte(data, at)
        start, at = _content(data, at)
        if at > len(data):
            return
        if tag & 7 >= _OPENS:
            depth += 1 if tag & 7 == _OPENS else -1
        elif depth == 0 and tag == _OBJECT_TAG and be32(data, start) >> 22 != _DEVICE:
            return
        elif depth == value_depth - 1 and tag >> 3 == property_tag << 1 | 1 and start < at:
            number = byte(data, start) if at - start == 1 else be16(data, start)
            field = _FIELDS[number] if number < len(_FIELDS) else 0
        elif depth == value_depth and tag >> 3 == _TEXT << 1 and field and start < at:
            is_readable = byte(data, start) in (_UTF_8, _LATIN_1)
            stated.state_text(engine, flow, side, field, data[start + 1 : at * is_readable])
