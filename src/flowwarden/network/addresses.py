"""What an address is to the site: inside it, outside it, or a group. All the judge asks here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from ipaddress import ip_network
from typing import Any

import numpy as np

from flowwarden.incidents.parties import PRIVATE
from flowwarden.jit import brief_entry, kernel
from flowwarden.records import MAC_NETWORK, TCP, UDP, address_halves, address_text, is_mac
from flowwarden.text import is_address


@lru_cache(maxsize=1 << 14)
def is_host(text: str) -> bool:
    """An IP or a MAC address, and not a sensor's name."""
    return is_address(text) or is_mac(text)


VLAN_SHIFT = 48  # where identities/namesakes.py writes a VLAN into an IPv4 address's spare bits
_VLAN_BITS = 0xFFFF << VLAN_SHIFT


def address_number(address: str) -> int:
    high, low = address_halves(address)
    return high << 64 | low if high else low & ~_VLAN_BITS


@lru_cache(maxsize=1 << 12)
def network_prefix(text: str) -> tuple[int, int]:
    network = ip_network(text)
    bits = network.max_prefixlen - network.prefixlen
    return bits, address_number(str(network.network_address)) >> bits


def network_text(bits: int, prefix: int) -> str:
    first = address_text(*divmod(prefix << bits, 1 << 64))
    return f"{first}/{(128 if ':' in first else 32) - bits}" if bits else first


LINK_LOCAL = ("169.254.0.0/16", "fe80::/10")
INSIDE, OUTSIDE, GROUP = range(3)  # A group is a broadcast or multicast address.
NETWORK = np.dtype(
    [*((name, "u8") for name in ("high", "low", "high_mask", "low_mask")), ("is_declared", "?")],
    align=True,
)
CALLERS_OF_A_SERVER = 3  # public subnets that call nothing else, before it counts as the site's


@dataclass(frozen=True)
class SiteScope:
    name: str = ""
    networks: tuple[str, ...] = ()  # If there are none, the private and the learned ones.
    tunes: tuple[Mapping[str, Any], ...] = ()  # overrides of the evidence table


class Networks:
    """A set of networks, for one address or for a column of them."""

    def __init__(self, networks: Iterable[str], is_declared: bool = False) -> None:
        """`is_declared` says that the user listed them, so that they are complete."""
        self.listed = [ip_network(text, strict=False) for text in networks]
        self._is_declared = is_declared
        self._prefixes: dict[int, set[int]] = {}  # by the number of host bits
        for network in self.listed:
            bits, prefix = network_prefix(str(network))
            self._prefixes.setdefault(bits, set()).add(prefix)

    def __contains__(self, address: str) -> bool:
        try:
            number = address_number(address)
        except ValueError:  # a sensor's name
            return False
        return any(number >> bits in some for bits, some in self._prefixes.items())

    def hold(self, high: np.ndarray, low: np.ndarray) -> np.ndarray:
        is_held = np.zeros(len(high), bool)
        low = np.where(high, low, low & ~np.uint64(_VLAN_BITS))
        for bits, prefixes in self._prefixes.items():
            for prefix in prefixes:
                first_high, first_low = divmod(prefix << bits, 1 << 64)
                last_high, last_low = divmod((prefix + 1 << bits) - 1, 1 << 64)
                is_in = (high >= first_high) & (high <= last_high)
                is_held |= is_in & (low >= first_low) & (low <= last_low)
        return is_held

    @cached_property
    def table(self) -> np.ndarray:
        """For the kernels below. It has at least one row."""
        table = np.zeros(len(self.listed), NETWORK)
        for row, network in zip(table, self.listed, strict=True):
            row["high"], row["low"] = address_halves(str(network.network_address))
            mask = (1 << 128) - network.num_addresses - _VLAN_BITS * (network.version == 4)
            row["high_mask"], row["low_mask"] = divmod(mask, 1 << 64)
        table["is_declared"] = self._is_declared
        return table

    def is_outside(self, address: str, peer: str) -> bool:
        return self._class_of(address, peer, UDP) == OUTSIDE

    def is_group(self, address: str, sender: str, protocol: int) -> bool:
        return self._class_of(address, sender, protocol) == GROUP

    def _class_of(self, address: str, peer: str, protocol: int) -> int:
        halves = np.array([*address_halves(address), *address_halves(peer)], np.uint64)
        return _class_of(self.table, halves, protocol)


def site_networks(declared: Sequence[str], learned: Iterable[str] = ()) -> Networks:
    """The site file's networks, or else the private ones and those that the traffic has shown."""
    return Networks((*declared, *LINK_LOCAL) if declared else (*PRIVATE, *learned), bool(declared))


@lru_cache(maxsize=1 << 14)
def subnet(address: str) -> str:
    if is_mac(address):
        return MAC_NETWORK
    return str(ip_network((address, 64 if ":" in address else 24), strict=False))


def inferred_networks(pairs: Set[tuple[str, str]], on_link: Iterable[str]) -> list[str]:
    """The site's networks other than the private ones.

    `pairs` are clients with the servers that answered them, and `on_link` has a MAC address.
    """
    private = Networks(PRIVATE)
    public = [pair for pair in pairs if pair[0] not in private and pair[1] not in private]
    networks = {subnet(address) for address in on_link if address not in private}
    networks |= {subnet(client) for client, server in public if subnet(client) == subnet(server)}
    reached, callers = defaultdict(set), defaultdict(set)
    for client, server in public:
        reached[client].add(subnet(server))
    for client, server in public:
        if len(reached[client]) == 1:
            callers[server].add(subnet(client))
    networks |= {server for server, some in callers.items() if len(some) >= CALLERS_OF_A_SERVER}
    # One end of whatever is seen here is the site's, and devices call more than they are called.
    known = Networks(networks)
    networks |= {subnet(c) for c, server in public if c not in known and server not in known}
    return sorted(networks)


@kernel
def _network_of(networks: np.ndarray, high: int, low: int) -> int:
    """The first row that holds the address, or -1."""
    for index in range(len(networks)):
        row = networks[index]
        if high & row["high_mask"] == row["high"] and low & row["low_mask"] == row["low"]:
            return index
    return -1


@kernel
def is_listed(networks: np.ndarray, high: int, low: int) -> bool:
    return _network_of(networks, high, low) >= 0


@kernel
def class_of(
    networks: np.ndarray, address: tuple[int, int], peer: tuple[int, int], protocol: int
) -> int:
    """INSIDE, OUTSIDE or GROUP, for an address in a flow with this peer."""
    high, low = np.int64(address[0]), np.int64(address[1])
    is_ipv4 = high == 0 and low >> 32 & 0xFFFF == 0xFFFF
    if is_ipv4 and (low >> 28 & 0xF == 0xE or low >> 24 & 0xFF in (0, 0xFF)):
        return GROUP  # Addresses in 0.0.0.0/8 stand for any host that has none yet.
    if not is_ipv4 and (high >> 56 & 0xFF == 0xFF or (high == 0 and low == 0)):
        return GROUP
    index, is_declared = _network_of(networks, address[0], address[1]), networks[0]["is_declared"]
    # A site with public addresses has its own in one /16 of IPv4, or one /48 of IPv6.
    differing = (high ^ np.int64(peer[0])) | (low ^ np.int64(peer[1])) * is_ipv4
    if index < 0 and (is_declared or differing >> 16):
        return OUTSIDE
    if not is_ipv4 or protocol == TCP:
        return INSIDE
    # Sites declare wider networks than their subnets, so .255 may be a broadcast within one.
    if low & 0xFF == 0xFF and (not is_declared or not differing >> 8):
        return GROUP
    hosts = ~np.int64(networks[index]["low_mask"]) & 0xFFFFFFFF
    return GROUP if is_declared and hosts > 1 and low & hosts == hosts else INSIDE


@brief_entry
def _class_of(networks: np.ndarray, halves: np.ndarray, protocol: int) -> int:
    return class_of(networks, (halves[0], halves[1]), (halves[2], halves[3]), protocol)
