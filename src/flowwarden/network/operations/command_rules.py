"""How much one request matters, from its effect and from who has asked what before."""

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from flowwarden.incidents.evidence_table import (
    HIGH,
    HOLD,
    LOW,
    MEDIUM,
    Evidence,
    EvidenceRows,
    Join,
    Level,
    Maturity,
)
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.network.conversations.new_conversations import NEW_CONVERSATION
from flowwarden.network.habit_table import OPERATION
from flowwarden.network.operations.operation_notes import (
    RequestKey,
    UsualRequests,
    polling_maturity,
)
from flowwarden.protocols.vocabularies import vocabulary_of
from flowwarden.protocols.vocabulary import SILENCING
from flowwarden.records import Effect

UNAUTHORIZED_COMMAND = Kind(
    "unauthorized-command",
    "an unauthorized command",
    advice=(
        "Ask the control room whether someone meant to send this, and from that machine.",
        "Check the outputs and setpoints that are named against what they should be.",
        "If the sender is the master itself, look for an impersonation at the same time.",
        "Let the controller take these commands only from its master, at the switch or firewall.",
    ),
    technique=Technique("T1692.001", "Command Message"),
)
CONTROL_CHANGE = Kind(
    "control-change",
    "a change to a controller",
    advice=(
        "Match it with a work order: who was to work on this controller, and from where?",
        "Check that the controller is running, and in the mode that it should be.",
        "After a download, compare its program and firmware with your own copies.",
        "Where it has a key switch or a write protection, turn that on.",
    ),
    technique=Technique("T0858", "Change Operating Mode"),
)
CHANGES = (Effect.CONTROL, Effect.PROGRAM)
LOOKS = (Effect.READ, Effect.IDENTIFY)
# To stop, load and start a controller, an engineer's tool also reads and writes all over it.
PARTS_OF_A_CHANGE = (
    *("strangers_write", "first_write", "new_target", "new_object", "write_sweep"),
    *("new_reader", "new_routine", "masters_sweep", "guessed_password"),
)


def _control(name: str, doc: str, *severity: Level) -> Evidence:
    young, steady, established = severity
    return Evidence(
        name, doc, CONTROL_CHANGE, (young, steady, established), explains=PARTS_OF_A_CHANGE
    )


def _command(name: str, doc: str, steady: Level, established: Level) -> Evidence:
    """A flood of unauthorized commands is those commands, and no second attack."""
    return Evidence(
        name, doc, UNAUTHORIZED_COMMAND, (None, steady, established), explains=("writes",)
    )


USUAL_CONTROL = Evidence(
    "usual_control",
    "A client stops, starts or programs a controller, as it has done before. This is always "
    "reported.",
    CONTROL_CHANGE,
    explains=PARTS_OF_A_CHANGE,
)
NEW_CONTROL = _control(
    "new_control",
    "A usual client stops, starts or programs a controller for the first time.",
    LOW,
    MEDIUM,
    MEDIUM,
)
STARTUP_CONTROL = _control(
    "startup_control",
    "A usual client turns reports off for the first time, as masters do when they start.",
    None,
    LOW,
    LOW,
)
STRANGERS_CONTROL = _control(
    "strangers_control", "A new client stops, starts or programs a controller.", LOW, MEDIUM, HIGH
)
STRANGERS_WRITE = _command(
    "strangers_write",
    "A new client writes, or sends a request that is not understood.",
    MEDIUM,
    MEDIUM,
)
FIRST_WRITE = _command(
    "first_write",
    "A usual client sends a kind of write, or of unknown request, that it has never sent to any "
    "server.",
    LOW,
    MEDIUM,
)
NEW_READER = _command(
    "new_reader",
    "A new client reads from a controller, or registers for BACnet's broadcasts.",
    LOW,
    MEDIUM,
)
NEW_TARGET = _command(
    "new_target",
    "A client sends this server a kind of write that it has only sent to others.",
    LOW,
    LOW,
)
NEW_OBJECT = _command(
    "new_object",
    "A client sends a usual kind of write, but to a new coil, register or point.",
    None,
    LOW,
)
NEW_ROUTINE = replace(
    _command(
        "new_routine",
        "A new request that is probably harmless: another kind of read, discovery, setting the "
        "clock, a master's usual read of a new station, or a request to a server outside the "
        "site. A request that `open_to` clients already make is never new.",
        None,
        LOW,
    ),
    thresholds={"open_to": 20},
)
NEIGHBOUR_READS = Evidence(
    "neighbour_reads",
    "A device of the plant reads another for the first time.",
    NEW_CONVERSATION,
    (None, LOW, MEDIUM),
    Join.DEVICE,
)
SERVER_ASKS = replace(
    NEIGHBOUR_READS,
    name="server_asks",
    doc="A device that is polled, and has only ever answered, reads another for the first time.",
    severity=(None, MEDIUM, MEDIUM),
)
READS = NEW_READER, NEW_ROUTINE, NEIGHBOUR_READS, SERVER_ASKS
ROWS = (
    USUAL_CONTROL,
    NEW_CONTROL,
    STARTUP_CONTROL,
    STRANGERS_CONTROL,
    STRANGERS_WRITE,
    FIRST_WRITE,
    NEW_TARGET,
    NEW_OBJECT,
    *READS,
)


class Addressee(Enum):
    INSIDE = auto()
    OUTSIDE = auto()
    GROUP = auto()  # a broadcast or a multicast


class Ruling(NamedTuple):
    row: Evidence
    why: str  # ends the reason; "it" is the client
    maturity: Maturity
    level: int

    @property
    def is_about_object(self) -> bool:
        """And not about the kind of request."""
        return self.row is NEW_OBJECT


Verdict = tuple[Evidence, str] | None
NO_HABIT = "that is no habit of it"


def ruling(
    request: RequestKey,
    usual: UsualRequests,
    addressee: Addressee,
    maturity: Maturity,
    rows: EvidenceRows,
) -> Ruling | None:
    """None if the request is nothing to report."""
    operation, verdict = request.operation, None
    if operation.effect in CHANGES:
        verdict = _change(request, usual, maturity)
    elif maturity and operation.effect != Effect.NONE:
        verdict = _request(request, usual, addressee, int(rows[NEW_ROUTINE]["open_to"]))
    if verdict is None or (level := rows[verdict[0]].level(maturity)) is None:
        return None
    return Ruling(*verdict, maturity, level)


def _change(request: RequestKey, usual: UsualRequests, maturity: Maturity) -> Verdict:
    if request.operation.is_upkeep and (not maturity or usual.is_pair(request)):
        return (
            None
            if usual.habit(request)
            else (STARTUP_CONTROL, "masters also do so when they start")
        )
    if request.operation.is_upkeep and request.operation.technique != SILENCING:
        # It only joins in, as a BACnet workstation does that asks for a network's broadcasts.
        return None if usual.habit(request) else (NEW_READER, _strangeness(request, usual))
    if not maturity:
        return NEW_CONTROL, ""
    if (habit := usual.habit(request)) and not habit.is_on_trial(usual.tick):
        return USUAL_CONTROL, "it has done so before"
    is_again = habit or usual.was_asked_earlier(request)
    if not usual.is_pair(request):
        return STRANGERS_CONTROL, NO_HABIT if is_again else _strangeness(request, usual)
    return NEW_CONTROL, NO_HABIT if is_again else "it has never asked that of it before"


def _request(
    request: RequestKey, usual: UsualRequests, addressee: Addressee, open_to: int
) -> Verdict:
    operation, is_outside = request.operation, addressee is Addressee.OUTSIDE
    if usual.habit(request):
        if operation.effect != Effect.WRITE or operation.is_upkeep or usual.has_object(request):
            return None
        return NEW_OBJECT, "it has done so before, but never there"
    # A cloud service changes its addresses, and a public one its clients.
    if usual.has_clients(request, open_to) or (is_outside and usual.is_sent_elsewhere(request)):
        return None
    if usual.is_pair(request):
        return _new_for_pair(request, usual)
    why = _strangeness(request, usual)
    if is_outside or _is_routine(request, usual, addressee):
        return NEW_ROUTINE, why
    if operation.effect not in LOOKS:
        return STRANGERS_WRITE, why
    if _has_only_answered(request, usual) and polling_maturity(usual.habits, request.client):
        return SERVER_ASKS, why
    return NEIGHBOUR_READS if usual.has_device(request.client) else NEW_READER, why


def _is_routine(request: RequestKey, usual: UsualRequests, addressee: Addressee) -> bool:
    """Discovery and the time are sent to all, and a master is given new stations to poll."""
    operation, application = request.operation, request.application
    if addressee is Addressee.GROUP:
        is_upkeep = operation.is_upkeep and usual.is_client(request.client, application)
        return operation.effect in LOOKS or is_upkeep
    is_discovery = operation.is_upkeep and not usual.is_server(request.server, application)
    return operation.effect in LOOKS and (is_discovery or usual.is_sent_elsewhere(request))


def _new_for_pair(request: RequestKey, usual: UsualRequests) -> Verdict:
    operation = request.operation
    if operation.effect in LOOKS and operation.is_upkeep:
        return None
    is_routine = operation.effect in LOOKS or operation.is_upkeep
    if usual.is_sent_elsewhere(request):
        return (
            NEW_ROUTINE if is_routine else NEW_TARGET,
            "it has asked that only of other devices before",
        )
    of_a_write = FIRST_WRITE if usual.is_proven_pair(request) else STRANGERS_WRITE
    row = NEW_ROUTINE if is_routine else of_a_write
    if usual.was_asked_earlier(request):
        return row, NO_HABIT
    if operation.effect == Effect.WRITE and usual.has_only_read(request.client):
        return row, "until now it has only ever read"
    return row, "it has never asked that of any device before"


def _has_only_answered(request: RequestKey, usual: UsualRequests) -> bool:
    client, application = request.client, request.application
    return usual.is_server(client, application) and not usual.is_client(client, application)


def _strangeness(request: RequestKey, usual: UsualRequests) -> str:
    if usual.was_asked_earlier(request):
        return NO_HABIT
    if _has_only_answered(request, usual):
        return "until now it has only ever answered"
    earlier = usual.habits.tagged(
        request.client, OPERATION, f"to {request.server} {request.application}"
    )
    if earlier and usual.tick - earlier[0].first > HOLD:
        return "it has only lately begun to talk to it"
    return f"it has never spoken {vocabulary_of(request.application).title} to it before"
