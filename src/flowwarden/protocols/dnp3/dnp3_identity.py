"""An outstation's device attributes (group 0), in a response that begins with one.

They are read byte by byte, since checksums and frames cut them at any place.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.wire import byte, le16
from flowwarden.protocols import statement_writing as stated

_TEXT_SIZE = 38  # what a flow's state has room for
ATTRIBUTE = layout(
    gathered="i2",  # bytes of this object so far
    header_size="i2",  # with the value's type and length
    size="i2",
    field="i2",
    is_reading="?",
    text=("u1", _TEXT_SIZE),
)
_DATA, _COUNTED_IN_HEADER, _BLOCK, _CHECKSUM, _SOURCE = 10, 5, 16, 2, 6
_IS_FIRST, _FUNCTION, _OBJECTS, _RESPONSE, _STRING = 0x40, 2, 5, 129, 1
_FIELDS = np.zeros(256, np.int64)  # by variation
_FIELDS[[242, 247, 248]] = stated.FIRMWARE, stated.NAME, stated.SERIAL
_FIELDS[[250, 252]] = stated.MODEL, stated.VENDOR
_HEADER_SIZES = np.zeros(256, np.int64)  # by qualifier
_HEADER_SIZES[[0x00, 0x17, 0x01, 0x28]] = 7, 7, 9, 9


@kernel
def _take(attribute: Record, value: int) -> bool:
    """Whether that was the object's last byte."""
    at, header_size = attribute.gathered, attribute.header_size
    attribute.gathered += 1
    if at == 0:
        attribute.is_reading = value == 0
    elif at == 1:
        attribute.field = _FIELDS[value]
    elif at == 2:
        attribute.header_size, attribute.is_reading = _HEADER_SIZES[value], _HEADER_SIZES[value] > 0
    elif at == header_size - 1:
        attribute.size = value
    elif at >= header_size:
        if at - header_size < _TEXT_SIZE:
            attribute.text[at - header_size] = value
    elif at >= header_size - 3 and value != (_STRING if at == header_size - 2 else 0):
        attribute.field = 0  # not text, or of a maker's own set
    return at > 2 and at >= header_size - 1 and at + 1 == header_size + attribute.size


@kernel
def read_attributes(
    engine: Record, flow: Record, side: int, attribute: Record, frame: Bytes
) -> None:
    """Of a link frame with data, from an outstation."""
    first = 1
    if byte(frame, _DATA) & _IS_FIRST:
        first, attribute.gathered = _OBJECTS, 0
        is_long_enough = len(frame) > _DATA + _OBJECTS
        attribute.is_reading = is_long_enough and byte(frame, _DATA + _FUNCTION) == _RESPONSE
    for index in range(first, byte(frame, 2) - _COUNTED_IN_HEADER):
        at = _DATA + index + _CHECKSUM * (index // _BLOCK)
        attribute.is_reading &= at < len(frame)
        if not attribute.is_reading:
            return
        if _take(attribute, byte(frame, at)):
            attribute.gathered = 0
            if attribute.field:
                text = attribute.text[: attribute.size]
                event = stated.state_text(engine, flow, side, attribute.field, text)
                event.unit = le16(frame, _SOURCE)
