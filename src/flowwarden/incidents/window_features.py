"""The features of a device window. A feature whose meaning changes gets a new name."""

from dataclasses import dataclass
from math import inf

import numpy as np

from flowwarden.records import Sight, SourceInfo

SCALES = (5, 60, 600, 3600)  # seconds
MINUTE, HOUR = 1, 3  # places in SCALES
ROLES = ("client", "server")
CLIENT, SERVER = 0, 1

Levels = tuple[float, float, float, float]  # one for each scale
NEVER: Levels = (inf, inf, inf, inf)
MB = 1e6


@dataclass(frozen=True)
class Feature:
    name: str
    unit: str
    doc: str
    floor: Levels  # Up to here it is too little to matter, whatever was learned.
    anywhere: Levels = NEVER  # Beyond this it is suspect on a site that nobody has learned.
    kinds: tuple[str, ...] = ()  # the attacks that it can point to
    alarm: float = 2  # times its limit at which a finding turns from low to medium
    spread: float = 0  # and times its usual peak, where ordinary bursts differ widely in size
    needs: tuple[Sight, ...] = ()
    per_service: bool = False  # A client's value is that of its busiest service, not the sum.
    is_count: bool = True  # Windows add up to a total, as distinct things and levels do not.
    # Ordinary traffic hardly has it: so `anywhere` holds for servers too, however many clients
    # they have, and a value above the floor is worth knowing even with nothing learned.
    is_failure: bool = False
    roles: tuple[int, ...] = (CLIENT, SERVER)  # in which it can start a finding


_ANSWERS, _MQTT = (Sight.ANSWERS,), (Sight.MQTT,)
_UDP_SIZES = (Sight.ANSWERS, Sight.PORTS, Sight.PACKETS, Sight.BYTES)
# fmt: off
FEATURES = (
    Feature("connections", "connections", "New flows that were answered.",
            floor=(50, 100, 300, 1000), alarm=10, needs=_ANSWERS),
    Feature("sessions", "connections",
            "New TCP connections that were accepted; to the internet, beyond three a second.",
            floor=(12, 15, 60, 200), anywhere=(500, 3000, 20_000, 120_000), kinds=("flood",),
            alarm=8, needs=_ANSWERS, per_service=True),
    Feature("broker_sessions", "connections",
            "Those to ports 1883 and 8883, which show MQTT's churn in a log or under TLS.",
            floor=(12, 20, 80, 300), anywhere=(120, 900, 9000, 54_000), kinds=("flood",), alarm=4,
            needs=(Sight.ANSWERS, Sight.PORTS), per_service=True),
    Feature("unanswered", "attempts",
            "New flows that were refused, ignored or left half open, beyond an outage's retries.",
            floor=(100, 300, 1500, 6000), anywhere=(250, 750, 4000, 20_000), kinds=("flood",),
            needs=_ANSWERS, per_service=True, is_failure=True),
    Feature("peers", "addresses", "Distinct addresses that new flows went to or came from.",
            floor=(30, 50, 100, 250), alarm=10, is_count=False),
    Feature("dead_ports", "ports", "Distinct ports of one host that never answered.",
            floor=(10, 12, 15, 25), anywhere=(15, 18, 30, 60), kinds=("scan",), alarm=1,
            needs=(Sight.ANSWERS, Sight.PORTS), is_count=False, is_failure=True),
    Feature("probed_hosts", "hosts",
            "Distinct hosts that never answered on one port (on the internet, on any) or to ARP; "
            "pings of neighbours and Telnet to the internet count even if answered.",
            floor=(7, 8, 15, 30), anywhere=(30, 50, 100, 250), kinds=("scan",), alarm=1.75,
            needs=_ANSWERS, is_count=False, is_failure=True, roles=(CLIENT,)),
    Feature("logins", "sessions",
            "Sessions of under a minute and 16 kB with SSH, Telnet or the like.",
            floor=(5, 6, 8, 10), anywhere=(15, 20, 30, 80), kinds=("brute-force",), alarm=1,
            needs=(Sight.ANSWERS, Sight.PORTS, Sight.PACKETS), per_service=True, is_failure=True),
    Feature("open_connections", "connections",
            "TCP connections open at the same time that have carried under 8 kB.",
            floor=(20, 20, inf, inf), anywhere=(100, 100, inf, inf), kinds=("slow-dos", "flood"),
            needs=(Sight.OPEN_CONNECTIONS,), per_service=True, is_count=False),
    Feature("lone_packets", "packets", "Packets from a client with next to nothing coming back.",
            floor=(1000, 6000, 40_000, 200_000), anywhere=(3500, 42_000, 420_000, 2_500_000),
            kinds=("flood",), needs=(Sight.PACKETS,), is_failure=True),
    Feature("upload", "bytes", "Bytes from the client, in seconds when it sent more than it got.",
            floor=(1 * MB, 2 * MB, 4 * MB, 8 * MB), alarm=3, spread=30, needs=(Sight.BYTES,)),
    Feature("download", "bytes", "Bytes from the server, in the other seconds.",
            floor=(10 * MB, 20 * MB, 40 * MB, 80 * MB), alarm=10, spread=30,
            needs=(Sight.BYTES,), roles=(SERVER,)),
    Feature("mqtt_connects", "connects", "MQTT CONNECT messages.",
            floor=(10, 20, 80, 300), anywhere=(60, 150, 1200, 7000), kinds=("flood",),
            needs=_MQTT, per_service=True),
    Feature("refused_logins", "logins",
            "Different logins that MQTT, FTP or the like refused for name, password or rights.",
            floor=(5, 6, 10, 20), anywhere=(10, 15, 25, 80), kinds=("brute-force",), alarm=1,
            needs=_MQTT, is_failure=True),
    Feature("long_keep_alives", "connects", "CONNECTs with no keep-alive, or one of 30 minutes up.",
            floor=(10, 10, 20, 40), kinds=("slow-dos",), needs=_MQTT, roles=()),
    Feature("publishes", "messages", "PUBLISH messages from the client.",
            floor=(150, 600, 3000, 12_000), anywhere=(1100, 9000, 90_000, 540_000),
            kinds=("publish-flood",), alarm=5, needs=_MQTT),
    Feature("published_bytes", "bytes", "Bytes in the bodies of those messages.",
            floor=(1 * MB, 2 * MB, 6 * MB, 16 * MB),
            anywhere=(5 * MB, 30 * MB, 300 * MB, 1800 * MB), kinds=("publish-flood",), needs=_MQTT),
    Feature("topics", "topics", "Distinct topics that a client published on.",
            floor=(50, 100, 300, 1000), alarm=10, needs=_MQTT, is_count=False, roles=(CLIENT,)),
    Feature("subscriptions", "filters", "Topic filters subscribed to.",
            floor=(50, 100, 300, 1000), alarm=10, needs=_MQTT),
    Feature("reserved_topics", "messages",
            "Publishes on a topic that starts with $ or holds a wildcard, and filters with #.",
            floor=(5, 5, 10, 20), needs=_MQTT, roles=()),
    Feature("violations", "messages", "Malformed MQTT messages from the client.",
            floor=(0.5, 0.5, 0.5, 0.5), anywhere=(0.5, 0.5, 0.5, 0.5), kinds=("malformed",),
            alarm=1, needs=_MQTT, is_failure=True),
    Feature("retried_logins", "logins", "Refused logins that the client had offered before.",
            floor=(6, 6, 10, 20), alarm=inf, needs=_MQTT, is_failure=True, roles=(CLIENT,)),
    Feature("break_ins", "logins",
            "Logins that were accepted, or grew past a guess's size, after ten or more guesses.",
            floor=(0.5, 0.5, 0.5, 0.5), anywhere=(0.5, 0.5, 0.5, 0.5), kinds=("brute-force",),
            alarm=1, needs=(Sight.ANSWERS, Sight.PORTS, Sight.PACKETS), is_failure=True,
            roles=(CLIENT,)),
    Feature("announcements", "messages",
            "Small retained messages, each on another topic, past a client's 20th topic in a "
            "minute. They count as no other feature.",
            floor=(3000, 5000, 20_000, 100_000), anywhere=(10_000, 15_000, 90_000, 540_000),
            kinds=("publish-flood",), alarm=5, needs=_MQTT, roles=(CLIENT,)),
    Feature("unasked_replies", "bytes",
            "Large UDP replies from DNS, NTP and other amplifiers, to no query.",
            floor=(0.1 * MB, 0.25 * MB, 1 * MB, 4 * MB),
            anywhere=(0.4 * MB, 0.8 * MB, 4 * MB, 16 * MB), kinds=("flood",), needs=_UDP_SIZES,
            is_failure=True),
    Feature("amplified_replies", "bytes",
            "Replies of such a service to the internet, at over five times the queries' size.",
            floor=(0.5 * MB, 2 * MB, 8 * MB, 30 * MB),
            anywhere=(1.5 * MB, 5 * MB, 30 * MB, 120 * MB), kinds=("flood",), needs=_UDP_SIZES,
            is_failure=True, roles=(SERVER,)),
    Feature("writes", "requests", "Requests that write, in an industrial protocol.",
            floor=(50, 100, 300, 1000), anywhere=(500, 4500, 45_000, 270_000), kinds=("flood",),
            alarm=3, needs=(Sight.OPERATIONS,), per_service=True),
    Feature("failed_requests", "requests", "Requests that such a server answered with an error.",
            floor=(50, 60, 100, 300), alarm=4, needs=(Sight.OPERATIONS,), per_service=True),
)
# fmt: on
NAMES = tuple(feature.name for feature in FEATURES)
(
    CONNECTIONS,
    SESSIONS,
    BROKER_SESSIONS,
    UNANSWERED,
    PEERS,
    DEAD_PORTS,
    PROBED_HOSTS,
    LOGINS,
    OPEN_CONNECTIONS,
    LONE_PACKETS,
    UPLOAD,
    DOWNLOAD,
    MQTT_CONNECTS,
    REFUSED_LOGINS,
    LONG_KEEP_ALIVES,
    PUBLISHES,
    PUBLISHED_BYTES,
    TOPICS,
    SUBSCRIPTIONS,
    RESERVED_TOPICS,
    VIOLATIONS,
    RETRIED_LOGINS,
    BREAK_INS,
    ANNOUNCEMENTS,
    UNASKED_REPLIES,
    AMPLIFIED_REPLIES,
    WRITES,
    FAILED_REQUESTS,
) = range(len(FEATURES))

SHAPE = (len(FEATURES), len(SCALES))  # of one window
FLOORS = np.array([feature.floor for feature in FEATURES])
ALARMS = np.array([[feature.alarm] for feature in FEATURES])
SPREADS = np.array([[feature.spread] for feature in FEATURES])
IS_JUDGED = np.array([[[role in f.roles] for f in FEATURES] for role in (CLIENT, SERVER)])


def cell_name(role: int, feature: int, scale: int) -> str:
    return f"{ROLES[role]}.{NAMES[feature]}.{SCALES[scale]}s"


def visible(source: SourceInfo) -> np.ndarray:
    """Which cells of a window the source can fill. The others are unknown, not zero."""
    features = [source.sees.issuperset(feature.needs) for feature in FEATURES]
    return np.outer(features, np.array(SCALES) >= min(source.resolution, SCALES[-1]))
