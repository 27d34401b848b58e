"""DCP frames: a header of twelve bytes, and blocks. PROFINET's cyclic frames are not read."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import KEEP_READING, NOT_MINE, EtherType, Protocol
from flowwarden.packets.wire import be16, be32, byte
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.operation_writing import add_item, add_request, add_result, name_request
from flowwarden.protocols.profinet import profinet_vocabulary as codes
from flowwarden.protocols.statement_writing import append_dotted, append_text, state_text
from flowwarden.protocols.vocabulary import VARIANT
from flowwarden.records import Application

_HEADER_SIZE, _FRAME_IDS = 12, range(0xFEFC, 0xFF00)
_IS_RESPONSE, _IS_NOT_SUPPORTED = 1, 4
_QUALIFIER = 2  # bytes before a block's value, except in a request to identify
# An IO controller, a supervisor and an IO device
_ROLES = ((2, stated.CONTROLLER), (8, stated.ENGINEERING), (1, stated.FIELD_DEVICE))
_EFFECTS = codes.PROFINET_VOCABULARY.effects()


@kernel
def _block(blocks: Bytes, at: int) -> tuple[int, Bytes, int]:
    """Its option and suboption, its content, and where the next begins."""
    size = be16(blocks, at + 2)
    return be16(blocks, at), blocks[at + 4 : at + 4 + size], at + 4 + size + size % 2


@kernel
def _read_set(engine: Record, flow: Record, side: int, blocks: Bytes, transaction: int) -> None:
    at = index = 0
    while at + 4 <= len(blocks):
        option, content, at = _block(blocks, at)
        if option in (codes.BEGIN, codes.END):
            continue
        event, value = add_item(engine, flow, side, 0, index), content[_QUALIFIER:]
        index += 1
        name_request(event, _EFFECTS, codes.SET + VARIANT * option, transaction)
        if option == codes.NAME_OF_STATION:
            append_text(engine, event, value)
        elif option in (codes.IP_ADDRESS, codes.FULL_IP_SUITE):
            append_dotted(engine, event, value[:4])


@kernel
def _read_description(engine: Record, flow: Record, side: int, blocks: Bytes) -> int:
    """What the sender says of itself. Returns the first error among the blocks, or 0."""
    at = error = 0
    while at + 4 <= len(blocks):
        option, content, at = _block(blocks, at)
        value = content[_QUALIFIER:]
        if not len(value):
            continue
        if option == codes.RESPONSE:
            error = error or byte(value, 0)
        elif option == codes.TYPE_OF_STATION:
            state_text(engine, flow, side, stated.MODEL, value)
        elif option == codes.NAME_OF_STATION:
            state_text(engine, flow, side, stated.NAME, value)
        elif option == codes.DEVICE_ROLE:
            stated.state_role(engine, flow, side, byte(value, 0), _ROLES)
        elif option in (codes.IP_ADDRESS, codes.FULL_IP_SUITE) and len(value) >= 4:
            stated.add_statement(engine, flow, side, stated.ADDRESS).value = be32(value, 0)
    return error


@kernel
def read(engine: Record, flow: Record, state: Record, frame: Bytes, side: int) -> int:
    if len(frame) < _HEADER_SIZE:
        return NOT_MINE
    service, kind, transaction = byte(frame, 2), byte(frame, 3), be32(frame, 4)
    blocks = frame[_HEADER_SIZE : _HEADER_SIZE + be16(frame, 10)]
    if kind & _IS_RESPONSE:
        error = _read_description(engine, flow, side, blocks)
        event = add_result(
            engine, flow, side, codes.NOT_SUPPORTED if kind & _IS_NOT_SUPPORTED else error
        )
        name_request(event, _EFFECTS, service, transaction)
    elif service == codes.SET:
        _read_set(engine, flow, side, blocks, transaction)
    else:
        event = add_request(engine, flow, side, 0)
        name_request(event, _EFFECTS, service, transaction)
        if service == codes.HELLO:
            _read_description(engine, flow, side, blocks)
        elif service == codes.IDENTIFY and len(blocks) >= 4:
            option, sought, _ = _block(blocks, 0)
            if option in (codes.NAME_OF_STATION, codes.ALIAS):
                append_text(engine, event, sought)
    return KEEP_READING


PROFINET = Protocol(
    "profinet",
    Application.PROFINET,
    title=codes.PROFINET_VOCABULARY.title,
    ethertypes=(EtherType(0x8892, _FRAME_IDS),),
    read=read,
    is_industrial=True,
)
