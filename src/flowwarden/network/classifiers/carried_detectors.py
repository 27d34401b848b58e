"""The trained detectors that a site model carries, each with its rate on the site's traffic."""

import hashlib
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from flowwarden.network.classifiers.normal_rates import NormalRates
from flowwarden.packing import Packed
from flowwarden.records import RowKind

if TYPE_CHECKING:
    from flowwarden.classify.table_model import TableModel

PART = "trained detectors"  # of a site model


class _HasParts(Protocol):
    """A site model, whose module imports this one."""

    parts: dict[str, Packed]


Carrier = TypeVar("Carrier", bound=_HasParts)


@dataclass(frozen=True)
class CarriedDetector:
    key: str  # the same for the same model file, whatever it is called
    model: "TableModel"
    kind: RowKind
    rates: NormalRates | None = None  # until they are measured

    @classmethod
    def of(cls, model: "TableModel", kind: RowKind) -> "CarriedDetector":
        return cls(hashlib.sha256(model.to_bytes()).hexdigest()[:8], model, kind)

    @property
    def name(self) -> str:
        return str(self.model.facts.get("detector", "trained"))

    @property
    def title(self) -> str:
        return f"The {self.name} detector"

    @property
    def false_alarms(self) -> float:
        """The share of normal rows that it flagged in training."""
        return float(self.model.facts.get("false_alarms", 0))


def pack_detectors(detectors: Sequence[CarriedDetector]) -> Packed:
    packed = Packed()
    for detector in detectors:
        part = Packed({"rows": detector.kind.value})
        part.put("model", detector.model.pack())
        if detector.rates:
            part.put("rates", detector.rates.pack())
        packed.put(detector.key, part)
    return packed


def unpack_detectors(packed: Packed) -> list[CarriedDetector]:
    from flowwarden.classify.table_model import TableModel  # which imports Polars

    parts = {key: packed.part(key) for key in packed.facts}
    return [
        CarriedDetector(
            key,
            TableModel.unpack(part.part("model")),
            RowKind(part.facts["rows"]),
            NormalRates.unpack(part.part("rates")) if "rates" in part.facts else None,
        )
        for key, part in parts.items()
    ]


def carried_by(model: _HasParts) -> list[CarriedDetector]:
    return unpack_detectors(model.parts[PART]) if PART in model.parts else []


def carrying(model: Carrier, detectors: Sequence[CarriedDetector], alone: bool = False) -> Carrier:
    """With these too, or with these alone. One that it carries already keeps its rates."""
    if not detectors:
        return model
    carried = {each.key: each for each in carried_by(model)}
    wanted = {each.key: carried.get(each.key, each) for each in detectors}
    wanted = wanted if alone else carried | wanted
    if wanted.keys() == carried.keys():
        return model
    changed = copy(model)
    changed.parts = model.parts | {PART: pack_detectors(list(wanted.values()))}
    return changed


def described(model: _HasParts) -> dict[str, object]:
    """For `inspect`."""
    rows = [
        {
            "detector": each.name,
            "id": each.key,
            "judges": each.kind.value,
            "classes": each.model.classes,
            "normal rows": each.rates.rows if each.rates else 0,
            "of those flagged": f"{each.rates.share:.1%}" if each.rates else "not measured",
        }
        for each in carried_by(model)
    ]
    return {PART: rows} if rows else {}


def row_kinds(model: _HasParts) -> frozenset[RowKind]:
    """What a source must give for this model's detectors."""
    parts = model.parts.get(PART, Packed()).facts.values()
    return frozenset(RowKind(part["rows"]) for part in parts)
