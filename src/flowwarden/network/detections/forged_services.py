"""Forged DHCP and DNS: a rogue server, a client that takes every lease, an injected answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Address

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents.attack_kinds import FLOOD
from flowwarden.incidents.evidence_table import MEDIUM, Evidence, Join
from flowwarden.incidents.incident import Reason
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import observed, parties, quoted, towards
from flowwarden.network.detections.stolen_names import IMPERSONATION
from flowwarden.network.finding import Finding, Parties
from flowwarden.network.habit_table import SITE, Habit, Sort, Standing
from flowwarden.records import UDP, Batch, EventKind, address_text
from flowwarden.text import DAY_SECONDS, all_of

ROGUE_DHCP = Evidence(
    "rogue_dhcp_server",
    "A second DHCP server of a network names another router, or none of the first one's name "
    "servers. The two of a failover pair agree.",
    IMPERSONATION,
    MEDIUM,
    hold=3600,  # It speaks only when a client asks.
)
DHCP_FLOOD = Evidence(
    "dhcp_flood",
    "Within a minute, one MAC address asks for leases for `clients` clients, or sends `requests` "
    "requests. A relay's requests count for their clients.",
    FLOOD,
    MEDIUM,
    Join.SOURCE_OR_TARGET,
    thresholds={"clients": 50, "requests": 300},
)
FORGED_ANSWER = Evidence(
    "forged_dns_answer",
    "One DNS question gets two answers that have no address in common.",
    IMPERSONATION,
    MEDIUM,
    Join.DEVICE,
)
DHCP_SERVER = Sort("dhcp_server")  # of the site. A key is a network and a server.
RENEWED_EVERY = 10  # seconds
MAX_SENDERS, MAX_OFFERS = 10_000, 1000  # the latest
MAX_EACH_TICK = 64  # offers, and conflicting answers
ARRIVED_TOGETHER = 60  # seconds
_KINDS = EventKind.LEASE_REQUEST, EventKind.LEASE_OFFER, EventKind.DNS_CONFLICT
_FIELDS = ["tick", "time", "value", "text_hash", "src_high", "src_low", "dst_high", "dst_low"]


@dataclass
class Requests:
    """Of one sender, in the minute from `start`."""

    start: int  # nanoseconds
    tick: int
    count: int = 0
    clients: set[int] = field(default_factory=set)
    reported: int = 0


@dataclass
class DhcpOffer:
    tick: int
    time: int
    server: str
    mac: str
    network: str  # with its VLAN
    transaction: int
    router: str
    name_servers: list[str]

    def contradicts(self, other: "DhcpOffer") -> bool:
        """What one of them leaves out is no contradiction."""
        if self.router and other.router and self.router != other.router:
            return True
        have_names = bool(self.name_servers and other.name_servers)
        return have_names and set(self.name_servers).isdisjoint(other.name_servers)

    def settings(self) -> str:
        parts = [f"the router {self.router}"] * bool(self.router)
        return all_of(parts + [f"the name server {each}" for each in self.name_servers[:2]])


@dataclass
class Conflict:
    tick: int
    time: int
    client: str
    server: str
    ports: tuple[int, int]
    name: str
    answers: tuple[str, str]
    forger: str  # a MAC address, or ""


@dataclass
class Services:
    requests: dict[int, Requests] = field(default_factory=dict)  # by sender
    # The latest by transaction, and by network and server.
    answered: dict[int, DhcpOffer] = field(default_factory=dict)
    offered: dict[str, DhcpOffer] = field(default_factory=dict)
    offers: list[DhcpOffer] = field(default_factory=list)  # These two wait for the judge's clock.
    conflicts: list[Conflict] = field(default_factory=list)


class ForgedServices(Detection):
    name = "forged services"
    evidence = ROGUE_DHCP, DHCP_FLOOD, FORGED_ANSWER

    def __init__(self) -> None:
        self.state: Services = Services()

    def on_batch(self, batch: Batch) -> Iterator[Finding]:
        requests, offers, conflicts = map(batch.events_of, _KINDS)
        if not (len(requests) or len(offers) or len(conflicts)):
            return
        self.state.offers += (_offer(each, batch.text) for each in _first_of_each_tick(offers))
        self.state.conflicts += (
            _conflict(each, batch.text) for each in _first_of_each_tick(conflicts)
        )
        yield from self._count_requests(requests)

    def _count_requests(self, events: np.ndarray) -> Iterator[Finding]:
        senders, row = self.state.requests, self.knowledge.rows[DHCP_FLOOD]
        most_clients, most_requests = row["clients"], row["requests"]
        for tick, time, mac, client, *ends in events[_FIELDS].tolist():
            tally = senders.get(mac)
            if tally is None or not 0 <= tick - tally.tick < 60:
                put_newest(senders, mac, tally := Requests(time, tick), MAX_SENDERS)
            tally.count += 1
            tally.clients.add(client)
            is_many = len(tally.clients) >= most_clients or tally.count >= most_requests
            if is_many and tick - tally.reported >= RENEWED_EVERY:
                tally.reported = tick
                yield _flood(tick, time, _mac(mac), tally, address_text(*ends[2:]))

    def next_tick(self) -> int | None:
        return min(
            (q[0].tick for q in (self.state.offers, self.state.conflicts) if q), default=None
        )

    def on_tick(self, tick: int) -> Iterator[Finding]:
        offers, conflicts = self.state.offers, self.state.conflicts
        while offers and offers[0].tick <= tick:
            yield from self._judge_offer(offers.pop(0))
        while conflicts and conflicts[0].tick <= tick:
            yield self._forged_answer(conflicts.pop(0))

    def rewind(self) -> None:
        self.state = Services()

    def _judge_offer(self, offer: DhcpOffer) -> Iterator[Finding]:
        """Against the other answer to its request, or else the network's other servers."""
        state, habits = self.state, self.judge.habits
        habit = habits.note(
            SITE, DHCP_SERVER, _key(offer), offer.tick, [offer.network], source=offer.server
        )
        same = state.answered.get(offer.transaction)
        rivals = [same] if same and offer.tick - same.tick <= ARRIVED_TOGETHER else []
        rivals += [
            rival
            for each in habits.tagged(SITE, DHCP_SERVER, offer.network)
            if each is not habit and (rival := state.offered.get(each.key))
            if offer.tick - rival.tick < DAY_SECONDS
        ]
        put_newest(state.answered, offer.transaction, offer, MAX_OFFERS)
        put_newest(state.offered, habit.key, offer, MAX_OFFERS)
        for rival in rivals:
            if (rival.server, rival.mac) != (offer.server, offer.mac) and offer.contradicts(rival):
                rogue, rightful = sorted((rival, offer), key=lambda o: self._trust(o, offer.tick))
                is_vouched = (own := self._habit(rogue)) and own.standing == Standing.VOUCHED
                if (rogue is offer or rival is same) and (habits.is_vouching or not is_vouched):
                    yield self._rogue_server(offer, rogue, rightful)
                    return

    def _habit(self, offer: DhcpOffer) -> Habit | None:
        return self.judge.habits.get(SITE, DHCP_SERVER, _key(offer))

    def _trust(self, offer: DhcpOffer, tick: int) -> tuple[float, ...]:
        """Which of two is the site's own. If nothing tells, the forger is the one that raced."""
        habit, book = self._habit(offer), self.judge.addresses
        age = tick - habit.first if habit and habit.standing != Standing.REFUSED else -1
        is_client = any(each.is_leased for each in book.records.tenures.get(offer.server, ()))
        return (
            age if not 0 <= age <= ARRIVED_TOGETHER else 0,
            book.mac_of(offer.server) in ("", offer.mac),
            not is_client,
            offer.router.endswith((".1", ".254")),
            offer.time,
        )

    def _rogue_server(self, latest: DhcpOffer, rogue: DhcpOffer, rightful: DhcpOffer) -> Finding:
        """A server can give any address as its own, and is then known by its MAC address."""
        is_borrowed = rogue.server in (rightful.server, rightful.router)
        source = rogue.mac if is_borrowed and rogue.mac else rogue.server
        text = (
            f"{source} acts as a DHCP server, and hands out {rogue.settings()}; "
            f"{rightful.server} hands out {rightful.settings()}."
        )
        reason = Reason(f"dhcp_server:{rogue.network}", 1, 0, text, "fact", source)
        finding = observed(ROGUE_DHCP, latest.tick, reason, (rogue.time, latest.time))
        finding.targets = parties(rightful.server)
        finding.filters = [
            f"dhcp.option.dhcp_server_id=={each.server}" for each in (rogue, rightful)
        ]
        if _key(rogue) != _key(rightful):
            finding.habits = [(SITE, DHCP_SERVER.name, _key(rogue))]
        return finding

    def _forged_answer(self, conflict: Conflict) -> Finding:
        """It carries the server's address, so only its frame can show who sent it."""
        client, forger, time = conflict.client, conflict.forger, conflict.time
        text = (
            f"{client} asked {conflict.server} once for {quoted(conflict.name)}, and got two "
            f"answers: {', then '.join(conflict.answers)}."
        )
        text += f" The first came from hardware address {forger}." if forger else ""
        reason = Reason(f"dns_answer:{conflict.name}", 2, 1, text, "fact", client)
        finding = observed(FORGED_ANSWER, conflict.tick, reason, (time, time))
        towards(finding, conflict.server, UDP, conflict.ports, time)
        finding.sources, finding.targets = parties(forger) if forger else Parties(), parties(client)
        finding.cause = f"spoofer {forger or conflict.server}"
        finding.filters = [f"dns && {'ipv6' if ':' in client else 'ip'}.addr=={client}"]
        return finding


def _flood(tick: int, time: int, mac: str, tally: Requests, server: str) -> Finding:
    clients = f" for {len(tally.clients):,} hardware addresses" * (len(tally.clients) > 1)
    text = f"{mac} sent {tally.count:,} DHCP requests{clients} within a minute."
    reason = Reason("dhcp_requests", tally.count, None, text, "fact", mac)
    finding = observed(DHCP_FLOOD, tick, reason, (tally.start, time))
    finding.targets, finding.services, finding.is_attack = parties(server), {(UDP, 67)}, True
    finding.filters = [f"dhcp && (eth.src=={mac} || dhcp.hw.mac_addr=={mac})"]
    return finding


def _first_of_each_tick(events: np.ndarray) -> np.ndarray:
    ticks = events["tick"]
    return events[np.arange(len(ticks)) - np.searchsorted(ticks, ticks) < MAX_EACH_TICK]


def _offer(event: np.void, text: np.ndarray) -> DhcpOffer:
    servers = _span(event, text, "detail")
    return DhcpOffer(
        int(event["tick"]),
        int(event["time"]),
        address_text(event["src_high"], event["src_low"]),
        _mac(int(event["value"])),
        f"{IPv4Address(int(event['address']))}@{event['vlan']}",
        int(event["transaction"]),
        str(IPv4Address(int(event["code"]))) if event["code"] else "",
        [str(IPv4Address(servers[at : at + 4])) for at in range(0, len(servers) - 3, 4)],
    )


def _conflict(event: np.void, text: np.ndarray) -> Conflict:
    halves = np.frombuffer(_span(event, text, "detail").ljust(32, b"\0"), ">u8").reshape(2, 2)
    first, second = (
        address_text(*each) if any(each) else "no such name" for each in halves.tolist()
    )
    return Conflict(
        int(event["tick"]),
        int(event["time"]),
        address_text(event["src_high"], event["src_low"]),
        address_text(event["dst_high"], event["dst_low"]),
        (int(event["src_port"]), int(event["dst_port"])),
        _span(event, text, "text").decode(errors="replace"),
        (first, second),
        _mac(int(event["value"])),
    )


def _span(event: np.void, text: np.ndarray, name: str) -> bytes:
    return text[event[f"{name}_start"] :][: event[f"{name}_size"]].tobytes()


def _key(offer: DhcpOffer) -> str:
    return f"{offer.network} {offer.server}"


def _mac(number: int) -> str:
    return number.to_bytes(6).hex(":") if number else ""
