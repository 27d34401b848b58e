"""Readings, wherever they come from, and what the checks find in them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

MAX_SENSORS = 20_000
LARGEST = 1e30  # larger readings count as this, so that their squares stay finite
CONTEXT = 24  # readings quoted from before a sensor was flagged
Record = Any  # one element of a structured array, inside a kernel


@dataclass(frozen=True)
class Readings:
    """Finite values in order of time. One that never came is simply absent."""

    time: np.ndarray  # int64
    sensor: np.ndarray  # int32
    value: np.ndarray  # float64
    until: int  # everything before this time has been given

    def where(self, kept: np.ndarray) -> "Readings":
        return Readings(self.time[kept], self.sensor[kept], self.value[kept], self.until)


class SensorNames:
    """Names, numbered in order of arrival."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)
        self.numbers = {name: number for number, name in enumerate(self.names)}

    def add(self, name: str) -> int:
        """Its number, or -1 if there are too many."""
        if name not in self.numbers and len(self.names) < MAX_SENSORS:
            self.numbers[name] = len(self.names)
            self.names.append(name)
        return self.numbers.get(name, -1)


class Check(IntEnum):
    RANGE = 1  # outside all that the sensor has read
    JUMP = 2  # far from its previous reading
    LEVEL = 3  # its running mean has moved
    FROZEN = 4
    REPLAY = 5
    RELATION = 6  # at odds with the other sensors


FINDING = np.dtype(
    [
        ("moment", "i8"),  # when it became known
        ("time", "i8"),  # of the reading
        ("seen", "f8"),
        ("expected", "f8"),
        ("low", "f8"),  # the usual values at that time
        ("high", "f8"),
        ("score", "f4"),  # 1 is the limit; 0 marks a reading that is only quoted
        ("strength", "f4"),  # for ranking the sensors
        ("sensor", "i4"),
        ("origin", "i4"),  # the reading's index in its batch, or the relation's number
        ("streak", "i4"),  # flagged readings in a row
        ("check", "u1"),
        ("grave", "?"),  # more than a short learning period can explain
    ],
    align=True,
)

_BOOKKEEPING = re.compile(
    "(?:u|uu|gu|m|msg)?id|idx|seq(?:no|uence)?|fcnt|nonce|crc|checksum|serial|version|"
    "ts|timestamp|epoch|date(?:time)?|uptime|millis|year|month|weekday|"
    "pin|pass(?:word|code)|secret|token|otp"
)


def is_bookkeeping(name: str) -> bool:
    """Whether a name's last word says that its numbers measure nothing: ids, clocks, secrets."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name[-40:])
    return bool(words and _BOOKKEEPING.fullmatch(words[-1].lower()))
