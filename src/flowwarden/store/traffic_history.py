"""Traffic and incidents over time."""

from dataclasses import dataclass
from datetime import datetime

from flowwarden.store.connection import Store
from flowwarden.store.scope import EVERYTHING, Scope
from flowwarden.store.search import SEVERITY_COUNTS
from flowwarden.store.total_tables import HOUR, MINUTE, WHOLE_SITE
from flowwarden.text import DAY_SECONDS, SECOND, moment

MAX_BUCKETS = 96
_STEPS = [minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720)]
_UNITS = ("packets", "connections")  # some logs count no packets


@dataclass
class Bucket:
    time: datetime
    # In its busiest minute, since a mean would hide a flood. None where nothing was recorded.
    rate: float | None
    low: int = 0  # incidents that began
    medium: int = 0
    high: int = 0


@dataclass
class TrafficHistory:
    end: datetime
    seconds: int  # of a bucket
    unit: str | None  # of the traffic; None where there is none, as with sensor readings
    buckets: list[Bucket]


def traffic_span(store: Store, scope: Scope = EVERYTHING) -> tuple[int, int] | None:
    """The first and the last traffic time in a scope. The last is the console's "now"."""
    incidents = f"FROM incidents INDEXED BY incidents_by_start WHERE {scope.incidents}"
    edges = [
        f"SELECT start {incidents} ORDER BY start LIMIT 1",
        f"SELECT max(end) FROM (SELECT end {incidents} ORDER BY start DESC LIMIT 100)",
    ]
    edges += [
        f"SELECT {edge}(start) FROM traffic WHERE site = {site} AND span = {MINUTE} AND device = "
        f"{WHOLE_SITE} AND start > {scope.since - MINUTE * SECOND} AND start < {scope.until}"
        for site in scope.sites(store)
        for edge in ("min", "max")
    ]
    times = [time for query in edges if (time := store.value(query)) is not None]
    return (max(min(times), scope.since), min(max(times), scope.until - 1)) if times else None


def recorded_stretches(store: Store, scope: Scope, site: int) -> list[tuple[int, int]]:
    """The runs of minutes for which a site has traffic, each with its start and its end."""
    minute = MINUTE * SECOND
    rows = store.execute(
        f"SELECT min(start), max(start) + {minute} FROM ("
        f"SELECT start, start - {minute} * row_number() OVER (ORDER BY start) AS run FROM traffic "
        "WHERE site = ? AND span = ? AND device = ? AND start > ? AND start < ?"
        ") GROUP BY run ORDER BY 1",
        (site, MINUTE, WHOLE_SITE, scope.since - minute, scope.until),
    )
    return [(max(start, scope.since), min(end, scope.until)) for start, end in rows]


def read_timeline(store: Store, scope: Scope, device: int = WHOLE_SITE) -> TrafficHistory | None:
    """From the first to the last that a scope holds. A device's timeline holds only its traffic."""
    if (span := traffic_span(store, scope)) is None:
        return None
    first, last = span
    rough = (last - first) / SECOND / (MAX_BUCKETS - 1)
    whole_days = int(rough // DAY_SECONDS + 1) * DAY_SECONDS
    seconds = next((step for step in _STEPS if step >= rough), whole_days)
    if seconds < HOUR and _has_only_hours(store, scope, device, first):
        seconds = HOUR
    step = seconds * SECOND
    starts = range(first // step * step, last + 1, step)
    unit, rates = _rates(store, scope, device, starts)
    if device != WHOLE_SITE:  # Where the site was heard and the device was not, it was silent.
        rates = dict.fromkeys(_rates(store, scope, WHOLE_SITE, starts)[1], 0) | rates
    buckets = [
        Bucket(
            moment(start),
            rates.get(start),
            *(_incidents(store, scope, start, start + step) if device == WHOLE_SITE else ()),
        )
        for start in starts
    ]
    return TrafficHistory(moment(last), seconds, unit, buckets)


def _has_only_hours(store: Store, scope: Scope, device: int, since: int) -> bool:
    """A device's minutes are dropped long before its hours are."""
    if device == WHOLE_SITE:
        return False
    query = (
        f"SELECT min(start) FROM traffic WHERE {scope.at_site()} AND span = ? AND device = ? "
        f"AND start >= {since - since % (HOUR * SECOND)}"
    )
    hour, minute = (store.value(query, span, device) for span in (HOUR, MINUTE))
    return hour is not None and (minute is None or minute >= hour + HOUR * SECOND)


def _rates(
    store: Store, scope: Scope, device: int, starts: range
) -> tuple[str | None, dict[int, int]]:
    """Of several sites, the sum of their busiest minutes."""
    span, peak = (HOUR, "peak_") if starts.step >= HOUR * SECOND else (MINUTE, "")
    sites = ", ".join(map(str, scope.sites(store)))
    rows = store.execute(
        "SELECT bucket, sum(packets) AS packets, sum(connections) AS connections FROM ("
        "SELECT :first + (start - :first) / :step * :step AS bucket, "
        f"max({peak}packets) AS packets, max({peak}connections) AS connections FROM traffic "
        f"WHERE site IN ({sites}) "
        "AND span = :span AND device = :device AND start >= :first AND start < :end "
        "GROUP BY site, bucket) GROUP BY bucket",
        {"step": starts.step, "span": span, "device": device}
        | {"first": starts.start, "end": starts.stop},
    ).fetchall()
    for unit in _UNITS:
        if any(row[unit] for row in rows):
            return unit, {row["bucket"]: row[unit] for row in rows}
    return None, {}


def _incidents(store: Store, scope: Scope, start: int, end: int) -> tuple[int, ...]:
    query = f"SELECT {SEVERITY_COUNTS} FROM incidents WHERE start >= ? AND start < ? AND "
    bounds = max(start, scope.since), min(end, scope.until)
    return tuple(store.execute(query + scope.at_site(), bounds).fetchone())
