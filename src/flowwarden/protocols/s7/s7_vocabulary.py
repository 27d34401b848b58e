"""S7comm's functions. Siemens publishes no specification; the numbers agree with Wireshark's."""

from flowwarden.protocols.vocabulary import (
    DESTRUCTION,
    SILENCING,
    UPLOAD,
    Operation,
    Subject,
    Vocabulary,
    variant,
)
from flowwarden.records import Application, Effect

READ, WRITE, START_DOWNLOAD, DOWNLOAD, END_DOWNLOAD = 0x04, 0x05, 0x1A, 0x1B, 0x1C
START_UPLOAD, SERVICE = 0x1D, 0x28
# The variants of SERVICE, by the first four letters of the service's name. Any other
# service has a hash of its name, from `OTHER_SERVICES` up.
OTHER_SERVICES = 0x8000
SERVICES = {b"P_PR": 1, b"_INS": 2, b"_DEL": 3, b"_GAR": 4, b"_MOD": 5}
USER_DATA = 0x100  # times the function group, plus the subfunction
# An area is a data block's number, or one of these plus a memory area's or a block type's code.
MEMORY, BLOCK, STATUS_LIST = 0xFF00, 0xFE00, 0xFD00
ITEM_ERROR = 0x10000  # plus an item's return code; below it are the header's errors


def _upload(name: str, what: str = "its program") -> Operation:
    return Operation(name, Effect.PROGRAM, f"read out {what}", technique=UPLOAD)


_SHOW_STACK = Operation("read stack", Effect.READ, "show where its program stands")
_SEND_BLOCK = Operation("send data block", Effect.WRITE, "take a block of data")
_OPERATIONS = {
    READ: Operation("read variables", Effect.READ),
    WRITE: Operation("write variables", Effect.WRITE),
    START_DOWNLOAD: Operation("start download", Effect.PROGRAM, "take a new program block"),
    DOWNLOAD: Operation("download block", Effect.PROGRAM, "store part of a program block"),
    END_DOWNLOAD: Operation("end download", Effect.PROGRAM, "complete a block's download"),
    START_UPLOAD: _upload("start upload"),
    0x1E: _upload("upload block", "part of its program"),
    0x1F: Operation("end upload", Effect.NONE),
    SERVICE: Operation("run service", Effect.CONTROL, "run a system service"),
    variant(SERVICE, 1): Operation("start program", Effect.CONTROL, "start its program"),
    variant(SERVICE, 2): Operation("activate block", Effect.PROGRAM, "activate a program block"),
    variant(SERVICE, 3): Operation(
        "delete block", Effect.PROGRAM, "delete a program block", technique=DESTRUCTION
    ),
    variant(SERVICE, 4): Operation("compress memory", Effect.PROGRAM, "compress its memory"),
    variant(SERVICE, 5): Operation("copy RAM to ROM", Effect.PROGRAM, "store its program for good"),
    0x29: Operation("stop program", Effect.CONTROL, "stop its program"),
    0xF0: Operation("set up communication", Effect.NONE, is_upkeep=True),
    0x101: Operation("watch block", Effect.READ, "show a running block"),
    0x102: Operation("watch variables", Effect.READ, "show variables"),
    **dict.fromkeys((0x103, 0x104, 0x105), _SHOW_STACK),
    0x106: Operation("measure time", Effect.READ, "time part of its program"),
    0x107: Operation("select forces", Effect.WRITE, "force inputs or outputs"),
    0x108: Operation("modify variables", Effect.WRITE),
    0x109: Operation("force variables", Effect.WRITE),
    0x10A: Operation("set breakpoint", Effect.CONTROL, "halt at a breakpoint"),
    0x10B: Operation("leave breakpoint", Effect.CONTROL, "go on from a breakpoint"),
    0x10C: Operation("reset memory", Effect.CONTROL, "reset its memory"),
    0x10D: Operation("disable job", Effect.NONE),
    0x10E: Operation("enable job", Effect.NONE),
    0x10F: Operation("delete job", Effect.NONE),
    0x110: Operation("list jobs", Effect.READ),
    0x111: Operation("read job", Effect.READ, "show a test job"),
    0x112: Operation("replace job", Effect.WRITE, "change what it watches, sets or forces"),
    0x113: Operation("watch block", Effect.READ, "show a running block"),
    0x116: Operation("flash light", Effect.IDENTIFY, "flash its light"),
    0x201: Operation("subscribe", Effect.READ, "report variables regularly"),
    0x204: Operation("unsubscribe", Effect.NONE, is_upkeep=True),
    0x205: Operation("subscribe to changes", Effect.READ, "report changes"),
    0x207: Operation("change subscription", Effect.READ, "report other changes"),
    0x208: Operation("read record", Effect.READ, "read a module's record"),
    0x301: Operation("list blocks", Effect.IDENTIFY, "list its blocks"),
    0x302: Operation("list blocks of a type", Effect.IDENTIFY, "list its blocks"),
    0x303: Operation("describe block", Effect.IDENTIFY, "describe a block"),
    0x401: Operation("read status list", Effect.IDENTIFY, "describe itself", True),
    0x402: Operation("subscribe to messages", Effect.READ, "report messages", True),
    0x407: Operation("lock alarms", Effect.CONTROL, "stop reporting alarms", technique=SILENCING),
    0x408: Operation("unlock alarms", Effect.WRITE, "report alarms again"),
    0x40B: Operation("acknowledge alarm", Effect.WRITE, "acknowledge an alarm", True),
    0x413: Operation("query alarms", Effect.READ, "list its alarms", True),
    0x501: Operation("give password", Effect.NONE, "accept a password"),
    0x502: Operation("take back password", Effect.NONE),
    **dict.fromkeys((0x600, 0x601), _SEND_BLOCK),
    0x701: Operation("read clock", Effect.READ, "read its clock", True),
    0x702: Operation("set clock", Effect.WRITE, "set its clock", True),
    0x703: Operation("read clock", Effect.READ, "read its clock", True),
    0x704: Operation("set clock", Effect.WRITE, "set its clock", True),
    # The part programs of a Sinumerik machine tool
    0x3F01: Operation("start NC download", Effect.PROGRAM, "take a new machining program"),
    0x3F02: Operation("download NC block", Effect.PROGRAM, "store part of a machining program"),
    0x3F03: Operation("continue NC download", Effect.PROGRAM, "store more of a machining program"),
    0x3F04: Operation("end NC download", Effect.PROGRAM, "complete a machining program's download"),
    0x3F06: _upload("start NC upload", "a machining program"),
    0x3F07: _upload("upload NC block", "part of a machining program"),
    0x3F08: _upload("continue NC upload", "more of a machining program"),
}
_WRONG_PASSWORD = {0x0119, 0xD602}
_ERRORS = {
    **dict.fromkeys(_WRONG_PASSWORD, "wrong password"),
    0xD0A1: "needs a password",
    0x8104: "not supported",
    0xD209: "no such block",
    0xD241: "needs a password",
    0xD401: "no such list",
    ITEM_ERROR + 1: "hardware fault",
    ITEM_ERROR + 3: "access denied",
    ITEM_ERROR + 5: "illegal address",
    ITEM_ERROR + 6: "type not supported",
    ITEM_ERROR + 7: "wrong type",
    ITEM_ERROR + 10: "no such object",
}
_MEMORY = {0x80: "P", 0x81: "I", 0x82: "Q", 0x83: "M", 0x1C: "C", 0x1D: "T"}
_BLOCKS = {ord("8"): "OB", ord("A"): "DB", ord("B"): "SDB", ord("C"): "FC", ord("E"): "FB"}


def _spell(subject: Subject) -> str:
    """A variable's address counts bits."""
    kind, code = subject.area & 0xFF00, subject.area & 0xFF
    if kind == BLOCK:
        return f"{_BLOCKS.get(code, 'block ')}{subject.address}"
    if kind == STATUS_LIST:
        return f"list 0x{subject.address:04x}"
    byte_and_bit = "{}.{}".format(*divmod(subject.address, 8))
    if kind == MEMORY:
        return f"{_MEMORY.get(code, f'area {code} ')}{byte_and_bit}"
    return f"DB{subject.area}.DBX{byte_and_bit}" if subject.area else ""


S7_VOCABULARY = Vocabulary(Application.S7, "S7", _OPERATIONS, _ERRORS, _spell, _WRONG_PASSWORD)
