"""Evidence, before it is joined into incidents."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from flowwarden.incidents.evidence_table import HIGH, LOW, MEDIUM, Join, Maturity
from flowwarden.incidents.incident import MAX_LISTED, Reason
from flowwarden.incidents.kinds import UNUSUAL_BEHAVIOUR
from flowwarden.network.habit_table import HabitKey
from flowwarden.network.saved_state import UNSAVED

__all__ = ["HIGH", "LOW", "MEDIUM", "Finding", "Measure", "Parties"]
UNUSUAL = UNUSUAL_BEHAVIOUR.name
CLASSIFIER = "classifier"  # the evidence of a trained detector, and the start of its features
QUESTION_KIND = "question"  # that of a row which a trained detector doubts
_CLASSIFIED = f"{CLASSIFIER}.", f"{QUESTION_KIND}."
MAX_PARTIES = 200_000
NEWCOMERS_LISTED = 5  # at the end of a full list


@dataclass(slots=True)
class Parties:
    """The sources, or the targets."""

    keys: set[int] = field(default_factory=set)
    listed: list[str] = field(default_factory=list)  # some addresses, or a spoofer's MAC address
    estimate: int = 0  # where there were too many to keep, each new flow is taken as one more

    @classmethod
    def of(cls, key: int, address: str) -> "Parties":
        return cls({key}, [address])

    def __len__(self) -> int:
        return max(len(self.keys), self.estimate) if self.estimate else len(self.keys)

    def meets(self, other: "Parties") -> bool:
        return not self.keys.isdisjoint(other.keys)

    def add(self, other: "Parties") -> None:
        if len(self.keys) < MAX_PARTIES or len(other) == 1:
            self.keys |= other.keys
        if self.listed != other.listed:
            listed = list(dict.fromkeys(self.listed + other.listed))
            if len(listed) > MAX_LISTED and len(other) == 1:  # Its own evidence earns it a place.
                del listed[MAX_LISTED - NEWCOMERS_LISTED]
            self.listed = listed[:MAX_LISTED]
        self.estimate = max(self.estimate, other.estimate)


@dataclass
class Measure:
    """One feature of one side while it is out of range. Lists have a value for each scale."""

    address: str
    role: int
    feature: int
    scope: str  # whose range it is: "own", "site" or "anywhere"
    usual: list[float]
    limit: list[float]
    peak: list[float]
    latest: list[float]
    total: float
    first_tick: int
    tick: int
    level: int = LOW
    case: str = ""  # of the attack that it has been part of
    history: list[list[float]] = field(default_factory=list)  # a second, and the total until then

    @property
    def strength(self) -> float:
        return max(peak / limit for peak, limit in zip(self.peak, self.limit, strict=True))


@dataclass
class Retries:
    """Those that an outage explains."""

    clients: set[int]  # by key
    spans: dict[int, tuple[int, int]]  # by server's key: the ticks of its first and latest failure
    most_a_second: float  # of each


@dataclass(slots=True)
class Finding:
    tick: int
    kind: str
    level: int
    lead: str  # the name of the feature that matters most
    device: str  # the address that it is about
    sources: Parties
    targets: Parties
    start: int  # nanoseconds
    end: int
    strength: float = 1.0
    hold: int = 0  # seconds for which it keeps its incident open, if longer than its row says
    footprint: set[str] = field(default_factory=set)  # the features that are noticeably high
    measures: list[Measure] = field(default_factory=list)
    reasons: list[Reason] = field(default_factory=list)  # other than ranges
    services: set[tuple[int, int]] = field(default_factory=set)  # protocol and port
    flows: list[dict[str, Any]] = field(default_factory=list)
    features: dict[str, float] = field(default_factory=dict)
    # By source and feature, its part in each scale's window, so that a label gives it no more.
    own_counts: dict[tuple[str, int], list[float]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # of addresses outside the site
    looked_up: str = ""  # the name that it is about, where its target is only the resolver
    filters: list[str] = field(default_factory=list)  # for Wireshark; else made from the parties

    # For the evidence table, which then sets `level`, `hold`, `join` and `explains`.
    evidence: str = ""  # its row
    maturity: int = Maturity.ESTABLISHED  # of the habit that it breaks
    circumstances: set[str] = field(default_factory=set)  # that may be exceptions to it
    habits: list[HabitKey] = field(default_factory=list)  # not to be learned if it is serious

    # For the joiner.
    join: Join = Join.SOURCE
    explains: set[str] = field(default_factory=set)
    cause: str = ""  # Findings that name the same one join, whoever they are about.
    case: str = ""  # the one that it continues; once it is joined, the one that it is in
    is_attack: bool = False  # The counts point to a named attack, which explains lesser findings.
    is_excused: bool = False  # It is kept out of learning, but never reported.
    is_background: bool = False  # What strangers do to an exposed server all the time.
    retries: Retries | None = None  # of an outage
    only_adds: bool = False  # It is too little to open a case, but may join one.
    # More words for its first reason, which are too costly to make unless it is joined.
    elaborate: Callable[[], str] | None = field(default=None, metadata=UNSAVED)

    @property
    def is_classified(self) -> bool:
        """Whether a trained detector gives it its name."""
        return self.lead.startswith(_CLASSIFIED)

    @property
    def is_provisional(self) -> bool:
        """Whether its level rests on a habit that is under a day old."""
        return self.maturity == Maturity.STEADY
