"""One MMS PDU: its service, the first object that it names, and its outcome. ISO 9506-2."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.lines import has_text
from flowwarden.packets.packet import CLIENT, SERVER, Bytes, Record
from flowwarden.packets.wire import be16, byte, constant, find_byte, word
from flowwarden.protocols import ber
from flowwarden.protocols import statement_writing as stated
from flowwarden.protocols.mms import mms_vocabulary as codes
from flowwarden.protocols.number_formats import wide
from flowwarden.protocols.operation_writing import (
    MAX_VALUES,
    add_item,
    add_request,
    add_result,
    name_request,
)
from flowwarden.protocols.statement_writing import append_text, state_text
from flowwarden.protocols.vocabulary import VARIANT

REQUEST, RESPONSE, ERROR, REPORT, REJECT = range(0xA0, 0xA5)
INITIATE, INITIATED, NOT_INITIATED, CANCEL, CONCLUDE, CONCLUDED = 0xA8, 0xA9, 0xAA, 0x85, 0x8B, 0x8C
_FIRST, _SECOND, _THIRD = 0xA0, 0xA1, 0xA2  # constructed fields, by their position
_FAILURE, _TEXT_VALUE, _CONTEXT = 0x80, 0x8A, 0x80
_NO_INVOKE_ID = 0xFFFFFFFF
_BY_HANDLE = (30, 31, 73, 74)  # These name a file or an upload by a number that may look like text.
_EFFECTS = codes.MMS_VOCABULARY.effects()
_CONSTRAINTS = np.array([(word(name), number) for name, number in codes.CONSTRAINTS.items()])
_DOLLAR, _SLASH = ord("$"), constant(b"/")
_SELECT, _CANCEL = constant(b"$sbow"), constant(b"$cancel")
# The nameplate of an IEC 61850 device
_VENDOR, _MODEL = constant(b"$phynam$vendor"), constant(b"$phynam$model")
_SOFTWARE, _SERIAL = constant(b"$phynam$swrev"), constant(b"$phynam$sernum")


@kernel
def _is_name(data: Bytes, tag: int, start: int, end: int) -> bool:
    """Some services tag a name by its position alone, as they do numbers and flags."""
    if tag in (ber.VISIBLE_STRING, ber.GRAPHIC_STRING):
        return True
    at = start
    while at < end and 0x20 <= byte(data, at) < 0x7F:
        at += 1
    return tag & _CONTEXT != 0 and start + 1 < at == end


@kernel
def _first_name(data: Bytes, at: int, end: int) -> tuple[Bytes, Bytes]:
    """Its domain, if it has one, and the name itself."""
    while at < end:
        tag, start, at = ber.element(data, at, end)
        if tag & ber.CONSTRUCTED:
            at = start
        elif _is_name(data, tag, start, at):
            following, item, item_end = ber.element(data, at, end)
            if tag == following == ber.VISIBLE_STRING:
                return data[start:at], data[item:item_end]
            return data[:0], data[start:at]
    return data[:0], data[:0]


@kernel
def _ends_with(name: Bytes, ending: Bytes) -> bool:
    return has_text(name, len(name) - len(ending), ending)


@kernel
def _write_variant(name: Bytes) -> int:
    at = find_byte(name, 0, _DOLLAR) + 1
    if at + 2 == len(name) or (at + 2 < len(name) and byte(name, at + 2) == _DOLLAR):
        for row in range(len(_CONSTRAINTS)):
            if _CONSTRAINTS[row, 0] == be16(name, at):
                number = _CONSTRAINTS[row, 1]
                if number == codes.OPERATE and _ends_with(name, _SELECT):
                    return codes.SELECT
                is_cancel = number == codes.OPERATE and _ends_with(name, _CANCEL)
                return codes.CANCEL_COMMAND if is_cancel else number
    return 0


@kernel
def _variables(pdu: Bytes, service: int, at: int, end: int) -> tuple[int, int, int]:
    """How many a read or a write lists, and where that list lies. None if it names a data set."""
    if service == codes.READ:
        at, end = ber.find(pdu, at, end, _SECOND)
    tag, start, end = ber.element(pdu, at, end)
    count, at = 0, start
    while tag == _FIRST and at < end:
        count, at = count + 1, ber.element(pdu, at, end)[2]
    return count, start, end


@kernel
def _nameplate_field(name: Bytes) -> int:
    if _ends_with(name, _VENDOR):
        return stated.VENDOR
    if _ends_with(name, _MODEL):
        return stated.MODEL
    if _ends_with(name, _SOFTWARE):
        return stated.FIRMWARE
    return stated.SERIAL if _ends_with(name, _SERIAL) else 0


@kernel
def _service(pdu: Bytes) -> tuple[int, int, int, int, int]:
    """The invoke id; the service's number or -1; where its element, and its content, lie."""
    _, start, at = ber.element(pdu, 0, len(pdu))
    invoke_id = ber.unsigned(pdu, start, at)
    tag, start, end = ber.element(pdu, at, len(pdu))
    if tag == ber.SEQUENCE:  # modifiers
        at = end
        tag, start, end = ber.element(pdu, at, len(pdu))
    return invoke_id, -1 if tag == ber.NO_ELEMENT else ber.tag_number(tag), at, start, end


@kernel
def _read_request(engine: Record, flow: Record, state: Record, pdu: Bytes, side: int) -> None:
    invoke_id, service, at, start, end = _service(pdu)
    if service < 0:
        return
    count = 0
    if service in (codes.READ, codes.WRITE):
        count, at, end = _variables(pdu, service, start, end)
    elif service in _BY_HANDLE:
        end = at
    for index in range(max(min(count, MAX_VALUES), 1) if service == codes.WRITE else 1):
        following = ber.element(pdu, at, end)[2] if count else end
        domain, name = _first_name(pdu, at, following)
        event = add_item(engine, flow, CLIENT if service in codes.FETCHES else side, count, index)
        number = _write_variant(name) if service == codes.WRITE else 0
        name_request(event, _EFFECTS, service + VARIANT * number, invoke_id)
        append_text(engine, event, domain)
        append_text(engine, event, _SLASH[: min(len(domain), 1)])
        append_text(engine, event, name)
        at = following
    if service == codes.READ and count == 1 and _nameplate_field(name):
        state.nameplate_field, state.nameplate_id = _nameplate_field(name), invoke_id
        state.nameplate_of = event.text_hash & 0xFFFF


@kernel
def _read_identity(engine: Record, flow: Record, side: int, fields: Bytes) -> None:
    for number, field in enumerate((stated.VENDOR, stated.MODEL, stated.FIRMWARE)):
        start, end = ber.find(fields, 0, len(fields), _CONTEXT + number)
        state_text(engine, flow, side, field, fields[start:end])


@kernel
def _read_response(engine: Record, flow: Record, state: Record, pdu: Bytes, side: int) -> None:
    invoke_id, service, _, at, end = _service(pdu)
    error = 0
    if service == codes.IDENTIFY:
        _read_identity(engine, flow, side, pdu[at:end])
    elif service in (codes.READ, codes.WRITE):
        if service == codes.READ:
            at, end = ber.find(pdu, at, end, _SECOND)
        tag, start, end = ber.element(pdu, at, end)
        if tag == _FAILURE:
            error = codes.ACCESS_ERROR + (ber.unsigned(pdu, start, end) & 0xFF)
        elif tag == _TEXT_VALUE and state.nameplate_field and state.nameplate_id == invoke_id:
            said = state_text(engine, flow, side, wide(state.nameplate_field), pdu[start:end])
            said.area, state.nameplate_field = state.nameplate_of, 0
    event = add_result(engine, flow, SERVER if service in codes.FETCHES else side, error)
    name_request(event, _EFFECTS, max(service, 0), invoke_id)


@kernel
def _read_failure(engine: Record, flow: Record, tag: int, pdu: Bytes, side: int) -> None:
    error = codes.REJECTED
    if tag == ERROR:
        start, end = ber.find(pdu, 0, len(pdu), _THIRD)
        start, end = ber.find(pdu, start, end, _FIRST)
        error = codes.SERVICE_ERROR + (byte(pdu, start) & 0xF if start < end else 0)
    start, end = ber.find(pdu, 0, len(pdu), _CONTEXT)
    add_result(engine, flow, side, error).transaction = ber.unsigned(pdu, start, end)


@kernel
def read_pdu(engine: Record, flow: Record, state: Record, tag: int, pdu: Bytes, side: int) -> None:
    """`pdu` is the content of the element with that tag. A server's reports are passed over."""
    if tag == REQUEST:
        _read_request(engine, flow, state, pdu, side)
    elif tag == RESPONSE:
        _read_response(engine, flow, state, pdu, side)
    elif tag in (ERROR, REJECT):
        _read_failure(engine, flow, tag, pdu, side)
    elif tag in (INITIATE, CONCLUDE, CANCEL):
        code = codes.CANCEL + ber.tag_number(tag) - ber.tag_number(CANCEL)
        name_request(add_request(engine, flow, side, 0), _EFFECTS, code, _NO_INVOKE_ID)
    elif tag in (INITIATED, NOT_INITIATED, CONCLUDED):
        event = add_result(engine, flow, side, codes.REJECTED if tag == NOT_INITIATED else 0)
        code = codes.CONCLUDE if tag == CONCLUDED else codes.INITIATE
        name_request(event, _EFFECTS, code, _NO_INVOKE_ID)
