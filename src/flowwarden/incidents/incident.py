"""An incident: one cause, with its reasons. Times are UTC nanoseconds of traffic time."""

import hashlib
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from flowwarden.text import nanoseconds, rfc3339

SEVERITIES = ("low", "medium", "high")
MAX_LISTED = 20  # sources, and targets


@dataclass
class Reason:
    feature: str
    observed: float
    usual: float | None  # None where nothing was learned
    text: str
    evidence: str = "range"  # or "novelty", "kind", "fact"
    subject: str = ""  # the address or sensor that it is about
    unit: str = ""
    # For plots: (time, value seen, lowest usual value, highest usual value).
    series: list[tuple[int, float, float, float]] = field(default_factory=list)


@dataclass
class Incident:
    id: str
    kind: str
    severity: str
    start: int
    end: int
    detected_at: int
    summary: str
    sources: list[str]  # addresses, or sensor names
    targets: list[str]
    source_count: int
    target_count: int
    reasons: list[Reason]
    revision: int = 1
    status: str = "open"  # or "closed"
    filter: str = ""  # for Wireshark
    # Samples: start (RFC 3339), src_ip, src_port, dst_ip, dst_port, protocol, community_id.
    flows: list[dict[str, Any]] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # of the addresses that have one
    device: str = ""  # the address whose window gave the strongest evidence
    features: dict[str, float] = field(default_factory=dict)  # that window, for labels

    def to_json(self) -> dict[str, Any]:
        record = asdict(self)
        for name in _TIMES:
            record[name] = rfc3339(record[name])
        for reason in record["reasons"]:
            reason["series"] = [[rfc3339(time), *values] for time, *values in reason["series"]]
        return record

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        reasons = [
            Reason(
                **reason | {"series": [(nanoseconds(t), *rest) for t, *rest in reason["series"]]}
            )
            for reason in record["reasons"]
        ]
        times = {name: nanoseconds(record[name]) for name in _TIMES}
        fields: dict[str, Any] = record | times | {"reasons": reasons}
        return cls(**fields)


_TIMES = ("start", "end", "detected_at")


def incident_id(first_tick: int, key: str) -> str:
    """The same for the same cause in every run, whatever kind the incident turns out to be."""
    return hashlib.sha256(f"{first_tick} {key}".encode()).hexdigest()[:16]


def at_least(severity: str, lowest: str) -> bool:
    return SEVERITIES.index(severity) >= SEVERITIES.index(lowest)
