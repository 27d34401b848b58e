"""At a hub: raising `blind` for a site that has gone silent, on the hub's own outputs."""

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from flowwarden.io.progress import log
from flowwarden.outputs.delivery import Deliveries
from flowwarden.outputs.destination import Destination
from flowwarden.store.connection import Store
from flowwarden.store.database import StoreError, open_store
from flowwarden.store.outbox import enqueue_blind
from flowwarden.store.retention import Retention, prune
from flowwarden.store.site_links import read_links
from flowwarden.store.stored_health import SECONDS_UNTIL_STALE
from flowwarden.text import SECOND, duration

# A store of its own, since a `watch` in the hub's folder delivers from the main store's outbox.
OUTBOX_FOLDER = "hub-outbox"
SECONDS_BETWEEN_LOOKS = 1.0
_SILENT = "silent sites"  # in that store's facts: the notice of each, by name


class SilenceWatch(threading.Thread):
    def __init__(self, folder: Path, destinations: Mapping[str, Destination]) -> None:
        super().__init__(name="silent sites", daemon=True)
        self._folder, self._destinations = folder, destinations
        self._started_at = time.time_ns()  # Sites cannot be blamed for the hub's own absence.
        self._stopping = threading.Event()

    def close(self) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        told = None
        while not self._stopping.is_set():
            try:
                self._watch()
            except (StoreError, OSError) as error:
                if str(error) != told:
                    log.warning("Silent sites go unnoticed for now: %s", error)
                told = str(error)
                self._stopping.wait(SECONDS_BETWEEN_LOOKS)

    def _watch(self) -> None:
        with ExitStack() as stack:
            store = stack.enter_context(closing(open_store(self._folder)))
            while not read_links(store):
                if self._stopping.wait(SECONDS_BETWEEN_LOOKS):
                    return
            outbox = open_store(self._folder / OUTBOX_FOLDER, create=True)
            stack.enter_context(closing(outbox))
            deliveries = stack.enter_context(closing(Deliveries(self._destinations, outbox)))
            while not self._stopping.wait(SECONDS_BETWEEN_LOOKS):
                if self._look(store, outbox):
                    deliveries.wake()
                    prune(outbox, Retention(), time.time_ns())

    def _look(self, store: Store, outbox: Store) -> bool:
        """Returns whether anything changed. A site that has never reported is not yet missed."""
        now, silent = time.time_ns(), outbox.fact(_SILENT) or {}
        changes: list[tuple[dict, str | None, str]] = []
        overdue = now - SECONDS_UNTIL_STALE * SECOND
        for link in read_links(store):
            name, heard_at = link["name"], link["heard_at"]
            if notice := silent.get(name):
                if not link["key"] or heard_at != notice["heard_at"]:
                    how = "reports again" if link["key"] else "has had its key revoked"
                    changes.append((silent.pop(name), f"The site {name} {how}.", name))
            elif link["key"] and heard_at and max(heard_at, self._started_at) < overdue:
                text = (
                    f"Nothing has come from the site {name} for "
                    f"{duration((now - heard_at) / SECOND)}. Check its watch, and its link."
                )
                notice = {"cause": "silent-site", "since": now, "text": text}
                silent[name] = notice | {"heard_at": heard_at}
                changes.append((notice, None, name))
        if changes:
            with outbox.transaction():
                outbox.set_fact(_SILENT, silent)
                for notice, ending, name in changes:
                    log.warning("%s", ending or f"Blind: {notice['text']}")
                    enqueue_blind(outbox, notice, ending, name)
        return bool(changes)
