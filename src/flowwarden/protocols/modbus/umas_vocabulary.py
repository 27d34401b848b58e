"""UMAS, in which Schneider Electric's tools program a Modicon, inside Modbus function 90.

It has no public specification. The numbers are those of published research, and those of the
M221 are from recordings of its downloads.
"""

from flowwarden.protocols.vocabulary import RESTART, UPLOAD, Operation
from flowwarden.records import Effect

RESERVE, SIGNED, MONITOR = 0x10, 0x38, 0x50
# MONITOR with any actions but a poll; some write. Plus 256 times their count, plus the first.
MONITOR_OTHERWISE = 0x8000
REFUSED, RESERVATION_REFUSED = 0x100, 0x101  # errors


def _upkeep(name: str, effect: Effect = Effect.NONE, phrase: str = "") -> Operation:
    return Operation(name, effect, phrase, is_upkeep=True)


def _upload(name: str, phrase: str = "read out its program") -> Operation:
    return Operation(name, Effect.PROGRAM, phrase, technique=UPLOAD)


_DOWNLOAD = Operation("download program", Effect.PROGRAM, "take a new program")
_END_DOWNLOAD = Operation("end download", Effect.PROGRAM, "complete a program's download")
_STEP = Operation("step program", Effect.CONTROL, "run its program one step")
OPERATIONS = {
    0x01: _upkeep("open session"),
    0x02: Operation("read identification", Effect.IDENTIFY, "identify itself"),
    0x03: Operation("read project information", Effect.IDENTIFY, "describe its project"),
    0x04: _upkeep("read status", Effect.READ, "report its status"),
    0x05: Operation("read loader information", Effect.IDENTIFY, "describe its loader"),
    0x06: Operation("read card information", Effect.IDENTIFY, "describe its memory card"),
    0x07: Operation("read block information", Effect.IDENTIFY, "describe a block"),
    0x0A: _upkeep("echo"),
    RESERVE: Operation("reserve controller", Effect.CONTROL, "lock the controller for its own use"),
    0x11: _upkeep("release controller"),
    0x12: _upkeep("keep reservation"),
    0x20: Operation("read memory block", Effect.READ, "read a block of its memory"),
    0x21: Operation("write memory block", Effect.WRITE, "overwrite a block of its memory"),
    0x22: Operation("read variables", Effect.READ),
    0x23: Operation("write variables", Effect.WRITE),
    0x24: Operation("read coils and registers", Effect.READ),
    0x25: Operation("write coils and registers", Effect.WRITE),
    0x26: Operation("read data dictionary", Effect.IDENTIFY, "list its variables", True),
    0x27: Operation("preload data dictionary", Effect.IDENTIFY, "list its variables", True),
    0x28: _upload("read physical memory", "read out the memory that holds its program"),
    0x29: Operation(
        "write physical memory", Effect.PROGRAM, "overwrite the memory that holds its program"
    ),
    0x2A: Operation("read events", Effect.READ, "list its events"),
    0x30: _DOWNLOAD,
    0x31: Operation("download block", Effect.PROGRAM, "store part of a program"),
    0x32: _END_DOWNLOAD,
    0x33: _upload("upload program"),
    0x34: _upload("upload block", "read out part of its program"),
    0x35: Operation("end upload", Effect.NONE),
    0x36: Operation("back up or restore", Effect.PROGRAM, "save, restore or erase its backup"),
    0x37: Operation("preload blocks", Effect.PROGRAM, "take a change to its running program"),
    0x39: Operation("read network data", Effect.READ, "report its network data"),
    0x40: Operation("start program", Effect.CONTROL, "start its program"),
    0x41: Operation("stop program", Effect.CONTROL, "stop its program"),
    0x42: Operation("initialize", Effect.CONTROL, "reset its data", technique=RESTART),
    0x43: Operation("swap", Effect.CONTROL, "swap over"),
    MONITOR: Operation("monitor variables", Effect.READ, "show variables"),
    0x51: Operation("read changes", Effect.READ, "list its program's changes"),
    0x52: Operation("read forced bits", Effect.READ, "list its forced bits"),
    0x53: Operation("read selected blocks", Effect.READ, "list blocks"),
    0x58: _upkeep("check controller", Effect.READ, "report its status"),
    0x60: Operation("set breakpoint", Effect.CONTROL, "halt at a breakpoint"),
    0x61: Operation("delete breakpoint", Effect.CONTROL, "remove a breakpoint"),
    **dict.fromkeys((0x62, 0x63, 0x64), _STEP),
    0x65: Operation("read call stack", Effect.READ, "show where its program stands"),
    0x66: Operation("check debugging", Effect.READ, "say whether it may be debugged"),
    0x6E: _upkeep("exchange nonces"),
    0x70: Operation("read I/O object", Effect.READ, "read a module's inputs or outputs"),
    0x71: Operation("write I/O object", Effect.WRITE, "set a module's outputs or parameters"),
    0x72: Operation("read rack", Effect.IDENTIFY, "list its modules"),
    0x73: Operation("read module status", Effect.READ, "report a module's status"),
    0x74: Operation("read device data", Effect.READ, "report a device's data"),
    0x80: _DOWNLOAD,
    0x81: _END_DOWNLOAD,
}
ERRORS = {REFUSED: "refused", RESERVATION_REFUSED: "wrong password, or reserved by another"}
