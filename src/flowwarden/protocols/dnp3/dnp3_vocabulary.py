"""DNP3's application function codes and object groups, from IEEE 1815."""

from flowwarden.protocols.vocabulary import (
    DESTRUCTION,
    RESTART,
    SILENCING,
    Operation,
    Subject,
    Vocabulary,
    span,
    variant,
)
from flowwarden.records import Application, Effect

WRITE = 2  # Its variant is the object group, for the three groups below.
TIME, FILE, INDICATIONS = 50, 70, 80
ASSIGN_CLASS = 22  # Its variant 1 is for class 0, whose points report no events.
OPEN_FILE = 25  # Its variant is the mode.
LINK = 0x100  # plus the function of a link-layer request
CLASS_DATA = 60  # A request's address is then a bit for each class.
# Errors are these bits of a response's second byte of internal indications.
NO_FUNCTION, NO_OBJECT, BAD_PARAMETER = 1, 2, 4
COMMAND_STATUS = 256  # plus the status of a command that the outstation did not accept
LINK_REFUSED, NOT_AUTHENTICATED = 512, 513

_OPEN_TO_WRITE = Operation("open file to write", Effect.PROGRAM, "take a new file")
_OPERATIONS = {
    0: Operation("confirm", Effect.NONE, is_upkeep=True),
    1: Operation("read", Effect.READ, "report its data"),
    WRITE: Operation("write", Effect.WRITE, "take a write"),
    variant(WRITE, TIME): Operation("set clock", Effect.WRITE, "set its clock", True),
    variant(WRITE, FILE): Operation("write file", Effect.PROGRAM, "take a new file"),
    variant(WRITE, INDICATIONS): Operation("clear restart flag", Effect.WRITE, is_upkeep=True),
    3: Operation("select", Effect.WRITE, "select an output"),
    4: Operation("operate", Effect.WRITE, "operate an output"),
    5: Operation("direct operate", Effect.WRITE, "operate an output directly"),
    6: Operation("direct operate, no reply", Effect.WRITE, "operate an output and not reply"),
    7: Operation("freeze", Effect.WRITE, "freeze its counters"),
    8: Operation("freeze, no reply", Effect.WRITE, "freeze its counters and not reply"),
    9: Operation("freeze and clear", Effect.WRITE, "clear its counters"),
    10: Operation("freeze and clear, no reply", Effect.WRITE, "clear its counters and not reply"),
    11: Operation("freeze at a time", Effect.WRITE),
    12: Operation("freeze at a time, no reply", Effect.WRITE, "freeze at a time and not reply"),
    13: Operation("cold restart", Effect.CONTROL, "make a cold restart", technique=RESTART),
    14: Operation("warm restart", Effect.CONTROL, "make a warm restart", technique=RESTART),
    15: Operation("initialize data", Effect.CONTROL, "reset its data"),
    16: Operation("initialize application", Effect.CONTROL, "reset its program"),
    17: Operation("start application", Effect.CONTROL, "start its program"),
    18: Operation("stop application", Effect.CONTROL, "stop its program"),
    19: Operation("save configuration", Effect.PROGRAM, "save its configuration"),
    20: Operation("enable unsolicited", Effect.WRITE, "report events unasked", True),
    21: Operation(
        "disable unsolicited", Effect.CONTROL, "stop reporting events unasked", True, SILENCING
    ),
    ASSIGN_CLASS: Operation("assign class", Effect.WRITE, "assign points to a class", True),
    variant(ASSIGN_CLASS, 1): Operation(
        "assign class 0", Effect.CONTROL, "stop reporting events of some points", True, SILENCING
    ),
    23: Operation("measure delay", Effect.NONE, is_upkeep=True),
    24: Operation("record current time", Effect.NONE, is_upkeep=True),
    OPEN_FILE: Operation("open file", Effect.UNKNOWN, "open a file, perhaps to write it"),
    variant(OPEN_FILE, 1): Operation("open file to read", Effect.READ, "read out a file"),
    variant(OPEN_FILE, 2): _OPEN_TO_WRITE,
    variant(OPEN_FILE, 3): _OPEN_TO_WRITE,
    26: Operation("close file", Effect.NONE),
    27: Operation("delete file", Effect.PROGRAM, "delete a file", technique=DESTRUCTION),
    28: Operation("get file information", Effect.READ, "describe a file"),
    29: Operation("authenticate for a file", Effect.NONE),
    30: Operation("abort file transfer", Effect.NONE),
    31: Operation("activate configuration", Effect.PROGRAM, "activate a configuration"),
    32: Operation("authenticate", Effect.NONE, is_upkeep=True),
    33: Operation("authenticate, no reply", Effect.NONE, is_upkeep=True),
    LINK + 0: Operation("reset link", Effect.NONE, is_upkeep=True),
    LINK + 1: Operation(
        "reset user process", Effect.CONTROL, "restart its link", technique=RESTART
    ),
    LINK + 2: Operation("test link", Effect.IDENTIFY, "say that it is there", True),
    LINK + 9: Operation("request link status", Effect.IDENTIFY, "say that it is there", True),
}
_ERRORS = {
    NO_FUNCTION: "function not supported",
    NO_OBJECT: "unknown object",
    BAD_PARAMETER: "bad parameter",
    COMMAND_STATUS + 1: "selection timed out",
    COMMAND_STATUS + 2: "not selected",
    COMMAND_STATUS + 3: "bad format",
    COMMAND_STATUS + 4: "not supported",
    COMMAND_STATUS + 7: "under local control",
    COMMAND_STATUS + 9: "not authorized",
    LINK_REFUSED: "refused",
    NOT_AUTHENTICATED: "authentication failed",
}
_NOUNS = {
    noun: groups
    for noun, *groups in (
        ("binary input", 1, 2),
        ("double-bit input", 3, 4),
        ("binary output", 10, 11, 12),
        ("counter", 20, 22),
        ("frozen counter", 21, 23),
        ("analog input", 30, 32),
        ("analog output", 40, 41, 42),
    )
}
_GROUP_NOUNS = {group: noun for noun, groups in _NOUNS.items() for group in groups}
# Events and commands are about the points of a static group.
STATIC_GROUPS = {group: groups[0] for groups in _NOUNS.values() for group in groups}
_OTHERS = {0: "", TIME: "time", FILE: "file", INDICATIONS: "internal indications"}


def _spell(subject: Subject) -> str:
    group = subject.area
    if not (group or subject.unit):  # as in Zeek's log, which names neither
        return ""
    if group == CLASS_DATA:
        what = "class " + ", ".join(str(bit) for bit in range(4) if subject.address >> bit & 1)
    elif noun := _GROUP_NOUNS.get(group):
        what = span(noun, subject.address, subject.items)
    else:
        what = _OTHERS.get(group, f"group {group}")
    return f"outstation {subject.unit} {what}".rstrip()


DNP3_VOCABULARY = Vocabulary(
    Application.DNP3, "DNP3", _OPERATIONS, _ERRORS, _spell, {NOT_AUTHENTICATED}
)
