"""What a protocol's requests are called and what they do: all that detections know of it."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowwarden.records import Application, Effect

VARIANT = 1 << 16  # A code's upper half tells apart requests that share a function code.
_NAMES = {int(application): application.name.lower() for application in Application}


def variant(code: int, number: int) -> int:
    return code + number * VARIANT


@dataclass(frozen=True)
class Operation:
    name: str
    effect: Effect
    phrase: str = ""  # follows "A told B to", where the name would not
    is_upkeep: bool = False  # what a master does by itself now and then, as after an outage
    technique: tuple[str, str] | None = None  # ATT&CK's id and name, if not those of its effect

    @property
    def technique_text(self) -> str:
        """Empty where the incident's kind says it: a change of mode, or a command."""
        return " ".join(self.technique or (DOWNLOAD if self.effect == Effect.PROGRAM else ()))

    @property
    def is_understood(self) -> bool:
        return self.effect != Effect.UNKNOWN


# From ATT&CK for ICS
RESTART = "T0816", "Device Restart/Shutdown"
DOWNLOAD = "T0843", "Program Download"
UPLOAD = "T0845", "Program Upload"
FIRMWARE_UPDATE = "T1693.001", "System Firmware"
DESTRUCTION = "T0809", "Data Destruction"
SILENCING = "T0878", "Alarm Suppression"
DENIAL = "T0814", "Denial of Service"


class Subject(NamedTuple):
    """What an event is about, in the protocol's own numbers."""

    unit: int = 0
    area: int = 0
    address: int = 0
    items: int = 0
    text: str = ""


def _function_name(code: int) -> str:
    number, function = divmod(code, VARIANT)
    return f"function {function}/{number}" if number else f"function {function}"


@dataclass(frozen=True)
class Vocabulary:
    application: int
    title: str  # as engineers write it
    operations: Mapping[int, Operation]
    errors: Mapping[int, str]
    spell: Callable[[Subject], str]
    refusals: Set[int] = frozenset()  # the errors that say that a password was wrong or missing
    name_unknown: Callable[[int], str] = _function_name  # for a code that has no operation

    @property
    def name(self) -> str:
        return _NAMES.get(self.application) or self.title.lower()

    def operation(self, code: int) -> Operation:
        """A variant that is not listed is as its function, unless that is not understood."""
        known = self.operations.get(code) or self.operations.get(code % VARIANT)
        if known and (known.is_understood or code in self.operations):
            return known
        name = self.name_unknown(code)
        return Operation(name, Effect.UNKNOWN, f"carry out an unknown request ({name})")

    def result(self, error: int) -> str:
        return self.errors.get(error, f"error {error}") if error else "ok"

    def effects(self) -> np.ndarray:
        """For kernels: rows of code and effect, in order of code."""
        return np.array(sorted((code, op.effect) for code, op in self.operations.items()), np.int64)


def span(noun: str, first: int, items: int) -> str:
    """Such as "coil 4" or "coils 4-7"; or "coils", for all or where a log does not say which."""
    if not items:
        return f"{noun}s"
    return f"{noun}s {first}-{first + items - 1}" if items > 1 else f"{noun} {first}"
