"""The conversations that a model knows of each device."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from flowwarden.incidents.sample_flows import PROTOCOL_NAMES
from flowwarden.network.conversations.channel import (
    FIRST_HIGH_PORT,
    NAME_SERVICE,
    PING,
    TIME_SERVICE,
)
from flowwarden.network.conversations.conversation_shapes import Shape, with_shapes
from flowwarden.records import FIRST_EPHEMERAL_PORT, UDP

ANY_PEER = "*"  # of the time service, whose pools hand out another server each time
VARIED_PORTS = 3  # A pair that has used this many high ports agrees on them as it goes.
MAX_PLACES = 16
NEW_PEER, NEW_CLIENT, CONTROL_CHANNEL = "conversation", "caller", "control_channel"  # of features
CHANGED_SHAPE = "conversation_shape"


@dataclass
class Conversation:
    """One peer and service of a device, in one direction."""

    peer: str  # a device's address, a registered domain or a network
    protocol: int
    port: int
    first: int  # ticks
    last: int
    application: int = 0
    is_named: bool = False
    places: list[str] = field(default_factory=list)  # where an outside peer was found
    held: int = 0  # seconds, the longest that one connection was in use
    interval: float = 0  # seconds, the shortest usual time between contacts; 0 if there is none
    has_retried: bool = False
    shapes: list[Shape] = field(default_factory=list)  # prototypes
    is_suspect: bool = False  # It would be reported on a site that nobody has learned.
    is_on_trial: bool = False  # It is too recent to rule out a slow beacon.
    is_answered: bool = True

    def include(self, other: "Conversation") -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.application = max(self.application, other.application)
        self.places = list(dict.fromkeys(other.places + self.places))[:MAX_PLACES]
        self.held = max(self.held, other.held)
        self.interval = min(filter(None, (self.interval, other.interval)), default=0)
        self.shapes = with_shapes(self.shapes, other.shapes)
        self.has_retried |= other.has_retried
        self.is_suspect |= other.is_suspect
        self.is_answered |= other.is_answered


@dataclass
class ConversationSet:
    """A device's conversations as a client, or as a server."""

    conversations: list[Conversation] = field(default_factory=list)
    is_narrow: bool = False  # Traffic that was held out added next to none.

    def find(self, peer: str, network: str, service: tuple[int, int]) -> Conversation | None:
        """`network` is empty for a device, and equal to `peer` for an outsider with no name."""
        for known in self.of_service(service):
            # Two names in one network are two peers: anyone can rent a server in a cloud.
            is_by_place = network == peer or not known.is_named
            if known.peer in (peer, ANY_PEER) or (is_by_place and network in known.places):
                return known
        return self._on_agreed_port(peer, *service)

    def of_service(self, service: tuple[int, int]) -> list[Conversation]:
        return self._by_service.get(service, [])

    def is_trusted(self, peer: str) -> bool:
        """On any port."""
        return any(not (c.is_suspect or c.is_on_trial) for c in self._by_peer.get(peer, []))

    def outside_of_service(self, service: tuple[int, int]) -> list[Conversation]:
        """Only these can have moved to a new address outside the site."""
        return [each for each in self.of_service(service) if each.places or each.peer == ANY_PEER]

    @cached_property
    def is_only_housekeeping(self) -> bool:
        return self._by_service.keys() <= {NAME_SERVICE, TIME_SERVICE, PING}

    def _on_agreed_port(self, peer: str, protocol: int, port: int) -> Conversation | None:
        known = self._by_peer.get(peer, [])
        if known and protocol == UDP and port >= FIRST_EPHEMERAL_PORT:
            return known[0]
        high = [c for c in known if c.protocol == protocol and c.port >= FIRST_HIGH_PORT]
        return high[0] if port >= FIRST_HIGH_PORT and len(high) >= VARIED_PORTS else None

    @cached_property
    def _by_service(self) -> dict[object, list[Conversation]]:
        return _grouped(((c.protocol, c.port), c) for c in self.conversations)

    @cached_property
    def _by_peer(self) -> dict[object, list[Conversation]]:
        return _grouped((c.peer, c) for c in self.conversations)


@dataclass
class SiteConversations:
    """By a device's address."""

    outward: dict[str, ConversationSet] = field(default_factory=dict)
    inward: dict[str, ConversationSet] = field(default_factory=dict)
    seconds: int = 0  # of traffic that was learned
    tunnels: set[tuple[str, str]] = field(default_factory=set)  # excepted: device and feature


def _grouped(pairs: Iterable[tuple[object, Conversation]]) -> dict[object, list[Conversation]]:
    groups: dict[object, list[Conversation]] = {}
    for key, conversation in pairs:
        groups.setdefault(key, []).append(conversation)
    return groups


def feature_of(sort: str, peer: str, protocol: int, port: int) -> str:
    """What a label excuses, and what is then kept out of learning."""
    return f"{sort}:{peer} {PROTOCOL_NAMES[protocol]}/{port}"
