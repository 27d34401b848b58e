"""Delivery from the store's outbox: at least once, in order, each output in its own thread."""

import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from flowwarden.io.progress import log
from flowwarden.outputs.destination import Destination, RejectedError, RetryLaterError
from flowwarden.outputs.own_traffic import OwnTraffic
from flowwarden.outputs.queues import queues_of
from flowwarden.store.connection import Store
from flowwarden.store.database import StoreError, open_store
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


class DeliveryThread(threading.Thread):
    """Delivers to one output."""

    def __init__(self, queue: str, destination: Destination, store: Store, own: OwnTraffic) -> None:
        super().__init__(name=queue, daemon=True)
        self.queue, self.position = queue, resume_delivery(store, queue)
        self.destination = destination  # may be replaced at any time
        self.site = ""  # for what has no site's name yet, such as a notice of blindness
        self.error: str | None = None
        self.queued = threading.Event()
        self.stopping = threading.Event()  # One more attempt is made.
        self.dismissed = threading.Event()  # Nothing more is sent.
        self._own, self._store = own, open_store(store.folder)
        self._next_send = 0.0  # by the monotonic clock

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
                    self.stopping.wait(max(pause, self._next_send - time.monotonic()))
                elif not self.stopping.is_set():
                    self.queued.wait()
                pause = FIRST_PAUSE if delivered else min(2 * pause, LONGEST_PAUSE)

    def _deliver_all(self) -> bool:
        try:
            while entries := queued_after(self._store, self.position, _ROUND):
                self._deliver(self.destination, entries)
        except _DismissedError:
            return False
        except (OSError, StoreError) as failure:
            if isinstance(failure, RetryLaterError):
                self._next_send = time.monotonic() + failure.seconds
            error = getattr(failure, "strerror", None) or str(failure) or type(failure).__name__
            if error != self.error:
                log.warning("Output %s failed: %s. Its incidents wait for it.", self.name, error)
            self.error = error
            return False
        if self.error:
            log.info("Output %s works again, and has had everything.", self.name)
        self.error = None
        return True

    def _deliver(self, destination: Destination, entries: list[Queued]) -> None:
        for entry in entries:
            entry.incident.site = entry.incident.site or self.site
        try:
            if wanted := [entry for entry in entries if destination.wants(entry)]:
                self._send(destination, wanted)
            self.position = entries[-1].position
        finally:
            self._save_position()

    def _send(self, destination: Destination, entries: list[Queued]) -> None:
        """A rejected revision is passed over only once a later one is taken.

        So one odd incident cannot block the rest, and a wrong setting loses nothing.
        """
        rejected: list[RejectedError] = []
        with destination.opened(self._own) as send:
            for entry in entries:
                self._wait_for_turn()
                try:
                    send(entry)
                except RejectedError as error:
                    rejected.append(error)
                    if len(rejected) == MAX_REJECTED_IN_A_ROW:
                        break
                    continue
                finally:
                    self._next_send = time.monotonic() + destination.seconds_between_sends
                if rejected:
                    passed = counted(len(rejected), "revision")
                    log.warning("Output %s would not take %s: %s.", self.name, passed, rejected[0])
                    rejected = []
                if destination.acknowledges_each:
                    self.position = entry.position
        if rejected:
            raise rejected[0]

    def _wait_for_turn(self) -> None:
        seconds = self._next_send - time.monotonic()
        if seconds > 0:
            self._save_position()
        is_too_long = self.stopping.is_set() and seconds > SECONDS_TO_FINISH
        if is_too_long or self.dismissed.wait(seconds):
            raise _DismissedError

    def _save_position(self) -> None:
        # On a full disk we go on from memory, and some revisions repeat after a restart.
        with suppress(StoreError):
            save_delivery(self._store, self.queue, self.position)


class _DismissedError(Exception):
    """The run is ending, or the output is no longer in the site file."""


class Deliveries:
    """All the outputs of a run."""

    def __init__(self, destinations: Mapping[str, Destination], store: Store) -> None:
        self.own_traffic = OwnTraffic()
        self._store = store
        self._threads: list[DeliveryThread] = []
        if destinations:
            self.use(destinations)

    def use(self, destinations: Mapping[str, Destination], site: str = "") -> None:
        """An output that keeps its name or its address keeps its position in the queue."""
        running = {thread.queue: thread for thread in self._threads}
        threads, queues = [], queues_of(destinations, self._store)
        for name, destination in destinations.items():
            if thread := running.pop(queues[name], None):
                thread.name, thread.destination, thread.site = name, destination, site
            else:
                thread = DeliveryThread(queues[name], destination, self._store, self.own_traffic)
                thread.name, thread.site = name, site
                thread.start()
            threads.append(thread)
        for thread in running.values():
            for event in (thread.dismissed, thread.stopping, thread.queued):
                event.set()
        self._threads = threads

    def wake(self) -> None:
        for thread in self._threads:
            thread.queued.set()

    def status(self) -> list[dict[str, Any]]:
        last = last_position(self._store)
        return [
            {
                "name": thread.name,
                "waiting": last - thread.position,
                "error": thread.error if thread.is_alive() else "it has stopped",
            }
            for thread in self._threads
        ]

    def close(self) -> None:
        """Give each output a last, short chance. What it misses waits for the next run."""
        for thread in self._threads:
            thread.stopping.set()
        self.wake()
        deadline = time.monotonic() + SECONDS_TO_FINISH
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            thread.dismissed.set()
        for output in self.status():
            if output["waiting"]:
                waiting = counted(output["waiting"], "revision")
                log.warning("Output %s gets %s at the next start.", output["name"], waiting)
