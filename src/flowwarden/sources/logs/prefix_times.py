"""The time in a line's prefix, which syslog writes with no year and a broker in any way at all."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import polars as pl

from flowwarden.errors import InputError
from flowwarden.sources.logs.cells import MAX_SECONDS, Cells, distinct
from flowwarden.text import SECOND

NEAR = timedelta(days=25)  # The two readings of a date such as 03/04 are further apart than this.
_NO_ZONE = "This log's times have no zone; they are taken as UTC."
_ADVICE = "write times like 2024-03-31T14:05:00+0200"
_RFC_3339 = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)"
_EPOCH = r"\b\d{10}(?:\d{3}|\d{6}|\.\d+)?\b"
# Syslog's own time, or else whatever follows the last prefix of another program.
_STAMP = re.compile(r"(?:<\d+>)?([A-Z][a-z]{2} +\d+ [\d:.]{8,}) (?!\d{4})|(?:.*(?::|\|) )?(.+)")
_CLOCKS = (
    re.compile(r"(?<!\d)(\d\d?):(\d\d):(\d\d)(?:[.,]\d+)?(?: ?([AP])M)?(?: ?([-+]\d\d:?\d\d)\b)?"),
    re.compile(r"(\d\d)[-._h]?(\d\d)[-._m]?(\d\d)()([-+]\d{4})?\D*$"),
)
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}


def prefix_times(cells: Cells) -> pl.Series:
    """UTC nanoseconds, null where a prefix holds no time."""
    prefixes = cells.raw("prefix")
    if prefixes.str.contains(r"^[0-9]{16}$").fill_null(False).all():  # bare microseconds
        return _believable(prefixes.cast(pl.Int64).clip(0, (int(MAX_SECONDS) + 1) * 10**6) * 1000)
    prefixes, indexes = distinct(prefixes)
    exact = prefixes.str.extract(_RFC_3339, 0).str.replace(" ", "T").str.replace("Z", "+00:00")
    times = exact.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%z", time_unit="ns", strict=False)
    digits = prefixes.str.extract(_EPOCH, 0).str.replace(".", "", literal=True)
    since_1970 = digits.str.pad_end(19, "0").str.head(19).cast(pl.Int64, strict=False)
    times = times.dt.epoch("ns").fill_null(since_1970)
    if len(others := times.is_null().arg_true()):
        zone = ZoneInfo(cells.timezone) if cells.timezone else UTC
        written = datetime.fromtimestamp(cells.written, zone)
        spelled = [_spelled(prefix, zone, written, cells) for prefix in prefixes.gather(others)]
        if not any(spelled):
            raise InputError(f"its lines begin with no time that can be read; {_ADVICE}")
        times.scatter(others, pl.Series(spelled, dtype=pl.Int64, strict=False))
    return _believable(times).gather(indexes)


def _believable(times: pl.Series) -> pl.Series:
    return times.set(~times.is_between(0, int(MAX_SECONDS) * SECOND), None)


def _spelled(prefix: str, zone: tzinfo, written: datetime, cells: Cells) -> int | None:
    stamp = "".join(found.groups("")) if (found := _STAMP.match(prefix.rstrip(": "))) else ""
    if not (clock := _CLOCKS[0].search(stamp) or _CLOCKS[1].search(stamp)):
        return None
    hour, minute, second = map(int, clock.groups()[:3])
    hour = hour % 12 + 12 * (clock[4] == "P") if clock[4] else hour
    rest = f"{stamp[: clock.start()]} {stamp[clock.end() :]}"
    try:
        if clock[5] or re.search(r"\b(?:UTC|GMT|Z)\b", rest):
            zone = datetime.strptime(clock[5] or "Z", "%z").tzinfo or UTC
        elif not cells.timezone:
            cells.notes.add(_NO_ZONE)
        day = _day(rest, written.date())
        time = datetime(*(day or written).timetuple()[:3], hour, minute, second, tzinfo=zone)
        if not day and time > written + timedelta(minutes=1):
            time -= timedelta(days=1)
    except InputError:
        raise
    except ValueError:  # no real date or time
        return None
    return int(time.timestamp()) * SECOND


@lru_cache(1024)
def _day(text: str, written: date) -> date | None:
    """What is missing or unclear is settled by the day on which the file was last written."""
    text = re.sub(r"(?<!\d)(\d{4}|\d\d)(\d\d)(\d\d)(?!\d)", r"\1 \2 \3", text)
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    words = (word[:3].lower() for word in re.findall("[A-Za-z]+", text))
    month = next((_MONTHS[word] for word in words if word in _MONTHS), None)
    if not numbers:
        return None
    has_year = len(numbers) + bool(month) > 2
    if month:
        orders = ["dy", "yd"] if has_year else ["d"]
    else:
        orders = ["ymd", "dmy", "mdy"] if has_year else ["md", "dm"]
    readings = set()
    for order in orders:
        parts = {"y": written.year, "m": month or 0} | dict(zip(order, numbers, strict=False))
        with suppress(ValueError, OverflowError):
            day = date(parts["y"] + 2000 * (parts["y"] < 100), parts["m"], parts["d"])
            is_ahead = not has_year and day > written + timedelta(days=1)
            readings.add(day.replace(year=day.year - 1) if is_ahead else day)
    nearest = min(readings, key=lambda day: abs(day - written))  # ValueError if it is no date
    if len(readings) > 1 and abs(nearest - written) > NEAR:
        raise InputError(f"in the date {text.strip()!r} day and month are unclear; {_ADVICE}")
    return nearest
