"""Who was heard on the local links, and which MAC address is a host's own.

A router puts its own MAC address on every packet that it forwards, and a forger on every packet
that it makes up. So a MAC address is a host's own only if it sends for that host alone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flowwarden.network.addresses import subnet
from flowwarden.records import ETHER, UDP, Batch, EventKind, address_text, is_mac, mac_halves

MAX_HOSTS = 50_000
REPLACED_AFTER = 3600  # seconds of silence, before another MAC address may be an address's
# More strangers than this in one minute are a flood, unless they are heard again later.
MOST_NEW_IN_A_MINUTE = 256
MOST_IPV6_ADDRESSES = 16  # of one host, which makes up a new one each day
_NOBODY = ("0.0.0.0", "::")  # a host that has no address yet
_HARDWARE, _UNREAD = EventKind.HARDWARE.value, EventKind.UNREAD_PROTOCOL.value
_FIELDS = ["tick", "kind", "value", "vlan", "protocol", "text_start", "text_size"]
_FIELDS += ["src_high", "src_low", "dst_high", "dst_low"]


class OwnInterface(NamedTuple):
    mac: str
    vlan: int


@dataclass
class Heard:
    interface: OwnInterface
    first: int  # ticks
    last: int


@dataclass
class HeardHosts:
    hosts: dict[str, Heard] = field(default_factory=dict)  # by IP or MAC address
    unread: dict[str, set[str]] = field(default_factory=dict)  # protocols that are only named
    frames: dict[str, set[int]] = field(default_factory=dict)  # applications, by MAC address
    pruned: int = 0

    def take(self, batch: Batch) -> None:
        if len(frames := batch.events.compress(batch.events["protocol"] == ETHER)):
            self._note_frames(frames)
        events = batch.events_of(_HARDWARE, _UNREAD, EventKind.FRAME_SOURCE)
        for tick, kind, mac, vlan, protocol, at, size, *ends in events[_FIELDS].tolist():
            sender = address_text(*ends[:2])
            # A DHCP server leases to any MAC address that a request makes up.
            if mac and sender not in _NOBODY and not (kind == _HARDWARE and protocol == UDP):
                self._hear(sender, OwnInterface(address_text(*mac_halves(mac)), vlan), tick)
            if kind == _UNREAD:
                name = batch.text[at : at + size].tobytes().decode()
                for speaker in [sender] if mac else [sender, address_text(*ends[2:])]:
                    if speaker in self.unread or len(self.unread) < MAX_HOSTS:
                        self.unread.setdefault(speaker, set()).add(name)

    def _note_frames(self, events: np.ndarray) -> None:
        sent = events["src_low"] << 8 | events["application"]
        for pair in np.unique(sent[events["from_client"] & (events["application"] > 0)]).tolist():
            if (mac := address_text(*mac_halves(pair >> 8))) in self.frames or len(
                self.frames
            ) < MAX_HOSTS:
                self.frames.setdefault(mac, set()).add(pair & 0xFF)

    def _hear(self, address: str, interface: OwnInterface, tick: int) -> None:
        heard = self.hosts.get(address)
        if heard and heard.interface.mac == interface.mac:
            heard.first, heard.last = min(heard.first, tick), max(heard.last, tick)
        elif tick - heard.last > REPLACED_AFTER if heard else self._has_room(tick):
            self.hosts[address] = Heard(interface, tick, tick)

    def _has_room(self, tick: int) -> bool:
        if len(self.hosts) >= MAX_HOSTS and abs(tick - self.pruned) > REPLACED_AFTER:
            self.hosts, self.pruned = dict(self._credible(frozenset())), tick
        return len(self.hosts) < MAX_HOSTS

    def _credible(self, proven: Set[str]) -> Iterator[tuple[str, Heard]]:
        once = {a for a, heard in self.hosts.items() if heard.first // 60 == heard.last // 60}
        strangers = Counter(self.hosts[address].first // 60 for address in once - proven)
        for address, heard in self.hosts.items():
            is_in_flood = address in once and strangers[heard.first // 60] > MOST_NEW_IN_A_MINUTE
            if address in proven or not is_in_flood:
                yield address, heard

    def own_interfaces(self, proven: Set[str]) -> dict[str, OwnInterface]:
        """By address. Those in `proven` are known not to be forged."""
        sharing: dict[tuple[OwnInterface, str], list[str]] = defaultdict(list)
        for address, heard in self._credible(proven):
            sharing[heard.interface, _family(address)].append(address)
        own = {
            address: interface
            for (interface, family), addresses in sharing.items()
            for address in _owners(addresses, family, proven)
        }
        # One host may have several addresses of a link. A firewall's are from other links.
        links = set(map(subnet, own))
        for (interface, _), addresses in sharing.items():
            own |= {a: interface for a in addresses if a in proven and subnet(a) in links}
        return own


def _family(address: str) -> str:
    """One interface may have an address of each."""
    if is_mac(address):
        return "MAC"
    return "IPv6" if ":" in address else "link-local" if address.startswith("169.254.") else "IPv4"


def _owners(addresses: list[str], family: str, proven: Set[str]) -> Iterable[str]:
    most = MOST_IPV6_ADDRESSES if family == "IPv6" else 1
    if len(addresses) > most:
        addresses = [address for address in addresses if address in proven]
    return addresses if len(addresses) <= most else ()
