"""The commands of IEC 60870-5-104, by their type identification."""

from flowwarden.protocols.vocabulary import (
    DESTRUCTION,
    RESTART,
    SILENCING,
    Operation,
    Subject,
    Vocabulary,
    variant,
)
from flowwarden.records import Application, Effect

NEGATIVE = 1  # An error is this, or the cause of transmission that names one.
COUNTERS, ACTIVATE_PARAMETER, CALL_FILE = 101, 113, 122  # Each has a variant 1 that does more.
STOP_TRANSFER = 0x100  # the frame STOPDT, which has no type

_COMMANDS = (
    Operation("single command", Effect.WRITE, "switch an output"),
    Operation("double command", Effect.WRITE, "switch a two-way output"),
    Operation("step command", Effect.WRITE, "move an output one step"),
    Operation("normalized setpoint", Effect.WRITE, "take a setpoint"),
    Operation("scaled setpoint", Effect.WRITE, "take a setpoint"),
    Operation("floating-point setpoint", Effect.WRITE, "take a setpoint"),
    Operation("bit string command", Effect.WRITE, "set 32 outputs"),
)
_OPERATIONS = {
    **dict(enumerate(_COMMANDS, 45)),
    **dict(enumerate(_COMMANDS, 58)),  # with a time tag
    # IEC 62351-5. An aggressive-mode request (83) holds another command, and so is not listed.
    **dict.fromkeys(
        (81, 82, 84, 85, 86, 87), Operation("authenticate", Effect.NONE, is_upkeep=True)
    ),
    90: Operation("change user", Effect.PROGRAM, "add, change or delete a user"),
    **dict.fromkeys(
        range(91, 96), Operation("change update key", Effect.PROGRAM, "change a user's key")
    ),
    100: Operation("interrogate", Effect.READ, "report all its points", True),
    COUNTERS: Operation("interrogate counters", Effect.READ, "report its counters", True),
    variant(COUNTERS, 1): Operation("reset counters", Effect.WRITE, "reset its counters"),
    102: Operation("read", Effect.READ),
    103: Operation("set clock", Effect.WRITE, "set its clock", True),
    104: Operation("test", Effect.NONE, is_upkeep=True),
    105: Operation("reset process", Effect.CONTROL, "restart", technique=RESTART),
    106: Operation("measure delay", Effect.NONE, is_upkeep=True),
    107: Operation("test", Effect.NONE, is_upkeep=True),
    **dict.fromkeys((110, 111, 112), Operation("set parameter", Effect.WRITE, "set a parameter")),
    ACTIVATE_PARAMETER: Operation("activate parameter", Effect.WRITE, "activate a parameter"),
    variant(ACTIVATE_PARAMETER, 1): Operation(
        "deactivate parameter", Effect.CONTROL, "stop reporting a point", technique=SILENCING
    ),
    **dict.fromkeys((120, 121, 125), Operation("send file", Effect.PROGRAM, "take a new file")),
    CALL_FILE: Operation("call file", Effect.READ, "read out a file"),
    variant(CALL_FILE, 1): Operation(
        "delete file", Effect.PROGRAM, "delete a file", technique=DESTRUCTION
    ),
    123: Operation("end file", Effect.NONE),
    124: Operation("acknowledge file", Effect.NONE),
    127: Operation("query log", Effect.READ, "read out its log"),
    STOP_TRANSFER: Operation(
        "stop data transfer", Effect.CONTROL, "stop reporting", True, SILENCING
    ),
}
_ERRORS = {
    NEGATIVE: "refused",
    44: "unknown type",
    45: "unknown cause",
    46: "unknown station",
    47: "unknown point",
}


def _spell(subject: Subject) -> str:
    station = f"station {subject.unit}"
    return f"{station} point {subject.address}" if subject.address else station


IEC104_VOCABULARY = Vocabulary(Application.IEC104, "IEC 104", _OPERATIONS, _ERRORS, _spell)
