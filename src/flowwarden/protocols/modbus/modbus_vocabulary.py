"""Modbus's function codes, from its Application Protocol Specification 1.1b3."""

from flowwarden.protocols.vocabulary import Operation, Subject, Vocabulary, span, variant
from flowwarden.records import Application, Effect

COILS, DISCRETE_INPUTS, HOLDING_REGISTERS, INPUT_REGISTERS = 1, 2, 3, 4  # areas
DIAGNOSTICS, ENCAPSULATED, UMAS = 8, 43, 90  # These have sub-functions, as variants.
# The area that each function code addresses.
AREAS = dict.fromkeys((1, 5, 15), COILS) | dict.fromkeys((3, 6, 16, 22, 23), HOLDING_REGISTERS)
AREAS |= {2: DISCRETE_INPUTS, 4: INPUT_REGISTERS}
_NOUNS = {1: "coil", 2: "discrete input", 3: "holding register", 4: "input register"}

_OPERATIONS = {
    1: Operation("read coils", Effect.READ),
    2: Operation("read discrete inputs", Effect.READ),
    3: Operation("read holding registers", Effect.READ),
    4: Operation("read input registers", Effect.READ),
    5: Operation("write coil", Effect.WRITE, "write a coil"),
    6: Operation("write register", Effect.WRITE, "write a register"),
    7: Operation("read exception status", Effect.READ),
    DIAGNOSTICS: Operation("diagnostics", Effect.READ, "report diagnostics"),
    variant(DIAGNOSTICS, 1): Operation("restart communications", Effect.CONTROL),
    variant(DIAGNOSTICS, 3): Operation("change delimiter", Effect.WRITE),
    variant(DIAGNOSTICS, 4): Operation("force listen-only mode", Effect.CONTROL, "stop answering"),
    variant(DIAGNOSTICS, 10): Operation("clear counters", Effect.WRITE),
    11: Operation("read event counter", Effect.READ),
    12: Operation("read event log", Effect.READ),
    15: Operation("write coils", Effect.WRITE),
    16: Operation("write registers", Effect.WRITE),
    17: Operation("report server id", Effect.IDENTIFY, "identify itself"),
    20: Operation("read file record", Effect.READ),
    21: Operation("write file record", Effect.WRITE),
    22: Operation("mask write register", Effect.WRITE, "change bits of a register"),
    23: Operation("read and write registers", Effect.WRITE),
    24: Operation("read queue", Effect.READ),
    ENCAPSULATED: Operation("other request", Effect.UNKNOWN),
    variant(ENCAPSULATED, 14): Operation("read identification", Effect.IDENTIFY, "identify itself"),
    # Schneider Electric's own, which has no public specification.
    UMAS: Operation("UMAS request", Effect.UNKNOWN),
    variant(UMAS, 0x02): Operation("read identification", Effect.IDENTIFY, "identify itself"),
    variant(UMAS, 0x22): Operation("read variables", Effect.READ),
    variant(UMAS, 0x23): Operation("write variables", Effect.WRITE),
    variant(UMAS, 0x25): Operation("write coils and registers", Effect.WRITE),
    variant(UMAS, 0x30): Operation("download program", Effect.PROGRAM, "take a new program"),
    variant(UMAS, 0x33): Operation("upload program", Effect.READ, "hand over its program"),
    variant(UMAS, 0x40): Operation("start program", Effect.CONTROL, "start its program"),
    variant(UMAS, 0x41): Operation("stop program", Effect.CONTROL, "stop its program"),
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
}


def _spell(subject: Subject) -> str:
    unit = f"unit {subject.unit}"
    noun = _NOUNS.get(subject.area)
    return f"{unit} {span(noun, subject.address, subject.items)}" if noun else unit


MODBUS_VOCABULARY = Vocabulary(Application.MODBUS, "Modbus", _OPERATIONS, _ERRORS, _spell)
