"""Taking up a changed site file, or a changed list, in a running `watch`."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident, Reason, incident_id
from flowwarden.io.progress import log
from flowwarden.site.known_site import KnownSite, Stamp, stamp_of
from flowwarden.store.connection import Store
from flowwarden.store.outbox import enqueue
from flowwarden.text import SECOND

SECONDS_TO_SETTLE = 1.0  # A file that is being written is not read.
SECONDS_BETWEEN_TRIES = 10.0  # of a wrong file, since the fault may be a list that is missing
_FAULT = "site file fault"  # in the store's facts, so that a restart can end it


class SiteReloader:
    def __init__(self, site: KnownSite, store: Store) -> None:
        self.site, self._store = site, store
        self.fault: str | None = None
        self._seen: dict[Path, Stamp] = site.stamps
        self._due: float | None = None
        self._reading: Future[KnownSite] | None = None
        self._has_looked = False
        self._end_fault()

    def _report_lists(self) -> None:
        if faults := self.site.list_faults.values():
            self._begin_fault(f"A list is not used until it is put right. {'. '.join(faults)}")
        else:
            self._end_fault()

    def changed_site(self) -> KnownSite | None:
        """Lists are read in a thread, so that a long one holds up no traffic."""
        now = time.monotonic()
        if not self._has_looked:  # Not at the start: an output gets nothing from before its time.
            self._has_looked = True
            self._report_lists()
        if self._reading:
            return self._outcome(self._reading) if self._reading.done() else None
        if (stamps := {path: stamp_of(path) for path in self._seen}) != self._seen:
            self._seen, self._due = stamps, now + SECONDS_TO_SETTLE
        elif self._due is not None and now >= self._due:
            reader = ThreadPoolExecutor(1)
            self._reading, self._due = reader.submit(KnownSite, self.site.path, self.site), None
            reader.shutdown(wait=False)
        return None

    def _outcome(self, reading: Future[KnownSite]) -> KnownSite | None:
        self._reading = None
        try:
            self.site = reading.result()
        except InputError as error:
            self._due = time.monotonic() + SECONDS_BETWEEN_TRIES
            self._begin_fault(
                f"The changed site file is wrong, so the old one stays in force. {error}"
            )
            return None
        self._seen = self.site.stamps
        self._report_lists()
        log.info("Took up the changes to %s and its lists.", self.site.path)
        return self.site

    def _begin_fault(self, text: str) -> None:
        if text == self.fault:
            return
        self._end_fault("The site file has been changed again.")
        self.fault, now = text, time.time_ns()
        log.warning("%s", text)
        notice = Incident(
            id=incident_id(now // SECOND, text),
            kind="site-file",
            severity="medium",
            start=now,
            end=now,
            detected_at=now,
            summary=text,
            sources=[],
            targets=[],
            source_count=0,
            target_count=0,
            reasons=[Reason("site_file", 1, None, text, evidence="fact")],
            site=self.site.name,
        )
        with self._store.transaction():
            self._store.set_fact(_FAULT, notice.to_json())
            enqueue(self._store, notice, news=True)

    def _end_fault(self, text: str = "The site file is right again.") -> None:
        self.fault = None
        if record := self._store.fact(_FAULT):
            notice = replace(Incident.from_json(record), revision=2, status="closed")
            with self._store.transaction():
                self._store.set_fact(_FAULT, None)
                enqueue(self._store, replace(notice, summary=text, end=time.time_ns()), news=True)
