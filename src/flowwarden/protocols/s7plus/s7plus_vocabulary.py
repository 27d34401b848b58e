"""S7comm-plus's functions. Siemens publishes no specification; the numbers agree with those of
Thomas Wiens's Wireshark dissector.

Everything in the controller is an object with a number, and a few functions act on any of them. So
what a request does depends on its object, and the parser tells the variants apart.
"""

from flowwarden.protocols.vocabulary import UPLOAD, Operation, Subject, Vocabulary, variant
from flowwarden.records import Application, Effect

EXPLORE, CREATE, DELETE, SET, GET = 0x4BB, 0x4CA, 0x4D4, 0x4F2, 0x4FC
SET_SEVERAL, GET_SEVERAL, SET_STREAMED, GET_STREAMED, START_TLS = 0x542, 0x54C, 0x57C, 0x586, 0x5B3
# Variants
SESSION, SUBSCRIPTION, TEST_JOB, CODE, STOP, START, MODE, CLOCK, PASSWORD, SETTING = range(1, 11)
# The upper half of a block's object number; the lower is the block's own number.
DB, FB, FC, OB = 0x8A0E, 0x8A12, 0x8A13, 0x8A32
INPUTS, TIMERS = 80, 84  # the first and the last of the memory areas
VARIABLE = 1  # as a subject's area: `unit` then numbers a variable of the object in `address`

_SETTERS = {
    SESSION: Operation("set up session", Effect.NONE, is_upkeep=True),
    CODE: Operation("change block", Effect.PROGRAM, "change a program block"),
    STOP: Operation("stop program", Effect.CONTROL, "stop its program"),
    START: Operation("start program", Effect.CONTROL, "start its program"),
    MODE: Operation("change mode", Effect.CONTROL, "change its operating mode"),
    CLOCK: Operation("set clock", Effect.WRITE, "set its clock", is_upkeep=True),
    PASSWORD: Operation("give password", Effect.NONE, "accept a password"),
    SETTING: Operation("change setting", Effect.WRITE, "change a setting"),
}
_WRITE, _READ = Operation("write variables", Effect.WRITE), Operation("read variables", Effect.READ)
_UPLOAD = Operation("upload block", Effect.PROGRAM, "read out its program", technique=UPLOAD)
_OPERATIONS = {
    **dict.fromkeys((SET, SET_SEVERAL, SET_STREAMED), _WRITE),
    **{
        variant(function, number): operation
        for function in (SET, SET_SEVERAL, SET_STREAMED)
        for number, operation in _SETTERS.items()
    },
    **dict.fromkeys((GET, GET_SEVERAL, GET_STREAMED), _READ),
    **{variant(function, CODE): _UPLOAD for function in (EXPLORE, GET, GET_STREAMED)},
    variant(GET_STREAMED, SESSION): Operation("read session", Effect.NONE, is_upkeep=True),
    EXPLORE: Operation("explore", Effect.IDENTIFY, "list its objects", is_upkeep=True),
    CREATE: Operation("download", Effect.PROGRAM, "take a new program or configuration"),
    variant(CREATE, SESSION): Operation("open session", Effect.NONE, is_upkeep=True),
    variant(CREATE, SUBSCRIPTION): Operation("subscribe", Effect.READ, "report changes", True),
    variant(CREATE, TEST_JOB): Operation("start test job", Effect.WRITE, "watch or force values"),
    DELETE: Operation("delete block", Effect.PROGRAM, "delete part of its program"),
    variant(DELETE, SESSION): Operation("close", Effect.NONE, is_upkeep=True),
    0x506: Operation("add link", Effect.WRITE, "link two objects"),
    0x51A: Operation("remove link", Effect.WRITE, "unlink two objects"),
    0x524: Operation("get link", Effect.IDENTIFY, "describe an object", is_upkeep=True),
    0x556: Operation("begin transaction", Effect.NONE),
    0x560: Operation("end transaction", Effect.NONE),
    0x56B: Operation("invoke", Effect.WRITE, "run a system function"),
    0x590: Operation("get addresses", Effect.IDENTIFY, "look up variables", is_upkeep=True),
    0x59A: Operation("abort", Effect.NONE, is_upkeep=True),
    START_TLS: Operation("start encryption", Effect.NONE, is_upkeep=True),
}
_BLOCKS = {DB: "DB", FB: "FB", FC: "FC", OB: "OB"}
_OBJECTS = {
    1: "the whole project",
    2: "the hardware configuration",
    3: "the program",
    **dict.fromkeys((48, 49, 50, 52), "the CPU"),
    **dict(enumerate(("inputs", "outputs", "flags", "counters", "timers"), INPUTS)),
}


def _spell(subject: Subject) -> str:
    """Variables go by an id that the project gave them. Their names are not on the wire."""
    kind, number = divmod(subject.address, 1 << 16)
    if kind in _BLOCKS:
        name = f"{_BLOCKS[kind]}{number}"
    else:
        name = _OBJECTS.get(subject.address, f"object {subject.address:#x}")
    if subject.area == VARIABLE:
        return f"{name} variable {subject.unit}"
    return name if subject.address else ""


S7PLUS_VOCABULARY = Vocabulary(Application.S7PLUS, "S7comm-plus", _OPERATIONS, {}, _spell)
