"""What the cells of a table of readings mean: numbers, units, states, and hours that come twice."""

import numpy as np
import polars as pl

from flowwarden.errors import InputError
from flowwarden.readings.inputs.message_bodies import STATES
from flowwarden.tables.numbers import proves_decimal, spelled_numbers
from flowwarden.text import SECOND, moment

_WITH_UNIT = (
    r"^(?<number>[-+\u2212]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)\s*"
    r"(?<unit>[%\u00b0\u2103\u2109]\D{0,11}|\p{L}[^\d\s]{0,7}(?:[23](?:/\p{L}+)?|2[oO])?)$"
)
_MAX_CODES = 31  # distinct numbers, as in the dates `3 Jan` and `4 Feb`
_HOUR = 3_600 * SECOND
_SUNDAY, _MONTHS = 6, (3, 4, 10, 11)


def as_readings(column: pl.Series, owner: pl.Series | None = None) -> pl.Series:
    """Floats, from numbers, with or without a unit, and from words such as `on`; else null.

    In a long table, `owner` has each cell's sensor.
    """
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return pl.Series(column.name, dtype=pl.Float64).clear(len(column))
    cells = _without_units(column.cast(pl.String), owner)
    distinct = cells.drop_nulls().unique()
    text = distinct.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    marks = [mark for mark in ".," if proves_decimal(text, mark)]
    # With no cell to settle it, 1,234 is left unread.
    numbers = spelled_numbers(
        text if marks else text.set(text.str.contains(","), None), (marks or ".")[0]
    )
    states = text.replace_strict(STATES, default=None, return_dtype=pl.Float64)
    numbers = numbers.cast(pl.Float64, strict=False).fill_null(states)
    return cells.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)


def numbers_and_units(cells: pl.Series) -> pl.DataFrame:
    """The `number` and the `unit` of each cell; null where it has no unit. `2e3` has none."""
    text = cells.cast(pl.String).str.strip_chars()
    text = text.set(text.cast(pl.Float64, strict=False).is_not_null(), None)
    return text.str.extract_groups(_WITH_UNIT).struct.unnest()


def _without_units(cells: pl.Series, owner: pl.Series | None) -> pl.Series:
    """`2.9 bar` is a reading where most of a sensor's cells have a unit. `3A`, `4B` are codes."""
    distinct = cells.drop_nulls().unique()
    parts = numbers_and_units(distinct)
    if not parts["unit"].count():
        return cells
    rows = pl.DataFrame({"cell": cells, "sensor": 0 if owner is None else owner})
    rows = rows.join(parts.with_columns(cell=distinct), "cell", "left", maintain_order="left")
    number, unit = pl.col("number"), pl.col("unit")
    is_measured = (2 * unit.count() > pl.col("cell").count()).over("sensor")
    is_other = unit != unit.drop_nulls().first().over("sensor")
    has_fraction = number.str.contains(r"^[^.,]*[.,]\d+$").any().over("sensor")
    is_gauge = has_fraction | (number.n_unique().over("sensor") > _MAX_CODES)
    rows = rows.with_columns(measured=is_measured, other=is_other, gauge=is_gauge)
    if not (mixed := rows.filter("measured", "other", "gauge")).is_empty():
        raise InputError(
            f"{mixed['cell'][0]!r} in column {cells.name!r} is in another unit than the sensor's "
            "earlier readings; convert them to one unit, or leave the column out with --drop"
        )
    has_one_unit = pl.col("measured") & ~pl.col("other").any().over("sensor")
    bare = pl.coalesce(pl.when(has_one_unit).then(number), "cell")
    return rows.select(bare.alias(cells.name)).to_series()


def without_repeated_hours(time: pl.Series) -> pl.Series:
    """When summer time ends, two hours are squeezed into one, lest sorting shuffle them."""
    steps = time.diff()
    if 100 * (steps < 0).sum() > len(time):
        return time
    turns = steps.is_between(-_HOUR, -_HOUR // 2).arg_true().to_list()
    times = time.fill_null(0).to_numpy().copy()
    for turn in turns:
        start = int(times[turn]) // _HOUR * _HOUR
        if moment(start).weekday() == _SUNDAY and moment(start).month in _MONTHS:
            first, second = _within(times[:turn][::-1], start), _within(times[turn:], start)
            first -= (first - start) // 2
            second += (start + _HOUR - second) // 2
    return pl.Series(time.name, times).set(time.is_null(), None)


def _within(times: np.ndarray, start: int) -> np.ndarray:
    """The leading times that lie in the hour from `start`."""
    size = 64
    while (inside := (times[:size] >= start) & (times[:size] < start + _HOUR)).all():
        if size >= len(times):
            return times
        size *= 4
    return times[: inside.argmin()]
