"""Arrays and JSON: the only form in which anything is saved, so loading never runs code."""

import json
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

Records = TypeVar("Records")
# For ticks, counts and ports that are read from a file, and must then fit in an array.
Bounded = Annotated[int, msgspec.Meta(gt=-(1 << 34), lt=1 << 34)]
_FACTS = "facts.json"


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


def json_array(records: object) -> np.ndarray:
    """For what is too long to be among the facts. Its numbers must be finite."""
    return np.frombuffer(msgspec.json.encode(records, enc_hook=np.generic.item), np.uint8)


def from_json_array(array: np.ndarray, declared: type[Records]) -> Records:
    """Raises ValueError unless it has the declared types."""
    return msgspec.json.decode(np.ascontiguousarray(array).data, type=declared)
