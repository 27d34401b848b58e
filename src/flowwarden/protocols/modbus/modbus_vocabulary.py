"""Modbus's function codes: those of its specification 1.1b3, and Modicon's older ones."""

from flowwarden.protocols.modbus import umas_vocabulary as umas
from flowwarden.protocols.vocabulary import (
    DENIAL,
    FIRMWARE_UPDATE,
    RESTART,
    VARIANT,
    Operation,
    Subject,
    Vocabulary,
    span,
    variant,
)
from flowwarden.records import Application, Effect

COILS, DISCRETE_INPUTS, HOLDING_REGISTERS, INPUT_REGISTERS = 1, 2, 3, 4  # areas
DIAGNOSTICS, ENCAPSULATED, UMAS = 8, 43, 90  # These have sub-functions, as variants.
ECHO = 0xFFFF  # the variant of diagnostics 0; with none, the sub-function is not known
# The area that each function code addresses.
AREAS = dict.fromkeys((1, 5, 15), COILS) | dict.fromkeys((3, 6, 16, 22, 23), HOLDING_REGISTERS)
AREAS |= {2: DISCRETE_INPUTS, 4: INPUT_REGISTERS}
_NOUNS = {1: "coil", 2: "discrete input", 3: "holding register", 4: "input register"}

_PROGRAM = Operation("program controller", Effect.PROGRAM, "change or read out its program")
_POLL = Operation("poll programming", Effect.READ, "say how its programming went")
_OPERATIONS = {
    1: Operation("read coils", Effect.READ),
    2: Operation("read discrete inputs", Effect.READ),
    3: Operation("read holding registers", Effect.READ),
    4: Operation("read input registers", Effect.READ),
    5: Operation("write coil", Effect.WRITE, "write a coil"),
    6: Operation("write register", Effect.WRITE, "write a register"),
    7: Operation("read exception status", Effect.READ),
    DIAGNOSTICS: Operation("diagnostics", Effect.UNKNOWN, "carry out a diagnostic function"),
    **{
        variant(DIAGNOSTICS, number): Operation("diagnostics", Effect.READ, "report diagnostics")
        for number in (ECHO, 2, *range(11, 19))
    },
    variant(DIAGNOSTICS, 1): Operation(
        "restart communications", Effect.CONTROL, "restart its communication", technique=RESTART
    ),
    variant(DIAGNOSTICS, 3): Operation("change delimiter", Effect.WRITE, "change its line ending"),
    variant(DIAGNOSTICS, 4): Operation(
        "force listen-only mode", Effect.CONTROL, "stop answering", technique=DENIAL
    ),
    variant(DIAGNOSTICS, 10): Operation("clear counters", Effect.WRITE, "clear its counters"),
    variant(DIAGNOSTICS, 20): Operation("clear overrun counter", Effect.WRITE, "clear a counter"),
    **dict.fromkeys((9, 13, 18, 40, 126), _PROGRAM),
    **dict.fromkeys((10, 14), _POLL),
    11: Operation("read event counter", Effect.READ),
    12: Operation("read event log", Effect.READ),
    15: Operation("write coils", Effect.WRITE),
    16: Operation("write registers", Effect.WRITE),
    17: Operation("report server id", Effect.IDENTIFY, "identify itself"),
    19: Operation("reset link", Effect.CONTROL, "restart its communication", technique=RESTART),
    20: Operation("read file record", Effect.READ),
    21: Operation("write file record", Effect.WRITE),
    22: Operation("mask write register", Effect.WRITE, "change bits of a register"),
    23: Operation("read and write registers", Effect.WRITE),
    24: Operation("read queue", Effect.READ),
    ENCAPSULATED: Operation("other request", Effect.UNKNOWN, "take another interface's request"),
    variant(ENCAPSULATED, 13): Operation(
        "CANopen request", Effect.UNKNOWN, "take a CANopen request"
    ),
    variant(ENCAPSULATED, 14): Operation("read identification", Effect.IDENTIFY, "identify itself"),
    UMAS: Operation("UMAS request", Effect.UNKNOWN, "carry out a UMAS request"),
    **{variant(UMAS, number): operation for number, operation in umas.OPERATIONS.items()},
    125: Operation(
        "replace firmware", Effect.PROGRAM, "take new firmware", technique=FIRMWARE_UPDATE
    ),
    127: Operation("report address", Effect.IDENTIFY, "report its address"),
}
_ERRORS = {
    1: "illegal function",
    2: "illegal address",
    3: "illegal value",
    4: "device failure",
    5: "acknowledged",
    6: "busy",
    8: "memory parity error",
    10: "no path through the gateway",
    11: "no answer behind the gateway",
    **umas.ERRORS,
}


def _spell(subject: Subject) -> str:
    unit = f"unit {subject.unit}"
    noun = _NOUNS.get(subject.area)
    return f"{unit} {span(noun, subject.address, subject.items)}" if noun else unit


def _name_unknown(code: int) -> str:
    number, function = divmod(code, VARIANT)
    if function == UMAS and number >= umas.MONITOR_OTHERWISE:
        return f"UMAS function 0x{umas.MONITOR:02x}/0x{number - umas.MONITOR_OTHERWISE:04x}"
    if function == UMAS:
        return f"UMAS function 0x{number:02x}"
    return f"function {function}/{number}" if number else f"function {function}"


MODBUS_VOCABULARY = Vocabulary(
    Application.MODBUS,
    "Modbus",
    _OPERATIONS,
    _ERRORS,
    _spell,
    {umas.RESERVATION_REFUSED},
    _name_unknown,
)
