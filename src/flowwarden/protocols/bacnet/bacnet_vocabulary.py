"""BACnet's services, from ASHRAE 135, clause 21."""

from flowwarden.protocols.vocabulary import (
    DENIAL,
    DESTRUCTION,
    RESTART,
    SILENCING,
    UPLOAD,
    Operation,
    Subject,
    Vocabulary,
    variant,
)
from flowwarden.records import Application, Effect

UNCONFIRMED = 0x100  # plus the service's number
LINK, NETWORK = 0x200, 0x300  # plus a function of BACnet/IP's link, or a message for routers
REMOVE_ELEMENT, WRITE, WRITE_MANY = 9, 15, 16  # Their variant is what the property is for:
ALARMS, PROGRAM_STATE = 1, 2
REINITIALIZE = 20  # Its variant is the state that is asked for, unless that is a restart.
SET_ROUTES = NETWORK + 6  # Its variant 1 has no routes, and so only asks for them.
HAS_OBJECT = 0x8000  # plus the object's type, as the area; the address is its instance
FAILED, REJECTED, ABORTED = 0x1000, 0x2000, 0x3000  # errors: plus the code or reason


def _notice(name: str) -> Operation:
    return Operation(name, Effect.NONE, is_upkeep=True)


_SUBSCRIBE = Operation("subscribe to changes", Effect.READ, "report changes")
_PRIVATE = Operation("private transfer", Effect.UNKNOWN, "carry out its maker's own request")
_SET_CLOCK = Operation("set clock", Effect.WRITE, "set its clock", True)
_SET_ALARMS = Operation(
    "set alarm reporting", Effect.CONTROL, "turn alarms off or on", technique=SILENCING
)
_SET_PROGRAM = Operation("set program state", Effect.CONTROL, "stop, start or unload a program")
_TERMINAL = Operation("virtual terminal", Effect.UNKNOWN, "take a terminal session")
_OPERATIONS = {
    0: Operation("acknowledge alarm", Effect.WRITE, "acknowledge an alarm", True),
    1: _notice("notify of change"),
    2: _notice("notify of event"),
    3: Operation("get alarm summary", Effect.READ, "list its alarms"),
    4: Operation("get enrollment summary", Effect.READ, "list its event sources"),
    5: _SUBSCRIBE,
    6: Operation("read file", Effect.READ, "read out a file"),
    7: Operation("write file", Effect.PROGRAM, "take a new file"),
    8: Operation("add list element", Effect.WRITE, "add to a list"),
    9: Operation("remove list element", Effect.WRITE, "remove from a list"),
    10: Operation("create object", Effect.PROGRAM, "create an object"),
    11: Operation("delete object", Effect.PROGRAM, "delete an object", technique=DESTRUCTION),
    12: Operation("read property", Effect.READ, "read a property"),
    13: Operation("read properties conditionally", Effect.READ, "search its properties"),
    14: Operation("read properties", Effect.READ),
    15: Operation("write property", Effect.WRITE, "write a property"),
    16: Operation("write properties", Effect.WRITE),
    17: Operation(
        "control communication", Effect.CONTROL, "stop or resume communicating", technique=DENIAL
    ),
    18: _PRIVATE,
    19: _notice("text message"),
    **{variant(service, ALARMS): _SET_ALARMS for service in (REMOVE_ELEMENT, WRITE, WRITE_MANY)},
    **{variant(service, PROGRAM_STATE): _SET_PROGRAM for service in (WRITE, WRITE_MANY)},
    REINITIALIZE: Operation("reinitialize", Effect.CONTROL, "restart", technique=RESTART),
    variant(REINITIALIZE, 2): Operation(
        "start backup", Effect.PROGRAM, "read out its program", technique=UPLOAD
    ),
    variant(REINITIALIZE, 3): Operation("end backup", Effect.CONTROL, "end a backup"),
    variant(REINITIALIZE, 4): Operation("start restore", Effect.PROGRAM, "take a saved program"),
    variant(REINITIALIZE, 5): Operation("end restore", Effect.PROGRAM, "run a restored program"),
    variant(REINITIALIZE, 6): Operation("abort restore", Effect.CONTROL, "give up a restore"),
    variant(REINITIALIZE, 7): Operation(
        "activate changes", Effect.CONTROL, "apply new network settings"
    ),
    **dict.fromkeys((21, 22, 23), _TERMINAL),
    24: Operation("authenticate", Effect.NONE),
    25: Operation("request key", Effect.NONE),
    26: Operation("read range", Effect.READ, "read a log"),
    27: Operation("life safety operation", Effect.WRITE, "silence or reset a life safety device"),
    28: _SUBSCRIBE,
    29: Operation("get events", Effect.READ, "list its events"),
    30: _SUBSCRIBE,
    31: _notice("notify of changes"),
    32: _notice("notify of audit"),
    33: Operation("query audit log", Effect.READ, "read out its audit log"),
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
    UNCONFIRMED + 11: _notice("notify of changes"),
    UNCONFIRMED + 12: _notice("notify of audit"),
    UNCONFIRMED + 13: _notice("who am I"),
    UNCONFIRMED + 14: Operation("you are", Effect.CONTROL, "take another identity"),
    LINK + 1: Operation("write broadcast table", Effect.CONTROL, "send its broadcasts elsewhere"),
    LINK + 2: Operation(
        "read broadcast table", Effect.IDENTIFY, "say where it sends broadcasts", True
    ),
    LINK + 5: Operation("register foreign device", Effect.CONTROL, "send it all broadcasts", True),
    LINK + 6: Operation("read foreign devices", Effect.IDENTIFY, "list its foreign devices", True),
    LINK + 8: Operation(
        "delete foreign device",
        Effect.CONTROL,
        "stop sending broadcasts to a device",
        technique=DENIAL,
    ),
    SET_ROUTES: Operation("write routing table", Effect.CONTROL, "change its routes"),
    variant(SET_ROUTES, 1): Operation(
        "read routing table", Effect.IDENTIFY, "list its routes", True
    ),
    NETWORK + 8: Operation("connect network", Effect.CONTROL, "connect to a network"),
    NETWORK + 9: Operation(
        "disconnect network", Effect.CONTROL, "cut off a network", technique=DENIAL
    ),
}
_ERRORS = {
    FAILED: "failed",
    FAILED + 1: "authentication failed",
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
    """The unit is the end of a device's address on a network behind the server, if it is there.

    The text is the address from which a request was forwarded.
    """
    noun = _NOUNS.get(subject.area, f"type {subject.area - HAS_OBJECT} object")
    parts = (
        f"station {subject.unit}" if subject.unit else "",
        f"{noun} {subject.address}" if subject.area else "",
        f"(forwarded from {subject.text})" if subject.text else "",
    )
    return " ".join(filter(None, parts))


BACNET_VOCABULARY = Vocabulary(
    Application.BACNET, "BACnet", _OPERATIONS, _ERRORS, _spell, {FAILED + 1, FAILED + 26}
)
