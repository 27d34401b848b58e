"""Dataclasses as arrays and JSON, by the names of their fields and guided by their declared types.

A field that was not saved takes its default, and one that is no longer declared is dropped, so what
one version saved can be read by the next.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from flowwarden.packing import Packed

Saved = TypeVar("Saved")
UNSAVED = {"is_saved": False}  # as a field's metadata
_AS_THEY_ARE = {str, int, float, bool, NoneType}


def pack_state(state: Any) -> Packed:
    """Arrays, and objects with `pack` and `restore`, may be direct fields of `state` only."""
    packed = Packed()
    for name in _types(type(state)):
        value = getattr(state, name)
        if hasattr(value, "restore"):
            packed.put(name, value.pack())
        elif not isinstance(value, np.ndarray):
            packed.facts[name] = _plain(value)
        elif columns := value.dtype.names:
            packed.arrays |= {f"{name}.{column}": value[column].copy() for column in columns}
        else:
            packed.arrays[name] = value.copy()
    return packed


def unpack_state(packed: Packed, like: Saved) -> Saved:
    """A new state of the class of `like`, with its types of arrays and its objects, restored."""
    parts = {n: part for n in _types(type(like)) if hasattr(part := getattr(like, n), "restore")}
    for name in parts.keys() & packed.facts.keys():
        parts[name].restore(packed.part(name))
    plain = {name: value for name, value in packed.facts.items() if name not in parts}
    values = _members(type(like), plain) | parts
    for name in _types(type(like)):
        if isinstance(fresh := getattr(like, name), np.ndarray):
            values[name] = _array(packed.arrays, name, fresh)
    return type(like)(**values)


def _array(arrays: dict[str, np.ndarray], name: str, fresh: np.ndarray) -> np.ndarray:
    if name in arrays:
        return arrays[name].astype(fresh.dtype)
    saved = {c: arrays[f"{name}.{c}"] for c in fresh.dtype.names or () if f"{name}.{c}" in arrays}
    if not saved:
        return fresh
    records = np.zeros(len(next(iter(saved.values()))), fresh.dtype)
    for column, values in saved.items():
        records[column] = values
    return records


def _declared_types(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record)
    if not is_dataclass(record):
        return hints
    return {each.name: hints[each.name] for each in fields(record) if each.metadata != UNSAVED}


_types: Callable[[Any], dict[str, Any]] = cache(_declared_types)


def _plain(value: Any) -> Any:
    kind: Any = type(value)
    return value if kind in _AS_THEY_ARE else _converter(kind)(value)


@cache
def _converter(kind: Any) -> Callable[[Any], Any]:
    """Chosen once for each class, since a checkpoint may have a million values."""
    if issubclass(kind, Enum):
        return attrgetter("value")
    if issubclass(kind, np.generic):
        return kind.item
    if issubclass(kind, str | int | float):
        return lambda value: value
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        return lambda value: {name: _plain(getattr(value, name)) for name in _types(kind)}
    if issubclass(kind, dict):
        return lambda value: [[_plain(key), _plain(member)] for key, member in value.items()]
    return lambda value: list(map(_plain, value))


def _members(record: Any, saved: dict[str, Any]) -> dict[str, Any]:
    return {n: _rebuilt(saved[n], declared) for n, declared in _types(record).items() if n in saved}


def _rebuilt(value: Any, declared: Any) -> Any:
    container, inner = get_origin(declared), get_args(declared)
    if value is None or declared is Any:
        return value
    if container is UnionType:
        return _rebuilt(value, next(option for option in inner if option is not NoneType))
    if container is None:
        return declared(**_members(declared, value)) if isinstance(value, dict) else declared(value)
    if issubclass(container, dict):
        key_type, member_type = (*inner, int)[:2]  # A Counter declares only its keys.
        return container({_rebuilt(k, key_type): _rebuilt(v, member_type) for k, v in value})
    if container is tuple and inner[-1] is not Ellipsis:
        return tuple(_rebuilt(*pair) for pair in zip(value, inner, strict=True))
    return container(_rebuilt(member, inner[0]) for member in value)
