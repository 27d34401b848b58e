"""What a user may say about a table, in place of our guess. It imports no Polars."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from flowwarden.errors import InputError
from flowwarden.text import DAY, SECOND

# In nanoseconds, each under its spellings.
TIME_UNITS = {
    spelling: size
    for spellings, size in {
        "ns nanoseconds": 1,
        "us \u00b5s \u03bcs microseconds": 1_000,
        "ms msec millis milliseconds": 1_000_000,
        "s sec secs second seconds": SECOND,
        "min mins minute minutes": 60 * SECOND,
        "h hr hrs hour hours": 3_600 * SECOND,
        "d day days": DAY,
        "week weeks": 7 * DAY,
    }.items()
    for spelling in spellings.split()
}
DATE_ORDERS = ("day-first", "month-first")
_ABOUT_TIME = ("time", "time_format", "interval")


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """How to read a table. Whatever is left out is worked out from the table itself.

    Args:
        drop: Columns to leave out.
        keep: Columns to use as features or sensors, whatever they look like.
        time: The column that holds the time.
        time_format: A pattern such as `%d/%m/%Y %H:%M`; `day-first` or `month-first`; or the unit
            of a number: `ns`, `us`, `ms`, `s`, `min`, `h` or `d`.
        interval: The time from row to row, such as `3min`, for readings that have no time.
        encoding: The encoding of the text, such as `cp1252` or `utf-16`, if it is not UTF-8.
        separator: The character between cells.
        decimal: The decimal mark, a point or a comma.
        header: The number of the line that names the columns, or 0 if none does.
        sheet: The name of a workbook's sheet, if it is not the first.
    """

    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    time: str | None = None
    time_format: str | None = None
    interval: str | float | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None

    as_text: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("drop", "keep"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise InputError("--separator is one ASCII character, or `tab`")
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal is a point or a comma")
        form = self.time_format
        if form is not None and "%" not in form and form not in (*TIME_UNITS, *DATE_ORDERS):
            raise InputError(
                "--time-format is a pattern such as '%d/%m/%Y %H:%M', day-first, month-first, or "
                f"a unit such as ms or h; not {form!r}"
            )
        if self.step and (self.time or form):
            raise InputError("--interval is for rows with no time; drop --time and --time-format")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"--encoding: {error}; usual ones are cp1252 and utf-16") from error

    @property
    def step(self) -> int | None:
        """The interval in nanoseconds."""
        if self.interval is None:
            return None
        match = re.fullmatch(r"(\d*\.?\d+) *(\w*)", str(self.interval))
        step = round(float(match[1]) * TIME_UNITS.get(match[2] or "s", 0)) if match else 0
        if not 0 < step <= 366 * DAY:
            raise InputError(f"--interval is a time such as 1s, 3min or 1h, not {self.interval!r}")
        return step

    def about_time(self) -> dict[str, Any]:
        """What was said of the time, for a model to remember."""
        return {name: said for name in _ABOUT_TIME if (said := getattr(self, name)) is not None}

    def or_time_as(self, remembered: Mapping[str, Any]) -> Self:
        """With what a model remembers of the time, unless something else is said of it now."""
        said = self.about_time() or remembered
        changes: dict[str, Any] = {name: said.get(name) for name in _ABOUT_TIME}
        return replace(self, **changes)


class _TextSettings(TableSettings):
    as_text = True


GUESS = TableSettings()
AS_TEXT = _TextSettings()  # for lists of names and addresses, in which `007` is no number


def refuse_for_traffic(settings: TableSettings) -> None:
    if given := [name for name, said in vars(settings).items() if said not in (None, ())]:
        option = given[0].replace("_", "-")
        raise InputError(f"--{option} is for tables, and the input is network traffic")
