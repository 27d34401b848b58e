"""Whether a channel looks like a device's line to its controller, and why.

Regularity alone proves nothing, since clean devices call their clouds like clocks. What counts is a
pattern with a peer that this device has no reason to talk to.
"""

from collections.abc import Sequence

from flowwarden.incidents.evidence_table import LOW, MEDIUM, Circumstance, Evidence, Maturity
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
from flowwarden.network.habit_table import Habit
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
DOWNLOAD = Circumstance(
    "download", "For an hour, pieces of 16 kB or more from a port that clouds use, as of firmware."
)
OWN_CLOUD = Circumstance(
    "own_cloud", "A domain that the device uses, looked up and reached on another port of clouds."
)
CUT_OFF = Circumstance(
    "cut_off", "Retries on a usual port, or of a cloud by name, while a usual peer is failing too."
)
CONTROL_HOLD = 3600  # seconds; longer than the time between two reports of a channel
CONTROL_CHANNEL = Evidence(
    "control_channel",
    "A pattern with an outside peer that is new for the device: `retries` in vain over "
    "`retry_seconds`; a beacon of `beats` over `beacon_seconds`; `calls` at any times over "
    "`call_seconds`; or a connection in use for `held_seconds`.",
    COMMAND_AND_CONTROL,
    severity=(None, None, MEDIUM),
    hold=CONTROL_HOLD,
    thresholds={"retries": 8, "retry_seconds": 90, "beats": 5, "beacon_seconds": 45}
    | {"calls": 12, "call_seconds": 480, "held_seconds": 1200},
    unless=(DOWNLOAD, OWN_CLOUD, CUT_OFF),
)
CONTROLLER_CALLS_OUT = Evidence(
    "controller_calls_out",
    "Such a pattern from a controller that is steadily polled, and has only ever answered.",
    COMMAND_AND_CONTROL,
    severity=(None, MEDIUM, MEDIUM),
    hold=CONTROL_HOLD,
    unless=(DOWNLOAD,),
)
SUSPECT_CHANNEL = Evidence(
    "suspect_channel",
    "From any device: retries, a beacon of `beats` or a connection held for `held_seconds`, with "
    "no lookup or on a port that clouds seldom use; or a beacon every `fast_seconds` or faster.",
    COMMAND_AND_CONTROL,
    severity=LOW,
    hold=CONTROL_HOLD,
    thresholds={"beats": 12, "held_seconds": 3600, "fast_seconds": 30},
    unless=(DOWNLOAD,),
)
ATTACKERS_CHANNEL = Evidence(
    "attackers_channel",
    "A suspect channel of a device that has attacked others within `within_seconds`.",
    COMMAND_AND_CONTROL,
    severity=MEDIUM,
    hold=CONTROL_HOLD,
    thresholds={"within_seconds": 86_400},
)
IRC_CHANNEL = Evidence(
    "irc_channel", "Any pattern on a port of IRC.", COMMAND_AND_CONTROL, MEDIUM, hold=CONTROL_HOLD
)
ROWS = CONTROL_CHANNEL, CONTROLLER_CALLS_OUT, SUSPECT_CHANNEL, ATTACKERS_CHANNEL, IRC_CHANNEL
SMALLEST_PIECE, LONGEST_DOWNLOAD = 16_000, 3600  # bytes for each contact, and seconds
MISSED_CALLS = 2  # that would have been seen before, had the device always made them
OVERLAP_SECONDS = 300  # A device that moves to a new server may be slow to leave the old one.
Suspicion = tuple[int, str]  # a pattern, or 0 for none; and why the peer is suspect


def suspect_anywhere(channel: Channel, row: Evidence) -> Suspicion:
    """On a site that nobody has learned. `row` is the tuned SUSPECT_CHANNEL."""
    if channel.is_server_near or channel.is_housekeeping:
        return 0, ""
    if not channel.is_client_near and (
        channel.dst_port in CONTROL_PORTS
        or network_of(channel.client) == network_of(channel.server)
    ):
        return 0, ""  # The server is as likely to be the site's as the client is.
    if is_irc(channel):
        return _first_of(channel.patterns), "The port is IRC's, through which botnets are run."
    patterns = channel.patterns & RETRYING
    patterns |= channel.patterns & BEACON if channel.contacts >= row["beats"] else 0
    patterns |= channel.patterns & HELD if channel.held >= row["held_seconds"] else 0
    if channel.naming == NOT_LOOKED_UP:
        return _first_of(patterns), "It reached the address with no lookup."
    if channel.dst_port not in CLOUD_PORTS:
        return _first_of(patterns), "Cloud services seldom use that port."
    if channel.is_client_near and channel.interval <= row["fast_seconds"]:
        return patterns & BEACON, "Cloud services are seldom called that often."
    return 0, ""


def is_download(channel: Channel) -> bool:
    """Firmware that is fetched in pieces is regular too, but is mostly data and soon over."""
    return (
        channel.dst_port in CLOUD_PORTS
        and channel.dst_bytes >= max(SMALLEST_PIECE * channel.contacts, 4 * channel.src_bytes)
        and channel.tick - channel.first < LONGEST_DOWNLOAD
    )


def is_irc(channel: Channel) -> bool:
    return channel.protocol == TCP and channel.dst_port in IRC_PORTS


def is_like_a_cloud(channel: Channel) -> bool:
    return channel.naming == LOOKED_UP and channel.dst_port in CLOUD_PORTS


def is_fast_only(channel: Channel) -> bool:
    """Nothing but its pace is suspect, and the traffic of an attack is fast too."""
    return channel.naming != NOT_LOOKED_UP and channel.dst_port in CLOUD_PORTS


def is_much_faster(channel: Channel, usual_interval: float) -> bool:
    is_sure = bool(channel.patterns & BEACON) and channel.contacts >= SUSPECT_CHANNEL["beats"]
    return is_sure and channel.interval < usual_interval / 2 and not is_download(channel)


def is_surely_new(channel: Channel, usual: Sequence[Habit]) -> bool:
    """Whether an unknown peer cannot be one of the service's usual ones, at a new address."""
    if channel.naming == CLAIMED and any(f"with {channel.domain}" in each.tags for each in usual):
        return False
    are_named = all(each.traits.get("is_named") for each in usual)
    return not usual or (channel.naming != UNKNOWN and are_named)


def suspect_for_device(
    channel: Channel, usual: Sequence[Habit], learned: int, maturity: int
) -> Suspicion:
    """For a new peer. `usual` are those of its service in the `learned` seconds before it."""
    patterns = 0 if channel.is_housekeeping else channel.patterns
    missed = MISSED_CALLS if maturity == Maturity.ESTABLISHED else 4 * MISSED_CALLS
    if channel.contacts and channel.tick - channel.first > channel.contacts * learned / missed:
        patterns &= ~(BEACON | RECURRING)  # Learning may have fallen between two of its calls.
    if not usual:
        return _first_of(patterns), "It has never used that port outside the site before."
    if is_surely_new(channel, usual):
        lookup = ", and reached it with no lookup" if channel.naming == NOT_LOOKED_UP else ""
        return _first_of(patterns), f"It has never talked to that peer before{lookup}."
    return _unlike_its_cloud(channel, patterns, usual, learned)


def _unlike_its_cloud(
    channel: Channel, patterns: int, usual: Sequence[Habit], learned: int
) -> Suspicion:
    """A cloud that has moved is called as it was before, and its old address is given up."""
    new = "It has never talked to that network before"
    if patterns & RETRYING and not any(each.traits.get("has_retried") for each in usual):
        return RETRYING, f"{new}, and its usual peers have not failed."
    fastest = min((each.interval for each in usual if each.interval), default=float("inf"))
    if patterns & BEACON and is_much_faster(channel, fastest):
        return BEACON, f"{new}, nor called so often on that port."
    given_up = channel.tick - channel.held + OVERLAP_SECONDS
    if patterns & HELD and any(each.traits.get("held_at", 0) > given_up for each in usual):
        return HELD, f"{new}, and it still holds its usual connection."
    longest = max(each.traits.get("held", 0) for each in usual)
    if patterns & HELD and 4 * longest < min(channel.held, learned):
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
