"""A conversation that is new for a device whose peers are settled."""

from flowwarden.incidents.evidence_table import LOW, MEDIUM, Circumstance, Evidence, Join, Maturity
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.network.conversations.channel import (
    CLOUD_PORTS,
    CONTROL_PORTS,
    FIRST_HIGH_PORT,
    NETBIOS_SESSION,
    Channel,
)
from flowwarden.network.conversations.conversation_habits import (
    has_any_but_housekeeping,
    has_usual,
    service_name,
)
from flowwarden.network.habit_table import CALLER, PEER, HabitTable
from flowwarden.records import FIRST_EPHEMERAL_PORT, UDP

NEW_CONVERSATION = Kind(
    "new-conversation",
    "a new conversation",
    advice=(
        "Ask whether someone was working on either device, or changed its settings, at this time.",
        "If not, look at what the caller did before: who logged in to it, and what it fetched.",
    ),
    technique=Technique("T0886", "Remote Services"),
)
BROWSING = Circumstance(
    "windows_browsing", "Windows machines glance at each other's shares when they hold an election."
)
SMALLEST_SHARE_USE = 4096  # bytes


def _row(name: str, doc: str, steady: int | None, established: int, hold: int = 900) -> Evidence:
    """The hold is longer than the time between two reports of a channel."""
    severity = None, steady, established
    return Evidence(name, doc, NEW_CONVERSATION, severity, Join.DEVICE, hold, unless=(BROWSING,))


NEW_OUTSIDE_PEER = _row(
    "new_outside_peer",
    "A device calls a new peer outside the site. The incident stays open in case a control "
    "channel follows.",
    None,
    LOW,
    hold=2 * 3600,
)
NEW_OUTSIDE_ATTEMPT = _row(
    "new_outside_attempt",
    "A device calls a new peer outside the site, which does not answer.",
    None,
    LOW,
    hold=2 * 3600,
)
NEW_ATTEMPT = _row(
    "new_attempt",
    "A device has a slight contact with a new peer inside the site: an unanswered call, a ping, a "
    "request for a name or the time, or what may be only a reply.",
    None,
    LOW,
)
NEW_NEIGHBOUR = _row(
    "new_neighbour", "A device calls a new inside peer, on a port that is usual for both.", LOW, LOW
)
NEW_PORT = _row(
    "new_port", "A device calls another on a port that is new for either of them.", LOW, MEDIUM
)
NEW_ADMINISTRATION = _row(
    "new_administration",
    "A new caller reaches a port for administration or control, such as SSH, SMB or Modbus.",
    LOW,
    MEDIUM,
)
SERVER_CALLS = _row(
    "server_calls",
    "A device that has only ever answered calls someone. In its first day, it may call a named "
    "outside peer on a port that cloud services use.",
    LOW,
    MEDIUM,
)
NEW_SERVICE = _row(
    "new_service",
    "A device answers on a new port, to a caller whose own peers keep changing.",
    None,
    LOW,
)
ROWS = (
    NEW_OUTSIDE_PEER,
    NEW_OUTSIDE_ATTEMPT,
    NEW_ATTEMPT,
    NEW_NEIGHBOUR,
    NEW_PORT,
    NEW_ADMINISTRATION,
    SERVER_CALLS,
    NEW_SERVICE,
)
_NEVER = "It has never done so before."
_NEW_CONTROL = "It has never done so before, and devices are controlled through that port."
_NEW_SERVICE = "Nothing has answered on that port there before."
Verdict = tuple[Evidence, str]  # and why


def of_client(channel: Channel, habits: HabitTable) -> Verdict:
    client, server = map(habits.device_of, (channel.client, channel.server))
    service, tick = service_name(*channel.service), channel.tick
    outside = NEW_OUTSIDE_PEER if channel.is_answered else NEW_OUTSIDE_ATTEMPT
    mild = NEW_ATTEMPT if channel.is_server_inside else outside
    if _is_slight(channel):
        return mild, _NEVER
    # Some minutes do not show whether a controller calls its maker now and then.
    is_early = habits.maturity(client, PEER) < Maturity.ESTABLISHED
    may_be_its_cloud = is_early and channel.domain and channel.dst_port in CLOUD_PORTS
    if has_only_answered(habits, client, tick) and not may_be_its_cloud:
        return SERVER_CALLS, "Until now it has only ever answered."
    if not channel.is_server_inside:
        return mild, _NEVER
    if channel.dst_port in CONTROL_PORTS:
        return NEW_ADMINISTRATION, _NEW_CONTROL
    if not has_usual(habits, client, PEER, service, tick):
        return NEW_PORT, "It has never used that port before."
    if not has_usual(habits, server, CALLER, service, tick) and habits.maturity(server, CALLER):
        return NEW_PORT, _NEW_SERVICE
    return NEW_NEIGHBOUR, _NEVER


def of_server(channel: Channel, habits: HabitTable) -> Verdict | None:
    """For a caller whose own peers are not settled. One more client of a broker is no news."""
    if _is_slight(channel):
        return None
    if channel.dst_port in CONTROL_PORTS:
        return NEW_ADMINISTRATION, _NEW_CONTROL
    server, service = habits.device_of(channel.server), service_name(*channel.service)
    return (
        None
        if has_usual(habits, server, CALLER, service, channel.tick)
        else (NEW_SERVICE, _NEW_SERVICE)
    )


def has_only_answered(habits: HabitTable, device: str, tick: int) -> bool:
    calls, answers = (
        has_any_but_housekeeping(habits, device, sort, tick) for sort in (PEER, CALLER)
    )
    return answers and not calls


def circumstances(channel: Channel) -> set[str]:
    is_glance = channel.service == NETBIOS_SESSION and channel.src_bytes < SMALLEST_SHARE_USE
    return {BROWSING.name} if is_glance else set()


def _is_slight(channel: Channel) -> bool:
    """With no handshake, what goes to an ephemeral port may be the reply to something unseen."""
    has_no_handshake = channel.protocol == UDP or channel.is_joined_midway
    first = FIRST_HIGH_PORT if channel.src_port < FIRST_HIGH_PORT else FIRST_EPHEMERAL_PORT
    is_ephemeral = channel.dst_port >= first and channel.dst_port not in CONTROL_PORTS
    return not channel.is_answered or channel.is_housekeeping or (has_no_handshake and is_ephemeral)
