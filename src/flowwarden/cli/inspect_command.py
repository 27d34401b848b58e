import json
from pathlib import Path
from typing import Annotated, Any

import typer

from flowwarden.cli.options import AsJson
from flowwarden.text import first_lines, printable

SHOWN_ROWS = 50
SHOWN_IN_CELL = 3


def inspect(
    model: Annotated[
        Path | None, typer.Argument(help="A model file; otherwise the built-in model.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what a model learned, from what, and when.

    Example: flowwarden inspect site.fwm
    """
    from flowwarden.api.load import load
    from flowwarden.learning.model_file import BUILTIN

    facts = load(model or BUILTIN).describe()
    if as_json:
        typer.echo(json.dumps(facts, indent=1))
    else:
        _show(facts)


def _show(facts: dict[str, Any]) -> None:
    width = max(map(len, facts))
    sections = {name: value for name, value in facts.items() if _is_section(value)}
    for name, value in facts.items():
        if name not in sections:
            typer.echo(f"{printable(name):{width}}  {_text(value, SHOWN_ROWS) or 'none'}")
    for name, value in sections.items():
        typer.secho(f"\n{printable(name)}", bold=True)
        if isinstance(value, dict):
            _show(value)
        else:
            _show_rows(value)


def _is_section(value: Any) -> bool:
    first = value[0] if value and isinstance(value, list) else value
    return bool(first) and isinstance(first, dict)


def _show_rows(rows: list[dict[str, Any]]) -> None:
    from flowwarden.cli.metric_tables import print_rows

    shown = rows[:SHOWN_ROWS]
    print_rows([{name: _text(cell, SHOWN_IN_CELL) for name, cell in row.items()} for row in shown])
    if len(rows) > SHOWN_ROWS:
        typer.echo(f"and {len(rows) - SHOWN_ROWS:,} more; --json gives them all")


def _text(value: Any, most: int) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(first_lines([_text(item, most) for item in value], most))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return printable(f"{value:.6g}" if isinstance(value, float) else str(value))
