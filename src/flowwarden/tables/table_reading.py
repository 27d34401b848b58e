"""Files of tables, and frames of either library, as Polars frames."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from flowwarden.errors import InputError
from flowwarden.io.files import Inputs, each_in_turn, expand, is_frame
from flowwarden.io.streams import DAMAGE, is_pipe, name_of, open_input
from flowwarden.tables.column_wording import column_key, listed
from flowwarden.tables.stated_columns import as_stated
from flowwarden.tables.table_formats import MALFORMED, PARQUET, read_parquet, read_stream
from flowwarden.tables.table_settings import GUESS, TableSettings

Table = Any  # `Inputs`, or a frame of Polars or of pandas, which we do not import
Each = Callable[..., Iterator[tuple[Path, pl.DataFrame]]]  # `each_in_turn`, or a cluster's
BLOCK_BYTES = 16 << 20
_UNREADABLE: tuple[type[Exception], ...] = (*DAMAGE, *MALFORMED)
log = logging.getLogger("flowwarden")


def as_frame(
    table: Table, each: Each = each_in_turn, settings: TableSettings = GUESS
) -> pl.DataFrame:
    """One Polars frame from paths, a Polars frame or a pandas frame."""
    if not is_frame(table):
        return read_table(table, each, settings)
    is_polars = isinstance(table, pl.DataFrame | pl.LazyFrame)
    return as_stated(table.lazy().collect() if is_polars else _from_pandas(table), settings)


def _from_pandas(table: Any) -> pl.DataFrame:
    if table.index.dtype.kind == "M" and table.index.name is None:
        table = table.rename_axis("timestamp")
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = {}
    for label, column in table.items():
        name = str(label).strip()
        while name in columns:
            name += ".1"
        if column.dtype.kind in "OSU":  # may mix numbers and text
            cells = zip(column, column.isna(), strict=True)
            columns[name] = pl.Series(
                [None if gap else str(c) for c, gap in cells], dtype=pl.String
            )
        else:
            columns[name] = pl.Series(column)
    return pl.DataFrame(columns)


def read_table(
    inputs: Inputs, each: Each = each_in_turn, settings: TableSettings = GUESS
) -> pl.DataFrame:
    """All the rows of files, globs, folders or `-`. Columns are whole numbers, floats or text."""
    frame = join_batches(frame for _, frame in named_batches(inputs, each=each, settings=settings))
    nameless = (c for c in frame if c.dtype == pl.Null and re.fullmatch(r"column_\d+", c.name))
    return frame.drop(column.name for column in nameless).cast({pl.Null: pl.String})


def join_batches(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    try:
        return pl.concat(batches, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"the files' columns are of types that do not mix: {reason}") from error


def named_batches(
    inputs: Inputs,
    block_bytes: int = BLOCK_BYTES,
    each: Each = each_in_turn,
    settings: TableSettings = GUESS,
) -> Iterator[tuple[Path, pl.DataFrame]]:
    """The same rows in bounded memory: at least one frame for each file, with that file.

    Every file's columns are spelled as the first file's. A column's type follows what has been
    seen: it may go from Null to whole numbers, to floats, to text.
    """
    spelling: dict[str, str] = {}
    last, names, rows = None, [], 0
    read = partial(read_file, block_bytes=block_bytes, settings=settings)
    for path, frame in each(read, expand(inputs)):
        if (path, frame.columns) != last:
            last, names = (path, frame.columns), _respelled(frame.columns, spelling, path)
            spelling = spelling or {column_key(name): name for name in names}
        frame.columns = names
        yield path, as_stated(frame, settings, rows)
        rows += frame.height


def _respelled(names: list[str], spelling: dict[str, str], path: Path) -> list[str]:
    keys = [column_key(name) for name in names]
    if not spelling or len(set(keys)) < len(keys):
        return names
    if lacking := [name for key, name in spelling.items() if key not in set(keys)]:
        if 2 * len(lacking) >= len(spelling):
            raise InputError(f"{path}: is unlike the first table; it lacks {listed(lacking)}")
        log.warning("%s lacks the first file's %s.", path, listed(lacking))
    return [spelling.get(key, name) for key, name in zip(keys, names, strict=True)]


def read_file(
    path: Path, block_bytes: int = BLOCK_BYTES, settings: TableSettings = GUESS
) -> Iterator[pl.DataFrame]:
    with open_input(path) as stream:
        try:
            if isinstance(path, Path) and not is_pipe(path) and _is_plain_parquet(path):
                yield from read_parquet(path, block_bytes)
            else:
                yield from read_stream(stream, name_of(path), block_bytes, settings)
        except _UNREADABLE as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{name_of(path)}: is damaged or cut short ({reason})") from error


def _is_plain_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == PARQUET
