"""A table's features as a matrix: signed logarithms, standardised, and one-hot categories."""

import logging
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from flowwarden.errors import InputError
from flowwarden.packing import Packed
from flowwarden.tables.column_wording import column_key, listed
from flowwarden.tables.feature_columns import as_numbers, as_text
from flowwarden.tables.numbers import is_missing

MAX_CATEGORIES = 64  # the commonest of each column
MAX_ONE_HOT, ONE_HOT_CELLS = 4096, 250_000_000  # of all columns together
MEANINGFUL_GAPS = 0.05  # With this share of empty cells, being empty is a value of its own.
MANY_NUMBERS = 20
SMALL = 0.005
_MEAN, _SPREAD, _FILL, _LOW, _HIGH, _UNIT = range(6)
log = logging.getLogger("flowwarden")


@dataclass(eq=False)
class TableEncoder:
    """Finds its columns by name, so their order does not matter, nor do extra ones."""

    numbers: list[str]
    categories: dict[str, list[str]]
    scales: np.ndarray  # (6, numbers): mean, spread, what stands for NaN, -inf and inf, unit
    _warned: set[str] = field(default_factory=set)

    @classmethod
    def fit(cls, features: pl.DataFrame) -> Self:
        """Give training rows only."""
        is_number = {column.name: _holds_numbers(column) for column in features}
        numbers = [name for name in features.columns if is_number[name]]
        text = [column for column in features if not is_number[column.name]]
        room = min(MAX_ONE_HOT, ONE_HOT_CELLS // max(1, features.height)) // max(1, len(text))
        categories = {c.name: _commonest(c)[: max(2, room)] for c in text}
        scales = [
            _scale(as_numbers(features[name]).cast(pl.Float32).to_numpy()) for name in numbers
        ]
        return cls(numbers, categories, np.array(scales, np.float32).reshape(-1, 6).T.copy())

    @property
    def columns(self) -> list[str]:
        return [*self.numbers, *self.categories]

    @property
    def sources(self) -> list[str]:
        """The table's column behind each of the matrix's."""
        return [*self.numbers, *(name for name, values in self.categories.items() for _ in values)]

    @property
    def spreads(self) -> np.ndarray:
        """Of the logarithms of each column of numbers. These columns come first in the matrix."""
        return self.scales[_SPREAD]

    def transform(self, frame: pl.DataFrame) -> np.ndarray:
        """float32, and finite. A category that training lacked is all zeros."""
        found = self._find(frame)
        matrix = np.zeros((frame.height, len(self.sources)), np.float32)
        start = len(self.numbers)
        if self.numbers:
            kinds = frame.dtypes
            spelled = (frame.to_series(n) for n in found[:start] if not kinds[n].is_numeric())
            numbers = frame.lazy().with_columns(map(self._numbers, spelled))
            values = numbers.select(pl.nth(found[:start]).cast(pl.Float32)).collect().to_numpy()
            matrix[:, :start] = self._standardised(_logarithms(values, self.scales[_UNIT]))
        for index, categories in zip(found[start:], self.categories.values(), strict=True):
            indexes = _places(frame.to_series(index), categories)
            rows = np.flatnonzero(indexes >= 0)
            matrix[rows, start + indexes[rows]] = 1
            start += len(categories)
        return matrix

    def lacking(self, frame: pl.DataFrame) -> list[str]:
        present = set(frame.columns)
        unmatched = [name for name in self.columns if name not in present]
        keys = {column_key(name) for name in present} if unmatched else set()
        return [name for name in unmatched if column_key(name) not in keys]

    def _find(self, frame: pl.DataFrame) -> list[int]:
        """Where each of the model's columns stands."""
        if lacking := self.lacking(frame):
            raise InputError(f"the rows lack columns that the model needs: {listed(lacking)}")
        indexes = {name: index for index, name in enumerate(frame.columns)}
        if any(name not in indexes for name in self.columns):
            by_key = {column_key(name): index for name, index in indexes.items()}
            indexes = {name: indexes.get(name, by_key[column_key(name)]) for name in self.columns}
        return [indexes[name] for name in self.columns]

    def _numbers(self, column: pl.Series) -> pl.Series:
        numbers = as_numbers(column)
        words = column.filter(numbers.is_null()).cast(pl.String)
        words = words.filter(~is_missing(words))
        if len(words):
            found = f"olumn {column.name!r} holds {words[0][:40]!r} where numbers belong"
            if 2 * len(words) > len(column):
                raise InputError(f"c{found}; is this the kind of table that the model learned?")
            if column.name not in self._warned:
                self._warned.add(column.name)
                log.warning("C%s; such cells count as empty.", found)
        return numbers

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        for index in np.flatnonzero(~np.isfinite(values.sum(axis=0))):
            fill, low, high = self.scales[_FILL:_UNIT, index]
            values[:, index] = np.nan_to_num(values[:, index], nan=fill, neginf=low, posinf=high)
        values -= self.scales[_MEAN]
        values /= self.scales[_SPREAD]
        return values

    def pack(self) -> Packed:
        facts = {"numbers": self.numbers, "categories": self.categories}
        return Packed(facts, {"scales": self.scales})

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        numbers = [str(name) for name in packed.facts["numbers"]]
        categories = {n: [str(v) for v in vs] for n, vs in packed.facts["categories"].items()}
        scales = packed.arrays["scales"].astype(np.float32)
        fits = scales.shape == (6, len(numbers)) and np.isfinite(scales).all()
        if not fits or (scales[[_SPREAD, _UNIT]] <= 0).any():
            raise ValueError("the encoder's parts do not fit together")
        return cls(numbers, categories, scales)


def _holds_numbers(column: pl.Series) -> bool:
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration):
        return True
    text = column.cast(pl.String)
    filled = text.filter(~is_missing(text))
    numbers = as_numbers(filled)
    words = numbers.null_count() / len(filled) if len(filled) else 1
    # So many different numbers are no categories, whatever stands among them.
    return words <= 0.1 or (words <= 0.5 and numbers.n_unique() > MANY_NUMBERS)


def _category_text(column: pl.Series) -> pl.Series:
    return as_text(column).str.to_lowercase().fill_null("").alias("value")


def _commonest(column: pl.Series) -> list[str]:
    counts = _category_text(column).value_counts().sort("count", "value", descending=[True, False])
    return counts["value"].head(MAX_CATEGORIES).to_list()


def _places(column: pl.Series, values: list[str]) -> np.ndarray:
    """Each cell's index among `values`, or -1. Only the distinct cells are tidied."""
    text = column.cast(pl.String).fill_null("")
    distinct = text.unique()
    index_of = {value: index for index, value in enumerate(values)}
    indexes = np.array([index_of.get(value, -1) for value in _category_text(distinct)], np.int64)
    return indexes[text.cast(pl.Enum(distinct)).to_physical().to_numpy()]


def _logarithms(values: np.ndarray, units: np.ndarray | np.float32) -> np.ndarray:
    sizes = np.abs(values)
    with np.errstate(over="ignore"):
        sizes /= units
    return np.copysign(np.log1p(sizes, out=sizes), values, out=sizes)


def _unit(values: np.ndarray) -> np.float32:
    """1, unless that would make gaps of microseconds, counted in seconds, all look like none."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    small = np.quantile(sizes, 0.1) if sizes.size else 1
    return np.float32(max(small, 1e-12) if small < SMALL else 1)


def _scale(numbers: np.ndarray) -> tuple[float, ...]:
    unit = _unit(numbers)
    values = _logarithms(numbers, unit).astype(np.float64)
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0, 1, 0, -1, 1, 1
    low, high = finite.min(), finite.max()
    fill = np.median(finite)
    if np.isnan(values).mean() >= MEANINGFUL_GAPS:
        fill = low - (finite.std() if high > low else 1)
    filled = np.nan_to_num(values, nan=fill, neginf=low, posinf=high)
    spread = max(filled.std(), 1e-9) if np.ptp(filled) else 1
    return filled.mean(), spread, fill, low, high, float(unit)
