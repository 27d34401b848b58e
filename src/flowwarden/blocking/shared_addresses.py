"""Addresses that several clients use, such as a proxy's or a NAT router's.

A block of one would cut them all off, so it waits for approval.
"""

from collections import OrderedDict
from typing import Literal

import numpy as np

from flowwarden.bounded import drop_oldest
from flowwarden.incidents.incident import Incident
from flowwarden.records import CLOSED, OPENED, TCP, Batch, Service, address_text
from flowwarden.site.blockable_kinds import CONNECTION_FLOOD
from flowwarden.text import SECOND

SEVERAL = 3  # clients
LASTING = 10 * SECOND  # A connection that is in use after this long has logged in.
RUN_UP = 120  # seconds for which an attack of logins may go on before its incident starts
MAX_SHARED, MAX_ADDRESSES = 10_000, 100_000
Stage = Literal["logged in", "at work"]
_MADE_OF_LOGINS = ("slow-dos", CONNECTION_FLOOD)


class SharedAddresses:
    def __init__(self, since: dict[Stage, dict[str, int]] | None) -> None:
        # By address, the tick by which several clients had come so far.
        self.since = since or {"logged in": {}, "at work": {}}
        self.has_changed = False
        self._clients = OrderedDict[tuple[Stage, str], set[int]]()
        self._sessions = OrderedDict[str, dict[int, tuple[int, int]]]()  # by port: first, last tick

    def was_shared(self, address: str, incident: Incident) -> bool:
        """Before the incident. An attack's own idle logins are no clients."""
        start = incident.start // SECOND
        run_up = RUN_UP if (incident.detector_kind or incident.kind) in _MADE_OF_LOGINS else 0
        logged_in, at_work = (ticks.get(address, start) for ticks in self.since.values())
        return logged_in < start - run_up or at_work < start

    def note_client(self, stage: Stage, event: np.void, client: int) -> None:
        """`client` is a hash of its client id or its credentials."""
        if (address := address_text(event["src_high"], event["src_low"])) not in self.since[stage]:
            (clients := self._clients.setdefault((stage, address), set())).add(client)
            drop_oldest(self._clients, MAX_ADDRESSES)
            if len(clients) >= SEVERAL:
                self._share(stage, address, int(event["tick"]))

    def note(self, batch: Batch) -> None:
        """Logins may be encrypted, or older than this run. Lasting connections show those."""
        rows = batch.activity
        is_session = (rows["protocol"] == TCP) & (rows["service"] != Service.UNKNOWN)
        is_session &= (rows["age"] >= LASTING) & (rows["marks"] & (OPENED | CLOSED) == 0)
        rows = rows[is_session & (rows["src_packets"] > 0) & (rows["dst_packets"] > 0)]
        began = (rows["last"] - rows["age"]) // SECOND
        columns = (rows[name].tolist() for name in ("src_high", "src_low", "src_port", "tick"))
        for start, high, low, port, tick in zip(began.tolist(), *columns, strict=True):
            if (address := address_text(high, low)) not in self.since["at work"]:
                self._note_session(address, port, start, tick)

    def _note_session(self, address: str, port: int, start: int, tick: int) -> None:
        """Sessions count only while they overlap: one device that reconnects is not several."""
        sessions = self._sessions.setdefault(address, {})
        drop_oldest(self._sessions, MAX_ADDRESSES)
        sessions[port] = start, tick
        drop_oldest(sessions, 4 * SEVERAL)
        for moment, _ in sorted(sessions.values()) if len(sessions) >= SEVERAL else ():
            if sum(first <= moment <= last for first, last in sessions.values()) >= SEVERAL:
                self._share("at work", address, moment)
                return

    def _share(self, stage: Stage, address: str, tick: int) -> None:
        self.since[stage][address], self.has_changed = tick, True
        drop_oldest(self.since[stage], MAX_SHARED)
