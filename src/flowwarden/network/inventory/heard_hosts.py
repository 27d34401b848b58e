"""Who was heard on the local links, and which MAC address is a host's own.

A router puts its own MAC address on every packet that it forwards, and a forger on every packet
that it makes up. So a MAC address is a host's own only if it sends for that host alone.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowwarden.jit import entry
from flowwarden.kernels.hashing import mix
from flowwarden.network.addresses import subnet
from flowwarden.network.saved_state import UNSAVED, pack_state, unpack_state
from flowwarden.network.windows.key_index import fill_index, slot_of
from flowwarden.packing import Packed
from flowwarden.records import (
    ETHER,
    IPV4_PREFIX,
    UDP,
    Batch,
    EventKind,
    address_text,
    is_mac,
    mac_halves,
)

MAX_HOSTS = 50_000
REPLACED_AFTER = 3600  # seconds of silence, before another MAC address may be an address's
# More strangers than this in one minute are a flood, unless they are heard again later.
MOST_NEW_IN_A_MINUTE = 256
MOST_IPV6_ADDRESSES = 16  # of one host, which makes up a new one each day
_HARDWARE, _UNREAD = EventKind.HARDWARE.value, EventKind.UNREAD_PROTOCOL.value
_FIELDS = ["value", "text_start", "text_size", "src_high", "src_low", "dst_high", "dst_low"]
_HOST = np.dtype(
    [("high", "u8"), ("low", "u8"), *((n, "i8") for n in ("key", "mac", "vlan", "first", "last"))]
)
_SLOTS = 1 << (2 * MAX_HOSTS).bit_length()


class OwnInterface(NamedTuple):
    mac: str
    vlan: int


class Heard(NamedTuple):
    interface: OwnInterface
    first: int  # ticks
    last: int


@dataclass
class HeardHosts:
    rows: np.ndarray = field(default_factory=lambda: np.zeros(MAX_HOSTS + 1, _HOST))  # from 1 on
    count: int = 0
    unread: dict[str, set[str]] = field(default_factory=dict)  # protocols that are only named
    frames: dict[str, set[int]] = field(default_factory=dict)  # applications, by MAC address
    pruned: int = 0
    index: np.ndarray = field(default_factory=lambda: np.zeros(_SLOTS, np.int32), metadata=UNSAVED)
    seed: int = field(default_factory=lambda: secrets.randbits(62), metadata=UNSAVED)

    @cached_property
    def hosts(self) -> dict[str, Heard]:
        """By IP or MAC address."""
        return {
            address_text(high, low): Heard(OwnInterface(mac.to_bytes(6).hex(":"), vlan), *ticks)
            for high, low, _, mac, vlan, *ticks in self._used().tolist()
        }

    def pack(self) -> Packed:
        return pack_state(replace(self, rows=self._used()))

    def restore(self, packed: Packed) -> None:
        saved = unpack_state(packed, self)
        self.unread, self.frames, self.pruned = saved.unread, saved.frames, saved.pruned
        self._keep(saved.rows[: saved.count])

    def take(self, batch: Batch) -> None:
        events = batch.events
        if len(frames := events.compress(events["protocol"] == ETHER)):
            self._note_frames(frames)
        waiting = batch.indexes_of(_HARDWARE, _UNREAD, EventKind.FRAME_SOURCE)
        while True:
            table = self.rows, self.index, self.seed, self.pruned
            done, self.count = _hear(table, self.count, events, waiting)
            vars(self).pop("hosts", None)
            if not len(waiting := waiting[done:]):
                break
            self._prune(int(events["tick"][waiting[0]]))
        for mac, at, size, *ends in batch.events_of(_UNREAD)[_FIELDS].tolist():
            name, sender = batch.text[at : at + size].tobytes().decode(), address_text(*ends[:2])
            for speaker in [sender] if mac else [sender, address_text(*ends[2:])]:
                if speaker in self.unread or len(self.unread) < MAX_HOSTS:
                    self.unread.setdefault(speaker, set()).add(name)

    def _used(self) -> np.ndarray:
        return self.rows[1 : self.count + 1]

    def _keep(self, rows: np.ndarray) -> None:
        self.count, self.index[:] = len(rows), 0
        self._used()[:] = rows
        fill_index(self.index, self.rows["key"][: self.count + 1].copy(), self.seed)
        vars(self).pop("hosts", None)

    def _prune(self, tick: int) -> None:
        credible, self.pruned = dict(self._credible(frozenset())), tick
        self._keep(self._used().compress([address in credible for address in self.hosts]))

    def _note_frames(self, events: np.ndarray) -> None:
        sent = events["src_low"] << 8 | events["application"]
        for pair in np.unique(sent[events["from_client"] & (events["application"] > 0)]).tolist():
            if (mac := address_text(*mac_halves(pair >> 8))) in self.frames or len(
                self.frames
            ) < MAX_HOSTS:
                self.frames.setdefault(mac, set()).add(pair & 0xFF)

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


@entry
def _hear(table: tuple, count: int, events: np.ndarray, indexes: np.ndarray) -> tuple[int, int]:
    """Returns how many events it took before a pruning was due, and the new number of hosts."""
    rows, index, seed, pruned = table
    for position in range(len(indexes)):
        event = events[indexes[position]]
        has_no_address = event.src_high == 0 and (
            event.src_low == 0 or event.src_low == IPV4_PREFIX
        )
        # A DHCP server leases to any MAC address that a request makes up.
        if has_no_address or not event.value or (event.kind == _HARDWARE and event.protocol == UDP):
            continue
        key = mix(mix(0, event.src_high), event.src_low)
        slot = slot_of(index, rows, key, seed)
        host = rows[index[slot]]
        if not index[slot]:
            if count == MAX_HOSTS:
                if abs(event.tick - pruned) > REPLACED_AFTER:
                    return position, count
                continue
            count += 1
            index[slot], host = count, rows[count]
        elif host.mac == event.value:
            host.first, host.last = min(host.first, event.tick), max(host.last, event.tick)
            continue
        elif event.tick - host.last <= REPLACED_AFTER:
            continue
        host.key, host.high, host.low = key, event.src_high, event.src_low
        host.mac, host.vlan, host.first, host.last = event.value, event.vlan, event.tick, event.tick
    return len(indexes), count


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
