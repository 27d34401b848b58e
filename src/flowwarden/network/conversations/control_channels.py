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
    NOT_LOOKED_UP,
    RECURRING,
    RETRYING,
    UNKNOWN,
)
from flowwarden.network.conversations.registered_domains import is_dynamic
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
    "download",
    "For its first hour, a download in pieces of 16 kB or more from a port that cloud services "
    "use, such as a firmware update.",
)
OWN_CLOUD = Circumstance(
    "own_cloud",
    "The device looks up a domain that it already uses, and reaches it on another port.",
)
VENDORS_PORT = Circumstance(
    "vendors_port",
    "The odd port is the only sign, and the peer answers and either has a name or only keeps one "
    "connection open.",
)
CUT_OFF = Circumstance(
    "cut_off",
    "Retries during an outage. While the resolver or a usual peer is failing, those on a usual "
    "port or to a named cloud service; while nothing outside answers, those on any port that "
    "cloud services use.",
)
CONTROL_HOLD = 3600  # seconds; longer than the time between two reports of a channel
CONTROL_CHANNEL = Evidence(
    "control_channel",
    "A device keeps contacting an outside peer that is new for it, in one of four patterns: "
    "`retries` unanswered attempts over `retry_seconds`; a beacon of `beats` regular contacts "
    "over `beacon_seconds`; `calls` irregular ones over `call_seconds`; or one connection in use "
    "for `held_seconds`.",
    COMMAND_AND_CONTROL,
    severity=(None, None, MEDIUM),
    hold=CONTROL_HOLD,
    thresholds={"retries": 8, "retry_seconds": 90, "beats": 5, "beacon_seconds": 45}
    | {"calls": 12, "call_seconds": 480, "held_seconds": 1200},
    unless=(DOWNLOAD, OWN_CLOUD, CUT_OFF),
)
CONTROLLER_CALLS_OUT = Evidence(
    "controller_calls_out",
    "A pattern of `control_channel`, from a controller that is steadily polled and has only ever "
    "answered.",
    COMMAND_AND_CONTROL,
    severity=(None, MEDIUM, MEDIUM),
    hold=CONTROL_HOLD,
    unless=(DOWNLOAD,),
)
INSIDE_CONTROLLER = Evidence(
    "inside_controller",
    "A beacon or repeated calls over TCP to a new peer inside the site, on a port that is new for "
    "both there. If the device's peers keep changing, the host must have had no conversations at "
    "all.",
    COMMAND_AND_CONTROL,
    MEDIUM,
    hold=CONTROL_HOLD,
    unless=(DOWNLOAD,),
)
SUSPECT_CHANNEL = Evidence(
    "suspect_channel",
    "Any device shows a pattern of `control_channel` with an outside peer, and signs worth "
    "`points`. The signs are `no_lookup` before the call, an `odd_port`, a `fast` beacon (every "
    "`fast_seconds` or less), a `dynamic_name` and an `irc` port. Beside any but `fast`, "
    "`attacker` counts if the device attacked someone within `attack_seconds`. If each sign is "
    "worth only one point, the pattern must be retries, a beacon of `beats` contacts, or a "
    "connection held for `held_seconds`.",
    COMMAND_AND_CONTROL,
    severity=LOW,
    hold=CONTROL_HOLD,
    thresholds={"points": 1, "no_lookup": 1, "odd_port": 1, "fast": 1, "dynamic_name": 2}
    | {"irc": 3, "attacker": 2, "beats": 12, "held_seconds": 3600, "fast_seconds": 30}
    | {"attack_seconds": 86_400},
    unless=(DOWNLOAD, VENDORS_PORT, CUT_OFF),
)
MANY_SIGNS = Evidence(
    "many_signs",
    "The signs of a `suspect_channel` add up to `points`.",
    COMMAND_AND_CONTROL,
    MEDIUM,
    hold=CONTROL_HOLD,
    thresholds={"points": 3},
)
ROWS = CONTROL_CHANNEL, CONTROLLER_CALLS_OUT, INSIDE_CONTROLLER, SUSPECT_CHANNEL, MANY_SIGNS
SIGNS = {
    "irc": "The port is IRC's, through which botnets are run.",
    "dynamic_name": "The name is from a dynamic DNS or tunnel service, where anyone can have one.",
    "no_lookup": "It reached the address with no lookup.",
    "odd_port": "Cloud services seldom use that port.",
    "fast": "Cloud services are seldom called that often.",
    "attacker": "The device has attacked others.",
}
SMALLEST_PIECE, LONGEST_DOWNLOAD = 16_000, 3600  # bytes for each contact, and seconds
MISSED_CALLS = 2  # that would have been seen before, had the device always made them
OVERLAP_SECONDS = 300  # A device that moves to a new server may be slow to leave the old one.
Suspicion = tuple[int, str]  # a pattern, or 0 for none; and why the peer is suspect


def signs_of(channel: Channel, row: Evidence, since_attack: float) -> tuple[int, list[str]]:
    """Its pattern and its signs, which need nothing learned. `row` is the tuned SUSPECT_CHANNEL."""
    if channel.is_server_near or channel.is_housekeeping:
        return 0, []
    is_irc = channel.protocol == TCP and channel.dst_port in IRC_PORTS
    if not (channel.is_client_near or is_irc) and (
        channel.dst_port in CONTROL_PORTS
        or not channel.is_answered
        or network_of(channel.client) == network_of(channel.server)
    ):
        return 0, []  # The server is as likely to be the site's as the client is.
    is_beacon = bool(channel.patterns & BEACON) and channel.contacts >= row["beats"]
    shown = {
        "irc": is_irc,
        "dynamic_name": is_dynamic(channel.domain),
        "no_lookup": channel.naming == NOT_LOOKED_UP,
        "odd_port": channel.dst_port not in CLOUD_PORTS and not is_irc,
    }
    # The traffic of an attack is fast too, so that alone says nothing of an attacker.
    shown["attacker"] = any(shown.values()) and since_attack < row["attack_seconds"]
    # Over UDP, that is the pace at which cameras and phones keep their way through NAT open.
    is_judged = channel.is_client_near and channel.protocol == TCP
    shown["fast"] = is_beacon and is_judged and channel.interval <= row["fast_seconds"]
    signs = [sign for sign in SIGNS if shown[sign]]
    patterns = channel.patterns
    if all(row[sign] <= 1 for sign in signs):
        patterns &= RETRYING | BEACON * is_beacon | HELD * (channel.held >= row["held_seconds"])
    return first_pattern(patterns), signs


def is_on_a_vendors_port(channel: Channel, pattern: int, signs: list[str]) -> bool:
    return signs == ["odd_port"] and channel.is_answered and bool(channel.domain or pattern == HELD)


def is_download(channel: Channel) -> bool:
    """Firmware that is fetched in pieces is regular too, but is mostly data and soon over."""
    return (
        channel.dst_port in CLOUD_PORTS
        and channel.dst_bytes >= max(SMALLEST_PIECE * channel.contacts, 4 * channel.src_bytes)
        and channel.tick - channel.first < LONGEST_DOWNLOAD
    )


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
        return first_pattern(patterns), "It has never used that port outside the site before."
    if is_surely_new(channel, usual):
        lookup = ", and reached it with no lookup" if channel.naming == NOT_LOOKED_UP else ""
        return first_pattern(patterns), f"It has never talked to that peer before{lookup}."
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


def first_pattern(patterns: int) -> int:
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
