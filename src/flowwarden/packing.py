"""Arrays and JSON: the only form in which anything is saved, so loading never runs code."""

import json
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar, get_args, get_origin

import numpy as np
import safetensors
import safetensors.numpy

Record = TypeVar("Record")
_FACTS = "facts.json"
_TOO_LARGE = 1 << 34  # for ticks, counts and ports


@dataclass
class Packed:
    facts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # of plain numbers

    def put(self, name: str, part: "Packed") -> None:
        self.facts[name] = part.facts
        self.arrays |= {f"{name}/{key}": array for key, array in part.arrays.items()}

    def part(self, name: str) -> "Packed":
        prefix = f"{name}/"
        inside = {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}
        return Packed(self.facts[name], inside)

    def to_bytes(self) -> bytes:
        facts = np.frombuffer(json.dumps(self.facts).encode(), np.uint8)
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        return safetensors.numpy.save(arrays | {_FACTS: facts})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Packed":
        """Raises ValueError unless `to_bytes` made the data."""
        try:
            arrays = safetensors.numpy.load(data)
            return cls(dict(json.loads(arrays.pop(_FACTS).tobytes())), arrays)
        except (safetensors.SafetensorError, KeyError, TypeError, RecursionError) as error:
            raise ValueError("not arrays and JSON of ours") from error


def check_fields(record: Record) -> Record:
    """Raises TypeError unless a dataclass or named tuple made from JSON has the declared types."""
    for name, declared in type(record).__annotations__.items():
        value = getattr(record, name)
        is_plain = type(value) is declared and (declared is not int or abs(value) < _TOO_LARGE)
        if not is_plain or isinstance(value, tuple):  # Nearly all are, and a model has a million.
            _check(value, declared)
    return record


@cache
def _parts_of(declared: Any) -> tuple[Any, tuple[Any, ...]]:
    container = int | float if declared is float else get_origin(declared) or declared
    return container, get_args(declared)


def _check(value: Any, declared: Any) -> None:
    container, members = _parts_of(declared)
    if not isinstance(value, container):
        raise TypeError(f"{value!r} is no {declared}")
    if isinstance(value, list):
        for member in value:
            _check(member, *members)
    elif isinstance(value, dict):
        for member in value.values():
            _check(member, members[1])
    elif isinstance(value, tuple):
        check_fields(value)
    elif isinstance(value, int) and abs(value) >= _TOO_LARGE:
        raise TypeError(f"{value} is too large")
