"""Contact with something on one of the site's lists: begun by its devices, or successful."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from flowwarden.incidents.incident import SEVERITIES, Reason
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.incidents.sample_flows import sample_flow
from flowwarden.network.addresses import PRIVATE, network_prefix
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import fact, parties, quoted
from flowwarden.network.finding import HIGH, LOW, MEDIUM, Finding
from flowwarden.network.indicators.indicator_index import IndicatorIndex, Listing
from flowwarden.network.indicators.indicator_lists import JA4_SIZE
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
from flowwarden.text import SECOND

HOLD = 3600  # seconds; a device that calls home every few minutes is one incident
RETOLD_EVERY = 60
MAX_TOLD = 100_000
MAX_CACHED = 1 << 16
# Lists of bogons hold these, but they are nobody's address.
_NOBODY = ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8")
_ENDS = ("src_high", "src_low", "dst_high", "dst_low")
_NAMED = {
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


@dataclass
class ToldContacts:
    minutes: dict[str, int] = field(default_factory=dict)  # in which each was last reported


class IndicatorContacts(Detection):
    name = "indicators"
    kinds = (INDICATOR,)

    def __init__(self, index: IndicatorIndex | None = None) -> None:
        self.state: ToldContacts = ToldContacts()
        self._index = index or IndicatorIndex()
        self._rechecks_old_flows = False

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
        if self._index.has_addresses:
            found += self._by_address(batch.activity)
        if self._index.has_domains:
            found += self._by_name(batch)
        if len(self._index.fingerprints):
            found += self._by_fingerprint(batch)
        return sorted(found, key=lambda finding: (finding.tick, finding.start, finding.lead))

    def rewind(self) -> None:
        self.state.minutes.clear()

    def _by_address(self, activity: np.ndarray) -> Iterator[Finding]:
        marks = activity["marks"]
        is_answered = marks & ANSWERED > 0
        if self._rechecks_old_flows:
            is_lively = (activity["src_packets"] > 0) & (activity["dst_packets"] > 0)
            is_answered |= is_lively & (activity["age"] > RETOLD_EVERY * SECOND) & (marks == 0)
        # Without a handshake or an answer, the end that we take for the client may not be.
        is_begun = is_answered | (marks & (OPENED | MIDSTREAM) == OPENED)
        for end, is_contact in (("dst", is_begun), ("src", is_answered)):
            places = np.flatnonzero(is_contact)
            high, low = activity[f"{end}_high"][places], activity[f"{end}_low"][places]
            places = places[self._index.may_hold(high, low)]
            places = places[~_is_no_contact(activity[places])]
            for place in _first_of_each(activity, places, is_answered[places]):
                yield from self._contact(activity[place], end, bool(is_answered[place]))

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
        yield from self._finding(row, int(row["first"]), listing, level, deed)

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
        places = np.flatnonzero(np.isin(events["kind"], list(_NAMED)))
        hashes = events["text_hash"][places]
        distinct, firsts = np.unique(hashes, return_index=True)
        spans = events["text_start"][places[firsts]], events["text_size"][places[firsts]]
        names = (_text(batch, *span) for span in zip(*(s.tolist() for s in spans), strict=True))
        places = places[np.isin(hashes, distinct[[bool(self._of_domain(n)) for n in names]])]
        kinds, hashes = events["kind"][places], events["text_hash"][places]
        for row in events[_first_of_each(events, places, kinds, hashes)]:
            name = _text(batch, int(row["text_start"]), int(row["text_size"]))
            (level, verb), listing = _NAMED[EventKind(row["kind"])], self._of_domain(name)
            if listing and self._may_be_ours(_addresses(row)[0]):
                deed = f"{verb} {quoted(name)}"
                for finding in self._finding(row, int(row["time"]), listing, level, deed):
                    if row["kind"] == EventKind.DNS_QUESTION:
                        finding.looked_up = name
                    else:
                        finding.names = {_addresses(row)[1]: name}
                    yield finding

    def _by_fingerprint(self, batch: Batch) -> Iterator[Finding]:
        events = batch.events
        is_hello = (events["kind"] == EventKind.TLS_HELLO) & (events["detail_size"] == JA4_SIZE)
        places = np.flatnonzero(is_hello)
        letters = batch.text[events["detail_start"][places, None] + np.arange(JA4_SIZE)]
        seen, listed = letters.view(f"S{JA4_SIZE}").ravel(), self._index.fingerprints
        is_listed = listed[np.searchsorted(listed, seen) % len(listed)] == seen
        which = np.searchsorted(listed, seen[is_listed])
        for row in events[_first_of_each(events, places[is_listed], which)]:
            listing = self._index.of_fingerprint(_text(batch, int(row["detail_start"]), JA4_SIZE))
            deed = f"opened a TLS connection to {_addresses(row)[1]} with a known fingerprint"
            yield from self._finding(row, int(row["time"]), listing, MEDIUM, deed)

    def _finding(
        self, row: np.void, time: int, listing: Listing, level: int, deed: str
    ) -> Iterator[Finding]:
        (client, server), tick = _addresses(row), int(row["tick"])
        service = int(row["protocol"]), int(row["dst_port"])
        told, key = self.state.minutes, f"{client} {server} {service} {deed}"
        if told.get(key) == tick // RETOLD_EVERY:
            return
        if len(told) >= MAX_TOLD:
            told.clear()
        told[key] = tick // RETOLD_EVERY
        text = f"{client} {deed}. {listing.entry} is listed in {listing.list.name}."
        reason = Reason(f"indicator:{listing.entry}", 1, 0, text, "fact", client)
        level = SEVERITIES.index(listing.list.severity) if listing.list.severity else level
        finding = fact(tick, INDICATOR.name, level, reason, (time, time))
        finding.targets, finding.services, finding.hold = parties(server), {service}, HOLD
        ports = int(row["src_port"]), service[1]
        finding.flows = [sample_flow(time, (client, server), ports, service[0])]
        yield finding


def _is_no_contact(rows: np.ndarray) -> np.ndarray:
    """A reply that nobody asked for, such as backscatter, makes its receiver look like a client."""
    is_new_reply = (rows["marks"] & OPENED > 0) & (rows["dst_packets"] > 0)
    is_unfinished = (rows["protocol"] == TCP) & (rows["marks"] & (ANSWERED | REFUSED) == 0)
    return (rows["protocol"] == ARP) | (is_new_reply & (is_unfinished | (rows["src_packets"] == 0)))


def _first_of_each(records: np.ndarray, places: np.ndarray, *more: np.ndarray) -> np.ndarray:
    """Of the places that agree in their ends, their service, their minute and `more`."""
    columns = [records[name][places] for name in (*_ENDS, "protocol", "dst_port")]
    columns += [records["tick"][places] // RETOLD_EVERY, *more]
    rows = np.column_stack([column.astype(np.uint64) for column in columns])
    packed = rows.view(f"V{rows.itemsize * len(columns)}").ravel()
    return places[np.sort(np.unique(packed, return_index=True)[1])]


def _addresses(row: np.void) -> tuple[str, str]:
    src_high, src_low, dst_high, dst_low = (int(row[name]) for name in _ENDS)
    return address_text(src_high, src_low), address_text(dst_high, dst_low)


def _text(batch: Batch, start: int, size: int) -> str:
    return batch.text[start : start + size].tobytes().decode(errors="replace")
