"""A block of JSON lines as a frame. A line that is no object is noted, never fatal."""

import json
from collections.abc import Mapping

import polars as pl


def read_objects(
    block: bytes, count: int, first_line: int, schema: Mapping[str, pl.DataType]
) -> tuple[pl.DataFrame, list[int]]:
    """The objects, numbered by `line`; and the numbers of the damaged lines."""
    try:
        frame = pl.read_ndjson(block, schema=schema, ignore_errors=True)
    except pl.exceptions.PolarsError:
        frame = pl.DataFrame()
    if frame.height == count:
        return frame.with_row_index("line", first_line), []
    lines = [number for number, line in enumerate(block.split(b"\n"), first_line) if line]
    damaged: list[int] = []
    if not lines or frame.height != len(lines):
        lines = []
        good = _good_json(block, first_line, lines, damaged)
        frame = pl.read_ndjson(good or b"{}", schema=schema, ignore_errors=True).head(len(lines))
    return frame.with_columns(line=pl.Series(lines, dtype=pl.UInt32)), damaged


def _good_json(block: bytes, first_line: int, lines: list[int], damaged: list[int]) -> bytes:
    """The slow way: only the lines that are objects, whose numbers are added to `lines`."""
    good = []
    for number, line in enumerate(block.split(b"\n"), first_line):
        text = line.decode("utf-8-sig", "replace").strip(" \t\r\0\x1a")
        if _is_object(text):
            good.append(_unescaped(text))
            lines.append(number)
        elif text:
            damaged.append(number)
    return "\n".join(good).encode(errors="replace")


def _unescaped(text: str) -> str:
    """Polars refuses half a surrogate pair as an escape. As a character, it can be replaced."""
    return json.dumps(json.loads(text), ensure_ascii=False) if "\\ud" in text.lower() else text


def _is_object(text: str) -> bool:
    def in_range(number: str) -> None:
        is_whole = number.lstrip("-").isdecimal()
        if not abs(float(number)) < (9e18 if is_whole else 1e300):
            raise ValueError(number)

    try:
        parsed = json.loads(text, parse_constant=in_range, parse_float=in_range, parse_int=in_range)
    except (ValueError, RecursionError):
        return False
    return isinstance(parsed, dict)
