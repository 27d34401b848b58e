"""How a text table is laid out: its separator, what lies above the rows, and its column names."""

import csv
import logging
import re
from collections import Counter
from dataclasses import dataclass

from flowwarden.errors import InputError
from flowwarden.tables.numbers import MISSING
from flowwarden.tables.table_settings import TableSettings

SEPARATORS = ",;\t|"
LINES_LOOKED_AT = 100
MAX_COLUMNS = 20_000
NOT_UTF8 = "is not UTF-8; give its --encoding, which from Excel on Windows is often cp1252"
_GAPS = (b" {2,}", b" +")  # The first leaves a date and its time of day together.
_VALUE = re.compile(r"[-+.]?\d[\d.,:/ TZeE+-]*")  # a number, a time or an address
log = logging.getLogger("flowwarden")


@dataclass(frozen=True)
class TableLayout:
    separator: str
    gap: bytes  # where columns are aligned with spaces, the pattern that stands for a tab
    header: list[str]  # the cells as written, trimmed; empty if the table has no header
    names: list[str]  # unique and never empty
    lines_above: int  # title lines and the header


def find_layout(head: bytes, name: str, settings: TableSettings) -> TableLayout:
    """The layout of a table, from its first lines."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{name}: is UTF-16 text; give --encoding utf-16, or save it as UTF-8")
    start = head[:4096]
    if sum(byte < 9 for byte in start.strip(b"\0")) > len(start) // 50:
        raise InputError(f"{name}: is not a CSV, Parquet, Excel, ARFF or JSON table")
    count = LINES_LOOKED_AT + (settings.header or 0)
    top = b"\n".join(head.split(b"\n", count)[:count])
    lines = _lines(top)
    if not any(line.strip(SEPARATORS + ' "') for line in lines):
        raise InputError(f"{name}: is empty")
    separator = settings.separator or max(SEPARATORS, key=lambda mark: _fit(_split(lines, mark)))
    rows, gap = _split(lines, separator), b""
    if separator == " " or (_usual_width(rows) == 1 and not settings.separator):
        ways = {b"": _split(lines, " ")}
        if re.search(rb"(?m)^ |  ", top):
            ways = {gap: _split(_lines(with_tabs(top, gap)), "\t") for gap in _GAPS} | ways
        best = max(ways, key=lambda gap: _fit(ways[gap])[0])
        is_wide = _usual_width(ways[best]) > (1 if best else 2)
        if separator == " " or (is_wide and _mostly_values(ways[best][max(ways[best])])):
            rows, gap, separator = ways[best], best, "\t" if best else " "
    if (width := _usual_width(rows)) > MAX_COLUMNS:
        raise InputError(f"{name}: has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    header, lines_above = _header(rows, settings.header, name)
    garbled = [cell for cell in header if "\ufffd" in cell]
    if garbled and "\ufffd".encode() not in top:
        raise InputError(f"{name}: the column name {garbled[0]!r} {NOT_UTF8}")
    names = _unique(header + [""] * (width - len(header)))
    return TableLayout(separator, gap, header, names, lines_above)


def with_tabs(aligned: bytes, gap: bytes) -> bytes:
    return re.sub(gap, b"\t", b"\n".join(line.strip() for line in aligned.split(b"\n")))


def _lines(text: bytes) -> list[str]:
    return [line.decode("utf-8-sig", "replace").strip("\r\0") for line in text.split(b"\n")]


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that hold something, each under the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        rows = dict((reader.line_num, [cell.strip() for cell in row]) for row in reader)  # noqa: C402
    except csv.Error:
        rows = {n: line.split(separator) for n, line in enumerate(lines, 1)}
    return {number: row for number, row in rows.items() if any(row)}


def _usual_width(rows: dict[int, list[str]]) -> int:
    counts = Counter(len(row) for row in rows.values())
    return max(counts, key=lambda width: (counts[width] * min(width, 4), width), default=1)


def _fit(rows: dict[int, list[str]]) -> tuple[int, int]:
    """Decimal commas split the rows evenly too, but not the header."""
    width = _usual_width(rows)
    return (sum(len(row) == width for row in rows.values()) if width > 1 else 0, width)


def _mostly_values(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    return 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in filled) > len(filled)


def _header(rows: dict[int, list[str]], stated: int | None, name: str) -> tuple[list[str], int]:
    """The header's cells, if there is one, and how many lines lie above the first row."""
    if stated is not None:
        if stated and stated not in rows:
            raise InputError(f"{name}: line {stated} is empty, and so no --header")
        return rows.get(stated, []), stated
    width = _usual_width(rows)
    fullest = max(sum(map(bool, row)) for row in rows.values() if len(row) == width)
    number, first = next(
        (number, row)
        for number, row in rows.items()
        if (len(row) >= fullest and 2 * sum(map(bool, row)) > fullest)
        or (len(row) == width and _mostly_values(row))
    )
    below = [row for later, row in rows.items() if later > number]
    if not _is_header(first, below):
        return [], number - 1
    header = [first[0].lstrip("# "), *first[1:]]
    if _is_units(below):
        number = next(later for later in rows if later > number)
        log.info("%s: line %d holds units or headings, and is not a row.", name, number)
    return header, number


def _is_units(rows: list[list[str]]) -> bool:
    """Whether the first row has words, and no value, wherever the next rows have values."""
    if len(rows) < 3:
        return False
    if set(rows[0]) == {"", "-"}:  # no column has a unit
        return True
    over_values = [
        cell
        for cell, *under in zip(*rows[:10], strict=False)
        if _mostly_values([value for value in under if value.lower() not in MISSING])
    ]
    has_words = any(
        cell.lower() not in [*MISSING, "nan", "inf", "infinity"] for cell in over_values
    )
    return len(over_values) > 1 and has_words and not any(map(_VALUE.fullmatch, over_values))


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    if len(first) > 2 and first == [str(number) for number in range(len(first))]:
        return True  # as pandas writes unnamed columns
    if not below:
        return not _mostly_values(first)
    over_values = [
        cell
        for index, cell in enumerate(first)
        if any(index < len(row) and _VALUE.fullmatch(row[index]) for row in below[:10])
    ]
    return not _mostly_values(over_values)


def _unique(header: list[str]) -> list[str]:
    """A repeated name is numbered as pandas does it, so that both spellings of a file agree."""
    names: dict[str, None] = {}
    for index, cell in enumerate(header, 1):
        name = stem = cell or f"column_{index}"
        repeat = 0
        while name in names:
            repeat += 1
            name = f"{stem}.{repeat}"
        names[name] = None
    return list(names)
