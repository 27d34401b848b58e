"""An incident: one cause, with its reasons. Times are UTC nanoseconds of traffic time."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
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
    evidence: str = "range"  # or "novelty", "kind", "fact", "signature"
    subject: str = ""  # the address or sensor that it is about
    unit: str = ""
    # For plots: (time, value seen, lowest usual value, highest usual value).
    series: list[tuple[int, float, float, float]] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)  # of a command: the coils, points or tags
    technique: str = ""  # ATT&CK's id and name, where the kind's own would be wrong


@dataclass
class Incident:
    """One cause, with its parties and its reasons in words. Times are UTC nanoseconds."""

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
    # Of a count with several sources: each one's part of it, from 0 to 1.
    shares: dict[str, float] = field(default_factory=dict)
    target_networks: list[str] = field(default_factory=list)  # where not all targets are listed
    site: str = ""  # its name in the site file
    critical: bool = False  # whether it involves a device that the site file calls critical
    # For the store, and not in the JSON:
    detector_kind: str | None = field(default=None, compare=False)  # if labels taught `kind`
    # Its severity rests on a habit under a day old: so it never blocks, and is never raised.
    is_provisional: bool = field(default=False, compare=False)
    more_sources: Sequence[str] = field(default=(), compare=False)  # past those that are listed
    more_targets: Sequence[str] = field(default=(), compare=False)

    def at_site(self, site: str) -> Self:
        """Sites reuse addresses, and an id is made of a time and an address."""
        return replace(self, site=site, id=incident_id(0, f"{site} {self.id}")) if site else self

    def to_json(self) -> dict[str, Any]:
        """Every key has a fixed name and one type, or search engines refuse the record."""
        record = {name: getattr(self, name) for name in _IN_JSON}
        record |= {name: rfc3339(record[name]) for name in _TIMES}
        record |= {name: list(record[name]) for name in ("sources", "targets", "target_networks")}
        record["flows"] = list(map(dict, self.flows))
        record["reasons"] = [
            vars(reason)
            | {"series": [(_time_text(time), *values) for time, *values in reason.series]}
            | {"objects": list(reason.objects)}
            for reason in self.reasons
        ]
        return with_fixed_keys(record)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        values: dict[str, Any] = record | {name: nanoseconds(record[name]) for name in _TIMES}
        values["reasons"] = [_reason(each) for each in record["reasons"]]
        values["names"] = {each["address"]: each["name"] for each in record["names"]}
        values["features"] = features_of(record)
        values["shares"] = shares_of(record)
        return cls(**values)


_IN_JSON = tuple(each.name for each in fields(Incident) if each.compare)
_TIMES = ("start", "end", "detected_at")
_time_text = lru_cache(maxsize=4096)(rfc3339)  # Each revision plots mostly the same times.
_PLOTTED = ("seen", "low", "high")


def with_fixed_keys(record: dict[str, Any]) -> dict[str, Any]:
    """Today's JSON, from a record with rows and mappings, as store format 1 also has them."""
    reasons = [
        reason
        | {"observed": _number(reason["observed"]), "usual": _number(reason["usual"])}
        | {"series": [_point(*row) for row in reason["series"]]}
        for reason in record["reasons"]
    ]
    return record | {
        "reasons": reasons,
        "names": [{"address": address, "name": name} for address, name in record["names"].items()],
        "features": [{"name": n, "value": _number(v)} for n, v in record["features"].items()],
        "shares": [
            {"address": address, "share": float(share)}
            for address, share in record.get("shares", {}).items()
        ],
        "site": record.get("site", ""),
        "critical": record.get("critical", False),
    }


def features_of(record: Mapping[str, Any]) -> dict[str, float]:
    """By name, from an incident's JSON."""
    return {each["name"]: _or_nan(each["value"]) for each in record["features"]}


def shares_of(record: Mapping[str, Any]) -> dict[str, float]:
    """By source, from an incident's JSON."""
    return {each["address"]: each["share"] for each in record.get("shares", ())}


def _point(time: str, seen: float | None, low: float | None, high: float | None) -> dict[str, Any]:
    return {"time": time, "seen": _number(seen), "low": _number(low), "high": _number(high)}


def _reason(record: dict[str, Any]) -> Reason:
    series = [
        (nanoseconds(point["time"]), *(_or_nan(point[name]) for name in _PLOTTED))
        for point in record["series"]
    ]
    parsed: dict[str, Any] = {"observed": _or_nan(record["observed"]), "series": series}
    return Reason(**record | parsed)


def _number(value: float | None) -> float | None:
    """Never an integer, which would fix the key's type as one. JSON has no NaN or infinity."""
    return float(value) if value is not None and math.isfinite(value) else None


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def incident_id(first_tick: int, key: str) -> str:
    """The same for the same cause in every run, whatever kind the incident turns out to be."""
    return hashlib.sha256(f"{first_tick} {key}".encode()).hexdigest()[:16]


def at_least(severity: str, lowest: str) -> bool:
    return SEVERITIES.index(severity) >= SEVERITIES.index(lowest)
