"""Addresses that several clients use, such as a proxy's or a NAT router's.

A block of one would cut them all off, so it waits for approval.
"""

from collections import OrderedDict

import numpy as np

from flowwarden.bounded import drop_oldest
from flowwarden.records import CLOSED, OPENED, TCP, Batch, Service, address_text
from flowwarden.text import SECOND

SEVERAL = 3  # clients
LASTING = 10 * SECOND  # An encrypted connection that is in use after this long has logged in.
MAX_SHARED, MAX_ADDRESSES = 10_000, 100_000


class SharedAddresses:
    def __init__(self, since: dict[str, int]) -> None:
        self.since = since  # by address, the tick by which several clients had logged in
        self.has_changed = False
        self._clients = OrderedDict[str, set[int]]()  # by address
        self._sessions = OrderedDict[str, dict[int, tuple[int, int]]]()  # by port: first, last tick

    def was_shared(self, address: str, tick: int) -> bool:
        return self.since.get(address, tick) < tick

    def note_client(self, record: np.void, client: int, tick: int) -> None:
        """A login was accepted. `client` is a hash of its client id or its credentials."""
        if (address := address_text(record["src_high"], record["src_low"])) not in self.since:
            (clients := self._clients.setdefault(address, set())).add(client)
            drop_oldest(self._clients, MAX_ADDRESSES)
            if len(clients) >= SEVERAL:
                self._share(address, tick)

    def note(self, batch: Batch) -> None:
        """Logins may be encrypted, or older than this run. Lasting connections show those."""
        rows = batch.activity
        is_session = (rows["protocol"] == TCP) & (rows["service"] != Service.UNKNOWN)
        is_session &= (rows["age"] >= LASTING) & (rows["marks"] & (OPENED | CLOSED) == 0)
        rows = rows[is_session & (rows["src_packets"] > 0) & (rows["dst_packets"] > 0)]
        began = (rows["last"] - rows["age"]) // SECOND
        columns = (rows[name].tolist() for name in ("src_high", "src_low", "src_port", "tick"))
        for start, high, low, port, tick in zip(began.tolist(), *columns, strict=True):
            self._note_session(address_text(high, low), port, start, tick)

    def _note_session(self, address: str, port: int, start: int, tick: int) -> None:
        """Sessions count only while they overlap: one device that reconnects is not several."""
        if address in self.since:
            return
        sessions = self._sessions.setdefault(address, {})
        drop_oldest(self._sessions, MAX_ADDRESSES)
        sessions[port] = start, tick
        for moment, _ in sorted(sessions.values()) if len(sessions) >= SEVERAL else ():
            if sum(first <= moment <= last for first, last in sessions.values()) >= SEVERAL:
                self._share(address, moment)
                return
        drop_oldest(sessions, 4 * SEVERAL)

    def _share(self, address: str, tick: int) -> None:
        self.since[address], self.has_changed = tick, True
        drop_oldest(self.since, MAX_SHARED)
        self._clients.pop(address, None)
        self._sessions.pop(address, None)
