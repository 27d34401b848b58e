"""What every fitted part shares: its packed form, and the checks made when it is loaded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from flowwarden.packing import Packed

BLOCK_ROWS = 2048  # small enough that a block's hidden values stay in the cache
Seed = int | np.random.Generator | None


@dataclass(eq=False)
class Scorer:
    """Fields are arrays, JSON values, scorers or tuples of scorers; their names are the format."""

    kind: ClassVar[str]
    # Each array's axes, one letter an axis: `i` counts inputs, `o` outputs, and others must agree.
    axes: ClassVar[dict[str, str]] = {}

    @property
    def n_inputs(self) -> int:
        return self._sizes()["i"]

    @property
    def n_outputs(self) -> int:
        return self._sizes().get("o", self.n_inputs)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """(rows, n_inputs) to (rows, n_outputs)."""
        raise NotImplementedError

    def check(self) -> None:
        """Raises ValueError unless the parts fit together."""
        require(all(size > 0 for size in self._sizes().values()), "an array is empty")
        for name in self.axes:
            array = getattr(self, name)
            require(array.dtype.kind in "fi" and np.isfinite(array).all(), f"{name} is not finite")

    def pack(self) -> Packed:
        packed = Packed({"kind": self.kind})
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                packed.arrays[field.name] = value.copy()
            elif isinstance(value, Scorer):
                packed.put(field.name, value.pack())
            elif isinstance(value, tuple):
                packed.facts[field.name] = [f"{field.name}.{i}" for i in range(len(value))]
                for name, part in zip(packed.facts[field.name], value, strict=True):
                    packed.put(name, part.pack())
            else:
                packed.facts[field.name] = value
        return packed

    def _sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for name, letters in self.axes.items():
            for letter, size in zip(letters, getattr(self, name).shape, strict=True):
                require(sizes.setdefault(letter, size) == size, f"{name} has the wrong shape")
        return sizes


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def as_rows(rows: np.ndarray, n_inputs: int | None = None) -> np.ndarray:
    rows = np.asarray(rows)
    require(rows.ndim == 2, "rows must be a matrix")
    require(n_inputs in (None, rows.shape[1]), f"expected {n_inputs} features, not {rows.shape[1]}")
    return rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)


def blocks(count: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def in_blocks(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, size: int = BLOCK_ROWS
) -> np.ndarray:
    """`function(rows)` in bounded memory."""
    if len(rows) <= size:
        return function(rows)
    return np.concatenate([function(rows[block]) for block in blocks(len(rows), size)])


def sample(rows: np.ndarray, limit: int, random: np.random.Generator) -> np.ndarray:
    if len(rows) <= limit:
        return rows
    return rows[np.sort(random.choice(len(rows), limit, replace=False))]
