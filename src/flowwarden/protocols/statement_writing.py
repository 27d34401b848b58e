"""Writing what a device says about itself, and text that is put together from numbers."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, hash_text, keep_text, reverse
from flowwarden.packets.packet import SERVER, Bytes, Record
from flowwarden.packets.wire import byte, constant
from flowwarden.records import EventKind, Stated

MAX_STATED = 256  # bytes of one statement
NAME, VENDOR, MODEL, FIRMWARE, SERIAL, DESCRIPTION, ROLE, ADDRESS, MAC = map(int, Stated)
# Roles, in the inventory's words
CONTROLLER, HMI, FIELD_DEVICE = map(constant, (b"controller", b"HMI", b"field device"))
SWITCH, ROUTER, ACCESS_POINT = map(constant, (b"switch", b"router", b"access point"))
PHONE, PRINTER, ENGINEERING = map(constant, (b"phone", b"printer", b"engineering station"))
NO_ROLE = constant(b"")

_STATEMENT = EventKind.STATEMENT.value
_DIGITS, _DOT = constant(b"0123456789abcdef"), constant(b".")


@kernel
def add_statement(engine: Record, flow: Record, side: int, field: int) -> Record:
    """A new event whose `src` is the sender, with no text yet."""
    event = add_event(engine, flow, _STATEMENT, side, 0)
    if side == SERVER:
        reverse(event)
    event.code = field
    return event


@kernel
def state_text(engine: Record, flow: Record, side: int, field: int, text: Bytes) -> Record:
    event = add_statement(engine, flow, side, field)
    append_text(engine, event, text[:MAX_STATED])
    return event


@kernel
def state_role(engine: Record, flow: Record, side: int, bits: int, roles: tuple) -> None:
    """`roles` pairs a bit with a role. The first whose bit is set is stated, unless it is none."""
    for bit, role in roles:
        if bits & bit:
            if len(role):
                state_text(engine, flow, side, ROLE, role)
            return


@kernel
def append_text(engine: Record, event: Record, text: Bytes) -> None:
    """Add to the text of the newest event."""
    start = engine.filled.text - event.text_size
    size = event.text_size + keep_text(engine, text, 0, len(text))[1]
    event.text_size, event.text_hash = size, hash_text(engine.text[:], start, size)


@kernel
def append_number(engine: Record, event: Record, number: int, base: int, digits: int) -> None:
    """With zeros in front, to at least that many digits. The number has at most 32 bits."""
    weight = 1
    while digits > 1 or weight * base <= number:
        weight, digits = weight * base, digits - 1
    while weight:
        digit, weight = number // weight % base, weight // base
        append_text(engine, event, _DIGITS[digit : digit + 1])


@kernel
def append_dotted(engine: Record, event: Record, numbers: Bytes) -> None:
    """Each byte as a number, as in a version or an IPv4 address."""
    for index in range(len(numbers)):
        append_text(engine, event, _DOT[: min(index, 1)])
        append_number(engine, event, byte(numbers, index), 10, 1)
