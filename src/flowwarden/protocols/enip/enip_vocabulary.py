"""EtherNet/IP's commands and CIP's services, with those that Rockwell's controllers add.

Rockwell publishes only how tags are read and written. What its other classes are for is from
recordings of its tools locking, stopping and programming a Logix controller.
"""

from flowwarden.protocols.enip import pccc
from flowwarden.protocols.vocabulary import (
    DESTRUCTION,
    FIRMWARE_UPDATE,
    RESTART,
    VARIANT,
    Operation,
    Subject,
    Vocabulary,
    variant,
)
from flowwarden.records import Application, Effect

COMMAND = 0x100  # plus an encapsulation command that carries no CIP; also plus its error
NOT_SHOWN = COMMAND + 0x6F  # in a log: a request of which it gives only the wrapping
FIRST_OF_CLASS = 0x32  # From here on a service's meaning depends on the class, its variant.
IDENTITY, CONNECTIONS, FILE, PCCC, TAG, TEMPLATE, FIRMWARE = 1, 6, 0x37, 0x67, 0x6B, 0x6C, 0xA1
LOCK, BRIEF_LOCK = 0x74, 0xE074  # The second is no class: a tool takes the lock so for each change.
_MEMORY, _CLOCK, _CHANGE_LOG, _TAG_GROUP, _TCP_IP = 0x72, 0x8B, 0xAC, 0xB2, 0xF5
_PARTS_OF_A_PROGRAM = (0x68, 0x69, 0x6A, TAG, TEMPLATE, 0x6D, 0x70)
MULTIPLE, UNCONNECTED_SEND, EXECUTE_PCCC = 0x0A, 0x52, 0x4B
TOO_DEEP = 0xFFFF  # the variant of MULTIPLE for services that are not opened
_SETS = (0x02, 0x04, 0x10)

_SET_CLOCK = Operation("set clock", Effect.WRITE, "set its clock")
_SET_NETWORK = Operation("set network settings", Effect.CONTROL, "change its network settings")
_ADD_PART = Operation("add to program", Effect.PROGRAM, "add a part to its program")
_DELETE_PART = Operation("delete from program", Effect.PROGRAM, "delete a part of its program")
_IDENTIFY = Operation("read identity", Effect.IDENTIFY, "identify itself", True)
_READ_TAG = Operation("read tag", Effect.READ, "read a tag")
_WRITE_TAG = Operation("write tag", Effect.WRITE, "write a tag")
_OPEN = Operation("open connection", Effect.NONE, is_upkeep=True)
_OPERATIONS = {
    COMMAND + 0x00: Operation("no operation", Effect.NONE, is_upkeep=True),
    COMMAND + 0x01: Operation("list targets", Effect.IDENTIFY, is_upkeep=True),
    COMMAND + 0x04: Operation("list services", Effect.IDENTIFY, is_upkeep=True),
    COMMAND + 0x63: Operation("list identity", Effect.IDENTIFY, "identify itself", True),
    COMMAND + 0x64: Operation("list interfaces", Effect.IDENTIFY, is_upkeep=True),
    COMMAND + 0x65: Operation("register session", Effect.NONE, is_upkeep=True),
    COMMAND + 0x66: Operation("end session", Effect.NONE, is_upkeep=True),
    COMMAND + 0xC8: Operation("start encryption", Effect.NONE, is_upkeep=True),
    NOT_SHOWN: Operation(
        "request not shown", Effect.UNKNOWN, "do something that the log does not show"
    ),
    0x01: Operation("get all attributes", Effect.READ, "read attributes"),
    0x02: Operation("set all attributes", Effect.WRITE),
    0x03: Operation("get attributes", Effect.READ, "read attributes"),
    0x04: Operation("set attributes", Effect.WRITE),
    0x05: Operation("reset", Effect.CONTROL, "restart", technique=RESTART),
    0x06: Operation("start", Effect.CONTROL, "start its program"),
    0x07: Operation("stop", Effect.CONTROL, "stop its program"),
    0x08: Operation("create object", Effect.WRITE, "create an object"),
    0x09: Operation("delete object", Effect.WRITE, "delete an object"),
    MULTIPLE: Operation("several services", Effect.NONE, is_upkeep=True),
    variant(MULTIPLE, TOO_DEEP): Operation(
        "nested services", Effect.UNKNOWN, "carry out services that are packed too deeply to read"
    ),
    0x0D: Operation("apply attributes", Effect.WRITE),
    0x0E: Operation("get attribute", Effect.READ, "read an attribute"),
    0x10: Operation("set attribute", Effect.WRITE, "set an attribute"),
    0x11: Operation("find next instance", Effect.IDENTIFY, "list its objects"),
    0x15: Operation("restore", Effect.PROGRAM, "restore its saved settings"),
    0x16: Operation("save", Effect.PROGRAM, "save its settings"),
    0x17: Operation("no operation", Effect.NONE, is_upkeep=True),
    0x18: Operation("get member", Effect.READ, "read part of an attribute"),
    0x19: Operation("set member", Effect.WRITE, "set part of an attribute"),
    0x1A: Operation("insert member", Effect.WRITE, "add to an attribute"),
    0x1B: Operation("remove member", Effect.WRITE, "remove part of an attribute"),
    0x1C: Operation("check synchronization", Effect.READ, "say whether its clock is in step", True),
    **{variant(service, _CLOCK): _SET_CLOCK for service in _SETS},
    **{variant(service, _TCP_IP): _SET_NETWORK for service in _SETS},
    **{variant(0x08, part): _ADD_PART for part in _PARTS_OF_A_PROGRAM},
    **{variant(0x09, part): _DELETE_PART for part in _PARTS_OF_A_PROGRAM},
    **{variant(service, IDENTITY): _IDENTIFY for service in (0x01, 0x03, 0x0E)},
    variant(0x4E, CONNECTIONS): Operation("close connection", Effect.NONE, is_upkeep=True),
    variant(UNCONNECTED_SEND, CONNECTIONS): Operation("pass on", Effect.NONE, is_upkeep=True),
    variant(0x54, CONNECTIONS): _OPEN,
    **{
        variant(service, CONNECTIONS): Operation(
            "describe connection", Effect.READ, "describe a connection"
        )
        for service in (0x56, 0x57, 0x5A)
    },
    variant(0x5B, CONNECTIONS): _OPEN,
    variant(0x4B, FILE): Operation("upload file", Effect.READ, "read out a file"),
    variant(0x4F, FILE): Operation("upload part of a file", Effect.READ, "read out a file"),
    variant(0x50, FILE): Operation(
        "download part of a file", Effect.PROGRAM, "store part of a file"
    ),
    variant(0x51, FILE): Operation(
        "clear file", Effect.PROGRAM, "erase a file", technique=DESTRUCTION
    ),
    variant(0x4C, FILE): Operation("download file", Effect.PROGRAM, "take a new file"),
    variant(0x4C, TAG): _READ_TAG,
    variant(0x4D, TAG): _WRITE_TAG,
    variant(0x4E, TAG): Operation("modify tag", Effect.WRITE, "change bits of a tag"),
    variant(0x52, TAG): _READ_TAG,
    variant(0x53, TAG): _WRITE_TAG,
    variant(0x55, TAG): Operation("list tags", Effect.IDENTIFY, "list its tags", True),
    variant(0x4C, TEMPLATE): Operation("read template", Effect.READ, is_upkeep=True),
    variant(0x4C, _TAG_GROUP): Operation("read tag group", Effect.READ, "read a group of tags"),
    variant(0x05, _MEMORY): Operation(
        "clear memory", Effect.PROGRAM, "erase its program", technique=DESTRUCTION
    ),
    variant(0x4C, _MEMORY): Operation("read memory", Effect.READ, "read its memory"),
    variant(0x4B, BRIEF_LOCK): Operation("hold controller", Effect.WRITE, "wait for a change"),
    variant(0x4B, LOCK): Operation("lock controller", Effect.CONTROL, "lock the controller"),
    variant(0x4C, LOCK): Operation("unlock controller", Effect.CONTROL, "unlock the controller"),
    variant(0x4B, _CHANGE_LOG): Operation("note change", Effect.WRITE, "note a change in its log"),
    variant(0x4B, FIRMWARE): Operation(
        "update firmware", Effect.PROGRAM, "take new firmware", technique=FIRMWARE_UPDATE
    ),
    variant(0x4D, FIRMWARE): Operation(
        "send firmware", Effect.PROGRAM, "store firmware data", technique=FIRMWARE_UPDATE
    ),
    variant(0x51, FIRMWARE): Operation(
        "announce firmware",
        Effect.PROGRAM,
        "prepare to take new firmware",
        technique=FIRMWARE_UPDATE,
    ),
    variant(EXECUTE_PCCC, PCCC): Operation(
        "PCCC request", Effect.UNKNOWN, "carry out a PCCC request"
    ),
    **{variant(EXECUTE_PCCC, pccc.FIRST + code): each for code, each in pccc.OPERATIONS.items()},
}
_ERRORS = {
    0x01: "connection failed",
    0x02: "no resources",
    0x04: "bad path",
    0x05: "unknown destination",
    0x08: "service not supported",
    0x09: "illegal value",
    0x0C: "not in this state",
    0x0E: "not settable",
    0x0F: "access denied",
    0x10: "not in this mode",
    0x14: "attribute not supported",
    0x16: "no such object",
    0x1E: "a service failed",
    COMMAND + 0x01: "command not supported",
    COMMAND + 0x64: "unknown session",
    **pccc.ERRORS,
}


def _spell(subject: Subject) -> str:
    """The area is the class, and the address the instance."""
    if subject.text or not subject.area:
        return subject.text
    if subject.area >= pccc.FIRST:
        return pccc.spell(subject.area, subject.address)
    return f"class 0x{subject.area:02x} instance {subject.address}"


def _name_unknown(code: int) -> str:
    number, service = divmod(code, VARIANT)
    if service >= COMMAND:
        return f"command 0x{service - COMMAND:02x}"
    if service == EXECUTE_PCCC and number >= pccc.FIRST:
        return pccc.name_unknown(number)
    return f"service 0x{service:02x}" + (f" of class 0x{number:02x}" if number else "")


ENIP_VOCABULARY = Vocabulary(
    Application.ENIP, "EtherNet/IP", _OPERATIONS, _ERRORS, _spell, name_unknown=_name_unknown
)
