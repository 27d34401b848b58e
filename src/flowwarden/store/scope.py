"""The part of a store that someone is looking at: a site or all of them, and a span of time."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from flowwarden.errors import InputError
from flowwarden.store.connection import Store
from flowwarden.store.sites import site_names, site_number
from flowwarden.text import SECOND

EARLIEST, LATEST = -(1 << 62), 1 << 62
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Scope:
    """It holds only whole numbers, so its conditions need no parameters."""

    site: int | None = None
    since: int = EARLIEST
    until: int = LATEST  # not included

    @classmethod
    def of(
        cls,
        store: Store,
        site: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Self:
        """A time with no zone is UTC."""
        first, end = _nanoseconds(since, EARLIEST), _nanoseconds(until, LATEST)
        if since and until and first >= end:
            raise InputError("the time range ends before it begins")
        return cls(None if site is None else site_number(store, site), first, end)

    @property
    def is_timed(self) -> bool:
        return (self.since, self.until) != (EARLIEST, LATEST)

    def sites(self, store: Store) -> list[int]:
        return [self.site] if self.site else list(site_names(store))

    def at_site(self, column: str = "site") -> str:
        return f"{column} = {self.site:d}" if self.site else "1"

    def overlapping(self, first: str, last: str) -> str:
        return f"{first} < {self.until:d} AND {last} >= {self.since:d}" if self.is_timed else "1"

    @property
    def incidents(self) -> str:
        """The condition for those that went on at some time within it."""
        return f"{self.at_site()} AND {self.overlapping('start', 'end')}"

    @property
    def labels(self) -> str:
        timed = f"EXISTS (SELECT 1 FROM incidents i WHERE i.id = incident AND {self.incidents})"
        return timed if self.is_timed else self.at_site()

    @property
    def devices(self) -> str:
        """The condition for those that sent within it, to the minute or, long ago, the hour."""
        known = f"{self.at_site()} AND {self.overlapping('first_seen', 'last_seen')}"
        if not self.is_timed:
            return known
        hour = self.since - self.since % (3600 * SECOND)

        def rows(span: int, within: str) -> str:
            own = f"t.site = devices.site AND t.span = {span} AND t.device = devices.number"
            return f"EXISTS (SELECT 1 FROM traffic t WHERE {own} AND {within})"

        def sent(span: int) -> str:
            since = self.since - span * SECOND
            return rows(span, f"t.start > {since} AND t.start < {self.until} AND t.sent IS NOT 0")

        # Minutes are dropped from the oldest on, so one in the range's first hour vouches for all.
        has_minutes = rows(60, f"t.start < {hour + 3600 * SECOND}")
        is_uncounted = f"NOT {rows(3600, '1')}"
        return f"{known} AND ({sent(60)} OR ({sent(3600)} AND NOT {has_minutes}) OR {is_uncounted})"


EVERYTHING = Scope()


def _nanoseconds(time: datetime | None, default: int) -> int:
    if time is None:
        return default
    since_epoch = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
    return max(EARLIEST, min(since_epoch // timedelta(microseconds=1) * 1000, LATEST))
