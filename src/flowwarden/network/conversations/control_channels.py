"""Whether a channel looks like a device's line to its controller, and why.

Regularity alone proves nothing, since clean devices call their clouds like clocks. What counts is a
pattern with a peer that this device has no reason to talk to.
"""

from typing import NamedTuple

from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.network.conversations.channel import (
    CLOUD_PORTS,
    CONTROL_PORTS,
    IRC_PORTS,
    Channel,
    network_of,
)
from flowwarden.network.conversations.channel_state import (
    BEACON,
    CLAIMED,
    HELD,
    LOOKED_UP,
    NOT_LOOKED_UP,
    RECURRING,
    RETRYING,
    UNKNOWN,
)
from flowwarden.network.conversations.conversation_habits import Conversation
from flowwarden.records import TCP
from flowwarden.text import duration

COMMAND_AND_CONTROL = Kind(
    "command-and-control",
    "a control channel",
    advice=(
        "Find out who runs the peer. If it is not the device's maker or your own service, treat "
        "the device as taken over.",
        "Cut the device off from the peer, and keep its traffic before you restart it.",
        "Look for other devices that talk to the same peer.",
    ),
    category="Malware Command and Control Activity Detected",
    technique=Technique("T1071", "Application Layer Protocol"),
)
SURE_BEATS = 12  # contacts, where the peer is not known to be strange
FAST_BEACON = 30  # seconds; clean devices keep a connection open rather than call this often
LONG_HOLD = 3600
SMALLEST_PIECE, LONGEST_DOWNLOAD = 16_000, 3600  # bytes for each contact, and seconds


class OtherChannels(NamedTuple):
    """What the client's other channels were doing."""

    holds_another: bool  # It is holding a second connection of this service.
    is_cut_off: bool  # A peer that used to answer has stopped.


def suspect_anywhere(channel: Channel) -> tuple[int, str]:
    """The pattern and why the peer is suspect, on a site that nobody has learned; or 0."""
    if channel.is_server_near or channel.is_housekeeping:
        return 0, ""
    if not channel.is_client_near and (
        channel.dst_port in CONTROL_PORTS
        or network_of(channel.client) == network_of(channel.server)
    ):
        return 0, ""  # The server is as likely to be the site's as the client is.
    patterns = channel.patterns & RETRYING
    patterns |= _telling_patterns(channel) & BEACON if channel.contacts >= SURE_BEATS else 0
    if is_irc(channel):
        return _first_of(channel.patterns), "The port is IRC's, through which botnets are run."
    patterns |= channel.patterns & HELD if channel.held >= LONG_HOLD else 0
    if channel.naming == NOT_LOOKED_UP:
        return _first_of(patterns), "It reached the address with no lookup."
    if channel.dst_port not in CLOUD_PORTS:
        return _first_of(patterns), "Cloud services seldom use that port."
    if channel.is_client_near and channel.interval <= FAST_BEACON:
        return patterns & BEACON, "Cloud services are seldom called that often."
    return 0, ""


def _telling_patterns(channel: Channel) -> int:
    """Firmware that is fetched in pieces is regular too, but is mostly data and soon over."""
    is_download = (
        channel.dst_port in CLOUD_PORTS
        and channel.dst_bytes >= max(SMALLEST_PIECE * channel.contacts, 4 * channel.src_bytes)
        and channel.tick - channel.first < LONGEST_DOWNLOAD
    )
    return channel.patterns & ~(BEACON | RECURRING) if is_download else channel.patterns


def is_irc(channel: Channel) -> bool:
    return channel.protocol == TCP and channel.dst_port in IRC_PORTS


def is_like_a_cloud(channel: Channel) -> bool:
    return channel.naming == LOOKED_UP and channel.dst_port in CLOUD_PORTS


def is_fast_only(channel: Channel) -> bool:
    """Nothing but its pace is suspect, and the traffic of an attack is fast too."""
    return channel.naming != NOT_LOOKED_UP and channel.dst_port in CLOUD_PORTS


def is_only_a_neighbour(channel: Channel, known: Conversation) -> bool:
    """In a named peer's network, but neither looked up nor called as that peer is.

    A device that has kept its cloud's address from an earlier lookup calls it at the usual pace.
    """
    if not known.is_named or channel.naming != NOT_LOOKED_UP or channel.is_housekeeping:
        return False
    return _is_much_faster(channel, _telling_patterns(channel), known.interval)


def _is_much_faster(channel: Channel, patterns: int, usual_interval: float) -> bool:
    is_sure = bool(patterns & BEACON) and channel.contacts >= SURE_BEATS
    return is_sure and channel.interval < usual_interval / 2


def is_surely_new(channel: Channel, usual: list[Conversation]) -> bool:
    """Whether an unknown peer cannot be one of the service's usual ones, at a new address."""
    if channel.naming == CLAIMED and any(each.peer == channel.domain for each in usual):
        return False
    return not usual or (channel.naming != UNKNOWN and all(each.is_named for each in usual))


def suspect_for_device(
    channel: Channel, usual: list[Conversation], learned_seconds: int, around: OtherChannels
) -> tuple[int, str]:
    """The same for a narrow device and a new peer. `usual` are its peers of this service."""
    if channel.is_housekeeping:
        return 0, ""
    patterns = _telling_patterns(channel)
    if channel.contacts and channel.tick - channel.first > channel.contacts * learned_seconds / 2:
        patterns &= ~(BEACON | RECURRING)  # Learning may have fallen between two of its calls.
    # A device that has lost its cloud tries its other servers, or checks that it is online.
    if around.is_cut_off and (usual or is_like_a_cloud(channel)):
        patterns &= ~RETRYING
    if not usual:
        return _first_of(patterns), "It has never used that port outside the site before."
    if is_surely_new(channel, usual):
        lookup = ", and reached it with no lookup" if channel.naming == NOT_LOOKED_UP else ""
        return _first_of(patterns), f"It has never talked to that peer before{lookup}."
    return _unlike_its_cloud(channel, patterns, usual, learned_seconds, around)


def _unlike_its_cloud(
    channel: Channel,
    patterns: int,
    usual: list[Conversation],
    learned_seconds: int,
    around: OtherChannels,
) -> tuple[int, str]:
    """A cloud that has moved is called as it was before, and its old address is given up."""
    new = "It has never talked to that network before"
    if patterns & RETRYING and not any(each.has_retried for each in usual):
        return RETRYING, f"{new}, and its usual peers have not failed."
    fastest = min((each.interval for each in usual if each.interval), default=float("inf"))
    if _is_much_faster(channel, patterns, fastest):
        return BEACON, f"{new}, nor called so often on that port."
    longest = max(each.held for each in usual)
    if patterns & HELD and around.holds_another:
        return HELD, f"{new}, and it still holds its usual connection."
    if patterns & HELD and 4 * longest < min(channel.held, learned_seconds):
        return HELD, f"{new}, nor held a connection on that port for over {duration(longest + 1)}."
    return 0, ""


def _first_of(patterns: int) -> int:
    return next((each for each in (RETRYING, BEACON, HELD, RECURRING) if patterns & each), 0)


def pattern_text(channel: Channel, pattern: int, peer: str) -> str:
    """What follows the client's address in a sentence."""
    lasted = channel.tick - channel.first
    if pattern == RETRYING:
        failing = channel.tick - channel.failing_since
        return (
            f"keeps retrying {peer}, which does not accept it: {channel.failures:,} attempts in "
            f"{duration(failing)}, {_every(failing / (channel.failures - 1))}"
        )
    if pattern == HELD:
        return f"has held one connection to {peer} for {duration(channel.held)}"
    calls = f"{channel.contacts:,} times in {duration(lasted)}"
    if pattern == BEACON:
        return f"beacons to {peer} {_every(channel.interval)}, {calls}"
    return f"keeps calling {peer}, {calls}, {_every(lasted / channel.contacts)} on average"


def _every(seconds: float) -> str:
    return f"about every {duration(max(round(seconds), 1)).removeprefix('1 ')}"
