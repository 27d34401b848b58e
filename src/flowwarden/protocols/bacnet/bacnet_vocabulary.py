"""BACnet's services, from ASHRAE 135, clause 21."""

from flowwarden.protocols.vocabulary import Operation, Subject, Vocabulary
from flowwarden.records import Application, Effect

UNCONFIRMED = 0x100  # plus the service's number
HAS_OBJECT = 0x8000  # plus the object's type, as the area; the address is its instance
FAILED, REJECTED, ABORTED = 0x1000, 0x2000, 0x3000  # errors: plus the code or reason


def _notice(name: str) -> Operation:
    return Operation(name, Effect.NONE, is_upkeep=True)


_SUBSCRIBE = Operation("subscribe to changes", Effect.READ, "report changes")
_PRIVATE = Operation("private transfer", Effect.UNKNOWN, "carry out its maker's own request")
_SET_CLOCK = Operation("set clock", Effect.WRITE, "set its clock", True)
_OPERATIONS = {
    0: Operation("acknowledge alarm", Effect.WRITE, "acknowledge an alarm", True),
    1: _notice("notify of change"),
    2: _notice("notify of event"),
    3: Operation("get alarm summary", Effect.READ, "list its alarms"),
    4: Operation("get enrollment summary", Effect.READ, "list its event sources"),
    5: _SUBSCRIBE,
    6: Operation("read file", Effect.READ, "hand over a file"),
    7: Operation("write file", Effect.PROGRAM, "take a new file"),
    8: Operation("add list element", Effect.WRITE, "add to a list"),
    9: Operation("remove list element", Effect.WRITE, "remove from a list"),
    10: Operation("create object", Effect.PROGRAM, "create an object"),
    11: Operation("delete object", Effect.PROGRAM, "delete an object"),
    12: Operation("read property", Effect.READ, "read a property"),
    14: Operation("read properties", Effect.READ),
    15: Operation("write property", Effect.WRITE, "write a property"),
    16: Operation("write properties", Effect.WRITE),
    17: Operation("control communication", Effect.CONTROL, "stop or resume communicating"),
    18: _PRIVATE,
    19: _notice("text message"),
    20: Operation("reinitialize", Effect.CONTROL, "restart, back up or restore"),
    26: Operation("read range", Effect.READ, "read a log"),
    27: Operation("life safety operation", Effect.WRITE, "silence or reset a life safety device"),
    28: _SUBSCRIBE,
    29: Operation("get events", Effect.READ, "list its events"),
    UNCONFIRMED + 0: _notice("I am"),
    UNCONFIRMED + 1: _notice("I have"),
    UNCONFIRMED + 2: _notice("notify of change"),
    UNCONFIRMED + 3: _notice("notify of event"),
    UNCONFIRMED + 4: _PRIVATE,
    UNCONFIRMED + 5: _notice("text message"),
    UNCONFIRMED + 6: _SET_CLOCK,
    UNCONFIRMED + 7: Operation("who has", Effect.IDENTIFY, "say who has an object", True),
    UNCONFIRMED + 8: Operation("who is", Effect.IDENTIFY, "identify itself", True),
    UNCONFIRMED + 9: _SET_CLOCK,
    UNCONFIRMED + 10: Operation("write group", Effect.WRITE, "write a group of outputs"),
}
_ERRORS = {
    FAILED: "failed",
    FAILED + 26: "wrong password",
    FAILED + 31: "unknown object",
    FAILED + 32: "unknown property",
    FAILED + 37: "value out of range",
    FAILED + 40: "write denied",
    FAILED + 42: "illegal index",
    REJECTED: "rejected",
    REJECTED + 9: "unknown service",
    ABORTED: "aborted",
    ABORTED + 4: "segmentation not supported",
}
_TYPES = (
    "analog input,analog output,analog value,binary input,binary output,binary value,calendar,"
    "command,device,event enrollment,file,group,loop,multi-state input,multi-state output,"
    "notification class,program,schedule,averaging,multi-state value,trend log"
)
_NOUNS = dict(enumerate(_TYPES.split(","), HAS_OBJECT))


def _spell(subject: Subject) -> str:
    """The unit is the end of a device's address on a network behind the server, if it is there."""
    noun = _NOUNS.get(subject.area, f"type {subject.area - HAS_OBJECT} object")
    station = f"station {subject.unit} " if subject.unit else ""
    return f"{station}{noun} {subject.address}" if subject.area else station.rstrip()


BACNET_VOCABULARY = Vocabulary(Application.BACNET, "BACnet", _OPERATIONS, _ERRORS, _spell)
