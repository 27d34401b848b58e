"""Telling the log, the store, the outputs and the metrics how the sensor is doing."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from flowwarden.incidents.incident import SEVERITIES
from flowwarden.io.progress import log
from flowwarden.live.blindness import Blindness
from flowwarden.live.live_inputs import Input
from flowwarden.records import Sight
from flowwarden.store.connection import Store
from flowwarden.store.outbox import enqueue_blind
from flowwarden.store.retention import megabytes
from flowwarden.store.stored_health import read_health, save_health

SECONDS_BETWEEN_WRITES = 5
QUIET_BROKER_SECONDS = 3600
_CLEARED = {
    "down": "Watching {} again.",
    "silent": "Traffic is coming from {} again.",
    "drops": "No packet from {} was dropped in the last minute.",
    "table-full": "The flow table for {} has room again.",
    "unread": "All that came from {} in the last minute was read.",
    "one-sided": "{} shows both directions again.",
}


class Health:
    def __init__(
        self, store: Store, watched: Input, show: Callable[[dict[str, Any]], None]
    ) -> None:
        info = watched.source.info
        # A broker logs nothing while its clients stay connected, unless it logs each message.
        is_brokers_log = Sight.MQTT in info.sees and Sight.PACKETS not in info.sees
        delay = info.lateness + info.resolution + QUIET_BROKER_SECONDS * is_brokers_log
        self.blindness = Blindness(watched.name, delay, time.monotonic())
        self.opened: Counter[str] = Counter()  # incidents, by severity
        self._store, self._watched, self._show = store, watched, show
        self._started_at, self._written_at = time.time_ns(), -float("inf")
        self._causes: set[str] = set()
        self._end_notices({}, "The sensor was started again.")  # of a run that was killed

    def report(self, facts: dict[str, Any], stopped: bool = False) -> bool:
        """Returns whether the outputs have something new to deliver."""
        now, vitals = time.monotonic(), self._watched.vitals()
        if facts["traffic_time"] is None:  # Before its first batch, a source is still connecting.
            vitals = replace(vitals, trouble=None)
        causes = {} if stopped else self.blindness.causes(vitals, now)
        changed = causes.keys() != self._causes
        health = facts | {
            "status": "stopped" if stopped else "blind" if causes else "watching",
            "source": self._watched.name,
            "unit": self._watched.source.summary.unit,
            "read": vitals.read,
            "dropped": vitals.dropped,
            "not_understood": self._watched.source.summary.not_understood,
            "started_at": self._started_at,
            "incidents": {severity: self.opened[severity] for severity in SEVERITIES},
            "open_incidents": self._open_incidents(),
            "store_bytes": round(megabytes(self._store) * 1e6),
        }
        if changed or stopped or now - self._written_at >= SECONDS_BETWEEN_WRITES:
            with self._store.transaction():
                self._end_notices(causes, "The sensor was stopped." if stopped else None)
                save_health(self._store, health, causes)
                self._begin_notices()
            self._causes, self._written_at = set(causes), now
        self._show(health | {"notices": [{"cause": c, "text": t} for c, t in causes.items()]})
        return changed

    def _open_incidents(self) -> dict[str, int]:
        query = "SELECT severity, count(*) FROM incidents WHERE status = 'open' GROUP BY 1"
        return dict.fromkeys(SEVERITIES, 0) | dict(self._store.execute(query))

    def _begin_notices(self) -> None:
        for notice in read_health(self._store)["notices"]:
            if notice["cause"] not in self._causes:
                log.warning("Blind: %s", notice["text"])
                enqueue_blind(self._store, notice)

    def _end_notices(self, lasting: dict[str, str], why: str | None) -> None:
        for notice in read_health(self._store)["notices"]:
            if notice["cause"] not in lasting:
                ending = why or _CLEARED[notice["cause"]].format(self._watched.name)
                if not why:
                    log.info("%s", ending)
                enqueue_blind(self._store, notice, ending)
                self._store.execute(
                    "UPDATE notices SET until = ? WHERE cause = ? AND until IS NULL",
                    (time.time_ns(), notice["cause"]),
                )
