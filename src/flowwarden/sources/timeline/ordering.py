"""Sorting more rows than memory holds."""

import io
import tempfile
from collections.abc import Iterator
from typing import IO

import polars as pl

RUN_ROWS = 1 << 18
PIECE_ROWS = 1 << 13
STEP_ROWS = 1 << 16


class Sorter:
    """Takes frames, then gives their rows in order of one integer column.

    Sorted runs go to a nameless temporary file in small pieces. Taking the pieces in order of
    their first key, every row before the next piece's first key is final.
    """

    def __init__(self, key: str) -> None:
        self.key = key
        self.rows = 0
        self._held: list[pl.DataFrame] = []
        self._held_rows = 0
        self._file: IO[bytes] | None = None
        self._pieces: list[tuple[int, int, int]] = []  # first key, offset, size

    def add(self, frame: pl.DataFrame) -> None:
        self.rows += frame.height
        self._hold(frame)
        if self._held_rows >= RUN_ROWS:
            self._spill()

    def frames(self) -> Iterator[pl.DataFrame]:
        """None is empty, and none has over `STEP_ROWS` rows."""
        if self._file:
            self._spill()
            with self._file as file:
                yield from self._merged(file)
        if self._held:
            yield from self._take().iter_slices(STEP_ROWS)

    def _hold(self, frame: pl.DataFrame) -> None:
        if frame.height:
            self._held.append(frame)
            self._held_rows += frame.height

    def _take(self) -> pl.DataFrame:
        held, self._held, self._held_rows = self._held, [], 0
        rows = pl.concat(held, how="diagonal_relaxed", rechunk=True)
        keys = rows[self.key].to_numpy()  # NumPy's stable sort is quick on what is nearly in order.
        return rows if (keys[1:] >= keys[:-1]).all() else rows[keys.argsort(kind="stable")]

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (closed by `frames`)
        for piece in self._take().iter_slices(PIECE_ROWS) if self._held else ():
            data = piece.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
            self._pieces.append((piece[self.key][0], self._file.tell(), len(data)))
            self._file.write(data)

    def _merged(self, file: IO[bytes]) -> Iterator[pl.DataFrame]:
        left = 0
        for first, offset, size in sorted(self._pieces):
            if self._held_rows >= 2 * left + STEP_ROWS:
                rows = self._take()
                final = int(rows[self.key].to_numpy().searchsorted(first, "right"))
                yield from rows.head(final).iter_slices(STEP_ROWS)
                self._hold(rows.slice(final))
                left = self._held_rows
            file.seek(offset)
            self._hold(pl.read_ipc_stream(io.BytesIO(file.read(size))))
