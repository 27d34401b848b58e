"""DNP3's application layer, read byte by byte: frames and checksums cut it at any place."""

import math

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import Record
from flowwarden.packets.wire import byte, le16
from flowwarden.protocols.dnp3 import dnp3_objects as objects
from flowwarden.protocols.dnp3 import dnp3_vocabulary as codes
from flowwarden.protocols.number_formats import number_at, wide
from flowwarden.protocols.operation_writing import add_item, add_value, name_request, set_subject
from flowwarden.protocols.vocabulary import VARIANT

CONFIRM, READ, RESPONSE, AUTHENTICATION_RESPONSE = 0, 1, 129, 131
SEQUENCE = 0x0F  # in the control byte
EFFECTS = codes.DNP3_VOCABULARY.effects()
# The part that is being gathered.
DONE, FUNCTION, INDICATIONS, OBJECT_HEADER, RANGE, ITEM, FILE_COMMAND = range(7)
_FREE_FORMAT, _MODE_AT = 0x5B, 23  # A file command's count, size and other fields precede its mode.
_AUTHENTICATION_ERROR = (120, 7)
_ALL_POINTS, _ONLINE = 6, 1
_OBJECTS = objects.OBJECTS
_STATIC_GROUPS = np.array([codes.STATIC_GROUPS.get(group, 0) for group in range(256)], np.uint8)
_RANGE_SIZES = np.array(
    [2, 4, 0, 0, 0, 0, 0, 1, 2] + [0] * 7, np.uint8
)  # by a qualifier's low half

FRAGMENT = np.dtype(
    [
        ("bytes", "u1", 28),
        *(
            (name, "i4")
            for name in ("index", "left", "first_index", "first_items", "error", "code")
        ),
        ("outstation", "u2"),
        *((name, "u1") for name in ("part", "wanted", "gathered", "control", "function")),
        *(
            (name, "u1")
            for name in ("group", "variation", "qualifier", "first_group", "segment", "variant")
        ),
        ("is_past_first", "?"),  # object, which is the one that its next event names
        ("is_reported", "?"),
        ("has_reported", "?"),  # an earlier object
    ],
    align=True,
)


@kernel
def expect(fragment: Record, part: int, size: int) -> None:
    fragment.part, fragment.wanted, fragment.gathered = part, size, 0


@kernel
def transaction_of(fragment: Record) -> int:
    """A confirmation repeats a number of the outstation's, and gets no reply."""
    number = wide(fragment.outstation) << 8 | fragment.control & SEQUENCE
    return number | SEQUENCE + 1 if fragment.function == CONFIRM else number


@kernel
def report_request(engine: Record, flow: Record, side: int, fragment: Record) -> None:
    group, number = wide(fragment.first_group), wide(fragment.variant)
    if fragment.function == codes.ASSIGN_CLASS and group == codes.CLASS_DATA:
        number = fragment.first_index & 1
    fragment.code = wide(fragment.function) + VARIANT * number
    event = add_item(engine, flow, side, wide(fragment.first_items), wide(fragment.has_reported))
    set_subject(event, wide(fragment.outstation), group, wide(fragment.first_index))
    name_request(event, EFFECTS, wide(fragment.code), transaction_of(fragment))
    fragment.is_reported = fragment.has_reported = True


@kernel
def _begin_another(engine: Record, flow: Record, side: int, fragment: Record) -> bool:
    """Of a request that changes something, each object is reported. Whether this is one."""
    if not READ < fragment.function < RESPONSE:
        return False
    if not fragment.is_reported:
        report_request(engine, flow, side, fragment)
    fragment.is_reported = fragment.is_past_first = False
    return True


@kernel
def _object(fragment: Record, column: int) -> int:
    is_listed = fragment.group < objects.GROUPS and fragment.variation < objects.VARIATIONS
    return wide(_OBJECTS[fragment.group, fragment.variation, column]) if is_listed else 0


@kernel
def _prefix_size(fragment: Record) -> int:
    return wide(fragment.qualifier) >> 4


@kernel
def _is_readable(fragment: Record) -> bool:
    has_range = _RANGE_SIZES[fragment.qualifier & 0xF] > 0
    return has_range and _prefix_size(fragment) <= 2 and _object(fragment, objects.SIZE) > 0


@kernel
def _expect_item(fragment: Record) -> None:
    prefix, size = _prefix_size(fragment), _object(fragment, objects.SIZE)
    if fragment.left <= 0 or (fragment.function == READ and not prefix):
        expect(fragment, OBJECT_HEADER, 3)
    elif prefix <= 2 and (size or fragment.function == READ):
        expect(fragment, ITEM, prefix + (0 if fragment.function == READ else size))
    else:
        expect(fragment, DONE, 0)


@kernel
def _take_object_header(engine: Record, flow: Record, side: int, fragment: Record) -> None:
    data = fragment.bytes
    fragment.group, fragment.variation, fragment.qualifier = data[0], data[1], data[2]
    fragment.is_past_first |= fragment.first_group != 0
    is_one_more_class = fragment.group == fragment.first_group == codes.CLASS_DATA
    if (
        fragment.is_past_first
        and not is_one_more_class
        and _begin_another(engine, flow, side, fragment)
    ):
        fragment.first_index = fragment.first_items = fragment.variant = 0
    if not fragment.is_past_first:
        fragment.first_group = fragment.group
    # What follows an object of unknown size cannot be read, so that is no routine write.
    is_routine = fragment.group in (codes.TIME, codes.INDICATIONS) and _is_readable(fragment)
    if fragment.function == codes.WRITE and (is_routine or fragment.group == codes.FILE):
        fragment.variant = fragment.group
    if (fragment.group, fragment.variation) == _AUTHENTICATION_ERROR:
        fragment.error = codes.NOT_AUTHENTICATED
    if fragment.group == fragment.first_group == codes.CLASS_DATA and 1 <= fragment.variation <= 4:
        fragment.first_index |= 1 << wide(fragment.variation) - 1
    size = wide(_RANGE_SIZES[fragment.qualifier & 0xF])
    if size:
        expect(fragment, RANGE, size)
    elif fragment.function == codes.OPEN_FILE and fragment.qualifier == _FREE_FORMAT:
        expect(fragment, FILE_COMMAND, _MODE_AT + 2)
    elif fragment.qualifier == _ALL_POINTS:
        expect(fragment, OBJECT_HEADER, 3)
    else:
        expect(fragment, DONE, 0)


@kernel
def _number(fragment: Record, at: int, size: int) -> int:
    return byte(fragment.bytes[:], at) if size == 1 else le16(fragment.bytes[:], at)


@kernel
def _take_range(fragment: Record) -> None:
    size = wide(fragment.wanted)
    if fragment.qualifier & 0xF < _ALL_POINTS:
        fragment.index = _number(fragment, 0, size // 2)
        fragment.left = _number(fragment, size // 2, size // 2) - fragment.index + 1
    else:
        fragment.index, fragment.left = 0, _number(fragment, 0, size)
    if not fragment.is_past_first and fragment.group != codes.CLASS_DATA:
        fragment.first_index, fragment.first_items = fragment.index, max(fragment.left, 0)
    _expect_item(fragment)


@kernel
def _value(fragment: Record, at: int, bit_index: int) -> float:
    """NaN if there is none. `bit_index` counts the points that are packed into one byte."""
    kind, first = _object(fragment, objects.FORMAT), byte(fragment.bytes[:], at)
    has_flags = _object(fragment, objects.HAS_FLAGS)
    if kind == objects.NO_VALUE or (has_flags and not first & _ONLINE):
        return math.nan
    if kind in (objects.TOP_BIT, objects.TOP_BITS):
        return float(first >> (7 if kind == objects.TOP_BIT else 6))
    if kind in (objects.PACKED_BIT, objects.PACKED_BITS):
        return float(
            first >> bit_index & 1 if kind == objects.PACKED_BIT else first >> 2 * bit_index & 3
        )
    return number_at(fragment.bytes[:], at + has_flags, kind)


@kernel
def _take_item(engine: Record, flow: Record, side: int, fragment: Record) -> None:
    prefix, kind = _prefix_size(fragment), _object(fragment, objects.FORMAT)
    if prefix:
        fragment.index = _number(fragment, 0, prefix)
        if fragment.is_past_first:
            _begin_another(engine, flow, side, fragment)
        if not fragment.is_past_first and fragment.group != codes.CLASS_DATA:
            fragment.first_index = fragment.index
            fragment.first_items = fragment.first_items if fragment.function == READ else 1
    fragment.is_past_first = True
    is_response = fragment.function >= RESPONSE
    is_command = fragment.group in (objects.OUTPUT_COMMAND, objects.ANALOG_COMMAND)
    status = fragment.bytes[fragment.wanted - 1] & 0x7F
    if is_command and is_response and status:
        fragment.error = codes.COMMAND_STATUS + status
    points = 8 if kind == objects.PACKED_BIT else 4 if kind == objects.PACKED_BITS else 1
    points = min(points, fragment.left) if fragment.function != READ else 1
    # A response repeats the command, and that is no new value.
    if engine.keeps_bodies and fragment.function != READ and is_command != is_response:
        for bit_index in range(points):
            value = _value(fragment, prefix, bit_index)
            if not math.isnan(value) and fragment.group != codes.INDICATIONS:
                event = add_value(engine, flow, side, is_command, value)
                area = wide(_STATIC_GROUPS[fragment.group])
                set_subject(event, wide(fragment.outstation), area, fragment.index + bit_index)
    fragment.index += points
    fragment.left -= points
    _expect_item(fragment)


@kernel
def take_byte(engine: Record, flow: Record, side: int, fragment: Record, value: int) -> None:
    fragment.bytes[fragment.gathered] = value
    fragment.gathered += 1
    if fragment.gathered < fragment.wanted:
        return
    if fragment.part == FUNCTION:
        fragment.control, fragment.function = fragment.bytes[0], fragment.bytes[1]
        if fragment.function >= RESPONSE:
            expect(fragment, INDICATIONS, 2)
        else:
            expect(fragment, OBJECT_HEADER, 3)
    elif fragment.part == INDICATIONS:
        errors = fragment.bytes[1] & (codes.NO_FUNCTION | codes.NO_OBJECT | codes.BAD_PARAMETER)
        fragment.error = errors
        expect(fragment, OBJECT_HEADER, 3)
    elif fragment.part == OBJECT_HEADER:
        _take_object_header(engine, flow, side, fragment)
        is_command = fragment.group in (objects.OUTPUT_COMMAND, objects.ANALOG_COMMAND)
        if fragment.function >= RESPONSE and not (engine.keeps_bodies or is_command):
            expect(fragment, DONE, 0)
    elif fragment.part == FILE_COMMAND:
        fragment.variant = min(le16(fragment.bytes[:], _MODE_AT), 255)
        expect(fragment, DONE, 0)
    elif fragment.part == RANGE:
        _take_range(fragment)
    else:
        _take_item(engine, flow, side, fragment)
