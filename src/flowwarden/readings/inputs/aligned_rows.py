"""Readings that come at their own times, lined up in rows so that sensors can be compared."""

from dataclasses import dataclass

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.readings.readings import Readings

MAX_RELATED = 256
NEVER = -(1 << 62)
_STRETCH = 256  # consecutive rows, kept or dropped together
_MAX_ROWS, _MAX_CELLS = 1 << 16, 1 << 21
_ON_CHANGE = 4  # flips in a row: this switch reports only changes, so its state stands
_HELD = np.dtype(
    [
        ("value", "f8"),
        ("time", "i8"),
        ("hold", "f8"),
        ("decimals", "u1"),
        ("fresh", "?"),
        ("flips", "u1"),
    ],
    align=True,
)


@dataclass(frozen=True)
class AlignedRows:
    time: np.ndarray  # (rows,)
    values: np.ndarray  # (sensors, rows); NaN where there is no recent reading
    decimals: np.ndarray  # likewise


class Aligner:
    """Gives a row for each `grain` nanoseconds in which something was read, when they end."""

    def __init__(self, indexes: np.ndarray, holds: np.ndarray, grain: int) -> None:
        """`indexes` has each sensor's index in a row, or -1; `holds`, how long a reading lasts."""
        self._places, self.grain = indexes.astype(np.int32), grain
        self._held = np.zeros(len(holds), _HELD)
        self._held["time"] = NEVER
        self._row_end = np.full(1, NEVER)
        self.hold(holds)

    def hold(self, holds: np.ndarray) -> None:
        self._held["hold"] = holds

    def align(self, readings: Readings, decimals: np.ndarray) -> AlignedRows:
        times = readings.time
        cells = times if self.grain == 1 else times // self.grain
        shape = len(self._held), (np.count_nonzero(cells[1:] != cells[:-1]) + 2) | 1
        out = np.empty(shape[1], np.int64), np.empty(shape), np.empty(shape, np.uint8)
        columns = times, readings.sensor, readings.value, decimals
        state = self._places, self._held, self._row_end
        count = _align(columns, state, self.grain, readings.until, out)
        return AlignedRows(*(array[..., :count] for array in out))


@entry
def _align(columns: tuple, state: tuple, grain: int, until: int, out: tuple) -> int:
    times, sensors, values, decimals = columns
    indexes, held, row_end = state
    count, end = 0, row_end[0]
    for i in range(len(values)):
        if indexes[sensors[i]] < 0:
            continue
        if not end - grain < times[i] <= end:
            count = _close_row(held, end, out, count)
            end = (times[i] // grain + 1) * grain - 1
        cell = held[indexes[sensors[i]]]
        cell.flips = min(cell.flips + 1, _ON_CHANGE) if values[i] + cell.value == 1 else 0
        cell.value, cell.time, cell.decimals, cell.fresh = values[i], times[i], decimals[i], True
    if until > end:
        count, end = _close_row(held, end, out, count), NEVER
    row_end[0] = end
    return count


@kernel
def _close_row(held: np.ndarray, end: int, out: tuple, row: int) -> int:
    if end == NEVER:
        return row
    times, values, decimals = out
    times[row] = end
    for index in range(len(held)):
        cell = held[index]
        recent = cell.time != NEVER and end - cell.time <= cell.hold
        known = cell.fresh or recent or cell.flips == _ON_CHANGE
        values[index, row] = cell.value if known else np.nan
        decimals[index, row] = cell.decimals if known else 255
        cell.fresh = False
    return row + 1


class RowSample:
    """Stretches of rows from the whole of a learning period, evenly spaced, in bounded memory."""

    def __init__(self, sensors: int) -> None:
        size = min(_MAX_ROWS, _MAX_CELLS // max(sensors, 1)) // (2 * _STRETCH) * 2 * _STRETCH
        self._time, self._values = np.empty(size, np.int64), np.empty((sensors, size))
        self._kept, self._stride = 0, 1
        self.seen = 0

    def add(self, rows: AlignedRows) -> None:
        start = 0
        while start < len(rows.time):
            count = min(len(rows.time) - start, _STRETCH - self.seen % _STRETCH)
            if self._kept == len(self._time):
                self._thin()
            if self.seen // _STRETCH % self._stride == 0:
                into = slice(self._kept, self._kept + count)
                self._time[into] = rows.time[start : start + count]
                self._values[:, into] = rows.values[:, start : start + count]
                self._kept += count
            start, self.seen = start + count, self.seen + count

    def would_keep(self, rows: int) -> np.ndarray:
        """Which of so many rows the sample would hold in the end."""
        stride = 1
        while rows > stride * len(self._time):
            stride *= 2
        return np.arange(rows) // _STRETCH % stride == 0

    def _thin(self) -> None:
        kept = np.arange(self._kept) // _STRETCH % 2 == 0
        self._kept, self._stride = self._kept // 2, self._stride * 2
        for array in (self._time, self._values):
            array[..., : self._kept] = array.compress(kept, axis=-1)

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The times, and the values as (sensors, rows)."""
        return self._time[: self._kept], self._values[:, : self._kept]
