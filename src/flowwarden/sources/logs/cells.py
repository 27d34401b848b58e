"""A block of a log as columns of text, read as numbers and times on request."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import polars as pl

from flowwarden.errors import InputError
from flowwarden.sources.logs.protocol_names import protocol_number
from flowwarden.tables import table_reading
from flowwarden.tables.numbers import is_missing, spelled_numbers
from flowwarden.tables.times import parse_times
from flowwarden.text import SECOND

MAX_COUNT = 1 << 50
MAX_SECONDS = 7e9  # since 1970: the year 2191
_UNSET = ["-", "(empty)"]


@lru_cache(4096)
def column_key(name: str) -> str:
    """A column's name without case or punctuation, and never `line`, which is ours."""
    key = table_reading.column_key(name)
    return "line_" if key == "line" else key


@dataclass
class Cells:
    """A field is asked for by its names, space-separated. One that the log lacks is all null."""

    frame: pl.DataFrame  # named by `column_key`; `line` numbers the records
    records: int = 0  # in the block, usable or not
    passed_over: Counter[str] = field(default_factory=Counter)
    faults: list[tuple[str, pl.Series]] = field(default_factory=list)  # what, and on which lines
    notes: set[str] = field(default_factory=set)  # whole sentences, for the summary
    timezone: str | None = None
    written: float = 0  # when the file last was, in seconds since 1970

    def has(self, names: str) -> bool:
        return any(column_key(name) in self.frame for name in names.split())

    def raw(self, names: str) -> pl.Series:
        for name in names.split():
            if column_key(name) in self.frame:
                return self.frame[column_key(name)].alias(name)
        return pl.Series(names, dtype=pl.String).clear(self.frame.height)

    def text(self, names: str) -> pl.Series:
        column = self.raw(names).cast(pl.String).str.strip_chars()
        unset = column.is_in([*_UNSET, ""])
        return column.set(unset, None) if unset.any() else column

    def truth(self, names: str) -> pl.Series:
        return self.text(names).str.to_lowercase().is_in(["t", "true", "1"])

    def whole(self, names: str, most: int = MAX_COUNT) -> pl.Series:
        return self._within(self._numbers(names, pl.Int64()), 0, most)

    def port(self, names: str) -> pl.Series:
        return self.whole(names, 0xFFFF)

    def duration(self, names: str, wraps_at: float | None = None) -> pl.Series:
        """Nanoseconds, from seconds. From `wraps_at` on they are really below 0, and count as 0."""
        seconds = self._numbers(names, pl.Float64())
        seconds = seconds.set(seconds >= wraps_at, 0.0) if wraps_at else seconds
        return _nanoseconds(self._within(seconds, -1e9, 1e9))

    def local_time(self, names: str, usual: str) -> pl.Series:
        """As `time`, but one that names no zone is in the site's. A doubled hour is the first."""
        times = self.time(names, usual)
        if not self.timezone:
            return times
        local = times.cast(pl.Datetime("ns")).dt.replace_time_zone(
            self.timezone, ambiguous="earliest", non_existent="null"
        )
        is_local = self.text(names).str.contains(r"\s\d?\d:\d\d(:\d\d)?([.,]\d+)?$|T[\d:.]+$")
        return local.dt.epoch("ns").zip_with(is_local.fill_null(False), times)

    def time(self, names: str, usual: str = "") -> pl.Series:
        """UTC nanoseconds, from seconds since 1970, the `usual` spelling, or any other."""
        column = self.raw(names)
        if column.dtype.is_temporal():
            return parse_times(column).dt.epoch("ns")
        if usual and column.dtype == pl.String:
            spelled = column.str.to_datetime(usual, time_unit="us", strict=False)
            seconds = spelled.dt.epoch("us") / 1e6
        else:
            seconds = column.cast(pl.Float64, strict=False)
        times = _nanoseconds(seconds.set(~seconds.is_between(0, MAX_SECONDS), None))
        unread = times.null_count() - column.null_count()
        if unread:
            others = self.text(names).set(times.is_not_null(), None)
            times = times.fill_null(_any_times(others, strict=2 * unread > len(times)))
        return self._within(times, 0, int(MAX_SECONDS) * SECOND)

    def protocol(self, names: str) -> pl.Series:
        """IP protocol numbers, from names or numbers; null for what is neither."""
        return each_spelling(self.raw(names), protocol_number)

    def changed(self, name: str, change: Callable[[pl.Series], pl.Series]) -> Self:
        column = change(self.raw(name)).alias(column_key(name))
        return replace(self, frame=self.frame.with_columns(column))

    def opened(self, name: str, prefix: str = "") -> Self:
        """With the fields of a JSON object as columns, each called `name.field`."""
        if not self.has(name):
            return self
        inner = self.raw(name).struct.unnest()
        inner.columns = [column_key(f"{prefix or name}.{key}") for key in inner.columns]
        return replace(self, frame=self.frame.hstack(inner))

    def having(self, name: str) -> Self:
        """The records that have this field, with its own fields as columns if it is an object."""
        cells = self.only(self.raw(name).is_not_null())
        return cells.opened(name) if cells.raw(name).dtype == pl.Struct else cells

    def each_of(self, name: str) -> Self:
        """A record for each member of a list, and one with null where there is none."""
        return replace(self, frame=self.frame.explode(column_key(name), empty_as_null=True))

    def only(self, wanted: pl.Series) -> Self:
        everything = wanted.sum() == len(wanted)
        return self if everything else replace(self, frame=self.frame.filter(wanted))

    def without(self, unwanted: pl.Series, reason: str) -> Self:
        """The other records; those left out are counted under `reason`."""
        self.passed_over[reason] += int(unwanted.sum())
        return self.only(~unwanted.fill_null(False))

    def fault(self, what: str, lines: pl.Series) -> None:
        if len(lines):
            self.faults.append((what, lines))

    def _numbers(self, names: str, kind: pl.DataType) -> pl.Series:
        if not self.has(names):
            return pl.Series(names, dtype=kind).clear(self.frame.height)
        column = self.raw(names)
        numbers = column.cast(kind, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers
        odd = numbers.is_null() & column.is_not_null()
        text = column.filter(odd).cast(pl.String).str.strip_chars()
        if is_missing(text.unique()).all():
            return numbers
        spelled = _spelled(text, kind)
        lines = self.frame["line"].filter(odd)
        self.fault(
            f"{column.name} is not a number", lines.filter(spelled.is_null() & ~is_missing(text))
        )
        return numbers.scatter(odd.arg_true(), spelled)

    def _within(self, values: pl.Series, least: float, most: float) -> pl.Series:
        good = (values >= least) & (values <= most)
        if good.all():
            return values
        self.fault(f"{values.name} is out of range", self.frame["line"].filter(~good))
        return values.set(~good, None)


def distinct(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The different strings in a column, and the index among them of each row's."""
    text = text.cast(pl.String)
    if not text.count():
        return text.clear(), pl.Series(dtype=pl.UInt32).clear(len(text))
    categories = pl.Categories.random()
    coded = text.cast(pl.Categorical(categories))  # The categories last only as long as this.
    return categories.to_series(), coded.to_physical()


def each_spelling(
    text: pl.Series, meaning: Callable[[str], int | None], kind: type[pl.DataType] = pl.UInt8
) -> pl.Series:
    """A number for each row, worked out once for each different string."""
    spellings, indexes = distinct(text)
    meanings = [meaning(spelling) for spelling in spellings]
    return pl.Series(text.name, meanings, kind, strict=False).gather(indexes)


def _nanoseconds(seconds: pl.Series) -> pl.Series:
    return (seconds * 1e6 + 0.5).cast(pl.Int64, strict=False) * 1000


def _spelled(text: pl.Series, kind: pl.DataType) -> pl.Series:
    """Padded numbers, a decimal comma in seconds, thousands marks in counts, hexadecimal."""
    plain = text.cast(kind, strict=False)
    if not plain.has_nulls():
        return plain
    if kind.is_float():
        decimal = "," if text.str.contains(r",\d+$").any() else "."
        return plain.fill_null(spelled_numbers(text, decimal).cast(kind, strict=False))
    hexadecimal = text.str.extract("^0[xX]([0-9a-fA-F]+)$").str.to_integer(base=16, strict=False)
    grouped = text.str.contains(r"^[1-9]\d{0,2}(?:\.\d{3})+$").any()
    numbers = spelled_numbers(text, "," if grouped else ".").cast(kind, strict=False)
    return hexadecimal.fill_null(numbers)


def _any_times(text: pl.Series, strict: bool) -> pl.Series:
    """Null for what cannot be a time. If `strict`, InputError names one that is merely unclear."""
    text = text.str.replace(r"^(\d+),(\d+)$", "$1.$2")
    likely = text.str.contains(r"^(?:\d{5}|\d{9,19})(?:\.\d+)?$|\d:\d\d")
    try:
        return parse_times(text.set(~likely, None)).dt.epoch("ns")
    except InputError:
        if strict:
            raise
        return text.clear(len(text)).cast(pl.Int64)
