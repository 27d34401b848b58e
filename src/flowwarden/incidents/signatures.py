"""What is learned of an incident, and how alike two incidents are, whichever devices they name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import hypot, log1p, log10
from typing import Any, NamedTuple, Self

import numpy as np

from flowwarden.incidents.incident import features_of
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


@dataclass(frozen=True)
class Signature:
    """Named values only, so that it means the same under any model."""

    device: str
    features: Mapping[str, float]
    findings: tuple[Observation, ...]
    sources: tuple[str, ...] = ()  # none where `device` is the target of too many to name
    targets: tuple[str, ...] = ()  # none where there were too many

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """From an incident's JSON, or from `to_json`."""
        device = record["device"] or next((each["subject"] for each in record["reasons"]), "")
        findings = tuple(
            Observation(each["subject"] or device, each["feature"], each["observed"], each["usual"])
            for each in record["reasons"]
            if each.get("evidence") != "kind"  # a model's opinion, not something that was seen
        )
        features = record["features"]
        features = features if isinstance(features, dict) else features_of(record)
        sources = tuple(record.get("sources", ()))
        is_crowd = record.get("source_count", 0) > len(sources) and device not in sources
        targets = tuple(record.get("targets", ()))
        targets = () if record.get("target_count", 0) > len(targets) else targets
        return cls(device, features, findings, () if is_crowd else sources, targets)

    def to_json(self) -> dict[str, Any]:
        reasons = [finding._asdict() for finding in self.findings]
        record = {"device": self.device, "features": dict(self.features), "reasons": reasons}
        return record | {"sources": list(self.sources), "targets": list(self.targets)}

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
            return [seen._replace(subject=source, feature=name) for source in self.sources]
        # Devices that did the same share one reason. Each sensor has its own.
        if seen.subject in self.sources and is_address(seen.subject):
            return [seen._replace(subject=source) for source in self.sources]
        return [seen]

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


def shape_of(features: Mapping[str, float], out_of_range: Iterable[str]) -> Shape:
    """What is being done, without how hard: an attack has its shape from its first seconds.

    Values count against their floors, so a device's everyday traffic adds next to nothing.
    """
    weights = {behaviour: log1p(level) for behaviour, level in _levels(features).items()}
    for name in dict.fromkeys(map(_behaviour, out_of_range)):
        weights[name] = weights.get(name, 0) + 1
    length = hypot(*weights.values())
    return {name: weight / length for name, weight in weights.items()}


def _is_of_a_client(cell: str) -> bool:
    return cell.startswith(ROLES[CLIENT])


def _behaviour(feature: str) -> str:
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
    columns = {name: place for place, name in enumerate(names)}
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
