"""Showing metrics in the terminal."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from flowwarden.reports.result_wording import heading_text, metric_rows, metric_text, with_intervals
from flowwarden.text import printable

# A number, with any interval after it; or the mark for none.
_FIGURE = re.compile(r"-?[\d,]+(\.\d+)?(e[+-]\d+)?%?( \(.*\))?|-?")


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, default=str))


def print_result(result: Mapping[str, Any]) -> None:
    print_rows(metric_rows(result), headed=False)
    for value in result.values():
        if isinstance(value, list) and value:
            print()
            if isinstance(value[0], dict):
                print_rows([with_intervals(row) for row in value])
            else:
                print(*(printable(str(line)) for line in value), sep="\n")


def print_rows(rows: Sequence[Mapping[str, Any]], headed: bool = True) -> None:
    """Aligned columns, never wrapped or cut, so that they can be pasted or searched."""
    columns = []
    for index, name in enumerate(dict.fromkeys(name for row in rows for name in row)):
        values = [printable(metric_text(name, row.get(name))) for row in rows]
        is_text = not index or not any(values) or not all(map(_FIGURE.fullmatch, values))
        cells = [heading_text(name), *values] if headed else values
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())
