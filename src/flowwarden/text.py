"""Text and times as people read them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

SECOND = 1_000_000_000
DAY_SECONDS = 86_400
DAY = DAY_SECONDS * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def printable(text: str) -> str:
    """Spell out control characters, so that text from outside cannot steer a terminal or log."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def is_address(text: str) -> bool:
    """A party to an incident may also be a sensor's name or a MAC address."""
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def moment(time: int) -> datetime:
    """The date and time, to the microsecond, of UTC nanoseconds."""
    return _EPOCH + timedelta(microseconds=time // 1000)


def rfc3339(time: int) -> str:
    return moment(time).isoformat(timespec="microseconds").replace("+00:00", "Z")


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def nanoseconds(text: str) -> int:
    """The inverse of `rfc3339`."""
    return (datetime.fromisoformat(text) - _EPOCH) // timedelta(microseconds=1) * 1000


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("day", DAY_SECONDS), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * length or seconds == length:
            return counted(seconds / length, unit)
    return counted(seconds, "second")


def first_few(
    texts: Sequence[str], most: int, total: int | None = None, between: str = ", "
) -> str:
    """Such as "a, b and 3 more". `total` is their number, if `texts` has only some."""
    shown = texts[:most]
    rest = (len(texts) if total is None else total) - len(shown)
    return between.join(shown) + (f" and {rest:,} more" if rest > 0 else "")


def first_lines(texts: Sequence[str], most: int) -> list[str]:
    """Such as ["a", "b", "and 3 more"]."""
    rest = len(texts) - most
    return [*texts[:most], f"and {rest:,} more"] if rest > 0 else list(texts)


def all_of(texts: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    *others, last = texts
    return f"{', '.join(others)} and {last}" if others else last


_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def period(text: str) -> timedelta:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(([smhdw])[a-z]*)", text.strip().lower())
    if not found or not _UNITS[found[3]].startswith(found[2].replace("mins", "min")):
        raise ValueError("give a number and a unit, such as 90s, 30m, 12h or 7d")
    return timedelta(**{_UNITS[found[3]]: float(found[1])})
