"""A table of readings, wide or long, as readings in order of time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from flowwarden.errors import InputError
from flowwarden.readings.inputs.reading_cells import (
    as_readings,
    numbers_and_units,
    without_repeated_hours,
)
from flowwarden.readings.inputs.reading_columns import (
    ReadingColumns,
    find_layout,
    without_bad_quality,
)
from flowwarden.readings.readings import LARGEST, MAX_SENSORS, Readings
from flowwarden.tables.column_wording import column_key, listed
from flowwarden.tables.feature_columns import as_text
from flowwarden.tables.table_layout import NOT_UTF8
from flowwarden.tables.time_columns import read_times

_NO_READINGS = "the table has no readings: no numbers or on/off states with a time"
_CHUNK = 1 << 17  # readings


@dataclass
class SensorTable:
    """Rows with a time, in order. Wide: a column for each name. Long: one, and `sensor`."""

    names: list[str]
    time: np.ndarray
    values: pl.DataFrame  # floats; null where a cell holds no reading
    sensor: np.ndarray | None
    rows: np.ndarray  # each one's index in the frame
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # by name, where the cells carry one

    def numbers_in(self, known: Sequence[str]) -> np.ndarray:
        """Each name's index among `known`, or -1. Letter case, spacing and padding may differ."""
        exact = {name: number for number, name in enumerate(known)}
        loose = {_loose_name(name): number for name, number in exact.items()}
        taken = {exact[name] for name in self.names if name in exact}
        loose = {key: number for key, number in loose.items() if number not in taken}
        numbers = [exact.get(name, loose.get(_loose_name(name), -1)) for name in self.names]
        return np.array(numbers, np.int32)

    def grain(self, step: int) -> int:
        """1 if each distinct time is a whole row; else readings are gathered over `step`."""
        gaps = np.diff(self.time[:1_000_000])
        return 1 if not gaps.any() or np.median(gaps[gaps > 0]) > 0.6 * step else step

    def readings(self, numbers: np.ndarray) -> Iterator[Readings]:
        """In chunks that never split a moment. `numbers` renumbers the sensors; -1 drops one."""
        used = np.flatnonzero(numbers >= 0) if self.sensor is None else np.zeros(1, int)
        if not len(used):
            return
        values, size = self.values[:, used.tolist()], max(_CHUNK // len(used), 1)
        start = 0
        while start < len(self.time):
            last = self.time[min(start + size, len(self.time)) - 1]
            end = int(np.searchsorted(self.time, last, "right"))
            value = values.slice(start, end - start).to_numpy(order="c", writable=True).ravel()
            if self.sensor is None:
                sensor = np.tile(numbers[used], end - start)
            else:
                sensor = numbers[self.sensor[start:end]]
            until = int(self.time[end]) if end < len(self.time) else np.iinfo(np.int64).max
            yield _usable(
                Readings(np.repeat(self.time[start:end], len(used)), sensor, value, until)
            )
            start = end

    def only(self, kept: np.ndarray) -> "SensorTable":
        sensor = None if self.sensor is None else self.sensor[kept]
        values = self.values.filter(pl.Series(kept))
        return SensorTable(self.names, self.time[kept], values, sensor, self.rows[kept])


def _loose_name(name: str) -> str:
    """A spreadsheet that saves the device `007` again writes `7`."""
    return re.sub(r"(?<![^/])0+(?=\d+(?:/|$))", "", column_key(name))


def _usable(readings: Readings) -> Readings:
    value = readings.value
    if -LARGEST <= value.min() <= value.max() <= LARGEST and readings.sensor.min() >= 0:
        return readings
    readings = readings.where(np.isfinite(value) & (readings.sensor >= 0))
    np.clip(readings.value, -LARGEST, LARGEST, out=readings.value)
    return readings


def read_sensors(
    frame: pl.DataFrame, label: str | None = None, keep: Sequence[str] = ()
) -> SensorTable:
    """The column `label` is never read as a sensor, and those in `keep` always are."""
    if frame.is_empty():
        raise InputError("the table has no readings: it has a header and no rows")
    layout = find_layout(frame, label, keep)
    time = without_repeated_hours(read_times(frame, layout.time))
    frame, bad = without_bad_quality(frame, layout.values)
    table = _long(frame, layout, time) if layout.sensor else _wide(frame, layout, time)
    if not table.names or not len(table.time):
        raise InputError(_NO_READINGS)
    if garbled := [name for name in table.names if "\ufffd" in name]:
        raise InputError(f"the sensor name {garbled[0]!r} {NOT_UTF8}")
    if bad:
        table.notes.append(f"Skipped {bad:,} readings that are marked as of bad quality.")
    if timeless := time.null_count():
        table.notes.append(f"Skipped {timeless:,} rows that have no time.")
    return table


def _check_count(sensors: int) -> None:
    if sensors > MAX_SENSORS:
        raise InputError(f"the table has more than {MAX_SENSORS:,} sensors; split it by plant")


def _wide(frame: pl.DataFrame, layout: ReadingColumns, time: pl.Series) -> SensorTable:
    _check_count(len(layout.values))
    numbers = {name: as_readings(frame[name]) for name in layout.values}
    names = [name for name, column in numbers.items() if _is_readings(frame[name], column)]
    rows = _in_order(time)
    values = (
        _taken(_side_by_side(numbers[name] for name in names), rows) if names else frame.clear()
    )
    table = SensorTable(names, time.gather(rows).to_numpy(), values, None, rows)
    if left_out := [name for name in frame.columns if name not in (*names, *layout.time)]:
        table.notes.append(f"Not read as sensors: {listed(left_out, 8)}.")
    _note_unread(table, [(frame[name], numbers[name]) for name in names])
    for name in names:
        table.units |= _units(frame[name], numbers[name], [name])
    if names and not np.diff(table.time).all():
        _drop_repeats(table)
    return table


def _long(frame: pl.DataFrame, layout: ReadingColumns, time: pl.Series) -> SensorTable:
    owners, owner = _owners(frame[layout.sensor])
    numbers = {name: as_readings(frame[name], owner) for name in layout.values}
    fields = [name for name, column in numbers.items() if _is_readings(frame[name], column)]
    _check_count(len(owners) * len(fields))
    rows = _in_order(time.set(owner.is_null(), None))
    columns = _taken(_side_by_side([time, owner, *(numbers[name] for name in fields)]), rows)
    times, sensor, values = columns["0"].to_numpy(), columns["1"].to_numpy(), columns[:, 2:]
    if not fields or not len(rows):
        raise InputError(_NO_READINGS)
    if len(fields) != 1:  # Each row holds several readings.
        owners = [f"{owner}/{field}" for owner in owners for field in fields]
        sensor = (sensor[:, None] * len(fields) + np.arange(len(fields), dtype=np.int32)).ravel()
        times, rows = np.repeat(times, len(fields)), np.repeat(rows, len(fields))
        values = _side_by_side([pl.Series(values.to_numpy(order="c").ravel())])
    table = SensorTable(owners, times, values, sensor, rows)
    _note_unread(table, [(frame[name], numbers[name]) for name in fields])
    for index, name in enumerate(fields):
        table.units |= _units(frame[name], numbers[name], owners[index :: len(fields)], owner)
    _drop_repeats(table)
    return table


def _units(
    cells: pl.Series, numbers: pl.Series, names: list[str], owner: pl.Series | None = None
) -> dict[str, str]:
    """The unit of each sensor's first reading. `owner` has each cell's index in `names`."""
    if cells.dtype.is_numeric():
        return {}
    rows = pl.DataFrame({"cell": cells, "sensor": 0 if owner is None else owner})
    first = rows.filter(numbers.is_not_null()).drop_nulls().unique("sensor", keep="first")
    units = zip(first["sensor"], numbers_and_units(first["cell"])["unit"], strict=True)
    return {names[sensor]: unit for sensor, unit in sorted(units) if unit}


def _owners(parts: pl.DataFrame) -> tuple[list[str], pl.Series]:
    """The distinct names that these columns spell, and each row's index among them."""
    cells = parts.to_series() if parts.width == 1 else parts.to_struct()
    first = cells.arg_unique()
    spelled = pl.select(
        pl.concat_str([as_text(c) for c in parts[first]], separator="/")
    ).to_series()
    names = spelled.drop_nulls().unique(maintain_order=True)
    indexes = spelled.cast(pl.Enum(names)).to_physical().cast(pl.Int32)
    return names.to_list(), cells.replace_strict(cells[first], indexes, return_dtype=pl.Int32)


def _is_readings(column: pl.Series, numbers: pl.Series) -> bool:
    return 2 * numbers.count() > column.count()


def _note_unread(table: SensorTable, pairs: list[tuple[pl.Series, pl.Series]]) -> None:
    unread = [
        cells.filter(numbers.is_null()).drop_nulls()
        for cells, numbers in pairs
        if cells.count() > numbers.count()
    ]
    if unread:
        table.notes.append(
            f"Skipped {sum(map(len, unread)):,} cells that hold neither a number nor a state, "
            f"such as {str(unread[0][0])[:40]!r} in {unread[0].name}."
        )


def _in_order(time: pl.Series) -> np.ndarray:
    rows = np.flatnonzero(time.is_not_null().to_numpy())
    return rows[np.argsort(time.drop_nulls().to_numpy(), kind="stable")]


def _taken(frame: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    untouched = len(rows) == frame.height and bool((rows[1:] > rows[:-1]).all())
    return frame if untouched else frame[rows]


def _drop_repeats(table: SensorTable) -> None:
    """Exports that overlap repeat rows exactly; those are blanked."""
    keys = np.cumsum(np.diff(table.time, prepend=0) != 0) * len(table.names)
    keys += 0 if table.sensor is None else table.sensor
    if np.diff(np.sort(keys)).all():
        return
    rows = pl.DataFrame({"key": keys, "values": table.values.to_struct()})
    first = rows.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    if not first.all():
        table.values = table.values.select(pl.when(first).then(pl.all()))
        table.notes.append(f"Skipped {(~first).sum():,} rows that repeat others.")


def _side_by_side(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Named by number, since Polars takes some names for patterns."""
    return pl.DataFrame({str(number): column for number, column in enumerate(columns)})
