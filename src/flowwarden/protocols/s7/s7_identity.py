"""What an S7 controller says of itself in its status lists: 0x11, the module; 0x1C, its parts."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import be16, byte
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.statement_writing import append_dotted, state_text

_MODULE, _MODULE_RECORD, _COMPONENTS, _COMPONENT_RECORD = 0x11, 28, 0x1C, 34
_HEADER_SIZE = 8  # the list's id, the index asked for, and the size and number of its records
_ORDER_NUMBER, _FIRMWARE = 1, 7  # records of the module
_STATION_NAME, _SERIAL, _TYPE = 1, 5, 7  # and of its components
_VERSION = ord("V")


@kernel
def read_status_list(engine: Record, flow: Record, side: int, data: Bytes) -> None:
    """The upper byte of a list's id only says how much of it was asked for."""
    if len(data) < _HEADER_SIZE or byte(data, 0) > 1:
        return
    which, size = byte(data, 1), be16(data, 4)
    if size != (_MODULE_RECORD if which == _MODULE else _COMPONENT_RECORD):
        return
    for at in range(_HEADER_SIZE, len(data) - size + 1, size):
        index, record = be16(data, at), data[at + 2 : at + size]
        if which == _COMPONENTS and index in (_STATION_NAME, _SERIAL, _TYPE):
            field = (
                stated.MODEL
                if index == _TYPE
                else stated.SERIAL
                if index == _SERIAL
                else stated.NAME
            )
            state_text(engine, flow, side, field, record)
        elif which == _MODULE and index == _ORDER_NUMBER:
            state_text(engine, flow, side, stated.MODEL, record[:20]).area = _MODULE
        elif which == _MODULE and index == _FIRMWARE and byte(record, 22) == _VERSION:
            event = state_text(engine, flow, side, stated.FIRMWARE, record[22:23])
            append_dotted(engine, event, record[23:])
