"""An address that several MQTT clients share, as behind a proxy that sends no header, or NAT.

Its incidents say so, and name the client id whose connections did most of what was reported.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from operator import itemgetter

import numpy as np

from flowwarden.incidents.incident import Incident
from flowwarden.network.detection import Policy
from flowwarden.network.detections.client_messages import FEWEST_CLIENTS, ClientMessages
from flowwarden.network.detections.facts import quoted
from flowwarden.network.habit_table import CLIENT_ID
from flowwarden.network.name_patterns import pattern
from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT, MQTT_TLS_PORT
from flowwarden.records import ANSWERED, MIDSTREAM, Application, Batch, EventKind, address_halves
from flowwarden.text import SECOND

SECONDS_BEFORE = 10  # an incident, by which enough ids or old sessions must have been seen
MAX_ADDRESSES = 20_000
# By the kind of incident: the messages that it is about
_MESSAGES = {
    **dict.fromkeys(("brute-force", "flood", "slow-dos"), EventKind.CONNECT),
    "publish-flood": EventKind.PUBLISH,
    "snooping": EventKind.SUBSCRIBE,
    "malformed": EventKind.VIOLATION,
}


class ClientsBehind(Policy):
    name = "clients behind one address"

    def __init__(self, is_proxy: Callable[[str], bool]) -> None:
        self._is_proxy = is_proxy
        self._old_sessions: dict[int, list[int]] = {}  # by address, when the first few were seen
        self._messages = ClientMessages()

    def on_batch(self, batch: Batch) -> tuple[()]:
        if len(connects := batch.indexes_of(EventKind.CONNECT)):
            self._messages.add_connects(batch, connects)
        self._note_old_sessions(batch.activity)
        if self._messages.follows_any:
            self._messages.add_messages(batch, batch.indexes_of(*set(_MESSAGES.values())))
        return ()

    def _note_old_sessions(self, rows: np.ndarray) -> None:
        """Those that began before the input did, so that their ids are unknown."""
        rows = rows.compress(rows["marks"] & (MIDSTREAM | ANSWERED) == MIDSTREAM | ANSWERED)
        is_to_broker = (rows["dst_port"] == MQTT_PORT) | (rows["dst_port"] == MQTT_TLS_PORT)
        rows = rows.compress(is_to_broker | (rows["application"] == Application.MQTT.value))
        addresses = (rows["src_high"] ^ rows["src_low"]).view(np.int64)
        for address, tick in zip(addresses.tolist(), rows["tick"].tolist(), strict=True):
            if address in self._old_sessions or len(self._old_sessions) < MAX_ADDRESSES:
                ticks = self._old_sessions.setdefault(address, [])
                if len(ticks) < FEWEST_CLIENTS:
                    ticks.append(tick)
                    if len(ticks) == FEWEST_CLIENTS:
                        self._messages.follow(address, tick)

    def amend(self, incident: Incident) -> Incident:
        if (
            incident.source_count != 1
            or not incident.reasons
            or not (said := self._sharing(incident))
        ):
            return incident
        sentence, (first, *others) = f" {said}{self._culprit(incident)}.", incident.reasons
        reasons = [replace(first, text=first.text + sentence), *others]
        return replace(incident, summary=incident.summary + sentence, reasons=reasons)

    def _sharing(self, incident: Incident) -> str:
        """One device that makes up a new id at each login has them all in one pattern."""
        habits, source = self.judge.habits, incident.sources[0]
        before = incident.start // SECOND - SECONDS_BEFORE
        known = islice(habits.of(habits.device_of(source), CLIENT_ID), 1000)
        ids = [habit.key for habit in known if habit.is_known and habit.first <= before]
        old = [tick for tick in self._old_sessions.get(_address_of(source), ()) if tick <= before]
        clients = len(set(map(pattern, ids))) + len(old)
        if clients >= FEWEST_CLIENTS or self._were_together(source, before):
            return f"The address {source} is shared by several clients"
        return f"The address {source} is a proxy's, shared by its clients" * self._is_proxy(source)

    def _were_together(self, source: str, before: int) -> bool:
        """Whether enough client ids published in both halves of the minute before."""
        span = (before - 60) * SECOND, before * SECOND
        senders = self._messages.senders(_address_of(source), EventKind.PUBLISH, span)
        if len(senders) < 2 * FEWEST_CLIENTS:
            return False
        first, second = map(self._messages.count_ids, np.split(senders, [len(senders) // 2]))
        return len(first.keys() & second.keys()) >= FEWEST_CLIENTS

    def _culprit(self, incident: Incident) -> str:
        kind = _MESSAGES.get(incident.kind)
        if kind is None:
            return ""
        address = _address_of(incident.sources[0])
        senders = self._messages.senders(address, kind, (incident.start, incident.end))
        if not (counts := self._messages.count_ids(senders)):
            return ""
        name, most = max(counts.items(), key=itemgetter(1))
        if 2 * most > len(senders):
            return f"; this was mostly the client {quoted(name.decode(errors='replace'))}"
        return f"; this came under {len(counts):,} different client ids"


def _address_of(source: str) -> int:
    """As `ClientMessages` has it; 0 for a sensor's name."""
    try:
        high, low = address_halves(source)
    except ValueError:
        return 0
    return int.from_bytes((high ^ low).to_bytes(8), signed=True)
