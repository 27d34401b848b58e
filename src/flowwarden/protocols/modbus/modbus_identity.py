"""The reply to Read Device Identification. Modbus Application Protocol 1.1b3, 6.21."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import byte
from flowwarden.protocols import statement_writing as stated

_IDENTIFICATION, _OBJECTS = 14, 6
# By object: the vendor, product code, revision, vendor's URL, product name and model name
_FIELDS = np.array([stated.VENDOR, stated.MODEL, stated.FIRMWARE, 0, stated.MODEL, stated.MODEL])


@kernel
def read_identification(engine: Record, flow: Record, side: int, unit: int, data: Bytes) -> None:
    """`data` follows the function code."""
    at = _OBJECTS
    while at + 2 <= len(data) and byte(data, 0) == _IDENTIFICATION:
        number, start, at = byte(data, at), at + 2, at + 2 + byte(data, at + 1)
        if number < len(_FIELDS) and _FIELDS[number] and at <= len(data):
            event = stated.state_text(engine, flow, side, _FIELDS[number], data[start:at])
            event.unit, event.area = unit, number
