"""Keeping the store within an age and a size. Labels, notes and their incidents all stay."""

import json
from dataclasses import dataclass

from flowwarden.io.progress import log
from flowwarden.store.connection import Store
from flowwarden.store.store_clock import trusted_time
from flowwarden.store.stored_models import chosen_models
from flowwarden.store.stored_packets import incidents_with_packets, prune_packets
from flowwarden.text import DAY, SECOND, counted

DAYS_OF_DEVICE_MINUTES = 2
MAX_MODELS = 30
MAX_UNKNOWN_DEVICES = 20_000

_IS_LOCAL = "site NOT IN (SELECT site FROM site_links)"  # A hub keeps what its sites keep.
_DROPPABLE = f"""
status = 'closed' AND id NOT IN (SELECT incident FROM labels UNION SELECT incident FROM notes)
AND {_IS_LOCAL}
"""
_SPARE_MODELS = """
SELECT version FROM models WHERE version NOT IN (SELECT value FROM json_each(:models))
AND version NOT IN (SELECT max(version) FROM models GROUP BY site)
"""
_LATEST_MODELS = f"SELECT version FROM models WHERE site = :site ORDER BY 1 DESC LIMIT {MAX_MODELS}"
_OF_DEVICES = "device IN (SELECT number FROM devices WHERE site = :site)"
_STALE_DEVICES = f"""
SELECT number FROM devices WHERE site = :site AND NOT known AND (
    last_seen < :traffic_limit OR number IN (
        SELECT number FROM devices WHERE site = :site AND NOT known
        ORDER BY last_seen DESC LIMIT -1 OFFSET {MAX_UNKNOWN_DEVICES}))
"""
_TRAFFIC = "traffic WHERE site = :site AND span"
# The traffic's clock is that of one site, so it ages only what belongs to that site.
_BY_AGE = (
    f"incidents WHERE stored_at < :wall_limit AND {_DROPPABLE}",
    "notices WHERE until < :wall_limit",
    "outbox WHERE position <= coalesce((SELECT min(position) FROM deliveries), position)",
    f"{_TRAFFIC} IN (60, 3600) AND device IN ({_STALE_DEVICES})",
    f"devices WHERE number IN ({_STALE_DEVICES})",
    f"{_TRAFFIC} = 60 AND {_OF_DEVICES} AND start < :minutes_limit",
    f"{_TRAFFIC} = 3600 AND {_OF_DEVICES} AND start < :traffic_limit",
    f"{_TRAFFIC} IN (60, 3600) AND device = 0 AND start < :traffic_limit",
    f"counted_seconds WHERE site = :site AND minute < :traffic_limit / {60 * SECOND}",
    *(
        f"{table} WHERE {_OF_DEVICES} AND NOT learned AND last_seen < :traffic_limit"
        for table in ("conversations", "operations")  # A habit's last use is not known.
    ),
    *(
        f"{table} WHERE {_OF_DEVICES} AND last_seen < :traffic_limit"
        for table in ("links", "topics")
    ),
    f"models WHERE site = :site AND version IN ({_SPARE_MODELS} EXCEPT SELECT * FROM "
    f"({_LATEST_MODELS}))",
)
_OLDEST_TRAFFIC = f"""
traffic WHERE span = {{span}} AND device != 0 AND {_IS_LOCAL} AND start <= (
    SELECT min(start) + (max(start) - min(start)) / 4 FROM traffic
    WHERE span = {{span}} AND device != 0 AND {_IS_LOCAL})
"""
_LEAST_RECENT = """
{table} WHERE last_seen <= (
    SELECT min(last_seen) + (max(last_seen) - min(last_seen)) / 4 FROM {table})
"""
# What matters least comes first. Each drops a slice of its oldest rows.
_BY_SIZE = (
    _OLDEST_TRAFFIC.format(span=60),
    f"models WHERE version = ({_SPARE_MODELS} ORDER BY 1 LIMIT 1)",
    *(_LEAST_RECENT.format(table=table) for table in ("links", "topics")),
    _OLDEST_TRAFFIC.format(span=3600),
    f"incidents WHERE id IN (SELECT id FROM incidents WHERE {_DROPPABLE} ORDER BY stored_at "
    "LIMIT 200)",
)
_OLDEST_UNDELIVERED = "outbox WHERE position < (SELECT min(position) + 200 FROM outbox)"


@dataclass(frozen=True)
class Retention:
    max_days: float = 90
    max_megabytes: float = 2000


def prune(store: Store, limits: Retention, traffic_time: int) -> None:
    """An incident's age counts from when it was stored, so an old recording's are kept too."""
    now, age = trusted_time(store), round(limits.max_days * DAY)
    with_packets = incidents_with_packets(store)
    traffic_time = min(traffic_time, now)  # a packet stamped far ahead must not age everything
    values = {
        "wall_limit": now - age,
        "traffic_limit": traffic_time - age,
        "minutes_limit": traffic_time - min(age, DAYS_OF_DEVICE_MINUTES * DAY),
        "models": json.dumps([choice.version for choice in chosen_models(store)]),
        "site": store.site,
    }

    def drop(rows: str) -> int:
        with store.transaction():
            return store.execute(f"DELETE FROM {rows}", values).rowcount

    def too_large() -> bool:
        return megabytes(store) > limits.max_megabytes

    for rows in _BY_AGE:
        drop(rows)
    undelivered = drop("outbox WHERE stored_at < :wall_limit")
    for rows in _BY_SIZE:
        while too_large() and drop(rows):
            pass
    # The queue gives way only if it is what fills the store, and not the model or the labels.
    while too_large() and _queue_megabytes(store) > limits.max_megabytes / 2:
        undelivered += drop(_OLDEST_UNDELIVERED)
    if undelivered:
        log.warning(
            "Dropped %s that an output never took, to keep the store within its limits.",
            counted(undelivered, "revision"),
        )
    store.give_back_free_pages()
    prune_packets(store, (limits.max_megabytes - megabytes(store)) * 1e6, with_packets, now - age)


def megabytes(store: Store) -> float:
    """Without what it holds as a hub, which takes up to three times the bytes that were sent."""
    pages = store.value("PRAGMA page_count") - store.value("PRAGMA freelist_count")
    of_others = 3 * store.value("SELECT total(bytes) FROM site_links")
    return max(pages * store.value("PRAGMA page_size") - of_others, 0) / 1e6


def _queue_megabytes(store: Store) -> float:
    return store.value("SELECT total(length(record)) FROM outbox") / 1e6
