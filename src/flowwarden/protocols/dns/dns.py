"""Questions and answers. RFC 1035. Of an answer, only addresses and aliases are kept."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, reverse, set_detail, set_domain
from flowwarden.packets.packet import CLIENT, Bytes, Record, layout
from flowwarden.packets.protocol import (
    ANY_BYTE,
    KEEP_READING,
    NEED_MORE,
    NOT_MINE,
    Opening,
    Protocol,
)
from flowwarden.packets.protocol_calls import shared_memory
from flowwarden.packets.wire import be16, constant, copy_bytes, copy_record
from flowwarden.protocols.dns import dns_conflicts, dns_syntax
from flowwarden.protocols.dns.dns_syntax import HEADER_BYTES, IS_RESPONSE, MAX_NAME
from flowwarden.records import TCP, UDP, Application, EventKind

MAX_QUESTIONS, MAX_ADDRESSES, MAX_ALIASES = 8, 64, 16  # read of one message
_QUESTION, _ANSWER = EventKind.DNS_QUESTION.value, EventKind.DNS_ANSWER.value
_ALIAS = EventKind.DNS_ALIAS.value
_OPCODE, _RCODE = 0x7800, 0xF
_CLASSES = (1, 3, 4, 254, 255)
_LOOKALIKE_PORTS = (137, 5353, 5355)  # NetBIOS, multicast DNS and LLMNR
_IPV4_PREFIX = constant(bytes(10) + b"\xff\xff")
_SHARED = layout(name=("u1", MAX_NAME), address=("u1", 16), queries=dns_conflicts.QUERIES)


@kernel
def measure(head: Bytes) -> int:
    """Over TCP, a length comes first. 4.2.2."""
    if len(head) < 8:
        return NEED_MORE
    is_sound = be16(head, 0) >= HEADER_BYTES and be16(head, 6) <= MAX_QUESTIONS
    return 2 + be16(head, 0) if is_sound else NOT_MINE


@kernel
def _add(engine: Record, flow: Record, message: Bytes, side: int, kind: int, name: Bytes) -> Record:
    """Two servers may ask each other in one flow, so the asker is told from the message."""
    event = add_event(engine, flow, kind, side, 0)
    if (side == CLIENT) != (kind == _QUESTION):
        reverse(event)
    event.transaction = be16(message, 0)
    set_domain(engine, event, name)
    return event


@kernel
def _add_aliases(engine: Record, flow: Record, message: Bytes, at: int, answer: Record) -> None:
    name, count = shared_memory(engine, _SHARED).name[:], 0
    for _ in range(be16(message, 6)):
        if at >= len(message) or count == MAX_ALIASES:
            return
        alias = dns_syntax.alias_at(message, at)
        size = dns_syntax.spell_name(message, alias, name) if alias else 0
        if size > 0:
            event = add_event(engine, flow, _ALIAS, CLIENT, 0)
            copy_record(event, answer)
            event.kind, event.value = _ALIAS, 0
            event.detail_start, event.detail_size = answer.text_start, answer.text_size
            set_domain(engine, event, name[:size])
            count += 1
        at = dns_syntax.read_record(message, at)[1]


@kernel
def _add_addresses(engine: Record, flow: Record, message: Bytes, at: int, first: Record) -> None:
    """The first goes in the event that is there, and each other in a copy of it."""
    whole, count = shared_memory(engine, _SHARED).address[:], 0
    for _ in range(be16(message, 6)):
        if at >= len(message) or count == MAX_ADDRESSES:
            return
        address, at = dns_syntax.read_record(message, at)
        if not len(address):
            continue
        event = first
        if count:
            event = add_event(engine, flow, _ANSWER, CLIENT, 0)
            copy_record(event, first)
            event.value = 0
        copy_bytes(whole, 0, _IPV4_PREFIX, 0, len(_IPV4_PREFIX))
        copy_bytes(whole, 16 - len(address), address, 0, len(address))
        set_detail(engine, event, whole, 0, 16)
        count += 1


@kernel
def read(engine: Record, flow: Record, state: Record, message: Bytes, side: int) -> int:
    skipped = 2 if flow.protocol == TCP else 0
    message, size = message[skipped:], engine.piece.size - skipped
    if len(message) < HEADER_BYTES or flow.ends.dst_port in _LOOKALIKE_PORTS:
        return NOT_MINE
    flags, questions, at = be16(message, 2), be16(message, 4), HEADER_BYTES
    if flags & _OPCODE or not questions:  # An update, a notice or a bare error asks no name.
        return NOT_MINE
    name = shared_memory(engine, _SHARED).name[:]
    kind = _ANSWER if flags & IS_RESPONSE else _QUESTION
    for index in range(min(questions, MAX_QUESTIONS)):
        name_size, fields = (
            dns_syntax.spell_name(message, at, name),
            dns_syntax.name_end(message, at),
        )
        at = fields + 4
        if name_size < 0 or at > len(message) or be16(message, fields + 2) not in _CLASSES:
            return KEEP_READING if index else NOT_MINE
        event = _add(engine, flow, message, side, kind, name[:name_size])
        event.value = 0 if index else size
        event.code = flags & _RCODE if kind == _ANSWER else be16(message, fields)
        if kind == _ANSWER and index == questions - 1:
            _add_addresses(engine, flow, message, at, event)
            _add_aliases(engine, flow, message, at, event)
        if flow.protocol == UDP and questions == 1:
            queries = shared_memory(engine, _SHARED).queries[:]
            dns_conflicts.follow(engine, flow, queries, message, at, event)
    return KEEP_READING


_ID, _RECURSIVE_QUESTION = (ANY_BYTE, ANY_BYTE), (1, (0, 0x10, 0x20, 0x30), 0, 1)
DNS = Protocol(
    "dns",
    Application.DNS,
    tcp=(53,),
    udp=(53,),
    tls=(853,),
    openings=(Opening(*_ID, *_RECURSIVE_QUESTION, 0, 0, transports=(UDP,)),),
    measure=measure,
    read=read,
    shared=_SHARED,
)
