"""PCCC, the commands of Allen-Bradley's PLC-5, SLC and MicroLogix, which CIP may carry.

A message is a command, a status, a transaction of two bytes and, for some commands, a function.
The numbers are those of the DF1 manual (1770-6.5.16), and agree with Wireshark's.
"""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import byte, le16
from flowwarden.protocols.vocabulary import DESTRUCTION, RESTART, UPLOAD, Operation
from flowwarden.records import Effect

# A request's variant is this plus 256 times its command, plus its function. An area is this plus
# a data file's type, and the address is the file's number above the element's.
FIRST = 0xF000
STATUS, EXTENDED_STATUS = 0x200, 0x300  # errors: plus the code
IS_REPLY = 0x40
_HEADER, _HAS_EXTENDED_STATUS, _TWO_BYTES_FOLLOW = 4, 0xF0, 0xFF
_WITH_FUNCTION = (0x06, 0x07, 0x0B, 0x0E, 0x0F)
_WITH_ADDRESS = (0xFA1, 0xFA2, 0xFA9, 0xFAA, 0xFAB)


def _upload(name: str) -> Operation:
    return Operation(name, Effect.PROGRAM, "read out its program", technique=UPLOAD)


def _each(operation: Operation, *codes: int) -> dict[int, Operation]:
    return dict.fromkeys(codes, operation)


_SET_LINK = Operation("set link parameters", Effect.WRITE, "change its link's settings")
OPERATIONS = {
    **_each(Operation("read data table", Effect.READ), 0x100, 0xF01, 0xF04, 0xF68, 0xFA1, 0xFA2),
    **_each(Operation("read data table", Effect.READ), 0xFA3, 0xFA7),
    **_each(
        Operation("write data table", Effect.WRITE, "write to its data table"),
        *(0x000, 0x200, 0x500, 0x800, 0xF00, 0xF02, 0xF03, 0xF26, 0xF67, 0xF79),
        *(0xFA9, 0xFAA, 0xFAB, 0xFAF),
    ),
    **_each(_upload("read physical memory"), 0x400, 0xF09, 0xF17),
    **_each(_upload("upload program"), 0x706, 0xF06, 0xF53),
    **_each(
        Operation("write physical memory", Effect.PROGRAM, "overwrite its program's memory"),
        *(0x300, 0xF08, 0xF18),
    ),
    **_each(Operation("download program", Effect.PROGRAM, "take a new program"), 0xF05, 0xF50),
    **_each(Operation("change mode", Effect.CONTROL, "change its mode"), 0xF3A, 0xF80),
    **_each(_SET_LINK, 0x602, 0x604, 0x605, 0x606, 0x60A),
    0x600: Operation("echo", Effect.NONE, is_upkeep=True),
    0x601: Operation("read counters", Effect.READ, "report its diagnostic counters", True),
    0x603: Operation("read status", Effect.IDENTIFY, "report its status", True),
    0x607: Operation("clear counters", Effect.WRITE, "clear its diagnostic counters"),
    0x608: Operation("set data table size", Effect.PROGRAM, "resize its data table"),
    0x609: Operation("read link parameters", Effect.READ, "report its link's settings", True),
    0x700: Operation("disable outputs", Effect.CONTROL, "turn off all its outputs"),
    0x701: Operation("enable outputs", Effect.CONTROL, "let its program work its outputs"),
    0x703: Operation("enable scanning", Effect.CONTROL, "start its program"),
    0x704: Operation("enter download mode", Effect.PROGRAM, "stop and take a new program"),
    0x705: Operation("leave download mode", Effect.CONTROL, "end a download or an upload"),
    0xF07: Operation("shut down", Effect.CONTROL, technique=RESTART),
    0xF0A: Operation("restart", Effect.CONTROL, technique=RESTART),
    0xF11: Operation("lock controller", Effect.CONTROL, "lock the controller for editing"),
    0xF12: Operation("unlock controller", Effect.NONE, "unlock the controller"),
    0xF29: Operation("read section size", Effect.READ, "report a file's size"),
    0xF41: Operation("disable forces", Effect.CONTROL, "stop forcing its inputs and outputs"),
    0xF52: Operation("end download", Effect.PROGRAM, "complete a program's download"),
    0xF55: Operation("end upload", Effect.NONE),
    0xF57: Operation("clear memory", Effect.PROGRAM, "erase its program", technique=DESTRUCTION),
    0xF5E: Operation("change compatibility file", Effect.PROGRAM, "change its PLC-2 file"),
    0xF81: Operation("open file", Effect.UNKNOWN, "open a file, perhaps to write it"),
    0xF82: Operation("close file", Effect.NONE),
    0xF88: Operation("several commands", Effect.PROGRAM, "run several commands, as in a download"),
    0xF8F: Operation("apply port configuration", Effect.CONTROL, "change its ports' settings"),
}
ERRORS = {
    STATUS + 0x10: "illegal command",
    STATUS + 0x50: "illegal address",
    STATUS + 0x60: "protected",
    STATUS + 0x70: "in program mode",
    EXTENDED_STATUS + 0x06: "illegal address",
    EXTENDED_STATUS + 0x0B: "access denied",
}
_FILE_LETTERS = dict(enumerate(("S", "B", "T", "C", "R", "N", "F", "O", "I", "ST", "A", "D"), 0x84))
_FILE_LETTERS |= {0x82: "O", 0x83: "I", 0x91: "L"}


def spell(area: int, address: int) -> str:
    """Such as N7:12."""
    file, element = divmod(address, 1 << 16)
    return f"{_FILE_LETTERS.get(area - FIRST, 'file ')}{file}:{element}"


def name_unknown(number: int) -> str:
    command, function = divmod(number - FIRST, 256)
    return f"PCCC command 0x{command:02x}/0x{function:02x}"


@kernel
def request_variant(message: Bytes) -> int:
    """0 if the message is too short to say. The command's upper bits are flags."""
    command = byte(message, 0) & 0x0F if len(message) else -1
    if command not in _WITH_FUNCTION:
        return FIRST + (command << 8) if command >= 0 else 0
    return FIRST + (command << 8) + byte(message, _HEADER) if len(message) > _HEADER else 0


@kernel
def _number(message: Bytes, at: int) -> tuple[int, int]:
    """A field of an address, and the offset after it."""
    if at + 3 <= len(message) and byte(message, at) == _TWO_BYTES_FOLLOW:
        return le16(message, at + 1), at + 3
    return byte(message, at) if at < len(message) else 0, at + 1


@kernel
def set_element(event: Record, message: Bytes) -> None:
    """After the function come a size, a file's number and type, and an element."""
    if request_variant(message) - FIRST in _WITH_ADDRESS:
        file, at = _number(message, _HEADER + 2)
        if at + 1 < len(message):
            event.area = FIRST + byte(message, at)
            event.address = file << 16 | _number(message, at + 1)[0]


@kernel
def error_of(reply: Bytes) -> int:
    if len(reply) < _HEADER or not byte(reply, 0) & IS_REPLY or not byte(reply, 1):
        return 0
    if byte(reply, 1) == _HAS_EXTENDED_STATUS and len(reply) > _HEADER:
        return EXTENDED_STATUS + byte(reply, _HEADER)
    return STATUS + byte(reply, 1)
