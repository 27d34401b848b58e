"""The evidence table: one row for each thing that can be observed, with all that is decided of it.

A detection says what it saw. The row says how much that matters, which incident it joins and when
it is excused. The site file's `[[tune]]` overrides a row, and the manual is generated from them.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from enum import Enum, IntEnum
from typing import Any, NamedTuple, Self

from flowwarden.incidents.incident import SEVERITIES
from flowwarden.incidents.kinds import UNUSUAL_BEHAVIOUR, Kind

LOW, MEDIUM, HIGH = range(3)  # indexes of SEVERITIES
HOLD = 300  # seconds without evidence after which an incident closes, unless its row says more
OFF = "off"
Level = int | None  # None is not reported


class Maturity(IntEnum):
    """How surprising a new key is among a device's habits."""

    YOUNG = 0  # New keys are expected.
    STEADY = 1  # It has kept to its keys for some minutes.
    ESTABLISHED = 2  # It has kept to them for a day, or `learn` vouched for them.


class Join(Enum):
    """Which other findings of its kind make one incident with a finding."""

    SOURCE = "source"
    SOURCE_OR_TARGET = "source, or target at the same time"
    DEVICE = "device"  # whether that is the source or the target
    # It also joins evidence of any other kind about its connection or its two parties.
    PARTIES = "source, or any evidence on the same parties"
    SITE = "whole site"  # Several at once have one cause.
    NONE = "none"


class Circumstance(NamedTuple):
    """Something ordinary that looks like the evidence, and so is an exception to it."""

    name: str
    doc: str


@dataclass(frozen=True)
class Evidence:
    name: str
    doc: str
    kind: Kind = UNUSUAL_BEHAVIOUR
    # One level, or one for each `Maturity` of the habit that was broken.
    severity: Level | tuple[Level, Level, Level] = LOW
    join: Join = Join.SOURCE
    hold: int = HOLD
    thresholds: Mapping[str, float] = field(default_factory=dict)
    explains: tuple[str, ...] = ()  # evidence that says no more of the same two parties
    unless: tuple[Circumstance, ...] = ()

    def level(self, maturity: int = Maturity.ESTABLISHED) -> Level:
        return self.severity[maturity] if isinstance(self.severity, tuple) else self.severity

    def __getitem__(self, threshold: str) -> float:
        return self.thresholds[threshold]

    def tunable(self) -> list[str]:
        return ["severity", "hold", *self.thresholds, *(["unless"] if self.unless else [])]

    def tuned(self, overrides: Mapping[str, Any]) -> Self:
        """Raises ValueError, in words for whoever wrote the site file."""
        row = self
        for key, value in overrides.items():
            if key not in self.tunable():
                raise ValueError(f"{self.name} has no {key}; it has {', '.join(self.tunable())}")
            try:
                row = row._with(key, value)
            except ValueError as error:
                raise ValueError(f"{self.name} {key}: {error}") from None
        return row

    def _with(self, key: str, value: Any) -> Self:
        if key == "severity":
            return replace(self, severity=self._severity(value))
        if key == "hold":
            return replace(self, hold=math.ceil(positive_number(value)))
        if key == "unless":
            known = {each.name: each for each in self.unless}
            names = value if isinstance(value, list) else [value]
            if not all(isinstance(name, str) and name in known for name in names):
                raise ValueError(f"list the exceptions to keep, among {', '.join(known)}")
            return replace(self, unless=tuple(known[name] for name in names))
        return replace(self, thresholds={**self.thresholds, key: positive_number(value)})

    def _severity(self, value: Any) -> Level | tuple[Level, Level, Level]:
        """One word leaves silent what was silent, or every habit's first sight would alert."""
        if not isinstance(self.severity, tuple):
            return _level(value)
        if not isinstance(value, list):
            young, steady, _ = (None if old is None else _level(value) for old in self.severity)
            return young, steady, _level(value)
        if len(value) != len(Maturity):
            raise ValueError("give one severity, or three: for young, steady and established")
        young, steady, established = map(_level, value)
        return young, steady, established


def positive_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e15:
        raise ValueError("must be a number above 0")
    return value


def _level(word: Any) -> Level:
    if (word := str(word).lower()) not in (*SEVERITIES, OFF):
        raise ValueError(f"must be {', '.join(SEVERITIES)} or {OFF}")
    return None if word == OFF else SEVERITIES.index(word)


class EvidenceRows:
    """All rows, as one site has tuned them."""

    def __init__(self, rows: Iterable[Evidence], tunes: Iterable[Mapping[str, Any]] = ()) -> None:
        """Each tune has `evidence`, a row's name, and what it overrides. Raises ValueError."""
        self._rows = {row.name: row for row in rows}
        for tune in tunes:
            overrides = dict(tune)
            if (name := overrides.pop("evidence")) not in self._rows:
                nearest = "".join(
                    f"; is it {each}?" for each in get_close_matches(name, self._rows, 1)
                )
                raise ValueError(f"there is no evidence called {name}{nearest}")
            self._rows[name] = self._rows[name].tuned(overrides)

    def __getitem__(self, row: Evidence | str) -> Evidence:
        """The tuned form of a row. One that no detection declares stays as it is."""
        return self._rows[row] if isinstance(row, str) else self._rows.get(row.name, row)

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def __iter__(self) -> Iterator[Evidence]:
        return iter(self._rows.values())
