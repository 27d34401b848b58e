"""The time by which the store ages what it holds: the machine's, unless that has jumped.

A machine may start with its clock a year ahead, or in 1970. A long pause looks the same as a jump
ahead, so after either the store's time catches up gradually, and things are kept a while longer.
"""

import time

from flowwarden.io.progress import log
from flowwarden.store.connection import Store
from flowwarden.text import DAY, SECOND, duration

LONGEST_STEP = DAY  # that is taken on trust
_FACT = "clock"  # the machine's time at the latest look, and the store's


def trusted_time(store: Store) -> int:
    """Never later than the machine's clock. Every writer calls it, at least when it starts."""
    now = time.time_ns()
    with store.transaction(), store.at_site(1):
        seen, trusted = store.fact(_FACT) or (now, now)
        if seen < trusted - LONGEST_STEP:
            _restamp(store, seen, trusted)
        step = now - seen
        if step > LONGEST_STEP and now > trusted + 2 * LONGEST_STEP:
            log.info(
                "%s: the clock has moved on by %s since the store was last used, so what is old "
                "is dropped only gradually.",
                store.folder,
                duration(step / SECOND),
            )
        advanced = trusted + (LONGEST_STEP if step > LONGEST_STEP else 2 * max(step, 0))
        if now > trusted - 2 * LONGEST_STEP:  # else the clock has fallen behind
            trusted = min(now, advanced)
        store.set_fact(_FACT, (now, trusted))
    return min(now, trusted)


def start_clock(store: Store) -> None:
    """For the store of an earlier release: its time is that of its latest write."""
    latest = store.value(
        "SELECT max(at) FROM (SELECT stored_at AS at FROM incidents UNION ALL "
        "SELECT created_at FROM models)"
    )
    if latest:
        with store.at_site(1):
            store.set_fact(_FACT, (latest, latest))


def _restamp(store: Store, seen: int, trusted: int) -> None:
    """What was stored while the clock was behind would look old once it is right again."""
    for table in ("incidents", "outbox"):
        store.execute(
            f"UPDATE {table} SET stored_at = ? WHERE stored_at BETWEEN ? AND ?",
            (trusted, seen, seen + LONGEST_STEP),
        )
