"""How much a conversation matters that is new for a narrow device."""

from flowwarden.incidents.kinds import Joining, Kind, Technique
from flowwarden.network.conversations.channel import CONTROL_PORTS, NETBIOS_SESSION, Channel
from flowwarden.network.conversations.conversation_habits import ConversationSet
from flowwarden.network.finding import LOW, MEDIUM
from flowwarden.records import FIRST_EPHEMERAL_PORT, UDP

NEW_CONVERSATION = Kind(
    "new-conversation",
    "a new conversation",
    advice=(
        "Ask whether someone was working on either device, or changed its settings, at this time.",
        "If not, look at what the caller did before: who logged in to it, and what it fetched.",
    ),
    technique=Technique("T0886", "Remote Services"),
    joining=Joining.ODDITY,
)
_NEW_CONTROL = "It has never done so before, and devices are controlled through that port."
Verdict = tuple[int, str]  # the level, and why


def of_client(
    channel: Channel,
    own: ConversationSet,
    served: ConversationSet,
    peer_serves: ConversationSet | None,
    is_peer_inside: bool,
) -> Verdict:
    """`own` and `served` are the client's. `peer_serves` is None unless the peer was learned."""
    never = "It has never done so before."
    if not channel.is_answered or channel.is_housekeeping or _may_be_a_reply(channel):
        return LOW, never
    if own.is_only_housekeeping and not served.is_only_housekeeping:
        return MEDIUM, "Until now it has only ever answered."
    if not is_peer_inside:
        return LOW, never
    if channel.dst_port in CONTROL_PORTS:
        return MEDIUM, _NEW_CONTROL
    if not own.of_service(channel.service):
        return MEDIUM, "It has never used that port before."
    if peer_serves is not None and not peer_serves.of_service(channel.service):
        return MEDIUM, "Nothing has answered on that port there before."
    return LOW, never


def of_server(channel: Channel, served: ConversationSet) -> Verdict | None:
    """For a caller that is not narrow itself. One more client of a broker is no news."""
    if not channel.is_answered or channel.is_housekeeping or _may_be_a_reply(channel):
        return None
    if channel.dst_port in CONTROL_PORTS:
        return MEDIUM, _NEW_CONTROL
    if not served.of_service(channel.service):
        return LOW, "Nothing has answered on that port there before."
    return None


def is_chatter(channel: Channel) -> bool:
    """Windows machines browse each other's shares whenever they hold an election."""
    return channel.service == NETBIOS_SESSION and channel.src_bytes < 4096


def _may_be_a_reply(channel: Channel) -> bool:
    has_no_handshake = channel.protocol == UDP or channel.is_joined_midway
    is_ephemeral = (
        channel.dst_port >= FIRST_EPHEMERAL_PORT and channel.dst_port not in CONTROL_PORTS
    )
    return has_no_handshake and is_ephemeral
