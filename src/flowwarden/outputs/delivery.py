"""Delivery from the store's outbox: at least once, in order, each output in its own thread."""

import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from flowwarden.outputs.destination import Destination, RejectedError
from flowwarden.outputs.own_traffic import OwnTraffic
from flowwarden.progress import log
from flowwarden.store.database import Store, StoreError, open_store
from flowwarden.store.outbox import (
    Queued,
    last_position,
    queued_after,
    resume_delivery,
    save_delivery,
)
from flowwarden.text import counted

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 15.0  # seconds between attempts, doubling
SECONDS_TO_FINISH = 5.0
MAX_REJECTED_IN_A_ROW = 10
_ROUND = 100  # revisions


class Courier(threading.Thread):
    """Delivers to one output."""

    def __init__(self, name: str, destination: Destination, store: Store, own: OwnTraffic) -> None:
        super().__init__(name=name, daemon=True)
        self.position = resume_delivery(store, name)
        self.error: str | None = None
        self.queued, self.stopping = threading.Event(), threading.Event()
        self._destination, self._own = destination, own
        self._store = open_store(store.folder)

    def run(self) -> None:
        pause = FIRST_PAUSE
        with closing(self._store):
            while True:
                last_round = self.stopping.is_set()
                self.queued.clear()
                delivered = self._deliver_all()
                if last_round:
                    return
                if not delivered:
                    self.stopping.wait(pause)
                elif not self.stopping.is_set():
                    self.queued.wait()
                pause = FIRST_PAUSE if delivered else min(2 * pause, LONGEST_PAUSE)

    def _deliver_all(self) -> bool:
        try:
            while entries := queued_after(self._store, self.position, _ROUND):
                self._deliver(entries)
        except OSError as failure:
            error = failure.strerror or str(failure) or type(failure).__name__
            if error != self.error:
                log.warning("Output %s failed: %s. Its incidents wait for it.", self.name, error)
            self.error = error
            return False
        if self.error:
            log.info("Output %s works again, and has had everything.", self.name)
        self.error = None
        return True

    def _deliver(self, entries: list[Queued]) -> None:
        try:
            if wanted := [entry for entry in entries if self._destination.wants(entry)]:
                self._send(wanted)
            self.position = entries[-1].position
        finally:
            # On a full disk we go on from memory, and some revisions repeat after a restart.
            with suppress(StoreError):
                save_delivery(self._store, self.name, self.position)

    def _send(self, entries: list[Queued]) -> None:
        """A rejected revision is passed over only once a later one is taken.

        So one odd incident cannot block the rest, and a wrong setting loses nothing.
        """
        rejected: list[RejectedError] = []
        with self._destination.opened(self._own) as send:
            for entry in entries:
                try:
                    send(entry.incident)
                except RejectedError as error:
                    rejected.append(error)
                    if len(rejected) == MAX_REJECTED_IN_A_ROW:
                        break
                    continue
                if rejected:
                    passed = counted(len(rejected), "revision")
                    log.warning("Output %s would not take %s: %s.", self.name, passed, rejected[0])
                self.position, rejected = entry.position, []
        if rejected:
            raise rejected[0]


class Deliveries:
    """All the outputs of a run."""

    def __init__(self, destinations: Mapping[str, Destination], store: Store) -> None:
        self.own_traffic = OwnTraffic()
        self._store = store
        self._couriers = [
            Courier(name, destination, store, self.own_traffic)
            for name, destination in destinations.items()
        ]
        for courier in self._couriers:
            courier.start()

    def wake(self) -> None:
        for courier in self._couriers:
            courier.queued.set()

    def status(self) -> list[dict[str, Any]]:
        last = last_position(self._store)
        return [
            {
                "name": courier.name,
                "waiting": last - courier.position,
                "error": courier.error if courier.is_alive() else "it has stopped",
            }
            for courier in self._couriers
        ]

    def close(self) -> None:
        """Give each output a last, short chance. What it misses waits for the next run."""
        for courier in self._couriers:
            courier.stopping.set()
        self.wake()
        deadline = time.monotonic() + SECONDS_TO_FINISH
        for courier in self._couriers:
            courier.join(max(0, deadline - time.monotonic()))
        for output in self.status():
            if output["waiting"]:
                waiting = counted(output["waiting"], "revision")
                log.warning("Output %s gets %s at the next start.", output["name"], waiting)
