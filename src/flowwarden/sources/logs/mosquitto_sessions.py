"""Mosquitto's lines to events. A line names a client id or nobody, so its address is looked up."""

import re
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np
import polars as pl

from flowwarden.records import CLOSED, TCP, Application, EventKind, address_halves
from flowwarden.sources.logs import mosquitto
from flowwarden.sources.logs.address_columns import with_halves
from flowwarden.sources.logs.broker_connections import (
    ACCEPTED,
    BREAKS_PROTOCOL,
    CLOSES,
    CONNECTS,
    IMITATES,
    MALFORMED,
    OPENS,
    PEER,
    PUBLISHES,
    REFUSED,
    STAYS,
    SUBSCRIBES,
    BrokerConnections,
)
from flowwarden.sources.logs.broker_events import (
    BROKER,
    CONNECTION,
    NOT_AUTHORISED,
    OPENING,
    endpoint,
    with_traffic,
)
from flowwarden.sources.logs.mosquitto import ID_CHARACTERS, Verb
from flowwarden.text import SECOND, counted, duration

DISTRUST_SECONDS = 600
MAX_ALIASES = 8
UNNAMED = "<unknown>"
_FIRST_WORDS = {"New", "Client", "Bad", "Received", "Denied", "Dropped", "OpenSSL", "mosquitto"}
_AUTOMATIC_ID = r"^auto-[0-9A-F-]{36}$"  # The client sent an empty one.
# The kind, code and text of each event. None is the text in its line.
_EVENTS = {
    OPENS: (CONNECTION, OPENING, ""),
    CLOSES: (CONNECTION, CLOSED, ""),
    STAYS: (CONNECTION, 0, ""),
    CONNECTS: (EventKind.CONNECT, 0, None),
    ACCEPTED: (EventKind.CONNACK, 0, ""),
    REFUSED: (EventKind.CONNACK, 0, ""),
    PUBLISHES: (EventKind.PUBLISH, 0, None),
    SUBSCRIBES: (EventKind.SUBSCRIBE, 0, None),
    MALFORMED: (EventKind.VIOLATION, 0, "the broker found a packet malformed"),
    BREAKS_PROTOCOL: (EventKind.VIOLATION, 0, "the broker found a protocol error"),
    IMITATES: (EventKind.VIOLATION, 0, "its client id imitates the lines of the broker's log"),
}
# In lower case, unlike the system's "Protocol error", which Mosquitto gives for a fault of TLS.
_REASONS = {
    REFUSED: r"(?:not authori[sz]ed|bad username or password|client banned)\.$",
    MALFORMED: r"malformed packet\.$",
    BREAKS_PROTOCOL: r"protocol error\.$",
}
_PUBLISH, _OPEN, _LOGIN, _END, _FILTER, _TLS_ERROR = (
    Verb[name].value for name in ("PUBLISH", "OPEN", "LOGIN", "END", "FILTER", "TLS_ERROR")
)


@dataclass
class MosquittoSessions:
    """Takes the lines of one broker in their order."""

    connections: BrokerConnections = field(default_factory=BrokerConnections)
    previous: int = Verb.OTHER
    is_in_request: bool = False  # among the filters of a SUBSCRIBE or an UNSUBSCRIBE
    has_bare_echoes: bool = False  # Subscriptions are logged, but not the requests around them.
    has_imitator: bool = False  # a client whose id begins as a line does
    distrust_until: int = 0
    subscriber: str | None = None
    knows_all: bool = False  # of the connected clients, since it saw the broker start

    def events(self, times: pl.Series, lines: pl.Series) -> pl.DataFrame:
        parsed = mosquitto.parse(lines)
        self.connections.expect(len(lines), parsed["name"].drop_nulls())
        return self._taken(parsed, self._follow(times, lines, parsed))

    def overdue(self, until: int, is_end: bool) -> pl.DataFrame | None:
        """The endings that need wait no longer, now that all lines before this time are in."""
        self.connections.settle(until, everything=is_end)
        if not self.connections.happened:
            return None
        return self._taken(mosquitto.parse(pl.Series([""])), {})

    def notes(self) -> list[str]:
        notes = []
        if lines := self.connections.unattributed:
            notes.append(
                f"{counted(lines, 'line')} named a client whose login is not in the log, and could "
                "not be judged; give the log from the broker's start."
            )
        if self.distrust_until:
            notes.append(
                f"A client's id imitated the log's lines, so {duration(DISTRUST_SECONDS)} of them "
                "were not judged; with `log_type all` that cannot happen."
            )
        return notes

    def facts(self) -> dict[str, Any]:
        """As JSON."""
        kept = ("previous", "is_in_request", "has_bare_echoes", "has_imitator", "distrust_until")
        return {name: getattr(self, name) for name in kept} | {
            "connections": self.connections.facts()
        }

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        others = {name: value for name, value in facts.items() if name != "connections"}
        return cls(BrokerConnections.from_facts(facts["connections"]), **others)

    def _follow(self, times: pl.Series, lines: pl.Series, parsed: pl.DataFrame) -> dict[int, str]:
        """Notes what happened. Returns the filters that only this reading finds, by line."""
        known, filters = self.connections, dict[int, str]()
        reasons = (pl.when(pl.col("text").str.contains(p)).then(w) for w, p in _REASONS.items())
        numbers = pl.when(pl.col("verb") == _END).then(pl.coalesce(*reasons, CLOSES))
        columns = parsed.select(times, "verb", "name", numbers.otherwise("number"), "is_unclear")
        rows = zip(_peers(parsed["peer"]), *(column.to_list() for column in columns), strict=True)
        for index, (peer, time, verb, name, number, is_unclear) in enumerate(rows):
            if time < self.distrust_until:
                continue
            if time >= known.next_roll_call:
                known.roll_call(time)
            if known.doubts and time > known.doubts[0][0]:
                known.settle(time)
            previous, self.previous = self.previous, verb
            if self.is_in_request and self._is_of_request(time, index, verb, previous):
                continue
            if is_unclear or (self.has_imitator and self.has_bare_echoes):
                if self._is_echo(time, index, lines[index], filters):
                    self.previous = Verb.OTHER
                    continue
                if verb == _PUBLISH:
                    name = self._publisher(lines[index])
                elif verb == _END and parsed["is_cut"][index] and name not in known.clients:
                    number = REFUSED  # Only a refusal names an id that never logged in.
            if verb == _PUBLISH:
                known.note(time, index, PUBLISHES, name)
            elif verb == _OPEN and peer:
                known.open(time, peer, number)
            elif verb == _LOGIN and peer:
                known.log_in(time, index, peer, name)
                self.has_imitator |= name.partition(" ")[0] in _FIRST_WORDS
                if is_unclear or len(name) == ID_CHARACTERS:
                    ids = _ids(lines[index].partition(" as ")[2], mosquitto.AFTER_LOGIN_ID)
                    known.add_aliases(peer, ids[:MAX_ALIASES])
                    self.knows_all = False  # Two such clients could make us lose one of them.
            elif verb == _END:
                # A client that breaks off TLS can leave half a packet, which Mosquitto blames too.
                self._end(time, peer, name, CLOSES if previous == _TLS_ERROR else number)
            elif verb == Verb.FAULT:
                self._end(time, peer, name, CLOSES)
            elif verb in (Verb.SUBSCRIBE, Verb.UNSUBSCRIBE):
                self.is_in_request, self.subscriber = True, name
            elif verb == Verb.RESTART:
                known.close_all(time)
                self.knows_all, self.has_imitator = True, False
        return filters

    def _end(self, time: int, peer: bytes | None, name: str, what: int) -> None:
        known = self.connections
        if what == REFUSED and not peer:  # It may name the id that was claimed, which is anyone's.
            known.close_unnamed(time, what)
        elif what != REFUSED and name in known.clients:
            known.close(time, known.clients[name], what)
        elif peer and (peer in known.by_peer or what != CLOSES):
            known.close(time, known.by_peer.get(peer) or known.open(time, peer), what)
        elif name == UNNAMED:
            known.close_unnamed(time, what)
        elif what != CLOSES:
            known.unattributed += 1

    def _is_of_request(self, time: int, index: int, verb: int, previous: int) -> bool:
        """Each filter has a line, and then perhaps one with the id, which may read as anything."""
        if verb == _FILTER and self.subscriber is not None:
            self.connections.note(time, index, SUBSCRIBES, self.subscriber)
        elif verb != _FILTER and previous == _FILTER:
            self.previous = Verb.OTHER
        self.is_in_request = _FILTER in (verb, previous)
        return self.is_in_request

    def _is_echo(self, time: int, index: int, line: str, filters: dict[int, str]) -> bool:
        """Whether it is from `log_type subscribe` or `unsubscribe`, which begin with an id."""
        known = self.connections
        for name in filter(known.clients.__contains__, _ids(line, " ")):
            if qos := re.match(mosquitto.AFTER_SUBSCRIBER_ID, rest := line[len(name) :]):
                self.has_bare_echoes, filters[index] = True, rest[qos.end() :]
                known.note(time, index, SUBSCRIBES, name)
                return True
            if len(name) == ID_CHARACTERS:
                return True
            if self.has_bare_echoes and name.partition(" ")[0] in _FIRST_WORDS:
                # With `log_type unsubscribe` this client can write any line at all.
                known.note(time, 0, IMITATES, name)
                known.close_all(time)
                self.knows_all = self.has_imitator = False
                self.distrust_until = time + DISTRUST_SECONDS * SECOND
                return True
        # It may also be the subscription of a client that logged in before the log begins.
        may_be = self.has_bare_echoes and not self.knows_all
        return may_be and bool(re.search(mosquitto.AFTER_SUBSCRIBER_ID, line))

    def _publisher(self, line: str) -> str | None:
        """The longest id that is connected, since only a client's own id can lengthen it.

        A topic that imitates the line looks the same as the id of a client that we do not know.
        """
        rest = line.partition(" from ")[2]
        names = _ids(rest, mosquitto.AFTER_PUBLISHER_ID)
        is_imitation = len(re.findall(mosquitto.AFTER_PUBLISHER_ID, rest)) > 1
        names = names[:1] if is_imitation and not self.knows_all else names
        return next((name for name in names if name in self.connections.clients), None)

    def _taken(self, parsed: pl.DataFrame, filters: dict[int, str]) -> pl.DataFrame:
        """What has happened, as `log_events` keeps events."""
        times, lines, whats, connections = (self.connections.happened[n::4] for n in range(4))
        self.connections.happened.clear()
        peers = np.frombuffer(b"".join([each.peer for each in connections]), PEER)
        if filters:
            texts = parsed["text"].clone().scatter(list(filters), list(filters.values()))
            parsed = parsed.with_columns(texts)
        table = pl.DataFrame(
            [_EVENTS[what] for what in sorted(_EVENTS)], ["kind", "code", "fixed"], orient="row"
        )
        what = pl.Series("what", whats, pl.UInt8)
        frame = pl.DataFrame(
            [
                pl.Series("start", times, pl.Int64),
                pl.Series("dst_port", [each.port for each in connections], pl.UInt16, strict=False),
                *(pl.Series(name, peers[name]) for name in PEER.names or ()),
                pl.Series("opened", [each.opened for each in connections], pl.Int64),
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
            *(PEER.names or ()),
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
            .when(pl.col("what") == CLOSES)
            .then(pl.col("start") - pl.col("opened"))
            .otherwise((pl.col("what") == REFUSED) * NOT_AUTHORISED),
            text=pl.coalesce("fixed", pl.when(is_login).then(client_id).otherwise("text")),
            detail=pl.when(is_login).then("text").cast(pl.Binary),
        )
        return with_traffic(events, PEER.names or ())


def _ids(text: str, after: str) -> list[str]:
    """The client ids with which this text may begin, the longest first."""
    ends = [found.start() for found in re.finditer(after, text)]
    ends += [ID_CHARACTERS] * (len(text) > mosquitto.LONGEST_WHOLE_LINE)
    return [text[:end] for end in sorted({min(end, ID_CHARACTERS) for end in ends}, reverse=True)]


def _peers(text: pl.Series) -> list[bytes | None]:
    """Each `address:port` as a `PEER`."""
    indexes = text.is_not_null().arg_true()
    ends = (
        text.drop_nulls().to_frame("peer").select(**endpoint(pl.col("peer")), dst_ip=pl.lit(BROKER))
    )
    ends = with_halves(ends).select(PEER.names)
    peers = np.zeros(ends.height, PEER)
    for column in ends.fill_null(0):
        peers[column.name] = column.to_numpy()
    is_whole = ends["src_low"].is_not_null() & ends["src_port"].is_not_null()
    found = np.full(len(text), None)
    found[indexes.filter(is_whole).to_numpy()] = peers[is_whole.to_numpy()].view(
        np.dtype((np.void, PEER.itemsize))
    )
    return cast(list[bytes | None], found.tolist())
