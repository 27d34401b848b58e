"""A stream of any format as frames. The format is told by its first bytes, not by its name."""

import csv
import io
import json
import logging
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

import arff
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
from xopen import xopen

from flowwarden.errors import InputError
from flowwarden.tables.column_wording import listed
from flowwarden.tables.delimited import as_utf8, read_delimited
from flowwarden.tables.table_settings import TableSettings

MALFORMED = (
    *(pl.exceptions.PolarsError, zipfile.BadZipFile, CalamineError),
    *(arff.ArffException, json.JSONDecodeError),
)
PARQUET = b"PAR1"
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_OF_WORKBOOKS = {"[Content_Types].xml", "mimetype"}
_NO_TABLE = re.compile(
    r"(?i)(?:^|/)(?:\.|__MACOSX|readme|licen[cs]e)|(?:/|\.(?:md|pdf|names|html?|docx?|jpe?g|png))$"
)
_ARFF = re.compile(rb"(?i)(?:\s*%.*\n)*\s*@relation\s")
_ARFF_DATE = re.compile(r"""(?im)^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)date\b.*""")
_JSON = re.compile(rb'(?:\s*+(?://|#|```)[^\r\n]*+)*+\s*(\[\s*)?\{\s*"')
_JSON_REMARK = re.compile(r"(?m)^[ \t]*(?://|#|```).*")
_JSON_WORDS = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|NaN|Infinity')
_LOOKED_AT = 1 << 16
log = logging.getLogger("flowwarden")


def read_stream(
    stream: IO[bytes], name: str, block_bytes: int, settings: TableSettings, in_zip: bool = False
) -> Iterator[pl.DataFrame]:
    """The frames of a stream that is already decompressed. Raises any of `MALFORMED`."""
    file = io.BufferedReader(cast(Any, stream), _LOOKED_AT)
    if file.peek().startswith(PARQUET):
        yield from read_parquet(io.BytesIO(file.read()), block_bytes)
    elif file.peek().startswith((_ZIP, _OLD_WORKBOOK)):
        whole = file if file.seekable() else io.BytesIO(file.read())
        is_zip = zipfile.is_zipfile(whole)
        if is_zip and _OF_WORKBOOKS.isdisjoint(zipfile.ZipFile(whole).namelist()):
            if in_zip:
                raise InputError(f"{name}: is a zip archive inside another; unpack it")
            yield from _read_zip(zipfile.ZipFile(whole), name, block_bytes, settings)
        else:
            whole.seek(0)
            as_csv = type(settings)(separator=",", header=settings.header, decimal=settings.decimal)
            yield from read_delimited(_sheet(whole, name, settings), name, block_bytes, as_csv)
    else:
        file = as_utf8(file, name, settings.encoding)
        head = file.peek().removeprefix(b"\xef\xbb\xbf")
        if _ARFF.match(head):
            yield _read_arff(file.read().decode("utf-8-sig", "replace"))
        elif found := _JSON.match(head):
            frame = _read_json(file.read().decode("utf-8-sig", "replace"), name, bool(found[1]))
            if _is_by_columns(frame):
                raise InputError(f"{name}: is JSON by columns; save it with orient='records'")
            yield _flattened(frame)
        else:
            yield from read_delimited(file, name, block_bytes, settings)


def read_parquet(source: Path | IO[bytes], block_bytes: int) -> Iterator[pl.DataFrame]:
    scan = pl.scan_parquet(source, glob=False)
    schema = scan.collect_schema()
    if len({name.strip() for name in schema}) == len(schema):
        scan = scan.rename(str.strip)
    rows = scan.select(pl.len()).collect().item()
    step = max(1, 4 * block_bytes // (8 * max(1, len(schema))))
    for start in range(0, max(rows, 1), step):
        yield scan.slice(start, step).collect()


def _read_zip(
    archive: zipfile.ZipFile, name: str, block_bytes: int, settings: TableSettings
) -> Iterator[pl.DataFrame]:
    members = sorted(member for member in archive.namelist() if not _NO_TABLE.search(member))
    if not members:
        raise InputError(f"{name}: holds no table")
    if len(members) > 1:
        log.info("%s: joining %s.", name, listed(members))
    for member in members:
        try:
            packed = archive.open(member)
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"{name}: cannot unpack {member}; unpack it yourself") from error
        with packed, xopen(packed, "rb", threads=0) as stream:
            yield from read_stream(stream, f"{name}/{member}", block_bytes, settings, in_zip=True)


def _sheet(file: IO[bytes], name: str, settings: TableSettings) -> IO[bytes]:
    """As CSV, since people put titles, units and totals in either."""
    book = CalamineWorkbook.from_filelike(file)
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if settings.sheet is not None and settings.sheet not in book.sheet_names:
        raise InputError(f"{name}: has no sheet {settings.sheet!r}; it has {listed(shown, 12)}")
    text = io.StringIO()
    for title in [settings.sheet] if settings.sheet else shown:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        if sheet.height:
            if len(shown) > 1 and not settings.sheet:
                log.info("%s: read the sheet %r; --sheet names another.", name, sheet.name)
            rows = sheet.to_python(skip_empty_area=settings.header is None)
            csv.writer(text).writerows(map(_cell, row) for row in rows)
            break
    return io.BytesIO(text.getvalue().encode())


def _cell(value: Any) -> Any:
    """A workbook holds every number as a float."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1 << 53
    return int(value) if is_whole else value


def _read_arff(text: str) -> pl.DataFrame:
    found = arff.loads(_ARFF_DATE.sub(r"\1string", text))  # The library knows no dates.
    numeric = ("NUMERIC", "REAL", "INTEGER")
    types = {n: pl.Float64 if kind in numeric else pl.String for n, kind in found["attributes"]}
    return pl.DataFrame(found["data"], types, orient="row", strict=False)


def _read_json(text: str, name: str, is_list: bool) -> pl.DataFrame:
    """A list of objects, or one object on each line."""
    read = pl.read_json if is_list else pl.read_ndjson
    with suppress(pl.exceptions.PolarsError):
        return read(io.StringIO(_strict_json(text)), infer_schema_length=None)
    # The slow way bears remarks and any line ends, and can name a bad line.
    text = _JSON_REMARK.sub("", io.StringIO(text, newline=None).read())
    for number, part in enumerate([text] if is_list else text.split("\n")):
        try:
            if part.strip():
                json.loads(part)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}: is damaged or cut short: line {number + error.lineno:,} is not JSON "
                f"({error.msg}, at character {error.colno:,})"
            ) from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{name}: is nested too deeply, or has too long a number") from error
    return read(io.StringIO(_strict_json(text)), infer_schema_length=None)


def _strict_json(text: str) -> str:
    """Python writes NaN and Infinity, which JSON lacks. Within strings they stay."""
    if "NaN" not in text and "Infinity" not in text:
        return text
    numbers = {"NaN": "null", "Infinity": "1e308"}
    return _JSON_WORDS.sub(lambda found: numbers.get(found[0], found[0]), text)


def _is_by_columns(frame: pl.DataFrame) -> bool:
    """As pandas writes by default: one object, with an object or a list for each column."""
    return frame.height == 1 and all(kind.is_nested() for kind in frame.dtypes)


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """The field `b` of an object `a` becomes the column `a.b`."""
    while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame
