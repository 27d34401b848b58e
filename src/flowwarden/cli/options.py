"""Arguments that several commands share."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from flowwarden.text import period


def parse_period(text: str) -> timedelta:
    try:
        return period(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...", help="Files, globs, folders, URLs, or - for standard input."
    ),
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
LearnFor = Annotated[
    timedelta | None,
    typer.Option(
        parser=parse_period,
        metavar="TIME",
        help="Traffic to learn before the first model of the site; 0s to learn nothing.",
        show_default="1d, or 0s with a model from `learn`",
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Workers = Annotated[
    int | None, typer.Option(help="Spread an archive over this many Dask workers on this machine.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Spread an archive over this Dask scheduler's workers."),
]
Sites = Annotated[
    bool,
    typer.Option("--sites", help="Each subfolder is a site, and a folder holds a model for each."),
]
Models = Annotated[
    list[Path] | None,
    typer.Option(
        "--model",
        help="From `flowwarden learn` (otherwise the built-in one), or from `train`. Repeatable.",
    ),
]
Config = Annotated[
    Path | None,
    typer.Option(help="The site file, in TOML: networks, devices, allow rules, lists and outputs."),
]
Names = Annotated[
    Path | None, typer.Option(help="A table of your names for devices: columns address and name.")
]
