"""How the sensor is doing, as `watch` last said."""

import time
from typing import Any

from flowwarden.store.connection import Store
from flowwarden.text import SECOND

SECONDS_UNTIL_STALE = 60
NOT_RUNNING = "`watch` was not running."


def read_health(store: Store) -> dict[str, Any]:
    """`status` is "watching", "blind", "stopped", "lost" (no word from `watch`) or "never run".

    `notices` lists what is wrong now. Once `watch` has run there are also `source`, `unit`,
    `read`, `dropped`, `not_understood` (sentences),
    `started_at` and `updated_at` (wall clock), `traffic_time`, `learning`
    (the share done of the first learning period, or None) and `outputs` (name, waiting, error).
    """
    health = store.fact("health") or {"status": "never run"}
    running = health["status"] in ("watching", "blind")
    if running and time.time_ns() - health["updated_at"] > SECONDS_UNTIL_STALE * SECOND:
        health["status"] = "lost"
    query = "SELECT cause, since, text FROM notices WHERE site = ? AND until IS NULL ORDER BY 2"
    rows = store.execute(query, (store.site,))
    return health | {"notices": [dict(row) for row in rows]}


def save_health(store: Store, health: dict[str, Any], notices: dict[str, str]) -> None:
    """`notices` is all that is wrong now, by cause. Earlier ones that it lacks have ended."""
    now = time.time_ns()
    with store.transaction():
        before = store.fact("health")
        store.set_fact("health", health | {"updated_at": now})
        of_site = f"site = {store.site:d} AND until IS NULL"
        lasting = dict(
            store.execute(f"SELECT cause, since FROM notices WHERE {of_site}").fetchall()
        )
        store.execute(f"UPDATE notices SET until = ? WHERE {of_site}", (now,))
        rows = [(cause, lasting.get(cause, now), None, text) for cause, text in notices.items()]
        if before and before["updated_at"] < health.get("started_at", 0):
            rows.append(("stopped", before["updated_at"], health["started_at"], NOT_RUNNING))
        store.executemany(
            "REPLACE INTO notices (site, cause, since, until, text) VALUES (?, ?, ?, ?, ?)",
            [(store.site, *row) for row in rows],
        )


def outages(store: Store, since: int, until: int) -> list[tuple[int, int | None, str]]:
    """When the site's `watch` was blind or did not run: from, to (None while it lasts), and why."""
    rows = store.execute(
        "SELECT since, until, text FROM notices "
        "WHERE site = ? AND since < ? AND coalesce(until, ?3) >= ?3 ORDER BY since",
        (store.site, until, since),
    )
    found = [tuple(row) for row in rows]
    health = read_health(store)
    if health["status"] in ("stopped", "lost") and health["updated_at"] < until:
        found.append((health["updated_at"], None, NOT_RUNNING))
    return found
