"""Totals of traffic that are not stored yet: over time, by link and by topic."""

import numpy as np

from flowwarden.records import ACTIVITY, EVENT, Batch
from flowwarden.store.connection import Store
from flowwarden.store.fingerprints import HASH_BITS, CountedSeconds, fingerprints, mark_counted
from flowwarden.store.sum_tables import SumTable, Texts
from flowwarden.store.tally_kernels import (
    LINK_SUMS,
    MAX_NAMES,
    MINUTE_SUMS,
    WHAT,
    add_activity,
    add_events,
)
from flowwarden.store.total_tables import Owners, add_links, add_topics, add_traffic

MAX_ADDRESSES_A_MINUTE = 10_000  # the busiest; forged sources are many, and each sends little
MAX_ROWS = 200_000  # of links, and of topics, between two writes; the smallest give way
MAX_NAME_BYTES = 8 << 20  # of servers
_LARGE = 200_000  # rows of minutes
_SLACK = 1.25  # A table may grow so far past its limit, so that it is seldom sorted.
_NO_FINGERPRINTS = np.empty(0, np.int64)


class TrafficTally:
    """Traffic that an earlier run stored is left out."""

    def __init__(self, counted: Store | np.ndarray) -> None:
        self._counted = CountedSeconds(counted)
        # The older and the newer ones. They outlast `clear`, since a look-up may come long before
        # the call.
        self._server_names = Texts(), Texts()
        self.clear()

    def clear(self) -> None:
        self._minutes, self._minutes_kept = SumTable(MINUTE_SUMS), 0  # by the latest trimming
        self._links, self._topics = SumTable(LINK_SUMS), SumTable(LINK_SUMS)
        self._topic_names = Texts()
        self._seen, self._new = [_NO_FINGERPRINTS], [_NO_FINGERPRINTS]

    @property
    def is_large(self) -> bool:
        """Whether it should be written now, by a run that has no end."""
        return self._minutes_kept > _LARGE

    @property
    def seen(self) -> np.ndarray:
        """The fingerprints of all that was added since `clear`, in order."""
        return np.unique(np.concatenate(self._seen))

    def add(self, batch: Batch) -> None:
        activity, events = batch.activity, batch.events
        if len(activity):
            self._seen.append(seconds := fingerprints(activity))
            if len(old := self._counted.among(seconds)):
                seconds, ticks = np.setdiff1d(seconds, old), old >> HASH_BITS
                activity, events = (a[~np.isin(a["tick"], ticks)] for a in (activity, events))
            self._new.append(seconds)
        if count := len(activity):
            add_activity(activity, *self._minutes.reserve(3 * count), *self._links.reserve(count))
        while len(events):
            events = events[self._add_events(events, batch.text) :]
        self._trim(_SLACK)
        if len(self._minutes) > max(_LARGE, 2 * self._minutes_kept):
            self._trim_minutes()

    def write(self, store: Store) -> None:
        """Add the totals of the site and of stored devices. `clear` them once that is committed."""
        self._trim(1)
        self._trim_minutes()
        with store.transaction():
            owners = Owners(store)
            add_traffic(store, owners, self._minutes)
            add_links(store, owners, self._links, self._server_names)
            add_topics(store, owners, self._topics, self._topic_names)
            mark_counted(store, np.concatenate(self._new))

    def _add_events(self, events: np.ndarray, text: np.ndarray) -> int:
        count, newer = len(events), self._server_names[1]
        if len(newer) > MAX_NAMES or newer.size > MAX_NAME_BYTES:
            self._server_names = newer, Texts()
        tables = *self._minutes.reserve(3 * count), *self._topics.reserve(count)
        topic_names = self._topic_names.reserve_texts(count)
        server_names = self._server_names[1].reserve_texts(count)
        return add_events(events, text, tables, topic_names, server_names)

    def _trim(self, slack: float) -> None:
        for table in (self._links, self._topics):
            if len(table) > slack * MAX_ROWS:
                worth = table.sums["answered"] << 62 | table.sums["count"]
                table.keep(np.sort(worth.argsort(kind="stable")[-MAX_ROWS:]))

    def _trim_minutes(self) -> None:
        minutes = self._minutes.keys[:, WHAT]
        order = np.lexsort((-self._minutes.sums["packets"], minutes))
        ranks = np.arange(len(order)) - minutes[order].searchsorted(minutes[order])
        if (ranks > MAX_ADDRESSES_A_MINUTE).any():  # The site's own row comes on top.
            self._minutes.keep(np.sort(order[ranks <= MAX_ADDRESSES_A_MINUTE]))
        self._minutes_kept = len(self._minutes)


def warm_up() -> None:
    """Load or compile the kernels now, and not while traffic waits."""
    tally = TrafficTally(_NO_FINGERPRINTS)
    tally.add(Batch(1, np.zeros(1, ACTIVITY), np.zeros(1, EVENT)))
    SumTable(LINK_SUMS).rows_of(np.zeros((1, 1), np.int64))
