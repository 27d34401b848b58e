"""OPC UA's binary transport: chunks, and the service that a first chunk begins. OPC 10000-6.

A channel that is only signed can be read. Whether one is encrypted is agreed out of sight, so it
is judged by whether its messages begin with a service's node id.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, add_unread, hash_secret
from flowwarden.packets.lines import has_text
from flowwarden.packets.packet import CLIENT, Bytes, Record
from flowwarden.packets.protocol import (
    ANY_BYTE,
    KEEP_READING,
    NEED_MORE,
    NOT_MINE,
    Opening,
    Protocol,
)
from flowwarden.packets.wire import be32, byte, constant, le16, le32, word
from flowwarden.protocols.opcua import opcua_syntax as syntax
from flowwarden.protocols.opcua import opcua_vocabulary as codes
from flowwarden.protocols.opcua.opcua_syntax import count_at, past_extension, past_node, past_string
from flowwarden.protocols.operation_writing import MAX_VALUES, add_item, add_result, name_request
from flowwarden.records import Application, EventKind

_NAMES = (b"MSG", b"OPN", b"CLO", b"ERR", b"HEL", b"ACK", b"RHE")
_TYPES = tuple(map(word, _NAMES))
_MESSAGE, _OPEN, _CLOSE, _ERROR = _TYPES[:4]
_FINAL, _CONTINUED, _ABORTED = b"FCA"
_HEADER_SIZE, _LONGEST = 8, 1 << 24
_NO_SECURITY, _ENCRYPTED = constant(b"#none"), constant(b"Encrypted OPC UA")
_OPAQUE_MESSAGES = 3  # in a row; one may be the rest of a message whose start was missed
_USER_NAME_TOKEN, _IS_BAD, _HAS_ONLY_STATUS = 324, 0x8000, 0b10
_LOGIN_RESULT, _LOGIN_ERRORS = EventKind.LOGIN_RESULT.value, tuple(codes.LOGIN_ERRORS)
_EFFECTS = codes.OPCUA_VOCABULARY.effects()
# By a type's node id: a request's own code, a response's request's code, or else -1
_SERVICES = np.full(max(codes.RESPONSES) + 1, -1, np.int16)
_SERVICES[list(codes.RESPONSES)] = list(codes.RESPONSES.values())
_SERVICES[_EFFECTS[:, 0]] = _EFFECTS[:, 0]

_STATE = np.dtype(
    [
        ("login", "u4"),  # the id of a request for a session
        ("credentials", "u4"),
        ("unfinished", "u4", 2),  # the id of each side's message that goes on in another chunk
        ("opaque", "u1"),
        ("awaits_login", "?"),
        ("is_reported", "?"),  # as encrypted
    ],
    align=True,
)


@kernel
def measure(head: Bytes) -> int:
    if len(head) >= 4 and not (
        be32(head, 0) >> 8 in _TYPES and byte(head, 3) in (_FINAL, _CONTINUED, _ABORTED)
    ):
        return NOT_MINE
    if len(head) < _HEADER_SIZE:
        return NEED_MORE
    return le32(head, 4) if _HEADER_SIZE <= le32(head, 4) <= _LONGEST else NOT_MINE


@kernel
def _items_at(body: Bytes, service: int) -> int:
    """Where the array of a request's items begins, each with a node id first; or -1."""
    if service == codes.READ:
        return 12
    if service == codes.MONITOR:
        return 8
    if service == codes.BROWSE:
        return past_node(body, 0) + 16
    if service == codes.READ_HISTORY:
        return past_extension(body, 0) + 5
    is_change = codes.ADD_NODES <= service <= codes.DELETE_REFERENCES
    is_list = service in (codes.WRITE, codes.CALL, codes.TRANSLATE, codes.REGISTER_NODES)
    return 0 if is_change or is_list else -1


@kernel
def _credentials(engine: Record, body: Bytes) -> int:
    """A hash of the identity that a session offers; 0 if its secret is encrypted, and so varies."""
    at = past_string(body, past_string(body, 0))
    at = syntax.past_strings(body, syntax.past_strings(body, at, 2), 1)
    token = body[past_node(body, at) + 5 : past_extension(body, at)]
    if syntax.numeric_node(body, at)[1] == _USER_NAME_TOKEN:
        algorithm_at = past_string(token, past_string(token, past_string(token, 0)))
        if count_at(token, algorithm_at):
            return 0
    return hash_secret(engine, 0, token)


@kernel
def _read_request(
    engine: Record, flow: Record, state: Record, side: int, service: int, data: Bytes, number: int
) -> None:
    body = data[past_extension(data, past_string(data, past_node(data, 0) + 16) + 4) :]
    at = _items_at(body, service)
    items = count_at(body, at) if at >= 0 else 0
    at += 4
    for index in range(max(min(items, MAX_VALUES), 1)):
        event = add_item(engine, flow, side, items, index)
        name_request(event, _EFFECTS, service, number)
        if service == codes.CALL:  # It names an object, and then its method.
            at = past_node(body, at)
        if items:
            syntax.set_node(engine, event, body, at)
        if service == codes.WRITE:  # Then come an attribute and a range of indices.
            at = syntax.past_data_value(body, past_string(body, past_node(body, at) + 4))
        elif service == codes.CALL:
            at = syntax.past_variants(body, past_node(body, at))
        if service not in (codes.WRITE, codes.CALL) or at >= len(body):
            break
    if service in (codes.CREATE_SESSION, codes.ACTIVATE_SESSION):
        state.login, state.awaits_login = number, True
        state.credentials = _credentials(engine, body) if service == codes.ACTIVATE_SESSION else 0


@kernel
def _first_status(data: Bytes, service: int) -> int:
    """The upper half of the status of the service, or if that is good, of its first item."""
    status = le16(data, 14) if len(data) >= 16 else 0
    if status & _IS_BAD or service not in (codes.READ, codes.WRITE, codes.CALL):
        return status
    at = past_extension(data, syntax.past_strings(data, syntax.past_diagnostic(data, 16), 1))
    if not count_at(data, at) or at + 9 > len(data):
        return 0
    if service != codes.READ:
        return le16(data, at + 6)
    return le16(data, at + 7) if byte(data, at + 4) & 0b11 == _HAS_ONLY_STATUS else 0


@kernel
def _add_login(engine: Record, flow: Record, state: Record, side: int, error: int) -> None:
    event = add_event(engine, flow, _LOGIN_RESULT, side, int(error != 0))
    event.code, event.transaction = error, state.credentials


@kernel
def _read_response(
    engine: Record, flow: Record, state: Record, side: int, service: int, data: Bytes, number: int
) -> None:
    status = _first_status(data, service)
    error = status if status & _IS_BAD else 0
    name_request(add_result(engine, flow, side, error), _EFFECTS, service, number)
    if state.awaits_login and state.login == number:
        state.awaits_login = False
        if error in _LOGIN_ERRORS or (service == codes.ACTIVATE_SESSION and not error):
            _add_login(engine, flow, state, side, error)


@kernel
def _note_opaque(engine: Record, flow: Record, state: Record, side: int) -> None:
    state.opaque = min(state.opaque + 1, _OPAQUE_MESSAGES)
    if state.opaque == _OPAQUE_MESSAGES and not state.is_reported:
        state.is_reported = True
        add_unread(engine, flow, side, _ENCRYPTED)


@kernel
def read(engine: Record, flow: Record, state: Record, chunk: Bytes, side: int) -> int:
    kind = be32(chunk, 0) >> 8 if len(chunk) >= _HEADER_SIZE + 4 else 0
    if kind == _ERROR and side != CLIENT and le16(chunk, _HEADER_SIZE + 2) in _LOGIN_ERRORS:
        _add_login(engine, flow, state, side, le16(chunk, _HEADER_SIZE + 2))
    if kind not in (_MESSAGE, _OPEN, _CLOSE):
        return KEEP_READING
    at = _HEADER_SIZE + 8  # past the ids of the channel and of its keys
    if kind == _OPEN:
        at = past_string(chunk, _HEADER_SIZE + 4)
        if not has_text(chunk, at - len(_NO_SECURITY), _NO_SECURITY):
            return KEEP_READING  # This one is encrypted even where the rest is only signed.
        at = past_string(chunk, past_string(chunk, at))
    if at + 12 > len(chunk):
        return KEEP_READING
    number, data = le32(chunk, at + 4), chunk[at + 8 :]
    is_rest = number != 0 and state.unfinished[side] == number
    state.unfinished[side] = number if byte(chunk, 3) == _CONTINUED else 0
    if is_rest or byte(chunk, 3) == _ABORTED:
        return KEEP_READING
    namespace, type_id = syntax.numeric_node(data, 0)
    service = _SERVICES[type_id] if namespace == 0 and type_id < len(_SERVICES) else -1
    if service < 0:
        _note_opaque(engine, flow, state, side)
        return KEEP_READING
    state.opaque, data = 0, data[past_node(data, 0) :]
    if service == type_id:
        _read_request(engine, flow, state, side, service, data, number)
    else:
        _read_response(engine, flow, state, side, service, data, number)
    return KEEP_READING


# One opening that the types fit, and then a size in little-endian order
_HEADER = Opening(
    *(set(letters) for letters in zip(*_NAMES, strict=True)), set(b"FC"), *[ANY_BYTE] * 3, 0
)
OPCUA = Protocol(
    "opcua",
    Application.OPCUA,
    title=codes.OPCUA_VOCABULARY.title,
    tcp=(4840,),
    openings=(_HEADER,),
    measure=measure,
    read=read,
    state=_STATE,
    is_industrial=True,
)
