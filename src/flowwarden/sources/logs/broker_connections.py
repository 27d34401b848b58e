"""A broker's open connections, followed through its log, and what happens to each."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT
from flowwarden.text import SECOND

MAX_CONNECTIONS = 1 << 19
LOGIN_SECONDS = 2  # that an unnamed ending waits for the other new connections to log in
PENDING_SECONDS = 120  # Mosquitto itself gives up on a silent connection after 90.
MAX_CANDIDATES, MAX_ACCUSED = 32, 10_000
# Connected clients show as active each minute, or less often if there are more than this. Those
# rows are paid for out of a credit, so that the work is bounded by the number of lines.
CLIENTS_A_MINUTE = 1000
MOST_CREDIT, CREDIT_FOR_A_LINE = 1 << 21, 16
MINUTE = 60 * SECOND
PEER = np.dtype([("src_high", "u8"), ("src_low", "u8"), ("src_port", "u2")])
_ADDRESS_BYTES = 16

# What can happen to a connection. Plain numbers, since an enum is slow in a loop over every line.
OPENS, CLOSES, STAYS, CONNECTS, ACCEPTED, REFUSED, PUBLISHES, SUBSCRIBES = range(8)
MALFORMED, BREAKS_PROTOCOL, IMITATES = range(8, 11)


@dataclass(slots=True, eq=False)
class BrokerConnection:
    peer: bytes  # a `PEER`
    port: int  # the broker's
    opened: int
    name: str | None = None  # its client id, once it has logged in


@dataclass
class BrokerConnections:
    by_peer: dict[bytes, BrokerConnection] = field(default_factory=dict)
    pending: dict[bytes, BrokerConnection] = field(default_factory=dict)  # not yet logged in
    clients: dict[str, BrokerConnection] = field(default_factory=dict)  # by id
    # Unnamed endings: when each is due, what happened, and to which peers it may have.
    doubts: list[tuple[int, int, list[bytes]]] = field(default_factory=list)
    accused: Counter[bytes] = field(default_factory=Counter)  # by address
    unattributed: int = 0  # lines
    next_roll_call: int = 0
    credit: int = MOST_CREDIT
    has_digests: bool = False  # in place of some client ids, since a checkpoint
    # A time, the index of the line that has the details, what happened and to whom; and again.
    happened: list[Any] = field(default_factory=list)

    def expect(self, lines: int, names: Iterable[str]) -> None:
        """Before the next lines, with the client ids in them."""
        self.credit = min(self.credit + CREDIT_FOR_A_LINE * lines, MOST_CREDIT)
        for name in dict.fromkeys(names) if self.has_digests else ():
            if name not in self.clients and (known := self.clients.pop(_digest(name), None)):
                known.name, self.clients[name] = name, known

    def note(self, time: int, index: int, what: int, name: str | None) -> None:
        if name is not None and name in self.clients:
            self.happened += time, index, what, self.clients[name]
        else:
            self.unattributed += 1

    def open(self, time: int, peer: bytes, port: int = MQTT_PORT) -> BrokerConnection:
        by_peer = self.by_peer
        if peer in by_peer:
            self.close(time, by_peer[peer])
        if len(by_peer) >= MAX_CONNECTIONS:
            for old in list(islice(by_peer.values(), MAX_CONNECTIONS // 16)):
                self.close(time, old)
        connection = by_peer[peer] = self.pending[peer] = BrokerConnection(peer, port, time)
        self.happened += time, 0, OPENS, connection
        return connection

    def log_in(self, time: int, index: int, peer: bytes, name: str) -> None:
        # No line tells of a new connection over WebSockets.
        connection = self.pending.get(peer) or self.open(time, peer)
        del self.pending[peer]
        if name in self.clients:
            self.close(time, self.clients[name])
        connection.name, self.clients[name] = name, connection
        self.happened += time, index, CONNECTS, connection, time, 0, ACCEPTED, connection

    def add_aliases(self, peer: bytes, names: list[str]) -> None:
        """Other ways to read the id of this login. They take nothing from another client."""
        for name in names if len(self.clients) < MAX_CONNECTIONS else ():
            self.clients.setdefault(name, self.by_peer[peer])

    def close(self, time: int, connection: BrokerConnection, what: int = CLOSES) -> None:
        if self.by_peer.get(connection.peer) is not connection:
            return  # Only an alias was left.
        del self.by_peer[connection.peer]
        if connection.name is None:
            del self.pending[connection.peer]
        elif self.clients.get(connection.name) is connection:
            del self.clients[connection.name]
        if what != CLOSES:
            self.happened += time, 0, what, connection
        self.happened += time, 0, CLOSES, connection

    def close_unnamed(self, time: int, what: int) -> None:
        """One of the connections that have not logged in."""
        while self.pending:
            oldest = next(iter(self.pending.values()))
            if oldest.opened >= time - PENDING_SECONDS * SECOND:
                break
            self.close(time, oldest)
        peers = list(islice(reversed(self.pending), MAX_CANDIDATES))
        if len(peers) > 1 and len({peer[:_ADDRESS_BYTES] for peer in peers}) > 1:
            self.doubts.append((time + LOGIN_SECONDS * SECOND, what, peers))
        else:
            self._blame(time, what, peers[:1])

    def close_all(self, time: int) -> None:
        self.settle(time + 1, everything=True)
        for connection in list(self.by_peer.values()):
            self.close(time, connection)
        self.clients.clear()
        self.has_digests = False

    def settle(self, until: int, everything: bool = False) -> None:
        """The unnamed endings that are due before this time."""
        later = (n for n, doubt in enumerate(self.doubts) if doubt[0] >= until and not everything)
        count = next(later, len(self.doubts))
        for due, what, peers in self.doubts[:count]:
            self._blame(min(due, until - 1), what, [peer for peer in peers if peer in self.pending])
        del self.doubts[:count]

    def _blame(self, time: int, what: int, peers: list[bytes]) -> None:
        """An offence goes to whoever has offended most, a plain end least; else to the latest."""
        if not peers:
            self.unattributed += what != CLOSES
            return
        choose = min if what == CLOSES else max
        peer = choose(peers, key=lambda peer: self.accused[peer[:_ADDRESS_BYTES]])
        if what != CLOSES:
            if len(self.accused) >= MAX_ACCUSED:
                self.accused.clear()
            self.accused[peer[:_ADDRESS_BYTES]] += 1
        self.close(time, self.pending[peer], what)

    def roll_call(self, time: int) -> None:
        """A client that is still connected is alive, or its keep-alive would have run out."""
        clients = [each for each in self.by_peer.values() if each.name is not None]
        step = MINUTE * (1 + len(clients) // CLIENTS_A_MINUTE)
        calls = range(self.next_roll_call, time + 1, step) if clients else range(0)
        for call in calls[: self.credit // max(len(clients), 1)]:
            self.happened += chain.from_iterable((call, 0, STAYS, each) for each in clients)
            self.credit -= len(clients)
        self.next_roll_call = time // step * step + step

    def facts(self) -> dict[str, Any]:
        """As JSON. A client id may be a secret, so only its digest is kept."""
        return {
            "connections": [
                (peer.hex(), each.port, each.opened, each.name and _digest(each.name))
                for peer, each in self.by_peer.items()
            ],
            "doubts": [(*rest, [peer.hex() for peer in peers]) for *rest, peers in self.doubts],
            "accused": {address.hex(): count for address, count in self.accused.items()},
            "next_roll_call": self.next_roll_call,
        }

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        raw = bytes.fromhex
        known = [BrokerConnection(raw(peer), *rest) for peer, *rest in facts["connections"]]
        return cls(
            {each.peer: each for each in known},
            {each.peer: each for each in known if each.name is None},
            {each.name: each for each in known if each.name is not None},
            [(due, what, [*map(raw, peers)]) for due, what, peers in facts["doubts"]],
            Counter({raw(address): count for address, count in facts["accused"].items()}),
            next_roll_call=facts["next_roll_call"],
            has_digests=True,
        )


def _digest(name: str) -> str:
    """No client id begins with a zero byte."""
    return name if name[:1] == "\0" else "\0" + hashlib.sha256(name.encode()).hexdigest()[:32]
