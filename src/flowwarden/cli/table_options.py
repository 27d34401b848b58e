"""Arguments of the commands that work on labelled rows."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from flowwarden.tables.table_settings import TableSettings

Label = Annotated[
    str | None,
    typer.Option(
        metavar="COL",
        help="The column of classes, if its name is unusual; or `file` or `folder`, to label rows "
        "by those names.",
    ),
]
Normal = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A class that is not an attack. May be repeated."),
]
LabelList = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Label rows from a table of label, src_ip, dst_ip, start and end."
    ),
]
DETECTORS = (
    "auto, rbm, dbn, mayfly-elm, online-elm, autoencoder-nb, lightgbm, ensemble, or a baseline "
    "such as random-forest."
)
Detector = Annotated[str, typer.Option(metavar="NAME", help=DETECTORS)]
FalseAlarms = Annotated[
    float, typer.Option(metavar="RATE", help="The share of normal rows that may be called attacks.")
]
Test = Annotated[
    list[str] | None,
    typer.Option(metavar="INPUT", help="Test on these rows, not on a held-out part of INPUT."),
]
TestShare = Annotated[float, typer.Option(metavar="SHARE", help="The part held out for testing.")]
Repeats = Annotated[
    int, typer.Option(min=1, help="Run with this many seeds, and give means with 95% intervals.")
]
Features = Annotated[
    int | None,
    typer.Option(metavar="N", help="Use only the N columns that are best on the training rows."),
]
LeaveOut = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FAMILY",
        help="Train without this attack, and test on it: a class, a part of several classes' "
        "names, or `each`. May be repeated.",
    ),
]
ReportFile = Annotated[
    Path | None, typer.Option("--report", "--output", "-o", help="Write an HTML report here.")
]

# For each of `TableSettings`: its type, its placeholder and its help.
_SETTINGS: dict[str, tuple[Any, str, str]] = {
    "drop": (list[str], "COL", "Leave this column out. May be repeated."),
    "keep": (list[str], "COL", "Use this column, whatever it looks like. May be repeated."),
    "time": (str, "COL", "The column that holds the time."),
    "time_format": (str, "FORMAT", "Such as '%d/%m/%Y %H:%M', day-first, month-first, ms or h."),
    "interval": (str, "TIME", "From row to row, such as 3min, for readings with no time."),
    "encoding": (str, "NAME", "Such as cp1252 or utf-16, if the text is not UTF-8."),
    "separator": (str, "CHAR", "The character between cells."),
    "decimal": (str, "CHAR", "The decimal mark: a point or a comma."),
    "header": (int, "LINE", "The line that names the columns, or 0 if none does."),
    "sheet": (str, "NAME", "A workbook's sheet, if not the first."),
}
Command = Callable[..., None]


def with_table_options(*but: str) -> Callable[[Command], Command]:
    """Turns a command's parameter `table` into an option for each setting, `but` those named."""
    names = [name for name in _SETTINGS if name not in but]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_settings(**given: Any) -> None:
            table = TableSettings(**{name: given.pop(name) for name in names})
            command(**given, table=table)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "table"]
        signature = inspect.Signature([*own, *map(_option, names)])
        with_settings.__signature__ = signature  # type: ignore[attr-defined]
        return with_settings

    return decorate


def _option(name: str) -> inspect.Parameter:
    kind, metavar, text = _SETTINGS[name]
    flag = "--" + name.replace("_", "-")
    option = typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading a table")
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )
