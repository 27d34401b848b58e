"""MMS's confirmed services (ISO 9506-2), and what IEC 61850-8-1 makes of a write."""

from flowwarden.protocols.vocabulary import (
    DESTRUCTION,
    UPLOAD,
    Operation,
    Subject,
    Vocabulary,
    variant,
)
from flowwarden.records import Application, Effect

IDENTIFY, READ, WRITE = 2, 4, 5
INITIATE, CONCLUDE, CANCEL = 0x108, 0x10B, 0x105  # PDUs of their own, and no confirmed services
# In a download or when it is sent a file, the server is the one that asks for each part.
FETCHES = (27, 28, 72, 73, 74)
# The variants of WRITE
SET_UP_REPORT, CANCEL_COMMAND, SELECT, SETTING, SUBSTITUTE, OPERATE, PUBLISHING = range(1, 8)
# By the functional constraint in a variable's name, as in CSWI1$CO$Pos$Oper
CONSTRAINTS = {
    **dict.fromkeys((b"RP", b"BR"), SET_UP_REPORT),
    **dict.fromkeys((b"SP", b"SG", b"SE", b"CF"), SETTING),
    **dict.fromkeys((b"SV", b"BL"), SUBSTITUTE),
    **dict.fromkeys((b"GO", b"GS", b"MS", b"US"), PUBLISHING),
    b"CO": OPERATE,
}
ACCESS_ERROR, SERVICE_ERROR, REJECTED = 0x100, 0x200, 0x300  # plus a code, or an error's class


def _each(effect: Effect, names: dict[int, str], is_upkeep: bool = False) -> dict[int, Operation]:
    return {code: Operation(name, effect, is_upkeep=is_upkeep) for code, name in names.items()}


def _write(number: int, name: str, phrase: str, effect: Effect = Effect.WRITE) -> dict:
    return {variant(WRITE, number): Operation(name, effect, phrase, number == SET_UP_REPORT)}


_OPERATIONS = {
    INITIATE: Operation("initiate", Effect.NONE, "open a session", is_upkeep=True),
    CONCLUDE: Operation("conclude", Effect.NONE, "close the session", is_upkeep=True),
    CANCEL: Operation("cancel", Effect.NONE, "drop a request", is_upkeep=True),
    0: Operation("status", Effect.READ, "give its status", is_upkeep=True),
    1: Operation("get name list", Effect.IDENTIFY, "list its objects", is_upkeep=True),
    IDENTIFY: Operation("identify", Effect.IDENTIFY, "say what it is", is_upkeep=True),
    3: Operation("rename", Effect.PROGRAM, "rename an object"),
    READ: Operation("read", Effect.READ, "give the values of variables"),
    WRITE: Operation("write", Effect.WRITE, "write variables"),
    **_write(SET_UP_REPORT, "set up report", "set up a report"),
    **_write(CANCEL_COMMAND, "cancel command", "cancel a command"),
    **_write(SELECT, "select", "reserve a switch or an output for a command"),
    **_write(SETTING, "change setting", "change a setting"),
    **_write(SUBSTITUTE, "substitute value", "substitute or block a value"),
    **_write(OPERATE, "operate", "operate a switch or an output"),
    **_write(PUBLISHING, "change publishing", "change what it publishes", Effect.CONTROL),
    6: Operation("get variable attributes", Effect.IDENTIFY, "describe a variable", True),
    11: Operation("define variable list", Effect.WRITE, "create a data set", is_upkeep=True),
    12: Operation("get variable list attributes", Effect.IDENTIFY, "describe a data set", True),
    13: Operation("delete variable list", Effect.WRITE, "delete a data set", is_upkeep=True),
    17: Operation("input", Effect.READ, "ask its operator for input"),
    18: Operation("output", Effect.WRITE, "show its operator a text"),
    19: Operation("take control", Effect.WRITE, "grant exclusive control"),
    20: Operation("relinquish control", Effect.WRITE, "release exclusive control"),
    26: Operation("start download", Effect.PROGRAM, "take a new program"),
    27: Operation("download segment", Effect.PROGRAM, "store part of a program"),
    28: Operation("end download", Effect.PROGRAM, "complete a program's download"),
    29: Operation("start upload", Effect.PROGRAM, "read out its program", technique=UPLOAD),
    30: Operation("upload segment", Effect.PROGRAM, "read out its program", technique=UPLOAD),
    31: Operation("end upload", Effect.NONE),
    32: Operation("request download", Effect.PROGRAM, "send a program"),
    33: Operation("request upload", Effect.PROGRAM, "fetch a program"),
    34: Operation("load domain", Effect.PROGRAM, "load a program from a file"),
    35: Operation("store domain", Effect.PROGRAM, "write its program to a file", technique=UPLOAD),
    36: Operation("delete domain", Effect.PROGRAM, "delete a program"),
    38: Operation("create program", Effect.PROGRAM, "set up a program to run"),
    39: Operation("delete program", Effect.PROGRAM, "remove a program"),
    40: Operation("start program", Effect.CONTROL, "start its program"),
    41: Operation("stop program", Effect.CONTROL, "stop its program"),
    42: Operation("resume program", Effect.CONTROL, "resume its program"),
    43: Operation("reset program", Effect.CONTROL, "reset its program"),
    44: Operation("kill program", Effect.CONTROL, "end its program for good"),
    46: Operation("obtain file", Effect.PROGRAM, "take a new file"),
    52: Operation("trigger event", Effect.WRITE, "trigger an event"),
    62: Operation("acknowledge event", Effect.WRITE, "acknowledge an alarm", is_upkeep=True),
    65: Operation("read journal", Effect.READ, "hand over its log"),
    66: Operation("write journal", Effect.WRITE, "add to its log"),
    67: Operation("initialize journal", Effect.CONTROL, "erase its log", technique=DESTRUCTION),
    70: Operation("delete journal", Effect.CONTROL, "delete its log", technique=DESTRUCTION),
    # A master fetches the disturbance record after each fault.
    72: Operation("open file", Effect.READ, "hand over a file", is_upkeep=True),
    73: Operation("read file", Effect.READ, "hand over a file", is_upkeep=True),
    74: Operation("close file", Effect.NONE, is_upkeep=True),
    75: Operation("rename file", Effect.PROGRAM, "rename a file"),
    76: Operation("delete file", Effect.PROGRAM, "delete a file", technique=DESTRUCTION),
    77: Operation("list files", Effect.READ, "list its files", is_upkeep=True),
    **_each(
        Effect.WRITE,
        {7: "define variable", 8: "define scattered access", 10: "delete variable"}
        | {14: "define type", 16: "delete type", 21: "define semaphore", 22: "delete semaphore"}
        | {47: "define event condition", 48: "delete event condition"}
        | {51: "alter event monitoring", 53: "define event action", 54: "delete event action"}
        | {57: "define event enrollment", 58: "delete event enrollment"}
        | {59: "alter event enrollment", 69: "create journal"},
    ),
    **_each(
        Effect.IDENTIFY,
        {9: "describe scattered access", 15: "describe type", 37: "describe domain"}
        | {45: "describe program", 49: "describe event condition", 55: "describe event action"}
        | {61: "describe event enrollment", 71: "list capabilities"},
        is_upkeep=True,
    ),
    **_each(
        Effect.READ,
        {23: "report semaphore", 24: "report semaphore pool", 25: "report semaphore entries"}
        | {50: "report event condition", 56: "report event action", 60: "report event enrollment"}
        | {63: "list alarms", 64: "list alarm enrollments", 68: "report journal status"},
    ),
}
_ACCESS_ERRORS = (
    *("object invalidated", "hardware fault", "temporarily unavailable", "access denied"),
    *("object undefined", "invalid address", "type not supported", "wrong type"),
    *("attribute inconsistent", "access not supported", "no such object", "invalid value"),
)
_ERROR_CLASSES = (
    *("state", "application", "definition", "resource", "service", "preemption", "time"),
    *("access", "initiate", "conclude", "cancel", "file", "other"),
)
_ERRORS = {
    **dict(enumerate(_ACCESS_ERRORS, ACCESS_ERROR)),
    **{code: f"{name} error" for code, name in enumerate(_ERROR_CLASSES, SERVICE_ERROR)},
    REJECTED: "rejected",
}


def _spell(subject: Subject) -> str:
    return subject.text


MMS_VOCABULARY = Vocabulary(Application.MMS, "MMS", _OPERATIONS, _ERRORS, _spell)
