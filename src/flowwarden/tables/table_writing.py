"""Frames to Parquet, CSV or JSON lines: streamed, and never half written."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeVar

import polars as pl
from polars.io.plugins import register_io_source

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike, check_output, replacing

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
ENDINGS = (".parquet", ".csv", ".jsonl")
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.fZ"
_FORMULA = r"^(?:[\t\r\n]|\s*[=+@-])"
_PLAIN_NUMBER = r"^-?\d+(?:\.\d+)?$"


def check_table_output(output: PathLike, inputs: Iterable[Path] = ()) -> Path:
    """Refuse, before any work is done, an output that `write_frames` would not write."""
    if Path(output).suffix.lower() not in ENDINGS:
        raise InputError(f"{output}: end the output's name in .parquet, .csv or .jsonl")
    return check_output(output, inputs)


def write_frames(frames: Iterable[pl.DataFrame], output: PathLike) -> int:
    """Write frames of one schema, and return the number of rows.

    Give at least one frame, if only an empty one: it names the columns. Later frames are taken on
    another thread, while the earlier ones are being written. A user name may be an access token,
    so only its owner can read a file that has them.
    """
    path = check_table_output(output)
    rest = iter(frames)
    first = next(rest)
    rows = 0
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        nonlocal rows
        try:
            for frame in chain([first], rest):
                rows += frame.height
                yield frame
        except BaseException as error:  # noqa: BLE001 (Polars would wrap it; raised below)
            failures.append(error)

    with replacing(path, is_private="user_name" in first.schema) as scratch:
        try:
            _sink(register_io_source(source, schema=first.schema), scratch)
        except (pl.exceptions.ComputeError, OSError) as error:
            raise InputError(f"{output}: cannot be written: {error}") from error
        if failures:
            raise failures[0]
    return rows


def _sink(rows: pl.LazyFrame, path: Path) -> None:
    with path.open("wb") as file:
        match path.suffix.lower():
            case ".parquet":
                rows.sink_parquet(file, compression="snappy", row_group_size=1 << 16)
            case ".csv":
                spreadsheet_safe(rows).sink_csv(file, datetime_format=TIME_FORMAT)
            case _:
                rows.sink_ndjson(file)


def spreadsheet_safe(frame: Frame) -> Frame:
    """Ready for CSV: text that a spreadsheet would run gets a leading ', and lists are joined."""
    schema = frame.collect_schema()
    safe_names = pl.select(_inert(pl.lit(pl.Series(schema.names(), dtype=pl.String)))).to_series()
    return frame.select(
        _cell(pl.nth(index), kind).alias(name)
        for index, (kind, name) in enumerate(zip(schema.dtypes(), safe_names, strict=True))
    )


def _cell(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if isinstance(kind, pl.List):
        return _inert(column.cast(pl.List(pl.String)).list.join(" "))
    if isinstance(kind, pl.String | pl.Categorical | pl.Enum):
        return _inert(column.cast(pl.String))
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return column


def _inert(text: pl.Expr) -> pl.Expr:
    def escape(cells: pl.Series) -> pl.Series:
        risky = cells.str.contains(_FORMULA)
        if not risky.any():
            return cells
        return ("'" + cells).zip_with(risky & ~cells.str.contains(_PLAIN_NUMBER), cells)

    return text.map_batches(escape, pl.String, is_elementwise=True)
