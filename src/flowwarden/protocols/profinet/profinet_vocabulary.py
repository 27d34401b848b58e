"""The services of PROFINET's Discovery and Configuration Protocol. IEC 61158-6-10, 4.3."""

from flowwarden.protocols.vocabulary import Operation, Subject, Vocabulary, variant
from flowwarden.records import Application, Effect

GET, SET, IDENTIFY, HELLO = 3, 4, 5, 6
# A block's option and suboption. The variants of SET are these.
IP_ADDRESS, FULL_IP_SUITE = 0x0102, 0x0103
TYPE_OF_STATION, NAME_OF_STATION, DEVICE_ROLE, ALIAS = 0x0201, 0x0202, 0x0204, 0x0206
BEGIN, END, SIGNAL, RESPONSE, FACTORY_RESET, RESET_TO_FACTORY = range(0x0501, 0x0507)
NOT_SUPPORTED = 0x100  # as an error

_SET_ADDRESS = Operation("set address", Effect.CONTROL, "take another IP address")
_RESET = Operation("reset to factory", Effect.CONTROL, "go back to its factory settings")
_OPERATIONS = {
    GET: Operation("get", Effect.IDENTIFY, "give its network settings", is_upkeep=True),
    SET: Operation("set", Effect.CONTROL, "change its network settings"),
    variant(SET, IP_ADDRESS): _SET_ADDRESS,
    variant(SET, FULL_IP_SUITE): _SET_ADDRESS,
    variant(SET, NAME_OF_STATION): Operation("set name", Effect.CONTROL, "take another name"),
    variant(SET, SIGNAL): Operation("flash light", Effect.IDENTIFY, "flash its light"),
    variant(SET, FACTORY_RESET): _RESET,
    variant(SET, RESET_TO_FACTORY): _RESET,
    IDENTIFY: Operation("identify", Effect.IDENTIFY, "say what it is", is_upkeep=True),
    HELLO: Operation("hello", Effect.NONE, "note that it has started", is_upkeep=True),
}
_ERRORS = {
    1: "option not supported",
    2: "suboption not supported",
    3: "not set",
    4: "out of resources",
    5: "not possible",
    6: "not possible in operation",
    NOT_SUPPORTED: "not supported",
}


def _spell(subject: Subject) -> str:
    """The name that is looked for, or the name or address that is given."""
    return subject.text


PROFINET_VOCABULARY = Vocabulary(Application.PROFINET, "PROFINET DCP", _OPERATIONS, _ERRORS, _spell)
