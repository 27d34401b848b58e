"""What is normal for a plant's sensors: each one's limits, and their relations."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from flowwarden.detectors.plain.scorer import require
from flowwarden.learning.model_file import Model
from flowwarden.packing import Packed
from flowwarden.readings.checks.recent_readings import MAX_DECIMALS
from flowwarden.readings.checks.sensor_checks import LIMIT
from flowwarden.readings.readings import LARGEST, MAX_SENSORS
from flowwarden.readings.training.relations import Relations
from flowwarden.readings.training.sensor_limits import CHECK_LIMITS, is_checked
from flowwarden.tables.table_settings import GUESS, TableSettings
from flowwarden.text import SECOND, duration

_CHECK_NAMES = dict(zip(CHECK_LIMITS, ("range", "level", "jump", "frozen", "replay"), strict=True))
_MAX_DESCRIBED = 200
_SINCE_FORMAT_3 = ("whole_day", "drifting", "signed")  # Older models lack these limits.


@dataclass(frozen=True)
class Sessions:
    """What MQTT's publishers say only when they connect, which a later run may not get to see."""

    aliases: dict[str, dict[str, str]] = field(default_factory=dict)  # see `Aliases`
    clients: list[tuple[int, str]] = field(default_factory=list)  # see `Publishers.connections`

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        """Raises on a key or a client id that the table of connections could not take."""
        saved = facts.get("sessions", {"aliases": {}, "clients": []})
        aliases = {
            topic: {alias: str(name) for alias, name in named.items()}
            for topic, named in saved["aliases"].items()
        }
        return cls(
            aliases,
            [(int(np.int64(key)), client.encode().decode()) for key, client in saved["clients"]],
        )


@dataclass
class SensorModel(Model):
    names: list[str]
    limits: np.ndarray  # a `LIMIT` for each name
    relations: Relations | None
    origin: dict[str, Any] = field(default_factory=dict)  # what it was learned from, and how
    sessions: Sessions = field(default_factory=Sessions)

    kind: ClassVar[str] = "sensors"

    def table_settings(self, settings: TableSettings) -> TableSettings:
        """What was said of the time in learning holds for later tables too."""
        return settings.or_time_as(self.origin.get("time", {}))

    @property
    def columns(self) -> list[str]:
        """The columns that were sensors, so that a shorter table is not guessed at anew."""
        return [*self.names, *(name.rpartition("/")[2] for name in self.names if "/" in name)]

    @property
    def units(self) -> dict[str, str]:
        """By name, for the sensors whose cells carried a unit."""
        return dict(self.origin.get("units", {}))

    def judged(self) -> np.ndarray:
        """Which sensors some check or relation is about."""
        return is_checked(self.limits) | self._related()

    def _related(self) -> np.ndarray:
        related = np.zeros(len(self.names), bool)
        if self.relations:
            related[self.relations.members[self.relations.predictor.targets]] = True
        return related

    def pack(self) -> Packed:
        packed = Packed(
            {"names": self.names, "origin": self.origin, "sessions": vars(self.sessions)}
        )
        packed.put("limits", pack_records(self.limits))
        if self.relations:
            packed.put("relations", self.relations.pack())
        return packed

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        names = list(packed.facts["names"])
        distinct = len(set(names)) == len(names) <= MAX_SENSORS
        require(distinct and all(isinstance(name, str) for name in names), "bad sensor names")
        limits = unpack_records(packed.part("limits"), LIMIT, len(names))
        limits["drifting"][limits["seasoned"] == 0] = 1
        require(all((limits[name] > 0).all() for name in CHECK_LIMITS), "a limit is not positive")
        require(np.isin(limits["decimals"], range(MAX_DECIMALS + 1)).all(), "bad decimals")
        learned = (limits[name] for name in LIMIT.names or () if name not in CHECK_LIMITS)
        require(all((np.abs(column) <= 10 * LARGEST).all() for column in learned), "too large")
        relations = None
        if "relations" in packed.facts:
            relations = Relations.unpack(packed.part("relations"), len(names))
        model = cls(
            names,
            limits,
            relations,
            dict(packed.facts["origin"]),
            Sessions.from_facts(packed.facts),
        )
        model.table_settings(GUESS)  # raises if they are damaged
        require(all(isinstance(unit, str) for unit in model.units.values()), "bad units")
        return model

    def describe(self) -> dict[str, object]:
        related, relations = self._related(), self.relations
        facts: dict[str, object] = {"kind": "sensor readings", **self.origin}
        facts |= {"sensors": len(self.names), "sensors judged": int(self.judged().sum())}
        if relations:
            facts["detector"] = relations.predictor.name
            facts["relations"] = len(relations.scales)
            facts["time between rows"] = duration(relations.step / SECOND)
        facts["each sensor"] = [
            {
                "sensor": name,
                **{end: float(f"{limit[end]:.6g}") for end in ("low", "mean", "high")},
                "checks": ", ".join(
                    [word for key, word in _CHECK_NAMES.items() if np.isfinite(limit[key])]
                    + ["relations"] * int(is_related)
                )
                or "none",
            }
            for name, limit, is_related in zip(
                self.names[:_MAX_DESCRIBED], self.limits, related, strict=False
            )
        ]
        return facts


def pack_records(records: np.ndarray) -> Packed:
    return Packed({}, {name: records[name].copy() for name in records.dtype.names or ()})


def unpack_records(packed: Packed, kind: np.dtype, count: int) -> np.ndarray:
    records = np.zeros(count, kind)
    for name in kind.names or ():
        if name in _SINCE_FORMAT_3 and name not in packed.arrays:
            continue
        column = packed.arrays[name]
        require(column.shape == (count,) and not np.isnan(column).any(), f"{name} is damaged")
        records[name] = column
    return records
