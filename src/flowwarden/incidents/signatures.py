"""What is learned of an incident, and how alike two incidents are, whichever devices they name."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import hypot, log1p, log10
from typing import Any, NamedTuple, Self

import numpy as np

from flowwarden.incidents.incident import features_of, shares_of
from flowwarden.incidents.window_features import (
    CLIENT,
    FEATURES,
    FLOORS,
    NAMES,
    ROLES,
    SCALES,
    cell_name,
)
from flowwarden.text import is_address

Shape = dict[str, float]  # a vector of length one, by name
STRENGTH_WEIGHT = 0.8  # the distance between two cases of one shape, one ten times the other


class Cell(NamedTuple):
    behaviour: str  # role and feature, at whichever scale
    floor: float  # up to here a value is too little to matter
    seconds: int
    is_count: bool  # Windows add up to a total.


CELLS = {
    cell_name(role, feature, scale): Cell(
        f"{ROLES[role]}.{NAMES[feature]}",
        float(FLOORS[feature, scale]),
        SCALES[scale],
        FEATURES[feature].is_count,
    )
    for role, feature, scale in product(range(len(ROLES)), range(len(NAMES)), range(len(SCALES)))
}


class Observation(NamedTuple):
    """The numbers of one reason."""

    subject: str
    feature: str
    observed: float
    usual: float | None
    objects: tuple[str, ...] = ()  # of a command; none stands for any


@dataclass(frozen=True)
class Widening:
    """What an analyst may excuse beyond what the incident shows."""

    any_target: bool = False
    any_object: bool = False


AS_SHOWN = Widening()


@dataclass(frozen=True)
class Signature:
    """Named values only, so that it means the same under any model."""

    device: str
    features: Mapping[str, float]
    findings: tuple[Observation, ...]
    sources: tuple[str, ...] = ()  # none where `device` is the target of too many to name
    targets: tuple[str, ...] = ()  # none where there were too many
    # The labels of store formats 1 and 2 have these two defaults, and keep that meaning.
    shares: Mapping[str, float] | None = None  # by source; with None, each did all of it
    any_target: bool = True
    networks: tuple[str, ...] = ()  # of the targets, where there were too many

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """From an incident's JSON, or from `to_json`."""
        device = record["device"] or next((each["subject"] for each in record["reasons"]), "")
        findings = tuple(
            Observation(
                each["subject"] or device,
                each["feature"],
                each["observed"],
                each["usual"],
                tuple(each.get("objects", ())),
            )
            for each in record["reasons"]
            if each.get("evidence") != "kind"  # a model's opinion, not something that was seen
        )
        sources, targets = (tuple(record.get(side, ())) for side in ("sources", "targets"))
        networks = tuple(record.get("target_networks", ()))
        if "source_count" not in record:
            limits = record.get("shares"), record.get("any_target", True), networks
            return cls(device, record["features"], findings, sources, targets, *limits)
        if record["source_count"] > len(sources) and device not in sources:
            sources = ()
        if record["target_count"] > len(targets):
            targets = ()
        shares = shares_of(record) or _equal_shares(sources, findings)
        return cls(device, features_of(record), findings, sources, targets, shares, False, networks)

    def to_json(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "features": dict(self.features),
            "reasons": [finding._asdict() for finding in self.findings],
            "sources": list(self.sources),
            "targets": list(self.targets),
            "shares": self.shares,
            "any_target": self.any_target,
            "target_networks": list(self.networks),
        }

    @property
    def checksum(self) -> int:
        """Changes when the incident grows, and with it what a label would excuse."""
        return zlib.crc32(json.dumps(self.to_json()).encode())

    def widened(self, widening: Widening) -> Self:
        findings = self.findings
        if widening.any_object:
            findings = tuple(finding._replace(objects=()) for finding in findings)
        return replace(self, findings=findings, any_target=widening.any_target)

    @cached_property
    def deeds(self) -> list[Observation]:
        """The findings and the whole window, as what each source did. A label covers these."""
        has_theirs = self.sources and any(map(_is_of_a_client, self.features))
        window = [
            Observation(self.device, name, value, None)
            for name, value in self.features.items()
            # A target's window also holds what its other clients did.
            if name in CELLS and (not has_theirs or _is_of_a_client(name))
        ]
        return [deed for seen in (*window, *self.findings) for deed in self._by_sources(seen)]

    @property
    def covered(self) -> list[str]:
        """The addresses or sensors of which calling this normal excuses something."""
        return list(dict.fromkeys(deed.subject for deed in self.deeds))

    def _by_sources(self, seen: Observation) -> list[Observation]:
        if self.sources and seen.feature in CELLS:
            name = f"{ROLES[CLIENT]}.{seen.feature.partition('.')[2]}"
            return [
                Observation(source, name, seen.observed * part, seen.usual)
                for source, part in self._parts(seen).items()
            ]
        if seen.subject in self.sources and is_address(seen.subject):  # Each sensor has its own.
            return [seen._replace(subject=source) for source in self._alike(seen.subject)]
        return [seen]

    def _parts(self, count: Observation) -> dict[str, float]:
        """How much of a count each source did. A server's is their sum, and a client's its own."""
        if self.shares is None:
            return dict.fromkeys(self.sources, 1.0)
        shares = {source: self.shares[source] for source in self.sources if self.shares.get(source)}
        if not _is_of_a_client(count.feature):
            return shares
        own = {count.subject: 1.0} if count.subject in self.sources else {}
        whole = shares.get(count.subject) or max(shares.values(), default=1)
        return {source: share / whole for source, share in shares.items()} | own

    def _alike(self, subject: str) -> list[str]:
        """The sources that one fact speaks for: those that did the same share one reason."""
        if self.shares is None:
            return list(self.sources)
        with_own = {each.subject for each in self.findings if each.feature not in CELLS}
        others = [source for source in self.sources if source not in with_own]
        if any(each.feature in CELLS for each in self.findings):  # and not a burst's bystanders
            least = max(self.shares.values(), default=1) / 2
            others = [source for source in others if self.shares.get(source, 0) >= least]
        return [subject, *others]

    @property
    def out_of_range(self) -> list[str]:
        own = [finding for finding in self.findings if finding.subject == self.device]
        return [finding.feature for finding in own or self.findings]

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.features, self.out_of_range)

    @cached_property
    def strength(self) -> float:
        """In powers of ten: above what is too little to matter, or else away from the usual."""
        if self.findings and not self.features:
            return log10(abs(self.findings[0].observed - (self.findings[0].usual or 0)) or 1)
        return log10(max([1.0, *_levels(self.features).values()]))


def _equal_shares(sources: Sequence[str], findings: Sequence[Observation]) -> dict[str, float]:
    """Where none were measured: among the sources that have a count of their own, or else all."""
    counted = {finding.subject for finding in findings if finding.feature in CELLS}
    doers = [source for source in sources if source in counted] or sources
    return {source: 1 / len(doers) for source in doers}


def shape_of(features: Mapping[str, float], out_of_range: Iterable[str]) -> Shape:
    """What is being done, without how hard: an attack has its shape from its first seconds.

    Values count against their floors, so a device's everyday traffic adds next to nothing.
    """
    weights = {behaviour: log1p(level) for behaviour, level in _levels(features).items()}
    for name in dict.fromkeys(map(behaviour_of, out_of_range)):
        weights[name] = weights.get(name, 0) + 1
    length = hypot(*weights.values())
    return {name: weight / length for name, weight in weights.items()}


def _is_of_a_client(cell: str) -> bool:
    return cell.startswith(ROLES[CLIENT])


def behaviour_of(feature: str) -> str:
    """Without its scale, or the topic or client id that follows a colon."""
    return CELLS[feature].behaviour if feature in CELLS else feature.partition(":")[0]


def _levels(features: Mapping[str, float]) -> dict[str, float]:
    """Of the device's own window: a target's comes with that of its sources."""
    levels: dict[str, float] = {}
    is_of_a_target = not all(map(_is_of_a_client, features))
    for name, value in features.items():
        cell = None if is_of_a_target and _is_of_a_client(name) else CELLS.get(name)
        if cell and (level := value / cell.floor) > levels.get(cell.behaviour, 0):
            levels[cell.behaviour] = level
    return levels


def names_in(shapes: Iterable[Shape]) -> list[str]:
    return sorted({name for shape in shapes for name in shape})


def shape_rows(shapes: Sequence[Shape], names: Sequence[str]) -> np.ndarray:
    """(shapes, names). What is not named is left out, so such a row is shorter than one."""
    columns = {name: column for column, name in enumerate(names)}
    rows = np.zeros((len(shapes), len(names)))
    for row, shape in zip(rows, shapes, strict=True):
        for name in shape.keys() & columns.keys():
            row[columns[name]] = shape[name]
    return rows


def case_rows(cases: Sequence[Signature]) -> np.ndarray:
    """Shape and strength: a burst and a flood may have one shape, but are not look-alikes."""
    shapes = [case.shape for case in cases]
    strengths = [STRENGTH_WEIGHT * case.strength for case in cases]
    return np.column_stack([shape_rows(shapes, names_in(shapes)), strengths])
