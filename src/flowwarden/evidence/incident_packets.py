"""Which packets are an incident's, and which of too many to keep."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from flowwarden.evidence.packet_intake import UNSAMPLED, address_key
from flowwarden.evidence.packet_ring import RingBlock
from flowwarden.evidence.packet_sets import PacketSet
from flowwarden.incidents.incident import Incident
from flowwarden.jit import brief_entry, kernel
from flowwarden.records import address_halves, is_mac
from flowwarden.text import SECOND, is_address

LEAD_IN, LEAD_OUT = 30 * SECOND, 5 * SECOND
LEAD_IN_OF_SILENCE = 3600 * SECOND  # All that there is to show came before it.
MAX_PACKETS, MAX_BYTES = 10_000, 16_000_000  # of one incident
_AROUND_THE_START = 0.2  # of those: the nearest to it, whatever their rank
_LOW_BITS = (1 << 12) - 1
_NO_END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Selector:
    """Packets between the two groups of addresses; with no `others`, between `ends` and anyone."""

    ends: tuple[int, ...]
    others: tuple[int, ...]
    start: int
    until: int = field(compare=False)
    # Then any party's ARP and neighbour discovery belong, since a spoofer's name the victim.
    is_of_resolving: bool = False
    lead_in: int = LEAD_IN

    @classmethod
    def of(cls, incident: Incident) -> Self:
        sides = (incident.sources, incident.source_count), (incident.targets, incident.target_count)
        sources, targets = (_keys(listed) for listed, _ in sides)
        whole = [keys for listed, count in sides if 0 < count == len(keys := _keys(listed))]
        if len(whole) == 2 and sources != targets:
            ends, others = sources, targets
        else:  # One side is too many to list, or has no address.
            ends, others = whole[0] if whole else sources + targets, ()
        if not ends:
            ends = _keys([incident.device, *(flow["src_ip"] for flow in incident.flows)])
        until = incident.end + LEAD_OUT if incident.status == "closed" else _NO_END
        is_of_resolving = "arp." in incident.filter or "icmpv6." in incident.filter
        is_silence = "silence" in (incident.kind, incident.detector_kind)
        lead_in = LEAD_IN_OF_SILENCE if is_silence else LEAD_IN
        return cls(ends, others, incident.start, until, is_of_resolving, lead_in)

    def covers(self, block: RingBlock) -> bool:
        return block.latest >= self.start - self.lead_in and block.earliest <= self.until

    def may_be_among(self, marks: np.ndarray) -> bool:
        """`marks` are those that `mark_addresses` gave a block."""
        return all(np.count_nonzero(marks[group]) for group in self._needed)

    def among(self, held: PacketSet, from_serial: int = 0) -> PacketSet:
        indexes = np.empty(len(held), np.int64)
        bounds = self.start - self.lead_in, self.until, from_serial
        count = _match(held.packets, self._groups, self.is_of_resolving, bounds, indexes)
        return held.at(indexes[:count]) if count else PacketSet()

    @cached_property
    def _needed(self) -> list[np.ndarray]:
        """The low bits of addresses. A packet that belongs has one of each of these groups."""
        groups = [self.ends + self.others] if self.is_of_resolving else [self.ends, self.others]
        return [np.array(group, np.int64) & _LOW_BITS for group in groups if group]

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Both, and marks that rule out most packets at a glance."""
        may_match = np.zeros(_LOW_BITS + 1, bool)
        if self._needed:
            may_match[self._needed[0]] = True
        return np.array(self.ends, np.int64), np.array(self.others, np.int64), may_match


def _keys(parties: Iterable[str]) -> tuple[int, ...]:
    addresses = (party for party in parties if is_address(party) or is_mac(party))
    return tuple(sorted({address_key(*address_halves(address)) for address in addresses}))


@kernel
def _holds(keys: np.ndarray, key: int) -> bool:
    for index in range(len(keys)):  # noqa: SIM110 (Numba compiles no generators)
        if keys[index] == key:
            return True
    return False


@brief_entry
def _match(
    packets: np.ndarray,
    groups: tuple[np.ndarray, np.ndarray, np.ndarray],
    is_of_resolving: bool,
    bounds: tuple[int, int, int],
    indexes: np.ndarray,
) -> int:
    (ends, others, may_match), (since, until, from_serial), count = groups, bounds, 0
    for index in range(len(packets)):
        packet = packets[index]
        if not may_match[packet.source & _LOW_BITS] | may_match[packet.target & _LOW_BITS]:
            continue
        if packet.serial < from_serial or not since <= packet.time <= until:
            continue
        sent, got = _holds(ends, packet.source), _holds(ends, packet.target)
        if (is_of_resolving and packet.resolves) or not len(others):
            belongs = sent or got or _holds(others, packet.source) or _holds(others, packet.target)
        else:
            belongs = (sent and _holds(others, packet.target)) or (
                got and _holds(others, packet.source)
            )
        indexes[count] = index
        count += belongs
    return count


@dataclass
class Gathering:
    """One incident's packets, as they are found. The result does not depend on their order."""

    selector: Selector
    from_serial: int = 0  # Those before it have been searched.
    share: float = 1  # of `MAX_PACKETS` and `MAX_BYTES`
    parts: list[PacketSet] = field(default_factory=list)
    is_sampled: bool = False

    def add(self, found: PacketSet) -> None:
        if len(found):
            self.parts.append(found)
            self.is_sampled |= bool(found.packets["rank"].max() > UNSAMPLED)
            if sum(map(len, self.parts)) > 3 * MAX_PACKETS * self.share or (
                sum(len(part.data) for part in self.parts) > 2 * MAX_BYTES * self.share
            ):
                self.parts = [self.result()]

    def result(self) -> PacketSet:
        """In order of time."""
        found, most = PacketSet.joined(self.parts), int(MAX_PACKETS * self.share)
        times, indexes = found.packets["time"], np.arange(len(found))
        if len(found) > most or len(found.data) > MAX_BYTES * self.share:
            # Low ranks are the quiet links, and the start of each minute of the loud ones.
            scatter = found.identities() * 0x1E3779B97F4A7C15 >> 32 & 0xFFFFFFFF
            costs = found.packets["rank"].astype(np.int64) << 32 | scatter
            distances = np.abs(times - self.selector.start)
            costs[distances.argsort(kind="stable")[: int(most * _AROUND_THE_START)]] = -1
            indexes = np.lexsort((distances, costs))[:most]
            indexes = indexes[found.packets["captured"][indexes].cumsum() <= MAX_BYTES * self.share]
            self.is_sampled = True
        return found.at(indexes[np.lexsort((found.packets["serial"][indexes], times[indexes]))])


def gather(blocks: Sequence[RingBlock], gatherings: Sequence[Gathering]) -> None:
    """Each block is read at most once."""
    for block in blocks:
        wanting = [
            each
            for each in gatherings
            if block.last_serial >= each.from_serial and each.selector.covers(block)
        ]
        if wanting:
            held, marks = block.read(), np.zeros(_LOW_BITS + 1, bool)
            mark_addresses(held.packets, marks)
            for each in wanting:
                if each.selector.may_be_among(marks):
                    each.add(each.selector.among(held, each.from_serial))


@brief_entry
def mark_addresses(packets: np.ndarray, marks: np.ndarray) -> None:
    """Mark the low bits of each packet's two."""
    for index in range(len(packets)):
        marks[packets[index].source & _LOW_BITS] = marks[packets[index].target & _LOW_BITS] = True
