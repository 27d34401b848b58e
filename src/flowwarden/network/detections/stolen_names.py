"""A client id or topic of one device, used at another address.

At an address that was not learned, it is either that device on the move or an impostor. The address
gets the device's baseline at once. If the device then goes on at its old address, it was stolen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from flowwarden.bounded import put_newest
from flowwarden.incidents.evidence_table import LOW, Evidence, Join, Maturity
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.network.addresses import subnet
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import parties, quoted, sighted
from flowwarden.network.finding import MEDIUM, Finding
from flowwarden.network.habit_table import CLIENT_ID, TOPIC
from flowwarden.network.identities.address_book import MAX_ADDRESSES, first_address, is_ipv4
from flowwarden.network.name_patterns import is_made_up
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.network.windows.windows import Sighting
from flowwarden.records import EventKind

IMPERSONATION = Kind(
    "impersonation",
    "impersonation",
    advice=(
        "Ask whether the device was replaced, or its settings copied to another.",
        "Distrust the readings sent under this name since the incident began.",
        "For a client id or topic, give each device a login of its own that is tied to them.",
        "For an address, find the switch port of the hardware address that took it.",
    ),
    technique=Technique("T1557", "Adversary-in-the-Middle"),
)
STOLEN_CLIENT_ID = Evidence(
    "stolen_client_id",
    "A client connects with the client id of another device, which is still active at its own "
    "address.",
    IMPERSONATION,
    (None, LOW, MEDIUM),
    Join.DEVICE,
)
STOLEN_TOPIC = Evidence(
    "stolen_topic",
    "A client publishes on a topic that only one other device has published on.",
    IMPERSONATION,
    (None, None, MEDIUM),
    Join.DEVICE,
)
CHECKED_EVERY = 2  # seconds
CLAIM_SECONDS = 300
CLOSING_SECONDS = 2  # in which a connection that has been replaced may still send
MAX_CLAIMS = 1000
OWNED = {
    EventKind.CONNECT: (CLIENT_ID, STOLEN_CLIENT_ID, "took over the client id {name} of {owner}"),
    EventKind.PUBLISH: (
        TOPIC,
        STOLEN_TOPIC,
        "published on {name}, the topic of another device, {owner}",
    ),
}


@dataclass
class NameClaim:
    tick: int
    seen: Sighting
    owner: str
    home: str  # where the device has been until now
    has_moved: bool  # The address was given the device's baseline.


@dataclass
class Claims:
    waiting: list[NameClaim] = field(default_factory=list)
    homes: dict[str, str] = field(default_factory=dict)  # by device, where it is now
    checked: int = 0


class StolenNames(Detection):
    name = "stolen names"
    evidence = STOLEN_CLIENT_ID, STOLEN_TOPIC

    def __init__(self) -> None:
        self.state: Claims = Claims()

    def on_sighting(self, tick: int, seen: Sighting) -> Iterator[Finding]:
        if seen.kind not in OWNED:
            return
        knowledge, book, sort = self.knowledge, self.judge.addresses, OWNED[seen.kind][0]
        if not (owner := book.owner_of(sort, seen.text, knowledge, tick)):
            return
        device, homes = book.habits.device_of(seen.address), self.state.homes
        home = homes.get(owner, first_address(owner))
        if knowledge.machine_at(device) == knowledge.machine_at(owner):
            if home != seen.address:
                put_newest(homes, owner, seen.address, MAX_ADDRESSES)
        elif seen.baseline or book.habits.maturity(device, sort):
            is_its_own = is_made_up(book.habits, device, sort, seen.text) or self._share_a_mac(
                seen, home
            )
            if not is_its_own:
                yield self._theft(tick, seen, owner, home)
        elif len(self.state.waiting) < MAX_CLAIMS:
            # One that has come with a client id of its own is not that device, whatever its topic.
            moves = seen.kind == EventKind.CONNECT or seen.address not in book.records.client_ids
            # Until a day has shown that a topic is one device's, a newcomer may as well share it.
            moves &= (
                seen.kind == EventKind.CONNECT
                or book.habits.maturity(owner, sort) == Maturity.ESTABLISHED
            )
            self.state.waiting.append(NameClaim(tick, seen._replace(detail=""), owner, home, moves))
            if moves:
                book.move(seen.address, owner, knowledge)
                put_newest(homes, owner, seen.address, MAX_ADDRESSES)

    def next_tick(self) -> int | None:
        waiting = self.state.waiting
        return max(waiting[0].tick, self.state.checked) + CHECKED_EVERY if waiting else None

    def on_tick(self, tick: int) -> Iterator[Finding]:
        state, waiting = self.state, []
        for claim in state.waiting:
            if self._is_still_at_home(claim):
                if claim.has_moved:
                    self.judge.addresses.move(
                        claim.seen.address, claim.seen.address, self.knowledge
                    )
                    state.homes[claim.owner] = claim.home
                    self.judge.addresses.records.client_ids[claim.seen.address] = ""
                yield self._theft(tick, claim.seen, claim.owner, claim.home)
            elif tick < claim.tick + CLAIM_SECONDS:
                waiting.append(claim)
        state.waiting, state.checked = waiting, tick

    def rewind(self) -> None:
        self.state.waiting, self.state.checked = [], 0

    def _is_still_at_home(self, claim: NameClaim) -> bool:
        seen, windows = claim.seen, self.judge.windows
        last_sent = self.judge.addresses.last_sent(claim.home)
        if last_sent <= max(claim.tick, self.state.checked) or self._share_a_mac(seen, claim.home):
            return False
        if not (claim.has_moved and self._may_be_one_device(seen.address, claim.home)):
            return True
        # It may finish other connections at its old address, but would not use this service there.
        side = windows.side(2 * windows.find(key_of_address(claim.home)))
        links = windows.links(side)
        is_same_service = links.rows["dst_port"] == seen.dst_port
        return bool((links.rows["tick"][is_same_service] > claim.tick + CLOSING_SECONDS).any())

    def _share_a_mac(self, seen: Sighting, home: str) -> bool:
        """Two IPv4 addresses that do may still be two devices behind a repeater."""
        mac = self.judge.mac_of(home)
        are_ipv4 = is_ipv4(seen.address) and is_ipv4(home)
        return bool(mac) and mac == self.judge.mac_of(seen.address) and not are_ipv4

    def _may_be_one_device(self, address: str, home: str) -> bool:
        """A device has temporary IPv6 addresses beside each other, and beside one of IPv4."""
        if self.judge.mac_of(address) and self.judge.mac_of(home):
            return False
        if is_ipv4(address) or is_ipv4(home):
            return is_ipv4(address) != is_ipv4(home)
        return subnet(address) == subnet(home)

    def _theft(self, tick: int, seen: Sighting, owner: str, home: str) -> Finding:
        (sort, row, words), habits = OWNED[seen.kind], self.judge.habits
        deed = words.format(name=quoted(seen.text), owner=home)
        finding = sighted(row, tick, seen, f"{sort.name}:{seen.text}", deed)
        finding.targets, broker = parties(home), finding.targets
        finding.targets.add(broker)
        finding.maturity = habits.maturity(owner, sort)
        finding.habits = [(habits.device_of(seen.address), sort.name, seen.text)]
        return finding
