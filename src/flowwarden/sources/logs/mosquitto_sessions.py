"""Mosquitto's lines to events. A line names a client id or nobody, so its address is looked up."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, cast

import numpy as np
import polars as pl

from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT
from flowwarden.records import CLOSED, TCP, Application, EventKind, address_halves
from flowwarden.sources.logs import mosquitto
from flowwarden.sources.logs.addresses import with_halves
from flowwarden.sources.logs.broker_events import (
    BROKER,
    CONNECTION,
    NOT_AUTHORISED,
    OPENING,
    endpoint,
    with_traffic,
)
from flowwarden.sources.logs.mosquitto import ID_CHARACTERS, Verb
from flowwarden.sources.timeline.flow_record import NEVER
from flowwarden.text import SECOND, counted, duration

MAX_CONNECTIONS = 1 << 19
LOGIN_SECONDS = 2  # that an unnamed ending waits for the other new connections to log in
PENDING_SECONDS = 120  # Mosquitto itself gives up on a silent connection after 90.
DISTRUST_SECONDS = 600
MAX_CANDIDATES, MAX_ACCUSED = 32, 10_000
# Connected clients show as active each minute, or less often if there are more than this. Those
# rows are paid for out of a credit, so that the work is bounded by the number of lines.
CLIENTS_A_MINUTE = 1000
MOST_CREDIT, CREDIT_FOR_A_LINE = 1 << 21, 16
MINUTE = 60 * SECOND
UNNAMED = "<unknown>"
_PEER = np.dtype([("src_high", "u8"), ("src_low", "u8"), ("src_port", "u2")])
_RAW_PEER, _ADDRESS_BYTES = np.dtype((np.void, _PEER.itemsize)), 16
_FIRST_WORDS = {"New", "Client", "Bad", "Received", "Denied", "Dropped", "OpenSSL", "mosquitto"}
_AUTOMATIC_ID = r"^auto-[0-9A-F-]{36}$"  # The client sent an empty one.

# What can happen to a connection: the kind, code and text of its event.
_HAPPENINGS = (
    (CONNECTION, OPENING, ""),
    (CONNECTION, CLOSED, ""),
    (EventKind.CONNECT, 0, None),
    (EventKind.CONNACK, 0, ""),
    (EventKind.CONNACK, 0, ""),
    (EventKind.PUBLISH, 0, None),
    (EventKind.SUBSCRIBE, 0, None),
    (EventKind.VIOLATION, 0, "the broker found a packet malformed"),
    (EventKind.VIOLATION, 0, "the broker found a protocol error"),
    (EventKind.VIOLATION, 0, "its client id imitates the lines of the broker's log"),
    (CONNECTION, 0, ""),
)
OPENS, CLOSES, CONNECTS, ACCEPTED, REFUSED, PUBLISHES, SUBSCRIBES = range(7)
MALFORMED, BREAKS_PROTOCOL, IMITATES, STAYS = range(7, 11)
# In lower case, unlike the system's "Protocol error", which Mosquitto gives for a fault of TLS.
_REASONS = {
    REFUSED: "(?:not authori[sz]ed|bad username or password|client banned)",
    MALFORMED: "malformed packet",
    BREAKS_PROTOCOL: "protocol error",
}


@dataclass(slots=True, eq=False)
class Connection:
    peer: bytes  # a `_PEER`
    port: int  # the broker's
    opened: int
    name: str | None = None  # its client id, once it has logged in


@dataclass
class Memory:
    """What the last lines mean for the next."""

    previous: int = Verb.OTHER
    is_in_request: bool = False  # among the filters of a SUBSCRIBE or an UNSUBSCRIBE
    subscriber: str | None = None
    has_seen_start: bool = False  # so that every connected client is known
    has_bare_echoes: bool = False  # Subscriptions are logged, but not the requests around them.
    has_imitator: bool = False  # a client whose id begins as a line does
    distrust_until: int = 0
    unattributed: int = 0
    next_roll_call: int = 0
    credit: int = MOST_CREDIT
    has_digests: bool = False  # in place of some client ids, since a checkpoint


@dataclass
class MosquittoSessions:
    """Takes the lines of one broker in their order."""

    connections: dict[bytes, Connection] = field(default_factory=dict)
    pending: dict[bytes, Connection] = field(default_factory=dict)  # not yet logged in
    clients: dict[str, Connection] = field(default_factory=dict)
    # Unnamed endings: when each is due, what happened, and to which peers it may have.
    doubts: list[tuple[int, int, list[bytes]]] = field(default_factory=list)
    accused: Counter[bytes] = field(default_factory=Counter)  # by address
    memory: Memory = field(default_factory=Memory)
    _happened: list[Any] = field(default_factory=list)  # time, line, what, connection; and again

    def events(self, times: pl.Series, lines: pl.Series) -> pl.DataFrame:
        parsed = mosquitto.parse(lines)
        self.memory.credit = min(self.memory.credit + CREDIT_FOR_A_LINE * len(lines), MOST_CREDIT)
        if self.memory.has_digests:
            self._recognise(parsed["name"])
        filters = self._follow(times.to_list(), lines, parsed)
        return self._taken(parsed, filters)

    def overdue(self, until: int, is_end: bool) -> pl.DataFrame | None:
        """The endings that need wait no longer, now that all lines before this time are in."""
        if is_end:
            self.doubts = [(min(due, until - 1), *rest) for due, *rest in self.doubts]  # type: ignore[misc]
        self._settle(until)
        if not self._happened:
            return None
        return self._taken(mosquitto.parse(pl.Series([""])), {})

    def notes(self) -> list[str]:
        notes = []
        if self.memory.unattributed:
            notes.append(
                f"{counted(self.memory.unattributed, 'line')} named a client whose login is not in "
                "the log, and could not be judged; give the log from the broker's start."
            )
        if self.memory.distrust_until:
            notes.append(
                f"A client's id imitated the log's lines, so {duration(DISTRUST_SECONDS)} of them "
                "were not judged; with `log_type all` that cannot happen."
            )
        return notes

    def _follow(self, times: list[int], lines: pl.Series, parsed: pl.DataFrame) -> dict[int, str]:
        """Notes what happened. Returns the filters that only this reading finds, by line."""
        memory, clients, happened = self.memory, self.clients, self._happened
        outcome = pl.coalesce(
            *(
                pl.when(pl.col("text").str.contains(rf"{r}\.$")).then(w)
                for w, r in _REASONS.items()
            ),
            CLOSES,
        )
        numbers = pl.when(pl.col("verb") == Verb.END.value).then(outcome).otherwise("number")
        columns = parsed.select("verb", "name", numbers, "is_unclear")
        rows = zip(times, _peers(parsed["peer"]), *(c.to_list() for c in columns), strict=True)
        publish, open_, login, end, filter_ = (
            verb.value for verb in (Verb.PUBLISH, Verb.OPEN, Verb.LOGIN, Verb.END, Verb.FILTER)
        )
        tls_error = Verb.TLS_ERROR.value
        filters: dict[int, str] = {}
        for index, (time, peer, verb, name, number, is_unclear) in enumerate(rows):
            if time < memory.distrust_until:
                continue
            if time >= memory.next_roll_call:
                self._roll_call(time)
            if self.doubts and time > self.doubts[0][0]:
                self._settle(time)
            previous, memory.previous = memory.previous, verb
            if memory.is_in_request:
                if verb == filter_:
                    if memory.subscriber is not None:
                        self._note(time, index, SUBSCRIBES, clients.get(memory.subscriber))
                    continue
                if previous == filter_:  # The id and the filter again, which may read as anything.
                    memory.previous = Verb.OTHER
                    continue
                memory.is_in_request = False
            if is_unclear or (memory.has_imitator and memory.has_bare_echoes):
                line = lines[index]
                if self._is_echo(time, index, line, filters):
                    memory.previous = Verb.OTHER
                    continue
                if verb == publish:
                    name = self._publisher(line)
                elif verb == end and parsed["is_cut"][index] and name not in clients:
                    number = REFUSED  # Only a refusal names an id that never logged in.
            if verb == publish:
                if connection := clients.get(name):
                    happened += time, index, PUBLISHES, connection
                else:
                    memory.unattributed += 1
            elif verb == open_ and peer:
                self._open(time, peer, number)
            elif verb == login and peer:
                self._log_in(time, index, peer, name, lines[index] if is_unclear else "")
            elif verb == end:
                # A client that breaks off TLS can leave half a packet, which Mosquitto blames too.
                self._end(time, peer, name, CLOSES if previous == tls_error else number)
            elif verb == Verb.FAULT:
                self._end(time, peer, name, CLOSES)
            elif verb in (Verb.SUBSCRIBE, Verb.UNSUBSCRIBE):
                memory.is_in_request, memory.subscriber = True, name
            elif verb == Verb.RESTART:
                self._restart(time)
        return filters

    def _roll_call(self, time: int) -> None:
        """A client that is still connected is alive, or its keep-alive would have run out."""
        memory, clients = self.memory, self.clients.values()
        step = MINUTE * (1 + len(clients) // CLIENTS_A_MINUTE)
        calls = range(memory.next_roll_call, time + 1, step) if clients else range(0)
        for call in calls[: memory.credit // max(len(clients), 1)]:
            self._happened += chain.from_iterable((call, 0, STAYS, each) for each in clients)
            memory.credit -= len(clients)
        memory.next_roll_call = time // step * step + step

    def _recognise(self, names: pl.Series) -> None:
        for name in names.drop_nulls().unique(maintain_order=True):
            if name not in self.clients and (known := self.clients.pop(_digest(name), None)):
                known.name, self.clients[name] = name, known

    def _note(self, time: int, index: int, what: int, connection: Connection | None) -> None:
        if connection:
            self._happened += time, index, what, connection
        else:
            self.memory.unattributed += 1

    def _open(self, time: int, peer: bytes, port: int) -> Connection:
        connections, pending = self.connections, self.pending
        if peer in connections:
            self._close(time, connections[peer])
        if len(connections) >= MAX_CONNECTIONS:
            for old in list(islice(connections.values(), MAX_CONNECTIONS // 16)):
                self._close(time, old)
        connection = connections[peer] = pending[peer] = Connection(peer, port, time)
        self._happened += time, 0, OPENS, connection
        return connection

    def _log_in(self, time: int, index: int, peer: bytes, name: str, unclear_line: str) -> None:
        # No line tells of a new connection over WebSockets.
        connection = self.pending.get(peer) or self._open(time, peer, MQTT_PORT)
        del self.pending[peer]
        if name in self.clients:
            self._close(time, self.clients[name])
        connection.name, self.clients[name] = name, connection
        self._happened += time, index, CONNECTS, connection, time, 0, ACCEPTED, connection
        if name.partition(" ")[0] in _FIRST_WORDS:
            self.memory.has_imitator = True
        if unclear_line and len(self.clients) < MAX_CONNECTIONS:
            for other in _ids(unclear_line.partition(" as ")[2], mosquitto.AFTER_LOGIN_ID)[:8]:
                self.clients.setdefault(other, connection)

    def _end(self, time: int, peer: bytes | None, name: str, what: int) -> None:
        if what == REFUSED and not peer:  # It may name the id that was claimed, which is anyone's.
            self._end_unnamed(time, what)
        elif what != REFUSED and name in self.clients:
            self._close(time, self.clients[name], what)
        elif peer and (peer in self.connections or what != CLOSES):
            self._close(time, self.connections.get(peer) or self._open(time, peer, MQTT_PORT), what)
        elif name == UNNAMED:
            self._end_unnamed(time, what)
        elif what != CLOSES:
            self.memory.unattributed += 1

    def _close(self, time: int, connection: Connection, what: int = CLOSES) -> None:
        if self.connections.get(connection.peer) is not connection:
            return  # Only another reading of its id was left.
        del self.connections[connection.peer]
        if connection.name is None:
            del self.pending[connection.peer]
        elif self.clients.get(connection.name) is connection:
            del self.clients[connection.name]
        if what != CLOSES:
            self._happened += time, 0, what, connection
        self._happened += time, 0, CLOSES, connection

    def _end_unnamed(self, time: int, what: int) -> None:
        """It is about one of the connections that have not logged in."""
        while self.pending:
            oldest = next(iter(self.pending.values()))
            if oldest.opened >= time - PENDING_SECONDS * SECOND:
                break
            self._close(time, oldest)
        peers = list(islice(reversed(self.pending), MAX_CANDIDATES))
        if len(peers) > 1 and len({peer[:_ADDRESS_BYTES] for peer in peers}) > 1:
            self.doubts.append((time + LOGIN_SECONDS * SECOND, what, peers))
        else:
            self._blame(time, what, peers[:1])

    def _settle(self, time: int) -> None:
        due = next((n for n, doubt in enumerate(self.doubts) if doubt[0] >= time), len(self.doubts))
        for deadline, what, peers in self.doubts[:due]:
            self._blame(deadline, what, [peer for peer in peers if peer in self.pending])
        del self.doubts[:due]

    def _blame(self, time: int, what: int, peers: list[bytes]) -> None:
        """An offence goes to whoever has offended most, else to the latest; a plain end, least."""
        if not peers:
            self.memory.unattributed += what != CLOSES
            return
        choose = min if what == CLOSES else max
        peer = choose(peers, key=lambda peer: self.accused[peer[:_ADDRESS_BYTES]])
        if what != CLOSES:
            if len(self.accused) >= MAX_ACCUSED:
                self.accused.clear()
            self.accused[peer[:_ADDRESS_BYTES]] += 1
        self._close(time, self.pending[peer], what)

    def _restart(self, time: int) -> None:
        self.doubts = [(time, what, peers) for _, what, peers in self.doubts]
        self._settle(NEVER)
        for connection in list(self.connections.values()):
            self._close(time, connection)
        self.clients.clear()
        self.memory.has_seen_start = True
        self.memory.has_imitator = self.memory.has_digests = False

    def _is_echo(self, time: int, index: int, line: str, filters: dict[int, str]) -> bool:
        """Whether it is from `log_type subscribe` or `unsubscribe`, which begin with an id."""
        memory = self.memory
        for name in _ids(line, " "):
            if not (connection := self.clients.get(name)):
                continue
            rest = line[len(name) :]
            if re.match(mosquitto.AFTER_SUBSCRIBER_ID, rest):
                memory.has_bare_echoes, filters[index] = True, rest[3:]
                self._note(time, index, SUBSCRIBES, connection)
                return True
            if len(name) == ID_CHARACTERS:
                return True
            if memory.has_bare_echoes and name.partition(" ")[0] in _FIRST_WORDS:
                # With `log_type unsubscribe` this client can write any line at all.
                self._note(time, 0, IMITATES, connection)
                self._restart(time)
                memory.has_seen_start, memory.distrust_until = (
                    False,
                    time + DISTRUST_SECONDS * SECOND,
                )
                return True
        # It may also be the subscription of a client that logged in before the log begins.
        may_be = memory.has_bare_echoes and not memory.has_seen_start
        return may_be and bool(re.search(mosquitto.AFTER_SUBSCRIBER_ID, line))

    def _publisher(self, line: str) -> str | None:
        """The longest id that is connected: only its own id can make a client's line unclear.

        Its topic can too, but that looks the same as the id of a client that we do not know.
        """
        rest = line.partition(" from ")[2]
        names = _ids(rest, mosquitto.AFTER_PUBLISHER_ID)
        is_imitation = len(re.findall(mosquitto.AFTER_PUBLISHER_ID, rest)) > 1
        names = names[:1] if is_imitation and not self.memory.has_seen_start else names
        return next((name for name in names if name in self.clients), None)

    def _taken(self, parsed: pl.DataFrame, filters: dict[int, str]) -> pl.DataFrame:
        """What has happened, as `log_events` keeps events."""
        times, lines, whats, connections = (self._happened[n::4] for n in range(4))
        self._happened.clear()
        peers = np.frombuffer(b"".join([each.peer for each in connections]), _PEER)
        if filters:
            texts = parsed["text"].clone().scatter(list(filters), list(filters.values()))
            parsed = parsed.with_columns(texts)
        table = pl.DataFrame(_HAPPENINGS, ["kind", "code", "fixed"], orient="row")
        what = pl.Series("what", whats, pl.UInt8)
        frame = pl.DataFrame(
            [
                pl.Series("start", times, pl.Int64),
                pl.Series("dst_port", [each.port for each in connections], pl.UInt16, strict=False),
                *(pl.Series(name, peers[name]) for name in _PEER.names or ()),
                what,
                *table[what],
                *parsed.select("name", "text", "number", "retain")[
                    pl.Series(lines, dtype=pl.UInt32)
                ],
            ]
        )
        is_login, is_publish = pl.col("what") == CONNECTS, pl.col("what") == PUBLISHES
        client_id = pl.col("name").str.replace(_AUTOMATIC_ID, "")
        high, low = address_halves(BROKER)
        events = frame.select(
            "start",
            *(_PEER.names or ()),
            "dst_port",
            dst_high=pl.lit(high, pl.UInt64),
            dst_low=pl.lit(low, pl.UInt64),
            protocol=TCP,
            application=Application.MQTT.value,
            kind=pl.col("kind").cast(pl.UInt8),
            from_client=pl.col("kind") != EventKind.CONNACK.value,
            code=pl.when(is_publish).then("retain").otherwise("code").cast(pl.UInt32),
            value=pl.when(is_login | is_publish)
            .then("number")
            .otherwise((pl.col("what") == REFUSED) * NOT_AUTHORISED),
            text=pl.coalesce("fixed", pl.when(is_login).then(client_id).otherwise("text")),
            detail=pl.when(is_login).then("text").cast(pl.Binary),
        )
        return with_traffic(events, _PEER.names or ())

    def facts(self) -> dict[str, Any]:
        """As JSON. A client id may be a secret, so only its digest is kept."""
        memory = replace(self.memory, has_digests=True, has_seen_start=False, subscriber=None)
        return {
            "connections": [
                (peer.hex(), each.port, each.opened, each.name and _digest(each.name))
                for peer, each in self.connections.items()
            ],
            "doubts": [(*rest, [peer.hex() for peer in peers]) for *rest, peers in self.doubts],
            "accused": {address.hex(): count for address, count in self.accused.items()},
            "memory": vars(memory),
        }

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> "MosquittoSessions":
        raw = bytes.fromhex
        known = {raw(peer): Connection(raw(peer), *rest) for peer, *rest in facts["connections"]}
        return cls(
            known,
            {peer: each for peer, each in known.items() if each.name is None},
            {each.name: each for each in known.values() if each.name is not None},
            [(due, what, [*map(raw, peers)]) for due, what, peers in facts["doubts"]],
            Counter({raw(address): count for address, count in facts["accused"].items()}),
            Memory(**facts["memory"]),
        )


def _digest(name: str) -> str:
    """No client id begins with a zero byte."""
    return name if name[:1] == "\0" else "\0" + hashlib.sha256(name.encode()).hexdigest()[:32]


def _ids(text: str, after: str) -> list[str]:
    """The client ids with which this text may begin, the longest first."""
    ends = [found.start() for found in re.finditer(after, text)]
    ends += [ID_CHARACTERS] * (len(text) > mosquitto.LONGEST_WHOLE_LINE)
    return [text[:end] for end in sorted({min(end, ID_CHARACTERS) for end in ends}, reverse=True)]


def _peers(text: pl.Series) -> list[bytes | None]:
    """Each `address:port` as a `_PEER`."""
    indexes = text.is_not_null().arg_true()
    ends = (
        text.drop_nulls().to_frame("peer").select(**endpoint(pl.col("peer")), dst_ip=pl.lit(BROKER))
    )
    ends = with_halves(ends).select(_PEER.names)
    peers = np.zeros(ends.height, _PEER)
    for column in ends.fill_null(0):
        peers[column.name] = column.to_numpy()
    is_whole = ends["src_low"].is_not_null() & ends["src_port"].is_not_null()
    found = np.full(len(text), None)
    found[indexes.filter(is_whole).to_numpy()] = peers[is_whole.to_numpy()].view(_RAW_PEER)
    return cast(list[bytes | None], found.tolist())
