"""An address that another MAC address announces, by ARP or neighbour discovery.

That alone is `low`: hardware is replaced, a standby takes over, a proxy answers for a device that
sleeps. It is spoofing if the owner is there all along and the two fight over it, or if a device
that goes on at its own address keeps the other one busy too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from flowwarden.bounded import drop_oldest
from flowwarden.incidents.evidence_table import Evidence, Join, Maturity
from flowwarden.incidents.incident import Reason
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import observed, parties
from flowwarden.network.detections.stolen_names import IMPERSONATION
from flowwarden.network.finding import MEDIUM, Finding, Parties
from flowwarden.network.habit_table import MAC
from flowwarden.network.identities.address_book import first_address, is_ipv4
from flowwarden.network.name_patterns import exact_tag
from flowwarden.network.windows.windows import Sighting
from flowwarden.records import UDP, EventKind
from flowwarden.text import SECOND


@dataclass
class Dispute:
    address: str
    vlan: int
    owner: str  # MAC addresses
    newcomer: str
    began: int  # nanoseconds
    taken: int  # the tick at which the newcomer last took it
    returned: int = 0  # and the owner last took it back
    is_held: bool = True  # by the newcomer
    is_owner_established: bool = True
    busy: list[int] = field(default_factory=list)  # the latest ticks in which the address sent
    reported: int = 0


CHANGED_OWNER = Evidence(
    "changed_owner",
    "Another MAC address announces an address, which DHCP did not give it.",
    join=Join.DEVICE,
)
SPOOFED_ADDRESS = Evidence(
    "spoofed_address",
    "Its owner fights back, or the newcomer goes on at an address of its own and keeps both busy.",
    IMPERSONATION,
    MEDIUM,
    Join.DEVICE,
)


def change_of_owner(tick: int, dispute: Dispute) -> Finding:
    text = (
        f"{dispute.address} changed owner, "
        f"from hardware address {dispute.owner} to {dispute.newcomer}."
    )
    reason = Reason("new_hardware_address", 1, 0, text, "fact", dispute.address)
    return _finding(tick, CHANGED_OWNER, reason, dispute, dispute.newcomer)


def spoofing(tick: int, dispute: Dispute, spoofer: str, home: str) -> Finding:
    """`home` is the spoofer's own address, if it has shown one."""
    owner = dispute.owner if spoofer == dispute.newcomer else dispute.newcomer
    who = f"{home}, with hardware address {spoofer}," if home else f"Hardware address {spoofer}"
    text = f"{who} took over the address {dispute.address} from {owner}."
    reason = Reason("hardware_address", 1, 0, text, "fact", home or dispute.address)
    finding = _finding(tick, SPOOFED_ADDRESS, reason, dispute, spoofer)
    finding.sources = parties(home) if home else finding.sources
    return finding


def _finding(tick: int, row: Evidence, reason: Reason, dispute: Dispute, mac: str) -> Finding:
    start = max(dispute.began, dispute.taken * SECOND)
    finding = observed(row, tick, reason, (start, max(start, (tick + 1) * SECOND - 1)))
    finding.sources = Parties.of(int(mac.replace(":", ""), 16), mac)
    finding.targets, address = parties(dispute.address), dispute.address
    if is_ipv4(address):
        finding.filters = [f"arp.src.proto_ipv4=={address} && arp.src.hw_mac=={mac}"]
    else:
        finding.filters = [
            f"(icmpv6.nd.na.target_address=={address} || ipv6.src=={address})"
            f" && (icmpv6.opt.linkaddr=={mac} || eth.src=={mac}) && icmpv6"
        ]
    return finding


CHECKED_EVERY, LATER_CHECKED_EVERY = 2, 10  # seconds
UNDECIDED_SECONDS = 300
OWNER_BACK_WITHIN = 120  # seconds; then it had not gone to sleep
RETAKEN_WITHIN = 10  # seconds after the owner spoke
NEW_TENURE = 60  # seconds; before that, which of two came first says little
# Busy is sending in this many checks within so many seconds, after the first announcements.
BUSY_CHECKS, BUSY_WITHIN, ANNOUNCING_SECONDS = 4, 45, 5
MAX_DISPUTES, MAX_WATCHED = 10_000, 256  # the latest
MANY = 10  # More addresses than this that change hands at once have one cause.
Endpoint = tuple[str, int]  # an address and its VLAN


@dataclass
class Disputes:
    by_endpoint: dict[Endpoint, Dispute] = field(default_factory=dict)
    watched: dict[Endpoint, None] = field(default_factory=dict)  # which the newcomer holds now
    # IPv4 addresses judged as a learned device for having its MAC address: where it was, and when.
    moves: dict[str, tuple[str, int]] = field(default_factory=dict)
    due: int = 0  # the tick of the next check


class AddressTakeovers(Detection):
    name = "address takeovers"
    evidence = CHANGED_OWNER, SPOOFED_ADDRESS

    def __init__(self) -> None:
        self.state: Disputes = Disputes()

    def on_sighting(self, tick: int, seen: Sighting) -> Iterator[Finding]:
        if seen.kind != EventKind.HARDWARE:
            return
        book, endpoint, mac = self.judge.addresses, (seen.address, seen.vlan), seen.text
        dispute = self.state.by_endpoint.get(endpoint)
        learned = self._learned_macs(seen, tick)
        if dispute and mac == dispute.owner:
            yield from self._owner_is_back(tick, dispute)
        elif dispute and mac == dispute.newcomer:
            yield from self._taken_again(tick, dispute)
        elif owner := self._displaced_owner(seen, learned):
            yield from self._taken(tick, seen, owner)
        else:
            book.assign(*endpoint, mac, tick, is_leased=seen.protocol == UDP)
        self._follow_mac(tick, seen)
        book.habits.note(book.habits.device_of(seen.address), MAC, mac, tick, [exact_tag(mac)])

    def _learned_macs(self, seen: Sighting, tick: int) -> list[str]:
        habits, profile = self.judge.habits, self.knowledge.profile_at(seen.address)
        if habits.maturity(seen.address, MAC) < Maturity.ESTABLISHED or (
            profile and profile.vlan not in (0, seen.vlan)
        ):
            return []
        return sorted(habit.key for habit in habits.of(seen.address, MAC) if not habit.is_new(tick))

    def _owner_of(self, mac: str) -> str:
        return self.judge.addresses.owner_of(MAC, mac, self.knowledge, self.judge.windows.tick)

    def _displaced_owner(self, seen: Sighting, learned: list[str]) -> str:
        tenure = self.judge.addresses.tenure(seen.address, seen.vlan)
        owner = tenure.mac if tenure else learned[0] if learned else seen.text
        return "" if owner == seen.text or {owner, seen.text} <= set(learned) else owner

    def _taken(self, tick: int, seen: Sighting, owner: str) -> Iterator[Finding]:
        book, disputes, endpoint = (
            self.judge.addresses,
            self.state.by_endpoint,
            (seen.address, seen.vlan),
        )
        tenure = book.tenure(*endpoint)
        dispute = Dispute(*endpoint, owner, seen.text, began=seen.time, taken=tick)
        dispute.is_owner_established = not tenure or tick - tenure.first > NEW_TENURE
        before = disputes.pop(endpoint, None)
        disputes[endpoint] = dispute
        drop_oldest(disputes, MAX_DISPUTES)
        if seen.protocol == UDP:  # The DHCP server gave it away.
            self._release_baseline(dispute)
            book.assign(*endpoint, seen.text, tick, is_leased=True)
            return
        self._watch(tick, endpoint)
        if before and before.is_held and tick - before.taken <= RETAKEN_WITHIN:
            finding = self._spoofing(tick, dispute)  # It makes up a MAC address each time.
        elif self._homes(seen.text, dispute) or self._is_owner_suspect(dispute):
            return
        else:
            finding = change_of_owner(tick, dispute)
        finding.cause = self.name if len(self.state.watched) > MANY else ""
        yield finding

    def _owner_is_back(self, tick: int, dispute: Dispute) -> Iterator[Finding]:
        self.judge.addresses.assign(dispute.address, dispute.vlan, dispute.owner, tick)
        if dispute.is_held:
            dispute.is_held, dispute.returned = False, tick
            # If the owner is itself a proxy, this is its device going back to sleep.
            patience = RETAKEN_WITHIN if self._is_owner_suspect(dispute) else OWNER_BACK_WITHIN
            if tick - dispute.taken <= patience:
                yield self._spoofing(tick, dispute)

    def _taken_again(self, tick: int, dispute: Dispute) -> Iterator[Finding]:
        if not dispute.is_held:
            dispute.is_held, dispute.taken, dispute.busy = True, tick, []
            self._watch(tick, (dispute.address, dispute.vlan))
            if tick - dispute.returned <= RETAKEN_WITHIN:
                yield self._spoofing(tick, dispute)

    def _follow_mac(self, tick: int, seen: Sighting) -> None:
        """A learned device is judged by its baseline, whatever address it has now."""
        knowledge, state = self.knowledge, self.state
        owner, device = self._owner_of(seen.text), self.judge.habits.device_of(seen.address)
        if not owner or knowledge.machine_at(device) == knowledge.machine_at(owner):
            return
        if (seen.address, seen.vlan) in state.by_endpoint and not is_ipv4(seen.address):
            return
        if is_ipv4(seen.address):
            others = self.judge.addresses.other_addresses(seen.text, seen.vlan, seen.address)
            if home := next(filter(is_ipv4, [*others, first_address(owner)]), ""):
                if len(state.moves) >= MAX_WATCHED:
                    return
                state.moves[seen.address] = home, tick
                self._check_soon(tick)
        self.judge.addresses.move(
            seen.address, knowledge.nearest_address(owner, seen.address), knowledge
        )

    def _watch(self, tick: int, endpoint: Endpoint) -> None:
        self._check_soon(tick)
        watched = self.state.watched
        watched[endpoint] = None
        drop_oldest(watched, MAX_WATCHED)

    def _check_soon(self, tick: int) -> None:
        due = self.state.due
        self.state.due = min(due, tick + CHECKED_EVERY) if due else tick + CHECKED_EVERY

    def next_tick(self) -> int | None:
        return self.state.due or None

    def on_tick(self, tick: int) -> Iterator[Finding]:
        state, book = self.state, self.judge.addresses
        for address, (home, since) in list(state.moves.items()):
            is_given_away = book.mac_of(home) not in ("", book.mac_of(address))
            if is_still_home := book.last_sent(home) > since and not is_given_away:
                book.move(address, address, self.knowledge)
            if is_still_home or tick >= since + UNDECIDED_SECONDS:
                del state.moves[address]
        held = [
            d for endpoint in state.watched if (d := state.by_endpoint.get(endpoint)) and d.is_held
        ]
        senders = [each for each in held if book.last_sent(each.address) > each.taken]
        watched = []
        for dispute in held:
            is_elsewhere = self._is_elsewhere(dispute, senders)
            if self._is_busy(tick, dispute) and is_elsewhere:
                yield self._spoofing(tick, dispute)
            elif is_elsewhere or tick < dispute.taken + UNDECIDED_SECONDS:
                watched.append(dispute)
            else:
                self._hand_over(dispute)
        state.watched = {(each.address, each.vlan): None for each in watched}
        is_urgent = state.moves or any(tick < each.taken + UNDECIDED_SECONDS for each in watched)
        wait = CHECKED_EVERY if is_urgent else LATER_CHECKED_EVERY
        state.due = tick + wait if state.moves or watched else 0

    def rewind(self) -> None:
        self.state.watched, self.state.moves, self.state.due = {}, {}, 0

    def _hand_over(self, dispute: Dispute) -> None:
        if dispute.reported:
            return
        book, address = self.judge.addresses, dispute.address
        self._release_baseline(dispute)
        book.assign(address, dispute.vlan, dispute.newcomer, dispute.taken)
        del self.state.by_endpoint[address, dispute.vlan]

    def _release_baseline(self, dispute: Dispute) -> None:
        """If the learned device has moved on, and a stranger has its address."""
        has_left = self._owner_of(dispute.owner) and self._homes(dispute.owner, dispute)
        if has_left and self._owner_of(dispute.newcomer) in ("", dispute.address):
            self.judge.addresses.release(dispute.address, dispute.taken)

    def _homes(self, mac: str, dispute: Dispute) -> list[str]:
        """Where else it is. An IPv6 address stays when a device moves from one of IPv4."""
        others = self.judge.addresses.other_addresses(mac, dispute.vlan, dispute.address)
        if not others and (home := first_address(self._owner_of(mac))) not in ("", dispute.address):
            others = [home]
        of_ipv4 = list(filter(is_ipv4, others))
        return of_ipv4 if is_ipv4(dispute.address) else of_ipv4 or others

    def _is_elsewhere(self, dispute: Dispute, senders: list[Dispute]) -> bool:
        """Whether the newcomer goes on at another address, and is not the owner's standby."""
        last_sent = self.judge.addresses.last_sent
        if is_ipv4(dispute.address) and any(
            last_sent(home) > dispute.taken - UNDECIDED_SECONDS
            for home in self._homes(dispute.owner, dispute)
        ):
            return False
        return any(
            last_sent(home) > dispute.taken for home in self._homes(dispute.newcomer, dispute)
        ) or any(d.newcomer == dispute.newcomer and d.owner != dispute.owner for d in senders)

    def _is_busy(self, tick: int, dispute: Dispute) -> bool:
        sent = self.judge.addresses.last_sent(dispute.address)
        if sent > dispute.taken + ANNOUNCING_SECONDS and sent not in dispute.busy:
            dispute.busy = [*dispute.busy, sent][-BUSY_CHECKS:]
        return len(dispute.busy) == BUSY_CHECKS and dispute.busy[0] >= tick - BUSY_WITHIN

    def _is_owner_suspect(self, dispute: Dispute) -> bool:
        """The capture may have begun while the address was in the wrong hands."""
        homes = [self._homes(mac, dispute) for mac in (dispute.owner, dispute.newcomer)]
        return not dispute.is_owner_established and bool(homes[0]) and not homes[1]

    def _spoofing(self, tick: int, dispute: Dispute) -> Finding:
        dispute.reported = tick
        spoofer = dispute.owner if self._is_owner_suspect(dispute) else dispute.newcomer
        finding = spoofing(tick, dispute, spoofer, next(iter(self._homes(spoofer, dispute)), ""))
        finding.habits = [(self.judge.habits.device_of(dispute.address), MAC.name, spoofer)]
        return finding
