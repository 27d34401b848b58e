"""Separated text to frames, a block of lines at a time."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from flowwarden.errors import InputError
from flowwarden.io.read_ahead import read_ahead
from flowwarden.tables.column_wording import may_hold_names
from flowwarden.tables.numbers import (
    is_missing,
    looks_numeric,
    plain_ids,
    proves_decimal,
    spelled_numbers,
    spelling_matters,
)
from flowwarden.tables.table_layout import NOT_UTF8, TableLayout, find_layout, with_tabs
from flowwarden.tables.table_settings import TableSettings

MAX_LINE_BYTES = 16 << 20
_FIRST_BLOCK_BYTES = 1 << 20  # small, because the types are still a guess
_LINES_IN_A_CELL = 1000
_FOOTER = re.compile(r"(?:grand )?(?:totals?|sum):?|```|\(\d+ rows\)", re.IGNORECASE)
log = logging.getLogger("flowwarden")


class _Recoded(io.RawIOBase):
    def __init__(self, stream: IO[bytes], name: str, encoding: str) -> None:
        self._text, self._name = io.TextIOWrapper(stream, encoding), name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._text.read(len(buffer) // 4).encode()  # at most four bytes a character
        except UnicodeError as error:
            problem = f"is not {self._text.encoding} text; give another --encoding"
            raise InputError(f"{self._name}: {problem}") from error
        buffer[: len(data)] = data
        return len(data)


def as_utf8(stream: io.BufferedReader, name: str, encoding: str | None) -> io.BufferedReader:
    return io.BufferedReader(_Recoded(stream, name, encoding), 1 << 18) if encoding else stream


def read_delimited(
    stream: IO[bytes], name: str, block_bytes: int, settings: TableSettings
) -> Iterator[pl.DataFrame]:
    blocks = _blocks(stream, name, block_bytes)
    first = next(blocks, b"").removeprefix(b"\xef\xbb\xbf")
    layout = find_layout(first, name, settings)
    parser = _Parser(layout, name, settings)
    body = b"".join(first.split(b"\n", layout.lines_above)[layout.lines_above :])
    yield parser.parse(body)
    # Not from a pipe: a thread that waits on one would hold its lock when the run ends.
    yield from map(parser.parse, read_ahead(blocks) if stream.seekable() else blocks)


def _blocks(stream: IO[bytes], name: str, size: int) -> Iterator[bytes]:
    """Runs of whole rows."""
    block = stream.read(_FIRST_BLOCK_BYTES)
    if b"\n" not in block and b"\r" in block:  # Excel's "CSV (Macintosh)"
        stream = io.BytesIO((block + stream.read()).replace(b"\r", b"\n"))
        block = stream.read(_FIRST_BLOCK_BYTES)
    while block:
        parts = [block, stream.readline(MAX_LINE_BYTES)]
        if len(parts[1]) == MAX_LINE_BYTES:
            raise InputError(f"{name}: has a line of over {MAX_LINE_BYTES >> 20} MiB")
        quotes = sum(part.count(b'"') for part in parts if b'"' in part)
        while quotes % 2 and len(parts) < _LINES_IN_A_CELL:
            parts.append(stream.readline(MAX_LINE_BYTES))
            quotes += parts[-1].count(b'"')
        yield b"".join(parts)
        block = stream.read(size)


class _Parser:
    """Parses with the types seen so far, and as text only a block that does not fit them."""

    def __init__(self, layout: TableLayout, name: str, settings: TableSettings) -> None:
        self.layout, self.name = layout, name
        self.types: dict[str, pl.DataType] = {}
        # Columns that have held something other than numbers.
        self.text = set(layout.names if settings.as_text else ())
        if settings.as_text:
            self.types = dict.fromkeys(layout.names, pl.String())
        # These are always parsed as text, so that their spelling can be looked at.
        self.name_columns = set(filter(may_hold_names, layout.names))
        self.decimal = settings.decimal
        self.has_short_rows = self.has_stray_bytes = False
        self.lines_before = layout.lines_above

    def parse(self, block: bytes) -> pl.DataFrame:
        block = with_tabs(block, self.layout.gap) if self.layout.gap else block
        self._notice_stray_bytes(block)
        frame = self._typed(block) if self.decimal != "," else None
        if frame is None:
            frame = self._as_text(block)
        self.lines_before += frame.height
        frame = self._without_footer(self._rows_only(frame))
        self._notice_short_rows(frame, block)
        frame = self._with_numbers(frame)
        self.types = {
            name: kind if kind.is_numeric() and name not in self.name_columns else pl.String()
            for name, kind in frame.schema.items()
        }
        return frame

    def _read(self, block: bytes, types: dict[str, pl.DataType] | None) -> pl.DataFrame:
        names = None if types or not self.name_columns else self.layout.names
        return pl.read_csv(
            block,
            has_header=False,
            separator=self.layout.separator,
            schema=types,
            new_columns=names,
            schema_overrides=dict.fromkeys(self.name_columns, pl.String) if names else None,
            infer_schema_length=30,
            encoding="utf8" if block.isascii() else "utf8-lossy",
        )

    def _typed(self, block: bytes) -> pl.DataFrame | None:
        try:
            frame = self._read(block, self.types or None)
            frame.columns = self.layout.names
        except pl.exceptions.PolarsError:
            return None
        frame = frame.with_columns(pl.col(pl.Boolean, pl.Int128).cast(pl.String))
        frame = frame.with_columns(plain_ids(frame[n]) for n in self.name_columns - self.text)
        if self.decimal is None and any(
            proves_decimal(column, ",") and looks_numeric(column)
            for column in frame.select(pl.col(pl.String))
            if column.name not in self.text
        ):
            return None  # 1.234 is then a thousand and more
        return frame

    def _as_text(self, block: bytes) -> pl.DataFrame:
        types: dict[str, pl.DataType] = dict.fromkeys(self.layout.names, pl.String())
        try:
            return self._read(block, types)
        except pl.exceptions.PolarsError:
            return pl.DataFrame(list(self._loose_rows(block)), schema=types, orient="row")

    def _loose_rows(self, block: bytes) -> Iterator[list[str]]:
        """The slow way, which bears stray quotes and separators, and can name a bad line."""
        width, separator = len(self.layout.names), self.layout.separator
        text = io.StringIO(block.decode(errors="replace"), newline="")
        rows = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=False)
        try:
            for row in rows:
                if any(cell.strip() for cell in row[width:]):
                    raise csv.Error(f"has {len(row)} cells where the table has {width} columns")
                if row and row[-1].count(separator) >= width and "\n" in row[-1]:
                    raise csv.Error("ends a quotation that was never closed")
                yield row[:width] + [""] * (width - len(row))
        except csv.Error as error:
            line = self.lines_before + rows.line_num
            raise InputError(f"{self.name}: line {line:,} {error}; mend that line") from error

    def _rows_only(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Trim the cells, and drop empty rows and repeats of the header."""
        trimmed = pl.col(pl.String).str.strip_chars(" \t\r\0\x1a\ufeff\u00a0")
        frame = frame.with_columns(pl.when(trimmed != "").then(trimmed))
        if all(frame.null_count().row(0)):
            frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        header = [cell.lower() for cell in self.layout.header if cell]
        named = [n for n, cell in zip(frame.columns, self.layout.header, strict=False) if cell]
        if not named or any(frame.schema[name] != pl.String for name in named):
            return frame
        is_header = pl.all_horizontal(pl.col(n).str.to_lowercase().is_in(header) for n in named[:4])
        for row in frame.filter(is_header).select(named).unique().rows():
            cells = [(cell or "").lower() for cell in row]
            if cells != header and sorted(cells) == sorted(header):
                raise InputError(
                    f"{self.name}: joins tables whose columns are in different orders; "
                    "give them as separate files"
                )
        return frame.filter(~is_header.fill_null(False))

    def _without_footer(self, frame: pl.DataFrame) -> pl.DataFrame:
        first = frame.to_series()
        if first.dtype != pl.String or frame.height < 2:
            return frame
        if not _FOOTER.fullmatch(first[-1] or "") or (first == first[-1]).sum() > 1:
            return frame
        log.info("%s: the closing line %r is not a row.", self.name, first[-1])
        return frame.head(-1)

    def _notice_stray_bytes(self, block: bytes) -> None:
        if self.has_stray_bytes or block.isascii():
            return
        if len(block.decode(errors="ignore").encode()) < len(block):
            self.has_stray_bytes = True
            log.warning("%s: some cells are garbled, as the text %s.", self.name, NOT_UTF8)

    def _notice_short_rows(self, frame: pl.DataFrame, block: bytes) -> None:
        if self.has_short_rows or not frame.to_series(-1).has_nulls():
            return
        if block.count(self.layout.separator.encode()) < frame.height * (frame.width - 1):
            self.has_short_rows = True
            log.warning("%s: some lines end early; their missing cells count as empty.", self.name)

    def _with_numbers(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = [c for c in frame.select(pl.col(pl.String)) if c.name not in self.text]
        numeric = [column for column in columns if looks_numeric(column)]
        self.text |= {column.name for column in columns} - {column.name for column in numeric}
        decimal = self._settle_decimal(numeric, frame)
        converted = []
        for column in numeric:
            numbers = spelled_numbers(column, decimal)
            if column.null_count() == len(column):
                converted.append(column.cast(pl.Null))
            elif not is_missing(column.filter(numbers.is_null())).all():
                self.text.add(column.name)  # addresses, versions
            elif column.name in self.name_columns and spelling_matters(column, numbers):
                self.text.add(column.name)
            elif (
                numbers.null_count() < len(numbers)
                or self.types.get(column.name, pl.String()).is_numeric()
            ):
                converted.append(numbers)
        return frame.with_columns(converted)

    def _settle_decimal(self, columns: list[pl.Series], frame: pl.DataFrame) -> str:
        commas = [c for c in columns if c.str.contains(",", literal=True).any()]
        if self.decimal or not commas:
            return self.decimal or "."
        if any(proves_decimal(column, ",") for column in commas):
            self.decimal = ","
        elif (
            self.layout.separator == ","
            or any(kind.is_float() for kind in frame.dtypes)
            or any(proves_decimal(column, ".") for column in columns)
        ):
            self.decimal = "."
        elif len(unsure := commas[0].filter(commas[0].str.contains(r"^-?\d+,\d{3}$"))):
            raise InputError(
                f"{self.name}: {unsure[0]} in column {commas[0].name!r} may have a decimal "
                "comma or a thousands separator; say which mark is decimal with --decimal"
            )
        return self.decimal or "."
