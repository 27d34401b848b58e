"""What an S7comm-plus request does, from its function and the object that it names."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import be32, byte
from flowwarden.protocols.operation_writing import (
    MAX_VALUES,
    add_item,
    add_request,
    name_request,
    set_subject,
)
from flowwarden.protocols.s7plus import s7plus_vocabulary as codes
from flowwarden.protocols.vocabulary import VARIANT

EFFECTS = codes.S7PLUS_VOCABULARY.effects()
_TEST_JOBS, _TEST_SYSTEM = 7, 11  # objects
_SESSION_CLASS, _SUBSCRIPTION_CLASS = 287, 1001
_WANTED_MODE, _LOCAL_TIME, _SYSTEM_TIME, _CHALLENGE_REPLY, _PASSWORD = 2167, 2415, 2421, 304, 1846
_STOP, _RUN = 1, 3
# Below these are the controller's fixed objects, and above them the project's.
_FIRST_TEMPORARY, _LAST_TEMPORARY = 256, 0x7FFFFFFF
_OBJECT_BEGINS, _ALL_OF_A_KIND = 0xA1, 0xFFFF


@kernel
def varint(data: Bytes, at: int) -> tuple[int, int]:
    """Seven bits in each byte, the highest first; and the offset after it. 0 past the end."""
    number = 0
    for _ in range(5):
        if at >= len(data):
            return 0, len(data)
        number, at = number << 7 | byte(data, at) & 0x7F, at + 1
        if byte(data, at - 1) < 0x80:
            break
    return number & 0xFFFFFFFF, at


@kernel
def _is_temporary(target: int) -> bool:
    """A session, or what lasts no longer than one, such as a subscription."""
    return _FIRST_TEMPORARY <= target <= _LAST_TEMPORARY


@kernel
def _is_code(target: int) -> bool:
    return target >> 16 in (codes.FB, codes.FC, codes.OB) and target & 0xFFFF != _ALL_OF_A_KIND


@kernel
def _is_memory(target: int) -> bool:
    return target >> 16 == codes.DB or codes.INPUTS <= target <= codes.TIMERS


@kernel
def _setting(target: int, attribute: int) -> int:
    """The variant of a request that sets this attribute."""
    if attribute == _WANTED_MODE:
        return codes.MODE
    if _is_temporary(target):
        return codes.PASSWORD if attribute in (_CHALLENGE_REPLY, _PASSWORD) else codes.SESSION
    if _is_memory(target):
        return 0
    if attribute in (_LOCAL_TIME, _SYSTEM_TIME):
        return codes.CLOCK
    return codes.CODE if _is_code(target) else codes.SETTING


@kernel
def _set_one(target: int, body: Bytes) -> int:
    fields, at = varint(body, 4)
    attribute, at = varint(body, at)
    number = _setting(target, attribute)
    if number == codes.MODE and fields == 1:
        mode = varint(body, at + 2)[0]  # past the value's flags and type
        return codes.STOP if mode == _STOP else codes.START if mode == _RUN else number
    return number


@kernel
def _address(body: Bytes, at: int) -> tuple[int, int, int, int]:
    """A checksum of a variable's name, its object, an attribute and a path of ids.

    Returns the object, the attribute, the first id and the offset after them all.
    """
    target, at = varint(body, varint(body, at)[1])
    fields, at = varint(body, at)
    attribute, at = varint(body, at)
    first = varint(body, at)[0] if fields > 1 else 0
    while fields > 1 and at < len(body):
        fields, at = fields - 1, varint(body, at)[1]
    return target, attribute, first, at


@kernel
def _read_items(
    engine: Record, flow: Record, side: int, function: int, sequence: int, body: Bytes
) -> None:
    """Variables, or the attributes of one object. Of a read, only the first is named."""
    is_write = function == codes.SET_SEVERAL
    target = be32(body, 0) if is_write else 0
    count, at = varint(body, 4)
    at = varint(body, at)[1]
    for index in range(max(min(count, MAX_VALUES), 1) if is_write else 1):
        if target:
            owner, variable = target, 0
            attribute, at = varint(body, at)
        else:
            owner, attribute, variable, at = _address(body, at)
        event = add_item(engine, flow, side, count, index)
        number = _setting(owner, attribute) if is_write else 0
        name_request(event, EFFECTS, function + VARIANT * number, sequence)
        area = codes.VARIABLE if variable and _is_memory(owner) else 0
        set_subject(event, variable * area & 0xFFFF, area, 0 if _is_temporary(owner) else owner)
        if at >= len(body):
            return


@kernel
def _creation(event: Record, parent: int, body: Bytes) -> int:
    at = 4
    while at < min(len(body), 24) and byte(body, at) != _OBJECT_BEGINS:
        at += 1
    kind = varint(body, at + 5)[0]
    if _is_temporary(parent) or parent in (_TEST_JOBS, _TEST_SYSTEM):
        if kind == _SESSION_CLASS:
            return codes.SESSION
        return codes.SUBSCRIPTION if kind == _SUBSCRIPTION_CLASS else codes.TEST_JOB
    if at + 5 <= len(body) and not _is_temporary(be32(body, at + 1)):
        event.address = be32(body, at + 1)
    return 0


@kernel
def _describe(event: Record, function: int, body: Bytes) -> int:
    """Set the event's subject, and return the request's variant."""
    target = be32(body, 0)
    event.address = 0 if _is_temporary(target) else target
    if function == codes.CREATE:
        return _creation(event, target, body)
    if function == codes.SET:
        return _set_one(target, body)
    if function == codes.SET_STREAMED:
        return _setting(target, varint(body, 7)[0])  # past an array's flags, type and length
    if function in (codes.EXPLORE, codes.GET, codes.GET_STREAMED) and _is_code(target):
        return codes.CODE
    is_upkeep = function in (codes.DELETE, codes.GET_STREAMED) and _is_temporary(target)
    return codes.SESSION if is_upkeep else 0


@kernel
def read_request(
    engine: Record, flow: Record, side: int, function: int, sequence: int, body: Bytes
) -> None:
    if len(body) >= 4 and function in (codes.SET_SEVERAL, codes.GET_SEVERAL):
        _read_items(engine, flow, side, function, sequence, body)
        return
    event = add_request(engine, flow, side, 0)
    number = _describe(event, function, body) if len(body) >= 4 else 0
    name_request(event, EFFECTS, function + VARIANT * number, sequence)
