"""The features of a device window. A feature whose meaning changes gets a new name."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, Self, cast

import numpy as np

from flowwarden.incidents.attack_kinds import (
    BRUTE_FORCE,
    FLOOD,
    MALFORMED,
    PUBLISH_FLOOD,
    SCAN,
    SLOW_DOS,
)
from flowwarden.incidents.evidence_table import HIGH, Circumstance, Evidence, Join, positive_number
from flowwarden.incidents.kinds import UNUSUAL_BEHAVIOUR, Kind
from flowwarden.records import Sight, SourceInfo

SCALES = (5, 60, 600, 3600)  # seconds
MINUTE, HOUR = 1, 3  # indexes of SCALES
ROLES = ("client", "server")
CLIENT, SERVER = 0, 1

Levels = tuple[float, float, float, float]  # one for each scale
NEVER: Levels = (inf, inf, inf, inf)
MB = 1e6


@dataclass(frozen=True, kw_only=True)
class Feature(Evidence):
    """A row of the evidence table that is a count. Its severity comes from its size."""

    join: Join = Join.SOURCE_OR_TARGET
    unit: str
    deeds: tuple[str, str]  # what a client did, and what happened to a server; {} is the count
    floor: Levels  # Up to here it is too little to matter, whatever was learned.
    anywhere: Levels = NEVER  # Beyond this it is suspect on a site that nobody has learned.
    or_kind: Kind | None = None  # another attack that it can point to
    alarm: float = 2  # times its limit at which a finding turns from low to medium
    spread: float = 0  # and times its usual peak, where ordinary bursts differ widely in size
    needs: tuple[Sight, ...] = ()
    per_service: bool = False  # A client's value is that of its busiest service, not the sum.
    is_count: bool = True  # Windows add up to a total, as distinct things and levels do not.
    # Ordinary traffic hardly has it: so `anywhere` holds for servers too, however many clients
    # they have, and a value above the floor is worth knowing even with nothing learned.
    is_failure: bool = False
    roles: tuple[int, ...] = (CLIENT, SERVER)  # in which it can start a finding
    has_own_floor: bool = False  # The site file gave it, so it holds with nothing learned too.
    has_one_severity: bool = False  # The site file gave `severity`, whatever the size.

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """The attacks that it can point to."""
        kinds = self.kind, self.or_kind
        return tuple(kind.name for kind in kinds if kind and kind is not UNUSUAL_BEHAVIOUR)

    def tunable(self) -> list[str]:
        return ["low", "medium", *super().tunable()]

    def _with(self, key: str, value: Any) -> Self:
        if key == "low":
            floor = self._levels(value, self.floor)
            anywhere = cast(Levels, tuple(map(max, floor, self.anywhere)))
            return replace(self, floor=floor, anywhere=anywhere, has_own_floor=True)
        if key == "medium":
            like = self.floor if self.anywhere == NEVER else self.anywhere
            anywhere = self._levels(value, like)
            floor = cast(Levels, tuple(map(min, anywhere, self.floor)))
            return replace(self, floor=floor, anywhere=anywhere, alarm=inf)
        row = super()._with(key, value)
        return replace(row, has_one_severity=True) if key == "severity" else row

    @staticmethod
    def _levels(value: Any, like: Levels) -> Levels:
        """One number is for the minute, and the other windows keep their proportion to it."""
        if not isinstance(value, list):
            times = positive_number(value) / like[MINUTE]
            return cast(Levels, tuple(level * times for level in like))
        if len(value) != len(SCALES):
            raise ValueError("give one number, for a minute, or four: for 5 s, 1, 10 and 60 min")
        return cast(Levels, tuple(map(positive_number, value)))


# The counters apply these exceptions, since they are about single flows.
OUTAGE_RETRIES = Circumstance(
    "outage_retries", "Up to three retries a second on a service that the client has used."
)
HEALTH_CHECKS = Circumstance(
    "health_checks", "The server accepts and the client resets, at most three times a second."
)
REDIALS = Circumstance("redials", "Up to three calls a second to one server on the internet.")
SWARMS = Circumstance(
    "swarms", "In peer-to-peer traffic, each peer that answers on another port discounts eight."
)
KNOWN_HOSTS = Circumstance("known_hosts", "A ping of a host whose services the client uses.")
ANSWERED_PINGS = Circumstance(
    "answered_pings",
    "Until the site's ranges are learned, a ping that is answered, as a monitor's.",
)
OLD_CONNECTIONS = Circumstance(
    "old_connections", "The end of a connection to the internet whose start was not seen."
)
WORKING_SESSIONS = Circumstance(
    "working_sessions", "Eight short sessions after one that did real work, as Ansible makes."
)
ONE_LOGIN_RETRIED = Circumstance(
    "one_login_retried", "The same few logins again and again count as `retried_logins`."
)
COUNTED_EXCEPTIONS = (
    OUTAGE_RETRIES, HEALTH_CHECKS, REDIALS, SWARMS, KNOWN_HOSTS, ANSWERED_PINGS, OLD_CONNECTIONS,
    WORKING_SESSIONS, ONE_LOGIN_RETRIED,
)  # fmt: skip

_ANSWERS, _MQTT = (Sight.ANSWERS,), (Sight.MQTT,)
_SESSIONS = (Sight.ANSWERS, Sight.PORTS, Sight.PACKETS)
_UDP_SIZES = (*_SESSIONS, Sight.BYTES)
_CONNECTING = ("broker_sessions", "sessions", "connections")
# fmt: off
FEATURES = (
    Feature("connections", "New flows that were answered.",
            unit="connections", deeds=("made {} connections", "took {} connections"),
            floor=(50, 100, 300, 1000), alarm=10, needs=_ANSWERS),
    Feature("sessions", "New TCP connections that were accepted.", FLOOD, unit="connections",
            deeds=("made {} TCP connections to one service", "accepted {} TCP connections"),
            floor=(12, 15, 60, 200), anywhere=(500, 3000, 20_000, 120_000), alarm=8,
            needs=_ANSWERS, per_service=True, explains=("connections",), unless=(REDIALS,)),
    Feature("broker_sessions",
            "New connections to ports 1883 and 8883, which MQTT brokers use, and short encrypted "
            "MQTT sessions on any other.",
            FLOOD, unit="connections",
            deeds=("made {} connections to a broker", "accepted {} connections as a broker"),
            floor=(12, 20, 80, 300), anywhere=(120, 900, 9000, 54_000), alarm=4,
            needs=(Sight.ANSWERS, Sight.PORTS), per_service=True,
            explains=("sessions", "connections")),
    Feature("unanswered",
            "New flows that were refused, ignored or left half open. For a server that has been "
            "learned, the floors up to a minute follow its load: `times_usual` its connections, "
            "and at least `least_share` of those given. From `crowd` sources that never complete "
            "a call, to a server whose callers are steady, any finding is `medium`.", FLOOD,
            thresholds={"times_usual": 10, "least_share": 0.33, "crowd": 50},
            unit="attempts", deeds=("made {} failed or half-open connections to one service",
                                    "got {} failed or half-open connections"),
            floor=(100, 300, 1500, 6000), anywhere=(250, 750, 4000, 20_000),
            needs=_ANSWERS, per_service=True, is_failure=True, explains=("lone_packets",),
            unless=(OUTAGE_RETRIES, HEALTH_CHECKS)),
    Feature("peers", "Distinct addresses that new flows went to or came from.",
            unit="addresses", deeds=("contacted {} addresses", "was contacted by {} addresses"),
            floor=(30, 50, 100, 250), alarm=10, is_count=False),
    Feature("dead_ports", "Distinct ports of one host that never answered.", SCAN, unit="ports",
            deeds=("probed {} closed or silent ports", "was probed on {} closed or silent ports"),
            floor=(10, 12, 15, 25), anywhere=(15, 18, 30, 60), alarm=1,
            needs=(Sight.ANSWERS, Sight.PORTS), is_count=False, is_failure=True,
            explains=("unanswered", "lone_packets")),
    Feature("probed_hosts",
            "Distinct hosts that never answered on one port (on the internet, on any) or to ARP; "
            "pings of neighbours and Telnet to the internet count even if answered.",
            SCAN, unit="hosts", deeds=("probed {} hosts", "was probed {} times"),
            floor=(7, 8, 15, 30), anywhere=(30, 50, 100, 250), alarm=1.75,
            needs=_ANSWERS, is_count=False, is_failure=True, roles=(CLIENT,),
            explains=("peers", "unanswered", "lone_packets"),
            unless=(SWARMS, KNOWN_HOSTS, ANSWERED_PINGS, OLD_CONNECTIONS)),
    Feature("logins", "Sessions of under a minute and 16 kB with SSH, Telnet or the like.",
            BRUTE_FORCE, unit="sessions",
            deeds=("made {} short login sessions (SSH, Telnet, FTP or the like)",
                   "had {} short login sessions (SSH, Telnet, FTP or the like)"),
            floor=(5, 6, 8, 10), anywhere=(15, 20, 30, 80), alarm=1, needs=_SESSIONS,
            per_service=True, is_failure=True, explains=_CONNECTING, unless=(WORKING_SESSIONS,)),
    Feature("open_connections", "TCP connections open at once that have carried under 8 kB.",
            SLOW_DOS, or_kind=FLOOD, unit="connections",
            deeds=("held {} connections open to one service", "had {} connections held open"),
            floor=(20, 20, inf, inf), anywhere=(100, 100, inf, inf),
            needs=(Sight.OPEN_CONNECTIONS,), per_service=True, is_count=False,
            explains=(*_CONNECTING, "mqtt_connects")),
    Feature("lone_packets", "Packets from a client with next to nothing coming back.", FLOOD,
            unit="packets", deeds=("sent {} one-way packets", "was sent {} one-way packets"),
            floor=(1000, 6000, 40_000, 200_000), anywhere=(3500, 42_000, 420_000, 2_500_000),
            needs=(Sight.PACKETS,), is_failure=True),
    Feature("upload", "Bytes from the client, in seconds when it sent more than it got.",
            unit="bytes", deeds=("sent {}", "was sent {}"),
            floor=(1 * MB, 2 * MB, 4 * MB, 8 * MB), alarm=3, spread=30, needs=(Sight.BYTES,)),
    Feature("download", "Bytes from the server, in the other seconds.",
            unit="bytes", deeds=("fetched {}", "served {}"),
            floor=(10 * MB, 20 * MB, 40 * MB, 80 * MB), alarm=10, spread=30,
            needs=(Sight.BYTES,), roles=(SERVER,)),
    Feature("mqtt_connects", "MQTT CONNECT messages.", FLOOD,
            unit="connects", deeds=("opened {} MQTT connections", "got {} MQTT connections"),
            floor=(10, 20, 80, 300), anywhere=(60, 150, 1200, 7000),
            needs=_MQTT, per_service=True, explains=_CONNECTING),
    Feature("refused_logins",
            "Different logins that MQTT, FTP or the like refused for name, password or rights.",
            BRUTE_FORCE, unit="logins", deeds=("had {} logins refused", "refused {} logins"),
            floor=(5, 6, 10, 20), anywhere=(10, 15, 25, 80), alarm=1, needs=_MQTT, is_failure=True,
            explains=(*_CONNECTING, "mqtt_connects", "logins", "retried_logins"),
            unless=(ONE_LOGIN_RETRIED,)),
    Feature("long_keep_alives", "CONNECTs with no keep-alive, or one of 30 minutes or more.",
            SLOW_DOS, unit="connects",
            deeds=("asked for a keep-alive of 30 minutes or more, or none, on {} connections",
                   "was asked for a keep-alive of 30 minutes or more, or none, on {} connections"),
            floor=(10, 10, 20, 40), needs=_MQTT, roles=()),
    Feature("publishes", "PUBLISH messages from the client.", PUBLISH_FLOOD,
            unit="messages", deeds=("published {} MQTT messages", "was sent {} MQTT messages"),
            floor=(150, 600, 3000, 12_000), anywhere=(1100, 9000, 90_000, 540_000), alarm=5,
            needs=_MQTT, explains=("download",)),
    Feature("published_bytes", "Bytes in the bodies of PUBLISH messages.", PUBLISH_FLOOD,
            unit="bytes", deeds=("published {} over MQTT", "was sent {} in MQTT messages"),
            floor=(1 * MB, 2 * MB, 6 * MB, 16 * MB),
            anywhere=(5 * MB, 30 * MB, 300 * MB, 1800 * MB), needs=_MQTT,
            explains=("upload", "download")),
    Feature("topics", "Distinct topics that a client published on.",
            unit="topics", deeds=("published on {} topics", "saw publishes on {} topics"),
            floor=(50, 100, 300, 1000), alarm=10, needs=_MQTT, is_count=False, roles=(CLIENT,)),
    Feature("subscriptions", "Topic filters subscribed to.",
            unit="filters", deeds=("made {} subscriptions", "got {} subscriptions"),
            floor=(50, 100, 300, 1000), alarm=10, needs=_MQTT),
    Feature("reserved_topics",
            "Publishes on a topic that starts with $ or holds a wildcard, and filters with #.",
            unit="messages", deeds=("used reserved $ topics or # wildcards {} times",
                                    "saw reserved $ topics or # wildcards used {} times"),
            floor=(5, 5, 10, 20), needs=_MQTT, roles=()),
    Feature("violations", "Malformed MQTT messages from the client.", MALFORMED, unit="messages",
            deeds=("sent {} malformed MQTT messages", "was sent {} malformed MQTT messages"),
            floor=(0.5, 0.5, 0.5, 0.5), anywhere=(0.5, 0.5, 0.5, 0.5), alarm=1,
            needs=_MQTT, is_failure=True, explains=_CONNECTING),
    Feature("retried_logins", "Refused logins that the client had offered before.", unit="logins",
            deeds=("retried one refused login {} times, as a device with an old password does,",
                   "refused the same logins again {} times"),
            floor=(6, 6, 10, 20), alarm=inf, needs=_MQTT, is_failure=True, roles=(CLIENT,),
            explains=(*_CONNECTING, "mqtt_connects")),
    Feature("break_ins",
            "Logins that were accepted, or grew past a guess's size, after ten or more guesses.",
            BRUTE_FORCE, severity=HIGH, has_one_severity=True, unit="logins",
            deeds=("seems to have got in after guessing, with {} successful logins",
                   "seems to have let a guesser in, with {} successful logins"),
            floor=(0.5, 0.5, 0.5, 0.5), anywhere=(0.5, 0.5, 0.5, 0.5), alarm=1,
            needs=_SESSIONS, is_failure=True, roles=(CLIENT,)),
    Feature("announcements",
            "Small retained messages, each on another topic, past a client's 20th topic in a "
            "minute. They count as no other feature.", PUBLISH_FLOOD, unit="messages",
            deeds=("left {} retained messages on as many topics", "was left {} retained messages"),
            floor=(3000, 5000, 20_000, 100_000), anywhere=(10_000, 15_000, 90_000, 540_000),
            alarm=5, needs=_MQTT, roles=(CLIENT,)),
    Feature("unasked_replies", "Large UDP replies from DNS, NTP and other amplifiers, to no query.",
            FLOOD, unit="bytes",
            deeds=("sent {} of large UDP replies that nobody had asked for",
                   "was sent {} of large UDP replies that it had not asked for"),
            floor=(0.1 * MB, 0.25 * MB, 1 * MB, 4 * MB),
            anywhere=(0.4 * MB, 0.8 * MB, 4 * MB, 16 * MB), needs=_UDP_SIZES, is_failure=True,
            explains=("unanswered", "lone_packets", "peers")),
    Feature("amplified_replies",
            "Replies of such a service to the internet, at over five times the queries' size.",
            FLOOD, unit="bytes",
            deeds=("was sent {} in reply to small UDP queries", "was used as an amplifier: small "
                   "UDP queries, perhaps with a forged source, drew {}"),
            floor=(0.5 * MB, 2 * MB, 8 * MB, 30 * MB),
            anywhere=(1.5 * MB, 5 * MB, 30 * MB, 120 * MB), needs=_UDP_SIZES,
            is_failure=True, roles=(SERVER,), explains=("connections", "download")),
    Feature("writes", "Requests that write, in an industrial protocol.", FLOOD,
            unit="requests", deeds=("made {} writes to one controller", "was sent {} writes"),
            floor=(50, 100, 300, 1000), anywhere=(500, 4500, 45_000, 270_000), alarm=3,
            needs=(Sight.OPERATIONS,), per_service=True),
    Feature("failed_requests", "Requests that such a server answered with an error.",
            unit="requests",
            deeds=("had {} requests fail on one controller", "answered {} requests with errors"),
            floor=(50, 60, 100, 300), alarm=4, needs=(Sight.OPERATIONS,), per_service=True),
    Feature("broken_sessions",
            "Short encrypted MQTT sessions that the broker broke off upon a message, as it does "
            "upon a malformed one.", MALFORMED, unit="sessions",
            deeds=("had {} encrypted MQTT sessions broken off", "broke off {} encrypted sessions"),
            floor=(5, 6, 10, 20), anywhere=(10, 15, 40, 120), alarm=2, needs=_MQTT,
            is_failure=True, roles=(CLIENT,), explains=_CONNECTING),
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
    BROKEN_SESSIONS,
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


def exception_bit(circumstance: Circumstance) -> int:
    """Its bit in the mask that tells the counters which exceptions are on."""
    return 1 << COUNTED_EXCEPTIONS.index(circumstance)
