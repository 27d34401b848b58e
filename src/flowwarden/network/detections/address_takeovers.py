"""An address that another MAC address claims, by ARP or neighbour discovery.

That alone is `low`: hardware is replaced, a standby takes over, a proxy answers for a device that
sleeps. All of those announce themselves once, or answer when they are asked. A poisoner has to
push its claim on hosts that did not ask, and to go on pushing while the owner is there.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from flowwarden.bounded import put_newest
from flowwarden.incidents.evidence_table import LOW, Circumstance, Evidence, Join, Maturity
from flowwarden.incidents.incident import Reason
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import observed, parties
from flowwarden.network.detections.stolen_names import IMPERSONATION
from flowwarden.network.finding import MEDIUM, Finding
from flowwarden.network.habit_table import MAC, Habit, Standing
from flowwarden.network.identities.address_book import first_address, is_ipv4
from flowwarden.network.name_patterns import exact_tag
from flowwarden.network.windows.windows import Sighting
from flowwarden.records import UDP, Claim, EventKind
from flowwarden.text import SECOND

ONE_MACHINE = Circumstance(
    "one_machine",
    "Both MAC addresses belong to one machine, as in a bond: they are numbered in a row and the "
    "second has no IP address of its own, or each answers for the other's.",
)
CHANGED_OWNER = Evidence(
    "changed_owner",
    "A MAC address claims another device's IP address for the first time, and DHCP did not give "
    "it that address.",
    join=Join.DEVICE,
)
CONTESTED_ADDRESS = Evidence(
    "contested_address",
    "Two MAC addresses both answer for one IP address, `rounds` times in turn. Until the owner is "
    "established, the second may be a proxy.",
    IMPERSONATION,
    (LOW, LOW, MEDIUM),
    Join.DEVICE,
    thresholds={"rounds": 2},
    unless=(ONE_MACHINE,),
)
SPOOFED_ADDRESS = Evidence(
    "spoofed_address",
    "A MAC address pushes its claim to another device's IP address. It sends `answers` answers "
    "that nobody asked for, or one that redirects traffic; or it takes the address back from the "
    "owner; or it sends `announcements` announcements over `seconds`, while it keeps an address "
    "of its own.",
    IMPERSONATION,
    MEDIUM,
    Join.DEVICE,
    thresholds={"answers": 3, "announcements": 6, "seconds": 30},
    unless=(ONE_MACHINE,),
)

CHECKED_EVERY, RENEWED_EVERY = 2, 10  # seconds
UNDECIDED_SECONDS = 300
OWNER_BACK_WITHIN = 120  # seconds; then it had not gone to sleep
RETAKEN_WITHIN = 10  # seconds after the owner spoke
NEW_TENURE = 60  # seconds; before that, which of two came first says little
MAX_DISPUTES, MAX_WATCHED = 10_000, 256  # the latest
MANY = 10  # More addresses than this that change hands at once have one cause.
PORTS_IN_A_ROW = 8
_FOUGHT = ", which goes on using it"
Endpoint = tuple[str, int]  # an address and its VLAN


@dataclass
class Dispute:
    address: str
    vlan: int
    owner: str  # MAC addresses; "" if the owner has not been heard
    newcomer: str
    began: int  # nanoseconds
    taken: int  # the tick at which the newcomer last took it
    claimed: int = 0  # and last claimed it
    last_announced: int = 0
    returned: int = 0  # and the owner last took it back, soon after a claim
    is_held: bool = True  # by the newcomer
    is_owner_established: bool = True
    aimed: int = 0  # counts of the newcomer's claims
    announced: int = 0
    rounds: int = 0  # in which it took the address straight back
    deceived: str = ""  # the host that it last aimed at
    proof: str = ""  # of spoofing, as the end of a sentence
    reported: int = 0


@dataclass
class Disputes:
    by_endpoint: dict[Endpoint, Dispute] = field(default_factory=dict)
    watched: dict[Endpoint, None] = field(default_factory=dict)  # which may be handed over
    # IPv4 addresses judged as a learned device for having its MAC address: where it was, and when.
    moves: dict[str, tuple[str, int]] = field(default_factory=dict)
    due: int = 0  # the tick of the next check


class AddressTakeovers(Detection):
    name = "address takeovers"
    evidence = CHANGED_OWNER, CONTESTED_ADDRESS, SPOOFED_ADDRESS

    def __init__(self) -> None:
        self.state: Disputes = Disputes()

    def on_sighting(self, tick: int, seen: Sighting) -> Iterator[Finding]:
        if seen.kind != EventKind.HARDWARE:
            return
        book, mac, learned = self.judge.addresses, seen.text, self._learned_macs(seen, tick)
        dispute = self.state.by_endpoint.get((seen.address, seen.vlan))
        if dispute and tick - dispute.claimed > UNDECIDED_SECONDS:
            self._settle(dispute)
            dispute = None
        is_repeat = bool(dispute and dispute.is_held and mac == dispute.newcomer)
        owner = self._displaced_owner(seen, learned)
        if seen.protocol == UDP:
            self._leased(tick, seen, owner)
        elif dispute and mac == dispute.newcomer:
            yield from self._claimed(tick, seen, dispute, bool(learned))
        elif dispute and dispute.owner in (mac, ""):
            yield from self._owner_is_back(tick, seen, dispute)
        elif owner or (seen.code >= Claim.AIMED and not self._is_established(seen, tick, learned)):
            yield from self._taken(tick, seen, owner, dispute)
        else:
            book.assign(seen.address, seen.vlan, mac, tick)
        if not is_repeat and seen.code < Claim.AIMED:
            self._follow_mac(tick, seen)
        self._note(tick, seen.address, mac)  # Last, so that a device that has moved keeps its MAC.

    def _note(self, tick: int, address: str, mac: str) -> Habit:
        habits = self.judge.habits
        return habits.note(habits.device_of(address), MAC, mac, tick, [exact_tag(mac)])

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

    def _is_established(self, seen: Sighting, tick: int, learned: list[str]) -> bool:
        """Whether the address was in the right hands until now. A capture may begin mid-attack."""
        tenure = self.judge.addresses.tenure(seen.address, seen.vlan)
        if tenure and (tenure.is_leased or tick - tenure.first > NEW_TENURE):
            return True
        return tenure.mac in learned if tenure else bool(learned)

    def _leased(self, tick: int, seen: Sighting, owner: str) -> None:
        if owner:
            dispute = Dispute(seen.address, seen.vlan, owner, seen.text, seen.time, tick)
            self._release_baseline(dispute)
            self.state.by_endpoint.pop((seen.address, seen.vlan), None)
        self.judge.addresses.assign(seen.address, seen.vlan, seen.text, tick, is_leased=True)

    def _taken(
        self, tick: int, seen: Sighting, owner: str, before: Dispute | None
    ) -> Iterator[Finding]:
        endpoint = seen.address, seen.vlan
        dispute = Dispute(*endpoint, owner, seen.text, began=seen.time, taken=tick)
        dispute.is_owner_established = self._is_established(
            seen, tick, self._learned_macs(seen, tick)
        )
        put_newest(self.state.by_endpoint, endpoint, dispute, MAX_DISPUTES)
        self._watch(tick, endpoint)
        if not owner:
            self.judge.addresses.assign(*endpoint, seen.text, tick)
        is_hasty = before and before.is_held and tick - before.taken <= RETAKEN_WITHIN
        if before and is_hasty and seen.code != Claim.ANSWERING:
            dispute.proof, dispute.reported = ", as one MAC address after another", before.reported
        elif not self._homes(seen.text, dispute):  # Else it may have moved, or be a standby.
            yield from self._changed_owner(tick, dispute)
        yield from self._claimed(tick, seen, dispute)

    def _changed_owner(self, tick: int, dispute: Dispute) -> Iterator[Finding]:
        address, owner, newcomer = dispute.address, dispute.owner, dispute.newcomer
        is_plain = owner and not (dispute.proof or self._is_owner_suspect(dispute))
        if is_plain and self._is_first(tick, "changed", dispute):
            text = f"{address} changed owner, from hardware address {owner} to {newcomer}."
            reason = Reason("new_hardware_address", 1, 0, text, "fact", address)
            yield self._finding(tick, CHANGED_OWNER, reason, dispute, newcomer)

    def _is_first(self, tick: int, news: str, dispute: Dispute) -> bool:
        """What is only worth knowing is said once of a MAC address at an address."""
        habit = self._note(tick, dispute.address, dispute.newcomer)
        if habit.standing == Standing.VOUCHED or news in habit.traits:
            return False
        habit.traits[news] = 1
        return True

    def _owner_is_back(self, tick: int, seen: Sighting, dispute: Dispute) -> Iterator[Finding]:
        if seen.code >= Claim.AIMED and not self._are_roles_known(dispute):
            dispute.owner, dispute.newcomer = dispute.newcomer, seen.text
            dispute.is_owner_established, dispute.aimed = True, 0
            self.judge.addresses.assign(dispute.address, dispute.vlan, dispute.owner, tick)
            yield from self._claimed(tick, seen, dispute)
            return
        dispute.owner = seen.text
        self.judge.addresses.assign(dispute.address, dispute.vlan, dispute.owner, tick)
        was_held, dispute.is_held = dispute.is_held, False
        if was_held and tick - dispute.claimed <= OWNER_BACK_WITHIN:
            dispute.returned = tick
            if tick - dispute.claimed <= RETAKEN_WITHIN and seen.code != Claim.ANSWERING:
                dispute.proof = dispute.proof or _FOUGHT * self._is_owner_suspect(dispute)
            yield from self._spoofing(tick, dispute)
            yield from self._changed_owner(tick, dispute)

    def _are_roles_known(self, dispute: Dispute) -> bool:
        """A poisoner may have been heard first, or an owner whose question was not captured."""
        if dispute.proof or dispute.is_owner_established:
            return True
        return dispute.aimed >= (
            1 if dispute.owner else self.knowledge.rows[SPOOFED_ADDRESS]["answers"]
        )

    def _claimed(
        self, tick: int, seen: Sighting, dispute: Dispute, is_learned: bool = False
    ) -> Iterator[Finding]:
        """One more claim by the newcomer."""
        is_retaken = not dispute.is_held and tick - dispute.returned <= RETAKEN_WITHIN
        if not dispute.is_held:
            dispute.is_held, dispute.taken, dispute.announced = True, tick, 0
            self._watch(tick, (dispute.address, dispute.vlan))
        dispute.claimed = tick
        dispute.rounds += is_retaken
        if seen.code == Claim.ANNOUNCED:
            dispute.announced, dispute.last_announced = dispute.announced + 1, tick
        elif seen.code >= Claim.AIMED:
            dispute.aimed, dispute.deceived = dispute.aimed + 1, seen.server
        if seen.code == Claim.FOLLOWED:
            dispute.proof = f", and the traffic of {seen.server} now goes to it"
        elif is_retaken and seen.code != Claim.ANSWERING:
            dispute.proof = dispute.proof or _FOUGHT
        elif is_retaken and not dispute.proof:
            yield from self._contest(tick, dispute, is_learned)
        yield from self._spoofing(tick, dispute)

    def _contest(self, tick: int, dispute: Dispute, is_learned: bool) -> Iterator[Finding]:
        if dispute.rounds < self.knowledge.rows[CONTESTED_ADDRESS]["rounds"]:
            return
        if is_learned or self._is_first(tick, "contested", dispute):
            deed = f"answers for the address {dispute.address}, as well as {dispute.owner}"
            finding = self._accusation(tick, CONTESTED_ADDRESS, dispute, dispute.newcomer, deed)
            finding.maturity = Maturity.ESTABLISHED if is_learned else Maturity.YOUNG
            yield finding

    def _proof(self, dispute: Dispute) -> str:
        """What the newcomer's claims so far add up to."""
        row = self.knowledge.rows[SPOOFED_ADDRESS]
        if self._is_between(dispute):
            return f", and poses as {dispute.deceived} to it in turn"
        if dispute.owner and dispute.aimed >= (1 if dispute.returned else row["answers"]):
            return f", by answers that {dispute.deceived} had not asked for"
        seconds = dispute.last_announced - dispute.taken
        is_insistent = dispute.announced >= row["announcements"] and seconds >= row["seconds"]
        return ", and keeps announcing it" if is_insistent and self._is_elsewhere(dispute) else ""

    def _is_between(self, dispute: Dispute) -> bool:
        other = self.state.by_endpoint.get((dispute.deceived, dispute.vlan))
        return bool(
            other and (other.newcomer, other.deceived) == (dispute.newcomer, dispute.address)
        )

    def _spoofing(self, tick: int, dispute: Dispute) -> Iterator[Finding]:
        """Each further claim keeps the incident open."""
        if 0 <= tick - dispute.reported < RENEWED_EVERY:
            return
        dispute.proof = dispute.proof or self._proof(dispute)
        if dispute.proof:
            dispute.reported, spoofer, owner = tick, dispute.newcomer, dispute.owner
            if self._is_owner_suspect(dispute):
                spoofer, owner = owner, spoofer
            deed = f"took over the address {dispute.address}{f' from {owner}' * bool(owner)}"
            yield self._accusation(tick, SPOOFED_ADDRESS, dispute, spoofer, deed + dispute.proof)

    def _accusation(
        self, tick: int, row: Evidence, dispute: Dispute, mac: str, deed: str
    ) -> Finding:
        home = next(iter(self._homes(mac, dispute)), "")
        who = f"{home}, with hardware address {mac}," if home else f"Hardware address {mac}"
        reason = Reason("hardware_address", 1, 0, f"{who} {deed}.", "fact", home or dispute.address)
        finding = self._finding(tick, row, reason, dispute, mac)
        finding.sources, finding.cause = parties(home or mac), finding.cause or f"spoofer {mac}"
        finding.habits = [(self.judge.habits.device_of(dispute.address), MAC.name, mac)]
        finding.circumstances = {ONE_MACHINE.name} if self._is_one_machine(dispute) else set()
        return finding

    def _finding(
        self, tick: int, row: Evidence, reason: Reason, dispute: Dispute, mac: str
    ) -> Finding:
        finding = observed(row, tick, reason, (dispute.began, (tick + 1) * SECOND - 1))
        address = dispute.address
        finding.sources, finding.targets = parties(mac), parties(address)
        finding.cause = self.name if len(self.state.watched) > MANY else ""
        if is_ipv4(address):
            finding.filters = [f"arp.src.proto_ipv4=={address} && arp.src.hw_mac=={mac}"]
        else:
            finding.filters = [
                f"(icmpv6.nd.na.target_address=={address} || ipv6.src=={address})"
                f" && (icmpv6.opt.linkaddr=={mac} || eth.src=={mac}) && icmpv6"
            ]
        return finding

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
        put_newest(self.state.watched, endpoint, None, MAX_WATCHED)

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
        while state.watched:
            endpoint = next(iter(state.watched))
            if dispute := state.by_endpoint.get(endpoint):
                if dispute.is_held and tick < dispute.taken + UNDECIDED_SECONDS:
                    break
                if self._hand_over(dispute):
                    del state.by_endpoint[endpoint]
                elif dispute.is_held:
                    yield from self._changed_owner(tick, dispute)
            del state.watched[endpoint]
        wait = CHECKED_EVERY if state.moves else RENEWED_EVERY
        state.due = tick + wait if state.moves or state.watched else 0

    def rewind(self) -> None:
        self.state.watched, self.state.moves, self.state.due = {}, {}, 0

    def _settle(self, dispute: Dispute) -> None:
        self._hand_over(dispute)
        del self.state.by_endpoint[dispute.address, dispute.vlan]

    def _hand_over(self, dispute: Dispute) -> bool:
        """The address is the newcomer's if it has kept it, and there is no sign of forgery."""
        if not dispute.is_held or dispute.proof or dispute.aimed or self._is_elsewhere(dispute):
            return False
        self._release_baseline(dispute)
        self.judge.addresses.assign(dispute.address, dispute.vlan, dispute.newcomer, dispute.taken)
        return True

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
        others = [each for each in others if not self._is_doubtful(each, dispute.vlan, mac)]
        of_ipv4 = list(filter(is_ipv4, others))
        return of_ipv4 if is_ipv4(dispute.address) else of_ipv4 or others

    def _is_doubtful(self, address: str, vlan: int, mac: str) -> bool:
        """A stolen address must not be taken for the thief's own, or its owner would be blamed."""
        if not (other := self.state.by_endpoint.get((address, vlan))):
            return False
        is_unclear = not (other.is_owner_established or other.aimed)
        return other.newcomer == mac or bool(other.proof and is_unclear)

    def _is_elsewhere(self, dispute: Dispute) -> bool:
        """Whether the newcomer goes on at another address, and is not the owner's standby."""
        last_sent, since = self.judge.addresses.last_sent, dispute.taken - UNDECIDED_SECONDS
        owners_homes = self._homes(dispute.owner, dispute) if is_ipv4(dispute.address) else []
        if any(last_sent(home) > since for home in owners_homes):
            return False
        if any(last_sent(home) > dispute.taken for home in self._homes(dispute.newcomer, dispute)):
            return True
        if dispute.announced < 2:  # A flood of made-up MAC addresses must not pay for this search.
            return False
        others = filter(None, map(self.state.by_endpoint.get, self.state.watched))
        return any(d.newcomer == dispute.newcomer and d.owner != dispute.owner for d in others)

    def _is_owner_suspect(self, dispute: Dispute) -> bool:
        """The capture may have begun while the address was in the wrong hands."""
        if dispute.is_owner_established or dispute.aimed:
            return False
        homes = [self._homes(mac, dispute) for mac in (dispute.owner, dispute.newcomer)]
        return bool(homes[0]) and not homes[1]

    def _is_one_machine(self, dispute: Dispute) -> bool:
        if not dispute.owner or self._is_between(dispute):
            return False
        habits, homes = self.judge.habits, self._homes(dispute.newcomer, dispute)
        claims = (habits.get(habits.device_of(home), MAC, dispute.owner) for home in homes)
        is_shared = all(each and each.standing != Standing.REFUSED for each in claims)
        if _are_in_a_row(dispute.owner, dispute.newcomer):
            return is_shared
        return is_shared and bool(homes) and not dispute.aimed


def _are_in_a_row(mac: str, other: str) -> bool:
    """Containers and emulators number their hosts in a row too, but under no maker's prefix."""
    first, second = (int(each.replace(":", ""), 16) for each in (mac, other))
    has_maker = first >> 24 != 0 and not first >> 40 & 2
    return has_maker and abs(first - second) < PORTS_IN_A_ROW
