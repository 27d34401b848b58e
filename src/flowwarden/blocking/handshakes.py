"""What each client did over connections whose handshake proves its address, and over others."""

import secrets
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from flowwarden.blocking.shared_addresses import SharedAddresses
from flowwarden.bounded import drop_oldest
from flowwarden.records import (
    ANSWERED,
    ARP,
    MIDSTREAM,
    OPENED,
    PROVEN,
    REPORTED,
    TCP,
    UDP,
    Batch,
    EventKind,
    address_halves,
)
from flowwarden.text import is_address

PERIOD, PERIODS_KEPT = 60, 10  # seconds, and how many of them are remembered
MAX_PAIRS, MAX_CONNECTIONS = 100_000, 500_000  # those that shook hands last
KEPT_TICKS = KEPT_LOGINS = 5  # of one pair
_ENDS = ("src_high", "src_low", "dst_high", "dst_low")
_REFUSED_LOGINS = (4, 5, 0x86, 0x87, 0x8A, 0x8C)  # CONNACK's; not "server unavailable"
_SALT, _MULTIPLIER = np.uint64(secrets.randbits(64)), np.uint64(0x9E3779B97F4A7C15)


class Act(Enum):
    CONNECTION = auto()  # It was answered.
    OPENING = auto()  # also one that was not
    TCP_PACKET = auto()
    OTHER_PACKET = auto()
    LOGIN = auto()  # whose result could be read
    PUBLISH = auto()
    SUBSCRIBE = auto()
    VIOLATION = auto()
    REQUEST = auto()  # in a plant's protocol
    NAME = auto()  # of a server, in TLS or HTTP


_ACTS = {
    EventKind.CONNECT: None,
    EventKind.CONNACK: Act.LOGIN,
    EventKind.LOGIN_RESULT: Act.LOGIN,
    EventKind.PUBLISH: Act.PUBLISH,
    EventKind.SUBSCRIBE: Act.SUBSCRIBE,
    EventKind.VIOLATION: Act.VIOLATION,
    EventKind.OPERATION: Act.REQUEST,
    EventKind.TLS_HELLO: Act.NAME,
    EventKind.HTTP_REQUEST: Act.NAME,
}
_WORK_KINDS = (EventKind.PUBLISH, EventKind.SUBSCRIBE)
_LOGIN_KINDS = (EventKind.CONNECT, EventKind.CONNACK, EventKind.LOGIN_RESULT)


@dataclass
class Tally:
    proven: Counter[Act] = field(default_factory=Counter)
    unproven: Counter[Act] = field(default_factory=Counter)
    refused: set[int] = field(default_factory=set)  # different logins, on proven connections
    has_reported: bool = False  # whether some proof is only a proxy's or a log's word

    def add(self, other: "Tally") -> None:
        self.proven.update(other.proven)
        self.unproven.update(other.unproven)
        self.refused |= other.refused
        self.has_reported |= other.has_reported


@dataclass
class _Pair:
    proven_at: list[int] = field(default_factory=list)  # the latest few ticks
    tallies: dict[int, Tally] = field(default_factory=dict)  # by period

    def tally(self, tick: int) -> Tally:
        if (period := tick // PERIOD) not in self.tallies:
            self.tallies = {
                at: old for at, old in self.tallies.items() if abs(period - at) < PERIODS_KEPT
            }
            self.tallies[period] = Tally()
        return self.tallies[period]


@dataclass(slots=True)
class _Connection:
    is_reported: bool
    credentials: int = 0  # of its latest CONNECT
    client_id: int = 0
    is_at_work: bool = False  # whether it has published or subscribed


class _Step(NamedTuple):
    """A change of a connection, or some of its events. Within a tick, changes sort first."""

    tick: int
    order: int
    pair: int
    connection: int
    kind: int  # of the events; 0 for a change
    value: int  # how many events; a change's marks


class Handshakes:
    """Only pairs that have shaken hands reach Python: forged addresses are very many."""

    def __init__(self, shared: SharedAddresses) -> None:
        self._shared = shared
        self._pairs = OrderedDict[int, _Pair]()
        self._connections = OrderedDict[int, _Connection]()  # the proven ones
        self._keys = np.empty(0, np.uint64)  # of the pairs
        self.tick = 0

    def note(self, batch: Batch) -> None:
        self.tick, rows = batch.watermark, batch.activity
        pairs = _keys_of(*(rows[name] for name in _ENDS))
        self._add_pairs(pairs[rows["marks"] & (PROVEN | REPORTED) > 0])
        is_known = np.isin(pairs, self._keys) & (rows["protocol"] != ARP)
        rows, pairs = rows[is_known], pairs[is_known]
        self._count_packets(rows, pairs)
        events = batch.events[np.isin(batch.events["kind"], list(_ACTS))]
        for step in sorted([*_changes(rows, pairs), *self._messages(events)]):
            if not step.kind:
                self._change(step)
                continue
            tally = self._pairs[step.pair].tally(step.tick)
            connection = self._connections.get(step.connection)
            if connection and step.kind in _LOGIN_KINDS:
                self._login(events[step.order], connection, tally)
            elif connection and not connection.is_at_work and step.kind in _WORK_KINDS:
                connection.is_at_work = True
                self._shared.note_client("at work", events[step.order], connection.client_id)
            if act := _ACTS[EventKind(step.kind)]:
                (tally.proven if connection else tally.unproven)[act] += step.value
                tally.has_reported |= bool(connection and connection.is_reported)

    def tally(self, source: str, targets: Sequence[str], since: int) -> Tally | None:
        """From about this tick on. None if it has shaken hands with none of the targets."""
        if not (pairs := self._between(source, targets)):
            return None
        total = Tally()
        for pair in pairs:
            for period, tally in pair.tallies.items():
                if period >= since // PERIOD:
                    total.add(tally)
        return total

    def is_proven(self, source: str, target: str, ports: tuple[int, int]) -> bool:
        ends = np.array([[*address_halves(source), *address_halves(target), *ports]], np.uint64).T
        return int(_keys_of(_keys_of(*ends[:4]), *ends[4:])[0]) in self._connections

    def keeps_coming(self, source: str, targets: Sequence[str], since: int) -> bool:
        """Whether it has connected again and again since this tick. Once is only a reconnect."""
        pairs = self._between(source, targets)
        return len({t for pair in pairs for t in pair.proven_at if t >= since}) >= KEPT_TICKS

    def _between(self, source: str, targets: Sequence[str]) -> list[_Pair]:
        targets = [target for target in targets if is_address(target)]
        ends = np.array([(*address_halves(source), *address_halves(t)) for t in targets], np.uint64)
        keys = _keys_of(*ends.reshape(-1, 4).T).tolist()
        return [self._pairs[key] for key in keys if key in self._pairs]

    def _add_pairs(self, keys: np.ndarray) -> None:
        has_new = False
        for key in dict.fromkeys(keys.tolist()):
            has_new |= key not in self._pairs
            self._pairs[key] = self._pairs.pop(key, _Pair())
        drop_oldest(self._pairs, MAX_PAIRS)
        if has_new:
            self._keys = np.fromiter(self._pairs, np.uint64)

    def _count_packets(self, rows: np.ndarray, pairs: np.ndarray) -> None:
        marks, is_tcp = rows["marks"], rows["protocol"] == TCP
        columns = {
            Act.CONNECTION: is_tcp & (marks & (ANSWERED | PROVEN | REPORTED) == ANSWERED),
            Act.OPENING: marks & OPENED > 0,
            Act.TCP_PACKET: rows["src_packets"] * is_tcp,
            Act.OTHER_PACKET: rows["src_packets"] * ~is_tcp,
        }
        _, firsts, group = np.unique(_keys_of(pairs, rows["tick"] // PERIOD), True, True)
        totals = (np.bincount(group, column).astype(int).tolist() for column in columns.values())
        for pair, tick, *counts in zip(
            pairs[firsts].tolist(), rows["tick"][firsts].tolist(), *totals, strict=True
        ):
            self._pairs[pair].tally(tick).unproven.update(dict(zip(columns, counts, strict=True)))

    def _messages(self, events: np.ndarray) -> Iterator[_Step]:
        """Each login's events, and the client's other messages summed up by connection and tick."""
        kinds, pairs = events["kind"], _keys_of(*(events[name] for name in _ENDS))
        is_login = np.isin(kinds, _LOGIN_KINDS)
        is_wanted = np.isin(pairs, self._keys) & (is_login | events["from_client"])
        indices = np.flatnonzero(is_wanted)
        pairs, kinds, ticks = pairs[indices], kinds[indices], events["tick"][indices]
        connections = _connection_keys(events, indices, pairs)
        groups = _keys_of(connections, kinds, ticks, indices * is_login[indices])
        _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
        columns = (each[firsts].tolist() for each in (ticks, indices, pairs, connections, kinds))
        return map(_Step, *columns, counts.tolist())

    def _change(self, step: _Step) -> None:
        self._connections.pop(step.connection, None)
        if step.value & (PROVEN | REPORTED):
            self._connections[step.connection] = _Connection(bool(step.value & REPORTED))
            drop_oldest(self._connections, MAX_CONNECTIONS)
            pair = self._pairs[step.pair]
            pair.tally(step.tick).proven[Act.CONNECTION] += 1
            pair.tally(step.tick).has_reported |= bool(step.value & REPORTED)
            if step.tick not in pair.proven_at:
                pair.proven_at = [*pair.proven_at, step.tick][-KEPT_TICKS:]

    def _login(self, event: np.void, connection: _Connection, tally: Tally) -> None:
        kind, credentials = event["kind"], int(event["transaction"])
        if kind == EventKind.CONNECT:
            connection.credentials, connection.client_id = credentials, int(event["text_hash"])
            return
        credentials = connection.credentials if kind == EventKind.CONNACK else credentials
        if event["value"] == 0:
            self._shared.note_client("logged in", event, connection.client_id or credentials)
            return
        is_refused = kind == EventKind.LOGIN_RESULT or event["value"] in _REFUSED_LOGINS
        if is_refused and len(tally.refused) < KEPT_LOGINS:
            tally.refused.add(credentials or int(event["time"]))  # A log shows no credentials.


def _changes(rows: np.ndarray, pairs: np.ndarray) -> Iterator[_Step]:
    """A connection is proven from its handshake until its ports are used anew."""
    indices = np.flatnonzero(rows["marks"] & (OPENED | MIDSTREAM | PROVEN | REPORTED))
    connections = _connection_keys(rows, indices, pairs[indices])
    orders, kinds = indices - len(rows), np.zeros(len(indices), int)
    columns = rows["tick"][indices], orders, pairs[indices], connections, kinds
    return map(_Step, *(each.tolist() for each in columns), rows["marks"][indices].tolist())


def _connection_keys(records: np.ndarray, indices: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """A datagram gets a key that no proven connection has."""
    keys = _keys_of(pairs, records["src_port"][indices], records["dst_port"][indices])
    return keys * (records["protocol"][indices] != UDP)


def _keys_of(*columns: np.ndarray) -> np.ndarray:
    """Salted, so that nobody can choose an address that passes for another."""
    keys = np.full(len(columns[0]), _SALT)
    for column in columns:
        keys = (keys ^ column.astype(np.uint64)) * _MULTIPLIER
        keys ^= keys >> np.uint64(29)
    return keys
