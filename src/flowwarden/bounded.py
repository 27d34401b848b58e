"""Dicts with a limit, where the entry that was put in first makes way."""

from itertools import islice
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def drop_oldest(table: dict[Any, Any], most: int) -> None:
    """A large table drops a few more, since finding a dict's first key passes all deleted ones."""
    if len(table) > most:
        for key in list(islice(table, len(table) - most + most // 256)):
            del table[key]


def put_newest(table: dict[Key, Value], key: Key, value: Value, most: int) -> None:
    """A key that is there already becomes the newest again."""
    table.pop(key, None)
    table[key] = value
    drop_oldest(table, most)
