"""An address that several MQTT clients share, as behind a proxy that sends no header, or NAT.

Its incidents say so, and name the client id whose connections did most of what was reported.
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from flowwarden.incidents.incident import Incident
from flowwarden.network.detection import Policy
from flowwarden.network.detections.facts import quoted
from flowwarden.network.habit_table import CLIENT_ID
from flowwarden.network.name_patterns import pattern
from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT, MQTT_TLS_PORT
from flowwarden.records import ANSWERED, MIDSTREAM, Application, Batch, EventKind, address_halves
from flowwarden.text import SECOND

FEWEST_CLIENTS = 4  # ids, or sessions older than the input, at least so long before an incident
SECONDS_BEFORE = 10
MAX_ADDRESSES, MAX_CONNECTS, MAX_MESSAGES, MAX_ID = 20_000, 1 << 16, 1 << 18, 64
# By the kind of incident: the messages that it is about
_MESSAGES = {
    **dict.fromkeys(("brute-force", "flood", "slow-dos"), EventKind.CONNECT),
    "publish-flood": EventKind.PUBLISH,
    "snooping": EventKind.SUBSCRIBE,
    "malformed": EventKind.VIOLATION,
}
_IS_KEPT = np.isin(range(256), list(_MESSAGES.values()))
_MESSAGE = np.dtype([("time", "i8"), ("address", "u8"), ("port", "u2"), ("kind", "u1")])


class _Latest:
    """The latest so many records, which come as arrays."""

    def __init__(self, most: int) -> None:
        self.parts: deque[np.ndarray] = deque()
        self._most, self._count = most, 0

    def add(self, part: np.ndarray) -> None:
        self.parts.append(part)
        self._count += len(part)
        while self._count - len(self.parts[0]) >= self._most:
            self._count -= len(self.parts.popleft())

    def of(self, address: int) -> np.ndarray:
        return np.concatenate([part[part["address"] == address] for part in self.parts])


class ClientsBehind(Policy):
    name = "clients behind one address"

    def __init__(self, is_proxy: Callable[[str], bool]) -> None:
        self._is_proxy = is_proxy
        self._ids: dict[int, set[int]] = {}  # by address, until it has enough to be followed
        self._old_sessions: dict[int, list[int]] = {}  # by address, when the first few were seen
        self._followed = np.empty(0, np.uint64)
        self._connects, self._messages = _Latest(MAX_CONNECTS), _Latest(MAX_MESSAGES)

    def on_batch(self, batch: Batch) -> tuple[()]:
        kinds = np.ascontiguousarray(batch.events["kind"])
        if len(connects := np.flatnonzero(kinds == EventKind.CONNECT)):
            self._note_connects(batch, connects)
        self._note_old_sessions(batch.activity)
        if len(self._followed):
            wanted = np.flatnonzero(_IS_KEPT[kinds] & batch.events["from_client"])
            wanted = wanted[np.isin(_addresses(batch.events, wanted), self._followed)]
            if len(wanted):
                self._messages.add(_records(batch.events, wanted, _MESSAGE))
        return ()

    def _note_old_sessions(self, rows: np.ndarray) -> None:
        old = np.flatnonzero(rows["marks"] & (MIDSTREAM | ANSWERED) == MIDSTREAM | ANSWERED)
        is_to_broker = np.isin(rows["dst_port"][old], (MQTT_PORT, MQTT_TLS_PORT))
        old = old[is_to_broker | (rows["application"][old] == Application.MQTT)]
        for address, tick in zip(
            _addresses(rows, old).tolist(), rows["tick"][old].tolist(), strict=True
        ):
            if address in self._old_sessions or len(self._old_sessions) < MAX_ADDRESSES:
                ticks = self._old_sessions.setdefault(address, [])
                if len(ticks) < FEWEST_CLIENTS:
                    ticks.append(tick)
                    self._follow(address, len(ticks))

    def _follow(self, address: int, clients: int) -> None:
        if clients == FEWEST_CLIENTS:
            self._followed = np.append(self._followed, np.uint64(address))

    def _note_connects(self, batch: Batch, indexes: np.ndarray) -> None:
        events, columns = batch.events, np.arange(MAX_ID)
        records = _records(events, indexes, np.dtype([*_MESSAGE.descr, ("id", f"S{MAX_ID}")]))
        if len(batch.text):
            letters = batch.text.take(events["text_start"][indexes, None] + columns, mode="clip")
            letters *= columns < events["text_size"][indexes, None]
            records["id"] = letters.view(f"S{MAX_ID}").ravel()
        self._connects.add(records)
        is_new = ~np.isin(records["address"], self._followed)
        hashes = events["text_hash"][indexes[is_new]].tolist()
        for address, name in zip(records["address"][is_new].tolist(), hashes, strict=True):
            if address in self._ids or len(self._ids) < MAX_ADDRESSES:
                names = self._ids.setdefault(address, set())
                if len(names) < FEWEST_CLIENTS and name not in names:
                    names.add(name)
                    self._follow(address, len(names))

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
        old = [
            tick for tick in self._old_sessions.get(_address_of(source) or 0, ()) if tick <= before
        ]
        clients = len(set(map(pattern, ids))) + len(old)
        if clients >= FEWEST_CLIENTS or self._were_together(source, before):
            return f"The address {source} is shared by several clients"
        return f"The address {source} is a proxy's, shared by its clients" * self._is_proxy(source)

    def _were_together(self, source: str, before: int) -> bool:
        """Whether enough client ids published in both halves of the minute before."""
        messages = self._messages_of(source, (before - 60) * SECOND, before * SECOND)
        ids = self._ids_of(source, messages[messages["kind"] == EventKind.PUBLISH])
        halves = set(ids[: len(ids) // 2]), set(ids[len(ids) // 2 :])
        return len(halves[0] & halves[1] - {b""}) >= FEWEST_CLIENTS

    def _culprit(self, incident: Incident) -> str:
        messages = self._messages_of(incident.sources[0], incident.start, incident.end)
        messages = messages[messages["kind"] == _MESSAGES.get(incident.kind, 0)]
        counts = Counter(self._ids_of(incident.sources[0], messages))
        if not (known := [(n, name) for name, n in counts.items() if name]):
            return ""
        most, name = max(known)
        if 2 * most > len(messages):
            return f"; this was mostly the client {quoted(name.decode(errors='replace'))}"
        return f"; this came under {len(known):,} different client ids"

    def _messages_of(self, source: str, start: int, end: int) -> np.ndarray:
        if (
            not (self._messages.parts and self._connects.parts)
            or (address := _address_of(source)) is None
        ):
            return np.empty(0, _MESSAGE)
        messages = self._messages.of(address)
        return messages[(messages["time"] >= start) & (messages["time"] <= end)]

    def _ids_of(self, source: str, messages: np.ndarray) -> list[bytes]:
        """Each is that of the last CONNECT on its port before it, or empty."""
        if not len(messages) or not len(connects := self._connects.of(_address_of(source) or 0)):
            return []
        both = np.concatenate([connects["time"], messages["time"]])
        ranks = np.empty(len(both), np.int64)
        ranks[np.argsort(both, kind="stable")] = np.arange(len(both))
        keys = np.concatenate([connects["port"], messages["port"]]).astype(np.int64) << 32 | ranks
        order = np.argsort(keys[: len(connects)])
        last = order[np.searchsorted(keys[order], keys[len(connects) :]) - 1]
        is_its = (connects["port"][last] == messages["port"]) & (
            connects["time"][last] <= messages["time"]
        )
        return np.where(is_its, connects["id"][last], b"").tolist()


def _address_of(source: str) -> int | None:
    try:
        high, low = address_halves(source)
    except ValueError:  # a sensor's name
        return None
    return high ^ low


def _addresses(events: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    return events["src_high"][indexes] ^ events["src_low"][indexes]


def _records(events: np.ndarray, indexes: np.ndarray, kind: np.dtype) -> np.ndarray:
    records = np.zeros(len(indexes), kind)
    records["time"], records["address"] = events["time"][indexes], _addresses(events, indexes)
    records["port"], records["kind"] = events["src_port"][indexes], events["kind"][indexes]
    return records
