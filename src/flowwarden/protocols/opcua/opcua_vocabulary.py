"""OPC UA's services, by the node id of their request's binary encoding. OPC 10000-4."""

from flowwarden.protocols.vocabulary import Operation, Subject, Vocabulary
from flowwarden.records import Application, Effect

SERVICE_FAULT, CREATE_SESSION, ACTIVATE_SESSION = 397, 461, 467
ADD_NODES, ADD_REFERENCES, DELETE_NODES, DELETE_REFERENCES = 488, 494, 500, 506
BROWSE, TRANSLATE, REGISTER_NODES, READ, READ_HISTORY, WRITE = 527, 554, 560, 631, 664, 673
CALL, MONITOR = 712, 751
NUMERIC, STRING, GUID, OPAQUE = range(1, 5)  # as an area: the sorts of node id


def _upkeep(name: str, effect: Effect = Effect.NONE, phrase: str = "") -> Operation:
    return Operation(name, effect, phrase, is_upkeep=True)


_OPERATIONS = {
    422: _upkeep("find servers", Effect.IDENTIFY, "list the servers that it knows"),
    12208: _upkeep("find servers on network", Effect.IDENTIFY, "list the servers that it knows"),
    428: _upkeep("get endpoints", Effect.IDENTIFY, "say how to connect to it"),
    437: _upkeep("register server", Effect.WRITE, "list another server"),
    12211: _upkeep("register server", Effect.WRITE, "list another server"),
    446: _upkeep("open secure channel"),
    452: _upkeep("close secure channel"),
    CREATE_SESSION: _upkeep("create session"),
    ACTIVATE_SESSION: _upkeep("activate session"),
    473: _upkeep("close session"),
    479: _upkeep("cancel"),
    ADD_NODES: Operation("add nodes", Effect.PROGRAM, "add to its address space"),
    ADD_REFERENCES: Operation("add references", Effect.PROGRAM, "link nodes of its address space"),
    DELETE_NODES: Operation("delete nodes", Effect.PROGRAM, "delete from its address space"),
    DELETE_REFERENCES: Operation("delete references", Effect.PROGRAM, "unlink nodes"),
    BROWSE: _upkeep("browse", Effect.IDENTIFY, "list its nodes"),
    533: _upkeep("browse next", Effect.IDENTIFY, "list its nodes"),
    TRANSLATE: _upkeep("translate browse paths", Effect.IDENTIFY, "look up nodes by name"),
    REGISTER_NODES: _upkeep("register nodes"),
    566: _upkeep("unregister nodes"),
    615: Operation("query first", Effect.READ, "search its nodes"),
    621: Operation("query next", Effect.READ, "search its nodes"),
    READ: Operation("read", Effect.READ, "give the values of nodes"),
    READ_HISTORY: Operation("read history", Effect.READ, "give past values"),
    WRITE: Operation("write", Effect.WRITE, "write values"),
    700: Operation("update history", Effect.WRITE, "change or erase past values"),
    CALL: Operation("call", Effect.WRITE, "run a method"),
    MONITOR: _upkeep("create monitored items", Effect.READ, "report changes of nodes"),
    763: _upkeep("modify monitored items"),
    769: _upkeep("set monitoring mode"),
    775: _upkeep("set triggering"),
    781: _upkeep("delete monitored items"),
    787: _upkeep("create subscription"),
    793: _upkeep("modify subscription"),
    799: _upkeep("set publishing mode"),
    826: _upkeep("publish", Effect.READ, "report what has changed"),
    832: _upkeep("republish", Effect.READ, "repeat a report"),
    841: _upkeep("transfer subscriptions", Effect.READ, "hand over another session's reports"),
    847: _upkeep("delete subscriptions"),
}
# A response's node id, to its request's
RESPONSES = {code + (3 if code < 1000 else 1): code for code in _OPERATIONS} | {SERVICE_FAULT: 0}
# By the upper half of a status code
LOGIN_ERRORS = {
    0x8012: "invalid certificate",
    0x8013: "security checks failed",
    0x801A: "untrusted certificate",
    0x801D: "revoked certificate",
    0x801F: "access denied",
    0x8020: "invalid identity",
    0x8021: "identity rejected",
    0x8057: "invalid user signature",
}
_ERRORS = LOGIN_ERRORS | {
    0x8007: "not decodable",
    0x800A: "timeout",
    0x800B: "not supported",
    0x800F: "nothing to do",
    0x8010: "too many operations",
    0x8025: "no such session",
    0x8026: "session closed",
    0x8027: "session not activated",
    0x8028: "no such subscription",
    0x8033: "invalid node id",
    0x8034: "no such node",
    0x8035: "no such attribute",
    0x803A: "not readable",
    0x803B: "not writable",
    0x803C: "out of range",
    0x803D: "not supported",
    0x8056: "too many sessions",
    0x8073: "write not supported",
    0x8074: "wrong type",
    0x8075: "no such method",
    0x8076: "arguments missing",
    0x8078: "too many publish requests",
    0x8079: "no subscription",
}
_LETTERS = {NUMERIC: "i", STRING: "s", GUID: "g", OPAQUE: "b"}


def _spell(subject: Subject) -> str:
    """As OPC 10000-6, 5.3.1.10 writes a node id, but opaque bytes are in hexadecimal."""
    if subject.area not in _LETTERS:
        return ""
    namespace = f"ns={subject.unit};" if subject.unit else ""
    name = subject.address if subject.area == NUMERIC else subject.text
    return f"{namespace}{_LETTERS[subject.area]}={name}"


OPCUA_VOCABULARY = Vocabulary(Application.OPCUA, "OPC UA", _OPERATIONS, _ERRORS, _spell)
