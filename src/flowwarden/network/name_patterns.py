"""Client ids, topics and subscriptions as habits: each is found by itself and by its pattern."""

import re
from functools import lru_cache

from flowwarden.network.habit_table import HabitTable, Sort

VARIED = 4  # A device that has used this many names of one pattern makes them up as it goes.
MAX_OF_A_PATTERN = 256  # Further ones are kept only as the pattern.
_SERIAL = re.compile(r"(?=[^\W_]*\d)[^\W_]{8,}|\b(?=[a-f]*\d)[\da-f]+\b|\d+", re.IGNORECASE)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)


@lru_cache(maxsize=1 << 14)
def pattern(name: str) -> str:
    """The name with * for each number, serial or random word."""
    return _SERIAL.sub("*", _UUID.sub("*", name))


def exact_tag(name: str) -> str:
    return f"is {name}"


def name_tags(name: str) -> list[str]:
    return [exact_tag(name), f"like {pattern(name)}"]


def count_alike(habits: HabitTable, device: str, sort: Sort, name: str) -> int:
    """How many of the device's known names have this one's pattern."""
    return len(habits.tagged(device, sort, f"like {pattern(name)}"))


def is_made_up(habits: HabitTable, device: str, sort: Sort, name: str) -> bool:
    return count_alike(habits, device, sort, name) >= VARIED


def names_in_short(habits: HabitTable, device: str, sort: Sort) -> list[str]:
    """Its names, with those that it makes up as their pattern."""
    names = habits.keys(device, sort)
    return sorted({pattern(n) if is_made_up(habits, device, sort, n) else n for n in names})
