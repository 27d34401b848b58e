"""Outages: several devices fail at one thing that used to work, and nobody succeeds at it.

The finding names the cause and accuses nobody. It says whose retries are its side effects, and the
joiner keeps all else out of its incident.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents.evidence_table import LOW, MEDIUM, Evidence, EvidenceRows
from flowwarden.incidents.incident import MAX_LISTED, Reason
from flowwarden.incidents.kinds import OUTAGE
from flowwarden.network.addresses import Networks
from flowwarden.network.conversations import resolver_runs
from flowwarden.network.conversations.channel import (
    CLOUD_PORTS,
    NAME_SERVICE,
    Channel,
    service_text,
)
from flowwarden.network.conversations.channel_state import BROKER_PORTS, FAILING
from flowwarden.network.detections.facts import observed, parties
from flowwarden.network.finding import Finding, Parties, Retries
from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.packing import Packed
from flowwarden.records import ANSWERED, UDP, Batch, EventKind, address_text
from flowwarden.text import SECOND, counted, duration

SIDE_EFFECTS = (
    *("unanswered", "lone_packets", "upload", "connections", "new_attempt"),
    *("new_outside_attempt", "silence", "novel_minute", "changed_conversation"),
)


def _row(name: str, doc: str, severity: int, devices: int) -> Evidence:
    thresholds = {"devices": devices, "seconds": 90, "retries_a_second": 200}
    return Evidence(
        name, doc, OUTAGE, severity, hold=900, thresholds=thresholds, explains=SIDE_EFFECTS
    )


RESOLVER_OUTAGE = _row(
    "resolver_outage",
    "For `seconds`, a resolver fails or ignores all lookups of at least `devices` devices. Or it "
    "answers three domains in a row with its own address, or with one that does not answer. In "
    "any outage, each device may retry `retries_a_second` times a second.",
    MEDIUM,
    devices=2,
)
UPLINK_OUTAGE = _row(
    "uplink_outage",
    "For `seconds`, nothing outside the site answers, and `devices` devices fail to reach several "
    "usual peers.",
    MEDIUM,
    devices=3,
)
BROKER_OUTAGE = _row(
    "broker_outage",
    "For `seconds`, an MQTT broker answers nobody, and `devices` of its clients fail to reach it.",
    MEDIUM,
    devices=2,
)
SERVICE_OUTAGE = _row(
    "service_outage",
    "For `seconds`, another service of the site answers nobody, and `devices` of its clients fail "
    "to reach it.",
    LOW,
    3,
)
DHCP_OUTAGE = _row(
    "dhcp_outage",
    "For `seconds`, no lease is given, and `devices` devices ask one server in vain to renew "
    "theirs.",
    MEDIUM,
    devices=3,
)
ROWS = RESOLVER_OUTAGE, UPLINK_OUTAGE, BROKER_OUTAGE, SERVICE_OUTAGE, DHCP_OUTAGE
MAX_KEPT = 10_000  # failing channels; clients of a resolver or DHCP server; such servers
FORGOTTEN_AFTER = 600  # seconds without another failure
JUDGED_EVERY = 5  # seconds
AWAITED = 60  # seconds for which an attempt at a resolver's inside answer waits for a verdict
DHCP_SERVER, DHCP_CLIENT = 67, 68


class ResolverRun(NamedTuple):
    """A report of a resolver's run."""

    tick: int
    first: int
    before: int
    resolver: str
    address: str  # empty for a failure
    client: str
    is_general: bool  # It has been given for several domains.


class Cause(NamedTuple):
    row: Evidence
    servers: list[str]  # The first is what failed.
    clients: set[str]
    since: int  # ticks
    latest: int
    text: str
    is_plain: bool = False  # A wrong answer is an outage at once, but silence may be a restart.


@dataclass
class Outages:
    runs: np.ndarray = field(
        default_factory=lambda: np.zeros(resolver_runs.MAX_RESOLVERS, resolver_runs.RUN)
    )
    reported: np.ndarray = field(
        default_factory=lambda: np.zeros(resolver_runs.MAX_CLIENTS, np.int64)
    )
    waiting: deque[ResolverRun] = field(default_factory=deque)  # for the clock
    answers: dict[str, ResolverRun] = field(default_factory=dict)  # the latest, by resolver
    misled: dict[str, set[str]] = field(default_factory=dict)  # by resolver, in its latest run
    failing: dict[int, Channel] = field(default_factory=dict)
    renewals: dict[str, dict[str, int]] = field(default_factory=dict)  # server, client, first tick
    judged: int = 0

    def pack(self) -> Packed:
        return pack_state(self)

    def restore(self, packed: Packed) -> None:
        vars(self).update(vars(unpack_state(packed, self)))

    def take_answers(self, batch: Batch, domains: np.ndarray, inside: Networks) -> np.ndarray:
        """Returns the ticks at which there is something to judge."""
        if not domains["is_listed"].any():
            return np.empty(0, np.int64)
        reports = np.empty(len(domains), resolver_runs.RUN)
        tables, rows = (self.runs, self.reported), (batch.events, batch.text, domains)
        reports = reports[: resolver_runs.follow_answers(tables, rows, inside.table, reports)]
        for _, first, tick, before, *ends, count, _ in reports.tolist():
            address, client, resolver = map(address_text, ends[::2], ends[1::2])
            is_general = count == resolver_runs.FEWEST_DOMAINS
            if address not in ("0.0.0.0", "127.0.0.1", "::1"):  # as an ad blocker answers
                given = address if any(ends[:2]) else ""
                self.waiting.append(
                    ResolverRun(tick, first, before, resolver, given, client, is_general)
                )
        return reports["tick"]

    def take_renewals(self, batch: Batch, inside: Networks, rows: EvidenceRows) -> list[Finding]:
        """A renewal goes straight to the server, so whoever sees it would see the reply."""
        asked = batch.activity.compress(batch.activity["dst_port"] == DHCP_SERVER)
        if not (len(asked) or self.renewals):
            return []
        asked = asked.compress((asked["protocol"] == UDP) & (asked["src_port"] == DHCP_CLIENT))
        events, found = batch.events_of(EventKind.HARDWARE), list[Finding]()
        served = {
            *events["tick"][events["protocol"] == UDP].tolist(),
            *asked["tick"][asked["marks"] & ANSWERED > 0].tolist(),
        }
        tries = asked[["tick", "src_high", "src_low", "dst_high", "dst_low"]].tolist()
        steps = [(tick, 1, ends) for tick, *ends in tries] + [(t, 2, []) for t in served]
        for tick, _, ends in sorted(steps):
            if not ends:
                self.renewals.clear()
                continue
            client, server = map(address_text, ends[::2], ends[1::2])
            if client not in inside or inside.is_group(server, client, UDP):
                continue
            clients = self.renewals.get(server, {})
            put_newest(self.renewals, server, clients, MAX_KEPT)
            if len(clients) < MAX_LISTED:
                clients.setdefault(client, tick)
            text = f"The DHCP server {server} has renewed no lease"
            cause = Cause(DHCP_OUTAGE, [server], set(clients), min(clients.values()), tick, text)
            found += _findings([cause], rows)
        return found

    def catch_up(self, tick: int) -> None:
        while self.waiting and self.waiting[0].tick <= tick:
            answer = self.waiting.popleft()
            earlier = self.answers.get(answer.resolver)
            is_same_run = earlier and (earlier.first, earlier.address) == (
                answer.first,
                answer.address,
            )
            clients = self.misled[answer.resolver] if is_same_run else set()
            if len(clients) < MAX_KEPT:
                clients.add(answer.client)
            put_newest(self.answers, answer.resolver, answer, resolver_runs.MAX_RESOLVERS)
            put_newest(self.misled, answer.resolver, clients, resolver_runs.MAX_RESOLVERS)

    def note(self, channel: Channel, has_worked: bool) -> None:
        is_failing = channel.patterns & FAILING and (has_worked or self._was_given(channel.server))
        is_failing = is_failing and (channel.service == NAME_SERVICE or not channel.is_housekeeping)
        if is_failing or self._goes_to_error_page(channel):
            put_newest(self.failing, channel.key, channel, MAX_KEPT)
        else:
            self.failing.pop(channel.key, None)

    def may_explain(self, channel: Channel) -> bool:
        """A young attempt at an address that the resolver may turn out to give for every name."""
        is_young = not channel.is_answered and channel.tick - channel.first < AWAITED
        is_awaited = is_young and channel.is_server_inside and self._was_given(channel.server)
        return is_awaited or self._goes_to_error_page(channel)

    def _goes_to_error_page(self, channel: Channel) -> bool:
        """A router that has lost its uplink may answer every name with itself, and serve a page."""
        answer = self.answers.get(channel.server)
        if answer is None or answer.address != channel.server:
            return False
        if not (channel.is_answered and channel.dst_port in CLOUD_PORTS):
            return False
        is_current = answer.is_general or channel.tick - answer.first < AWAITED
        return is_current and channel.client in self.misled[answer.resolver]

    def has_no_names(self, client: str) -> bool:
        """Whether its resolver fails all lookups, or gives it no reply."""
        return any(
            answer.is_general and not answer.address and client in self.misled[resolver]
            for resolver, answer in self.answers.items()
        ) or any(
            (each.client, each.service) == (client, NAME_SERVICE) and each.served_at < each.tick
            for each in self.failing.values()
        )

    def _was_given(self, address: str) -> bool:
        return any(answer.address == address for answer in self.answers.values())

    def findings(self, tick: int, rows: EvidenceRows) -> Iterable[Finding]:
        if not (self.failing or self.answers) or tick - self.judged < JUDGED_EVERY:
            return ()
        since, self.judged = self.judged, tick
        self.failing = {k: c for k, c in self.failing.items() if tick - c.tick < FORGOTTEN_AFTER}
        for resolver in [r for r, a in self.answers.items() if tick - a.tick >= FORGOTTEN_AFTER]:
            del self.answers[resolver], self.misled[resolver]
        causes = *self._of_resolvers(), *self._of_servers(min(rows[row]["devices"] for row in ROWS))
        # Only a new failure shows that it goes on.
        return _findings([each for each in causes if each.latest > since - JUDGED_EVERY], rows)

    def _of_resolvers(self) -> Iterator[Cause]:
        for resolver, answer in self.answers.items():
            clients = self.misled[resolver]
            if answer.is_general and not answer.address:
                text = f"The resolver {resolver} has failed every lookup"
                yield Cause(RESOLVER_OUTAGE, [resolver], clients, answer.first, answer.tick, text)
            if not (answer.is_general and answer.address):
                continue
            # Another address that serves them is a portal, a proxy or a forger's, and no outage.
            tried = [each for each in self.failing.values() if each.server == answer.address]
            if len({each.client for each in tried}) > 1:
                text = f"The resolver {resolver} has answered every name with {answer.address}"
                began = min(each.failing_since or answer.first for each in tried)
                since = max(began, answer.before)
                clients = clients | {each.client for each in tried}
                servers = list(dict.fromkeys([resolver, answer.address]))
                latest = max(each.tick for each in tried)
                yield Cause(RESOLVER_OUTAGE, servers, clients, since, latest, text, is_plain=True)

    def _of_servers(self, fewest: float) -> Iterator[Cause]:
        groups: dict[tuple[str, tuple[int, int]] | None, list[Channel]] = defaultdict(list)
        given = {answer.address for answer in self.answers.values()}
        for channel in self.failing.values():
            if channel.server in given and not channel.served_at:
                continue
            if channel.is_server_inside or _row_of(channel) is not SERVICE_OUTAGE:
                groups[channel.domain or channel.server, channel.service].append(channel)
            if not channel.is_server_inside:
                groups[None].append(channel)  # the uplink
        for service, channels in groups.items():
            if len(channels) < fewest:
                continue
            last = max(channels, key=attrgetter("tick"))
            served = last.served_at if service else last.online_at
            if not (channels := [each for each in channels if each.tick > served]):
                continue
            servers = list(dict.fromkeys(each.server for each in channels))
            row = _row_of(last) if service else UPLINK_OUTAGE
            text = "The uplink seems to be down: nothing outside the site has answered"
            if service:
                name = row.name.removesuffix("_outage")
                text = f"The {name} at {service[0]} {service_text(*service[1])} has answered nobody"
            if service or len({each.domain or each.server for each in channels}) > 1:
                since = max(min(each.failing_since for each in channels), served)
                clients = {each.client for each in channels}
                yield Cause(row, servers, clients, since, last.tick, text)


def _row_of(channel: Channel) -> Evidence:
    if channel.service == NAME_SERVICE:
        return RESOLVER_OUTAGE
    return BROKER_OUTAGE if channel.dst_port in BROKER_PORTS else SERVICE_OUTAGE


def _findings(causes: list[Cause], rows: EvidenceRows) -> Iterator[Finding]:
    for declared, servers, clients, since, tick, text, is_plain in causes:
        row, lasted = rows[declared], tick - since
        if len(clients) < row["devices"] or (lasted < row["seconds"] and not is_plain):
            continue
        said = f"{text} for {duration(max(lasted, 1))}; {counted(len(clients), 'device')} tried."
        reason = Reason(f"{row.name}:", 1, 0, said, "fact", servers[0])
        finding = observed(row, tick, reason, (since * SECOND, tick * SECOND))
        finding.sources, finding.targets = Parties(), Parties()
        for server in servers:
            finding.targets.add(parties(server))
        finding.cause = OUTAGE.name
        finding.strength += is_plain or declared is UPLINK_OUTAGE  # It leads what follows from it.
        spans = dict.fromkeys(finding.targets.keys, (since, tick))
        finding.retries = Retries(set(map(key_of_address, clients)), spans, row["retries_a_second"])
        yield finding
