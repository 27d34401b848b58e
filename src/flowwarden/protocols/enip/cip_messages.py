"""CIP's requests and replies, and those that are packed inside them."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import set_text
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import byte, copy_bytes, le16, le32
from flowwarden.protocols.enip import enip_vocabulary as codes
from flowwarden.protocols.enip import pccc
from flowwarden.protocols.enip.cip_identity import read_all_attributes
from flowwarden.protocols.operation_writing import (
    add_request,
    add_result,
    is_listed,
    name_request,
    set_subject,
)
from flowwarden.protocols.vocabulary import VARIANT, variant

EFFECTS = codes.ENIP_VOCABULARY.effects()
MAX_TAG = 128  # bytes of a tag's name
MAX_PACKED = 255  # services in one message
STATE = np.dtype([("tag", "u1", MAX_TAG)])
_IS_REPLY, _PARTIAL, _GET_ALL = 0x80, 6, 1
_SYMBOL, _KEY, _KEY_SIZE = 0x91, 0x34, 10  # segments of a path
_LOGICAL, _CLASS, _INSTANCE = 0x20, 0x20, 0x24
_SHORTEST_REQUESTER = 7  # bytes of the id that comes before a PCCC message
_LOCKING, _LOCKING_BRIEFLY = variant(0x4B, codes.LOCK), variant(0x4B, codes.BRIEF_LOCK)
_DOT = ord(".")


@kernel
def _read_path(state: Record, path: Bytes) -> tuple[int, int, int]:
    """The class, the instance, and the size of the tag's name, which is left in the state."""
    at = kind = instance = name_size = 0
    while at + 2 <= len(path):
        segment = byte(path, at)
        size = 2 + 2 * (segment & 3)  # of a logical segment
        if segment == _SYMBOL:
            size = min(byte(path, at + 1), len(path) - at - 2, MAX_TAG - name_size - 1)
            if size > 0:
                copy_bytes(state.tag[:], name_size, path, at + 2, size)
                state.tag[name_size + size], name_size = _DOT, name_size + size + 1
            kind, at = codes.TAG, at + 2 + (byte(path, at + 1) + 1 & ~1)
        elif segment == _KEY:
            at += _KEY_SIZE
        elif segment & 0xE0 == _LOGICAL and at + size <= len(path):
            number = byte(path, at + 1) if size == 2 else le16(path, at + 2)
            if segment & ~3 == _CLASS:
                kind = number
            elif segment & ~3 == _INSTANCE:
                instance = le32(path, at + 2) if size == 6 else number
            at += size
        else:
            break
    return kind, instance, max(name_size - 1, 0)


@kernel
def _code(service: int, kind: int) -> int:
    code = service + VARIANT * min(kind, pccc.FIRST - 1)
    is_of_class = service >= codes.FIRST_OF_CLASS or kind == codes.IDENTITY
    return code if is_of_class or is_listed(EFFECTS, code) else service


@kernel
def _name_pccc(event: Record, message: Bytes, transaction: int) -> None:
    number = pccc.request_variant(message) or codes.PCCC
    name_request(event, EFFECTS, codes.EXECUTE_PCCC + VARIANT * number, transaction)
    pccc.set_element(event, message)


@kernel
def read_bare_pccc(engine: Record, flow: Record, side: int, message: Bytes) -> None:
    """Older tools send it with no CIP round it."""
    transaction = le16(message, 2)
    if byte(message, 0) & pccc.IS_REPLY:
        event = add_result(engine, flow, side, pccc.error_of(message))
        name_request(event, EFFECTS, codes.EXECUTE_PCCC, transaction)
    else:
        _name_pccc(add_request(engine, flow, side, 0), message, transaction)


@kernel
def _read_one(
    engine: Record, flow: Record, state: Record, side: int, message: Bytes, transaction: int
) -> tuple[int, int]:
    """The message's code, and where its data begin."""
    if len(message) < 2 or (byte(message, 0) & _IS_REPLY and len(message) < 4):
        return 0, 0
    service = byte(message, 0) & ~_IS_REPLY
    if byte(message, 0) & _IS_REPLY:
        status, end = byte(message, 2), 4 + 2 * byte(message, 3)
        error = 0 if status == _PARTIAL else status
        has_requester = end < len(message) and byte(message, end) >= _SHORTEST_REQUESTER
        if service == codes.EXECUTE_PCCC and has_requester and not error:
            error = pccc.error_of(message[end + byte(message, end) :])
        name_request(add_result(engine, flow, side, error), EFFECTS, service, transaction)
        if service == _GET_ALL and not status:
            read_all_attributes(engine, flow, side, message[end:])
        return service, end
    end = 2 + 2 * byte(message, 1)
    kind, instance, name_size = _read_path(state, message[2:end])
    code, event = _code(service, kind), add_request(engine, flow, side, 0)
    set_subject(event, 0, min(kind, pccc.FIRST - 1), instance)
    if (service, kind) == (codes.EXECUTE_PCCC, codes.PCCC) and end < len(message):
        _name_pccc(event, message[end + byte(message, end) :], transaction)
    else:
        is_brief = code == _LOCKING and end < len(message) and byte(message, end) == 0
        name_request(event, EFFECTS, _LOCKING_BRIEFLY if is_brief else code, transaction)
    if name_size:
        set_text(engine, event, state.tag[:], 0, name_size)
    return code, end


@kernel
def _read_passed_on(
    engine: Record, flow: Record, state: Record, side: int, message: Bytes, transaction: int
) -> tuple[int, int, int]:
    """A message, and whatever it asks to be passed on. Returns the last one's code and data."""
    at, end = 0, len(message)
    while True:
        code, size = _read_one(engine, flow, state, side, message[at:end], transaction)
        at += size
        if code != codes.UNCONNECTED_SEND + VARIANT * codes.CONNECTIONS or at + 4 > end:
            return code, at, end
        at, end = at + 4, min(end, at + 4 + le16(message, at + 2))


@kernel
def read_cip(
    engine: Record, flow: Record, state: Record, side: int, message: Bytes, number: int
) -> None:
    """`number` is the same in a request and its reply, and has at most 24 bits."""
    code, at, end = _read_passed_on(engine, flow, state, side, message, number << 8)
    data = message[at:end]
    if code % VARIANT != codes.MULTIPLE or len(data) < 2:
        return
    count = min(le16(data, 0), len(data) // 2 - 1)
    is_too_deep = count > MAX_PACKED
    for index in range(1, min(count, MAX_PACKED) + 1):
        start = le16(data, 2 * index)
        # A receiver goes to each offset, in whatever order they are listed.
        end = le16(data, 2 * index + 2) if index < count else len(data)
        packed = data[start : end if end > start else len(data)]
        code, _, _ = _read_passed_on(engine, flow, state, side, packed, number << 8 | index)
        is_too_deep |= code % VARIANT == codes.MULTIPLE
    if is_too_deep and not byte(message, 0) & _IS_REPLY:
        code = codes.MULTIPLE + VARIANT * codes.TOO_DEEP
        name_request(add_request(engine, flow, side, 0), EFFECTS, code, number << 8)
