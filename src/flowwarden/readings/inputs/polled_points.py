"""A controller's points as sensors, with names such as "10.0.0.5 modbus unit 1 coil 4".

A Modbus register is 16 bits with no type, so whether it is signed, or half of a float, is learned.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.protocols.vocabularies import VOCABULARIES, vocabulary_of
from flowwarden.protocols.vocabulary import Subject
from flowwarden.readings.readings import LARGEST, MAX_SENSORS, Readings, SensorNames
from flowwarden.records import address_text

_POINT = re.compile(rf"[0-9a-f.:]+ (?:{'|'.join(each.name for each in VOCABULARIES.values())}) ")
_REGISTER = re.compile(rf"({_POINT.pattern}.* register )(\d{{1,5}})")
_FLOAT_NAMES = (" (float)", " (float, low word first)")
_FLOAT_TOPS = range(0x3C00, 0x4980)  # the upper 16 bits of the floats from 0.008 to a million
_WORD = 1 << 16
_NEAR_ZERO = 1 << 12
_LEAPS, _LEAP, _RANDOM_LEAP = 8, 1 << 8, 1 << 13  # Random words differ by 21,845 on average.


def point_names(events: np.ndarray) -> Iterator[str]:
    """Of POLLED_VALUE events."""
    fields = ["dst_high", "dst_low", "application", "unit", "area", "address"]
    for high, low, application, unit, area, address in events[fields].tolist():
        words, subject = vocabulary_of(application), Subject(unit, area, address, items=1)
        yield f"{address_text(high, low)} {words.name} {words.spell(subject)}"


def controllers_of(sensors: Iterable[str]) -> set[str]:
    """With the first words of topics too, which cannot be told from another package's points."""
    return {sensor.partition(" ")[0] for sensor in sensors}


def is_point(sensor: str) -> bool:
    return bool(_POINT.match(sensor))


def is_register(sensor: str) -> bool:
    return bool(_REGISTER.fullmatch(sensor))


def halves_of(sensor: str) -> list[str]:
    """The two registers of a float, in order of address; none for any other sensor."""
    for suffix in _FLOAT_NAMES:
        if sensor.endswith(suffix) and is_register(first := sensor.removesuffix(suffix)):
            return [first, _neighbour(first, 1)]
    return []


def may_be_in_float(sensor: str, limits: np.ndarray, numbers: Mapping[str, int]) -> bool:
    """A float's lower half may be anything, even if it has not yet been seen to change."""
    neighbours = (numbers.get(_neighbour(sensor, step)) for step in (-1, 1) if is_register(sensor))
    return any(n is not None and _is_float_top(limits[n]) for n in neighbours)


def find_floats(numbers: Mapping[str, int], habits: np.ndarray) -> Iterator[str]:
    """A register that leaps about, beside a calmer one that looks like a float's upper half."""
    habits = habits[: len(numbers)]
    changes, steps = habits["rises"] + habits["falls"], habits["steps"]
    leaps = (changes >= _LEAPS) & (steps > _LEAP * changes)
    taken = {half for name in numbers for half in halves_of(name)}

    def is_top(name: str, lower: int) -> bool:
        if name not in numbers or name in taken or not _is_float_top(habits[numbers[name]]):
            return False
        # The upper half of a float that passes zero leaps too, but its lower half is then random.
        return steps[lower] > min(_LEAP * steps[numbers[name]], _RANDOM_LEAP * changes[lower])

    for name, number in numbers.items():
        if not leaps[number] or name in taken or not is_register(name):
            continue
        before, after = (is_top(_neighbour(name, step), number) for step in (-1, 1))
        if before and after:  # Floats are taken to begin where their block of registers does.
            before = _offset_in_block(name, numbers) % 2 == 1
        if before or after:
            found = _neighbour(name, -1) + _FLOAT_NAMES[0] if before else name + _FLOAT_NAMES[1]
            taken.update(halves_of(found))
            yield found


def _neighbour(register: str, step: int) -> str:
    table, _, address = register.rpartition(" ")
    return f"{table} {int(address) + step}"


def _offset_in_block(register: str, numbers: Mapping[str, int]) -> int:
    return next((n for n in range(128) if _neighbour(register, -n - 1) not in numbers), 0)


def _is_float_top(learned: np.void) -> bool:
    return int(learned["high"]) & 0x7FFF in _FLOAT_TOPS


class Registers:
    """Gives registers their sign, and joins the halves of floats."""

    def __init__(self, names: SensorNames, learning: bool) -> None:
        self._names, self._learning = names, learning
        self._ranges = np.full((MAX_SENSORS, 2), np.nan)
        self._is_signed = np.zeros(MAX_SENSORS, bool)
        # By a float's first register: its second, the float itself, and 1 if the low word is first.
        self._floats = np.full((MAX_SENSORS, 3), -1, np.int32)
        self._is_half = np.zeros(MAX_SENSORS, bool)
        self._is_needed = False

    def add_signed(self, name: str, low: float = np.nan, high: float = np.nan) -> None:
        number = self._names.numbers[name]
        self._is_signed[number], self._ranges[number], self._is_needed = True, (low, high), True

    def add_float(self, name: str) -> None:
        numbers = [self._names.add(each) for each in (*halves_of(name), name)]
        if min(numbers) >= 0:
            self._floats[numbers[0]] = *numbers[1:], name.endswith(_FLOAT_NAMES[1])
            self._is_half[numbers[:2]], self._is_signed[numbers[:2]] = True, False
            self._is_needed = True

    def decode(self, readings: Readings) -> tuple[Readings, np.ndarray | slice]:
        """The readings as the controller means them, and which of those given they stand for."""
        if not self._is_needed:
            return readings, slice(None)
        time, sensor, value = readings.time, readings.sensor.copy(), readings.value.copy()
        _give_signs(sensor, value, self._is_signed, self._ranges, self._learning)
        kept = ~self._is_half[sensor]
        first = np.flatnonzero((self._floats[sensor[:-1], 0] == sensor[1:]) & (np.diff(time) == 0))
        _, joined, is_swapped = self._floats[sensor[first]].T
        high, low = value[first + is_swapped], value[first + 1 - is_swapped]
        with np.errstate(invalid="ignore"):
            floats = (high * _WORD + low).astype(np.uint32).view(np.float32).astype(np.float64)
        sensor[first], value[first] = joined, np.clip(floats, -LARGEST, LARGEST)
        kept[first] = ~np.isnan(floats)
        return Readings(time, sensor, value, readings.until).where(kept), kept


@entry
def _give_signs(
    sensors: np.ndarray,
    values: np.ndarray,
    is_signed: np.ndarray,
    ranges: np.ndarray,
    learning: bool,
) -> None:
    for i in range(len(values)):
        if is_signed[sensors[i]]:
            known = ranges[sensors[i]]
            values[i] -= _WORD * _is_negative(values[i], known[0], known[1])
            if learning:
                known[0], known[1] = np.fmin(known[0], values[i]), np.fmax(known[1], values[i])


@kernel
def _is_negative(word: float, low: float, high: float) -> bool:
    """Whether it is likelier to be below zero, given the register's range so far (NaN if none)."""
    if low < 0:
        return word - (low + high) / 2 > _WORD / 2
    return word >= _WORD - _NEAR_ZERO and not (low >= _NEAR_ZERO or high >= _WORD / 2)
