"""BACnet/IP datagrams: a link header, a network header, and one service."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import set_text
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.protocol import ANY_BYTE, KEEP_READING, NOT_MINE, Opening, Protocol
from flowwarden.packets.wire import be16, be32, byte
from flowwarden.protocols.bacnet import bacnet_vocabulary as codes
from flowwarden.protocols.bacnet.bacnet_identity import read_properties
from flowwarden.protocols.operation_writing import add_item, add_request, add_result, name_request
from flowwarden.protocols.vocabulary import VARIANT
from flowwarden.records import UDP, Application, Effect

PORT, _LAST_USUAL_PORT = 47_808, 47_823
_LINK, _VERSION = 0x81, 1
_LINK_RESULT, _LINK_REQUESTS, _LINK_TABLES = 0, (1, 2, 5, 6, 8), (3, 7)
_FORWARDED, _DISTRIBUTE, _UNICAST, _BROADCAST = 0x04, 0x09, 0x0A, 0x0B
_FOR_ROUTERS, _HAS_DESTINATION, _HAS_SOURCE = 0x80, 0x20, 0x08
_CONFIRMED, _UNCONFIRMED, _SIMPLE_ACK, _COMPLEX_ACK, _SEGMENT_ACK, _ERROR, _REJECT, _ABORT = range(
    8
)
_IS_SEGMENTED, _FROM_SERVER = 0x08, 0x01
_SUBSCRIBE, _SUBSCRIBE_TO_PROPERTY = 5, 28  # Their object follows a number.
_OBJECT_TAGS = (0x0C, 0x1C, 0xC4)  # of four bytes: the first or second field, or by its type
_ENUMERATED = 0x91  # of one byte
_NO_REPLY, _OF_THE_LINK = 1 << 31, 1 << 30  # as transactions
_IS_CONTEXT, _LONG, _OPENS, _CLOSES, _BOOLEAN = 8, 5, 6, 7, 1  # in a tag
# Event enable, limit enable, recipient list, event detection enable and event algorithm inhibit
_ALARM_PROPERTIES, _PROGRAM_CHANGE = (35, 52, 102, 353, 354), 90
_NEWS_OF_ROUTERS = (0, 1, 2, 3, 4, 5, 7, 0x12, 0x13)  # who routes where, which all of them say
_UNTRACED = (Effect.NONE.value, Effect.IDENTIFY.value)
_ZERO, _DOT = b"0."
_STATE = layout(origin=("u1", len("255.255.255.255.")), origin_size="i8")
_EFFECTS = codes.BACNET_VOCABULARY.effects()


@kernel
def _station(data: Bytes, at: int) -> tuple[int, int]:
    """The last two bytes of an address on another network, and the offset after it."""
    end = at + 3 + (byte(data, at + 2) if at + 3 <= len(data) else 0)
    if end > len(data):
        return 0, len(data)
    return (
        0 if end == at + 3 else byte(data, end - 1) if end == at + 4 else be16(data, end - 2)
    ), end


@kernel
def _name_object(event: Record, name: int) -> None:
    event.area, event.address = codes.HAS_OBJECT + (name >> 22), name & 0x3FFFFF


@kernel
def _set_object(event: Record, service: int, fields: Bytes) -> None:
    at = 0
    if service in (_SUBSCRIBE, _SUBSCRIBE_TO_PROPERTY) and len(fields):
        at = 1 + (byte(fields, 0) & 7)
    if at + 5 <= len(fields) and byte(fields, at) in _OBJECT_TAGS:
        _name_object(event, be32(fields, at + 1))


@kernel
def _tag(fields: Bytes, at: int) -> tuple[int, int]:
    """Where the content of the tag at `at` begins, and where it ends. Clause 20.2.1."""
    tag, start = byte(fields, at), at + (2 if byte(fields, at) >> 4 == 15 else 1)
    size = 0 if tag & 7 >= _OPENS or tag >> 3 == _BOOLEAN << 1 else tag & 7
    if size == _LONG and start < len(fields):
        size, start = byte(fields, start), start + 1
        if size >= 254:
            size, start = (
                be16(fields, start) if size == 254 and start + 2 <= len(fields) else len(fields),
                start + 2,
            )
    return start, start + size


@kernel
def _number(content: Bytes) -> int:
    number = 0
    for at in range(min(len(content), 4)):
        number = number << 8 | byte(content, at)
    return number


@kernel
def _keep_origin(state: Record, address: Bytes) -> None:
    """As text, because it becomes part of the request's object."""
    size = 0
    for at in range(len(address)):
        for power in (100, 10, 1):
            if byte(address, at) >= power or power == 1:
                state.origin[size], size = _ZERO + byte(address, at) // power % 10, size + 1
        state.origin[size], size = _DOT, size + 1
    state.origin_size = size - 1


@kernel
def _name(
    engine: Record, state: Record, event: Record, code: int, transaction: int, station: int
) -> None:
    name_request(event, _EFFECTS, code, transaction)
    event.unit = station
    if state.origin_size and event.effect not in _UNTRACED:
        set_text(engine, event, state.origin[:], 0, state.origin_size)


@kernel
def _next_property(service: int, fields: Bytes, at: int, name: int) -> tuple[int, int, int]:
    """From a write's start, or after a property: the next one's end or -1, object and number."""
    is_many = service == codes.WRITE_MANY
    depth = int(is_many and at > 0)
    while at < len(fields):
        tag = byte(fields, at)
        start, at = _tag(fields, at)
        if tag & _IS_CONTEXT and tag & 7 >= _OPENS:
            depth += 1 if tag & 7 == _OPENS else -1
        elif tag & _IS_CONTEXT and depth == 0 and tag >> 4 == 0:
            name = _number(fields[start:at])
        elif tag & _IS_CONTEXT and (depth, tag >> 4) == ((1, 0) if is_many else (0, 1)):
            return at, name, _number(fields[start:at])
    return -1, name, 0


@kernel
def _read_request(
    engine: Record, flow: Record, state: Record, side: int, apdu: Bytes, station: int
) -> int:
    is_confirmed = byte(apdu, 0) >> 4 == _CONFIRMED
    at = (5 if byte(apdu, 0) & _IS_SEGMENTED else 3) if is_confirmed else 1
    if at >= len(apdu):
        return KEEP_READING
    service = byte(apdu, at) + (0 if is_confirmed else codes.UNCONFIRMED)
    if at == 5 and byte(apdu, 3):  # Only the first segment is read; a later one may write more.
        return NOT_MINE if service == codes.WRITE_MANY else KEEP_READING
    fields, transaction = (
        apdu[at + 1 :],
        station << 8 | byte(apdu, 2) if is_confirmed else _NO_REPLY,
    )
    at = name = items = 0
    while service in (codes.REMOVE_ELEMENT, codes.WRITE, codes.WRITE_MANY):
        at, name, number = _next_property(service, fields, at, name)
        if at < 0:
            break
        purpose = (
            codes.ALARMS
            if number in _ALARM_PROPERTIES
            else codes.PROGRAM_STATE * (number == _PROGRAM_CHANGE)
        )
        event, items = add_item(engine, flow, side, 0, items), items + 1
        _name(engine, state, event, service + VARIANT * purpose, transaction, station)
        _name_object(event, name)
    if not items:
        event, code = add_request(engine, flow, side, 0), service
        if service == codes.REINITIALIZE and len(fields) >= 2 and byte(fields, 1) > 1:
            code += VARIANT * byte(fields, 1)
        _name(engine, state, event, code, transaction, station)
        _set_object(event, service, fields)
    return KEEP_READING


@kernel
def _read_reply(engine: Record, flow: Record, side: int, apdu: Bytes, station: int) -> None:
    kind = byte(apdu, 0) >> 4
    at = 4 if kind == _COMPLEX_ACK and byte(apdu, 0) & _IS_SEGMENTED else 2
    if at >= len(apdu) or (at == 4 and byte(apdu, 2)):
        return
    service, error = byte(apdu, at), 0
    if kind == _ERROR:
        at = 4 if len(apdu) > 3 and byte(apdu, 3) == _IS_CONTEXT | _OPENS else 3
        has_code = len(apdu) >= at + 4 and byte(apdu, at) == byte(apdu, at + 2) == _ENUMERATED
        error = codes.FAILED + (byte(apdu, at + 3) if has_code else 0)
    elif kind >= _REJECT:
        service, error = 0xFF, (codes.REJECTED if kind == _REJECT else codes.ABORTED) + service
    event = add_result(engine, flow, side, error)
    name_request(event, _EFFECTS, service, station << 8 | byte(apdu, 1))
    event.unit = station


@kernel
def _read_link_message(engine: Record, flow: Record, side: int, datagram: Bytes) -> int:
    """About the tables by which broadcasts are passed between networks. Annex J.2."""
    function = byte(datagram, 1)
    if function in _LINK_REQUESTS:
        event = add_request(engine, flow, side, 0)
    elif function in _LINK_TABLES or (function == _LINK_RESULT and len(datagram) >= 6):
        is_refused = function == _LINK_RESULT and be16(datagram, 4) != 0
        event = add_result(engine, flow, side, codes.REJECTED if is_refused else 0)
    else:
        return NOT_MINE
    name_request(event, _EFFECTS, codes.LINK + function, _OF_THE_LINK)
    return KEEP_READING


@kernel
def read(engine: Record, flow: Record, state: Record, datagram: Bytes, side: int) -> int:
    if len(datagram) < 4 or byte(datagram, 0) != _LINK:
        return NOT_MINE
    # Controllers obey whatever the length says, so it only serves to recognise the protocol.
    is_expected = flow.application or PORT <= flow.ends.dst_port <= _LAST_USUAL_PORT
    if be16(datagram, 2) != engine.piece.size and not is_expected:
        return NOT_MINE
    function = byte(datagram, 1)
    if function not in (_FORWARDED, _DISTRIBUTE, _UNICAST, _BROADCAST):
        return _read_link_message(engine, flow, side, datagram)
    at, state.origin_size = 10 if function == _FORWARDED else 4, 0
    if at + 2 > len(datagram):
        return KEEP_READING
    if function == _FORWARDED:
        _keep_origin(state, datagram[4:8])
    if byte(datagram, at) != _VERSION:
        return NOT_MINE
    control, at, destination, source = byte(datagram, at + 1), at + 2, 0, 0
    if control & _HAS_DESTINATION:
        destination, at = _station(datagram, at)
    if control & _HAS_SOURCE:
        source, at = _station(datagram, at)
    apdu = datagram[at + 1 if control & _HAS_DESTINATION else at :]
    if not len(apdu) or (control & _FOR_ROUTERS and byte(apdu, 0) in _NEWS_OF_ROUTERS):
        return KEEP_READING
    if control & _FOR_ROUTERS:
        code = codes.NETWORK + byte(apdu, 0)
        code += VARIANT * (code == codes.SET_ROUTES and len(apdu) > 1 and byte(apdu, 1) == 0)
        _name(engine, state, add_request(engine, flow, side, 0), code, _NO_REPLY, destination)
        return KEEP_READING
    kind = byte(apdu, 0) >> 4
    if kind <= _UNCONFIRMED:
        return _read_request(engine, flow, state, side, apdu, destination)
    if kind > _ABORT:
        return NOT_MINE
    if kind != _SEGMENT_ACK and (
        kind < _ABORT or (kind == _ABORT and byte(apdu, 0) & _FROM_SERVER)
    ):
        _read_reply(engine, flow, side, apdu, source)
    # What a router or a broadcast device passes on is about some other device.
    is_own = function == _UNICAST and not control & _HAS_SOURCE
    if is_own and byte(apdu, 0) == _COMPLEX_ACK << 4 and len(apdu) > 3:
        read_properties(engine, flow, side, byte(apdu, 2), apdu[3:])
    return KEEP_READING


BACNET = Protocol(
    "bacnet",
    Application.BACNET,
    title=codes.BACNET_VOCABULARY.title,
    udp=(PORT,),
    openings=(
        Opening(
            _LINK,
            {_DISTRIBUTE, _UNICAST, _BROADCAST},
            range(6),
            ANY_BYTE,
            _VERSION,
            transports=(UDP,),
        ),
        Opening(_LINK, _FORWARDED, range(6), transports=(UDP,)),
    ),
    read=read,
    state=_STATE,
    is_industrial=True,
)
