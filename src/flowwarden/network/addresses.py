"""Which site is judged, and which addresses belong to it."""

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Any

import numpy as np

from flowwarden.jit import kernel
from flowwarden.records import IPV4_PREFIX, address_halves, address_text


def address_number(address: str) -> int:
    high, low = address_halves(address)
    return high << 64 | low


def network_prefix(text: str) -> tuple[int, int]:
    network = ip_network(text)
    bits = network.max_prefixlen - network.prefixlen
    return bits, address_number(str(network.network_address)) >> bits


def network_text(bits: int, prefix: int) -> str:
    first = address_text(*divmod(prefix << bits, 1 << 64))
    return f"{first}/{(128 if ':' in first else 32) - bits}" if bits else first


PRIVATE = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "::1/128",
    "fc00::/7",
    "fe80::/10",
)
CALLERS_OF_A_SERVER = 3  # public subnets that call nothing else, before it counts as the site's


@dataclass(frozen=True)
class SiteScope:
    name: str = ""
    networks: tuple[str, ...] = ()  # If there are none, the private and the learned ones.


class Networks:
    """A set of networks, for one address or for a column of them."""

    def __init__(self, networks: Iterable[str]) -> None:
        self.listed = [ip_network(text, strict=False) for text in networks]
        self._prefixes: dict[int, set[int]] = {}  # by the number of host bits
        for network in self.listed:
            bits, prefix = network_prefix(str(network))
            self._prefixes.setdefault(bits, set()).add(prefix)

    def __contains__(self, address: str) -> bool:
        try:
            number = address_number(address)
        except ValueError:  # a sensor's name, or a MAC address
            return False
        return any(number >> bits in some for bits, some in self._prefixes.items())

    def hold(self, high: np.ndarray, low: np.ndarray) -> np.ndarray:
        is_held = np.zeros(len(high), bool)
        for bits, prefixes in self._prefixes.items():
            for prefix in prefixes:
                first_high, first_low = divmod(prefix << bits, 1 << 64)
                last_high, last_low = divmod((prefix + 1 << bits) - 1, 1 << 64)
                is_in = (high >= first_high) & (high <= last_high)
                is_held |= is_in & (low >= first_low) & (low <= last_low)
        return is_held


@lru_cache(maxsize=1 << 14)
def subnet(address: str) -> str:
    return str(ip_network((address, 64 if ":" in address else 24), strict=False))


@lru_cache(maxsize=1 << 14)
def is_group(address: str) -> bool:
    """Multicast, or what is likely a broadcast."""
    return address.endswith(".255") or ip_address(address).is_multicast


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


_LOCAL = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16"
)
NOT_PUBLIC = np.array([(int(net[0]), int(net[-1])) for net in map(ip_network, _LOCAL.split())])


@kernel
def is_group_address(high: int, low: int) -> bool:
    if high == 0 and np.int64(low) >> 32 == IPV4_PREFIX >> 32:
        return bool(np.int64(low) >> 28 & 0xF >= 0xE or np.int64(low) & 0xFF == 0xFF)
    return bool(np.int64(high) >> 56 & 0xFF == 0xFF)


@kernel
def are_near(ends: Any) -> bool:
    """Whether both are in one /16 of IPv4 or /48 of IPv6, as a site with public addresses is."""
    if ends[0] or ends[2]:
        return bool(np.int64(ends[0]) >> 16 == np.int64(ends[2]) >> 16)
    return bool(np.int64(ends[1]) >> 16 == np.int64(ends[3]) >> 16)


@kernel
def is_public_address(high: int, low: int) -> bool:
    if high:
        return bool(np.int64(high) >> 61 == 1)  # 2000::/3
    address = np.int64(low) & 0xFFFFFFFF
    for place in range(len(NOT_PUBLIC)):
        if NOT_PUBLIC[place, 0] <= address <= NOT_PUBLIC[place, 1]:
            return False
    return True
