"""What calling an incident normal excuses, in an operator's words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import log10

from flowwarden.incidents.lessons import excused_amount, expected_sources, target_limit
from flowwarden.incidents.signatures import CELLS, Observation, Signature, behaviour_of
from flowwarden.incidents.window_features import FEATURES
from flowwarden.text import duration

# What each feature of a window counts, to follow a number.
COUNTED = {
    "connections": "new connections",
    "sessions": "TCP connections to one service",
    "broker_sessions": "connections to an MQTT broker",
    "unanswered": "failed connection attempts",
    "peers": "different peers",
    "dead_ports": "closed or silent ports tried",
    "probed_hosts": "silent hosts tried",
    "logins": "short login sessions (SSH, Telnet and the like)",
    "open_connections": "idle connections held open",
    "lone_packets": "packets that got no reply",
    "upload": "uploaded",
    "download": "downloaded",
    "mqtt_connects": "MQTT logins",
    "refused_logins": "different logins refused",
    "long_keep_alives": "MQTT logins that ask never to time out",
    "publishes": "MQTT messages published",
    "published_bytes": "published over MQTT",
    "topics": "different topics published on",
    "subscriptions": "MQTT subscriptions",
    "reserved_topics": "uses of $ topics or the # wildcard",
    "violations": "malformed MQTT messages",
    "broken_sessions": "encrypted MQTT sessions that the broker broke off",
    "retried_logins": "retries of a refused login",
    "break_ins": "successful logins after guessing",
    "announcements": "retained messages on new topics",
    "unasked_replies": "of UDP replies that nobody asked for",
    "amplified_replies": "of large replies to small UDP queries",
    "writes": "writes to a controller",
    "failed_requests": "requests that a controller refused",
}
# By what a fact's feature has before its colon. Any other is worded from that.
_FACTS = {
    "operation": "the request {}",
    "conversation": "calls to {}",
    "caller": "calls to {}",
    "control_channel": "regular calls to {}",
    "sweep": "trying many different requests of {}",
    "topic": 'publishing on "{}"',
    "subscription": 'subscribing to "{}"',
    "client_id": 'the client id "{}"',
    "dns_tunnel": "data carried in DNS names under {}",
}
_STRAYING = ("reading_range", "reading_level", "reading_jump", "reading_relation")
_BYTES = {feature.name for feature in FEATURES if feature.unit == "bytes"}


@dataclass
class Deed:
    topic: str  # Of deeds with one topic, that with the largest amount includes the others.
    amount: float
    text: str
    objects: list[str] = field(default_factory=list)  # to which it is limited, if any

    def __str__(self) -> str:
        return f"{self.text}, only on {', '.join(self.objects)}" if self.objects else self.text


@dataclass
class Term:
    """What is excused of one address or sensor."""

    address: str
    name: str
    is_target: bool  # so that the same is excused whoever does it to this address
    targets: list[str]  # to which it is limited, if any
    deeds: list[Deed]
    is_anywhere: bool = False  # whether it has counts that are excused towards any address

    def __str__(self) -> str:
        who = f"{self.address} ({self.name})" if self.name else self.address
        towards = f", only towards {', '.join(self.targets)}" if self.targets else ""
        towards = ", towards any address" if self.is_anywhere else towards
        deeds = "; ".join(map(str, self.deeds))
        return f"{'anyone against ' if self.is_target else ''}{who}{towards}: {deeds}"


def terms_of(case: Signature, names: Mapping[str, str]) -> list[Term]:
    """The reasons first. Left out are the counts that stay too small ever to be reported."""
    shown = {_topic(finding.feature): finding.feature for finding in reversed(case.findings)}
    order = list(shown)[::-1]
    best: dict[tuple[str, frozenset[str]], dict[str, Observation]] = {}
    for deed in case.deeds:
        topic, cell = _topic(deed.feature), CELLS.get(deed.feature)
        if topic in shown or (cell and excused_amount(deed) > cell.floor):
            own = best.setdefault((deed.subject, target_limit(case, deed)), {})
            own[topic] = max(own.get(topic, deed), deed, key=lambda d: _telling(d, shown))
    expected, terms = set(expected_sources(case)), []
    for (subject, targets), own in best.items():
        deeds = [_worded(own[topic]) for topic in dict.fromkeys([*order, *own]) if topic in own]
        has_counts = any(deed.feature in CELLS for deed in own.values())
        if subject in expected and has_counts:
            deeds.append(
                Deed(
                    "presence",
                    0,
                    "being new here, and new or regular calls to the incident's targets",
                )
            )
        is_target = subject in case.targets and subject not in case.sources
        is_anywhere = has_counts and not (targets or is_target)
        name = names.get(subject, "")
        terms.append(Term(subject, name, is_target, sorted(targets), deeds, is_anywhere))
    return terms


def counted_thing(feature_name: str) -> str:
    return COUNTED.get(feature_name, feature_name.replace("_", " "))


def _topic(feature: str) -> str:
    """A count is one topic, for either role and in every window."""
    return behaviour_of(feature).partition(".")[2] if feature in CELLS else feature


def _telling(deed: Observation, shown: Mapping[str, str]) -> tuple[bool, float, float]:
    """The window that a reason quotes, or else the one in which the count stands out most."""
    cell, quoted = CELLS.get(deed.feature), CELLS.get(shown.get(_topic(deed.feature), ""))
    amount = abs(excused_amount(deed))
    if cell is None:
        return True, amount, amount
    return quoted is not None and quoted.seconds == cell.seconds, amount / cell.floor, amount


def _worded(deed: Observation) -> Deed:
    amount, topic = excused_amount(deed), _topic(deed.feature)
    if cell := CELLS.get(deed.feature):
        within = "at once" if topic == "open_connections" else f"in {duration(cell.seconds)}"
        number = _size(amount) if topic in _BYTES else f"{amount:,.0f}"
        return Deed(f"{topic} {within}", amount, f"up to {number} {counted_thing(topic)} {within}")
    if topic in _STRAYING:
        side = "above" if amount > 0 else "below"
        text = f"readings up to {abs(amount):,.4g} {side} what is expected, and their way back"
        return Deed(f"readings {side}", abs(amount), text)
    sort, _, about = topic.partition(":")
    text = _FACTS.get(sort, "{1}: {0}" if about else "{1}").format(about, sort.replace("_", " "))
    size = f" (up to {abs(amount):,.0f})" if abs(deed.observed) > 1 else ""
    return Deed(f"{text} {deed.objects}", abs(amount), text + size, list(deed.objects))


def _size(count: float) -> str:
    power = min(int(log10(max(count, 1))) // 3, 4)
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"
