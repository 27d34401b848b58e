"""Contact with something on one of the site's lists: begun by its devices, or successful."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents.evidence_table import Evidence
from flowwarden.incidents.incident import SEVERITIES, Reason
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.incidents.parties import PRIVATE
from flowwarden.incidents.sample_flows import sample_flow
from flowwarden.network.addresses import network_prefix
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import observed, parties, quoted
from flowwarden.network.finding import HIGH, LOW, MEDIUM, Finding
from flowwarden.network.indicators.indicator_index import IndicatorIndex, Listing
from flowwarden.network.indicators.indicator_lists import JA4_SIZE
from flowwarden.network.indicators.resolvers import Resolvers
from flowwarden.records import (
    ANSWERED,
    ARP,
    MIDSTREAM,
    OPENED,
    REFUSED,
    TCP,
    UDP,
    Batch,
    EventKind,
    address_text,
)
from flowwarden.text import DAY, SECOND

HOLD = 3600  # seconds; a device that calls home every few minutes is one incident
RETOLD_EVERY = 60
MAX_TOLD = 100_000
MAX_ALIASES = 1000  # names, and clients of each
MAX_CACHED = 1 << 16
# Lists of bogons hold these, but they are nobody's address.
_NOBODY = ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8")
_ENDS = ("src_high", "src_low", "dst_high", "dst_low")
_DNS_PORTS = (53, 853)
_NAMED = {
    EventKind.DNS_ALIAS: (MEDIUM, "looked up"),
    EventKind.DNS_QUESTION: (MEDIUM, "looked up"),
    EventKind.TLS_HELLO: (HIGH, "opened a TLS connection to"),
    EventKind.HTTP_REQUEST: (HIGH, "sent an HTTP request to"),
}
INDICATOR = Kind(
    "indicator",
    "contact with a listed address or name",
    advice=(
        "Check how old the entry is, and why it was listed: addresses change hands.",
        "If your device began the contact, take it off the network and see what runs on it.",
        "If the listed host got in, see in that service's log what it did.",
    ),
    category="Misc Attack",
    technique=Technique("T1071", "Application Layer Protocol"),
)
# By level. A list that has a severity of its own uses that row for all its contacts.
ROWS = tuple(
    Evidence(name, doc, INDICATOR, level, hold=HOLD)
    for name, level, doc in (
        (
            "listed_trace",
            LOW,
            "A listed host's ping is answered, or a resolver passes on a lookup of a listed name.",
        ),
        (
            "listed_attempt",
            MEDIUM,
            "A device looks up or tries a listed peer, answers one, or has a listed fingerprint.",
        ),
        ("listed_contact", HIGH, "A device reaches a listed address or name."),
    )
)


@dataclass
class ToldContacts:
    minutes: dict[str, int] = field(default_factory=dict)  # in which each was last reported
    # By the name asked and then the client: when it was told of a listed CNAME, and which.
    aliases: dict[str, dict[str, tuple[int, str]]] = field(default_factory=dict)
    resolvers: dict[str, int] = field(default_factory=dict)  # when each first answered a device


class IndicatorContacts(Detection):
    name = "indicators"
    evidence = ROWS

    def __init__(self, index: IndicatorIndex | None = None) -> None:
        self.state: ToldContacts = ToldContacts()
        self._index = index or IndicatorIndex()
        self._rechecks_old_flows = False
        self._resolvers = Resolvers()
        self._asked_of: dict[tuple[str, str], int] = {}  # the tick, by resolver and listed entry

    def use(self, index: IndicatorIndex) -> None:
        """A connection may be older than the entry that lists its end."""
        self._index, self._rechecks_old_flows = index, True
        self.on_model()

    def on_model(self) -> None:
        self._of_address = lru_cache(MAX_CACHED)(
            partial(IndicatorContacts._look_up, weakref.proxy(self))
        )
        self._of_domain = lru_cache(MAX_CACHED)(self._index.of_domain)
        self._own = [network_prefix(each) for each in (*PRIVATE, *self.knowledge.site.networks)]

    def on_batch(self, batch: Batch) -> list[Finding]:
        found: list[Finding] = []
        if self._index.has_addresses or self._index.has_domains:
            self._resolvers.note(batch, self.state.resolvers, self._may_be_ours)
        if self._index.has_addresses:
            found += self._by_address(batch.activity)
        if self._index.has_domains:
            found += self._by_name(batch)
        if len(self._index.fingerprints):
            found += self._by_fingerprint(batch)
        return sorted(found, key=lambda finding: (finding.tick, finding.start, finding.lead))

    def rewind(self) -> None:
        self.state.minutes.clear()
        self._asked_of.clear()

    def _by_address(self, activity: np.ndarray) -> Iterator[Finding]:
        marks = activity["marks"]
        is_answered = marks & ANSWERED > 0
        if self._rechecks_old_flows:
            is_lively = (activity["src_packets"] > 0) & (activity["dst_packets"] > 0)
            is_answered |= is_lively & (activity["age"] > RETOLD_EVERY * SECOND) & (marks == 0)
        # Without a handshake or an answer, the end that we take for the client may not be.
        is_begun = is_answered | (marks & (OPENED | MIDSTREAM) == OPENED)
        for end, is_contact in (("dst", is_begun), ("src", is_answered)):
            indexes = np.flatnonzero(is_contact)
            high, low = activity[f"{end}_high"][indexes], activity[f"{end}_low"][indexes]
            indexes = indexes[self._index.may_hold(high, low)]
            indexes = indexes[~_is_no_contact(activity[indexes])]
            for index in _first_of_each(activity, indexes, is_answered[indexes]):
                yield from self._contact(activity[index], end, bool(is_answered[index]))

    def _contact(self, row: np.void, end: str, is_answered: bool) -> Iterator[Finding]:
        client, server = _addresses(row)
        listing = self._of_address(int(row[f"{end}_high"]) << 64 | int(row[f"{end}_low"]))
        if not listing or not self._may_be_ours(client if end == "dst" else server):
            return
        has_ports = row["protocol"] in (TCP, UDP)
        reached = f"{server}, port {row['dst_port']}" if has_ports else server
        if end == "dst":
            level = HIGH if is_answered and has_ports else MEDIUM
            deed = f"{'reached' if is_answered else 'tried to reach'} {reached}"
        else:
            level, deed = MEDIUM if has_ports else LOW, f"was answered by {reached}"
        time = int(row["first"])
        is_relayed = end == "dst" and row["dst_port"] in _DNS_PORTS and self._relays(client, time)
        yield from self._finding(row, time, listing, None if is_relayed else level, deed)

    def _relays(self, address: str, time: int) -> bool:
        has_answered = self.state.resolvers.get(address, time) < time
        return has_answered or self._resolvers.was_just_asked(address, time)

    def _look_up(self, number: int) -> Listing | None:
        """Many lists hold the private networks whole. That does not make the site's devices bad."""
        if any(number >> bits == prefix for bits, prefix in map(network_prefix, _NOBODY)):
            return None
        own = min((bits for bits, prefix in self._own if number >> bits == prefix), default=128)
        listings = self._index.of_address(number)
        return next((each for each in listings if each.host_bits < max(own, 1)), None)

    def _may_be_ours(self, address: str) -> bool:
        """Where the site has not said which networks are its own, any address may be."""
        declared = self.knowledge.site.networks
        has_family = any((":" in network) == (":" in address) for network in declared)
        return not has_family or self.knowledge.is_inside(address)

    def _by_name(self, batch: Batch) -> Iterator[Finding]:
        events = batch.events
        indices = np.flatnonzero(np.isin(events["kind"], list(_NAMED)))
        hashes = events["text_hash"][indices]
        distinct, firsts = np.unique(hashes, return_index=True)
        spans = events["text_start"][indices[firsts]], events["text_size"][indices[firsts]]
        names = [_text(batch, *span) for span in zip(*(s.tolist() for s in spans), strict=True)]
        is_listed = np.array([bool(self._of_domain(name)) for name in names], bool)
        aliases = indices[events["kind"][indices] == EventKind.DNS_ALIAS]
        aliases = aliases[np.isin(events["text_hash"][aliases], distinct[is_listed])]
        asked = {_detail(batch, row) for row in events[aliases]}
        is_listed |= np.array([name in asked or name in self.state.aliases for name in names], bool)
        indices = indices[np.isin(hashes, distinct[is_listed])]
        # A name that is listed only as an alias counts from the answer on, so keep each tick's.
        more = (events[name][indices] for name in ("kind", "text_hash", "tick"))
        for row in events[np.union1d(_first_of_each(events, indices, *more), aliases)]:
            if self._may_be_ours(_addresses(row)[0]):
                yield from self._named(batch, row)

    def _named(self, batch: Batch, row: np.void) -> Iterator[Finding]:
        (client, server), kind, time = _addresses(row), EventKind(row["kind"]), int(row["time"])
        name = listed = _text(batch, int(row["text_start"]), int(row["text_size"]))
        if kind == EventKind.DNS_ALIAS:
            name = _detail(batch, row)
            if not self._of_domain(listed) or self._of_domain(name):
                return
            clients = self.state.aliases.get(name, {})
            put_newest(clients, client, (time, listed), MAX_ALIASES)
            put_newest(self.state.aliases, name, clients, MAX_ALIASES)
        elif kind != EventKind.DNS_QUESTION and not self._of_domain(name):
            told_at, alias = self.state.aliases.get(name, {}).get(client, (0, name))
            listed = alias if time - told_at < DAY else name
        if not (listing := self._of_domain(listed)):
            return
        level, verb = _NAMED[kind]
        deed = f"{verb} {quoted(name)}" + f", an alias of {quoted(listed)}" * (listed != name)
        is_lookup = kind in (EventKind.DNS_QUESTION, EventKind.DNS_ALIAS)
        is_relayed = is_lookup and self._relays(client, time)
        if is_lookup:
            put_newest(self._asked_of, (server, listing.entry), int(row["tick"]), MAX_TOLD)
        if is_relayed and self._is_reported_of_asker(row, listing):
            return
        for finding in self._finding(row, time, listing, None if is_relayed else level, deed):
            if is_lookup:
                finding.looked_up = listed
            else:
                finding.names = {server: name}
            yield finding

    def _is_reported_of_asker(self, row: np.void, listing: Listing) -> bool:
        """Whether a resolver's lookup is that of a device which is seen to ask it."""
        resolver = _addresses(row)[0]
        if row["kind"] == EventKind.DNS_ALIAS:  # The device is about to get the same answer.
            return self._resolvers.was_just_asked(resolver, int(row["time"]))
        return int(row["tick"]) - self._asked_of.get((resolver, listing.entry), 0) < RETOLD_EVERY

    def _by_fingerprint(self, batch: Batch) -> Iterator[Finding]:
        events = batch.events
        is_hello = (events["kind"] == EventKind.TLS_HELLO) & (events["detail_size"] == JA4_SIZE)
        indexes = np.flatnonzero(is_hello)
        letters = batch.text[events["detail_start"][indexes, None] + np.arange(JA4_SIZE)]
        seen, listed = letters.view(f"S{JA4_SIZE}").ravel(), self._index.fingerprints
        is_listed = listed[np.searchsorted(listed, seen) % len(listed)] == seen
        which = np.searchsorted(listed, seen[is_listed])
        for row in events[_first_of_each(events, indexes[is_listed], which)]:
            listing = self._index.of_fingerprint(_text(batch, int(row["detail_start"]), JA4_SIZE))
            deed = f"opened a TLS connection to {_addresses(row)[1]} with a known fingerprint"
            yield from self._finding(row, int(row["time"]), listing, MEDIUM, deed)

    def _finding(
        self, row: np.void, time: int, listing: Listing, level: int | None, deed: str
    ) -> Iterator[Finding]:
        """With no level it is a resolver's deed, which is low: a device behind it is the cause."""
        (client, server), tick = _addresses(row), int(row["tick"])
        service = int(row["protocol"]), int(row["dst_port"])
        told, key = self.state.minutes, f"{client} {server} {service} {deed}"
        if told.get(key) == tick // RETOLD_EVERY:
            return
        if len(told) >= MAX_TOLD:
            told.clear()
        told[key] = tick // RETOLD_EVERY
        text = f"{client} {deed}. {listing.entry} is listed in {listing.list.name}."
        if level is None:
            level, text = LOW, f"{text} As a resolver, it may have done so for another device."
        elif listing.list.severity:
            level = SEVERITIES.index(listing.list.severity)
        reason = Reason(f"indicator:{listing.entry}", 1, 0, text, "fact", client)
        finding = observed(ROWS[level], tick, reason, (time, time))
        finding.targets, finding.services = parties(server), {service}
        ports = int(row["src_port"]), service[1]
        finding.flows = [sample_flow(time, (client, server), ports, service[0])]
        yield finding


def _is_no_contact(rows: np.ndarray) -> np.ndarray:
    """A reply that nobody asked for, such as backscatter, makes its receiver look like a client."""
    is_new_reply = (rows["marks"] & OPENED > 0) & (rows["dst_packets"] > 0)
    is_unfinished = (rows["protocol"] == TCP) & (rows["marks"] & (ANSWERED | REFUSED) == 0)
    return (rows["protocol"] == ARP) | (is_new_reply & (is_unfinished | (rows["src_packets"] == 0)))


def _first_of_each(records: np.ndarray, indexes: np.ndarray, *more: np.ndarray) -> np.ndarray:
    """Of the indexes that agree in their ends, their service, their minute and `more`."""
    columns = [records[name][indexes] for name in (*_ENDS, "protocol", "dst_port")]
    columns += [records["tick"][indexes] // RETOLD_EVERY, *more]
    rows = np.column_stack([column.astype(np.uint64) for column in columns])
    packed = rows.view(f"V{rows.itemsize * len(columns)}").ravel()
    return indexes[np.sort(np.unique(packed, return_index=True)[1])]


def _addresses(row: np.void) -> tuple[str, str]:
    src_high, src_low, dst_high, dst_low = (int(row[name]) for name in _ENDS)
    return address_text(src_high, src_low), address_text(dst_high, dst_low)


def _detail(batch: Batch, row: np.void) -> str:
    return _text(batch, int(row["detail_start"]), int(row["detail_size"]))


def _text(batch: Batch, start: int, size: int) -> str:
    return batch.text[start : start + size].tobytes().decode(errors="replace")
